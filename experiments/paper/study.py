"""What the experiments share: the paper's settings, runs of `brink analyze`, tables and pictures."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from binary import report_of
from logs import Log, data_sets
from matplotlib.figure import Figure
from PIL import Image

BLUE, ORANGE, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#555555"


@dataclass(frozen=True)
class Task:
    name: str
    stem: str  # of its files
    epsilon: float
    depth: int

    @property
    def settings(self) -> tuple[str, ...]:
        """The paper's, for the graph and its labels."""
        return "--scale", "minmax", "--epsilon", str(self.epsilon), "--depth", str(self.depth)

    def log(self, part: str) -> Path:
        return data_sets() / f"{self.stem}_{part}.npz"


WALKER, LANDER, LAVA = (
    Task("Walker", "bipedal", 0.2, 6),
    Task("Lander", "lunar", 0.1, 10),
    Task("Lava", "lava", 0.01, 10),
)
REACHABLE = ("--direction", "reachable")


@dataclass(frozen=True)
class Study:
    out: Path  # for logs and reports
    pictures: Path

    def analyze(self, name: str, task: Task, episodes: Iterable[Path], *flags: str) -> Path:
        """Explain episodes with the paper's model of a task, and return the folder of the results."""
        folder, log = self.out / f"{task.stem}-{name}", task.log("train")
        log = Log.read(log).states_only().write(self.out / log.name)
        report_of(
            "analyze", log, *task.settings, *flags, *(f"--episodes={path}" for path in episodes), f"--out={folder}"
        )
        return folder

    def keep(self, name: str, picture: Path | Figure) -> None:
        """Save a picture with a palette, which takes a third of the bytes."""
        if isinstance(picture, Figure):
            picture.savefig(self.out / f"{name}-full.png", dpi=140)
            picture = self.out / f"{name}-full.png"
        with Image.open(picture) as image:
            image.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(
                self.pictures / f"{name}.png", optimize=True
            )


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = ("| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *rows))
    print(f"## {title}\n", *lines, "", sep="\n", flush=True)
