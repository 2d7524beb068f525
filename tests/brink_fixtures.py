"""Fixtures that run the real binary, $BRINK_BIN, for tests/ and sdk/python/tests alike.

run(*arguments)  runs a command to its end
server           one `brink serve` for the whole run; take `model_name` for a model of your own
new_server()     a server of the test's own, which it may kill and start again
"""

import json
import os
import socket
import subprocess
import time
import urllib.error
import urllib.request
import uuid
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BINARY = os.environ.get("BRINK_BIN", str(ROOT / "bin" / "brink"))
DEADLINE = 120  # seconds; generous, for a loaded machine
# Read once: threads start processes too, while pytest and monkeypatch change os.environ under them.
_INHERITED = {name: value for name, value in os.environ.items() if not name.startswith("BRINK_")}


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_until(condition, what, timeout=DEADLINE):
    """Return the first true value of condition()."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(0.05)
    return value


def environment(extra=None):
    """The environment that the tests started in, without the developer's own Brink settings."""
    return _INHERITED | {name: str(value) for name, value in (extra or {}).items()}


def run(*arguments, check=True, env=None, timeout=600, **options):
    """Run `brink ARGUMENTS` and return the finished process, with its output as text."""
    command = [BINARY, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment(env), timeout=timeout, **options)
    assert not check or done.returncode == 0, f"{command} exited with {done.returncode}:\n{done.stderr}"
    return done


def run_json(*arguments, **options):
    """Run `brink ARGUMENTS --json` and return what it printed."""
    return json.loads(run(*arguments, "--json", **options).stdout)


class Server:
    """A `brink serve` that keeps its port and its data from one start to the next."""

    def __init__(self, folder, *arguments, env=None, tls=None):
        """tls is the ssl.SSLContext that trusts a server which serves HTTPS."""
        self.data = Path(folder) / "data"
        self.log = Path(folder) / "serve.log"
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        self.arguments = [str(argument) for argument in arguments]
        self.env = env or {}
        self.process = None
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
        )

    def start(self):
        command = [BINARY, "serve", *self.arguments, "--data", self.data, "--listen", self.address]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=environment(self.env))
        wait_until(self._ready, "the server to be ready")
        return self

    def _ready(self):
        assert self.process.poll() is None, f"the server exited:\n{self.log.read_text()}"
        try:
            with self._opener.open(f"{self.url}/readyz", timeout=5):
                return True
        except OSError:
            return False

    def kill(self):
        """End the server with no chance to tidy up."""
        if self.process:
            self.process.kill()
            self.process.wait()

    def stop(self):
        self.process.terminate()
        self.process.wait(DEADLINE)

    def run(self, *arguments, env=None, **options):
        """Run a command against this server."""
        return run(*arguments, env={"BRINK_URL": self.url} | (env or {}), **options)

    def request(self, method, path, body=None, headers=None):
        """Return the status code and the decoded JSON of an answer."""
        data = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"} | (headers or {})
        try:
            answer = self._opener.open(urllib.request.Request(self.url + path, data, headers, method=method), None, 60)
        except urllib.error.HTTPError as refusal:
            answer = refusal
        with answer:
            return answer.status, json.loads(answer.read() or "null")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    shared = Server(tmp_path_factory.mktemp("server"))
    try:
        yield shared.start()
    finally:
        shared.kill()


@pytest.fixture
def new_server(tmp_path_factory):
    servers = []

    def make(*arguments, start=True, **options):
        servers.append(Server(tmp_path_factory.mktemp("server"), *arguments, **options))
        return servers[-1].start() if start else servers[-1]

    yield make
    for made in servers:
        made.kill()


@pytest.fixture
def model_name():
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture(autouse=True)
def spool(tmp_path, monkeypatch):
    """The folder that recorders spool to, which keeps every test away from the developer's own spool and server."""
    for name in ("BRINK_URL", "BRINK_INGEST_URL", "BRINK_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("BRINK_SPOOL", str(tmp_path / "spool"))
    return tmp_path / "spool"
