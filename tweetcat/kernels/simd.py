"""SIMD vectors for kernels, and a few instructions that Numba lacks. LLVM compiles them for any processor.

Numba vectorises only long, plain loops, and a post gives it short ones. Vectors take the usual arithmetic, `min` and
`max`, with each other or with a number. Comparing them gives an integer with a bit for each lane. A vector that
lives across a loop should have a power of two lanes, or LLVM will split it into scalars.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_intrinsic: Callable[[Any], Callable[..., Any]] = intrinsic(prefer_literal=True)
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
#: For floats, for signed integers and for unsigned ones.
_INSTRUCTIONS = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "truediv": ("fdiv", "", ""),
    "and": ("", "and_", "and_"),
    "lshift": ("", "shl", "shl"),
    "rshift": ("", "ashr", "lshr"),
}


class _Vector(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype}, {count})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.count))


def _get_element_type(value_type: Any) -> Any:
    return value_type.dtype if isinstance(value_type, _Vector) else value_type


def _with_element_type(value_type: Any, element: Any) -> Any:
    return _Vector(element, value_type.count) if isinstance(value_type, _Vector) else element


def _select_by_type(value_type: Any, floats: Any, signed: Any, unsigned: Any) -> Any:
    element = _get_element_type(value_type)
    return floats if isinstance(element, types.Float) else signed if element.signed else unsigned


def _call_intrinsic(builder: Any, name: str, values: Any) -> Any:
    """Apply one of LLVM's functions, whose names end in their operand type."""
    value_type = values.type
    suffix = (
        f"v{value_type.count}{value_type.element.intrinsic_name}"
        if isinstance(value_type, ir.VectorType)
        else value_type.intrinsic_name
    )
    function = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(value_type, [value_type]), f"llvm.{name}.{suffix}"
    )
    return builder.call(function, [values])


def _broadcast(context: Any, builder: Any, value: Any, value_type: Any, vector: _Vector) -> Any:
    if isinstance(value_type, _Vector):
        return value
    empty = context.get_value_type(vector)(ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, value_type, vector.dtype), _INT32(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_INT32, vector.count)(None))


def _get_address(context: Any, builder: Any, signature: Any, array: Any, index: Any, index_type: Any = None) -> Any:
    assert signature.args[0].layout == "C", "SIMD access requires a C-contiguous array."
    data = context.make_array(signature.args[0])(context, builder, array).data
    return builder.gep(data, [context.cast(builder, index, index_type or signature.args[1], numba.intp)])


