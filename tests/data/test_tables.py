from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symphys.data import lines
from symphys.data.tables import read_table
from symphys.errors import DataError, LimitError

CLEAN = "sample,T (°C),η\nA,20.5,0.001\nB,1040,1.234\nC,-3,2.5e-07\n"
EXPECTED = {"sample": ["A", "B", "C"], "T (°C)": [20.5, 1040, -3], "η": [0.001, 1.234, 2.5e-7]}
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, encoding="utf-8"):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode(encoding))
        return read_table(path)

    return write_and_read


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        SEMICOLONS,
        SEMICOLONS.replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\nB", "\n\n  \n,,\nB") + ",,\n\n",
        CLEAN.replace("-3", "−3"),
        CLEAN.replace("1040", '"1,040.0"'),
        CLEAN.replace("\nA", "\n,°C,Pa s\nA"),
        "Results, March; second run\n\n" + CLEAN,
        "Operator,Ann\nRows,3\n\n" + CLEAN,
        ",Inputs,Outputs\n" + CLEAN,
        "sep=;\n" + SEMICOLONS,
        "".join(f"setting {n},{n}\n" for n in range(70)) + CLEAN,
        f"```csv\n{CLEAN}```\n",
        "# " + CLEAN,
        SEMICOLONS.replace(".", ",").replace("1040", "1\xa0040,0"),
        'sample,T (°C),η\nA,"20,5","0,001"\nB,1040,"1,234"\nC,-3,"2,5e-07"',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_every_way_of_saving_gives_the_same_table(read, text, encoding):
    table = read(text, encoding)
    assert table.to_dict("list") == EXPECTED
    assert table["η"].dtype == table["T (°C)"].dtype == float


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
@pytest.mark.parametrize("name", ["°C", "µ", "Viscosité (mPa·s)", "rate(s-¹)", "Größe²"])
def test_short_files_keep_their_symbols(read, name, encoding):
    assert list(read(f"x;{name}\n1;2,5\n", encoding)) == ["x", name]


def test_workbook_gives_the_same_table(tmp_path):
    rows = [["Title"], [], [" sample", "T (°C) ", "η"], *zip(*EXPECTED.values(), strict=True)]
    assert read_table(workbook(tmp_path / "t.xlsx", data=rows)).to_dict("list") == EXPECTED


def test_several_filled_sheets_need_a_choice(tmp_path):
    path = workbook(tmp_path / "t.xlsx", a=[["x"], [1]], b=[["x"], [2]])
    with pytest.raises(DataError, match="Several sheets.*'a', 'b'"):
        read_table(path)
    assert read_table(path, sheet="b")["x"].tolist() == [2]
    with pytest.raises(DataError, match="No filled sheet is named 'c'"):
        read_table(path, sheet="c")


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=8),
    st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", ","), (" ", ".")]),
)
def test_floats_are_read_exactly(tmp_path_factory, values, style):
    separator, mark = style
    lines = [f"{value!r}{separator}0.5".replace(".", mark) for value in values]
    path = tmp_path_factory.getbasetemp() / "exact.csv"
    path.write_text("\n".join([f"x{separator}y", *lines]))
    assert read_table(path)["x"].tolist() == values


def test_one_column_with_decimal_commas(read):
    assert read("x\n1,5\n2,25\n")["x"].tolist() == [1.5, 2.25]


def test_bad_cells_stay_text_and_empty_cells_are_nan(read):
    table = read("x;y\n1,5;n/a\n;2\n3;4\n")
    assert table["y"].tolist() == ["n/a", 2, 4]
    np.testing.assert_array_equal(table["x"], [1.5, np.nan, 3])


def test_labels_that_look_like_numbers_stay_text(read):
    assert read("id,x\n2024_01,1\nNA,2\n")["id"].tolist() == ["2024_01", "NA"]


def test_names_that_look_like_units_are_still_names(read):
    assert list(read("Pendulum\nm,s\n1,2\n")) == ["m", "s"]


def test_saved_index_does_not_shift_the_columns(read):
    table = read(pd.DataFrame({"x": [5.0, 6.0]}).to_csv())
    assert table.to_dict("list") == {"column 1": [0, 1], "x": [5, 6]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x;y\n1,234;5\n", "'1,234' in column 'x' is ambiguous"),
        ('x,y\n"1,234",0.5\n', "'1,234' in column 'x' is ambiguous"),
        ("x;y\n1.234;0,5\n", "'1.234' in column 'x' is ambiguous"),
        ("x;y\n1,5;1\n2.5;2\n", "mixes decimal points and decimal commas"),
        ("x,x\n1,2\n", "Two columns are named 'x'"),
        ("x,y\n1,5,2,5\n", "Column 3 has no name"),
        ("x,y\n" + "1,2\n" * 1500 + "1,2,3\n", "row 1502"),
        ("1,2\n3,4\n", "Add a row of column names"),
        ("x,y\n", "no rows of data"),
        ('x,note\n1,"open\n2,b\n', "The row '1,.*' opens a quote"),
        ('x,note\n1,"\n2,b\n3,"\n4,c\n', "The row '1,.*' opens a quote"),
        ("id,x\na,1\nb,2\nTotal,3\n", "row labelled 'Total'"),
        ("id,x\n" + "a,1\n" * 9000 + "Mean,1\n", "row labelled 'Mean'"),
        ("shear rate stress\n1 2.5\n", "Row 2 has 2 cells between spaces, and the header has 3"),
        ("", "is empty"),
        ("\0\1\2\0\0\0\0", "neither text nor a workbook"),
        ("PK\x03\x04broken", "Cannot open the workbook"),
    ],
    ids=lambda value: value[:20],
)
def test_a_doubtful_file_is_refused_with_the_cause(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text)


