"""Timing, tables and the folder of real scans."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

# A child's peak memory starts from its parent's size, so a small process stands between.
_LAUNCHER = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def real_data() -> Path:
    if not os.environ.get("XRAYBOW_REAL_DATA"):
        sys.exit("Set XRAYBOW_REAL_DATA to the folder of real scans; see data/README.md.")
    return Path(os.environ["XRAYBOW_REAL_DATA"])


def timed(work: Callable[[], Any], repeats: int = 5, patience: float = 2.0) -> tuple[float, Any]:
    """The best time in milliseconds, and the result. Repeats stop after `patience` seconds."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < patience:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return 1000 * min(times), result


def command_cost(command: str, out: Path, cold: bool = False) -> tuple[float, float]:
    """Seconds and peak megabytes of `xraybow COMMAND`, in the emptied folder `out`.

    It has no cached features, and a `cold` run no compiled code either.
    """
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as empty:
        settings = os.environ | {"XDG_CACHE_HOME": empty}
        settings |= {"NUMBA_CACHE_DIR": empty} if cold else {}
        launcher = [sys.executable, "-c", _LAUNCHER, sys.executable, "-m", "xraybow"]
        start = time.perf_counter()
        kilobytes = subprocess.check_output(launcher + command.split(), cwd=out, env=settings)
        return time.perf_counter() - start, int(kilobytes) / 1000


def header(*titles: str) -> None:
    """Start a Markdown table."""
    print()
    row(titles)
    row(["---"] * len(titles))


def row(cells: Iterable[Any]) -> None:
    def show(cell: Any) -> str:
        if isinstance(cell, float):
            return f"{cell:,.0f}" if cell >= 100 else f"{cell:.1f}" if cell >= 1 else f"{cell:.2f}"
        return f"{cell:,}" if isinstance(cell, int) else str(cell)

    print("| " + " | ".join(map(show, cells)) + " |", flush=True)


def parts(
    available: dict[str, Callable[[], None]], arguments: Sequence[str] = sys.argv[1:]
) -> None:
    """Run the parts named on the command line, or all."""
    if set(arguments) - set(available):
        sys.exit(f"Choose from: {' '.join(available)}")
    for name in arguments or available:
        available[name]()
