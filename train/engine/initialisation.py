"""Loads the network that `--init` names."""

from pathlib import Path

import torch

from restorelab.errors import ModelError
from restorelab.models.factory import Network, build_network
from restorelab.models.storage import load_network
from train.recipe import Recipe

# Layer sizes may differ from the preset's, unless the recipe sets them, but these keys may not.
IDENTITY_KEYS = ("backbone", "role", "pipeline", "operators")
# Further training can disable these capabilities, but never enables them.
CAPABILITY_KEYS = ("steered", "rests", "mends_ringing")
# Settings that the recipe's `architecture` can change, since they shape no layer.
ADJUSTABLE_KEYS = ("scene_prompt_scale", "max_black_rise")


def load_initial_network(recipe: Recipe, directory: Path) -> Network:
    """Return the network in `directory`, without the capabilities that `recipe` cannot train."""
    network = load_network(directory)
    stored = network.config.to_architecture()
    expected = recipe.network_config.to_architecture()
    changes = {key: expected[key] for key in CAPABILITY_KEYS if stored.get(key) and key in expected}
    changes |= {key: expected[key] for key in ADJUSTABLE_KEYS if key in recipe.architecture}
    if "named_prompts" in expected:
        changes["named_prompts"] = expected["named_prompts"]
    for key in (*IDENTITY_KEYS, *recipe.architecture):
        if key not in changes and stored.get(key) != expected.get(key):
            raise ModelError(f"{directory} is not a {recipe.preset} model: its {key} differs.")
    config = network.config.with_overrides(changes)
    weights = network.state_dict()
    loses_steering = changes.get("steered") is False
    if loses_steering:  # A steered network's codebooks mean nothing without the amounts.
        weights = {name: weight for name, weight in weights.items() if "codebooks" not in name}
    torch.manual_seed(recipe.seed)
    network = build_network(config)
    network.load_state_dict(weights, strict=not loses_steering)
    return network
