"""Records the PyTorch calls that a module makes on inputs of one size, and turns them back into a function.

The module really runs, so its Python may do anything that depends only on sizes. Whatever a replay could
get wrong makes it untraceable: reading a tensor's values, chance, or a tensor from nowhere.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

# What these say of a tensor follows from the sizes, which a replay checks.
METADATA = {"shape", "size", "dim", "ndim", "ndimension", "numel", "nelement", "__len__", "dtype", "type", "device"}
METADATA |= {"layout", "is_cpu", "is_cuda", "is_nested", "is_sparse", "is_quantized", "is_complex", "is_floating_point"}
METADATA |= {"requires_grad", "_set_grad_enabled"}
OPERATORS = ["add", "sub", "mul", "div", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"]
MUTATING = {"__setitem__", *(f"__i{name}__" for name in OPERATORS)}


class UntraceableError(Exception):
    pass


@dataclasses.dataclass(eq=False)
class Value:
    """A tensor that depends on the inputs. Any other stands for itself."""

    shape: torch.Size
    is_float32: bool  # and dense, on the CPU


@dataclasses.dataclass(eq=False)
class Op:
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any  # a value, a sequence of them, or None
    name: str = ""
    mutates: bool = False  # its first argument

    def argument(self, position: int, name: str, default: Any = None) -> Any:
        return self.args[position] if position < len(self.args) else self.kwargs.get(name, default)

    def inputs(self) -> list[Value]:
        return find(Value, (self.args, self.kwargs))


def substitute(nested: Any, replace: Callable[[Any], Any]) -> Any:
    """Replace each item among a call's arguments."""
    if isinstance(nested, tuple | list):
        return (tuple if isinstance(nested, tuple) else list)(substitute(x, replace) for x in nested)
    if isinstance(nested, dict):
        return {key: substitute(x, replace) for key, x in nested.items()}
    if isinstance(nested, slice):
        return slice(*substitute((nested.start, nested.stop, nested.step), replace))
    return replace(nested)


def find(kind: type, nested: Any) -> list[Any]:
    found: list[Any] = []
    substitute(nested, lambda x: found.append(x) if isinstance(x, kind) else None)
    return found


def is_float32(t: torch.Tensor) -> bool:
    return t.dtype is torch.float32 and t.is_cpu and t.layout is torch.strided and not t.is_nested


