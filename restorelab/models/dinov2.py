"""DINOv2 (Oquab et al. 2023; from neither paper) as a frozen encoder of thumbnails.

It runs on the Hub's state dict with PyTorch's own layers, since importing `transformers` takes
longer than restoring a small photo.
"""

import functools
import hashlib
import math
from pathlib import Path

import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor

from restorelab.errors import ModelError
from restorelab.models.dinov2_weights import find_dinov2_weights

PATCH_SIZE = 14
GRID_SIZE = 11  # Patches along each axis of the input.
HEAD_WIDTH = 64
POOLED_BLOCK_COUNT = 4
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Dinov2Encoder:
    """A vision transformer whose width and depth are those of the state dict `weights`."""

    def __init__(self, weights: dict[str, Tensor]) -> None:
        self._weights = weights
        self._depth = sum(name.endswith(".norm1.weight") for name in weights)
        positions = weights["embeddings.position_embeddings"]
        self._class_token = weights["embeddings.cls_token"] + positions[:, :1]
        grid = positions[:, 1:].mT.unflatten(2, (math.isqrt(positions.shape[1] - 1), -1))
        self._positions = F.interpolate(grid, (GRID_SIZE, GRID_SIZE), mode="bicubic")
        self.embedding_size = POOLED_BLOCK_COUNT * positions.shape[2]
        # The vectors identify a checkpoint, and are under 1% of its bytes.
        vectors = [tensor for _, tensor in sorted(weights.items()) if tensor.ndim == 1]
        self.checksum = hashlib.sha256(torch.cat(vectors).numpy().tobytes()).hexdigest()

    @torch.no_grad()
    def embed(self, thumbnails: Tensor) -> Tensor:
        """Map (B,3,H,W) in 0..1 to (B, `embedding_size`): the mean of the layer-normalised
        patch tokens after each quarter of the blocks."""
        size = PATCH_SIZE * GRID_SIZE
        x = F.interpolate(thumbnails, (size, size), mode="bilinear", antialias=True)
        mean, std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD])[..., None, None]
        projection = self._get_parameters("embeddings.patch_embeddings.projection")
        patches = F.conv2d((x - mean) / std, *projection, stride=PATCH_SIZE) + self._positions
        x = torch.cat([self._class_token.expand(len(x), -1, -1), patches.flatten(2).mT], 1)
        pooled = []
        for index in range(self._depth):
            x = self._run_block(x, f"encoder.layer.{index}")
            if (index + 1) % (self._depth // POOLED_BLOCK_COUNT) == 0:
                pooled.append(F.layer_norm(x[:, 1:], x.shape[2:], eps=1e-6).mean(1))
        return torch.cat(pooled, 1)

    def _run_block(self, x: Tensor, block: str) -> Tensor:
        def project(tokens: Tensor, layer: str) -> Tensor:
            return F.linear(tokens, *self._get_parameters(f"{block}.{layer}"))

        def normalise(tokens: Tensor, layer: str) -> Tensor:
            parameters = self._get_parameters(f"{block}.{layer}")
            return F.layer_norm(tokens, tokens.shape[2:], *parameters, eps=1e-6)

        normalised = normalise(x, "norm1")
        query, key, value = (
            project(normalised, f"attention.attention.{name}")
            .unflatten(2, (-1, HEAD_WIDTH))
            .transpose(1, 2)
            for name in ("query", "key", "value")
        )
        attended = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        attended = project(attended, "attention.output.dense")
        x = x + self._weights[f"{block}.layer_scale1.lambda1"] * attended
        hidden = F.gelu(project(normalise(x, "norm2"), "mlp.fc1"))
        return x + self._weights[f"{block}.layer_scale2.lambda1"] * project(hidden, "mlp.fc2")

    def _get_parameters(self, layer: str) -> tuple[Tensor, Tensor]:
        return self._weights[f"{layer}.weight"], self._weights[f"{layer}.bias"]


def load_dinov2() -> Dinov2Encoder | None:
    """Return the shared encoder, or None if it is turned off or cannot be downloaded."""
    path = find_dinov2_weights()
    return _read_encoder(path) if path else None


@functools.cache
def _read_encoder(path: Path) -> Dinov2Encoder:
    try:
        return Dinov2Encoder(safetensors.torch.load_file(path))
    except (safetensors.SafetensorError, KeyError) as error:
        raise ModelError(f"{path} does not hold DINOv2's weights: {error!r}.") from error
