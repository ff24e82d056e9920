"""A network that looks at each crop twice, which takes twice the time and averages out the accidents of framing."""

import numpy as np

from crossview.data.pictures.images import Size
from crossview.features.network import NetworkExtractor
from crossview.networks.session import INPUT, OUTPUT, PooledGraph
from crossview.runtime.onnx_graph import Graph, Value

#: The second view's margin on each side, as shares of the height and the width.
_MARGINS = (1 / 64, 1 / 7)


def second_view(images: Value, size: Size) -> Value:
    """uint8 `images` (n, *size, 3) mirrored, and shrunk to leave a margin that repeats their edges."""
    rows, columns = (
        np.pad(np.arange(side), round(side * share), "edge") for side, share in zip(size, _MARGINS, strict=True)
    )
    padded = images.apply("Gather", rows, axis=1).apply("Gather", columns[::-1], axis=2).cast(np.float32)
    return padded.apply("Resize", "", "", size, axes=[1, 2], mode="linear").apply("Round").cast(np.uint8)


def with_two_views(network: NetworkExtractor) -> NetworkExtractor:
    """The mean of the network's features for a crop and for its `second_view`, as one graph."""
    graph = Graph("two views", "crossview/views/")
    images = graph.input(INPUT, np.uint8, ["batch", *network.size, 3])
    both = network.to_onnx(images.apply("Concat", second_view(images, network.size), axis=0))
    mean = both.apply("Reshape", [2, -1, network.length]).apply("ReduceMean", [0], keepdims=0)
    graph.output(OUTPUT, mean, ["batch", network.length])
    pooled = PooledGraph(graph.model().SerializeToString(), network.size, network.lengths, network.batch)
    return NetworkExtractor.of(pooled, f"{network.source}-two-views")
