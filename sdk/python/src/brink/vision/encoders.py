"""Turns frames into a few numbers for each cell of a grid."""

from __future__ import annotations

import abc
import functools
import hashlib
import operator
import os
import re
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from brink import names
from brink.batch import MAX_WIDTH, Floats
from brink.transport import FilePath

if TYPE_CHECKING:
    from brink.vision.gallery import Gallery

Frames = NDArray[np.uint8]
DEFAULT_MODEL = "timm/resnet18.a1_in1k"
_OPPONENTS = np.array([[2, 2, 2], [6, -6, 0], [3, 3, -6]]).T  # in sixths of red, green and blue
_CELL_PIXELS, _AT_ONCE = 16, 64  # a cell's side in a network's input, and the frames of one pass


def as_frames(frames: Any) -> Frames:
    """Return one frame or several as (frames, height, width, 3)."""
    array = np.asarray(frames.detach().cpu() if hasattr(frames, "detach") else frames)
    if array.dtype != np.uint8:
        raise ValueError(f"a frame holds bytes from 0 to 255, not {array.dtype}: convert it to uint8")
    array = array[..., None] if array.ndim == 2 else array
    if array.ndim not in (3, 4) or array.shape[-1] not in (1, 3, 4):
        raise ValueError(f"a frame has the shape (height, width) or (height, width, 1, 3 or 4), not {array.shape}")
    array = array.repeat(3, axis=-1) if array.shape[-1] == 1 else array[..., :3]
    return array.reshape(-1, *array.shape[-3:])


class Encoder(abc.ABC):
    """Call it with a frame or a batch of frames, or pass it to a recorder or a Monitor as `state=`.

    A state is `{name: array}`, and its features are NAME_ROW_COLUMN_NUMBER. The name stands for all that decides the
    numbers, so a model refuses the states of another encoder. A `gallery` keeps thumbnails of what is encoded.
    """

    def __init__(self, name: str, grid: tuple[int, int], numbers: int, gallery: Gallery | None) -> None:
        self.name, self.shape, self.gallery = name, (*grid, numbers), gallery
        self.features = names.spell_out([(name, self.shape)])

    def __call__(self, frames: Any) -> dict[str, Floats]:
        batch = as_frames(frames)
        cells = self._encode(batch)
        if self.gallery is not None:
            self.gallery.add(batch, cells.reshape(len(batch), -1), self.features)
        return {self.name: cells if np.ndim(frames) == 4 else cells[0]}

    @abc.abstractmethod
    def _encode(self, frames: Frames) -> Floats:
        """Return (frames, rows, columns, numbers)."""


def _checked(grid: int | tuple[int, int], numbers: int) -> tuple[int, int]:
    rows, columns = map(operator.index, grid if isinstance(grid, tuple | list) else (grid, grid))
    if min(rows, columns, numbers) < 1 or rows * columns < 2 or numbers < 2 or rows * columns * numbers > MAX_WIDTH:
        raise ValueError(
            f"{rows} by {columns} cells of {numbers} numbers: each needs at least 2, and all at most {MAX_WIDTH}"
        )
    return rows, columns


class Pooled(Encoder):
    """Each cell's mean brightness, red less green, and yellow less blue. It needs no download.

    Red, green and blue themselves rise and fall together, so no one of them would tell a colour from a shade of grey.
    """

    def __init__(self, grid: int | tuple[int, int] = 8, *, gallery: Gallery | None = None) -> None:
        super().__init__("pooled", _checked(grid, 3), 3, gallery)

    def _encode(self, frames: Frames) -> Floats:
        if frames.shape[1] < self.shape[0] or frames.shape[2] < self.shape[1]:
            raise ValueError(f"a frame of {frames.shape[1:3]} pixels is smaller than the grid, {self.shape[:2]}")
        rows, columns = (
            np.arange(cells + 1) * side // cells for cells, side in zip(self.shape[:2], frames.shape[1:3], strict=True)
        )
        bands = np.stack(
            [frames[:, top:bottom].sum(axis=1, dtype=np.uint32) for top, bottom in zip(rows, rows[1:], strict=False)],
            axis=1,
        )
        areas = np.outer(np.diff(rows), np.diff(columns))[..., None]
        sums = np.add.reduceat(bands, columns[:-1], axis=2, dtype=np.int64)
        return np.asarray(sums @ _OPPONENTS / (6 * 255 * areas), np.float32)


