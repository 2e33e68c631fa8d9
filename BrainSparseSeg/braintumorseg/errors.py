"""The two ways a call ends early by design."""


class InputError(ValueError):
    """The input cannot be used. The message is one line that names the cause and, where there is one, the remedy."""


class Cancelled(Exception):
    """Raise this from a progress callback to stop the call that reported."""
