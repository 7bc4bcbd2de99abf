"""A batch of crops that represents a whole photo at one scale."""

from functools import cached_property
from itertools import chain

import torch
from torch import Tensor

from mtair.pooling import share_statistics
from restorelab.inference.lazy_image import LazyImage
from restorelab.inference.plan import ByDegradation
from restorelab.inference.tiling import get_crop_grid
from restorelab.models.hardware import enable_mixed_precision
from restorelab.models.restorer import Restorer
from restorelab.names import DEGRADATIONS

CROP_SIZE = 96


class CropBatch:
    """About `crop_count` crops on a grid over `image`, as (N,3,h,w) inputs for `network`."""

    def __init__(
        self, image: LazyImage, network: Restorer, crop_count: float, crop_size: int = CROP_SIZE
    ) -> None:
        self.network = network
        device = next(network.parameters()).device
        grid = get_crop_grid(image.size, crop_size, crop_count)
        self._row_count = len(grid)
        crops = map(image.read_inputs, chain(*grid))
        self.image, self.original = (torch.cat(x).to(device) for x in zip(*crops, strict=True))
        self._residual_levels: dict[tuple[float, ...], float] = {}

    @property
    def nbytes(self) -> int:
        return self.image.nbytes + self.original.nbytes

    @cached_property
    @torch.inference_mode()
    def logits(self) -> Tensor:
        """A steered network's (1,5) logits for the whole photo."""
        with share_statistics({}), enable_mixed_precision(self.image.device):
            crops = self.network.make_backbone_input(self.image, self.original)
            return self.network.classify_crops(crops, self._row_count).cpu()

    @cached_property
    @torch.inference_mode()
    def features(self) -> Tensor:
        """The (1,F) input of a fitted classifier."""
        with enable_mixed_precision(self.image.device):
            return self.network.extract_features(self.image, self.original)

    @property
    def scores(self) -> dict[str, float]:
        return dict(zip(DEGRADATIONS, self.logits[0].sigmoid().tolist(), strict=True))

    @torch.inference_mode()
    def measure_residual(self, amounts: ByDegradation) -> float:
        """Return the RMS change, in 0..1, that the network makes with `amounts` (0 if absent)."""
        key = tuple(amounts.get(name, 0.0) for name in DEGRADATIONS)
        if key not in self._residual_levels:
            device = self.image.device
            with enable_mixed_precision(device):
                overrides = torch.tensor([key], dtype=torch.float32, device=device)
                restored = self.network.predict(self.image, self.original, overrides).image
            self._residual_levels[key] = float((restored - self.image).square().mean().sqrt())
        return self._residual_levels[key]
