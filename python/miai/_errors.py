"""One exception for each miai_status."""


class Error(Exception):
    """The base of every error that miai reports."""


class UsageError(Error, ValueError):
    """The call's own arguments are wrong."""


class FileError(Error, OSError):
    """A file could not be read or written."""


class ModelError(Error):
    """A model is damaged, invalid or of an unknown format."""


class InputError(Error, ValueError):
    """An array does not fit the model."""


class ConfigError(Error, ValueError):
    """A config key is unknown, or its value is bad."""


class LimitError(Error):
    """Something is past a stated limit of size or nesting."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed."""


class UnsupportedError(Error):
    """No listed backend takes some node."""


class BackendError(Error):
    """A backend or device is missing, or failed."""


class NotFiniteError(Error):
    """An output that the model declares finite holds NaN or infinity."""


class ClosedError(Error):
    """The session or batcher was closed."""


class CancelledError(Error):
    """A run was stopped before it finished."""


class RoundingWarning(RuntimeWarning):
    """An array was rounded to the type that the model takes."""


BY_STATUS: dict[int, type[Error]] = {
    1: UsageError,
    2: FileError,
    3: ModelError,
    4: InputError,
    5: ConfigError,
    6: LimitError,
    7: OutOfMemoryError,
    8: UnsupportedError,
    9: BackendError,
    10: NotFiniteError,
    11: ClosedError,
    12: CancelledError,
}
