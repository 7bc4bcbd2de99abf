"""The limit on the rise of the black point."""

import pytest
import torch

from restorelab.models.black_point import limit_black_point
from restorelab.models.guided_correction import apply_gain
from restorelab.presets import assemble
from tests.support import get_small_architecture

MAX_RISE = torch.full((1, 1, 1, 1), 10 / 255)


class UniformGain:
    def __init__(self, gain):
        self.gain = torch.tensor(float(gain))

    def apply(self, crop, size=None, corner=(0, 0)):
        return apply_gain(crop, self.gain)


def make_ramp(black_level, white_level):
    ramp = black_level + (white_level - black_level) * torch.linspace(0, 1, 128) ** 4
    return (ramp / 255).expand(1, 3, 128, 128)


def test_a_night_scene_keeps_its_black_point_and_gains_in_the_midtones():
    night = make_ramp(8, 255)
    result = limit_black_point(UniformGain(6), night, MAX_RISE).apply(night)
    assert 5 < 255 * (result - night)[0, 0, 0, 0] < 15
    assert result[night > 0.1].min() > 0.4
    assert (result.diff() >= 0).all()
    assert result.max() <= 1 + 1e-6


def test_the_toe_keeps_the_ratios_of_the_channels():
    night = make_ramp(8, 255) * torch.tensor([1, 0.7, 0.4])[:, None, None]
    gain = UniformGain(6)
    ratios = limit_black_point(gain, night, MAX_RISE).apply(night) / gain.apply(night)
    assert ratios.min() < 0.6
    torch.testing.assert_close(ratios[:, 0], ratios[:, 2])


@pytest.mark.parametrize(
    ("black_level", "white_level", "gain"),
    [(4, 25, 7), (60, 255, 2), (0, 255, 6), (0, 0, 6)],
    ids=["underexposed", "no-true-black", "exact-black", "all-black"],
)
def test_an_allowed_rise_is_not_changed(black_level, white_level, gain):
    image = make_ramp(black_level, white_level)
    limited = limit_black_point(UniformGain(gain), image, MAX_RISE)
    torch.testing.assert_close(limited.apply(image), UniformGain(gain).apply(image))


def test_a_scene_stage_applies_the_limit_only_with_max_black_rise():
    torch.manual_seed(0)
    stage = assemble(get_small_architecture("dasl-scene")).eval().requires_grad_(False)
    stage.settle[-1].bias[1] = 0  # The offset of the log gain.
    night = make_ramp(8, 255)
    rises = {}
    for max_rise in (None, 10):
        stage.config = stage.config.with_overrides({"max_black_rise": max_rise})
        correction = stage.predict(night, torch.tensor([[0.0, 1]])).correction
        rises[max_rise] = 255 * correction.apply(night).mean(1).quantile(0.01) - 8
    assert rises[10] < 15 < rises[None]
