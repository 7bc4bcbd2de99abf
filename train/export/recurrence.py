"""The scan's recurrence as one ONNX `Scan` node, which runs for any number of pixels."""

from typing import Any

import onnx
import onnx.inliner
import onnx.parser
import torch
from torch import Tensor

from mtair.scan import torch_backend

DOMAIN = "restorelab"
OPSET = 17

# Its operands are those of `torch_backend.run_recurrence`. `Scan` iterates over the first axis.
ONNX_FUNCTION = f"""
<domain: "{DOMAIN}", opset_import: ["": {OPSET}]>
Recurrence (steps, inputs, a, b, c) => (outputs) {{
    axis_3 = Constant <value_ints = [3]> ()
    axis_4 = Constant <value_ints = [4]> ()
    zero = Constant <value = int64 {{0}}> ()
    steps_t = Transpose <perm = [1, 0, 2, 3]> (steps)
    inputs_t = Transpose <perm = [1, 0, 2, 3]> (inputs)
    b_t = Transpose <perm = [1, 0, 2, 3]> (b)
    c_t = Transpose <perm = [1, 0, 2, 3]> (c)
    step_rows = Unsqueeze (steps_t, axis_3)
    input_rows = Unsqueeze (inputs_t, axis_3)
    b_columns = Unsqueeze (b_t, axis_4)
    c_rows = Unsqueeze (c_t, axis_3)
    first_step = Gather (step_rows, zero)
    like_state = Mul (first_step, a)
    state_shape = Shape (like_state)
    initial_state = ConstantOfShape (state_shape)
    final_state, rows = Scan (initial_state, step_rows, input_rows, b_columns, c_rows) <
        num_scan_inputs = 4,
        body = pixel (state, step, u, b_column, c_row) => (next_state, row) {{
            exponent = Mul (step, a)
            decay = Exp (exponent)
            decayed = Mul (decay, state)
            update = MatMul (b_column, u)
            next_state = Add (decayed, update)
            row = MatMul (c_row, next_state)
        }}
    >
    outputs_t = Squeeze (rows, axis_3)
    outputs = Transpose <perm = [1, 0, 2, 3]> (outputs_t)
}}
"""


class Recurrence(torch.autograd.Function):
    """The exporter writes this as a call of `ONNX_FUNCTION`, in place of unrolling its loop."""

    @staticmethod
    def forward(ctx: Any, *operands: Tensor) -> Tensor:
        return torch_backend.run_recurrence(*operands)

    @staticmethod
    def symbolic(graph: Any, steps: Any, *operands: Any) -> Any:
        return graph.op(f"{DOMAIN}::Recurrence", steps, *operands).setType(steps.type())


def inline_recurrences(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return `model` with each `Recurrence` call inlined, so it has only standard operators."""
    model.functions.append(onnx.parser.parse_function(ONNX_FUNCTION))
    model = onnx.inliner.inline_local_functions(model)
    del model.opset_import[:]
    model.opset_import.append(onnx.helper.make_opsetid("", OPSET))
    return model
