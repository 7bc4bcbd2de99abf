"""Fitted classifiers, their storage, and the optional DINOv2 encoder."""

import shutil

import huggingface_hub
import pytest
import torch

import restorelab
from restorelab.batch.cache_key import compute_cache_key
from restorelab.errors import ModelError
from restorelab.models import dinov2_weights
from restorelab.models.classifier import Classifier, LinearHead, encode_checksum
from restorelab.models.dinov2 import Dinov2Encoder, load_dinov2
from restorelab.models.dinov2_weights import VARIABLE, find_dinov2_weights
from restorelab.models.files import CLASSIFIER_FILE, ModelPaths
from restorelab.models.storage import load_network, save_classifier, save_network
from restorelab.photo import SaveOptions
from restorelab.settings import Settings
from tests.encoders import write_tiny_dinov2
from tests.support import EXAMPLE, ROOT

THUMBNAIL = torch.linspace(0, 1, 3 * 154 * 154).mul(997).frac().view(1, 3, 154, 154)


@pytest.fixture(autouse=True)
def clear_resolved_settings():
    dinov2_weights._resolve_setting.cache_clear()
    yield
    dinov2_weights._resolve_setting.cache_clear()


@pytest.fixture
def classifier(tmp_path, monkeypatch):
    """Its latent logit is its one feature. The joint head's is always 2, for an amount of 0.75."""
    monkeypatch.setenv(VARIABLE, str(write_tiny_dinov2(tmp_path / "encoder")))
    encoder = load_dinov2()
    bounds = torch.tensor([[0.0], [4.0]])
    latent = LinearHead(torch.ones(1, 1), torch.zeros(1), bounds.clone())
    joint = LinearHead(torch.zeros(1, 1 + encoder.embedding_size), torch.tensor([2.0]), bounds)
    return Classifier(latent, joint, torch.tensor([[-3.0], [5.0]]), encode_checksum(encoder))


@pytest.fixture
def model_directory(tmp_path):
    return shutil.copytree(ROOT / "tests/stored/v4/mtair", tmp_path / "model")


def compute_amount(classifier, logit):
    return classifier.classify(torch.tensor([[float(logit)]]), THUMBNAIL).amounts.item()


@pytest.mark.parametrize(
    ("logit", "expected", "runs_encoder"),
    [(-5, 0, False), (-3, 0.75, True), (1, 0.75, True), (5, 0.75, True), (7, 1, False)],
)
def test_dinov2_runs_only_where_the_latent_head_is_uncertain(
    classifier, monkeypatch, logit, expected, runs_encoder
):
    calls = []
    embed = Dinov2Encoder.embed
    monkeypatch.setattr(Dinov2Encoder, "embed", lambda *args: calls.append(1) or embed(*args))
    assert compute_amount(classifier, logit) == expected
    assert bool(calls) == runs_encoder


def test_the_amount_has_no_step_where_dinov2_is_skipped(classifier):
    amounts = torch.tensor([compute_amount(classifier, x) for x in torch.arange(-6, 8, 0.05)])
    assert amounts.diff().abs().max() < 0.1


def test_a_failed_download_leaves_the_latent_head_and_warns_once(classifier, monkeypatch, caplog):
    attempts = []

    def fail_download(*arguments, revision):
        attempts.append((*arguments, revision))
        raise OSError("no route to host")

    monkeypatch.delenv(VARIABLE)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail_download)
    assert [compute_amount(classifier, 1) for _ in range(2)] == [0.4375, 0.4375]
    assert attempts == [("facebook/dinov2-small", "model.safetensors", dinov2_weights.REVISION)]
    (message,) = caplog.messages
    assert "without DINOv2" in message and "no route to host" in message


def test_dinov2_can_be_turned_off(classifier, monkeypatch, caplog):
    monkeypatch.setenv(VARIABLE, "off")
    assert compute_amount(classifier, 1) == 0.4375
    assert "RESTORELAB_DINOV2 is off" in caplog.text


@pytest.mark.parametrize(
    ("prepare_directory", "message"),
    [
        (lambda path: None, "does not exist"),
        (lambda path: write_tiny_dinov2(path, seed=1), "fitted with other DINOv2 weights"),
        (lambda path: shutil.copytree(ROOT / "tests/stored/v1/scene", path), "does not hold"),
    ],
)
def test_a_wrong_encoder_directory_is_an_error(
    classifier, tmp_path, monkeypatch, prepare_directory, message
):
    prepare_directory(tmp_path / "other")
    monkeypatch.setenv(VARIABLE, str(tmp_path / "other"))
    with pytest.raises(ModelError, match=message):
        compute_amount(classifier, 1)


def test_a_classifier_is_stored_beside_the_weights_and_removed_with_them(
    classifier, model_directory
):
    before = load_network(model_directory)
    assert before.classifier is None
    save_classifier(classifier, {}, model_directory)
    network = load_network(model_directory)
    assert network.config == before.config
    assert network.state_dict().keys() == before.state_dict().keys()
    for logit in (-9, -4, 1):
        assert compute_amount(network.classifier, logit) == compute_amount(classifier, logit)
    save_network(network, model_directory)
    assert load_network(model_directory).classifier is None
    assert not (model_directory / CLASSIFIER_FILE).exists()


@pytest.mark.parametrize(
    "damage", [lambda path: path.write_bytes(b"x"), lambda path: path.unlink()]
)
def test_a_damaged_or_missing_classifier_is_an_error(classifier, model_directory, damage):
    save_classifier(classifier, {}, model_directory)
    damage(model_directory / CLASSIFIER_FILE)
    with pytest.raises(ModelError, match=CLASSIFIER_FILE):
        restorelab.load(model_directory)


def test_the_batch_cache_key_depends_on_the_classifier_and_on_dinov2(
    classifier, model_directory, monkeypatch
):
    def compute_key():
        model = ModelPaths(model_directory)
        return compute_cache_key(EXAMPLE["haze"].degraded, model, Settings(), SaveOptions())

    keys = [compute_key()]
    for _ in range(2):
        classifier.latent.bias += 1
        save_classifier(classifier, {}, model_directory / "scene")
        keys.append(compute_key())
    assert compute_key() == keys[-1]
    monkeypatch.setenv(VARIABLE, "off")
    assert len({*keys, compute_key()}) == 4


def test_the_real_dinov2_matches_transformers_and_the_bundled_classifiers(monkeypatch):
    monkeypatch.delenv(VARIABLE)
    if find_dinov2_weights() is None:
        pytest.skip("DINOv2 cannot be downloaded.")
    # From the hidden states of transformers' Dinov2Model, one value of each pooled block.
    expected = [-0.9200, -0.0163, -0.6054, -0.4911]
    assert load_dinov2().embed(THUMBNAIL)[0, ::384].tolist() == pytest.approx(expected, abs=1e-3)
    for model in ("mtair", "dasl"):
        stored = load_network(ModelPaths(model).scene).classifier.encoder_checksum
        assert torch.equal(stored, encode_checksum(load_dinov2()))
        for name in ("haze", "low light"):
            assert name in restorelab.restore(EXAMPLE[name].degraded, model).found
        assert restorelab.restore(EXAMPLE["noise"].clean, model).found == ()
