"""Other tools' tables, `--columns` and `--images`, and paths from other machines."""

import re
import shlex

import pytest
from helpers import touch, write_images

from crossview import InputError, collect_images, read_dataset
from crossview.cli import main


def read(root, text, files=(), **stated):
    (touch(root, files) / "t.csv").write_text(text)
    return collect_images(root / "t.csv", **stated)


def rows(dataset, root, *columns):
    paths = [path.removeprefix(f"{root}/") for path in dataset.paths.tolist()]
    return list(zip(paths, *(getattr(dataset, column).tolist() for column in columns), strict=True))


@pytest.mark.parametrize(
    ("tool", "text", "expected"),
    [
        (
            "Timelapse",
            "RootFolder,File,RelativePath,DateTime,DeleteFlag,Individual\n"
            "s,a.jpg,x\\y, 2025-04-20 21:10:00,false,F01\ns,a.jpg,, 2025-04-20 21:10:00,true,F01\n",
            ("x/y/a.jpg", "F01", ""),
        ),
        (
            "camtrapR",
            '"","Station","Camera","Individual","DateTimeOriginal","Date","Time","Directory","FileName"\n'
            '"1","Oak","L","F01",2025-04-20 21:10:00,2025-04-20,"21:10:00","C:/trap/x/y","a.jpg"\n',
            ("x/y/a.jpg", "F01", "Oak/L"),
        ),
        (
            "AddaxAI",
            "absolute_path,relative_path,data_type,label,bbox_left,bbox_top,bbox_right,bbox_bottom,DateTimeOriginal\n"
            "D:/s,x/y/a.jpg,img,animal,1,2,4,6,20/04/25 21:10:00\n",
            ("x/y/a.jpg#xywh=1,2,3,4", "", ""),
        ),
        (
            "HotSpotter",
            "# flat table\n#  ChipID,  Image,  Name,  roi[tl_x  tl_y  w  h],  theta,  time\n"
            "  1,  b.jpg,  ____,  [ 1  2  3  4],  0.0,  2025-04-20 21:10:00\n",
            ("images/b.jpg#xywh=1,2,3,4", "", ""),
        ),
        (
            "Camtrap DP media",
            "mediaID,deploymentID,timestamp,filePath,fileName\nm,d1,2025-04-20 21:10:00,x/y/a.jpg,IMG_1.jpg\n",
            ("x/y/a.jpg", "", "d1"),
        ),
    ],
)
def test_a_tools_export_is_read_unasked(tmp_path, tool, text, expected):
    dataset = read(tmp_path, text, ["x/y/a.jpg", "a.jpg", "images/b.jpg"])
    assert rows(dataset, tmp_path, "identities", "cameras") == [expected]
    assert (dataset.layout, dataset.times.tolist()) == (tool, ["2025-04-20 21:10:00"])


def test_wildbooks_encounters_have_several_photos_which_are_one_track(tmp_path):
    fields = "mediaAsset0 mediaAsset0.keywords mediaAsset1 year month day hour minutes identificationRemarks"
    header = ",".join(f"Encounter.{field}" for field in fields.split()) + ",MarkedIndividual.individualID"
    lines = ["a.jpg,left,b.jpg,2025,4,1,9,5,,F01", ",,c.jpg,2025,4,2,,,decided_by=model,M02", "d.jpg,,,2025,,,,,,"]
    dataset = read(tmp_path, "\n".join([header, *lines]))
    assert rows(dataset, tmp_path, "identities", "times", "decided_by") == [
        ("a.jpg", "F01", "2025-04-01 09:05", "person"),
        ("b.jpg", "F01", "2025-04-01 09:05", "person"),
        ("c.jpg", "M02", "2025-04-02", "model"),
        ("d.jpg", "", "", ""),
    ]
    assert dataset.tracks[0] == dataset.tracks[1] != "" == dataset.tracks[2]


GERMAN = "Ordner;Foto;Ort;Tier Nr.;Tag;Uhr;L;O;B;H\n" + "".join(
    f"x;{n}.jpg;Eiche;T{n % 3};31.01.2024;8:05;{n};2;3;4\n" for n in range(6)
)


def test_the_option_may_be_repeated_but_not_a_role(tmp_path, run):
    read(tmp_path, "door,a.jpg,ann\nyard,b.jpg,bob", columns="path=2,identity=3")
    command = "inspect", next(tmp_path.glob("*.csv")), "--columns", "path=2,identity=3", "--columns"
    assert "2 cameras" in str(run(*command, "camera=1"))
    assert "identity is stated twice" in str(run(*command, "identity=1"))


