"""The training loop."""

import functools
import time
from collections import Counter
from pathlib import Path

import torch
from rich.progress import Progress

from train.engine.distributed import DistributedContext
from train.engine.loading import DatasetLoader
from train.engine.monitor import Monitor
from train.engine.objectives import Criterion, sum_losses
from train.engine.run import TrainState
from train.engine.teacher import Teacher
from train.engine.update import Updater
from train.synthesis.sampling import Sampler

CHECKPOINT_INTERVAL_SECONDS = 120
LOG_INTERVAL_STEPS = 20
COMPILATION_STEPS = 3
CPU_PIXELS_PER_DRAW = 400_000
GPU_BYTES_PER_PIXEL = 700


def train_model(
    state: TrainState,
    data_root: Path,
    output_directory: Path,
    context: DistributedContext = DistributedContext(),
) -> None:
    """Train until the recipe's budget is spent, with checkpoints in `output_directory`."""
    recipe = state.recipe
    stats = state.stats
    sampler, validation_sampler = create_samplers(state, data_root, context)
    sample_batches = functools.lru_cache(maxsize=1)(
        functools.partial(sampler.sample_batches, recipe.mix)
    )
    criterion = Criterion(state.network, recipe.loss, recipe.bfloat16, recipe.compile)
    updater = Updater(state, context)
    monitor = (
        Monitor(state, validation_sampler, output_directory) if context.is_main_process else None
    )
    steps_by_stage = Counter[float]()
    last_checkpoint_seconds = stats.seconds
    stats.processes = context.size
    if context.is_main_process and state.progress >= 1:  # Otherwise the last validation saves.
        state.save_checkpoint(output_directory)

    with Progress(disable=not context.is_main_process) as display:
        progress_bar = display.add_task(recipe.preset, total=1)
        while (progress := state.progress) < 1:
            start_time = time.perf_counter()
            start_cpu_time = time.process_time()
            stage = recipe.get_stage(progress)
            size = criterion.get_sample_size(stage.patch)
            batch_count = get_batches_per_draw(state.device, stage.batch, size)
            draw_index, batch_index = divmod(stats.steps, batch_count)
            # Other processes, and runs that continue this one, must get different batches.
            seed = hash((recipe.seed, len(stats.earlier_runs), context.rank, draw_index)) % 2**63
            batch = sample_batches(batch_count, stage.batch, size, seed)[batch_index]

            losses = criterion(batch, stage.patch, progress)
            updater.step(sum_losses(losses.values()), progress)
            losses = {name: loss.detach() for name, loss in losses.items()}

            stats.steps += 1
            steps_by_stage[stage.start] += 1
            if should_log := stats.steps % LOG_INTERVAL_STEPS == 0:
                updater.check_skipped_steps()  # Synchronises with the device.
            if not recipe.compile or steps_by_stage[stage.start] > COMPILATION_STEPS:
                stats.seconds += context.all_gather(time.perf_counter() - start_time)[0]
                stats.processor_seconds += time.process_time() - start_cpu_time
            display.update(progress_bar, completed=state.progress)

            validation_count = int(state.progress * recipe.validations)
            should_validate = validation_count > int(progress * recipe.validations)
            if monitor and (should_log or should_validate):
                monitor.log_losses(losses, updater.learning_rate.item())
            if monitor and should_validate:
                monitor.run_validation()
            unsaved_seconds = stats.seconds - last_checkpoint_seconds
            if should_validate or unsaved_seconds > CHECKPOINT_INTERVAL_SECONDS:
                updater.check_skipped_steps()
                last_checkpoint_seconds = stats.seconds
                if context.is_main_process:
                    state.save_checkpoint(output_directory)


def get_batches_per_draw(device: torch.device, batch_size: int, size: int) -> int:
    """Return how many batches of `size`² images to synthesise in one call on `device`."""
    pixel_count = CPU_PIXELS_PER_DRAW
    max_count = 32
    if device.type == "cuda":
        pixel_count = torch.cuda.get_device_properties(device).total_memory // GPU_BYTES_PER_PIXEL
        max_count = 128
    return min(max(pixel_count // (batch_size * size**2), 1), max_count)


def create_samplers(
    state: TrainState, data_root: Path, context: DistributedContext = DistributedContext()
) -> tuple[Sampler, Sampler]:
    """Load the data, add it to `state.manifest`, and return training and validation samplers."""
    replace_targets = Teacher(state).replace_targets if state.teacher else None
    purpose = state.purpose
    preprocess = purpose.create_preprocessor(state.recipe.max_patch_size, state.scene_directory)
    loader = DatasetLoader(state.recipe, data_root, state.device, preprocess)
    training, validation, manifest = loader.load_datasets()
    state.manifest |= manifest
    if (skipped := loader.skipped_test_images) and context.is_main_process:
        print(f"Skipped {len(skipped)} photo(s) that are test images, such as {skipped[0].path}.")
    return (
        Sampler(training, purpose, state.device, replace_targets, state.steering),
        Sampler(validation, purpose, state.device),
    )
