"""A model as one ONNX graph, from uint8 crops of any size to embeddings."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

from crossview.model.encoder import Encoder
from crossview.runtime.errors import InputError, require
from crossview.runtime.files import StrPath, atomic_path
from crossview.runtime.outputs import Kind, check_outputs

_OPSET = 18
_EXPORTABLE_FEATURES = ("pixels", "backbone")


def _is_exported(file: Path) -> bool:
    onnx = require("onnx", "onnx")
    from google.protobuf.message import DecodeError

    try:
        graph = onnx.load(file, format="protobuf", load_external_data=False)
    except DecodeError:
        return False
    return {entry.key for entry in graph.metadata_props} >= {"fingerprint", "calibration"}


ONNX_FILE = Kind("ONNX graph", _is_exported)


def _refuse_unexportable(encoder: Encoder, method: str) -> None:
    sources = [part.source for branch in encoder.branches for part in branch.inputs]
    blockers = {source.extractor.name for source in sources} - set(_EXPORTABLE_FEATURES)
    blockers |= {
        name for source in sources if source.hybrid for name in source.hybrid.descriptors if "gaussians" not in name
    }
    if blockers:
        raise InputError(
            f"A {method} model cannot be exported: there is no ONNX form of {' and '.join(sorted(blockers))}. "
            "Train with --method hybrid, or dinov2+xqda, which can."
        )


def export_onnx(encoder: Encoder, description: dict[str, Any], path: StrPath, overwrite: bool = False) -> None:
    _refuse_unexportable(encoder, description["method"])
    check_outputs([(path, ONNX_FILE)], overwrite=overwrite)
    onnx = require("onnx", "onnx")
    require("onnxscript", "onnx")
    import torch

    from crossview.model.graph import EncoderGraph

    axes = {axis: torch.export.Dim(name, min=1) for axis, name in enumerate(("N", "H", "W"))}
    quiet = logging.getLogger("torch.onnx")
    level = quiet.level
    quiet.setLevel(logging.ERROR)  # it warns of every optional package that is absent
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                EncoderGraph(encoder).eval(),
                (torch.zeros(3, 101, 59, 3, dtype=torch.uint8),),
                input_names=["images"],
                output_names=["embeddings"],
                dynamic_shapes=(axes,),
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
    finally:
        quiet.setLevel(level)
    assert program is not None
    graph = program.model_proto
    for item in (graph.graph, *graph.graph.node, *graph.graph.value_info, *graph.graph.input, *graph.graph.output):
        del item.metadata_props[:]  # stack traces, with this machine's paths
    onnx.helper.set_model_props(
        graph, {name: value if isinstance(value, str) else json.dumps(value) for name, value in description.items()}
    )
    with atomic_path(path) as temporary:
        temporary.write_bytes(graph.SerializeToString())
