"""Gets an encoded batch into a model that may not exist yet."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from brink.client import Model
from brink.errors import BrinkError, Conflict, Denied, Invalid, NotFound, Unreachable
from brink.spaces import numbered


class Rejected(Invalid):
    """The server will never take this batch."""


def is_for_ingest_alone(model: Model, error: BrinkError) -> bool:
    """Whether a failure to read a model may mean that the client has a token, or a route, for ingest alone."""
    elsewhere = model.client.url != model.client.ingest_url
    return isinstance(error, Denied | Unreachable) and (error.status == 403 or elsewhere)


class Delivery:
    def __init__(self, model: Model, settings: Mapping[str, Any]) -> None:
        self._model, self._settings = model, settings
        self._prepared = False

    def send(self, data: bytes) -> None:
        """Send a batch. After any BrinkError but Rejected, it is worth sending again."""
        if not self._prepared:
            self._prepare()
        try:
            self._model.ingest(data)
        except BrinkError as error:
            self._prepared = False  # the model may be gone, or be another of the same name
            if isinstance(error, Invalid):
                raise Rejected(str(error), error.code, error.status) from error
            raise
        self._prepared = True

    def send_file(self, path: Path) -> None:
        """Send a spooled batch and remove it. One that is refused is set aside."""
        try:
            self.send(path.read_bytes())
        except FileNotFoundError:
            return  # another process has sent it
        except Rejected:
            path.replace(path.with_suffix(".refused"))
            raise
        path.unlink(missing_ok=True)

    def _prepare(self) -> None:
        """Create the model, or check that the one there has the same features."""
        try:
            theirs = self._existing_features()
        except BrinkError as error:
            if is_for_ingest_alone(self._model, error):
                return  # ingest still checks the number of features
            raise
        ours = self._settings["features"]
        if theirs != ours and (len(theirs) != len(ours) or numbered(len(ours)) not in (ours, theirs)):
            raise Conflict(
                f"the model {self._model.name!r} has the {len(theirs)} features {theirs!s:.200}, and these steps have "
                f"the {len(ours)} features {ours!s:.200}: use another model, or pass the same names as features=",
                "features_differ",
            )

    def _existing_features(self) -> list[str]:
        try:
            status = self._model.status()
        except NotFound:
            try:
                status = self._model.create(**self._settings)
            except Conflict:  # another worker was first
                status = self._model.status()
        return list(status.settings["features"])
