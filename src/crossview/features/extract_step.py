"""The step that starts every branch: it takes an extractor's output from a batch."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from crossview.data.labels import Rows
from crossview.features.base import Extractor
from crossview.steps.base import Matrix, Step, all_steps
from crossview.steps.scaling import onnx_columns

if TYPE_CHECKING:
    from crossview.runtime.onnx_graph import Value


@dataclass(frozen=True, eq=False)
class Batch:
    """The `rows` to take from each extractor's output (n, length). Branches that read one extractor share it."""

    features: Mapping[Extractor, Matrix]
    rows: Rows | slice


@dataclass(frozen=True)
class Extract(Step):
    """A `Batch` to (n, length): all of one extractor's output, or a consecutive range of its blocks."""

    name = "extract"
    extractor: Extractor
    #: The start and stop among the extractor's blocks; None for all of them.
    blocks: tuple[int, int] | None = None

    @property
    def block_lengths(self) -> tuple[int, ...]:
        return self.extractor.block_lengths[slice(*(self.blocks or (None,)))]

    @property
    def columns(self) -> slice:
        if self.blocks is None:
            return slice(0, self.extractor.length)
        return slice(*(sum(self.extractor.block_lengths[:end]) for end in self.blocks))

    def __call__(self, values: Batch) -> Matrix:
        return values.features[self.extractor][values.rows, self.columns]

    def to_onnx(self, values: Mapping[Extractor, "Value"]) -> "Value":
        return onnx_columns(values[self.extractor], self.columns.start, self.columns.stop)

    @property
    def inner_steps(self) -> Sequence[Step]:
        return (self.extractor,)


def extractors_in(steps: Iterable[Step]) -> list[Extractor]:
    """Each extractor that the steps read, once."""
    return list(dict.fromkeys(step for step in all_steps(steps) if isinstance(step, Extractor)))
