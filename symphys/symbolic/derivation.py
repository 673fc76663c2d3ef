"""A derivation: named SymPy results, each with the sentence that explains it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import sympy

from symphys.display import Displayed, Table

_LATEX_TEXT = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
)


class Result(NamedTuple):
    """One step: why, and ``left = right``."""

    reason: str
    left: sympy.Expr
    right: sympy.Expr


@dataclass(frozen=True, repr=False)
class Derivation(Displayed):
    """Steps in order. ``derivation[name]`` is the right-hand side of one."""

    title: str
    steps: Mapping[str, Result]
    latex_names: Mapping[sympy.Symbol, str]

    def __getitem__(self, name: str) -> sympy.Expr:
        return self.steps[name].right

    def __iter__(self) -> Iterator[str]:
        return iter(self.steps)

    def blocks(self) -> list[str | Table]:
        steps = [
            f"{number}. {reason} [{name}]\n   {left} = {right}"
            for number, (name, (reason, left, right)) in enumerate(self.steps.items(), 1)
        ]
        return [self.title, *steps]

    def _formulas(self) -> Iterator[tuple[str, str]]:
        for reason, *sides in self.steps.values():
            names = dict(self.latex_names)
            yield reason, " = ".join(sympy.latex(side, symbol_names=names) for side in sides)

    def to_latex(self, document: bool = False) -> str:
        """Return the steps as LaTeX; with ``document``, as a whole file that compiles."""
        body = "".join(
            f"{reason.translate(_LATEX_TEXT)}\n\\begin{{equation}}\n{formula}\n\\end{{equation}}\n"
            for reason, formula in self._formulas()
        )
        if not document:
            return body
        return (
            "\\documentclass{article}\n\\usepackage{amsmath}\n\\begin{document}\n"
            f"\\section*{{{self.title.translate(_LATEX_TEXT)}}}\n{body}\\end{{document}}\n"
        )

    def to_markdown(self) -> str:
        """Return the steps as Markdown with display mathematics."""
        steps = "".join(f"\n{reason}\n\n$${formula}$$\n" for reason, formula in self._formulas())
        return f"# {self.title}\n{steps}"

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    # Jupyter prefers HTML, which would hide the typeset form.
    _repr_html_ = None  # type: ignore[assignment]
