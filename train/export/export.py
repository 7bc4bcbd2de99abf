"""Writes a model's ONNX file, after verifying it against the module in ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import nn

from restorelab.atomic import write_bytes_atomic
from restorelab.errors import ModelError
from restorelab.examples import EXAMPLES
from restorelab.photo import read_photo
from restorelab.photo.tensors import to_tensor
from train.export.tracing import INPUT_NAME, trace_graph

VERIFICATION_SIZE = (48, 70)  # Not the traced size.
MIN_PSNR = 50


def export_onnx(network: nn.Module, output_path: Path) -> float:
    """Write `network` to `output_path`, and return the file's lowest PSNR against it, in dB."""
    content = trace_graph(network).SerializeToString()
    psnr = _compute_min_psnr(content, network)
    if not psnr >= MIN_PSNR:  # Also true for NaN.
        raise ModelError(
            f"The ONNX graph agrees with the model at only {psnr:.0f} dB, below {MIN_PSNR}, so "
            f"{output_path} was not written."
        )
    write_bytes_atomic(output_path, content)
    return psnr


@torch.no_grad()
def _compute_min_psnr(content: bytes, network: nn.Module) -> float:
    photos = (read_photo(example.degraded).resize(*VERIFICATION_SIZE) for example in EXAMPLES)
    images = torch.cat([to_tensor(photo.to_rgb()) for photo in photos]).contiguous()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()  # Its default ignores a CPU quota.
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    (restored,) = session.run(None, {INPUT_NAME: images.numpy()})
    mse = np.square(restored - network(images).numpy()).mean((1, 2, 3))
    return float(-10 * np.log10(mse.max() + 1e-14))
