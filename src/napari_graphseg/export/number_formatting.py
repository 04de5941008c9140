"""Format tables of numbers as ASCII, several times faster than Python's string formatting."""

import numpy as np

from napari_graphseg.core.jit import jit_kernel

_MAX_DIGIT_COUNT = 20  # of a 64-bit integer
_MINUS, _POINT = b"-."
_POWERS_OF_TEN = 10 ** np.arange(_MAX_DIGIT_COUNT, dtype=np.uint64)
_GROUP_LENGTH = 8  # the ASCII digits in a 64-bit word
_TABLE_LENGTH = 10_000
_DIGIT_TABLE = np.char.zfill(np.arange(_TABLE_LENGTH).astype("S4"), 4).view("<u4")
"""The four ASCII digits of each index, with the first in the lowest byte."""


def format_rows(
    rows: np.ndarray, prefix: bytes, separator: bytes, suffix: bytes, decimal_count: int = 0
) -> tuple[memoryview, np.ndarray]:
    """Format (N, C) integer `rows`, divided by ``10**decimal_count``.

    `prefix`, `separator` and `suffix` must not be empty.

    Returns
    -------
    text : memoryview
    offsets : (N + 1,) ndarray of int
        The index in `text` at which each row starts.

    Examples
    --------
    >>> text, offsets = format_rows(np.array([[-5, 1230], [0, 7]]), b"[", b",", b"]", 2)
    >>> bytes(text), offsets.tolist()
    (b'[-0.05,12.30][0.00,0.07]', [0, 13, 24])
    """
    max_number_length = max(_MAX_DIGIT_COUNT, decimal_count + 1) + len("-.") + len(separator)
    max_row_length = len(prefix) + rows.shape[1] * max_number_length + len(suffix)
    text = np.empty(len(rows) * max_row_length + _GROUP_LENGTH, np.uint8)  # see `write_group`
    offsets = _write_rows(
        np.ascontiguousarray(rows, np.int64),
        tuple(prefix),
        tuple(separator),
        tuple(suffix),
        decimal_count,
        text,
    )
    return text[: offsets[-1]].data, offsets


@jit_kernel
def _write_rows(
    rows: np.ndarray,
    prefix: tuple[int, ...],
    separator: tuple[int, ...],
    suffix: tuple[int, ...],
    decimal_count: int,
    text: np.ndarray,
) -> np.ndarray:
    one = np.uint64(1)

    def split_digits(value: np.uint64, low_digit_count: int) -> tuple[np.uint64, np.uint64]:
        # Every int64 magnitude is below the last power, so a larger one has the same result.
        return divmod(value, _POWERS_OF_TEN[min(low_digit_count, _MAX_DIGIT_COUNT - 1)])

    def write_group(start: np.uint64, value: np.uint64, digit_count: int) -> np.uint64:
        """Store a whole word, which compiles to one instruction. Return the end of the digits."""
        high, low = divmod(value, np.uint64(_TABLE_LENGTH))
        word = np.uint64(_DIGIT_TABLE[high]) | np.uint64(_DIGIT_TABLE[low]) << np.uint64(32)
        word >>= np.uint64(8 * (_GROUP_LENGTH - digit_count))
        for i in range(_GROUP_LENGTH):
            text[start + np.uint64(i)] = word >> np.uint64(8 * i)
        return start + np.uint64(digit_count)

    def write_digits(start: np.uint64, value: np.uint64, digit_count: int) -> np.uint64:
        while digit_count > _GROUP_LENGTH:
            remaining_count = (digit_count - 1) // _GROUP_LENGTH * _GROUP_LENGTH
            group, value = split_digits(value, remaining_count)
            start = write_group(start, group, digit_count - remaining_count)
            digit_count = remaining_count
        return write_group(start, value, digit_count)

    offsets = np.zeros(len(rows) + 1, np.int64)
    end = np.uint64(0)
    for row in range(len(rows)):
        for character in prefix:
            text[end] = character
            end += one
        for column in range(rows.shape[1]):
            if column:
                for character in separator:
                    text[end] = character
                    end += one
            number = rows[row, column]
            text[end] = _MINUS
            end += np.uint64(number < 0)
            integer = np.uint64(abs(number))
            fraction = np.uint64(0)
            if decimal_count:
                integer, fraction = split_digits(integer, decimal_count)
            digit_count = 1
            while _POWERS_OF_TEN[digit_count] <= integer:
                digit_count += 1
            end = write_digits(end, integer, digit_count)
            if decimal_count:
                text[end] = _POINT
                end = write_digits(end + one, fraction, decimal_count)
        for character in suffix:
            text[end] = character
            end += one
        offsets[row + 1] = end
    return offsets
