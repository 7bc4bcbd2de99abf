"""The papers' modules in a user's network."""

import re

import pytest

from dasl import SVEO
from mtair import MTAIR, HybridBlock, PromptBlock
from tests.support import ROOT


def test_the_documented_example_trains_every_module():
    code = re.findall(r"```python\n(.*?)```", (ROOT / "docs/own-code.md").read_text("utf-8"), re.S)
    namespace = {}
    exec(code[-1], namespace)
    assert {HybridBlock, PromptBlock, SVEO} <= set(map(type, namespace["network"].modules()))
    assert all(p.grad is not None for p in namespace["network"].parameters())


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: HybridBlock(16, 2, without=["scann"]), "'scann'.*'scan'"),
        (lambda: HybridBlock(16, 2, without=["channel prompt"]), "'channel prompt'"),
        (lambda: HybridBlock(16, 2, without="scan"), r"a list of parts, such as \['scan'\]"),
        (lambda: HybridBlock(16, 3), "width of 16 .* 3 heads"),
        (lambda: HybridBlock(16, 0), "0 heads"),
        (lambda: PromptBlock(18, 8), "width of 18 .* 4 heads"),
        (lambda: PromptBlock(16, 8, without=["scann"]), "'scann'.*'channel prompt'"),
        (lambda: PromptBlock(16, 0), "side must be at least 1"),
        (lambda: MTAIR(3, [8], [1], [0], [0], 2, 2.0, without=["scann"]), "'scann'"),
        (lambda: SVEO(8, ratio=0), "ratio must be at least 1"),
        (lambda: SVEO(8, groups=3), "32 unshuffled channels .* 3 groups"),
    ],
)
def test_invalid_constructor_arguments_raise_value_error(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_network_passes_each_ablation_to_its_module():
    network = MTAIR(3, [8], [1], [2], [4], 2, 2.0, without=["scan", "spatial prompt"])
    assert network.encoders[0][0].state_space is None
    assert network.prompts["0"].spatial_codebooks is None
