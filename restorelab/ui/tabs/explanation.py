"""The panel under a result: where the degradation was, and what the model's components did."""

from dataclasses import replace

import gradio as gr

from analysis import SWAPS, describe_swaps, figures, psnr, ssim
from analysis.metrics import MAX_PSNR, convert_mse_to_psnr
from restorelab.inference.explanation import Difference
from restorelab.inference.tiling import get_tile_regions
from restorelab.models.storage import load_networks
from restorelab.photo import Photo
from restorelab.photo.comparison import PhotoPair
from restorelab.result import Result
from restorelab.ui.app_state import ANALYSIS_SIZE
from restorelab.ui.jobs import Updates
from restorelab.ui.pictures import Picture, PictureGroup
from restorelab.ui.tabs.swap_panel import (
    NO_REFERENCE_MESSAGE,
    PSNR_HELP,
    SwapPanel,
    create_swap_picture,
    describe_pixels,
)
from restorelab.ui.viewing.result_cache import CachedResult

NAMED_PROMPTS_HELP = """### MTAIR's prompt weights
MTAIR keeps one learnt prompt per degradation and mixes them at each level; level 2 is the finest
with a prompt. The bars are the weights it used on this photo. At the dashed line, 0.2, it prefers
none, and no weight can exceed 0.405."""
UNNAMED_PROMPTS_HELP = """### MTAIR's prompt weights
The bars are the weights that this model gave its five learnt prompts at each level. As in the
paper, nothing tied a prompt to a degradation."""
OPERATORS_HELP = """### DASL's two operators
SVEO rotates singular vectors and SVAO rescales Fourier amplitudes. Each map is the difference that
switching that operator off in the detail stage makes to this result; flat grey means none."""
SWAPS_HELP = f"""### Where the degradation was
Each of the last four pictures is the input with one part of its SVD or FFT taken from the clean
photo. The higher its score, the more of the degradation was in that part. {PSNR_HELP}"""
PROMPT_PLOT_TITLE = "Prompt weights at each level"


class ExplanationPanel:
    def __init__(self) -> None:
        gr.Markdown(SWAPS_HELP)
        self.summary = gr.Markdown(elem_id="verdict")
        self.pictures = SwapPanel("explanation-pictures")
        self.model_help = gr.Markdown(elem_id="inside")
        alt_texts = {"prompt-weights": PROMPT_PLOT_TITLE, "SVEO": "SVEO", "SVAO": "SVAO"}
        self.model_pictures = PictureGroup("model-pictures", alt_texts)
        self.outputs: list[gr.components.Component] = [
            self.model_help,
            self.summary,
            self.model_pictures.channel,
            *self.pictures.outputs,
        ]

    def render(
        self, cached: CachedResult, strength: float, result: Result, reference: Photo | None
    ) -> tuple[Updates, PhotoPair]:
        """Return the updates, and the crops that the swaps were computed from."""
        crops = PhotoPair.from_photos(cached.photo, reference or result.photo, ANALYSIS_SIZE)
        # Without a reference, the photos differ by what was removed, whether or not it was found.
        removed = (name for name in result.scores if result.amounts.get(name, name in result.found))
        crops = replace(crops, degradations=result.found if reference else tuple(removed))
        note = NO_REFERENCE_MESSAGE
        if reference:
            note = (
                "Against your reference, "
                f"the input scores {_format_scores(cached.photo, reference)} "
                f"and the result {_format_scores(result.photo, reference)}."
            )
        pair = crops.to_pair()
        verdict = describe_swaps(pair.scores, pair.rank_gains, crops.degradations)
        swaps = {name: create_swap_picture(crops, pair, name) for name in SWAPS}
        updates = {
            self.summary: f"{verdict}\n\n**{note}** {describe_pixels(crops)}",
            **self.pictures.render_photos(crops, pair),
            **self.pictures.swaps.render(swaps),
            **self._render_model_internals(cached, strength, result),
        }
        return updates, crops

    def _render_model_internals(
        self, cached: CachedResult, strength: float, result: Result
    ) -> Updates:
        config = load_networks(cached.model)[0].inference_config
        help_text = OPERATORS_HELP if cached.operator_differences else ""
        pictures = {
            name: _create_difference_picture(name, difference.with_strength(strength))
            for name, difference in cached.operator_differences.items()
        }
        # A steered model's weights are shown beside its amounts.
        if result.prompt_weights and not config.steered:
            help_text = NAMED_PROMPTS_HELP if config.named_prompts else UNNAMED_PROMPTS_HELP
            plot = figures.render_figure(figures.plot_prompt_weights(result.prompt_weights))
            pictures["prompt-weights"] = Picture(Photo(plot), PROMPT_PLOT_TITLE)
        return {self.model_help: help_text} | self.model_pictures.render(pictures)


def _create_difference_picture(name: str, difference: Difference) -> Picture:
    caption = f"{name}: {difference.levels:.1f} levels, shown ×{difference.magnification}"
    return Picture(difference.render_photo(), caption)


def _format_scores(photo: Photo, reference: Photo) -> str:
    """Return the whole photo's PSNR and SSIM as text. They are summed by tile, to save memory."""
    squared_error = 0.0
    ssim_sum = 0.0
    value_count = 0
    for region in get_tile_regions(photo.size, 1024, overlap=0):
        tile = photo.to_rgb(region)
        reference_tile = reference.to_rgb(region)
        squared_error += 10 ** (-psnr(tile, reference_tile) / 10) * tile.size
        ssim_sum += ssim(tile, reference_tile) * tile.size
        value_count += tile.size
    decibels = convert_mse_to_psnr(squared_error / value_count)
    if round(decibels, 2) >= MAX_PSNR:
        return "an exact match"
    return f"{decibels:.2f} dB (SSIM {ssim_sum / value_count:.3f})"
