"""Record reinforcement-learning episodes for Brink, and ask it how close an agent is to failing.

The submodules load on first use, so `import brink` needs neither Gymnasium nor torch and `brink.gym` still works.
"""

import importlib
from typing import TYPE_CHECKING

from brink.actions import Refused, Repair
from brink.alerts import Alert
from brink.client import Client, Model
from brink.errors import BrinkError, Conflict, Denied, Invalid, NotFound, Unavailable, Unreachable
from brink.explanation import Explanation, Explanations
from brink.filter import Filter
from brink.forecast import Forecast
from brink.guard import Change, Guard, Untried
from brink.names import OtherNames
from brink.overlay import Overlay
from brink.policy import Policy
from brink.status import Status
from brink.step import Step
from brink.trial import Trial
from brink.views import RecordedEpisode

__version__ = "0.2.0"

__all__ = [
    "Alert",
    "BrinkError",
    "Change",
    "Client",
    "Conflict",
    "Denied",
    "Explanation",
    "Explanations",
    "Filter",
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
]

if TYPE_CHECKING:
    from brink import gym as gym
    from brink import importers as importers
    from brink import sb3 as sb3
else:

    def __getattr__(name: str) -> object:
        if name in ("gym", "importers", "sb3"):
            return importlib.import_module(f"brink.{name}")
        raise AttributeError(f"module 'brink' has no attribute {name!r}")
