"""Record reinforcement-learning episodes for Brink, and ask it how close an agent is to failing.

The submodules load on first use, so `import brink` needs neither Gymnasium nor torch and `brink.gym` still works.
"""

import importlib
from typing import TYPE_CHECKING

from brink.actions import Refused, Repair
from brink.alerts import Alert
from brink.batchrecorder import BatchRecorder
from brink.client import Client, Model
from brink.comparison import Comparison, compare
from brink.errors import BrinkError, Conflict, Denied, Invalid, NotFound, Unavailable, Unreachable
from brink.explanation import Explanation, Explanations
from brink.filter import Filter
from brink.fitting import Fitted, fit
from brink.forecast import Forecast
from brink.guard import Change, Guard, Untried
from brink.names import OtherNames
from brink.overlay import Overlay
from brink.policy import Policy
from brink.server import serve
from brink.status import Status
from brink.step import Step
from brink.trial import Trial
from brink.views import RecordedEpisode

__version__ = "0.3.0"

__all__ = [
    "Alert",
    "BatchRecorder",
    "BrinkError",
    "Change",
    "Client",
    "Comparison",
    "Conflict",
    "Denied",
    "Explanation",
    "Explanations",
    "Filter",
    "Fitted",
    "Forecast",
    "Guard",
    "Invalid",
    "Model",
    "NotFound",
    "OtherNames",
    "Overlay",
    "Policy",
    "RecordedEpisode",
    "Refused",
    "Repair",
    "Status",
    "Step",
    "Trial",
    "Unavailable",
    "Unreachable",
    "Untried",
    "compare",
    "fit",
    "serve",
]

if TYPE_CHECKING:
    from brink import gym as gym
    from brink import importers as importers
    from brink import rsl_rl as rsl_rl
    from brink import sb3 as sb3
    from brink import torchrl as torchrl
    from brink import vision as vision
else:

    def __getattr__(name: str) -> object:
        if name in ("gym", "importers", "rsl_rl", "sb3", "torchrl", "vision"):
            return importlib.import_module(f"brink.{name}")
        raise AttributeError(f"module 'brink' has no attribute {name!r}")
