"""Each instrument's layout gives the values that its cells hold."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from python_calamine import CalamineWorkbook

from symphys.data.tables import read_table
from symphys.errors import DataError, SymphysError
from symphys.rheology import SkippedWarning, read

FLOW = ["shear_rate", "stress", "viscosity"]

FRENCH = """Projet:\tCrèmes
Test:\tCrème à 5 %
Résultat:\tCourbe d'écoulement 1

Interval et points de données:\t1\t2
Interval données:\tN° du point\tGradient de Cisaillement\tContrainte de Cisaillement\tViscosité\
\tTempérature
\t\t\t\t\t
\t\t[1/s]\t[Pa]\t[mPa·s]\t[°C]
\t1\t0,5\t1,250\t2500\t20,01
\t2\t10\t4,5E+00\t450\t19,99

Interval et points de données:\t2\t1
Interval données:\tN° du point\tGradient de Cisaillement\tContrainte de Cisaillement\tViscosité\
\tTempérature
\t\t\t\t\t
\t\t[1/s]\t[kPa]\t[Pa·s]\t[°C]
\t1\t10\t0,004\t0,4\t20
"""
TRIOS = """Filename,gel 4
Geometry name,"40 mm cone, 2°"
[Geometry Parameters]
Gap,52 µm
[step]
Frequency sweep - 1
Angular frequency,Storage modulus,Stress,Shear rate,Viscosity
rad/s,Pa,Pa,1/s,Pa.s
1,210.5,0.02,0.001,20

[step]
Flow sweep - 2
Number of points,2
Time,Step time,Stress (step),Stress,Shear rate,Viscosity
min,min,MPa,MPa,1/s,Pa.s
7.5,0.5,9E-06,2E-05,100,0.2
8,1,9E-06,8E-06,10,0.8
[Analysis]
Terms,3
"""
KINEXUS = """Sample Description;Action Name;Time (action)(s);Time (sample)(s);Temperature(°C);\
Shear rate(s-¹);Shear stress(Pa);Frequency(Hz);Complex shear stress(Pa)
paste;Ramp up;5,0;65,0;25,00;0,100;12,5;;
paste;Ramp up;10,0;70,0;25,01;2,000;30;;
paste;Amplitude table;3,0;80,0;25,00;;;1,000;0,52
paste;Ramp up;5,0;95,0;25,00;4,000;44;;
"""
HAAKE = """C:\\Data\\ketchup.rwd
Job: flow curve

