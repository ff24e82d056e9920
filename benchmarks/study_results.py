"""A study's measurements as a JSON file, which grows row by row so that an interrupted study resumes.

The file is `{"study": name, "rows": [...]}`. Each row has `data`, `variant` and `settings`, which name a measurement,
and then its values. Scores are in percent.
"""

import json
import os
from collections.abc import Callable
from pathlib import Path

from crossview.runtime.files import atomic_path


def results_file(study: str) -> Path:
    """In the folder that CROSSVIEW_STUDIES names, or in `hybrid-studies`."""
    return Path(os.environ.get("CROSSVIEW_STUDIES", "hybrid-studies"), f"{study}.json")


def read_rows(study: str) -> list[dict]:
    file = results_file(study)
    return json.loads(file.read_text())["rows"] if file.exists() else []


def recorded(study: str, measure: Callable[[], dict], settings: object, **names: str | int) -> dict:
    """The row with these `names`. It is measured only if the file lacks it, or has it for other `settings`."""
    others = []
    for row in read_rows(study):
        if any(row.get(key) != value for key, value in names.items()):
            others.append(row)
        elif row["settings"] == repr(settings):
            return row
    row = {**names, **measure(), "settings": repr(settings)}
    results_file(study).parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(results_file(study)) as temporary:
        temporary.write_text(json.dumps({"study": study, "rows": [*others, row]}) + "\n")
    return row
