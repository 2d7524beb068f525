"""Encoding many segments at once gives the bytes that encoding each does."""

from collections import Counter

import numpy as np
import pytest

from brink import batch
from brink.judge import TRUNCATED, Ending
from brink.packing import Heads, Memory, Packing

ENDINGS = [None, TRUNCATED, Ending("fatal", "fell"), Ending("fatal", "tombé"), Ending("safe", "")]


@pytest.mark.parametrize("seed", range(20))
def test_equals_the_encoding_of_each_segment(seed, monkeypatch):
    monkeypatch.setattr(batch, "BULK_BYTES", 600)
    random, count, agents = np.random.default_rng(seed), 1 + 2 * seed, ["old", "new"]
    episodes = random.integers(0, 10 ** random.integers(1, 18, count))
    heads = Heads(episodes, *(random.integers(*span, count) for span in ((0, 1 << 40), (1, 6), (0, 2), (0, 5))))
    has_probabilities, has_cost = random.random((2, count)) < 0.5
    packing = Packing(Memory(), heads, ENDINGS, (3, 2, 4 * has_probabilities, 1), {"coût": has_cost})
    segments = []
    for k, (episode, first_step, steps, agent, ending) in enumerate(zip(*heads, strict=True)):
        shapes = (steps + 1, 3), (steps, 2), (steps, 4) if has_probabilities[k] else None, (steps, 1)
        matrices = [shape and random.random(shape, np.float32) for shape in shapes]
        columns = {"coût": random.random(steps, np.float32)} if has_cost[k] else {}
        for offsets, rows in zip(
            [*packing.matrices, packing.columns["coût"]], [*matrices, columns.get("coût")], strict=True
        ):
            if rows is not None:
                packing.put(offsets[k : k + 1], rows.reshape(1, -1))
        end, cause = ENDINGS[ending] or (None, "")
        segments.append(batch.Segment(str(episode), first_step, *matrices, columns, end, cause, agent=agents[agent]))

    for piece in packing.pieces(agents):
        same, segments = segments[: piece.count], segments[piece.count :]
        assert batch.encode([piece], "p", 1) == batch.encode(same, "p", 1) and piece.size <= 600
        assert {piece.agent} == {segment.agent for segment in same}
        assert piece.steps == sum(segment.steps for segment in same)
        assert piece.ends == Counter((segment.end, segment.cause) for segment in same if segment.end)
    assert not segments


def test_memory_is_lent_again_only_once_nothing_holds_it():
    memory = Memory()
    held = memory.lend(8).data[2:4]
    address = (other := memory.lend(8)).ctypes.data
    assert not np.shares_memory(other, held)
    del other
    assert memory.lend(9).ctypes.data == address
