import sys

from xraybow.cli import main

sys.exit(main())
