"""A person network in 8-bit arithmetic, by ONNX Runtime's static quantisation."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import onnx

from crossview.data.pictures.images import resize
from crossview.data.synthetic import draw_strangers
from crossview.networks.inspection import needed_nodes
from crossview.networks.session import INPUT, PooledGraph, onnx_runtime

_OPERATORS = ["Conv", "Relu", "Add", "Mul", "GlobalAveragePool"]
_CALIBRATION_IMAGES = 32


def _pool_before_relu(model: onnx.ModelProto) -> None:
    """The order changes no value. With the pooling last, ONNX Runtime would run it in 8 bits, ten times as slowly."""
    pool = next(node for node in model.graph.node if node.op_type == "MaxPool")
    relu = next(node for node in model.graph.node if node.output == pool.input)
    pool.op_type, relu.op_type = relu.op_type, pool.op_type
    relu.attribute.extend(pool.attribute)
    del pool.attribute[:]


def _average_by_convolution(model: onnx.ModelProto) -> None:
    """In 8 bits, a depthwise convolution is several times as fast as average pooling."""
    tensors = {one.name: one for one in onnx.shape_inference.infer_shapes(model).graph.value_info}
    for node in model.graph.node:
        if node.op_type == "AveragePool":
            channels = tensors[node.input[0]].type.tensor_type.shape.dim[1].dim_value
            window = {one.name: one.ints for one in node.attribute if one.name in ("kernel_shape", "strides")}
            weights = np.ones((channels, 1, *window["kernel_shape"]), np.float32)
            name = f"{node.output[0]}.weights"
            model.graph.initializer.append(onnx.numpy_helper.from_array(weights / weights[0].size, name))
            node.CopyFrom(onnx.helper.make_node("Conv", [*node.input, name], node.output, group=channels, **window))


def _fold_into_normalisations(model: onnx.ModelProto) -> None:
    """An instance normalisation takes over the scale and shift after it, which saves two passes over its map."""
    nodes, constants = model.graph.node, {tensor.name: tensor for tensor in model.graph.initializer}
    readers = {node.input[0]: node for node in nodes}
    for norm in [node for node in nodes if node.op_type == "InstanceNormalization"]:
        if (scale := readers[norm.output[0]]).op_type == "Mul":
            shift = readers[scale.output[0]]
            for position, node in enumerate((scale, shift), 1):  # its own are ones and zeros
                del constants[node.input[1]].dims[:]
                constants[node.input[1]].dims.extend(constants[norm.input[position]].dims)
                norm.input[position] = node.input[1]
                nodes.remove(node)
            norm.output[0] = shift.output[0]
    for name in constants.keys() - {name for node in nodes for name in node.input}:
        model.graph.initializer.remove(constants[name])


def _left_in_float(model: onnx.ModelProto) -> list[str]:
    """The layers up to the first pooling, which are faster in float32, and those on 1x1 maps, which round badly."""
    nodes = model.graph.node
    stem = needed_nodes(model.graph, [next(node.output[0] for node in nodes if node.op_type == "MaxPool")])
    tensors = onnx.shape_inference.infer_shapes(model).graph.value_info
    sides = {one.name: [side.dim_value for side in one.type.tensor_type.shape.dim[2:]] for one in tensors}
    pooled = {name for name in sides if sides[name] == [1, 1]} | {tensor.name for tensor in model.graph.initializer}
    for node in nodes:  # shapes are not inferred past a computed one
        if pooled.issuperset(node.input):
            pooled.update(node.output)
    return [node.name for node in stem] + [node.name for node in nodes if node.output[0] in pooled]


def quantised(graph: PooledGraph) -> PooledGraph:
    """The range of each tensor is measured on drawn people, so the result depends on no one's pictures."""
    runtime = onnx_runtime()
    from onnxruntime import quantization

    inputs = ({INPUT: resize(image, graph.size)[None]} for image in draw_strangers(_CALIBRATION_IMAGES))
    with TemporaryDirectory() as folder:
        # The basic optimisations fold each bias into its convolution, where the quantiser expects it.
        options, file = runtime.SessionOptions(), Path(folder, "network.onnx")
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(file)
        runtime.InferenceSession(graph.content, options, providers=["CPUExecutionProvider"])
        model = onnx.load(file)
        _fold_into_normalisations(model)
        _pool_before_relu(model)
        _average_by_convolution(model)
        for node in model.graph.node:
            node.name = node.output[0]
        onnx.helper.set_model_props(model, {"onnx.quant.pre_process": "onnxruntime.quant"})
        quantization.quantize_static(
            model,
            file,
            SimpleNamespace(get_next=lambda: next(inputs, None)),
            op_types_to_quantize=_OPERATORS,
            nodes_to_exclude=_left_in_float(model),
            per_channel=True,
            reduce_range=True,  # 7-bit weights: processors without VNNI would overflow on 8, and give other vectors
            activation_type=quantization.QuantType.QUInt8,
        )
        return replace(graph, content=file.read_bytes())
