"""The exceptions for errors that the user can correct. Any not in `USER_ERRORS` is a bug."""


class InvalidInputError(ValueError):
    """An argument, file or setting cannot be used. The message names the cause.

    Parameters
    ----------
    message : str
        The cause. It names no command-line flag and no widget control.
    parameter : str, optional
        The keyword argument that resolves the error, such as ``"axes"``. Each front end maps it
        to its own flag or control.
    """

    def __init__(self, message: str = "", *, parameter: str | None = None) -> None:
        super().__init__(message)
        self.parameter = parameter


class FileFormatError(InvalidInputError):
    """A file is corrupt, truncated or unsupported. The message contains its path."""


class OverwriteError(InvalidInputError):
    """Writing would destroy existing data. ``overwrite=True`` permits it."""

    def __init__(self, message: str = "", *, parameter: str | None = "overwrite") -> None:
        super().__init__(message, parameter=parameter)


class TooLargeError(InvalidInputError):
    """A job needs more memory than is available, or exceeds a documented limit."""


class ConvergenceError(InvalidInputError):
    """A solver did not reach its tolerance, so it has no result."""


USER_ERRORS = (InvalidInputError, OSError, MemoryError)
"""The exceptions that front ends report without a traceback."""
