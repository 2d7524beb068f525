"""A private server, for as long as a block or a process lasts."""

import contextlib
import os
import secrets
import subprocess
import tempfile
import weakref
from collections.abc import Iterator

from brink import binary
from brink.client import Client
from brink.errors import BrinkError
from brink.transport import FilePath

_STOP_SECONDS = 15


class Server:
    """Runs all four services on a free local port, behind a token of its own. It ends when this process does."""

    def __init__(self, data: FilePath | None = None) -> None:
        token = secrets.token_hex(16)
        environment = {key: value for key, value in binary.environ().items() if not key.startswith(("BRINK_", "OTEL_"))}
        command = [binary.path(), "serve", "--attached", "--listen=127.0.0.1:0"]
        command += [f"--data={os.fspath(data)}"] if data else []
        with tempfile.TemporaryFile("w+") as log:
            # Its own session keeps a Ctrl-C from it, so that recorders can still hand over their last steps.
            pipe, environment["BRINK_ADMIN_TOKENS"] = subprocess.PIPE, token
            child = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=log, env=environment, text=True, start_new_session=True
            )
            self.close = weakref.finalize(self, _stop, child, os.getpid())
            self.close.atexit = False  # recorders close after that, and its input closes then
            assert child.stdout is not None
            if not (url := child.stdout.readline().strip()):
                log.seek(0)
                fault = log.read().rpartition("brink: ")[2].strip()
                self.close()
                raise BrinkError(f"the server did not start: {fault}", "failed")
        self.client = Client(url, ingest_url=url, token=token)


def _stop(child: "subprocess.Popen[str]", owner: int) -> None:
    if os.getpid() != owner:
        return
    child.terminate()
    try:
        child.communicate(timeout=_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        child.kill()
        child.communicate()


@contextlib.contextmanager
def serve(data: FilePath | None = None) -> Iterator[Client]:
    """Start a private server, and give its client. Its models are kept in the folder `data`, or else deleted."""
    server = Server(data)
    try:
        with server.client as client:
            yield client
    finally:
        server.close()
