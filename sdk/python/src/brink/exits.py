"""Closes what is still recording when the process ends, and lets it end as it would have without a recorder.

After SIGTERM the main thread closes the recordings, and the signal then takes its default action. If the main thread
is stuck, another does that. If no thread can run, `watchdog` repeats the signal, and what was on disk stays there.
"""

import atexit
import contextlib
import math
import multiprocessing.util
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Protocol

from brink import sigterm, watchdog

_POLL = 0.1  # seconds between looks for a SIGTERM that the main thread has not acted on
# Seconds after SIGTERM: for the server to take the last steps, which otherwise stay in the spool, and for all closing.
_SENDING, _CLOSING = 2.0, 25.0


class Closable(Protocol):
    def close(self) -> None: ...

    def disown(self) -> None:
        """Called in a forked child, where the threads are gone and the files are the parent's."""


class _State:
    """What belongs to one process, and starts afresh in a forked child."""

    def __init__(self) -> None:
        self.open: set[Closable] = set()
        self.hooked = False
        self.main_thread_busy = 0
        self.terminated_at = math.inf  # when SIGTERM came, on the monotonic clock
        self.main_thread_knows = False
        self.trap: sigterm.Trap | None = None
        self.lock = threading.RLock()  # guards the trap


_state = _State()
_inherited: list[Closable] = []  # kept so that no destructor releases what the parent holds
_forking = threading.local()


def watch(resource: Closable) -> None:
    _state.open.add(resource)
    if not _state.hooked:
        _state.hooked = True
        atexit.register(_at_exit)
        # A multiprocessing child leaves by os._exit, which skips atexit but comes after these finalizers.
        multiprocessing.util.Finalize(None, _at_exit, exitpriority=100)
    # Pools, schedulers and Kubernetes all stop a worker with SIGTERM. A handler of the user's is left in charge.
    if _in_main_thread() and sigterm.is_default():
        _catch()


def forget(resource: Closable) -> None:
    _state.open.discard(resource)
    if not _state.open and _in_main_thread():
        _stop_catching()


def is_terminated() -> bool:
    return _state.terminated_at < math.inf


def time_left(deadline: float) -> float:
    """Return the seconds until a time on the monotonic clock, or fewer if the process has been told to end."""
    return min(deadline, _state.terminated_at + _SENDING) - time.monotonic()


def start_thread(name: str, run: Callable[[], object]) -> threading.Thread:
    """Start a thread that takes no signal. One that did would leave the main thread asleep in its system call."""
    thread = threading.Thread(target=run, name=name, daemon=True)
    if not sigterm.IS_SUPPORTED:
        thread.start()
        return thread
    faults = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - faults)
    try:
        thread.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return thread


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off SIGTERM, whose handler would otherwise wait for locks that its own thread holds."""
    state, main = _state, _in_main_thread()
    state.main_thread_busy += main
    try:
        yield
    finally:
        state.main_thread_busy -= main
        if main and is_terminated():
            _act_in_main_thread()


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _is_catching() -> bool:
    return signal.getsignal(signal.SIGTERM) is _on_sigterm and not (_state.trap and _state.trap.is_replaced())


def _note_termination() -> None:
    _state.terminated_at = min(_state.terminated_at, time.monotonic())


def _catch() -> None:
    with uninterrupted(), _state.lock:
        signal.signal(signal.SIGTERM, _on_sigterm)
        if sigterm.IS_SUPPORTED:
            trap = _state.trap = sigterm.Trap()
            start_thread("brink-sigterm", lambda: _stand_in(trap))


def _stop_catching() -> None:
    with uninterrupted(), _state.lock:
        if is_terminated() or not _is_catching():
            return
        if trap := _state.trap:
            if trap.open():
                _note_termination()
            trap.close()
            trap.beat(watchdog.NOT_CATCHING)
            _state.trap = None
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _on_sigterm(*_: object) -> None:
    # A handler that has replaced this one may call it, where without a recorder it would have found nothing to call.
    if _is_catching():
        _note_termination()
        _act_in_main_thread()


def _act_in_main_thread() -> None:
    _state.main_thread_knows = True
    if not _state.main_thread_busy:
        _state.main_thread_busy += 1
        try:
            _close_and_end()
        finally:
            _state.main_thread_busy -= 1


def _stand_in(trap: sigterm.Trap) -> None:
    """Act on a SIGTERM that the main thread does not get to, and show the watchdog that Python still runs."""
    closing = None
    while True:
        time.sleep(_POLL)
        with _state.lock:
            if _state.trap is not trap:
                return
            if _is_catching() and trap.poll():
                _note_termination()
            if not is_terminated():
                trap.beat(watchdog.CATCHING if _is_catching() else watchdog.NOT_CATCHING)
                continue
            trap.beat(watchdog.SIGTERM)
        waited = time.monotonic() - _state.terminated_at
        if waited > _CLOSING:
            _end()
        elif waited > _POLL and not (_state.main_thread_knows or closing):
            closing = start_thread("brink-closing", _close_and_end)


def _close_all() -> None:
    for resource in list(_state.open):
        resource.close()


def _at_exit() -> None:
    _close_all()
    if _in_main_thread():
        _stop_catching()


def _close_and_end() -> None:
    try:
        _close_all()
    finally:
        _end()


def _end() -> None:
    with _state.lock:
        if _state.trap:
            _state.trap.open()
        if _in_main_thread():
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGTERM)
        # Process 1 of a container ignores the signal, as it would have anyway. Further steps start a new recording.
        _state.terminated_at, _state.main_thread_knows = math.inf, False


def _before_fork() -> None:
    """Hold SIGTERM back until the child has its default again. Python would drop one that came in between."""
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM}) if _is_catching() else None


def _after_fork() -> None:
    if (mask := getattr(_forking, "mask", None)) is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _in_forked_child() -> None:
    global _state
    was_catching = _is_catching()
    parents, _state = _state, _State()
    for resource in parents.open:
        resource.disown()
    _inherited.extend(parents.open)
    if parents.trap:
        parents.trap.close()
    sigterm.leave_watchdog()
    if was_catching:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _after_fork()


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_forked_child)
