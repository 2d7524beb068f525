"""The pretrained encoder, with ResNet-18 from the model hub."""

import pickle

import numpy as np
import pytest

import brink
from brink import vision
from brink.names import Names


def scenes(seed, count=24):
    """Grey frames, each with a coloured square in one of 4 by 4 cells."""
    random, frames = np.random.default_rng(seed), np.full((count, 96, 96, 3), 128, np.uint8)
    places = random.integers(0, 4, (count, 2))
    for frame, (row, column) in zip(frames, 24 * places, strict=True):
        frame[row + 5 : row + 19, column + 5 : column + 19] = np.roll([255, 0, 0], random.integers(3))
    return frames, places


def test_cells_follow_the_frame_and_only_the_same_encoder_matches(tmp_path):
    encoder, (frames, places) = vision.Pretrained.fit(scenes(0)[0], grid=4), scenes(1)
    cells = encoder(frames)[encoder.name]
    change = np.linalg.norm(cells - encoder(np.full((96, 96, 3), 128, np.uint8))[encoder.name], axis=3)
    assert cells.shape == (24, 4, 4, 4) and change.reshape(24, -1).argmax(axis=1).tolist() == (places @ [4, 1]).tolist()

    encoder.save(tmp_path / "encoder")
    for same in vision.Pretrained.load(tmp_path / "encoder"), pickle.loads(pickle.dumps(encoder)):
        np.testing.assert_allclose(Names(encoder.features).row(same(frames[0])), cells[0].ravel(), atol=1e-4)
    with pytest.raises(brink.OtherNames):
        Names(encoder.features).row(vision.Pretrained.fit(frames, grid=4)(frames[0]))
    with pytest.raises(ValueError, match="vary in fewer"):
        vision.Pretrained.fit(frames[[0, 0]], grid=4)
