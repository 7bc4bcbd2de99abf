"""A Numba SIMD type of 16 float32 lanes, and its intrinsics.

LLVM does not vectorise the scan's short loops well by itself. It maps this type to one AVX-512
register, or to several narrower ones. Numba's cache watches only `numba_kernels.py`, so touch that
after a change here.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
F32X16 = ir.VectorType(ir.FloatType(), LANES)
I32X16 = ir.VectorType(ir.IntType(32), LANES)
FMA_FLAGS = ("contract",)
# 2^r on [-0.5, 0.5] to 3e-6, highest power first. The last term is exact, so that 2^0 = 1.
EXP2_SERIES = (0.0095828517, 0.055906435, 0.24024099, 0.69312419, 1.0)
# log(1 + e) / e on [0, 1] to 2e-6, likewise.
LOG_SERIES = (0.01420448, -0.06659573, 0.1494471, -0.2351578, 0.3311237, -0.4998724, 0.9999988)


class SimdVector(types.Type):
    """The Numba type of a vector of LANES floats."""


vector = SimdVector("SimdVector")
register_model(SimdVector)(
    lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, F32X16)
)


def _get_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), F32X16.as_pointer())


@intrinsic
def load(typing_context: Any, array: Any, start: Any) -> Any:
    """Load from the flat offset `start` of a contiguous float32 `array`, with no bounds check."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_pointer(context, builder, signature, arguments), align=4)

    return vector(array, types.intp), generate


@intrinsic
def store(typing_context: Any, array: Any, start: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _get_pointer(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, vector), generate


@intrinsic
def prefetch(typing_context: Any, array: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _get_pointer(context, builder, signature, arguments)
        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [pointer.type, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        # The flags are: read, high locality, data cache.
        builder.call(function, [pointer, int32(0), int32(3), int32(1)])

    return types.void(array, types.intp), generate


@intrinsic
def splat(typing_context: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(F32X16(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, I32X16(None))

    return vector(types.float32), generate


@intrinsic
def reduce_sum(typing_context: Any, value: Any) -> Any:
    """Return the sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function_type = ir.FunctionType(F32X16.element, [F32X16.element, F32X16])
        name = f"llvm.vector.reduce.fadd.v{LANES}f32"
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(
            function, [F32X16.element(0), arguments[0]], fastmath=("reassoc", "nsz")
        )

    return types.float32(vector), generate


def _emit_max(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", y, x), y, x)


def _emit_polynomial(builder: Any, x: Any, coefficients: Sequence[float]) -> Any:
    value = F32X16(coefficients[0])
    for term in coefficients[1:]:
        product = builder.fmul(value, x, flags=FMA_FLAGS)
        value = builder.fadd(product, F32X16(term), flags=FMA_FLAGS)
    return value


def _emit_exp2(builder: Any, x: Any) -> Any:
    x = _emit_max(builder, x, F32X16(-60.0))  # Avoids denormals, which are slow.
    # Adding this constant rounds x to an integer, held in the low bits of the mantissa.
    magic = F32X16(math.ldexp(1.5, 23))
    rounded = builder.fadd(x, magic)
    fraction = builder.fsub(x, builder.fsub(rounded, magic))
    mantissa = _emit_polynomial(builder, fraction, EXP2_SERIES)
    exponent = builder.shl(builder.bitcast(rounded, I32X16), I32X16(23))
    return builder.bitcast(builder.add(builder.bitcast(mantissa, I32X16), exponent), F32X16)


@intrinsic
def exp2(typing_context: Any, value: Any) -> Any:
    """Return 2^x for x <= 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _emit_exp2(builder, *arguments)

    return vector(vector), generate


@intrinsic
def softplus(typing_context: Any, value: Any) -> Any:
    """Return max(x, 0) + log(1 + e), where e = exp(-|x|)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (x,) = arguments
        magnitude = _emit_max(builder, x, builder.fneg(x))
        e = _emit_exp2(builder, builder.fmul(magnitude, F32X16(-math.log2(math.e))))
        log_term = builder.fmul(e, _emit_polynomial(builder, e, LOG_SERIES))
        return builder.fadd(_emit_max(builder, x, F32X16(0.0)), log_term)

    return vector(vector), generate


def _register_operator(operation: Callable[..., Any], instruction: str) -> None:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=FMA_FLAGS)

    type_callable(operation)(lambda _: lambda a, b: vector if a == b == vector else None)
    lower_builtin(operation, SimdVector, SimdVector)(generate)


_register_operator(operator.add, "fadd")
_register_operator(operator.iadd, "fadd")
_register_operator(operator.mul, "fmul")
