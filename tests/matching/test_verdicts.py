import json
from dataclasses import asdict, replace

import numpy as np
import pytest

from crossview import Judge, Queries, Sightings, squared_distances
from crossview.matching.calibrating import calibrate
from crossview.matching.calibration import Calibration
from crossview.matching.conditions import ORDINARY
from crossview.matching.tracks import Tracks

LENGTH = 48
GREY = (0, *ORDINARY[1:])
LOOKS = np.random.default_rng(0).normal(size=(3000, LENGTH))
BACKGROUNDS = dict(zip("ab", 0.25 * np.random.default_rng(1).normal(size=(2, LENGTH)), strict=True))


def seen(people, camera, seed=0, noise=0.6, grey=False):
    """A camera adds its background. Without colour, half of each vector is the same for everyone."""
    people = np.asarray(people)
    rng = np.random.default_rng([seed, ord(camera)])
    vectors = LOOKS[people] + BACKGROUNDS[camera] + noise * rng.normal(size=(len(people), LENGTH))
    if grey:
        vectors[:, : LENGTH // 2] = 1
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return Sightings.of(vectors, people, camera, None, np.tile(GREY if grey else ORDINARY, (len(people), 1)))


def joined(*parts):
    columns = ("vectors", "identities", "cameras", "names", "facts")
    return Sightings.of(*(np.concatenate([getattr(part, name) for part in parts]) for name in columns))


def asking(sightings, **options):
    return Queries.of(sightings.vectors, sightings.cameras, sightings.facts, **options)


def share(verdicts, kind):
    return np.mean([one.verdict == kind for one in verdicts])


def calibrated(noise=0.6, grey=False):
    return calibrate([joined(*(seen(range(2700, 3000), camera, noise=noise, grey=grey) for camera in "ab"))])


@pytest.fixture(scope="module")
def calibration():
    return calibrated()


@pytest.fixture(scope="module", params=["measured", "format 1"])
def any_calibration(request, calibration):
    old = replace(calibration, separation=None)
    return calibration if request.param == "measured" else old


STRANGERS = range(1000, 2000)


@pytest.mark.parametrize(("identities", "shots"), [(1, 1), (5, 1), (50, 4), (300, 1)])
@pytest.mark.parametrize("camera", "ab")
def test_strangers_are_called_known_at_most_about_as_often_as_asked(calibration, identities, shots, camera):
    judge = Judge(calibration, seen(np.repeat(range(identities), shots), "a"))
    assert share(judge.decide(asking(seen(STRANGERS, camera))), "known") < 0.08
    people = np.resize(range(identities), 300)
    verdicts = judge.decide(asking(seen(people, camera, seed=1)))
    assert np.mean([one.identity == str(name) for one, name in zip(verdicts, people, strict=True)]) > 0.9
    assert share(verdicts, "new") < 0.1


@pytest.mark.parametrize("identities", [5, 200])
def test_new_is_safe_where_individuals_are_hard_to_find(identities):
    judge = Judge(calibrated(noise=1.1), seen(range(identities), "a", noise=1.1))
    known = judge.decide(asking(seen(np.resize(range(identities), 400), "b", noise=1.1)))
    strangers = judge.decide(asking(seen(STRANGERS, "b", noise=1.1)))
    assert 2 * share(known, "new") < min(share(strangers, "new"), 0.2)
    assert share(known, "unsure") > 0.02


@pytest.mark.parametrize("grey", [0, 1, 3, 30])
def test_night_pictures_do_not_match_one_another(any_calibration, grey):
    gallery = joined(seen(range(30, 100), "a"), seen(np.arange(grey), "a", grey=True))
    judge = Judge(any_calibration, gallery)
    assert share(judge.decide(asking(seen(STRANGERS, "a", grey=True))), "known") < 0.1
    assert share(judge.decide(asking(seen(range(30, 100), "b", grey=True))), "new") == 0
    if grey == 30:
        assert share(judge.decide(asking(seen(range(30), "b", grey=True))), "known") > 0.5
    elif grey:
        (verdict,) = judge.decide(asking(seen([0], "b", grey=True)))
        assert (verdict.verdict, verdict.rivals[0], "colourless" in verdict.reason) == ("unsure", "0", True)


def test_each_common_kind_of_picture_gets_its_own_calibration():
    people = range(2700, 3000)
    both = calibrate([joined(*(seen(people, camera, grey=grey) for camera in "ab")) for grey in (False, True)])
    assert Calibration.from_json(json.loads(json.dumps(asdict(both)))) == both
    judge = Judge(both, seen([0, 1], "a", grey=True))
    assert share(judge.decide(asking(seen([0, 1] * 50, "b", grey=True))), "known") > 0.8
    assert share(judge.decide(asking(seen(STRANGERS, "b", grey=True))), "known") < 0.08


def test_more_pictures_of_a_query_help():
    judge, found = Judge(calibrated(noise=1.3), seen(range(200), "a", seed=3, noise=1.3)), []
    for frames in (1, 5, 50):
        people = np.repeat([*range(200), *STRANGERS[:300]], frames)
        verdicts = judge.decide(asking(seen(people, "b", noise=1.3), groups=people))
        found.append(share(verdicts[:200], "known"))
        assert share(verdicts[200:], "known") < 0.08
    assert found[0] + 0.15 < found[1] < found[2]


@pytest.mark.parametrize("scale", [0.5, 1.2])
def test_a_scene_that_scales_all_distances_changes_little(any_calibration, scale):
    def scaled(sightings):
        return replace(sightings, vectors=scale * sightings.vectors)

    judge = Judge(any_calibration, scaled(seen(range(100), "a")))
    assert share(judge.decide(asking(scaled(seen(STRANGERS, "b")))), "known") < 0.08
    assert share(judge.decide(asking(scaled(seen(range(100), "b")))), "known") > 0.9


def test_one_individual_under_two_names_is_often_unsure_and_both_are_named(calibration):
    twin = replace(seen([7], "a", seed=5), identities=np.array(["twin"]))
    judge, queries = Judge(calibration, joined(seen(range(50), "a"), twin)), asking(seen([7] * 40, "b"))
    verdicts = [judge.decide(queries[[row]])[0] for row in range(40)]
    assert min(share(verdicts, "unsure"), share(judge.decide(queries), "unsure")) > 0.3
    assert all({one.identity, *one.rivals} - {None} == {"7", "twin"} for one in verdicts)


def test_unnamed_pictures_of_one_individual_are_not_its_rivals(calibration):
    gallery = seen(np.repeat(range(10), 20), "a")
    judge = Judge(calibration, Sightings.of(gallery.vectors, None, "a", None, gallery.facts))
    assert {(one.verdict, one.identity) for one in judge.decide(asking(seen(range(10), "b")))} == {("known", "")}


def test_a_gallery_calibrates_a_model_that_has_no_calibration_only_from_trusted_labels():
    gallery, queries = seen(range(100), "a"), asking(seen([*range(100), *STRANGERS], "b"))
    verdicts = Judge(None, gallery).decide(queries)
    assert share(verdicts[:100], "known") > 0.9 > 0.08 > share(verdicts[100:], "known")
    assert {(one.verdict, one.cutoff) for one in Judge(None, gallery, False).decide(queries)} == {("unsure", None)}


def test_a_format_1_model_calls_nobody_new_until_the_gallery_shows_individuals_across_cameras(calibration):
    old, strangers = replace(calibration, separation=None), asking(seen(STRANGERS, "b"))
    assert share(Judge(old, seen(np.repeat(range(30), 2), "a")).decide(strangers), "new") == 0
    assert share(Judge(old, joined(seen(range(30), "a"), seen(range(30), "b"))).decide(strangers), "new") > 0.8


@pytest.mark.parametrize("rate", [0.1, 0.2, 0.4])
def test_false_alarms_follow_the_rate_that_is_asked_for(rate):
    """Where individuals are easy to find, the threshold is higher on purpose."""
    judge = Judge(calibrated(noise=1.1), seen(range(200), "a", noise=1.1))
    verdicts = judge.decide(asking(seen(STRANGERS, "b", noise=1.1)), rate)
    assert 0.4 * rate < share(verdicts, "known") < 1.6 * rate


def test_the_cutoff_is_the_distance_at_which_the_verdict_turns(calibration):
    """One more dimension moves the query's own picture away from it, and leaves all the others where they are."""

    def verdict(further):
        vectors = np.column_stack([gallery.vectors, further**0.5 * (np.arange(4) == 0)])
        judge = Judge(calibration, replace(gallery, vectors=vectors), trusted=False)
        return judge.decide(replace(query, vectors=np.c_[query.vectors, 0]))[0]

    gallery, query = seen(range(4), "a"), asking(seen([0], "b"))
    room = verdict(0).cutoff - squared_distances(query.vectors, gallery.vectors)[0, 0]
    assert verdict(0.9 * room).verdict == "known" != verdict(1.1 * room).verdict


def test_one_track_from_a_video_shows_that_strangers_in_its_view_look_alike(calibration):
    def filmed(person, seconds):
        crops = 0.25 * seen([person] * 8, "a", person, noise=0.3).vectors + seen([99], "a").vectors
        return crops, Tracks.of(crops, groups=[0] * 8, cameras="door", times=np.linspace(0, seconds, 8)[:, None])

    judge = Judge(calibration, Sightings.of(filmed(0, 5)[0], "ada", "door"))
    assert judge.decide(filmed(1, 0)[1])[0].identity == "ada"
    assert judge.decide(filmed(1, 5)[1])[0].identity is None


def test_of_two_queries_seen_together_only_the_better_is_known(calibration):
    judge, vectors = Judge(calibration, seen(range(50), "a")), seen([7, 7], "b", noise=np.c_[[0.6, 0.3]]).vectors
    assert [one.identity for one in judge.decide(Tracks.of(vectors))] == ["7", "7"]
    assert [one.identity for one in judge.decide(Tracks.of(vectors, photos="one.jpg"))] == [None, "7"]


def test_what_will_be_filed_needs_a_name_and_a_confirmed_picture(calibration):
    names, deciders = [*map(str, range(50)), "7", "8", ""], ["person"] * 50 + ["model", "model", ""]
    vectors = seen([*range(50), 7, 100, 101], "a").vectors
    judge = Judge(calibration, Tracks.of(vectors, identities=names, decided_by=deciders))
    queries = asking(seen([7, 100, 101], "b", noise=0.3))
    assert [one.identity for one in judge.decide(queries)] == ["7", "8", ""]
    assert [one.identity for one in judge.decide(queries, to_file=True)] == ["7", None, None]
