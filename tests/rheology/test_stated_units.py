"""A unit that a file states is used, wherever it stands, in fits and in their predictions."""

import io

import numpy as np
import pytest

import symphys
from symphys import read_table
from symphys.errors import DataError
from symphys.rheology import fit_family, fit_law, rank_laws, read

BODY = "60,250\n600,250\n6000,250\n"
CELSIUS = np.repeat([20, 40, 60], 4)
RATE = np.tile([1, 3, 10, 30], 3)
TRUE = 2 * np.exp(3e4 / 8.314462618 * (1 / (CELSIUS + 273.15) - 1 / 313.15))


def oil(header="shear_rate,viscosity,temperature\n1/min,mPa s,°C"):
    rows = zip(60 * RATE, 1e3 * TRUE, CELSIUS, strict=True)
    return io.StringIO(header + "".join(f"\n{a},{b},{c}" for a, b, c in rows))


@pytest.mark.parametrize("reader", [read, read_table])
@pytest.mark.parametrize(
    "text",
    [
        "shear_rate,viscosity\n1/min,cP\n" + BODY,
        "[1/min],[cP]\nshear_rate,viscosity\n" + BODY,
        "Shear rate (1/min),Viscosity in cP\n" + BODY,
        "Viscosity in cP\nshear rate [1/min],viscosity\n" + BODY,
        "shear rate [1/min],viscosity,unit\n60,250,cP\n600,0.25,Pa s\n6000,2.5,P\n",
    ],
)
def test_a_unit_is_found_wherever_it_stands(reader, text):
    result = fit_law(reader(io.StringIO(text)), "newtonian")
    assert result.params["eta"] == pytest.approx(0.25)
    assert result.model.domain["shear_rate"] == pytest.approx((1, 100))


@pytest.mark.parametrize(
    "fitted",
    [
        lambda data: fit_law(data, "newtonian", shift="arrhenius"),
        lambda data: rank_laws(data, "temperature", ["newtonian"]).best,
        lambda data: fit_family(data, "temperature"),
    ],
    ids=["law", "ranking", "family"],
)
def test_a_result_takes_the_table_that_it_was_fitted_to(fitted, tmp_path):
    table = read_table(oil())
    symphys.save(fresh := fitted(table), tmp_path / "oil.json")
    for result in (fresh, symphys.load(tmp_path / "oil.json")):
        for data in (table, oil(), read(oil())):
            assert result.predict(data) == pytest.approx(TRUE, rel=0.02)
        assert np.mean(result.interval(table), axis=0) == pytest.approx(TRUE, rel=0.05)
        assert not result.outside(table).any()
        with pytest.raises(DataError, match="another scale"):
            result.predict(io.StringIO("shear_rate,temperature\n1,40\n"))


@pytest.mark.parametrize("reader", [read, read_table])
def test_a_temperature_with_no_unit_is_not_taken_for_kelvin(reader):
    text = "shear_rate,viscosity,temperature\n1,9,180\n9,9,180\n1,4,220\n9,4,220\n"
    with pytest.raises(DataError, match="has no unit"):
        fit_law(reader(io.StringIO(text)), "newtonian", shift="arrhenius")


def test_a_fit_to_bare_temperatures_refuses_stated_ones():
    result = fit_family(oil("shear_rate (1/min),viscosity (cP),temperature"), "temperature")
    with pytest.raises(DataError, match="another scale"):
        result.predict(oil())


def test_a_column_that_its_owner_has_converted_is_not_converted_again():
    table = read_table(io.StringIO("shear_rate,viscosity\n1/s,cP\n" + BODY))
    table["viscosity"] /= 1000
    assert fit_law(table, "newtonian").params["eta"] == pytest.approx(0.25)
