"""Named architectures."""

from restorelab.errors import ModelError
from restorelab.models.config import Architecture, InferenceConfig, parse_architecture
from restorelab.models.factory import Network, build_network

_BUNDLED_SETTINGS = InferenceConfig(
    steered=True,
    confidence=(0.3, 0.5),
    shake=True,
    mends_ringing=True,
    scales=(2, 3, 5, 8),
    rests=True,
).model_dump(mode="json")
# The tiles are smaller since the papers' networks need ten times the memory for each pixel.
_PAPER_SETTINGS = InferenceConfig(
    input="photo", pipeline=("detail",), tile=688, float32_tile=688, named_prompts=False
).model_dump(mode="json")
_SCENE_SETTINGS: Architecture = {
    "role": "scene",
    "side": 256,
    "cell": 8,
    "texture": 13,
    # Haze needs a higher probability: a clear photo with raised blacks looks much like a hazy one.
    "confidence": [[0.85, 0.6], [0.95, 0.8]],
    "max_black_rise": 12,
}

_BASELINE_LAYERS: dict[str, Architecture] = {
    "mprnet": {"width": 80, "step": 48, "extra": 32, "depth": 8},
    "dgunet": {"width": 80, "step": 48, "extra": 32, "stages": 7, "rank": 16, "hidden": 64},
    "airnet": {"width": 64, "groups": 5, "depth": 5},
}

PRESETS: dict[str, Architecture] = {
    "mtair": {
        "backbone": "mtair",
        "widths": [16, 48, 96, 160],
        "depths": [0, 2, 2, 1],
        "convolutions": [0, 0, 0, 4],
        "heads": [0, 0, 0, 4],
        "prompt_sides": [0, 8, 8, 4],
        "states": 8,
        "expansion": 2.0,
        **_BUNDLED_SETTINGS,
        "part_margin": 2.0,
        "scene_prompt_scale": 0.25,
    },
    "dasl": {
        "backbone": "dasl",
        "widths": [16, 64, 96, 176],
        "depths": [0, 2, 2, 4],
        "gate_spacing": 32,
        "svao_window": 160,
        **_BUNDLED_SETTINGS,
        "part_margin": 3.5,  # Its classifier's logits are larger than MTAIR's.
    },
    "mtair-scene": {
        "backbone": "mtair",
        "widths": [32, 48, 96, 128],
        "depths": [1, 1, 1, 2],
        "convolutions": [0, 0, 0, 1],
        "heads": [0, 0, 4, 4],
        "prompt_sides": [0, 0, 8, 4],
        "states": 8,
        "expansion": 2.0,
        **_SCENE_SETTINGS,
    },
    "dasl-scene": {
        "backbone": "dasl",
        "widths": [32, 48, 80, 128],
        "depths": [1, 2, 2, 3],
        **_SCENE_SETTINGS,
    },
    "scene": {"backbone": "scene", "width": 64, "depth": 3, "side": 384, "texture": 32},
    "mtair-paper": {
        "backbone": "mtair",
        "widths": [48, 96, 192, 384],
        "depths": [4, 6, 6, 8],
        "heads": [1, 2, 4, 8],
        "prompt_sides": [128, 64, 32, 16],
        "states": 16,
        "expansion": 2.66,
        "hybrid_levels": 2,
        "refinement": 4,
        **_PAPER_SETTINGS,
    },
    **{
        prefix + name: {"backbone": name, "operators": operators} | layers | _PAPER_SETTINGS
        for name, layers in _BASELINE_LAYERS.items()
        for prefix, operators in (("", []), ("dasl-", ["sveo", "svao"]))
    },
}


def assemble(architecture: Architecture) -> Network:
    """Return an untrained network for an entry of `PRESETS`, or a `config.json`'s architecture."""
    return build_network(parse_architecture(architecture))


def build(preset: str) -> Network:
    """Return an untrained network. In eval mode it maps (B,3,H,W) in 0..1 to the same shape."""
    if preset not in PRESETS:
        raise ModelError(f"Unknown preset {preset!r}; choose one of {', '.join(PRESETS)}.")
    return assemble(PRESETS[preset])
