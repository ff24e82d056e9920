"""Questions and answers, on vectors whose true individuals are known."""

import io
import itertools
import json
from dataclasses import replace

import numpy as np
import pytest

import crossview
from crossview import InputError
from crossview.data.names import is_made_up, made_up_name
from crossview.matching import partners, questions
from crossview.matching.calibration import Calibration

PEOPLE, EACH = 24, 4
TRUTH = np.arange(PEOPLE * EACH) // EACH


def guess(number):
    return made_up_name(f"individual_{number:03}", b"")


def names_for(changed=()):
    """The true groups under made-up names, except for the ids that are `changed`."""
    return [dict(changed).get(row + 1, guess(person)) for row, person in enumerate(TRUTH)]


@pytest.fixture(scope="module")
def wide_model(quick_models):
    """It never embeds here. It only lets a gallery hold vectors as long as a network's."""
    return replace(quick_models[0], dimensions=256, calibration=None)


@pytest.fixture
def build(wide_model, tmp_path, monkeypatch):
    monkeypatch.setattr(questions, "_OPENING", 0)  # these questions have tests of their own
    monkeypatch.setattr(questions, "_TO_CONFIRM", 0)

    def gallery(names, noise=1.0, **columns):
        rng = np.random.default_rng(0)
        vectors = rng.normal(size=(PEOPLE, wide_model.dimensions))[TRUTH]
        vectors += noise * rng.normal(size=vectors.shape)
        opened = crossview.Gallery(tmp_path / "gallery", wide_model)
        labels = crossview.Dataset.from_columns(columns.pop("paths", range(len(names))), names, **columns)
        opened.add_vectors(vectors, labels, fingerprint=wide_model.fingerprint)
        return opened

    return gallery


def firsts(question):
    return [side.pictures[0].id for side in (question.subject, *question.candidates)]


def answer_truly(gallery, question):
    own, *others = TRUTH[np.array(firsts(question)) - 1].tolist()
    return gallery.answer(question, *(("same", others.index(own)) if own in others else ("different",)))


def review(gallery):
    asked = []
    while not gallery.review_progress().little_left:
        asked.append(question := gallery.next_question())
        answer_truly(gallery, question)
    return asked


def is_right(gallery):
    names = np.array([entry.identity for entry in gallery.entries()])
    return ((names[:, None] == names) == (TRUTH[:, None] == TRUTH)).all() and "" not in names


def pair(gallery, first, second, reply):
    with gallery.changing("review") as change:
        change.answer(first, second, reply)


def test_each_kind_of_mistake_takes_one_question_and_the_largest_comes_first(build):
    joined, split, strayed = dict.fromkeys(range(5, 9), guess(0)), {11: guess(90), 12: guess(90)}, {13: guess(91)}
    gallery = build(names_for(joined | split | strayed | {17: "", 18: ""}))
    asked = review(gallery)
    assert is_right(gallery)
    assert [one.kind for one in asked[:4]] == ["belongs", "who", "same", "same"]
    assert [one.subject.total for one in asked[:4]] == [4, 2, 2, 1]
    progress = gallery.review_progress()
    assert (progress.corrections, progress.waiting, progress.remaining, progress.answered < 10) == (4, 0, 0, True)


def test_it_never_asks_what_the_answers_imply(build):
    gallery = build(names_for({number: guess(100 + number) for number in range(1, 13)}), noise=1.5)
    chains, apart = {number: {number} for number in range(1, len(TRUTH) + 1)}, []
    for _ in range(40):
        if (question := gallery.next_question()) is None:
            break
        one, *others = firsts(question)
        for other in others * (question.kind != "again"):
            assert other not in chains[one]
            assert not any(chains[one] & told and chains[other] & told for told in apart)
        answer_truly(gallery, question)
        if same := [other for other in others if TRUTH[one - 1] == TRUTH[other - 1]]:
            chains |= dict.fromkeys(both := chains[one] | chains[same[0]], both)
        else:
            apart += [{one, other} for other in others]
    assert apart
    assert is_right(gallery)


