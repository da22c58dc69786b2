"""SIMD intrinsics that Numba lacks.

All but `permute` compile to LLVM's portable vector instructions, so results are bit-identical on every CPU. `permute`
requires AVX2; on other CPUs the kernels use scalar loops, which are faster than emulating it.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import models, overload, register_model

from itedist.forests.kernels.jit import compile_inline

LANE_COUNT = 8
_INT32 = ir.IntType(32)
# Callers omit each intrinsic's first argument (the typing context), which mypy cannot infer.
intrinsic: Callable[[Any], Any] = extending.intrinsic


class Vector(types.Type):
    """The Numba type of a SIMD vector with `lane_count` lanes of type `element`."""

    def __init__(self, element: types.Type, lane_count: int = LANE_COUNT) -> None:
        self.element, self.lane_count = element, lane_count
        super().__init__(f"Vector({element}, {lane_count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: Vector) -> None:
        super().__init__(
            manager,
            vector_type,
            ir.VectorType(manager.lookup(vector_type.element).get_value_type(), vector_type.lane_count),
        )


def _emit_shuffle(builder: Any, vector: Any, lane_indices: Any, fill_value: float | None = None) -> Any:
    """Emit a shuffle of `vector`. The lane index LANE_COUNT selects `fill_value`."""
    return builder.shuffle_vector(
        vector,
        vector.type(None if fill_value is None else [fill_value] * LANE_COUNT),
        ir.VectorType(_INT32, LANE_COUNT)(list(lane_indices)),
    )


def _emit_address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, span: int = 1) -> Any:
    """Emit the address of `array[index]`, checking `span` elements if bounds checks are enabled."""
    view = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        for offset in (0, span - 1):
            cgutils.do_boundscheck(context, builder, builder.add(index, index.type(offset)), view.nitems)
    return builder.gep(view.data, [index])


@intrinsic
def broadcast(_: Any, value: Any) -> Any:
    """Return a vector with `value` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        undefined = context.get_value_type(signature.return_type)(None)
        return _emit_shuffle(builder, builder.insert_element(undefined, args[0], _INT32(0)), [0] * LANE_COUNT)

    return Vector(types.unliteral(value))(types.unliteral(value)), emit


