"""Calls into Linux's C library.

Python has no name for some of them. For others it has one only if it was built against a recent library, which conda's
builds and many of uv's were not. The `ctypes` wrapper would add 250 KiB and five mappings to each keeper.
"""

import _ctypes
import os

_LIBRARY = _ctypes.dlopen(None)  # type: ignore[arg-type]


class _Function(_ctypes.CFuncPtr):
    _flags_ = _ctypes.FUNCFLAG_CDECL


class _FunctionWithErrno(_ctypes.CFuncPtr):
    _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_USE_ERRNO


class _Byte(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "B"


fcntl, prctl, syscall, waitpid = (
    _Function(_ctypes.dlsym(_LIBRARY, name)) for name in ("fcntl", "prctl", "syscall", "waitpid")
)
"""Each returns -1 when it fails."""


def memory(start: int, end: int) -> memoryview:
    return memoryview((_Byte * (end - start)).from_address(start)).cast("B")


def memory_file() -> int:
    """A descriptor of a new file that is on no disk."""
    descriptor: int = _FunctionWithErrno(_ctypes.dlsym(_LIBRARY, "memfd_create"))(b"fleet", 1)  # MFD_CLOEXEC
    if descriptor < 0:
        raise OSError(code := _ctypes.get_errno(), os.strerror(code))
    return descriptor
