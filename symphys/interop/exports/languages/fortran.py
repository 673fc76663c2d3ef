"""Writes one Fortran 2008 module of pure procedures."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import sympy

from symphys.interop.exports.languages.writer import Writer, indented, numbers, sections
from symphys.interop.exports.lowering.statements import Affine, Descend, Routine
from symphys.interop.exports.names import inert

_WIDTH = 110
_LINES_A_STATEMENT = 200
_PIECE = re.compile(r"[^ *(/]*(?:\*\*|[ *]|\(|/|$)")


def _double(text: str) -> str:
    """Without the exponent letter d, a literal would have single precision."""
    return text.replace("e", "d") if "e" in text else f"{text}d0"


def _continued(lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        if len(line) <= _WIDTH:
            yield line
            continue
        current = ""
        for piece in _PIECE.findall(line):
            if len(current) + len(piece) > _WIDTH:
                yield f"{current} &"
                current = "    "
            current += piece
        yield current


class FortranWriter(Writer):
    language = "fortran"
    first_index = 1
    line_break = " &\n      "

    def source(self) -> str:
        routines = list(map(self.routine, self.listing.routines()))
        motion = self.motion()
        entries, module = self.listing.entries, f"{self.listing.name}_module"
        header = ["! Exported by symphys. Fortran 2008; do not compile with fast-math options."]
        public = []
        for entry in entries:
            header += ["!", *(f"! {line}" for line in self.summary(entry, statuses=True))]
            suffixes = ["", "_status", "_gradient"][: len(entry.routines) + 1]
            suffixes += ["_initial", "_rates", "_jacobian", "_step"] * bool(motion)
            public += [f"public :: {entry.name}{suffix}" for suffix in suffixes]
        start = [
            "use, intrinsic :: ieee_arithmetic, only: ieee_is_finite, ieee_is_nan, &",
            "    ieee_quiet_nan, ieee_value",
            "implicit none",
            "private",
            *public,
        ]
        helpers = [
            self.template("helper", helper=name, arguments=", ".join(arguments), body=body)
            for name, (arguments, body) in self.helpers.items()
        ]
        return sections(
            [*header, f"module {module}", *indented(start, 2)],
            *(indented(self.data(name, values), 2) for name, values in self.tables.items()),
            self.template("interface") if self.kernels else "",
            "contains",
            *(text for entry in entries for text in self.checked_functions(entry)),
            _continued(motion.splitlines()),
            *routines,
            *(_continued(self.template(name).splitlines()) for name in sorted(self.kernels)),
            *(_continued(helper.splitlines()) for helper in helpers),
            f"end module {module}",
        )

    def data(self, name: str, values: np.ndarray) -> Iterator[str]:
        yield f"double precision :: {name}({values.size})"
        flat, step = values.ravel(), 4 * _LINES_A_STATEMENT
        for start in range(0, flat.size, step):
            part = flat[start : start + step]
            yield f"data {name}({start + 1}:{start + part.size}) / &"
            *lines, last = numbers(part, spell=_double)
            yield from (f"  {line}, &" for line in lines)
            yield f"  {last} /"

    def routine(self, routine: Routine) -> list[str]:
        declared = [f"{name}({size})" if size else name for name, size in routine.sizes.items()]
        kinds = set(map(type, routine.statements))
        lines = [
            "double precision, intent(in) :: x(*)",
            "double precision, intent(out) :: y(*)",
            "integer, intent(out) :: status",
            *(
                f"double precision :: {', '.join(declared[k : k + 8])}"
                for k in range(0, len(declared), 8)
            ),
            *["integer :: i"] * (Affine in kinds),
            *["integer :: node"] * (Descend in kinds),
            *["if (.false.) y(1) = x(1)"] * (not routine.reads_x),
            "status = 0",
            *self.body(routine),
            *(f"y({k}) = {self(result)}" for k, result in enumerate(routine.results, 1)),
        ]
        return [
            f"  ! {inert(routine.purpose)}",
            f"  pure subroutine {routine.name}(x, y, status)",
            *indented(_continued(lines)),
            "  end subroutine",
        ]

    def element(self, vector: str, position: int | str) -> str:
        return f"{vector}({position})"

    def number(self, value: float) -> str:
        return _double(repr(float(value)))

    def power(self, base: sympy.Expr, exponent: sympy.Expr) -> str:
        if exponent.is_Integer:
            return f"{self.operand(base)}**{exponent}"
        return super().power(base, exponent)

    def write_let(self, target: str, value: sympy.Expr, size: int) -> Iterator[str]:
        yield f"{target} = {self(value)}"

    def write_pack(self, target: str, values: tuple[sympy.Expr, ...]) -> Iterator[str]:
        for k in range(0, len(values), 100):
            part = values[k : k + 100]
            yield f"{target}({k + 1}:{k + len(part)}) = [{', '.join(map(self, part))}]"

    def write_affine(
        self, target: str, source: str, weights: str, bias: str | None
    ) -> Iterator[str]:
        rows, columns = self.table(weights).shape
        row = f"{weights}({columns}*(i - 1) + 1:{columns}*i)"
        if bias:
            self.table(bias)
            yield f"{target} = {bias}"
        yield f"do i = 1, {rows}"
        if bias:
            yield f"  {target} = {target} + {source}(i)*{row}"
        else:
            yield f"  {target}(i) = dot_product({source}, {row})"
        yield "end do"

    def write_gather(self, target: str, source: str, positions: str) -> Iterator[str]:
        self.table(positions)
        yield f"{target} = {source}(int({positions}) + 1)"

    def write_invoke(
        self, target: str, routine: Routine, source: str, where: sympy.Expr | None
    ) -> Iterator[str]:
        if where is not None:
            yield f"{target} = 0"
        condition = "" if where is None else f"if ({self(where)} > 0) "
        yield f"{condition}call {routine.name}({source}, {target}, status)"

    def write_descend(self, target: str, tree: str, rows: str, depth: int) -> Iterator[str]:
        self.table(tree)
        width = self.table(rows).shape[1]
        yield "node = 0"
        yield f"do while ({tree}(3*node + 1) >= 0)"
        above = f"x(int({tree}(3*node + 1)) + 1) >= {tree}(3*node + 2)"
        yield f"  node = int({tree}(3*node + 3)) + merge(1, 0, {above})"
        yield "end do"
        yield f"node = {width}*int({tree}(3*node + 3))"
        yield f"{target} = {rows}(node + 1:node + {width})"

    def write_check(self, margin: sympy.Expr, strict: bool, status: int) -> Iterator[str]:
        yield f"if (.not. ({self(margin)} {'>' if strict else '>='} 0)) then"
        yield from (f"  status = {status}", "  return", "end if")
