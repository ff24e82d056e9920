"""MLAPG as the poster states it, in float64 NumPy. The tests and the benchmarks compare against it."""

import numpy as np
from scipy.special import expit


def plain_mlapg(vectors, identities, cameras, max_iter=300, tol=1e-4):
    """Returns the mean, the projection, and the loss and the rank after each iteration."""
    mean = vectors.mean(0, dtype=float)
    centred = vectors - mean
    values, axes = np.linalg.eigh(centred @ centred.T)
    kept = values > 1e-10 * values[-1]
    rows, basis = axes[:, kept] * np.sqrt(values[kept]), centred.T @ (axes[:, kept] / np.sqrt(values[kept]))
    views = np.unique(cameras, return_inverse=True)[1]
    left, right = views < views.max(), views > 0
    x, z, paired = rows[left], rows[right], views[left, None] < views[right]
    y = np.where(identities[left, None] == identities[right], 1, -1)
    w = paired / np.where(y > 0, (paired & (y > 0)).sum(), (paired & (y < 0)).sum())

    def distances(m):
        xm = x @ m
        return (xm * x).sum(1)[:, None] + (z @ m * z).sum(1) - 2 * xm @ z.T

    def loss(d):
        return (w * np.logaddexp(0, y * (d - mu))).sum()

    m = previous = np.eye(rows.shape[1])
    mu, step, a, losses, ranks = distances(m)[paired].mean(), 256.0, 0.0, [], []
    while len(losses) < max_iter and (len(losses) < 2 or abs(losses[-2] - losses[-1]) >= tol * losses[-2]):
        following = (1 + np.sqrt(1 + 4 * a * a)) / 2
        v, previous, a = m + (a - 1) / following * (m - previous), m, following
        d = distances(v)
        g = w * y * expit(y * (d - mu))
        cross = x.T @ g @ z
        gradient, at_v = x.T * g.sum(1) @ x - cross - cross.T + z.T * g.sum(0) @ z, loss(d)
        while True:
            values, axes = np.linalg.eigh(v - step * gradient)
            factor = axes[:, values > 0] * np.sqrt(values[values > 0])
            m = factor @ factor.T
            if (new := loss(distances(m))) <= at_v + (gradient * (m - v)).sum() + ((m - v) ** 2).sum() / (2 * step):
                break
            step /= 2
        losses.append(new)
        ranks.append(factor.shape[1])
    return mean, basis @ factor, losses, ranks
