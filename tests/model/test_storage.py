import json
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK_HYBRID, noise
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import crossview
from crossview import InputError, Model
from crossview.model.encoder import Encoder
from crossview.runtime import registry

STORED = Path(__file__).parents[1] / "stored"


class Trap:
    def __reduce__(self):
        return Path.touch, (self.path,)


def rewritten(source, target, **changes):
    with safe_open(source, "numpy") as stored:
        document = json.loads(stored.metadata()["crossview"])
    save_file(load_file(source), target, {"crossview": json.dumps(document | changes)})
    return target


def test_foreign_short_and_newer_files_are_refused(model_file, tmp_path):
    trap, content, file = Trap(), model_file.read_bytes(), tmp_path / "m"
    trap.path = tmp_path / "sprung"
    for bad in (b"", pickle.dumps(trap), content[: len(content) // 2]):
        file.write_bytes(bad)
        with pytest.raises(InputError, match="not a crossview model"):
            crossview.load(file)
    assert not trap.path.exists()
    with pytest.raises(InputError, match="Upgrade"):
        crossview.load(rewritten(model_file, file, format_version=99))


def test_a_flipped_bit_anywhere_is_noticed(unseen):
    content = crossview.train(unseen, crossview.XQDA(1), features="pixels").to_bytes()
    header = 8 + int.from_bytes(content[:8], "little")
    for position in [*range(header), *range(header, len(content), 997), len(content) - 1]:
        damaged = bytearray(content)
        damaged[position] ^= 1 << position % 8
        with pytest.raises(InputError, match="damaged"):
            Model.from_bytes(bytes(damaged))


def test_a_format_1_model_with_wrong_dimensions_is_damaged(tmp_path):
    with pytest.raises(InputError, match="damaged"):
        crossview.load(rewritten(STORED / "format-1/paper.model", tmp_path / "m", dimensions=5))


def test_a_file_can_name_only_listed_steps(model, monkeypatch):
    content = model.to_bytes()
    monkeypatch.delitem(registry.STEPS, "projection")
    with pytest.raises(InputError, match=r"'projection'.*Upgrade"):
        Model.from_bytes(content)
    with pytest.raises(InputError, match="Projection cannot be stored"):
        model.to_bytes()


def test_the_fingerprint_ignores_where_the_backbone_lies(backbones, unseen, tmp_path):
    moved = shutil.copytree(backbones / "dinov2", tmp_path / "moved")
    here, there, other = (
        crossview.train(unseen, "dinov2+euclidean", backbone=folder).fingerprint
        for folder in (backbones / "dinov2", moved, backbones / "other")
    )
    assert here == there != other


def test_the_fingerprint_follows_only_what_is_computed(unseen):
    named, own = crossview.train(unseen, "pixels+xqda"), crossview.train(unseen, crossview.XQDA(), features="pixels")
    assert (named.method != own.method, named.fingerprint) == (True, own.fingerprint)
    assert (
        replace(named, encoder=Encoder((replace(named.encoder.branches[0], weight=0.5),))).fingerprint
        != own.fingerprint
    )
    few, untrained = crossview.read_dataset(unseen).subset(slice(9)), replace(QUICK_HYBRID, epochs=0)
    changes = {}, {"learning_rate": 0.5}, {"root_floor": 0.1}
    first, same, other = (crossview.train(few, replace(untrained, **change)).fingerprint for change in changes)
    assert first == same != other


@pytest.mark.parametrize(
    "file", sorted((STORED / "format-1").rglob("*.model")), ids=lambda file: str(file.relative_to(STORED))
)
def test_a_format_1_model_saved_again_keeps_its_identity_and_its_vectors(file, monkeypatch):
    monkeypatch.setenv("CROSSVIEW_BACKBONE", str(STORED / "format-1/tiny-dinov2"))
    old = crossview.load(file)
    new = Model.from_bytes(old.to_bytes())
    assert (new.describe(), new.weights, new.training_hashes) == (old.describe(), old.weights, old.training_hashes)
    np.testing.assert_array_equal(new.embed(noise(0)), old.embed(noise(0)))


def test_a_recalibrated_format_1_model_still_fits_its_gallery(unseen, tmp_path):
    folder = shutil.copytree(STORED / "format-1/gallery", tmp_path / "gallery")
    model = crossview.load(folder / "gallery.model")
    model.calibrate(unseen)
    model.save(tmp_path / "m")
    assert crossview.Gallery(folder, tmp_path / "m").add(noise(0)).added == 1
