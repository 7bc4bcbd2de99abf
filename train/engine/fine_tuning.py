"""Adapts a recipe to the user's own photos."""

from pathlib import Path

from train.data.layouts import discover_pairs
from train.recipe import DatasetDirectories, Recipe
from train.synthesis.tasks import CLEAN, UNLABELLED_PAIRS, get_dataset_name

PAIRS_PER_SYNTHETIC_EXAMPLE = 3


def adapt_recipe(recipe: Recipe, directory: Path) -> Recipe:
    """Return `recipe` with `directory` as its only data.

    Clean photos get the recipe's synthetic degradations. Pairs are trained on directly, and their
    targets get synthetic degradations too, which limits forgetting.
    """
    mix = {task: weight for task, weight in recipe.mix.items() if get_dataset_name(task) == CLEAN}
    paths = [str(directory.resolve())]
    if discover_pairs(directory):
        mix[UNLABELLED_PAIRS] = PAIRS_PER_SYNTHETIC_EXAMPLE * sum(mix.values()) or 1
        train = DatasetDirectories(pairs=paths)
    else:
        train = DatasetDirectories(clean=paths)
    changes = {"train": train, "validation": DatasetDirectories(), "mix": mix}
    return recipe.model_copy(update=changes)
