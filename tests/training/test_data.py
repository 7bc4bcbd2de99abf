import json
import subprocess

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from restorelab.degradations import RandomSampler
from restorelab.models.files import find_model
from restorelab.names import DEGRADATIONS
from tests.support import make_small_photo, save_image
from tests.training.support import CPU, make_tiny_recipe
from train.data.manifest import TEST_MANIFEST, create_entry, find_leaks, read_manifest
from train.data.photos import PhotoDataset, PhotoRecord, read_rgb
from train.data.sources import DataSource, download_source, read_sources
from train.engine.loop import create_samplers
from train.engine.run import TrainState
from train.errors import TrainingError
from train.pack import pack_training_set
from train.recipe_files import read_recipe


@pytest.mark.parametrize("model", ["mtair", "dasl", "scene", "mtair-scene", "dasl-scene"])
def test_no_test_image_is_in_the_training_manifest(model):
    training = read_manifest(find_model(model) / "manifest.csv")
    tests = read_manifest(TEST_MANIFEST)
    assert {create_test_entry.path.split("/")[1] for create_test_entry in tests} == {
        "cbsd68",
        "kodak24",
        "urban100",
        "rain100l",
        "sots",
        "lol",
        "osie",
        "hazy-streets",
        "i-haze",
        "polyu",
        "voc",
        "exdark",
        "phone-sharp",
        "phone-shaken",
        "phone-defocused",
    }
    # A packed copy has the same path as its original, and another checksum.
    assert len({e.path for e in training if e.path.startswith("train/bsds500")}) == 365
    assert all(create_test_entry.path.startswith("train/") for create_test_entry in training)
    assert find_leaks(training, tests) == []


@pytest.mark.parametrize("model", ["mtair", "dasl", "scene", "mtair-scene", "dasl-scene"])
def test_bundled_weights_include_their_recipe_and_statistics(model):
    directory = find_model(model)
    assert (directory / "model.safetensors").stat().st_size < 8e6
    assert read_recipe(str(directory / "recipe.toml")).preset == model
    assert json.loads((directory / "training.json").read_text())["processor_seconds"] > 0


def test_a_rotated_resized_and_reencoded_test_image_is_detected(tmp_path):
    def create_test_entry(name, pixels):
        path = save_image(tmp_path / name, np.ascontiguousarray(pixels))
        return create_entry(path, tmp_path, read_rgb(path))

    photo = make_small_photo(200, 300)
    test = create_test_entry("test/a.png", photo)
    disguised = create_test_entry("b.jpg", np.rot90(photo)[::2, ::-2])
    other = create_test_entry("c.png", photo[:90, :90])
    assert find_leaks([other, disguised], [test]) == [(disguised, test)]


def test_sources_are_pinned():
    assert all(len(source.commit) == 40 and source.terms for source in read_sources())
    with pytest.raises(TrainingError, match="Unknown source 'gopro'"):
        read_sources(["gopro"])


@pytest.mark.parametrize("route", ["clone", "host"])
def test_download_gets_the_selected_files_at_the_pinned_commit(tmp_path, route):
    repository = tmp_path / "owner/name"

    def run_git(*arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *identity, "-C", repository, *arguments], text=True)

    def commit_all():
        run_git("add", ".")
        run_git("commit", "-m", "photos")
        return run_git("rev-parse", "HEAD").strip()

    expected = save_image(repository / "set/no é.png").read_bytes()
    save_image(repository / "set/banned.png", make_small_photo(9))
    save_image(repository / "other/a.png", make_small_photo(8))
    run_git("init", "-q")
    run_git("config", "uploadpack.allowFilter", "true")
    run_git("config", "uploadpack.allowAnySHA1InWant", "true")
    files = {"folder": "train/x", "pattern": "set/*.png", "exclude": ["ban*"], "drop_prefix": "no "}
    source = DataSource(
        name="x", repository="owner/name", commit=commit_all(), terms="none", files=[files]
    )
    save_image(repository / "set/no é.png", make_small_photo(7))
    commit_all()

    clones, host = ([repository], tmp_path / "nowhere") if route == "clone" else ([], tmp_path)
    assert download_source(source, tmp_path / "data", clones, host.as_uri()) == 1
    assert [(p.name, p.read_bytes()) for p in (tmp_path / "data/train/x").iterdir()] == [
        ("é.png", expected)
    ]


