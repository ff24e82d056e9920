import csv

import pytest
from helpers import AWKWARD_NAMES

from crossview import Dataset, InputError, read_dataset
from crossview.data.manifest import write_manifest
from crossview.data.times import moment
from crossview.runtime.outputs import sealed_kind

CLEAN = "path,identity,camera\nx/a.jpg,007,door\nx/b.jpg,7,hall\nx/c d.jpg,NA,hall\nx/e.jpg,Zoë,door\n"


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "m.csv").write_bytes(text.encode(encoding))
    return read_dataset(tmp_path / "m.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("path,identity,camera", '"File Path",IDENTITY,Camera_ID'),
        "Image,,\nDoor survey, March\n\n" + CLEAN.replace("\n", ",,\n,,,,\n"),
        CLEAN.replace("x/c", "path,identity,camera\nx/c"),
    ],
)
def test_a_manifest_as_spreadsheets_save_it(tmp_path, text):
    dataset = read(tmp_path, text)
    assert dataset.paths.tolist() == [str(tmp_path / "x" / f"{name}.jpg") for name in ("a", "b", "c d", "e")]
    assert dataset.identities.tolist() == ["007", "7", "NA", "Zoë"]
    assert dataset.cameras.tolist() == ["door", "hall", "hall", "door"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a.jpg,alice\n", "no header"),
        ("", "no header"),
        ("path,camera\na.jpg,1\n", "no identity column"),
        ("path,identity\n", "no rows"),
        ("title\npath,identity\na.jpg,alice\nb.jpg,\n", "line 4 has no identity"),
        ("path,identity\na.jpg,Smith, John\n", "line 2 has more cells"),
        ("path,identity\na.jpg,alice\nb.jpg,Alice\n", "letter case"),
        ("path,identity\na.jpg,alice\na.jpg,bob\n", "second identity"),
        ("path,identity,identity\na.jpg,1,2\n", "two columns"),
        ("path,identity,split\na.jpg,alice,holdout\n", "unknown split 'holdout'"),
        ("path,identity,split\na.jpg,alice,Train\nb.jpg,bob,\n", r"no split for .*b\.jpg"),
        ('path,identity\na.jpg,"alice\nb.jpg,bob\n', "quote"),
    ],
)
def test_an_ambiguous_manifest_names_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_says_how_to_save(tmp_path, encoding):
    with pytest.raises(InputError, match="CSV UTF-8"):
        read(tmp_path, CLEAN, encoding)


def test_names_survive_a_round_trip_and_none_becomes_a_formula(tmp_path):
    paths = [str(tmp_path / f"={number}.jpg") for number in range(len(AWKWARD_NAMES))]
    write_manifest(Dataset.from_columns(paths, AWKWARD_NAMES), tmp_path / "m.csv", sealed_kind("manifest"))
    with (tmp_path / "m.csv").open(encoding="utf-8-sig") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell.startswith(tuple("=+-@"))]
    dataset = read_dataset(tmp_path / "m.csv")
    assert (dataset.paths.tolist(), dataset.identities.tolist()) == (paths, AWKWARD_NAMES)


def test_times():
    assert [moment(text) for text in ("12.5", "1970-01-02", "1970-01-01 01:00:00+01:00")] == [12.5, 86400, 0]
    assert moment("1970-01-01", end_of_day=True) == pytest.approx(86400, abs=0.01)
    with pytest.raises(InputError, match="01/02/2026"):
        moment("01/02/2026")
