"""Attributes a network to the paper whose modules it contains."""

from torch import nn

from dasl import SVAO, SVEO
from mtair import HybridBlock, PromptBlock
from mtair.blocks import VisionStateSpace

PAPER_MODULES = {"MTAIR": {HybridBlock, VisionStateSpace, PromptBlock}, "DASL": {SVEO, SVAO}}
SHAKE_TITLE = "The shake stage (from neither paper)"


def get_paper_name(network: nn.Module) -> str | None:
    """Return the paper whose modules `network` all has. An ablation belongs to no paper."""
    module_types = {type(module) for module in network.modules()}
    papers = (paper for paper, required in PAPER_MODULES.items() if required <= module_types)
    return next(papers, None)


def get_stage_title(stage: str, network: nn.Module) -> str:
    """Return how the diagnosis names `network` as the "scene" or "detail" `stage`."""
    paper = get_paper_name(network)
    return f"{paper}'s {stage} stage" if paper else f"The {stage} stage (from neither paper)"
