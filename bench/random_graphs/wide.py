"""Further recipes: rarer operators, loops, formulas that are spelled out, and other ways to store a model."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from common import REDUCE, Common
from draft import RUNS, Value
from runtime import Feeds

Choices = list[Callable[[], Value]]
EQUATIONS = ("...i,...i->...", "...ij,...kj->...ik", "ij,kj", "...i,...j->...ji")


class Wide(Common):
    def unary(self, x: Value) -> Value:
        return self.pick(super().unary, self.rare, self.rare, self.spelled)(x)

    def binary(self, x: Value) -> Value:
        return self.pick(super().binary, super().binary, self.rare, self.loop, self.spelled)(x)

    def reshape(self, x: Value) -> Value:
        return self.pick(super().reshape, super().reshape, self.rare, self.blocks)(x)

    def blocks(self, x: Value) -> Value:
        """DepthToSpace in both modes, SpaceToDepth or a channel shuffle, sometimes with the wrong final shape."""
        _, c, h, w = x.shape
        divided, perm, merged = self.pick(
            ([0, 2, 2, c // 4, h, w], [0, 3, 4, 1, 5, 2], [0, c // 4, 2 * h, 2 * w]),
            ([0, c // 4, 2, 2, h, w], [0, 1, 4, 2, 5, 3], [0, c // 4, 2 * h, 2 * w]),
            ([0, c, h // 2, 2, w // 2, 2], [0, 3, 5, 1, 2, 4], [0, 4 * c, h // 2, w // 2]),
            ([0, 2, c // 2, h, w], [0, 2, 1, 3, 4], [0, c, h, w]),
        )
        moved = self.op("Transpose", self.op("Reshape", x, divided), perm=perm)
        _, c, h, w = merged
        return self.op("Reshape", moved, self.pick(merged, merged, [0, -1, h, w], [0, c, w, h]))

    def spelled(self, x: Value) -> Value:
        """Formulas that a rule may take for one operator, rightly or not."""
        op, pick, axis = self.op, self.pick, self.axis(x)

        def k(number: float) -> np.ndarray:
            return np.full(pick([], [], [1], [1] * (x.rank + 1)), number).astype(x.dtype)

        def narrow_size() -> Value:
            size = self.size(x)
            to = pick(TensorProto.INT32, TensorProto.UINT8, TensorProto.INT8, TensorProto.UINT32, TensorProto.FLOAT)
            return op("Sub", op("Cast", size, to=to), np.array([2], helper.tensor_dtype_to_np_dtype(to)))

        def scaled_size() -> Value:
            return op("Floor", op("Mul", op("Cast", self.size(x), to=TensorProto.FLOAT), np.float32(pick(0.5, 1.5, 2, 0.1))))

        def whole(y: Value) -> Value:
            return op("Cast", y, to=TensorProto.INT64)

        return pick(
            lambda: op("Min", op("Max", x, k(pick(0, -1, 2))), k(pick(1, 6))),
            lambda: op("Max", x, op("Mul", x, k(pick(0.1, 2, -1)))),
            lambda: op("Where", op("Greater", x, k(0)), x, op("Mul", x, k(0.2))),
            lambda: op("Div", k(1), op("Add", op("Exp", op("Neg", x)), k(1))),
            lambda: op("Div", op("Mul", x, op("Clip", op("Add", x, k(3)), np.array(0, x.dtype), np.array(6, x.dtype))), k(6)),
            lambda: op("Mul", op("Mul", x, op("Add", op("Erf", op("Div", x, k(1.4142135))), k(1))), k(0.5)),
            lambda: op("Div", e := op("Exp", x), op("ReduceSum", e, axes=[axis], keepdims=pick(1, 1, 0))),
            lambda: op("Log", op("Softmax", x, axis=axis)),
            lambda: op("Mul", x, op("Reciprocal", self.partner(x))),
            lambda: op("Add", y := pick(self.conv, self.matmul, self.affine)(x), self.partner(y)),
            lambda: op("Mul", op("Concat", op("Neg", x), x, axis=-1), pick(k(2), self.data([2 * x.shape[-1]], x.dtype))),
            lambda: op("MatMul", op("OneHot", whole(x), 3, np.array([0, 1], "float32")), self.data([3, 2], "float32")),
            lambda: whole(scaled_size()),
            lambda: whole(narrow_size()),
            lambda: op("Expand", x, op("Where", op("Equal", s := self.target([self.size(x), *[[-1]] * x.rank]), -1), 1, s)),
        )()

    def rare(self, x: Value) -> Value:
        axis = self.axis(x)
        return self.pick(*self.resizes(x), *self.rare_operators(x, axis), *self.rare_forms(x, axis))()

    def resizes(self, x: Value) -> Choices:
        op, pick = self.op, self.pick
        scales = np.array([1, 1, *(pick(1, 1, 2, 0.5, 1.2, 1.5) for _ in x.shape[2:])], "float32")
        how: dict[str, Any] = {"mode": pick("nearest", "linear")}
        how["coordinate_transformation_mode"] = self.maybe(pick("asymmetric", "align_corners", "pytorch_half_pixel"))
        unused = np.zeros(0, "float32") if self.opset < 13 else None
        return [
            lambda: op("Resize", x, unused, scales, **how),
            lambda: op("Resize", x, unused, unused, pick(op("Shape", x), self.target([*self.dims(x)[:-1], self.size(x)])), **how),
            lambda: op("Resize", x, sizes=[pick(2, 3, x.shape[-1])] * 2, axes=[-2, -1],
                       keep_aspect_ratio_policy=self.maybe(pick("not_larger", "not_smaller")), **how),
        ]

    def rare_operators(self, x: Value, axis: int) -> Choices:
        op, pick, maybe = self.op, self.pick, self.maybe
        return [
            lambda: op(pick("ArgMax", "ArgMin"), x, axis=axis, keepdims=pick(0, 1), select_last_index=maybe(1)),
            lambda: pick(*self.many(2, "TopK", x, pick([1], self.size(x)), axis=axis)),
            lambda: op("CumSum", x, axis, reverse=maybe(1), exclusive=maybe(1)),
            lambda: op("Trilu", x, maybe(pick(1, -1)), upper=pick(0, 1)),
            lambda: op("DepthToSpace", x, blocksize=2, mode=maybe("CRD")),
            lambda: op("SpaceToDepth", x, blocksize=2),
            lambda: op("Einsum", x, self.partner(x), equation=pick(*EQUATIONS)),
            lambda: op("GatherElements", x, np.zeros([1] * x.rank, "int64"), axis=axis),
            lambda: op("GatherND", x, np.array([[0], [-1]])),
            lambda: op("ScatterND", x, np.array([[0]]), op("Gather", op("Neg", x), [-1])),
            lambda: op("NonZero", op("Greater", x, self.factor(x))),
            lambda: op("Size", x),
            lambda: op("Shape", x, start=maybe(pick(-9, -1, 1, 2)), end=maybe(pick(-1, 0, 2, 9))),
            lambda: op("CastLike", x, pick(*self.pool)),
            lambda: op("Hardmax", x, axis=maybe(axis)),
        ]

    def rare_forms(self, x: Value, axis: int) -> Choices:
        """Common operators with computed sizes, further results or unusual attributes."""
        op, pick, size = self.op, self.pick, self.size

        def remainder() -> Value:
            if x.dtype.kind == "f":
                return op("Mod", x, self.factor(x), fmod=1)
            return op("Mod", op("Sub", size(x), [3]), [pick(2, -2)], fmod=pick(0, 1))

        def channels() -> np.ndarray:
            return self.data(x.shape[1:2], x.dtype)

        return [
            lambda: op("Pad", x, self.target([pick([1], size(x)), [pick(0, 1)]]), axes=[axis]),
            lambda: op("Tile", x, self.target([size(x), *[[1]] * (x.rank - 1)])),
            lambda: pick(*self.many(2, "Split", x, self.target([s := size(x), op("Sub", self.extent(x, axis), s)]), axis=axis)),
            lambda: pick(*self.many(3, "Split", x, axis=axis, num_outputs=3 if self.opset >= 18 else None)),
            lambda: pick(*self.many(2, "MaxPool", x, **self.window(x))),
            lambda: pick(*self.many(3, "LayerNormalization", x, self.data(x.shape[-1:], x.dtype), epsilon=0.1)),
            lambda: op("Reduce" + pick(*REDUCE), x, self.maybe(np.zeros(0, "int64")),
                       noop_with_empty_axes=pick(0, 1), keepdims=pick(0, 1)),
            lambda: op(pick("Sum", "Mean", "Max", "Min"), x, *(pick(self.factor, self.partner)(x) for _ in range(pick(0, 2)))),
            lambda: op("Pow", x, np.array(pick(1, 2), pick("int64", "float32"))),
            remainder,
            lambda: op("Gather", x, op("Sub", size(x), [1]), axis=axis),
            lambda: op("Gather", x, op("Range", 0, op("Gather", op("Shape", x), axis), pick(1, 2)), axis=axis),
            lambda: op("Reshape", x, pick([-1], [0, -1], [-1, x.shape[-1]], op("Shape", pick(*self.pool)))),
            lambda: op("GroupNormalization", x, channels(), channels(), num_groups=pick(1, 2), epsilon=0.1),
        ]

    def loop(self, x: Value) -> Value:
        """A carried value that may change its shape from one iteration to the next."""
        trips = self.pick(0, 1, 2, 3, self.op("Gather", self.op("Shape", x), 0))
        pool, start = self.pool[:], len(self.nodes)
        inputs = [self.value("i", [np.array(0)] * RUNS), self.value("g", [np.array(True)] * RUNS), self.value("s", x.runs)]
        _, goes_on, carried = inputs
        y = self.op("Identity", self.pick(self.affine, self.concat, self.slice, self.transpose, self.pad, self.reshape)(carried))
        scanned = self.op(self.pick("Shape", "Size"), self.pick(carried, y))
        outputs = [self.op("Identity", goes_on), y, scanned]
        body = helper.make_graph(self.nodes[start:], "body", [v.info() for v in inputs], [v.info() for v in outputs])
        self.nodes, self.pool = self.nodes[:start], pool
        return self.pick(*self.many(2, "Loop", trips, np.array(True), x, body=body))

    def finish(self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[Value]) -> tuple[onnx.ModelProto, list[Feeds]]:
        """Some models get Constant nodes for initializers, and some declare the types of their intermediate values."""
        model, samples = super().finish(nodes, outputs)
        graph, style = model.graph, len(self.values) % 4
        if style == 0:
            constants = [helper.make_node("Constant", [], [tensor.name], value=tensor) for tensor in graph.initializer]
            model = self.model(helper.make_graph([*constants, *graph.node], "g", graph.input, graph.output))
        elif style == 1:
            model = onnx.shape_inference.infer_shapes(model, data_prop=False)
        return model, samples
