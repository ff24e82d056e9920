"""Steps to JSON and named tensors, and back. Reading builds only the classes that the registry lists."""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossview.runtime import registry
from crossview.runtime.errors import InputError

Tensors = dict[str, NDArray[Any]]


class UnknownStepError(InputError):
    """A step is not in the registry."""


def _stored_classes() -> dict[str, str]:
    return registry.FEATURES | registry.STEPS


def to_state(value: Any, tensors: Tensors, essential: bool = False) -> Any:
    """`value` as JSON, with its arrays moved to `tensors`. With `essential`, incidental fields are left out."""
    if isinstance(value, np.ndarray):
        tensors[key := f"{len(tensors):04}"] = np.require(value, requirements="C")
        return {"tensor": key}
    if is_dataclass(value):
        kind: Any = type(value)
        if _stored_classes().get(getattr(kind, "name", "")) != f"{kind.__module__}:{kind.__qualname__}":
            raise UnknownStepError(f"{kind.__name__} cannot be stored: it is not listed in crossview's registry.")
        names = [field.name for field in fields(value) if not (essential and field.name in kind.incidental)]
        return {
            "step": kind.name,
            "fields": {name: to_state(getattr(value, name), tensors, essential) for name in names},
        }
    if isinstance(value, dict):
        return {"items": {key: to_state(item, tensors, essential) for key, item in value.items()}}
    if isinstance(value, tuple):
        return [to_state(item, tensors, essential) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def from_state(state: Any, tensors: Tensors) -> Any:
    """The reverse of `to_state`. A field that the file lacks takes its default."""
    if isinstance(state, list):
        return tuple(from_state(item, tensors) for item in state)
    if not isinstance(state, dict):
        return state
    if "tensor" in state:
        return tensors[state["tensor"]]
    if "items" in state:
        return {key: from_state(item, tensors) for key, item in state["items"].items()}
    if state["step"] not in _stored_classes():
        raise UnknownStepError(f"it has a step {state['step']!r} that this crossview lacks")
    kind = registry.resolve(_stored_classes()[state["step"]])
    return kind(**{name: from_state(item, tensors) for name, item in state["fields"].items()})
