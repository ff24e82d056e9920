"""A trained model: embed, calibrate, save, load and export."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossview.data.dataset import Dataset
from crossview.data.labels import codes, thin_out, view_codes
from crossview.data.pictures.images import ImageLike, as_sequence
from crossview.data.pictures.survey import survey
from crossview.data.pictures.table import Pictures
from crossview.data.reading import read_truth
from crossview.features.base import Vectors
from crossview.marks.tuning import UNTUNED, Tuning
from crossview.matching.calibration import Calibration
from crossview.model import storage
from crossview.model.accuracy import Accuracy, LearntFrom
from crossview.model.batch import embed_pictures
from crossview.model.boxes import crop_boxes
from crossview.model.encoder import Encoder
from crossview.runtime.errors import InputError
from crossview.runtime.files import StrPath, atomic_path
from crossview.runtime.messages import Hint
from crossview.runtime.outputs import check_outputs
from crossview.runtime.progress import log, task
from crossview.runtime.registry import PRESETS, READY_MODELS
from crossview.runtime.resources import batches

_MAX_CALIBRATION_IMAGES = 4000
_MIN_CALIBRATION_IDENTITIES = 3
_HASH_BYTES = 16


@dataclass(eq=False)
class Model:
    """Maps an image to one float32 vector. The squared Euclidean distance between vectors ranks the matches.

    Get one from `train` or `load`.

    >>> model.embed(["unseen/person_0100/cam_1/0.png"]).shape == (1, model.dimensions)
    True
    >>> model.save("doors.model")
    """

    method: str
    encoder: Encoder = field(repr=False)
    dimensions: int
    seed: int
    #: The content hashes of the images that trained it, by which `evaluate` refuses them.
    training_hashes: frozenset[str] = field(repr=False)
    #: Both are None if there were too few identities to cross-validate.
    accuracy: Accuracy | None = None
    calibration: Calibration | None = field(default=None, repr=False)
    #: None for a ready model, and for one of format 1.
    learnt_from: LearntFrom | None = None
    #: How any marks are compared and weighed. Like the calibration, it is no part of the fingerprint.
    marks_tuning: Tuning = field(default=UNTUNED, repr=False)

    @property
    def weights(self) -> dict[str, float]:
        """What each branch's squared distance is multiplied by. They sum to one."""
        return {branch.name: branch.weight for branch in self.encoder.branches}

    @cached_property
    def fingerprint(self) -> str:
        """The model's identity, which ties a gallery to it. Saving, loading and recalibrating never change it."""
        return storage.fingerprint(self.encoder)

    def embed(self, images: ImageLike | Iterable[ImageLike]) -> Vectors:
        """Paths, open files, PIL images or uint8 RGB arrays (height, width, 3) to (n_images, dimensions)."""
        return np.concatenate([np.empty((0, self.dimensions), np.float32), *self.embed_batches(as_sequence(images))])

    def embed_batches(self, images: Sequence[ImageLike]) -> Iterator[Vectors]:
        """The same a few hundred rows at a time, for more images than memory holds."""
        with task("Embedding", len(images)) as advance:
            for part in batches(len(images)):
                yield self.encoder(images[part])
                advance(part.stop - part.start)

    def embed_boxes(self, frame: ImageLike, boxes: ArrayLike, *, channels: str) -> Vectors:
        """(n_boxes, dimensions) for `boxes` (n_boxes, 4) of left, top, right and bottom, in pixels.

        `channels` is "rgb", or "bgr" for OpenCV's frames.
        """
        return self.embed(crop_boxes(frame, boxes, channels))

    def unseen(self, images: Pictures, skip_trained: bool = False) -> NDArray[np.bool_]:
        """(n_images,) True for those that did not train this model. The others are an error, unless skipped."""
        trained = np.isin(images.hashes, list(self.training_hashes))
        if trained.any():
            example = images.dataset.paths[trained][0]
            found = f"{trained.sum():,} of the {len(trained):,} images trained this model, such as {example}"
            if trained.all() or not skip_trained:
                fix = (
                    ("Use other individuals.", Hint("To train and test on parts of these", "benchmark", ("DATA",)))
                    if trained.all()
                    else ("Remove them.", Hint("To leave them out", option="--skip-trained"))
                )
                raise InputError(f"{found}. Figures from training images would flatter it.", *fix)
            log.warning("%s. They are left out.", found)
        return ~trained

    def calibrate(
        self, data: StrPath | Dataset, *, skip_unreadable: bool = False, skip_trained: bool = False
    ) -> Calibration:
        """Replace the calibration with one from labelled images, say of new cameras. Embeddings do not change."""
        from crossview.data.pictures.copies import without_conflicts
        from crossview.matching.calibrating import calibrate
        from crossview.matching.tracks import Sightings

        dataset = read_truth(data)
        images = survey(dataset.subset(dataset.identities != ""), skip_unreadable)
        images = images.subset(self.unseen(images, skip_trained) & without_conflicts(images))
        if len(images.dataset.identity_names) < _MIN_CALIBRATION_IDENTITIES:
            raise InputError(
                f"Calibration needs at least {_MIN_CALIBRATION_IDENTITIES} identities, and 30 or more to be steady."
            )
        people = codes(images.dataset.identities)
        views = view_codes(people, images.dataset.cameras)
        rows = thin_out(people, views, _MAX_CALIBRATION_IMAGES, np.random.default_rng(self.seed))
        chosen = images.subset(rows)
        labels = chosen.dataset.identities, chosen.dataset.cameras, chosen.dataset.tracks
        embedded = embed_pictures(self, chosen.dataset, chosen.images)
        self.calibration = calibrate([Sightings.of(embedded.vectors, *labels, embedded.facts)])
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
            "learnt_from": self.learnt_from and asdict(self.learnt_from),
        }

    def to_bytes(self) -> bytes:
        """The content of the model file."""
        hashes = np.frombuffer(bytes.fromhex("".join(sorted(self.training_hashes))), np.uint8)
        description, tensors = self.describe(), dict[str, Any](training_hashes=hashes.reshape(-1, _HASH_BYTES))
        if self.encoder.has_marks:
            description["marks_weight"] = self.marks_tuning.weight
        if self.marks_tuning.discriminant is not None:
            tensors["marks_discriminant"] = self.marks_tuning.discriminant
        return storage.to_bytes(self.encoder, description, tensors)

    @classmethod
    def from_bytes(cls, content: bytes, source: str = "The model") -> Self:
        """The reverse of `to_bytes`. `source` names the model in errors."""
        encoder, document, tensors = storage.from_bytes(content, source)
        try:
            model = cls(
                document["method"],
                encoder,
                document["dimensions"],
                document["seed"],
                frozenset(row.tobytes().hex() for row in tensors["training_hashes"]),
                document["accuracy"] and Accuracy(**document["accuracy"]),
                document["calibration"] and Calibration.from_json(document["calibration"]),
                LearntFrom(**counts) if (counts := document.get("learnt_from")) else None,
                Tuning(document.get("marks_weight", UNTUNED.weight), tensors.get("marks_discriminant")),
            )
        except (KeyError, TypeError) as error:
            raise InputError(f"{source} is damaged ({error}). Copy it again, or train again.") from error
        model.fingerprint = document["fingerprint"]
        return model

    def save(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write the model file. It replaces an earlier model; any other file needs `overwrite`."""
        check_outputs([(path, storage.MODEL_FILE)], overwrite=overwrite)
        with atomic_path(path) as temporary:
            temporary.write_bytes(self.to_bytes())

    def export(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write one ONNX graph from uint8 RGB crops (N, H, W, 3) to embeddings (N, dimensions)."""
        from crossview.model.export import export_onnx

        export_onnx(self.encoder, self.describe(), path, overwrite)


def is_ready_name(name: StrPath) -> bool:
    """Whether `load` takes this for a ready model. A file of the same name comes first."""
    return str(name).lower() in READY_MODELS and not Path(name).is_file()


def _ready_model(name: str) -> Model:
    from crossview.model.ready import ready_calibration, ready_extractor, untrained_encoder

    extractor = ready_extractor(name)
    encoder = untrained_encoder(extractor)
    dimensions = encoder.from_features({extractor: np.ones((1, extractor.length), np.float32)}).shape[1]
    return Model(name, encoder, dimensions, 0, frozenset(), None, ready_calibration(name))


def as_model(model: Model | StrPath) -> Model:
    return model if isinstance(model, Model) else load(model)


def load(path: StrPath) -> Model:
    """Open a model file of any released format, or a ready model: "person", "person-fast" or "animal".

    A ready model's network is downloaded once. No code in a file is run.

    >>> model.save("doors.model")
    >>> crossview.load("doors.model").fingerprint == model.fingerprint
    True
    """
    if is_ready_name(path):
        return _ready_model(str(path).lower())
    if not Path(path).is_file():
        if (name := str(path).lower()) in PRESETS:
            raise InputError(
                f"{name} is a method.", Hint("To make a model", "train", ("DATA", "--method", name), "--out MODEL")
            )
        raise InputError(
            f"There is no model file {path}. Use a ready model ({', '.join(READY_MODELS)}).",
            Hint("To make your own", "train", ("DATA",), "--out MODEL"),
        )
    if not storage.MODEL_FILE.recognises(Path(path)):  # before a video given by mistake is read whole
        raise InputError(f"{path} is not a crossview model, or is cut short or damaged. Copy it again, or train again.")
    return Model.from_bytes(Path(path).read_bytes(), str(path))
