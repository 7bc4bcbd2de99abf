"""One viewer for the input, each model's result and what each stage removed."""

import html
import json
from dataclasses import dataclass, field
from itertools import pairwise

from restorelab.inference.summary import summarize_plan
from restorelab.photo.comparison import PhotoPair
from restorelab.ui.app_state import AppState
from restorelab.ui.jobs import JobSteps, Updates
from restorelab.ui.live_view import DependencyPending, LiveView, NothingToShow, ViewResult
from restorelab.ui.resources import OPENSEADRAGON_URL
from restorelab.ui.restoration import RestoreRequest
from restorelab.ui.uploads import resolve_upload
from restorelab.ui.viewing.layers import Layer, ResidualLayer, blend_layers
from restorelab.ui.viewing.result_cache import CachedResult, CacheEntry, ResultCache
from restorelab.ui.widgets import (
    ChannelMessage,
    create_channel,
    create_plain_text,
    create_widget,
    get_model_title,
)

STAGE_TITLES = {
    "after-scene": "After the scene stage",
    "scene": "Removed by the scene stage",
    "shake": "Removed by the shake stage",
    "detail": "Removed by the detail stage",
}
MARKUP = """<div class="viewer controls" data-library-url="{library_url}">
  <div id="result" class="frame interactive-when-stale" data-loading>
    <div class="canvas"></div><span id="preview"></span>
    <input type="range" class="divider" min="0" max="100" step="0.5" aria-label="Divider">
    <span class="caption left"></span><span class="caption right"></span>
    <p class="hint">Drag to move. Scroll or pinch to zoom.</p>
  </div>
  <div class="sides">
    <select name="left" aria-label="Left side">{options}</select>
    <a class="save left" aria-label="Save the left picture" title="Save this picture">↓</a>
    <select name="right" aria-label="Right side">{options}</select>
    <a class="save right" aria-label="Save the right picture" title="Save this picture">↓</a>
  </div>
  <div class="zoom">
    <button name="fit">Fit</button><button name="out" aria-label="Zoom out">−</button>
    <output aria-label="Zoom"></output><button name="in" aria-label="Zoom in">+</button>
    <button name="actual">100%</button><button name="fullscreen">Full screen</button>
  </div></div>"""


@dataclass(frozen=True, eq=False)
class DisplayedResult:
    """A session's latest restoration. Only its `cache` references full-size pixels."""

    cache: ResultCache
    upload_name: str
    request: RestoreRequest
    layer: Layer
    analysis_pair: PhotoPair
    has_reference: bool  # If not, the pair's clean photo is the result.
    # By model name: the layer and the diagnosis.
    other_results: dict[str, tuple[Layer, str]] = field(default_factory=dict)


class Viewer:
    """Each channel's message names its parent layer, and is ignored once that is replaced."""

    def __init__(self, app: AppState) -> None:
        self.app = app
        titles = {"input": "Input", "result": "Result"}
        titles |= {_get_layer_key(name): f"{get_model_title(name)}'s result" for name in app.models}
        options = "".join(
            f'<option value="{html.escape(key)}">{html.escape(title)}</option>'
            for key, title in (titles | STAGE_TITLES).items()
        )
        markup = MARKUP.format(library_url=OPENSEADRAGON_URL, options=options)
        default = json.dumps({"left": "input", "right": "result"})
        self.selection = create_widget("mountViewer", markup, default, elem_id="viewer")
        self.status = create_plain_text("other-diagnosis")
        self.input, self.preview, self.result, self.stages, self.others = map(
            create_channel, ("input", "preview", "result", "stages", "others")
        )
        self.empty_updates: Updates = dict.fromkeys(
            [self.input, self.preview, self.result, self.stages], ""
        )

    def enable_model_comparison(self, restore_view: LiveView) -> None:
        """Restore `restore_view`'s photo with another model whenever a side selects that model."""
        LiveView(
            self.app,
            self._render_other_models,
            [self.selection],
            [self.others],
            dependencies=[restore_view],
            status=self.status,
            empty_updates={self.others: ""},
        )

    def render_input(self, entry: CacheEntry) -> Updates:
        layer = entry.input_layer
        return {self.input: _make_message(layer, {"input": layer.to_descriptor(entry.source.name)})}

    def render_preview(self, before: Layer, model_name: str, after: Layer) -> Updates:
        label = f"{get_model_title(model_name)}, preview"
        return {self.preview: _make_result_message(before, after, model_name, label)}

    def render_result(self, before: Layer, model_name: str, after: Layer) -> Updates:
        message = _make_result_message(before, after, model_name, get_model_title(model_name))
        return {self.preview: "", self.result: message}

    def render_stages(self, cached: CachedResult, strength: float, after: Layer) -> JobSteps[None]:
        before = cached.input_layer
        stage_layers = yield from cached.build_stage_layers()
        after_scene, after_shake = (blend_layers(before, x, strength) for x in stage_layers)
        layers = {"after-scene": after_scene.to_descriptor(STAGE_TITLES["after-scene"])}
        pairs = pairwise([before, after_scene, after_shake, after])
        for (stage, difference), pair in zip(cached.stage_differences.items(), pairs, strict=True):
            gain = difference.with_strength(strength).magnification
            label = f"{STAGE_TITLES[stage]}, ×{gain}; grey is unchanged"
            layers[stage] = ResidualLayer(*pair, gain).to_descriptor(label)
        yield {self.stages: _make_message(after, layers)}

    def _render_other_models(
        self, restored: ViewResult[DisplayedResult], selection: dict[str, str]
    ) -> JobSteps[None]:
        selected = [name for name in self.app.models if _get_layer_key(name) in selection.values()]
        if not (displayed := restored.value):
            raise DependencyPending if restored.is_pending and selected else NothingToShow
        layers = {}
        lines = []
        for name in (name for name in selected if name != displayed.request.model_name):
            if name not in displayed.other_results:
                displayed.other_results[name] = yield from self._restore_with_model(displayed, name)
            layer, diagnosis = displayed.other_results[name]
            layers[_get_layer_key(name)] = layer.to_descriptor(get_model_title(name))
            lines.append(f"{get_model_title(name)}: {diagnosis}")
        yield {self.others: _make_message(displayed.layer, layers), self.status: "\n".join(lines)}

    def _restore_with_model(
        self, displayed: DisplayedResult, model_name: str
    ) -> JobSteps[tuple[Layer, str]]:
        def render_progress(fraction: float) -> Updates:
            return {self.status: f"Restoring with {get_model_title(model_name)}: {fraction:.0%}"}

        model = self.app.get_model(model_name)
        request = displayed.request._replace(model_name=model_name, model=model)
        source = resolve_upload(displayed.upload_name)
        entry = yield from displayed.cache.load_entry(source, request)
        cached = yield from entry.get_or_restore(self.app, request, render_progress)
        strength = request.settings.strength
        diagnosis = summarize_plan(cached.plan.with_strength(strength))
        return blend_layers(entry.input_layer, cached.layer, strength), diagnosis


def _get_layer_key(model_name: str) -> str:
    return f"model {model_name}"


def _make_result_message(
    before: Layer, after: Layer, model_name: str, label: str
) -> ChannelMessage:
    keys = ["result", _get_layer_key(model_name)]
    return _make_message(before, dict.fromkeys(keys, after.to_descriptor(label)))


def _make_message(parent: Layer, layers: dict[str, dict[str, object]]) -> ChannelMessage:
    return ChannelMessage({"parentUrl": parent, "layers": layers})
