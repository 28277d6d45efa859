"""The errors that the specification names."""


class NncoreError(Exception):
    """An error whose message is a complete explanation for the user."""


class ArgumentError(NncoreError, ValueError):
    """An op was given a value that its record does not allow."""


class ShapeError(ArgumentError):
    """The shapes of an op's arrays do not fit together."""


class DTypeError(NncoreError, TypeError):
    """An array has a dtype that the op does not take."""


class IndexRangeError(NncoreError, IndexError):
    """An index is negative or past the end. A device may raise this at the next `to_numpy`."""


class DeviceMemoryError(NncoreError, MemoryError):
    """The device has too little free memory."""


class BackendUnavailableError(NncoreError):
    """A backend cannot run here. The message gives the cause and the fix."""


class BackendAbsentError(BackendUnavailableError):
    """A backend's library or hardware is simply not there, so `auto` passes over it."""
