"""The cost of one piece of code."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from ._library import GROUPS, NOT_MEASURED, Work, library

Result = TypeVar("Result")


@dataclass(frozen=True)
class Amount:
    calls: int
    time_ns: int
    exclusive_ns: int


@dataclass(frozen=True)
class Cost:
    """Whatever was not measured is None, never 0. Without ktaud, that is all but the wall time."""

    wall_ns: int
    user_ns: int | None
    groups: dict[str, Amount | None]


def measure(work: Callable[[], Result]) -> tuple[Result, Cost]:
    """Runs `work`, and tells what it cost this thread."""
    results: list[Result] = []
    errors: list[BaseException] = []

    # An exception cannot pass through C.
    def run(_: object) -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)

    cost = library.ktau_measure(Work(run), None)
    if errors:
        raise errors.pop()
    groups = {
        name: None if figures[0] == NOT_MEASURED else Amount(*figures)
        for name, figures in zip(GROUPS, cost.groups, strict=True)
    }
    user_ns = None if cost.user_ns == NOT_MEASURED else cost.user_ns
    return results[0], Cost(cost.wall_ns, user_ns, groups)
