"""Renders fabrics, boards, walls and skies."""

import numpy as np
from numpy.random import Generator
from PIL import Image

from restorelab.photo.photo import Pixels, from_float

Size = tuple[int, int]  # Width and height.


def sample_fractal_noise(
    rng: Generator, size: Size, cell_count: int, octaves: int = 1, stretch: int = 1
) -> Pixels:
    """Return (H,W,1) smooth noise of about unit variance, `stretch` times finer along x."""
    shapes = ((cell_count * 2**i, cell_count * 2**i * stretch) for i in range(octaves))
    layers = (Image.fromarray(rng.standard_normal(shape, np.float32)) for shape in shapes)
    upsampled = (np.asarray(layer.resize(size, Image.Resampling.BICUBIC)) for layer in layers)
    return np.sum([layer * 0.55**i for i, layer in enumerate(upsampled)], 0)[..., None]


def sample_colour(rng: Generator, low: float, high: float, saturation: float = 0.15) -> Pixels:
    tint = rng.normal(0, saturation * rng.random(), 3)
    return (rng.uniform(low, high) * np.exp(tint)).clip(0, 1)


def apply_lighting(rng: Generator, pixels: Pixels, unevenness: float = 0.08) -> Image.Image:
    light = sample_fractal_noise(rng, (pixels.shape[1], pixels.shape[0]), 2) * rng.uniform(
        0, unevenness
    )
    return Image.fromarray(from_float(pixels * np.exp(light), np.uint8))


def _sample_coordinates(rng: Generator, size: Size) -> tuple[Pixels, Pixels]:
    """Return two (H,W,1) coordinate grids, randomly rotated and distorted."""
    y, x = np.mgrid[: size[1], : size[0]][..., None]
    angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
    u = x * np.cos(angle) + y * np.sin(angle)
    v = y * np.cos(angle) - x * np.sin(angle)
    distortion = rng.uniform(0, 2) ** 2
    return u + distortion * sample_fractal_noise(
        rng, size, 4, 2
    ), v + distortion * sample_fractal_noise(rng, size, 4, 2)


def render_fabric(rng: Generator, size: Size) -> Image.Image:
    """Render plain weave, twill or cord, optionally striped or checked."""
    u, v = _sample_coordinates(rng, size)
    frequency = 2 * np.pi / rng.uniform(3, 14)
    warp = np.sin(u * frequency)
    weft = np.sin(v * frequency)
    weave = (warp * weft, np.sin((u + v) * frequency) + warp / 2, warp, warp + weft)[
        rng.integers(4)
    ]
    pixels = sample_colour(rng, 0.2, 0.9, 0.5) * np.ones_like(u)
    for axis in (u, v)[: rng.integers(3)]:
        stripe = (6 * (np.sin(axis / rng.uniform(1.5, 14)) - rng.uniform(0, 0.9))).clip(0, 1)
        pixels = pixels + 0.7 * stripe * (sample_colour(rng, 0.1, 1, 0.5) - pixels)
    threads = rng.uniform(0, 0.04) * sample_fractal_noise(rng, size, 12, 1, 14)
    return apply_lighting(rng, pixels * (1 + rng.uniform(0.04, 0.25) * weave + threads), 0.15)


def render_boards(rng: Generator, size: Size) -> Image.Image:
    """Render planks, bricks or tiles."""
    u, v = _sample_coordinates(rng, size)
    height = rng.uniform(14, 90)
    length = height * rng.choice([1, 2.5, 30])
    row = v // height
    u = u + row * length * rng.choice([0, 0.5])
    shades = rng.normal(0, rng.uniform(0.01, 0.12), 97)
    shade = shades[(row * 13 + u // length * 7).astype(int) % 97]
    grain = rng.uniform(0, 0.07) * sample_fractal_noise(rng, size, 3, 3, int(rng.choice([1, 14])))
    pixels = sample_colour(rng, 0.3, 0.85, 0.35) * np.exp(shade + grain)
    joint_distance = np.minimum(abs(u % length - 3), abs(v % height - 3))
    joint = (rng.uniform(1.2, 3) - joint_distance).clip(0, 1)
    return apply_lighting(rng, pixels + joint * (sample_colour(rng, 0.1, 0.95) - pixels))


def render_wall(rng: Generator, size: Size) -> Image.Image:
    """Render paint, plaster or snow, optionally with a corner."""
    u = _sample_coordinates(rng, size)[0]
    relief = rng.uniform(0, 0.16) ** 2 * sample_fractal_noise(
        rng, size, int(rng.integers(4, 30)), 3
    )
    corner = rng.uniform(-0.15, 0.15) * np.tanh(u - rng.uniform(-1, 2) * size[0])
    return apply_lighting(rng, sample_colour(rng, 0.35, 0.97) * np.exp(relief + corner))


def render_sky(rng: Generator, size: Size) -> Image.Image:
    """Render a clear, cloudy or sunset sky."""
    zenith = np.array([0.3, 0.52, 0.88]) * sample_colour(rng, 0.65, 1.2) + rng.uniform(-0.1, 0.2)
    horizon = sample_colour(rng, 0.7, 1) * (np.array([1, 0.75, 0.5]) if rng.random() < 0.2 else 1)
    gradient = np.linspace(0, rng.uniform(0.2, 1), size[1])[:, None, None] ** rng.uniform(0.8, 2)
    pixels = (zenith + gradient * (horizon - zenith)).repeat(size[0], 1)
    if rng.random() < 0.6:
        cover = rng.uniform(0.3, 2) * (sample_fractal_noise(rng, size, 4, 6) - rng.uniform(-0.5, 1))
        cloud = sample_colour(rng, 0.8, 1, 0.04) - 0.05 * sample_fractal_noise(
            rng, size, 5, 4
        ).clip(0)
        pixels = pixels + np.tanh(cover.clip(0)) * (cloud - pixels)
    return apply_lighting(rng, pixels, 0.02)
