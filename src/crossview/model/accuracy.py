"""What training reports: what it learnt from, and its accuracy."""

import math
from dataclasses import dataclass

from crossview.runtime.progress import counted

#: Among fewer held-out identities than this, even a useless model is often right.
MIN_GALLERY_IDENTITIES = 10
_NORMAL_95 = 1.96


@dataclass(frozen=True)
class Accuracy:
    """From cross-validation: each held-out image was looked for among the other images of its fold."""

    rank1: float
    mean_ap: float
    folds: int
    #: The size of a fold's gallery. Rank-1 falls as a gallery grows past this.
    identities: int
    images: int
    #: Whether only matches from another camera counted. None if the model's file does not say.
    cross_camera: bool | None = None
    #: The scores of the untrained features on the same images, for the presets that have such features.
    untrained_rank1: float | None = None
    untrained_mean_ap: float | None = None

    @property
    def is_supported(self) -> bool:
        """Whether enough identities were held out for the figures to mean anything."""
        return self.identities >= MIN_GALLERY_IDENTITIES

    @property
    def rank1_range(self) -> tuple[float, float]:
        """Wilson's 95% interval. Each held-out identity counts once, since its images succeed or fail together."""
        prior = _NORMAL_95**2 / (self.folds * self.identities)
        reach = math.sqrt(prior * self.rank1 * (1 - self.rank1) + prior**2 / 4)
        return (self.rank1 + prior / 2 - reach) / (1 + prior), (self.rank1 + prior / 2 + reach) / (1 + prior)

    def __str__(self) -> str:
        if not self.is_supported:
            return NO_ACCURACY
        low, high = self.rank1_range
        text = (
            f"rank-1 {self.rank1:.1%} (95% range {low:.0%} to {high:.0%}), mAP {self.mean_ap:.1%} among "
            f"{self.identities} unseen identities ({self.images} images), over {counted(self.folds, 'fold')}"
        )
        if self.untrained_rank1 is not None:
            text += f"; untrained, rank-1 {self.untrained_rank1:.1%} and mAP {self.untrained_mean_ap:.1%}"
        return text + "; not across cameras, which is harder" * (self.cross_camera is False)


NO_ACCURACY = (
    f"no accuracy to report. That needs about {3 * MIN_GALLERY_IDENTITIES} labelled identities, each with two pictures "
    "that are not near-copies"
)


@dataclass(frozen=True)
class LearntFrom:
    """Counts of what training used."""

    identities: int
    labelled_images: int
    unlabelled_images: int = 0
    #: The unlabelled images' tracks of two frames or more, and their cameras.
    tracks: int = 0
    cameras: int = 0
    #: How many individuals training itself took the unlabelled images for.
    groups: int = 0

    def __str__(self) -> str:
        labelled = f"{counted(self.labelled_images, 'image')} of {counted(self.identities, 'identity', 'identities')}"
        if not self.unlabelled_images:
            return labelled
        unlabelled = (
            f"{counted(self.unlabelled_images, 'unlabelled image')} with "
            f"{counted(self.tracks, 'track') if self.tracks else 'no tracks'} and "
            f"{counted(self.cameras, 'camera') if self.cameras else 'no cameras'}, "
            f"which it took for {counted(self.groups, 'individual')}"
        )
        return f"{labelled}, and {unlabelled}" if self.identities else unlabelled
