"""An HTML page of side-by-side crops of the samples with the lowest PSNR gain."""

from base64 import b64encode
from collections.abc import Mapping
from html import escape
from math import inf

import imagecodecs

from analysis import select_analysis_region
from restorelab.photo import Photo
from train.evaluation.scorecard import INPUT, Evaluation, SampleResult

CROP_SIZE = 224
SAMPLES_PER_SET = 6
REFERENCE = "reference"
STYLE = "body{font-family:sans-serif} td{padding:0 4px 16px 0} img{display:block}"


def _get_min_gain(result: SampleResult) -> float:
    psnrs = {column: scores["psnr"] for column, scores in result.scores.items() if "psnr" in scores}
    gains = (psnr - psnrs[INPUT] for column, psnr in psnrs.items() if column != INPUT)
    return min(gains, default=inf)


def _select_worst(results: list[SampleResult]) -> list[SampleResult]:
    with_psnr = (result for result in results if _get_min_gain(result) < inf)
    return sorted(with_psnr, key=_get_min_gain)[:SAMPLES_PER_SET]


def update_worst_crops(
    results: list[SampleResult], photos: Mapping[str, Photo], clean: Photo
) -> None:
    """Store crops for the last of `results` if it is among the worst, and drop those it displaces.

    `photos` are that sample's, by column. The crop is where the worst one has the largest error.
    """
    last = results[-1]
    worst = _select_worst(results)
    if last not in worst:
        return
    for result in results:
        if result not in worst:
            result.crops = {}
    worst_column = min(photos.keys() - {INPUT}, key=lambda column: last.scores[column]["psnr"])
    region = select_analysis_region(photos[worst_column].to_rgb(), clean.to_rgb(), CROP_SIZE)
    last.crops = {
        column: bytes(imagecodecs.png_encode(photo.crop(region).colour))
        for column, photo in {**photos, REFERENCE: clean}.items()
    }


def render_crops_page(evaluation: Evaluation) -> str:
    lines = [f"<!doctype html><meta charset=utf-8><title>Worst cases</title><style>{STYLE}</style>"]
    for set_name, results in evaluation.items():
        if rows := [_render_row(result) for result in _select_worst(results)]:
            lines += [f"<h2>{escape(set_name)}</h2><table>", *rows, "</table>"]
    return "\n".join(lines)


def _render_row(result: SampleResult) -> str:
    row = "<tr>"
    for column, png in result.crops.items():
        caption = result.name if column == REFERENCE else f"{result.scores[column]['psnr']:.2f} dB"
        source = f"data:image/png;base64,{b64encode(png).decode()}"
        row += f'<td><img alt="" src="{source}">{escape(column)}: {escape(caption)}'
    return row
