"""Sixteen float32 side by side, for numba kernels whose loops are too short for the compiler to vectorise.

LLVM lowers them to whatever the CPU has: one AVX-512 register, two of AVX2 or four of NEON. `+`, `-` and `*` work
lane by lane with IEEE rounding. Comparisons give an integer with a bit per lane. `load` and `store` see a contiguous
array as flat, take int16 to be BF16, and do not check bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 16
_VECTOR, _WORDS, _HALVES = (ir.VectorType(kind, WIDTH) for kind in (ir.FloatType(), ir.IntType(32), ir.IntType(16)))


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _unary(signature: Any, emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda typing, a: (signature, lambda context, builder, _, values: emit(builder, *values)))


def _binary(result: Any, emit: Callable[..., Any]) -> Any:
    signature = result(_LANES, _LANES)
    return intrinsic(lambda typing, a, b: (signature, lambda context, builder, _, values: emit(builder, *values)))


def _address(context: Any, builder: Any, signature: Any, values: Any, kind: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), kind.as_pointer())


def _holds_lanes(array: Any) -> bool:
    return array.dtype in (types.float32, types.int16) and array.layout == "C"


def _load(typing: Any, array: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = _VECTOR if array.dtype == types.float32 else _HALVES
        lanes = builder.load(_address(context, builder, signature, values, kind), align=2)
        if kind is _HALVES:
            lanes = builder.bitcast(builder.shl(builder.zext(lanes, _WORDS), _WORDS([16] * WIDTH)), _VECTOR)
        return lanes

    return (_LANES(array, types.intp), emit) if _holds_lanes(array) else None


def _store(typing: Any, array: Any, start: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        value = values[2]
        if array.dtype == types.int16:
            rounded = builder.add(builder.bitcast(value, _WORDS), _WORDS([1 << 15] * WIDTH))
            value = builder.trunc(builder.lshr(rounded, _WORDS([16] * WIDTH)), _HALVES)
        builder.store(value, _address(context, builder, signature, values, value.type), align=2)

    return (types.void(array, types.intp, _LANES), emit) if _holds_lanes(array) else None


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, _WORDS(order))


def _splat(builder: Any, value: Any) -> Any:
    return _shuffle(builder, builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0)), [0] * WIDTH)


def _choose(order: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(order, a, b), a, b)


def _reduce(order: str) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any) -> Any:
        for step in (8, 4, 2, 1):
            vector = _choose(order)(builder, vector, _shuffle(builder, vector, [i ^ step for i in range(WIDTH)]))
        return builder.extract_element(vector, ir.IntType(32)(0))

    return emit


def _bits(order: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.zext(
        builder.bitcast(builder.fcmp_ordered(order, a, b), ir.IntType(WIDTH)), ir.IntType(64)
    )


def _overload(operation: Any, instruction: str) -> None:
    apply = _binary(_LANES, lambda builder, a, b: getattr(builder, instruction)(a, b))
    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _LANES else None)


def _multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, in one instruction where the CPU has it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{WIDTH}f32"), values)

    return _LANES(_LANES, _LANES, _LANES), emit


load: Any = intrinsic(_load)
store: Any = intrinsic(_store)
multiply_add: Any = intrinsic(_multiply_add)
splat = _unary(_LANES(types.float32), _splat)
minimum, maximum = _binary(_LANES, _choose("<")), _binary(_LANES, _choose(">"))
smallest, largest = _unary(types.float32(_LANES), _reduce("<")), _unary(types.float32(_LANES), _reduce(">"))
less, equal = _binary(types.int64, _bits("<")), _binary(types.int64, _bits("=="))
first_lane = _unary(types.int64(types.int64), lambda builder, bits: builder.cttz(bits, cgutils.false_bit))
_overload(operator.add, "fadd")
_overload(operator.sub, "fsub")
_overload(operator.mul, "fmul")
