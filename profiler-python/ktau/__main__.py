"""`python -m ktau SCRIPT [ARGUMENT...]` or `python -m ktau -m MODULE [ARGUMENT...]`."""

import builtins
import os
import runpy
import sys
import types

from . import _every_function

USAGE = """usage: python -m ktau SCRIPT [ARGUMENT...]
       python -m ktau -m MODULE [ARGUMENT...]

Runs it with a region for every Python function. Start this under ktaud, or set PROFILEDIR."""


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
    sys.path[0] = os.path.dirname(os.path.realpath(path))
    _every_function.install()
    exec(code, module.__dict__)


def main() -> None:
    match sys.argv[1:]:
        case ["-h" | "--help"]:
            print(USAGE)
        case ["-m", module, *_]:
            sys.argv = sys.argv[2:]
            _every_function.install()
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *_] if not script.startswith("-"):
            sys.argv = sys.argv[1:]
            run_script(script)
        case _:
            print(USAGE, file=sys.stderr)
            raise SystemExit(2)


if __name__ == "__main__":
    try:
        main()
    finally:
        sys.setprofile(None)
