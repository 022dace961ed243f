#!/usr/bin/env python3
"""Compare `rewrite` with onnxsim and with the input in other engines: does it convert, is it right, and how fast is it?

Inputs are fixed to the sample's shapes, unless --dynamic (ncnn's converter then fixes them itself). Each file is converted
and run in a process of its own, in f32 on one thread. A ratio is ours over the faster correct one of the input and onnxsim.
CORPUS may also hold tiny models in ONNX text, NAME.onnxtxt, which get random inputs. A comment `# shapes: x=2,3 y=4` gives
their shapes, and any other dynamic extent is 3. Exits 1 if ours fails where the input or onnxsim works.
"""

import argparse
import ctypes
import faulthandler
import importlib.util
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

import judge
import optimizers
import oracle

LARGE = ["distilgpt2", "smollm2"]  # left out unless named
PEERS = ["input", "onnxsim"]
LIMIT_S = 120

Values = list[np.ndarray]
Run = Callable[[], Values]
Row = dict[str, float | str]  # for each file, its seconds or its fault
loaded: dict[str, Run] = {}  # in a child, its one model


def narrow(value: np.ndarray) -> np.ndarray:
    return value.astype(np.int32) if value.dtype == np.int64 else value


def load_openvino(path: Path, feeds: oracle.Feeds, outputs: list[str]) -> Run:
    # Importing openvino reports usage if it can import this.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    options = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    request = openvino.Core().compile_model(path, "CPU", options).create_infer_request()
    return lambda: list(request.infer(feeds).to_tuple())


def load_mnn(path: Path, feeds: oracle.Feeds, outputs: list[str]) -> Run:
    import _tools  # the converter itself: the `mnnconvert` command around it reports usage
    from MNN import expr, nn

    if not Path("model.mnn").exists():
        _tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", str(path), "--MNNModel", "model.mnn"])
    if not Path("model.mnn").exists():
        raise RuntimeError("not converted")
    runtime = nn.create_runtime_manager(({"backend": "CPU", "precision": "high", "numThread": 1},))  # `thread_num=1` gives four
    module = nn.load_module_from_file("model.mnn", list(feeds), outputs, runtime_manager=runtime)
    types = {"f": expr.float, "i": expr.int}
    inputs = [expr.const(narrow(value), list(value.shape), expr.NCHW, types[value.dtype.kind]) for value in feeds.values()]
    return lambda: [np.array(plain.read()) for y in module.forward(inputs) for plain in [expr.convert(y, expr.NCHW)]]


def load_ncnn(path: Path, feeds: oracle.Feeds, outputs: list[str]) -> Run:
    import ncnn

    if not Path("model_ncnn.py").exists():
        package = importlib.util.find_spec("pnnx")  # importing it would need torch
        pnnx = Path(str(package and package.origin)).with_name("pnnx")
        Path("model.onnx").symlink_to(path)
        for name, value in enumerate(feeds.values()):
            np.save(f"{name}.npy", value)
        samples = ",".join(f"{name}.npy" for name in range(len(feeds)))
        command = [str(pnnx), "model.onnx", f"input={samples}", "fp16=0"]
        if status := subprocess.run(command, timeout=LIMIT_S - 10, check=False).returncode:
            raise RuntimeError(f"pnnx exits with {status}")
    example = Path("model_ncnn.py").read_text()  # only this says which axis of each input and output is the batch
    axes = re.findall(r"\b((?:in|out)\d+)\.numpy\(.*batch_index=(\d+)", example)
    batch = defaultdict(lambda: 233, {blob: int(axis) for blob, axis in axes})  # 233 is "none"
    net = ncnn.Net()
    net.opt.num_threads = 1
    for option in ("vulkan_compute", "fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_packed", "bf16_storage"):
        setattr(net.opt, f"use_{option}", False)
    if net.load_param("model.ncnn.param") or net.load_model("model.ncnn.bin"):
        raise RuntimeError("not loaded")
    inputs = {f"in{i}": narrow(value) for i, value in enumerate(feeds.values())}

    def run() -> Values:
        with net.create_extractor() as extractor:
            for blob, value in inputs.items():
                extractor.input(blob, ncnn.Mat(value, batch_index=batch[blob]).clone())
            results = {f"out{i}": extractor.extract(f"out{i}") for i in range(len(outputs))}
            return [y.numpy(batch_index=batch[blob]).copy() for blob, (status, y) in results.items() if not status]

    return run


