"""Users' text made safe to show."""

import shlex
import subprocess
import sys
import unicodedata

#: Controls, formatting marks such as right-to-left override, line breaks, and bytes that were not UTF-8.
_UNSAFE = frozenset(["Cc", "Cf", "Zl", "Zp", "Cs"])


def printable(text: str) -> str:
    """One line, with the characters that could steer a terminal written as escapes."""
    if text.isprintable():
        return text
    return "".join(ascii(mark)[1:-1] if unicodedata.category(mark) in _UNSAFE else mark for mark in text)


def printable_lines(text: str) -> str:
    """The same for a message of several lines."""
    return "\n".join(map(printable, text.split("\n")))


def as_typed(*arguments: object) -> str:
    """A crossview command with these arguments, quoted so that it can be pasted into a shell."""
    words = ["crossview", *map(str, arguments)]
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)
