"""Closes what is still recording when the process ends, and keeps a forked child off its parent's work."""

import atexit
import contextlib
import multiprocessing.util
import os
import signal
import threading
from collections.abc import Iterator
from typing import Protocol


class Closable(Protocol):
    def close(self) -> None: ...

    def disown(self) -> None:
        """Called in a forked child, where the threads are gone and the files are the parent's."""


_open: set[Closable] = set()
_inherited: list[Closable] = []  # kept so that no destructor releases what the parent holds
_hooked = False
_main_thread_busy = 0
_terminated = False


def watch(resource: Closable) -> None:
    global _hooked
    _open.add(resource)
    if not _hooked:
        _hooked = True
        atexit.register(_close_all)
        # A multiprocessing child leaves by os._exit, which skips atexit but comes after these finalizers.
        multiprocessing.util.Finalize(None, _close_all, exitpriority=100)
    # Pools, schedulers and Kubernetes all stop a worker with SIGTERM. A handler of the user's is left in charge.
    if _in_main_thread() and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _on_sigterm)


def forget(resource: Closable) -> None:
    _open.discard(resource)
    if not _open and _in_main_thread():
        _restore_sigterm()


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off SIGTERM, whose handler would otherwise wait for locks that its own thread holds."""
    global _main_thread_busy
    main = _in_main_thread()
    _main_thread_busy += main
    try:
        yield
    finally:
        _main_thread_busy -= main
        if main and _terminated:
            _on_sigterm()


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _restore_sigterm() -> None:
    if signal.getsignal(signal.SIGTERM) is _on_sigterm:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _close_all() -> None:
    for resource in list(_open):
        resource.close()


def _on_sigterm(*_: object) -> None:
    global _terminated, _main_thread_busy
    _terminated = True
    if _main_thread_busy:
        return
    _main_thread_busy += 1
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        _close_all()
    finally:
        signal.raise_signal(signal.SIGTERM)
        os._exit(128 + signal.SIGTERM)  # as process 1 of a container, which the signal does not end


def _after_fork() -> None:
    global _hooked, _main_thread_busy, _terminated
    for resource in _open:
        resource.disown()
    _inherited.extend(_open)
    _open.clear()
    _hooked, _main_thread_busy, _terminated = False, 0, False
    _restore_sigterm()


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_after_fork)