def test_same_confirms_two_pictures_keeps_a_persons_name_and_can_be_undone(build):
    gallery = build(names_for({1: "Rex"}))
    before, question = gallery.entries(), gallery.next_question()
    done = gallery.answer(question.id, "same")
    assert (done.moved, {entry.identity for entry in gallery.entries([1, 2, 3, 4])}) == (3, {"Rex"})
    assert {entry.id for entry in gallery.entries() if entry.decided_by == "person"} == set(firsts(question))
    gallery.undo(expected=done.change)
    assert (gallery.entries(), gallery.answers(), gallery.next_question()) == (before, [], question)


def test_none_of_them_makes_a_new_individual_and_skipping_leaves_it_waiting(build):
    gallery = build(names_for(dict.fromkeys(range(1, 9), "")))
    gallery.answer(skipped := gallery.next_question(), "skipped")
    question = gallery.next_question()
    assert (skipped.kind, question.kind, question.subject.total, len(question.candidates)) == ("who", "who", 4, 4)
    with pytest.raises(InputError, match="which of the question's 4 candidates"):
        gallery.answer(question, "same")
    gallery.answer(question, "different")
    (name,) = {entry.identity for entry in gallery.entries(entry.id for entry in question.subject.pictures)}
    assert is_made_up(name)
    assert len(gallery.images(name)) == gallery.review_progress().waiting == 4
    assert "who" not in {one.kind for one in review(gallery)}


def test_skipped_questions_of_each_kind_are_taken_up_oldest_first(build):
    gallery = build(names_for(dict.fromkeys(range(5, 9), guess(0)) | {13: guess(91), 17: "", 18: ""}))
    skipped = []
    while not gallery.review_progress().little_left:
        skipped.append(gallery.next_question())
        gallery.answer(skipped[-1], "skipped")
    assert {one.kind for one in skipped} == {"belongs", "who", "same"}
    gallery = crossview.Gallery(gallery.folder)
    first = gallery.next_question(skipped=True)
    gallery.answer(first, "skipped")
    again = []
    while question := gallery.next_question(skipped=True):
        again.append(question)
        answer_truly(gallery, question)
    assert (again[-1].kind, firsts(again[-1])) == (first.kind, firsts(first))
    assert {one.kind for one in again} == {"belongs", "same", "who"}
    assert is_right(gallery)
    assert (gallery.review_progress().skipped, gallery.review_progress().waiting) == (0, 0)


def test_a_skipped_question_that_a_correction_decides_is_closed(build):
    gallery = build(names_for({1: ""}))
    gallery.answer(gallery.next_question(), "skipped")
    assert gallery.review_progress().skipped == 1
    gallery.relabel([1], guess(0))
    assert (gallery.review_progress().skipped, gallery.next_question(skipped=True)) == (0, None)


@pytest.fixture
def typed(run, monkeypatch):
    """The questions that `gallery review --json` asks, given these lines."""

    def questions(gallery, lines, *options):
        monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{line}\n" for line in lines)))
        status, out, _ = run("gallery", "review", gallery.folder, "--json", *options)
        assert not status
        return [json.loads(line)["question"] for line in out.splitlines()]

    return questions


@pytest.mark.parametrize("options", [[], ["--skipped"]])
def test_the_next_run_asks_a_skipped_question_once(build, typed, options):
    gallery = build(names_for(dict.fromkeys(range(1, 5), "")))
    for given in ([], options):
        assert [one and one["kind"] for one in typed(gallery, "sss", *given)] == ["who", None]
    typed(gallery, "nq", *options)
    assert is_right(gallery)


def test_merging_two_named_individuals_asks_first(build, typed):
    gallery = build(names_for({1: "Ann", 2: "Bea", 3: "Bea", 4: "Bea"}))
    asked = typed(gallery, "yuyq", "--all")
    assert [one["text"] == one["confirmation"] for one in asked] == [False, True, False, True]
    assert ("called 'Bea'" in asked[1]["text"], len(gallery.images("Ann"))) == (True, 1)
    typed(gallery, "yyq", "--all")
    assert len(gallery.images("Bea")) == 4
    assert gallery.next_question().confirmation == ""


