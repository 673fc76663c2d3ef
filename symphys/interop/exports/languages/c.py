"""Writes C99, also valid as C++, that needs only math.h, allocates nothing and keeps no state."""

from collections.abc import Iterator

import sympy

from symphys.interop.exports.languages.writer import (
    Writer,
    indented,
    numbers,
    sections,
)
from symphys.interop.exports.lowering.statements import Routine
from symphys.interop.exports.names import inert


class CWriter(Writer):
    language = "c"
    assignment = "const double {} = {};"

    def source(self) -> str:
        routines = list(map(self.routine, self.listing.routines()))
        motion = self.motion()
        entries = self.listing.entries
        header = ["/* Exported by symphys. C99 or C++; link with -lm, and do not use -ffast-math."]
        for entry in entries:
            header += [" *", *(f" * {line}" for line in self.summary(entry, statuses=True))]
        tables = [
            [f"static const double {name}[{values.size}] = {{"]
            + [f"    {line}," for line in numbers(values)]
            + ["};"]
            for name, values in self.tables.items()
        ]
        helpers = [
            f"static inline double {name}({', '.join(f'double {a}' for a in arguments)}) "
            f"{{ return {body}; }}"
            for name, (arguments, body) in self.helpers.items()
        ]
        return sections(
            [*header, " */", "#include <math.h>"],
            *tables,
            helpers,
            *map(self.template, sorted(self.kernels)),
            *routines,
            ["#ifdef __cplusplus", 'extern "C" {', "#endif"],
            *(text for entry in entries for text in self.checked_functions(entry)),
            motion,
            ["#ifdef __cplusplus", "}", "#endif"],
        )

    def routine(self, routine: Routine) -> list[str]:
        lines = list(self.body(routine))
        lines += [f"y[{k}] = {self(result)};" for k, result in enumerate(routine.results)]
        if not routine.reads_x:
            lines.insert(0, "(void)x;")
        return [
            f"/* {inert(routine.purpose)} */",
            f"static int {routine.name}(const double *x, double *y)",
            "{",
            *indented([*lines, "return 0;"]),
            "}",
        ]

    def whole(self, vector: str) -> str:
        return f"{vector}[i]"

    def power(self, base: sympy.Expr, exponent: sympy.Expr) -> str:
        return self.power_by_call(base, exponent, "sqrt", "pow")

    def write_let(self, target: str, value: sympy.Expr, size: int) -> Iterator[str]:
        if not size:
            yield self.assignment.format(target, self(value))
            return
        yield f"double {target}[{size}];"
        yield f"for (int i = 0; i < {size}; i++) {target}[i] = {self(value)};"

    def write_pack(self, target: str, values: tuple[sympy.Expr, ...]) -> Iterator[str]:
        yield f"double {target}[] = {{{', '.join(map(self, values))}}};"

    def write_affine(
        self, target: str, source: str, weights: str, bias: str | None
    ) -> Iterator[str]:
        rows, columns = self.table(weights).shape
        kernel = "forward" if bias else "backward"
        self.kernels.add(kernel)
        tables = f"{weights}, {bias}" if bias else weights
        yield f"double {target}[{self.table(bias).size if bias else rows}];"
        yield f"{self.listing.name}_{kernel}({rows}, {columns}, {tables}, {source}, {target});"

    def write_gather(self, target: str, source: str, positions: str) -> Iterator[str]:
        size = self.table(positions).size
        yield f"double {target}[{size}];"
        yield f"for (int i = 0; i < {size}; i++) {target}[i] = {source}[(int){positions}[i]];"

    def write_invoke(
        self, target: str, routine: Routine, source: str, where: sympy.Expr | None
    ) -> Iterator[str]:
        yield f"double {target}[{len(routine.results)}] = {{0}};"
        condition = "" if where is None else f"if ({self(where)} > 0) "
        yield f"{condition}{routine.name}({source}, {target});"

    def write_findroots(self, target: str, routine: Routine, source: str, n: int) -> Iterator[str]:
        # A C function cannot return an array.
        yield f"double {target}[{n}];"
        yield f"{self.kernel('system')}_system({routine.name}, {n}, {source}, {target});"

    def write_descend(self, target: str, tree: str, rows: str, depth: int) -> Iterator[str]:
        self.table(tree)
        yield f"const double *node = {tree};"
        yield "while (node[0] >= 0)"
        yield f"    node = {tree} + 3*((long)node[2] + (x[(int)node[0]] >= node[1]));"
        yield f"const double *{target} = {rows} + {self.table(rows).shape[1]}*(long)node[2];"

    def write_check(self, margin: sympy.Expr, strict: bool, status: int) -> Iterator[str]:
        yield f"if (!({self(margin)} {'>' if strict else '>='} 0)) return {status};"
