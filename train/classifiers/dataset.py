"""Collects the features and labels of every group of photos."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, get_args

import torch
from rich.progress import track
from torch import Tensor

from train.classifiers.config import PhotoGroup
from train.classifiers.examples import ClassifierExample, ExampleStore, Perturbation
from train.classifiers.features import Examples
from train.data.manifest import TEST_MANIFEST, find_leaks, read_manifest
from train.data.tone import is_dark


class FeatureTable(NamedTuple):
    features: Tensor  # (N,F)
    labels: Tensor  # (N,D): 1, 0, or NaN if unknown.
    is_real: Tensor  # (N,): whether the photo is used without synthesis.
    weights: Tensor  # (N,)


class FeatureDataset(NamedTuple):
    train: FeatureTable
    validation: FeatureTable
    differences: Tensor  # (M,F): how the features change when a training photo is perturbed.

    def truncate_features(self, count: int) -> "FeatureDataset":
        train, validation = (t._replace(features=t.features[:, :count]) for t in self[:2])
        return FeatureDataset(train, validation, self.differences[:, :count])


def build_dataset(
    groups: Mapping[str, PhotoGroup],
    store: ExampleStore,
    degradations: Sequence[str],
    extract: Callable[[Examples, PhotoGroup], Tensor],
) -> FeatureDataset:
    """Return the features that `extract` gives. Copies of test images are left out."""
    test_images = read_manifest(TEST_MANIFEST)
    tables: dict[str, list[FeatureTable]] = {"train": [], "validate": []}
    differences = []
    for group in track(groups.values(), f"{store.stage:8}"):
        for split, count in (("train", group.train), ("validate", group.validate_count)):
            examples = store.load(group, split, count)
            if not examples:
                continue
            features = extract(examples, group)
            leaks = dict(find_leaks([example.source for example in examples], test_images))
            is_kept = torch.tensor([example.source not in leaks for example in examples])
            labels = torch.tensor([_make_labels(e, group, degradations) for e in examples])
            is_real = torch.full((len(examples),), group.is_real)
            weights = torch.full((len(examples),), float(group.weight))
            columns = features, labels, is_real, weights
            tables[split].append(FeatureTable(*(column[is_kept] for column in columns)))
            for perturbation in get_args(Perturbation) if split == "train" else ():
                if perturbed := store.load(group, split, min(group.perturbed, count), perturbation):
                    change = extract(perturbed, group) - features[: len(perturbed)]
                    differences.append(change[is_kept[: len(perturbed)]])
    train, validation = (
        FeatureTable(*map(torch.cat, zip(*parts, strict=True))) for parts in tables.values()
    )
    return FeatureDataset(train, validation, torch.cat([train.features[:0], *differences]))


def _make_labels(
    example: ClassifierExample, group: PhotoGroup, degradations: Sequence[str]
) -> list[float]:
    unknown = set(group.unknown)
    if group.check_tone and is_dark(example.thumbnail / 255) != ("low light" in group.present):
        unknown.add("low light")
    return [torch.nan if name in unknown else float(name in group.present) for name in degradations]
