"""The file service. It runs unconfined, so every path goes through `fence`."""
