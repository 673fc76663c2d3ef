"""Plain tables, units, folders and sheets of formulations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from symphys import Model
from symphys.errors import DataError, ModelError
from symphys.files import csv_text
from symphys.rheology import SkippedWarning, read

CURVE = "shear rate,stress\n1,2\n10,5\n"


@pytest.fixture
def write(tmp_path):
    def write(text, name="run.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("name", "quantity", "value"),
    [
        ("Viscosity (mPa·s)", "viscosity", 2e-3),
        ("viscosity [MPa.s]", "viscosity", 2e6),
        ("VISCOSITY (PA S)", "viscosity", 2),
        ("Viscosity η (Pa-s)", "viscosity", 2),
        ("viscosity_cP", "viscosity", 2e-3),
        ("eta / P", "viscosity", 0.2),
        ("Eta in mPas", "viscosity", 2e-3),
        ("Apparent viscosity", "viscosity", 2),
        ("Shear Stress (dyn/cm²)", "stress", 0.2),
        ("τ（kPa）", "stress", 2e3),
        ("stress_mPa", "stress", 2e-3),
        ("Shear stress (lbf/100 ft^2)", "stress", 0.957605),
        ("stress psi", "stress", 13789.51),
    ],
)
def test_names_and_units(write, name, quantity, value):
    table = read(write(f"γ̇ (s⁻¹),{name}\n4,2\n"))
    assert table[quantity][0] == pytest.approx(value, rel=1e-6)
    assert table["stress"][0] == pytest.approx(4 * table["viscosity"][0])


@pytest.mark.parametrize(
    ("name", "quantity", "value"),
    [
        ("T (°C)", "temperature", 323.15),
        ("T_C", "temperature", 323.15),
        ("Temp (°F)", "temperature", 283.15),
        ("T in K", "temperature", 50),
        ("temperature", "temperature", 50),
        ("t (min)", "time", 3000),
        ("T", "T", 50),
        ("tau (s)", "tau (s)", 50),
        ("stress_error", "stress_error", 50),
    ],
)
def test_other_columns(write, name, quantity, value):
    table = read(write(f"stress,viscosity,{name}\n6,2,50\n"))
    assert table[quantity][0] == pytest.approx(value)
    assert table["shear_rate"][0] == 3


def test_readings_that_cannot_be_fitted_are_kept_and_flagged(write):
    table = read(write("rate,stress\n0,1\n1,-2\n2,n/a\n3,\n,\n4,8\n"))
    assert table["usable"].tolist() == [False, False, False, False, True]
    assert_allclose(table["viscosity"], [np.nan, -2, np.nan, np.nan, 2])
    assert "4 of 5 readings" in table.attrs["notes"][0]


@pytest.mark.parametrize(
    ("text", "message", "options"),
    [
        ("rate,viscosity (cSt)\n1,2\n", r"'\(cSt\)' of column .* unknown", {"viscosity": "Pa s"}),
        ("rate (rpm),viscosity\n1,2\n", r"'\(rpm\)' of column .* unknown", {"shear_rate": "1/s"}),
        ("rate,viscosity (MPA.S)\n1,2000\n", "milli and M is mega", {"viscosity": "mPa s"}),
        ("rate,Viscosity (MPa S)\n1,2000\n", "milli and M is mega", {"viscosity": "mPa s"}),
        ("rate,stress,viscosity\n1,2,2000\n", "1e\\+03 times 'stress'", {"viscosity": "cP"}),
    ],
)
def test_a_doubtful_unit_is_refused_until_it_is_given(write, text, message, options):
    with pytest.raises(DataError, match=message):
        read(write(text))
    assert read(write(text), units=options)["stress"].tolist() == [2]


@pytest.mark.parametrize(
    ("text", "message", "options"),
    [
        ("rate,Stress,Shear stress\n1,2,3\n", "'Stress'.*and 'Shear stress'", {"stress": "stress"}),
        ("D,stress\n1,2\n", "only stress was found", {"shear_rate": "D"}),
        ("x,y (mPa)\n1,2000\n", "No flow curve", {"shear_rate": "x", "stress": "y (mPa)"}),
        ("rate,stress,time (shift)\n1,2,3\n", "unknown", {"time": None}),
    ],
)
def test_a_doubtful_column_is_refused_until_it_is_chosen(write, text, message, options):
    with pytest.raises(DataError, match=message):
        read(write(text))
    assert read(write(text), columns=options)["stress"].tolist() == [2]


def test_letter_case_of_a_files_columns_does_not_matter(write):
    table = read(write("PHI,RATE,STRESS\n0.5,1,2\n"))
    assert Model({"y": "phi * stress"}).predict(table).tolist() == [1]


def test_misspelt_options(write):
    with pytest.raises(DataError, match="No table has the column 'tau'"):
        read(write(CURVE), columns={"stress": "tau"})
    with pytest.raises(ModelError, match="Did you mean 'stress'"):
        read(write(CURVE), units={"stres": "Pa"})
    with pytest.raises(DataError, match="read takes paths"):
        read(3)


@pytest.fixture
def family():
    rate, phi, heat = (v.ravel() for v in np.meshgrid([1.0, 3, 9, 27], [0.1, 0.2], [20.0, 40]))
    table = pd.DataFrame({"phi": phi, "T (°C)": heat, "rate": rate, "rpm": 2 * rate})
    return table.assign(stress=rate * phi / heat)


@pytest.mark.parametrize("order", [["phi", "T (°C)"], ["rate"], ["stress"]])
def test_curves_of_a_plain_table_in_any_order(write, family, order):
    table = read(write(family.sort_values(order, kind="stable").to_csv(index=False)))
    assert table.groupby("curve")["shear_rate"].apply(sorted).tolist() == [[1, 3, 9, 27]] * 4
    assert "phi=0.1, T (°C)=40" in set(table["curve"])
    assert_allclose(table["viscosity"], table["phi"] / table["T (°C)"])


def test_a_wandering_temperature_does_not_split_a_curve(write, family):
    family = family.sort_values(["T (°C)", "phi"])
    family["T (°C)"] += np.tile([0, 0, 0.02, 0.02], 4)
    assert read(write(family.to_csv(index=False)))["curve"].nunique() == 4


@pytest.mark.parametrize("name", ["curve", "Sample"])
def test_a_label_in_only_the_first_row_of_its_curve(write, name):
    table = read(write(f"{name},rate,stress\nA,1,2\n,3,4\nB,1,2\n,3,4\n"))
    assert table["curve"].tolist() == ["A", "A", "B", "B"]


def test_each_sheet_of_a_workbook_is_read(tmp_path):
    with pd.ExcelWriter(tmp_path / "runs.xlsx") as book:
        for name in ("Details", "gel"):
            pd.DataFrame({"rate": [1], "stress": [2]}).to_excel(book, sheet_name=name, startcol=2)
    assert read(tmp_path / "runs.xlsx")["curve"].tolist() == ["Details", "gel"]


def test_tables_under_one_another(write):
    table = read(write("gel\nrate,stress\n1/s,Pa\n1,2\n3,4\n\nsol\nrate,stress\n1/s,mPa\n1,500\n"))
    assert table["curve"].tolist() == ["gel", "gel", "sol"]
    assert table["stress"].tolist() == [2, 4, 0.5]


def test_oscillatory_rows_of_a_plain_table_are_reported(write):
    with pytest.warns(SkippedWarning, match=r"'1 rows' \(oscillatory\)"):
        table = read(write("rate,stress,Frequency (Hz)\n1,2,\n3,4,10\n"))
    assert table["stress"].tolist() == [2]


def test_the_result_reads_back(write, family):
    table = read(write(family.drop(columns="T (°C)").assign(curve=family["T (°C)"]).to_csv()))
    table.loc[0, "usable"] = False
    pd.testing.assert_frame_equal(read(write(csv_text(table))), table)


def test_shared_families(reference):
    curves = {"blood_wells1962": 5, "hard_spheres_petekidis2004": 5, "micelles_polymer_T": 7}
    for name, count in curves.items():
        assert read(reference / f"data/families/{name}.csv")["curve"].nunique() == count


def test_folder(write, tmp_path):
    write(CURVE, "a.csv"), write(CURVE, "a.TXT"), write(CURVE, "b.csv"), write("\0", "~$b.xlsx")
    write("Measured on Monday, by the new method.\nThe viscosity was high.\n", "notes.txt")
    sheet = write("File;Oil\nA.csv;0,1\na.txt;0,15\nb;0,2\nc;0,3\n", "sheet.csv")
    with pytest.warns(SkippedWarning, match="'notes'"):
        table = read(tmp_path, sheet)
    assert dict(zip(table["curve"], table["Oil"], strict=True)) == {
        "a.TXT": 0.15,
        "a.csv": 0.1,
        "b": 0.2,
    }
    assert "No curve fits the formulations ['c']." in table.attrs["notes"]


def test_a_broken_file_in_a_folder_is_not_passed_over(write, tmp_path):
    write(CURVE, "a.csv"), write(CURVE + "1,5,2,5\n", "b.csv")
    with pytest.raises(DataError, match="b.csv: Column 3 has no name"):
        read(tmp_path)


def test_temperatures_with_and_without_a_unit_are_not_mixed(write):
    paths = [
        write(f"rate,stress,temperature{unit}\n1,2,20\n", name)
        for unit, name in [("", "a.csv"), (" (°C)", "b.csv")]
    ]
    with pytest.raises(DataError, match="b.csv gives the unit of its temperature and a.csv does"):
        read(paths)


@pytest.fixture
def two_files(write):
    text = "curve,rate,stress\nup 20C,1,2\ndown 30C,1,3\n"
    return [write(text, "007.csv"), write(text, "8.csv")]


@pytest.mark.parametrize(
    ("sheet", "expected"),
    [
        ({"file": [8, 7], "x": [1, 2]}, [2, 2, 1, 1]),
        ({"Curve": [" UP 20C", "down 30C"], "x": [1, 2]}, [1, 2, 1, 2]),
        ({"x": [1, 2], "Sample": ["007", "8.csv"]}, [1, 1, 2, 2]),
        ({"file": [7, 8, 8], "curve": [None, "up 20C", "down 30C"], "x": [1, 2, 3]}, [1, 1, 2, 3]),
        ({"file": [7, 8], "x": [1, None]}, [1, 1]),
    ],
)
def test_formulations_join_by_curve_or_file(two_files, sheet, expected):
    assert read(two_files, sheet)["x"].tolist() == expected


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        ({"curve": ["up 20C"], "x": [1]}, "no row for the curve '007: down 30C'"),
        ({"file": [7, 8, 8], "x": [1, 2, 3]}, "Two formulations fit the curve '8: up 20C'"),
        ({"name": ["p", "q"], "x": [1, 2]}, "need a column named 'curve' or 'file'"),
        ({"file": [7, 8], "stress": [1, 2]}, "both give 'stress'"),
        ({"file": [7, 8], "x": [1]}, "not columns of one length"),
        ({"file": [7, 8]}, "hold only names"),
    ],
)
def test_formulations_that_do_not_fit(two_files, sheet, message):
    with pytest.raises(DataError, match=message):
        read(two_files, sheet)


def test_columns_from_names(two_files):
    table = read(two_files, patterns={"T_C": r"(\d+)C$", "way": "up|down"})
    assert table["T_C"].tolist() == [20, 30, 20, 30]
    assert table["way"].tolist() == ["up", "down", "up", "down"]
    with pytest.raises(DataError, match="fits no name"):
        read(two_files, patterns={"pH": r"pH(\d)"})
