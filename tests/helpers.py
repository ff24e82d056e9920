from dataclasses import replace

import numpy as np
from PIL import Image

from crossview import HybridSettings
from crossview.hybrid.settings import PAPER

QUICK_HYBRID = HybridSettings(
    ("gaussians-lab",), (6,), components=4, fisher_components=8, epochs=2, steps_per_epoch=(2, 2)
)
QUICK_PAPER = replace(PAPER, components=4, layers=(32, 16), epochs=2, alternate_every=1)
AWKWARD_NAMES = ["<script>alert(1)</script>", "=1+1", "../x", "O'Brien", "'=quoted", 'a,b;"c"', "Zoë", "007", "NA"]


def noise(seed, height=32, width=24):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def write_images(root, names):
    for seed, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise(seed)).save(root / name, "PNG")
    return root


def touch(root, names):
    """Readers look at names alone, so empty files will do."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def two_views(identities=30, length=80, shots=1, cameras=2, seed=0):
    """Vectors whose identity lies in a few directions, under larger nuisance in others."""
    rng = np.random.default_rng(seed)
    people = np.repeat(np.arange(identities), cameras * shots)
    views = np.tile(np.repeat(np.arange(cameras), shots), identities)
    vectors = 0.1 * rng.normal(size=(len(people), length))
    vectors[:, :8] += rng.normal(size=(identities, 8))[people]
    vectors[:, 8:14] += 3 * rng.normal(size=(len(people), 6))
    return vectors / np.sqrt(vectors.var(0).sum()), people, views
