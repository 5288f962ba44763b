"""`python -m pytfc.conformance`."""

import sys

from pytfc.cli import main

sys.exit(main(["conform", *sys.argv[1:]]))
