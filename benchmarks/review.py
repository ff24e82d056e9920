"""Filing, reviewing and learning, with the true labels answering in place of a person.

The defaults were chosen on the training identities of each set's first trial. This scores its test identities.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
from common import data, row, run
from groups import pair_scores, unseen

import crossview
from crossview.data.labels import codes
from crossview.data.names import made_up_name
from crossview.data.splits import choose_protocol, make_trials
from crossview.evaluation.distances import group_sums

PILES, QUESTIONS, TARGET, WRONG, MOST_RANDOM = 3, 60, 0.95, 0.05, 2000


def stored(folder, model, vectors, groups, cameras=None, tracks=None):
    """A gallery of vectors as `identify --enrol` would group them. The path of each is its row."""
    names = [made_up_name(f"individual_{group:03}", b"") for group in groups]
    gallery = crossview.Gallery(tempfile.mkdtemp(dir=folder), model)
    labels = crossview.Dataset.from_columns(range(len(names)), names, cameras, tracks)
    gallery.add_vectors(vectors, labels, fingerprint=model.fingerprint)
    return gallery


def answer_next(gallery, who, is_wrong=False):
    """Answer by the first picture of each side. `who` gives an entry's true identity. Returns the question, or None."""
    if question := gallery.next_question():
        own = who(question.subject.pictures[0])
        match = next((n for n, side in enumerate(question.candidates) if who(side.pictures[0]) == own), None)
        if is_wrong:
            match = 0 if match is None else None
        gallery.answer(question, "different" if match is None else "same", match)
    return question


def f1(gallery, who):
    entries = gallery.entries()
    groups = codes([entry.identity or f"no identity {entry.id}" for entry in entries])
    return pair_scores(codes(list(map(who, entries))), groups)[2]


def review(gallery, people, wrong=()):
    """F1 at the start and after each answer; when it said that little is left; and how many were asked again."""

    def who(entry):
        return people[entry.id - 1]

    scores, stop, again = [f1(gallery, who)], None, 0
    for number in range(QUESTIONS):
        question = answer_next(gallery, who, number in wrong)
        again += question is not None and question.kind == "again"
        scores.append(f1(gallery, who))
        if stop is None and not len(wrong) and gallery.review_progress().little_left:
            stop = number + 1
    return np.array(scores), stop, again


def at_random(vectors, people, groups, rng):
    """The questions that it takes to reach the target, each on a random group and one of its five nearest."""
    groups, asked = groups.copy(), set()
    for count in range(MOST_RANDOM):
        if pair_scores(people, groups := codes(groups))[2] >= TARGET:
            return count
        means, firsts = group_sums(vectors, groups), np.unique(groups, return_index=True)[1]
        means /= np.linalg.norm(means, axis=1, keepdims=True)
        nearest = np.argsort(-means @ means.T, 1)[:, 1:6]
        pairs = {tuple(sorted((firsts[one], firsts[other]))) for one, row in enumerate(nearest) for other in row}
        if not (pairs := sorted(pairs - asked)):
            break
        asked.add(pair := pairs[rng.integers(len(pairs))])
        first, second = (groups == groups[row] for row in pair)
        if np.bincount(people[first]).argmax() == np.bincount(people[second]).argmax():
            groups[second] = groups[pair[0]]
    return np.inf


def questions():
    """Piles of 1,000 crops of 100 people, in which a person's five images on one camera are one track."""
    all_vectors, everyone, all_cameras, calibration = unseen("cuhk03-pair1", "person")
    model, rng = crossview.load("person"), np.random.default_rng(0)
    row("pile", "F1 at first", f"after {QUESTIONS}", f"questions to {TARGET}", "at random, median of 5",
        "little left after", "F1 with 1 in 20 wrong, mean of 3", "lowest", "asked again")  # fmt: skip
    for pile, chosen in enumerate(rng.permutation(everyone.max() + 1)[: 100 * PILES].reshape(PILES, -1), 1):
        rows = np.isin(everyone, chosen)
        vectors, people, cameras = all_vectors[rows], everyone[rows], all_cameras[rows]
        tracks = codes(people, cameras)
        groups = crossview.group_vectors(vectors, calibration, cameras=cameras, tracks=tracks).groups
        with tempfile.TemporaryDirectory() as work:
            mistakes = [(), *(rng.permutation(QUESTIONS)[: round(WRONG * QUESTIONS)] for _ in range(3))]
            (scores, stop, _), *noisy = (
                review(stored(work, model, vectors, groups, cameras, tracks), people, wrong) for wrong in mistakes
            )
        needed = int(np.argmax(scores >= TARGET)) if scores.max() >= TARGET else "never"
        baseline = np.median([at_random(vectors, people, groups, rng) for _ in range(5)])
        ends, again = [one[0][-1] for one in noisy], np.mean([one[2] for one in noisy])
        baseline = f"{baseline:.0f}" if baseline < np.inf else "never"
        row(pile, scores[0], scores[-1], needed, baseline, stop or "not yet", np.mean(ends), min(ends), again)


