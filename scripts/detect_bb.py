"""The same as `xraybow detect --method ess`."""

import sys

from xraybow.cli import main

sys.exit(main(["detect", "--method", "ess", *sys.argv[1:]]))
