"""A small process that repeats a SIGTERM which its host cannot act on, because C code holds the interpreter's lock.

Standard input brings the number of each signal that the host catches, written by Python's C handler, and the
heartbeats of a thread there, which stop while the lock is held. It ends when the host does. The file runs as a script
without site packages, so it imports only what is built in.
"""

import os
import select
import sys
import time

SIGTERM = 15
CATCHING, NOT_CATCHING = 0, 255  # heartbeats: whether the host's SIGTERM is Brink's to act on
_GRACE = 2.0  # seconds without a heartbeat after a SIGTERM


def watch(host: int) -> None:
    catching, due = False, None
    while True:
        if due is not None and not select.select([0], [], [], max(due - time.monotonic(), 0))[0]:
            os.kill(host, SIGTERM)
            due = time.monotonic() + _GRACE
            continue
        if not (data := os.read(0, 4096)):
            return
        for byte in data:
            if byte in (CATCHING, NOT_CATCHING):
                catching, due = byte == CATCHING, None
            elif byte == SIGTERM and catching:
                due = time.monotonic() + _GRACE


# The fork leaves the host without a child that its own os.wait() would find.
if __name__ == "__main__" and os.fork() == 0:
    watch(int(sys.argv[1]))
