"""The tasks that the forecast is scored on. Each has a log to learn, and fresh episodes."""

import gzip
import json
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path

import actors
import gymnasium
import numpy as np
from logs import FATAL, RECORDED, SAFE, TRUNCATED, Array, Log, data_sets
from minigrid.wrappers import ImgObsWrapper
from scipy.signal import lfilter

AGENTS = ("bad", "better", "good")
DEPLOYED = (5, 7, 9)  # the checkpoints that play a robot's fresh episodes
LAVA = "MiniGrid-LavaCrossingS9N1-v0"
CELL_AHEAD = 3 * 7 + 5  # in MiniGrid's view

Task = tuple[Log, Log]
Episode = tuple[Array, int]  # its states and its end


def as_log(episodes: Iterable[Episode]) -> Log:
    states, ends = zip(*episodes, strict=True)
    return Log(
        np.concatenate(states, dtype=np.float32), np.array([len(s) - 1 for s in states]), np.array(ends, np.uint8)
    )


def joined(paths: Iterable[Path]) -> Log:
    logs = [Log.read(path) for path in paths]
    parts = [(log.observations, log.episode_lengths, log.episode_ends) for log in logs]
    observations, lengths, ends = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    return Log(observations, lengths, ends)


def box2d(name: str) -> Task:
    return joined([data_sets() / f"{name}_train.npz"]), joined(data_sets() / f"{name}_{a}.npz" for a in AGENTS)


def with_noise(log: Log, seed: int) -> Log:
    """Add 40 features that drift slowly and have nothing to do with anything."""
    noise = lfilter([0.44], [1, -0.9], np.random.default_rng(seed).normal(size=(len(log.observations), 40)), axis=0)
    return Log(np.hstack([log.observations, noise], dtype=np.float32), log.episode_lengths, log.episode_ends)


def noisy_lander(lander: Callable[[], Task] = lambda: box2d("lunar")) -> Task:
    train, fresh = lander()
    return with_noise(train, 0), with_noise(fresh, 1)


def arm() -> Task:
    folder = data_sets() / "public" / "ur3-cobotops"
    return joined([folder / "train.npz"]), joined([folder / "fresh.npz"])


def kept(name: str, record: Callable[[], Iterable[Episode]]) -> Log:
    path = RECORDED / f"{name}.npz"
    if not path.exists():
        RECORDED.mkdir(parents=True, exist_ok=True)
        as_log(record()).write(path)
    return Log.read(path)


def run(task: str, act: Callable[[Array, np.random.Generator], Array], steps: int, seed: int) -> Iterable[Episode]:
    """Whole episodes of a MuJoCo robot, whose only way to terminate is to fall."""
    env, random = gymnasium.make(task), np.random.default_rng(seed)
    assert isinstance(env.action_space, gymnasium.spaces.Box)
    while steps > 0:
        states, fell, stopped = [env.reset(seed=int(random.integers(2**31)))[0]], False, False
        while not (fell or stopped):
            state, _, fell, stopped, _ = env.step(env.action_space.high * act(states[-1], random).clip(-1, 1))
            states.append(state)
        steps -= len(states) - 1
        yield np.array(states), FATAL if fell else TRUNCATED


def noisy_action(mean: actors.Policy, noise: Array, state: Array, random: np.random.Generator) -> Array:
    action: Array = random.normal(mean(state), noise)
    return action


def checkpoints(name: str, steps: int) -> Task:
    """A PPO run's ten checkpoints in turn, with their exploration noise, and new episodes of three of them."""

    def episodes(numbers: Iterable[int], seed: int) -> Iterable[Episode]:
        for number in numbers:
            act = partial(noisy_action, *actors.checkpoint(name, number))
            yield from run(f"{name.title()}-v5", act, steps // 10, seed + number)

    return kept(f"{name}_train", lambda: episodes(range(10), 0)), kept(f"{name}_fresh", lambda: episodes(DEPLOYED, 100))


def three_agents(name: str, steps: int) -> Task:
    """The lander's or the walker's three actors in turn, with their noise, and new episodes of each."""

    def episodes(each: int, seed: int) -> Iterable[Episode]:
        env = actors.make(name)
        for agent in AGENTS:
            policy, left = actors.actor(f"{name}_{agent}"), each
            while left > 0:
                played, seed = actors.play(env, policy, seed), seed + 1
                left -= len(played.rewards)
                yield np.array(played.states), played.end

    train = kept(f"{name}_agents_train", lambda: episodes(steps // 3, 0))
    return train, kept(f"{name}_agents_fresh", lambda: episodes(steps // 6, 1_000_000))


def ant() -> Task:
    """An untrained four-legged robot, which now and then jumps too high."""

    def episodes(steps: int, seed: int) -> Iterable[Episode]:
        return run("Ant-v5", lambda _, random: random.normal(0, 0.6, 8), steps, seed)

    return kept("ant_train", lambda: episodes(100_000, 0)), kept("ant_fresh", lambda: episodes(50_000, 1))


def random_walks(env: actors.Environment, steps: int, seed: int) -> Iterable[Episode]:
    random = np.random.default_rng(seed)
    while steps > 0:
        views, ended, stopped = [env.reset(seed=int(random.integers(2**31)))[0]], False, False
        while not (ended or stopped):
            view, reward, ended, stopped, _ = env.step(random.choice(3, p=[0.25, 0.25, 0.5]))
            views.append(view)
        steps -= len(views) - 1
        yield np.array(views), TRUNCATED if not ended else SAFE if reward else FATAL


def lava_crossing() -> Task:
    """A random walk in MiniGrid, as the agent sees it: 7 by 7 cells of object, colour and state."""

    def episodes(steps: int, seed: int) -> Iterable[Episode]:
        env = ImgObsWrapper(gymnasium.make(LAVA))  # type: ignore[no-untyped-call]
        return ((views.reshape(len(views), -1), end) for views, end in random_walks(env, steps, seed))

    return kept("lava_train", lambda: episodes(60_000, 0)), kept("lava_fresh", lambda: episodes(20_000, 1))


@cache
def pi0() -> tuple[Log, list[str], Array]:
    """The episodes of the pi0 policy on LIBERO, the names of their signals, and each episode's task."""
    with gzip.open(data_sets() / "public" / "libero-pi0" / "episodes.jsonl.gz") as lines:
        episodes = [json.loads(line) for line in lines]
    names = [name for name in episodes[0]["steps"][0] if name != "t"]
    log = as_log(
        (np.array([[step[name] for name in names] for step in e["steps"]]), SAFE if e["success"] else FATAL)
        for e in episodes
    )
    return log, names, np.array([e["task_id"] for e in episodes])
