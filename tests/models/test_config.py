"""The typed configuration, and the migrations from each stored format."""

import copy
import json

import pytest
import torch

from restorelab import ModelError
from restorelab.models.config import InferenceConfig, parse_architecture
from restorelab.models.migrations import MIGRATIONS, migrate_architecture
from restorelab.models.storage import load_network, save_network
from restorelab.presets import PRESETS, assemble
from tests.support import get_small_architecture

DASL_LAYERS = {"widths": [4, 16], "depths": [2, 1]}
FORMAT_1_DETAIL = {"backbone": "dasl", **DASL_LAYERS}
FORMAT_1_SCENE = {"backbone": "scene", "width": 8, "depth": 1}
FORMAT_2_SCENE = FORMAT_1_DETAIL | {"role": "scene", "side": 8, "texture": 1, "confidence": [0, 1]}
OLD_ARCHITECTURES = [FORMAT_1_DETAIL, FORMAT_1_SCENE, FORMAT_2_SCENE]


@pytest.mark.parametrize("architecture", [*PRESETS.values(), *OLD_ARCHITECTURES])
def test_a_config_round_trips_through_json_and_no_migration_changes_it(architecture):
    original = copy.deepcopy(architecture)
    config = parse_architecture(architecture)
    stored = json.loads(json.dumps(config.to_architecture()))
    assert architecture == original
    assert stored == stored | architecture
    assert parse_architecture(stored) == config
    assert all(migrate(stored) == stored for migrate in MIGRATIONS)


@pytest.mark.parametrize("architecture", OLD_ARCHITECTURES)
def test_migrations_supply_every_field_so_that_defaults_cannot_change_old_models(architecture):
    assert migrate_architecture(architecture) == parse_architecture(architecture).to_architecture()


def test_layer_sizes_are_apart_from_inference_settings():
    config = parse_architecture(FORMAT_1_DETAIL | {"tile": 512})
    assert config.layers == DASL_LAYERS
    assert config.inference.tile == 512
    changed = config.with_overrides({"rests": True, "depths": [1, 1]})
    assert changed.layers == DASL_LAYERS | {"depths": [1, 1]}
    assert (changed.inference.tile, changed.inference.rests) == (512, True)
    assert not config.inference.rests


@pytest.mark.parametrize("base", [FORMAT_1_DETAIL, PRESETS["dasl"]])
def test_after_scene_stage_replaces_all_inference_settings(base):
    paper = parse_architecture(base | {"after_scene_stage": False})
    assert paper.inference == parse_architecture(PRESETS["mprnet"]).inference
    toned = parse_architecture(base | {"after_scene_stage": True})
    assert toned.inference == parse_architecture(FORMAT_1_DETAIL).inference


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, (96, False, True)),
        ({"side": 192}, (192, False, False)),
        ({"side": 384, "texture": 32}, (384, True, False)),
    ],
)
def test_each_variant_of_the_format_1_scene_stage_keeps_its_settings(keys, expected):
    settings = parse_architecture(FORMAT_1_SCENE | keys).inference
    assert (settings.side, settings.mirrored, settings.spares_backdrops) == expected


def test_thresholds_are_the_lower_confidence_bounds():
    assert list(InferenceConfig(confidence=(0.3, 0.5)).thresholds.values()) == [0.3] * 5
    scene = parse_architecture(PRESETS["dasl-scene"]).inference
    assert scene.thresholds == {"haze": 0.85, "low light": 0.6}


@pytest.mark.parametrize(
    ("preset", "key", "value"),
    [
        ("dasl", "backbone", "unet"),
        ("dasl", "input", "raw"),
        ("dasl", "pipeline", ["scene"]),
        ("dasl", "tile", 0),
        ("dasl", "rests", "sometimes"),
        ("dasl", "scales", [3, 2]),
        ("dasl", "confidence", [[0.1, 0.2], [0.3, 0.4]]),
        ("dasl", "confidence", 0.5),
        ("mtair", "scene_prompt_scale", 0),
        ("dasl-scene", "max_black_rise", -1),
        ("dasl-scene", "cell", 6),
        ("dasl-scene", "backbone", "mprnet"),
        ("scene", "width", "wide"),
        ("scene", "widht", 8),
    ],
)
def test_an_invalid_value_is_named_in_one_line(preset, key, value):
    with pytest.raises(ValueError, match=rf"^{key}: [^\n]+$"):
        parse_architecture(PRESETS[preset] | {key: value})


@pytest.mark.parametrize("preset", ["dasl", "mprnet", "mtair-scene", "scene"])
def test_a_saved_network_loads_with_its_config_and_weights(preset, tmp_path):
    network = assemble(get_small_architecture(preset))
    network.config = network.config.with_overrides({"confidence": [0.1, 0.2]})
    save_network(network, tmp_path)
    loaded = load_network(tmp_path)
    assert type(loaded) is type(network)
    assert loaded.config == network.config
    torch.testing.assert_close(loaded.half().state_dict(), network.half().state_dict())


@pytest.mark.parametrize(("key", "value"), [("tile", -1), ("tiel", 512)])
def test_a_bad_edit_of_config_json_names_the_file_and_the_key(key, value, tmp_path):
    save_network(assemble(FORMAT_1_DETAIL), tmp_path)
    document = json.loads((tmp_path / "config.json").read_text())
    document["architecture"][key] = value
    (tmp_path / "config.json").write_text(json.dumps(document))
    with pytest.raises(ModelError, match=rf"config\.json is damaged: .*{key}"):
        load_network(tmp_path)
