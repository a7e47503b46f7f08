"""Rewrites the tables of docs/benchmarks.md: `python -m benchmarks [MODULE ...]`.

Each table there follows a comment that names the module and the part that prints it.
"""

import re
import subprocess
import sys
from pathlib import Path

from xraybow._runtime import storage

PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"
TABLE = re.compile(r"<!-- (\w+) ([\w-]+) -->\n(?:\|.*\n)*")


def main(modules: list[str]) -> None:
    known = TABLE.findall(storage.read_text(PAGE))
    if set(modules) - {module for module, _ in known}:
        sys.exit(f"Choose from: {' '.join(dict(known))}")
    for module, part in known:
        if modules and module not in modules:
            continue
        command = [sys.executable, "-m", f"benchmarks.{module}", part]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
        if done.returncode:
            sys.exit(f"benchmarks.{module} {part} failed; the tables before it are written")
        rows = re.findall(r"^\|.*\n", done.stdout, re.MULTILINE)
        table, page = "".join([f"<!-- {module} {part} -->\n", *rows]), storage.read_text(PAGE)
        old = next(found for found in TABLE.finditer(page) if found.groups() == (module, part))
        storage.write_text(PAGE, page[: old.start()] + table + page[old.end() :])
        print(table, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