@_intrinsic
def load(_typing: Any, array: Any, index: Any, count: Any) -> Any:
    """Load `count` values from a contiguous array, which is indexed as if it were flat. Bounds are not checked."""
    vector = _Vector(array.dtype, count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _get_address(context, builder, signature, *arguments[:2])
        return builder.load(builder.bitcast(address, context.get_value_type(vector).as_pointer()), align=1)

    return vector(array, index, count), generate


@_intrinsic
def gather(_typing: Any, array: Any, indices: Any) -> Any:
    """Gather the values of a contiguous array at a vector of unsigned indices."""
    vector = _Vector(array.dtype, indices.count)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = context.get_value_type(vector)(None)
        for lane in map(_INT32, range(indices.count)):
            index = builder.extract_element(arguments[1], lane)
            address = _get_address(context, builder, signature, arguments[0], index, indices.dtype)
            values = builder.insert_element(values, builder.load(address), lane)
        return values

    return vector(array, indices), generate


@_intrinsic
def store(_typing: Any, array: Any, index: Any, values: Any) -> Any:
    """Write the bytes of a vector, or of one number, starting at `index`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _get_address(context, builder, signature, *arguments[:2])
        builder.store(arguments[2], builder.bitcast(address, arguments[2].type.as_pointer()), align=1)
        return context.get_dummy_value()

    return numba.void(array, index, values), generate


@_intrinsic
def prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """Prefetch `array[index]`, so that the memory latencies of consecutive lookups overlap."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(_get_address(context, builder, signature, *arguments[:2]), cgutils.voidptr_t)
        hint = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        call = cgutils.get_or_insert_function(builder.module, hint, "llvm.prefetch.p0")
        builder.call(call, [address, _INT32(0), _INT32(3), _INT32(1)])
        return context.get_dummy_value()

    return numba.void(array, index), generate


@_intrinsic
def broadcast(_typing: Any, value: Any, count: Any) -> Any:
    vector = _Vector(types.unliteral(value), count.literal_value)
    return vector(value, count), lambda context, builder, _, operands: _broadcast(
        context, builder, operands[0], value, vector
    )


@_intrinsic
def convert(_typing: Any, values: Any, dtype: Any) -> Any:
    """Convert a vector or scalar to `dtype`. Floats are truncated towards zero."""
    source_type, target_type = _get_element_type(values), dtype.instance_type
    if isinstance(target_type, types.Float):
        instruction = _select_by_type(source_type, "fpext", "sitofp", "uitofp")
    else:
        instruction = _select_by_type(
            source_type,
            "fptosi",
            *(("trunc", "trunc") if target_type.bitwidth < source_type.bitwidth else ("sext", "zext")),
        )

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(arguments[0], context.get_value_type(signature.return_type))

    return _with_element_type(values, target_type)(values, dtype), generate


@_intrinsic
def reinterpret(_typing: Any, values: Any, dtype: Any) -> Any:
    """Bit-cast `values` to `dtype`. The result is a scalar if one element holds all the bits."""
    target_type = dtype.instance_type
    count = getattr(values, "count", 1) * _get_element_type(values).bitwidth // target_type.bitwidth
    result = _Vector(target_type, count) if count > 1 else target_type
    return result(values, dtype), lambda context, builder, _, operands: builder.bitcast(
        operands[0], context.get_value_type(result)
    )


@_intrinsic
def select(_typing: Any, condition: Any, true_value: Any, false_value: Any) -> Any:
    """Return `true_value if condition else false_value` with no branch, for an unpredictable `condition`."""
    value_type = types.unliteral(true_value)

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        choice = builder.select(*arguments)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return value_type(numba.boolean, value_type, value_type), generate


@_intrinsic
def count_bits(_typing: Any, values: Any) -> Any:
    return values(values), lambda _context, builder, _, operands: _call_intrinsic(builder, "ctpop", operands[0])


@_intrinsic
def count_trailing_zeros(_typing: Any, _bits: Any) -> Any:
    """Return the index of the lowest set bit, or 64 if there is none."""
    return numba.int64(numba.int64), lambda _context, builder, _, operands: builder.cttz(operands[0], cgutils.false_bit)


@_intrinsic
def sqrt(_typing: Any, values: Any) -> Any:
    return values(values), lambda _context, builder, _, operands: _call_intrinsic(builder, "sqrt", operands[0])


@_intrinsic
def reduce_sum(_typing: Any, vector: Any) -> Any:
    return _reduce_vector(vector, partial(_apply_instruction, _INSTRUCTIONS["add"]))


@_intrinsic
def reduce_max(_typing: Any, vector: Any) -> Any:
    return _reduce_vector(vector, partial(_select_lanes, ">"))


def _reduce_vector(vector: _Vector, combine: Callable[..., Any]) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        values, count = arguments[0], vector.count
        while count := count // 2:
            halves = (ir.VectorType(_INT32, count)(list(range(first, first + count))) for first in (0, count))
            values = combine(builder, vector, *(builder.shuffle_vector(values, values, half) for half in halves))
        return builder.extract_element(values, _INT32(0))

    return vector.dtype(vector), generate


def _apply_instruction(names: tuple[str, ...], builder: Any, vector: _Vector, left: Any, right: Any) -> Any:
    return getattr(builder, _select_by_type(vector, *names))(left, right)


def _compare_lanes(comparison: str, builder: Any, vector: _Vector, left: Any, right: Any) -> Any:
    return _select_by_type(vector, builder.fcmp_ordered, builder.icmp_signed, builder.icmp_unsigned)(
        comparison, left, right
    )


def _compare_to_mask(comparison: str, builder: Any, vector: _Vector, left: Any, right: Any) -> Any:
    return builder.zext(
        builder.bitcast(_compare_lanes(comparison, builder, vector, left, right), ir.IntType(vector.count)), _INT64
    )


def _select_lanes(comparison: str, builder: Any, vector: _Vector, left: Any, right: Any) -> Any:
    return builder.select(_compare_lanes(comparison, builder, vector, left, right), left, right)


def _define_operator(function: Any, build: Callable[..., Any], return_type: Any = None) -> None:
    def find_vector_type(value_types: Any) -> Any:
        vector_types = {value_type for value_type in value_types if isinstance(value_type, _Vector)}
        return vector_types.pop() if len(vector_types) == 1 else None

    def infer_return_type(left: Any, right: Any) -> Any:
        vector = find_vector_type([left, right])
        return return_type if return_type and vector is not None else vector

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, operands = find_vector_type(signature.args), zip(arguments, signature.args, strict=True)
        return build(
            builder,
            vector,
            *(_broadcast(context, builder, value, value_type, vector) for value, value_type in operands),
        )

    type_callable(function)(lambda _context: infer_return_type)
    for value_types in (_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector):
        lower_builtin(function, *value_types)(generate)


for _name, _instructions in _INSTRUCTIONS.items():
    for _prefix in "", "i":
        _define_operator(getattr(operator, f"__{_prefix}{_name}__"), partial(_apply_instruction, _instructions))
for _function, _comparison in (operator.lt, "<"), (operator.gt, ">"), (operator.eq, "=="):
    _define_operator(_function, partial(_compare_to_mask, _comparison), numba.int64)
_define_operator(min, partial(_select_lanes, "<"))
_define_operator(max, partial(_select_lanes, ">"))
