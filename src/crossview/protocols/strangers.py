"""The searches by which verdicts are scored: random galleries, strangers, and the conditions that they come in."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from crossview.data.labels import Rows, codes
from crossview.data.pictures.images import ImageLike, Pixels, read_image
from crossview.evaluation.retrieval import Rules
from crossview.features.base import Vectors
from crossview.marks.pool import Leads
from crossview.matching.calibration import Calibration
from crossview.matching.conditions import ALTERATIONS, facts_of
from crossview.matching.judge import Judge
from crossview.matching.sides import together
from crossview.matching.tracks import Queries, Tracks
from crossview.matching.verdicts import Verdict
from crossview.protocols.open_set import OpenSetScores, Rates
from crossview.protocols.reliability import reliability

#: Galleries are drawn until this many identities have been enrolled in all, within these numbers of draws.
_ENROLMENTS, _MIN_DRAWS, _MAX_DRAWS = 200, 5, 40
_MAX_QUERIES = 1000
#: Where every image is both a query and in the gallery, each draw takes this share of them out as its queries.
_QUERY_SHARE = 0.2
#: A gallery size is tried if that leaves half as many identities as strangers.
_GALLERY_SIZES = (5, 50, 300)
_TRACK_LENGTHS = (2, 5, 50)
#: How many altered pictures are enrolled, and how many are searched with.
_ALTERED_ENROLLED, _ALTERED_QUERIES = (0, 1, 3, 30), 150


@dataclass(frozen=True)
class Condition:
    """How a search differs from the protocol's own."""

    #: The number of enrolled identities; by default half of them.
    identities: int | None = None
    one_image: bool = False
    #: The queries are strangers' images from the gallery's side.
    same_camera: bool = False
    #: The most images of one track that make up a query.
    frames: int = 1
    #: The one of `ALTERATIONS` that the queries have undergone, and so have this many identities' only images.
    alteration: str = ""
    altered: int = 0


def _strongest(leads: NDArray[np.object_]) -> Leads:
    """The leads of a track, from those of its pictures."""
    return dict(sorted((pair for own in leads if own for pair in own.items()), key=lambda pair: pair[1]))


