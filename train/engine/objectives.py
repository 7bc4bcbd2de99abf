"""The training losses of scene stages and restoration networks."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dasl import AirNet, decomposition_loss, orthogonality_loss
from mtair import choose_scan
from restorelab.models.hardware import enable_mixed_precision, has_fast_bfloat16
from restorelab.models.restorer import Restorer
from restorelab.models.scene import SceneStage
from restorelab.models.steering import AUTO
from restorelab.names import SCENE_INDICES
from train.engine.looks import looks_loss
from train.recipe import LossConfig
from train.synthesis.examples import Batch

CHARBONNIER_EPSILON = 1e-3
SCENE_LOSS_RESOLUTION = 42  # For speed, a scene stage's loss subsamples to about this size.

Losses = dict[str, Tensor]  # The weighted scalar components of the loss, by name.
ForwardResult = tuple[Losses, Tensor, Tensor, Tensor]  # The losses, result, target and latent.


def sum_losses(losses: Iterable[Tensor]) -> Tensor:
    return torch.stack(list(losses)).sum()


def compute_mse(restored: Tensor, target: Tensor) -> Tensor:
    """Return the mean squared error of each (B,3,H,W) image, as (B,)."""
    return (restored - target).square().mean((1, 2, 3))


def charbonnier_loss(difference: Tensor) -> Tensor:
    return (difference.square() + CHARBONNIER_EPSILON**2).sqrt().mean()


def laplacian(image: Tensor) -> Tensor:
    """Return the finest band of a Laplacian pyramid, which MPRNet's edge loss compares."""
    line = image.new_tensor([0.05, 0.25, 0.4, 0.25, 0.05])
    kernel = line.outer(line).expand(3, 1, 5, 5)

    def blur_image(x: Tensor) -> Tensor:
        return F.conv2d(F.pad(x, [2] * 4, "replicate"), kernel, groups=3)

    sparse = torch.zeros_like(image)
    sparse[..., ::2, ::2] = 4 * blur_image(image)[..., ::2, ::2]
    return image - blur_image(sparse)


def pixel_loss(restored: Tensor, target: Tensor, weights: LossConfig) -> Tensor:
    if weights.pixel == "log_mse":  # PSNR, in effect: mild and severe degradations count alike.
        return (compute_mse(restored, target) + weights.floor).log().mean() / 2
    return (
        F.l1_loss(restored, target)
        if weights.pixel == "l1"
        else charbonnier_loss(restored - target)
    )