def load_tract(path: Path, feeds: oracle.Feeds, outputs: list[str]) -> Run:
    import tract

    model = tract.onnx().load(path).into_model().into_runnable()
    return lambda: [y.to_numpy() for y in model.run(list(feeds.values()))]


ENGINES = {"openvino": load_openvino, "mnn": load_mnn, "ncnn": load_ncnn, "tract": load_tract}


def enter(folder: Path) -> None:
    """A child works in a folder of its own, and prints to a file there."""
    os.chdir(folder)
    os.environ["RUST_BACKTRACE"] = "0"
    log = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
    os.dup2(log, 1)
    os.dup2(log, 2)


def load(engine: str, path: Path, feeds: oracle.Feeds) -> Values:
    faulthandler.dump_traceback_later(LIMIT_S, exit=True)
    inputs, outputs = oracle.interface(path)
    try:
        loaded["model"] = ENGINES[engine](path, {name: feeds[name] for name in inputs}, outputs)
        return loaded["model"]()
    finally:
        faulthandler.cancel_dump_traceback_later()
        ctypes.CDLL(None).fflush(None)


def timed() -> float:
    """The least of a few runs: the first finds the caches full of another model."""
    times: list[float] = []
    while len(times) < 2 or sum(times) < 0.02:
        start = time.process_time()
        loaded["model"]()
        times.append(time.process_time() - start)
    return min(times)


def fault(child: Executor, folder: Path, engine: str, path: Path, feeds: oracle.Feeds, wanted: Values) -> str | None:
    try:
        results = child.submit(load, engine, path, feeds).result()
        if len(results) != len(wanted):
            raise RuntimeError("no result")
    except Exception as error:
        said = " ".join(("crash" if isinstance(error, BrokenExecutor) else str(error)).split())
        return f"{said[-240:]} {' '.join((folder / 'log').read_text(errors='replace').split())[-160:]}"
    quantized = any("Quantize" in node.op_type for node in oracle.operators(path))
    tolerance = judge.QUANTIZED_TOLERANCE if quantized else judge.TOLERANCE
    differences = (oracle.difference(narrow(want), narrow(got), tolerance, scaled=True) for want, got in zip(wanted, results))
    return next(filter(None, differences), None)


