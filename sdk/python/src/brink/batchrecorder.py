"""Records one step of thousands of environments at a time, from NumPy, torch or JAX arrays."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from brink import arrays, batch, names, spaces
from brink.block import Form, width_of
from brink.feed import BLOCK_BYTES, Feed, Row
from brink.judge import TRUNCATED, Ending
from brink.outlet import Destination, Options, Outlet, Records
from brink.session import Session

if TYPE_CHECKING:
    from typing_extensions import Unpack

_FLAGS = ("fatal", "safe", "truncated", "starts", "skips")
_KEPT_FORMS = 64


class Batches:
    """Hands the steps of a fixed number of environments to an outlet. All recorders of several environments use it."""

    def __init__(self, outlet: Outlet, features: names.Names, count: int, sample: float = 1) -> None:
        self._outlet, self._features, self._count = outlet, features, count
        recorded = max(round(sample * count), 1)
        self._sampled = ((np.arange(recorded) + 0.5) * count / recorded).astype(np.intp) if recorded < count else None
        self._forms: dict[
            Any, tuple[Form, Any]
        ] = {}  # with the sampled rows, by the names and shapes of a step's arrays
        self._widths: dict[str, int] = {}  # of the parts that a log holds as one matrix
        self._agents: list[str] = []
        self._session: Session | None = None
        self._feed: Feed | None = None
        self._last: Row | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_session": None, "_feed": None}

    def number_of(self, agent: str) -> int:
        if agent not in self._agents:
            self._agents.append(agent)
        return self._agents.index(agent)

    def add(self, parts: Mapping[str, Any], agents: Any = None, only: Any = None) -> None:
        """Add a step, or with `only` the first states of those environments. Parts are named as a Form's fields are."""
        leaves = [(part, name, leaf) for part, value in parts.items() for name, leaf in _leaves(value)]
        first, shapes = leaves[0][2], [(part, name, leaf.shape) for part, name, leaf in leaves]
        key = (only is None, type(first), arrays.is_on_host(first), *shapes)
        if (known := self._forms.get(key)) is None:
            if len(self._forms) >= _KEPT_FORMS:
                self._forms.clear()
            sampled = None if self._sampled is None else arrays.indices(self._sampled, first)
            known = self._forms[key] = self._form_of(leaves), sampled
        form, sampled = known
        session = self._session
        feed = self._feed if session and session.live else None  # an ended one's spare rows may include the last
        spare = feed.spare if feed is not None and only is None else deque()
        values = arrays.join([leaf.reshape(self._count, -1) for _, _, leaf in leaves], form.runs, sampled, spare)
        if only is not None and only is not True:
            only = (
                arrays.on_host(only)
                .reshape(self._count)
                .astype(bool)[slice(None) if sampled is None else self._sampled]
            )
        row = Row(values, form, self.number_of(self._outlet.agent) if agents is None else agents, only)
        if session is None or feed is None:
            if only is not None and (only is True or only.all()):  # nothing is opened before a step
                self._last = row
                return
            session, feed = self._open(self._count if self._sampled is None else len(self._sampled))
        feed.rows.append(row)
        self._last = row
        if (waiting := len(feed.rows) * 4 * math.prod(values.shape)) >= BLOCK_BYTES:
            session.hurry(wait=waiting >= 3 * BLOCK_BYTES)

    def _open(self, count: int) -> tuple[Session, Feed]:
        """A copy made by fork or pickle goes on from the last states."""
        session = self._session = self._outlet.session()
        feed = self._feed = Feed(count, self._features.names, self._agents, self._outlet.problems)
        if self._last is not None:
            feed.rows.append(self._last._replace(only=True))
        session.add(feed)
        return session, feed

    def _form_of(self, leaves: Sequence[tuple[str, str, Any]]) -> Form:
        spans: dict[str, slice] = {}
        shapes: dict[str, list[tuple[str, tuple[int, ...]]]] = {}
        form, at = Form(slice(0)), 0
        for part, name, leaf in leaves:
            label, shape = f"{part}[{name!r}]" if name else part, tuple(leaf.shape)
            is_number = part in (*_FLAGS, "rewards", "columns")
            if shape[:1] != (self._count,) or (is_number and math.prod(shape) != self._count):
                each = "one value" if is_number else "a row"
                raise ValueError(
                    f"{label} needs {each} for each of the {self._count} environments, not the shape {shape}"
                )
            if part == "columns":
                form.columns[name] = at
            elif part in ("fatal", "safe", "truncated"):
                cause = name and batch.check_name("a cause", name) if part == "fatal" else ""
                form.endings.append(
                    (TRUNCATED if part == "truncated" else Ending("safe" if part == "safe" else "fatal", cause), at)
                )
            elif part in _FLAGS:
                setattr(form, part, at)
            if is_number or part not in shapes:
                form.runs.append(0)
            form.runs[-1] += 1
            shapes.setdefault(part, []).append((name, shape[1:]))
            end = at + math.prod(shape[1:])
            spans[part], at = slice(spans.get(part, slice(at, at)).start, end), end
        for part in ("states", "finals", "actions", "rewards", "probabilities", "proposed"):
            setattr(form, part, spans.get(part))
        self._check(form, shapes)
        return form

    def _check(self, form: Form, shapes: Mapping[str, list[tuple[str, tuple[int, ...]]]]) -> None:
        """Check the sizes of a form's parts, and set its order."""
        states, width = shapes["states"], width_of(form.states)
        if states[0][0]:
            order = self._features.order_of(tuple(states))
            form.order = None if np.array_equal(order, np.arange(width)) else order
        elif width != len(self._features.names):
            raise ValueError(f"an observation has {width} values, but there are {len(self._features.names)} features")
        for part, like in (("finals", "states"), ("proposed", "actions")):
            if part in shapes and shapes[part] != shapes.get(like):
                raise ValueError(
                    f"the {part.replace('finals', 'final observations')} have other names or shapes than the {like}"
                )
        proposed = width_of(form.proposed)
        if (
            len(shapes.get("fatal", ())) > batch.MAX_CAUSES
            or len(batch.check_columns(form.columns)) + proposed > batch.MAX_COLUMNS
        ):
            raise ValueError(
                f"a step has at most {batch.MAX_CAUSES} causes, and {batch.MAX_COLUMNS} columns and proposed values"
            )
        if any(part and not 0 < width_of(part) <= batch.MAX_WIDTH for part in (form.actions, form.probabilities)):
            raise ValueError(f"an action, and a row of probabilities, hold from 1 to {batch.MAX_WIDTH} values")
        for part, span in ("actions", form.actions), ("probabilities", form.probabilities):
            if span and (first := self._widths.setdefault(part, width_of(span))) != width_of(span):
                raise ValueError(f"the {part} have {width_of(span)} values each, but earlier ones had {first}")


