"""Starts the wheel's `miai` command. It lies outside the package, whose import would load NumPy and libmiai."""

import os
import signal
import sys


def main() -> None:
    command = os.path.join(os.path.dirname(os.path.abspath(__file__)), "miai", "bin", "miai")
    # Python ignores these two, which the command and the programs that it starts would inherit.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(command, [command, *sys.argv[1:]])
