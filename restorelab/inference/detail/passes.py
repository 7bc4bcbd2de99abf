"""Runs the detail network over a photo."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mtair import MTAIR
from mtair.pooling import Statistics, share_statistics
from restorelab.inference.cache import StageCache
from restorelab.inference.execution import Stepwise, TileExecutor, rescale_progress
from restorelab.inference.lazy_image import LazyImage, Residual
from restorelab.inference.plan import DetailPass
from restorelab.inference.tiling import blend_tiles, get_crop_grid, get_tile_regions
from restorelab.models.files import ModelPaths
from restorelab.models.hardware import enable_mixed_precision
from restorelab.models.restorer import Restorer
from restorelab.models.steering import to_override_tensor
from restorelab.names import DEGRADATIONS
from restorelab.photo.photo import Pixels, Region
from restorelab.photo.tensors import to_array

STATISTICS_CROP_SIZE = 192


class PartialPass(NamedTuple):
    """What classifying an untiled photo has already computed of its only tile."""

    image: Tensor  # (1,3,H,W): the network's input, or its output if there are no `features`.
    features: list[Tensor]


@dataclass(frozen=True)
class DetailJob:
    """A `TileJob` that yields restored tiles in 0..1, or their residuals."""

    model: ModelPaths
    image: LazyImage
    regions: list[Region]
    amounts: dict[str, float]  # All five, unless the network cannot be steered.
    yields_residuals: bool = False
    partial_pass: PartialPass | None = None

    def run(self, network: Restorer) -> Iterator[Pixels]:
        device = next(network.parameters()).device
        amounts = to_override_tensor(self.amounts, DEGRADATIONS).to(device)
        statistics = self._collect_statistics(network, amounts)
        for region in self.regions:
            # The context ends before the yield, after which the thread may change.
            with (
                torch.inference_mode(),
                share_statistics(statistics),
                enable_mixed_precision(device),
            ):
                tile = self._restore_tile(region, network, amounts)
            yield tile

    def _restore_tile(self, region: Region, network: Restorer, amounts: Tensor) -> Pixels:
        if self.partial_pass:
            image, features = self.partial_pass
            restored = network.decode(image, features, amounts) if features else image
        else:
            image, original = (x.to(amounts.device) for x in self.image.read_inputs(region))
            restored = network.predict(image, original, amounts).image
        restored = restored.clamp(0, 1)
        return to_array(restored - image if self.yields_residuals else restored)

    @torch.inference_mode()
    def _collect_statistics(self, network: Restorer, amounts: Tensor) -> Statistics:
        """Estimate from crops what MTAIR pools over the whole photo, so that its tiles agree."""
        statistics: Statistics = {}
        if len(self.regions) > 1 and isinstance(network.backbone, MTAIR):
            regions = chain(*get_crop_grid(self.image.size, STATISTICS_CROP_SIZE))
            crops = [network.make_backbone_input(*self.image.read_inputs(r)) for r in regions]
            batch = torch.cat(crops).to(amounts.device, memory_format=torch.channels_last)
            with share_statistics(statistics), enable_mixed_precision(amounts.device):
                network.collect_statistics(batch, amounts)
        return statistics


def apply_downsampled_passes(
    image: LazyImage,
    model: ModelPaths,
    passes: Sequence[DetailPass],
    executor: TileExecutor,
    cache: StageCache,
    cache_key: Hashable,
) -> Stepwise[tuple[LazyImage, Hashable]]:
    """Return `image` with each pass's residual, and the key that names the result in `cache`.

    `cache_key` names `image` and `model`.
    """
    for index, detail_pass in enumerate(passes):
        factor, amounts, tile_size = detail_pass
        cache_key = "residual", cache_key, factor, tile_size, *amounts.items()
        steps = cache.get_or_run(cache_key, _compute_residual(image, model, detail_pass, executor))
        residual = yield from rescale_progress(
            steps, index / len(passes), (index + 1) / len(passes)
        )
        image = image.add_residual(residual)
    return image, cache_key


def _compute_residual(
    image: LazyImage, model: ModelPaths, detail_pass: DetailPass, executor: TileExecutor
) -> Stepwise[Residual]:
    image = image.downsample(detail_pass.factor)
    regions = get_tile_regions(image.size, detail_pass.tile_size)
    job = DetailJob(model, image, regions, dict(detail_pass.amounts), yields_residuals=True)
    residual = np.empty((*image.size, 3), np.float32)
    yield from blend_tiles(residual, regions, executor(job))
    return Residual.from_array(residual)
