"""Traces a module to an ONNX graph with dynamic batch size, height and width."""

import copy
import io
import warnings

import onnx
import torch
from torch import Tensor, nn

from train.export.modules import make_traceable
from train.export.recurrence import OPSET, inline_recurrences
from train.export.rewrites import RewriteMode

INPUT_NAME = "image"
OUTPUT_NAME = "restored"
# Two images and odd sizes, so that the trace takes no shortcut for one image or for no padding.
TRACED_SHAPE = (2, 3, 19, 21)


class _TraceableCopy(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).requires_grad_(False)
        make_traceable(self.network)

    def forward(self, image: Tensor) -> Tensor:
        with RewriteMode():
            return self.network(image)


def trace_graph(network: nn.Module) -> onnx.ModelProto:
    """Return the graph of `network`, which maps (B,3,H,W) to the same shape. It is not modified."""
    buffer = io.BytesIO()
    dynamic_axes = {0: "batch", 2: "height", 3: "width"}
    with warnings.catch_warnings():
        # It warns of each branch on a size. Verifying at another size shows which matter.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            _TraceableCopy(network),
            (torch.full(TRACED_SHAPE, 0.5),),
            buffer,  # type: ignore[arg-type]
            input_names=[INPUT_NAME],
            output_names=[OUTPUT_NAME],
            dynamic_axes={INPUT_NAME: dynamic_axes, OUTPUT_NAME: dynamic_axes},
            opset_version=OPSET,
            autograd_inlining=False,
            dynamo=False,
        )
    model = inline_recurrences(onnx.load_from_string(buffer.getvalue()))
    model.graph.output[0].type.CopyFrom(model.graph.input[0].type)
    return model