class Pretrained(Encoder):
    """A pretrained network's features for each cell, cut down to their first principal components on some frames.

    `fit` makes one. Save it and load it elsewhere: a second fit is another encoder.
    """

    def __init__(self, model: str, grid: tuple[int, int], projection: Floats, gallery: Gallery | None = None) -> None:
        self._model, self._projection = model, projection  # whose last row is added
        digest = hashlib.sha256(model.encode() + projection.tobytes()).hexdigest()[:8]
        label = re.match(r"[A-Za-z0-9]*", model.rpartition("/")[2])
        super().__init__(f"{label[0] if label else ''}-{digest}", grid, projection.shape[1], gallery)

    @classmethod
    def fit(
        cls,
        frames: Any,
        grid: int | tuple[int, int] = 8,
        numbers: int = 4,
        *,
        model: str = DEFAULT_MODEL,
        gallery: Gallery | None = None,
    ) -> Pretrained:
        """Pass a few hundred varied frames. `model` is one of timm's on the Hugging Face hub, or a folder."""
        cells = _checked(grid, numbers)
        maps = _feature_maps(model, as_frames(frames), cells).astype(float)
        # What a cell always shows tells nothing, so the components are those of its changes.
        changes = (maps - maps.mean(axis=0)).reshape(-1, maps.shape[-1])
        variances, axes = np.linalg.eigh(changes.T @ changes / len(changes))
        if numbers > len(variances) or variances[-numbers] <= 1e-9 * variances[-1] or variances[-1] < 1e-12:
            raise ValueError(
                f"the frames vary in fewer than {numbers} ways: pass more of them, or ask for fewer numbers"
            )
        axes = axes[:, ::-1][:, :numbers] / np.sqrt(variances[-1])
        return cls(model, cells, np.vstack([axes, -maps.mean(axis=(0, 1, 2)) @ axes]).astype(np.float32), gallery)

    def save(self, path: FilePath) -> None:
        with open(path, "wb") as file:
            np.savez(file, version=1, model=self._model, grid=self.shape[:2], projection=self._projection)

    @classmethod
    def load(cls, path: FilePath, *, gallery: Gallery | None = None) -> Pretrained:
        with np.load(path) as file:
            if "projection" not in file or file["version"] != 1:
                raise ValueError(f"{path} is not an encoder that this release saves")
            return cls(str(file["model"]), tuple(file["grid"].tolist()), file["projection"], gallery)

    def _encode(self, frames: Frames) -> Floats:
        maps = _feature_maps(self._model, frames, self.shape[:2])
        return np.asarray(maps @ self._projection[:-1] + self._projection[-1])


@functools.cache
def _network(model: str) -> Any:
    """Return the network up to its last map that is finer than a cell, or its finest."""
    import timm

    source = f"local-dir:{model}" if os.path.isdir(model) else f"hf-hub:{model}"
    network: Any = timm.create_model(source, pretrained=True).eval().requires_grad_(False)
    stages = [at for at, stage in enumerate(network.feature_info) if stage["reduction"] < _CELL_PIXELS] or [0]
    if hasattr(network, "set_input_size"):  # a vision transformer
        network = timm.create_model(source, pretrained=True, dynamic_img_size=True).eval().requires_grad_(False)
    return network, stages[-1], network.feature_info[stages[-1]]["reduction"]


def _feature_maps(model: str, frames: Frames, grid: tuple[int, int]) -> Floats:
    """Return (frames, rows, columns, channels)."""
    import torch
    from PIL import Image

    network, stage, stride = _network(model)
    height, width = (cells * stride * max(_CELL_PIXELS // stride, 1) for cells in grid)
    mean, deviation = (255 * torch.tensor(network.pretrained_cfg[name]) for name in ("mean", "std"))
    maps = []
    for some in np.array_split(frames, -(-len(frames) // _AT_ONCE)):
        small = np.array([Image.fromarray(frame).resize((width, height), Image.Resampling.BOX) for frame in some])
        pixels = ((torch.from_numpy(small) - mean) / deviation).permute(0, 3, 1, 2)
        [found] = network.forward_intermediates(pixels, indices=[stage], stop_early=True, intermediates_only=True)
        maps.append(torch.nn.functional.adaptive_avg_pool2d(found, grid).permute(0, 2, 3, 1).numpy())
    return np.concatenate(maps)