def _leaves(value: Any, name: str = "") -> list[tuple[str, Any]]:
    """Return the arrays of a part, with their names as `names` joins them."""
    if _is_plain(value):
        return [] if value is None else [(name, value if hasattr(value, "reshape") else np.asarray(value))]
    keys = value.keys()  # a TensorDict iterates over its rows
    return [leaf for key in keys for leaf in _leaves(value[key], f"{name}_{key}" if name else str(key))]


def _is_plain(value: Any) -> bool:
    return value is None or type(value) is np.ndarray or not isinstance(value, Mapping)


def _sorted(value: Any) -> Any:
    """Return named arrays in the order in which every recorder logs them."""
    if _is_plain(value):
        return value
    return {key: _sorted(value[key]) for key in sorted(value.keys(), key=str)}


class BatchRecorder(Records):
    """Records N environments that step together, and that reset within the step that ends an episode.

        recorder.start(observations)
        recorder.step(actions, observations, rewards, fatal=fell, truncated=timed_out)

    Every array has a row for each environment. Observations may be a dictionary of arrays, whose keys name the features
    and their groups. `sample` is the share of the environments to record, evenly spaced.
    """

    def __init__(
        self, to: Destination, features: Sequence[str] | None = None, *, sample: float = 1, **options: Unpack[Options]
    ) -> None:
        if not 0 < sample <= 1:
            raise ValueError(f"sample must be a share above 0 and at most 1, not {sample!r}")
        self.outlet = Outlet(to, **options)
        self._features, self._sample = None if features is None else spaces.check_features(features), sample
        self._batches: Batches | None = None

    def start(self, observations: Any, only: Any = None) -> None:
        """Start episodes, in all environments or in those where `only` is true. Open ones there are truncated."""
        observations = _sorted(observations)
        if self._batches is None:
            if only is not None:
                raise ValueError("the first start must be of all the environments")
            leaves = _leaves(observations)
            shapes = [(name or names.UNNAMED, tuple(leaf.shape[1:])) for name, leaf in leaves]
            own = names.spell_out(shapes)
            features = spaces.choose_features(own, self._features)
            self._state = features, spaces.are_keys(own)
            self._batches = Batches(self.outlet, names.Names(features), len(leaves[0][1]), self._sample)
            self._describe(())
        self._batches.add({"states": observations}, only=True if only is None else only)

    def step(
        self,
        actions: Any,
        observations: Any,
        rewards: Any,
        *,
        fatal: Any,
        truncated: Any = None,
        safe: Any = None,
        final_observations: Any = None,
        probabilities: Any = None,
        proposed: Any = None,
        columns: Mapping[str, Any] | None = None,
    ) -> None:
        """Record a step. The arrays are copied at once, where they lie, so the simulator may reuse them.

        `fatal`, `safe` and `truncated` mark the episodes that the step has ended, and the first that is set counts.
        `fatal` may be a dictionary of marks by cause. There `observations` holds the first state of the next episode.
        The final state is taken from `final_observations`, or else the state before the step stands for it.
        """
        if self._batches is None:
            raise RuntimeError("call start(observations) before the first step")
        if fatal is None:
            raise TypeError(
                "Brink never guesses which episodes were failures: pass fatal=, with a mark for each environment"
            )
        if columns and not self.outlet.started:
            self._describe(columns)
        parts = {"states": _sorted(observations), "finals": _sorted(final_observations), "actions": _sorted(actions)}
        parts |= {"rewards": rewards, "probabilities": probabilities, "proposed": _sorted(proposed), "columns": columns}
        self._batches.add(parts | {"fatal": fatal, "safe": safe, "truncated": truncated})

    def _describe(self, columns: Collection[str]) -> None:
        features, keyed = self._state
        self.outlet.describe(features, batch.check_columns(columns), keyed)

    def close(self) -> None:
        """End the open episodes as truncated, and finish the file or the sending."""
        self.outlet.close()

    def __enter__(self) -> BatchRecorder:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
