"""Ctrl-C and forks. Each test has a process of its own, so that one which fails cannot hang the others."""

import os
import subprocess
import sys

import pytest

START = """
import signal, threading
import numpy
from pathlib import Path
from tensor_rewrite import RuleSet, check, evaluate, optimize, snapshot_cases

rules = RuleSet(text="rule good: Neg(Neg(x)) => x;")
endless = b'''graph g(x: f32[1]) -> (y) {
    y = Loop(_, true, Exp(x), body = graph(i: i64[], c: bool[], v: f32[1]) -> (c, w) { w = Sin(v); });
}'''
inputs = {"x": numpy.float32([1])}
"""


def printed(program: str) -> str:
    done = subprocess.run(
        [sys.executable, "-c", START + program], capture_output=True, encoding="utf-8", check=False, timeout=300
    )
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    "call",
    [
        "optimize(endless, rules, dtype='f16', samples=inputs)",
        "optimize(endless, rules, cost=lambda node, usual: next(x for x in iter(int, 1) if x))",
        "result.verify(inputs)",
        "evaluate(result, inputs)",
        "check(rules, instances=2**31)",
        "case.assert_matches(rules, update=True)",
    ],
)
def test_ctrl_c_stops_a_run_that_would_not_end(call: str) -> None:
    program = f"""
Path("endless.graph").write_bytes(endless)
numpy.savez("endless.npz", **inputs)
result, case = optimize(endless, rules), snapshot_cases(".")[0]
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    {call}
except KeyboardInterrupt:
    print("stopped", case.snapshot.exists(), optimize("model.onnx").report["after"]["operators"])
"""
    assert printed(program) == "stopped False 2\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
def test_a_forked_process_can_check() -> None:
    program = """
import multiprocessing
both = RuleSet(text="rule a: Neg(Neg(x)) => x; rule b: Abs(Abs(x)) => Abs(x);")
def passed(seed):
    return check(both, instances=5, seed=seed).passed
print(passed(0), flush=True)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map(passed, [1]))
"""
    assert printed(program) == "True\n[True]\n"
