"""`check`, and snapshot tests."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from command import rewrite

from tensor_rewrite import Error, RuleSet, SnapshotCase, check, evaluate, optimize, snapshot_cases

RULES = "rule good: Neg(Neg(x)) => x;\nrule bad: Relu(Abs(x)) => Relu(x);"
NPU = Path(__file__).parents[2] / "examples/npu"


def case_of(call: str) -> SnapshotCase:
    Path("cases").mkdir(exist_ok=True)
    Path("cases/one.graph").write_text(f"graph g(x: f32[n]) -> (y) {{ y = {call}; }}")
    [case] = snapshot_cases("cases")
    return case


def test_findings_are_the_commands_and_a_counterexample_runs() -> None:
    Path("my.rules").write_text(RULES)
    findings = check("my.rules", instances=20, seed=3)
    assert f"{findings}\n" == rewrite("check", "my.rules", "--instances", "20", "--seed", "3").stdout
    bad, good = findings.rules
    assert (bad.rule, bad.verdict, bad.position, bool(bad)) == ("bad", "wrong", ("my.rules", 2, 1), False)
    assert (good.verdict, good.counterexample, str(good)) == ("ok", None, f"ok       good ({good.instances} instances)")
    assert not findings and not findings.passed
    left, right = evaluate(bad.counterexample.encode()).values()
    assert (left > right).any()


def test_a_rule_is_verified_exhaustively() -> None:
    rules = RuleSet(text="rule fuse: Transpose(Transpose(x, perm = p), perm = q) => Transpose(x, perm = p[q]);" + RULES)
    findings = check(rules, only="fuse", instances=0, exhaustive=True, budget=100)
    assert findings
    assert [(own.verdict, own.detail.split(",")[0]) for own in findings.rules] == [("verified", "bit for bit")]


def test_paths_say_what_is_checked_and_a_set_has_its_own_checked() -> None:
    Path("my.rules").write_text(RULES)
    for rules, files in [
        (["std.cast", Path("my.rules")], {"std.cast", "my.rules"}),
        (RuleSet("std.cast", "my.rules"), {"my.rules"}),
    ]:
        findings = check(rules, instances=0, exhaustive=True, budget=1)
        assert {own.position.file for own in findings.rules} == files


def test_rules_are_checked_on_models_with_their_inputs() -> None:
    rules = RuleSet(text="rule rare: Relu(Abs(x)) => Relu(x) where shape(x) == [2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1];")
    model = b"graph g(x: f32[2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]) -> (y) { y = Relu(Abs(x)); }"
    ones = np.ones([2] + [1] * 10, np.float32)
    options = {"instances": 0, "exhaustive": True, "budget": 1}
    assert check(rules, **options).rules[0].verdict == "untested"
    assert check(rules, on=model, inputs={"x": ones}, **options).rules[0].verdict == "ok"
    assert (
        check(rules, on=[model, optimize(model, [])], inputs=[{"x": ones}, {"x": -ones}], **options).rules[0].verdict == "wrong"
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"only": "god"}, "did you mean `good`"),
        ({"instances": -1}, "`instances` cannot be -1"),
        ({"seed": -1}, "`seed` cannot be -1"),
        ({"budget": 0}, "at least 1"),
        ({"inputs": {"x": 1}}, "more `inputs` than models"),
    ],
)
def test_bad_options_are_named(arguments: dict[str, Any], cause: str) -> None:
    with pytest.raises(Error, match=re.escape(cause)) as raised:
        check(RuleSet(text=RULES), **arguments)
    assert raised.value.kind == "argument"


@pytest.mark.parametrize("case", snapshot_cases(NPU / "tests"), ids=str)
def test_the_examples_snapshots_match(case: SnapshotCase) -> None:
    case.assert_matches(NPU / "npu.rules")
    assert case.snapshot.read_text(encoding="utf-8") == optimize(case.path, NPU / "npu.rules").text


def test_the_manuals_suite_fails_with_a_difference_until_it_is_updated() -> None:
    page = (NPU.parents[1] / "docs/python.md").read_text(encoding="utf-8")
    [suite] = re.findall(r"```py\n(.*?)```", page, re.DOTALL)
    Path("test_pack.py").write_text(suite)
    snapshot = shutil.copytree(NPU, Path("examples/npu")) / "tests/residual.snap"
    expected = snapshot.read_text()
    snapshot.write_text(expected + "stale\n")

    def run(**variables: str) -> str:
        command = [sys.executable, "-m", "pytest", "test_pack.py"]
        return subprocess.run(command, env=os.environ | variables, capture_output=True, encoding="utf-8", check=False).stdout

    assert re.search(r"E +-stale.*FAILED test_pack.py::test_snapshot\[residual].*1 failed, 3 passed", run(), re.DOTALL)
    assert "4 passed" in run(UPDATE="1")
    assert snapshot.read_text() == expected


def test_a_snapshot_is_new_then_written_then_changed(monkeypatch: pytest.MonkeyPatch) -> None:
    case, rules = case_of("Sin(Neg(Neg(x)))"), RuleSet(text=RULES)
    assert (case.name, case.snapshot) == ("one", Path("cases/one.snap").absolute())
    monkeypatch.chdir("cases")
    with pytest.raises(AssertionError, match="one.snap does not exist"):
        case.assert_matches(rules)
    assert not case.snapshot.exists()
    case.assert_matches(rules, update=True)
    assert "y: f32[n] = Sin(x);" in case.snapshot.read_text()
    case.assert_matches(rules)
    with pytest.raises(AssertionError, match="one.snap differs from the result") as raised:
        case.assert_matches(rules, dims={"n": 2})
    assert {"-    y: f32[n] = Sin(x);", "+    y: f32[2] = Sin(x);"} < set(str(raised.value).splitlines())


def test_a_wrong_result_is_never_written() -> None:
    case = case_of("Relu(Abs(x))")
    with pytest.raises(AssertionError, match="the rule responsible is `bad`"):
        case.assert_matches(RuleSet(text=RULES), update=True)
    assert not case.snapshot.exists()


@pytest.mark.filterwarnings("error")
def test_a_refusal_is_an_error_until_it_is_recorded() -> None:
    case, rules = case_of("Sin(x)"), RuleSet(text="target t { only Relu; }")
    with pytest.raises(Error, match="lacks 1 node"):
        case.assert_matches(rules, "t", update=True)
    case.assert_matches(rules, "t", record_refusal=True)
    assert case.snapshot.read_text().startswith("error: the target `t` lacks")
    case.assert_matches(rules, "t")


def test_a_case_that_cannot_be_verified_warns() -> None:
    rules = RuleSet(text="extern op acme.Secret(x) -> (dtype(x), shape(x));")
    with pytest.warns(UserWarning, match="one: cannot verify"):
        case_of("acme.Secret(x)").assert_matches(rules, update=True)


def test_a_folder_without_cases_is_no_suite() -> None:
    Path("empty").mkdir()
    for folder, cause in {"empty": "holds no .graph files", "absent": "cannot list"}.items():
        with pytest.raises(Error, match=cause):
            snapshot_cases(folder)