@intrinsic
def make_sequence(_: Any, start: Any) -> Any:
    """Return the int32 vector `start, start + 1, start + 2, ...`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(_INT32, LANE_COUNT)
        first = builder.insert_element(vector(None), builder.trunc(args[0], _INT32), _INT32(0))
        return builder.add(_emit_shuffle(builder, first, [0] * LANE_COUNT), vector(list(range(LANE_COUNT))))

    return Vector(types.int32)(types.int64), emit


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """Return `array[start : start + LANE_COUNT]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        address = _emit_address(context, builder, array, args[0], args[1], span=LANE_COUNT)
        return builder.load(builder.bitcast(address, vector.as_pointer()), align=1, typ=vector)

    return Vector(array.dtype)(array, types.int64), emit


@intrinsic
def store(_: Any, array: Any, start: Any, values: Any) -> Any:
    """Set `array[start : start + LANE_COUNT] = values`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _emit_address(context, builder, array, args[0], args[1], span=LANE_COUNT)
        builder.store(args[2], builder.bitcast(address, args[2].type.as_pointer()), align=1)

    return types.void(array, types.int64, values) if values.element.bitwidth == array.dtype.bitwidth else None, emit


def _emit_pair_address(context: Any, builder: Any, table_type: Any, table: Any, row: Any) -> Any:
    """Emit the address of `table[row]`, where `table` has shape (rows, 2)."""
    address = _emit_address(context, builder, table_type, table, builder.add(row, row), span=2)
    return builder.bitcast(address, ir.VectorType(ir.DoubleType(), 2).as_pointer())


@intrinsic
def make_pair(_: Any, first: Any, second: Any) -> Any:
    """Return the two-lane float64 vector `first, second`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = builder.insert_element(ir.VectorType(ir.DoubleType(), 2)(None), args[0], _INT32(0))
        return builder.insert_element(vector, args[1], _INT32(1))

    return Vector(types.float64, 2)(types.float64, types.float64), emit


@intrinsic
def load_pair(_: Any, table: Any, row: Any) -> Any:
    """Return `table[row]`, where `table` has shape (rows, 2)."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_emit_pair_address(context, builder, table, *args), align=1)

    return Vector(types.float64, 2)(table, types.uint64), emit


@intrinsic
def store_pair(_: Any, table: Any, row: Any, values: Any) -> Any:
    """Set `table[row] = values`, where `table` has shape (rows, 2)."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _emit_pair_address(context, builder, table, args[0], args[1]), align=1)

    return types.void(table, types.uint64, values), emit


@intrinsic
def broadcast_second(_: Any, values: Any) -> Any:
    """Return a pair with `values[1]` in both lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.shuffle_vector(args[0], args[0], ir.VectorType(_INT32, 2)([1, 1]))

    return values(values), emit


@intrinsic
def extract_lane(_: Any, values: Any, index: Any) -> Any:
    """Return `values[index]`."""
    return values.element(values, types.int64), lambda context, builder, signature, args: builder.extract_element(*args)


@intrinsic
def slice_unchecked(_: Any, array: Any, start: Any, stop: Any) -> Any:
    """Return `array[start:stop]` without clipping the bounds, which would dominate the cost of a small node."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        view = context.make_array(array)(context, builder, args[0])
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, args[2], builder.add(view.nitems, args[2].type(1)))
        view.data, view.nitems = builder.gep(view.data, [args[1]]), builder.sub(args[2], args[1])
        view.shape = cgutils.pack_array(builder, [view.nitems])
        view.strides = cgutils.pack_array(builder, [args[1].type(array.dtype.bitwidth // 8)])
        return view._getvalue()

    return array(array, types.int64, types.int64), emit


def _emit_gather_addresses(
    context: Any, builder: Any, table_type: Any, indices_type: Any, table: Any, indices: Any, start: Any
) -> list[Any]:
    """Emit the addresses of `table[indices[start : start + LANE_COUNT]]`."""
    first = _emit_address(context, builder, indices_type, indices, start, span=LANE_COUNT)
    offsets = [builder.zext(builder.load(builder.gep(first, [_INT32(lane)])), start.type) for lane in range(LANE_COUNT)]
    return [_emit_address(context, builder, table_type, table, offset) for offset in offsets]


@intrinsic
def gather(_: Any, table: Any, indices: Any, start: Any) -> Any:
    """Return `table[indices[start : start + LANE_COUNT]]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)(None)
        for lane, address in enumerate(_emit_gather_addresses(context, builder, table, indices, *args)):
            vector = builder.insert_element(vector, builder.load(address), _INT32(lane))
        return vector

    return Vector(table.dtype)(table, indices, types.int64), emit


@intrinsic
def prefetch(_: Any, table: Any, indices: Any, start: Any) -> Any:
    """Prefetch the elements that `gather` reads for the same arguments."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for address in _emit_gather_addresses(context, builder, table, indices, *args):
            function_type = ir.FunctionType(ir.VoidType(), [address.type, *[_INT32] * 3])
            function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
            builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])

    return types.void(table, indices, types.int64), emit


@intrinsic
def scatter(_: Any, table: Any, indices: Any, start: Any, values: Any) -> Any:
    """Set `table[indices[start : start + LANE_COUNT]] = values`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for lane, address in enumerate(_emit_gather_addresses(context, builder, table, indices, *args[:3])):
            builder.store(builder.extract_element(args[3], _INT32(lane)), address)

    return types.void(table, indices, types.int64, values), emit


@intrinsic
def to_bitmask(_: Any, conditions: Any) -> Any:
    """Return an integer whose bit i is lane i of `conditions`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(LANE_COUNT)), ir.IntType(64))

    return types.int64(conditions), emit


@intrinsic
def count_bits(_: Any, bitmask: Any) -> Any:
    """Return the number of set bits."""
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def to_float64(_: Any, values: Any) -> Any:
    """Convert a vector of signed integers to float64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sitofp(args[0], ir.VectorType(ir.DoubleType(), LANE_COUNT))

    return Vector(types.float64)(values), emit


