"""The guard in the real simulators. `python -m guards --help` lists the experiments."""
