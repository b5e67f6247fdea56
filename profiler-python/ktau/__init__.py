"""Marks the regions of a Python program for ktau, which splits their time into user and kernel.

    @ktau.region
    def load(): ...

    with ktau.region("parse"):
        ...

`python -m ktau script.py` makes a region of every function. Run either under ktaud, or with
PROFILEDIR set for wall time alone.
"""

import sys as _sys

from . import _children
from ._library import native as _native

# These two import much of the standard library. Under `python -m ktau` that waits until the
# program asks, so that its own imports find the same modules as in a plain run.
if _sys.argv[:1] != ["-m"]:
    from ._measure import Amount, Cost, measure
    from ._region import Region, region
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import _measure, _region

        globals()[name] = getattr(_measure if hasattr(_measure, name) else _region, name)
        return globals()[name]


_children.follow_without_daemon()

__all__ = [
    "Amount",
    "Cost",
    "Region",
    "collect",
    "dump",
    "event",
    "flag_error",
    "label",
    "measure",
    "metadata",
    "name_thread",
    "pause",
    "region",
    "reset",
    "resume",
    "set_enabled",
    "summary",
]


def label(name: str) -> None:
    """Says which implementation the innermost region uses, from here to the end of this call."""
    _native.label(name)


def flag_error() -> None:
    """Flags this call of the innermost region as failed."""
    _native.flag_error()


def event(name: str, value: float) -> None:
    """Adds a sample to a user event: count, minimum, maximum, mean and deviation."""
    _native.event(name, float(value))


def metadata(key: str, value: object) -> None:
    """Keeps a value with this thread's profile."""
    _native.metadata(key, value)


def name_thread(name: str) -> None:
    """Names this thread in profiles."""
    _native.name_thread(name)


def pause() -> None:
    """Stops this thread's clock: until `resume`, nothing is part of any cost."""
    _native.pause()


def resume() -> None:
    """Ends a `pause`."""
    _native.resume()


def set_enabled(enabled: bool) -> None:
    """Switches the recording of regions on or off, in all threads."""
    _native.set_enabled(bool(enabled))


def reset() -> None:
    """Forgets all figures. Open regions stay open."""
    _native.reset()


def collect() -> None:
    """Records in memory if nobody else is profiling, and keeps ended threads for `summary`."""
    _native.collect()


def dump() -> bool:
    """Writes the profile so far. False if that failed, or if ktaud is what writes it."""
    return _native.dump()


def summary(all_threads: bool = True) -> str:
    """The call tree so far as text, with open regions counted up to now."""
    return _native.summary(bool(all_threads))