@dataclass(frozen=True, eq=False)
class OpenSetTask:
    """`query` and `gallery` are rows of `sightings`. `trusted` (n,) is False for images that trained the model."""

    sightings: Tracks
    rules: Rules
    query: Rows
    gallery: Rows
    trusted: NDArray[np.bool_]
    calibration: Calibration
    false_alarm: float
    #: By alteration, `sightings` in which the `rows_to_alter` are altered.
    alterations: Mapping[str, Tracks] = field(default_factory=dict)

    @cached_property
    def _people(self) -> Rows:
        """The identities that are searched for and could be enrolled."""
        return np.intersect1d(self.rules.identities[self.query], self.rules.identities[self.gallery])

    @cached_property
    def rows_to_alter(self) -> tuple[Rows, Rows]:
        """Some queries, and one gallery image each of some identities."""
        rng, people = np.random.default_rng(0), self.rules.identities
        shuffled = rng.permutation(self.gallery[np.isin(people[self.gallery], self._people)])
        enrolled = shuffled[np.sort(np.unique(people[shuffled], return_index=True)[1])]
        enrolled = enrolled[: min(max(_ALTERED_ENROLLED), len(enrolled) // 2)]
        return rng.permutation(np.setdiff1d(self.query, enrolled))[:_ALTERED_QUERIES], enrolled

    def with_alterations(self, images: Sequence[ImageLike], embed: Callable[[list[Pixels]], Vectors]) -> "OpenSetTask":
        """`images` are those of the sightings."""
        rows, alterations = np.concatenate(self.rows_to_alter), {}
        for name, alter in ALTERATIONS.items():
            pictures = [alter(read_image(images[row])) for row in rows]
            alterations[name] = copy = self.sightings[np.arange(len(self.sightings))]
            copy.vectors[rows], copy.facts[rows] = embed(pictures), facts_of(pictures)
            copy.leads[rows] = None
        return replace(self, alterations=alterations)

    def conditions(self) -> Iterator[tuple[str, Condition]]:
        """Those that the data allows, with their names."""
        people, cameras = self.rules.identities, self.sightings.cameras
        if not np.isin(cameras[self.query], cameras[self.gallery]).any():
            yield "same camera", Condition(same_camera=True)
        for size in _GALLERY_SIZES:
            if 1.5 * size <= len(self._people):
                yield f"gallery of {size}", Condition(identities=size)
        if np.bincount(people[self.gallery]).max() > 1:
            yield "one image each", Condition(one_image=True)
        for frames in _TRACK_LENGTHS:
            if np.median(np.bincount(codes(self._tracks[self.query]))) >= frames:
                yield f"tracks of {frames}", Condition(frames=frames)
        for name in self.alterations:
            for count in _ALTERED_ENROLLED:
                if count <= len(self.rows_to_alter[1]):
                    yield f"{name}, {count} such enrolled", Condition(alteration=name, altered=count)

    @cached_property
    def _tracks(self) -> Rows:
        """Without tracks, an identity's images from one camera are one."""
        return codes(self.rules.identities, self.sightings.cameras, self.sightings.names)

    def _draw(self, condition: Condition, size: int, rng: np.random.Generator) -> tuple[Rows, Rows, Rows]:
        """The rows of the queries, of the gallery's plain images, and of its altered ones."""
        people = self.rules.identities
        query, altered = self.query, self.query[:0]
        if condition.alteration:
            query, altered = self.rows_to_alter[0], rng.permutation(self.rows_to_alter[1])[: condition.altered]
        elif condition.same_camera:
            query = self.gallery
        elif np.isin(query, self.gallery).all():
            units = self._tracks[query] if condition.frames > 1 else query
            distinct = rng.permutation(np.unique(units))
            query = query[np.isin(units, distinct[: max(round(_QUERY_SHARE * len(distinct)), 2)])]
        order = rng.permutation(np.setdiff1d(self._people, people[altered]))
        strangers = order[size - len(altered) :]
        if condition.same_camera:
            query = query[np.isin(people[query], strangers)]
        gallery = rng.permutation(np.setdiff1d(self.gallery, query))
        left_out = np.isin(people[gallery], [*strangers, *people[altered]])
        if condition.identities is not None:  # distractors too
            left_out |= ~np.isin(people[gallery], order)
        gallery = gallery[~left_out]
        if condition.one_image:
            gallery = gallery[np.unique(people[gallery], return_index=True)[1]]
        return query, gallery, altered

    def _search(self, condition: Condition, size: int, rng: np.random.Generator) -> Iterator[tuple[Verdict, str, bool]]:
        """For each query of one draw: its verdict, its identity, and whether that is enrolled."""
        query, plain, altered = self._draw(condition, size, rng)
        if not len(query) or not len(rows := np.concatenate([plain, altered])):
            return
        groups = self._tracks[query] if condition.frames > 1 else query
        members = [
            query[groups == one][: condition.frames] for one in rng.permutation(np.unique(groups))[:_MAX_QUERIES]
        ]
        source, gallery = self.alterations.get(condition.alteration, self.sightings), self.sightings[rows]
        gallery.vectors[len(plain) :], gallery.facts[len(plain) :] = source.vectors[altered], source.facts[altered]
        asking, firsts = source[np.concatenate(members)], np.array([one[0] for one in members])
        numbers = np.repeat(np.arange(len(members)), [*map(len, members)])
        queries = Queries.of(asking.vectors, asking.cameras, asking.facts, groups=numbers)
        queries = replace(queries, sides=together(asking.sides, numbers))
        queries.leads[:] = [_strongest(source.leads[own]) for own in members]
        same, ignored = (pairs.toarray() for pairs in self.rules.pairs(firsts, rows))
        verdicts = Judge(self.calibration, gallery, self.trusted[rows]).decide(queries, self.false_alarm, ignored)
        # Someone who is enrolled only by images that the rules ignore is neither a stranger nor there to be found.
        for row in np.flatnonzero((same & ~ignored).any(1) | ~same.any(1)):
            yield verdicts[row], source.identities[firsts[row]], bool(same[row].any())

    def _scores(self, condition: Condition) -> OpenSetScores | None:
        rng, size = np.random.default_rng(0), condition.identities or (len(self._people) + 1) // 2
        draws = np.clip(_ENROLMENTS // max(size, 1), _MIN_DRAWS, _MAX_DRAWS if condition.identities else _MIN_DRAWS)
        found = [one for _ in range(draws) for one in self._search(condition, size, rng)]
        if all(enrolled for *_, enrolled in found):
            return None
        verdicts, identities, enrolled = zip(*found, strict=True)
        return OpenSetScores(
            **vars(Rates.of(verdicts, identities, np.array(enrolled))),
            asked_false_alarm=self.false_alarm,
            extrapolated=bool(np.mean([verdict.extrapolated for verdict in verdicts]) > 0.5),
            reliability=reliability(verdicts, identities),
        )

    def scores(self, frames: int = 1, by_condition: bool = False) -> OpenSetScores | None:
        """With queries of up to `frames` images. None if there are too few identities to have strangers."""
        if (usual := self._scores(Condition(frames=frames))) is None or usual.found is None:
            return None
        others = {name: self._scores(condition) for name, condition in self.conditions()} if by_condition else {}
        return replace(usual, conditions={name: found.rates for name, found in others.items() if found})
