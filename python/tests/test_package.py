"""Tests of the installed wheel."""

import importlib.metadata
import json
import pickle
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from command import rewrite
from onnx.reference import ReferenceEvaluator

import tensor_rewrite
from tensor_rewrite import Error, RuleSet, optimize

OWN_RULES = "op my.Flip(x) = Transpose(x, perm = [1, 0]);\nrule cross: Relu(Transpose(x, ..t)) => Transpose(Relu(x), ..t);"


def operators(result: tensor_rewrite.Result) -> list[str]:
    return [node.op_type for node in result.to_onnx().graph.node]


def test_the_result_is_valid_and_computes_the_same(model: onnx.ModelProto) -> None:
    given = model.SerializeToString()
    result = optimize(model)
    assert operators(result) == ["Relu", "MatMul"]
    assert model.SerializeToString() == given
    onnx.checker.check_model(result.to_onnx(), full_check=True)
    inputs = {"x": np.random.default_rng(1).standard_normal((3, 32), np.float32)}
    before, after = (ReferenceEvaluator(each).run(None, inputs) for each in (model, result.to_onnx()))
    np.testing.assert_allclose(after, before, atol=1e-4)


def test_every_form_of_a_model_gives_the_same_bytes(model: onnx.ModelProto) -> None:
    data = model.SerializeToString()
    shutil.copy("model.onnx", "modèle 模型.ONNX")
    expected = optimize("model.onnx").to_bytes()
    for form in (Path("model.onnx"), "modèle 模型.ONNX", data, bytearray(data), memoryview(data), model):
        assert optimize(form).to_bytes() == expected


def test_graph_text_is_a_model() -> None:
    text = b"\xef\xbb\xbfgraph g(x: f32[2]) -> (y) {\r\n y = Relu(Relu(x));\r\n}"
    Path("g.graph").write_bytes(text)
    assert operators(optimize(text)) == operators(optimize("g.graph")) == ["Relu"]


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ({}, ""),
        ({"rules": "std.transpose"}, "--rules std.transpose"),
        ({"rules": Path("my.rules")}, "--rules my.rules"),
        ({"rules": ["std.matmul", Path("my.rules")]}, "--rules std.matmul --rules my.rules"),
        ({"target": "vpu"}, "--target vpu"),
        ({"skip": "std.transpose"}, "--skip std.transpose"),
        ({"skip": ["std.transpose", "std.matmul"]}, "--skip std.transpose,std.matmul"),
        ({"exact": True}, "--exact"),
        ({"opset": 21}, "--opset 21"),
        ({"dims": {"n": 4}}, "--dim n=4"),
        ({"input_shapes": {"x": (4, 32)}}, "--input-shape x=4,32"),
        ({"input_shapes": {"x": np.array([4, 32])}}, "--input-shape x=4,32"),
        ({"explain": "matmul_bias"}, "--explain matmul_bias"),
        ({"opset": 12}, "--opset 12"),
        ({"effort": 2}, "--effort 2"),
        ({"dtype": "f16"}, "--dtype f16"),
        ({"dtype": "FP16"}, "--dtype f16"),
        ({"dtype": np.float16}, "--dtype f16"),
        ({"keep": "back"}, "--keep back"),
        ({"keep": ["y", "active"]}, "--keep y --keep active"),
        ({"start_from": "active"}, "--from active"),
        ({"dims": {"n": 2}, "values": {"x": 0.5}}, "--dim n=2 --value x=0.5"),
    ],
)
def test_arguments_are_the_commands_options(arguments: dict[str, Any], options: str) -> None:
    Path("my.rules").write_text(OWN_RULES)
    result = optimize("model.onnx", **arguments)
    result.save("api.onnx")
    done = rewrite("model.onnx", "-o", "command.onnx", "--report", "report.json", *options.split())
    assert Path("api.onnx").read_bytes() == Path("command.onnx").read_bytes() == result.to_bytes()
    assert result.report == json.loads(Path("report.json").read_bytes())
    assert done.stderr.endswith(result.summary + "\n")
    assert result.text == rewrite("model.onnx", *options.split()).stdout


