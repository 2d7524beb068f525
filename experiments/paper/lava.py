"""Directions on a grid whose lava is near the start, but behind a wall: Brink's beside LIME's."""

import binary
import numpy as np
from boosted_lime import lime_directions
from logs import FATAL, Array, Log
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from .study import BLUE, GREY, LAVA, REACHABLE, Study, print_table

HORIZON = 20
STRIDE = 5  # the boosting learns every fifth state, which leaves thousands in a cell
WALL, FLOOR, BURNING = range(3)


def read_grid(log: Log) -> Array:
    """The cells by y and x, as the log shows them: a random walk reaches all but the walls."""
    cells = log.observations.astype(np.int64)
    grid = np.full(cells.max(axis=0)[::-1] + 1, WALL)
    grid[cells[:, 1], cells[:, 0]] = FLOOR
    deaths = cells[log.final_rows[log.episode_ends == FATAL]]
    grid[deaths[:, 1], deaths[:, 0]] = BURNING
    return grid


def find_directions(log: Log, cells: Array) -> dict[str, Array]:
    """Each method's direction at each cell, for a move of one cell. It is zero where there is none."""
    live, paper = log.steps_left > 0, (*LAVA.settings, *REACHABLE)
    x, y = log.observations[live][::STRIDE].astype(np.float64), log.fails_within(HORIZON)[live][::STRIDE]
    return {
        "LIME": lime_directions(x, y, cells, seed=0) / x.std(axis=0),
        f"Brink, the paper's (depth {LAVA.depth})": binary.directions(log, cells, *paper) / np.ptp(x, axis=0),
        "Brink, default (depth 6)": binary.directions(log, cells) / x.std(axis=0),
    }


def draw(axes: Axes, grid: Array, cells: Array, directions: Array) -> None:
    walled, extent = np.pad(grid, 1, constant_values=WALL), (-1.5, grid.shape[1] + 0.5, grid.shape[0] + 0.5, -1.5)
    axes.imshow(walled, cmap=ListedColormap(["#bbbbbb", "white", "#f4a05a"]), extent=extent)
    given = directions.any(axis=1)
    arrows = 0.75 * directions[given] / np.linalg.norm(directions[given], axis=1, keepdims=True)
    axes.quiver(*cells[given].T, *arrows.T, angles="xy", scale_units="xy", scale=1, pivot="middle", color=BLUE)
    axes.scatter(*cells[~given].T, facecolors="none", edgecolors=GREY)
    axes.text(0, -1, "start", ha="center", va="center")
    axes.text(grid.shape[1] - 1, grid.shape[0], "goal", ha="center", va="center")
    axes.set_axis_off()


def describe(cells: Array, directions: Array) -> list[str]:
    start = directions[~cells.any(axis=1)][0]
    # The corridor runs down from the start, with the wall on its right but for the last row.
    corridor = directions[(cells[:, 0] == 0) & (cells[:, 1] < cells[:, 1].max())]
    return [
        "x {:+.2f}, y {:+.2f}".format(*start / abs(start).max()) if start.any() else "None",
        f"{np.sum(corridor[:, 0] > abs(corridor[:, 1]))} of {len(corridor)}",
        f"{np.sum(~corridor.any(axis=1))} of {len(corridor)}",
    ]


def run(study: Study) -> None:
    log = Log.read(LAVA.log("train"))
    grid = read_grid(log)
    cells = np.argwhere(grid == FLOOR)[:, ::-1].astype(np.float32)
    methods = find_directions(log, cells)
    print_table(
        "The lava grid",
        ["Method", "Direction at the start", "Corridor cells that point into the wall", "With no direction"],
        ([name, *describe(cells, directions)] for name, directions in methods.items()),
    )
    figure = Figure((10, 3.8), layout="constrained")
    for axes, (name, directions) in zip(figure.subplots(1, len(methods)), methods.items(), strict=True):
        draw(axes, grid, cells, directions)
        axes.set_title(name)
    study.keep("lava", figure)
