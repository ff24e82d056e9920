"""The model file: safetensors, with one JSON document in its metadata. See docs/formats.md."""

import hashlib
import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import load, save

from crossview.model.encoder import Branch, Encoder
from crossview.runtime.errors import InputError
from crossview.runtime.outputs import Kind
from crossview.steps.state import Tensors, UnknownStepError, from_state, to_state

FORMAT_VERSION = 2
_METADATA_KEY = "crossview"
#: A file cannot hold its own hash, so it is hashed with this placeholder where the checksum goes.
_BLANK_CHECKSUM = "0" * 64
_HEADER_START = 8  # a safetensors file begins with its JSON header's length, in this many bytes
_REPAIR = "Copy it again, or train again."


def _is_model(file: Path) -> bool:
    try:
        with safe_open(file, "numpy") as stored:
            return _METADATA_KEY in (stored.metadata() or {})
    except SafetensorError:
        return False


MODEL_FILE = Kind("model", _is_model)


def fingerprint(encoder: Encoder) -> str:
    """The model's identity: a hash of its steps, branch weights and tensors.

    Names of branches, folders and the calibration are left out, so a recalibrated model still fits its galleries.
    It is not the file's checksum, which covers everything.
    """
    tensors: Tensors = {}
    branches = [[branch.weight, to_state(branch.steps, tensors, essential=True)] for branch in encoder.branches]
    digest = hashlib.sha256(json.dumps(branches, sort_keys=True).encode())
    for array in tensors.values():
        digest.update(f"{array.dtype} {array.shape}".encode())
        digest.update(array.reshape(-1).data)
    return digest.hexdigest()


def to_bytes(encoder: Encoder, description: dict[str, Any], extra: Tensors) -> bytes:
    """A model file's content. `description` (JSON) and `extra` (tensors) hold all that is not the encoder."""
    tensors: Tensors = {}
    branches = [
        {"name": branch.name, "weight": branch.weight, "steps": to_state(branch.steps, tensors)}
        for branch in encoder.branches
    ]
    document = {"checksum": _BLANK_CHECKSUM, "format_version": FORMAT_VERSION, **description, "branches": branches}
    content = save(tensors | extra, {_METADATA_KEY: json.dumps(document, allow_nan=False)})
    return content.replace(_BLANK_CHECKSUM.encode(), hashlib.sha256(content).hexdigest().encode(), 1)


def _matches_checksum(content: bytes, checksum: str) -> bool:
    start, view = content.find(checksum.encode()), memoryview(content)
    digest = hashlib.sha256(view[:start])
    digest.update(_BLANK_CHECKSUM.encode())
    digest.update(view[start + len(_BLANK_CHECKSUM) :])
    return digest.hexdigest() == checksum


def _document(content: bytes) -> dict[str, Any]:
    header = content[_HEADER_START : _HEADER_START + int.from_bytes(content[:_HEADER_START], "little")]
    return json.loads(json.loads(header)["__metadata__"][_METADATA_KEY])


def from_bytes(content: bytes, source: str) -> tuple[Encoder, dict[str, Any], Tensors]:
    """The encoder, the document and all tensors of a file of any released format. `source` names it in errors."""
    try:
        document, tensors = _document(content), load(content)
        newer = (version := document["format_version"]) > FORMAT_VERSION
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{source} is not a crossview model, or is cut short or damaged. {_REPAIR}") from error
    if newer:
        raise InputError(
            f"{source} has format version {version}. Upgrade crossview to open it. "
            "If there is no newer one, the file is damaged."
        )
    try:
        if version == 1:  # it has no checksum, so `read_encoder` verifies its fingerprint
            from crossview.model.format_1 import read_encoder

            return read_encoder(document, tensors), document, tensors
        if not _matches_checksum(content, document["checksum"]):
            raise ValueError("its contents do not match their checksum")
        branches = [
            Branch(one["name"], from_state(one["steps"], tensors), one["weight"]) for one in document["branches"]
        ]
    except UnknownStepError as error:
        raise InputError(f"Cannot open {source}: {error}. Upgrade crossview.") from error
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise InputError(f"{source} is damaged ({error}). {_REPAIR}") from error
    return Encoder(tuple(branches)), document, tensors
