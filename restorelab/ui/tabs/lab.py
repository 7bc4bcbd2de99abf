"""The Swap lab: exchanges SVD and FFT components between a degraded photo and its reference."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import gradio as gr

from analysis import Pair, describe_swaps
from analysis.curves import SwapCurves
from analysis.swaps import SWAPS, Band, get_rank_slice
from restorelab.degradations.mixture import degrade_photo
from restorelab.examples import EXAMPLES
from restorelab.names import DEGRADATIONS
from restorelab.photo import read_photo
from restorelab.photo.comparison import PhotoPair
from restorelab.ui.app_state import ANALYSIS_SIZE, AppState
from restorelab.ui.jobs import JobSteps, Updates
from restorelab.ui.live_view import (
    DependencyPending,
    LiveView,
    NothingToShow,
    ViewResult,
    add_browser_listener,
)
from restorelab.ui.restoration import make_reservation
from restorelab.ui.tabs.lab_plots import RECONSTRUCTIONS_ID, LabPlots
from restorelab.ui.tabs.swap_panel import (
    NO_REFERENCE_MESSAGE,
    PSNR_HELP,
    SwapPanel,
    create_swap_picture,
    describe_pixels,
)
from restorelab.ui.uploads import PickedFiles, resolve_upload
from restorelab.ui.viewing.viewer import DisplayedResult
from restorelab.ui.widgets import (
    HIDDEN_CLASS,
    create_file_picker,
    create_plain_text,
    make_visibility_update,
)

SOURCE_SYNTHETIC = "Degrade a clean photo"
SOURCE_UPLOADED = "Upload a pair"
SOURCE_RESTORED = "The last restoration"

INTRODUCTION = f"""\
An SVD writes a photo as a sum of simple patterns (the singular *vectors*), each with
a weight (its singular *value*); *rank* 1 is the strongest. An FFT does the same with waves, which
have a *phase* and an *amplitude*. Replace one of these parts of a degraded photo with the clean
photo's: if the score rises, the degradation was in that part. {PSNR_HELP}
Click a picture to enlarge it."""
PARTIAL_SWAP_MESSAGE = "These figures are for the partial swaps that the sliders set."
READING_MESSAGE = "Reading the photo…"

SHOW_SOURCE_JS = f"""source => {[SOURCE_SYNTHETIC, SOURCE_UPLOADED]}.map(
    name => ({{__type__: "update", elem_classes: name === source ? [] : {[HIDDEN_CLASS]}}}))"""
# If the last rank was at the slider's maximum, it follows the maximum.
CLAMP_RANKS_JS = """(rank, previous, ...values) => [rank, ...values.map((value, isLast) => ({
    __type__: "update",
    maximum: rank,
    ...(value > rank || (isLast && value === previous && rank > previous) ? {value: rank} : {}),
}))]"""


class LabTab:
    def __init__(self, app: AppState, tab: gr.Tab, restore_view: LiveView) -> None:
        gr.Markdown(INTRODUCTION, elem_id="lab-introduction")
        with gr.Row(elem_id="lab"):
            with gr.Column(elem_id="lab-controls"):
                self._create_source_controls()
                self._create_swap_sliders()
            with gr.Column(elem_id="lab-outcome"):
                self.status = create_plain_text("lab-verdict")
                with gr.Column(elem_id="lab-findings") as self.image_panel:
                    self.pictures = SwapPanel("lab-pictures", [RECONSTRUCTIONS_ID])
                with gr.Column(elem_id="lab-plots") as self.plot_panel:
                    self.plots = LabPlots(self.pictures.group_ids)

        clean_upload_view = LiveView(app, _read_pair, [self.clean_picker])
        pair_upload_view = LiveView(app, _read_pair, self.pair_pickers)
        controls = [self.source, self.example, *self.severities, self.amount]
        panels = [self.image_panel, self.plot_panel]
        LiveView(
            app,
            self.render,
            [*controls, *self.ranks, *self.frequencies],
            [*panels, *self.pictures.outputs, *self.plots.outputs, self.rank],
            dependencies=[clean_upload_view, pair_upload_view, restore_view],
            status=self.status,
            empty_updates=self._render_visibility(False),
            tab=tab,
            uses_storage=True,
        )

    def _create_source_controls(self) -> None:
        sources = [SOURCE_SYNTHETIC, SOURCE_UPLOADED, SOURCE_RESTORED]
        self.source = gr.Radio(sources, value=SOURCE_SYNTHETIC, label="Start from")
        with gr.Column() as synthetic_panel:
            choices = [(example.subject, index) for index, example in enumerate(EXAMPLES)]
            self.example = gr.Radio(choices, value=0, label="Clean photo")
            self.clean_picker = create_file_picker("lab-own", "Or a clean photo of your own")
            self.severities = [
                gr.Slider(0, 1, 0.5 if name == "noise" else 0, step=0.05, label=name.capitalize())
                for name in DEGRADATIONS
            ]
        with gr.Column(elem_classes=HIDDEN_CLASS) as upload_panel:
            self.pair_pickers = [
                create_file_picker(f"lab-{name}", f"Choose the {name} photo")
                for name in ("degraded", "clean")
            ]

        add_browser_listener(
            [self.source.change], SHOW_SOURCE_JS, [self.source], [synthetic_panel, upload_panel]
        )
        # The clean photo is either an example or an upload.
        add_browser_listener([self.example.input], "() => ['[]']", [], [self.clean_picker])
        add_browser_listener(
            [self.clean_picker.change],
            "(files, example) => [files === '[]' ? example ?? 0 : null]",
            [self.clean_picker, self.example],
            [self.example],
        )

    def _create_swap_sliders(self) -> None:
        gr.Markdown("Make a swap partial, or limit it to some ranks (SVD) or frequencies (FFT).")
        self.amount = gr.Slider(0, 1, 1, step=0.05, label="Blend from degraded to clean")
        self.ranks = [
            gr.Slider(1, ANALYSIS_SIZE, value, step=1, label=f"{bound} SVD rank")
            for bound, value in (("First", 1), ("Last", ANALYSIS_SIZE))
        ]
        self.frequencies = [
            gr.Slider(0, 1, value, step=0.01, label=f"{bound} frequency")
            for bound, value in (("Lowest", 0), ("Highest", 1))
        ]
        self.rank = gr.Number(ANALYSIS_SIZE, visible=False)  # Of the current photo.
        slider_maximum = gr.Number(ANALYSIS_SIZE, visible=False)
        triggers: list[Any] = [self.rank, *self.ranks]
        add_browser_listener(
            [trigger.change for trigger in triggers],
            CLAMP_RANKS_JS,
            [self.rank, slider_maximum, *self.ranks],
            [slider_maximum, *self.ranks],
        )

    def render(
        self,
        storage: dict[str, Any],
        clean_upload: ViewResult[PhotoPair],
        pair_upload: ViewResult[PhotoPair],
        restored: ViewResult[DisplayedResult],
        source: str,
        example_index: int | None,
        *sliders: float,
    ) -> JobSteps[None]:
        """Render the photos, the swaps, the verdict with the charts, and the reconstructions."""
        severities = sliders[: len(DEGRADATIONS)]
        amount, *band_limits = sliders[len(DEGRADATIONS) :]
        note = ""
        if source == SOURCE_SYNTHETIC and example_index is None:
            photos = _degrade_pair(_require_upload(clean_upload), severities)
        elif source == SOURCE_SYNTHETIC:
            photos = _degrade_pair(_load_example(example_index), severities)
        elif source == SOURCE_UPLOADED:
            photos = _require_upload(pair_upload, missing_message="Upload both photos.")
        elif restored.value:
            photos = restored.value.analysis_pair
            note = "" if restored.value.has_reference else NO_REFERENCE_MESSAGE
        elif restored.is_pending:
            raise NothingToShow("A photo is being restored, and will appear here.")
        else:
            raise NothingToShow("Restore a photo first.")

        curves = _decompose_pair(photos)
        pair = curves.pair

        def render_cached[T](key: str, render: Callable[..., T], *arguments: object) -> T:
            """Reuse the session's last result for equal arguments, so that its URLs stay valid."""
            inputs = photos, arguments
            if key not in storage or storage[key][0] != inputs:
                storage[key] = inputs, render(photos, pair, *arguments)
            return storage[key][1]

        updates: Updates = {self.rank: pair.rank_count} | self._render_visibility(True)
        yield updates | render_cached("photos", self.pictures.render_photos)

        bands = _make_bands(*band_limits)
        swaps = {
            name: render_cached(name, create_swap_picture, name, amount, band)
            for name, band in bands.items()
        }
        yield self.pictures.swaps.render(swaps)

        summary = _summarize_swaps(pair, amount, bands, photos.degradations)
        updates = {self.status: f"{summary} {describe_pixels(photos)} {note}"}
        yield updates | self.plots.render_charts(curves, amount, bands)
        yield render_cached("reconstructions", self.plots.render_reconstructions)

    def _render_visibility(self, is_visible: bool) -> Updates:
        panels = (self.image_panel, self.plot_panel)
        return {panel: make_visibility_update(is_visible) for panel in panels}


