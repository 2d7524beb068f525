"""The Python package, installed into clean environments as a user would."""

import re
import shutil
import subprocess
import sys

import gymnasium
import numpy as np
import pandas as pd
import pytest
from brink_fixtures import ROOT, environment
from gymnasium.envs.box2d.lunar_lander import heuristic

import brink


def call(*command, cwd, env=None):
    clean = {name: value for name, value in environment(env).items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=clean, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the package and the Go code, so that building leaves the working tree alone."""
    folder = tmp_path_factory.mktemp("clone")
    for name in call("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT).split("\0")[:-1]:
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    call("git", "init", cwd=folder)
    call("git", "add", ".", cwd=folder)
    call("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "Add", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    """A table of 20,000 steps of a lander that acts at random half of the time. It ends in a crash."""
    env, random, rows = gymnasium.make("LunarLander-v3"), np.random.default_rng(0), []
    state = env.reset(seed=0)[0]
    while len(rows) < 20_000 or rows[-1][-3] > -100:
        action = heuristic(env, state) if random.random() > 0.5 else random.integers(4)
        after, reward, terminated, truncated, _ = env.step(action)
        rows.append([*state, action, reward, terminated, truncated])
        state = env.reset()[0] if terminated or truncated else after
    names = [
        "x",
        "y",
        "vx",
        "vy",
        "angle",
        "spin",
        "left_leg",
        "right_leg",
        "action",
        "reward",
        "terminated",
        "truncated",
    ]
    pd.DataFrame(rows, columns=names).to_csv(path := tmp_path_factory.mktemp("log") / "steps.csv", index=False)
    return path


def assert_five_lines_run(python, steps):
    [five] = re.findall(r"```py\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    alone = {"PATH": str(python.parent), "BRINK_BIN": ""}
    assert len([line for line in five.splitlines() if line]) == 5
    assert re.match(r"0\.\d+ high \[\{'name'", call(python, "-c", five, cwd=steps.parent, env=alone))
    assert call("brink", "--version", cwd=steps.parent, env=alone).split()[-1] == brink.__version__


def install(folder, *requirements, env=None):
    """Return the interpreter of a new environment that holds the requirements and nothing else."""
    call(sys.executable, "-m", "venv", "--without-pip", "clean", cwd=folder)
    python = folder / "clean" / "bin" / "python"
    call(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", *requirements, cwd=folder, env=env)
    return python


def test_the_readmes_examples_run_on_a_built_wheel(clone, steps, new_server, tmp_path, spool):
    call(sys.executable, "-m", "build", "--outdir", "dist", clone / "sdk" / "python", cwd=tmp_path)
    [wheel] = tmp_path.glob("dist/brink_rl-*-py3-none-*linux*.whl")
    python = install(tmp_path, f"{wheel}[gym]", "pandas")
    assert_five_lines_run(python, steps)
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "sdk/python/README.md").read_text(), re.DOTALL)
    output = call(python, "-c", example, cwd=tmp_path, env={"BRINK_URL": new_server().url, "BRINK_SPOOL": spool})
    expected = r"20000 transitions\nRisk .* (\d+)% \(high\)\nWeightiest feature: (?:angle|spin)\nThe same .*: (.*)\n"
    printed = re.fullmatch(expected, output)
    assert printed and f"{float(printed[2]):.0%}" == f"{printed[1]}%"


def test_a_git_url_builds_the_binary(clone, steps, tmp_path):
    assert_five_lines_run(install(tmp_path, f"git+{clone.as_uri()}#subdirectory=sdk/python", "pandas"), steps)


def test_without_go_a_checkout_installs_a_typed_package_that_needs_no_extra(clone, tmp_path):
    python = install(tmp_path, clone / "sdk" / "python", env={"PATH": str(tmp_path)})
    assert not (python.parent / "brink").exists()
    check = """
import importlib.resources, brink
assert importlib.resources.files("brink").joinpath("py.typed").is_file()
print(brink.importers.from_episodes([brink.importers.Episode([0, 1, 2], "fatal")], to="log.npz").transitions)
try:
    brink.gym
except ModuleNotFoundError as error:
    print(error)
"""
    assert call(python, "-c", check, cwd=tmp_path).startswith("2\nbrink.gym needs Gymnasium")
