"""Writes a model, a polynomial, a cover or a derivation in another language."""

import builtins
import keyword
import re
from collections.abc import Mapping
from typing import Any

import symphys
from symphys.errors import ModelError
from symphys.interop.exports.languages.c import CWriter
from symphys.interop.exports.languages.fortran import FortranWriter
from symphys.interop.exports.languages.matlab import MatlabWriter
from symphys.interop.exports.languages.python import PythonWriter
from symphys.interop.exports.languages.reserved import unreserved
from symphys.interop.exports.lowering.models import add_model
from symphys.interop.exports.lowering.statements import Listing
from symphys.interop.exports.lowering.verdicts import claims
from symphys.interop.exports.names import stem
from symphys.interop.solvers.export import SOLVERS, for_solver
from symphys.model.model import Model, as_model
from symphys.model.values import one_of
from symphys.symbolic.derivation import Derivation
from symphys.symbolic.operators import OPERATORS

LANGUAGES = {
    "python": ".py",
    "c": ".c",
    "fortran": ".f90",
    "matlab": ".m",
    "octave": ".m",
    "onnx": ".onnx",
    "latex-document": ".tex",
    "latex": ".tex",
    "markdown": ".md",
    **SOLVERS,
}
"""The name of each language, and the suffix of its files."""

_WRITERS = {
    "python": PythonWriter,
    "c": CWriter,
    "fortran": FortranWriter,
    "matlab": MatlabWriter,
    "octave": MatlabWriter,
}
_TAKEN = """
    auto case char const default do double end enum extern fabs function gamma goto inline j0 j1
    long main math merge np register restrict short signed size sizeof sqrt static status struct
    switch typedef union unsigned void volatile x y y0 y1 zeros
"""


def export(
    thing: Any,
    language: str,
    *,
    gradient: bool = False,
    name: str = "predict",
    digits: int | None = None,
    at: Mapping[str, Any] | None = None,
    density: float | None = None,
    rest_rate: float | None = None,
) -> Any:
    """Return source text that stands alone, or the bytes of an ONNX file.

    Parameters
    ----------
    thing
        A `Model`, a fit, a Taylor polynomial, a region, a cover or a derivation. For a model with
        a `State`, code also gets the initial values, the rates, their Jacobian and a stepper.
    language
        "python", "c", "fortran", "matlab" or "octave", "onnx", "latex", "latex-document",
        "markdown", or one of the flow solvers "openfoam" and "fluent".
    gradient
        Also write the slope of the output along each input.
    name
        The function's name. Everything else in the file is named after it. A name that the
        language has taken, such as ``floor`` in C, gets the ending ``_model``.
    digits
        For LaTeX and Markdown, how many significant digits to show. By default, all.
    at, density, rest_rate
        For a flow solver: the one formulation; its density in kg/m3, which OpenFOAM needs; and the
        shear rate below which the viscosity stays constant, by default a hundredth of the lowest
        fitted rate.

    Examples
    --------
    >>> model = Model({"eta": "k * rate**n"}, params={"k": 2.0, "n": -0.5}, requires="rate > 0")
    >>> "double predict(const double *x)" in export(model, "c")
    True
    >>> module = {}
    >>> exec(export(model, "python"), module)
    >>> module["predict"]({"rate": [1, 4]})
    array([2., 1.])
    """
    asked = language.lower() if isinstance(language, str) else language
    language = one_of(asked, list(LANGUAGES), "a language")
    if language in SOLVERS:
        if gradient or digits is not None:
            raise ModelError("A flow solver takes the viscosity alone, with every digit.")
        if as_model(thing).states:
            raise ModelError(
                "A flow solver takes a viscosity with no memory, and this model has a State. "
                "Export it as C, which has its rates and a stepper."
            )
        return for_solver(thing, language, _function_name(name), at, density, rest_rate)
    if any(option is not None for option in (at, density, rest_rate)):
        raise ModelError("at, density and rest_rate are for 'openfoam' and 'fluent'.")
    kind = _kind(thing)
    audit = None
    if kind == "model" and not isinstance(thing, Model):
        from symphys.proof.membership import audit_of

        thing, audit = as_model(thing), audit_of(thing)
    if language not in (*_WRITERS, "onnx"):
        from symphys.interop.exports.typesetting.documents import typeset

        return typeset(thing, kind, language, gradient, digits, audit)
    if digits is not None:
        raise ModelError("Code keeps every digit. digits is for LaTeX and Markdown.")
    listing = _listing(thing, kind, unreserved(_function_name(name), language), gradient, audit)
    if language == "onnx":
        from symphys.interop.exports.languages.onnx import to_onnx

        return to_onnx(listing, thing if kind == "model" else None)
    return _WRITERS[language](listing).source()


def _kind(thing: Any) -> str:
    if isinstance(thing, Derivation):
        return "derivation"
    # Looking these classes up would load the Taylor kernels, which a plain model does not need.
    if type(thing).__module__.startswith("symphys.expansion"):
        for kind in ("Polynomial", "Region", "Cover"):
            if isinstance(thing, getattr(symphys, kind)):
                return kind.lower()
        raise ModelError(f"Export a polynomial, a region or a cover, not {type(thing).__name__}.")
    return "model"


def _listing(thing: Any, kind: str, name: str, gradient: bool, audit: Any) -> Listing:
    listing = Listing(name)
    if kind == "model":
        add_model(listing, name, thing, gradient, list(claims(thing, audit)))
    elif kind == "derivation":
        for step, (_, left, right) in thing.steps.items():
            output = str(left) + "'" * right.has(left)
            add_model(listing, f"{name}_{stem(step)}", Model({(output,): right}), gradient)
    else:
        from symphys.interop.exports.lowering import polynomials

        getattr(polynomials, f"add_{kind}")(listing, name, thing, gradient)
    return listing


def _function_name(name: Any) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z](\w{0,29}[A-Za-z0-9])?", name, re.A):
        raise ModelError(
            f"{name!r} cannot name a function. Use up to 31 ASCII letters, digits and "
            "underscores, with a letter first and no underscore last."
        )
    if name.lower() in (*keyword.kwlist, *vars(builtins), *OPERATORS, *_TAKEN.split()):
        raise ModelError(f"{name!r} already has a meaning in exported code. Choose another name.")
    return name
