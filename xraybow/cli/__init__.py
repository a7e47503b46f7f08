"""The `xraybow` command. Each subcommand is a module with a `run(options)`, loaded when used."""

import atexit
import gc
import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence

from xraybow.cli.options import parser
from xraybow.core.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit code."""
    options = parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal lacks is no error
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: f"xraybow: warning: {message}\n"
    # The libraries and the detections are millions of objects, and hardly any are garbage.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    try:
        from xraybow._runtime.parallel import cluster, progress_bars
        from xraybow.cli.folders import claims

        with claims(), progress_bars(), cluster(getattr(options, "scheduler", None)):
            return importlib.import_module(f"xraybow.cli.{options.command}").run(options) or 0
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (InputError, OSError) as error:
        print(f"xraybow: error: {_message(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("xraybow: interrupted", file=sys.stderr)
        return 130


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
