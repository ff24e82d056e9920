"""Training on the files that people have, which are seldom a tidy labelled folder."""

import shutil

import pytest

import crossview
from crossview.data.synthetic import write_people


@pytest.fixture(scope="module")
def pile(tmp_path_factory):
    """Four people's twelve pictures, in `flat/` and in `cameras/cam_N/`."""
    root = tmp_path_factory.mktemp("pile")
    data = crossview.read_dataset(write_people(root / "people", range(4)))
    for number, (path, camera) in enumerate(zip(data.paths, data.cameras, strict=True)):
        for folder in (root / "flat", root / "cameras" / camera):
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder / f"{number}.png")
    for name, header, cell in [
        ("tracks", "track", None),
        ("empty", "identity", ""),
        ("unknown", "identity", "unknown"),
    ]:
        rows = [f"flat/{number}.png,{number // 3 if cell is None else cell}" for number in range(12)]
        (root / f"{name}.csv").write_text("\n".join([f"path,{header}", *rows]))
    return root


@pytest.mark.parametrize(
    ("data", "options", "known"),
    [
        ("flat", [], "no tracks and no cameras"),
        ("cameras", [], "no tracks and 3 cameras"),
        ("cameras", ["--layout", "camera"], "no tracks and 3 cameras"),
        ("people", ["--layout", "none"], "no tracks and no cameras"),
        ("tracks.csv", [], "4 tracks and no cameras"),
        ("empty.csv", [], "no tracks and no cameras"),
        ("unknown.csv", [], "no tracks and no cameras"),
    ],
)
def test_files_without_any_identity_train(person_networks, pile, tmp_path, run, data, options, known):
    status, out, err = run("train", pile / data, "--method", "person-fast", "--out", tmp_path / "m", *options)
    assert status == 0
    assert f"Learnt from 12 unlabelled images with {known}" in out
    assert "No image has an identity" in err


def test_python_trains_on_a_path_without_identities(person_networks, pile):
    assert crossview.train(pile / "flat", "person-fast").learnt_from.unlabelled_images == 12
    with pytest.raises(crossview.InputError, match=r"needs labelled images.*person"):
        crossview.train(pile / "flat", "lomo+xqda")
