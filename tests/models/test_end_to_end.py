"""`restorelab.load` and its ONNX file, against `restore`."""

import functools
import importlib.util
import re

import numpy as np
import onnxruntime
import pytest
import torch
import torch.nn.functional as F

import restorelab
from analysis import psnr
from dasl import SVAO, SVEO
from dasl.blocks import CAB
from restorelab.models import hardware
from restorelab.models.storage import save_network
from restorelab.models.thumbnail import make_thumbnail
from restorelab.photo import Photo, read_photo
from restorelab.photo.tensors import to_array, to_tensor
from restorelab.presets import PRESETS, assemble
from tests.support import EXAMPLE, ROOT, get_small_architecture
from train.__main__ import export as export_command
from train.export.export import export_onnx
from train.export.modules import make_traceable
from train.export.rewrites import RewriteMode
from train.export.tracing import trace_graph

MODELS = ["mtair", "dasl"]
# None of these is the traced size.
SIZES = {"haze": (43, 171), "low light": (48, 32), "noise": (33, 50)}

load_cached = functools.cache(restorelab.load)


def read_example(degradation, size):
    photo = read_photo(EXAMPLE[degradation].degraded)
    if degradation == "noise":
        return photo.crop((slice(100, 100 + size[0]), slice(200, 200 + size[1])))
    return photo.resize(*size)


def make_batch(*photos):
    return torch.cat([to_tensor(photo.to_rgb()) for photo in photos]).contiguous()


@pytest.fixture(autouse=True)
def force_float32(monkeypatch):
    monkeypatch.setattr(hardware, "has_fast_bfloat16", lambda device: False)


def create_onnx_runner(file):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)
    inputs = [(x.name, x.shape) for x in session.get_inputs()]
    assert inputs == [("image", ["batch", 3, "height", "width"])]
    return lambda images: torch.from_numpy(session.run(None, {"image": images.numpy()})[0])


@torch.no_grad()
def assert_agrees_with_restore(run, model):
    for degradation, size in SIZES.items():
        photo = read_example(degradation, size)
        expected = restorelab.restore(photo.colour, model).photo.to_rgb()
        assert psnr(expected, photo.to_rgb()) < 35
        assert psnr(to_array(run(make_batch(photo))), expected) > 45


@pytest.mark.parametrize("model", MODELS)
def test_the_module_agrees_with_restore(model):
    assert_agrees_with_restore(load_cached(model), model)


@torch.no_grad()
def test_mtairs_onnx_graph_agrees_with_restore_at_other_sizes():
    graph = trace_graph(load_cached("mtair"))
    assert {node.domain for node in graph.graph.node} == {""}
    run = create_onnx_runner(graph.SerializeToString())
    assert_agrees_with_restore(run, "mtair")
    for images in (torch.rand(1, 3, 1, 1) / 4, torch.rand(3, 3, 5, 777) / 4):
        torch.testing.assert_close(run(images), load_cached("mtair")(images), atol=3e-3, rtol=0)


@torch.no_grad()
def test_the_command_exports_a_dasl_model_that_runs_at_other_sizes(tmp_path):
    """A shallow one, since tracing takes time in proportion to the depth."""
    sizes = {"widths": [8, 8], "depths": [2, 0], "gate_spacing": 4, "svao_window": 10}
    architecture = PRESETS["dasl"] | sizes | {"pipeline": ["detail"]}
    save_network(assemble(architecture), tmp_path)
    file = tmp_path / "new directory" / "model.onnx"
    export_command(str(tmp_path), file)
    assert list(file.parent.iterdir()) == [file]
    run = create_onnx_runner(file)
    network = restorelab.load(tmp_path)
    for images in map(torch.rand, [(1, 3, 1, 1), (3, 3, 8, 6), (1, 3, 37, 52)]):
        torch.testing.assert_close(run(images), network(images))


