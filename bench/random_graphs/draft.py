"""A graph that grows by guesses: a node stays only if ONNX Runtime runs it, with tame results, at every size."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from runtime import Feeds, session

RUNS = 4
# The extent of each dynamic axis in each run.
SIZES = {"n": (3, 1, 6, 1), "m": (4, 1, 2, 7), "k": (2, 1, 9, 5)}
EMPTY_SIZES = SIZES | {"n": (3, 1, 0, 2), "m": (4, 1, 2, 0)}
TYPES = ("float32",) * 9 + ("float64", "float16", "int64", "int32", "uint8", "int8")
MOST_GUESSES = 100


@dataclass(frozen=True)
class Settings:
    """What, besides its seed, decides a graph."""

    wide: bool = False
    empty: bool = False
    types: tuple[str, ...] = TYPES
    # How many inputs stay inputs. The others become constants.
    inputs: int | None = None


class Value:
    """A tensor of the graph, with what it holds in each run."""

    def __init__(self, name: str, runs: Sequence[np.ndarray]) -> None:
        self.name, self.runs = name, runs
        self.dtype, self.shape, self.rank = runs[0].dtype, list(runs[0].shape), runs[0].ndim
        self.extents: list[tuple[int, ...]] = list(zip(*(run.shape for run in runs), strict=True))

    def info(self, dims: Sequence[int | str | None] | None = None) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(self.name, helper.np_dtype_to_tensor_dtype(self.dtype), dims or [None] * self.rank)


Recipe = Callable[[Value], Value]


def is_fixed(extents: tuple[int, ...]) -> bool:
    return len(set(extents)) == 1


def reads(nodes: Sequence[onnx.NodeProto]) -> set[str]:
    """The names that the nodes read, and that their subgraphs capture."""
    names = {name for node in nodes for name in node.input}
    for graph in (attribute.g for node in nodes for attribute in node.attribute if attribute.HasField("g")):
        own = {value.name for value in graph.input} | {name for node in graph.node for name in node.output}
        names |= reads(graph.node) - own
    return names


@np.errstate(invalid="ignore")
def is_tame(runs: Sequence[np.ndarray]) -> bool:
    """Whether the results are small and finite, and have one rank."""
    return all(run.ndim == runs[0].ndim <= 6 and run.size < 30000 and np.all(abs(run.astype(float)) < 3000) for run in runs)


class Draft:
    def __init__(self, seed: int, settings: Settings) -> None:
        self.random, self.numbers, self.settings = random.Random(seed), np.random.default_rng(seed), settings
        self.sizes = EMPTY_SIZES if settings.empty else SIZES
        self.symbols: dict[tuple[int, ...], str] = {extents: name for name, extents in self.sizes.items()}
        self.opset = self.pick(9, 10, 11, 12, 13, 13, 14, 17, 17, 18, 19, 20, 21, 21, 23)
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: dict[Value, onnx.ValueInfoProto] = {}
        self.constants: list[Value] = []
        self.values: dict[str, Value] = {}
        rank = self.pick(1, 2, 2, 3, 3, 4, 4, 4, 4, 5)
        dims = [self.pick(*self.sizes, 1, 1, 2, 2, 3, 4, 4, 6, 8, 16) for _ in range(rank)]
        # The values that a new node may read.
        self.pool = [self.input(dims, self.pick(*settings.types))]

    def pick(self, *choices: Any) -> Any:
        return self.random.choice(choices)

    def maybe(self, choice: Any, chance: float = 0.5) -> Any:
        return choice if self.random.random() < chance else None

    def swap(self, *items: Any) -> list[Any]:
        """The items, forwards or backwards."""
        return list(items)[:: self.pick(1, -1)]

    def axes(self, x: Value) -> list[int]:
        chosen = self.random.sample(range(x.rank), self.random.randint(1, self.pick(1, x.rank)))
        return [axis - x.rank * (self.opset >= 11 and self.pick(0, 0, 1)) for axis in chosen]

    def axis(self, x: Value) -> int:
        return self.axes(x)[0]

    def data(self, shape: Sequence[int], dtype: Any) -> np.ndarray:
        kind = np.dtype(dtype).kind
        whole = self.numbers.integers(-9 if kind == "i" else 0, 2 if kind == "b" else 10, shape)
        return np.asarray(self.numbers.standard_normal(shape) if kind == "f" else whole).astype(dtype)

    def value(self, prefix: str, runs: Sequence[np.ndarray]) -> Value:
        name = f"{prefix}{len(self.values)}"
        self.values[name] = Value(name, runs)
        return self.values[name]

    def input(self, dims: Sequence[int | str], dtype: Any) -> Value:
        shapes = [[self.sizes[dim][run] if isinstance(dim, str) else dim for dim in dims] for run in range(RUNS)]
        x = self.value("x", [self.data(shape, dtype) for shape in shapes])
        self.inputs[x] = x.info([self.maybe(dim, 0.9) if isinstance(dim, str) else dim for dim in dims])
        return x

    def constant(self, data: Any) -> Value:
        """Numbers and lists of Python's become int64."""
        self.constants.append(self.value("c", [np.asarray(data, getattr(data, "dtype", np.int64))] * RUNS))
        return self.constants[-1]

    def many(self, count: int, kind: str, *operands: Any, **named: Any) -> list[Value]:
        """Adds a node with `count` results, or raises. Each of `named` is an attribute or an operand, as the opset wants."""
        named = {name: given for name, given in named.items() if given is not None}
        later = onnx.defs.get_schema(kind, self.opset).inputs[len(operands) :]
        slots = [*operands, *(named.pop(slot.name, None) for slot in later)]
        while slots and slots[-1] is None:
            slots.pop()
        values = [slot if slot is None or isinstance(slot, Value) else self.constant(slot) for slot in slots]
        node = helper.make_node(kind, [v.name if v else "" for v in values], [f"r{i}" for i in range(count)], **named)
        results = self.evaluate(node)
        for runs in results:
            if not is_tame(runs) or (runs[0].size == 0 and self.pick(0, 1, 1, 1)):
                raise ValueError("the result is wild or empty")
        # ONNX Runtime lets an empty operand of any shape pass, and leaves its part of the result unwritten.
        if kind == "Concat" and any(y.size > sum(v.runs[run].size for v in values if v) for run, y in enumerate(results[0])):
            raise ValueError("the operands do not fit")
        made = [self.value("v", runs) for runs in results]
        node.output[:] = [v.name for v in made]
        self.nodes.append(node)
        return made

    def op(self, kind: str, *operands: Any, **named: Any) -> Value:
        return self.many(1, kind, *operands, **named)[0]

    def evaluate(self, node: onnx.NodeProto) -> list[tuple[np.ndarray, ...]]:
        """Each result of a node, in each run."""
        read = [self.values[name] for name in sorted(reads([node]) & self.values.keys())]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output]
        runner = session(self.model(helper.make_graph([node], "g", [v.info() for v in read], outputs)))
        return list(zip(*(runner.run(None, {v.name: v.runs[run] for v in read}) for run in range(RUNS)), strict=True))

    def model(self, graph: onnx.GraphProto) -> onnx.ModelProto:
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.opset)])

    def apply(self, recipes: Sequence[Recipe]) -> list[Value]:
        """Applies recipes, mostly to the latest value, until there are enough nodes. Gives the outputs."""
        wanted = self.random.randint(3, 22)
        for _ in range(MOST_GUESSES):
            if len(self.nodes) >= wanted:
                break
            nodes, pool = self.nodes[:], self.pool[:]
            try:
                self.pool.append(self.pick(*recipes)(self.pick(*pool[-1:] * 3, self.pick(*pool))))
            except Exception:  # A guess may fail in any way.
                self.nodes, self.pool = nodes, pool
        read = reads(self.nodes)
        return [v for v in dict.fromkeys(self.pool[1:]) if v.name not in read or self.maybe(1, 0.07)]

    def finish(self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[Value]) -> tuple[onnx.ModelProto, list[Feeds]]:
        """A model of these nodes, and its inputs in each run. What they read and do not make is an input too."""
        read = reads(nodes) - {name for node in nodes for name in node.output}
        given = [v for v in self.values.values() if v.name in read]
        inputs = [v for v in given if v not in self.constants][: self.settings.inputs]
        weights = [numpy_helper.from_array(v.runs[0], v.name) for v in given if v not in inputs]
        graph = helper.make_graph(nodes, "g", [self.declared(v) for v in inputs], [v.info() for v in outputs], weights)
        runs = range(RUNS if self.settings.inputs is None else 1)
        return self.model(graph), [{v.name: v.runs[run] for v in inputs} for run in runs]

    def declared(self, x: Value) -> onnx.ValueInfoProto:
        names = [self.symbols.get(extents, "d" + "_".join(map(str, extents))) for extents in x.extents]
        return self.inputs.get(x) or x.info([e[0] if is_fixed(e) else name for e, name in zip(x.extents, names, strict=True)])
