"""Joins NumPy, torch and JAX arrays where they lie, and brings many steps to the host in one copy."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brink.batch import Floats
from brink.names import numbers


def _library(array: Any) -> str:
    return type(array).__module__.partition(".")[0].removesuffix("lib") if type(array) is not np.ndarray else "numpy"


def join(parts: Sequence[Any], chosen: Any = None) -> Any:
    """Return a new float32 matrix of some matrices side by side, on the device of the first, without waiting for it.

    `chosen` picks rows, and comes from `indices`.
    """
    if hasattr(first := parts[0], "detach"):
        torch = sys.modules["torch"]
        joined = torch.cat([torch.as_tensor(part, device=first.device).detach().float() for part in parts], dim=1)
    elif _library(first) == "jax":
        joined = sys.modules["jax"].numpy.concatenate(parts, axis=1, dtype=np.float32)
        joined = joined.copy() if len(parts) == 1 else joined  # the caller may give its buffer away
    else:
        picked = (on_host(part) if chosen is None else on_host(part)[chosen] for part in parts)
        return np.concatenate(list(picked), axis=1, dtype=np.float32, casting="unsafe")
    return joined if chosen is None else joined[chosen]


def indices(rows: NDArray[np.intp], like: Any) -> Any:
    """Return the numbers of some rows, on the device of an array."""
    return sys.modules["torch"].as_tensor(rows, device=like.device) if hasattr(like, "detach") else rows


def stack(matrices: Sequence[Any], out: Floats) -> None:
    """Copy what `join` returned into an array on the host."""
    if hasattr(matrices[0], "detach"):
        torch = sys.modules["torch"]
        if matrices[0].device.type == "cpu":
            torch.stack(matrices, out=torch.from_numpy(out))
        else:
            torch.from_numpy(out).copy_(torch.stack(matrices))
    elif _library(matrices[0]) == "jax":
        out[:] = sys.modules["jax"].numpy.stack(matrices)
    else:
        np.stack(matrices, out=out)


def on_host(array: Any) -> NDArray[Any]:
    return array if type(array) is np.ndarray else numbers(array)
