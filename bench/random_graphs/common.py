"""Recipes for the operators that models are mostly made of. Each adds some nodes that read `x`, or raises."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from draft import Draft, Value, is_fixed

END = 2**63 - 1
UNARY = ("Relu", "Relu", "Neg", "Abs", "Sigmoid", "Tanh", "Floor", "Ceil", "Round", "Sign", "Exp", "Erf", "Identity",
         "Softplus", "LeakyRelu", "Not", "Dropout")
BINARY = ("Add", "Add", "Add", "Mul", "Mul", "Mul", "Sub", "Sub", "Div", "Max", "Min", "Pow", "Greater", "Less", "Equal",
          "And", "Or", "PRelu", "Sum", "Mod")
REDUCE = ("Mean", "Mean", "Max", "Max", "Sum", "Sum", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp")


class Common(Draft):
    def grow(self) -> list[Value]:
        """Each graph keeps to a few recipes, so that their operators meet often. Gives the outputs."""
        usual = [self.unary, self.binary, self.affine, self.affine, self.transpose, self.reshape, self.slice]
        others = [self.cast, self.split, self.concat, self.pad, self.gather, self.expand, self.shapes, self.where, self.conv,
                  self.pooling, self.matmul, self.reduce, self.norm, self.quantize, self.branch]
        return self.apply(self.random.sample(usual, 4) + self.random.sample(others, self.pick(1, 2, 3, 8)))

    def factor(self, x: Value) -> np.ndarray:
        """A constant that broadcasts against `x`, and sometimes enlarges it."""
        along = [extent if axis == self.pick(1, 1, x.rank - 1) else 1 for axis, extent in enumerate(x.shape)]
        shape = self.pick([], [], [1], along, along, along[1:], x.shape[-1:], [1] * (x.rank + 1), x.shape, [2, *along])
        special = np.full(shape, self.pick(0, 1, 1, -1, 2, 0.5, 6)).astype(x.dtype)
        return special if self.pick(0, 0, 1) else self.data(shape, x.dtype)

    def partner(self, x: Value) -> Value:
        """A value like `x`: an earlier one, a sibling with other weights, or a new input."""
        if self.pick(0, 1) and (source := next((node for node in self.nodes if x.name in node.output), None)):
            operands: list[Any] = [self.values.get(name) for name in source.input]
            fresh = [self.data(v.shape, v.dtype) if v in self.constants and v.dtype.kind == "f" else v for v in operands]
            fresh = self.pick(fresh, [self.partner(operands[0]), *operands[1:]])
            return self.op(source.op_type, *fresh, **{a.name: helper.get_attribute_value(a) for a in source.attribute})
        if self.pick(0, 1, 1):
            return self.pick(x, *(v for v in self.pool if v.dtype == x.dtype and (v.extents == x.extents or self.pick(0, 0, 1))))
        return self.input([self.maybe(1, 0.1) or self.symbols.get(e, e[0] if is_fixed(e) else 1) for e in x.extents], x.dtype)

    def extent(self, x: Value, axis: int) -> Value:
        """One extent of `x`, read at run time."""
        s = self.op("Shape", x)
        return self.op("Gather", s, [axis]) if self.maybe(1) else self.op("Slice", s, starts=[axis], ends=[axis + 1 or END])

    def size(self, x: Value) -> Value:
        """Arithmetic on the extents of `x`."""
        size = self.extent(x, self.axis(x))
        for _ in range(self.pick(0, 1, 1, 2, 3)):
            other = self.extent(x, self.axis(x)) if self.pick(0, 0, 1) else [self.pick(1, 2, 2, 3, 4, -1, -2)]
            kind = self.pick("Add", "Sub", "Mul", "Div", "Div", "Mod", "Min", "Max")
            size = self.op(kind, *([other, size] if kind == "Sub" and self.pick(0, 1) else [size, other]))
        return size

    def target(self, parts: Sequence[Any]) -> Any:
        """A shape, from values and lists that each hold one extent."""
        return self.op("Concat", *parts, axis=0) if any(isinstance(p, Value) for p in parts) else [p[0] for p in parts]

    def dims(self, x: Value) -> list[Any]:
        """The parts of a `target` that is the shape of `x`."""
        return [[e[0]] if is_fixed(e) else self.extent(x, axis) for axis, e in enumerate(x.extents)]

    def unary(self, x: Value) -> Value:
        bounds = {name: self.maybe(np.array(self.pick(0, 1, 6, -1, 0.5)).astype(x.dtype), 0.8) for name in ("min", "max")}
        return self.op(self.pick(*UNARY), x) if self.pick(0, 1, 1, 1) else self.op("Clip", x, **bounds)

    def binary(self, x: Value) -> Value:
        return self.op(self.pick(*BINARY), *self.swap(x, self.pick(self.factor, self.partner)(x)))

    def affine(self, x: Value) -> Value:
        return self.op(self.pick("Add", "Add", "Mul", "Mul", "Sub", "Div"), x, self.factor(x))

    def cast(self, x: Value) -> Value:
        to = np.dtype(self.pick(*self.settings.types[5:], "bool", "int16"))
        return self.op("Cast", self.op("Abs", x) if to.kind == "u" else x, to=helper.np_dtype_to_tensor_dtype(to))

    def transpose(self, x: Value) -> Value:
        return self.op("Transpose", x, perm=self.maybe(self.random.sample(range(x.rank), x.rank), 0.9))

    def reshape(self, x: Value) -> Value:
        kind, axis = self.pick("Flatten", "Squeeze", "Unsqueeze", "merge", "merge", "divide", "divide", "mix"), self.axis(x)
        if kind[0].isupper():
            return self.op(kind, x, **({"axis": axis} if kind == "Flatten" else {"axes": self.maybe(self.axes(x), 0.9)}))
        parts = self.dims(x) if self.pick(0, 1) else [[e[0] if is_fixed(e) else 0] for e in x.extents]
        axis %= x.rank
        new = {"merge": [[-1]], "divide": self.swap([self.pick(1, 2, 2, 3, 4)], [-1]), "mix": parts[axis : axis + 2][::-1]}
        parts[axis : axis + (1 if kind == "divide" else 2)] = new[kind]
        return self.op("Reshape", x, self.target(parts), allowzero=self.maybe(1, 0.1))

    def slice(self, x: Value) -> Value:
        axes = self.axes(x)
        if self.pick(0, 0, 0, 1):
            return self.op("Slice", x, *self.pick([[0], self.size(x)], [self.size(x), [END]]), axes[:1], self.maybe([-1], 0.1))
        steps = [self.pick(1, 1, 1, 1, 2, 3, -1, -2) for _ in axes]
        pairs = []
        for axis, step in zip(axes, steps, strict=True):
            low, high = self.pick(0, 0, 1, 2, -1, -2, -9, -END), self.pick(1, 2, 3, -1, x.shape[axis], 99, END, END)
            pairs.append((low, high) if step > 0 else (high, low))
        starts, ends = zip(*pairs, strict=True)
        return self.op("Slice", x, starts=starts, ends=ends, axes=axes, steps=steps if set(steps) != {1} else None)

    def split(self, x: Value) -> Value:
        axis = self.axis(x)
        cut = self.random.randint(0, x.shape[axis])
        how = self.pick({"split": [cut, x.shape[axis] - cut]}, {"num_outputs": 2 if self.opset >= 18 else None}, None)
        halves = (self.op("Slice", x, starts=[a], ends=[b], axes=[axis]) for a, b in ((0, cut), (cut, END)))
        parts = self.many(2, "Split", x, axis=axis, **how) if how else list(halves)
        self.pool += parts
        return self.op("Concat", *self.swap(*parts), axis=self.pick(axis, axis, 0)) if self.pick(0, 1) else parts[0]

    def concat(self, x: Value) -> Value:
        return self.op("Concat", *self.swap(x, *map(self.partner, [x] * self.pick(0, 1, 1, 1, 2))), axis=self.axis(x))

    def pad(self, x: Value) -> Value:
        first, mode = self.pick(0, 2, 2), self.maybe(self.pick("reflect", "edge", "wrap" if self.opset >= 19 else "edge"), 0.2)
        pads = [self.pick(0, 0, 0, 1, 1, 1, 2, 2, -1) * (i % x.rank >= first) for i in range(2 * x.rank)]
        y = self.op("Pad", x, pads=pads, mode=mode, constant_value=self.maybe(np.array(self.pick(0, 0, 1), x.dtype)))
        return self.pick(self.pooling, self.conv, self.pad, self.slice)(y) if self.pick(0, 1) else y

    def gather(self, x: Value) -> Value:
        axis = self.axis(x)
        extent, shape = min(x.extents[axis]), self.pick([], [], [1], [2], [3], [2, 2])
        picks = self.pick(np.arange(extent), *[np.asarray(self.numbers.integers(-extent, extent, shape))] * 3)
        if x.dtype.kind == "i" and self.pick(0, 1):
            return self.op("Gather", self.data([20, *self.pick([], [1], [4], [2, 3])], "float32"), x)
        return self.op("Gather", x, picks.astype(self.pick("int64", "int32")), axis=axis)

    def expand(self, x: Value) -> Value:
        if self.pick(0, 0, 1):
            return self.op("Tile", x, [self.pick(1, 1, 2) for _ in x.shape])
        to = self.op("Shape", self.pick(*self.pool)) if self.pick(0, 1) else [self.pick(1, 1, 1, 3) for _ in range(x.rank + 1)]
        return self.op("Expand", self.pick(x, x, self.factor(x)), to)

    def shapes(self, x: Value) -> Value:
        fill, size = numpy_helper.from_array(self.data([1], x.dtype)), self.size(x)
        if self.pick(0, 0, 1):
            return self.op("Range", self.pick(0, 1), self.op("Reshape", size, np.zeros(0, np.int64)), self.pick(1, 2, -1))
        return size if self.pick(0, 1) else self.op("ConstantOfShape", self.pick(size, self.op("Shape", x)), value=fill)

    def where(self, x: Value) -> Value:
        test = self.op(self.pick("Greater", "Less", "Equal"), x, self.factor(x)) if self.pick(0, 1, 1) else self.data([1], bool)
        sides = self.swap(x, self.pick(self.factor, self.partner)(x))
        return self.op("Where", self.op("Not", test) if self.pick(0, 0, 1) else test, *sides)

    def window(self, x: Value) -> dict[str, Any]:
        """The attributes that convolutions and pools share."""
        kernel = self.pick([1] * (x.rank - 2), x.shape[2:], *[[self.pick(1, 2, 3, 3) for _ in x.shape[2:]]] * 2)
        pads = self.maybe([self.random.randrange(k) for k in kernel * 2])
        padding = {"pads": pads} if self.pick(0, 1, 1, 1) else {"auto_pad": self.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
        strides, dilations = self.maybe([self.pick(1, 2) for _ in kernel]), pads and self.maybe([2] * len(kernel), 0.2)
        return {"kernel_shape": kernel, "strides": strides, "dilations": dilations, **padding}

    def conv(self, x: Value) -> Value:
        window, group, width = self.window(x), self.pick(1, 1, 1, 2, x.shape[1]), self.pick(1, 2, 3)
        kind = self.pick("Conv", "Conv", "Conv", "ConvTranspose")
        channels = [width * group, x.shape[1] // group] if kind == "Conv" else [x.shape[1], width]
        weights, bias = self.data(channels + window["kernel_shape"], x.dtype), self.maybe(self.data([width * group], x.dtype))
        return self.op(kind, x, weights, bias, group=group, **window)

    def pooling(self, x: Value) -> Value:
        kind = self.pick("MaxPool", "MaxPool", "AveragePool", "AveragePool", "LpPool", "GlobalMaxPool", "GlobalAveragePool")
        extra = {"ceil_mode": self.maybe(1, 0.3), "count_include_pad": self.maybe(1, 0.5 * (kind == "AveragePool"))}
        return self.op(kind, x, **({} if "Global" in kind else self.window(x) | extra))

    def matmul(self, x: Value) -> Value:
        width, flip = self.pick(1, 2, 4, x.shape[-1]), self.pick(0, 1)
        if x.rank == 2 and self.pick(0, 1):
            bias, scales = self.data(self.pick([], [width], [1, width]), x.dtype), (self.maybe(0.5), self.maybe(2.0))
            weights = self.data([x.shape[1], width][:: 1 - 2 * flip], x.dtype)
            return self.op("Gemm", x, weights, self.maybe(bias, 0.8), transB=flip, alpha=scales[0], beta=scales[1])
        weights = self.data(self.pick([x.shape[-1]], [2, x.shape[-1], width], *[[x.shape[-1], width]] * 5), x.dtype)
        return self.op("MatMul", x, weights if self.pick(0, 1, 1, 1) else self.transpose(self.partner(x)))

    def reduce(self, x: Value) -> Value:
        if self.pick(0, 0, 1):
            return self.op(self.pick("Softmax", "Softmax", "LogSoftmax"), x, axis=self.maybe(self.axis(x), 0.8))
        axes = self.pick(None, list(range(2, x.rank)) or None, *[self.axes(x)] * 3)
        return self.op("Reduce" + self.pick(*REDUCE), x, axes=axes, keepdims=self.pick(0, 1))

    def norm(self, x: Value) -> Value:
        kind, axis = self.pick("Batch", "Batch", "Instance", "Layer", "RMS", "", ""), self.pick(-1, -1, -2)
        if kind in ("Batch", "Instance"):
            parts = [self.data(x.shape[1:2], x.dtype) for _ in range(3)] + [abs(self.data(x.shape[1:2], x.dtype)) + 1]
            return self.op(kind + "Normalization", x, *parts[: 4 if kind == "Batch" else 2], epsilon=0.1)
        if kind:
            parts = [self.data(x.shape[axis:], x.dtype) for _ in range(self.pick(1, 2))]
            return self.op(kind + "Normalization", x, *parts, axis=axis, epsilon=0.1)
        how = {"axes": list(range(axis, 0)), "keepdims": self.pick(0, 1, 1, 1)}
        x = self.op("Sub", x, self.op("ReduceMean", x, **how)) if self.pick(0, 1, 1) else x
        variance = self.op("Add", self.op("ReduceMean", self.op("Mul", x, x), **how), np.array(0.1, x.dtype))
        return self.op("Div", x, self.op("Sqrt", variance))

    def quantize(self, x: Value) -> Value:
        axis = self.maybe(self.axis(x), 0.3)
        shape, dtype = [] if axis is None else [x.shape[axis]], x.dtype if x.dtype.itemsize == 1 else self.pick("int8", "uint8")
        scale = self.constant((abs(self.data(shape, "float32")) + np.float32(0.01)) * np.float32(self.pick(0.1, 0.1, 1, -0.1)))
        zero = self.maybe(self.pick(self.data(shape, dtype), np.full(shape, np.iinfo(dtype).min, dtype)), 0.8)
        for _ in range(self.pick(1, 1, 2)):
            x = x if x.dtype.itemsize == 1 else self.op("QuantizeLinear", x, scale, zero, axis=axis)
            x = self.op("DequantizeLinear", x, scale, zero, axis=axis)
        return x

    def branch(self, x: Value) -> Value:
        test = self.pick(self.data([], bool), self.input([], bool), self.op(self.pick("Equal", "Greater"), self.size(x), [1]))
        branches, pool = {}, self.pool[:]
        for side in ("then_branch", "else_branch"):
            start = len(self.nodes)
            y = self.op("Identity", self.pick(self.affine, self.unary, self.slice, self.transpose, self.reshape, self.branch)(x))
            branches[side], self.pool = helper.make_graph(self.nodes[start:], side, [], [y.info()]), pool[:]
            del self.nodes[start:]
        return self.op("If", test, **branches)
