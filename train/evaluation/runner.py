"""Scores each model on each test set, through the same code as `restorelab restore`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from rich.progress import track

from analysis.metrics import compute_luma_scores
from restorelab.inference.cache import StageCache
from restorelab.inference.pipeline import restore_photo
from restorelab.inference.plan import TonePlan
from restorelab.inference.planning import (
    create_plan,
    get_corrected_image,
    get_unsupported_overrides,
)
from restorelab.inference.tone import plan_tone
from restorelab.models.files import ModelPaths
from restorelab.models.storage import load_networks
from restorelab.names import DETAIL_DEGRADATIONS, SCENE_DEGRADATIONS
from restorelab.photo import Photo, write_photo
from restorelab.photo.tensors import to_array
from restorelab.result import Result
from restorelab.settings import Settings
from train.engine.distributed import DistributedContext
from train.evaluation.crops import update_worst_crops
from train.evaluation.external_results import ExternalResults
from train.evaluation.samples import Sample
from train.evaluation.scorecard import INPUT, WITHOUT_SCENE, Evaluation, SampleResult
from train.evaluation.test_sets import TestSet


@dataclass(frozen=True)
class EvaluationOptions:
    external_results: Mapping[str, ExternalResults] = field(default_factory=dict)
    luma: bool = False  # Whether to score the Y channel too.
    image_directory: Path | None = None  # Receives <column>/<test set>/<sample>.png.


class ColumnOutput(NamedTuple):
    photo: Photo
    classification_scores: dict[str, float]
    reference: Photo | None = None  # In place of the sample's own.


def evaluate_models(
    models: Mapping[str, ModelPaths],
    test_sets: Mapping[str, TestSet],
    data_root: Path,
    context: DistributedContext = DistributedContext(),
    options: EvaluationOptions = EvaluationOptions(),
) -> Evaluation:
    """Return each sample's scores. A model is skipped where it cannot apply a set's amounts."""
    evaluation = {}
    for set_name, test_set in test_sets.items():
        supported = {
            name: model for name, model in models.items() if _supports_overrides(model, test_set)
        }
        samples = islice(test_set.photos(data_root), context.rank, None, context.size)
        results: list[SampleResult] = []
        for sample in track(samples, f"{test_set.title:40}", disable=not context.is_main_process):
            outputs = {INPUT: ColumnOutput(sample.degraded, {})}
            for name, model in supported.items():
                outputs.update(_run_model(name, model, sample, test_set))
            for name, external in options.external_results.items():
                if set_name in external.directories:
                    outputs[name] = ColumnOutput(external.read_result(set_name, sample), {})
            results.append(_score_sample(sample, outputs, test_set, options.luma))
            columns = (INPUT, *supported, *options.external_results)
            photos = {column: outputs[column].photo for column in columns if column in outputs}
            update_worst_crops(results, photos, sample.clean)
            if options.image_directory:
                for column in (INPUT, *supported):
                    directory = options.image_directory / _make_directory_name(column) / set_name
                    write_photo(photos[column], directory / f"{sample.name}.png")
        all_results = chain(*context.all_gather(results))
        evaluation[set_name] = sorted(all_results, key=lambda result: result.name)
    return evaluation


def _make_directory_name(column: str) -> str:
    """A model's column may be named by a path or a Hub id."""
    return re.sub(r"\W+", "-", column).strip("-") or "model"


def _supports_overrides(model: ModelPaths, test_set: TestSet) -> bool:
    config = load_networks(model)[0].inference_config
    return not get_unsupported_overrides(test_set.settings.amount_overrides, config)


def _score_sample(
    sample: Sample, outputs: Mapping[str, ColumnOutput], test_set: TestSet, luma: bool
) -> SampleResult:
    @cache  # Two columns often share one photo.
    def score_photo(photo: Photo, reference: Photo) -> dict[str, float]:
        scores = test_set.metric.compute(photo, reference)
        if luma and "psnr" in scores:
            scores["psnr_y"], scores["ssim_y"] = compute_luma_scores(
                photo.to_rgb(), reference.to_rgb()
            )
        return scores

    scores = {
        column: score_photo(output.photo, output.reference or sample.clean)
        | output.classification_scores
        for column, output in outputs.items()
    }
    return SampleResult(sample.name, scores)


def _run_model(
    name: str, model: ModelPaths, sample: Sample, test_set: TestSet
) -> Iterator[tuple[str, ColumnOutput]]:
    """Yield the model's column and, where it is informative, one without the scene stage."""
    if test_set.extent != "result":
        yield name, _run_decisions(model, sample, test_set)
        return
    restore = partial(restore_photo, sample.degraded, model, shake=test_set.shake)
    settings = test_set.settings
    result = restore(settings)
    scores = _score_classification(result, test_set.degradations)
    if not settings.amount_overrides:
        scores["shake undone"] = result.kernel is not None
    yield name, ColumnOutput(result.photo, scores)
    # In a test of the scene stage itself, the second column would repeat the input's score.
    if {*(test_set.degradations or ()), *settings.amount_overrides} & set(SCENE_DEGRADATIONS):
        return
    if any(result.amounts.get(degradation) for degradation in SCENE_DEGRADATIONS):
        result = restore(replace(settings, haze="off", low_light="off"))
    yield WITHOUT_SCENE.format(name), ColumnOutput(result.photo, {})


def _run_decisions(model: ModelPaths, sample: Sample, test_set: TestSet) -> ColumnOutput:
    """Return the photo after only the scene stage, and the scores of what was found."""
    photo = sample.degraded
    cache = StageCache(photo)
    tone = plan_tone(model, {}, cache)
    found = [name for name, amount in tone.amounts.items() if amount]
    scores: dict[str, float] = {}
    if test_set.extent == "decisions":
        # A degradation that is turned off is still classified.
        settings = Settings(noise="off", rain="off", blur="off")
        found = list(create_plan(photo, model, settings, cache).found)
        scores = {f"found {name}": name in found for name in DETAIL_DEGRADATIONS}
    if test_set.degradations is not None:
        scores["diagnosed"] = _is_correct(found, test_set.degradations)
    reference = None
    if test_set.restores_reference:
        reference = _apply_tone(sample.clean, plan_tone(model, {}, StageCache(sample.clean)))
    return ColumnOutput(_apply_tone(photo, tone), scores, reference)


def _apply_tone(photo: Photo, tone: TonePlan) -> Photo:
    image = get_corrected_image(photo, tone)
    return photo.with_rgb(to_array(image.read(image.full_region))) if tone.correction else photo


def _is_correct(found: Sequence[str], labels: Sequence[str]) -> bool:
    return set(labels) <= set(found) if labels else not found


def _score_classification(result: Result, labels: tuple[str, ...] | None) -> dict[str, float]:
    """Return whether the diagnosis has all `labels`, and the largest prompt weight one of them."""
    if labels is None:
        return {}
    scores: dict[str, float] = {"diagnosed": _is_correct(result.found, labels)}
    for level, weights in result.prompt_weights.items():
        if weights.keys() & labels:
            # A steered network has the same prompt weights at every level.
            key = "top bar" if "noise" in result.amounts else f"top bar, {level}"
            scores[key] = max(weights, key=weights.__getitem__) in labels
    return scores
