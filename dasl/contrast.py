"""Momentum contrast (He et al. 2020), which trains AirNet's degradation encoder."""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor, nn

MOMENTUM = 0.999
TEMPERATURE = 0.07
QUEUE_SIZE = 2048


class MomentumContrast(nn.Module):
    """A moving average of `encoder` computes keys, and a queue holds past keys as negatives."""

    queue: Tensor

    def __init__(self, encoder: nn.Module, embedding_size: int) -> None:
        super().__init__()
        self.key_encoder = copy.deepcopy(encoder).requires_grad_(False)
        self.register_buffer("queue", F.normalize(torch.randn(QUEUE_SIZE, embedding_size)))

    def forward(self, encoder: nn.Module, queries: Tensor, second_view: Tensor) -> Tensor:
        """Return the InfoNCE loss of `queries` (B, embedding_size) against `second_view`'s keys.

        Each call also updates the key encoder from `encoder`, and enqueues the keys.
        """
        with torch.no_grad():
            pairs = zip(self.key_encoder.parameters(), encoder.parameters(), strict=True)
            for average, current in pairs:
                average.lerp_(current, 1 - MOMENTUM)
            keys = self.key_encoder(second_view)
            negatives = self.queue.clone()
            self.queue.copy_(torch.cat([keys, negatives])[:QUEUE_SIZE])
        similarity = torch.cat([(queries * keys).sum(1, keepdim=True), queries @ negatives.T], 1)
        return -(similarity / TEMPERATURE).log_softmax(1)[:, 0].mean()
