"""Messages for someone who has the page in front of them, and perhaps no terminal."""

import re

from crossview.runtime.text import printable_lines

#: Advice that names a command or an option, and what to do on the page instead.
_ADVICE = {
    r"Run: crossview gallery check .* --repair": "Use Repair, under Manage.",
    r"run `crossview gallery history --clear`": "clear the history",
    r"use `crossview gallery relabel`": "select the picture on its individual's page",
    r"Replace or remove them, or pass --skip-unreadable\.": "",
    r"(Search results and )?`crossview gallery (list|info)` [a-z ]+\.": "",
    r"with --force": 'with "Switch even if it is no better"',
    r"Say how to train: --method M": "Choose a method.",
    r"In crossview's source folder, run: pip install '\.\[([\w,-]+)\]'": r"The server lacks crossview's \1 extra.",
    r"Run `crossview calibrate` on it, or use": "Use",
    r"(, or [a-z ]+)?: crossview (gallery|calibrate|train) .*": ".",
}


def for_the_page(message: str) -> str:
    """`message` without commands to type."""
    for pattern, advice in _ADVICE.items():
        message = re.sub(pattern, advice, message)
    return printable_lines(message).strip()