@intrinsic
def prevent_unrolling(_: Any, value: Any) -> Any:
    """Return `value`, hidden from the optimizer, so that a loop with this step is not unrolled."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.asm(ir.FunctionType(args[0].type, [args[0].type]), "", "=r,0", args, side_effect=False)

    return types.int64(types.int64), emit


@intrinsic
def select(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` in the lanes where `condition` holds, and `if_false` in the others."""
    return if_true(condition, if_true, if_false), lambda context, builder, signature, args: builder.select(*args)


@intrinsic
def compute_prefix_sum(_: Any, values: Any) -> Any:
    """Return the inclusive prefix sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = args[0]
        for step in (1, 2, 4):
            shifted_lanes = [lane - step if lane >= step else LANE_COUNT for lane in range(LANE_COUNT)]
            shifted = _emit_shuffle(builder, vector, shifted_lanes, -0.0)  # LLVM elides adding -0.0
            vector = builder.fadd(vector, shifted)
        return vector

    return values(values), emit


@intrinsic
def reduce_max(_: Any, values: Any) -> Any:
    """Return the maximum over the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = args[0]
        for step in (4, 2, 1):
            other = _emit_shuffle(builder, vector, [lane ^ step for lane in range(LANE_COUNT)])
            vector = builder.select(builder.fcmp_ordered(">", vector, other), vector, other)
        return builder.extract_element(vector, _INT32(0))

    return values.element(values), emit


def _overload_operator(operator_function: Callable[..., Any], instruction: str, comparison: str | None = None) -> None:
    """Overload a binary operator for two vectors of the same type. Integer comparisons are signed."""

    @intrinsic
    def apply_operator(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            if comparison:
                compare = builder.fcmp_ordered if left.element == types.float64 else builder.icmp_signed
                return compare(comparison, *args)
            return getattr(builder, f"f{instruction}" if left.element == types.float64 else instruction)(*args)

        return (Vector(types.boolean) if comparison else left)(left, right), emit

    @overload(operator_function, jit_options={"forceinline": True}, strict=False)
    def select_implementation(left: Any, right: Any) -> Any:
        return (lambda left, right: apply_operator(left, right)) if isinstance(left, Vector) and left == right else None


_overload_operator(operator.add, "add")
_overload_operator(operator.sub, "sub")
_overload_operator(operator.mul, "mul")
_overload_operator(operator.truediv, "div")
_overload_operator(operator.and_, "and_")
_overload_operator(operator.or_, "or_")
_overload_operator(operator.rshift, "ashr")
_overload_operator(operator.gt, "compare", ">")
_overload_operator(operator.ge, "compare", ">=")
_overload_operator(operator.eq, "compare", "==")


HAS_AVX2 = "+avx2" in cpu_target.target_context.codegen().magic_tuple()[2]

_IS_LANE_UNSET = ~np.arange(2**LANE_COUNT)[:, None] >> np.arange(LANE_COUNT) & 1  # (bitmasks, lanes)
COMPRESS_PERMUTATIONS = np.argsort(_IS_LANE_UNSET, kind="stable").astype(np.int32)


@intrinsic
def permute(_: Any, values: Any, lane_indices: Any) -> Any:
    """Return `values[lane_indices % LANE_COUNT]` for 32-bit `values`. Requires HAS_AVX2."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function_type = ir.FunctionType(args[0].type, [args[0].type] * 2)
        return builder.call(cgutils.get_or_insert_function(builder.module, function_type, "llvm.x86.avx2.permd"), args)

    return values(values, lane_indices), emit


@compile_inline
def load_permutation(table: np.ndarray, bitmask: int) -> Any:
    """Return `table[bitmask]`, where `table` is an int32 array of shape (bitmasks, LANE_COUNT)."""
    return load(table, LANE_COUNT * bitmask)


@compile_inline
def get_compress_permutation(bitmask: int) -> Any:
    """Return the indices of the lanes set in `bitmask`, in order, followed by the other lanes."""
    return load_permutation(COMPRESS_PERMUTATIONS, bitmask)
