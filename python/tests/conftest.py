"""Each test runs in a folder of its own, which holds `model.onnx`."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

MODEL = """
<ir_version: 10, opset_import: ["": 17]>
layer (float[n, 32] x) => (float[n, 16] y) {
    flipped = Transpose(x)
    active = Relu(flipped)
    back = Transpose(active)
    product = MatMul(back, w)
    y = Mul(product, k)
}
"""


@pytest.fixture(autouse=True)
def model(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> onnx.ModelProto:
    monkeypatch.chdir(tmp_path)
    model = onnx.parser.parse_model(MODEL)
    random = np.random.default_rng(0)
    for name, shape in {"w": (32, 16), "k": (16,)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(random.standard_normal(shape, np.float32), name))
    onnx.save(model, "model.onnx")
    return model
