"""Tables that could be misread without a word give the right numbers, or say why they cannot."""

import io

import numpy as np
import pandas as pd
import pytest

from symphys import Model, Param, fit, read_table
from symphys.data.columns import columns, labels
from symphys.errors import DataError

LINE = Model({"y": "a*x"}, params={"a": 1})
ROWS = [f"r{k},{x},{y}\n" for k, (x, y) in enumerate([(1, 7), (4, 9), (6, 20), (9, 12)])]


def table(text):
    return read_table(io.StringIO(text))


@pytest.mark.parametrize("name", ["sample", "oven"])
@pytest.mark.parametrize("repeats", [1, 400])
@pytest.mark.parametrize(
    "written", [["2.1", "2.10"], ["04", "4"], ["1e3", "1000"], ["1" * 18, "1" * 17 + "2"]]
)
def test_labels_stay_as_written(name, repeats, written):
    found = table(f"{name},x\n" + "".join(f"{label},0.5\n" for label in written) * repeats)
    assert labels(found, name)[0] == written
    assert labels(found.iloc[::-1], name)[0] == written[::-1]


def test_a_label_from_one_file_is_known_in_another():
    model = Model({"y": "a*x"}, params={"a": Param(1, per="lot")})
    result = fit(model, table("lot,x,y\nA,1,2\nA,2,4\n12,1,5\n12,2,10\n"))
    assert result.predict(table("lot,x\n12,3\n")) == pytest.approx(15)


@pytest.mark.parametrize(
    "text",
    [
        'x,y,note\n1,2,dry\n2,4,"\n3,6,"\n4,8,wet\n',
        'x,y,note\n1,2,"dry\n2,4,wet\n3,6,wet"\n4,8,wet\n',
        'x,y,note\n1,2,dry\n2,4,"wet\n3,6,wet\n',
        'x,a,b,y\n1,p,q,2\n2,",",4\n',
    ],
)
def test_stray_quotes_swallow_no_rows(text):
    with pytest.raises(DataError, match="quote"):
        table(text)


def test_honest_quotes_are_kept():
    found = table('x,y,note\n1,2,2" pipe\n2,4,"two\nlines"\n3,6,3" pipe\n')
    assert found["note"].tolist() == ['2" pipe', "two\nlines", '3" pipe']


@pytest.mark.parametrize(
    "summary", ["Average,5,12\n", "Summe,20,48\n", "max,9,20\n", "SD,3.37,5.72\n", "Σ,20,48\n"]
)
@pytest.mark.parametrize("after", ["", "s1,2,3\ns2,7,8\ns3,8,31\n"], ids=["last", "in the middle"])
def test_summary_rows_are_refused(summary, after):
    with pytest.raises(DataError, match="count as a measurement"):
        table("id,x,y\n" + "".join(ROWS) + summary + after)


def test_an_unlabelled_total_is_refused_and_a_sample_named_max_is_not():
    with pytest.raises(DataError, match="totals"):
        table("id,x,y\n" + "".join(ROWS) + ",20,48\n")
    assert len(table("id,x,y\n" + "".join(ROWS) + "Max,3,14\n")) == 5


@pytest.mark.parametrize("text", ["n;p\n870;1\n1.250;2\n", "n\tp\n2.500\t1\n31.125\t2\n"])
def test_points_that_may_separate_thousands_are_refused(text):
    with pytest.raises(DataError, match="ambiguous"):
        table(text)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("n;p\n1.250;0,5\n1.200.000;2\n", [1250, 1.2e6]),
        ("n;p\n1.250;0.5\n3.125;2\n", [1.25, 3.125]),
        ("n,p\n1.250,1\n3.125,2\n", [1.25, 3.125]),
        ("n,p\n０．７５,1\n－１２,2\n", [0.75, -12]),
    ],
)
def test_other_cells_settle_what_a_number_means(text, values):
    assert table(text)["n"].tolist() == values


def test_series_are_paired_by_their_index():
    x = pd.Series([1.0, 2, 3, 4], index=list("abcd"))
    y = pd.Series([3.0, 6, 9, 100], index=x.index)
    assert columns({"x": x, "y": y[::-1]}, ["x", "y"])["y"].tolist() == y.tolist()
    weights = (y < 50).astype(float)[::-1]
    assert fit(LINE, {"x": x, "y": y}, weights=weights).params["a"] == pytest.approx(3)
    with pytest.raises(DataError, match="index of 'y' differs"):
        fit(LINE, {"x": x, "y": y.reset_index(drop=True)})


@pytest.mark.parametrize("form", ["{!r}", "{:.40f}"])
def test_long_files_keep_their_digits(form):
    values = np.random.default_rng(0).lognormal(-20, 8, 2000).tolist()
    cells = list(map(form.format, values))
    found = table("x,y\n" + "".join(f"{cell},0.5\n" for cell in cells))
    assert found["x"].tolist() == list(map(float, cells))


def test_polars_frames():
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame({"x": [1, 2, 1, 2], "y": [2.0, 4, 5, 10], "lot": list("AABB")})
    model = Model({"y": "a*x"}, params={"a": Param(1, per="lot")})
    assert fit(model, frame).params["a"] == pytest.approx({"A": 2, "B": 5})
    with pytest.raises(DataError, match="'x' is empty or NaN"):
        LINE.predict(polars.DataFrame({"x": [1, None]}))


@pytest.mark.parametrize("mode", ["r", "rb"])
def test_open_files(tmp_path, mode):
    (path := tmp_path / "run.csv").write_text("x;y\n1;2,5\n2;5\n")
    with path.open(mode) as file:
        assert fit(LINE, file).params["a"] == pytest.approx(2.5)
    with pytest.raises(DataError, match="Cannot read it"):
        read_table(file)