def compare(engine: str, files: dict[str, Path], feeds: oracle.Feeds, wanted: Values, rounds: int) -> Row:
    """Twin processes differ, so each round starts new ones. Runs are interleaved."""
    rng = np.random.default_rng(0)
    faults: Row = {}
    took: dict[str, list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as work:
        for _ in range(rounds):
            children = {}
            for tool in [tool for tool in files if tool not in faults]:
                (folder := Path(work, tool)).mkdir(exist_ok=True)
                children[tool] = ProcessPoolExecutor(1, multiprocessing.get_context("fork"), enter, (folder,))
                if wrong := fault(children[tool], folder, engine, files[tool], feeds, wanted):
                    faults[tool] = wrong
                    children.pop(tool).shutdown()
            turns, deadline = 0, time.perf_counter() + 1
            while children and (turns < 3 or time.perf_counter() < deadline):
                turns += 1
                for tool in rng.permutation(list(children)).tolist():
                    try:
                        took[tool].append(children[tool].submit(timed).result())
                    except Exception as error:
                        faults[tool] = f"fails when run again: {error!r}"
            for child in children.values():
                child.shutdown()
    # The machine's speed drifts, so each time counts relative to the first correct file's in the same turn.
    good = {tool: np.array(took[tool]) for tool in files if tool not in faults}
    base = next(iter(good.values()), np.ones(1))
    return faults | {tool: float(np.median(times / base) * np.median(base)) for tool, times in good.items()}


def fix_shapes(source: Path, result: Path, feeds: oracle.Feeds, wanted: Values) -> None:
    model = onnx.load(source)
    values = feeds | {output.name: want for output, want in zip(model.graph.output, wanted)}
    del model.graph.value_info[:]
    for value in (v for v in [*model.graph.input, *model.graph.output] if v.name in values):
        value.type.CopyFrom(onnx.helper.make_tensor_type_proto(value.type.tensor_type.elem_type, values[value.name].shape))
    onnx.save(model, result)


def optimize(command: list[str | Path]) -> str | None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return f"exit {done.returncode}: " + " ".join(done.stderr.split())[-160:] if done.returncode else None


def random_feeds(model: onnx.ModelProto, text: str) -> oracle.Feeds:
    stated = " ".join(re.findall(r"^# shapes:(.*)", text, re.MULTILINE))
    shapes = {name: [int(extent) for extent in shape.split(",")] for name, shape in re.findall(r"(\S+)=(\S+)", stated)}
    rng, constants, feeds = np.random.default_rng(0), oracle.constant_inputs(model), {}
    for value in (value for value in model.graph.input if value.name not in constants):
        tensor = value.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        shape = shapes.get(value.name, [dim.dim_value if dim.HasField("dim_value") else 3 for dim in tensor.shape.dim])
        data = rng.standard_normal(shape) if dtype.kind == "f" else rng.integers(2 if dtype.kind == "b" else 4, size=shape)
        feeds[value.name] = np.asarray(data).astype(dtype)
    return feeds


def with_sample(source: Path, folder: Path) -> tuple[Path, oracle.Feeds]:
    if source.suffix == ".onnx":
        return source, dict(np.load(source.with_suffix(".npz")))
    text = source.read_text()
    onnx.save(model := onnx.parser.parse_model(text), folder / "source.onnx")
    return folder / "source.onnx", random_feeds(model, text)


def measure(source: Path, folder: Path, engines: list[str], args: argparse.Namespace) -> dict[str, Row]:
    source, feeds = with_sample(source, folder)
    wanted = oracle.session(source).run(None, feeds)
    files = {tool: folder / f"{tool}.onnx" for tool in [*PEERS, "rewrite"]}
    shapes = {} if args.dynamic else {name: ",".join(map(str, value.shape)) for name, value in feeds.items() if value.ndim}
    if args.dynamic:
        files["input"] = source
    else:
        fix_shapes(source, files["input"], feeds, wanted)
    errors = {"onnxsim": optimize([sys.executable, optimizers.__file__, "onnxsim", files["input"], files["onnxsim"]])}
    options = [f"--input-shape={name}={shape}" for name, shape in shapes.items()]
    rows = {}
    for engine in engines:
        if args.tuned or "rewrite" not in errors:
            target = ["--target", engine] if args.tuned else []
            errors["rewrite"] = optimize([args.rewrite, *options, *target, source, "-o", files["rewrite"]])
        failed: Row = {tool: error for tool, error in errors.items() if error}
        written = {tool: path for tool, path in files.items() if tool not in failed}
        rows[engine] = failed | compare(engine, written, feeds, wanted, args.rounds)
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--rewrite", required=True)
    parser.add_argument("--engine", choices=ENGINES, action="append")
    parser.add_argument("--tuned", action="store_true", help="pass `--target ENGINE`")
    parser.add_argument("--dynamic", action="store_true")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_intermixed_args()
    engines = args.engine or list(ENGINES)
    ratios, broken, alone, failures = defaultdict(list), defaultdict(list), [], []
    print("| model | engine | input, ms | onnxsim, ms | rewrite, ms | ratio |\n|" + " --- |" * 6)
    sources = {path.stem: path for path in sorted(args.corpus.resolve().iterdir()) if path.suffix in (".onnx", ".onnxtxt")}
    for name in args.names or [name for name in sources if name not in LARGE]:
        with tempfile.TemporaryDirectory() as folder:
            rows = measure(sources[name], Path(folder), engines, args)
        for engine, row in rows.items():
            seconds = {tool: value for tool, value in row.items() if isinstance(value, float)}
            failures += [f"FAILED {name}, {engine}, {tool}: {wrong}" for tool, wrong in row.items() if tool not in seconds]
            peers, verdict = [seconds[tool] for tool in PEERS if tool in seconds], ""
            if peers and "rewrite" in seconds:
                ratios[engine].append(seconds["rewrite"] / min(peers))
                verdict = f"{ratios[engine][-1]:.3f}"
            elif peers:
                broken[engine].append(name)
                verdict = "broken"
            elif "rewrite" in seconds:
                alone.append(f"{name}/{engine}")
                verdict = "only ours"
            cells = [f"{1e3 * seconds[tool]:.2f}" if tool in seconds else "-" for tool in [*PEERS, "rewrite"]]
            print(f"| {name} | {engine} | " + " | ".join(cells) + f" | {verdict} |", flush=True)
    print("", *failures, sep="\n")
    for engine in engines:
        judge.summary(f"latency_{engine}", ratios[engine])
        print(f"broken_{engine}:", len(broken[engine]), *broken[engine])
    print("\nonly_ours:", len(alone), *alone)
    return int(any(broken.values()))


if __name__ == "__main__":
    sys.exit(main())
