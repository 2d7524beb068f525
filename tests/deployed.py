"""Runs the containers that a deployment describes as local processes.

Commands, variables and mounted files are used as the deployment gives them. Only addresses and folders change:
each HOST:PORT becomes a free loopback port, and each mount a temporary folder.
"""

import contextlib
import re
import subprocess
from dataclasses import dataclass, field

from brink_fixtures import BINARY, ROOT, environment, free_port, wait_until
from brink_walks import open_url

PORTS = (4222, 6222, 6379, 8222, 8420)


@dataclass
class Container:
    host: str
    command: list
    env: dict
    files: dict = field(default_factory=dict)  # contents by path
    probe: list | str | None = None  # a command, or a URL


def image():
    """The entry point and the variables that the Dockerfile sets."""
    dockerfile = (ROOT / "Dockerfile").read_text()
    assert 'ENTRYPOINT ["/brink"]' in dockerfile
    return [BINARY], dict(pair.split("=") for pair in re.search(r"^ENV (.*)", dockerfile, re.M)[1].split())


def new_secrets(path):
    subprocess.run([ROOT / "deploy" / "new-secrets", path], check=True, capture_output=True)
    return dict(line.split("=") for line in path.read_text().splitlines())


def get(url, token=None):
    """Return the body of a successful answer, or None."""
    try:
        with open_url(url, headers={"Authorization": f"Bearer {token}"} if token else {}) as answer:
            return answer.read().decode() or " "
    except OSError:
        return None


class Deployment(contextlib.ExitStack):
    def __init__(self, containers, folder):
        super().__init__()
        self.containers, self.folder, self.processes = containers, folder, {}
        free = set()
        while len(free) < len(containers) * len(PORTS):
            free.add(free_port())
        self.ports = {(container.host, port): free.pop() for container in containers for port in PORTS}

    def url(self, host):
        return f"http://127.0.0.1:{self.ports[host, 8420]}"

    def localise(self, container, text):
        def address(match):
            host = container.host if match[1] in ("", "0.0.0.0", "127.0.0.1") else match[1]
            return f"127.0.0.1:{self.ports[host, int(match[2])]}"

        if text.isdigit() and int(text) in PORTS:
            return str(self.ports[container.host, int(text)])
        text = re.sub(rf"([\w.-]*):({'|'.join(map(str, PORTS))})\b", address, text)
        return re.sub(r'(^|")(/data|/etc/nats)', rf"\1{self.folder / container.host}\2", text)

    def start(self):
        """Start everything at once, in no helpful order, and wait for each container's own probe."""
        for container in self.containers:
            self._launch(container)
        for container in self.containers:
            wait_until(lambda c=container: self._healthy(c), f"{container.host} to pass its probe")

    def _launch(self, container):
        root = self.folder / container.host
        (root / "data").mkdir(parents=True)
        for path, content in container.files.items():
            file = root / path.lstrip("/")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(self.localise(container, content))
        command = [self.localise(container, word) for word in container.command]
        if command[0] == "redis-server":
            command += ["--bind", "127.0.0.1"]
        env = {name: self.localise(container, value) for name, value in container.env.items()}
        with (root / "log").open("wb") as log:
            process = subprocess.Popen(command, env=environment(env), cwd=root / "data", stdout=log, stderr=log)
        self.processes[container.host] = process
        self.callback(process.wait)
        self.callback(process.kill)

    def _healthy(self, container):
        assert self.processes[container.host].poll() is None, self.log(container.host)
        if isinstance(container.probe, str):
            return get(self.localise(container, container.probe))
        command = [self.localise(container, word) for word in container.probe]
        return subprocess.run(command, env=environment(container.env), capture_output=True).returncode == 0

    def log(self, host):
        return (self.folder / host / "log").read_text()
