"""The one rule for outputs, through every command that writes."""

import os
import shutil
import signal
import stat
import subprocess
import sys

import numpy as np
import pytest

import crossview
from crossview import InputError
from crossview.runtime.files import atomic_path, remove_leftovers

WRITERS = {
    "train DATA --method pixels+xqda --out OUT": "x.model",
    "embed MODEL DATA --out OUT": "x.npz",
    "cluster MODEL DATA --out OUT": "x.csv",
    "export PIXELS --out OUT": "x.onnx",
    "inspect DATA --json OUT": "x.json",
    "evaluate MODEL DATA --json OUT": "x.json",
    "evaluate MODEL DATA --report OUT": "x.html",
    "benchmark DATA --method pixels+xqda --trials 1 --json OUT": "x.json",
    "benchmark DATA --method pixels+xqda --trials 1 --csv OUT": "x.csv",
    "benchmark DATA --method pixels+xqda --trials 1 --latex OUT": "x.tex",
}


@pytest.fixture
def write(run, model_file, unseen, tmp_path):
    """Runs a command on a copy of six people, with OUT filled in."""
    for person in sorted(unseen.iterdir())[:6]:
        shutil.copytree(person, tmp_path / "data" / person.name)
    shutil.copy(model_file, tmp_path / "m")
    crossview.train(tmp_path / "data", "pixels+euclidean", out=tmp_path / "pixels")
    words = {"DATA": tmp_path / "data", "MODEL": tmp_path / "m", "PIXELS": tmp_path / "pixels"}
    return lambda command, out: run(*((words | {"OUT": out}).get(word, word) for word in command.split()))


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(("command", "name"), WRITERS.items())
def test_only_its_own_earlier_output_is_replaced_unasked(write, command, name, tmp_path):
    (out := tmp_path / name).write_text("my thesis")
    out.chmod(0o600)
    before = contents(tmp_path)
    status, _, err = write(command, out)
    assert (status, "--overwrite" in err, contents(tmp_path) == before) == (1, True, True)
    assert [write(command + " --overwrite", out)[0], write(command, out)[0]] == [0, 0]
    assert (out.read_bytes() != b"my thesis", stat.S_IMODE(out.stat().st_mode)) == (True, 0o600)


@pytest.mark.parametrize(("command", "name"), WRITERS.items())
def test_inputs_and_galleries_are_safe_even_with_overwrite(write, command, name, model, tmp_path):
    crossview.Gallery(tmp_path / "g", model)
    source = tmp_path / ("pixels" if "PIXELS" in command else "data/person_0100/cam_1/0.png")
    (tmp_path / name).symlink_to(source)
    before = contents(tmp_path)
    assert "also an input" in write(command + " --overwrite", tmp_path / name)[2]
    assert "inside the gallery" in write(command + " --overwrite", tmp_path / "g/deeper" / name)[2]
    assert contents(tmp_path) == before


def test_a_folders_manifest_and_the_model_are_inputs(write, tmp_path):
    (manifest := tmp_path / "data/manifest.csv").write_text("path,identity\nperson_0100/cam_1/0.png,ada\n")
    for command, out in (("inspect DATA --json OUT", manifest), ("embed MODEL DATA --out OUT", tmp_path / "m")):
        assert "also an input" in write(command + " --overwrite", out)[2]


def test_edits_and_other_kinds_of_output_are_kept(write, tmp_path):
    cluster, out = "cluster MODEL DATA --out OUT", tmp_path / "groups.csv"
    write(cluster, out)
    out.write_bytes(out.read_bytes().replace(b"individual_001", b"Ada", 1))
    write("evaluate MODEL DATA --report OUT", tmp_path / "notes.html")
    write("inspect DATA --json OUT", tmp_path / "x.json")
    np.savez(tmp_path / "x.npz", paths=["mine"], embeddings=[[0.0]])
    before = contents(tmp_path)
    assert "groups.csv exists" in write(cluster, out)[2]
    assert "notes.html exists" in write(cluster, tmp_path / "notes.csv")[2]
    assert "x.json exists" in write("evaluate MODEL DATA --json OUT", tmp_path / "x.json")[2]
    assert "x.npz exists" in write("embed MODEL DATA --out OUT", tmp_path / "x.npz")[2]
    assert "would be both" in write("evaluate MODEL DATA --json OUT --report OUT", tmp_path / "x")[2]
    assert contents(tmp_path) == before


def test_the_rule_holds_in_python(model, unseen, tmp_path):
    (mine := tmp_path / "mine.csv").write_text("mine")
    result = crossview.evaluate_model(model, unseen)
    for call in (
        lambda: model.save(mine),
        lambda: crossview.train(unseen, "lomo+xqda", out=mine),
        lambda: crossview.embed_files(model, unseen, mine),
        lambda: crossview.cluster(model, unseen, mine),
        lambda: crossview.write_report(result, mine),
    ):
        with pytest.raises(InputError, match="--overwrite"):
            call()
    assert contents(tmp_path) == {mine: b"mine"}


def test_long_names_work_and_impossible_ones_are_explained(model, unseen, run, quick_presets, tmp_path):
    assert run("train", unseen, "--method", "hybrid", "--out", tmp_path / ("m" * 249))[0] == 0
    (tmp_path / "loop").symlink_to(tmp_path / "loop")
    for name in ("m" * 300, "loop", "m" * 249 + "/inside"):
        with pytest.raises(InputError, match="Cannot write"):
            model.save(tmp_path / name)


@pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
@pytest.mark.parametrize("kill", ["SIGTERM", "SIGKILL"])
def test_a_killed_run_leaves_nothing_readable_and_the_next_run_nothing(kill, model, model_file, unseen, tmp_path):
    program = (
        "import os, signal, sys, crossview.cli, crossview.model.model as m;"
        f"m.Model.embed_batches = lambda *_: os.kill(os.getpid(), signal.{kill}); crossview.cli.main(sys.argv[1:])"
    )
    done = subprocess.run([sys.executable, "-c", program, "embed", model_file, unseen, "--out", tmp_path / "e.npz"])
    assert done.returncode in (128 + signal.SIGTERM, -signal.SIGKILL)
    assert [stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()] == [0o600] * (kill == "SIGKILL")
    model.save(tmp_path / "m")
    assert os.listdir(tmp_path) == ["m"]  # noqa: PTH208


def test_a_live_runs_temporary_file_is_left_alone(tmp_path):
    with atomic_path(tmp_path / "x") as temporary:
        temporary.write_text("whole")
        remove_leftovers(tmp_path)
    assert (tmp_path / "x").read_text() == "whole"


def test_names_cannot_steer_the_terminal(run, model_file, tmp_path):
    (tmp_path / "\x1b[2J\u202e.png").touch()
    for skip in ((), ("--skip-unreadable",)):
        err = run("embed", model_file, tmp_path, "--out", tmp_path / "e.npz", *skip)[2]
        assert "\\x1b[2J\\u202e.png" in err
        assert not {"\x1b", "\u202e"} & set(err)
