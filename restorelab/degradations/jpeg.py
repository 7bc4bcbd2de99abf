"""JPEG's lossy steps: 4:2:0 chroma subsampling, and quantisation of 8x8 DCT coefficients."""

import functools
import io
import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from PIL import Image, JpegImagePlugin
from torch import Tensor

from restorelab.degradations.sampler import RandomSampler, Range

RGB_TO_YCBCR = [[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]]


@dataclass(frozen=True)
class JpegCompression:
    """JPEG with quantisation steps that grow quadratically with frequency.

    `step` is the lowest frequency's step in 8-bit levels: 2 is near quality 95, and 14 near 55.
    """

    step: Range = (2, 12)

    def __call__(self, image: Tensor, rng: RandomSampler) -> Tensor:
        index = torch.arange(8.0, device=image.device)
        steps = rng.sample_log_uniform(self.step, image)[..., None, None] / 255
        steps = steps * (1 + 0.09 * (index[:, None] + index).clamp(max=10) ** 2)
        return _compress_image(image.clamp(0, 1), steps, 1.7 * steps)


@dataclass(frozen=True)
class StandardJpeg:
    """JPEG with libjpeg's quantisation tables, at a `quality` from 1 to 50."""

    quality: Range = (8, 35)

    def __call__(self, image: Tensor, rng: RandomSampler) -> Tensor:
        scale = 50 / rng.sample_log_uniform(self.quality, image)[..., None, None]
        luma_steps, chroma_steps = (
            (table * scale).round().clamp(max=255) / 255
            for table in image.new_tensor(_read_standard_tables()).view(2, 8, 8)
        )
        level_shift = 128 / 255
        centred = image.clamp(0, 1) - level_shift
        return _compress_image(centred, luma_steps, chroma_steps) + level_shift


@functools.cache
def _read_standard_tables() -> list[list[int]]:
    """Return the luma and chroma tables of quality 50, which other qualities scale."""
    buffer = io.BytesIO()
    Image.new("RGB", (8, 8)).save(buffer, "JPEG", quality=50)
    buffer.seek(0)
    return list(JpegImagePlugin.JpegImageFile(buffer).quantization.values())


def _compress_image(image: Tensor, luma_steps: Tensor, chroma_steps: Tensor) -> Tensor:
    """Encode and decode (B,3,H,W) `image`. The steps are (B,1,1,1,8,8), in the image's units."""
    height, width = image.shape[2:]
    to_ycbcr = image.new_tensor(RGB_TO_YCBCR)
    padded = F.pad(image, (0, -width % 16, 0, -height % 16), "replicate")
    luma, chroma = torch.einsum("kc,bchw->bkhw", to_ycbcr, padded).split([1, 2], 1)
    chroma = _quantise_blocks(F.avg_pool2d(chroma, 2), chroma_steps)
    chroma = F.interpolate(chroma, scale_factor=2, mode="bilinear")
    ycbcr = torch.cat([_quantise_blocks(luma, luma_steps), chroma], 1)[..., :height, :width]
    return torch.einsum("ck,bkhw->bchw", to_ycbcr.inverse(), ycbcr)


def _quantise_blocks(planes: Tensor, steps: Tensor) -> Tensor:
    index = torch.arange(8.0, device=planes.device)
    dct = (math.pi / 8 * index[:, None] * (index + 0.5)).cos() / 2
    dct[0] /= math.sqrt(2)
    blocks = planes.unflatten(3, (-1, 8)).unflatten(2, (-1, 8)).transpose(3, 4)
    blocks = dct.T @ ((dct @ blocks @ dct.T / steps).round() * steps) @ dct
    return blocks.transpose(3, 4).reshape(planes.shape)
