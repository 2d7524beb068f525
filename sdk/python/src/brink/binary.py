"""Finds and runs the brink binary, which does all the work that needs no server of the user's own."""

import codecs
import importlib.metadata
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

from brink.errors import BrinkError

_ERROR = "brink: "  # starts the one message of a command that has failed


def path() -> str:
    """Return the binary that BRINK_BIN names, or else the one that was installed with the package, or else any."""
    if named := os.environ.get("BRINK_BIN"):
        return named
    try:
        files = importlib.metadata.files("brink-rl") or []
    except importlib.metadata.PackageNotFoundError:
        files = []
    installed = [str(file.locate()) for file in files if file.name == "brink" and os.path.isfile(file.locate())]
    if found := next(iter(installed), None) or shutil.which("brink"):
        return found
    raise BrinkError(
        "the brink binary is missing: install the package with pip, or name one with BRINK_BIN", "no_binary"
    )


def environ() -> dict[str, str]:
    """Return a copy of the environment. A plain copy raises if another thread removes a variable meanwhile."""
    return {name: value for name in list(os.environ) if (value := os.environ.get(name)) is not None}


def flags(options: Mapping[str, Any]) -> Iterator[str]:
    """Yield a command's flags for keyword arguments. A list is a list of names, and a dictionary repeats the flag."""

    def text(value: Any) -> str:
        return ",".join(map(_quoted, value)) if isinstance(value, list | tuple) else str(value)

    if any(map(callable, rules.values() if isinstance(rules := options.get("fatal"), Mapping) else [rules])):
        raise TypeError("fatal is a rule over an episode's last row, as text, such as 'terminated && reward <= -100'")
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}="
        if isinstance(value, Mapping):  # a flag takes each group's names as they are
            yield from (f"{flag}{key}={own if isinstance(own, str) else ','.join(own)}" for key, own in value.items())
        elif value is not None:
            yield flag + text(value)


def _quoted(name: object) -> str:
    """Spell a member of a list as a field of a CSV file."""
    return '"{}"'.format(str(name).replace('"', '""'))


def run(*arguments: str, names: Mapping[str, str] | None = None) -> bytes:
    """Return what a command prints. Its progress and warnings go to standard error, and Ctrl-C stops it.

    `names` says what to call temporary files in messages. A command that fails raises BrinkError.
    """

    def named(text: str) -> str:
        for file, name in (names or {}).items():
            text = text.replace(file, name)
        return text

    is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    environment = environ() | ({"BRINK_PROGRESS": "1"} if is_watched else {})
    decode, pending, fault = codecs.getincrementaldecoder("utf-8")("replace").decode, "", None
    with tempfile.TemporaryFile() as printed:
        child = subprocess.Popen(
            [path(), *arguments],
            stdin=subprocess.DEVNULL,
            stdout=printed,
            stderr=subprocess.PIPE,
            env=environment,
            bufsize=0,
        )
        assert child.stderr is not None
        try:
            while data := child.stderr.read(1 << 16):
                lines = (pending + decode(data)).splitlines(keepends=True)
                pending = "" if not lines or lines[-1].endswith(("\r", "\n")) else lines.pop()
                for line in map(named, lines):
                    if fault is not None or line.startswith(_ERROR):
                        fault = (fault or "") + line
                    else:
                        print(line, end="", file=sys.stderr, flush=True)
        except BaseException:
            child.kill()
            raise
        finally:
            child.stderr.close()
            child.wait()
        if child.returncode:
            raise BrinkError((fault or f"brink ended with {child.returncode}").removeprefix(_ERROR).strip(), "failed")
        printed.seek(0)
        return printed.read()
