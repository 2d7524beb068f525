"""Catches SIGTERM on Linux in a way that cannot keep a process alive.

Python runs a signal's handler only in the main thread, between two bytecodes. A main thread that is in C, or that
enters a blocking call just after the signal came, may never get there. So the kernel is told to catch the signal once
and then restore its default. Any thread can see that this has happened, and a further SIGTERM ends the process.
"""

import contextlib
import ctypes
import os
import platform
import signal
import subprocess
import sys
from pathlib import Path

from brink import watchdog
from brink.problems import log

IS_SUPPORTED = sys.platform == "linux" and platform.machine() in ("x86_64", "aarch64")
_SA_RESETHAND = 0x80000000

_pipe: tuple[int, int] | None = None  # to this process's watchdog


class _Action(ctypes.Structure):
    """struct sigaction, as glibc and musl lay it out."""

    _fields_ = [
        ("handler", ctypes.c_void_p),
        ("mask", ctypes.c_byte * 128),
        ("flags", ctypes.c_uint),
        ("restorer", ctypes.c_void_p),
    ]


def _swap(action: _Action | None = None) -> _Action:
    """Return the kernel's action for SIGTERM, and replace it if one is given. Any thread may do so."""
    previous = _Action()
    ctypes.pythonapi.sigaction(int(signal.SIGTERM), action and ctypes.byref(action), ctypes.byref(previous))
    return previous


def is_default() -> bool:
    """Whether neither Python nor a C library handles SIGTERM."""
    return signal.getsignal(signal.SIGTERM) is signal.SIG_DFL and not (IS_SUPPORTED and _swap().handler)


class Trap:
    """Makes the handler that Python has just been given fire once. The caller keeps threads from using it together."""

    def __init__(self) -> None:
        self._action = _swap()
        self._action.flags |= _SA_RESETHAND
        _swap(self._action)
        self._pipe = _watchdog_pipe()
        self.beat(watchdog.CATCHING)
        if (other := signal.set_wakeup_fd(self._pipe, warn_on_full_buffer=False)) != -1:
            signal.set_wakeup_fd(other)  # an event loop needs it

    def poll(self) -> bool:
        """Return whether the signal has come, and set the trap again."""
        now = _swap()
        # A program that saves the handler and puts it back leaves it permanent.
        is_permanent = now.handler == self._action.handler and now.flags != self._action.flags
        if is_permanent or self._is_sprung(now):
            _swap(self._action)
        return self._is_sprung(now)

    def is_replaced(self) -> bool:
        """Whether a C library has put in a handler of its own, of which Python knows nothing."""
        return _swap().handler not in (None, self._action.handler)

    def beat(self, byte: int) -> None:
        with contextlib.suppress(OSError):  # the pipe is full, so the watchdog is gone
            os.write(self._pipe, bytes([byte]))

    def open(self) -> bool:
        """Give SIGTERM its default action, and return whether the signal had come."""
        return self._is_sprung(_swap(_Action()))

    def close(self) -> None:
        """Stop telling the watchdog of signals. Only the main thread may do so."""
        if (other := signal.set_wakeup_fd(-1)) != self._pipe:
            signal.set_wakeup_fd(other)

    def _is_sprung(self, action: _Action) -> bool:
        """The kernel keeps the flags when it restores the default, and a program that does so changes them."""
        return action.handler is None and action.flags == self._action.flags


def _watchdog_pipe() -> int:
    """Start this process's watchdog, once. The read end stays open here too, so that no write can raise SIGPIPE."""
    global _pipe
    if _pipe is None:
        _pipe = os.pipe()
        os.set_blocking(_pipe[1], False)
        command = [sys.executable, "-I", "-S", watchdog.__file__, str(os.getpid())]
        # In a frozen or embedding program, the executable is that program itself.
        if Path(sys.executable or "").name.startswith("python"):
            nowhere = subprocess.DEVNULL
            try:
                subprocess.run(command, stdin=_pipe[0], stdout=nowhere, stderr=nowhere, start_new_session=True)
            except OSError as error:
                log.warning("brink: C code that never returns will need a second SIGTERM: %s", error)
    return _pipe[1]


def leave_watchdog() -> None:
    """In a forked child, let go of the parent's watchdog, which would otherwise outlive the parent."""
    global _pipe
    for end in _pipe or ():
        os.close(end)
    _pipe = None
