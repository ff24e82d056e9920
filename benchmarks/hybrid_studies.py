"""The studies of the Deep LDA paper, and what each departure from it is worth.

Each study saves its rows to STUDY.json in the folder that CROSSVIEW_STUDIES names (default: hybrid-studies), and
measures only the rows that are missing there.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from common import data, mean_and_error, rank1, row, run
from paper_studies import choices, eigenvalues, kernels, losses, paper, training_choices
from study_results import recorded

import crossview
from crossview.data.splits import make_trials
from crossview.hybrid.settings import HYBRID, PAPER

FROZEN = replace(HYBRID, learn=(), layers=())
#: The best row of `tune_frozen`.
TUNED_FROZEN = replace(FROZEN, dimensions=(28,) * 3)


def compare(study, name, variants, dataset=None, **options):
    """Each variant against the first, on the same splits and seeds. `dataset` replaces the folder `name`."""

    def measure(method):
        (result,) = crossview.benchmark(data(name) if dataset is None else dataset, method, **options)
        return {
            "protocol": result.protocol,
            "rank1_by_trial": rank1(result).tolist(),
            "cmc": (100 * result.cmc).tolist(),
        }

    row(name, "rank-1", "change")
    scores = []
    for variant, method in variants.items():
        found = recorded(study, partial(measure, method), (method, options), data=name, variant=variant)
        scores.append(np.array(found["rank1_by_trial"]))
        row(variant, mean_and_error(scores[-1]), mean_and_error(scores[-1] - scores[0]))


def tune_frozen():
    """On the training identities of the first VIPeR trial alone."""
    dataset = crossview.read_dataset(data("viper"))
    training = dataset.subset(make_trials(dataset, "viper")[0].train)
    changes = [{}, {"variance_power": 0.2}, {"temperature": 8.0}, {"dimensions": (28,) * 3}]
    changes += [{"components": count, "dimensions": (size,) * 3} for count in (32, 64, 256) for size in (16, 28)]
    changes.append({"variance_power": 0.2, "temperature": 8.0, "components": 32, "dimensions": (28,) * 3})
    variants = {str(change or "as hybrid starts"): replace(FROZEN, **change) for change in changes}
    compare("tune_frozen", "viper-validation", variants, training, trials=4)


def end_to_end():
    variants = {"hybrid": HYBRID, "frozen, tuned": TUNED_FROZEN}
    compare("end_to_end", "viper", variants)
    compare("end_to_end", "cuhk01", variants, protocol="cuhk01-100", trials=10)
    compare(
        "end_to_end", "cuhk03-pair1", {"hybrid": HYBRID, "lomo+mlapg": "lomo+mlapg"}, protocol="single-shot", trials=3
    )


def parts():
    variants = {
        "hybrid": HYBRID,
        "mixture not learnt": replace(HYBRID, learn=("projection", "pooling", "layers")),
        "no layers": replace(HYBRID, layers=()),
        "no eigenvalue loss": replace(HYBRID, eigenvalue_weight=0.0),
    }
    compare("parts", "viper", variants, trials=3)
    compare("parts", "cuhk01", variants, protocol="cuhk01-100", trials=3)


def trained_departures():
    variants = {
        "hybrid": HYBRID,
        "Eq. 10 on the batch itself": replace(HYBRID, objective="lda"),
        "no matching loss": replace(HYBRID, matching_weight=0.0),
        "projection and pooling not learnt": replace(HYBRID, learn=PAPER.learn),
        "those, and Algorithm 1 by SGD": replace(
            HYBRID,
            learn=PAPER.learn,
            alternate_every=1,
            optimizer=PAPER.optimizer,
            learning_rate=PAPER.learning_rate,
            weight_decay=PAPER.weight_decay,
        ),
        "layers from random weights": replace(HYBRID, residual=False, layers=(1024, 256), fisher_components=256),
    }
    compare("trained_departures", "viper", variants, trials=3)


def departures():
    """Those that need no training, measured without it."""
    variants = {
        "hybrid, frozen": FROZEN,
        "the paper's descriptors": replace(
            FROZEN, descriptors=("sift", "histograms"), dimensions=PAPER.dimensions, band_rows=1, mirror=False
        ),
        "Lab alone": replace(FROZEN, descriptors=HYBRID.descriptors[:1], dimensions=HYBRID.dimensions[:1]),
        "one global pool": replace(FROZEN, band_rows=0),
        "no centre weight": replace(FROZEN, centre_weight=False),
        "temperature 1": replace(FROZEN, temperature=1.0),
        "no variance weights": replace(FROZEN, variance_power=0.0),
        "no mirroring": replace(FROZEN, mirror=False),
        "256 components": replace(FROZEN, components=PAPER.components),
        "a final LDA": replace(FROZEN, residual=False),
    }
    compare("departures", "viper", variants, trials=3)


if __name__ == "__main__":
    of_the_paper = paper, kernels, eigenvalues, losses, choices, training_choices
    run(__doc__, *of_the_paper, tune_frozen, end_to_end, parts, trained_departures, departures)
