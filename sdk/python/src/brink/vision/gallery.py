"""Thumbnails of the frames behind a model's states, within a bound on their size."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from brink import names
from brink.batch import Floats
from brink.client import Model
from brink.explanation import Explanation
from brink.transport import FilePath
from brink.vision.encoders import Frames
from brink.vision.pictures import Scene, Scenes, action_words, encoded

_MOST_FRAMES = 4096  # which bounds the time of a search
_SIDE = 96  # pixels


class Gallery:
    """Keeps a frame unless a kept one is within `radius` of its state, so that rare scenes stay.

    The radius starts at 0, and grows whenever the thumbnails and their states would pass `max_bytes`.
    """

    def __init__(self, max_bytes: int = 16 << 20) -> None:
        self.max_bytes, self.radius, self.bytes = max_bytes, 0.0, 0
        self._features: list[str] = []
        self._thumbnails: list[bytes] = []
        self._states = np.empty((0, 0), np.float32)  # with room for more
        self._squares = np.empty(_MOST_FRAMES + 1, np.float32)  # of their lengths

    def __len__(self) -> int:
        return len(self._thumbnails)

    def add(self, frames: Frames, states: Floats, features: list[str]) -> None:
        if not self._features:
            self._features, self._states = features, np.empty((_MOST_FRAMES + 1, len(features)), np.float32)
        self._check(features)
        for frame, state in zip(frames, states, strict=True):
            if self._nearest(state)[1] > self.radius:
                image = Image.fromarray(frame)
                image.thumbnail((_SIDE, _SIDE), Image.Resampling.BOX)
                self._keep(encoded(image, "JPEG"), state)
            while len(self) > _MOST_FRAMES or self.bytes > self.max_bytes:
                self._thin()

    def failures(self, explanation: Explanation, model: Model) -> Scenes:
        """Show the states before logged failures that an explanation of the model names."""
        self._check(features := model.status().features)
        scenes = Scenes()
        for failure in explanation.similar_failures:
            episode = model.episode(failure["ordinal"])
            caption = "Episode {episode}, step {step}: {steps_to_failure} before a failure".format_map(failure)
            scenes += [
                self._scene(state, caption)
                for state in episode.states[episode.steps == failure["step"], : len(features)]
            ]
        return scenes

    def rules(self, rules: Mapping[str, Any]) -> Scenes:
        """Show the prototypes of what `Model.rules` returns."""
        self._check(rules["features"])
        scenes = Scenes()
        for rule in rules["rules"]:
            action = action_words(rule["action"], rules["held_out"]["accuracy"] is not None)
            risk = "" if rule["risk"] is None else f" Risk {rule['risk']:.0%}."
            caption = f"If the scene is like this one, take {action}. Covers {rule['coverage']:.0%}.{risk}"
            scenes.append(self._scene(np.array(rule["state"], np.float32), caption))
        return scenes

    def save(self, path: FilePath) -> None:
        kept: dict[str, Any] = {"features": self._features, "states": self._states[: len(self)], "radius": self.radius}
        kept |= {
            "jpeg": np.frombuffer(b"".join(self._thumbnails), np.uint8),
            "sizes": np.array([*map(len, self._thumbnails)], int),
        }
        with open(path, "wb") as file:
            np.savez(file, version=1, max_bytes=self.max_bytes, **kept)

    @classmethod
    def load(cls, path: FilePath) -> Gallery:
        with np.load(path) as file:
            if "jpeg" not in file or file["version"] != 1:
                raise ValueError(f"{path} is not a gallery that this release saves")
            gallery, states = cls(int(file["max_bytes"])), file["states"]
            gallery.add(np.empty(0, np.uint8), states[:0], file["features"].tolist())
            gallery.radius = float(file["radius"])
            for thumbnail, state in zip(np.split(file["jpeg"], np.cumsum(file["sizes"]))[:-1], states, strict=True):
                gallery._keep(thumbnail.tobytes(), state)
        return gallery

    def _check(self, features: Sequence[str]) -> None:
        if features is not self._features and list(features) != self._features:
            raise names.OtherNames("the gallery holds no frames of that encoder")

    def _scene(self, state: Floats, caption: str) -> Scene:
        if not self._thumbnails:
            raise ValueError("the gallery is empty")
        at, _ = self._nearest(state)
        return Scene(self._thumbnails[at], caption, bool(np.allclose(self._states[at], state, rtol=1e-5, atol=1e-6)))

    def _nearest(self, state: Floats) -> tuple[int, float]:
        if not (count := len(self)):
            return 0, np.inf
        at = int((self._squares[:count] - 2 * (self._states[:count] @ state)).argmin())
        return at, float(np.linalg.norm(self._states[at] - state))

    def _keep(self, thumbnail: bytes, state: Floats) -> None:
        self._states[len(self)], self._squares[len(self)] = state, state @ state
        self._thumbnails.append(thumbnail)
        self.bytes += len(thumbnail) + state.nbytes

    def _thin(self) -> None:
        """Widen the radius to the median distance from a kept state to an earlier one, and keep what is still apart."""
        kept = list(zip(self._thumbnails, self._states[: len(self)].copy(), strict=True))
        self._thumbnails, self.bytes, gaps = [], 0, []
        if len(kept) == 1:
            return
        for thumbnail, state in kept:
            gaps.append(self._nearest(state)[1])
            self._keep(thumbnail, state)
        self._thumbnails, self.bytes, self.radius = [], 0, max(1.05 * self.radius, float(np.median(gaps[1:])))
        for thumbnail, state in kept:
            if self._nearest(state)[1] > self.radius:
                self._keep(thumbnail, state)
