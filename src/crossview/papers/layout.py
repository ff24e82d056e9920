"""What a paper's table consists of: its rows, columns and plots."""

from dataclasses import dataclass

#: The sets that the papers use, by protocol, the quickest first.
SETS = {
    "viper": "VIPeR",
    "grid": "QMUL GRID",
    "cuhk01-486": "CUHK01-486",
    "cuhk01-100": "CUHK01-100",
    "cuhk03-labelled": "CUHK03 labelled",
    "cuhk03-detected": "CUHK03 detected",
    "market1501": "Market-1501",
}


@dataclass(frozen=True)
class Column:
    """One score, such as "rank-1", on one of the `SETS`."""

    protocol: str
    score: str


@dataclass(frozen=True)
class Row:
    """One line of a table, under the paper's name for it."""

    name: str
    #: One figure per column, or None where the paper gives none. Empty if it gives none at all.
    published: tuple[float | None, ...] = ()
    #: The method or study that gives our figures. Empty for a system that crossview does not have.
    method: str = ""


@dataclass(frozen=True)
class Plot:
    """Each row's curve of this name, in one panel per set."""

    curve: str
    x_label: str
    y_label: str
    #: The name that a score on this curve has, with {} for its x. Such published scores are drawn as points.
    score_name: str = ""


CMC = Plot("cmc", "Rank", "Matching rate (%)", "rank-{}")


@dataclass(frozen=True)
class Table:
    """A table or a figure of a paper. `name` chooses it, and names its files."""

    name: str
    title: str
    columns: tuple[Column, ...]
    rows: tuple[Row, ...]
    plots: tuple[Plot, ...] = ()
    note: str = ""

    @property
    def protocols(self) -> list[str]:
        return list(dict.fromkeys(column.protocol for column in self.columns))

    @property
    def methods(self) -> list[str]:
        return [row.method for row in self.rows if row.method]


def columns(protocols: str, *scores: str) -> tuple[Column, ...]:
    """Each of the `scores` on each of the `protocols`, which are separated by spaces."""
    return tuple(Column(protocol, score) for protocol in protocols.split() for score in scores)
