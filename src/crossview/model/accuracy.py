"""The accuracy that training reports."""

from dataclasses import dataclass

from crossview.runtime.progress import counted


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

    def __str__(self) -> str:
        return (
            f"rank-1 {self.rank1:.1%}, mAP {self.mean_ap:.1%} among {self.identities} unseen identities "
            f"({self.images} images), over {counted(self.folds, 'fold')}"
            + "; not across cameras, which is harder"
            * (self.cross_camera is False)
        )
