"""Write the marks' whitening and visual words, from generated coats. They did as well as those from real animals.

    python benchmarks/marks_whitening.py

Stored marks are in these coordinates, so the file must not change once it is released.
"""

from pathlib import Path

import numpy as np
from scipy import ndimage
from sklearn.cluster import MiniBatchKMeans

from crossview import marks
from crossview.marks.descriptors import at_keypoints, on_grid, unit
from crossview.marks.layout import DIMENSIONS

COATS = 160
WORDS = 1024


def coat(seed):
    """Bands, lines and spots of three sizes, in random directions."""
    rng, levels = np.random.default_rng(seed), np.zeros((160, 160))
    for size in (1.5, 3, 6):
        noise = ndimage.gaussian_filter(rng.normal(size=(240, 240)), (size * rng.uniform(1, 4), size))
        noise = ndimage.rotate(noise, rng.uniform(0, 180), reshape=False, order=1)[40:200, 40:200]
        noise /= noise.std()
        pattern = [np.tanh(3 * noise), np.exp(-9 * noise**2), noise > 1.2][rng.integers(3)]
        levels += rng.exponential() ** 2 * pattern * rng.choice([-1, 1])
    return (30 * levels / levels.std() + 2 * rng.normal(size=levels.shape)).astype(np.float32)


def fit(descriptors):
    variances, axes = np.linalg.eigh(np.cov(descriptors.T))
    return descriptors.mean(0), axes[:, -DIMENSIONS:] / np.sqrt(variances[-DIMENSIONS:])


if __name__ == "__main__":
    coats, mask = [coat(seed) for seed in range(COATS)], np.pad(np.ones((128, 128), np.float32), 16)
    kinds = [np.vstack([describe(one, mask)[1] for one in coats]) for describe in (at_keypoints, on_grid)]
    means, projections = (np.array(part, np.float16) for part in zip(*map(fit, kinds), strict=True))
    clusters = MiniBatchKMeans(WORDS, random_state=0).fit(unit((kinds[0] - means[0]) @ projections[0]))
    words = unit(clusters.cluster_centers_).astype(np.float16)
    np.savez(Path(marks.__file__).with_name("whitening.npz"), means=means, projections=projections, words=words)
