"""One faulty episode in the lander's log changes little, is named, and can be forgotten."""

import os
from pathlib import Path

import numpy as np
import pytest
from brink_walks import GRAPH

import brink
from brink import batch

DATA = Path(os.environ["BRINK_DATA_SETS"])
ENDS = ("truncated", "fatal", "safe")


def episodes(name):
    with np.load(DATA / name) as log:
        states = np.split(log["observations"], np.cumsum(log["episode_lengths"] + 1)[:-1])
        return list(zip(states, (ENDS[end] for end in log["episode_ends"]), strict=True))


def send(model, producer, chosen):
    segments = (batch.Segment(str(name), 0, states, end=end) for name, (states, end) in enumerate(chosen))
    for sequence, group in enumerate(batch.grouped(segments), 1):
        model.ingest(batch.encode(group, producer, sequence))


@pytest.fixture(scope="module")
def good():
    return episodes("lunar_train.npz")


@pytest.fixture(scope="module")
def doomed():
    """200 states within 20 steps of a crash."""
    return np.vstack([states[-21:-1] for states, end in episodes("lunar_better.npz") if end == "fatal"])[:200]


def new_model(server, name):
    model = brink.Client(server.url).model(name)
    model.create([f"f{i}" for i in range(8)])
    return model


@pytest.fixture(scope="module")
def clean(server, good, doomed):
    model = new_model(server, "clean")
    send(model, "good", good)
    return model.wait(), [answer.risk for answer in model.explain_many(doomed)]


BAD = {
    "height 9999": (lambda states: np.where(np.arange(8) == 1, 9999, states[:16]), "wild"),
    "all 9999": (lambda states: np.full((16, 8), 9999), "wild"),
    "all 1e30": (lambda states: np.full((16, 8), 1e30), "wild"),
    "one state repeated": (lambda states: np.repeat(states[5:6], 280_000, axis=0), "stuck"),
}


@pytest.mark.parametrize("at", [100, 0], ids=["later", "first"])
@pytest.mark.parametrize(("spoil", "kind"), BAD.values(), ids=BAD)
def test_one_bad_episode(server, model_name, good, doomed, clean, spoil, kind, at):
    model, (clean_status, clean_risks) = new_model(server, model_name), clean
    send(model, "early", good[:at])
    send(model, "bad", [(spoil(good[0][0]).astype(np.float32), "truncated")])
    send(model, "good", good[at:])
    status = model.wait()
    low = sum(answer.verdict == "low" for answer in model.explain_many(doomed))
    print(f"{status.nodes} nodes for {clean_status.nodes}; {low} of {len(doomed)} low")
    assert 1 / 1.5 <= status.nodes / clean_status.nodes <= 1.5
    assert [(sign["producer"], sign["kind"]) for sign in status["damage"]] == [("bad", kind)]
    assert len(doomed) == 200 and low <= 10

    forgotten = model.forget(producer="bad")
    assert [forgotten[name] for name in GRAPH] == [clean_status[name] for name in GRAPH]
    assert [answer.risk for answer in model.explain_many(doomed)] == pytest.approx(clean_risks, abs=1e-5)
    model.delete()