def test_a_model_with_a_data_file_can_replace_itself(model: onnx.ModelProto) -> None:
    expected = optimize(model).to_onnx().graph.initializer[0].raw_data
    onnx.save(model, "split.onnx", save_as_external_data=True, location="split.onnx.data")
    with pytest.raises(Error, match="path"):
        optimize(onnx.load("split.onnx", load_external_data=False))
    result = optimize("split.onnx", skip="std.matmul")
    before = result.to_bytes()
    result.save("split.onnx")
    assert result.to_bytes() == before
    assert optimize("split.onnx").to_onnx().graph.initializer[0].raw_data == expected


def test_an_error_carries_the_commands_diagnostic() -> None:
    Path("bad.rules").write_text("\nrule twice: Relu(Rleu(x)) => Relu(x);")
    with pytest.raises(Error) as raised:
        optimize("model.onnx", "bad.rules")
    done = rewrite("model.onnx", "--rules", "bad.rules")
    # Pickled, as a pool of processes would.
    for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert (done.returncode, done.stderr) == (2, f"{error}\n")
        assert (error.kind, error.message) == ("rules", "unknown operator `Rleu`")
        assert error.position == ("bad.rules", 2, 18)
        assert error.help == "did you mean `Relu`?"


@pytest.mark.parametrize(
    ("arguments", "kind", "cause"),
    [
        ({"model": "absent.onnx"}, Error, "absent.onnx"),
        ({"model": b""}, Error, "empty"),
        ({"model": b"\x08\x0a\x3a\x7f"}, Error, "<bytes>"),
        ({"model": b"PK\x03\x04"}, Error, "PyTorch checkpoint"),
        ({"model": onnx.ModelProto()}, Error, "empty"),
        ({"model": onnx.GraphProto(name="g")}, TypeError, "not GraphProto"),
        ({"model": 3}, TypeError, "not int"),
        ({"rules": "absent.rules"}, Error, "absent.rules"),
        ({"rules": "rule once: Abs(Abs(x)) => Abs(x);"}, Error, "rule once"),
        ({"target": "vpo"}, Error, "did you mean `vpu`"),
        ({"skip": "nothing_at_all"}, Error, "nothing_at_all"),
        ({"opset": 9}, Error, "opset"),
        ({"effort": 0}, Error, "effort must be from 1 to 1000"),
        ({"effort": "high"}, TypeError, "effort"),
        ({"dims": {"batch": 1}}, Error, "batch"),
        ({"dims": {"n": -1}}, Error, "`n` cannot be -1"),
        ({"input_shapes": {"x": [-1, 32]}}, Error, "`x` cannot be -1"),
        ({"input_shapes": {"x": [32]}}, Error, "`x`"),
        ({"dims": [1]}, TypeError, "`dims` must be a mapping"),
        ({"dtype": "half-ish"}, Error, "no element type is named `half-ish`"),
        ({"dtype": np.int8}, Error, "not to i8"),
        ({"dtype": "f16", "exact": True}, Error, "cannot be exact"),
        ({"samples": {"x": np.ones((1, 32), np.float32)}}, Error, "only a conversion to f16"),
        ({"keep": "prodcut"}, Error, "did you mean `product`"),
        ({"start_from": [3]}, TypeError, "start_from"),
        ({"values": {"z": 1}}, Error, "no input named `z`"),
        ({"values": {"x": None}}, TypeError, "`x` must be an array"),
        ({"cost": 3}, TypeError, "`cost` must be a function"),
    ],
)
def test_bad_input_is_named(arguments: dict[str, Any], kind: type[Exception], cause: str) -> None:
    with pytest.raises(kind, match=re.escape(cause)):
        optimize(**{"model": "model.onnx", **arguments})


@pytest.mark.parametrize(
    ("arguments", "kind"),
    [
        ({"model": "absent.onnx"}, "io"),
        ({"model": b"graph"}, "model"),
        ({"target": "vpo"}, "argument"),
        ({"dims": {"n": -1}}, "argument"),
        ({"rules": RuleSet(text="target t { only Relu; }"), "target": "t"}, "unsupported"),
    ],
)
def test_an_error_has_a_kind(arguments: dict[str, Any], kind: str) -> None:
    with pytest.raises(Error) as raised:
        optimize(**{"model": "model.onnx", **arguments})
    assert raised.value.kind == kind


