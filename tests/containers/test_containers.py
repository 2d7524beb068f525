"""The image, as docs/deployment.md runs it: alone, and from docker-compose.yml."""

import contextlib
import re
import shlex
import shutil
import subprocess

from brink_fixtures import ROOT, free_port, run, run_json, wait_until
from brink_walks import LANDER
from deployed import get, new_secrets

SERVICES = ("ingest", "graph", "risk", "explain")


def load(client):
    run("load", "lander", LANDER, "--wait", env=client)


def model(client):
    """What must be the same after a restart."""
    wait_until(lambda: get(client["BRINK_URL"] + "/readyz"), "the server")
    wait_until(lambda: run_json("status", "lander", env=client)["forecast"], "the forecast")
    status = run_json("status", "lander", env=client)
    answer = run("explain", "lander", "--state", "0.1,0.15,-0.1,-0.9,0.1,0,0,0", env=client).stdout
    assert status["transitions"] and "Risk of a failure" in answer
    return [status[key] for key in ("transitions", "nodes", "edges")], status["forecast"]["id"], answer


def test_the_manuals_command_runs_and_keeps_its_model(podman, tmp_path):
    secrets, port = new_secrets(tmp_path / ".env"), free_port()
    [command] = re.findall(r"^\$ docker run (.*)", (ROOT / "docs" / "deployment.md").read_text(), re.MULTILINE)
    flags = shlex.split(command.replace("127.0.0.1:8420:", f"127.0.0.1:{port}:"))
    client = {"BRINK_URL": f"http://127.0.0.1:{port}", "BRINK_TOKEN": secrets["BRINK_ADMIN_TOKENS"]}

    first = podman("run", "--detach", *flags, cwd=tmp_path).strip()
    wait_until(lambda: get(client["BRINK_URL"] + "/readyz"), "the server")
    assert podman.inspect(first)["Config"]["User"] == "65532:65532"
    load(client)
    before = model(client)
    podman("stop", "--time", 30, first)
    assert podman.inspect(first)["State"]["ExitCode"] == 0
    podman("rm", first)

    second = podman("run", "--detach", *flags, cwd=tmp_path).strip()
    assert model(client) == before
    podman("rm", "--force", second)


@contextlib.contextmanager
def docker_api(podman):
    with subprocess.Popen(
        ["podman", "system", "service", "--time=0", podman.env["DOCKER_HOST"]], env=podman.env
    ) as api:
        try:
            wait_until((podman.folder / "api").exists, "podman's socket")
            yield
        finally:
            api.terminate()


def up(podman, folder):
    """Start the services. Podman leaves health checks to systemd's timers, so they are set off from here."""
    with subprocess.Popen(["docker-compose", "up", "--no-build", "--detach"], cwd=folder, env=podman.env) as compose:

        def started():
            for store in ("nats", "redis"):
                subprocess.run(
                    ["podman", "healthcheck", "run", f"brink-{store}-1"], env=podman.env, capture_output=True
                )
            return compose.poll() is not None

        try:
            wait_until(started, "the services")
        finally:
            compose.kill()
    assert compose.returncode == 0


def test_the_compose_file_runs_and_keeps_its_model(podman, tmp_path):
    secrets, explain, ingest = new_secrets(tmp_path / ".env"), free_port(), free_port()
    declared = (ROOT / "docker-compose.yml").read_text()
    moved = declared.replace("127.0.0.1:8420:", f"127.0.0.1:{explain}:").replace(":8421:", f":{ingest}:")
    (tmp_path / "docker-compose.yml").write_text(moved)
    shutil.copytree(ROOT / "deploy", tmp_path / "deploy")
    podman("tag", "brink", *(f"docker.io/library/brink-{service}" for service in SERVICES))
    client = {"BRINK_URL": f"http://127.0.0.1:{explain}", "BRINK_INGEST_URL": f"http://127.0.0.1:{ingest}"}
    client["BRINK_TOKEN"] = secrets["BRINK_ADMIN_TOKENS"]

    with docker_api(podman):
        up(podman, tmp_path)
        for url in (client["BRINK_URL"], client["BRINK_INGEST_URL"]):
            wait_until(lambda url=url: get(url + "/readyz"), url)
        for service in SERVICES:
            container = podman.inspect(f"brink-{service}-1")
            assert container["Config"]["User"] == "65532:65532"
            assert container["HostConfig"]["ReadonlyRootfs"] and not container["EffectiveCaps"]
        load(client)
        before = model(client)
        run("rules", "--model", "lander", "--count", 2, env=client)  # a study, on a read-only root

        podman.run("docker-compose", "down", cwd=tmp_path)  # which keeps only the volumes
        up(podman, tmp_path)
        assert model(client) == before
        podman.run("docker-compose", "down", "--volumes", cwd=tmp_path)
