"""Embeddings of files, streamed into a NumPy archive."""

import zipfile
from collections.abc import Iterable

import numpy as np

from crossview.data.dataset import Dataset
from crossview.data.images import UnreadableImageError
from crossview.data.reading import collect_images
from crossview.data.survey import survey
from crossview.model.model import Model
from crossview.runtime.files import StrPath, atomic_path, check_writable


def embed_files(
    model: Model, sources: StrPath | Iterable[StrPath] | Dataset, out: StrPath, *, skip_unreadable: bool = False
) -> int:
    """Write the arrays `paths` and `embeddings` to an .npz file, in flat memory. Returns the number of rows."""
    check_writable(out)
    dataset = collect_images(sources, labels=False)
    # LOMO is as quick as decoding, so checking the images first would be no quicker than finding out.
    if skip_unreadable or any(extractor.name != "lomo" for extractor in model.encoder.extractors):
        dataset = survey(dataset, skip_unreadable).dataset
    header = {"descr": "<f4", "fortran_order": False, "shape": (len(dataset), model.dimensions)}
    try:
        with atomic_path(out) as temporary, zipfile.ZipFile(temporary, "w") as archive:
            with archive.open("paths.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, dataset.paths, allow_pickle=False)
            with archive.open("embeddings.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, header)
                for vectors in model.embed_batches(dataset.paths):  # type: ignore[arg-type]
                    member.write(vectors.astype("<f4", copy=False).tobytes())
    except UnreadableImageError:
        survey(dataset)  # names every one of them
        raise
    return len(dataset)
