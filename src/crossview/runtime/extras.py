"""Checking for an extra before the work that needs it."""

import importlib
from collections.abc import Iterable

from crossview.runtime.errors import MissingExtraError
from crossview.runtime.messages import Hint

#: Each extra's modules. The first two extras include the third.
_MODULES = {
    "papers": {"torch": "PyTorch", "matplotlib": "Matplotlib"},
    "pretrained": {"torch": "PyTorch", "transformers": "transformers"},
    "torch": {"torch": "PyTorch"},
    "video": {"av": "PyAV"},
}


def _can_import(module: str) -> bool:
    try:
        importlib.import_module(module)
    except ModuleNotFoundError:
        return False
    return True


def has_extra(extra: str) -> bool:
    return all(map(_can_import, _MODULES[extra]))


def check_extras(extras: Iterable[str], subject: str, *alternatives: Hint | None) -> None:
    """Refuse what needs a missing extra. `subject` begins the message, and "" among the `extras` needs nothing."""
    needed = set(extras)
    for extra, modules in _MODULES.items():
        if extra in needed and not has_extra(extra):
            cause = f"{subject} needs {' and '.join(modules.values())}, from crossview's extra {extra!r}."
            raise MissingExtraError(cause, *alternatives, Hint("To install the extra", extra=extra))
