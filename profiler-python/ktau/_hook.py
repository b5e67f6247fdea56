"""Makes a region of every function, in all threads and in multiprocessing's children."""

import _thread
import atexit
import sys
import time

from . import _children
from ._library import native

# The ids of `sys.monitoring` that are not meant for a debugger, a profiler or the like.
SPARE_TOOLS = (4, 3)
BUILTIN_EVENTS = ("CALL", "C_RETURN", "C_RAISE")

_is_installed = False


def _monitor(shows_builtins: bool) -> None:
    monitoring = vars(sys)["monitoring"]
    tool = next((tool for tool in SPARE_TOOLS if monitoring.get_tool(tool) is None), None)
    if tool is None:
        print("ktau: other tools hold sys.monitoring, so no function is recorded", file=sys.stderr)
        return
    monitoring.use_tool_id(tool, "ktau")
    events = 0
    for name, callback in native.callbacks.items():
        if shows_builtins or name not in BUILTIN_EVENTS:
            monitoring.register_callback(tool, getattr(monitoring.events, name), callback)
            events |= getattr(monitoring.events, name)
    monitoring.set_events(tool, events)


def _profile_threads() -> None:
    """`threading.setprofile` would miss other threads, and would show in `sys.getprofile`."""
    original = _thread.start_new_thread
    starter = native.profiling_starter(original)
    for module, name in (("_thread", "start_new_thread"), ("threading", "_start_new_thread")):
        if getattr(sys.modules.get(module), name, None) is original:
            setattr(sys.modules[module], name, starter)
    native.profile_main_thread()


def _step(number: int) -> int:
    return number + 1 if number & 1 else number - 1


def _call_ps() -> int:
    """What a call of a small function takes. ktau's own functions pass the hook unrecorded."""
    calls, rounds = 500, []
    for _ in range(8):
        start_ns = time.perf_counter_ns()
        for number in range(calls):
            _step(number)
        rounds.append(time.perf_counter_ns() - start_ns)
    return min(rounds) * 1000 // calls


def _check_hook() -> None:
    """Finds a tool that has removed the hook in a way that gives no notice."""
    calls = native.calls_seen()
    _step(0)
    if native.calls_seen() == calls:
        native.count_hook_replaced()


def install(shows_builtins: bool) -> None:
    global _is_installed
    if _is_installed:
        return
    _is_installed = True
    _children.run_in_new_interpreters(f"import ktau._hook; ktau._hook.install({shows_builtins})")
    atexit.register(_check_hook)
    first_instruction = _step.__code__.co_code[:2]
    native.prepare_hook(shows_builtins, first_instruction if sys.version_info >= (3, 13) else b"")
    bare_ps = _call_ps()
    if sys.version_info >= (3, 12):
        _monitor(shows_builtins)
    else:
        _profile_threads()
    # A call is a start and a stop.
    native.set_hook_cost(max(_call_ps() - bare_ps, 0) // 2)
