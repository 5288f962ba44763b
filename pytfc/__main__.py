"""`python -m pytfc`."""

import sys

from pytfc.cli import main

sys.exit(main())
