"""The settings of a hybrid network and its training. Importing this does not import PyTorch."""

import math
import sys
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from crossview.runtime.errors import InputError

#: Numeric settings must be finite and at least zero. These tables give other minimums, and exclusive maximums.
_LOWEST = {
    "variance_power": -10,
    **dict.fromkeys(("temperature", "lda_ridge", "lda_margin", "hidden_scale"), 1e-12),
    **dict.fromkeys(("dimensions", "components", "fisher_components", "layers"), 1),
    **dict.fromkeys(("halve_every", "steps_per_epoch", "pool_megabytes", "subsampling"), 1),
    "batch_identities": 2,
}
_LIMITS = {"variance_power": 10, "posterior_threshold": 1, "dropout": 1}


@dataclass(frozen=True)
class HybridSettings:
    """The design and training schedule of a hybrid. Pass it as a method to `train` or `benchmark`.

    The defaults are the `hybrid` preset.

    >>> small = crossview.HybridSettings(("gaussians-lab",), (6,), components=4, fisher_components=8, epochs=0)
    >>> crossview.train("people/", small).method
    'custom hybrid'
    """

    name: ClassVar[str] = "hybrid-settings"
    #: Settings that affect only training. Networks with equal weights give equal outputs, whatever these were.
    incidental: ClassVar[tuple[str, ...]] = (
        "centre_weight", "variance_power", "dropout", "objective", "matching_weight", "eigenvalue_weight", "lda_ridge",
        "lda_margin", "learn", "alternate_every", "optimizer", "learning_rate", "halve_every", "weight_decay", "epochs",
        "passes", "steps_per_epoch", "pool_megabytes", "batch_identities", "subsampling", "whiten", "variance_floor",
        "linear_start", "hidden_scale", "cosine",
    )  # fmt: skip

    #: The descriptor types, and the number of PCA dimensions kept of each. Each type has its own mixture.
    descriptors: tuple[str, ...] = ("gaussians-lab", "gaussians-hsv", "gaussians-balanced")
    dimensions: tuple[int, ...] = (16, 16, 16)
    #: Append x, y and scale to each projected descriptor.
    position: bool = False
    #: The number of Gaussians in each mixture.
    components: int = 16
    #: Divides the log densities. Above 1 a descriptor is shared among more components.
    temperature: float = 4.0
    #: Posteriors under this count as zero.
    posterior_threshold: float = 0.0
    #: A stripe is two neighbouring bands of this many descriptor rows; 0 pools the whole image at once.
    band_rows: int = 4
    #: Initialise the pooling weights to favour the middle columns, where the individual usually is.
    centre_weight: bool = True
    #: Initialise each dimension's weight to this power of its variance.
    variance_power: float = 0.1
    #: The signed square root is linear for values smaller than sqrt(root_floor), which bounds its slope.
    root_floor: float = 1e-5
    #: Train on mirrored images too, and average an image's Fisher vector with its mirror's.
    mirror: bool = True

    #: Principal components of the Fisher vectors that the layers receive, and the layers' widths.
    fisher_components: int = 64
    layers: tuple[int, ...] = (128,)
    dropout: float = 0.2
    #: Add the layers' output, which starts at zero, to the Fisher vector instead of replacing it. If True, the model
    #: ends in XQDA. If False, it ends in the paper's LDA and takes 128x48 crops.
    residual: bool = True

    #: "episodes" fits a discriminant on some of a batch's identities and scores the others. "lda" is Eq. 10 on the
    #: whole batch, and "cross-entropy" trains a classifier of the identities.
    objective: str = "episodes"
    #: In episodes: the weights of the matching loss and of the eigenvalue loss.
    matching_weight: float = 1.0
    eigenvalue_weight: float = 1.0
    #: The ridge and margin of Eq. 8 and 10.
    lda_ridge: float = 1e-3
    lda_margin: float = 1.0
    #: What is trained: any of "projection", "mixture", "pooling" and "layers".
    learn: tuple[str, ...] = ("projection", "mixture", "pooling", "layers")
    #: 0 trains everything jointly. Otherwise Algorithm 1: a line search on the mixture every so many epochs.
    alternate_every: int = 0
    #: "adam" decays its rate along a cosine; "sgd" has Nesterov momentum and halves it every `halve_every`.
    optimizer: str = "adam"
    learning_rate: float = 0.02
    halve_every: int = 20
    weight_decay: float = 0.0
    epochs: int = 5
    #: An epoch makes `passes` passes over the images, but its number of steps is clipped to `steps_per_epoch`. Longer
    #: training overfits a few hundred images, and gains several points on a few thousand.
    passes: float = 3.4
    steps_per_epoch: tuple[int, int] = (10, 50)
    #: The memory for the training images' descriptors. If they need more, fewer images per identity are trained on.
    pool_megabytes: int = 1400
    #: A batch holds two images of each of this many identities.
    batch_identities: int = 128
    #: Gradients use only one descriptor in this many.
    subsampling: int = 4

    #: Give each PCA dimension of a descriptor variance 1. If False, they keep their proportions and sum to 1.
    whiten: bool = True
    #: The smallest variance that EM leaves a Gaussian in any dimension. A larger one softens the posteriors.
    variance_floor: float = 0.0
    #: The lengths that the image's width and height have in a descriptor's `position`.
    position_scale: tuple[float, float] = (1.0, 1.0)
    #: Start layers that are not `residual` as a rotation of their input, instead of from random weights.
    linear_start: bool = False
    #: Multiplies the hidden layer in the "lda" objective. The smaller it is, the more `lda_ridge` counts.
    hidden_scale: float = 1.0
    #: Scale the final LDA's output to unit length, so that distances rank as the cosine does.
    cosine: bool = False

    def __post_init__(self) -> None:
        # A model file holds the settings as JSON, which has neither NumPy's numbers nor infinity.
        for name, given in vars(self).items():
            if isinstance(getattr(HybridSettings, name), tuple):
                items = [given] if np.isscalar(given) else given
                object.__setattr__(self, name, tuple(np.asarray(item).tolist() for item in items))
            else:
                object.__setattr__(self, name, np.asarray(given).tolist())
        object.__setattr__(self, "lda_margin", min(self.lda_margin, sys.float_info.max))
        rules = {
            "one dimension per descriptor": 0 < len(self.descriptors) == len(self.dimensions),
            "objective episodes, lda or cross-entropy": self.objective in ("episodes", "lda", "cross-entropy"),
            "optimizer adam or sgd": self.optimizer in ("adam", "sgd"),
            "learn within projection, mixture, pooling, layers": set(self.learn) <= set(HybridSettings.learn),
            "layers, in order to alternate": not self.alternate_every or (bool(self.layers) and "layers" in self.learn),
            "two bounds in steps_per_epoch": len(self.steps_per_epoch) == 2,
            "a width and a height in position_scale": len(self.position_scale) == 2,
            "residual=False, for linear_start or cosine": not (self.residual and (self.linear_start or self.cosine)),
        }
        for rule, holds in rules.items():
            if not holds:
                raise InputError(f"Hybrid settings need {rule}.")

    def check_ranges(self) -> None:
        """Raise `InputError` for a number out of range. Loading skips this, so that any saved model still opens."""
        for name, given in vars(self).items():
            kind, values = np.asarray(getattr(HybridSettings, name)).dtype.kind, np.ravel(given)
            if kind not in "if" or not values.size:
                continue
            lowest, limit = _LOWEST.get(name, 0), _LIMITS.get(name, math.inf)
            if values.dtype.kind not in ("i", kind) or not lowest <= values.min() <= values.max() < limit:
                numbers = "whole numbers" if kind == "i" else "numbers"
                raise InputError(f"{name} takes {numbers} from {lowest} to under {limit}, not {given!r}.")


HYBRID = HybridSettings()
#: The hybrid as one branch of a fusion. Its schedule is the shortest up to 2,560 images, and the longest from 12,800.
BRANCH = HybridSettings(passes=1.0)
#: As Wu, Shen and van den Hengel describe it. What they leave open was chosen on validation identities, and is
#: listed in docs/hybrid.md.
PAPER = HybridSettings(
    descriptors=("root-sift", "root-histograms"),
    dimensions=(77, 45),
    position=True,
    components=256,
    temperature=1.0,
    posterior_threshold=1e-5,
    band_rows=0,
    centre_weight=False,
    variance_power=0.0,
    root_floor=1e-10,
    mirror=False,
    fisher_components=512,
    layers=(4096, 1024, 1024),
    residual=False,
    objective="lda",
    learn=("mixture", "layers"),
    alternate_every=5,
    optimizer="sgd",
    learning_rate=0.05,
    weight_decay=1e-4,
    epochs=30,
    passes=1.0,
    steps_per_epoch=(1, 1000),
    batch_identities=64,
    subsampling=10,
    whiten=False,
    variance_floor=0.1,
    position_scale=(0.4, 14.0),
    linear_start=True,
    hidden_scale=0.007,
    cosine=True,
)
