"""The one error and the one warning that a user is meant to see."""


class InputError(ValueError):
    """Bad input. The message names the file, the key or line, and the cure; a command prints it and exits 2."""


class InputWarning(UserWarning):
    """Input that was read in a way that the user should check. A command prints the sentence and goes on."""
