"""Intel's person networks as pooled graphs, translated once and then read from the cache."""

import hashlib
from contextlib import suppress
from zipfile import BadZipFile

import numpy as np

from crossview.networks.downloads import PERSON_NETWORKS, cache_folder, network_files
from crossview.networks.preprocessing import INTEL
from crossview.networks.session import PooledGraph
from crossview.runtime.errors import InputError
from crossview.runtime.files import atomic_path
from crossview.runtime.progress import log

#: Raise it when the translation or the pooling changes.
_REVISION = 2
#: Raise it when the quantisation changes.
_INT8_REVISION = 1


def graph_key(network: str, int8: bool = False) -> str:
    """Identifies what the graph computes. It is part of the fingerprint of every model on this network.

    The ranges of an 8-bit graph differ between machines by rounding alone, so those graphs share a key.
    """
    checksums = [file.checksum for file in PERSON_NETWORKS[network]]
    return hashlib.sha256(repr((_REVISION, checksums)).encode()).hexdigest()[:16] + f"-int8-{_INT8_REVISION}" * int8


def person_graph(network: str, int8: bool = False) -> PooledGraph:
    """The pooled graph of "0277" or "0287". The network is downloaded if it is not on this machine."""
    xml, weights = network_files(network)
    cached = cache_folder() / f"{xml.stem}.{graph_key(network, int8)}.npz"
    # The archive's own checksums catch a damaged copy, which is then made again.
    with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), cached.open("rb") as file:
        stored = np.load(file)
        height, width = stored["size"].tolist()
        return PooledGraph(stored["content"].tobytes(), (height, width), tuple(stored["block_lengths"].tolist()))

    from crossview.networks.graphs import pooled_graph
    from crossview.networks.openvino_ir import translate
    from crossview.networks.quantising import quantised

    graph = pooled_graph(translate(xml, weights), INTEL, source=str(xml))
    if int8:
        log.info("Converting the person network to 8 bits. That takes about ten seconds, and happens only once.")
        graph = quantised(graph)
    # A full or read-only disk costs only the cache.
    with suppress(OSError, InputError), atomic_path(cached) as temporary, temporary.open("wb") as out:
        np.savez(
            out, content=np.frombuffer(graph.content, np.uint8), size=graph.size, block_lengths=graph.block_lengths
        )
    return graph