def _read_pair(*picker_values: PickedFiles) -> JobSteps[PhotoPair]:
    """Return the analysis crop of a degraded and a clean upload, or of one upload used as both."""
    if not all(picker_values):
        raise NothingToShow
    paths = [resolve_upload(files[0]["path"]) for files in picker_values]
    yield make_reservation(*paths)
    photos = [read_photo(path) for path in paths]
    return PhotoPair.from_photos(photos[0], photos[-1], ANALYSIS_SIZE)


def _require_upload(upload: ViewResult[PhotoPair], missing_message: str = "") -> PhotoPair:
    if upload.value:
        return upload.value
    if not upload.is_pending and (message := upload.error or missing_message):
        raise NothingToShow(message)
    raise DependencyPending(READING_MESSAGE)


@functools.cache
def _load_example(index: int) -> PhotoPair:
    photo = read_photo(EXAMPLES[index].clean)
    return PhotoPair.from_photos(photo, photo, ANALYSIS_SIZE)


@functools.lru_cache(maxsize=16)
def _degrade_pair(photos: PhotoPair, severities: tuple[float, ...]) -> PhotoPair:
    levels = dict(zip(DEGRADATIONS, severities, strict=True))
    degradations = tuple(name for name, level in levels.items() if level)
    return replace(photos, degraded=degrade_photo(photos.clean, levels), degradations=degradations)


