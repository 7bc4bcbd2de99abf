"""The Swap lab's charts, which follow its sliders, and its progressive reconstructions."""

from collections.abc import Mapping, Sequence

import gradio as gr

from analysis import Pair
from analysis.charts import draw_gain_chart, draw_swap_chart
from analysis.curves import SwapCurves
from analysis.swaps import Band
from restorelab.photo.comparison import PhotoPair
from restorelab.ui.jobs import Updates
from restorelab.ui.pictures import Picture, PictureGroup
from restorelab.ui.widgets import ChannelMessage, create_channel, create_widget

CHARTS_ID = "lab-charts"
RECONSTRUCTIONS_ID = "lab-reconstructions"
RECONSTRUCTION_RANKS = (1, 4, 16, 64)

CHARTS_HELP = """\
**Where the gain is.** The ranks and frequencies that the sliders select are shaded, and the thick
green curve is the swap that they make."""
# The title and help text of the gain chart, and of each swap's chart.
CHARTS = {
    "gain": (
        "PSNR gained by ranks swapped",
        "Each curve fully swaps ranks 1 to that number; the circles are the sliders' swaps. "
        "A rise at once is a change of tone, and a late one a change of detail.",
    ),
    "clean_values": (
        "Singular values by rank",
        "The weight of each pattern. Curves that diverge on the left mean a change of light or "
        "contrast; on the right, detail was added or lost.",
    ),
    "clean_vectors": (
        "Vector difference by rank",
        "How far each pattern is from the clean photo's. The sooner the curve reaches the dashed "
        "line, the more the content itself was changed.",
    ),
    "clean_amplitude": (
        "Amplitude by frequency",
        "The mean strength of the waves. Noise raises the right end and blur lowers it; haze and "
        "darkness lower nearly all of the curve.",
    ),
    "clean_phase": (
        "Phase difference by frequency",
        "How far the waves are shifted from the clean photo's. At the dashed line, nothing of "
        "their position is left.",
    ),
}
RECONSTRUCTIONS_HELP = """\
**From outline to detail.** The degraded photo rebuilt from its first patterns (top), and from low
frequencies that take as many numbers to store (bottom). Both start with the outline, which is why
DASL replaces a slow SVD with a fast FFT."""


class LabPlots:
    def __init__(self, linked_ids: Sequence[str]) -> None:
        """A reconstruction opens in the viewer with the picture groups `linked_ids`."""
        gr.Markdown(CHARTS_HELP)
        figures = "".join(
            f'<figure data-key="{key}"><figcaption>{title}'
            f'<a download="{title.lower().replace(" ", "-")}.svg" title="Save as SVG" '
            f'aria-label="Save as SVG: {title}">↓</a></figcaption>'
            f'<div role="img" aria-label="{title}"></div><p>{help_text}</p></figure>'
            for key, (title, help_text) in CHARTS.items()
        )
        create_widget("mountCharts", f'<div id="{CHARTS_ID}" class="controls">{figures}</div>')
        self._charts = create_channel(CHARTS_ID)
        gr.Markdown(RECONSTRUCTIONS_HELP)
        alt_texts = {
            f"{method.lower()}-{rank}": f"{method} reconstruction for rank {rank}"
            for method in ("SVD", "FFT")
            for rank in RECONSTRUCTION_RANKS
        }
        self._reconstructions = PictureGroup(RECONSTRUCTIONS_ID, alt_texts, linked_ids)
        self.outputs = [self._charts, self._reconstructions.channel]

    def render_charts(
        self, curves: SwapCurves, amount: float, bands: Mapping[str, Band]
    ) -> Updates:
        charts = {name: draw_swap_chart(curves, name, amount, band) for name, band in bands.items()}
        charts["gain"] = draw_gain_chart(curves.pair, amount, bands["clean_values"])
        return {self._charts: ChannelMessage(charts)}

    def render_reconstructions(self, photos: PhotoPair, pair: Pair) -> Updates:
        by_rank = {}
        by_frequency = {}
        for rank in RECONSTRUCTION_RANKS:
            last_rank = min(rank, pair.rank_count)
            caption = "Rank 1" if last_rank == 1 else f"Ranks 1 to {last_rank}"
            photo = photos.degraded.with_rgb(pair.degraded.reconstruct_from_ranks(rank))
            by_rank[f"svd-{rank}"] = Picture(photo, caption)
            fraction = pair.degraded.get_storage_fraction(rank)
            photo = photos.degraded.with_rgb(pair.degraded.reconstruct_from_frequencies(fraction))
            by_frequency[f"fft-{rank}"] = Picture(photo, f"Lowest {fraction:.1%} of frequencies")
        return self._reconstructions.render(by_rank | by_frequency)
