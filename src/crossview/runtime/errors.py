"""Errors that a user can fix."""

import importlib
from types import ModuleType


class InputError(ValueError):
    """A mistake in what was given. The message names the file, the cause and the fix."""


class EstimatorError(InputError):
    """An estimator that the user gave could not be fitted."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


def require(module: str, extra: str) -> ModuleType:
    """Import a module that one of crossview's extras provides."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs {error.name}. In crossview's source folder, run: pip install '.[{extra}]'"
        ) from error
