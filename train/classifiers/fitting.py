"""Fits one stage's classifier, and stores it in the model's directory."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from restorelab.models.classifier import Classifier, HeadOutput, LinearHead, encode_checksum
from restorelab.models.dinov2 import Dinov2Encoder, load_dinov2
from restorelab.models.files import SCENE, WEIGHTS_FILE, ModelPaths
from restorelab.models.storage import load_networks, save_classifier
from restorelab.names import DETAIL_DEGRADATIONS, SCENE_DEGRADATIONS
from train.classifiers import regression
from train.classifiers.config import ClassifierConfig, PhotoGroup, StageName
from train.classifiers.dataset import FeatureDataset, FeatureTable, build_dataset
from train.classifiers.examples import CACHE_VERSION, ExampleStore
from train.classifiers.features import (
    Examples,
    FeatureCache,
    extract_detail_features,
    stack_thumbnails,
)
from train.data.manifest import hash_file
from train.errors import TrainingError

DEGRADATIONS_BY_STAGE = {"scene": SCENE_DEGRADATIONS, "detail": DETAIL_DEGRADATIONS}
MIN_REAL_POSITIVES = 20  # With fewer in validation, the synthetic ones calibrate too.
Report = dict[str, Any]


def fit_stage_classifier(
    model: ModelPaths,
    stage: StageName,
    config: ClassifierConfig,
    data_root: Path,
    cache_directory: Path,
) -> Report:
    """Fit the classifier of `stage`, save it, and return its scores on the validation photos."""
    network, scene = load_networks(model)
    if stage == "scene" and model.scene != model.network / SCENE:
        raise TrainingError(f"{model.network} has no scene stage of its own; use --stage detail.")
    if stage == "detail" and not network.inference_config.steered:
        raise TrainingError(f"{model.network} is not steered, so it takes no detail classifier.")
    encoder = load_dinov2() if stage == "scene" else None
    groups = getattr(config, stage)
    store = ExampleStore(data_root, cache_directory, stage, scene.side)
    dataset = _extract_dataset(model, groups, store, encoder)
    names = DEGRADATIONS_BY_STAGE[stage]
    features = dataset.validation.features
    embedding_size = encoder.embedding_size if encoder else 0
    latent, embeddings = features.tensor_split([features.shape[1] - embedding_size], 1)

    classifier = Classifier(_fit_head(dataset.truncate_features(latent.shape[1]), names, config))
    outputs = {"latent": classifier.latent(latent)}
    if encoder:
        joint = _fit_head(dataset, names, config)
        is_real = dataset.validation.is_real
        bounds = _find_uncertain_range(classifier.latent(latent[is_real]), joint(features[is_real]))
        classifier = Classifier(classifier.latent, joint, bounds, encode_checksum(encoder))
        outputs["with DINOv2"] = classifier.blend_heads(latent, embeddings)

    directories = {Path(name).parts[0] for group in groups.values() for name in group.directories}
    report = {
        "directories": sorted(directories),
        "training_photos": len(dataset.train.labels),
        "validation": {
            f"{name}, {head}": _score_validation(output, index, dataset.validation)
            for head, output in outputs.items()
            for index, name in enumerate(names)
        },
    }
    save_classifier(classifier, report, model.scene if stage == "scene" else model.network)
    return report


def format_report(report: Report) -> str:
    template = (
        "  {name}: above {threshold:.0%}, finds {found} of {positives} degraded photos and "
        "{false_positives} of {negatives} others"
    )
    return "\n".join(template.format(name=n, **row) for n, row in report["validation"].items())


def _extract_dataset(
    model: ModelPaths,
    groups: Mapping[str, PhotoGroup],
    store: ExampleStore,
    encoder: Dinov2Encoder | None,
) -> FeatureDataset:
    """Return the stage's features, followed by those of any `encoder`."""
    network, scene = load_networks(model)
    network_hash, scene_hash = (hash_file(d / WEIGHTS_FILE) for d in (model.network, model.scene))
    with ExitStack() as stack:  # An interrupted run keeps its features.

        def open_cache(checksum: str) -> FeatureCache:
            path = store.cache_directory / f"features-{CACHE_VERSION}-{checksum}.safetensors"
            return stack.enter_context(closing(FeatureCache(path)))

        encoders = {}
        if store.stage == "scene":
            encoders[open_cache(scene_hash)] = scene.extract_features
        else:
            detail_cache = open_cache(network_hash)
        if encoder:
            encoders[open_cache(encoder.checksum[:16])] = encoder.embed

        def extract_scene(examples: Examples, group: PhotoGroup) -> Tensor:
            parts = [
                cache.get_or_compute(examples, lambda x, f=encode: f(stack_thumbnails(x)))  # type: ignore[misc]
                for cache, encode in encoders.items()
            ]
            return torch.cat(parts, 1)

        def extract_detail(examples: Examples, group: PhotoGroup) -> Tensor:
            tone = [name for name in SCENE_DEGRADATIONS if name in group.present]
            compute = partial(extract_detail_features, network=network, scene=scene, present=tone)
            context = " ".join([*tone, scene_hash]) if tone else ""
            return detail_cache.get_or_compute(examples, compute, context)

        extract = extract_scene if store.stage == "scene" else extract_detail
        return build_dataset(groups, store, DEGRADATIONS_BY_STAGE[store.stage], extract)


