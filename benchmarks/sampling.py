"""The fraction of a CPU training step that is spent on sampling and synthesis."""

from functools import partial

import torch

from benchmarks.harness.timing import measure_seconds
from restorelab.examples import EXAMPLES
from restorelab.names import BUNDLED_MODELS
from train.data.photos import PhotoDataset, PhotoRecord, read_rgb
from train.engine.distributed import DistributedContext
from train.engine.loop import get_batches_per_draw
from train.engine.objectives import Criterion, sum_losses
from train.engine.run import TrainState
from train.engine.update import Updater
from train.recipe_files import read_recipe
from train.synthesis.examples import Batch
from train.synthesis.sampling import Sampler
from train.synthesis.tasks import CLEAN, FAULTLESS, LOW_LIGHT_PAIRS

DEVICE = torch.device("cpu")


def load_example_sets() -> dict[str, PhotoDataset]:
    """Return the example photos in place of each training set that the recipes sample."""
    clean = [read_rgb(example.clean) for example in EXAMPLES]
    pairs = [torch.cat([image // 8, image], 2) for image in clean]
    sets = {CLEAN: clean, FAULTLESS: clean, LOW_LIGHT_PAIRS: pairs, "noise_pairs": pairs}
    return {
        name: PhotoDataset(
            [PhotoRecord((), (image.shape[0], image.shape[1]), image) for image in images],
            NotImplemented,
            DEVICE,
        )
        for name, images in sets.items()
    }


def benchmark_recipe(name: str, photo_sets: dict[str, PhotoDataset]) -> None:
    state = TrainState.start(read_recipe(name), DEVICE)
    sampler = Sampler(photo_sets, state.purpose, DEVICE, steering=state.steering)
    criterion = Criterion(state.network, state.recipe.loss)
    updater = Updater(state, DistributedContext())

    def run_step(batch: Batch, patch_size: int) -> None:
        updater.step(sum_losses(criterion(batch, patch_size, 0.5).values()), 0.5)

    for stage in state.recipe.stages:
        batch_count = get_batches_per_draw(DEVICE, stage.batch, stage.patch)
        sample_batches = partial(
            sampler.sample_batches, state.recipe.mix, batch_count, stage.batch, stage.patch, 0
        )
        update_seconds = min(
            measure_seconds(partial(run_step, batch, stage.patch), 1) for batch in sample_batches()
        )
        sampling_seconds = measure_seconds(sample_batches, 5) / batch_count
        step_seconds = sampling_seconds + update_seconds
        fraction = sampling_seconds / step_seconds
        print(f"{name}, {stage.batch}×{stage.patch}²: {fraction:.0%} of {step_seconds:.2f} s")


def main() -> None:
    photo_sets = load_example_sets()
    for name in BUNDLED_MODELS:
        benchmark_recipe(name, photo_sets)
