"""The `sprat` command, which the package carries."""

import os
import signal
import sys

from ._tools import PROGRAM


def main() -> None:
    # Python ignores it, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(PROGRAM, ["sprat", *sys.argv[1:]])


if __name__ == "__main__":
    main()
