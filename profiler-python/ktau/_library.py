"""libktau.so, through ctypes. `ktau.h` documents its functions."""

import ctypes
import os
from ctypes import c_char_p, c_double, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path

GROUPS = ("SYSCALL", "IRQ", "BH", "SCHED", "EXCEPT", "SIGNAL", "SOCKET", "TCP", "ICMP", "KERNEL")
NOT_MEASURED = 2**64 - 1
Work = ctypes.PYFUNCTYPE(None, c_void_p)


class Cost(ctypes.Structure):
    _fields_ = (
        ("wall_ns", c_uint64),
        ("user_ns", c_uint64),
        ("groups", c_uint64 * 3 * len(GROUPS)),
    )


class Snapshot(ctypes.Structure):
    _fields_ = (
        ("calls", c_void_p),
        ("count", c_size_t),
        ("missing_threads", c_uint64),
        ("text", c_char_p),
    )


def _load() -> ctypes.PyDLL:
    """The wheel's own library, else an installed one."""
    bundled = Path(__file__).with_name("libktau.so")
    try:
        # A PyDLL keeps the interpreter lock. Letting go of it would add waits to the regions.
        return ctypes.PyDLL(str(bundled) if bundled.exists() else "libktau.so")
    except OSError as error:
        fix = "install the wheel of `cargo xtask wheel`, or put its folder in LD_LIBRARY_PATH"
        raise ImportError(f"{error}: {fix}") from None


library = _load()


def _declare(name: str, result: type | None, *arguments: type) -> None:
    function = getattr(library, f"ktau_{name}")
    function.restype, function.argtypes = result, arguments


_declare("region_get", c_void_p, c_char_p, c_char_p, c_uint32, c_uint32)
_declare("region_start", None, c_void_p)
_declare("region_stop", None, c_void_p)
_declare("label", None, c_char_p)
_declare("event", None, c_char_p, c_double)
_declare("metadata", None, c_char_p, c_char_p)
_declare("name_thread", None, c_char_p)
_declare("set_enabled", None, c_int)
_declare("dump", c_int)
_declare("run_id", c_char_p)
_declare("snapshot_take", ctypes.POINTER(Snapshot), c_int)
_declare("snapshot_free", None, ctypes.POINTER(Snapshot))
_declare("measure", Cost, Work, c_void_p)
for _name in ("flag_error", "pause", "resume", "reset", "collect"):
    _declare(_name, None)


def encode(text: object) -> bytes | None:
    """None stays a null pointer, which the library warns of."""
    if text is None:
        return None
    return str(text).replace("\0", "\\0").encode(errors="backslashreplace")


def region_handle(name: object, file: str, line: int, flags: int = 0) -> c_void_p:
    return c_void_p(library.ktau_region_get(encode(name), encode(file), line, flags))


def is_recording() -> bool:
    """The beacon is 1 while nobody is profiling."""
    return bool(ctypes.POINTER(c_uint64).in_dll(library, "ktau_beacon")[0] != 1)


def _follow_children(run_id: bytes) -> None:
    """Without a daemon, each process writes its own files when it exits."""
    from multiprocessing import util

    # A new interpreter would otherwise replace this process's files.
    os.environ["KTAU_PARENT_RUN"] = os.fsdecode(run_id)

    # multiprocessing ends its forked children with _exit, which runs no destructor.
    def dump_at_exit(_: object) -> None:
        util.Finalize(None, library.ktau_dump, exitpriority=-1000)

    util.register_after_fork(library, dump_at_exit)


if (_run_id := library.ktau_run_id()) is not None:
    _follow_children(_run_id)
