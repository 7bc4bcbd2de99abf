"""Caches each session's photo and results, so that a changed control repeats only what it must."""

import threading
import weakref
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from cachetools import FIFOCache, LRUCache

from restorelab.inference import explanation
from restorelab.inference.cache import StageCache
from restorelab.inference.execution import Progress, Stepwise, map_steps, rescale_progress
from restorelab.inference.lazy_image import LazyImage
from restorelab.inference.pipeline import PLANNING_PROGRESS, execute_plan
from restorelab.inference.plan import RestorationPlan
from restorelab.inference.planning import create_plan_stepwise, get_corrected_image
from restorelab.inference.tone import plan_tone
from restorelab.limits import MAX_CACHE_BYTES
from restorelab.models.files import ModelPaths
from restorelab.names import DEGRADATIONS, DETAIL_DEGRADATIONS
from restorelab.photo import Photo
from restorelab.photo.comparison import PhotoPair
from restorelab.photo.tensors import to_array
from restorelab.ui.app_state import ANALYSIS_SIZE, AppState
from restorelab.ui.jobs import JobSteps, Sleep, Updates
from restorelab.ui.restoration import (
    ProgressRenderer,
    RestoreRequest,
    load_photo,
    to_job_step,
)
from restorelab.ui.viewing.layers import Layer, PyramidLayer, blend_layers
from restorelab.ui.viewing.previews import (
    CompositeLayer,
    Patch,
    PlannedLayer,
    RetonedLayer,
    Viewport,
    select_previews,
)

MAX_RESULTS_PER_PHOTO = 4
RESULT_OVERHEAD_BYTES = 40_000_000  # An upper bound on a result's crops and differences.
PREVIEW_PROGRESS = 0.05  # The fraction of the progress that each preview stands for.
ResultKey = tuple[str, frozenset[tuple[str, float]]]  # A model's name and amount overrides.
type RestorationSteps = Generator[Progress | PlannedLayer | None, None, CachedResult]

# Guards the caches. It is reentrant because garbage collection may close a job's generator.
_lock = threading.RLock()


@dataclass(eq=False)
class CachedResult:
    """A restoration at full strength. Its explanation is computed on first use."""

    photo: Photo
    model: ModelPaths
    plan: RestorationPlan
    restored: Photo
    input_layer: Layer
    layer: Layer
    _stage_layers: tuple[Layer, Layer] | None = None

    @property
    def nbytes(self) -> int:
        residual = self.plan.shake.residual
        residual_bytes = residual.nbytes if residual else 0
        return self.restored.colour.nbytes + residual_bytes + RESULT_OVERHEAD_BYTES

    @cached_property
    def _crop(self) -> PhotoPair:
        return PhotoPair.from_photos(self.photo, self.restored, ANALYSIS_SIZE)

    @cached_property
    def stage_differences(self) -> dict[str, explanation.Difference]:
        return explanation.compute_stage_differences(self.photo, self.plan, self._crop)

    @cached_property
    def operator_differences(self) -> dict[str, explanation.Difference]:
        return explanation.compute_operator_differences(
            self.photo, self.model, self.plan, self._crop
        )

    def build_stage_layers(self) -> JobSteps[tuple[Layer, Layer]]:
        """Return the photo after the scene stage, and after the shake stage."""
        if not self._stage_layers:
            tone = self.plan.tone
            after_scene = self.input_layer
            if tone.correction:
                after_scene = yield from self._build_layer(get_corrected_image(self.photo, tone))
            after_shake = after_scene
            if self.plan.shake.residual:
                image = get_corrected_image(self.photo, tone, self.plan.shake)
                after_shake = yield from self._build_layer(image)
            self._stage_layers = after_scene, after_shake
        return self._stage_layers

    def _build_layer(self, image: LazyImage) -> JobSteps[PyramidLayer]:
        return PyramidLayer.build(
            self.photo, lambda band: self.photo.with_rgb(to_array(image.read(band)))
        )


def _restore_with_previews(
    app: AppState,
    stage_cache: StageCache,
    input_layer: Layer,
    request: RestoreRequest,
    viewport: Viewport | None,
) -> RestorationSteps:
    """Restore `stage_cache.photo`. Yields progress, previews, and None for any other step."""
    photo = stage_cache.photo
    notes: set[str] = set()
    executor = app.create_executor(notes)
    fraction = 0.0

    def record_progress(progress: Progress) -> Progress:
        nonlocal fraction
        fraction = progress.fraction
        return progress

    def run_until[T](steps: Stepwise[T], end_fraction: float) -> Stepwise[T]:
        return map_steps(record_progress, rescale_progress(steps, fraction, end_fraction))

    planning = create_plan_stepwise(
        photo, request.model, request.settings, stage_cache, executor=executor
    )
    plan = yield from run_until(planning, PLANNING_PROGRESS)
    execute = partial(execute_plan, photo, request.model, plan, executor=executor)
    patches = []
    for region, scale in select_previews(plan, photo.size, viewport) if viewport else ():
        steps = execute(region=region if scale == 1 else None, scale=scale)
        image = yield from run_until(steps, fraction + PREVIEW_PROGRESS)
        patches.append(Patch(region, image))
        yield PlannedLayer(CompositeLayer(input_layer, patches), plan)
    restored = yield from run_until(execute(), 1)
    layer = yield from map_steps(lambda _: None, PyramidLayer.build(restored))
    plan = replace(plan, notes=(*plan.notes, *notes))
    return CachedResult(photo, request.model, plan, restored, input_layer, layer)


