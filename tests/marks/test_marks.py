"""Marks, on generated coats."""

import io

import numpy as np
import pytest
from coats import ANIMALS, SIDE, animal_models, disc, photo, stripes, write_herd
from PIL import Image
from sklearn.metrics import adjusted_rand_score

import crossview
from crossview.data.pictures.images import read_image
from crossview.gallery.review.overview import Overview
from crossview.marks.body import Body, levels_of
from crossview.marks.describing import describe
from crossview.marks.layout import KEYPOINTS, SKETCH_CODES, Marks, shipped
from crossview.marks.matching import _mutual, matching_points
from crossview.marks.pool import COHORT, SHORTLIST, Pool, Verifier
from crossview.marks.sketches import votes
from crossview.matching.grouping import group_tracks
from crossview.matching.marked import matched_within, told_apart, with_leads
from crossview.matching.scorer import Scorer
from crossview.matching.tracks import Tracks
from crossview.model.ready import animal_extractor, ready_calibration, untrained_encoder
from crossview.networks.session import inference_session


def marks(pixels, foreground=None):
    return describe(Body.of(levels_of(pixels), np.float32(disc(16) if foreground is None else foreground)))


@pytest.fixture(scope="module")
def verifier():
    herd = [marks(photo(animal)) for animal in range(ANIMALS)]
    return Verifier(Pool.of(enumerate(herd)), herd.__getitem__)


@pytest.mark.parametrize("turn", [5, 70, 180])
def test_an_animal_is_found_whichever_way_it_faces(verifier, turn):
    leads = verifier.leads([marks(photo(3, turn, scene=101))])
    assert leads.pop(3) > 1 > 0.85 > max(leads.values())


def test_a_shared_scene_is_no_evidence():
    def lead(foreground):
        herd = [marks(photo(animal, scene=200 + animal), foreground) for animal in range(ANIMALS)]
        stranger = marks(photo(50, scene=203), foreground)
        return Verifier(Pool.of(enumerate(herd)), herd.__getitem__).leads([stranger]).get(3, 0)

    assert lead(disc(16)) < 0.85 < 2 < lead(np.ones((16, 16)))


def test_matching_points_show_the_same_places(verifier):
    points = matching_points(verifier.load(3), marks(photo(3, 180)))
    assert np.median(np.abs(points[:, 0] + points[:, 1] - 1)) < 0.01
    assert matching_points(b"", verifier.load(3)).shape == (0, 2, 2)


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (90, 60)])
def test_a_blank_picture_matches_nothing(verifier, shape):
    assert verifier.leads([marks(np.zeros((*shape, 3), np.uint8), np.zeros((16, 16)))]) == {}


def test_mutual_neighbours_agree_with_a_plain_search():
    values = np.random.default_rng(0).permutation(1200).reshape(30, 40).astype(np.float32) - 600
    expected = [[row, column] for row, column in enumerate(values.argmax(1)) if values[:, column].argmax() == row]
    assert _mutual(values.view(np.int32)).tolist() == expected


