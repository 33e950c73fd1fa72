"""Gives berthctl a terminal."""

import contextlib
import os
import pty
import termios


def on_terminal(ctl, stream, *arguments, lines=24, status=0):
    """Returns the result, and the little that went to `stream`, "stdout" or "stderr"."""
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen:
        termios.tcsetwinsize(theirs, (lines, 120))
        try:
            result = ctl.run(*arguments, status=status, **{stream: theirs})
        finally:
            os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # which is how a terminal ends
            while chunk := screen.read(65536):
                shown += chunk
    return result, shown.decode().replace("\r\n", "\n")
