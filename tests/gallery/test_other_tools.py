"""Capture histories, and identities written back as Camtrap DP, for Wildbook and as XMP."""

import json
import shutil
from datetime import date

import numpy as np
import pytest
from csv_rows import read
from helpers import noise
from PIL import ExifTags, Image

import crossview
from crossview import Gallery, InputError
from crossview.data.pictures.images import read_image
from crossview.data.reading import collect_images
from crossview.gallery.exchange.tools.occasions import occasions_of

ALL = {"formats": "camtrap-dp,wildbook,xmp", "species": "Lynx lynx", "occasions": "7d"}
ODD = "=Zoë|*/ #1"
#: File or box, identity, camera, time, and who decided.
ROWS = [
    ("n/1.jpg", "Ada", "north_1", "2026-03-01 10:00:00", "person"),
    ("n/2.jpg", "Ada", "north_1", "2026-03-01 10:30:00", "person"),
    ("n/3.jpg", "Ada", "north_1", "2026-03-01 11:01:00", "person"),
    ("s/1.jpg#xywh=2,4,20,30", "Ada", "south", "2026-03-21 23:59:00-05:00", "model"),
    ("s/1.jpg#xywh=24,10,16,40", ODD, "south", "2026-03-21 23:59:00-05:00", "person"),
    ("s/2.jpg", "", "south", "2026-03-02 08:00:00", "model"),
    ("s/3.jpg", "Bea", "south", "", "person"),
]
SIDECAR = """<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:d="http://www.digikam.org/ns/1.0/"
xmp:Rating="5"><d:TagsList><rdf:Seq><rdf:li>Individual/Old</rdf:li><rdf:li>Weather/Snow</rdf:li></rdf:Seq></d:TagsList>
</rdf:Description></rdf:RDF></x:xmpmeta>"""


@pytest.fixture
def study(quick_models, tmp_path):
    gallery = Gallery(tmp_path / "gallery", quick_models[0])
    for seed, (path, identity, camera, time, decided_by) in enumerate(ROWS):
        if not (file := tmp_path / "photos" / path.partition("#")[0]).exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
            exif[ExifTags.IFD.GPSInfo] = {1: "S", 2: (1, 30, 0), 3: "E", 4: (36 + (camera == "south"), 0, 0)}
            Image.fromarray(noise(seed, 48, 64)).save(file, exif=exif)
        labels = [str(tmp_path / "photos" / path)], [identity], [camera]
        gallery.add(
            crossview.Dataset.from_columns(*labels, times=[time]),
            side=("left", "right", "")[seed % 3],
            decided_by=decided_by,
        )
    return gallery


def lines(extras, name):
    return [line for line in extras.files[name].decode().splitlines() if not line.startswith("#")]


def test_capture_histories(study, tmp_path, run):
    status, output, _ = run("gallery", "export", study.folder, "--out", out := tmp_path / "out", "--occasions", "7d")
    assert (status, "1 picture waiting" in output, "1 picture without a date" in output) == (0, True, True)
    assert [list(row.values()) for row in read(out / "captures.csv")] == [[f"'{ODD}", *"001"], ["Ada", *"101"]]
    assert list(read(out / "captures.csv")[0]) == ["identity", "2026-03-01", "2026-03-08", "2026-03-15"]
    events = [f"{row['pictures']} {row['sides']}" for row in read(out / "events.csv")]
    assert events == ["1 right", "2 left right", "1 ", "1 left"]
    made = study.export_extras(occasions="7d")
    assert lines(made, "captures.inp") == ["/* Zoe-1 */ 001 1;", "/* Ada */ 101 1;"]
    assert lines(made, "secr_captures.txt") == ["1 Zoe-1 3 south", *["1 Ada 1 north-1"] * 2, "1 Ada 3 south"]
    north, south = np.array([line.split()[1:] for line in lines(made, "secr_traps.txt")], float)
    assert np.linalg.norm(north - south) == pytest.approx(111_280, rel=0.002)  # a degree, from the photos' GPS
    made = study.export_extras(occasions="7d", confirmed_only=True, event_minutes=31)
    assert lines(made, "secr_captures.txt") == ["1 Zoe-1 3 south", "1 Ada 1 north-1"]
    made = study.export_extras(occasions="2026-03-02..2026-03-20")
    assert (lines(made, "secr_captures.txt"), "5 pictures outside" in str(made.notes)) == (["1 NONE 1 0"], True)


