"""Print some of the forecast's figures. It exits with 1 where one misses its bound."""

import argparse
import sys

from forecasts import accuracy, features, scenes, speed

PARTS = {
    "suite": accuracy.suite,
    "table": accuracy.table,
    "pi0": accuracy.pi0,
    "alarms": accuracy.alarms,
    "naming": features.naming,
    "masking": features.masking,
    "lava": scenes.lava,
    "lander": scenes.lander,
    "highway": scenes.highway,
    "speed": speed.speed,
}

if __name__ == "__main__":
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("parts", nargs="+", choices=PARTS)
    met = [PARTS[part]() for part in cli.parse_args().parts]
    sys.exit(0 if all(met) else 1)
