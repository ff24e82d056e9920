"""An `Encoder` restated in tensor operations, resizing included, for the ONNX exporter to trace."""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional

from crossview.data.images import Size
from crossview.features.backbone import BackboneExtractor
from crossview.metric.projection import ROW_SQUARED_NORM, TINY_NORM, Projection
from crossview.model.encoder import Branch, Encoder, Input

_HALF_PRECISION = 2**11  # Pillow's filter weights are whole multiples of one over its square


def _resample(planes: Tensor, target: int) -> Tensor:
    """Pillow's antialiased bilinear filter along the last axis, whose length is known only at run time.

    It is exact, since one level moves a hue or a backbone's output: the weights are whole numbers as
    Pillow's are, and are applied in two halves so that float32 holds every sum.
    """
    positions = 2 * torch.arange(planes.shape[-1]) + 1
    source = (positions[-1] + 1) // 2
    apart = (positions[:, None] * target - (2 * torch.arange(target) + 1) * source).abs()
    weights = (2 * source.clamp(min=target) - apart).clamp(min=0)
    weights = (2 * _HALF_PRECISION**2 * weights + weights.sum(0)) // (2 * weights.sum(0))
    high, low = (planes @ half.float() for half in (weights // _HALF_PRECISION, weights % _HALF_PRECISION))
    return ((high + (low / _HALF_PRECISION).floor()) / _HALF_PRECISION + 0.5).floor()


def resize(images: Tensor, size: Size) -> Tensor:
    """Across and then down. Newer Pillows shrink some shapes in the other order, which differs by a level at most."""
    planes = _resample(images.float().permute(0, 3, 1, 2), size[1])
    return _resample(planes.transpose(2, 3), size[0]).permute(0, 3, 2, 1)


def _unit(rows: Tensor) -> Tensor:
    return functional.normalize(rows, dim=-1, eps=TINY_NORM)


class EncoderGraph(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder
        networks = [part.network for branch in encoder.branches for part in branch.inputs if part.network]
        self.hybrids = nn.ModuleList(deepcopy(network).cpu() for network in networks)
        backbones = [extractor for extractor in encoder.extractors if isinstance(extractor, BackboneExtractor)]
        self.backbones = nn.ModuleList(deepcopy(extractor.network()).cpu() for extractor in backbones)

    def forward(self, images: Tensor) -> Tensor:
        backbones, features = iter(self.backbones), {}
        for extractor in self.encoder.extractors:
            resized = resize(images, extractor.size)
            features[extractor] = next(backbones)(resized) if isinstance(extractor, BackboneExtractor) else resized
        hybrids, outputs = iter(self.hybrids), []
        for branch in self.encoder.branches:
            parts = []
            for part in branch.inputs:
                values = features[part.source.extractor]
                if part.network is not None:
                    values = next(hybrids)(values)
                elif values.ndim == 4:
                    values = values.flatten(1) / 255
                parts.append(self._normalise(part, values[:, part.source.columns]))
            outputs.append(self._finish(branch, torch.cat(parts, 1)))
        return torch.cat(outputs, 1)

    @staticmethod
    def _normalise(part: Input, values: Tensor) -> Tensor:
        if part.mean is None:
            return values
        lengths = list(part.source.block_lengths(len(part.mean)))
        centred = values - torch.tensor(part.mean)
        if part.whitening is None:
            blocks = [_unit(block) for block in centred.split(lengths, 1)]
        else:
            matrices, blocks = part.whitening.matrices, []
            stripes = len(lengths) // len(matrices)
            for level, matrix in zip(centred.split([stripes * len(m) for m in matrices], 1), matrices, strict=True):
                whitened = _unit(level.unflatten(1, (stripes, -1)) @ torch.tensor(matrix))
                blocks.append(_unit(whitened - (part.source.contrast or 0) * whitened.mean(1, keepdim=True)).flatten(1))
        return torch.cat(blocks, 1) * (ROW_SQUARED_NORM / len(lengths)) ** 0.5

    @staticmethod
    def _finish(branch: Branch, values: Tensor) -> Tensor:
        if isinstance(projection := branch.projection, Projection):
            values = values - torch.tensor(projection.mean)
            if projection.landmarks is not None:
                landmarks = torch.tensor(projection.landmarks)
                apart = values.square().sum(1, keepdim=True) + landmarks.square().sum(1) - 2 * values @ landmarks.T
                values = (-projection.gamma * apart).exp()
            values = values @ torch.tensor(projection.matrix)
        if branch.weight is None:
            return values
        return values * (branch.weight / values.norm(dim=1, keepdim=True).clamp(min=TINY_NORM)).sqrt()
