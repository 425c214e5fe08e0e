"""The one exception that stands for a user's mistake rather than a fault of ours."""


class InputError(ValueError):
    """Something the user gave cannot be used. The message is one line and says what to change."""
