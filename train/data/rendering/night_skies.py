"""Starry skies, which resemble low light, impulse noise and rain, and need no restoration."""

import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy.ndimage import gaussian_filter

from restorelab.photo.photo import from_float
from train.data.rendering.surfaces import Size, sample_colour, sample_fractal_noise


def render_night_sky(rng: Generator, size: Size) -> Image.Image:
    """Stars over a gradient, with an optional Milky Way and a dark skyline."""
    width, height = size
    rows = np.linspace(0, 1, height)[:, None, None]
    zenith = sample_colour(rng, 0.01, 0.16, 0.3) * np.array([0.7, 0.9, 1.3])
    horizon = zenith + sample_colour(rng, 0, 0.4, 0.6) * rng.random()
    pixels = (zenith + rows ** rng.uniform(1, 4) * (horizon - zenith)).repeat(width, 1)
    nebula = np.tanh(sample_fractal_noise(rng, size, 3, 6).clip(0)) * (rng.random() < 0.5)
    pixels = pixels + nebula * sample_colour(rng, 0.03, 0.25, 0.4)

    for sigma, density in ((0.55, 1e-2), (0.8, 2e-3), (1.4, 1e-4)):
        count = int(width * height * density * 10 ** rng.uniform(-1.3, 0.4))
        peaks = (0.06 * (1 + rng.pareto(0.9, (count, 1)))).clip(max=1.5) * sigma
        stars = np.zeros_like(pixels)
        positions = rng.integers(height, size=count), rng.integers(width, size=count)
        stars[positions] = peaks * np.exp(rng.normal(0, 0.12, (count, 1)) * np.array([1, 0, -1]))
        pixels = pixels + 2 * np.pi * sigma**2 * gaussian_filter(stars, (sigma, sigma, 0))

    skyline = (
        rng.uniform(0.6, 1.3) + rng.uniform(0.01, 0.1) * sample_fractal_noise(rng, size, 4, 7)[:1]
    )
    ground = ((rows - skyline) * height / 2).clip(0, 1)
    pixels = pixels + ground * (sample_colour(rng, 0, 0.06) - pixels)
    return Image.fromarray(from_float(pixels, np.uint8))
