"""`brink demo`, on a machine that has nothing but the binary."""

import json
import re
import shlex
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress

from brink_fixtures import BINARY, DEADLINE, environment, free_port, run, run_json, wait_until
from brink_walks import AGENT, LANDER, open_url

import brink


@contextmanager
def demo(folder, *flags, **variables):
    """Yield what the demo prints, and check that an interrupt leaves nothing behind."""
    env = environment({"TMPDIR": folder, "HOME": folder} | variables)
    command = [BINARY, "demo", *flags]
    with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            text = ""
            while "Ctrl+C" not in text:
                line = process.stdout.readline()
                assert line, f"the demo ended after:\n{text}"
                text += line
            yield text, re.search(r"Dashboard: (\S+)/", text)[1]
            process.send_signal(signal.SIGINT)
            assert process.wait(DEADLINE) == 0
        finally:
            process.kill()
    assert not list(folder.iterdir())


def test_the_risks_of_the_demos_log_hold_on_fresh_flights():
    report = run_json("evaluate", LANDER, "--episodes", AGENT)
    assert report["average_precision"] > 0.85 and report["log_loss"] < report["constant_log_loss"] / 3


def test_the_demo_explains_grows_and_alerts_and_does_so_again(tmp_path):
    assert LANDER.stat().st_size + AGENT.stat().st_size < 3_000_000
    with socket.socket() as usual:
        usual.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # as the demo does
        with suppress(OSError):  # then it is taken already
            usual.bind(("127.0.0.1", 8420))
            usual.listen()
        with demo(tmp_path) as (first, url):
            assert not url.endswith(":8420") and f"export BRINK_URL={url}" in first
            assert re.search(r"^Risk of a failure.*\((high|raised)\)$", first, re.MULTILINE)
            assert re.search(r"^  y_(position|velocity) .* -1\.00 █", first, re.MULTILINE)  # too low, or too fast
            assert re.search(r"passes the alert threshold .* \d+ steps before a crash", first)
            assert "more main engine" in first
            trial = brink.Guard.load(LANDER.with_name("guard.onnx")).report.failure_rate
            assert f"from {trial.plain.value:.1%} to {trial.guarded.value:.1%}" in first
            with open_url(url) as page:
                assert page.headers.get_content_type() == "text/html"

            env = {"BRINK_URL": url}
            assert "y_velocity" in run(*shlex.split(re.search(r"brink (explain .*)", first)[1]), env=env).stdout
            learned = int(re.search(r"([\d,]+) transitions", first)[1].replace(",", ""))
            assert json.loads(run("watch", "lander", "--count", 1, "--json", env=env).stdout)["explanation"]["risk"]
            wait_until(lambda: run_json("status", "lander", env=env)["transitions"] > learned, "growth")

    # A shell that is set up for a deployment changes nothing.
    address, unused = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    deployment = {"BRINK_NATS_URL": f"nats://{unused}", "BRINK_URL": f"http://{unused}", "BRINK_READ_TOKENS": "t" * 20}
    with demo(tmp_path, "--listen", address, **deployment) as (second, url):
        assert url == f"http://{address}"
    assert second.split("Dashboard")[0] == first.split("Dashboard")[0]
