import itertools

import gymnasium
import numpy as np
import pytest
from brink_episodes import crashed, play, read

import brink
from brink import vision


class Pit(gymnasium.Env):
    """A white square walks over a board of 4 by 5 cells, and falls when it reaches the top right one."""

    observation_space = gymnasium.spaces.Box(0, 255, (64, 80, 3), np.uint8)
    action_space = gymnasium.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = (3, 0), 0
        return frame(*self.place), {}

    def step(self, action):
        self.place = tuple(np.clip(np.add(self.place, [(1, 0), (-1, 0), (0, 1), (0, -1)][action]), 0, (3, 4)))
        self.steps += 1
        return frame(*self.place), 0.0, self.place == (0, 4), self.steps == 60, {}


def frame(row, column):
    pixels = np.zeros((64, 80, 3), np.uint8)
    pixels[16 * row : 16 * row + 16, 16 * column : 16 * column + 16] = 255
    return pixels


@pytest.mark.parametrize("seed", range(5))
def test_pooling_equals_a_loop_over_the_cells(seed):
    random = np.random.default_rng(seed)
    (rows, columns), (height, width) = random.integers(2, 9, 2), random.integers(9, 70, 2)
    frames, encoder = random.integers(0, 256, (3, height, width, 3), np.uint8), vision.Pooled((rows, columns))
    for i, r, c in itertools.product(range(3), range(rows), range(columns)):
        cell = frames[
            i, r * height // rows : (r + 1) * height // rows, c * width // columns : (c + 1) * width // columns
        ]
        red, green, blue = cell.mean(axis=(0, 1)) / 255
        expected = [(red + green + blue) / 3, red - green, (red + green) / 2 - blue]
        np.testing.assert_allclose(encoder(frames)["pooled"][i, r, c], expected, atol=1e-6)
    np.testing.assert_array_equal(encoder(frames[1])["pooled"], encoder(frames)["pooled"][1])


def test_frames_of_another_kind_are_refused():
    for wrong, message in (frame(0, 0) / 255, "uint8"), (frame(0, 0).T, "shape"), (frame(0, 0)[:3], "smaller"):
        with pytest.raises(ValueError, match=message):
            vision.Pooled()(wrong)


def test_a_recorder_and_a_monitor_take_an_encoder(tmp_path):
    encoder = vision.Pooled((4, 5))
    with brink.gym.Recorder(Pit(), tmp_path / "run.npz", crashed, state=encoder) as env:
        play(env, 6000)
    assert read(env.path)[0]["states"][0].reshape(4, 5, 3)[3, 0].tolist() == [1, 0, 0]
    forecast = brink.fit(env.path, horizon=2)
    assert forecast.risk(encoder(frame(0, 3))) > 0.15 > forecast.risk(encoder(frame(3, 0)))
    assert brink.gym.Monitor(Pit(), forecast, state=encoder).reset()[1]["risk"] < 0.15
    with pytest.raises(brink.OtherNames):
        forecast.risk(vision.Pooled((5, 4))(frame(0, 3)))


def test_a_heat_map_shows_the_lamp_that_burns_out():
    """Twelve lamps flicker, and an episode fails when the one in row 1 and column 2 is too bright."""
    random, levels, rows = np.random.default_rng(0), np.full((3, 4), 128.0), []
    for _ in range(8000):
        levels = 128 + 0.9 * (levels - 128) + random.normal(0, 15, (3, 4))
        rows.append((levels.clip(0, 255).astype(np.uint8), ended := levels[1, 2] > 190))
        levels = random.normal(128, 10, (3, 4)) if ended else levels
    lamps, ends = map(np.array, zip(*rows, strict=True))
    frames, encoder = lamps.repeat(4, 1).repeat(4, 2)[..., None], vision.Pooled((3, 4))
    forecast = brink.fit({"observations": encoder(frames), "terminals": ends}, fatal="terminated", horizon=3)
    before = frames[np.flatnonzero(ends)[0] - 1]
    heat = vision.heat_map(answer := forecast.explain(encoder(before)), before)
    assert heat.top == (1, 2) and answer.groups[0]["name"] == "pooled_1_2"
    assert heat.shares[1, 2] == pytest.approx(answer.groups[0]["share"], abs=1e-5)
    red, green, _ = heat.image.getpixel((160, 96))
    assert heat._repr_png_().startswith(b"\x89PNG") and red > green + 100


def test_thumbnails_show_failures_and_rules(server, model_name, tmp_path):
    model, encoder = brink.Client(server.url).model(model_name), vision.Pooled((4, 5), gallery=vision.Gallery())
    with brink.gym.Recorder(Pit(), model, crashed, state=encoder, settings={"horizon": 2}) as env:
        play(env, 4000)
    model.wait()
    encoder.gallery.save(tmp_path / "gallery")
    gallery = vision.Gallery.load(tmp_path / "gallery")
    assert len(gallery) == 20
    failures, rules = gallery.failures(model.explain(encoder(frame(0, 3))), model), gallery.rules(model.rules(3))
    assert len(rules) == 3 and all(scene.exact for scene in failures + rules)
    assert failures[0].thumbnail == vision.pictures.encoded(vision.pictures.Image.fromarray(frame(0, 3)), "JPEG")
    assert "If the scene is like this one" in rules._repr_html_()
    with pytest.raises(brink.OtherNames):
        model.explain(vision.Pooled((5, 4))(frame(0, 3)))
    with brink.gym.Recorder(Pit(), model, crashed, state=vision.Pooled((5, 4)), close_timeout=0.5) as env:
        play(env, 10)
    assert model.wait().transitions == 4000


def test_a_gallery_keeps_its_bound_and_its_rare_scenes():
    random, gallery = np.random.default_rng(0), vision.Gallery(max_bytes=40_000)
    encoder = vision.Pooled(4, gallery=gallery)
    encoder(frame(0, 0))
    for _ in range(400):
        encoder(random.integers(100, 140, (8, 8, 3), np.uint8))
        assert gallery.bytes <= 40_000
    rules = [{"state": encoder._encode(frame(0, 0)[None]).ravel(), "action": [0.5], "risk": None, "coverage": 1}]
    [scene] = gallery.rules({"features": encoder.features, "rules": rules, "held_out": {"accuracy": None}})
    assert scene.exact and gallery.radius > 0 and len(gallery) > 10
