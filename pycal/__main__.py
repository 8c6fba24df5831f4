"""`python -m pycal`."""

import sys

from pycal.cli import main

if __name__ == "__main__":
    sys.exit(main())
