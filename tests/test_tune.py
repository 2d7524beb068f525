"""`brink tune` against real programs."""

import csv
import json
import signal
import subprocess
import sys

import pytest
from brink_fixtures import BINARY, DEADLINE, ROOT, run, wait_until

# Scores a bumpy bowl. With FAULT set, it runs that statement in place of its answer number AFTER + 1.
FAULTY = """
import json, math, os, sys, time
for n, line in enumerate(sys.stdin):
    if n == int(os.environ.get("AFTER", -1)):
        exec(os.environ["FAULT"])
        continue
    print(sum(math.cos(3 * v) - (v - 1) ** 2 for v in json.loads(line)), flush=True)
"""


def python(source):
    return [sys.executable, "-c", source]


def scoring(expression):
    """A program that scores the point x."""
    loop = f"for x in map(json.loads, sys.stdin): print({expression}, flush=True)"
    return python(f"import json, random, sys\nrandom.seed(1)\n{loop}")


def objective(name):
    return [sys.executable, ROOT / "experiments" / "objectives.py", name]


def tune(flags, command, **options):
    return run("tune", "--json", *flags.split(), "--", *command, **options)


def result(flags, command, **options):
    return json.loads(tune(flags, command, **options).stdout)


def test_more_solves_rosenbrock_in_15_dimensions():
    found = result("--method more --dimensions 15 --evaluations 150000 --target -1e-8", objective("rosenbrock"))
    assert found["value"] >= -1e-8
    assert found["best"] == pytest.approx([1] * 15, abs=1e-3)


@pytest.mark.parametrize("name", ["sphere", "ellipsoid", "rosenbrock"])
def test_reps_solves_ordinary_problems(name):
    assert result("--method reps --dimensions 4 --evaluations 30000 --target -1e-6", objective(name))["value"] >= -1e-6


def test_mean_spread_and_minimize():
    command = scoring("(x[0] - 5100) ** 2 + (1e6 * x[1] + 3) ** 2")
    found = result("--dimensions 2 --evaluations 500 --mean 5000,0 --spread 100,1e-4 --minimize", command)
    assert found["best"] == pytest.approx([5100, -3e-6], rel=1e-4)
    assert found["evaluations"] == 500


@pytest.mark.parametrize("method", ["more", "reps"])
@pytest.mark.parametrize("score", ["-(x[0] - 2) ** 2", "-abs(x[0] - 2) - abs(x[1])", "-round(abs(x[0] - 2), 2)"])
def test_a_search_outlives_its_convergence(method, score):
    found = result(f"--method {method} --dimensions 2 --population 10 --evaluations 15000", scoring(score))
    assert found["restarts"] > 0
    assert found["best"][0] == pytest.approx(2, abs=0.01)


def test_the_mean_sees_through_noise():
    found = result("--method reps --dimensions 2 --evaluations 5000", scoring("random.gauss(0, 1) - (x[0] - 2) ** 2"))
    assert found["value"] > 2
    assert found["mean"][0] == pytest.approx(2, abs=0.4)


def test_the_seed_decides_the_result():
    first, again, other = (result(f"--dimensions 2 --evaluations 20 --seed {s}", python(FAULTY)) for s in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("method", "fault", "message"),
    [
        ("more", "sys.exit(3)", "exit status 3"),
        ("reps", "print('loss: 3', flush=True)", '"loss: 3", which is not a number'),
        ("more", "print('nan', flush=True)", "must be finite"),
        ("reps", "print(1)", "buffers its output"),
    ],
)
def test_a_failed_run_resumes_exactly(tmp_path, method, fault, message):
    flags = f"--method {method} --dimensions 3 --evaluations 400"
    whole = result(f"{flags} --curve whole.csv", python(FAULTY), cwd=tmp_path)

    flags += " --curve parts.csv --checkpoint state.json"
    after, timeout = 123, "0"
    if "buffers" in message:  # Only the answer that never comes has a deadline.
        result(f"{flags} --evaluations 123", python(FAULTY), cwd=tmp_path)
        after, timeout = 0, "500ms"
    env = {"AFTER": after, "FAULT": fault, "PYTHONUNBUFFERED": ""}
    failed = tune(f"{flags} --timeout {timeout}", python(FAULTY), cwd=tmp_path, env=env, check=False)
    assert failed.returncode == 1 and not failed.stdout
    assert "evaluation 124" in failed.stderr and message in failed.stderr
    assert "holds all 123 evaluations" in failed.stderr

    assert result(flags, python(FAULTY), cwd=tmp_path) == whole
    assert (tmp_path / "parts.csv").read_text() == (tmp_path / "whole.csv").read_text()
    last = list(csv.DictReader((tmp_path / "whole.csv").read_text().splitlines()))[-1]
    assert (int(last["evaluations"]), float(last["best"])) == (400, whole["value"])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_resumes_exactly(tmp_path, stop):
    flags = "--dimensions 3 --curve parts.csv --checkpoint state.json"
    result(f"{flags} --evaluations 33", python(FAULTY), cwd=tmp_path)
    pause = {"AFTER": "50", "FAULT": "open('paused', 'w'); sys.stdin.read()"}
    command = [BINARY, "tune", *flags.split(), "--evaluations", "200", "--", *python(FAULTY)]
    with subprocess.Popen(command, cwd=tmp_path, env=pause, stderr=subprocess.DEVNULL) as process:
        wait_until((tmp_path / "paused").exists, "the program to pause")
        process.send_signal(stop)
        assert process.wait(DEADLINE) != 0

    whole = result("--dimensions 3 --evaluations 200 --curve whole.csv", python(FAULTY), cwd=tmp_path)
    assert result(f"{flags} --evaluations 200", python(FAULTY), cwd=tmp_path) == whole
    assert (tmp_path / "parts.csv").read_text() == (tmp_path / "whole.csv").read_text()


