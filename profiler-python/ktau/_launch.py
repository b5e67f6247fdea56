"""Runs a script or a module as `python` would, with a region for every function."""

import os
import runpy
import sys

from . import _hook
from ._library import native

USAGE = """usage: python -m ktau [--builtins] SCRIPT [ARGUMENT...]
       python -m ktau [--builtins] -m MODULE [ARGUMENT...]

Runs it with a region for every Python function. Start this under ktaud, or set PROFILEDIR.

  --builtins   also make regions of functions that are written in C"""


class Handover(BaseException):
    """Ends the launcher's frames. `native/launch.c` then runs the program."""


def warn_if_nothing_records() -> None:
    """The program runs all the same, since ktaud may yet attach."""
    if not native.is_recording():
        import shlex

        command = shlex.join([sys.executable, "-m", "ktau", *sys.argv[1:]])
        print(
            "ktau: nothing is recording, so this run leaves no profile. Use one of\n"
            f"  sudo ktaud -- {command}\n"
            f"  PROFILEDIR=ktau-out {command}    (wall time only)\n"
            f"  sudo ktaud --pid {os.getpid()}    (while it runs)",
            file=sys.stderr,
        )


def module_program(name: str, *, sets_argv: bool) -> tuple[object, object]:
    # This is what the interpreter itself calls for `-m`.
    return vars(runpy)["_run_module_as_main"], (name, sets_argv)


def holds_modules(path: str) -> bool:
    """Whether it is a folder or an archive."""
    for path_hook in sys.path_hooks:
        try:
            path_hook(path)
        except ImportError:
            continue
        return True
    return False


def script_program(script: str) -> tuple[object, object]:
    path = script if os.path.isabs(script) else os.path.join(os.getcwd(), script)
    # With -P or -I, `-m` has not put the working directory first.
    has_first_entry = not (getattr(sys.flags, "safe_path", False) or sys.flags.isolated)
    if holds_modules(path):
        sys.path[: int(has_first_entry)] = [os.getcwd() if script == "." else path]
        return module_program("__main__", sets_argv=False)
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError as error:
        print(f"ktau: cannot read {script}: {error.strerror}", file=sys.stderr)
        raise SystemExit(2) from None
    if has_first_entry:
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    return descriptor, os.fsencode(path)


def empty_main_module() -> None:
    variables = vars(sys.modules["__main__"])
    for name in ("main", "__file__", "__cached__"):
        variables.pop(name, None)
    # The loader of `sys` is also that of a main module in which nothing has run.
    variables.update(__doc__=None, __package__=None, __spec__=None, __loader__=sys.__loader__)


def main() -> None:
    shows_builtins = sys.argv[1:2] == ["--builtins"]
    match sys.argv[1 + shows_builtins :]:
        case ["-h" | "--help"]:
            print(USAGE)
            return
        case ["-m", module, *arguments]:
            program, argv = module_program(module, sets_argv=True), ["-m", *arguments]
        case [script, *arguments] if not script.startswith("-"):
            program, argv = script_program(script), [script, *arguments]
        case _:
            print(USAGE, file=sys.stderr)
            raise SystemExit(2)
    warn_if_nothing_records()
    sys.argv = argv
    empty_main_module()
    _hook.install(shows_builtins)
    sys.excepthook = native.program_runner(sys.excepthook, sys.flags.inspect, *program)
    raise Handover("`python -m ktau` cannot run inside another program")
