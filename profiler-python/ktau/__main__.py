"""`python -m ktau SCRIPT [ARGUMENT...]` or `python -m ktau -m MODULE [ARGUMENT...]`."""

import builtins
import os
import runpy
import shlex
import sys
import types

from . import _every_function
from ._library import is_recording

USAGE = """usage: python -m ktau SCRIPT [ARGUMENT...]
       python -m ktau -m MODULE [ARGUMENT...]

Runs it with a region for every Python function. Start this under ktaud, or set PROFILEDIR."""


def warn_if_nothing_records(arguments: list[str]) -> None:
    """The program runs all the same, since ktaud may yet attach."""
    if not is_recording():
        command = shlex.join([sys.executable, "-m", "ktau", *arguments])
        print(
            "ktau: nothing is recording, so this run leaves no profile. Use one of\n"
            f"  sudo ktaud -- {command}\n"
            f"  PROFILEDIR=ktau-out {command}    (wall time only)\n"
            f"  sudo ktaud --pid {os.getpid()}    (while it runs)",
            file=sys.stderr,
        )


def run_script(path: str) -> None:
    try:
        with open(path, "rb") as file:
            code = compile(file.read(), os.path.abspath(path), "exec", dont_inherit=True)
    except OSError as error:
        print(f"ktau: cannot read {path}: {error.strerror}", file=sys.stderr)
        raise SystemExit(2) from None
    # The script stays the main module to the end, for its threads and exit handlers.
    module = types.ModuleType("__main__")
    module.__dict__.update(__file__=code.co_filename, __builtins__=builtins)
    sys.modules["__main__"] = module
    # With -P or -I, the first entry is the standard library's.
    if not (getattr(sys.flags, "safe_path", False) or sys.flags.isolated):
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    warn_if_nothing_records(sys.argv)
    _every_function.install()
    exec(code, module.__dict__)


def main() -> None:
    match sys.argv[1:]:
        case ["-h" | "--help"]:
            print(USAGE)
        case ["-m", module, *_]:
            warn_if_nothing_records(sys.argv[1:])
            sys.argv = sys.argv[2:]
            _every_function.install()
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *_] if not script.startswith("-"):
            sys.argv = sys.argv[1:]
            run_script(script)
        case _:
            print(USAGE, file=sys.stderr)
            raise SystemExit(2)


def show_as_python_would(error: Exception) -> None:
    """Without the frames that led to the program."""
    trace = error.__traceback__
    while trace and any(trace.tb_frame.f_globals is own for own in (globals(), vars(runpy))):
        trace = trace.tb_next
    sys.excepthook(type(error), error.with_traceback(trace), trace)


if __name__ == "__main__":
    try:
        try:
            main()
        finally:
            sys.setprofile(None)
    except Exception as error:
        show_as_python_would(error)
        raise SystemExit(1) from None
