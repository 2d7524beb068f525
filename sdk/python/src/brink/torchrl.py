"""Records the batches of a TorchRL collector."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch

from brink.batchjudge import BatchJudge, Marks
from brink.batchrecorder import BatchRecorder
from brink.outlet import Destination, Options
from brink.step import Step

if TYPE_CHECKING:
    from typing_extensions import Unpack


def record(
    collector: Iterable[Any],
    to: Destination,
    fatal: Marks,
    *,
    safe: Marks | bool | None = None,
    state: str | Callable[[Any], Any] = "observation",
    features: Sequence[str] | None = None,
    sample: float = 1,
    **options: Unpack[Options],
) -> Iterator[Any]:
    """Yield a collector's batches, and record each first. The recording closes with the loop.

    `state` is the key of the observation, or a function from a step's TensorDict to an array or to named arrays.
    A Step's `info` is the TensorDict "next".
    """
    read = (lambda step: step[state]) if isinstance(state, str) else state
    return _recorded(collector, BatchRecorder(to, features, sample=sample, **options), BatchJudge(fatal, safe), read)


def _recorded(
    collector: Iterable[Any], recorder: BatchRecorder, judge: BatchJudge, read: Callable[[Any], Any]
) -> Iterator[Any]:
    last = is_one_hot = None  # the last batch's final states, and which of them ended an episode
    with recorder:
        for batch in collector:
            if ("collector", "mask") in batch.keys(include_nested=True):
                raise ValueError("padded trajectories cannot be recorded: collect with split_trajs=False")
            steps = batch.reshape(-1, batch.shape[-1]).unbind(1)
            if is_one_hot is None:
                is_one_hot = _is_one_hot(batch["action"], batch.ndim)
            first = read(steps[0])
            recorder.start(first, only=None if last is None else last[1] | _differ(last[0], _flat(first)))
            for step, following in zip(steps, (*steps[1:], None), strict=True):
                after = step["next"]
                finals, done = read(after), after["done"].reshape(-1)
                states = finals if following is None else read(following)
                terminated = after.get("terminated", done).reshape(-1)
                action = step["action"].int().argmax(-1) if is_one_hot else step["action"]
                endings = judge.endings(
                    Step(finals, action, after["reward"].reshape(-1), terminated, done & ~terminated, after)
                )
                # A batch may join the runs of several workers, which no flag parts.
                endings["truncated"] = done | _differ(_flat(finals), _flat(states))
                recorder.step(action, states, after["reward"], final_observations=finals, **endings)
            last = _flat(finals).clone(), done.clone()
            yield batch


def _is_one_hot(actions: torch.Tensor, batch_dimensions: int) -> bool:
    """TorchRL's default for a discrete action, which Brink logs as its number."""
    if actions.is_floating_point() or actions.ndim != batch_dimensions + 1 or actions.shape[-1] < 2:
        return False
    return bool((actions.int().abs().sum(-1) == 1).all())


def _flat(states: Any) -> torch.Tensor:
    if isinstance(states, Mapping):
        return torch.cat([_flat(states[key]) for key in sorted(states.keys())], dim=1)
    return torch.as_tensor(states).reshape(len(states), -1)


def _differ(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return (a != b).any(dim=1)
