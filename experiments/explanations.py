"""Brink's explanations of chosen states, from the real binary."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from logs import TRUNCATED, Array, Log


def explain(log: Path, states: Array, *flags: str) -> list[dict[str, Any]]:
    """Build a model from a log with `brink analyze`, and explain each state."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # Each state is an episode of one step that stays where it is.
        asked = Log(np.repeat(states, 2, axis=0), np.ones(len(states), np.int64), np.full(len(states), TRUNCATED))
        episodes = asked.write(folder / "asked.npz")
        command = [os.environ["BRINK_BIN"], "analyze", str(log), "--episodes", str(episodes), "--out", name, *flags]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return [json.loads(line) for line in (folder / "steps.jsonl").read_text().splitlines()[::2]]
