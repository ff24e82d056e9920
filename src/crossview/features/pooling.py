"""A pretrained network with its hidden states pooled into stripes, as one module that ONNX can express."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModel
from transformers.utils import logging

from crossview.data.pictures.images import Pixels, Size
from crossview.features.base import Vectors
from crossview.networks.preprocessing import TORCHREID
from crossview.networks.stripes import (
    FOREGROUND_GAIN,
    FOREGROUND_OFFSET,
    OUTLINE_GAIN,
    centre_and_border,
    centre_weights,
    stripe_shares,
)
from crossview.runtime.floors import MIN_LEVEL, MIN_NORM


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Silence transformers' progress bar, and its warning that the unused classifier's weights were not loaded."""
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def imagenet_input(images: Tensor) -> Tensor:
    """Pixel values 0..255 as (N, H, W, 3) to standardised (N, 3, H, W)."""
    levels = images.float() / 255
    return ((levels - levels.new_tensor(TORCHREID.mean)) / levels.new_tensor(TORCHREID.deviation)).permute(0, 3, 1, 2)


def _centre_weights(columns: int, like: Tensor) -> Tensor:
    return like.new_tensor(centre_weights(int(columns)).tolist())


def foreground(tokens: list[Tensor]) -> Tensor:
    """(N, rows, columns) weights in 0..1: high for tokens that resemble those down the middle of the crop.

    Nothing is learnt, so it serves animals as well as people.
    """
    units = torch.cat([functional.normalize(level - level.mean((1, 2), keepdim=True), dim=3) for level in tokens], 3)
    middle = (units * _centre_weights(units.shape[2], units)[:, None]).sum((1, 2), keepdim=True)
    similarity = (units * middle).sum(3)
    similarity = similarity - similarity.mean((1, 2), keepdim=True)
    spread = (similarity.square().mean((1, 2), keepdim=True) + MIN_LEVEL).sqrt()
    return torch.sigmoid(FOREGROUND_GAIN * (similarity / spread + FOREGROUND_OFFSET))


def outline(tokens: Tensor, size: Size, config: Any) -> Tensor:
    """(N, patches) from tokens (N, tokens, channels): above one half where more like the centre than the border."""
    rows, columns = (int(side) // config.patch_size for side in size)
    units = functional.normalize(functional.layer_norm(tokens[:, -rows * columns :], tokens.shape[2:]), dim=2)
    inner, outer = functional.normalize(
        units.new_tensor(centre_and_border(rows, columns).tolist()) @ units, dim=2
    ).unbind(1)
    gap = (inner - outer).square().sum(1, keepdim=True) / 2 + MIN_NORM
    return torch.sigmoid(OUTLINE_GAIN * (units * (inner - outer)[:, None]).sum(2) / gap)


def pool_stripes(grid: Tensor, weights: Tensor, stripes: int) -> Tensor:
    """Weighted means of (N, rows, columns, width) over half-overlapping triangular stripes: (N, stripes * width)."""
    shares = grid.new_tensor(stripe_shares(int(grid.shape[1]), stripes).tolist())
    sums = shares @ (grid * weights[..., None]).sum(2)
    return (sums / (shares @ weights.sum(2, keepdim=True))).flatten(1)


def pool_feature_maps(maps: list[Tensor], stripes: int, size: Size, config: Any) -> Tensor:
    """A convolutional network's maps (N, channels, rows, columns) to (N, length), weighted towards the middle."""
    grids = [level.permute(0, 2, 3, 1) for level in maps]
    weights = [_centre_weights(grid.shape[2], grid).expand(1, grid.shape[1], -1) for grid in grids]
    # These are outputs of ReLUs, whose few large values would dominate without the square root.
    return torch.cat([pool_stripes(*level, stripes) for level in zip(grids, weights, strict=True)], 1).sqrt()


def pool_tokens(tokens: list[Tensor], stripes: int, size: Size, config: Any) -> Tensor:
    """A transformer's tokens (N, tokens, channels) to (N, length), weighted towards the foreground."""
    rows, columns = (side // config.patch_size for side in size)
    grids = [level[:, -rows * columns :].unflatten(1, (rows, columns)) for level in tokens]
    grids = [functional.layer_norm(grid, grid.shape[3:]) for grid in grids]
    weights = foreground(grids[-2:])
    return torch.cat([pool_stripes(grid, weights, stripes) for grid in grids], 1)


class PooledBackbone(nn.Module):
    """Images (N, H, W, 3) of pixel values 0..255 to (N, length)."""

    def __init__(
        self, folder: Path, levels: tuple[int, ...], stripes: int, pool: Callable[..., Tensor], outlines: bool = False
    ) -> None:
        super().__init__()
        with quiet_transformers():
            self.network = AutoModel.from_pretrained(folder, use_safetensors=True, trust_remote_code=False).float()
        self.levels, self.stripes, self.pool, self.outlines = levels, stripes, pool, outlines
        self.eval().requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        output = self.network(imagenet_input(images), output_hidden_states=True)
        states = [output.hidden_states[level] for level in self.levels]
        stripes = self.pool(states, self.stripes, images.shape[1:3], self.network.config)
        body = [outline(states[-1], (images.shape[1], images.shape[2]), self.network.config)] if self.outlines else []
        return torch.cat([stripes, output.pooler_output.flatten(1), *body], 1)

    def transform(self, images: Pixels) -> Iterator[Vectors]:
        device = self.network.device
        for chunk in torch.tensor(images).split(8 if device.type == "cpu" else 128):
            with torch.inference_mode():
                vectors = self(chunk.to(device))
            yield vectors.cpu().numpy()
