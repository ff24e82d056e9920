"""DINOv2 and its pooling as an ONNX graph whose dense layers multiply 8-bit integers. It needs no PyTorch.

Apart from that rounding, it computes what `features.pooling.PooledBackbone` does.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossview.data.pictures.images import Size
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
from crossview.runtime.onnx_graph import Value

Floats = NDArray[np.float32]

#: Processors without VNNI add two products in 16 bits. Larger weights would overflow there, and give other vectors.
_MAX_WEIGHT = 64
_MAX_INPUT = 127


@dataclass(frozen=True)
class _Dense:
    """x @ matrix + bias, for `matrix` (inputs, outputs)."""

    matrix: Floats
    bias: Floats

    def after(self, scale: Floats, shift: Floats) -> "_Dense":
        """The layer that is applied to x, where this one is applied to x * scale + shift."""
        return _Dense(scale[:, None] * self.matrix, (shift[:, None] * self.matrix).sum(0) + self.bias)

    def times(self, scale: Floats) -> "_Dense":
        return _Dense(self.matrix * scale, self.bias * scale)

    def __call__(self, tokens: Value) -> Value:
        """Each token and each column of the matrix has a scale of its own, so a batch's images stay independent."""
        column_scales = np.maximum(np.abs(self.matrix).max(0), MIN_NORM) / _MAX_WEIGHT
        integers = np.rint(self.matrix / column_scales).astype(np.int8)
        largest = tokens.apply("Abs").apply("ReduceMax", [-1]) + MIN_NORM
        rounded = (tokens / largest).apply("QuantizeLinear", 1 / _MAX_INPUT, np.uint8(128))
        product = rounded.apply("MatMulInteger", integers, np.uint8(128)).cast(np.float32)
        return product * (column_scales / _MAX_INPUT) * largest + self.bias


