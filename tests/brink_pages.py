"""Run a page's examples in order, in the current folder: python brink_pages.py PAGE

Blocks marked `python` share their variables, as in a notebook. Each block marked `sh` gets a shell of its own.
"""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def blocks(page, *languages):
    """Return the language, first line and code of each fenced block in one of the languages."""
    text = page.read_text()
    found = ((m[2], text.count("\n", 0, m.start(3)) + 1, textwrap.dedent(m[3])) for m in FENCE.finditer(text))
    return [block for block in found if block[0] in languages]


def run_examples(page):
    variables = {"__name__": "__main__"}
    for language, line, code in blocks(page, "python", "sh"):
        print(f"--- {page.name}:{line}", flush=True)
        if language == "python":
            exec(compile("\n" * (line - 1) + code, page, "exec"), variables)
        else:
            subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True)


if __name__ == "__main__":
    run_examples(Path(sys.argv[1]))