def test_numpy_header_does_not_shift_the_columns(tmp_path):
    np.savetxt(tmp_path / "t.dat", [[1, 2], [3, 4]], header="x y")
    assert read_table(tmp_path / "t.dat").to_dict("list") == {"x": [1, 3], "y": [2, 4]}


def test_a_bad_first_row_is_not_taken_for_the_names(read):
    assert read("id,x\na,n/a\nb,2\n").to_dict("list") == {"id": ["a", "b"], "x": ["n/a", 2]}


def test_open_document_sheet(tmp_path):
    space = "urn:oasis:names:tc:opendocument:xmlns"
    cells = (
        'office:value-type="string"><text:p>x</text:p>',
        'office:value-type="float" office:value="2.5">',
    )
    row = "<table:table-row><table:table-cell {}</table:table-cell></table:table-row>"
    rows = "".join(map(row.format, cells))
    names = " ".join(f'xmlns:{name}="{space}:{name}:1.0"' for name in ("office", "table", "text"))
    with ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {names}><office:body><office:spreadsheet>"
            f'<table:table table:name="a">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert read_table(tmp_path / "t.ods").to_dict("list") == {"x": [2.5]}


def test_a_sheet_of_notes_is_passed_over(tmp_path):
    path = workbook(tmp_path / "t.xlsx", notes=[["Read me"]], data=[["x"], [2]])
    assert read_table(path)["x"].tolist() == [2]


_CELLS = ["", " ", "7", "-0.5", "2,5", "1,234", "1.234", "1e999", "nan", "True", "a b", '"', '"1"']


def outcome(path):
    try:
        return repr(read_table(path).to_dict("list"))
    except DataError as error:
        return str(error)


@settings(max_examples=150)
@given(
    st.sampled_from(",;\t "),
    st.sampled_from(["1", "0.1234567890123456789", "0,25", "1.234"]),
    st.lists(st.lists(st.sampled_from(_CELLS), max_size=3), max_size=3),
)
def test_long_tables_are_read_as_short_ones_are(tmp_path_factory, separator, usual, odd_rows):
    rows = [["x", "y"], *[[usual, "3"]] * 70, *odd_rows, *[[usual, "3"]] * 9]
    path = tmp_path_factory.getbasetemp() / "long.csv"
    path.write_text("\n".join(map(separator.join, rows)))
    usual_way = outcome(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "_BULK_ROWS", 0)
        assert outcome(path) == usual_way


@settings(max_examples=300)
@given(st.text() | st.text('xy12.,;\t \n"#-'))
def test_any_text_gives_a_table_or_our_error(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(text.encode())
    assert outcome(path).startswith(("{", str(path)))


def test_limits(tmp_path, read):
    with pytest.raises(LimitError, match="30,001 columns"):
        read("x,y\n1,2\n" + "1," * 30_000)
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(300 << 20)
    with pytest.raises(LimitError, match="300 MiB"):
        read_table(tmp_path / "big.csv")
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1000000"] = "x", 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(LimitError, match="1,000,000 rows and 16,384 columns"):
        read_table(tmp_path / "far.xlsx")


def test_damaged_old_workbooks(reference, tmp_path):
    whole = (reference / "data/instruments/trios_two_flow_sweeps.xls").read_bytes()
    random = np.random.default_rng(0)
    for _ in range(40):
        raw = np.frombuffer(whole, np.uint8).copy()
        raw[random.integers(8, len(raw), 10)] = 255
        (tmp_path / "t.xls").write_bytes(raw[: random.choice([len(raw), 5000])].tobytes())
        assert outcome(tmp_path / "t.xls").startswith(("{", str(tmp_path)))


def test_missing_file_is_named(tmp_path):
    with pytest.raises(DataError, match="absent.csv"):
        read_table(tmp_path / "absent.csv")


def test_concrete_as_downloaded_and_as_saved(reference):
    clean = np.loadtxt(reference / "data/regression/concrete.csv", delimiter=",", skiprows=1)
    for name in ("concrete_original.xls", "concrete_semicolons.csv"):
        table = read_table(reference / "data/regression" / name)
        np.testing.assert_allclose(table.to_numpy(), clean, atol=0.06)
