#!/usr/bin/env python3
"""Time `rewrite` on input past each stated limit, on explosive rules, and on graphs of awkward shapes.

usage: rough.py REWRITE [NAME...]
Each run has 4 GB of address space. Exits 1 unless each refusal names its limit within a second, and each other case is
optimized within ten. Seconds are those of the processor.
"""

import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

SIZE = 50_000
CAP_BYTES = 4_000_000_000


@dataclass
class Case:
    name: str
    graph: str = "graph g(x: f32[2]) -> (y) { y = Neg(x); }"
    rules: str = "use std;"
    refusal: str = ""  # a part of the message
    files: dict[str, str] = field(default_factory=dict)


def lines(line: Callable[[int], str], count: int = SIZE, between: str = "\n") -> str:
    return between.join(map(line, range(count)))


def chain(call: str, count: int = SIZE, inputs: str = "v0: f32[2, 4, 6]", start: str = "") -> str:
    """`call` again and again, with `$` for its last result and `#` for its position."""
    body = lines(lambda i: f"v{i + 1} = {call};".replace("$", f"v{i}").replace("#", str(i)), count)
    return f"graph g({inputs}) -> (v{count}) {{\n{start}\n{body}\n}}"


def fan(call: str, count: int = SIZE, inputs: str = "x: f32[2, 4]") -> str:
    """`call` side by side, each an output."""
    body = lines(lambda i: f"v{i} = {call};".replace("#", str(i)), count)
    return f"graph g({inputs}) -> ({lines(lambda i: f'v{i}', count, ', ')}) {{\n{body}\n}}"


def nest(outer: str, inner: str, depth: int) -> str:
    before, after = outer.split("$")
    return before * depth + inner + after * depth


def functions(body: str, count: int) -> str:
    """Functions that each call the next, which `$` names."""
    bodies = lines(lambda i: f"function f.F{i}(x) -> (y) {{ y = {body.replace('$', f'f.F{i + 1}')}; }}", count)
    return f"graph g(x: f32[2]) -> (y) {{ y = f.F0(x); }}\n{bodies}\nfunction f.F{count}(x) -> (y) {{ y = Neg(Neg(x)); }}"


def limits() -> Iterator[Case]:
    def graph(body: str) -> str:
        return f"graph g(x: f32[2], c: bool) -> (y) {{ {body} }}"

    def condition(text: str) -> str:
        return f"rule r: Neg(x) => x where {text};"

    yield Case("rank", graph(f"y: f32[{'1, ' * SIZE}] = a.B(x);"), refusal="over the limit of 64")
    yield Case("subgraphs", graph(nest("y = a.If(g = graph() -> (y) { $ });", "y = Neg(x);", 31)), refusal="more than 30")
    yield Case("brackets", graph(f"y = {nest('Neg($)', 'x', SIZE)};"), refusal="more than 200")
    yield Case("filled", graph("const y: f32[100000, 100000] = 0;"), refusal="256 MiB")
    yield Case("filled-in-all", chain("Add($, tensor(f32[10000000], #))", 1000, "v0: f32[1]"), refusal="256 MiB")
    yield Case("rule-brackets", rules=f"rule r: {nest('Neg($)', 'x', SIZE)} => x;", refusal="more than 200")
    yield Case("rule-signs", rules=condition("1" + " + 1" * SIZE + " == 0"), refusal="more than 200")
    yield Case("rule-prefixes", rules=condition("not " * SIZE + "true"), refusal="more than 200")
    yield Case("rule-clauses", rules=condition("true, " * SIZE), refusal="2000")
    uses = {f"{i}.rules": f'use "{i + 1}.rules";' for i in range(100)}
    yield Case("use", rules='use "0.rules";', files=uses, refusal="more than 64")
    doubled = lines(lambda i: f"pattern P{i + 1}(x) = Sub(P{i}(x), P{i}(x));", 60)
    yield Case("pattern-doubling", rules=f"pattern P0(x) = Neg(x); {doubled} rule r: P60(x) => x;", refusal="2000")
    doubled = lines(lambda i: f"let g{i + 1}(x) = g{i}(g{i}(x));", 60)
    yield Case("function-doubling", rules=f"let g0(x) = x + x; {doubled} {condition('g60(1) == 0')}", refusal="2000")
    nested = lines(lambda i: f"op a.F{i + 1}(x) = Neg(a.F{i}(x));", 5000)
    yield Case("operator-chain", chain("a.F5000($)", 1), f"op a.F0(x) = Neg(x); {nested}", refusal="deep")
    doubled = lines(lambda i: f"op a.F{i + 1}(x) = a.F{i}(a.F{i}(x));", 40)
    yield Case("operator-doubling", chain("a.F40($)", 1), f"op a.F0(x) = Neg(x); {doubled}", refusal="2000")


