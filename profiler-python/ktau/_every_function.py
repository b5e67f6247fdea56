"""Makes a region of every Python function, in all threads and in multiprocessing's children."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from multiprocessing import spawn
from types import CodeType, FrameType
from typing import Any

from ._library import encode, library, region_handle

_OWN_FOLDER = os.path.dirname(__file__) + os.sep
# By id, since code objects of different files can be equal. Keeping the code keeps its id unique.
_regions: dict[int, tuple[ctypes.c_void_p | None, CodeType]] = {}


def _describe(frame: FrameType) -> tuple[ctypes.c_void_p | None, CodeType]:
    code, handle = frame.f_code, None
    if not code.co_filename.startswith(_OWN_FOLDER):
        name = getattr(code, "co_qualname", code.co_name)
        module = frame.f_globals.get("__name__")
        if module not in (None, "__main__", "__mp_main__"):
            name = f"{module}.{name}"
        handle = region_handle(name, code.co_filename, code.co_firstlineno)
    _regions[id(code)] = (handle, code)
    return handle, code


def _new_hook() -> Callable[[FrameType, str, object], None]:
    """One for each thread. Functions that were running before it get no stop."""
    start, stop, regions = library.ktau_region_start, library.ktau_region_stop, _regions
    open_calls: list[ctypes.c_void_p | None] = []

    def hook(frame: FrameType, event: str, _: object) -> None:
        if event == "call":
            handle = (regions.get(id(frame.f_code)) or _describe(frame))[0]
            open_calls.append(handle)
            if handle is not None:
                start(handle)
        elif event == "return" and open_calls and (handle := open_calls.pop()) is not None:
            stop(handle)

    return hook


def _begin_thread(frame: FrameType, event: str, argument: object) -> None:
    library.ktau_name_thread(encode(threading.current_thread().name))
    hook = _new_hook()
    sys.setprofile(hook)
    hook(frame, event, argument)


class _InstallWhenUnpickled:
    def __reduce__(self) -> tuple[Callable[[], None], tuple[()]]:
        return install, ()


def _follow_new_interpreters() -> None:
    """A forked child inherits the hook. A spawned one unpickles these data first of all."""
    original = spawn.get_preparation_data

    def preparation_data(name: str) -> dict[str, Any]:
        return {**original(name), "ktau": _InstallWhenUnpickled()}

    spawn.get_preparation_data = preparation_data


def install() -> None:
    _follow_new_interpreters()
    threading.setprofile(_begin_thread)
    sys.setprofile(_new_hook())
