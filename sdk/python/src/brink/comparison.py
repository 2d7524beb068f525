"""Whether a candidate is safer than a baseline."""

import json
import tempfile
from typing import Any, Literal

from brink import binary, chart, frames


class Comparison(dict[str, Any]):
    """What `brink compare --json` prints."""

    @property
    def verdict(self) -> Literal["safer", "worse", "undecided"]:
        verdict: Literal["safer", "worse", "undecided"] = self["verdict"]
        return verdict

    def __repr__(self) -> str:
        sides = (
            "{agent} fails in {failures} of {episodes}".format_map(self[side]) for side in ("candidate", "baseline")
        )
        return f"<Comparison {self.verdict}: {', '.join(sides)}>"

    def _repr_html_(self) -> str:
        return chart.comparison_html(self)


def compare(baseline: Any, candidate: Any, **options: Any) -> Comparison:
    """Compare two logs by their outcomes, with no server. The logs and the options are given as to `fit`."""
    with tempfile.TemporaryDirectory(prefix="brink-") as folder:
        shown: dict[str, str] = {}
        logs = (
            frames.path_of(baseline, "baseline", folder, shown),
            frames.path_of(candidate, "candidate", folder, shown),
        )
        return Comparison(json.loads(binary.run("compare", "--json", *binary.flags(options), "--", *logs, names=shown)))
