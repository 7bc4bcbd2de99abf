"""Derives full-resolution crops of noisy pairs: real sensor noise without scene context."""

from collections.abc import Iterator
from pathlib import Path

import imagecodecs
import torch.nn.functional as F
from torch import Tensor

from restorelab.atomic import write_bytes_atomic
from restorelab.photo.listing import list_photos
from train.data.photos import read_rgb

CROP_SIZE = 512
CROPS_PER_PHOTO = 24
JPEG_QUALITY = 94
MAX_RMS_DIFFERENCE = 9  # In 8-bit levels. A larger one is motion or flicker, not noise.


def write_close_ups(pair_directory: Path, output_directory: Path) -> None:
    """Write crops of each pair. Both directories have `input/` and `target/`."""
    for path in list_photos(pair_directory / "input"):
        noisy = read_rgb(path)
        clean = read_rgb(pair_directory / "target" / path.name)
        for index, crops in enumerate(select_detailed_crops(noisy, clean)):
            for role, crop in zip(("input", "target"), crops, strict=True):
                content = imagecodecs.jpeg8_encode(crop.contiguous().numpy(), JPEG_QUALITY)
                write_bytes_atomic(
                    output_directory / role / f"{path.stem}-{index}.jpg", bytes(content)
                )


def select_detailed_crops(noisy: Tensor, clean: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the aligned crops of two (H,W,3) uint8 photos that have the most detail."""
    inputs, targets = (
        photo.unfold(0, CROP_SIZE, CROP_SIZE).unfold(1, CROP_SIZE, CROP_SIZE).flatten(0, 1)
        for photo in (noisy, clean)
    )
    detail = F.avg_pool2d(targets[:, 1].float(), 4).diff().abs().mean((1, 2))
    for index in detail.argsort(descending=True)[:CROPS_PER_PHOTO]:
        if (inputs[index].float() - targets[index]).square().mean().sqrt() <= MAX_RMS_DIFFERENCE:
            yield inputs[index].movedim(0, -1), targets[index].movedim(0, -1)
