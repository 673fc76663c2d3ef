"""Networks from scikit-learn and ONNX files, against the originals' own predictions."""

import numpy as np
import onnx
import pandas as pd
import pytest
from sklearn import preprocessing as scalers
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline

from symphys import Model, SymphysError, audit, convert, export
from symphys.errors import ModelError, RequirementError, StorageError

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    RANDOM.uniform([280, 1e-3, 1], [360, 5e-3, 90], (60, 3)), columns=["T", "c", "Age (day)"]
)
TARGET = np.exp(TABLE["T"] / 100) + 900 * TABLE["c"] + np.log(TABLE["Age (day)"])
FRESH = TABLE * RANDOM.uniform(0.8, 1.2, TABLE.shape)
Standard, Function = scalers.StandardScaler, scalers.FunctionTransformer


def mlp(**options):
    return MLPRegressor(hidden_layer_sizes=(6, 4), max_iter=8, random_state=0, **options)


def scaled(*steps, **options):
    return make_pipeline(*steps or [Standard()], mlp(**{"activation": "tanh"} | options))


ONE_NETWORK = {
    **{name: scaled(activation=name) for name in ("identity", "logistic", "tanh", "relu")},
    "bare": mlp(),
    "no centring": scaled(Standard(with_mean=False)),
    "no scaling": scaled(Standard(with_std=False)),
    "several scalers": scaled(scalers.MinMaxScaler((-1, 3)), "passthrough", scalers.MaxAbsScaler()),
    "robust": scaled(scalers.RobustScaler()),
    "whitened": scaled(Standard(), PCA(2, whiten=True)),
    "by column": scaled(
        ColumnTransformer([("s", Standard(), ["Age (day)", "T"])], remainder="passthrough")
    ),
    "scaled target": TransformedTargetRegressor(scaled(), transformer=scalers.MinMaxScaler()),
    "search": GridSearchCV(scaled(), {"mlpregressor__alpha": [0.1, 1]}, cv=2),
    "ridge": make_pipeline(Standard(), Ridge()),
}
WITH_EQUATIONS = {
    "log target": TransformedTargetRegressor(scaled(), func=np.log1p, inverse_func=np.expm1),
    "log inputs": scaled(Function(np.log), Standard()),
    "one log input": scaled(
        ColumnTransformer([("l", Function(np.log10), [2])], remainder=Standard())
    ),
    "clipped": scaled(scalers.MinMaxScaler(clip=True)),
    "poisson": scaled(loss="poisson"),
}


@pytest.mark.parametrize("name", ONE_NETWORK | WITH_EQUATIONS)
def test_scikit_learn(name):
    estimator = (ONE_NETWORK | WITH_EQUATIONS)[name].fit(TABLE, TARGET)
    model = convert(estimator, output="strength")
    assert model.predict(FRESH) == pytest.approx(estimator.predict(FRESH), 1e-11, 1e-12)
    if name in ONE_NETWORK:
        assert model.inputs == tuple(TABLE) and model.quantities == ("strength",)


def test_one_output_of_several_is_chosen():
    estimator = scaled().fit(TABLE.to_numpy(), np.c_[TARGET, -2 * TARGET])
    model = convert(estimator, index=1)
    found = model.predict(FRESH.set_axis(["x0", "x1", "x2"], axis=1))
    assert found == pytest.approx(estimator.predict(FRESH.to_numpy())[:, 1], 1e-11)


@pytest.mark.parametrize("log", [False, True])
def test_several_outputs_are_all_kept(log):
    estimator = TransformedTargetRegressor(scaled(), func=np.log, inverse_func=np.exp)
    estimator = (estimator if log else scaled()).fit(TABLE, np.c_[TARGET, 1 / TARGET])
    for options, names in ({}, ["y0", "y1"]), ({"output": ["p, q", "r"]}, ["p, q", "r"]):
        trace = convert(estimator, **options).trace(FRESH)
        assert pytest.approx(estimator.predict(FRESH)) == np.array([trace[k] for k in names]).T
    with pytest.raises(ModelError, match="output takes 2"):
        convert(estimator, output=["a", "b", "d"])
    honest = estimator.predict
    estimator.predict = lambda rows: honest(rows) * [1.01, 1]
    with pytest.raises(ModelError, match="where the original gives"):
        convert(estimator)


def test_whitening_a_direction_with_no_spread_has_a_floor():
    estimator = make_pipeline(PCA(whiten=True), Ridge()).fit(TABLE.assign(c=0.0), TARGET)
    estimator[0].explained_variance_[-1], estimator[1].coef_[-1] = 0, 1e-13
    assert convert(estimator).predict(FRESH) == pytest.approx(estimator.predict(FRESH), 1e-9)


def test_the_domain_comes_from_the_data_or_the_scaler():
    estimator = scaled(scalers.MinMaxScaler()).fit(TABLE, TARGET)
    assert convert(estimator).domain["T"] == (TABLE["T"].min(), TABLE["T"].max())
    model = convert(estimator, data=FRESH, domain={"c": (0, 1e-2)})
    assert model.domain["T"] == (FRESH["T"].min(), FRESH["T"].max())
    assert model.domain["c"] == (0, 1e-2) and audit(model, "y < 100").verdict == "proved"


