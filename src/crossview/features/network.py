"""Features from a re-identification network on ONNX Runtime: Intel's person networks, or a user's own."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from crossview.data.pictures.images import Pixels
from crossview.features.base import Extractor, Setup, Vectors
from crossview.networks.session import PooledGraph, Session
from crossview.runtime.errors import InputError
from crossview.runtime.messages import Hint

if TYPE_CHECKING:
    from crossview.runtime.onnx_graph import Value

#: Intel's number for each network, and whether it runs in 8 bits. That is the same on every machine, so that a
#: gallery's vectors stay comparable wherever it is opened.
PERSON_NETWORKS = {"person": ("0277", True), "person-int8": ("0277", True), "person-fast": ("0287", False)}


@dataclass(frozen=True)
class NetworkExtractor(Extractor):
    """The stripes of the network's last two feature maps, a block each, and then its embedding.

    The network itself is a field, so a model file needs no other file.
    """

    name = "network"
    slow = True
    #: Another version of ONNX may write the same network as other bytes, so `source` stands for it.
    incidental = ("graph", "batch")
    #: A hash of the network and its pooling.
    source: str = ""
    #: The bytes of a `PooledGraph`, and its other fields.
    graph: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(0, np.uint8), compare=False, repr=False)
    lengths: tuple[int, ...] = ()
    batch: int = 1

    @classmethod
    def of(cls, pooled: PooledGraph, source: str = "") -> Self:
        source = source or hashlib.sha256(pooled.content).hexdigest()
        return cls(pooled.size, source, np.frombuffer(pooled.content, np.uint8), pooled.block_lengths, pooled.batch)

    @classmethod
    def for_crops(cls, name: str, setup: Setup) -> Self:
        from crossview.networks.person import graph_key, person_graph

        if name in PERSON_NETWORKS:
            return cls.of(person_graph(*PERSON_NETWORKS[name]), graph_key(*PERSON_NETWORKS[name]))
        if setup.backbone is None:
            raise InputError("This method needs a network.", Hint("To say which", option="--backbone FILE.onnx"))
        from crossview.networks.graphs import pooled_graph, read_network

        pooled = pooled_graph(read_network(setup.backbone), setup.preprocessing, setup.input_size, setup.backbone)
        return cls.of(pooled)

    @property
    def block_lengths(self) -> tuple[int, ...]:
        return self.lengths

    @property
    def length(self) -> int:
        return sum(self.lengths)

    @cached_property
    def _session(self) -> Session:
        return Session(PooledGraph(self.graph.tobytes(), self.size, self.lengths, self.batch))

    def __call__(self, images: Pixels) -> Vectors:
        return self._session(images)

    def to_onnx(self, values: "Value") -> "Value":
        import onnx

        return values.graph.include(onnx.load_from_string(self.graph.tobytes()), values.cast(np.uint8))
