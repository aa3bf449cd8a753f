"""Splits a functional graph of ATen's operators into parts for the compiler, and what stays in PyTorch between them."""

import collections
import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import fx
from torch.fx import Node
from torch.utils._sympy.printers import PythonPrinter

from . import _part
from ._arguments import shape_of
from ._aten import Translation, draws, hints, is_view, plain, require, shape, source
from ._backends import BACKENDS, RefusedError, prepare
from ._dispatcher import Dispatcher
from ._guards import Stamp, decline
from ._part import MAX_SIZES, Part
from ._shape import Shape

aten = torch.ops.aten
WEIGHT = {aten.convolution.default: 1, aten.mm.default: 1, aten.addmm.default: 2}  # its place among the arguments


def _order(node: Node) -> list[int]:
    """Return the axes as they lie in memory in eager PyTorch, on which views and the caller rely."""
    sizes, strides = hints(node.meta["val"].shape), hints(node.meta["val"].stride())
    return sorted(range(len(sizes)), key=lambda axis: (-strides[axis], -sizes[axis]))


def _is_pure(node: Node) -> bool:
    """Say whether a call is known to give the same result from the same arguments, and to do nothing else."""
    target: Any = source(node).target
    if getattr(target, "namespace", None) not in ("aten", "prims", "convtune"):
        return isinstance(node.meta.get("val"), torch.SymInt)
    return not draws(source(node)) and bool(target._schema.returns)


def _conv_shape(node: Any, size: Sequence[int]) -> Shape:
    names = (argument.name for argument in aten.convolution.default._schema.arguments)
    return shape_of(size, shape(node.args[1]), dict(zip(names, plain(node.args), strict=True)))


