"""The `ingot` command."""

import os
import sys

from ingot import _native


def main() -> None:
    sys.exit(_native.main([os.fsencode(argument) for argument in sys.argv[1:]]))


if __name__ == "__main__":
    main()
