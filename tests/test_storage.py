import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from symphys import Model, Net, Param, Root, fit, load, save, storage
from symphys.errors import LimitError, StorageError
from symphys.symbolic.operators import ACTIVATIONS

names = st.text(min_size=1, max_size=6).filter(lambda name: "`" not in name).map("x {}".format)
numbers = st.floats(-1e3, 1e3)


@given(name=names, constant=numbers, start=numbers, activation=st.sampled_from(ACTIVATIONS))
def test_models_round_trip_exactly(tmp_path_factory, name, constant, start, activation):
    random = np.random.default_rng(0)
    weights, biases = [random.normal(size=(1, 3)), random.normal(size=(3, 2))], [[0, 1, 2], [3, 4]]
    model = Model(
        {
            "u, v": Net.from_weights([name], weights, biases, activation),
            "r": Root("r^3 + r - u", (-100, 100)),
            "y": f"{constant!r}*r + k*v*`{name}`",
        },
        {"k": Param(start, bounds=(None, 2e3))},
        "r < 50",
        {name: (0, 1)},
    )
    path = tmp_path_factory.getbasetemp() / "model.json"
    save(model, path)
    loaded, points = load(path), {name: [0.1, 0.7]}
    assert loaded.predict(points).tolist() == model.predict(points).tolist()
    assert (str(loaded), loaded.params) == (str(model), model.params)


@pytest.fixture
def saved(tmp_path):
    model = Model({"y": "a*b*x + c"}, {"a": 1, "b": 1, "c": Param(0, per="run")})
    data = {"x": [1, 2, 3, 1, 2, 3], "y": [2, 4.1, 6, 3, 5, 7.2], "run": ["A"] * 3 + [7] * 3}
    result = fit(model, data)
    save(result, tmp_path / "fit.json")
    return result, tmp_path / "fit.json"


def test_a_fit_comes_back_whole_in_strict_json(saved):
    result, path = saved
    json.loads(path.read_text(), parse_constant=pytest.fail)
    loaded, point = load(path), {"x": 2.5, "run": 7}
    assert (str(loaded), loaded.stderr, loaded.params) == (
        str(result),
        result.stderr,
        result.params,
    )
    assert loaded.interval(point) == result.interval(point)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: "[1, 2]", "not a symphys file"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "version 3, newer.*Upgrade"),
        (lambda text: text.replace('"requires"', '"other"'), "'requires' is missing"),
        (lambda text: text.replace("a*b*x + c", "exit(1)"), "unknown function"),
    ],
)
def test_damaged_files(saved, damage, message):
    path = saved[1]
    path.write_text(damage(path.read_text()))
    with pytest.raises(StorageError, match=message):
        load(path)


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    result, path = saved
    before = path.read_bytes()

    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(StorageError, match="No space left"):
        save(result.model, path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_an_oversized_file_is_refused_unread(tmp_path):
    with open(tmp_path / "big.json", "wb") as stream:
        stream.truncate(storage.MAX_BYTES + 1)
    with pytest.raises(LimitError):
        load(tmp_path / "big.json")
