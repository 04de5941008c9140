"""Memory budgets, so that a job that is too large is detected before it allocates anything."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import NamedTuple

import psutil

from napari_graphseg.errors import InvalidInputError, TooLargeError

MAX_IN_MEMORY_PIXELS = 2**31 - 1  # node indices have 32 bits
MAX_BLOCKWISE_PIXELS = 2**40
_DEFAULT_BUDGET_FRACTION = 0.7  # of the available memory
_NEGLIGIBLE_BYTES = 1 << 24  # less than the libraries use, so the system is not queried
# Address space that `ulimit -v` counts although it is not resident. Native code that runs out of
# it aborts the process, so it is reserved in advance. Measured on Linux with glibc.
_LIBRARY_ADDRESS_SPACE = 256 << 20  # libraries and kernels that a job loads
_THREAD_ADDRESS_SPACE = 80 << 20  # one thread's stack and malloc arena
# Stricter than `dask.utils.parse_bytes`, which reads "GB" as 1e9 and "1 5GB" as 15e9.
_BYTE_COUNT_PATTERN = re.compile(r"(\d+\.?\d*|\.\d+)(e\+?\d\d?)?\s*(?:([kmgt])(i?))?b?")
_PREFIX_EXPONENTS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


class _CgroupNames(NamedTuple):
    limit_file: str
    usage_file: str
    reclaimable_key: str  # the entry of memory.stat for page cache that counts as usage


_CGROUP_NAMES_BY_CONTROLLER = {
    "": _CgroupNames("memory.max", "memory.current", "inactive_file"),  # version 2
    "memory": _CgroupNames("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def parse_memory(memory: float | str) -> int:
    """Convert a number of bytes, or a string with a unit, to bytes.

    Raises
    ------
    InvalidInputError
        If `memory` is not a finite size of at least one byte.

    Examples
    --------
    >>> parse_memory("2GB"), parse_memory("1 KiB")
    (2000000000, 1024)
    """
    byte_count = 0.0
    if isinstance(memory, str):
        if match := _BYTE_COUNT_PATTERN.fullmatch(memory.strip().lower()):
            mantissa, exponent, prefix, binary_marker = match.groups("")
            base = 1024 if binary_marker else 1000
            byte_count = float(mantissa + exponent) * base ** _PREFIX_EXPONENTS[prefix]
    elif isinstance(memory, Real) and not isinstance(memory, bool):
        byte_count = float(memory)
    if not 1 <= byte_count < float("inf"):
        raise InvalidInputError(
            f"memory={memory!r} is invalid: expected a number of bytes, or a size such as '2GB'."
        )
    return int(byte_count)


def format_bytes(byte_count: float) -> str:
    """Format a size with a decimal unit.

    Examples
    --------
    >>> format_bytes(2.5e9)
    '2.5 GB'
    """
    for unit, unit_size in (("GB", 1e9), ("MB", 1e6)):
        if byte_count >= unit_size:
            return f"{byte_count / unit_size:,.1f} {unit}"
    return f"{byte_count:,.0f} bytes"


def get_available_memory(root: Path = Path("/")) -> int:
    """Return the bytes that this process can allocate within its cgroup and process limits.

    `root` is the directory that contains ``proc`` and ``sys``.
    """
    system_bytes = int(psutil.virtual_memory().available)
    available_bytes = min([system_bytes, *_iter_cgroup_available_bytes(root)])
    return max(_limit_to_address_space(available_bytes), 0)


def get_memory_budget(required_bytes: float, memory: float | str | None) -> int:
    """Return the bytes that a job may use.

    This is `memory` within ``ulimit -v`` or, if it is None, a fraction of the available memory.
    """
    is_negligible = required_bytes <= _NEGLIGIBLE_BYTES
    if memory is not None:
        budget = parse_memory(memory)
        return budget if is_negligible else _limit_to_address_space(budget)
    if is_negligible:
        return _NEGLIGIBLE_BYTES
    return int(_DEFAULT_BUDGET_FRACTION * get_available_memory())


def limit_blockwise_budget(budget: int) -> int:
    """Reduce `budget` to the address space that remains after the threads of Dask and Zarr.

    Raises
    ------
    TooLargeError
        If the threads alone exceed ``ulimit -v``.
    """
    # Zarr has an event loop and a default `ThreadPoolExecutor`, and Dask has a separate pool.
    io_thread_count = min((os.cpu_count() or 1) + 4, 32) + 1
    address_space = _get_available_address_space(io_thread_count, pool_count=2)
    if address_space == 0:
        raise TooLargeError(
            "The address space limit (ulimit -v) is too low for this job, both in memory and in "
            "blocks. Raise the limit, or crop the image."
        )
    return budget if address_space is None else min(budget, address_space)


def require_memory(pixel_count: int, bytes_per_pixel: float) -> None:
    """Raise `TooLargeError` unless a job of `pixel_count` pixels fits in the available memory."""
    required_bytes = pixel_count * bytes_per_pixel
    available_bytes = get_available_memory()
    if required_bytes > available_bytes or pixel_count > MAX_IN_MEMORY_PIXELS:
        raise TooLargeError(
            f"This job of {pixel_count:,} pixels needs about {format_bytes(required_bytes)}, and "
            f"{format_bytes(available_bytes)} is available (the limit is "
            f"{MAX_IN_MEMORY_PIXELS:,} pixels). Crop the image, or use a coarser pyramid level."
        )


def _iter_cgroup_available_bytes(root: Path) -> Iterator[int]:
    """Yield the bytes that remain under the limit of each cgroup that contains this process."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            names = _CGROUP_NAMES_BY_CONTROLLER.get(controller)
            if names is None:
                continue
            group_path = Path(group.lstrip("/"))
            for ancestor in (group_path, *group_path.parents):
                directory = root / "sys/fs/cgroup" / controller / ancestor
                # The group may not be mounted in a container, or its limit may be "max".
                with suppress(OSError, ValueError):
                    limit = int((directory / names.limit_file).read_text())
                    usage = int((directory / names.usage_file).read_text())
                    tokens = (directory / "memory.stat").read_text().split()
                    yield limit - usage + int(tokens[tokens.index(names.reclaimable_key) + 1])


def _limit_to_address_space(byte_count: int) -> int:
    address_space = _get_available_address_space()
    return byte_count if address_space is None else min(byte_count, address_space)


def _get_available_address_space(io_thread_count: int = 0, pool_count: int = 1) -> int | None:
    """Return the bytes that ``ulimit -v`` leaves for a job's arrays, or None if it is not set."""
    if not hasattr(psutil, "RLIMIT_AS"):
        return None
    process = psutil.Process()
    limit, _ = process.rlimit(psutil.RLIMIT_AS)
    if limit == psutil.RLIM_INFINITY:
        return None
    from napari_graphseg.core.parallel import get_thread_count  # defers the import of numba

    expected_thread_count = 1 + io_thread_count + pool_count * get_thread_count()
    new_thread_count = max(expected_thread_count - threading.active_count(), 0)
    reserved_bytes = _LIBRARY_ADDRESS_SPACE + new_thread_count * _THREAD_ADDRESS_SPACE
    return max(int(limit - process.memory_info().vms - reserved_bytes), 0)
