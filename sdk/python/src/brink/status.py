"""What the server says about a model."""

from collections.abc import Iterator, Mapping
from typing import Any


class Status(Mapping[str, Any]):
    """A model's status. Each field of the server's answer is both a key and an attribute."""

    name: str
    settings: dict[str, Any]
    generation: int
    rebuilding: bool
    features: list[str]  # logged, then derived
    epsilon: float
    transitions: int
    episodes: int
    fatal_episodes: int
    nodes: int
    edges: int
    fatal_nodes: int
    risky_nodes: int
    warnings: list[str]
    position: int  # of the last batch that the server has taken
    queryable: int  # the position up to which answers take the log in
    stale: bool

    def __init__(self, raw: Mapping[str, Any]) -> None:
        self._raw = raw
        vars(self).update({key: value for key, value in raw.items() if not hasattr(Status, key)})

    def __getitem__(self, key: str) -> Any:
        return self._raw[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._raw)

    def __len__(self) -> int:
        return len(self._raw)

    def __repr__(self) -> str:
        shown = ("name", "transitions", "episodes", "fatal_episodes", "nodes", "warnings")
        return f"Status({', '.join(f'{key}={self.get(key)!r}' for key in shown)})"
