"""Runs small programs that record, each in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import brink

PRELUDE = """
import ctypes, multiprocessing, os, signal, sys, threading, time
import brink
from brink_episodes import Counter, crashed, play

def recorder(to="run.npz", **options):
    return brink.gym.Recorder(Counter(), to, crashed, flush_interval=600, **options)
"""


def script(folder, body):
    (folder / "script.py").write_text(PRELUDE + body)
    return python(folder, "script.py")


def python(folder, *arguments):
    paths = [Path(brink.__file__).parent.parent, Path(__file__).parent]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=300)


def steps_in(folder):
    """Return the number of steps in each of a folder's logs, all of which must be finished."""
    assert not list(folder.glob("*.partial"))
    return sorted(int(np.load(path)["episode_lengths"].sum()) for path in folder.glob("*.npz"))
