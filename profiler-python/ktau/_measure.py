"""The cost of one piece of code."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from ._library import native

GROUPS = ("SYSCALL", "IRQ", "BH", "SCHED", "EXCEPT", "SIGNAL", "SOCKET", "TCP", "ICMP", "KERNEL")
NOT_MEASURED = 2**64 - 1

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
    result, cost = native.measure(work)
    wall_ns, user_ns, *figures = memoryview(cost).cast("Q")
    amounts = (Amount(*figures[first : first + 3]) for first in range(0, len(figures), 3))
    groups = {
        name: None if amount.calls == NOT_MEASURED else amount
        for name, amount in zip(GROUPS, amounts, strict=True)
    }
    return result, Cost(wall_ns, None if user_ns == NOT_MEASURED else user_ns, groups)