def test_votes_agree_with_a_plain_count(verifier):
    query, stored = Marks.read(marks(photo(3, 40)), KEYPOINTS), Marks.read(verifier.load(3), KEYPOINTS)
    by_rotation, count = np.zeros(16), min(len(stored.frames), SKETCH_CODES)
    for descriptor, frame in zip(stored.descriptors[:count], stored.frames, strict=False):
        word = shipped("words")[(shipped("words") @ descriptor).argmax()]
        for row in np.argsort(-query.descriptors @ word)[:2]:
            signs = [one - (one @ word) * word > 0 for one in (descriptor, query.descriptors[row])]
            angles = np.floor(np.array([frame[3], query.frames[row, 3]]) / (2 * np.pi) * 64)
            by_rotation[int(angles[0] - angles[1]) % 64 // 4] += max(1 - (signs[0] != signs[1]).sum() / 24, 0) ** 5
    expected = (by_rotation + np.roll(by_rotation, 1)).max() / np.sqrt(count + 30)
    assert votes(query, Pool.of([(0, verifier.load(3))]).sketches) == pytest.approx([expected], rel=0.01)


@pytest.mark.parametrize("turn", [40, 130, 260])
def test_only_a_shortlist_is_read_of_a_large_pool_whichever_way_the_animal_faces(verifier, turn):
    herd, read = [*map(verifier.load, [0, 1, 2, 4, 5, 6] * 500), b"", verifier.load(3)], set()
    leads = Verifier(Pool.of(enumerate(herd)), lambda n: read.add(n) or herd[n]).leads([marks(photo(3, turn))])
    assert len(read) == SHORTLIST + COHORT
    assert leads.pop(3001) > 1 > max(leads.values(), default=0)


def test_an_individual_who_fills_the_shortlist_still_leads(verifier):
    herd = [*map(verifier.load, [3] * 100 + [0, 1, 2, 4, 5, 6] * 40)]
    assert Verifier(Pool.of(enumerate(herd)), herd.__getitem__).leads([marks(photo(3, 40))])[0] > 1


@pytest.mark.parametrize("size", [SHORTLIST + COHORT, SHORTLIST + COHORT + 1, 100])
def test_a_look_alike_leads_no_further_in_a_pool_that_is_just_too_large_to_verify_whole(verifier, monkeypatch, size):
    spread = np.linspace(12, 2, size)  # 30% of the better half match under 8.5
    monkeypatch.setattr("crossview.marks.sketches.votes", lambda *_: spread)
    monkeypatch.setattr("crossview.marks.matching.strengths", lambda _, ids, kind: spread[ids] * (kind == KEYPOINTS))
    crowd = Verifier(Pool.of(enumerate([verifier.load(3)] * size)), verifier.load)
    crowd._read = lambda number, _: number
    assert crowd.leads([verifier.load(3)])[0] == pytest.approx((12 - 8.5) / (8.5 + 1) / 2, abs=0.01)


def table(leads):
    found = [(row, {other: lead for other, lead in enumerate(own) if lead}) for row, own in enumerate(leads)]
    return with_leads(Tracks.of(np.random.default_rng(0).normal(size=(len(leads), 8))), found)


@pytest.mark.parametrize(("matched", "is_weak"), [(15, True), (40, True), (50, False)])
def test_marks_make_up_for_a_weak_model_only_if_three_tracks_in_four_match(matched, is_weak):
    rng, pairs = np.random.default_rng(0), np.arange(120) // 2
    vectors = rng.normal(size=64) + 0.3 * rng.normal(size=(120, 8)) @ rng.normal(size=(8, 64)) / 8**0.5
    leads = [(row, {row ^ 1: 3.0}) for row in np.flatnonzero(pairs < matched).tolist()]
    found = group_tracks(with_leads(Tracks.of(vectors / 8), leads), ready_calibration("animal"))
    assert (found.weak, found.fewest <= 60 <= found.most) == (is_weak, True)
    assert (found.groups[: 2 * matched : 2] == found.groups[1 : 2 * matched : 2]).mean() > 0.9


def test_marks_that_known_strangers_share_stop_being_evidence():
    def gain(apart):
        scorer = Scorer.fit(tracks, None, lambda rows: apart[rows][:, rows], np.zeros(20, bool))
        singles, plain = (scorer.normaliser.singles(one) for one in (tracks, table(np.zeros((20, 20)))))
        return (scorer.scores(singles, singles, pair) - scorer.scores(plain, plain, pair))[0]

    tracks, pair = table(2 * np.eye(20, k=1)), np.array([[0, 1]])
    named = np.arange(20)[:, None] != np.arange(20)
    named[0] = named[:, 0] = False
    assert gain(np.zeros_like(named)) > 10
    assert gain(named) == 0


def test_a_boldly_marked_herd_is_told_apart_and_one_individual_is_not():
    def apart(pictures):
        tracks = matched_within(Tracks.of(np.eye(8), marks=[marks(one, np.ones((16, 16))) for one in pictures]))
        return told_apart(tracks, np.arange(8))

    herd = apart([stripes(seed % 7, 10 * seed) for seed in range(8)])
    assert herd.mean() > 0.5
    assert not herd[0, 7]
    assert not apart([stripes(0, 10 * shift) for shift in range(8)]).any()


@pytest.mark.parametrize("animals", [[0] * 6, [0, 1], [0, 0, 1, 1, 2, 2, 3, 3]])
def test_look_alikes_are_grouped_by_their_bold_marks(animals):
    rng, calibration = np.random.default_rng(0), ready_calibration("animal")
    vectors = (rng.normal(size=64) + 0.3 * rng.normal(size=(len(animals), 64))) / 8
    own = [marks(stripes(animal, 10 * row), np.ones((16, 16))) for row, animal in enumerate(animals)]
    found = crossview.group_vectors(vectors, calibration, marks=own)
    assert (adjusted_rand_score(animals, found.groups), found.weak) == (1, False)
    assert crossview.group_vectors(vectors, calibration).count == 1


@pytest.fixture
def models(backbones, monkeypatch):
    return animal_models(backbones, monkeypatch)


@pytest.fixture
def herd(tmp_path):
    return write_herd(tmp_path)


def test_evaluate_uses_marks(models, herd):
    assert crossview.evaluate_model(models[0], herd).rank1 == 1
    assert crossview.evaluate_model(models[1], herd).rank1 < 0.6


def test_benchmark_uses_marks(models, backbones, tmp_path):
    herd = write_herd(tmp_path, animals=14)
    options = {"backbone": backbones / "dinov2", "labels": "ready", "trials": 1}
    (result,) = crossview.benchmark(herd, "animal-no-hybrid", **options)
    assert result.rank1 == 1


def test_embeddings_and_exported_graphs_are_the_vector_alone(models, tmp_path):
    pixels = np.array(Image.fromarray(photo(0)).resize((224, 224)))
    assert np.array_equal(vector := models[0].embed([pixels]), models[1].embed([pixels]))
    models[0].export(tmp_path / "animal.onnx")
    (exported,) = inference_session((tmp_path / "animal.onnx").read_bytes()).run(None, {"images": pixels[None]})
    assert exported == pytest.approx(vector, abs=0.02)


def test_a_backbone_for_a_gpu_finds_the_same_body(backbones, monkeypatch):
    extractor = animal_extractor(str(backbones / "dinov2"))
    with monkeypatch.context() as patched:
        patched.setattr("crossview.features.backbone.torch_device", lambda: "cuda")
        finder = extractor.for_device()
    model = crossview.Model("animal", untrained_encoder(finder), 32, 0, frozenset())
    assert crossview.Model.from_bytes(model.to_bytes()).encoder.body_finder == finder != extractor.quantised()
    pixels = np.array(Image.fromarray(photo(0)).resize((224, 224)))[None]
    in_float, in_8_bits = (one.foregrounds(one(pixels)) for one in (finder, extractor.quantised()))
    assert np.abs(in_float - in_8_bits).mean() < 0.05 * in_float.std()


def test_cluster_uses_marks(models, tmp_path):
    paths = sorted(write_herd(tmp_path, turns=range(0, 330, 55)).glob("*/*"))
    truth = [path.parent.name for path in paths]
    marked, plain = (adjusted_rand_score(truth, crossview.cluster(model, paths).identities) for model in models)
    assert marked == 1
    assert plain < 0.5


def test_marks_are_upgraded_undone_and_erased_with_their_picture(models, herd, tmp_path):
    def stored():
        with gallery._files.read() as record:
            return sum(map(bool, record.marks(range(1, 30))))

    gallery = crossview.Gallery(tmp_path / "gallery", models[1])
    gallery.add(herd)
    assert stored() == 0
    gallery.upgrade(models[0])
    with gallery._files.read() as record:
        assert read_image(io.BytesIO(record.picture(1))).shape == (SIDE, SIDE, 3)
    assert gallery.search([photo(4, 200)])[0].results[0].identity == "animal4"
    gallery.add([photo(20)], identity="newcomer")
    gallery.undo()
    assert stored() == 2 * ANIMALS
    gallery.redo()
    assert gallery.search([photo(20, 50)])[0].results[0].identity == "newcomer"
    gallery.remove(identity="newcomer")
    assert stored() == 2 * ANIMALS
    assert gallery.search_from(1).results[0].id == 2


def test_a_gallery_matches_each_picture_once(models, herd, tmp_path, monkeypatch):
    queries, verify = [], Verifier.verify
    monkeypatch.setattr(Verifier, "verify", lambda *given: queries.append(given) or verify(*given))
    crossview.Gallery(tmp_path / "gallery", models[0]).add(herd)
    (gallery := crossview.Gallery(tmp_path / "gallery")).add([photo(0, 200)])
    assert gallery.next_question()
    assert len(queries) == 2 * ANIMALS + 1
    gallery.undo()
    gallery.redo()
    with gallery._files.read() as record:
        leads = Overview(record, gallery.model).state(record).tracks.leads
    assert {image for image, lead in leads[-1].items() if lead > 1} == {1, 2}
    assert leads[0][15] == leads[-1][1]
    assert len(queries) == 2 * ANIMALS + 1


def test_damaged_marks_are_described_again(models, tmp_path):
    (gallery := crossview.Gallery(tmp_path / "gallery", models[0])).add([photo(0), photo(0, 90), photo(1)])
    with gallery._files.write() as record:
        for number, part in enumerate(("marks", "sketches", "leads"), 1):
            record.run(f"UPDATE {part} SET content = x'00' WHERE id = {number}")
    assert len(gallery.check().problems) == 3
    assert not gallery.check(repair=True).problems
    assert gallery.search_from(1).results[0].id == 2
    with gallery._files.read() as record:
        assert record.count_matched() == 3


def test_matching_marks_of_a_stored_picture_and_of_a_query(models, herd, tmp_path):
    gallery = crossview.Gallery(tmp_path / "gallery", models[0])
    gallery.add(herd)
    turned = gallery.matching_marks(photo(0, 180), 1)
    assert np.median(np.abs(turned[:, 0] + turned[:, 1] - 1)) < 0.01
    assert len(gallery.matching_marks(2, 1)) > len(gallery.matching_marks(4, 1))
    with pytest.raises(crossview.InputError, match="no image 99"):
        gallery.matching_marks(99, 1)