class Doubled(MLPRegressor):
    def predict(self, X):
        return 2 * super().predict(X)


@pytest.mark.parametrize(
    ("estimator", "options", "message"),
    [
        (scaled(scalers.PowerTransformer()), {}, "Cannot convert PowerTransformer"),
        (scaled(Function(lambda x: x + 1)), {}, "FunctionTransformer of <lambda>"),
        (RandomForestRegressor(2), {}, "Cannot convert RandomForestRegressor"),
        (Doubled(max_iter=1), {}, "your own Doubled"),
        (mlp(), {"inputs": ["a", "b"]}, "has 3 inputs, but 2 are named"),
        (mlp(), {"inputs": ["a", "a", "b"]}, "a name of its own"),
        (mlp(), {"inputs": ["c", "T", "age"]}, "'c' is in another place"),
        (mlp(), {"output": "T"}, "'T' names an input"),
        (mlp(), {"index": 1}, "past the last"),
        (mlp(), {"domain": {"t": (0, 1)}}, "Did you mean 'T'"),
    ],
)
def test_what_cannot_be_converted_is_named(estimator, options, message):
    with pytest.raises(ModelError, match=message):
        convert(estimator.fit(TABLE, TARGET), **options)


def test_other_objects_are_refused():
    with pytest.raises(ModelError, match="not been fitted"):
        convert(scaled())
    with pytest.raises(ModelError, match="not list. For bare matrices"):
        convert([np.eye(2)])


@pytest.mark.parametrize("offset", [0, 1e4])
def test_the_check_catches_a_one_percent_difference(offset):
    estimator = scaled().fit(TABLE + [offset, 0, 0], TARGET)
    honest = estimator.predict
    estimator.predict = lambda rows: honest(rows.assign(c=rows["c"] * 1.01))
    with pytest.raises(ModelError, match="where the original gives"):
        convert(estimator)


@pytest.mark.parametrize("width", [4, 30])
def test_the_check_visits_the_corners(width):
    signs = (-1.0) ** np.arange(width)
    rows = RANDOM.uniform(size=(99, width))
    estimator = Ridge(1e-9).fit(rows, rows @ signs)
    honest, top = estimator.predict, 500 * width
    estimator.predict = lambda x: np.where(honest(x) > 0.99 * top, 0, honest(x))
    with pytest.raises(ModelError, match="where the original gives"):
        convert(estimator, domain={f"x{k}": (0, 1000) for k in range(width)})


def test_columns_that_a_step_overwrites_are_not_read_again():
    steps = [("a", Standard(copy=False), slice(0, 2)), ("b", "passthrough", slice(1, 3))]
    estimator = scaled(ColumnTransformer(steps)).fit(TABLE.to_numpy().copy(), TARGET)
    with pytest.raises(ModelError, match="copy=False"):
        convert(estimator)


def graph(body, inputs="float[N, 2] x", outputs="float[N, 1] y"):
    """A small network in ONNX's text syntax."""
    return onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 1]>
        net ({inputs}) => ({outputs})
        <float[2] mean = {{3, -1}}, float[2] spread = {{2, 0.5}}, float ten = {{10}},
         float[2, 2] w1 = {{1, -2, 0.5, 3}}, float[2] b1 = {{0.25, -0.5}},
         float[2, 1] w2 = {{2, -1}}, float far = {{1e9}}>
        {{ {body} }}"""
    )


SCALED = """
    centred = Sub(x, mean)  z = Div(centred, spread)  s = Gemm<transB = 1, alpha = 0.5>(z, w1, b1)
    h = Tanh(s)  raw = MatMul(h, w2)  wide = Mul(ten, raw)  y = Add(wide, ten)
