"""The exceptions that stand for a user's mistake rather than a fault of ours."""


class InputError(ValueError):
    """Something the user gave cannot be used. The message is one line and says what to change."""


class Unanswerable(InputError):
    """A query is well formed, but the model has no way to answer one of its shape."""
