"""What a model has learnt about the marks of its animals. Stored marks never depend on it."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossview.marks.layout import Marks


@dataclass(frozen=True, eq=False)
class Tuning:
    """The defaults are those of a model that has learnt nothing."""

    #: A lead of 1 ranks a picture as if its squared distance were e to this power times smaller.
    weight: float = 3.0
    #: (2, DIMENSIONS, DIMENSIONS) for each kind of mark, the map under which descriptors are compared.
    discriminant: NDArray[np.float32] | None = None

    def shrinkage(self, leads: ArrayLike) -> NDArray[np.float64]:
        """What squared distances are multiplied by for ranking. Marks decide where the vectors are all much alike."""
        return np.exp(-self.weight * np.asarray(leads, float))

    def mapped(self, marks: Marks, kind: int) -> Marks:
        if self.discriminant is None:
            return marks
        descriptors = marks.descriptors @ self.discriminant[kind]
        return replace(marks, descriptors=descriptors / np.linalg.norm(descriptors, axis=1, keepdims=True).clip(1e-9))


UNTUNED = Tuning()
