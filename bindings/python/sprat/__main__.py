"""The `sprat` command, which the package carries."""

import os
import signal
import sys

from ._tools import PROGRAM


def main() -> None:
    # Python ignores these, and the command would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(PROGRAM, ["sprat", *sys.argv[1:]])


if __name__ == "__main__":
    main()
