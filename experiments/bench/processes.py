"""The programs that the benchmark runs: commands to the end, and servers on loopback."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BRINK = os.environ["BRINK_BIN"]
# The benchmark must not reach a server that its user has set up.
CLEAN = {name: value for name, value in os.environ.items() if not name.startswith(("BRINK_", "OTEL_"))}
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Run:
    printed: dict[str, Any]
    seconds: float
    peak_bytes: int
    cpu_seconds: float


def run(*command: object, env: dict[str, str] | None = None, timeout: float | None = None) -> Run:
    """Run a command that prints JSON. Raises subprocess.TimeoutExpired."""
    # A child's peak memory starts from its parent's, so a small process stands between.
    weigh = (
        "import resource, subprocess, sys, time; start = time.perf_counter()\n"
        "try: code = subprocess.run(sys.argv[2:], timeout=float(sys.argv[1])).returncode\n"
        "except subprocess.TimeoutExpired: sys.exit(124)\n"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN)\n"
        "print(time.perf_counter() - start, used.ru_maxrss, used.ru_utime + used.ru_stime); sys.exit(code)"
    )
    arguments = [sys.executable, "-S", "-c", weigh, str(timeout or 86400), *map(str, command)]
    done = subprocess.run(arguments, env=CLEAN | (env or {}), capture_output=True, text=True)
    if timeout and done.returncode == 124:
        raise subprocess.TimeoutExpired(str(command), timeout)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    printed, _, weighed = done.stdout.rstrip().rpartition("\n")
    seconds, peak, cpu = weighed.split()
    return Run(json.loads(printed), float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024), float(cpu))


def server_cpu_seconds(env: dict[str, str]) -> float:
    """The CPU time so far of the server that `single` started. It needs Linux."""
    user, system = Path(f"/proc/{env['SERVER_PID']}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def serving(*command: object, env: dict[str, str] | None = None) -> Iterator[int]:
    quiet = subprocess.DEVNULL
    with subprocess.Popen(list(map(str, command)), env=CLEAN | (env or {}), stdout=quiet, stderr=quiet) as process:
        try:
            yield process.pid
        finally:
            process.kill()


def wait_for(url: str, body: object = None) -> None:
    """Repeat a request until it succeeds."""
    data, deadline = None if body is None else json.dumps(body).encode(), time.monotonic() + 120
    while True:
        try:
            with DIRECT.open(urllib.request.Request(url, data, {"Content-Type": "application/json"})):
                return
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.005)


@contextmanager
def single(data: Path | None = None) -> Iterator[dict[str, str]]:
    """`brink serve`, which is killed on exit. Yields a client's environment."""
    with tempfile.TemporaryDirectory() as fresh:
        address = f"127.0.0.1:{free_port()}"
        with serving(BRINK, "serve", "--data", data or fresh, "--listen", address) as pid:
            wait_for(f"http://{address}/readyz")
            yield {"BRINK_URL": f"http://{address}", "SERVER_PID": str(pid)}


@contextmanager
def fleet() -> Iterator[dict[str, str]]:
    """A process for each service, with NATS and Redis set to sync as docker-compose.yml sets them."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        nats, monitor, redis = free_port(), free_port(), free_port()
        (folder / "nats.conf").write_text(
            f"jetstream {{ store_dir: {json.dumps(str(folder))}, sync_interval: always }}"
        )
        stack.enter_context(
            serving("nats-server", "-c", folder / "nats.conf", "-a", "127.0.0.1", "-p", nats, "-m", monitor)
        )
        durable = ["--dir", folder, "--appendonly", "yes", "--save", ""]
        stack.enter_context(serving("redis-server", "--bind", "127.0.0.1", "--port", redis, *durable))
        wait_for(f"http://127.0.0.1:{monitor}/healthz")
        env = {"BRINK_NATS_URL": f"nats://127.0.0.1:{nats}", "BRINK_REDIS_URL": f"redis://127.0.0.1:{redis}"}
        urls = {}
        for service in ("ingest", "graph", "risk", "explain"):
            address = f"127.0.0.1:{free_port()}"
            stack.enter_context(serving(BRINK, "serve", service, "--listen", address, env=env))
            urls[service] = f"http://{address}"
            wait_for(f"{urls[service]}/readyz")
        yield env | {"BRINK_URL": urls["explain"], "BRINK_INGEST_URL": urls["ingest"]}


def redis_bytes(env: dict[str, str]) -> int:
    with socket.create_connection(("127.0.0.1", int(env["BRINK_REDIS_URL"].rsplit(":", 1)[1]))) as connection:
        connection.sendall(b"INFO memory\r\n")
        with connection.makefile() as answer:
            return next(int(line.split(":")[1]) for line in answer if line.startswith("used_memory_dataset:"))
