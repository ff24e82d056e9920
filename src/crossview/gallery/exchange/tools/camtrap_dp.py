"""Writing Camtrap DP 1.0: an observation for each stored picture, and the media and deployments that they refer to."""

import json
import mimetypes
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from dateutil import tz

from crossview.data.readers.camtrap_dp import NO_CAMERA, escaped, media_ids
from crossview.data.sides import side_remark
from crossview.gallery.exchange.tools.study import Files, Study, csv_bytes
from crossview.gallery.store.names import listed
from crossview.runtime.errors import InputError
from crossview.runtime.messages import Hint, Message

_OUTPUT = "Camtrap DP"
_STANDARD = "https://raw.githubusercontent.com/tdwg/camtrap-dp/1.0.2"
#: A table is valid only with all of its fields, in this order.
_FIELDS = {
    "deployments": """deploymentID locationID locationName latitude longitude coordinateUncertainty deploymentStart
        deploymentEnd setupBy cameraID cameraModel cameraDelay cameraHeight cameraDepth cameraTilt cameraHeading
        detectionDistance timestampIssues baitUse featureType habitat deploymentGroups deploymentTags
        deploymentComments""",
    "media": """mediaID deploymentID captureMethod timestamp filePath filePublic fileName fileMediatype exifData
        favorite mediaComments""",
    "observations": """observationID deploymentID mediaID eventID eventStart eventEnd observationLevel observationType
        cameraSetupType scientificName count lifeStage sex behavior individualID individualPositionRadius
        individualPositionAngle individualSpeed bboxX bboxY bboxWidth bboxHeight classificationMethod classifiedBy
        classificationTimestamp classificationProbability observationTags observationComments""",
}
_METHODS = {"person": "human", "model": "machine"}


def files(study: Study) -> Files:
    options, media, observations = study.options, dict[Path, dict[str, Any]](), []
    if not (zone := tz.gettz(re.sub(r"^(?=[+-]\d)|^$", "UTC", options.timezone))):
        raise InputError(f"Cannot read the time zone {options.timezone!r}. Write it like Africa/Nairobi or +03:00.")

    def stamp(time: datetime) -> datetime:
        return time.replace(microsecond=0, tzinfo=time.tzinfo or zone)

    # Given the deployments of a package, the observations refer to that package's media.
    known = media_ids(Path(options.cameras).parent) if isinstance(options.cameras, str | os.PathLike) else {}
    places, times = study.placed(study.dated(study.entries, _OUTPUT), _OUTPUT), defaultdict[str, list[datetime]](list)
    for entry, file, *_, box in places:
        time = stamp(study.time(entry))
        photo = media.setdefault(
            file,
            {
                "mediaID": known.get(str(file)) or f"m{entry.id}",
                "deploymentID": entry.camera or NO_CAMERA,
                "timestamp": time,
                "filePath": file.as_uri().replace("..", ".%2E"),  # a plain path must lie inside the package
                "filePublic": "false",
                "fileName": file.name,
                "fileMediatype": mimetypes.guess_type(file.name)[0] or f"image/{file.suffix[1:].lower()}",
            },
        )
        times[photo["deploymentID"]].append(time)
        fractions = [] if box is None else np.r_[box[:2], box[2:] - box[:2]].round(6).tolist()
        observations.append(
            {
                **photo,
                **dict(zip(("bboxX", "bboxY", "bboxWidth", "bboxHeight"), fractions, strict=False)),
                "observationID": f"o{entry.id}",
                "eventStart": time,
                "eventEnd": time,
                "observationLevel": "media",
                "observationType": "human" if options.species == "Homo sapiens" else "animal",
                "scientificName": options.species,
                "count": 1,
                "individualID": entry.identity,
                "observationTags": side_remark(entry.side),
                "classificationMethod": _METHODS.get(entry.decided_by),
            }
        )
    if not options.timezone and any(study.time(place.entry).tzinfo is None for place in places):
        note = "Camtrap DP needs a time zone, so times without one are written as UTC."
        study.notes.append(Message(note, Hint("To give another", option="--timezone ZONE")))
    tables: dict[str, Iterable[dict[str, Any]]] = {"media": media.values(), "observations": observations}
    for name, station in study.stations.items():
        times[name] += [stamp(time) for period in station.periods for time in period]
    degrees = {name: station.degrees for name, station in study.stations.items() if station.degrees and times[name]}
    if (missing := sorted(name for name in times.keys() - degrees.keys() if times[name])) or not degrees:
        note = f"Camtrap DP has no deployments or datapackage.json, for lack of the latitude of {listed(missing)}."
        study.notes.append(Message(note, Hint("To give it", option="--cameras TABLE")))
        return _tables(tables)
    tables["deployments"] = [
        {"deploymentID": name, "locationName": name, "latitude": latitude, "longitude": longitude}
        | {"deploymentStart": min(times[name]), "deploymentEnd": max(times[name])}
        for name, (latitude, longitude) in degrees.items()
    ]
    package = _package(list(degrees.values()), [time for name in degrees for time in times[name]], options.species)
    return _tables(tables) | {"datapackage.json": json.dumps(package, indent=2).encode()}


def _tables(tables: dict[str, Iterable[dict[str, Any]]]) -> Files:
    def content(fields: list[str], rows: Iterable[dict[str, Any]]) -> bytes:
        return csv_bytes([fields, *([_cell(row.get(field)) for field in fields] for row in rows)])

    return {f"{name}.csv": content(_FIELDS[name].split(), rows) for name, rows in tables.items()}


def _cell(value: object) -> object:
    return value.isoformat() if isinstance(value, datetime) else escaped(value) if isinstance(value, str) else value


def _package(degrees: list[tuple[float, float]], times: list[datetime], species: str) -> dict[str, Any]:
    """The standard requires a contributor and a project, which the user has to fill in before publishing."""
    resource = {"profile": "tabular-data-resource", "format": "csv", "mediatype": "text/csv", "encoding": "utf-8"}
    return {
        "profile": f"{_STANDARD}/camtrap-dp-profile.json",
        "resources": [
            {"name": name, "path": f"{name}.csv", **resource, "schema": f"{_STANDARD}/{name}-table-schema.json"}
            for name in _FIELDS
        ],
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "contributors": [{"title": "crossview", "role": "contributor"}],
        "project": {
            "title": "Catalogue of individuals",
            "samplingDesign": "opportunistic",
            "captureMethod": ["activityDetection"],
            "individualAnimals": True,
            "observationLevel": ["media"],
        },
        "spatial": {"type": "MultiPoint", "coordinates": [point[::-1] for point in degrees]},
        "temporal": {"start": str(min(times).date()), "end": str(max(times).date())},
        "taxonomic": [{"scientificName": species}] * bool(species),
    }
