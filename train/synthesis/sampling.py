"""Samples random training batches, and degrades them on the training device."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from random import Random

import torch

from restorelab.degradations import RandomSampler
from train.data.photos import PhotoDataset
from train.synthesis.amounts import extrapolate_targets
from train.synthesis.examples import Batch, make_examples
from train.synthesis.purposes import Purpose
from train.synthesis.tasks import CLEAN, expand_task_weights, get_dataset_name

FLAT_COLOUR_PROBABILITY = 0.08


@dataclass(frozen=True)
class Sampler:
    datasets: Mapping[str, PhotoDataset]
    purpose: Purpose
    device: torch.device
    # Changes a batch's targets in place, given the task of each example.
    replace_targets: Callable[[Batch, Sequence[str]], None] | None = None
    steering: float = 0  # The probability that a present degradation's amount is randomised.

    def sample_batches(
        self, mix: Mapping[str, float], batch_count: int, batch_size: int, size: int, seed: int
    ) -> list[Batch]:
        """Return `batch_count` batches of `size`² images, with tasks in the proportions of `mix`.

        The result depends only on the arguments, so a resumed run gets the same batches. A task
        needs as many kernel launches for one example as for a hundred, hence `batch_count`.
        """
        rng = RandomSampler(seed, self.device)
        task_counts = _count_tasks(expand_task_weights(mix), batch_count * batch_size, seed)
        groups = [self._sample_task(task, count, size, rng) for task, count in task_counts.items()]
        examples = Batch(*(torch.cat(field).contiguous() for field in zip(*groups, strict=True)))
        if probability := self.purpose.greyscale_probability:
            # A greyscale photo has grey noise, so copy one channel in place of averaging three.
            is_greyscale = rng.sample_bernoulli(probability, examples.labels).float()
            for images in examples[:3]:
                images.lerp_(images[:, 1:2].clone(), is_greyscale)
        if self.steering:
            target = extrapolate_targets(examples.target, examples.amounts)
            examples = examples._replace(target=target)
        if self.replace_targets:
            self.replace_targets(examples, list(task_counts.elements()))
        # Round-robin assignment gives every batch nearly the whole mix.
        order = rng.uniform((0, 1), batch_count, batch_size).argsort() * batch_count
        order = (order + torch.arange(batch_count, device=self.device)[:, None]).flatten()
        fields = (field.index_select(0, order).split(batch_size) for field in examples)
        return list(map(Batch, *fields))

    def _sample_task(self, task: str, count: int, size: int, rng: RandomSampler) -> Batch:
        photos = self.datasets[get_dataset_name(task)]
        source = self.purpose.sample_sources(photos, task, count, size, rng)
        if task == CLEAN:  # Flat colours, including black and white, are clean images too.
            colour = rng.uniform((-0.4, 1.4), count, 1, 1, 1)
            colour = colour + rng.sample_uniform((0, 0.6), source) * rng.normal(count, 3, 1, 1)
            is_flat = rng.sample_bernoulli(FLAT_COLOUR_PROBABILITY, source).float()
            source[:, :3].lerp_(colour.clamp(0, 1), is_flat)
        margin = (source.shape[2] - size) // 2
        examples = make_examples(task, source, rng, self.purpose, self.steering)
        return examples.crop_images(margin, size)


def _count_tasks(weights: Mapping[str, float], example_count: int, seed: int) -> Counter[str]:
    """Divide `example_count` among the tasks by systematic sampling, in the order of `weights`."""
    tasks = list(weights)
    bounds = torch.tensor(list(weights.values()), dtype=torch.float64).cumsum(0)
    positions = torch.arange(example_count, dtype=torch.float64) + Random(seed).random()
    indices = torch.bucketize(positions / example_count * bounds[-1], bounds[:-1])
    return Counter(tasks[index] for index in indices.tolist())
