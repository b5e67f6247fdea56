"""Loads the native module, and libktau.so into it."""

import os
import sys

__all__ = ["native"]

_FOLDER = os.path.dirname(os.path.abspath(__file__))

if os.path.isdir(os.path.join(_FOLDER, "native")):
    # This is the package of a checkout, which has the module's sources in place of the module.
    from . import _compile

    sys.modules[f"{__package__}._native"] = _compile.load_cached()

from . import _native as native  # noqa: E402


def _load_library() -> None:
    """The wheel's own library, else an installed one."""
    bundled = os.path.join(_FOLDER, "libktau.so")
    try:
        native.load(os.fsencode(bundled if os.path.exists(bundled) else "libktau.so"))
    except OSError as error:
        fix = "install the wheel of `cargo xtask wheel`, or put its folder in LD_LIBRARY_PATH"
        raise ImportError(f"{error}: {fix}") from None


_load_library()