@pytest.mark.parametrize("size", [(2, 2), (6, 10), (14, 22)])
def test_each_traceable_module_equals_its_original(size):
    x = torch.randn(2, 8, *size)
    gates = CAB(8, torch.nn.Identity(), bias=True, spacing=4)
    for module in (SVAO(8), SVAO(8, window=5), SVEO(8, groups=2), gates):
        expected = module(x)
        make_traceable(module)
        torch.testing.assert_close(module(x), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("model", MODELS)
def test_each_image_of_a_batch_is_restored_as_it_is_alone_and_grey_stays_grey(model):
    clean = read_photo(EXAMPLE["noise"].clean).resize(32, 40)
    images = make_batch(read_example("haze", (32, 40)), read_example("low light", (32, 40)), clean)
    images[1] = images[1, :1].clone()
    with torch.no_grad():
        batched = load_cached(model)(images)
        single = [load_cached(model)(x[None]) for x in images]
    torch.testing.assert_close(batched, torch.cat(single), atol=1e-4, rtol=0)
    assert (batched.diff(dim=1).flatten(1).abs().amax(1) > 0).tolist() == [True, False, True]


@pytest.mark.parametrize("model", MODELS)
def test_gradients_reach_the_image_and_both_stages_of_the_callers_own_copy(model):
    network = restorelab.load(model)
    image = make_batch(read_example("low light", (24, 32))).requires_grad_()
    network(image).square().mean().backward()
    for tensor in (image, network.scene.texture.weight, network.detail.backbone.stem.weight):
        assert 0 < tensor.grad.abs().sum() < torch.inf
    network.to("meta")
    assert {tensor.device.type for tensor in network.state_dict().values()} == {"meta"}
    assert all(p.is_cpu and p.grad is None for p in restorelab.load(model).parameters())


def test_a_paper_network_is_loaded_without_a_scene_stage(tmp_path):
    architecture = get_small_architecture("mprnet")
    photo = read_example("low light", (20, 28))
    save_network(assemble(architecture), tmp_path)
    network = restorelab.load(tmp_path)
    expected = restorelab.restore(photo.colour, tmp_path)
    assert network.scene is None
    assert psnr(to_array(network(make_batch(photo)).detach()), expected.photo.to_rgb()) > 55


@pytest.mark.parametrize("size", [(5, 9), (47, 30), (49, 101), (200, 23)])
def test_the_thumbnail_matches_pillow(size):
    photo = Photo(np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8))
    levels = 255 * (to_array(make_thumbnail(make_batch(photo), 8)) - photo.resize(8, 8).to_rgb())
    assert np.abs(levels).max() < 1.01
    assert np.abs(levels).mean() < 0.1  # They differ only in how some halves are rounded.


@pytest.mark.parametrize(
    "image", [torch.rand(3, 8, 8), torch.rand(1, 8, 8, 3), torch.zeros(1, 3, 8, 8).byte()]
)
def test_a_wrong_shape_or_dtype_is_rejected(image):
    with pytest.raises(restorelab.PhotoError, match=r"floats of shape \(B, 3, H, W\)"):
        load_cached("dasl")(image)


@pytest.mark.parametrize(
    "operation",
    [
        lambda x: x.mT.movedim(-1, 0).unflatten(-1, (1, -1)),
        lambda x: x.unfold(2, 3, 3),
        lambda x: F.adaptive_avg_pool2d(x, 3),
        lambda x: x.flatten(1).quantile(torch.tensor([0.1, 0.6, 1]), 1),
        lambda x: torch.block_diag(*x[0, :, :2]),
        lambda x: torch.linalg.solve_ex(x[0] @ x[0].mT + torch.eye(7), x[1])[0],
    ],
)
def test_each_rewrite_for_the_exporter_equals_its_operation(operation):
    x = torch.rand(2, 3, 7, 7)
    with RewriteMode():
        rewritten = operation(x)
    torch.testing.assert_close(rewritten, operation(x))


def test_a_graph_that_is_valid_only_at_the_traced_size_is_not_written(tmp_path):
    class SizeDependent(torch.nn.Module):
        def forward(self, image):
            return image / 2 if image.shape[2] % 2 else image

    with pytest.raises(restorelab.ModelError, match="not written"):
        export_onnx(SizeDependent().eval(), tmp_path / "model.onnx")
    assert not any(tmp_path.iterdir())


def test_export_names_its_extra_when_that_is_missing(monkeypatch, tmp_path):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n, *a: n != "onnx" and find_spec(n, *a))
    with pytest.raises(restorelab.RestoreLabError, match=r"needs onnx: .*restorelab\[export\]"):
        export_command("mtair", tmp_path / "model.onnx")


def test_the_documented_use_of_load_runs():
    code = re.findall(r"```python\n(.*?)```", (ROOT / "docs/own-code.md").read_text("utf-8"), re.S)
    namespace = {}
    exec(code[0], namespace)
    assert namespace["images"].grad.shape == namespace["restored"].shape
