"""Writes a Python module that needs only NumPy. A vector is an array of units by rows."""

from collections.abc import Iterator

import sympy

from symphys.interop.exports.languages.writer import (
    Writer,
    indented,
    numbers,
    sections,
)
from symphys.interop.exports.lowering.statements import Entry, Routine
from symphys.interop.exports.names import inert

_BLOCK_VALUES = 2**15


class PythonWriter(Writer):
    language = "python"

    def source(self) -> str:
        routines = list(map(self.routine, self.listing.routines()))
        motion = self.motion()
        entries = self.listing.entries
        header = ['"""Exported by symphys. Needs only NumPy."""', ""]
        header += ["import math"] * any("math." in body for _, body in self.helpers.values())
        header += ["import numpy as np"]
        for entry in entries:
            header += ["", *(f"# {line}" for line in self.summary(entry))]
        # Splitting text is many times quicker than compiling a list of numbers.
        tables = [
            [f'{name} = np.array("""', *indented(numbers(values, separator=" "))]
            + [f'""".split(), float).reshape({values.shape[0]}, -1)']
            for name, values in self.tables.items()
        ]
        helpers = [
            f"def {name}({', '.join(arguments)}):\n    return {body}"
            for name, (arguments, body) in self.helpers.items()
        ]
        widest = max(4, *(size for r in self.listing.routines() for size in r.sizes.values()))
        return sections(
            header,
            *(text for entry in entries for text in self.entry(entry)),
            motion,
            self.template("run", block=max(256, _BLOCK_VALUES // widest)),
            *routines,
            *map(self.template, sorted(self.kernels)),
            *helpers,
            *tables,
            gap=2,
        )

    def entry(self, entry: Entry) -> Iterator[str]:
        yield "\n".join(
            [
                f"{entry.name}_inputs = {tuple(entry.inputs)!a}",
                f"{entry.name}_groups = {entry.groups!a}",
                f"{entry.name}_problems = (",
                *(f"    {problem!a}," for problem in entry.problems),
                ")",
            ]
        )
        for routine, part in zip(entry.routines, ("value", "gradient"), strict=False):
            yield self.template(part, entry=entry.name, routine=routine.name)

    def routine(self, routine: Routine) -> list[str]:
        lines = [f"# {inert(routine.purpose)}", *self.body(routine)]
        lines.append(f"return [{', '.join(map(self, routine.results))}]")
        checked = any(routine in entry.outermost for entry in self.listing.entries)
        return [f"def {routine.name}(x{', status' * checked}):", *indented(lines)]

    def power(self, base: sympy.Expr, exponent: sympy.Expr) -> str:
        return self.power_by_call(base, exponent, "np.sqrt", "np.power")

    def write_let(self, target: str, value: sympy.Expr, size: int) -> Iterator[str]:
        # Python's own floats raise where NumPy's give an infinity or NaN.
        text = self(value) if value.free_symbols else f"np.float64({self(value)})"
        yield f"{target} = {text}"

    def write_pack(self, target: str, values: tuple[sympy.Expr, ...]) -> Iterator[str]:
        yield f"{target} = {self.listing.name}_pack([{', '.join(map(self, values))}], x.shape[1])"

    def write_affine(
        self, target: str, source: str, weights: str, bias: str | None
    ) -> Iterator[str]:
        self.table(weights)
        yield f"{target} = np.dot({weights}{'.T' if bias else ''}, {source})"
        if bias:
            self.table(bias)
            yield f"{target} += {bias}"

    def write_gather(self, target: str, source: str, positions: str) -> Iterator[str]:
        self.table(positions)
        yield f"{target} = {source}[{positions}[:, 0].astype(int)]"

    def write_invoke(
        self, target: str, routine: Routine, source: str, where: sympy.Expr | None
    ) -> Iterator[str]:
        if where is None:
            yield f"{target} = {routine.name}({source})"
            return
        yield f"{target} = np.zeros(({len(routine.results)}, x.shape[1]))"
        yield f"chosen = {self(where)} > 0"
        yield "if chosen.any():"
        results = f"{routine.name}({source}[:, chosen])"
        yield f"    {target}[:, chosen] = {self.listing.name}_pack({results}, chosen.sum())"

    def write_descend(self, target: str, tree: str, rows: str, depth: int) -> Iterator[str]:
        self.table(tree), self.table(rows)
        yield "node, every = np.zeros(x.shape[1], int), np.arange(x.shape[1])"
        yield f"for _ in range({depth}):"
        yield f"    axis, cut, child = {tree}.take(node, axis=0).T"
        yield "    above = x[axis.astype(int), every] >= cut"
        yield "    node = np.where(axis < 0, node, child.astype(int) + above)"
        yield f"{target} = {rows}.take({tree}[node, 2].astype(int), axis=0).T"

    def write_check(self, margin: sympy.Expr, strict: bool, status: int) -> Iterator[str]:
        yield f"status[(status == 0) & ~({self(margin)} {'>' if strict else '>='} 0)] = {status}"
