"""A paper's table with our figures beside the published ones."""

from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from numpy.typing import NDArray

from crossview.data.dataset import Dataset
from crossview.papers.layout import SETS, Column, Row, Table
from crossview.papers.measurements import Measurement
from crossview.protocols.published import is_whole
from crossview.runtime.progress import counted

#: The decimal places of the scores that are not percentages.
_DECIMALS = {"iterations": 0, "rank": 0, "parameters": 0, "loss": 4, "eigenvalue": 3}


@dataclass(frozen=True)
class Cell:
    """One score of one row. `ours` is the mean over `trials`, and `spread` their standard deviation.

    A figure that was not measured, or not published, is None.
    """

    row: Row
    column: Column
    ours: float | None
    spread: float | None
    published: float | None
    trials: int

    def number(self, value: float | None) -> str:
        return "" if value is None else f"{value:.{_DECIMALS.get(self.column.score, 2)}f}"

    @property
    def texts(self) -> tuple[str, str]:
        """Ours and the published, such as "42.20 ± 1.90" and "[40.73]". Only rank-1 shows its spread."""
        ours, spread, published = map(self.number, (self.ours, self.spread, self.published))
        return (
            f"{ours} ± {spread}" if spread and self.column.score == "rank-1" else ours,
            published and f"[{published}]",
        )


@dataclass(frozen=True)
class RebuiltTable:
    """One table or figure of a paper, as `reproduce` returns it. Rates are in percent, as in the papers."""

    table: Table
    #: Each trial's measurement, by protocol and method.
    trials: dict[tuple[str, str], list[Measurement]]
    #: The sets that were at hand, by protocol.
    sets: dict[str, Dataset]

    @property
    def is_measured(self) -> bool:
        """Whether any of its sets was at hand."""
        return any(protocol in self.sets for protocol in self.table.protocols)

    def cells(self, row: Row) -> list[Cell]:
        """One for each of the table's columns."""
        cells = []
        for column, published in zip_longest(self.table.columns, row.published):
            values = [trial.scores[column.score] for trial in self.trials.get((column.protocol, row.method), [])]
            ours = float(np.mean(values)) if values else None
            spread = float(np.std(values, ddof=1)) if len(values) > 1 else None
            cells.append(Cell(row, column, ours, spread, published, len(values)))
        return cells

    def __getitem__(self, name: str) -> list[Cell]:
        """The cells of the row that has this name in the paper, such as "MLAPG"."""
        return self.cells({row.name: row for row in self.table.rows}[name])

    def curve(self, row: Row, protocol: str, name: str) -> NDArray[np.float64] | None:
        """The points (n_points, 2) of a row's curve, averaged over trials. None if it was not measured."""
        trials = self.trials.get((protocol, row.method))
        return np.mean([trial.curves[name] for trial in trials], 0) if trials else None

    def text(self) -> list[list[str]]:
        """A header and one list of cells per row. Published figures are in brackets."""
        rows, several = self.table.rows, len(self.table.protocols) > 1
        columns = [["method", *(row.name for row in rows)], ["run as", *map(self._run_as, rows)]]
        for column, cells in zip(self.table.columns, zip(*map(self.cells, rows), strict=True), strict=True):
            title = f"{SETS[column.protocol]} {column.score}" if several else column.score
            ours, published = zip(*(cell.texts for cell in cells), strict=True)
            filled = filter(any, (ours, published))
            columns += [[heading, *texts] for heading, texts in zip((title, ""), filled, strict=False)]
        return [list(line) for line in zip(*columns, strict=True)]

    def _run_as(self, row: Row) -> str:
        if row.method and self.is_measured:
            return row.method
        return "published only" if row.published else "not measured"

    def notes(self) -> list[str]:
        """The sentences that belong under the table."""
        lines = []
        for protocol in self.table.protocols:
            name, dataset = SETS[protocol], self.sets.get(protocol)
            if dataset is None:
                lines.append(f"{name} was not at hand.")
                continue
            count = counted(len(self.trials[protocol, self.table.methods[0]]), "trial")
            part = f", on only {len(dataset.identity_names):,} identities: ours do not compare with the published"
            lines.append(f"{name}: {count}{'' if is_whole(dataset) else part}.")
        if any(row.published for row in self.table.rows):
            lines.append("Figures in brackets are published ones.")
        else:
            lines.append("The paper draws this as a plot, without figures to quote.")
        return [*lines, self.table.note] if self.table.note and self.is_measured else lines
