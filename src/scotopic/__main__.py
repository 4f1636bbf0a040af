"""The entry point for `python -m scotopic`."""

import sys

from scotopic.cli import main

sys.exit(main())
