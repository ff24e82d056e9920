import importlib.metadata
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import write_images
from PIL import Image

import crossview

HEAVY = ("torch", "numba", "sklearn", "matplotlib", "transformers", "scipy.special", "scipy.sparse", "onnxruntime")


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "crossview", *map(str, arguments)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines} & set(HEAVY)


def test_help_and_search_import_only_what_they_need(gallery, unseen):
    assert imported_by("--help") == set()
    assert imported_by("search", gallery.folder, unseen / "person_0100") == {"numba"}


def test_the_guide_to_your_own_pipeline(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs/guide-pipeline.md").read_text()
    commands = [
        shlex.split(line, comments=True)[1:]
        for block in re.findall(r"```sh\n(.*?)```", page, re.S)
        for line in block.splitlines()
    ]
    outputs = {}
    for arguments in commands:
        status, output, errors = run(*arguments)
        outputs[arguments[0]] = outputs.get(arguments[0], "") + output
        assert status == 0, errors
    names = {}
    for code in re.findall(r"```python\n(.*?)```", page.partition("## Lasting ids")[0], re.S):
        exec(code, names)
    assert (names["answer"].verdict, names["found"].count > 50) == ("known", True)
    assert crossview.load("mine.model").accuracy is not None
    learnt, plain = (float(value) for value in re.findall(r"^lomo\+\w+ +([\d.]+)", outputs["demo"], re.M))
    assert learnt > plain + 20
    assert "synthetic" in outputs["demo"]
    assert 16 <= int(re.search(r"60 pictures: .* new \(of (\d+) individuals", outputs["demo"])[1]) <= 26
    photos, video = re.findall(r"gallery has (\d+) individuals(?: \((\d+) to (\d+)\))?", outputs["demo"])
    for (count, fewest, most), truth in ((photos, 20), (video, 6)):
        assert int(fewest or count) <= truth <= int(most or count)
    # Those who passed the door first to last reach the hall in this order, and the third never does.
    returns = [seconds or None for seconds in re.findall(r"door at \S+?(?:, hall at (\S+))?$", outputs["demo"], re.M)]
    assert [one and sorted(filter(None, returns)).index(one) for one in returns] == [1, 3, None, 0, 4, 2]
    assert Path("crossview-demo/video/named.mp4").stat().st_size > 0
    assert min(Image.open(tmp_path / f"crossview-demo/{name}.png").width for name in ("cmc", "matches")) > 500
    assert re.search(r"match +\S+ +person_0150", outputs["search"])
    assert re.search(r"person_0000/cam_1/0.png: (new|unsure) ", outputs["search"])


def test_json_on_stdout_is_all_that_is_there(run, model_file, gallery, unseen):
    status, out, err = run("evaluate", model_file, unseen, "--json", "-")
    assert (status, json.loads(out)["rank1"] > 0.5) == (0, True)
    assert "identity/camera/image: 60 images, 20 identities, 3 cameras" in err
    assert json.loads(run("gallery", "info", gallery.folder, "--json", "-")[1])["identities"] == 20
    (answer,) = json.loads(
        run("search", gallery.folder, query := unseen / "person_0100/cam_1/0.png", "--top", 2, "--json", "-")[1]
    )
    assert (answer["query"], len(answer["results"])) == (str(query), 2)
    assert {"path": str(query), "identity": "person_0100", "match": True}.items() <= answer["results"][0].items()


def test_inspect_names_an_unreadable_image_once(run, tmp_path):
    write_images(tmp_path, ["a/1.png", "a/2.png", "b/1.png"])
    (tmp_path / "b/broken.png").touch()
    status, out, err = run("inspect", tmp_path)
    assert (status, (out + err).count("broken.png")) == (1, 1)


def test_adding_images_without_an_identity_says_so(run, gallery, people):
    status, out, err = run("gallery", "add", gallery.folder, people / "person_0001/cam_1")
    assert (status, out.split(";")[0], "No identity is known for 1 image." in err) == (0, "Added 1 image", True)


def test_embed_keeps_rows_with_their_paths(run, model, model_file, unseen, tmp_path):
    folder = shutil.copytree(unseen, tmp_path / "images")
    (folder / "person_0100/cam_2/0.png").write_bytes(b"")
    status, _, err = run("embed", model_file, folder, "--out", tmp_path / "e.npz")
    assert (status, "person_0100/cam_2/0.png" in err, (tmp_path / "e.npz").exists()) == (1, True, False)
    assert run("embed", model_file, folder, "--out", tmp_path / "e.npz", "--skip-unreadable")[0] == 0
    stored = np.load(tmp_path / "e.npz", allow_pickle=False)
    assert len(stored["paths"]) == 59
    np.testing.assert_array_equal(stored["embeddings"], model.embed(stored["paths"]))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train nowhere --out m", "nowhere does not exist"),
        ("train DATA --out m --method lomo+magic", "Unknown method"),
        ("train DATA --out .", "is a folder"),
        ("train DATA --out m --seed -1", "seed"),
        ("train DATA --out m --jobs 0", "jobs"),
        ("evaluate DATA DATA", "no model file"),
        ("benchmark DATA --protocol viper", "No protocol 'viper'"),
        ("benchmark DATA --trials 0", "number of trials"),
        ("benchmark DATA --splits none.json", "none.json"),
        ("embed MODEL DATA --out MODEL", "would be overwritten"),
        ("search nowhere DATA", "no gallery"),
        pytest.param(f"gallery info {'x' * 300}", "too long. Choose a shorter name", id="long name"),
        ("gallery remove nowhere", "--identity"),
        ("cluster MODEL DATA --out x.html", ".csv"),
        ("crops MODEL --out crops", "not a video"),
        ("export MODEL --out m.onnx", "cannot be exported"),
    ],
)
def test_a_mistake_gives_one_message(run, command, cause, model_file, unseen, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, err = run(*({"DATA": unseen, "MODEL": model_file}.get(word, word) for word in command.split()))
    assert (status, out) == (1, "")
    assert cause in err.splitlines()[-1]


def test_the_version(run):
    status, output, _ = run("--version")
    assert (status, output) == (0, f"crossview {importlib.metadata.version('crossview')}\n")


def test_a_method_in_place_of_a_model_says_how_to_train_it(run, tmp_path):
    assert "--method person-int8 --out" in run("export", "person-int8", "--out", tmp_path / "m.onnx")[2]


@pytest.mark.skipif(sys.platform == "win32", reason="shlex reads POSIX commands")
def test_the_suggested_command_can_be_pasted(run, model_file, unseen, tmp_path):
    gallery, options = tmp_path / "Ada's $dogs", ("--model", model_file, "--enrol", "--out", tmp_path / "who.csv")
    output = run("identify", gallery, unseen / "person_0100", *options)[1]
    assert shlex.split(output.partition("Next: ")[2]) == ["crossview", "gallery", "review", str(gallery)]


def test_a_name_as_a_video_shows_it_leads_to_the_whole_name(run, gallery):
    gallery.rename("person_0100", "individual_001~3fa9c2d1e0")
    status, _, errors = run("gallery", "rename", gallery.folder, "individual_001", "Ada")
    assert (status, "Did you mean 'individual_001~3fa9c2d1e0'?" in errors) == (1, True)
