"""Finding and following individuals: a pretrained detector through transformers, then ByteTrack."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossview.data.images import Pixels, resize
from crossview.features.backbone import pretrained_folder
from crossview.runtime.errors import InputError, require
from crossview.runtime.resources import torch_device
from crossview.video.tracks import UNTRACKED, Boxes

_SHORT_SIDE = 480  # DETR was trained on 480 to 800, and the time grows with the area
_MIN_CONFIDENCE, _SURE = 0.5, 0.9
_LOST_SECONDS = 1.5
#: Pixels that must differ by this many levels for a frame to count as changed.
_CHANGED_SHARE, _CHANGED_LEVELS = 0.001, 20

Detections = tuple[NDArray[np.float64], NDArray[np.float64]]  # corners, confidences

#: The first DETR checkpoints name their ResNet as timm does. These are transformers' own names for it.
_TIMM_NAMES = (
    (r"model\.conv1\.", "model.embedder.embedder.convolution."),
    (r"model\.bn1\.", "model.embedder.embedder.normalization."),
    (r"layer(\d)\.(\d+)\.", lambda found: f"encoder.stages.{int(found[1]) - 1}.layers.{found[2]}."),
    (r"conv(\d)\.", lambda found: f"layer.{int(found[1]) - 1}.convolution."),
    (r"bn(\d)\.", lambda found: f"layer.{int(found[1]) - 1}.normalization."),
    (r"downsample\.0\.", "shortcut.convolution."),
    (r"downsample\.1\.", "shortcut.normalization."),
)


def _load(folder: Path) -> Any:
    from safetensors.torch import load_file
    from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

    from crossview.features.pooling import quiet_transformers

    settings = json.loads((folder / "config.json").read_bytes())
    if settings.get("model_type") != "detr":
        raise InputError(f"The detector must be a DETR model, not {settings.get('model_type')}. Or give --tracks.")
    weights = load_file(folder / "model.safetensors")
    if depth := {"resnet50": 6, "resnet101": 23}.get(settings.pop("backbone", None)):
        settings |= {
            "backbone_config": ResNetConfig(depths=[3, 4, depth, 3], out_indices=[1, 2, 3, 4]),
            "use_timm_backbone": False,
        }
        for name in [name for name in weights if ".backbone." in name]:
            renamed = name
            for pattern, replacement in _TIMM_NAMES:
                renamed = re.sub(pattern, replacement, renamed)
            weights[renamed] = weights.pop(name)
    with quiet_transformers():
        network, report = DetrForObjectDetection.from_pretrained(
            None, config=DetrConfig(**settings), state_dict=weights, output_loading_info=True
        )
    if report["missing_keys"]:
        raise InputError(f"{folder} lacks weights that its detector needs, such as {min(report['missing_keys'])}.")
    return network.eval().to(torch_device())


class Detector:
    """Boxes of one COCO class, such as "person", "dog" or "zebra"."""

    def __init__(self, name: str, label: str) -> None:
        require("transformers", "video")
        self.network = _load(pretrained_folder(name))
        labels = {text.lower(): int(index) for index, text in self.network.config.id2label.items() if text != "N/A"}
        if label.lower() not in labels:
            raise InputError(f"{name} does not know {label!r}. It finds: {', '.join(labels)}.")
        self.label = labels[label.lower()]
        self._last: tuple[NDArray[np.int16], Detections] | None = None

    def __call__(self, frame: Pixels) -> Detections:
        """A fixed camera mostly shows the same scene again, and then the last answer stands."""
        small = resize(frame, (90, 160)).astype(np.int16)
        if self._last is None or (np.abs(small - self._last[0]).max(2) > _CHANGED_LEVELS).mean() > _CHANGED_SHARE:
            self._last = small, self._detect(frame)
        return self._last[1]

    def _detect(self, frame: Pixels) -> Detections:
        import torch

        from crossview.features.pooling import imagenet_input

        height, width = frame.shape[:2]
        scale = _SHORT_SIDE / min(height, width)
        image = torch.tensor(resize(frame, (round(height * scale), round(width * scale))), device=self.network.device)
        with torch.inference_mode():
            output = self.network(imagenet_input(image[None]))
        confidences = output.logits[0].softmax(1)[:, self.label].double().cpu().numpy()
        centres, sizes = np.split(output.pred_boxes[0].double().cpu().numpy() * ([width, height] * 2), 2, axis=1)
        kept = confidences > _MIN_CONFIDENCE
        return np.hstack([centres - sizes / 2, centres + sizes / 2])[kept], confidences[kept]


class Linker:
    """Gives the detections of successive frames their track ids. `rate` is the frames that it sees a second."""

    def __init__(self, rate: float) -> None:
        trackers = require("trackers", "video")
        # Its buffer is counted in frames at 30 a second.
        self.tracker = trackers.ByteTrackTracker(
            round(30 * _LOST_SECONDS), rate, track_activation_threshold=_SURE, high_conf_det_threshold=_SURE
        )
        self.rows: list[list[float]] = []

    def add(self, frame: int, corners: NDArray[np.float64], confidences: NDArray[np.float64]) -> None:
        from supervision import Detections

        found = self.tracker.update(Detections(corners, confidence=confidences))
        tracked: Iterable[Any] = zip(found.tracker_id, found.xyxy, found.confidence, strict=True) if len(found) else ()
        self.rows += [[frame, track + 1, *box, confidence] for track, box, confidence in tracked if track != UNTRACKED]

    @property
    def boxes(self) -> Boxes:
        return Boxes.from_rows(self.rows)
