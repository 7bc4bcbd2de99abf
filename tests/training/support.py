"""Helpers for tiny training runs."""

import json

import tomli_w
import torch

from tests.support import get_small_sizes
from train.recipe_files import read_recipe

CPU = torch.device("cpu")

# File names as in each publisher's download. In a set of pairs, the first goes with the last.
PUBLISHED_LAYOUTS = {
    "BSD400": ["BSD400/2018.jpg"],
    "WED": ["WED/pristine_images/00001.bmp"],
    "Rain100L": [
        f"Rain100L/{prefix}-1.png" for prefix in ("rain", "rainregion", "rainstreak", "norain")
    ],
    "Rain200L": ["Rain200L/rain/X2/norain-7x2.png", "Rain200L/norain/norain-7.png"],
    "RESIDE": [
        "RESIDE/haze/part1/0025_0.8_0.04.jpg",
        "RESIDE/haze/part2/0025_1_0.2.jpg",
        "RESIDE/clear/0025.jpg",
    ],
    "GoPro": [
        "GoPro/train/GOPR0372_07_00/blur/000047.png",
        "GoPro/train/GOPR0372_07_00/blur_gamma/000047.png",
        "GoPro/test/GOPR0384_11_00/blur/000001.png",
        "GoPro/test/GOPR0384_11_00/sharp/000001.png",
        "GoPro/train/GOPR0372_07_00/sharp/000047.png",
    ],
    "LOL": [
        f"LOL/{n}.png" for n in ("our485/low/2", "eval15/low/1", "eval15/high/1", "our485/high/2")
    ],
}


def make_tiny_recipe(preset, *overrides, steps=4, variants=()):
    sizes = [f"architecture.{k}={json.dumps(v)}" for k, v in get_small_sizes(preset).items()]
    stages = f"stages=[{{batch=2, patch={96 if 'scene' in preset else 16}}}]"
    all_overrides = [*sizes, stages, "validations=1", "compile=false", *overrides]
    return read_recipe(preset, all_overrides, steps, variants=variants)


def write_recipe(recipe, directory):
    path = directory / "tiny.toml"
    path.write_text(tomli_w.dumps(recipe.model_dump(exclude_none=True)))
    return path


def have_equal_weights(first, second):
    return all(map(torch.equal, first.state_dict().values(), second.state_dict().values()))
