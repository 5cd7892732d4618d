"""What a tool's body and the hooks know about a call."""


class ToolContext:
    one_shot: bool