def test_a_checkpoint_of_another_search_is_left_alone(tmp_path):
    flags, path = "--dimensions 2 --evaluations 50 --checkpoint state.json", tmp_path / "state.json"
    first = result(flags, python(FAULTY), cwd=tmp_path)
    saved = path.read_text()
    for content, extra, command, message in [
        (saved, "--seed 4", python(FAULTY), "--seed=0"),
        (saved, "", scoring("0"), "--new-command"),
        (saved[:100], "", python(FAULTY), "damaged"),
        (saved.replace('"generations":10', '"generations":11'), "", python(FAULTY), "damaged"),
        ('{"notes": 1}', "", python(FAULTY), "not a brink-tune checkpoint"),
    ]:
        path.write_text(content)
        assert message in tune(f"{flags} {extra}", command, cwd=tmp_path, check=False).stderr
        assert path.read_text() == content
    path.write_text(saved)
    assert result(f"{flags} --new-command", scoring("0"), cwd=tmp_path) == first


def test_a_refused_resume_names_flags_that_resume(tmp_path):
    flags, own = "--evaluations 20 --checkpoint state.json", "--dimensions=2 --mean=1,2.5 --spread=3"
    first = result(f"{flags} {own} --population=5", python(FAULTY), cwd=tmp_path)
    refused = tune(f"{flags} --dimensions 1", python(FAULTY), cwd=tmp_path, check=False)
    assert f"holds a search with {own}. " in refused.stderr
    assert result(f"{flags} {own}", python(FAULTY), cwd=tmp_path) == first


def test_a_second_run_cannot_take_a_checkpoint_that_is_in_use(tmp_path):
    flags = "--dimensions 2 --evaluations 50 --checkpoint state.json"
    command = [BINARY, "tune", *flags.split(), "--", "sh", "-c", "touch asked; while read -r point; do :; done"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as first:
        wait_until((tmp_path / "asked").exists, "the first run to start")
        refused = tune(flags, scoring("0"), cwd=tmp_path, check=False)
        first.kill()
    assert "another brink tune is writing state.json" in refused.stderr
    assert result(flags, scoring("0"), cwd=tmp_path)["evaluations"] == 50
    assert not (tmp_path / "state.json.lock").exists()


def test_a_failure_without_a_checkpoint_still_gives_the_best_point():
    failed = tune("--dimensions 2 --evaluations 50", python(FAULTY), env={"AFTER": 1, "FAULT": "1/0"}, check=False)
    assert "ZeroDivisionError" in failed.stderr and "was 0, at [0,0]" in failed.stderr


def test_answers_that_come_one_late_are_refused_and_not_to_be_resumed(tmp_path):
    late = ["sh", "-c", "while read -r point; do echo 1; done; echo 2"]
    stderr = tune("--dimensions 1 --evaluations 20 --checkpoint state.json", late, cwd=tmp_path, check=False).stderr
    assert "one number more" in stderr and "remove state.json" in stderr and "again to resume" not in stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--method cma", "more or reps"),
        ("--dimensions 0", "--dimensions"),
        ("--dimensions 65", "--method reps"),
        ("--evaluations 0", "--evaluations"),
        ("--mean 1,2,3", "--mean has 3 numbers"),
        ("--spread 0", "--spread must be positive"),
        ("--kl 0", "--kl must be positive"),
        ("--population 1", "--population"),
        ("--checkpoint missing/state.json", "cannot write beside missing/state.json"),
    ],
)
def test_bad_flags_are_refused_before_the_command_starts(tmp_path, flags, message):
    failed = tune(f"--dimensions 2 --evaluations 50 {flags}", ["touch", "started"], cwd=tmp_path, check=False)
    assert failed.returncode == 1 and message in failed.stderr
    assert not (tmp_path / "started").exists()