class CacheEntry:
    """One photo, with its finished results and at most one suspended restoration."""

    def __init__(self, key: object, source: Path, photo: Photo, input_layer: Layer) -> None:
        self.key = key
        self.source = source
        self.photo = photo
        self.input_layer = input_layer
        self.results = FIFOCache[ResultKey, CachedResult](MAX_RESULTS_PER_PHOTO)
        self._stage_cache = StageCache(photo)
        self._suspended: dict[ResultKey, RestorationSteps] = {}
        # By model name: the key of its latest detail amounts, and the latest layer for them.
        self._latest_layers: dict[str, tuple[ResultKey, PlannedLayer]] = {}

    @property
    def nbytes(self) -> int:
        photo_bytes = sum(x.nbytes for x in (self.photo.colour, self.photo.alpha) if x is not None)
        suspended_bytes = len(self._suspended) * (self.photo.colour.nbytes + RESULT_OVERHEAD_BYTES)
        result_bytes = sum(result.nbytes for result in self.results.values())
        return photo_bytes + suspended_bytes + result_bytes + self._stage_cache.nbytes

    def get_instant_layer(self, request: RestoreRequest) -> Layer | None:
        """Return the result's layer or an approximation, if that needs no detail network."""
        detail_key, latest = self._latest_layers.get(request.model_name, (None, None))
        if result := self._get_result(request):
            layer = result.layer
        elif latest and detail_key == _make_key(request, DETAIL_DEGRADATIONS):
            tone = plan_tone(request.model, request.settings.amount_overrides, self._stage_cache)
            layer = RetonedLayer(self.input_layer, latest, tone.correction)
        else:
            return None
        return blend_layers(self.input_layer, layer, request.settings.strength)

    def get_or_restore(
        self,
        app: AppState,
        request: RestoreRequest,
        render_progress: ProgressRenderer,
        render_preview: Callable[[Layer], Updates] = lambda _: {},
        viewport: Viewport | None = None,
    ) -> JobSteps[CachedResult]:
        """Return the result, resuming a cancelled restoration with the same model and amounts.

        Previews are computed only if there is a `viewport`.
        """

        def render_step(step: Progress | PlannedLayer | None) -> Updates | Sleep:
            if not isinstance(step, PlannedLayer):
                return to_job_step(render_progress, step) if step else {}
            self._record_layer(request, step)
            strength = request.settings.strength
            return render_preview(blend_layers(self.input_layer, step.layer, strength))

        key = _make_key(request)
        if not (result := self._get_result(request)):
            steps = self._suspended.get(key) or _restore_with_previews(
                app, self._stage_cache, self.input_layer, request, viewport
            )
            self._suspended = {}
            try:
                while True:
                    yield render_step(next(steps))
            except StopIteration as stop:
                result = stop.value
            except GeneratorExit:
                if app.run_on_gpu:
                    steps.close()  # Releases the GPU.
                else:
                    self._suspended = {key: steps}
                    _update_entry_size(self)
                raise
        with _lock:
            self.results[key] = result  # Storing it again makes it the newest.
        self._record_layer(request, PlannedLayer(result.layer, result.plan))
        _update_entry_size(self)
        return result

    def _get_result(self, request: RestoreRequest) -> CachedResult | None:
        with _lock:
            return self.results.get(_make_key(request))

    def _record_layer(self, request: RestoreRequest, layer: PlannedLayer) -> None:
        self._latest_layers[request.model_name] = _make_key(request, DETAIL_DEGRADATIONS), layer


def _make_key(request: RestoreRequest, degradations: Sequence[str] = DEGRADATIONS) -> ResultKey:
    overrides = request.settings.amount_overrides.items()
    return request.model_name, frozenset(item for item in overrides if item[0] in degradations)


_entries = LRUCache[object, CacheEntry](MAX_CACHE_BYTES, lambda entry: entry.nbytes)


def _store_entry(entry: CacheEntry) -> None:
    """Evict other sessions' entries, then this one's oldest results, until it fits."""
    with _lock:
        _remove_entry(entry.key)
        while entry.results and entry.nbytes > _entries.maxsize:
            entry.results.popitem()
        with suppress(ValueError):  # The photo alone is larger than the cache.
            _entries[entry.key] = entry


def _update_entry_size(entry: CacheEntry) -> None:
    with _lock:
        if _entries.get(entry.key) is entry:
            _store_entry(entry)


def _remove_entry(key: object) -> None:
    with _lock:
        _entries.pop(key, None)


class ResultCache:
    """One session's slot in an LRU cache that all sessions share. Deleting it frees the slot."""

    def __init__(self) -> None:
        self._key = object()
        weakref.finalize(self, _remove_entry, self._key)

    def clear(self) -> None:
        _remove_entry(self._key)

    def get_entry(self, source: Path) -> CacheEntry | None:
        with _lock:
            entry = _entries.get(self._key)
        # Gradio names an upload's directory by its content, so one path is always one photo.
        return entry if entry and entry.source == source else None

    def load_entry(self, source: Path, request: RestoreRequest) -> JobSteps[CacheEntry]:
        """Reserve memory and return the entry for `source`, which replaces any other photo's."""
        entry = self.get_entry(source)
        photo = yield from load_photo(source, request, entry.photo if entry else None)
        if not entry:
            entry = CacheEntry(self._key, source, photo, (yield from PyramidLayer.build(photo)))
        _store_entry(entry)
        return entry
