"""The size of each graph, at the paper's settings and at Brink's defaults."""

from binary import report_of

from .study import LANDER, LAVA, WALKER, Study, print_table

COUNTS = ("transitions", "nodes", "edges", "fatal_nodes", "risky_nodes")


def run(_: Study) -> None:
    rows = []
    for task in (WALKER, LANDER, LAVA):
        for name, flags in (("The paper's", task.settings), ("Default", ())):
            summary = report_of("analyze", task.log("train"), *flags)
            rows.append([task.name, name, f"{summary['epsilon']:.3g}", *(f"{summary[key]:,}" for key in COUNTS)])
    print_table(
        "Graph sizes", ["Log", "Settings", "Epsilon", *(k.replace("_", " ").capitalize() for k in COUNTS)], rows
    )