def test_a_failed_save_is_an_error() -> None:
    result = optimize("model.onnx")
    for path, cause in {"out.pb": "must end in .onnx", "absent/out.onnx": "absent"}.items():
        with pytest.raises(Error, match=cause):
            result.save(path)


def test_nothing_is_printed(capfd: pytest.CaptureFixture[str]) -> None:
    optimize("model.onnx", explain="matmul_bias").save("out.onnx")
    assert capfd.readouterr() == ("", "")


def test_other_threads_run_meanwhile() -> None:
    chain = "".join(f"v{i + 1} = Transpose(Relu(v{i}));" for i in range(300))
    text, rules = f"graph g(v0: f32[2, 3]) -> (v300) {{ {chain} }}".encode(), RuleSet("std")
    results: list[tensor_rewrite.Result] = []
    worker = threading.Thread(target=lambda: results.append(optimize(text, rules)))
    interval = sys.getswitchinterval()
    # Now a thread keeps the GIL until it lets go, so `start` returns before the end only if `optimize` does that.
    sys.setswitchinterval(1000)
    try:
        worker.start()
        was_running = not results
    finally:
        sys.setswitchinterval(interval)
    worker.join()
    assert was_running
    assert operators(results[0]) == ["Relu"]


def test_the_command_reads_standard_input_and_runs_as_a_module(model: onnx.ModelProto) -> None:
    command = [sys.executable, "-m", "tensor_rewrite", "-", "--quiet"]
    done = subprocess.run(command, input=model.SerializeToString(), capture_output=True, check=True)
    assert (done.stdout.decode(), done.stderr) == (optimize(model).text, b"")


def test_there_is_one_version() -> None:
    version = importlib.metadata.version("tensor-rewrite")
    assert (tensor_rewrite.__version__, rewrite("--version").stdout) == (version, f"rewrite {version}\n")


def test_the_manuals_examples_run() -> None:
    page = (Path(__file__).parents[2] / "docs/python.md").read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert examples
    for example in examples:
        subprocess.run([sys.executable, "-c", example], check=True)


def test_a_partial_result_lists_what_the_target_lacks(tmp_path: Path) -> None:
    (tmp_path / "g.graph").write_text("graph g(x: f32[4]) -> (y) { y = Sin(Relu(x)); }")
    (tmp_path / "t.rules").write_text("target t { only Relu; }")
    options = {"rules": [tmp_path / "t.rules"], "target": "t"}
    with pytest.raises(tensor_rewrite.Error, match="lacks 1 node"):
        tensor_rewrite.optimize(tmp_path / "g.graph", **options)
    report = tensor_rewrite.optimize(tmp_path / "g.graph", partial=True, **options).report
    assert [(node["name"], node["op"]) for node in report["unsupported"]] == [("y", "Sin")]


def test_a_line_that_does_nothing_is_a_warning() -> None:
    with pytest.warns(UserWarning, match="`only` lists all"):
        tensor_rewrite.RuleSet(text="target t { has Add; }")


def test_only_arrays_need_numpy_and_only_parsed_models_onnx() -> None:
    program = """
import sys
sys.modules.update(numpy=None, onnx=None, typing_extensions=None)
from tensor_rewrite import inspect, optimize
result = optimize("model.onnx", dtype="f16", cost=lambda node, usual: usual)
print(result.verify().outputs, inspect(result)["outputs"][0]["type"])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, encoding="utf-8", check=False)
    assert (done.stdout, done.stderr) == ("1 f32[n, 16]\n", "")


def test_rules_and_targets_are_listed() -> None:
    text = "/// Halves.\napprox(1e-3) rule half: Div(x, 2) => Mul(x, 0.5);\n/// Mine.\ntarget mine { only Mul; }"
    rules = RuleSet("std.transpose", text=text)
    [half] = [rule for rule in rules.list_rules() if not rule.is_built_in]
    assert (half.name, half.documentation, half.text) == ("half", "Halves.", text.splitlines()[1])
    assert (half.position, half.is_approx, half.tolerance, half.is_always) == (("<text>", 2, 1), True, 1e-3, False)
    assert {rule.name: rule.position.file for rule in rules.list_rules()}["transpose_fuse"] == "std.transpose"
    first, *_, last = rules.list_targets()
    assert (first.is_built_in, last.name, last.documentation, last.position.line) == (True, "mine", "Mine.", 4)
