"""Explanations as pictures."""

import base64
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from brink.explanation import Explanation
from brink.vision.encoders import as_frames

_CELL = re.compile(r".+_(\d+)_(\d+)_\d+")
_HEAT, _OPACITY, _LEAST_SIDE = (255, 0, 200), 0.7, 256


@dataclass(frozen=True, eq=False)
class HeatMap:
    """Where in a frame the risk comes from. A notebook draws it."""

    shares: NDArray[np.float64]  # of the direction, by row and column; all 0 where there is none
    image: Image.Image

    @property
    def top(self) -> tuple[int, int] | None:
        """The row and the column of the weightiest cell."""
        return divmod(int(self.shares.argmax()), self.shares.shape[1]) if self.shares.any() else None

    def _repr_png_(self) -> bytes:
        return encoded(self.image, "PNG")


def heat_map(explanation: Explanation, frame: Any) -> HeatMap:
    """Tint each cell of the explained frame by its share of the direction."""
    found = [(at, cell) for at, name in enumerate(explanation.features) if (cell := _CELL.fullmatch(name))]
    if not found:
        raise ValueError("the explanation has no cells: its model was not fitted to the states of an encoder")
    cells = np.array([(int(cell[1]), int(cell[2])) for _, cell in found])
    shares = np.zeros(cells.max(axis=0) + 1)
    if (direction := explanation.direction) is not None:
        np.add.at(shares, tuple(cells.T), direction[[at for at, _ in found]] ** 2 / (direction @ direction))
    image = Image.fromarray(as_frames(frame)[0])
    scale = -(-_LEAST_SIDE // max(image.size))
    image = image.resize((scale * image.width, scale * image.height), Image.Resampling.NEAREST)
    mask = Image.fromarray((255 * _OPACITY * shares / (shares.max() or 1)).astype(np.uint8))
    image.paste(_HEAT, mask=mask.resize(image.size, Image.Resampling.NEAREST))
    return HeatMap(shares, image)


class Scene(NamedTuple):
    thumbnail: bytes  # a JPEG file
    caption: str
    exact: bool  # whether it is the state's own frame, and not the nearest that was kept


class Scenes(list[Scene]):
    """Thumbnails with captions. A notebook draws them."""

    def _repr_html_(self) -> str:
        figures = (
            f'<figure style="margin:0;width:12em"><img alt="A frame" style="width:100%" src="data:image/jpeg;base64,'
            f'{base64.b64encode(scene.thumbnail).decode()}"><figcaption>{escape(scene.caption)}'
            f"{'' if scene.exact else ' (the nearest frame that was kept)'}</figcaption></figure>"
            for scene in self
        )
        return f'<div style="display:flex;flex-wrap:wrap;gap:1em">{"".join(figures)}</div>'


def encoded(image: Image.Image, kind: str) -> bytes:
    image.save(file := io.BytesIO(), kind)
    return file.getvalue()


def action_words(action: Sequence[float], is_discrete: bool) -> str:
    if is_discrete:
        return f"action {int(np.argmax(action))} ({max(action):.0%})"
    return f"the action ({', '.join(f'{value:.2f}' for value in action)})"