def _fit_head(
    dataset: FeatureDataset, names: Sequence[str], config: ClassifierConfig
) -> LinearHead:
    rows = []
    for index, name in enumerate(names):
        settings = config.heads[name]
        is_known = ~dataset.train.labels[:, index].isnan()
        labels = dataset.train.labels[is_known, index]
        positives, negatives = _select_validation(dataset.validation, index)
        if not (labels.any() and not labels.all() and positives.any() and negatives.any()):
            raise TrainingError(f"Both splits need photos with and without {name}.")
        differences = dataset.differences * settings.consistency**0.5
        fitted = regression.fit_regression(
            dataset.train.features[is_known],
            labels,
            settings.l2,
            differences,
            dataset.train.weights[is_known],
        )
        features = dataset.validation.features
        selected = positives | negatives
        fitted = regression.calibrate_regression(
            fitted, features[selected], positives[selected].float()
        )
        bounds = regression.choose_bounds(
            fitted.compute_logits(features[negatives]),
            settings.false_positive_rate,
            settings.ramp_width,
        )
        rows.append((*fitted, bounds))
    weight, bias, bounds = map(torch.stack, zip(*rows, strict=True))
    return LinearHead(weight, bias, bounds.T.contiguous())


def _select_validation(table: FeatureTable, index: int) -> tuple[Tensor, Tensor]:
    """Return the masks of the positives and the real negatives of the degradation at `index`."""
    positives = table.labels[:, index] == 1
    if (positives & table.is_real).sum() >= MIN_REAL_POSITIVES:
        positives &= table.is_real
    return positives, (table.labels[:, index] == 0) & table.is_real


def _find_uncertain_range(latent: HeadOutput, joint: HeadOutput) -> Tensor:
    """Return (2,D) latent logits: below the first both heads give an amount of 0 to every photo,
    and above the second both give 1."""
    lowest = latent.logits.where(joint.amounts > 0, torch.inf).amin(0)
    highest = latent.logits.where(joint.amounts < 1, -torch.inf).amax(0)
    return torch.stack([lowest.minimum(latent.lower[0]), highest.maximum(latent.upper[0])])


def _score_validation(output: HeadOutput, index: int, table: FeatureTable) -> dict[str, float]:
    positives, negatives = _select_validation(table, index)
    is_found = output.amounts[:, index] > 0
    return {
        "threshold": round(float(output.lower[positives, index].median().sigmoid()), 3),
        "found": int(is_found[positives].sum()),
        "positives": int(positives.sum()),
        "false_positives": int(is_found[negatives].sum()),
        "negatives": int(negatives.sum()),
    }
