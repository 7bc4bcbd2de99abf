"""MTAIR: image restoration by Mamba-Transformer aggregation with spatial-channel prompts."""

from mtair.blocks import HybridBlock
from mtair.network import MTAIR
from mtair.prompts import PromptBlock, prompt_weights
from mtair.scan.dispatch import choose_scan, four_way_scan

__all__ = ["MTAIR", "HybridBlock", "PromptBlock", "choose_scan", "four_way_scan", "prompt_weights"]
