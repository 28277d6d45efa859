"""The errors and warnings that a user's files and settings can cause. Each message explains itself."""

import inspect
import warnings

from nncore_spec import NncoreError as NncoreError


class InputError(NncoreError, ValueError):
    """Text or data cannot be read or used."""


class SettingError(NncoreError, ValueError):
    """A setting is unknown, or has a value that it cannot take."""


class ModelFileError(NncoreError, ValueError):
    """A file is not a whole model, or a model cannot be written."""


class DivergenceError(NncoreError, ArithmeticError):
    """Training blew up."""


class NncoreWarning(UserWarning):
    """Something was dropped, merged or ignored, or a result is doubtful, and the work went on."""


def warn(message: str) -> None:
    """Issue an `NncoreWarning`, from the line of the user's program that called nncore."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith(("nncore.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, NncoreWarning, stacklevel=level)
