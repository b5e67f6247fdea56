"""Compiles the native module: for a wheel, or for a checkout when it is first imported."""

import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

SOURCES = os.path.join(os.path.dirname(os.path.abspath(__file__)), "native")
FLAGS = ("-std=gnu11", "-O2", "-fPIC", "-fvisibility=hidden", "-fno-plt", "-pthread")
# A free-threaded interpreter has no stable ABI, so it needs a module of its own.
IS_STABLE = "t" not in sys.abiflags
FILE = "_native.abi3.so" if IS_STABLE else f"_native.{sys.implementation.cache_tag}t.so"


def source_files() -> list[str]:
    return sorted(os.path.join(SOURCES, name) for name in os.listdir(SOURCES))


def compile_module(output: str, *more_flags: str) -> None:
    import shlex
    import subprocess
    import sysconfig

    command = [*shlex.split(os.environ.get("CC", "cc")), *FLAGS, *more_flags]
    command += [f"-isystem{sysconfig.get_path(name)}" for name in ("include", "platinclude")]
    command += ["-shared", "-o", output, *(file for file in source_files() if file.endswith(".c"))]
    try:
        subprocess.run([*command, "-ldl"], check=True, stdin=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError) as error:
        raise ImportError(
            "cannot compile ktau's native module: it takes a C compiler and Python's headers "
            "(on Debian, gcc and python3-dev). A wheel needs neither"
        ) from error


def _load(path: str) -> ModuleType:
    from importlib.machinery import ExtensionFileLoader

    loader = ExtensionFileLoader("ktau._native", path)
    return loader.create_module(ModuleSpec(loader.name, loader, origin=path))


def load_cached() -> ModuleType:
    """From `__pycache__`. Where that cannot be written, each process compiles its own."""
    cache = os.path.join(os.path.dirname(SOURCES), "__pycache__")
    cached = os.path.join(cache, FILE)
    newest = max(map(os.path.getmtime, source_files()))
    if os.path.exists(cached) and os.path.getmtime(cached) >= newest:
        return _load(cached)

    import contextlib
    import tempfile

    with contextlib.suppress(OSError):
        os.mkdir(cache)
    is_kept = os.access(cache, os.W_OK)
    with tempfile.TemporaryDirectory(dir=cache if is_kept else None) as scratch:
        built = os.path.join(scratch, FILE)
        compile_module(built)
        if is_kept:
            os.replace(built, cached)
        return _load(cached if is_kept else built)


if __name__ == "__main__":
    compile_module(*sys.argv[1:])
