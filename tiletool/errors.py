"""Expected failures. Each message names the cause and the way out."""


class UsageError(ValueError):
    """The call is wrong: an option, a preset, a device or the choice of outputs. The command exits with 2."""


class InputError(ValueError):
    """One input cannot be processed. The rest of a batch goes on, and the command exits with 1."""
