"""The Python package, installed into clean environments as a user would."""

import re
import shutil
import subprocess
import sys

import pytest
from brink_fixtures import ROOT, environment


def call(*command, cwd, env=None):
    clean = {name: value for name, value in environment(env).items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=clean, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def checkout(tmp_path):
    """A copy of the package's files, so that building leaves the working tree alone."""
    built = shutil.ignore_patterns("build", "dist", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT / "sdk" / "python", tmp_path / "checkout" / "sdk" / "python", ignore=built)
    return tmp_path / "checkout"


def install(requirement, folder):
    """Return the interpreter of a new environment that holds the requirement and nothing else."""
    call(sys.executable, "-m", "venv", "--without-pip", "clean", cwd=folder)
    python = folder / "clean" / "bin" / "python"
    call(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", requirement, cwd=folder)
    return python


def test_the_readme_example_runs_on_a_built_wheel(checkout, new_server, tmp_path, spool):
    call(sys.executable, "-m", "build", "--outdir", "dist", checkout / "sdk" / "python", cwd=tmp_path)
    [wheel] = tmp_path.glob("dist/brink_rl-*-py3-none-any.whl")
    python = install(f"{wheel}[gym]", tmp_path)
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "sdk/python/README.md").read_text(), re.DOTALL)
    output = call(python, "-c", example, cwd=tmp_path, env={"BRINK_URL": new_server().url, "BRINK_SPOOL": spool})
    expected = r"20000 transitions\nRisk .* (\d+)% \(high\)\nWeightiest feature: (?:angle|spin)\nThe same .*: (.*)\n"
    printed = re.fullmatch(expected, output)
    assert printed and f"{float(printed[2]):.0%}" == f"{printed[1]}%"


def test_a_git_url_installs_a_typed_package_that_needs_no_extra(checkout, tmp_path):
    call("git", "init", cwd=checkout)
    call("git", "add", ".", cwd=checkout)
    call("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "Add", cwd=checkout)
    python = install(f"git+{checkout.as_uri()}#subdirectory=sdk/python", tmp_path)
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
