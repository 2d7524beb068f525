"""Reads the datasets and groups of an HDF5 file as arrays and dictionaries."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from brink.problems import log


def open_file(path: str | os.PathLike[str]) -> Any:
    import h5py

    try:
        return h5py.File(os.path.expanduser(path), "r")
    except OSError as error:
        raise OSError(f"{path} cannot be read as HDF5: {error}") from error


def tables(group: Any) -> dict[str, Any]:
    """Return what has rows in a group and in its `infos`, by name. Nothing is read yet."""
    found = _tree(group)
    infos = found.get("infos", {})
    if not isinstance(infos, Mapping):  # a dataset, whose fields have names if it is of a compound type
        infos = {name: infos[name] for name in infos.dtype.names or ()}
    return {**infos, **found}


def _tree(group: Any) -> dict[str, Any]:
    nodes = {name: _tree(node) if isinstance(node, Mapping) else node for name, node in group.items()}
    return {
        name: node for name, node in nodes.items() if (node if isinstance(node, dict) else getattr(node, "ndim", 0))
    }


def leaves(table: Any) -> Iterator[Any]:
    if isinstance(table, Mapping):
        for part in table.values():
            yield from leaves(part)
    else:
        yield table


def has_rows(table: Any, *counts: int) -> bool:
    """Whether all of a table's datasets have the same one of these numbers of rows."""
    return any(all(len(leaf) == count for leaf in leaves(table)) for count in counts)


def holds_numbers(table: Any) -> bool:
    return all(leaf.dtype.kind in "biuf" or leaf.dtype.names for leaf in leaves(table))


def without_images(table: Any, note: bool = False) -> Any:
    """Return a group of observations without its cameras, unless they are all that it has."""
    if not isinstance(table, Mapping):
        return table
    images = [name for name, part in table.items() if all(map(_is_image, leaves(part)))]
    if len(images) == len(table):
        return table
    if images and note:
        log.warning("brink: the images %s are left out. To derive features from them, pass state=", images)
    return {name: without_images(part, note) for name, part in table.items() if name not in images}


def _is_image(dataset: Any) -> bool:
    return bool(dataset.ndim > 3 or (dataset.ndim == 3 and min(dataset.shape[1:]) >= 16))
