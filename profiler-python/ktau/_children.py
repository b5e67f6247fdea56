"""Carries profiling into child processes, and saves the profile where no destructor runs."""

import atexit
import os
import sys
from types import ModuleType

from ._imports import after_import
from ._library import native

# The child has yet to take over the parent's `sys.path`, and must run even without ktau.
_IN_CHILD = """
import sys
sys.path.append({folder!r})
try:
    {statement}
except ImportError as error:
    print(f"ktau: a child process is not profiled: {{error}}", file=sys.stderr)
finally:
    sys.path.pop()
"""


class _RunWhenUnpickled:
    def __init__(self, statement: str) -> None:
        folder = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
        self.source = _IN_CHILD.format(folder=folder, statement=statement)

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return exec, (self.source, {"__package__": __package__})


def run_in_new_interpreters(statement: str) -> None:
    """A child of `spawn` or `forkserver` unpickles its preparation data before all else."""
    prologue = _RunWhenUnpickled(statement)

    def add_prologue(spawn: ModuleType) -> None:
        original = spawn.get_preparation_data
        vars(spawn)["get_preparation_data"] = lambda name: {**original(name), "ktau": prologue}

    after_import("multiprocessing.spawn", add_prologue)


def _count_terminations(popen_fork: ModuleType) -> None:
    """Every start method ends its children through this class."""
    original = popen_fork.Popen._send_signal

    def send_signal(child: object, number: int) -> None:
        if vars(child)["returncode"] is None:
            native.count_child_terminated()
        original(child, number)

    popen_fork.Popen._send_signal = send_signal


def _dump_if_interrupted() -> None:
    """After an uncaught KeyboardInterrupt, Python kills itself with SIGINT."""
    if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        native.dump()


def follow_without_daemon() -> None:
    """With PROFILEDIR, each process writes its own files when it exits."""
    run_id = native.run_id()
    if run_id is None:
        return
    # A new interpreter would otherwise replace this process's files.
    os.environ["KTAU_PARENT_RUN"] = run_id
    # Forked children end with this, those of multiprocessing too.
    vars(os)["_exit"] = native._exit
    atexit.register(_dump_if_interrupted)
    after_import("multiprocessing.popen_fork", _count_terminations)
