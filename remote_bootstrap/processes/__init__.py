"""Commands on the host: starting them confined, collecting their output and ending their trees."""