def test_a_contradiction_is_asked_again_at_its_weakest_answer(build):
    gallery = build(names_for(dict.fromkeys(range(5, 9), guess(0))))
    for given in ((1, 2, "same"), (2, 5, "same"), (1, 5, "different")):
        pair(gallery, *given)
    asked = review(gallery)
    again = [sorted(firsts(one)) for one in asked if one.kind == "again"]
    assert (asked[0].kind, [2, 5] in again, [1, 2] in again) == ("again", True, False)
    assert is_right(gallery)


def test_a_slip_that_the_pictures_belie_is_asked_again(build):
    gallery = build(names_for(), noise=1.3)
    slip = next(
        one for one in iter(gallery.next_question, None) if one.kind == "same" or not answer_truly(gallery, one)
    )
    gallery.answer(slip, "same")
    again = gallery.next_question()
    assert (again.kind, set(firsts(again))) == ("again", set(firsts(slip)))
    answer_truly(gallery, again)
    assert is_right(gallery)


@pytest.mark.parametrize("rex", [1, 96])
def test_taking_back_a_wrong_merge_leaves_the_name_with_its_owner(build, rex):
    gallery = build(names_for({rex: "Rex"}))
    gallery.answer(f"50-{rex}_0", "same")
    assert len(gallery.images("Rex")) == 5
    gallery.answer(f"{min(rex, 50)}-{max(rex, 50)}_1", "different")
    assert [entry.id for entry in gallery.images("Rex")] == [rex]


def test_someone_who_contradicts_themselves_is_not_asked_for_ever(build):
    gallery, given = build(names_for()), {(1, 2): "same", (2, 3): "same", (1, 3): "different"}
    for ids, reply in given.items():
        pair(gallery, *ids, reply)
    count = 0
    while (question := gallery.next_question()).kind == "again" and count < 20:
        gallery.answer(question, given[tuple(sorted(firsts(question)))])
        count += 1
    assert count == 6


def test_boxes_of_one_photo_and_unusable_pictures_are_not_asked_about(build):
    paths = ["a.jpg#xywh=0,0,9,9", "a.jpg#xywh=9,0,9,9", *range(2, len(TRUTH))]
    gallery = build(names_for({1: guess(90), 5: guess(91)}), paths=paths)
    assert firsts(gallery.next_question())[0] == 5
    gallery.mark_unusable([5])
    assert not any(
        set(firsts(one)) & {5} or (set(firsts(one)) <= {1, 2, 3, 4} and 1 in firsts(one)) for one in review(gallery)
    )


def test_a_large_gallery_gets_the_confirmed_pairs_that_training_needs(build, monkeypatch):
    gallery = build(names_for())
    assert gallery.review_progress().little_left
    monkeypatch.setattr(questions, "_TO_CONFIRM", 5)
    assert len(review(crossview.Gallery(gallery.folder))) == 5
    assert len({entry.identity for entry in gallery.entries() if entry.decided_by == "person"}) == 5


def test_a_new_catalogue_opens_with_questions_that_test_the_model(build, monkeypatch):
    gallery = build(names_for())
    monkeypatch.setattr(questions, "_OPENING", 4)
    assert gallery.review_progress().remaining == 4
    assert review(gallery)[0].kind == "belongs"
    progress = gallery.review_progress()
    assert (progress.corrections, progress.weak, progress.count) == (0, False, PEOPLE)
    assert PEOPLE - 2 <= progress.fewest <= progress.most <= PEOPLE + 2


def test_a_model_that_cannot_tell_them_apart_is_called_weak_and_undo_forgets_what_was_learnt(build, monkeypatch):
    gallery = build([guess(number) for number in range(len(TRUTH))], noise=6)
    monkeypatch.setattr(questions, "_OPENING", 10)
    before = gallery.review_progress(), gallery.next_question()
    for first in range(1, 41, EACH):
        gallery.answer(f"{first}-{first + 1}_0", "same")
    review(gallery)
    count = gallery.headcount()
    assert (before[0].weak, count.weak, "cannot be trusted" in count.advice) == (False, True, True)
    assert count.fewest <= PEOPLE < count.count
    for _ in range(gallery.review_progress().answered):
        gallery.undo()
    assert (gallery.review_progress(), gallery.next_question()) == before


