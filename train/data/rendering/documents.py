"""Renders pages, scans, screenshots and drawings."""

import string
from pathlib import Path

import matplotlib
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from train.data.rendering.surfaces import (
    Size,
    apply_lighting,
    render_sky,
    sample_colour,
    sample_fractal_noise,
)

Box = tuple[int, int, int, int]
Ink = tuple[int, ...]

FONTS = [
    Path(matplotlib.get_data_path(), "fonts/ttf", f"{name}.ttf")
    for name in (
        "DejaVuSans DejaVuSans-Bold DejaVuSansMono DejaVuSerif DejaVuSerif-Italic STIXGeneral "
        "STIXGeneralItalic cmr10 cmss10 cmtt10"
    ).split()
]
PROSE_CHARACTERS = "etaoinshrdl" * 4 + string.ascii_lowercase + " " * 14 + ",.TAI"
CODE_CHARACTERS = PROSE_CHARACTERS + string.digits * 2 + "()[]=+*/#|_" + " " * 10


def _sample_ink(rng: Generator, low: float, high: float, saturation: float = 0.15) -> Ink:
    return tuple((255 * sample_colour(rng, low, high, saturation)).astype(int).tolist())


def _sample_theme(rng: Generator) -> tuple[Ink, Ink]:
    """Return paper and ink colours: black on white, faded on grey or cream, or light on dark."""
    themes = (
        ((255, 255, 255), _sample_ink(rng, 0, 0.3)),
        (_sample_ink(rng, 0.7, 1, 0.06), _sample_ink(rng, 0, 0.5)),
        (_sample_ink(rng, 0, 0.22), _sample_ink(rng, 0.6, 1)),
    )
    return themes[rng.choice(3, p=[0.35, 0.45, 0.2])]


def _draw_text(image: Image.Image, rng: Generator, box: Box, ink: Ink) -> None:
    left, top, right, bottom = box
    font_size = int(np.exp(rng.uniform(np.log(9), np.log(30))))
    font = ImageFont.truetype(
        FONTS[rng.integers(len(FONTS))], font_size, 0, "", ImageFont.Layout.BASIC
    )
    letters = list(PROSE_CHARACTERS if rng.random() < 0.6 else CODE_CHARACTERS)
    draw = ImageDraw.Draw(image)
    is_ruled = rng.random() < 0.15
    min_line_fraction = rng.uniform(0.3, 1)
    draw.fontmode = "1" if rng.random() < 0.1 else "L"
    count = max(int((right - left) / font.getlength("n")), 1)
    # Listings and tables repeat most of a line, so their strokes align like rain streaks.
    line = rng.choice(letters, count)
    repeat_probability = rng.choice([0, 0, 0.9])
    for y in range(top, bottom - font_size, int(font_size * rng.uniform(1.1, 2))):
        line = np.where(rng.random(count) < repeat_probability, line, rng.choice(letters, count))
        if rng.random() < 0.9:
            draw.text(
                (left, y),
                "".join(line[: int(count * rng.uniform(min_line_fraction, 1))]),
                ink,
                font,
            )
        if is_ruled:
            draw.line((left, y, right, y), ink)


def render_page(rng: Generator, size: Size) -> Image.Image:
    paper, ink = _sample_theme(rng)
    image = Image.new("RGB", size, paper)
    margin = int(rng.integers(4, 70))
    columns = int(rng.choice([1, 1, 2]))
    width = (size[0] - margin) // columns
    for left in range(margin, margin + columns * width, width):
        _draw_text(image, rng, (left, margin, left + width - margin, size[1] - margin), ink)
    return image


def render_scan(rng: Generator, size: Size) -> Image.Image:
    image = (render_page if rng.random() < 0.75 else render_drawing)(rng, size)
    paper = image.getpixel((0, 0))
    image = image.rotate(rng.normal(0, 1.5), Image.Resampling.BICUBIC, fillcolor=paper)
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(rng.uniform(0, 0.6)))) / 255
    stains = np.exp(rng.uniform(0, 0.015) * sample_fractal_noise(rng, size, 10, 3))
    return apply_lighting(rng, pixels * stains * sample_colour(rng, 0.7, 1, 0.08), 0.12)


def render_screenshot(rng: Generator, size: Size) -> Image.Image:
    paper, ink = _sample_theme(rng)
    image = Image.new("RGB", size, paper) if rng.random() < 0.8 else render_sky(rng, size)
    for _ in range(rng.integers(2, 10)):
        width, height = (int(n * rng.uniform(0.12, 0.9)) for n in size)
        left = int(rng.integers(size[0] - width))
        top = int(rng.integers(size[1] - height))
        box = left, top, left + width, top + (height if rng.random() < 0.6 else 34)
        offset = rng.normal(0, 12)
        shade = tuple(int(np.clip(channel + offset, 0, 255)) for channel in paper)
        fill = shade if rng.random() < 0.8 else _sample_ink(rng, 0.3, 0.9, 0.8)
        outline = _sample_ink(rng, 0.3, 0.85) if rng.random() < 0.6 else None
        ImageDraw.Draw(image).rounded_rectangle(box, int(rng.integers(10)), fill, outline)
        _draw_text(image, rng, (left + 6, top + 6, box[2] - 6, box[3]), ink)
    return image


def render_drawing(rng: Generator, size: Size) -> Image.Image:
    """Draw curves, shapes and hatching, supersampled by 2."""
    paper, ink = _sample_theme(rng)
    canvas_size = np.array(size) * 2
    image = Image.new("RGB", tuple(canvas_size.tolist()), paper)
    draw = ImageDraw.Draw(image)
    is_coloured = rng.random() < 0.5
    for _ in range(rng.integers(5, 50)):
        pen = _sample_ink(rng, 0.3, 0.95, 0.7) if is_coloured and rng.random() < 0.6 else ink
        start = rng.random(2) * canvas_size
        thickness = int(rng.integers(1, 6))
        shape_draw = rng.random()
        if shape_draw < 0.5:
            heading = rng.uniform(0, 7) + rng.normal(0, rng.uniform(0, 0.3), 60).cumsum()
            path = start + 10 * np.stack([np.cos(heading), np.sin(heading)], 1).cumsum(0)
            draw.line(path.flatten().tolist(), pen, thickness)
        elif shape_draw < 0.8:
            shape = draw.ellipse if shape_draw < 0.65 else draw.rectangle
            fill = pen if is_coloured else None
            shape([*start, *start + rng.uniform(20, 300, 2)], fill, ink, thickness)
        else:
            stroke = rng.normal(0, 90, 2)
            gap = rng.normal(0, 9, 2)
            for i in range(rng.integers(6, 40)):
                draw.line([*start + i * gap, *start + i * gap + stroke], pen, 1 + thickness // 3)
    return image.reduce(2)
