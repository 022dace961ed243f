"""Changing a model's interface, and verifying and showing a result."""

from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import rewrite

from tensor_rewrite import Error, RuleSet, evaluate, inspect, optimize

WRONG = RuleSet(text="rule bad: Relu(Abs(x)) => Relu(x);")
ABSOLUTE = b"graph g(x: f32[2]) -> (y) { y = Relu(Abs(x)); }"


def test_values_become_constants_of_the_inputs_types() -> None:
    text = b"graph g(x: f32[2, 2], w: f32[2, 2], k: f32[2], flag: bool[]) -> (y) { y = Where(flag, Add(Mul(x, w), k), x); }"
    weights = np.array([[1, 2], [3, 4]], ">i2").T
    result = optimize(text, values={"w": weights, "k": [10, 20.5], "flag": True})
    weights[:] = 0
    assert [port["name"] for port in inspect(result)["inputs"]] == ["x"]
    assert evaluate(result, {"x": np.ones((2, 2), np.float32)})["y"].tolist() == [[11, 23.5], [12, 24.5]]
    assert result.verify().outputs == 1


def test_freezing_folds_a_default() -> None:
    text = b"graph g(x: f32[2], scale: f32[] = 1.0) -> (y) { y = Relu(Mul(x, scale)); }"
    assert optimize(text).report["after"]["by_operator"] == {"Mul": 1, "Relu": 1}
    assert optimize(text, freeze=True).report["after"]["by_operator"] == {"Relu": 1}


def test_samples_keep_what_would_overflow_in_f32(model: onnx.ModelProto) -> None:
    large = {"x": np.full((1, 32), 1e6, np.float32)}
    assert not np.isfinite(evaluate(optimize(model, dtype="f16"), large)["y"]).any()
    result = optimize(model, dtype="f16", samples=large)
    np.testing.assert_allclose(evaluate(result, large)["y"], evaluate(model, large)["y"], rtol=2e-2)
    assert result.verify().error < 1e-2


def test_a_result_is_a_model_and_brings_its_rules() -> None:
    rules = RuleSet(text="op my.Twice(x) = Add(x, x); rule twice: Add(x, x) => my.Twice(x); target t { only my.Twice; }")
    result = optimize(b"graph g(x: i32[n]) -> (y) { y = Add(x, x); }", rules, "t")
    assert evaluate(result, {"x": np.int32([1, 2])})["y"].tolist() == [2, 4]
    again = inspect(optimize(result, dims={"n": 3}))
    assert (again["target"], list(again["by_operator"]), again["outputs"][0]["type"]) == ("t", ["my.Twice"], "i32[3]")


def test_a_verification_is_the_commands() -> None:
    result = optimize("model.onnx")
    assert rewrite("model.onnx", "--verify").stderr.endswith(f"\n{result.verify()}\n")
    result.save("model.onnx")
    verification = result.verify()
    assert (verification.outputs, verification.omissions) == (1, [])
    assert 0 < verification.error < 1e-5


def test_a_wrong_result_names_its_rule_unless_the_inputs_hide_it() -> None:
    result = optimize(ABSOLUTE, WRONG)
    for inputs in (None, {"x": np.float32([1, -2])}):
        with pytest.raises(Error) as raised:
            result.verify(inputs)
        assert (raised.value.kind, raised.value.help) == ("mismatch", "the rule responsible is `bad` (<text>:1:1)")
    assert str(result.verify({"x": np.float32([1, 2])})) == "verified: the output is unchanged"
    with pytest.raises(Error, match="`x` is missing") as raised:
        result.verify({})
    assert raised.value.kind == "argument"


def test_what_was_not_compared_is_said() -> None:
    result = optimize(b"graph g(x: f32[1]) -> (y, z) { y = Neg(x); z = Log(x); }")
    verification = result.verify({"x": np.float32([-1])})
    assert (verification.outputs, verification.omissions) == (1, ["not compared: output `z`, which had no finite element"])
    assert str(verification).splitlines() == ["verified: 1 output is unchanged", *verification.omissions]


class Page(HTMLParser):
    def __init__(self, source: str) -> None:
        super().__init__()
        self.tags: list[tuple[str, dict[str, str | None]]] = []
        self.text = ""
        self.feed(source)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data: str) -> None:
        self.text += data


def test_the_page_is_the_commands() -> None:
    rewrite("model.onnx", "--report", "report.html")
    result = optimize("model.onnx")
    assert result.to_html() == Path("report.html").read_text(encoding="utf-8")
    assert repr(result) == "<Result of 'model.onnx': operators 5 -> 2>"


def test_a_notebook_shows_the_changes_and_names_stay_text(model: onnx.ModelProto) -> None:
    model.graph.node[0].name = '"><u>node'
    model.graph.node[0].output[0] = model.graph.node[1].input[0] = "<u>&amp;"
    model.graph.node[2].output[0] = model.graph.node[3].input[0] = "'<u>value"
    onnx.save(model, "a&amp;b.onnx")
    text = "/// </iframe><u>\nrule own: Transpose(Relu(Transpose(x))) => Relu(x);"
    result = optimize("a&amp;b.onnx", RuleSet(text=text))
    outer = Page(result._repr_html_())
    [(tag, attributes)] = outer.tags
    assert (tag, outer.text, attributes["sandbox"], attributes["srcdoc"]) == ("iframe", "", None, result.to_html())
    inner = Page(result.to_html())
    assert {"svg", "u"} & {tag for tag, _ in inner.tags} == {"svg"}
    for shown in ("own: 1 change", "a&amp;b.onnx", '"><u>node', "'<u>value", "</iframe><u>"):
        assert shown in inner.text
