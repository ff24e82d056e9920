import unicodedata

import pytest
from helpers import touch

from crossview import InputError, collect_images, read_dataset

NAMES = ["alice", "007", "7", "Zoë", "NA", "0000", "-1"]


def labels(dataset):
    return set(zip(dataset.identities.tolist(), dataset.cameras.tolist(), strict=True))


def test_identity_folders_are_text_and_litter_is_ignored(tmp_path):
    litter = ["Thumbs.db", "alice/.DS_Store", "alice/._x.jpg", "__MACOSX/alice/x.jpg", "README.txt"]
    touch(tmp_path, [f"{unicodedata.normalize('NFD', name)}/x.jpg" for name in NAMES] + litter)
    dataset = read_dataset(tmp_path)
    assert sorted(dataset.identities) == sorted(NAMES)
    assert dataset.describe() == "identity/image: 7 images, 7 identities, no cameras"


@pytest.mark.parametrize(
    ("pattern", "cameras", "names"),
    [
        ("{name}/{camera}/x.jpg", ["door", "hall"], NAMES),
        ("{name}/{camera}/x.jpg", ["door"], NAMES),
        ("wrapper/{name}/{camera}/x.jpg", ["door", "hall"], NAMES[:3]),
        ("{name}/{camera}/x.jpg", ["cam1", "cam2", "cam3"], ["cameron", "camila"]),
        ("{name}/{camera}/x.jpg", ["cam1", "cam2"], ["alice"]),
        ("{camera}/{name}/x.jpg", ["cam_a", "Camera 2"], NAMES),
        ("{camera}/{name}/x.jpg", ["c1", "c2"], NAMES),
        ("{camera}/{name}/x.jpg", ["cam1"], NAMES),
        ("{name}/{camera}/clip/x.jpg", ["door", "hall"], NAMES),
    ],
)
def test_identities_and_cameras_in_either_order(tmp_path, pattern, cameras, names):
    touch(tmp_path, [pattern.format(name=name, camera=camera) for name in names for camera in cameras])
    assert labels(read_dataset(tmp_path)) == {(name, camera) for name in names for camera in cameras}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ([f"{camera}/{name}/x.jpg" for camera in ("door", "hall") for name in NAMES], "camera/identity/image"),
        (["cam_a/alice.jpg", "cam_b/alice.jpg"], "folders are cameras"),
        (["a.jpg", "b.jpg"], "no identities"),
        (["alice/1.jpg", "alice/2.jpg", "stray.jpg"], r"stray\.jpg"),
        (["notes.txt"], "no images"),
    ],
)
def test_what_cannot_be_told_is_refused_with_the_cause(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        read_dataset(touch(tmp_path, files))


def test_split_folders_with_market_style_names(tmp_path):
    files = ["Train/0_c1s1_1.jpg", "val/0_c2s1_1.jpg", "query/146_c1_s3_1.jpg", "gallery/0000_c02s1_1.JPG"]
    dataset = read_dataset(touch(tmp_path, files))
    rows = set(zip(dataset.identities, dataset.cameras, dataset.splits, strict=True))
    assert rows == {("0", "1", "train"), ("0", "2", "train"), ("146", "1", "query"), ("0000", "2", "gallery")}


def test_folders_win_over_names_that_only_look_like_markets(tmp_path):
    touch(tmp_path, [f"{name}/{frame}_c1.jpg" for name in ("alice", "bob") for frame in (1, 2)])
    assert read_dataset(tmp_path).identities.tolist() == ["alice", "alice", "bob", "bob"]


def test_links_are_followed_but_not_in_circles(tmp_path):
    touch(tmp_path, ["people/alice/1.jpg", "elsewhere/1.jpg"])
    (tmp_path / "people/bob").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "people/alice/loop").symlink_to(tmp_path / "people")
    assert read_dataset(tmp_path / "people").identities.tolist() == ["alice", "bob"]


def test_images_are_labelled_only_where_the_layout_gives_labels(tmp_path):
    touch(tmp_path, ["named/alice/1.jpg", "pile/1.jpg", "one.jpg"])
    assert collect_images([tmp_path / name for name in ("named", "pile", "one.jpg")]).identities.tolist() == [
        "alice",
        "",
        "",
    ]
