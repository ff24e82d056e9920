"""A trained model: embed, calibrate, save, load and export."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from crossview.data.dataset import Dataset
from crossview.data.images import ImageLike, as_sequence
from crossview.data.labels import codes, thin_out, view_codes
from crossview.data.reading import read_dataset
from crossview.data.survey import Survey, survey
from crossview.features.base import Vectors
from crossview.matching.calibration import Calibration
from crossview.model import storage
from crossview.model.boxes import crop_boxes
from crossview.model.encoder import Encoder
from crossview.runtime.errors import InputError
from crossview.runtime.files import StrPath, atomic_path
from crossview.runtime.outputs import check_outputs
from crossview.runtime.progress import counted, log, task
from crossview.runtime.resources import batches

_MAX_CALIBRATION_IMAGES = 4000
_MIN_CALIBRATION_IDENTITIES = 3
_HASH_BYTES = 16


@dataclass(frozen=True)
class Accuracy:
    """Cross-validated: each held-out image looked for among the others of its fold."""

    rank1: float
    mean_ap: float
    folds: int
    #: Per fold. Rank-1 falls as a gallery grows past this.
    identities: int
    images: int

    def __str__(self) -> str:
        return (
            f"rank-1 {self.rank1:.1%}, mAP {self.mean_ap:.1%} among {self.identities} unseen identities "
            f"({self.images} images), over {counted(self.folds, 'fold')}"
        )


@dataclass(eq=False)
class Model:
    """Maps an image to one float32 vector. Squared Euclidean distance between vectors is the score."""

    method: str
    encoder: Encoder = field(repr=False)
    dimensions: int
    seed: int
    training_hashes: frozenset[str] = field(repr=False)
    #: Both are None if there were too few identities to cross-validate.
    accuracy: Accuracy | None = None
    calibration: Calibration | None = field(default=None, repr=False)

    @property
    def weights(self) -> dict[str, float]:
        """What each part's squared distance is multiplied by. They sum to one."""
        return {branch.name: branch.weight or 1.0 for branch in self.encoder.branches}

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two models that compute the same embeddings, whatever their calibration."""
        return storage.fingerprint(*storage.pack(self.encoder))

    def embed(self, images: ImageLike | Iterable[ImageLike]) -> Vectors:
        """Paths, PIL images or uint8 RGB arrays to (n, dimensions)."""
        return np.concatenate([np.empty((0, self.dimensions), np.float32), *self.embed_batches(as_sequence(images))])

    def embed_batches(self, images: Sequence[ImageLike]) -> Iterator[Vectors]:
        """The same a few hundred at a time, for more images than memory holds."""
        with task("Embedding", len(images)) as advance:
            for part in batches(len(images)):
                yield self.encoder(images[part])
                advance(part.stop - part.start)

    def embed_boxes(self, frame: ImageLike, boxes: ArrayLike, *, channels: str) -> Vectors:
        """One vector per (left, top, right, bottom) box. `channels` is "rgb", or "bgr" for OpenCV's frames."""
        return self.embed(crop_boxes(frame, boxes, channels))

    def unseen(self, images: Survey, skip_trained: bool = False) -> np.ndarray:
        """A mask of the images that did not train this model. The others are an error, unless skipped."""
        trained = np.isin(images.hashes, list(self.training_hashes))
        if trained.any():
            example = images.dataset.paths[trained][0]
            found = f"{trained.sum():,} of the {len(trained):,} images trained this model, such as {example}"
            if trained.all() or not skip_trained:
                fix = (
                    "Use other individuals, or `crossview benchmark`"
                    if trained.all()
                    else "Remove them, or pass --skip-trained"
                )
                raise InputError(f"{found}. Figures from training images would flatter it. {fix}.")
            log.warning("%s. They are left out.", found)
        return ~trained

    def calibrate(
        self, data: StrPath | Dataset, *, skip_unreadable: bool = False, skip_trained: bool = False
    ) -> Calibration:
        """Replace the calibration with one from labelled images, say of new cameras. Embeddings do not change."""
        images = survey(read_dataset(data), skip_unreadable)
        dataset = images.dataset.subset(self.unseen(images, skip_trained) & (images.dataset.identities != ""))
        if len(dataset.identity_names) < _MIN_CALIBRATION_IDENTITIES:
            raise InputError(
                f"Calibration needs at least {_MIN_CALIBRATION_IDENTITIES} identities, and 30 or more to be steady."
            )
        people = codes(dataset.identities)
        rows = thin_out(
            people, view_codes(people, dataset.cameras), _MAX_CALIBRATION_IMAGES, np.random.default_rng(self.seed)
        )
        self.calibration = Calibration.fit([(self.embed(dataset.paths[rows]), people[rows])])
        return self.calibration

    def describe(self) -> dict[str, Any]:
        """What the model file and an exported graph say about the model."""
        return {
            "method": self.method,
            "dimensions": self.dimensions,
            "seed": self.seed,
            "fingerprint": self.fingerprint,
            "accuracy": self.accuracy and asdict(self.accuracy),
            "calibration": self.calibration and asdict(self.calibration),
        }

    def to_bytes(self) -> bytes:
        """The content of the model file."""
        tensors, branches = storage.pack(self.encoder)
        hashes = np.frombuffer(bytes.fromhex("".join(sorted(self.training_hashes))), np.uint8)
        return storage.to_bytes(
            self.describe() | {"branches": branches}, tensors | {"training_hashes": hashes.reshape(-1, _HASH_BYTES)}
        )

    def save(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write the model file. It replaces an earlier model; any other file needs `overwrite`."""
        check_outputs([(path, storage.MODEL_FILE)], overwrite=overwrite)
        with atomic_path(path) as temporary:
            temporary.write_bytes(self.to_bytes())

    def export(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write one ONNX graph from uint8 RGB crops (N, H, W, 3) to embeddings."""
        from crossview.model.export import export_onnx

        export_onnx(self.encoder, self.describe(), path, overwrite)


def load(path: StrPath) -> Model:
    """Open a model file. Nothing in it is executed."""
    document, tensors = storage.read(path)
    try:
        hashes = frozenset(row.tobytes().hex() for row in tensors.pop("training_hashes"))
        if storage.fingerprint(tensors, document["branches"]) != document["fingerprint"]:
            raise ValueError("its contents do not match their checksum")
        model = Model(
            document["method"],
            storage.unpack(document["branches"], tensors),
            document["dimensions"],
            document["seed"],
            hashes,
            document["accuracy"] and Accuracy(**document["accuracy"]),
            document["calibration"] and Calibration(**document["calibration"]),
        )
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error}). Copy it again, or train again.") from error
    model.fingerprint = document["fingerprint"]
    return model