@dataclass(frozen=True)
class Dinov2:
    """The network's `config.json`, and its weights under the names that transformers saves them with."""

    config: dict[str, Any]
    weights: dict[str, Floats]

    def __call__(
        self, images: Value, size: Size, levels: tuple[int, ...], stripes: int, outline: bool = False
    ) -> Value:
        """Pixel values 0..255 as float32 (N, *size, 3), to the stripes of the `levels`, the summary and any outline."""
        grid = (size[0] // self.config["patch_size"], size[1] // self.config["patch_size"])
        states = [self._embed(images, grid)]
        for layer in range(self.config["num_hidden_layers"]):
            states.append(self._layer(states[-1], f"encoder.layer.{layer}"))
        patches = [self._standardise(states[level].apply("Slice", [1], [2**31], [1]), 1e-5) for level in levels]
        summary = self._standardise(states[-1].apply("Gather", 0, axis=1), self.config["layer_norm_eps"])
        scale, shift = self._pair("layernorm")
        parts = [*_pool(patches, grid, stripes), summary * scale + shift]
        return images.graph.add("Concat", *parts, *([_outline(patches[-1], grid)] if outline else []), axis=1)

    def _pair(self, name: str) -> tuple[Floats, Floats]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def _dense(self, *names: str) -> _Dense:
        """The named layers, with their outputs side by side."""
        matrices, biases = zip(*map(self._pair, names), strict=True)
        return _Dense(np.vstack(matrices).T, np.hstack(biases))

    def _standardise(self, tokens: Value, epsilon: float) -> Value:
        return tokens.apply("LayerNormalization", np.ones(self.config["hidden_size"]), epsilon=epsilon)

    def _embed(self, images: Value, grid: Size) -> Value:
        """(N, 1 + patches, width): the class token, then the patches by rows, each with its position added."""
        width, patch = self.config["hidden_size"], self.config["patch_size"]
        pixels = (images - 255 * np.array(TORCHREID.mean)) / (255 * np.array(TORCHREID.deviation))
        patches = pixels.apply("Transpose", perm=[0, 3, 1, 2]).apply(
            "Conv", *self._pair("embeddings.patch_embeddings.projection"), strides=[patch, patch]
        )
        first, positions = np.split(self.weights["embeddings.position_embeddings"][0], [1])
        side = round(len(positions) ** 0.5)
        planes = positions.T.reshape(1, width, side, side)
        patches += images.graph.add("Resize", planes, "", "", [1, width, *grid], mode="cubic")
        tokens = patches.apply("Reshape", [0, width, -1]).apply("Transpose", perm=[0, 2, 1])
        class_token = np.pad(self.weights["embeddings.cls_token"][0] + first, ((0, grid[0] * grid[1]), (0, 0)))
        return tokens.apply("Pad", [0, 1, 0, 0, 0, 0]) + class_token

    def _layer(self, tokens: Value, name: str) -> Value:
        """The norms' and the residuals' scales go into the dense layers, which evens out the values to be rounded."""
        epsilon, heads = self.config["layer_norm_eps"], self.config["num_attention_heads"]
        width = self.config["hidden_size"]
        project = self._dense(*(f"{name}.attention.attention.{part}" for part in ("query", "key", "value")))
        project = project.after(*self._pair(f"{name}.norm1"))
        project = project.times(np.repeat([(width / heads) ** -0.5, 1, 1], width).astype(np.float32))
        projected = project(self._standardise(tokens, epsilon)).apply("Reshape", [0, 0, 3, heads, -1])
        by_head = projected.apply("Transpose", perm=[2, 0, 3, 1, 4])
        queries, keys, values = (by_head.apply("Gather", part) for part in range(3))
        attended = (queries @ keys.apply("Transpose", perm=[0, 1, 3, 2])).apply("Softmax") @ values
        merge = self._dense(f"{name}.attention.output.dense").times(self.weights[f"{name}.layer_scale1.lambda1"])
        tokens += merge(attended.apply("Transpose", perm=[0, 2, 1, 3]).apply("Reshape", [0, 0, width]))

        widen = self._dense(f"{name}.mlp.fc1").after(*self._pair(f"{name}.norm2"))
        narrow = self._dense(f"{name}.mlp.fc2").times(self.weights[f"{name}.layer_scale2.lambda1"])
        return tokens + narrow(_gelu(widen(self._standardise(tokens, epsilon))))


def _gelu(values: Value) -> Value:
    return values * ((values / 2**0.5).apply("Erf") + 1.0) * 0.5


def _centred(values: Value) -> Value:
    return values - values.apply("ReduceMean", [1])


def _foreground(levels: list[Value], grid: Size) -> Value:
    """(N, patches, 1), as `features.pooling.foreground` gives it."""
    centred = map(_centred, levels)
    units = levels[0].graph.add("Concat", *(one / (one.apply("ReduceL2", [2]) + MIN_NORM) for one in centred), axis=2)
    middle = units.graph.add("MatMul", np.tile(centre_weights(grid[1]), (1, grid[0])), units)
    similarity = _centred(units @ middle.apply("Transpose", perm=[0, 2, 1]))
    spread = ((similarity * similarity).apply("ReduceMean", [1]) + MIN_LEVEL).apply("Sqrt")
    return ((similarity / spread + FOREGROUND_OFFSET) * FOREGROUND_GAIN).apply("Sigmoid")


def _outline(tokens: Value, grid: Size) -> Value:
    """(N, patches) above one half where a patch is more like the crop's centre than like its border."""

    def unit(rows: Value) -> Value:
        return rows / (rows.apply("ReduceL2", [2]) + MIN_NORM)

    units = unit(tokens)
    inner, outer = (unit(units.graph.add("MatMul", weights[None], units)) for weights in centre_and_border(*grid))
    direction = inner - outer
    gap = (direction * direction).apply("ReduceSum", [2]) * 0.5 + MIN_NORM
    return (
        ((units @ direction.apply("Transpose", perm=[0, 2, 1])) / gap * OUTLINE_GAIN).apply("Sigmoid").apply("Flatten")
    )


def _pool(levels: list[Value], grid: Size, stripes: int) -> list[Value]:
    """Each level (N, patches, width) to (N, stripes * width)."""
    shares = np.repeat(stripe_shares(grid[0], stripes), grid[1], axis=1)
    weights = _foreground(levels[-2:], grid).apply("Transpose", perm=[0, 2, 1]) * shares
    weights /= weights.apply("ReduceSum", [2])
    return [(weights @ level).apply("Flatten") for level in levels]