"""
A, B = np.array([[1.0, 2.5, 4.0], [-1.5, -0.5, 0.0]])


def test_an_onnx_file_with_scalers_becomes_one_network(tmp_path):
    onnx.save(graph(SCALED), tmp_path / "net.onnx")
    model = convert(tmp_path / "net.onnx", ["a", "b"])
    u, v = (A - 3) / 2, (B + 1) / 0.5
    expected = 10 + 20 * np.tanh(u / 2 - v + 0.25) - 10 * np.tanh(u / 4 + 1.5 * v - 0.5)
    assert model.predict({"a": A, "b": B}) == pytest.approx(expected, 1e-14)
    assert str(model.nets) == "{'y': Net(a, b -> 2 tanh)}"


@pytest.mark.parametrize(
    ("body", "inputs", "expected"),
    [
        ("g = Sigmoid(x)  h = Mul(x, g)", "float[N, 2] x", lambda x: x / (1 + np.exp(-x))),
        ("h = LeakyRelu<alpha = 0.25>(x)", "float[1, 2] x", lambda x: np.maximum(x, x / 4)),
        ("g = Tanh(x)  h = Add(x, g)", "float[8, 2] x", lambda x: x + np.tanh(x)),
        ("h = Concat<axis = 1>(x0, x1)", "float[N, 1] x0, float[N, 1] x1", lambda x: x),
        (
            "h = ai.onnx.ml.Scaler<offset = [1.0, 1.0], scale = [4.0, 4.0]>(x)",
            "float[N, 2] x",
            lambda x: 4 * (x - 1),
        ),
        (
            "to = Constant<value_ints = [4, 2]>()  h = Reshape(x, to)",
            "float[4, 1, 2] x",
            lambda x: x,
        ),
    ],
)
def test_onnx_nodes(body, inputs, expected):
    model = convert(graph(f"{body}  y = MatMul(h, w2)", inputs))
    assert model.predict({"x0": A, "x1": B}) == pytest.approx(2 * expected(A) - expected(B), 1e-14)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("h = Hardmax(x)", "the ONNX node Hardmax"),
        ("h = Softmax<axis = 0>(x)", "Softmax, which mixes the rows"),
        ("m = ReduceMean<axes = [0]>(x)  h = Sub(x, m)", "ReduceMean, which mixes the rows"),
        ("m = ReduceSum(x)  h = Add(x, m)", "ReduceSum, which mixes the rows"),
        ("r = RandomNormal<shape = [2]>()  h = Add(x, r)", "RandomNormal"),
        ("whole = Cast<to = 7>(x)  h = Cast<to = 1>(whole)", "Cast to whole numbers"),
        ("c = Greater(x, far)  s = Softplus(x)  n = Neg(x)  h = Where(c, n, s)", "Where with"),
        ("c = Greater(x, far)  s = Softplus(x)  d = Add(s, s)  h = Where(c, x, d)", "Where with"),
        ("c = Greater(x, far)  s = Softplus(x)  h = Where(c, ten, s)", "Where with"),
        ("one = Constant<value_int = 1>()  w = CastLike(x, one)  h = CastLike(w, ten)", "whole"),
        ("half = Cast<to = 10>(x)  h = Cast<to = 1>(half)", "Cast to float16"),
        ("on = Constant<value = bool {1}>()  h = Dropout(x, ten, on)", "Dropout with"),
        ("h = BatchNormalization<training_mode = 1>(x, b1, b1, mean, spread)", "Normalization"),
        ("h = LayerNormalization<axis = 0>(x, spread)", "over the axes"),
        ("n, m = LayerNormalization(x, spread)  h = Add(n, m)", "further outputs"),
        (
            """h = ai.onnx.ml.LinearRegressor<coefficients = [1.0, 2.0, 3.0, 4.0], targets = 2,
            post_transform = "PROBIT">(x)""",
            "LinearRegressor with",
        ),
        ("t = Transpose(x)  square = MatMul(t, x)  h = MatMul(x, square)", "MatMul with these"),
    ],
)
def test_an_unknown_onnx_node_is_named(body, message):
    with pytest.raises(ModelError, match=message):
        convert(graph(f"{body}  y = MatMul(h, w2)"))


def test_a_division_of_whole_numbers_is_refused():
    body = (
        "big = Constant<value_int = 9>()  q = Div(x, big)  h = Cast<to = 1>(q)  y = MatMul(h, w2)"
    )
    with pytest.raises(ModelError, match="Div on whole numbers"):
        convert(graph(body, "int64[N, 2] x"))


def test_a_damaged_onnx_file_gives_our_own_error(tmp_path):
    whole, path = graph(SCALED).SerializeToString(), tmp_path / "net.onnx"
    with pytest.raises(StorageError, match="Cannot read .*net.onnx"):
        convert(path)
    for content in (b"", b"T,c\n1,2\n", whole[: len(whole) // 2], whole.replace(b"w2", b"w3", 1)):
        path.write_bytes(content)
        with pytest.raises(StorageError, match="net.onnx is damaged or is not an ONNX file"):
            convert(path)
    refused = 0
    for position in range(0, len(whole), 2):
        try:
            convert(whole[:position] + bytes([whole[position] ^ 0x55]) + whole[position + 1 :])
        except SymphysError:
            refused += 1
    assert refused > len(whole) / 4


def test_our_own_onnx_reads_back_whole_unless_it_was_edited():
    model = Model(
        {"n": convert(graph(SCALED), ["T", "c"]), "eta": "k*erf(n)/c"},
        {"k": 2},
        "c > 0",
        {"T": (0, 1)},
    )
    saved = onnx.load_from_string(export(model, "onnx"))
    same = convert(saved)
    assert same.trace({"T": A, "c": 2})["eta"] == pytest.approx(model.predict({"T": A, "c": 2}))
    assert (same.output, same.domain) == ("y", {"T": (0, 1)})
    with pytest.raises(RequirementError, match="c > 0"):
        same.predict({"T": 1, "c": -1})
    edited = onnx.load_from_string(saved.SerializeToString())
    entry = next(entry for entry in edited.metadata_props if entry.key == "symphys.model")
    entry.value = entry.value.replace("erf", "exp")
    with pytest.raises(ModelError, match="changed after symphys wrote it"):
        convert(edited)
    next(node for node in saved.graph.node if node.op_type == "Mul").op_type = "Add"
    with pytest.raises(ModelError, match="changed after symphys wrote it"):
        convert(saved)