def test_stated_columns_are_joined_and_override_the_usual_names(tmp_path):
    columns = "path=Ordner+Foto, identity=tier nr., camera=Ort, time=Tag+Uhr, bbox=L+O+B+H"
    found = rows(read(tmp_path, GERMAN, columns=columns), tmp_path, "identities", "cameras", "times")
    assert found[1] == ("x/1.jpg#xywh=1,2,3,4", "T1", "Eiche", "2024-01-31 08:05")
    dataset = read(tmp_path, "path,identity,camera,label\na.jpg,x,y,z", columns={"identity": "label", "camera": ""})
    assert rows(dataset, tmp_path, "identities", "cameras") == [("a.jpg", "z", "")]
    dataset = read(tmp_path, "door,a.jpg,ann\nyard,b.jpg,bob", columns=["path=2,identity=3", "camera=1"])
    assert rows(dataset, tmp_path, "identities", "cameras") == [("a.jpg", "ann", "door"), ("b.jpg", "bob", "yard")]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ("path=Bild", "no column called 'Bild'"),
        ("path=Foto,camera=Platz", "no column called 'Platz'. It has: Ordner"),
        ("picture=Foto", "The roles are path"),
        ("Foto", "Write them like"),
        ("path=Foto,bbox=L+O", "or four"),
    ],
)
def test_wrongly_stated_columns_name_the_cause(tmp_path, columns, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, GERMAN, columns=columns)


def test_the_suggested_options_work_as_printed(tmp_path, capsys):
    write_images(tmp_path / "fotos", [f"{n}.jpg" for n in range(6)])
    (touch(tmp_path, ["tables/t.csv"]) / "tables/t.csv").write_text(GERMAN)
    command = ["inspect", str(tmp_path / "tables/t.csv")]
    for option in ("--columns", "--images", None):
        with pytest.raises(SystemExit):
            main(command)
        printed = "".join(capsys.readouterr())
        if option:
            command += shlex.split(re.search(rf"pass ({option} .*)\.$", printed, re.MULTILINE)[1])
    assert "6 images, 3 identities" in printed and "Cannot read" not in printed


@pytest.mark.parametrize(
    ("listed", "files", "expected"),
    [
        (["D:\\s\\cam1\\1.JPG", "D:\\s\\cam2\\1.JPG"], ["p/cam1/1.jpg", "p/cam2/1.jpg"], None),
        (["/srv/upload/3/1.jpg", "../../media/2.jpg"], ["p/1.jpg", "q/2.jpg"], None),
        (["1.jpg", "2"], ["p/1.jpg", "q/r/2.jpg"], None),
        # A photo of the same name in another camera's folder is another photo.
        (["/s/cam1/1.jpg", "/s/cam2/1.jpg"], ["cam2/1.jpg"], ["/s/cam1/1.jpg", "cam2/1.jpg"]),
        (["/s/oak/1.jpg", "/s/elm/2.jpg"], ["elm/1.jpg", "elm/2.jpg"], ["/s/oak/1.jpg", "elm/2.jpg"]),
        (["/s/cam1/1.jpg"], ["cam2/1.jpg"], ["/s/cam1/1.jpg"]),
        (["1.jpg", "2.jpg"], ["1.jpg", "card2/2.jpg"], ["1.jpg", "2.jpg"]),
    ],
)
def test_paths_are_found_by_their_tails(tmp_path, listed, files, expected):
    dataset = read(tmp_path, "\n".join(["path,camera", *(f"{path},c" for path in listed[::-1])]), files)
    assert [path for (path,) in rows(dataset, tmp_path)][::-1] == (expected or files)


@pytest.mark.parametrize(
    ("listed", "files"), [(["/s/1.jpg"], ["oak/1.jpg", "elm/1.jpg"]), (["/s/oak/1.jpg", "/s/elm/1.jpg"], ["1.jpg"])]
)
def test_ambiguous_tails_are_refused(tmp_path, listed, files):
    with pytest.raises(InputError, match=r"could be .* or .*--images"):
        read(tmp_path, "\n".join(["path", *listed]), files)


def test_the_folder_of_the_images_settles_it(tmp_path):
    dataset = read(tmp_path, "path\nE:/1.jpg", ["oak/1.jpg", "elm/1.jpg"], images=tmp_path / "oak")
    assert rows(dataset, tmp_path) == [("oak/1.jpg",)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"path","identity"\n"a.jpg",NA\n"b.jpg","NA"\n"NA,c.jpg","x,NA,y"\n', ["", "NA", "x,NA,y"]),
        ("path,identity,weight\na.jpg,NA,3\nb.jpg,Ann,NA\n", ["", "Ann"]),
        ("path,identity\na.jpg,NA\nb.jpg,F01\n", ["", "F01"]),
        ("path,identity\na.jpg,NA\nb.jpg,N/A\nc.jpg,?\nd.jpg,Unidentified\ne.jpg,Nan\n", ["NA", "", "", "", "Nan"]),
    ],
)
def test_placeholders_are_no_individuals(tmp_path, text, expected):
    assert read(tmp_path, text).identities.tolist() == expected


