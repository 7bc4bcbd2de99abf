"""Compares a model before and after fine-tuning, on held-out photos and on the examples."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

from restorelab.atomic import write_bytes_atomic
from restorelab.degradations.mixture import degrade_photo
from restorelab.examples import EXAMPLES
from restorelab.models.files import SCENE, ModelPaths
from restorelab.photo.listing import list_photos
from train.data.layouts import discover_pairs
from train.data.manifest import filter_unseen_pairs, read_training_checksums
from train.evaluation.crops import render_crops_page
from train.evaluation.runner import evaluate_models
from train.evaluation.samples import Sample, SampleSource, make_file_source, read_pairs
from train.evaluation.scorecard import INPUT, average_scores, format_quality_table
from train.evaluation.test_sets import TestSet

BEFORE = "before"  # A column, and the subdirectory of the initial weights.
AFTER = "after"
CROPS_FILE = "before-and-after.html"
MAX_PAIRS = 20
MAX_CLEAN_PHOTOS = 4
MAX_CLEAN_SIZE = 768


def report_fine_tune(photo_directory: Path, run_directory: Path) -> str:
    """Return a table of the scores, and write CROPS_FILE into `run_directory`."""
    sources = {
        f"Example: {example.degradation}": make_file_source([(example.degraded, example.clean)])
        for example in EXAMPLES
    }
    warning = ""
    if held_out := _find_held_out(photo_directory, read_training_checksums([run_directory])):
        sources = {"Held out": held_out} | sources
    else:
        warning = "Nothing could be held out, so the gain on your photos is unknown.\n"
    models = {
        BEFORE: ModelPaths(run_directory / BEFORE, run_directory / SCENE),
        AFTER: ModelPaths(run_directory),
    }
    test_sets = {name: TestSet(name, None, source) for name, source in sources.items()}
    evaluation = evaluate_models(models, test_sets, photo_directory)
    crops_path = run_directory / CROPS_FILE
    write_bytes_atomic(crops_path, render_crops_page(evaluation).encode())
    scorecard = {
        name: {column: scores[column] for column in (INPUT, *models)}
        for name, scores in average_scores(evaluation).items()
    }
    return f"{format_quality_table(scorecard)}{warning}The crops are in {crops_path}."


def _find_held_out(directory: Path, training_checksums: set[str]) -> SampleSource | None:
    if pairs := discover_pairs(directory):
        unseen = filter_unseen_pairs(pairs, training_checksums)[:MAX_PAIRS]
        return make_file_source(unseen) if unseen else None
    pairs = [(path, path) for path in list_photos(directory)]
    unseen = filter_unseen_pairs(pairs, training_checksums)[:MAX_CLEAN_PHOTOS]

    def generate_samples(root: Path) -> Iterator[Sample]:
        for sample, example in product(read_pairs(unseen), EXAMPLES):
            clean = sample.clean.resize_to_fit(MAX_CLEAN_SIZE)
            degraded = degrade_photo(clean, {example.degradation: example.level})
            yield Sample(f"{sample.name}, {example.degradation}", degraded, clean)

    return generate_samples if unseen else None