class Recorder(torch.overrides.TorchFunctionMode):
    """Sees only its own thread's calls. What depends on the module's state alone becomes a constant."""

    def __init__(self, inputs: list[torch.Tensor], state: Iterable[torch.Tensor]) -> None:
        super().__init__()
        self.ops: list[Op] | None = []  # None once it has given up
        self.constants = {id(t): t for t in state}
        self.used: dict[int, torch.Tensor] = {}  # of the state
        self._state = set(self.constants)
        self._values = WeakIdKeyDictionary()
        self.inputs = [self._define(t) for t in inputs]
        if len(self._values) < len(inputs) or any(id(t) in self._state for t in inputs):
            self.ops = None  # the next call's may be different tensors
        self._unchanging = {_memory(t) for t in [*inputs, *self.constants.values()]}

    def _define(self, t: torch.Tensor) -> Value:
        self._values[t] = value = Value(t.shape, is_float32(t))
        return value

    def refer(self, x: Any) -> Any:
        """Return the value of a tensor, or x itself if that is a constant."""
        if not isinstance(x, torch.Tensor):
            return x
        if id(x) in self._state:
            self.used[id(x)] = x
        if id(x) in self.constants:
            return x
        if x not in self._values:
            raise UntraceableError
        return self._values[x]

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        try:
            if self.ops is not None and (op := self._record(func, args, kwargs or {}, result)):
                self.ops.append(op)
        except Exception:  # the model itself is unharmed, whatever it was that could not be recorded
            self.ops = None
        return result

    def _record(self, function: Any, args: Any, kwargs: dict[str, Any], result: Any) -> Op | None:
        name = function.__self__.__name__ if function.__name__ == "__get__" else function.__name__
        results = find(torch.Tensor, result)
        if name in METADATA and not results:
            return None
        op = Op(function, substitute(args, self.refer), substitute(kwargs, self.refer), None, name.strip("_"))
        op.mutates = name in MUTATING or name.endswith("_") and not name.endswith("__") or bool(kwargs.get("inplace"))
        if op.mutates and _memory(args[0]) in self._unchanging or kwargs.get("out") is not None:
            raise UntraceableError
        if (
            name.startswith("as_strided")
            or torch.is_autocast_enabled("cpu")
            or any(t.requires_grad and t.grad_fn for t in results)
        ):
            raise UntraceableError
        if results and not op.mutates and args and result is args[0]:
            return None  # such as dropout, or contiguous()
        if not op.inputs() and find(torch.Tensor, (args, kwargs)):
            self.constants |= {id(t): t for t in results}
            self._unchanging |= {_memory(t) for t in results}
            return None
        if isinstance(result, torch.Tensor):
            op.result = self._define(result)
        elif isinstance(result, tuple | list) and 0 < len(results) == len(result):
            op.result = [self._define(t) for t in results]
        elif name != "__setitem__":
            raise UntraceableError
        if name in ("view", "view_as") and not isinstance(op.argument(1, "dtype"), torch.dtype):
            op.function = getattr(torch.Tensor, name.replace("view", "reshape"))  # its input may now be channels-last
            op.args, op.kwargs = (*op.args, *op.kwargs.values()), {}
        return op


def _memory(t: torch.Tensor) -> int:
    return t.untyped_storage().data_ptr()


def compile_ops(inputs: list[Value], ops: list[Op], outputs: list[Any]) -> Callable[..., list[Any] | None]:
    """Return a function from the inputs to the outputs. It gives None if a size turns out to depend on the data."""
    constants: dict[str, Any] = {}
    names: dict[Value, str] = {}

    def source(x: Any) -> str:
        if isinstance(x, Value):
            return names.setdefault(x, f"v{len(names)}")
        if type(x) is slice and find(Value, x):
            return f"slice{source((x.start, x.stop, x.step))}"
        if isinstance(x, tuple | list) and find(Value, x):
            return ("({},)" if isinstance(x, tuple) else "[{}]").format(", ".join(map(source, x)))
        constants[name := f"c{len(constants)}"] = x
        return name

    def statements(op: Op) -> Iterator[str]:
        keywords = [f"**{{{source(key)}: {source(value)}}}" for key, value in op.kwargs.items()]
        call = f"{source(op.function)}({', '.join([*map(source, op.args), *keywords])})"
        if isinstance(op.result, list):
            yield f"r = {call}"
            yield f"if [t.shape for t in r] != {source([v.shape for v in op.result])}: return None"
            yield f"{source(op.result)} = r; del r"
        elif op.result:
            yield f"if ({source(op.result)} := {call}).shape != {source(op.result.shape)}: return None"
        else:
            yield call

    # Freeing each tensor after its last use lets the next one take its place in the cache.
    kept = set(find(Value, outputs))
    last_use = {v: op for op in ops for v in [*op.inputs(), *find(Value, op.result)] if v not in kept}
    dead: dict[Op, list[str]] = {op: [] for op in ops}
    for value, op in last_use.items():
        dead[op].append(f"del {source(value)}")
    body = [*itertools.chain.from_iterable([*statements(op), *dead[op]] for op in ops)]
    results = [f"{source(x)}.clone()" if isinstance(x, torch.Tensor) else source(x) for x in outputs]
    lines = [f"def replay({', '.join(map(source, inputs))}):", *body, f"return [{', '.join(results)}]"]
    exec("\n    ".join(lines), constants)
    replay: Callable[..., list[Any] | None] = constants.pop("replay")
    return replay
