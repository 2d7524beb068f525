"""Small Gymnasium environments for `python -m brink.env train_envs:ID`."""

import os
import subprocess
import sys
import time

import gymnasium
import numpy as np
from gymnasium import spaces

print("a banner, printed on import")


class Slider(gymnasium.Env):
    """Push a point to the origin, with forces whose bounds are neither unit nor centred.

    $MISBEHAVE, such as "hang 500", says what goes wrong after how many steps of this process.
    """

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = spaces.Box(np.float32([[-30], [-10]]), np.float32([[10], [30]]))
    steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.normal(size=2)
        return self.position, {}

    def step(self, action):
        assert action in self.action_space
        Slider.steps += 1
        fault, after = os.environ.get("MISBEHAVE", "none 0").split()
        self.position = self.position + action.ravel() / 40
        reward = -float(self.position @ self.position)
        if Slider.steps == int(after):
            reward += FAULTS[fault]() or 0
        return self.position, reward, False, False, {}


def chatter():
    print("from Python")
    os.write(1, b"from a C library\n")
    subprocess.run([sys.executable, "-c", "print('from a child', repr(open(0).read()))"], check=True)


FAULTS = {
    "die": lambda: os._exit(3),
    "hang": lambda: time.sleep(3600),
    "raise": lambda: 1 / 0,
    "nan": lambda: float("nan"),
    "chatter": chatter,
}


class Stay(gymnasium.Env):
    """Action -1 pays 1 and meets the time limit; action 0 pays 2 and terminates.

    Going on for ever would pay more, which only an agent that looks past time limits can tell.
    """

    observation_space = spaces.Dict({"room": spaces.Discrete(2)})
    action_space = spaces.Discrete(2, start=-1)

    def reset(self, *, seed=None, options=None):
        return {"room": 0}, {}

    def step(self, action):
        assert action in self.action_space
        return {"room": 0}, 2 + action, action == 0, False, {}


class Keyboard(Stay):
    action_space = spaces.MultiBinary(3)


gymnasium.register("Slider-v0", Slider, max_episode_steps=10)
gymnasium.register("Stay-v0", Stay, max_episode_steps=1)
gymnasium.register("Keyboard-v0", Keyboard)
