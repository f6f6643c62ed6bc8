"""The one error that a user is meant to see."""


class InputError(ValueError):
    """Bad input. The message names the file, the key or line, and the cure; a command prints it and exits 2."""
