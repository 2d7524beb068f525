"""A podman of the tests' own, with stand-ins for the base images, which are made from this machine's programs."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from brink_fixtures import ROOT, environment

STAND_INS = {
    "golang:1.26": ["sh", "mkdir"],
    "nats:2.15-alpine": ["nats-server", "wget"],
    "redis:8-alpine": ["redis-server", "redis-cli"],
}


class Podman:
    def __init__(self, folder):
        self.folder = folder
        self.limits = ["nofile=4096:4096", "nproc=4096:4096"]  # podman's defaults may be above the machine's own
        (folder / "containers.conf").write_text(f"""
            [containers]
            default_ulimits = {json.dumps(self.limits)}
            http_proxy = false
            log_driver = "k8s-file"
            [engine]
            runtime = "runc"
            cgroup_manager = "cgroupfs"
            events_logger = "file"
            tmp_dir = "{folder}/tmp"
            [network]
            network_backend = "netavark"
            network_config_dir = "{folder}/networks"
            """)
        (folder / "storage.conf").write_text(f"""
            [storage]
            driver = "vfs"
            graphroot = "{folder}/store"
            runroot = "{folder}/run"
            """)
        files = {"CONTAINERS_CONF": folder / "containers.conf", "CONTAINERS_STORAGE_CONF": folder / "storage.conf"}
        self.env = environment(files | {"DOCKER_HOST": f"unix://{folder}/api"})

    def run(self, *command, cwd=ROOT):
        done = subprocess.run(list(map(str, command)), cwd=cwd, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}:\n{done.stdout}{done.stderr}"
        return done.stdout

    def __call__(self, *arguments, **options):
        return self.run("podman", *arguments, **options)

    def inspect(self, container):
        return json.loads(self("inspect", container))[0]

    def stand_in(self, image, programs, **variables):
        root = self.folder / "root"
        for folder in ("bin", "data", "tmp", "etc/ssl/certs"):
            (root / folder).mkdir(parents=True)
        (root / "etc/ssl/certs/ca-certificates.crt").touch()
        for name in programs:
            program = Path(shutil.which(name)).resolve()
            libraries = re.findall(
                r"(/\S+) \(0x", subprocess.run(["ldd", program], capture_output=True).stdout.decode()
            )
            for path in map(os.path.normpath, [program, *libraries]):
                (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, root / path[1:])
            (root / "bin" / name).symlink_to(program)
        self.run("tar", "-cf", root.with_suffix(".tar"), "-C", root, ".")
        changes = [f"--change=ENV {name}={value}" for name, value in ({"PATH": "/bin:/go/bin"} | variables).items()]
        self("import", *changes, root.with_suffix(".tar"), f"docker.io/library/{image}")
        shutil.rmtree(root)


@pytest.fixture(scope="session")
def podman(tmp_path_factory):
    """Has the image `brink`, built from the Dockerfile with this machine's Go and its caches."""
    podman = Podman(tmp_path_factory.mktemp("p"))
    podman.run("go", "mod", "download")
    go = json.loads(podman.run("go", "env", "-json", "GOROOT", "GOMODCACHE", "GOCACHE"))
    for image, programs in STAND_INS.items():
        podman.stand_in(image, programs, GOMODCACHE="/modules", GOCACHE="/cache", GOPROXY="off")
    mounts = [f"{go['GOROOT']}:/go:ro", f"{go['GOMODCACHE']}:/modules:ro", f"{go['GOCACHE']}:/cache"]
    flags = [f"--volume={mount}" for mount in mounts] + [f"--ulimit={limit}" for limit in podman.limits]
    podman("build", "--pull-never", "--network", "none", *flags, "--tag", "brink", ".")
    yield podman
    podman("rm", "--all", "--force", "--time", 0)
    podman("network", "prune", "--force")
    podman("volume", "prune", "--force")
    podman("rmi", "--all", "--force")
