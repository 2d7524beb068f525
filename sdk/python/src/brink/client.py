"""The client of Brink's HTTP API."""

import base64
import contextlib
import math
import os
import re
import time
import urllib.parse
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from brink import alerts, batch, modelfile, spaces, views
from brink.actions import Repair, studied
from brink.alerts import Alert, Kind
from brink.comparison import Comparison
from brink.errors import BrinkError, Unavailable
from brink.explanation import Explanation, Explanations
from brink.export import export
from brink.forecast import Forecast
from brink.guard import Guard
from brink.names import Names, carries_names
from brink.status import Status
from brink.transport import FilePath, Transport, check_url

DEFAULT_URL = "http://127.0.0.1:8420"
_STATES_A_REQUEST = 500
_LONGEST_HOLD = 30  # seconds for which the server may hold an answer back
_MODEL_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}")


class Client:
    """A Brink server. Threads may share a client, and it survives a fork or a pickle.

    The defaults come from BRINK_URL, BRINK_INGEST_URL, BRINK_TOKEN and BRINK_CA_FILE. `timeout` is in seconds.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        ingest_url: str | None = None,
        token: str | None = None,
        ca_file: FilePath | None = None,
        timeout: float = 60,
    ) -> None:
        variable = os.environ.get
        self.url = check_url("url" if url else "BRINK_URL", url or variable("BRINK_URL") or DEFAULT_URL)
        # BRINK_INGEST_URL belongs with BRINK_URL: a client that is given another server must not write to that one.
        same_server = not url or self.url == variable("BRINK_URL", DEFAULT_URL).rstrip("/")
        inherited = variable("BRINK_INGEST_URL") if same_server else None
        self.ingest_url = check_url(
            "ingest_url" if ingest_url else "BRINK_INGEST_URL", ingest_url or inherited or self.url
        )
        token = variable("BRINK_TOKEN", "") if token is None else token
        self.transport = Transport(token.strip(), timeout, ca_file or variable("BRINK_CA_FILE"))

    def model(self, name: str) -> "Model":
        """Return a handle on a model, which need not exist yet. This makes no request."""
        return Model(self, name)

    def models(self) -> list[Status]:
        return [Status(raw) for raw in self.transport.call("GET", f"{self.url}/v1/models")["models"]]

    def close(self) -> None:
        """Close the idle connections. The client stays usable."""
        self.transport.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Client({self.url!r})"


class Model:
    """One model on a server. Its methods raise the subclasses of BrinkError."""

    def __init__(self, client: Client, name: str) -> None:
        if not isinstance(name, str) or not _MODEL_NAME.fullmatch(name):
            raise ValueError(
                f"{name!r} cannot name a model: use up to 128 of A-Z, a-z, 0-9 and _.-, starting with a letter or digit"
            )
        self.client, self.name = client, name
        self._known: Status | None = None  # the last status seen, for the number of features
        self._forecast: Forecast | None = None  # the last one fetched
        self._rebuilding = False  # whether `wait` has yet to report on a rebuild that this handle began

    def __repr__(self) -> str:
        return f"{self.client!r}.model({self.name!r})"

    def request(self, method: str, path: str = "", body: Any = None, timeout: float | None = None) -> Any:
        """Send JSON to a route beneath this model, such as "/explain", and return the answer's."""
        return self.client.transport.call(method, self._url(path), body, timeout)

    def get(self, path: str, **parameters: Any) -> Any:
        """Read a route beneath this model, with the query parameters that are not None."""
        given = {name: value for name, value in parameters.items() if value is not None}
        return self.request("GET", f"{path}?{urllib.parse.urlencode(given)}" if given else path)

    def create(self, features: Sequence[str], **settings: Any) -> Status:
        """Create the model. If it exists with other settings, this raises Conflict: see `rebuild`."""
        return self._keep(self.request("PUT", body={"features": spaces.check_features(features)} | settings))

    def status(self) -> Status:
        return self._keep(self.request("GET"))

    def rebuild(self, **settings: Any) -> Status:
        """Start to build the model again with the given settings changed. `wait` waits for it."""
        status, self._rebuilding = self._keep(self.request("POST", "/rebuild", settings)), True
        return status

    def forget(
        self,
        *,
        producer: str | Sequence[str] | None = None,
        agent: str | None = None,
        log: FilePath | None = None,
        from_remainder: bool = False,
        timeout: float = 3600,
    ) -> Status:
        """Build the model again without what one of these has sent so far, and wait for that.

        A log is known by the name of its file. Raises NotFound if the model holds nothing of it.
        """
        producers = [producer] if isinstance(producer, str) else list(producer or ())
        name = Path(log).name if log else ""
        body = {"producers": producers, "agent": agent or "", "log": name, "from_remainder": from_remainder}
        self._keep(self.request("POST", "/forget", body))
        self._rebuilding = True
        return self.wait(timeout=timeout)

    def export(self, to: FilePath) -> Path:
        """Write the episodes that the model has learned to an .npz or .csv file, and return its path."""
        return export(self.client.transport, self._url("/export"), self.status().settings["features"], to)

    def delete(self) -> None:
        """Delete the model and its log."""
        self.request("DELETE")
        self._known = None

    def wait(self, position: int | None = None, timeout: float = 300) -> Status:
        """Wait until queries reflect a position of the log, or by default all that it holds, and any rebuild.

        Raises TimeoutError after `timeout` seconds, and BrinkError if the rebuild fails.
        """
        deadline, status = time.monotonic() + timeout, self.status()
        position, rebuilding = status.position if position is None else position, status.rebuilding
        while status.rebuilding or status.queryable < position or not status.generation:
            if (left := deadline - time.monotonic()) <= 0:
                state = "is still rebuilding" if status.rebuilding else f"is at {status.queryable} of {position}"
                raise TimeoutError(f"after {timeout} s, the model {self.name!r} {state}")
            time.sleep(min(0.05, left))
            with contextlib.suppress(Unavailable):
                path = f"?wait_for={int(position)}"
                status = self._keep(self.request("GET", path, timeout=min(left, 2 * _LONGEST_HOLD)))
        if status.get("rebuild_error") and (rebuilding or self._rebuilding):
            self._rebuilding = False
            raise BrinkError(f"the rebuild failed: {status['rebuild_error']}", "rebuild_failed")
        self._rebuilding = False
        return status

    def ingest(self, data: bytes | batch.Parts | Mapping[str, Any]) -> int:
        """Send one batch, binary or as JSON values, and return its position once it is on the server's disk."""
        url, transport = f"{self.client.ingest_url}/v1/ingest/{self.name}", self.client.transport
        if isinstance(data, bytes | list):
            return int(transport.send("POST", url, data, batch.CONTENT_TYPE)["position"])
        return int(transport.call("POST", url, data)["position"])

    def explain(self, observation: Any, **query: Any) -> Any:
        """Return the Explanation of one observation, or the Explanations of a batch of them.

        The query may set `objective`, `direction` and `depth`. With `consecutive=True` the batch is an episode's
        states in order, and a model with history sees each one's past.
        """
        states = self._names(observation).one_or_many(observation)
        return self.explain_many(states[None], **query)[0] if states.ndim == 1 else self.explain_many(states, **query)

    def explain_many(self, observations: Any, **query: Any) -> Explanations:
        """Explain each member of a batch, such as each row of a matrix or a data frame."""
        states = self._names(observations).rows(observations)
        if len(faults := np.argwhere(~np.isfinite(states))):
            raise ValueError("value {1} of state {0} is NaN or infinite".format(*faults[0]))
        items: list[Explanation] = []
        objective = query.get("objective") or "risk"
        continues = query.get("consecutive") and len(states) > _STATES_A_REQUEST
        history = self.status().settings.get("history", 0) if continues else 0
        for at in range(0, len(states), _STATES_A_REQUEST):
            past = min(history, at)  # these states are sent again, for the sake of those after them
            answer = self.request("POST", "/explain", {"states": states[at - past : at + _STATES_A_REQUEST]} | query)
            shared = {key: answer.get(key) for key in ("generation", "stale", "stale_reason")}
            fresh = answer["explanations"][past:]
            items += (Explanation.parse(raw | shared, answer["features"], objective) for raw in fresh)
        return Explanations(items, items[0].features if items else [])

    def risk(self, observations: Any, horizon: int | None = None, *, consecutive: bool = False) -> Any:
        """Return the risk of one observation, or an array of a batch's, by the forecast that the model has now.

        It is far quicker than `explain`, since the forecast is brought to the observations.
        """
        return self.forecast().risk(observations, horizon, consecutive=consecutive)

    def forecast(self) -> Forecast:
        """Return the forecast that the model answers with now. Its file is only sent when it has changed."""
        held = self._forecast
        tag = modelfile.checksum(bytes(held)) if held else None
        data = self.client.transport.fetch(self._url("/forecast"), tag)
        self._forecast = latest = held if held and data is None else Forecast(data or b"")
        return latest

    def alerts(
        self, limit: int = 100, *, after: int | None = None, kind: Kind = "risk", agent: str | None = None
    ) -> list[Alert]:
        """Return the latest alerts, or those that follow the one with the given id, oldest first."""
        listed = self.get("/alerts", limit=limit, after=after, kind=kind, agent=agent)
        return [Alert.parse(raw) for raw in listed["alerts"]]

    def watch(self, after: int | None = None, timeout: float = math.inf, *, kind: Kind = "risk") -> Iterator[Alert]:
        """Yield the alerts after the one with the given id, or from now on, for `timeout` seconds.

        A lost connection is resumed where it broke off.
        """
        if after is None:
            after = max((alert.id for alert in self.alerts(limit=1, kind="all")), default=0)
        url = self._url(f"/alerts/stream?{urllib.parse.urlencode({'kind': kind})}")
        return alerts.follow(self.client.transport, url, after, time.monotonic() + timeout)

    def episodes(
        self, limit: int = 100, *, end: batch.End | None = None, agent: str | None = None, sort: str | None = None
    ) -> list[dict[str, Any]]:
        """List recorded episodes: the latest first, or by "ordinal", "steps" or "return", falling after a "-"."""
        return views.episodes(self.get, limit, end=end, agent=agent, sort=sort)

    def episode(self, ordinal: int) -> views.RecordedEpisode:
        """Return the episode that a listing, an alert or a similar failure names by its `ordinal`, with its risk."""
        return views.episode(self.get, ordinal)

    def picture(self, ordinal: int) -> bytes:
        """Return an episode's risk, and each feature's part in it step by step, as a PNG file."""
        return self.client.transport.fetch(self._url(f"/views/episodes/{int(ordinal)}/picture"), None) or b""

    def failure_modes(self, timeout: float = 300) -> dict[str, Any]:
        """Return the fatal episodes as `modes`, grouped by their direction of risk before the end."""
        return views.computed(self.get, "modes", timeout)

    def compare(self, baseline: str, candidate: str, timeout: float = 600) -> Comparison:
        """Say whether one agent is safer than another, by every episode that the model has acknowledged."""
        position, deadline = self.status().position, time.monotonic() + timeout
        while (
            self.get("", wait_for_visible=position)["visible"] < position
            or (answer := studied(lambda: self.get("/compare", baseline=baseline, candidate=candidate), timeout))[
                "version"
            ]
            < position
        ):
            if time.monotonic() > deadline:
                raise TimeoutError(f"after {timeout} s, the model {self.name!r} has not taken in its latest episodes")
            time.sleep(0.2)
        return Comparison(answer)

    def compare_agents(self, timeout: float = 300) -> dict[str, Any]:
        """Return the failures, the rank and the mean risk of each of the `agents`."""
        return views.computed(self.get, "agents", timeout)

    def training_run(self, timeout: float = 300) -> dict[str, Any]:
        """Return the same for checkpoints in their order or, where one agent was learned, for stretches of its run."""
        return views.computed(self.get, "run", timeout)

    def evaluation(self, timeout: float = 300, *, lead: int | None = None) -> dict[str, Any]:
        """Return what `brink evaluate --model` prints as `report`, or the `reason` why there is none."""
        return views.computed(self.get, "trust", timeout, lead=lead)

    def actions(self, *, agent: str | None = None, timeout: float = 600) -> dict[str, Any]:
        """Return the riskiest `choices`, the `dead_ends`, and as `losses` the steps where episodes were lost."""
        return studied(lambda: self.get("/actions", agent=agent), timeout)

    def action_risks(self, observation: Any, *, agent: str | None = None, timeout: float = 600) -> dict[str, Any]:
        """Return the `verdict`, `risk` and `lowest_risk` of one observation, and those of its `actions`."""
        query = {"states": self._names(observation).row(observation)[None], "agent": agent or ""}
        return dict(studied(lambda: self.request("POST", "/actions", query), timeout)["answers"][0])

    def lost_at(self, ordinal: int, *, agent: str | None = None, timeout: float = 600) -> dict[str, Any] | None:
        """Return the `step` at which an episode was lost, with its `cause`, or None if it has no failure."""
        loss = studied(lambda: self.get(f"/actions/episodes/{int(ordinal)}", agent=agent), timeout)["loss"]
        return None if loss is None else dict(loss)

    def rules(
        self, count: int = 10, *, agent: str | None = None, seed: int = 0, timeout: float = 600
    ) -> dict[str, Any]:
        """Return the agent as prototype `rules`, with their `held_out` fit."""
        return studied(lambda: self.get("/rules", count=count, agent=agent, seed=seed), timeout)

    def repair(self, kl: float = 0.02, *, mean: Sequence[str] = (), timeout: float = 600, **options: Any) -> Repair:
        """Seek an overlay that makes the agent fail less. `mean` names the columns of a continuous action's mean.

        The options are `agent`, `entropy`, `min_count`, `seed` and `force`.
        """
        if unknown := set(options) - {"agent", "entropy", "min_count", "seed", "force"}:
            raise TypeError(f"repair() has no option {min(unknown)!r}")
        columns = mean if isinstance(mean, str) else ",".join(mean)
        return Repair(studied(lambda: self.get("/repair", kl=kl, mean=columns, **options), timeout))

    def guard(self, *, agent: str | None = None, timeout: float = 600) -> Guard:
        """Make an untried guard from the model's log, or from one agent's episodes."""
        return Guard(base64.b64decode(studied(lambda: self.get("/guard", agent=agent), timeout)["file"]))

    def held(self, producer: str) -> int:
        """Return how many of a producer's first batches need not be sent again."""
        return int(self.get("/held", producer=producer)["sequence"])

    def _names(self, values: Any) -> Names:
        """Return the logged features. To match names they are read afresh, since the model may have been made anew."""
        status = self.status() if self._known is None or carries_names(values) else self._known
        return Names(status.settings["features"])

    def _url(self, path: str) -> str:
        return f"{self.client.url}/v1/models/{self.name}{path}"

    def _keep(self, raw: Mapping[str, Any]) -> Status:
        self._known = Status(raw)
        return self._known
