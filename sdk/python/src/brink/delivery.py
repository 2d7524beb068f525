"""Gets an encoded batch into a model that may not exist yet."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from brink import batch, names
from brink.client import Model
from brink.errors import BrinkError, Conflict, Denied, Invalid, NotFound, Unreachable


class Rejected(Invalid):
    """The server will never take this batch."""


def is_for_ingest_alone(model: Model, error: BrinkError) -> bool:
    """Whether a failure to read a model may mean that the client has a token, or a route, for ingest alone."""
    elsewhere = model.client.url != model.client.ingest_url
    return isinstance(error, Denied | Unreachable) and (error.status == 403 or elsewhere)


def in_order_of(model: Model, keys: list[str]) -> list[str]:
    """Return the names of keyed values in the order of a model's features, if the model exists."""
    try:
        theirs = _features_of(model)
    except NotFound:
        return keys
    return [keys[at] for at in _order(model, theirs, keys, keyed=True)]


def _features_of(model: Model) -> list[str]:
    try:
        return list(model.status().settings["features"])
    except BrinkError as error:
        if not is_for_ingest_alone(model, error):
            raise
    return list(model.client.transport.call("GET", f"{model.client.ingest_url}/v1/ingest/{model.name}")["features"])


def _order(model: Model, theirs: Sequence[str], ours: Sequence[str], keyed: bool) -> list[int]:
    """Return our place of each of the model's features. A side with numbers for names takes a vector as it is."""
    try:
        return names.order(theirs, ours)
    except names.OtherNames:
        if len(theirs) == len(ours) and names.are_numbered(theirs) and not keyed:
            return list(range(len(ours)))
    raise Conflict(
        f"the model {model.name!r} has the {len(theirs)} features {theirs!s:.200}, and these steps have the "
        f"{len(ours)} features {ours!s:.200}: use another model, or pass the same names as features=, "
        "if need be with state=",
        "features_differ",
    )


class Delivery:
    """Sends states in the order of the model's features, whatever order they were recorded in."""

    def __init__(self, model: Model, settings: Mapping[str, Any], keyed: bool = False) -> None:
        self._model, self._settings, self._keyed = model, settings, keyed
        self._order: list[int] | None = None  # known once the model has been seen

    def send(self, data: bytes | batch.Parts) -> int:
        """Send a batch, and return its position. After any BrinkError but Rejected, it is worth sending again."""
        if self._order is None:
            self._order = _order(self._model, self._model_features(), self._settings["features"], self._keyed)
        if self._order != sorted(self._order):
            try:
                data = batch.reorder(data, self._order)
            except (ValueError, IndexError) as error:
                raise Rejected(str(error), "invalid_batch") from error
        try:
            return self._model.ingest(data)
        except BrinkError as error:
            self._order = None  # the model may be gone, or be another of the same name
            if isinstance(error, Invalid):
                raise Rejected(str(error), error.code, error.status) from error
            raise

    def send_file(self, path: Path) -> int:
        """Send a spooled batch, remove it and return its position. One that is refused is set aside."""
        try:
            position = self.send(path.read_bytes())
        except FileNotFoundError:
            return 0  # another process has sent it
        except Rejected:
            path.replace(path.with_suffix(".refused"))
            raise
        path.unlink(missing_ok=True)
        return position

    def _model_features(self) -> list[str]:
        """Create the model if it is missing."""
        try:
            return _features_of(self._model)
        except NotFound as missing:
            try:
                return list(self._model.create(**self._settings).settings["features"])
            except Conflict:  # another worker was first
                return _features_of(self._model)
            except BrinkError as error:
                raise (missing if is_for_ingest_alone(self._model, error) else error) from None
