"""Writes one function file for MATLAB and Octave. A vector is a matrix of rows by units."""

from collections.abc import Iterator

import sympy

from symphys.interop.exports.languages.writer import Writer, indented, numbers, sections
from symphys.interop.exports.lowering.statements import Entry, Routine
from symphys.interop.exports.names import inert


def _string(text: str) -> str:
    return "'" + inert(text).replace("'", "''") + "'"


class MatlabWriter(Writer):
    language = "matlab"
    first_index = 1
    assignment = "{} = {};"
    handle = "@{}"
    line_break = " ...\n    "

    def source(self) -> str:
        routines = list(map(self.routine, self.listing.routines()))
        motion = self.motion()
        helpers = [
            f"function r = {name}({', '.join(arguments)})\n  r = {body};\nend"
            for name, (arguments, body) in self.helpers.items()
        ]
        tables = [
            self.template(
                "table",
                table=name,
                values="\n".join(indented(numbers(values, values.shape[-1], " "), 6)),
            )
            for name, values in self.tables.items()
        ]
        return sections(
            self.directory(),
            *map(self.entry, self.listing.entries),
            motion,
            self.template("run"),
            *routines,
            *map(self.template, sorted(self.kernels)),
            *helpers,
            *tables,
        )

    def directory(self) -> list[str]:
        """Only a file's first function can be called, so for several it hands out the others."""
        name, entries = self.listing.name, self.listing.entries
        if entries[0].name == name:
            return []
        return [
            f"function steps = {name}()",
            f"% Exported by symphys. Save as {name}.m. Returns a struct of function handles.",
            *(f"  steps.{e.name.removeprefix(f'{name}_')} = @{e.name};" for e in entries),
            "end",
        ]

    def entry(self, entry: Entry) -> list[str]:
        def run(routine: Routine) -> str:
            return f"{self.listing.name}_run(@{routine.name}, x, {routine.inputs}, problems)"

        lines = ["problems = { ...", *(f"  {_string(p)}, ..." for p in entry.problems), "};"]
        if entry.motion:
            lines += [
                "% With no x, returns handles: initial(x), rates(x), jacobian(x), step(from, to).",
                "if nargin == 0",
                f"  y = {entry.name}_calls(problems);",
                "  return",
                "end",
            ]
        if entry.gradient:
            lines += [
                "if nargout > 1",
                f"  results = {run(entry.gradient)};",
                "  y = results(:, 1);",
                "  slopes = results(:, 2:end);",
                "  return",
                "end",
            ]
        return [
            f"function {'[y, slopes]' if entry.gradient else 'y'} = {entry.name}(x)",
            f"% Exported by symphys. Save as {self.listing.name}.m. Each row of x is a point.",
            *(f"% {line}" for line in self.summary(entry)),
            *indented([*lines, f"y = {run(entry.value)};"], 2),
            "end",
        ]

    def routine(self, routine: Routine) -> list[str]:
        lines = ["status = zeros(size(x, 1), 1);", *self.body(routine)]
        lines += self.write_pack("y", tuple(routine.results))
        return [
            f"function [y, status] = {routine.name}(x)",
            f"% {inert(routine.purpose)}",
            *indented(lines, 2),
            "end",
        ]

    def element(self, vector: str, position: int | str) -> str:
        return f"{vector}(:, {position})"

    def fraction(self, above: list[str], below: list[str]) -> str:
        return "./".join([".*".join(above), *below])

    def power(self, base: sympy.Expr, exponent: sympy.Expr) -> str:
        """MATLAB would go on in complex numbers, so a base with no real power is made NaN."""
        if exponent.is_Integer:
            return f"{self.operand(base)}.^{exponent}"
        if exponent is sympy.S.Half:
            return self.function("sqrt", "sqrt(a + 0 ./ (a >= 0))", self(base))
        real = "(a + 0 ./ (a >= 0 | b == round(b))) .^ b"
        return self.function("power", real, self(base), self(exponent))

    def write_let(self, target: str, value: sympy.Expr, size: int) -> Iterator[str]:
        yield f"{target} = {self(value)};"

    def write_pack(self, target: str, values: tuple[sympy.Expr, ...]) -> Iterator[str]:
        yield f"{target} = zeros(size(x, 1), {len(values)});"
        yield from (f"{target}(:, {k}) = {self(v)};" for k, v in enumerate(values, 1) if v != 0)

    def write_affine(
        self, target: str, source: str, weights: str, bias: str | None
    ) -> Iterator[str]:
        self.table(weights)
        if bias:
            self.table(bias)
        yield f"{target} = {source} * {weights}()" + (f" + {bias}();" if bias else ".';")

    def write_gather(self, target: str, source: str, positions: str) -> Iterator[str]:
        self.table(positions)
        yield f"{target} = {source}(:, {positions}() + 1);"

    def write_invoke(
        self, target: str, routine: Routine, source: str, where: sympy.Expr | None
    ) -> Iterator[str]:
        if where is None:
            yield f"{target} = {routine.name}({source});"
            return
        yield f"{target} = zeros(size(x, 1), {len(routine.results)});"
        yield f"chosen = {self(where)} > 0;"
        yield "if any(chosen)"
        yield f"  {target}(chosen, :) = {routine.name}({source}(chosen, :));"
        yield "end"

    def write_descend(self, target: str, tree: str, rows: str, depth: int) -> Iterator[str]:
        self.table(tree), self.table(rows)
        yield from (f"tree = {tree}();", f"cells = {rows}();", "node = ones(size(x, 1), 1);")
        yield f"for level = 1:{depth}"
        yield "  live = find(tree(node, 1) >= 0);"
        yield "  above = x(live(:) + size(x, 1)*tree(node(live), 1));"
        yield "  node(live) = tree(node(live), 3) + 1 + (above(:) >= tree(node(live), 2));"
        yield "end"
        yield f"{target} = cells(tree(node, 3) + 1, :);"

    def write_check(self, margin: sympy.Expr, strict: bool, status: int) -> Iterator[str]:
        yield f"status(status == 0 & ~({self(margin)} {'>' if strict else '>='} 0)) = {status};"