;GP in 1/s;Tau in Pa;Eta in Pas;T in °C;t in s;t_seg in s;G' in Pa;
1|1;0,5000;21,00;42,00;23,0;12,0;2,0; ;
1|2;5,000;35,00;7,000;23,1;14,0;4,0; ;
2|1; ; ; ;23,0;20,0;1,0;310,5;
3|1;5,000;33,00;6,600;23,0;31,0;2,0; ;
"""
BARE = "Schergeschwindigkeit;Viskosität\n[1/min];[cP]\n30;1200,5\n600;310\n"

LAYOUTS = {
    "french": (
        FRENCH,
        "utf-16",
        {
            "curve": ["Crème à 5 %, interval 1"] * 2 + ["Crème à 5 %, interval 2"],
            "shear_rate": [0.5, 10, 10],
            "stress": [1.25, 4.5, 4],
            "viscosity": [2.5, 0.45, 0.4],
            "temperature": [293.16, 293.14, 293.15],
        },
        [],
    ),
    "trios": (
        TRIOS,
        "utf-8",
        {
            "curve": ["Flow sweep - 2"] * 2,
            "shear_rate": [100, 10],
            "stress": [20, 8],
            "viscosity": [0.2, 0.8],
            "time": [30, 60],
        },
        ["Frequency sweep - 1"],
    ),
    "kinexus": (
        KINEXUS,
        "cp1252",
        {
            "curve": ["Ramp up", "Ramp up", "Ramp up (2)"],
            "shear_rate": [0.1, 2, 4],
            "stress": [12.5, 30, 44],
            "viscosity": [125, 15, 11],
            "temperature": [298.15, 298.16, 298.15],
            "time": [5, 10, 5],
        },
        ["Amplitude table"],
    ),
    "haake": (
        HAAKE,
        "cp1252",
        {
            "curve": ["segment 1", "segment 1", "segment 3"],
            "shear_rate": [0.5, 5, 5],
            "stress": [21, 35, 33],
            "viscosity": [42, 7, 6.6],
            "temperature": [296.15, 296.25, 296.15],
            "time": [2, 4, 2],
        },
        ["segment 2"],
    ),
    "bare": (
        BARE,
        "latin-1",
        {
            "curve": ["bare", "bare"],
            "shear_rate": [0.5, 10],
            "stress": [0.60025, 3.1],
            "viscosity": [1.2005, 0.31],
        },
        [],
    ),
}


def assert_holds(table, expected):
    assert list(table) == [*expected, "step", "usable", "file"]
    assert table["curve"].tolist() == expected["curve"]
    for name in list(expected)[1:]:
        assert_allclose(table[name], expected[name], rtol=1e-13)


@pytest.mark.filterwarnings("ignore::symphys.rheology.SkippedWarning")
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout(tmp_path, layout, line_end):
    text, encoding, expected, skipped = LAYOUTS[layout]
    path = tmp_path / f"{layout}.csv"
    path.write_bytes(text.replace("\n", line_end).encode(encoding))
    table = read(path)
    assert_holds(table, expected)
    assert table.attrs["skipped"] == skipped


def test_trios_workbook_with_empty_and_oscillatory_sheets(tmp_path):
    long_name = "Flow sweep from high to low rate - 2"
    sheets = {
        "Details": [["Shear rate", "100 to 1 1/s"], ["Points", 5]],
        "Conditioning": [["Conditioning"]],
        "Amplitude sweep - 1": [
            ["Amplitude sweep - 1"],
            ["Storage modulus", "Oscillation stress"],
            ["Pa", "Pa"],
            [80, 0.1],
        ],
        long_name[:31]: [
            [long_name],
            ["Shear rate", "Stress", "Gap"],
            ["1/s", "kPa", "µm"],
            [100, 0.05, 500],
            [1, 0.002, 501],
        ],
    }
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        list(map(book.create_sheet(name).append, rows))
    book.save(tmp_path / "run.xlsx")
    with pytest.warns(SkippedWarning, match=r"'Amplitude sweep - 1' \(oscillatory\)"):
        table = read(tmp_path / "run.xlsx")
    expected = {"shear_rate": [100, 1], "stress": [50, 2], "viscosity": [0.5, 2]}
    assert_holds(table, {"curve": [long_name] * 2, **expected})


def test_interval_that_does_not_repeat_its_names(tmp_path):
    head, tail = FRENCH.split("Interval et points de données:\t2\t1\n")
    path = tmp_path / "run.csv"
    path.write_text(f"{head}Interval et points de données:\t2\t1\n\t3\t20\t5\t250\t20\n", "utf-16")
    table = read(path)
    assert table["curve"].nunique() == 2
    assert table["viscosity"].tolist() == [2.5, 0.45, 0.25]


def test_an_error_names_file_test_column_and_row(tmp_path):
    path = tmp_path / "run.csv"
    path.write_text(FRENCH.replace("\t450\t", "\t45O\t"), "utf-16")
    with pytest.raises(DataError, match=r"run.csv: 'Crème à 5 %': .*'Viscosité'.*'45O'.*row 10"):
        read(path)


@pytest.fixture
def instruments(reference):
    return reference / "data/instruments"


def sheet_rows(path, name):
    sheet = CalamineWorkbook.from_path(path).get_sheet_by_name(name, load_merged_cells=False)
    return sheet.to_python(False)


@pytest.mark.parametrize(
    ("name", "encoding", "curves", "unusable"),
    [
        ("constant_rate_utf16.csv", "utf-16", 1, 0),
        ("single_utf16.csv", "utf-16", 1, 3),
        ("multi_test_utf16.csv", "utf-16", 12, 26),
        ("resaved_latin1.txt", "latin-1", 12, 26),
        ("multi_test.xlsx", None, 12, 26),
    ],
)
def test_rheocompass_files(instruments, name, encoding, curves, unusable):
    path = instruments / f"rheocompass_{name}"
    if encoding:
        rows = [line.split("\t") for line in path.read_text(encoding).splitlines()]
    else:
        rows = sheet_rows(path, "Steady State Viscosity Curve-LO")
    cells = np.array([row[2:6] for row in rows if len(row) > 5 and not row[0] and row[1]], float)
    table = read(path)
    assert_allclose(table[["time", *FLOW]], cells * [1, 1, 1, 1e-3], rtol=1e-15)
    assert table["curve"].unique().tolist() == [row[1] for row in rows if row[0] == "Test:"]
    assert (table["curve"].nunique(), (table["stress"] <= 0).sum()) == (curves, unusable)
    # These are Newtonian oils, whose raw readings stray up to 30-fold.
    kept = table[table["usable"]].groupby("curve")["viscosity"]
    assert (kept.max() < 2 * kept.min()).all() and kept.size().min() > 10


def test_trios_text_file(instruments):
    path = instruments / "trios_multi_technique.txt"
    lines = path.read_text("utf-8").partition("\nFlow ramp - 3\n")[2].strip().split("\n")
    names, _, *rows = (line.split("\t") for line in lines)
    cells = pd.DataFrame(rows, columns=names)
    cells = cells[["Shear rate", "Stress", "Viscosity", "Step time", "Temperature"]].astype(float)
    with pytest.warns(SkippedWarning, match="Amplitude sweep - 1.*Frequency sweep - 2"):
        table = read(path)
    expected = cells * [1, 1e6, 1, 60, 1] + [0, 0, 0, 0, 273.15]
    assert_allclose(table[[*FLOW, "time", "temperature"]], expected, rtol=1e-15)


def test_trios_workbook_file(instruments):
    path = instruments / "trios_two_flow_sweeps.xls"
    table = read(path)
    assert table["curve"].unique().tolist() == ["Flow sweep - 1", "Flow sweep - 2"]
    for name, curve in table.groupby("curve"):
        _, names, _, *rows = sheet_rows(path, name)
        cells = pd.DataFrame(rows, columns=names)[
            ["Shear rate", "Stress", "Viscosity", "Step time"]
        ]
        assert_allclose(curve[[*FLOW, "time"]], cells, rtol=0)


_PIECES = st.sampled_from([*'\t;, \n"[]():|-#0', "", "[step]\n", "Interval:", "1e999", "nan", "é"])


@pytest.mark.filterwarnings("error", "ignore::symphys.rheology.SkippedWarning")
@settings(max_examples=300)
@given(
    st.sampled_from([FRENCH, TRIOS, KINEXUS, HAAKE, BARE]),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 80), _PIECES), max_size=4),
)
def test_a_damaged_file_gives_a_table_or_our_error(tmp_path_factory, text, edits):
    for place, length, piece in edits:
        start = int(place * len(text))
        text = text[:start] + piece + text[start + length :]
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_text(text, "utf-8")
    for reader in (read_table, read):
        try:
            table = reader(path)
        except SymphysError as error:
            assert "damaged.csv" in str(error)
        else:
            assert len(table)