def explosions() -> Iterator[Case]:
    algebra = """use std;
        approx rule associate: Add(Add(a, b), c) <=> Add(a, Add(b, c));
        rule commute: Add(a, b) => Add(b, a);
        approx rule distribute: Mul(a, Add(b, c)) <=> Add(Mul(a, b), Mul(a, c));"""
    terms = "x: f32[4], v0: f32[4]"
    yield Case("algebra", chain("Add($, Elu(x, alpha = #.5))", 1000, terms), algebra)
    yield Case("algebra-products", chain("Mul(x, Add($, Elu(x, alpha = #.5)))", 1000, terms), algebra)
    yield Case("own-result", chain("Sin($)", 2000), "use std; rule grow: Sin(x) => Neg(Sin(Neg(x)));")
    yield Case("own-result-new-constant", chain("Elu($)", 2000), "rule grow: Elu(x, alpha = a) => Elu(x, alpha = a + 1);")
    yield Case("own-result-wider", chain("Sum($, $)", 200), "rule grow: Sum(xs...) => Sum(xs..., xs..., xs..., xs...);")
    yield Case("own-result-deeper", chain("Sin($)", 200), "rule grow: Sin(x) => Squeeze(Sin(Unsqueeze(x, range(60))), range(60));")
    deep = nest("Add($, _)", "Cos(x)", 60)
    yield Case("either-order", chain("Add($, $)", 200), f"rule r: {deep} => x;")
    choices = lines(lambda i: f"some k{i} in range(60000), ", 4)
    yield Case("nested-choices", rules=f"rule r: Neg(x) => x where {choices} k0 + k1 + k2 + k3 < 0;")
    yield Case("nested-lists", rules=f"rule r: Neg(x) => x where len({nest('[$ for i in range(60000)]', '0', 4)}) == 0;")
    doubled = lines(lambda i: f"let a{i + 1} = [a{i}, a{i}], ", 60)
    yield Case("shared-lists", rules=f"rule r: Neg(x) => x where let a0 = 1, {doubled} a60 != a60;")
    doubled = lines(lambda i: f"let a{i + 1} = Max(a{i}, a{i}), ", 60)
    yield Case("shared-terms", rules=f"rule r: Neg(x) => a60 where let a0 = Mul(x, -1), {doubled} true;")
    yield Case("many-roots", fan("Elu(x, alpha = #.5)", 100), f"rule r: {'Elu(x, ..), ' * 8} => {'x, ' * 8} where rank(x) == 9;")
    yield Case("many-rules", rules=lines(lambda i: f"rule r{i}: Elu(x, alpha = {i}) => x;", 5000))
    yield Case("family-chain", rules=lines(lambda i: f"family F{i} = F{i + 1};", 500) + "family F500 = Abs; rule r: F0(x) => x;")
    yield Case("target-chain", rules=lines(lambda i: f"target t{i} extends t{i + 1} {{ }}", 2000) + "target t2000 { }")