@pytest.mark.parametrize("header", ["", "path\n"])
def test_a_list_of_benchmark_style_names_has_their_identities_and_cameras(tmp_path, header):
    dataset = read(tmp_path, header + "0005_c001_00000400_0.jpg\n0006_c002_00000500_0.jpg\n")
    assert (dataset.identities.tolist(), dataset.cameras.tolist()) == (["0005", "0006"], ["1", "2"])


def test_a_layout_fills_what_a_table_lacks(tmp_path):
    (tmp_path / "t.csv").write_text("path,bbox\nann/1.jpg,1 1 2 2\nbob/1.jpg,1 1 2 2\nbob/1.jpg,5 5 2 2\n")
    assert read_dataset(tmp_path / "t.csv", layout="identity").identities.tolist() == ["ann", "", ""]


def test_photos_at_an_address_are_used_if_they_are_here_too_and_are_otherwise_counted(tmp_path, caplog):
    text = "path\nhttps://example.org/x/a.jpg\nhttps://example.org/x/b.jpg"
    assert rows(read(tmp_path, text, ["media/a.jpg"]), tmp_path) == [("media/a.jpg",)]
    assert "only online: 1" in caplog.text


def test_each_of_an_encounters_photos_has_its_own_box(tmp_path):
    header = ",".join(f"Encounter.mediaAsset{field}" for field in ("0", "0.bbox", "1", "1.bbox", "2"))
    dataset = read(tmp_path, f'{header}\na.jpg,"1,2,3,4",b.jpg,"5,6,7,8",c.jpg')
    assert rows(dataset, tmp_path) == [("a.jpg#xywh=1,2,3,4",), ("b.jpg#xywh=5,6,7,8",), ("c.jpg",)]


@pytest.mark.parametrize(
    "command",
    [
        "crops {} --out out",
        "embed {model} {} --out out.npz",
        "cluster {model} {} --out out.csv",
        "gallery add g {} --model {model}",
    ],
)
def test_commands_take_the_stated_columns_and_images(tmp_path, monkeypatch, capsys, model, command):
    monkeypatch.chdir(write_images(tmp_path, [f"far/away/{n}.jpg" for n in range(3)]))
    model.save("m.model")
    (touch(tmp_path, ["a/b/t.csv"]) / "a/b/t.csv").write_text(
        "Foto,Rahmen\n0.jpg,1 1 20 20\n1.jpg,1 1 20 20\n2.jpg,1 1 20 20"
    )
    arguments = command.format("a/b/t.csv", model="m.model").split()
    with pytest.raises(SystemExit) as done:
        main([*arguments, "--columns", "path=Foto,bbox=Rahmen", "--images", "far/away"])
    assert done.value.code == 0 and "manifest: 3 images" in capsys.readouterr().err


WITH_FOLDERS = "Ordner,Foto,Tier\nD:\\K0,a.jpg,Bo\nD:\\K1,a.jpg,Bo\nD:\\K1,b.jpg,Bo\n"


def test_a_column_of_folders_is_suggested_for_the_path_and_may_be_stated_by_number(tmp_path):
    with pytest.raises(InputError, match=re.escape("--columns path=Ordner+Foto,identity=Tier")):
        read(tmp_path, WITH_FOLDERS, files := ["K0/a.jpg", "K1/a.jpg", "K1/b.jpg"])
    dataset = read(tmp_path, WITH_FOLDERS, columns="path=1+2,identity=3")
    assert rows(dataset, tmp_path, "identities") == [(file, "Bo") for file in files]
    with pytest.raises(InputError, match="no column called '9'"):
        read(tmp_path, WITH_FOLDERS, columns="path=9")
    assert len(read(tmp_path, "Survey\n1,K0/a.jpg\n", columns="path=2")) == 1


def test_a_slip_in_the_stated_columns_does_not_make_folders_individuals(tmp_path):
    (touch(tmp_path, ["K0/a.jpg", "K1/a.jpg"]) / "t.csv").write_text("path,Tier\nK0/a.jpg,Bo\nK1/a.jpg,Bo\n")
    for reading in (collect_images, read_dataset):
        with pytest.raises(InputError, match="has the stated columns"):
            reading(tmp_path, columns="identity=Tiere")


def test_the_candidates_of_identify_are_guesses(tmp_path):
    text = "path,identity,verdict,candidate,group,decided_by\na.jpg,,unsure,Ann,,\n"
    assert read(tmp_path, text, ["a.jpg"], columns="identity=candidate").decided_by.tolist() == ["model"]