def test_the_trap_file_has_idle_cameras_and_effort(study, tmp_path):
    rows = ["Station;utm_x;utm_y;Setup_date;Retrieval_date", "north_1;10,5;20;27.02.2026;01.03.2026"]
    rows += ["north_1;10,5;20;10.03.2026;14.03.2026", "idle;0;-5;01.03.2026;31.03.2026"]
    (table := tmp_path / "cameras.csv").write_text("\n".join(rows))
    made = study.export_extras(occasions="months", cameras=table)
    assert ("secr_traps.txt" in made.files, "coordinates of 'south'" in made.notes[-1]) == (False, True)
    table.write_text("\n".join([*rows, "south;1;2;01.03.2026;21.03.2026"]))
    traps = lines(study.export_extras(occasions="months", cameras=table), "secr_traps.txt")
    assert traps == ["idle 0.0 -5.0 0 31", "north-1 10.5 20.0 2 6", "south 1.0 2.0 0 21"]
    for row, cause in {"idle;1;1;;": "second place", "far;1;;;": "read the y", "x;1;1;soon;later": "soon"}.items():
        table.write_text("\n".join([*rows, row]))
        with pytest.raises(InputError, match=f"line 5.*{cause}"):
            study.export_extras(occasions="7d", cameras=table)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("2w", "01-31 02-13, 02-14 02-27, 02-28 03-13"),
        ("Months", "01-01 01-31, 02-01 02-28, 03-01 03-31"),
        ("2026-01-30+1m", "01-30 02-27, 02-28 03-29"),
        ([date(2026, 2, 1), "2026-02-10..2026-02-10", "2026-02-20"], "02-01 02-09, 02-10 02-10, 02-20 03-01"),
    ],
)
def test_occasions(given, expected):
    found = occasions_of(given, date(2026, 1, 31), date(2026, 3, 1))
    assert ", ".join(f"{first:%m-%d} {last:%m-%d}" for first, last in found) == expected


@pytest.mark.parametrize("given", ["", "0d", "7", "1d", "01/02/2026", "2026-02-02,2026-02-01"])
def test_unclear_or_countless_occasions_are_refused(given):
    with pytest.raises(InputError, match="occasions"):
        occasions_of(given, date(1970, 1, 1), date(2026, 3, 1))


def labels_of(dataset):
    return sorted(zip(dataset.identities, dataset.cameras, dataset.decided_by, dataset.sides, strict=True))


def test_each_format_reads_back_the_same(study, tmp_path):
    (tmp_path / "photos/n/1.xmp").write_text(SIDECAR)
    before = {file: file.read_bytes() for file in (tmp_path / "photos").rglob("*.*")}
    study.export(out := tmp_path / "out", timezone="+03:00", **ALL)
    assert before == {file: file.read_bytes() for file in (tmp_path / "photos").rglob("*.*")}
    expected = [(entry.identity, entry.camera, entry.decided_by, entry.side) for entry in study.entries()]
    package = collect_images(out / "camtrap-dp")
    sheet = collect_images(out / "wildbook/encounters.xlsx")
    tagged = collect_images(shutil.copytree(out / "xmp", tmp_path / "photos", dirs_exist_ok=True))
    assert (labels_of(package), labels_of(sheet), labels_of(tagged)) == (*[sorted(expected[:6])] * 2, sorted(expected))
    pictures = [read_image(entry.path) for entry in study.entries()]
    for found in (package, tagged):
        assert all(map(np.array_equal, map(read_image, found.paths), pictures))
    assert [read_image(path).shape for path in sheet.paths] == [picture.shape for picture in pictures[:6]]
    assert (package.times[0], sheet.times[3]) == ("2026-03-01T10:00:00+03:00", "2026-03-21 23:59")
    assert json.loads((out / "camtrap-dp/datapackage.json").read_text())["spatial"]["coordinates"][0] == [36, -1.5]
    merged = (out / "xmp/n/1.jpg.xmp").read_text()
    assert [text in merged for text in ('Rating="5"', "Weather/Snow", "Individual/Ada", "Old")] == [1, 1, 1, 0]


@pytest.mark.parametrize("name", ["NA", "'NA"])
def test_a_name_that_camtrap_dp_takes_for_a_missing_value_comes_back(study, tmp_path, name):
    study.relabel([1], name, camera=name)
    study.export(out := tmp_path / "out", formats=["camtrap-dp"])
    back = collect_images(out / "camtrap-dp/observations.csv")
    assert (back.identities[0], back.cameras[0]) == (name, name)


def test_observations_keep_the_media_ids_of_the_users_package(study, tmp_path):
    (tmp_path / "photos/media.csv").write_text("mediaID,filePath\nfirst,n/1.jpg\n")
    (table := tmp_path / "photos/deployments.csv").write_text("deploymentID,latitude,longitude\nsouth,1,2\n")
    study.export(out := tmp_path / "out", formats=["camtrap-dp"], cameras=table)
    assert [row["mediaID"] for row in read(out / "camtrap-dp/observations.csv")][:2] == ["first", "m2"]
    assert sorted(file.name for file in (out / "camtrap-dp").iterdir()) == ["media.csv", "observations.csv"]


@pytest.mark.parametrize("options", [ALL, {}])
def test_exporting_again_drops_the_erased(study, tmp_path, options):
    study.export(out := tmp_path / "out", **ALL)
    shutil.copytree(out / "xmp", tmp_path / "photos", dirs_exist_ok=True)
    study.remove("Ada")
    study.export(out, **options)
    assert not any(b"Ada" in file.read_bytes() for file in out.rglob("*.*"))
    assert (len(list(out.glob("wildbook/photos/*"))), (out / "xmp/n").exists()) == (2 if options else 0, False)


def test_an_edited_file_is_kept(study, tmp_path):
    study.export(out := tmp_path / "out", **ALL)
    (edited := out / "xmp/n/1.jpg.xmp").write_text(SIDECAR)
    with pytest.raises(InputError, match="not an unedited"):
        study.export(out, **ALL)
    study.export(out)
    assert [(file, file.read_text()) for file in out.rglob("*.xmp")] == [(edited, SIDECAR)]
