"""Importers for data that other libraries have stored.

Each writes `to` an .npz file or a model, and asks `fatal` about every episode's last step, as the recorders do.
"""

from brink.importers.d4rl import from_d4rl
from brink.importers.episodes import Episode, from_episodes
from brink.importers.minari import from_minari
from brink.importers.output import Imported
from brink.importers.replay import from_replay_buffer

__all__ = ["Episode", "Imported", "from_d4rl", "from_episodes", "from_minari", "from_replay_buffer"]
