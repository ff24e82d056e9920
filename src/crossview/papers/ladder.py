"""From `hybrid-paper` to `hybrid`, one departure at a time. Each rung keeps those before it."""

from dataclasses import replace

from crossview.hybrid.settings import HYBRID, PAPER, HybridSettings


def _with_hybrids(settings: HybridSettings, *names: str) -> HybridSettings:
    return replace(settings, **{name: getattr(HYBRID, name) for name in names})


_FROZEN = replace(PAPER, epochs=0)
_DENSE = _with_hybrids(_FROZEN, "descriptors", "dimensions")
_SOFT = _with_hybrids(_DENSE, "whiten", "temperature", "variance_floor")
_XQDA = _with_hybrids(_SOFT, "residual", "fisher_components", "layers", "linear_start", "cosine")
_STRIPES = _with_hybrids(_XQDA, "band_rows", "components", "position")

#: By the name of its measurements: each rung's title and settings. All are frozen, so that they take no gradient step.
RUNGS = {
    "ladder-paper": ("The paper's, frozen", _FROZEN),
    "ladder-dense": ("+ dense patch Gaussians", _DENSE),
    "ladder-soft": ("+ whitening, with soft posteriors", _SOFT),
    "ladder-xqda": ("+ XQDA on the whole Fisher vector", _XQDA),
    "ladder-stripes": ("+ stripes, of 16 components", _STRIPES),
    "ladder-mirror": ("+ mirrored copies", _with_hybrids(_STRIPES, "mirror")),
}