def two_months(dogs, rng):
    """Half the photos of 60 of the `dogs` (a Dataset); then their other half and those of 30 others."""
    names = rng.permutation(dogs.identity_names)
    own = [rng.permutation(np.flatnonzero(dogs.identities == name)) for name in names[:90]]
    first = np.concatenate([rows[: -(-len(rows) // 2)] for rows in own[:60]])
    second = np.setdiff1d(np.concatenate(own), first)
    return [crossview.Dataset.from_columns(dogs.paths[rows], None, dogs.cameras[rows]) for rows in (first, second)]


def verdict_scores(gallery, batch, truth):
    """Known found and false alarms. A name stands for the dog that most of its pictures show."""
    pictures = {}
    for entry in gallery.entries():
        pictures.setdefault(entry.identity, []).append(truth[entry.path])
    owners = {name: max(sorted(dogs), key=dogs.count) for name, dogs in pictures.items()}
    rows, enrolled = gallery.identify(batch), {dog for dogs in pictures.values() for dog in dogs}
    found = [owners.get(one.identity) == truth[one.path] for one in rows if truth[one.path] in enrolled]
    alarms = [one.verdict == "known" for one in rows if truth[one.path] not in enrolled]
    return np.mean(found), np.mean(alarms)


def learning():
    """MPDD as two months, with the product's own calls from the photos on. Means over random splits, in percent."""
    dataset = crossview.read_dataset(data("mpdd")).with_absolute_paths()
    dogs = dataset.subset(make_trials(dataset, choose_protocol(dataset), 1)[0].test)
    results = [two_month_job(dogs, np.random.default_rng(split)) for split in range(PILES)]
    row("gallery", "F1 of the first month", "known found", "false alarms")
    for stage, scores in zip(("as filed", "reviewed", "trained"), 100 * np.mean(results, 0), strict=True):
        row(stage, *scores)


def two_month_job(dogs, rng):
    truth, (first, second) = (
        dict(zip(dogs.paths.tolist(), dogs.identities.tolist(), strict=True)),
        two_months(dogs, rng),
    )

    def who(entry):
        return truth[entry.path]

    def scores():
        return f1(gallery, who), *verdict_scores(gallery, second, truth)

    with tempfile.TemporaryDirectory() as work:
        crossview.identify(work, first, model="animal", enrol=True)
        gallery = crossview.Gallery(work)
        stages = [scores()]
        while not (progress := gallery.review_progress()).little_left:
            answer_next(gallery, who)
        stages.append(scores())
        summary = gallery.train().summary
        stages.append(scores())
    print(f"{len(first)} photos, {progress.answered} answers, then {len(second)} photos. {summary}")
    print(np.round(stages, 3).tolist(), flush=True)
    return stages


def speed():
    """50,000 images in 5,000 groups: blends of two real people each, with real changes. CPU seconds."""
    real, people, _, _ = unseen("cuhk03-pair1", "person")
    means, rng = group_sums(real, people) / np.bincount(people)[:, None], np.random.default_rng(0)
    who = np.arange(50_000) // 10
    centres = means[rng.integers(len(means), size=(2, 5000))].sum(0) / 2**0.5
    changes = (real - means[people])[rng.integers(len(real), size=len(who))]
    changes += 1e-4 * rng.standard_normal(changes.shape, np.float32)  # so that no two are equal
    groups = np.where(rng.random(len(who)) < 0.02, 5000 + who, who)  # some pictures have strayed
    with tempfile.TemporaryDirectory() as work:
        gallery = stored(Path(work), crossview.load("person"), centres[who] + changes, groups, np.arange(len(who)) % 4)
        times = np.empty((2, 31))
        for number in range(times.shape[1]):
            started = time.process_time()
            gallery.next_question()
            asked = time.process_time()
            answer_next(gallery, lambda entry: who[entry.id - 1])
            times[:, number] = asked - started, time.process_time() - asked
    row("first question after opening", "next question, median", "slowest", "answer, median")
    row(times[0, 0], np.median(times[0, 1:]), times[0, 1:].max(), np.median(times[1]))


if __name__ == "__main__":
    run(__doc__, questions, learning, speed)
