import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from helpers import AWKWARD_NAMES, noise

import crossview
from crossview import Dataset, Gallery, InputError
from crossview.data.pictures.images import content_hash, read_image
from crossview.features.gog import GogExtractor
from crossview.gallery.index.faiss_lists import padded


def test_adding_again_changes_no_byte_and_a_moved_gallery_works(gallery, unseen, tmp_path):
    before = (gallery.folder / "gallery.sqlite").read_bytes()
    again = gallery.add(unseen)
    assert (again.added, again.already_there, (gallery.folder / "gallery.sqlite").read_bytes()) == (0, 60, before)
    moved = Gallery(shutil.move(gallery.folder, tmp_path / "what? 100% #moved"))
    assert (moved.info()["images"], moved.info()["identities"]) == (60, 20)
    best = moved.search(unseen / "person_0103/cam_2/0.png")[0].results[0]
    assert (best.identity, best.camera, best.match) == ("person_0103", "cam_2", True)


def test_search_equals_brute_force(gallery, model, people, unseen):
    queries, stored = crossview.read_dataset(people).paths[:5], crossview.read_dataset(unseen)
    distances = crossview.squared_distances(model.embed(queries), model.embed(stored.paths))
    for answer, grouped, row in zip(
        gallery.search(queries, 7), gallery.search(queries, 99, by_identity=True), distances, strict=True
    ):
        assert [hit.path for hit in answer.results] == stored.paths[row.argsort()[:7]].tolist()
        np.testing.assert_allclose([hit.distance for hit in answer.results], np.sort(row)[:7], rtol=1e-4)
        assert [hit.identity for hit in grouped.results] == list(dict.fromkeys(stored.identities[row.argsort()]))


def test_the_cutoff_follows_the_rate_and_the_images_searched(gallery, people):
    def cutoff(false_alarm=0.001, **options):
        return gallery.search(people / "person_0000/cam_1/0.png", false_alarm=false_alarm, **options)[0].cutoff

    assert cutoff(1e-4) < cutoff() < cutoff(0.05)
    before = cutoff()
    gallery.add([noise(seed) for seed in range(1, 40)])
    assert cutoff() < before


def test_filters_and_tracks(model, unseen, tmp_path):
    dataset = crossview.read_dataset(unseen)
    dated = replace(dataset, times=np.array([f"2026-03-0{camera[-1]} 12:00" for camera in dataset.cameras]))
    gallery = Gallery(tmp_path / "g", model)
    gallery.add(dated)

    def cameras(**options):
        return {hit.camera for hit in gallery.search(noise(0), 99, **options)[0].results}

    assert cameras(since="2026-03-02") == cameras(cameras=["cam_2", "cam_3"]) == {"cam_2", "cam_3"}
    assert cameras(until="2026-03-01") == {"cam_1"}
    tracked = Dataset.from_columns(dataset.paths[:5], tracks=["z", "z", "z", "", ""])
    answers = gallery.search(tracked)
    assert [answer.query for answer in answers] == dataset.paths[[0, 3, 4]].tolist()
    assert answers[0].results[0].distance == pytest.approx(
        gallery.search(dataset.paths[:3], as_track=True)[0].results[0].distance, rel=1e-3
    )
    with pytest.raises(InputError, match="ambiguous"):
        gallery.add(noise(1), time="1/2/26")


