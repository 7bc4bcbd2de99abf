"""Renders hard negatives: clean images that look hazy, dark, rainy, noisy or blurred."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from rich.progress import track

from restorelab.atomic import atomic_write
from train.data.rendering.documents import (
    render_drawing,
    render_page,
    render_scan,
    render_screenshot,
)
from train.data.rendering.night_skies import render_night_sky
from train.data.rendering.surfaces import render_boards, render_fabric, render_sky, render_wall

RENDERERS = (
    render_page,
    render_page,
    render_scan,
    render_screenshot,
    render_screenshot,
    render_drawing,
    render_fabric,
    render_boards,
    render_wall,
    render_sky,
    render_sky,
)
SEEDS = {"train": range(1000, 1880), "validate": range(100, 155), "test": range(55)}
NIGHT_SKY_SEEDS = {"train": range(1000, 1120), "validate": range(100, 124), "test": range(24)}

Renderer = Callable[[np.random.Generator, tuple[int, int]], Image.Image]


def render_image(seed: int, renderers: Sequence[Renderer] = RENDERERS) -> Image.Image:
    rng = np.random.default_rng(seed)
    width, height = rng.integers(384, 800, 2).tolist()
    return renderers[seed % len(renderers)](rng, (width, height))


def write_rendered_images(root: Path) -> int:
    """Write the missing images of each split under `root`, and return the total image count."""
    datasets = {
        "rendered": (SEEDS, RENDERERS),
        "night-skies": (NIGHT_SKY_SEEDS, (render_night_sky,)),
    }
    arguments = {
        root / split / name / f"{seed}.png": (seed, renderers)
        for name, (splits, renderers) in datasets.items()
        for split, seeds in splits.items()
        for seed in seeds
    }
    for path in track([path for path in arguments if not path.exists()], "rendered    "):
        with atomic_write(path) as temp_path:
            render_image(*arguments[path]).save(temp_path, "PNG", compress_level=3)
    return len(arguments)
