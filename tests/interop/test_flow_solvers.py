"""The files for flow solvers give the model's viscosity, and OpenFOAM gives the exact flow."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from symphys import Model, Param, export
from symphys.errors import ModelError
from symphys.rheology import fit_family

RATES = np.logspace(-2, 2, 17)
PASTE = Model(
    {"viscosity": "(y0*c + 2*shear_rate**0.5)/shear_rate"},
    params={"y0": Param(1, per="clay", values={"red": 3, "white */": 5})},
    domain={"shear_rate": (0.1, 100)},
)
AT = {"clay": "white */", "c": 2}
UDF_H = """
typedef double real;
#define C_STRAIN_RATE_MAG(c, t) (c)
#define DEFINE_PROPERTY(name, c, t) real name(double c, void *t)
"""
MAIN = """
#include <stdio.h>
int main(void) {
    printf("%.17g %.17g", predict_viscosity(0, 0), predict_viscosity(4, 0));
    return 0;
}
"""


def test_the_openfoam_table_follows_the_model_and_is_finite_at_rest():
    text = export(PASTE, "openfoam", at=AT, density=1250)
    rate, nu = np.array(re.findall(r"^ +\((\S+) (\S+)\)$", text, re.M), float).T
    at = np.geomspace(1e-3, 1e5, 999)
    assert 1250 * np.interp(at, rate, nu) == pytest.approx((10 + 2 * at**0.5) / at, rel=1e-3)
    assert (rate[0], nu[0]) == (0, nu[1])


@pytest.mark.parametrize("compiler", ["gcc", "g++"])
def test_the_fluent_function_compiles_against_a_stand_in_header(compiler, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    (tmp_path / "udf.h").write_text(UDF_H)
    (tmp_path / "paste.c").write_text(export(PASTE, "fluent", at=AT, rest_rate=0.01) + MAIN)
    subprocess.run([compiler, "-Wall", "-Werror", "paste.c", "-lm"], cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "a.out"], text=True)
    assert list(map(float, printed.split())) == pytest.approx([1020, 3.5])


@pytest.mark.parametrize(
    ("model", "solver", "options", "message"),
    [
        (PASTE, "openfoam", {"at": AT}, "needs the density"),
        (PASTE, "openfoam", {"at": AT, "density": 0}, "density must be positive"),
        (PASTE, "fluent", {"at": AT, "density": 900}, "Leave density out"),
        (PASTE, "fluent", {"at": {"c": 1}}, "Give clay"),
        (Model({"y": "2*x"}), "fluent", {}, "model of viscosity from shear_rate"),
    ],
)
def test_what_is_missing_is_asked_for(model, solver, options, message):
    with pytest.raises(ModelError, match=message):
        export(model, solver, **options)


CELLS, HALF_GAP, GRADIENT, DENSITY = 80, 0.01, 2000.0, 1200.0
SIDES = "ends {type cyclic;} others {type cyclic;} middle {type symmetryPlane;} flat {type empty;}"
CHANNEL = {
    "system/blockMeshDict": f"""scale {HALF_GAP};
        vertices ((0 0 0) (1 0 0) (1 1 0) (0 1 0) (0 0 1) (1 0 1) (1 1 1) (0 1 1));
        blocks (hex (0 1 2 3 4 5 6 7) (2 {CELLS} 1) simpleGrading (1 1 1));
        boundary (
            ends {{type cyclic; neighbourPatch others; faces ((0 4 7 3));}}
            others {{type cyclic; neighbourPatch ends; faces ((1 2 6 5));}}
            middle {{type symmetryPlane; faces ((0 1 5 4));}}
            wall {{type wall; faces ((3 7 6 2));}}
            flat {{type empty; faces ((0 3 2 1) (4 5 6 7));}});""",
    "system/controlDict": """application pimpleFoam; startFrom startTime; startTime 0;
        stopAt endTime; endTime 6; deltaT 0.01; writeControl timeStep; writeInterval 600;
        writePrecision 10;""",
    "system/fvSchemes": """ddtSchemes {default Euler;} gradSchemes {default Gauss linear;}
        divSchemes {default Gauss linear; div(phi,U) Gauss upwind;}
        laplacianSchemes {default Gauss linear corrected;}
        interpolationSchemes {default linear;}
        snGradSchemes {default corrected;}""",
    # The flow is fully developed, so the pressure needs no correction.
    "system/fvSolution": """solvers {
            "p.*" {solver PCG; preconditioner DIC; tolerance 1e-9; relTol 0;}
            "U.*" {solver PBiCGStab; preconditioner DILU; tolerance 1e-11; relTol 0;}}
        PIMPLE {nCorrectors 0; pRefCell 0; pRefValue 0;}""",
    "constant/turbulenceProperties": "simulationType laminar;",
    "constant/fvOptions": f"""push {{type vectorSemiImplicitSource; selectionMode all;
        volumeMode specific; injectionRateSuSp {{U (({GRADIENT / DENSITY} 0 0) 0);}}}}""",
    "0/U": f"""dimensions [0 1 -1 0 0 0 0]; internalField uniform (0 0 0);
        boundaryField {{wall {{type noSlip;}} {SIDES}}}""",
    "0/p": f"""dimensions [0 2 -2 0 0 0 0]; internalField uniform 0;
        boundaryField {{wall {{type zeroGradient;}} {SIDES}}}""",
}


@pytest.mark.external
def test_openfoam_gives_the_exact_channel_flow_of_a_fitted_family(tmp_path):
    if not shutil.which("pimpleFoam"):
        pytest.skip("OpenFOAM is not installed")
    c, rate = (grid.ravel() for grid in np.meshgrid([1.0, 1.5, 2, 2.5, 3], RATES))
    family = fit_family({"c": c, "shear_rate": rate, "stress": c * (3 + rate**0.5)}, "c")
    for name, body in CHANNEL.items():
        kind = {"0/U": "volVectorField", "0/p": "volScalarField"}.get(name, "dictionary")
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text(
            f"FoamFile {{version 2.0; format ascii; class {kind}; object {path.name};}}\n{body}\n"
        )
    properties = export(family, "openfoam", at={"c": 2}, density=DENSITY, rest_rate=0.01)
    (tmp_path / "constant" / "transportProperties").write_text(properties)
    environment = {"WM_PROJECT_DIR": "/usr/share/openfoam"} | dict(os.environ)
    for program in ("blockMesh", "pimpleFoam"):
        done = subprocess.run(program, cwd=tmp_path, env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
    cells = re.findall(r"^\((\S+) \S+ \S+\)$", (tmp_path / "6" / "U").read_text(), re.M)

    # Herschel-Bulkley, with a yield stress of 6 Pa, K = 2 and n = 1/2.
    def integral(y):
        return np.maximum(GRADIENT * y - 6, 0) ** 3 / (12 * GRADIENT)

    exact = integral(HALF_GAP) - integral((np.arange(CELLS) + 0.5) * HALF_GAP / CELLS)
    assert np.array(cells[::2], float) == pytest.approx(exact, abs=0.01 * exact.max())
