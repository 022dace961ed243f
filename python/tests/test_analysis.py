"""`evaluate`, `plan` and `inspect`."""

import json
import pickle
import re
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import pytest
from command import rewrite
from numpy.typing import ArrayLike, NDArray

from tensor_rewrite import Error, evaluate, inspect, plan

TYPES = {"bool": "?", "f16": "f2", "f32": "f4", "f64": "f8", "c64": "c8", "c128": "c16"}
TYPES |= {f"{sign}{8 * size}": f"{sign}{size}" for sign in "iu" for size in (1, 2, 4, 8)}
FOREIGN = {
    "bf16": ml_dtypes.bfloat16,
    "f8e4m3fn": ml_dtypes.float8_e4m3fn,
    "f8e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "f8e5m2": ml_dtypes.float8_e5m2,
    "f8e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
    "f8e8m0": ml_dtypes.float8_e8m0fnu,
}


def computed(call: str, dtype: str, x: ArrayLike) -> NDArray[Any]:
    return evaluate(f"opset 24; graph g(x: {dtype}[..]) -> (y) {{ y = {call}; }}".encode(), {"x": x})["y"]


def test_a_model_gives_what_numpy_does(model: onnx.ModelProto) -> None:
    w, k = map(onnx.numpy_helper.to_array, model.graph.initializer)
    x = np.random.default_rng(1).standard_normal((3, 32), np.float32)
    np.testing.assert_allclose(evaluate("model.onnx", {"x": x})["y"], np.maximum(x, 0) @ w * k, atol=1e-5)
    inner = evaluate(model, {"x": x}, keep=["flipped", "active"])
    assert list(inner) == ["flipped", "active"]
    np.testing.assert_array_equal(inner["active"], np.maximum(x.T, 0), strict=True)


@pytest.mark.parametrize(("name", "code"), TYPES.items())
def test_each_type_keeps_its_values_however_they_lie(name: str, code: str) -> None:
    numbers = np.arange(24).reshape(4, 6) % 7
    whole = (numbers + 1j * numbers[::-1] if code[0] == "c" else numbers).astype(code)
    swapped = whole.astype(whole.dtype.newbyteorder())
    unaligned = np.frombuffer(b"?" + whole.tobytes(), code, offset=1).reshape(4, 6)
    for x in (whole, whole.T, whole[::-1, ::2], swapped, swapped.T[1:], unaligned, np.broadcast_to(whole[1], (2, 6)), whole[:0]):
        y = computed("Transpose(x)", name, x)
        assert (y.dtype, y.shape, y.tolist(), y.flags.writeable) == (whole.dtype, x.T.shape, x.T.tolist(), True)
    np.testing.assert_array_equal(computed("Identity(x)", name, whole[0, 1]), whole[0, 1], strict=True)
    if code[0] != "c":
        assert computed("Cast(x, to = f64)", name, swapped).tolist() == whole.tolist()


@pytest.mark.parametrize(("name", "dtype"), FOREIGN.items())
def test_the_floats_that_numpy_lacks_are_those_of_ml_dtypes(name: str, dtype: type) -> None:
    x = np.array([[0.5, 2], [4, 8]]).astype(dtype).T
    y = computed("Transpose(x)", name, x)
    assert (y.dtype, y.astype(float).tolist()) == (dtype, [[0.5, 2], [4, 8]])


@pytest.mark.parametrize("dtype", [object, str, ">U4", np.dtypes.StringDType()])
def test_strings_come_back_as_objects(dtype: Any) -> None:
    y = computed("Transpose(x)", "string", np.array([["a", "模型"], ["", "d d"]], dtype)[::-1])
    assert (y.dtype, y.tolist()) == (object, [["", "a"], ["d d", "模型"]])


def test_bytes_that_are_no_text_survive() -> None:
    y = computed("Identity(x)", "string", np.array([b"\xff", b"ok"]))
    assert y.tolist() == computed("Identity(x)", "string", y).tolist() == ["\udcff", "ok"]


def test_defaults_and_sequences() -> None:
    assert evaluate(b"graph g(x: i64[] = 3) -> (y) { y = Neg(x); }") == {"y": -3}
    text = b"graph g(s: sequence(i64[1])) -> (y) { y = SequenceInsert(s, SequenceAt(s, 0)); }"
    assert evaluate(text, {"s[0]": [5], "s[1]": [6]}) == {"y[0]": 5, "y[1]": 6, "y[2]": 5}


@pytest.mark.parametrize(
    ("inputs", "kind", "cause"),
    [
        ({}, "argument", "input `x` is missing"),
        ({"z": [0]}, "argument", "no input `z`"),
        ({"x": np.int32([0])}, "argument", "input `x` must be i64[n], not i32[1]"),
        ({"x": [[0]]}, "argument", "must be i64[n], not i64[1, 1]"),
        ({"x": np.array([0], "datetime64[s]")}, "unsupported", "`x` is an array of datetime64[s]"),
        ({"x": [7]}, "evaluation", "7"),
    ],
)
def test_bad_inputs_are_named(inputs: dict[str, Any], kind: str, cause: str) -> None:
    with pytest.raises(Error, match=re.escape(cause)) as raised:
        evaluate(b"graph g(x: i64[n]) -> (y) { y = Gather(x, x); }", inputs)
    assert raised.value.kind == kind


def test_misuse_is_a_type_error() -> None:
    with pytest.raises(TypeError, match="`inputs` must be a mapping by name, not ndarray"):
        evaluate("model.onnx", np.ones((1, 32), np.float32))
    for function in (evaluate, inspect, plan):
        with pytest.raises(TypeError, match=rf"{function.__name__}\(\) got an unexpected keyword argument 'exact'"):
            function("model.onnx", exact=True)


def test_a_packed_output_is_refused() -> None:
    with pytest.raises(Error, match="i4 cannot be made an array") as raised:
        evaluate(b"graph g() -> (w) { const w: i4[2] = [1, 2]; }")
    assert raised.value.kind == "unsupported"


def test_a_plan_is_the_commands() -> None:
    planned, options = plan("model.onnx", target="vpu", dims={"n": 2}), ["plan", "model.onnx", "--target", "vpu", "--dim", "n=2"]
    assert planned == json.loads(rewrite(*options, "--json").stdout) == pickle.loads(pickle.dumps(planned))
    assert f"{planned}\n" == rewrite(*options, "-o", "arena.svg").stdout
    assert planned.to_svg() == planned._repr_svg_() == Path("arena.svg").read_text(encoding="utf-8")
    assert plan("model.onnx", dims={"n": 2}, keep="flipped")["peak_live_bytes"] == 2 * 2 * 32 * 4
    with pytest.raises(Error, match="`x`"):
        plan("model.onnx")


def test_an_inspection_is_the_commands() -> None:
    inspection, options = inspect("model.onnx", target="cpu", keep="product"), ["model.onnx", "--target=cpu", "--keep=product"]
    assert inspection == json.loads(rewrite("inspect", *options, "--json").stdout)
    assert f"{inspection}\n" == rewrite("inspect", *options).stdout
    assert (inspection["operators"], inspection["weights"]["bytes"]) == (4, 32 * 16 * 4)
