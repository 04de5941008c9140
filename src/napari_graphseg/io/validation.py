"""Size checks for file headers, and the translation of read errors to `FileFormatError`.

A reader raises `InvalidInputError` with a clause about the file, such as "it is truncated".
`translate_read_errors` prefixes the clause with the path.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod
from pathlib import Path

from napari_graphseg.core.memory import format_bytes, get_available_memory
from napari_graphseg.errors import FileFormatError, InvalidInputError, TooLargeError

MAX_ELEMENT_COUNT = 2**42
"""A header that declares more array elements than this is considered corrupt."""
_MAX_DEFLATE_RATIO = 1032  # The highest compression ratio that the deflate format can reach.
_MAX_UNCHECKED_BYTES = 32 * 2**20  # Smaller allocations do not query the available memory.


class FileTooLargeError(FileFormatError, TooLargeError):
    """A file exceeds a size limit or the available memory. The message contains its path."""


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Add `path` to user errors and OS errors. Any other exception is a bug, and propagates."""
    try:
        yield
    except FileFormatError:
        raise
    except MemoryError as error:
        raise FileTooLargeError(f"Cannot read {path}: it does not fit in memory.") from error
    except InvalidInputError as error:
        error_type = FileTooLargeError if isinstance(error, TooLargeError) else FileFormatError
        raise error_type(f"Cannot read {path}: {error}", parameter=error.parameter) from error
    except OSError as error:
        cause = error.strerror or str(error)
        if error.filename and Path(error.filename).name != path.name:
            cause += f": {error.filename}"
        raise FileFormatError(f"Cannot read {path}: {cause}.") from error


@contextmanager
def translate_decoder_errors() -> Iterator[None]:
    """Report the failure of a third-party decoder as corruption. Wrap only the library call.

    Decoders raise exceptions of any type on corrupt input, so none of them is treated as a bug.
    """
    try:
        yield
    except (InvalidInputError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise
        cause = f"the decoder raised {type(error).__name__}: {error}"
        raise create_corruption_error(cause) from error


def create_corruption_error(cause: str) -> InvalidInputError:
    """Create the error for a file that is truncated or corrupt."""
    return InvalidInputError(f"it is truncated or corrupt: {cause}. Copy it again from its source.")


def validate_declared_shape(shape: Sequence[int]) -> None:
    """Raise InvalidInputError if a header's `shape` is empty or exceeds `MAX_ELEMENT_COUNT`."""
    shape = tuple(map(int, shape))
    if not shape or min(shape) < 1:
        raise InvalidInputError(f"its header declares the shape {shape}, which has no pixels.")
    if prod(shape) > MAX_ELEMENT_COUNT:
        raise TooLargeError(
            f"its header declares the shape {shape}, and the limit is {MAX_ELEMENT_COUNT:,} "
            "values. It is probably corrupt."
        )


def validate_file_size(path: Path, required_bytes: int, *, is_deflated: bool = False) -> None:
    """Raise InvalidInputError if the file is too small to decode to `required_bytes`."""
    file_bytes = path.stat().st_size
    max_decoded_bytes = file_bytes * _MAX_DEFLATE_RATIO if is_deflated else file_bytes
    if required_bytes > max_decoded_bytes:
        raise create_corruption_error(
            f"its header declares {required_bytes:,} bytes, and it has {file_bytes:,}"
        )


def validate_available_memory(required_bytes: int) -> None:
    """Raise TooLargeError if one allocation of `required_bytes` exceeds the available memory."""
    if required_bytes <= _MAX_UNCHECKED_BYTES:
        return
    available_bytes = get_available_memory()
    if required_bytes > available_bytes:
        raise TooLargeError(
            f"decoding it takes {format_bytes(required_bytes)}, and "
            f"{format_bytes(available_bytes)} is available. Save it uncompressed, or as tiled "
            "TIFF or OME-Zarr, which are read in chunks."
        )
