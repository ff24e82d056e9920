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

from crossview.data.images import Pixels, Size
from crossview.features.base import Vectors
from crossview.runtime.floors import MIN_LEVEL

_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
#: The standard deviation of the Gaussian that favours the middle columns, as a fraction of the image's width.
_CENTRE_SIGMA = 0.25
#: The slope and shift of the foreground sigmoid. The shift makes about two thirds of a crop count as foreground.
_FOREGROUND_GAIN, _FOREGROUND_OFFSET = 2.0, 0.4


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
    return ((levels - levels.new_tensor(_IMAGENET_MEAN)) / levels.new_tensor(_IMAGENET_DEVIATION)).permute(0, 3, 1, 2)


def _centre_weights(columns: int, like: Tensor) -> Tensor:
    across = (torch.arange(columns, dtype=like.dtype, device=like.device) - (columns - 1) / 2) / columns
    return (-0.5 * (across / _CENTRE_SIGMA) ** 2).exp()


def foreground(tokens: list[Tensor]) -> Tensor:
    """(N, rows, columns) weights in 0..1: high for tokens that resemble those down the middle of the crop.

    Nothing is learnt, so it serves animals as well as people.
    """
    units = torch.cat([functional.normalize(level - level.mean((1, 2), keepdim=True), dim=3) for level in tokens], 3)
    middle = (units * _centre_weights(units.shape[2], units)[:, None]).sum((1, 2), keepdim=True)
    similarity = (units * middle).sum(3)
    similarity = similarity - similarity.mean((1, 2), keepdim=True)
    spread = (similarity.square().mean((1, 2), keepdim=True) + MIN_LEVEL).sqrt()
    return torch.sigmoid(_FOREGROUND_GAIN * (similarity / spread + _FOREGROUND_OFFSET))


def pool_stripes(grid: Tensor, weights: Tensor, stripes: int) -> Tensor:
    """Weighted means of (N, rows, columns, width) over half-overlapping triangular stripes: (N, stripes * width)."""
    rows = (torch.arange(grid.shape[1], dtype=grid.dtype, device=grid.device) + 0.5) * (stripes / grid.shape[1])
    shares = (1 - (rows - 0.5 - torch.arange(stripes, device=grid.device)[:, None]).abs()).relu()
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

    def __init__(self, folder: Path, levels: tuple[int, ...], stripes: int, pool: Callable[..., Tensor]) -> None:
        super().__init__()
        with quiet_transformers():
            self.network = AutoModel.from_pretrained(folder, use_safetensors=True, trust_remote_code=False).float()
        self.levels, self.stripes, self.pool = levels, stripes, pool
        self.eval().requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        output = self.network(imagenet_input(images), output_hidden_states=True)
        states = [output.hidden_states[level] for level in self.levels]
        stripes = self.pool(states, self.stripes, images.shape[1:3], self.network.config)
        return torch.cat([stripes, output.pooler_output.flatten(1)], 1)

    def transform(self, images: Pixels) -> Iterator[Vectors]:
        device = self.network.device
        for chunk in torch.tensor(images).split(8 if device.type == "cpu" else 128):
            with torch.inference_mode():
                vectors = self(chunk.to(device))
            yield vectors.cpu().numpy()
