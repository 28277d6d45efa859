"""The errors that a user's files and settings can cause. Each message is a complete explanation."""

from nncore_spec import NncoreError as NncoreError


class InputError(NncoreError, ValueError):
    """Text or data cannot be read or used."""


class SettingError(NncoreError, ValueError):
    """A setting is unknown, or has a value that it cannot take."""


class ModelFileError(NncoreError, ValueError):
    """A file is not a whole model, or a model cannot be written."""


class DivergenceError(NncoreError, ArithmeticError):
    """Training blew up."""
