"""Rebuilding the papers' tables: choosing them, and measuring what is not yet saved."""

from collections.abc import Sequence
from pathlib import Path

from crossview.data.dataset import Dataset
from crossview.data.splits import Trial, make_trials
from crossview.hybrid.checkpoints import check_folder, remove_checkpoints
from crossview.papers import writing
from crossview.papers.comparison import RebuiltTable
from crossview.papers.layout import SETS
from crossview.papers.measurements import MEASUREMENTS, Measurement, SavedTrials
from crossview.papers.sets import OpenedSet, Split, find_sets
from crossview.papers.studies import Studies, is_repeated
from crossview.papers.tables import chosen_tables
from crossview.runtime.errors import InputError
from crossview.runtime.files import StrPath
from crossview.runtime.outputs import check_outputs
from crossview.runtime.progress import counted, log, task
from crossview.training.train import check_seed

_CHECKPOINTS = "checkpoints"


def reproduce(
    data: StrPath,
    out: StrPath,
    tables: str | Sequence[str] | None = None,
    *,
    trials: int | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> dict[str, RebuiltTable]:
    """Rebuild the two papers' tables and figures in the folder `out`, with ours beside the published figures.

    `data` is a folder with any of VIPeR, QMUL GRID, CUHK01, CUHK03 and Market-1501 in it, as unzipped. An absent set
    shows its published figures only. `tables` are names such as "poster-4", or "poster" or "hybrid" for a whole paper.
    `trials` limits each protocol's own number. Every trial of every method is saved as it ends, so a second call
    measures only what is missing. Files in `out` that were edited, or are not crossview's, need `overwrite`.

    Returns each table by its name. `reproduce(...)["poster-6"]["MLAPG"][0]` has `.ours` and `.published`.
    """
    check_seed(seed)
    if trials is not None and trials < 1:
        raise InputError(f"The number of trials must be at least 1, not {trials}.")
    chosen, folder, found = chosen_tables(tables), Path(out), find_sets(data)
    methods = {
        protocol: list(dict.fromkeys(name for one in chosen if protocol in one.protocols for name in one.methods))
        for protocol in SETS
    }
    sets = {protocol: found[protocol] for protocol in SETS if methods[protocol] and protocol in found}
    files = {
        protocol: {method: folder / "measurements" / protocol / f"{method}.json" for method in methods[protocol]}
        for protocol in sets
    }
    kept = [(file, MEASUREMENTS) for by_method in files.values() for file in by_method.values()]
    inputs = (file for dataset in sets.values() for file in dataset.files)
    check_outputs([*writing.outputs(folder, chosen), *kept], inputs, overwrite)
    check_folder(folder / _CHECKPOINTS)
    runs = {protocol: make_trials(dataset, protocol, seed=seed)[:trials] for protocol, dataset in sets.items()}
    if absent := [name for protocol, name in SETS.items() if methods[protocol] and protocol not in sets]:
        log.info("Not in %s, so shown as published only: %s", data, ", ".join(absent))

    measured: dict[tuple[str, str], list[Measurement]] = {}
    last: tuple[Dataset, OpenedSet] | None = None
    for protocol, dataset in sets.items():
        if last is None or last[0] is not dataset:
            last = None  # frees one set's features before the next one's are made
            last = dataset, OpenedSet(dataset)
        measured |= _measure(last[1], protocol, runs[protocol], files[protocol], seed, folder / _CHECKPOINTS)
    rebuilt = [RebuiltTable(table, measured, sets) for table in chosen]
    writing.write_tables(folder, rebuilt)
    return {one.table.name: one for one in rebuilt}


def _measure(
    opened: OpenedSet, protocol: str, trials: list[Trial], files: dict[str, Path], seed: int, checkpoints: Path
) -> dict[tuple[str, str], list[Measurement]]:
    """Each trial of each method in `files`, read from its file if it is there, and otherwise measured and saved."""
    splits = [Split(opened, protocol, trial, seed + number, checkpoints) for number, trial in enumerate(trials)]
    saved = {method: SavedTrials(file) for method, file in files.items()}
    wanted = {
        (number, method): saved[method].get(number, split.digest)
        for number, split in enumerate(splits, 1)
        for method in files
        if number == 1 or is_repeated(method)
    }
    missing = sum(measurement is None for measurement in wanted.values())
    log.info("%s: %s to make, %d saved earlier", SETS[protocol], counted(missing, "measurement"), len(wanted) - missing)
    measured: dict[tuple[str, str], list[Measurement]] = {}
    studies = Studies(splits[0])
    with task(SETS[protocol], missing) as advance:
        for (number, method), measurement in wanted.items():
            if measurement is None:
                if studies.split is not (split := splits[number - 1]):
                    studies = Studies(split)
                advance(0, f"{method}, trial {number}")
                saved[method].put(number, split.digest, measurement := studies.measure(method))
                if method.startswith("hybrid"):
                    remove_checkpoints(checkpoints)
                outcome = f"rank-1 {measurement.rank1:.1f}%" if "rank-1" in measurement.scores else "done"
                log.info("Trial %d of %d, %s: %s", number, len(splits), method, outcome)
                advance()
            measured.setdefault((protocol, method), []).append(measurement)
    return measured
