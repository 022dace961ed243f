#!/usr/bin/env python3
"""Optimize each model of the corpus with `--verify`, on its sample inputs and on inputs that are made up.

usage: verify.py REWRITE CORPUS [OPTION...]      The options go to REWRITE.
Exits 1 unless each is verified within 60 seconds. Seconds are those of the processor, summed over its cores.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from rough import seconds_used

LIMIT_S = 60
VERDICTS = ("verified", "not compared", "error", " = help")


def main(rewrite: str, corpus: str, *options: str) -> int:
    times, failed = [], 0
    for model in sorted(Path(corpus).glob("*.onnx")):
        samples = sorted(Path(corpus).glob(f"{model.stem}.*npz"))[:1]
        for kind, inputs in [*(("sample", ["--inputs", str(path)]) for path in samples), ("made-up", [])]:
            with tempfile.TemporaryDirectory() as folder:
                start = seconds_used()
                done = subprocess.run([rewrite, model, "--verify", *inputs, *options, "-o", f"{folder}/out.onnx"],
                                      capture_output=True, text=True, check=False)
            times.append(seconds_used() - start)
            failed += done.returncode != 0 or times[-1] > LIMIT_S
            verdict = [line for line in done.stderr.splitlines() if line.startswith(VERDICTS)]
            print(f"{model.stem}, {kind} inputs: {times[-1]:.1f} s,", "\n    ".join(verdict), flush=True)
    print(f"{len(times)} runs, {failed} failed, {sum(times):.1f} s in all, the slowest {max(times):.1f} s")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) >= 3 else __doc__)
