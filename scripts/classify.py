"""The same as `xraybow classify`."""

import sys

from xraybow.cli import main

sys.exit(main(["classify", *sys.argv[1:]]))
