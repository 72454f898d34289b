"""What the engine raises. Each message gives the cause, and then what to do."""


class Error(RuntimeError):
    """The input, a file or the model is at fault."""


class PromptTooLongError(Error):
    """The context cannot hold the prompt."""


class OutOfMemoryError(Error, MemoryError):
    """The same call may succeed once something else has been let go."""
