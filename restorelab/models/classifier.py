"""Linear classifiers on a network's frozen features, fitted by `python -m train classifiers`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from restorelab.errors import ModelError
from restorelab.models.dinov2 import Dinov2Encoder, load_dinov2
from restorelab.models.dinov2_weights import REPOSITORY, VARIABLE

# Beyond `Classifier.uncertain_range`, the joint head's weight falls to 0 over this many logits.
BLEND_WIDTH = 2.0


class HeadOutput(NamedTuple):
    """Calibrated logits for D degradations, and the logits at which an amount is 0 and 1."""

    logits: Tensor  # (B,D)
    lower: Tensor  # (B,D). A degradation above it counts as found.
    upper: Tensor  # (B,D)

    @property
    def amounts(self) -> Tensor:
        """(B,D) in 0..1, a parabola in the logit. It flattens towards 1, where an amount that
        scales a logarithmic gain changes the photo fastest."""
        position = ((self.logits.detach() - self.lower) / (self.upper - self.lower)).clamp(0, 1)
        return position * (2 - position)

    def to_dicts(self, names: Sequence[str]) -> list[dict[str, float]]:
        """Return the first photo's probabilities, thresholds and amounts, keyed by `names`."""
        tensors = self.logits.sigmoid(), self.lower.sigmoid(), self.amounts
        return [dict(zip(names, tensor[0].tolist(), strict=True)) for tensor in tensors]


class LinearHead(nn.Module):
    """Maps (B,F) features to a `HeadOutput`, by `weight` (D,F), `bias` (D,) and `bounds` (2,D)."""

    weight: Tensor
    bias: Tensor
    bounds: Tensor

    def __init__(self, weight: Tensor, bias: Tensor, bounds: Tensor) -> None:
        super().__init__()
        if bias.shape != weight.shape[:1] or bounds.shape != (2, len(bias)):
            raise ValueError(f"bias and bounds do not fit a weight of {tuple(weight.shape)}")
        # Not persistent: a network's state dict holds only what is trained with it.
        for name, tensor in {"weight": weight, "bias": bias, "bounds": bounds}.items():
            self.register_buffer(name, tensor, persistent=False)

    def forward(self, features: Tensor) -> HeadOutput:
        with torch.autocast(features.device.type, enabled=False):
            logits = F.linear(features.to(self.weight.dtype), self.weight, self.bias)
        return HeadOutput(logits, *(bound.expand_as(logits) for bound in self.bounds))


class Classifier(nn.Module):
    """The `latent` head reads a network's features, and the `joint` head those and DINOv2's.

    The joint head decides only where the latent head's logits lie in `uncertain_range` (2,D).
    `encoder_checksum` (32,) identifies the encoder that it was fitted with.
    """

    uncertain_range: Tensor
    encoder_checksum: Tensor

    def __init__(
        self,
        latent: LinearHead,
        joint: LinearHead | None = None,
        uncertain_range: Tensor | None = None,
        encoder_checksum: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.latent = latent
        self.joint = joint
        self.register_buffer("uncertain_range", uncertain_range, persistent=False)
        self.register_buffer("encoder_checksum", encoder_checksum, persistent=False)

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> Self:
        """Rebuild a classifier from its `named_buffers()`."""

        def build_head(name: str) -> LinearHead:
            return LinearHead(*(tensors[f"{name}.{key}"] for key in ("weight", "bias", "bounds")))

        if "joint.weight" not in tensors:
            return cls(build_head("latent"))
        heads = build_head("latent"), build_head("joint")
        return cls(*heads, tensors["uncertain_range"], tensors["encoder_checksum"])

    def classify(self, features: Tensor, thumbnails: Tensor) -> HeadOutput:
        """Classify (B,F) `features`. DINOv2 is loaded and run on the (B,3,H,W) `thumbnails` only
        if the latent head is uncertain."""
        output = self.latent(features)
        if self.joint is None or not self._compute_joint_weight(output).any():
            return output
        encoder = load_dinov2()
        if encoder is None:
            return output
        if not torch.equal(encode_checksum(encoder), self.encoder_checksum):
            raise ModelError(
                f"The classifier was fitted with other DINOv2 weights. Set {VARIABLE} to their "
                f"directory, or unset it for {REPOSITORY}."
            )
        return self.blend_heads(features, encoder.embed(thumbnails))

    def blend_heads(self, features: Tensor, embeddings: Tensor) -> HeadOutput:
        """Interpolate between the heads, so that skipping DINOv2 makes no step in the amounts."""
        assert self.joint is not None
        latent = self.latent(features)
        joint = self.joint(torch.cat([features, embeddings], 1))
        weight = self._compute_joint_weight(latent)
        return HeadOutput(*(a.lerp(b, weight) for a, b in zip(latent, joint, strict=True)))

    def _compute_joint_weight(self, latent: HeadOutput) -> Tensor:
        distance = (latent.logits - latent.logits.clamp(*self.uncertain_range)).abs()
        return (1 - distance / BLEND_WIDTH).relu()


def encode_checksum(encoder: Dinov2Encoder) -> Tensor:
    """Return the checksum of `encoder` as (32,) bytes, which a safetensors file can hold."""
    return torch.tensor(list(bytes.fromhex(encoder.checksum)), dtype=torch.uint8)
