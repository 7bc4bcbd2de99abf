"""Reads and checks every file that a recipe names, before training starts."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from torch import Tensor

from restorelab.datasets import Split
from restorelab.photo.listing import list_photos
from train.data.layouts import find_pairs, log_dataset
from train.data.manifest import (
    TEST_MANIFEST,
    ManifestEntry,
    create_entry,
    find_leaks,
    read_manifest,
)
from train.data.photos import FileGroup, PhotoDataset, PhotoRecord, read_rgb
from train.errors import TrainingError
from train.recipe import DatasetDirectories, Recipe
from train.synthesis.purposes import Preprocessor
from train.synthesis.tasks import CLEAN, PAIR_LABELS, PHOTO_DATASETS, get_dataset_name

Datasets = dict[str, PhotoDataset]
DatasetFiles = dict[str, list[FileGroup]]
HOLD_OUT_INTERVAL = 20


class DatasetLoader:
    def __init__(
        self, recipe: Recipe, root: Path, device: torch.device, preprocess: Preprocessor
    ) -> None:
        self.recipe = recipe
        self.root = root
        self.device = device
        self.preprocess = preprocess
        self.free_bytes = recipe.memory_gigabytes * 1e9
        self.entries: dict[Path, ManifestEntry] = {}
        self.skipped_test_images: list[ManifestEntry] = []

    def load_datasets(self) -> tuple[Datasets, Datasets, set[ManifestEntry]]:
        """Return the training datasets, the validation datasets, and the former's manifest."""
        training_files = self._list_files(self.recipe.train, "train")
        if self.recipe.validation == DatasetDirectories():
            training_files, validation_files = _split_validation(training_files)
        else:
            validation_files = self._list_files(self.recipe.validation, "validation")
        training, validation = (
            {name: self._load_dataset(name, groups) for name, groups in files.items() if groups}
            for files in (training_files, validation_files)
        )
        paths = (path for photos in training.values() for group in photos.files for path in group)
        return training, validation, {self.entries[path] for path in paths}

    def _list_files(self, directories: DatasetDirectories, split: Split) -> DatasetFiles:
        paths = {name: [self.root / entry for entry in entries] for name, entries in directories}
        files: DatasetFiles = {
            task: [pair for directory in paths[task] for pair in find_pairs(directory, split)]
            for task in self.recipe.mix
            if task in PAIR_LABELS
        }
        targets = dict.fromkeys(pair[-1] for pairs in files.values() for pair in pairs)
        for name in PHOTO_DATASETS:
            if name in map(get_dataset_name, self.recipe.mix):
                photos = [
                    photo for directory in paths[name] for photo in _list_unpaired(directory, split)
                ]
                # Without clean photos, the pairs' targets are used.
                files[name] = [(path,) for path in photos or (targets if name == CLEAN else ())]
        return files

    def _load_dataset(self, name: str, groups: list[FileGroup]) -> PhotoDataset:
        patch_size = self.recipe.max_patch_size

        def load_item(files: FileGroup) -> PhotoRecord:
            photos = [read_rgb(path) for path in files]
            if len({photo.shape for photo in photos}) > 1:
                raise TrainingError(f"{files[0]} and {files[1]} differ in size.")
            for path, photo in zip(files, photos, strict=True):
                self.entries[path] = create_entry(path, self.root, photo)
            pixels = self.preprocess(name, torch.cat(photos, 2))
            height, width = pixels.shape[:2]
            if 2 * min(height, width) <= patch_size:
                raise TrainingError(f"{files[0]} is smaller than half of a {patch_size} px patch.")
            self.free_bytes -= pixels.numel()
            return PhotoRecord(files, (height, width), pixels if self.free_bytes >= 0 else None)

        def read_pixels(files: FileGroup) -> Tensor:
            return self.preprocess(name, torch.cat([read_rgb(path) for path in files], 2))

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            items = self._remove_test_images(list(pool.map(load_item, groups)))
        if not items:
            raise TrainingError(f"Every photo of the {name} dataset is a test image.")
        return PhotoDataset(items, read_pixels, self.device)

    def _remove_test_images(self, items: list[PhotoRecord]) -> list[PhotoRecord]:
        entries = list(dict.fromkeys(self.entries[path] for item in items for path in item.files))
        leaks = dict(find_leaks(entries, read_manifest(TEST_MANIFEST)))
        if leaks and self.recipe.test_images == "stop":
            entry, test_entry = next(iter(leaks.items()))
            raise TrainingError(
                f"{entry.path} is the test image {test_entry.path}. Remove it from the data, or "
                "skip all test images with --set 'test_images=\"skip\"'."
            )
        self.skipped_test_images += leaks
        return [
            item for item in items if not any(self.entries[path] in leaks for path in item.files)
        ]


def _split_validation(files: DatasetFiles) -> tuple[DatasetFiles, DatasetFiles]:
    """Hold out every twentieth target, or the last of 4 to 19, unless that empties a dataset."""
    targets = list(dict.fromkeys(group[-1] for groups in files.values() for group in groups))
    held_out = set(targets[HOLD_OUT_INTERVAL - 1 :: HOLD_OUT_INTERVAL] or targets[3:][-1:])
    training = dict(files)
    validation = {}
    for name, groups in files.items():
        if remaining := [group for group in groups if group[-1] not in held_out]:
            training[name] = remaining
            validation[name] = [group for group in groups if group[-1] in held_out]
    return training, validation


def _list_unpaired(directory: Path, split: Split) -> list[Path]:
    """The log line also reveals when a directory that was meant as pairs is read as photos."""
    photos = list_photos(directory)
    log_dataset(split, f"{len(photos)} unpaired photo{'s' * (len(photos) != 1)}: {directory}")
    return photos
