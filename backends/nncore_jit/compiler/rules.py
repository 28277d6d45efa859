"""How a call is compiled.

A rule takes the numba types of a call's arguments, and returns the result's type and a function that
emits the LLVM instructions. `vectors`, `operands` and `system` hold the rule of each primitive, by its name.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_model
from numba.np.arrayobj import populate_array

from nncore_jit import target

Type: TypeAlias = Any
Value: TypeAlias = Any
Lowered: TypeAlias = tuple[Type, Callable[..., Value]]
Rule: TypeAlias = Callable[..., Lowered | None]

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Type, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"{dtype}x{lanes}")


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def vector_of(like: Type) -> VectorType:
    if isinstance(like, VectorType):
        return like
    return VectorType(like.dtype, target.VECTOR_BYTES * 8 // like.dtype.bitwidth)


class Code:
    """An LLVM instruction builder that also knows about vectors and numba's arrays."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def __getattr__(self, instruction: str) -> Any:
        return getattr(self.builder, instruction)

    def external(self, name: str, result: Any, *arguments: Value) -> Value:
        """Call a function that the linker will find."""
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.call(cgutils.get_or_insert_function(self.module, kind, name), arguments)

    def intrinsic(self, name: str, result: Any, *arguments: Value) -> Value:
        return self.external(f"llvm.{name}", result, *arguments)

    def lanewise(self, name: str, *vectors: Value) -> Value:
        return self.intrinsic(f"{name}.{suffix(vectors[0].type)}", vectors[0].type, *vectors)

    def shuffle(self, a: Value, b: Value, picks: Any) -> Value:
        return self.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(picks)), list(picks)))

    def join(self, parts: list[Value]) -> Value:
        while len(parts) > 1:
            both = range(2 * parts[0].type.count)
            parts = [self.shuffle(a, b, both) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        return parts[0]

    def halves(self, vector: Value) -> list[Value]:
        half = vector.type.count // 2
        return [self.shuffle(vector, vector, range(start, start + half)) for start in (0, half)]

    def spread(self, value: Value, kind: Type, vector: VectorType) -> Value:
        """A vector as it is, or a scalar converted and copied to every lane."""
        if isinstance(kind, VectorType):
            return value
        empty = self.context.get_value_type(vector)(ir.Undefined)
        first = self.insert_element(empty, self.context.cast(self.builder, value, kind, vector.dtype), I32(0))
        return self.shuffle(first, empty, [0] * vector.lanes)

    def array(self, kind: Type, value: Value = None) -> Any:
        return self.context.make_array(kind)(self.context, self.builder, value)

    def new_array(self, kind: Type, data: Value, shape: Any, strides: Any) -> Value:
        """An array over memory that it does not own. `data` is a pointer of any type."""
        array = self.array(kind)
        item_bytes = I64(self.context.get_abi_sizeof(self.context.get_data_type(kind.dtype)))
        populate_array(array, self.bitcast(data, array.data.type), shape, strides, item_bytes, meminfo=None)
        return array._getvalue()

    def address(self, kind: Type, array: Value, index: Value) -> Value:
        return self.gep(self.array(kind, array).data, [index])

    def vector_address(self, kind: Type, row: Value, start: Value) -> Value:
        vector = self.context.get_value_type(vector_of(kind))
        return self.bitcast(self.address(kind, row, start), vector.as_pointer())

    def items_left(self, kind: Type, row: Value, start: Value) -> Value:
        return self.sub(self.extract_value(self.array(kind, row).shape, 0), start)

    def first_lanes(self, like: Type, count: Value) -> Value:
        """A mask of the first `count` lanes."""
        words = VectorType(types.int32, vector_of(like).lanes)
        numbers = self.context.get_value_type(words)(list(range(words.lanes)))
        return self.icmp_signed("<", numbers, self.spread(count, types.int64, words))


def suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def define(function: Callable[..., Any], rule: Rule, *patterns: tuple[Type, ...]) -> None:
    """Make numba compile calls of `function` by `rule`, for arguments that fit one of the patterns."""

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, arguments: Any, options: Any) -> Any:
            kinds = [types.unliteral(kind) for kind in arguments]
            lowered = rule(*kinds)
            return None if lowered is None else signature(lowered[0], *kinds)

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Value:
        lowered = rule(*call.args)
        assert lowered is not None
        result = lowered[1](Code(context, builder), *values)
        return context.get_dummy_value() if call.return_type == types.none else result

    infer_global(function, types.Function(Template))
    for pattern in patterns or [(types.VarArg(types.Any),)]:
        lower_builtin(function, *pattern)(lower)


def constant(number: int) -> Lowered:
    return types.int64, lambda code, _: I64(number)
