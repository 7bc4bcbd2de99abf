"""Upgrades an architecture of any stored format to the current one.

An architecture does not record its format: `assemble` and recipes pass one without a version. So
all migrations always run, in order, and each must leave an architecture of a later format as it is.
A migration supplies the keys that its format introduced, with the values that reproduce the
results of earlier models. To add a format, append its function to `MIGRATIONS`.
"""

from typing import Any, Literal

# The flat table that config.json, checkpoints, recipes and presets store.
Architecture = dict[str, Any]


def get_network_kind(architecture: Architecture) -> Literal["detail", "paper scene", "plain scene"]:
    if architecture["backbone"] == "scene":
        return "plain scene"
    return "paper scene" if architecture.get("role") == "scene" else "detail"


def _migrate_to_format_1(architecture: Architecture) -> Architecture:
    """Fill in the plain scene stage's keys, which were added without a new format version."""
    if get_network_kind(architecture) != "plain scene":
        return architecture
    return {
        "side": 96,
        "texture": 0,
        "confidence": [0.8, 0.95],
        "mirrored": "texture" in architecture,
        "spares_backdrops": "side" not in architecture,
    } | architecture


def _migrate_to_format_2(architecture: Architecture) -> Architecture:
    """Replace `after_scene_stage` with explicit inference settings."""
    if get_network_kind(architecture) != "detail":
        return architecture
    settings: Architecture = {
        "input": "toned",
        "pipeline": ["scene", "detail"],
        "tile": 1072,
        "float32_tile": 944,
        "named_prompts": True,
        "steered": False,
        "confidence": [0.5, 0.7],
        "shake": False,
        "scales": [],
    }
    architecture = dict(architecture)
    after_scene_stage = architecture.pop("after_scene_stage", None)
    if after_scene_stage is None:
        return settings | architecture
    if not after_scene_stage:
        settings |= {"input": "photo", "pipeline": ["detail"], "named_prompts": False}
        settings |= {"tile": 688, "float32_tile": 688}
    # A recipe of format 1 sets the key on top of a current preset, whose settings do not apply.
    settings |= {"part_margin": 0, "rests": False, "mends_ringing": False}
    return architecture | settings | {"scene_prompt_scale": None}


def _migrate_to_format_3(architecture: Architecture) -> Architecture:
    """Add `part_margin` and `rests` to a detail stage, and `cell` to a paper's scene stage."""
    added: dict[str, Architecture] = {
        "detail": {"part_margin": 0, "rests": False},
        "paper scene": {"cell": 4},
    }
    return added.get(get_network_kind(architecture), {}) | architecture


def _migrate_to_format_4(architecture: Architecture) -> Architecture:
    """Add `mends_ringing` to a detail stage."""
    if get_network_kind(architecture) != "detail":
        return architecture
    return {"mends_ringing": False} | architecture


def _migrate_to_format_5(architecture: Architecture) -> Architecture:
    """Add `scene_prompt_scale` to a detail stage, and `max_black_rise` to a paper's scene stage."""
    added: dict[str, Architecture] = {
        "detail": {"scene_prompt_scale": None},
        "paper scene": {"max_black_rise": None},
    }
    return added.get(get_network_kind(architecture), {}) | architecture


MIGRATIONS = (
    _migrate_to_format_1,
    _migrate_to_format_2,
    _migrate_to_format_3,
    _migrate_to_format_4,
    _migrate_to_format_5,
)
FORMAT_VERSION = len(MIGRATIONS)


def migrate_architecture(architecture: Architecture) -> Architecture:
    """Return `architecture` in the current format, with every key explicit. It is not modified."""
    for migrate in MIGRATIONS:
        architecture = migrate(architecture)
    return architecture
