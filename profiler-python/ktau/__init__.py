"""Marks the regions of a Python program for ktau, which splits their time into user and kernel.

    @ktau.region
    def load(): ...

    with ktau.region("parse"):
        ...

`python -m ktau script.py` makes a region of every function. Run either under ktaud, or with
PROFILEDIR set for wall time alone.
"""

from ._library import encode as _encode
from ._library import library as _c
from ._measure import Amount, Cost, measure
from ._region import Region, region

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
    _c.ktau_label(_encode(name))


def flag_error() -> None:
    """Flags this call of the innermost region as failed."""
    _c.ktau_flag_error()


def event(name: str, value: float) -> None:
    """Adds a sample to a user event: count, minimum, maximum, mean and deviation."""
    _c.ktau_event(_encode(name), float(value))


def metadata(key: str, value: object) -> None:
    """Keeps a value with this thread's profile."""
    _c.ktau_metadata(_encode(key), _encode(value))


def name_thread(name: str) -> None:
    """Names this thread in profiles."""
    _c.ktau_name_thread(_encode(name))


def pause() -> None:
    """Stops this thread's clock: until `resume`, nothing is part of any cost."""
    _c.ktau_pause()


def resume() -> None:
    """Ends a `pause`."""
    _c.ktau_resume()


def set_enabled(enabled: bool) -> None:
    """Switches the recording of regions on or off, in all threads."""
    _c.ktau_set_enabled(bool(enabled))


def reset() -> None:
    """Forgets all figures. Open regions stay open."""
    _c.ktau_reset()


def collect() -> None:
    """Records in memory if nobody else is profiling, and keeps ended threads for `summary`."""
    _c.ktau_collect()


def dump() -> bool:
    """Writes the profile so far. False if that failed, or if ktaud is what writes it."""
    return bool(_c.ktau_dump() == 0)


def summary(all_threads: bool = True) -> str:
    """The call tree so far as text, with open regions counted up to now."""
    snapshot = _c.ktau_snapshot_take(bool(all_threads))
    try:
        return str(snapshot.contents.text.decode())
    finally:
        _c.ktau_snapshot_free(snapshot)
