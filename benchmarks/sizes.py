"""Each preset's parameter and multiply-add counts, traced on the meta device."""

from contextlib import nullcontext
from unittest import mock

import torch
from torch.utils.flop_counter import FlopCounterMode

import restorelab
from dasl.airnet import DeformableConv
from mtair.blocks import VisionStateSpace
from restorelab.models.scene import SceneStage
from restorelab.presets import PRESETS

IMAGE_SIZE = 512  # As in DASL's Table IV.


def describe_preset(preset: str) -> str:
    with torch.device("meta"):
        network = restorelab.build(preset)
        with (
            torch.no_grad(),
            FlopCounterMode(display=False) as counter,
            mock.patch("torch.autocast", return_value=nullcontext()),  # Unsupported on meta.
            mock.patch.object(VisionStateSpace, "scan", lambda self, u, *operands: u),
        ):
            if isinstance(network, SceneStage):  # A thumbnail and its horizontal flip.
                network.predict(torch.empty(2, 3, network.side, network.side))
            else:
                network(torch.empty(1, 3, IMAGE_SIZE, IMAGE_SIZE))
    backbone = getattr(network, "backbone", network)
    parameter_count = sum(parameter.numel() for parameter in backbone.parameters())
    line = f"{preset}: {parameter_count:,} parameters, {counter.get_total_flops() / 2e9:,.1f} G"
    deformable = (module for module in network.modules() if isinstance(module, DeformableConv))
    if tap_count := sum(module.taps.weight.numel() for module in deformable):
        line += f", of which {tap_count * IMAGE_SIZE**2 / 1e9:.1f} G are deformable"
    return line


def main() -> None:
    for preset in PRESETS:
        print(describe_preset(preset), flush=True)
