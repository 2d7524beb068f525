"""Forecasts from frames and from a matrix of vehicles: MiniGrid, the lander and highway-env."""

import os
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import actors
import gymnasium
import numpy as np
from binary import fit
from logs import FATAL, SAFE, TRUNCATED, Array, Log

from brink import names, vision
from forecasts import accuracy, tasks
from forecasts.features import before_failures
from forecasts.methods import light_boosting

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
CELL_AHEAD = (5, 3)  # the agent stands in the middle of the bottom row
FRAME_SKIP, LANDER_HORIZON, LANDER_GRID = 3, 7, (8, 12)
VEHICLES = 5


def named(log: Log, features: list[str]) -> Log:
    return Log(log.observations, log.episode_lengths, log.episode_ends, {"feature_names": np.array(features)})


def lava() -> bool:
    """A random walk, from the 56 by 56 pixels that the agent sees."""
    from minigrid.wrappers import ImgObsWrapper, RGBImgPartialObsWrapper

    encoder, wrappers = vision.Pooled(7), list[Any]([ImgObsWrapper, RGBImgPartialObsWrapper])
    env = wrappers[0](wrappers[1](gymnasium.make(tasks.LAVA)))

    def encoded(steps: int, seed: int) -> Iterator[tasks.Episode]:
        for frames, end in tasks.random_walks(env, steps, seed):
            yield encoder(frames)[encoder.name].reshape(len(frames), -1), end

    train, fresh = (
        tasks.kept(f"lava_rgb_{seed}", partial(encoded, steps, seed)) for seed, steps in enumerate((60_000, 20_000))
    )
    explained = fit(named(train, encoder.features)).explain(before_failures(fresh, 1))
    ahead = np.mean([vision.heat_map(e, np.zeros((7, 7), np.uint8)).top == CELL_AHEAD for e in explained])
    print(f"MiniGrid from frames: the cell ahead is on top in {ahead:.1%} of {len(explained)} states before lava")
    return bool(ahead >= 0.9)


def flights(frames: int, seed: int) -> Iterator[tuple[Array, Array, int]]:
    """Yield the bad lander's episodes at every third step, counted from their ends: states, frames and the end."""
    env = gymnasium.make(actors.ENVIRONMENTS["lunar"], render_mode="rgb_array")
    policy, random = actors.actor("lunar_bad"), np.random.default_rng(seed)
    while frames > 0:
        start, actions, over = int(random.integers(2**31)), [], False
        state = env.reset(seed=start)[0]
        while not over:
            actions.append(random.normal(policy(state), actors.NOISE).clip(-1, 1).astype(np.float32))
            state, reward, terminated, truncated, _ = env.step(actions[-1])
            over = terminated or truncated
        states, seen = [], list[Any]()
        env.reset(seed=start)
        for left, action in zip(range(len(actions) - 1, -1, -1), actions, strict=True):
            state = env.step(action)[0]
            if left % FRAME_SKIP == 0:
                states.append(state)
                seen.append(np.array(env.render())[::2, ::2].copy())
        frames -= len(seen)
        yield (
            np.array(states),
            np.array(seen),
            FATAL if float(reward) <= actors.FATAL_REWARD else SAFE if terminated else TRUNCATED,
        )


def lander() -> bool:
    """Print the average precision from the true state, and from each encoder."""

    @cache
    def encoders() -> list[vision.Encoder]:
        sample = np.concatenate([frames[::8] for _, frames, _ in flights(2000, seed=2)])
        return [vision.Pooled(LANDER_GRID), vision.Pretrained.fit(sample, LANDER_GRID)]

    def encoded(frames: int, seed: int) -> Iterator[tasks.Episode]:
        for states, seen, end in flights(frames, seed):
            yield np.hstack([states, *(e(seen)[e.name].reshape(len(seen), -1) for e in encoders())]), end

    train, fresh = (
        tasks.kept(f"lander_frames_{seed}", partial(encoded, frames, seed))
        for seed, frames in enumerate((20_000, 8_000))
    )
    print(
        "lander: failures to learn from, and to find:", *(np.sum(log.episode_ends == FATAL) for log in (train, fresh))
    )
    print(f"  by chance: {fresh.fails_within(LANDER_HORIZON)[fresh.scored(LANDER_HORIZON)].mean():.3f}")
    pooled = 8 + 3 * LANDER_GRID[0] * LANDER_GRID[1]
    for name, part in (("true state", slice(8)), ("pooled", slice(8, pooled)), ("ResNet-18", slice(pooled, None))):
        learned, asked = (
            Log(log.observations[:, part], log.episode_lengths, log.episode_ends) for log in (train, fresh)
        )
        forecast = fit(learned, "--horizon", LANDER_HORIZON, "--history", 2)
        print(
            f"  {name}: {accuracy.scores(asked, LANDER_HORIZON, accuracy.risks(forecast, asked))[0]:.3f}",
            flush=True,
        )
    return True


def drives(steps: int, seed: int) -> Iterator[tasks.Episode]:
    """A driver who mostly keeps on. A last column holds the row of the vehicle that the next step hits, or 0."""
    import highway_env  # noqa: F401, which registers it

    env, random = gymnasium.make("highway-fast-v0"), np.random.default_rng(seed)
    world: Any = env.unwrapped
    while steps > 0:
        states, crashed, stopped = [np.append(env.reset(seed=int(random.integers(2**31)))[0], 0)], False, False
        while not (crashed or stopped):
            seen = world.road.close_objects_to(
                world.vehicle, world.PERCEPTION_DISTANCE, count=VEHICLES - 1, see_behind=False
            )
            state, _, crashed, stopped, _ = env.step(random.choice(5, p=[0.1, 0.6, 0.1, 0.1, 0.1]))
            if crashed:
                states[-1][-1] = next((row for row, other in enumerate(seen, 1) if other.crashed), 0)
            states.append(np.append(state, 0))
        steps -= len(states) - 1
        yield np.array(states), FATAL if crashed else TRUNCATED


def highway() -> bool:
    train, fresh = (
        tasks.kept(f"highway_{seed}", partial(drives, steps, seed)) for seed, steps in enumerate((8000, 2500))
    )
    train.observations, horizon = train.observations[:, :-1], 3
    before = before_failures(fresh, 1)
    states, hit = before[:, :-1], before[:, -1]
    forecast = fit(named(train, names.spell_out([(names.UNNAMED, (VEHICLES, 5))])), "--horizon", horizon)
    ours = np.array([int(e.groups[0]["name"][-1]) if e.groups else -1 for e in forecast.explain(states)])
    values = np.array(light_boosting(train, horizon).predict(states, pred_contrib=True))[:, :-1]
    shap = abs(values.reshape(-1, VEHICLES, 5).sum(axis=2)).argmax(axis=1)
    right = {}
    for name, top in (("Brink", ours), ("SHAP", shap)):
        right[name], other = np.mean((top == hit) | (top == 0)), np.mean((top == hit) & (hit > 0))
        print(f"{name}: of {len(states)} crashes, either vehicle tops {right[name]:.1%}, the other {other:.1%}")
    return bool(right["Brink"] >= right["SHAP"])
