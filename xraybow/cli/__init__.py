"""The `xraybow` command. Each subcommand is a module with a `run(options)`, loaded when used."""

import importlib
import os
import sys
from collections.abc import Sequence

from xraybow.cli.options import parser
from xraybow.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit code."""
    options = parser().parse_args(arguments)
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")  # a broken image gets our one message
    try:
        from xraybow.parallel import cluster, progress_bars

        with progress_bars(), cluster(getattr(options, "scheduler", None)):
            return importlib.import_module(f"xraybow.cli.{options.command}").run(options) or 0
    except (InputError, OSError) as error:
        print(f"xraybow: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("xraybow: interrupted", file=sys.stderr)
        return 130