@functools.lru_cache(maxsize=6)  # Each takes about 70 MB.
def _decompose_pair(photos: PhotoPair) -> SwapCurves:
    return SwapCurves(photos.to_pair())


def _make_bands(
    first_rank: float, last_rank: float, lowest_frequency: float, highest_frequency: float
) -> dict[str, Band]:
    ranks = (first_rank, last_rank)
    frequencies = (lowest_frequency, highest_frequency)
    return dict(zip(SWAPS, (ranks, ranks, frequencies, frequencies), strict=True))


def _summarize_swaps(
    pair: Pair, amount: float, bands: dict[str, Band], degradations: tuple[str, ...]
) -> str:
    """Describe the swaps as displayed, that is with `amount` and `bands` applied."""
    scores = {name: pair.evaluate_swap(name, amount, band).psnr for name, band in bands.items()}
    ranks = get_rank_slice(bands["clean_values"], pair.rank_count)
    is_full_svd_swap = amount == 1 and ranks == slice(0, pair.rank_count)
    rank_gains = pair.rank_gains if is_full_svd_swap else None
    summary = describe_swaps(scores | {"input": pair.input_psnr}, rank_gains, degradations)
    is_full = is_full_svd_swap and sorted(bands["clean_phase"]) == [0, 1]
    return summary if is_full else f"{PARTIAL_SWAP_MESSAGE} {summary}"
