"""Every option. This imports nothing heavy, so that `--help` is quick."""

import argparse

from xraybow import __version__
from xraybow.cli.options import data, scoring, screening, training


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="xraybow", description="Find threats in baggage X-ray scans."
    )
    root.add_argument("--version", action="version", version=f"xraybow {__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    for group in (training, screening, scoring, data):
        group.add_commands(command)
    return root
