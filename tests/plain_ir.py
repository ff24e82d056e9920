"""OpenVINO IR read the plain way, a layer at a time in PyTorch, and a writer of small IR files."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import torch
from torch.nn import functional

DTYPES = {"f16": np.float16, "f32": np.float32, "i32": np.int32, "i64": np.int64}


def numbers(text):
    return [int(number) for number in text.split(",") if number]


def run_layer(kind, data, inputs):
    x, y = [*inputs, None][:2]
    window = {"stride": numbers(data.get("strides", "")), "padding": numbers(data.get("pads_begin", ""))}
    match kind:
        case "Convert" | "Result":
            return x.float()
        case "Add" | "Subtract" | "Multiply":
            return {"Add": torch.add, "Subtract": torch.sub, "Multiply": torch.mul}[kind](x, y)
        case "ReLU" | "Sigmoid":
            return getattr(torch, kind.lower())(x)
        case "PReLU":
            return functional.prelu(x, y.flatten())
        case "Convolution":
            return functional.conv2d(x, y, dilation=numbers(data["dilations"]), **window)
        case "GroupConvolution":
            return functional.conv2d(x, y.flatten(0, 1), dilation=numbers(data["dilations"]), groups=len(y), **window)
        case "MaxPool":
            return functional.max_pool2d(x, numbers(data["kernel"]), **window)
        case "AvgPool":
            padded = data["exclude-pad"] == "false"
            return functional.avg_pool2d(x, numbers(data["kernel"]), count_include_pad=padded, **window)
        case "ReduceMean":
            return x.mean(y.tolist(), keepdim=data["keep_dims"] == "true")
        case "MVN":
            variance, mean = torch.var_mean(x, y.tolist(), correction=0, keepdim=True)
            return (x - mean) / (variance + float(data["eps"])).sqrt()
        case "Reshape":
            return x.reshape([side or x.shape[axis] for axis, side in enumerate(y.tolist())])
        case "ShapeOf":
            return torch.tensor(x.shape)
        case "Gather":
            return x.index_select(inputs[2].item(), y)
        case "Concat":
            return torch.cat(inputs, int(data["axis"]))
        case "MatMul":
            return x @ (y.T if data["transpose_b"] == "true" else y)
    raise AssertionError(kind)


def run_ir(xml, weights, image):
    """The output of every layer in the file's order, as (kind, tensor), for one image (1, 3, height, width)."""
    root, blob, outputs = ElementTree.parse(xml).getroot(), Path(weights).read_bytes(), {}
    edges = {(edge.get("to-layer"), edge.get("to-port")): edge.get("from-layer") for edge in root.find("edges")}
    for layer in root.find("layers"):
        kind, data = layer.get("type"), {} if layer.find("data") is None else layer.find("data").attrib
        if kind == "Parameter":
            value = torch.tensor(image)
        elif kind == "Const":
            content = blob[int(data["offset"]) : int(data["offset"]) + int(data["size"])]
            value = torch.tensor(np.frombuffer(content, DTYPES[data["element_type"]]).reshape(numbers(data["shape"])))
        else:
            sources = [edges[layer.get("id"), port.get("id")] for port in layer.find("input")]
            value = run_layer(kind, data, [outputs[source][1] for source in sources])
        outputs[layer.get("id")] = kind, value
    return list(outputs.values())


class Writer:
    """Builds an IR. A layer is known by its number, and its shape comes from running it."""

    def __init__(self):
        self.root, self.blob, self.values = ElementTree.Element("net", name="small", version="11"), b"", []
        self.layers, self.edges = (ElementTree.SubElement(self.root, tag) for tag in ("layers", "edges"))

    def add(self, kind, *inputs, value=None, **data):
        sources = [given if isinstance(given, int) else self.constant(given) for given in inputs]
        number = str(len(self.values))
        layer = ElementTree.SubElement(self.layers, "layer", id=number, type=kind)
        ElementTree.SubElement(layer, "data", data)
        ports = ElementTree.SubElement(layer, "input")
        for position, source in enumerate(sources):
            port = ElementTree.SubElement(ports, "port", id=str(position))
            for side in self.values[source].shape:
                ElementTree.SubElement(port, "dim").text = str(side)
            edge = {"from-layer": str(source), "to-layer": number, "to-port": str(position)}
            self.edges.insert(0, ElementTree.Element("edge", edge))  # so that their order says nothing
        self.values.append(run_layer(kind, data, [self.values[at] for at in sources]) if value is None else value)
        return int(number)

    def constant(self, values):
        array = np.asarray(values)
        kind = "f16" if array.dtype.kind == "f" else "i64"
        array = array.astype(DTYPES[kind])
        place = {"offset": str(len(self.blob)), "size": str(array.nbytes), "shape": ",".join(map(str, array.shape))}
        self.blob += array.tobytes()
        number = self.add("Const", value=torch.tensor(array), element_type=kind, **place)
        return self.add("Convert", number, destination_type="f32") if kind == "f16" else number


def write_small_ir(folder, name="small"):
    """A network for 32x16 images with every kind of layer that Intel's have. Returns its two files."""
    ir, random = Writer(), np.random.default_rng(0).standard_normal
    window = {"strides": "2, 2", "pads_begin": "1, 1", "pads_end": "1, 1", "dilations": "1, 1"}
    normalise = {"eps": "1e-5", "normalize_variance": "true", "eps_mode": "INSIDE_SQRT"}
    x = ir.add("Parameter", value=torch.rand(1, 3, 32, 16), shape="1,3,32,16", element_type="f32")
    x = ir.add("Subtract", ir.add("Gather", x, [2, 1, 0], [1]), 100 * random((1, 3, 1, 1)))
    x = ir.add("MVN", ir.add("Convolution", x, random((8, 3, 3, 3)), **window), [2, 3], **normalise)
    x = ir.add("MaxPool", ir.add("ReLU", x), kernel="3, 3", **window)
    x = ir.add("GroupConvolution", x, random((4, 3, 2, 3, 3)), **(window | {"strides": "1, 1"}))
    mean = ir.add("ReduceMean", x, [2, 3], keep_dims="true")
    gate = ir.add("MVN", ir.add("Reshape", mean, [0, 3, -1]), [2], **normalise)
    x = ir.add("Multiply", x, ir.add("Sigmoid", ir.add("Reshape", gate, ir.add("ShapeOf", mean))))
    x = ir.add("AvgPool", ir.add("PReLU", x, random(12)), kernel="3, 3", **window, **{"exclude-pad": "true"})
    x = ir.add("Reshape", ir.add("ReduceMean", x, [-1], keep_dims="false"), [1, 48])
    x = ir.add("Add", ir.add("MatMul", x, random((5, 48)), transpose_b="true"), random((1, 5)))
    batch = ir.add("Gather", ir.add("ShapeOf", x), [0], np.array(0))
    ir.add("Result", ir.add("Reshape", x, ir.add("Concat", batch, [-1], axis="0")))
    xml, weights = folder / f"{name}.xml", folder / f"{name}.bin"
    ElementTree.ElementTree(ir.root).write(xml)
    weights.write_bytes(ir.blob)
    return xml, weights
