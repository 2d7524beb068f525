"""Brink's graph as a NumPy user would write it, on SciPy's k-d tree or faiss.

Prints one JSON object: the graph's counts at the min-max scale, and the time that it took.
"""

import argparse
import json
import time
from collections.abc import Callable

import numpy as np
from logs import FATAL, SAFE, Array, Log
from scipy.sparse import csr_array
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

BLOCK = 512

# A search takes the nodes so far and some states. For each state it proposes nodes, among them the nearest within
# epsilon if there is one.
Search = Callable[[Array, Array], list[Array]]


def tree_search(width: int, epsilon: float) -> Search:
    old = cKDTree(np.empty((0, width)))

    def search(nodes: Array, states: Array) -> list[Array]:
        nonlocal old
        if len(nodes) > old.n + max(200, old.n // 20):
            old = cKDTree(nodes, leafsize=32, balanced_tree=False)
        in_old = old.query(states, distance_upper_bound=epsilon * 1.000001, workers=-1)[1]
        in_new = cKDTree(nodes[old.n :]).query(states, distance_upper_bound=epsilon * 1.000001)[1]
        return [in_old, old.n + in_new]

    return search


def faiss_search(width: int, epsilon: float) -> Search:
    import faiss

    index = faiss.IndexFlatL2(width)

    def search(nodes: Array, states: Array) -> list[Array]:
        index.add(nodes[index.ntotal :].astype(np.float32))
        return [index.search(states.astype(np.float32), 1)[1].ravel()]

    return search


ENGINES = {"kdtree": tree_search, "faiss": faiss_search}


def cover(z: Array, epsilon: float, engine: str = "kdtree") -> tuple[Array, Array]:
    """Return the nodes' representatives, and the node of each state."""
    search, reach = ENGINES[engine](z.shape[1], epsilon), epsilon**2
    nodes, count, placed = np.empty_like(z), 1, []
    nodes[0] = z[0]
    for block in np.split(z, range(BLOCK, len(z), BLOCK)):
        proposed = np.minimum(search(nodes[:count], block), count - 1)
        gaps = nodes[proposed] - block
        squares = np.einsum("psf,psf->ps", gaps, gaps)
        node, square = np.choose(squares.argmin(axis=0), proposed), squares.min(axis=0)

        # A state that no earlier node covers founds one, unless a founder in this block covers it.
        strays = np.flatnonzero(square > reach)
        if len(strays):
            apart, free = cdist(block[strays], block[strays], "sqeuclidean") > reach, np.ones(len(strays), bool)
            for i in range(len(strays)):
                if free[i]:
                    free[i + 1 :] &= apart[i, i + 1 :]
            founders = strays[free]
            squares = cdist(block, block[founders], "sqeuclidean")
            squares[np.arange(len(block))[:, None] < founders] = np.inf
            node = np.where(squares.min(axis=1) < square, count + squares.argmin(axis=1), node)
            nodes[count : count + len(founders)] = block[founders]
            count += len(founders)
        placed.append(node)
    return nodes[:count], np.concatenate(placed)


def scaled(states: Array, offset: Array, span: Array) -> Array:
    z: Array = (states - offset.astype(np.float64)) / np.where(span > 0, span, 1)
    return z.astype(np.float32).astype(np.float64)


def graph(log: Log, epsilon: float, engine: str) -> dict[str, float]:
    low, high = log.observations.min(axis=0), log.observations.max(axis=0)
    nodes, node = cover(scaled(log.observations, low, high.astype(np.float64) - low), epsilon, engine)
    size, moves = len(nodes), (log.steps_left[:-1] > 0) & (node[:-1] != node[1:])
    edges = csr_array((np.ones(moves.sum()), (node[:-1][moves], node[1:][moves])), shape=(size, size))

    def holds(end: int) -> Array:
        return np.isin(np.arange(size), node[log.final_rows[log.episode_ends == end]])

    fatal, trappable = holds(FATAL), (np.diff(edges.indptr) > 0) & ~holds(SAFE)
    risky = fatal.copy()
    while (trapped := trappable & ~risky & (edges @ ~risky == 0)).any():
        risky |= trapped
    return {"nodes": size, "edges": edges.nnz, "fatal_nodes": int(fatal.sum()), "risky_nodes": int(risky.sum())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log")
    parser.add_argument("--epsilon", type=float, required=True)
    parser.add_argument("--engine", choices=ENGINES, default="kdtree")
    options = parser.parse_args()
    log = Log.read(options.log)
    started = time.perf_counter()
    counts = graph(log, options.epsilon, options.engine)
    print(json.dumps(counts | {"build_seconds": time.perf_counter() - started}))


if __name__ == "__main__":
    main()
