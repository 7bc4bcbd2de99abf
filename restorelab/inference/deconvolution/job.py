"""Deconvolves a photo in tiles."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from restorelab.inference.deconvolution.non_blind import deconvolve
from restorelab.inference.lazy_image import LazyImage
from restorelab.inference.tiling import expand_region
from restorelab.models.files import ModelPaths
from restorelab.models.hardware import enable_mixed_precision
from restorelab.models.restorer import Restorer
from restorelab.names import DEGRADATIONS
from restorelab.photo.photo import Pixels, Region
from restorelab.photo.tensors import to_array

BLUR_ONLY = torch.tensor([[float(name == "blur") for name in DEGRADATIONS]])


@dataclass(frozen=True)
class DeconvolutionJob:
    """A `TileJob` that yields the residuals which undo `kernel`."""

    model: ModelPaths
    image: LazyImage
    regions: list[Region]
    kernel: Tensor
    tv_weight: float

    def run(self, network: Restorer) -> Iterator[Pixels]:
        # The start-up check of an Apple GPU does not cover the deconvolution.
        device = next(network.parameters()).device
        kernel = self.kernel.to(device) if device.type == "cuda" else self.kernel
        for region in self.regions:
            expanded, inner = expand_region(region, len(kernel), self.image.size)
            blurred = self.image.read(expanded).contiguous().to(kernel.device)
            sharp = deconvolve(blurred, kernel, self.tv_weight).clamp_(0, 1)
            if network.inference_config.mends_ringing:
                sharp = remove_ringing(sharp, blurred, network)
            yield to_array(sharp - blurred)[inner]


@torch.no_grad()
def remove_ringing(deconvolved: Tensor, blurred: Tensor, network: Restorer) -> Tensor:
    """Clean up `deconvolved` (B,3,H,W). Its difference from `blurred` reveals the kernel."""
    device = next(network.parameters()).device
    with enable_mixed_precision(device):
        inputs = (x.to(device) for x in (deconvolved, blurred, BLUR_ONLY))
        return network.predict(*inputs).image.clamp_(0, 1).to(deconvolved.device)
