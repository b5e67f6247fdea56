"""Changes a module of the standard library once the program imports it, and no sooner."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

_changes: dict[str, Callable[[Any], None]] = {}


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, _: object = None, /) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _changes else None
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_change(module: Any) -> None:  # noqa: ANN401
                execute(module)
                # An archive has one loader for all its modules.
                if module.__name__ == name:
                    _changes[name](module)

            vars(spec.loader)["exec_module"] = execute_and_change
        return spec


def after_import(name: str, change: Callable[[Any], None]) -> None:
    if name in sys.modules:
        change(sys.modules[name])
        return
    if not _changes:
        sys.meta_path.insert(0, _Finder())
    _changes[name] = change