def shapes() -> Iterator[Case]:
    for name, call in {
        "identities": "Identity($)",
        "negations": "Neg($)",
        "sums": "Add($, #.5)",
        "reshapes": "Reshape($, [-1, 2])",
        "concats": "Concat($, v0, axis = 0)",
        "pads": "Pad($, [0, 0, 1, 0, 0, 1])",
        "casts": "Cast($, to = f64)",
        "squares": "Mul($, $)",
        "unknown": "a.B($)",
        "rank-growth": "Unsqueeze($, [0])",
    }.items():
        yield Case(name, chain(call))
    yield Case("slices", chain("Slice($, [1], [100000])", inputs="v0: f32[100000]"))
    yield Case("shape-arithmetic", chain("Reshape(Sin($), Shape($))", SIZE // 3, "v0: f32[n, ?]"))
    yield Case("small-constants", chain("Sin($)", inputs="", start="const v0: f32[2] = 1;"))
    yield Case("large-constants", chain("Sin($)", inputs="", start="const v0: f32[2000] = 1;"))
    yield Case("huge-constants", chain("Neg(Abs($))", 300, "", "const v0: f32[2000000] = 1;"))
    yield Case("constant-doubling", chain("Concat($, $, axis = 0)", 40, "", "const v0: f32[2] = [1, 2];"))
    yield Case("rank-doubling", chain("Gather($, $)", 60, "v0: i64[1, 1]"))
    yield Case("generated", fan("ReduceSum(ConstantOfShape([#, 100000, 100000]))", 100))
    yield Case("generated-range", fan("Range(#, 1000000000000, 1)", 100))
    yield Case("like-constants", fan(f"Mul(x, [{'0.0, ' * 70} #.5])", SIZE // 5, "x: f32[71]"))
    yield Case("readers", fan("Elu(x, alpha = #.5)"))
    yield Case("equal-readers", fan("Sin(x)"))
    yield Case("sibling-products", fan("MatMul(x, tensor(f32[4, 2], #))"))
    yield Case("sibling-slices", fan("Gather(x, #)", inputs=f"x: f32[{SIZE}, 2]"))
    results = lines(lambda i: f"v{i}", between=", ")
    yield Case("results", f"graph g(x: f32[{SIZE}]) -> ({results}) {{ {results} = Split(x, num_outputs = {SIZE}); }}")
    inputs = lines(lambda i: f"v{i}: f32[n{i}]", between=", ")
    yield Case("inputs", f"graph g({inputs}) -> (y) {{ y = Concat({results}, axis = 0); }}")
    branch = "If({}, then_branch = graph() -> (t) {{ t = Sin($); }}, else_branch = graph() -> (t) {{ t = Cos($); }})"
    yield Case("branches", chain(branch.format("c"), SIZE // 5, "v0: f32[2], c: bool"))
    yield Case("known-branches", chain(branch.format("true"), SIZE // 5))
    loop = "y = Loop(n, c, x, body = graph(i: i64, c: bool, x: f32[?]) -> (c, z) { $ z = Concat(y, x, axis = 0); });"
    yield Case("nested-loops", f"graph g(x: f32[2], n: i64, c: bool) -> (y) {{ {nest(loop, 'y = Neg(x);', 30)} }}")
    yield Case("call-chain", functions("Sin($(x))", SIZE // 5))
    yield Case("call-doubling", functions("$($(x))", 60))


def seconds_used() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(rewrite: Path, case: Case) -> tuple[float, str]:
    """The seconds taken, and what went wrong if anything did."""
    allowed = 1 if case.refusal else 10
    with tempfile.TemporaryDirectory() as folder:
        for name, text in ({"in.graph": case.graph, "in.rules": case.rules} | case.files).items():
            Path(folder, name).write_text(text)
        start, caps = seconds_used(), ["prlimit", f"--as={CAP_BYTES}", f"--cpu={allowed}", "--core=0"]
        done = subprocess.run([*caps, rewrite, "in.graph", "--rules", "in.rules", "-o", "out.onnx"],
                              cwd=folder, capture_output=True, text=True, check=False)
    is_right = done.returncode == (2 if case.refusal else 0) and case.refusal in done.stderr
    return seconds_used() - start, "" if is_right else f"exit {done.returncode}: {' '.join(done.stderr.split())[:160]}"


def main(rewrite: str, names: list[str]) -> int:
    failed = 0
    for group in (limits, explosions, shapes):
        times = []
        for case in group():
            if not names or case.name in names or group.__name__ in names:
                seconds, fault = run(Path(rewrite).resolve(), case)
                times.append(seconds)
                failed += bool(fault)
                print(f"{case.name}: {seconds:.2f} s {fault}".strip(), flush=True)
        if times:
            print(f"{len(times)} {group.__name__}, the slowest {max(times):.2f} s\n")
    print(f"{failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]) if len(sys.argv) > 1 else __doc__)
