"""Cost functions."""

import gc
import math
import threading
import weakref
from pathlib import Path

import pytest

from tensor_rewrite import Error, Node, RuleSet, Value, inspect, optimize, snapshot_cases

RULES = RuleSet(text="rule twice: Add(x, x) <=> Mul(x, 2);")
DOUBLE = b"graph g(x: f32[8]) -> (y) { y = Mul(x, 2); }"


@pytest.mark.parametrize(("dear", "chosen"), [("Mul", "Add"), ("Add", "Mul")])
def test_the_cost_decides(dear: str, chosen: str) -> None:
    result = optimize(DOUBLE, RULES, cost=lambda node, usual: math.inf if node.op == dear else 7)
    assert list(inspect(result)["by_operator"]) == [chosen]
    assert result.verify().error == 0


def test_a_node_is_shown_whole_on_the_calling_thread() -> None:
    text = b"""graph g(x: f32[1, 1, 4], n: i64[1]) -> (y, z) {
        const w: f32[1, 1, 2] = [3, 5];
        y = Clip(Conv(x, w, strides = [2]), _, 6);
        z = LeakyRelu(ConstantOfShape(n, value = [1.5]), alpha = 0.25);
    }"""
    nodes: dict[str, Node] = {}
    threads: set[int] = set()

    def cost(node: Node, usual: float) -> float:
        nodes[node.op] = node
        threads.add(threading.get_ident())
        return usual

    assert optimize(text, [], cost=cost).report == optimize(text, []).report
    assert threads == {threading.get_ident()}
    conv = nodes["Conv"]
    assert (conv.operands, conv.results) == ((Value("f32", (1, 1, 4)), Value("f32", (1, 1, 2))), (Value("f32", (1, 1, 2)),))
    assert (conv.operands[0].constant(), conv.operands[1].constant().tolist()) == (None, [[[3, 5]]])
    assert (conv.attributes["strides"], conv.attributes["pads"], conv.attributes["group"]) == ([2], [0, 0], 1)
    assert nodes["Clip"].operands[2].constant() == 6
    assert nodes["LeakyRelu"].attributes == {"alpha": 0.25}
    assert nodes["ConstantOfShape"].attributes["value"].tolist() == [1.5]


def test_an_exception_ends_the_run_and_propagates() -> None:
    calls: list[str] = []
    failure = LookupError("no price")

    def cost(node: Node, usual: float) -> float:
        calls.append(node.op)
        raise failure

    with pytest.raises(LookupError) as raised:
        optimize("model.onnx", cost=cost)
    assert (raised.value, len(calls), raised.traceback[-1].name) == (failure, 1, "cost")

    [case] = snapshot_cases(".")
    with pytest.raises(LookupError):
        case.assert_matches(cost=cost, update=True)
    assert not Path("model.snap").exists()


@pytest.mark.parametrize(
    ("answer", "kind", "cause"), [(None, TypeError, "NoneType"), ("1", TypeError, "str"), (math.nan, Error, "NaN")]
)
def test_a_cost_must_be_a_number(answer: object, kind: type[Exception], cause: str) -> None:
    with pytest.raises(kind, match=f"the cost of Mul .* {cause}"):
        optimize(DOUBLE, [], cost=lambda node, usual: answer)


def test_a_cost_function_may_optimize() -> None:
    inner = optimize(DOUBLE, []).report["after"]["cost"]
    outer = optimize(DOUBLE, [], cost=lambda node, usual: usual + optimize(DOUBLE, []).report["after"]["cost"])
    assert outer.report["after"]["cost"] == 2 * inner


def test_an_object_that_holds_its_result_is_collected() -> None:
    class Engine:
        def __init__(self) -> None:
            self.result = optimize(DOUBLE, RULES, cost=self.cost)

        def cost(self, node: Node, usual: float) -> float:
            return usual

    engine = weakref.ref(Engine())
    gc.collect()
    assert engine() is None