@pytest.mark.parametrize("is_herd", [False, True])
def test_one_large_group_is_trusted_only_after_three_answers(wide_model, tmp_path, is_herd):
    rng, calibration = np.random.default_rng(0), Calibration(np.log(512), 0.1, 10**5, 8.0)
    vectors = rng.normal(size=256) + 0.3 * rng.normal(size=(30, 256))
    gallery = crossview.Gallery(tmp_path / "gallery", replace(wide_model, calibration=calibration))
    labels = crossview.Dataset.from_columns(range(30), [guess(0)] * 30)
    gallery.add_vectors(vectors, labels, fingerprint=gallery.model.fingerprint)
    for reply in ("same", "same", "different" if is_herd else "same"):
        progress = gallery.review_progress()
        assert (progress.count, progress.most > 20, progress.little_left) == (1, True, False)
        gallery.answer(gallery.next_question(), reply)
    progress = gallery.review_progress()
    assert (progress.most <= 2, progress.little_left) == (not is_herd, not is_herd)


def test_what_is_kept_between_questions_changes_none_of_them(build):
    gallery = build(names_for(dict.fromkeys(range(5, 17), guess(0)) | {21: guess(9), 30: guess(1)}), noise=1.3)
    for _ in range(8):
        question = gallery.next_question()
        fresh = crossview.Gallery(gallery.folder).next_question()
        assert (question.id, question.subject) == (fresh.id, fresh.subject)
        assert question.candidates[0].chance == pytest.approx(fresh.candidates[0].chance, abs=1e-3)
        answer_truly(gallery, question)


def test_two_look_alikes_under_one_name_are_parted_although_both_are_confirmed(build):
    gallery = build(names_for(dict.fromkeys(range(5, 9), guess(0))))
    for first in (1, 3, 5, 7):
        gallery.answer(f"{first}-{first + 1}_0", "same")
    review(gallery)
    assert is_right(gallery)


def test_a_track_moves_whole(build):
    gallery = build(names_for({3: "", 4: ""}), tracks=np.arange(len(TRUTH)) // 2)
    assert answer_truly(gallery, gallery.next_question()).moved == 2
    assert is_right(gallery)


def test_stale_repeated_and_malformed_answers_change_nothing(build):
    gallery = build(names_for({1: guess(90), 5: guess(91)}))
    other, question = crossview.Gallery(gallery.folder), gallery.next_question()
    other.answer(question.id, "same")
    second = gallery.next_question()
    assert second.subject.pictures[0].id == 6 - question.subject.pictures[0].id
    other.remove(ids=firsts(second)[:1])
    before = gallery.entries(), gallery.answers()
    refused = [(question, "same"), (second, "same"), ("1-1_0", "same"), ("9" * 30 + "-1_0", "same"), ("20-30_0", "yes")]
    for arguments in refused:
        with pytest.raises(InputError):
            gallery.answer(*arguments)
    assert (gallery.entries(), gallery.answers()) == before


def test_a_bounded_scan_still_finds_the_only_mistake(build, monkeypatch):
    monkeypatch.setattr(partners, "_SCAN_PRODUCTS", 1)
    review(gallery := build(names_for({96: guess(90)})))
    assert is_right(gallery)


@pytest.mark.parametrize("names", [[], ["Ann"], ["", ""], ["Ann", "Ann"], ["Ann", ""], [guess(1), guess(2), guess(2)]])
def test_tiny_galleries_come_to_an_end(wide_model, tmp_path, names):
    gallery = crossview.Gallery(tmp_path / "tiny", wide_model)
    vectors = np.random.default_rng(0).normal(size=(len(names), wide_model.dimensions))
    gallery.add_vectors(
        vectors, crossview.Dataset.from_columns(range(len(names)), names), fingerprint=wide_model.fingerprint
    )
    for question in itertools.islice(iter(gallery.next_question, None), 10):
        gallery.answer(question, "different")
    progress = gallery.review_progress()
    assert (gallery.next_question(), progress.little_left, progress.waiting) == (None, True, 0)