def test_another_models_vectors_and_foreign_folders_are_refused(gallery, model, unseen, tmp_path):
    other = crossview.train(unseen, "lomo+kissme")
    with pytest.raises(InputError, match="another model"):
        Gallery(gallery.folder, other)
    with pytest.raises(InputError, match="another model"):
        gallery.add_vectors(np.zeros((1, model.dimensions)), Dataset.from_columns(["x"]), fingerprint=other.fingerprint)
    with pytest.raises(InputError, match="not a gallery"):
        Gallery(unseen, model)
    with pytest.raises(InputError, match="--model"):
        Gallery(tmp_path / "nothing")
    with closing(sqlite3.connect(gallery.folder / "gallery.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="Upgrade"):
        Gallery(gallery.folder)


def test_awkward_names_read_back_unchanged(model, tmp_path):
    gallery = Gallery(tmp_path / "g", model)
    for seed, name in enumerate(AWKWARD_NAMES):
        gallery.add(noise(seed), identity=name, camera=name)
    assert [
        answer.results[0].identity for answer in gallery.search([noise(seed) for seed in range(9)])
    ] == AWKWARD_NAMES
    assert [gallery.remove(name).images for name in AWKWARD_NAMES] == [1] * 9
    assert [file.name for file in tmp_path.iterdir()] == ["g"]


def test_removal_leaves_no_byte(gallery, people, faiss, small_index):
    files = sorted((people / "person_0007").rglob("*.png"))
    gallery.add(files, identity="Earlier Name")
    gallery.add([noise(seed) for seed in range(60)])
    gallery.rename("Earlier Name", "Secret Name")
    gallery.reindex()
    entries, old_index = gallery.images("Secret Name"), next(gallery.folder.glob("*.faiss"))
    with gallery._read() as record:
        ((_, vectors),) = record.vectors(among=np.array([entry.id for entry in entries]))
    index = faiss.read_index(str(old_index))
    # A vector that is alone in its list is its centroid, and has the same code as every other such vector.
    alone = index.sa_encode(index.quantizer.reconstruct_n(0, 1))[0, 8:40]
    codes = [code for code in index.sa_encode(padded(vectors)) if any(code[8:40] != alone)]
    traces = [b"Secret Name", b"Earlier Name", b"person_0007", *(row.tobytes()[8:40] for row in (*vectors, *codes))]
    traces += [read(entry.id)[700:740] for entry in entries for read in (gallery.thumbnail, gallery.crop)]
    crossview.FeatureCache().put(
        GogExtractor(), image := content_hash(read_image(files[0])), np.zeros(27622, np.float32)
    )

    def found():
        everything = b"".join(file.read_bytes() for file in gallery.folder.iterdir())
        return [trace in everything for trace in traces]

    assert sum(found()) >= len(traces) - 2
    removed = gallery.remove("Secret Name")
    assert (removed.images, removed.trained_the_model, len(gallery)) == (3, 3, 120)
    assert not any(found())
    assert crossview.FeatureCache().get(GogExtractor(), image) is None
    assert gallery.remove("person_0100").caveat is None
    with pytest.raises(InputError, match="no identity 'Secret Name'"):
        gallery.remove("Secret Name")


def test_gallery_commands_leave_nothing_in_the_feature_cache(people, unseen, tmp_path, monkeypatch):
    model = crossview.train(people, "gog+xqda")
    monkeypatch.setenv("CROSSVIEW_CACHE", str(tmp_path / "cache"))
    gallery = Gallery(tmp_path / "g", model)
    gallery.add(unseen)
    gallery.search(unseen / "person_0100")
    assert not (tmp_path / "cache").exists()


@pytest.fixture
def small_index(monkeypatch):
    monkeypatch.setattr("crossview.gallery.index.nearest.EXACT_LIMIT", 100)


def test_the_index_is_approximate_extended_lazily_and_rebuildable(model, tmp_path, small_index):
    rng, gallery = np.random.default_rng(0), Gallery(tmp_path / "g", model)
    vectors = rng.normal(size=(60, model.dimensions))[rng.integers(60, size=3100)] + 0.4 * rng.normal(
        size=(3100, model.dimensions)
    )
    labels = Dataset.from_columns(range(3100), cameras=np.arange(3100) % 3)

    def add(rows):
        gallery.add_vectors(vectors[rows], labels.subset(rows), fingerprint=model.fingerprint)
        return [(file.name, file.stat().st_mtime_ns) for file in gallery.folder.glob("*.faiss")]

    def recall(stored, **options):
        truth = stored[crossview.squared_distances(vectors[3000:3030], vectors[stored]).argsort(1)[:, :10]]
        answers = gallery.search_vectors(vectors[3000:3030], **options)
        return np.mean(
            [[int(hit.path) in row for hit in answer.results] for answer, row in zip(answers, truth, strict=True)]
        )

    built = add(slice(3000))
    assert len(built) == 1
    assert add(slice(3000, 3008)) == built
    assert min(recall(np.arange(3008)), recall(np.arange(0, 3008, 3), cameras="0")) >= 0.98
    assert add(slice(0)) == built != add(slice(3008, 3100))
    next(gallery.folder.glob("*.faiss")).write_bytes(b"damaged")
    gallery.reindex()
    assert (gallery.info()["search"], recall(np.arange(3100)) >= 0.98) == ("approximate", True)


def test_a_track_is_as_far_as_its_images_are_on_average(gallery, model, unseen):
    frames = sorted(unseen.glob("person_0103/*/*.png"))
    best = gallery.search(frames, as_track=True)[0].results[0]
    assert best.distance == pytest.approx(
        crossview.squared_distances(model.embed(frames), model.embed(best.path)).mean(), rel=1e-4
    )


@pytest.mark.parametrize("scale", [0.7, 0.2])
def test_strangers_do_not_all_match_in_a_scene_that_shrinks_all_distances(model, unseen, tmp_path, scale):
    images, gallery = crossview.read_dataset(unseen), crossview.Gallery(tmp_path, model)
    vectors = scale * model.embed(images.paths)
    gallery.add_vectors(vectors[:30], images.subset(slice(30)), fingerprint=model.fingerprint)
    answers = gallery.search_vectors(vectors[30:])
    assert sum(answer.matched for answer in answers) <= 4
    assert answers[0].extrapolated