def test_a_pack_fits_its_budget_and_can_be_trained_on(data_root, tmp_path):
    count, size = pack_training_set(data_root, tmp_path / "pack", 200_000)
    files = [path for path in (tmp_path / "pack").rglob("*") if path.is_file()]
    assert 29 <= count == len(files) < 41
    assert sum(path.stat().st_size for path in files) == size <= 200_000
    assert {path.name for path in (tmp_path / "pack").iterdir()} == {"train", "validate"}
    (dark,) = (tmp_path / "pack/train/lol/input").iterdir()
    assert torch.equal(read_rgb(dark), read_rgb(data_root / "train/lol/input/1.png"))
    assert sample_batch(tmp_path / "pack", {"noise": 1, "low_light_pairs": 1}).labels.sum() == 12
    with pytest.raises(TrainingError, match="too small"):
        pack_training_set(data_root, tmp_path / "tiny", 5000)


def test_a_pack_for_a_scene_stage_has_only_its_sets_as_thumbnails(data_root, tmp_path):
    pack_training_set(data_root, tmp_path / "pack", 10**7, make_tiny_recipe("dasl-scene"))
    sets = {path.name for path in (tmp_path / "pack/train").iterdir()}
    assert "sice" in sets
    assert {path.name for path in (tmp_path / "pack").iterdir()} == {"train", "validate"}
    assert {read_rgb(path).shape for path in (tmp_path / "pack").rglob("*.*")} == {(128, 128, 3)}


def sample_batch(data_root, mix, *overrides, preset="mtair", seed=0):
    recipe = make_tiny_recipe("mtair", *overrides).model_copy(update={"mix": mix})
    network = TrainState.start(make_tiny_recipe(preset), CPU).network
    sampler, _ = create_samplers(TrainState(recipe, network, CPU), data_root)
    return sampler.sample_batches(mix, 3, 8, 32, seed)[1]


def test_batches_follow_the_mix_and_the_seed(data_root):
    mix = {"rain+haze": 1, "noise": 2, "low_light_pairs": 1}
    batch = sample_batch(data_root, mix)
    counts = dict(zip(DEGRADATIONS, batch.labels.sum(0).tolist(), strict=True))
    assert counts == {"noise": 6, "rain": 2, "haze": 2, "blur": 0, "low light": 2}
    assert torch.equal(batch.image, sample_batch(data_root, mix).image)
    assert not torch.equal(batch.image, sample_batch(data_root, mix, seed=2).image)


def test_photos_that_do_not_fit_in_memory_give_the_same_batches(data_root):
    mix = {"shake": 1, "low_light_pairs": 1}
    resident, from_disk = (sample_batch(data_root, mix, f"memory_gigabytes={n}") for n in (1, 0))
    assert all(map(torch.equal, resident, from_disk))


@pytest.mark.parametrize("task", ["haze", "low_light", "low_light_pairs"])
def test_only_a_paper_network_has_a_tone_error_between_input_and_target(data_root, task):
    detail, paper = (
        sample_batch(data_root, {task: 1}, preset=name) for name in ("mtair", "mprnet")
    )
    assert (detail.image - detail.target).mean((1, 2, 3)).abs().max() < 0.02
    assert (detail.original - detail.target).mean().abs() > 0.05
    assert (paper.image - paper.target).mean().abs() > 0.05


@given(height=st.integers(1, 12), width=st.integers(1, 12), seed=st.integers(0, 99))
def test_a_patch_is_a_contiguous_region_of_one_photo(height, width, seed):
    grid = torch.stack(torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij"), 2)
    items = [PhotoRecord((), (height, width), (grid + start).byte()) for start in (0, 100)]
    patches = (
        PhotoDataset(items, None, CPU).sample_patches(6, 7, RandomSampler(seed), True, True) * 255
    ).round()
    for axis in (2, 3):
        assert patches.diff(dim=axis).abs().sum(1).max() <= 1
    if min(height, width) >= 7:
        assert all(len(patch.flatten(1).unique(dim=1).T) == 49 for patch in patches)
