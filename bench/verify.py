#!/usr/bin/env python3
"""Optimize each model of the corpus with `--verify` on its sample inputs.

usage: verify.py REWRITE CORPUS
Exits 1 unless each is verified within 60 seconds. Seconds are those of the processor, summed over its cores.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from rough import seconds_used

LIMIT_S = 60


def main(rewrite: str, corpus: str) -> int:
    times, failed = [], 0
    for model in sorted(Path(corpus).glob("*.onnx")):
        with tempfile.TemporaryDirectory() as folder:
            start, options = seconds_used(), ["--verify", "--inputs", str(model.with_suffix(".npz"))]
            done = subprocess.run([rewrite, model, *options, "-o", f"{folder}/out.onnx"],
                                  capture_output=True, text=True, check=False)
        times.append(seconds_used() - start)
        failed += done.returncode != 0 or times[-1] > LIMIT_S
        print(f"{model.stem}: {times[-1]:.1f} s, {done.stderr.splitlines()[-1]}", flush=True)
    print(f"{len(times)} models, {failed} failed, {sum(times):.1f} s in all, the slowest {max(times):.1f} s")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) == 3 else __doc__)
