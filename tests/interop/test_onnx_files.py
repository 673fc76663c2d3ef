"""Dense networks as other tools write them, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

from symphys import convert
from symphys.errors import LimitError, ModelError

RANDOM = np.random.default_rng(0)
SHAPES = {"w": (3, 4), "b": (3,), "c": (4,), "wide": (3, 1, 1, 4), "deep": (2, 3, 1, 1)}
SHAPES |= {"square": (3, 1, 2, 2), "column": (3, 1), "pair": (2,)}
WEIGHTS = {name: RANDOM.normal(size=shape).astype(np.float32) for name, shape in SHAPES.items()}
NORMALISED = "v = Exp(c)  y = BatchNormalization<epsilon = 0.1, momentum = 0.5>(x, c, v, c, v)"
FILES = {
    "MATLAB's layers": (
        8,
        "1, 1, 1, 4",
        """z = Sub(x, c)  s = Conv<kernel_shape = [1, 4], pads = [0, 0, 0, 0]>(z, wide, b)
        h = Relu(s)  o = Conv(h, deep, pair)  y = Flatten(o)""",
    ),
    "a square kernel": (13, "N, 1, 2, 2", "s = Conv<strides = [2, 2]>(x, square)  y = Flatten(s)"),
    "weights first": (13, "4", "s = MatMul(w, x)  y = Tanh(s)"),
    "rows as columns": (13, "N, 4", "t = Transpose(x)  s = MatMul(w, t)  y = Transpose(s)"),
    "a column a row": (13, "N, 4, 1", "s = MatMul(w, x)  y = Flatten(s)"),
    "Gemm, weights first": (13, "N, 4", "s = Gemm<transB = 1>(w, x, column)  y = Transpose(s)"),
    "transA": (13, "N, 4", "t = Transpose(x)  y = Gemm<transA = 1, transB = 1>(t, w, b)"),
    "old sum": (11, "N, 2, 2", "h = Tanh(x)  y = ReduceSum<axes = [1], keepdims = 0>(h)"),
    "sum": (13, "N, 4", "a = Constant<value_ints = [-1]>()  h = Mul(x, x)  y = ReduceSum(h, a)"),
    "no sum": (13, "N, 4", "y = ReduceSum<noop_with_empty_axes = 1>(x)"),
    "mean": (13, "N, 4", "m = ReduceMean<axes = [1]>(x)  y = Sub(x, m)"),
    "mean of one row": (18, "1, 4", "y = ReduceMean(x)"),
    "softmax": (13, "N, 4", "s = Gemm<transB = 1>(x, w, b)  y = Softmax(s)"),
    "softmax inside": (13, "N, 2, 2", "s = Softmax<axis = 1>(x)  y = Flatten(s)"),
    "old softmax": (11, "N, 2, 2", "s = Softmax(x)  y = Flatten(s)"),
    "log softmax": (13, "N, 4", "y = LogSoftmax(x)"),
    "constants": (
        13,
        "N, 4",
        """n = Shape(c)  k = ConstantOfShape<value = float[1] {2.5}>(n)  f = Floor(k)
        m = ReduceMax(c)  g = Mul(f, m)  y = Mul(x, g)""",
    ),
    **{f"normalised at {opset}": (opset, "N, 4", NORMALISED) for opset in (9, 13, 15)},
}


def file(opset, shape, body):
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["": {opset}]>
        net (float[{shape}] x) => (float[?, ?] y) {{ {body} }}"""
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in WEIGHTS.items())
    return model.SerializeToString()


@pytest.mark.external
@pytest.mark.parametrize("name", FILES)
def test_every_output_matches_onnx_runtime(name):
    import onnxruntime

    source, shape = file(*FILES[name]), list(map(int, FILES[name][1].replace("N", "1").split(",")))
    session, model = onnxruntime.InferenceSession(source), convert(source)
    for scale in (1, 1000):
        row = (scale * RANDOM.normal(size=4)).astype(np.float32)
        expected = session.run(None, {"x": row.reshape(shape)})[0].ravel()
        trace = model.trace({f"x{k}": value for k, value in enumerate(row.tolist())})
        found = [trace[k][0] for k in model.quantities[-expected.size :]]
        assert found == pytest.approx(expected, rel=1e-5, abs=1e-6 * scale)


@pytest.mark.parametrize(
    ("shape", "body"),
    [
        ("N, 1, 1, 5", "s = Conv(x, wide)"),
        ("N, 1, 1, 4", "s = Conv<pads = [0, 1, 0, 1]>(x, wide)"),
        ("N, 1, 1, 4", 's = Conv<auto_pad = "SAME_UPPER">(x, wide)'),
    ],
)
def test_a_kernel_that_slides_is_refused(shape, body):
    with pytest.raises(ModelError, match="Conv with these arguments"):
        convert(file(13, shape, f"{body}  y = Flatten(s)"))


def test_a_huge_constant_is_refused_before_it_is_made():
    body = "n = Constant<value_ints = [99999, 99999]>()  k = ConstantOfShape(n)  y = Add(x, k)"
    with pytest.raises(LimitError, match="ConstantOfShape makes more"):
        convert(file(13, "N, 4", body))