def classification_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Binary cross-entropy of (B,N) `logits`. A negative label is unknown, and has no loss."""
    known = labels >= 0
    return F.binary_cross_entropy_with_logits(logits.float(), labels * known, known.float())


class Criterion:
    """Computes a batch's losses. With `is_compiled`, the traceable ones are a single graph."""

    def __init__(
        self,
        network: nn.Module,
        weights: LossConfig,
        bfloat16: bool = True,
        is_compiled: bool = False,
    ) -> None:
        self.network = network
        self.weights = weights
        self.is_compiled = is_compiled
        device = next(network.parameters()).device
        self.autocast_arguments = (
            device.type,
            torch.bfloat16,
            bfloat16 and has_fast_bfloat16(device),
        )
        self.forward = (
            self._forward_scene if isinstance(network, SceneStage) else self._forward_restorer
        )
        if is_compiled:
            choose_scan(device)  # The choice cannot be traced.
            self.forward = torch.compile(self.forward, mode="reduce-overhead", dynamic=False)

    def get_sample_size(self, patch_size: int) -> int:
        """Return the examples' size. The contrastive loss crops two patches from each."""
        return patch_size * 3 // 2 if self.weights.contrastive else patch_size

    def __call__(self, batch: Batch, patch_size: int, progress: float) -> Losses:
        """Return the losses on `patch_size`² crops of `batch`, at `progress` in 0..1."""
        weights = self.weights
        if self.is_compiled:
            torch.compiler.cudagraph_mark_step_begin()
        losses, restored, target, latent = self.forward(batch.crop_images(0, patch_size))
        if weights.decomposition:
            span = slice(weights.decomposed_side)
            crop = slice(weights.decomposed_patches), ..., span, span
            decomposition = decomposition_loss(restored[crop], target[crop])
            losses["decomposition"] = weights.decomposition * decomposition
        if weights.contrastive:
            backbone = self.network.backbone
            assert isinstance(backbone, AirNet)
            with torch.autocast(*self.autocast_arguments):
                contrast = backbone.contrastive_loss(
                    latent, batch.image[..., -patch_size:, -patch_size:]
                )
            if progress < weights.contrastive_alone_until:
                return {"contrastive": contrast}
            losses["contrastive"] = weights.contrastive * contrast
        return losses

    def _compute_common_losses(
        self, stages: list[Tensor], target: Tensor, logits: Tensor, labels: Tensor
    ) -> Losses:
        weights = self.weights
        losses = {
            "pixel": sum_losses(pixel_loss(stage, target, weights) for stage in stages),
            "diagnosis": weights.diagnosis * classification_loss(logits, labels),
        }
        if weights.edge:
            edges = sum_losses(charbonnier_loss(laplacian(stage - target)) for stage in stages)
            losses["edge"] = weights.edge * edges
        if weights.orthogonality:
            with torch.autocast(*self.autocast_arguments):
                losses["orthogonality"] = weights.orthogonality * orthogonality_loss(self.network)
        return losses

    def _forward_scene(self, batch: Batch) -> ForwardResult:
        assert isinstance(self.network, SceneStage)
        weights = self.weights
        # The labels set the amounts, so classification and correction are learnt independently.
        labels = batch.labels[:, SCENE_INDICES]
        with torch.autocast(*self.autocast_arguments):
            output = self.network.predict(batch.image, labels.relu())
        stride = max(batch.image.shape[2] // SCENE_LOSS_RESOLUTION, 3)
        subsample = slice(stride // 2, None, stride)
        image, target = (
            x[..., subsample, subsample].contiguous() for x in (batch.image, batch.target)
        )
        assert output.correction and output.maps is not None
        corrected = output.correction.apply(image)
        losses = self._compute_common_losses([corrected], target, output.logits, labels)
        if weights.looks:
            losses["looks"] = weights.looks * looks_loss(image, corrected, target)
        # Far below zero a map's softplus has no gradient, and could not recover.
        losses["dying_maps"] = (-4 - output.maps).relu().mean()
        return losses, corrected, target, output.maps

    def _forward_restorer(self, batch: Batch) -> ForwardResult:
        network = self.network
        weights = self.weights
        assert isinstance(network, Restorer)
        with torch.autocast(*self.autocast_arguments):
            prediction = network.predict(batch.image, batch.original, batch.amounts)
        stages, latent, logits, prompt_logits, amounts = prediction
        losses = self._compute_common_losses(stages, batch.target, logits, batch.labels)
        # Ties codebook i to degradation i in an unsteered network.
        if prompt_logits and amounts is None:
            prompt_loss = sum_losses(
                classification_loss(level, batch.labels) for level in prompt_logits.values()
            )
            losses["prompts"] = weights.prompts / len(prompt_logits) * prompt_loss
        return losses, stages[-1], batch.target, latent


@torch.no_grad()
def restore_batch(network: nn.Module, batch: Batch) -> Tensor:
    """Return the (B,3,H,W) result of `network` as in inference, with automatic amounts."""
    if not isinstance(network, Restorer):
        return network(batch.image)
    with enable_mixed_precision(batch.image.device):
        # The scene stage's amounts and the randomised ones are fixed; the rest are predicted.
        is_overridden = batch.amounts != batch.labels
        is_overridden[:, SCENE_INDICES] = True
        overrides = batch.amounts.where(is_overridden, AUTO)
        return network.predict(batch.image, batch.original, overrides).image.clamp(0, 1)
