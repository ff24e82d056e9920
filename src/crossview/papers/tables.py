"""Both papers' tables by name. Importing this is quick, so `--help` can list them."""

from collections.abc import Sequence

from crossview.papers.hybrid_tables import HYBRID_TABLES
from crossview.papers.layout import Table
from crossview.papers.poster_tables import POSTER_TABLES
from crossview.runtime.errors import InputError

TABLES = (*POSTER_TABLES, *HYBRID_TABLES)
_CHOICES = {"poster": POSTER_TABLES, "hybrid": HYBRID_TABLES} | {table.name: (table,) for table in TABLES}
CHOICES_HELP = f"poster or hybrid for a whole paper, or any of {', '.join(table.name for table in TABLES)}"


def chosen_tables(names: str | Sequence[str] | None) -> list[Table]:
    """The tables that are named, in the papers' order, or else all. One name may list several, with commas."""
    listed = names if isinstance(names, str) else ",".join(names or ())
    wanted = listed.lower().replace(",", " ").split()
    if unknown := [name for name in wanted if name not in _CHOICES]:
        raise InputError(f"There is no table {unknown[0]!r}. Choose {CHOICES_HELP}.")
    return [table for table in TABLES if not wanted or any(table in _CHOICES[name] for name in wanted)]
