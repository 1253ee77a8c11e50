"""The one error that stands for a user's mistake."""


class InputError(ValueError):
    """Input that cannot be used. The message names the cause, in one line."""
