"""What crossview makes of some data, and what in it deserves a look."""

from collections import Counter
from typing import Any

import numpy as np

from crossview.data.dataset import Dataset
from crossview.data.reading import read_dataset
from crossview.data.splits import choose_protocol
from crossview.data.survey import look_at
from crossview.runtime.files import StrPath


def inspect(data: StrPath | Dataset, protocol: str | None = None) -> dict[str, Any]:
    """What crossview makes of some data, and what in it deserves a look before training."""
    dataset = read_dataset(data, protocol)
    images = look_at(dataset)
    people, sizes = np.unique(dataset.identities[dataset.identities != ""], return_counts=True)
    owners: dict[str, dict[str, str]] = {}
    for image, identity, path in zip(images.hashes, images.dataset.identities, images.dataset.paths, strict=True):
        owners.setdefault(image, {}).setdefault(identity, str(path))
    return {
        "layout": dataset.layout,
        "images": len(dataset),
        "identities": len(people),
        "cameras": {name: count for name, count in sorted(Counter(dataset.cameras.tolist()).items()) if name},
        "splits": {name: count for name, count in sorted(Counter(dataset.splits.tolist()).items()) if name},
        "distractors": int((dataset.identities == "").sum()),
        "images_per_identity": [int(value) for value in np.percentile(sizes, [0, 50, 100])] if len(sizes) else [],
        "one_image_identities": people[sizes == 1].tolist(),
        "copies": len(images.hashes) - len(owners),
        "copies_under_two_identities": [list(paths.values()) for paths in owners.values() if len(paths) > 1],
        "unreadable": list(images.unreadable),
        "protocol": choose_protocol(dataset, protocol),
    }
