"""Generated animals with patterned coats, and models for them."""

import numpy as np
from PIL import Image
from scipy import ndimage

import crossview
from crossview.features.backbone import BodyFinder, QuantisedBackbone
from crossview.model.ready import animal_extractor, untrained_encoder

SIDE = 288
ANIMALS = 7


def disc(side, radius=0.36):
    return np.hypot(*((np.indices((side, side)) + 0.5) / side - 0.5)) < radius


def pattern(seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(SIDE, SIDE)), 3.5)
    return 128 + 90 * np.tanh(3 * noise / noise.std())


def photo(animal, turn=0, scene=100):
    """A round animal seen from above, pasted on a scene that is as strongly marked as its coat."""
    levels = np.where(disc(SIDE), ndimage.rotate(pattern(animal), turn, reshape=False, order=1), pattern(scene))
    return np.repeat(levels.astype(np.uint8)[..., None], 3, 2)


def stripes(animal, shift):
    """A coat of short stripes that fills the picture. Part of its pattern is that of the whole species."""
    own, shared = (np.random.default_rng(seed).normal(size=(SIDE, SIDE)) for seed in (animal, 99))
    bands = ndimage.gaussian_filter(own + 1.2 * shared, (6, 4)) - ndimage.gaussian_filter(own + 1.2 * shared, (6, 5.3))
    levels = 128 + 90 * np.tanh(3 * np.roll(bands, shift, 0) / bands.std())
    return np.repeat(levels.astype(np.uint8)[..., None], 3, 2)


def animal_models(backbones, monkeypatch):
    """With marks and without. The network has random weights, so it is told where the body is."""
    monkeypatch.setattr(BodyFinder, "foregrounds", lambda _, features: np.float32([disc(16)] * len(features)))
    finder = animal_extractor(str(backbones / "dinov2")).quantised()
    encoders = map(untrained_encoder, [finder, QuantisedBackbone(**vars(finder))])
    return [crossview.Model("animal", encoder, 32, 0, frozenset()) for encoder in encoders]


def write_herd(tmp_path, turns=(0, 100), animals=ANIMALS):
    for animal in range(animals):
        (folder := tmp_path / "herd" / f"animal{animal}").mkdir(parents=True)
        for turn in turns:
            Image.fromarray(photo(animal, turn, 100 + turn)).save(folder / f"{turn}.png")
    return tmp_path / "herd"
