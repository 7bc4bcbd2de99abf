"""Synthetic degradations of (B,3,H,W) batches in 0..1, computed on the batch's device.

A `Range` field gives the bounds from which each image of the batch draws its own value. A seeded
result depends on the order of the draws. In the equations, x is the input and y the output.
"""

from restorelab.degradations.blur import Defocus, MotionBlur
from restorelab.degradations.depth import (
    Backlight,
    DepthDegradation,
    Mist,
    ReplaceBackground,
    ThinHaze,
)
from restorelab.degradations.filters import convolve
from restorelab.degradations.jpeg import JpegCompression, StandardJpeg
from restorelab.degradations.noise import CameraNoise, GaussianNoise, Grain, ImpulseNoise
from restorelab.degradations.processing import (
    Enlargement,
    FlatBackground,
    RandomMask,
    RandomShift,
    Sharpening,
    quantise,
)
from restorelab.degradations.rain import Foreground, HeavyRain, Rain
from restorelab.degradations.sampler import Degradation, RandomSampler, Range
from restorelab.degradations.tone import LOW_CONTRAST, Exposure, Fog, Gamma, Haze, LowLight

__all__ = [
    "LOW_CONTRAST",
    "Backlight",
    "CameraNoise",
    "Defocus",
    "Degradation",
    "DepthDegradation",
    "Enlargement",
    "Exposure",
    "FlatBackground",
    "Fog",
    "Foreground",
    "Gamma",
    "GaussianNoise",
    "Grain",
    "Haze",
    "HeavyRain",
    "ImpulseNoise",
    "JpegCompression",
    "LowLight",
    "Mist",
    "MotionBlur",
    "Rain",
    "RandomMask",
    "RandomSampler",
    "RandomShift",
    "Range",
    "ReplaceBackground",
    "Sharpening",
    "StandardJpeg",
    "ThinHaze",
    "convolve",
    "quantise",
]