class Program:
    """A graph, compiled for the values that some of its inputs have now. Its stamp tells when those change."""

    def __init__(
        self, graph: fx.GraphModule, args: Sequence[Any], fixed: set[int], varying: set[int], dispatcher: Dispatcher
    ) -> None:
        self.nodes, self.dispatcher, self.varying = list(graph.graph.nodes), dispatcher, varying
        inputs = [node for node in self.nodes if node.op == "placeholder"]
        self.symbols = {plain(node): node for node in inputs if isinstance(node.meta.get("val"), torch.SymInt)}
        self.layers = [node for node in self.nodes if node.target in WEIGHT]
        self.weights = [id(args[inputs.index(w)]) if w in inputs else 0 for w in map(self._weight, self.layers)]
        self.parts: list[Part] = []
        self.left: dict[Node, str] = {}  # to PyTorch, with the reason
        self.theirs: dict[Node, str] = {}  # the layers for which one of PyTorch's backends is ranked first
        self.constants = {inputs[i] for i in fixed - varying}
        self.translations: dict[Node, Translation] = {}
        for node in self.nodes:
            self._translate(node)
        self._assign_stages()

        needed = {x for node in self.compiled for x in self.translations[node].reads.values()} & self.constants
        needed |= {node.args[1] for node in self.theirs}  # type: ignore[misc]
        for node in reversed(self.nodes):
            needed.update(node.all_input_nodes if node in needed else ())
        self.watched = [i for i, node in enumerate(inputs) if node in needed or i in varying]
        self.stamp = Stamp([args[i] for i in self.watched])
        folder = fx.Interpreter(graph)
        folder.env = dict(zip(inputs, args, strict=True))
        for node in self.nodes:
            if node in needed and node not in folder.env:
                folder.env[node] = folder.run_node(node)
        self.run = self._assemble(graph, folder.env)

    @staticmethod
    def _weight(layer: Any) -> Node:
        node: Node = layer.args[WEIGHT[layer.target]]
        while node.all_input_nodes:
            node = node.all_input_nodes[0]
        return node

    def _is_known(self, sizes: Sequence[Any]) -> bool:
        """Say whether some sizes follow from those of the inputs."""
        return all(isinstance(size, int) or size.free_symbols <= self.symbols.keys() for size in sizes)

    def _translate(self, node: Node) -> None:
        if node.op != "call_function":
            return
        if _is_pure(node) and (
            node.target is aten.lift_fresh_copy.default or self.constants.issuperset(node.all_input_nodes)
        ):
            self.constants.add(node)
        elif isinstance(node.meta.get("val"), torch.Tensor):
            try:
                t = Translation(node, self.translations, str(self.layers.index(node)) if node in self.layers else "")
                sizes = [*t.shape, *t.sizes.values(), *(size for x in t.reads.values() for size in shape(x))]
                require(self._is_known(sizes), "its size depends on the data")
                if node.target is aten.convolution.default:
                    self._rank(node)
                self.translations[node] = t
            except RefusedError as reason:
                self.left[node] = str(reason)
                if node.target is aten.convolution.default and node not in self.theirs:
                    decline(str(reason))

    def _rank(self, node: Any) -> None:
        require(node.args[1] in self.constants, "the weights change from call to call")
        if len(size := hints(node.args[0].meta["val"].shape)) == 5:
            return
        s = _conv_shape(node, size)
        for backend in self.dispatcher.ranking(s, torch.get_num_threads()):
            if not backend.startswith("torch."):
                return
            if backend in BACKENDS and not (backend == "torch.nnpack" and s.transposed):
                self.theirs[node] = backend
                raise RefusedError(f"{backend} is ranked first")
        raise RefusedError("no ranked backend that can be called here takes the shape")

    def _assign_stages(self) -> None:
        """Give each node the earliest stage that it can have: an odd one in the compiler, an even one in PyTorch.

        A view is no stage's result. The compiler has it from each reader, and PyTorch makes its own, which aliases.
        """
        self.compiled = {node for node in self.translations if not is_view(node)}
        while True:
            self.stages: dict[Node, int] = {}
            effects = 0  # the stage of the last node that must keep its order
            for node in self.nodes:
                inside = node in self.compiled
                inputs = self.translations[node].reads.values() if inside else node.all_input_nodes
                stage = 0 if self._is_size(node) else max(map(self.stages.__getitem__, inputs), default=0)
                stage += stage % 2 != inside
                if node.op == "call_function" and not _is_pure(node):
                    stage = effects = max(stage, effects)
                self.stages[node] = stage
            worthy = {self.stages[node] for node in self.layers if node in self.compiled}
            idle = {node for node in self.compiled if self.stages[node] not in worthy}
            if not idle:
                return
            self.compiled -= idle
            self.left |= dict.fromkeys(idle, "no layer is near it")

    def _is_size(self, node: Node) -> bool:
        is_call = node.op == "call_function" and isinstance(node.meta.get("val"), torch.SymInt)
        return is_call and self._is_known([plain(node)])

    def _assemble(self, old: fx.GraphModule, constants: dict[Node, Any]) -> Callable[..., Any]:
        wanted: set[Node] = set()  # as values in PyTorch
        for node in reversed(self.nodes):
            if node in self.compiled:
                reads = set(self.translations[node].reads.values()) - self.constants
                wanted |= {x for x in reads if self.stages[x] != self.stages[node]}
            elif node in wanted or node.op != "call_function" or not _is_pure(node) or node in self.left:
                wanted.update([node], () if self._is_size(node) else node.all_input_nodes)
        graph, made = fx.Graph(), dict[Node, Any]()

        @functools.cache
        def size(value: Any) -> Any:
            """Compute it from the inputs' sizes, since the tensor that it was read from may not exist."""
            if isinstance(value, int):
                return value
            symbols, scope = list(value.free_symbols), dict[str, Any](__name__=__name__, math=math, torch=torch)
            exec(f"def size({', '.join(map(str, symbols))}): return {PythonPrinter().doprint(value)}", scope)
            return graph.call_function(scope["size"], tuple(made[self.symbols[symbol]] for symbol in symbols))

        for node in sorted(self.nodes, key=lambda node: (node.op == "output", self.stages[node])):
            if node in self.compiled and node not in made:
                members = [x for x in self.nodes if x in self.compiled and self.stages[x] == self.stages[node]]
                outputs = [x for x in members if x in wanted]
                part, inputs, sizes = self._compile(members, outputs, constants)
                arguments = [made[x] for x in inputs], [*map(size, sizes)], [[*map(size, shape(y))] for y in outputs]
                call = graph.call_function(part.run, arguments)
                made |= dict.fromkeys(members)
                made |= {y: graph.call_function(operator.getitem, (call, i)) for i, y in enumerate(outputs)}
            elif node in self.theirs:
                convolve = self._their_convolution(node, constants[node.args[1]])
                made[node] = graph.call_function(convolve, fx.map_arg(node.args[:3], made.__getitem__))
            elif node in wanted and node not in made:
                made[node] = size(plain(node)) if self._is_size(node) else graph.node_copy(node, made.__getitem__)
        return fx.GraphModule(old, graph).forward

    def _compile(self, members: list[Node], outputs: list[Node], constants: dict[Node, Any]) -> tuple[Part, Any, Any]:
        """Compile some nodes. Return them with the nodes and the sizes that they must be given."""
        first, *others = (self.translations[node] for node in members)
        for t in others:
            first.include(t)
        inputs = {name: x for name, x in first.reads.items() if x not in self.constants and x not in members}
        tensors = first.tensors | {name: constants[x] for name, x in first.reads.items() if x in self.constants}
        before, after, declared, results = [], [], [], []
        for name, x in inputs.items():
            order = _order(x)
            declared.append(_part.declaration(f"in {name}", x.meta["val"].dtype, [shape(x)[axis] for axis in order]))
            before.append(_part.node("Transpose", [f"in {name}"], name, perm=[*map(order.index, sorted(order))]))
        for i, name in enumerate(first.sizes):
            tensors[f"place {i}"] = torch.tensor([i], device="cpu")
            before.append(_part.node("Gather", ["sizes", f"place {i}"], name))
        declared += [_part.declaration("sizes", torch.int64, [len(first.sizes)])] if first.sizes else []
        for y in outputs:
            after.append(_part.node("Transpose", [self.translations[y].result], f"out {y}", perm=_order(y)))
            results.append(_part.declaration(f"out {y}", torch.float32, [shape(y)[axis] for axis in _order(y)]))
        graph = {"Nodes": [*before, *first.nodes.values(), *after], "Inputs": declared, "Outputs": results}
        orders = [*map(_order, inputs.values())], [*map(_order, outputs)]
        self.parts.append(Part(graph, tensors, orders, len(self.layers), self.dispatcher))
        return self.parts[-1], inputs.values(), first.sizes.values()

    def _their_convolution(self, node: Node, weight: torch.Tensor) -> Callable[..., torch.Tensor]:
        backend, order, last = self.theirs[node], _order(node), torch.channels_last
        weight = (weight if weight.ndim == 4 else weight[:, :, None]).detach().clone(memory_format=last)
        prepared = functools.lru_cache(MAX_SIZES)(
            lambda size: prepare(backend, _conv_shape(node, size), weight, "nhwc")
        )

        def convolve(x: torch.Tensor, _: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
            y = prepared(x.shape)((x if x.ndim == 4 else x[:, :, None]).contiguous(memory_format=last), bias)
            y = y if x.ndim == 4 else y[:, :, 0]
            return torch.empty_permuted(y.shape, order, dtype=y.dtype, device=y.device).copy_(y)

        return convolve

    def choices(self) -> Iterator[tuple[int, tuple[int, ...], Shape | None, str]]:
        """Yield what each layer has lately run: its weight's id, its input's size, its shape and its backend."""
        for i, (node, weight) in enumerate(zip(self.layers, self.weights, strict=True)):
            size = tuple(hints(node.all_input_nodes[node.target is aten.addmm.default].meta["val"].shape))
            if node in self.theirs:
                yield weight, size, _conv_shape(node, size), self.theirs[node]
            elif node in self.left:
                yield weight, size, None, f"PyTorch: {self.left[node]}"
            for ran in (layers[i] for part in self.parts for layers in part.ran.values() if layers[i].backend):
                s = Shape(*ran.shape)._replace(transposed=bool(ran.shape[-1]))
                size = {2: (s.w, s.c), 3: (s.n, s.c, s.w), 4: s[:4]}.get(len(size), size)
                yield weight, size, s, ran.backend.decode()

    def stayed(self) -> collections.Counter[tuple[str, str]]:
        """Count the operators that PyTorch computes, by their names and the reasons."""
        calls = {source(node): reason for node, reason in self.left.items() if not is_view(node)}
        return collections.Counter((str(call.target).removesuffix(".default"), why) for call, why in calls.items())
