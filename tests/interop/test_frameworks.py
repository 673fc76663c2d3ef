"""Networks from the real PyTorch, Keras and skl2onnx, against their own predictions."""

import numpy as np
import pytest

from symphys import convert
from symphys.errors import ModelError

pytestmark = [pytest.mark.external, pytest.mark.filterwarnings("ignore")]

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal([300, 0, 5], [20, 1, 2], (50, 3)).astype(np.float32)
COLUMNS = {f"x{k}": column for k, column in enumerate(ROWS.T)}


def assert_same(model, expected, tolerance=2e-5):
    expected = np.ravel(expected)
    assert np.abs(model.predict(COLUMNS) - expected).max() < tolerance * np.ptp(expected)


def torch_module(name):
    import torch
    from torch import nn

    class Residual(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.inner, self.last = nn.Linear(3, 5), nn.Linear(5, 5), nn.Linear(6, 1)
            self.register_buffer("mean", torch.tensor([300.0, 0, 5]))

        def forward(self, x):
            x = (x.view(x.size(0), -1) - self.mean) / 10
            h = torch.tanh(self.first(x))
            h = h + nn.functional.silu(self.inner(h))
            return torch.exp(1 - self.last(torch.cat([h, x[:, 1:2] ** 2], dim=1))).squeeze(-1)

    torch.manual_seed(0)
    if name == "residual":
        return Residual()
    middle = {
        "ReLU": nn.ReLU(inplace=True),
        "Softplus": nn.Softplus(beta=2),
        "LeakyReLU": nn.LeakyReLU(0.3),
        "LayerNorm": nn.LayerNorm(6),
        "GELU tanh": nn.GELU("tanh"),
    }.get(name) or getattr(nn, name)()
    module = nn.Sequential(
        nn.BatchNorm1d(3, affine=False, momentum=None),
        nn.Sequential(nn.Linear(3, 6), nn.BatchNorm1d(6), middle, nn.Dropout(0.3)),
        nn.Linear(6, 4, bias=False),
        nn.Tanh(),
        nn.Flatten(),
        nn.Linear(4, 1),
    )
    for parameter in module[1][1].parameters():
        nn.init.normal_(parameter)
    module(torch.tensor(ROWS))
    return module


DENSE = ["Tanh", "Sigmoid", "ReLU", "SiLU", "Softplus", "LeakyReLU", "PReLU", "Identity"]
OTHERS = ["ELU", "SELU", "GELU", "GELU tanh", "Mish", "ReLU6", "Softsign", "LayerNorm", "residual"]


@pytest.mark.parametrize("name", DENSE + OTHERS)
def test_torch(name):
    import torch

    module = torch_module(name).double()
    before = {key: value.clone() for key, value in module.state_dict().items()}
    model = convert(module)
    assert all(layer.training and not layer._forward_hooks for layer in module.modules())
    assert all(torch.equal(value, before[key]) for key, value in module.state_dict().items())
    assert_same(model, module.eval()(torch.tensor(ROWS).double()).detach(), 1e-12)
    assert (len(model.nodes) == 1) == (name in DENSE)
    assert_same(convert(module.float()), module(torch.tensor(ROWS)).detach())


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("name", ["SiLU", "Softplus", "GELU", "LayerNorm", "residual"])
def test_onnx_from_torch(name, dynamo, tmp_path):
    import torch

    module = torch_module(name).eval()
    torch.onnx.export(module, (torch.tensor(ROWS[:4]),), tmp_path / "net.onnx", dynamo=dynamo)
    assert_same(convert(tmp_path / "net.onnx"), module(torch.tensor(ROWS)).detach())


def Forward(forward):
    import torch

    module = type("Forward", (torch.nn.Module,), {})()
    module.forward = forward
    return module


def ramp(x):
    return (x - 1e9).relu()


def test_torch_side_effects_are_refused_even_where_no_sample_shows_them():
    import torch

    def into_a_constant(x):
        total = torch.zeros(len(x), 3)
        total[:, :1].add_(ramp(x[:, :1]))
        return x + total

    calls, scripted = torch.zeros(1), torch.jit.trace(ramp, torch.ones(1, 3))
    counting = Forward(lambda x: x + ramp(counting.calls.add_(1)))
    counting.register_buffer("calls", calls)
    for layer, message in [
        (Forward(lambda x: (x[:, 0].clamp_(max=1e9), x)[1]), "in place"),
        (Forward(lambda x: (x[:, :1], x.clamp_(max=1e9))[0]), "in place"),
        (Forward(lambda x: (x.detach().clamp_(max=1e9), 2 * x)[1]), "in place"),
        (Forward(lambda x: (torch.nn.Hardtanh(-1e9, 1e9, True)(x.view(-1)), x)[1]), "in place"),
        (Forward(into_a_constant), "in place"),
        (Forward(lambda x: x + ramp(torch.autograd.Variable(x))), "memory|compiled"),
        (Forward(lambda x: x + scripted(x)), "compiled operation"),
        (Forward(lambda x: torch.cat([x], 1, out=torch.empty(0))), "these arguments"),
        (Forward(lambda x: x.to(torch.float16).float()), "rounds to torch.float16"),
        (Forward(lambda x: x + 1e-9 * torch.randn(3)), "random numbers"),
        (counting, "own tensors"),
    ]:
        with pytest.raises(ModelError, match=message):
            convert(torch.nn.Sequential(torch.nn.Linear(3, 3), layer), index=0)


def test_torch_channels_keywords_and_harmless_writes_are_followed():
    import torch
    from torch import nn

    def in_place(x):
        h = torch.cat(tensors=[x, x[:, :1]], dim=1) * torch.tensor([0.01, 1, 1, 0.02]).to(x)
        h += h.tanh()
        return h.view(-1, 2, 2).sub_(1)

    torch.manual_seed(0)
    layers = nn.BatchNorm1d(2), nn.PReLU(2), nn.Flatten(), nn.Linear(4, 1)
    module = nn.Sequential(Forward(in_place), *layers).eval()
    for parameter in module.parameters():
        nn.init.normal_(parameter)
    assert_same(convert(module, list(COLUMNS)), module(torch.tensor(ROWS)).detach())


def test_torch_refusals():
    import torch
    from torch import nn

    for layer, message in [
        (nn.Softmax(1), "softmax in Softmax"),
        (nn.Sequential(nn.Unflatten(1, (1, 3)), nn.Conv1d(1, 1, 3)), "conv1d in Conv1d"),
        (nn.LSTM(3, 1), "in LSTM"),
        (Forward(lambda x: x if x[0, 0] > 1e6 else -x), "in Forward"),
        (Forward(lambda x: nn.functional.dropout(x, 0.5)), "dropout stays on"),
        (Forward(lambda x: x - x[:1] / 2), "mixing rows"),
        (Forward(lambda x: x.to(torch.int32).float()), "whole numbers"),
        (nn.Linear(4, 1), "Check the number of inputs"),
    ]:
        with pytest.raises(ModelError, match=message):
            convert(nn.Sequential(nn.Linear(3, 3), layer), index=0)


def keras_model(name):
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    normalise = layers.Normalization()
    normalise.adapt(ROWS)
    if name == "functional":
        x = keras.Input((3,))
        h = layers.Dense(4, "tanh")(keras.ops.tanh(1 - normalise(x) / 2.0))
        shared = keras.Sequential([layers.Dense(4, "swish")])
        h = layers.Concatenate()([layers.Add()([h, shared(shared(h))]), h])
        return keras.Model(x, layers.Dense(1, "exponential")(h))
    middle = getattr(layers, name)() if name[0].isupper() else layers.Activation(name)
    statistics = {
        f"moving_{k}_initializer": keras.initializers.RandomUniform(0.5, 2)
        for k in ("mean", "variance")
    }
    return keras.Sequential(
        [
            keras.Input((3,)),
            normalise,
            layers.Dense(6, bias_initializer="random_normal"),
            layers.BatchNormalization(gamma_initializer="ones", **statistics),
            middle,
            layers.Dropout(0.5),
            layers.Dense(4, "softplus", use_bias=False),
            layers.Dense(1),
            layers.Rescaling(30.0, 5.0),
        ]
    )


@pytest.mark.parametrize(
    "name",
    ["tanh", "sigmoid", "relu", "silu", "leaky_relu", "elu", "gelu"]
    + ["ReLU", "LeakyReLU", "LayerNormalization", "functional"],
)
def test_keras(name):
    original = keras_model(name)
    assert_same(convert(original), original(ROWS, training=False))


def test_keras_with_named_inputs():
    import keras

    inputs = [keras.Input((1,), name=name) for name in ("x2", "x1")]
    original = keras.Model(
        inputs, keras.layers.Dense(2, "tanh")(keras.layers.Concatenate()(inputs))
    )
    model = convert(original, index=1)
    assert model.inputs == ("x2", "x1")
    assert_same(model, original([ROWS[:, 2:], ROWS[:, 1:2]])[:, 1])


def test_keras_axes_and_settings_are_followed():
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    x = keras.Input((3,))
    h = layers.Reshape((2, 2))(layers.Dense(4)(x))
    h = layers.BatchNormalization(axis=1, gamma_initializer="random_normal")(h)
    h = keras.activations.relu(layers.Flatten("channels_first")(h), 0.25, max_value=1e9)
    original = keras.Model(x, layers.Dense(1)(h))
    model = convert(original)
    assert_same(model, original(ROWS))
    far = model.predict(dict.fromkeys(COLUMNS, 1e14))
    assert far == pytest.approx(float(original(np.full((1, 3), 1e14))[0, 0]), 1e-4)


def test_keras_refusals():
    import keras
    from keras import layers

    for layer, message in [
        (layers.Lambda(lambda x: x**2, name="squares"), r"'squares' \(Lambda\)"),
        (layers.Dense(2, "softmax"), "activation softmax"),
        (layers.LayerNormalization(rms_scaling=True), "LayerNormalization"),
        (layers.UnitNormalization(), "UnitNormalization"),
    ]:
        with pytest.raises(ModelError, match=message):
            convert(keras.Sequential([keras.Input((3,)), layer]), index=0)
    with pytest.raises(ModelError, match="no weights yet"):
        convert(keras.Sequential([layers.Dense(1)]))
    x = keras.Input((3,))
    for output, message in [
        (layers.BatchNormalization()(x, mask=keras.ops.convert_to_tensor([True])), "mask"),
        (layers.Add()([x, keras.ops.ones((1, 3))]), "a constant"),
        (layers.Identity(dtype="int32")(x), "int"),
    ]:
        with pytest.raises(ModelError, match=message):
            convert(keras.Model(x, output))


@pytest.mark.parametrize("named", [False, True])
def test_onnx_from_scikit_learn(named):
    import pandas as pd
    from skl2onnx import to_onnx
    from sklearn.compose import make_column_transformer
    from sklearn.neural_network import MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

    rows = pd.DataFrame(COLUMNS) if named else ROWS
    first, second = (["x2", "x0"], ["x1"]) if named else ([2, 0], [1])
    scale = make_column_transformer((StandardScaler(), first), (MinMaxScaler(), second))
    mlp = MLPRegressor(activation="tanh", max_iter=20, random_state=0)
    pipeline = make_pipeline(scale, RobustScaler(), mlp).fit(rows, ROWS[:, 2])
    model = convert(to_onnx(pipeline, rows[:1]))
    assert_same(model, pipeline.predict(rows))
    assert len(model.nodes) == 1
