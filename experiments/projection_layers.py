"""The interpolation projection beside a cvxpylayers projection layer, forward and backward.

Both map the same infeasible points into the same set. The solver returns the nearest feasible point and
interpolation does not, so the table also shows how far each moves a point. Times are mean CPU times, over
all threads; building the solver's layer and its first batch are not timed.

Usage: projection_layers.py PROGRAM, where PROGRAM is built from experiments/projection.
"""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from typing import Any

import cvxpy
import numpy as np
import torch
from cvxpylayers.torch.cvxpylayer import CvxpyLayer
from numpy.typing import NDArray

Array = NDArray[np.float64]
BATCH = 64
CLAIMED_RATIO = 200


@dataclass
class Region:
    """The points with normals @ x <= 1 and, if there is a radius, within it of the origin."""

    name: str
    normals: Array
    radius: float | None

    def violation(self, points: Array) -> float:
        beyond_ball = np.linalg.norm(points, axis=1).max() - self.radius if self.radius else 0.0
        return float(max(beyond_ball, (points @ self.normals.T - 1).max(initial=0.0)))


def interpolate(program: str, region: Region, points: Array, gradients: Array) -> tuple[float, Array]:
    origin = [0.0] * points.shape[1]
    problem = {
        "ball": {"center": origin, "radius": region.radius} if region.radius else None,
        "halfSpaces": [{"normal": normal, "offset": 1} for normal in region.normals.tolist()],
        "anchor": origin,
        "points": points.tolist(),
        "gradients": gradients.tolist(),
    }
    answer = json.loads(subprocess.check_output([program], input=json.dumps(problem), text=True))
    return answer["seconds"], np.array(answer["points"])


def solve(region: Region, points: Array, gradients: Array) -> tuple[float, Array]:
    cp: Any = cvxpy  # It is only partly typed.
    x, given = cp.Variable(points.shape[1]), cp.Parameter(points.shape[1])
    constraints = [region.normals @ x <= 1] if len(region.normals) else []
    if region.radius:
        constraints.append(cp.norm(x) <= region.radius)
    layer = CvxpyLayer(cp.Problem(cp.Minimize(cp.sum_squares(x - given)), constraints), [given], [x])
    seconds = []
    for _ in range(3):
        inputs, incoming = torch.tensor(points, requires_grad=True), torch.tensor(gradients)
        start = time.process_time()
        (projected,) = layer(inputs)
        projected.backward(incoming)
        seconds.append((time.process_time() - start) / len(points))
    return float(np.mean(seconds[1:])), projected.detach().numpy()


def main() -> None:
    rng = np.random.default_rng(0)
    print(f"Projection and backward pass, for each point in a batch of {BATCH}; each pair is Brink / cvxpylayers")
    print(f"{'constraint':<24}{'d':>4}{'CPU microseconds':>20}{'mean move':>16}{'worst violation':>20}{'ratio':>8}")
    for d in (10, 100):
        faces = rng.normal(size=(2 * d, d)) / np.sqrt(d)
        for region in (
            Region("ball", faces[:0], 1.0),
            Region(f"{2 * d} half-spaces", faces, None),
            Region("ball and 5 half-spaces", faces[:5], 2.0),
        ):
            points, gradients = 3 * rng.normal(size=(2, BATCH, d))
            ours, interpolated = interpolate(sys.argv[1], region, points, gradients)
            theirs, nearest = solve(region, points, gradients)
            times = f"{ours * 1e6:.2f} / {theirs * 1e6:.0f}"
            moves = " / ".join(f"{np.linalg.norm(p - points, axis=1).mean():.1f}" for p in (interpolated, nearest))
            violations = " / ".join(f"{region.violation(p):.0e}" for p in (interpolated, nearest))
            verdict = "" if theirs / ours >= CLAIMED_RATIO else f"  misses {CLAIMED_RATIO}"
            print(f"{region.name:<24}{d:>4}{times:>20}{moves:>16}{violations:>20}{theirs / ours:>8.0f}{verdict}")


if __name__ == "__main__":
    main()
