"""Record reinforcement-learning episodes for Brink, and ask it how close an agent is to failing.

Names and submodules load on first use, so `import brink` needs neither Gymnasium nor torch.
"""

import importlib
import importlib.util
from typing import Any

__version__ = "0.1.0"

# The module that defines each name of the package.
_HOMES: dict[str, str] = {"Policy": "policy"}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"brink.{_HOMES[name]}"), name)
    if name.isidentifier() and not name.startswith("_") and importlib.util.find_spec(f"brink.{name}"):
        return importlib.import_module(f"brink.{name}")
    raise AttributeError(f"module 'brink' has no attribute {name!r}")
