"""The numba decorators for compiled kernels, and their on-disk cache."""

import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., object])

# Fused multiply-add and unsigned zeros. NaN and infinity keep their IEEE 754 semantics.
_FASTMATH_FLAGS = frozenset({"contract", "nsz"})
_GROUP_AND_OTHER_PERMISSIONS = stat.S_IRWXG | stat.S_IRWXO


def jit_kernel(function: _Function) -> _Function:
    """Compile `function` at its first call. It releases the GIL and is cached on disk."""
    return _compile_kernel(function, _FASTMATH_FLAGS)


def jit_reduction_kernel(function: _Function) -> _Function:
    """Compile like `jit_kernel`, but allow sums to be reassociated so that they vectorize."""
    return _compile_kernel(function, _FASTMATH_FLAGS | {"reassoc"})


def _compile_kernel(function: _Function, fastmath_flags: frozenset[str]) -> _Function:
    # numba's type stubs omit both `no_cfunc_wrapper` and the attributes of its configuration.
    config: Any = numba.config
    decorator = numba.njit(  # type: ignore[call-overload]
        nogil=True, error_model="numpy", fastmath=set(fastmath_flags), no_cfunc_wrapper=True
    )
    dispatcher = decorator(function)
    if not config.DISABLE_JIT:
        try:
            dispatcher.enable_caching()
        except RuntimeError:  # neither the package nor the home directory is writable
            with suppress(OSError, RuntimeError):
                config.CACHE_DIR = str(_create_private_cache_directory())
                dispatcher.enable_caching()
    return cast(_Function, dispatcher)


def _create_private_cache_directory() -> Path:
    """Return a temporary directory that only this user can access, since a cache is executable."""
    if not hasattr(os, "getuid"):
        raise OSError("Directory ownership cannot be verified on this platform.")
    directory = Path(tempfile.gettempdir(), f"graphseg-kernels-{os.getuid()}")
    directory.mkdir(mode=stat.S_IRWXU, exist_ok=True)
    status = directory.lstat()
    is_owned = stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid()
    if not is_owned or status.st_mode & _GROUP_AND_OTHER_PERMISSIONS:
        raise PermissionError(f"The cache directory {directory} is accessible to other users.")
    return directory
