"""How each formulation column is scaled, and what physics expects of it."""

import re
from collections.abc import Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from symphys.data.columns import Label, labels, numbers, row_count
from symphys.data.names import known_label
from symphys.errors import DataError, LimitError
from symphys.model.param import Param
from symphys.rheology.instruments.measurements import Measurements
from symphys.symbolic.atoms import Array
from symphys.symbolic.printing import quote

_TEMPERATURE = re.compile(r"(?i:temperat|(?<![a-z])temp(?![a-z]))|^T$|^T[\W_]+(?i:deg)?[CKF]\W*$")
_FRACTION = re.compile(r"(?i)^(phi|φ|ϕ)(?![a-z])|vol(ume)?[\W_]*frac")
MOST_CATEGORIES = 24


class Axis(NamedTuple):
    """A column, on a scale at which its measured values run from 0 to 1.

    With an ``offset`` the scale is that of ``log(value + offset)``. An axis of a category is 1 for
    the label whose place is ``low``, and 0 for the others.
    """

    name: str
    kind: str
    low: float
    span: float
    offset: float | None = None

    @classmethod
    def of(cls, name: str, values: Array) -> "Axis":
        levels = np.unique(values)
        if len(levels) < 2:
            raise DataError(
                f"Every curve has {name} = {levels[0]:g}, so its effect cannot be learned. "
                "Measure at another value, or leave it out of by."
            )
        kind = "other"
        if _TEMPERATURE.search(name):
            kind = "temperature"
        elif _FRACTION.search(name) and levels[0] >= 0 and levels[-1] < 2:
            kind = "fraction"
        if kind != "temperature" and (offset := _dilution_offset(levels)) is not None:
            logs = np.log(levels + offset)
            return cls(name, "logarithmic", logs[0], np.ptp(logs), offset)
        return cls(name, kind, levels[0], np.ptp(levels))

    @property
    def formula(self) -> str:
        value = quote(self.name)
        value = value if self.offset is None else f"log({value} + {self.offset!r})"
        return f"({value} - {float(self.low)!r})/{float(self.span)!r}"

    def scaled(self, values: Array) -> Array:
        if self.kind == "category":
            return (values == self.low).astype(float)
        values = values if self.offset is None else np.log(values + self.offset)
        return (values - self.low) / self.span


def _dilution_offset(levels: Array) -> float | None:
    """Recognise a series that spans a decade or more, and is nearer geometric than even."""
    positive = levels[levels > 0]
    if levels[0] < 0 or len(positive) < 3 or positive[-1] < 10 * positive[0]:
        return None
    if np.median(positive) > (np.sqrt(positive[0] * positive[-1]) + positive[[0, -1]].mean()) / 2:
        return None
    # With no offset at all, the solvent alone would have no viscosity.
    return float(positive[0]) * (0.2 if levels[0] > 0 else 1)


class Space(NamedTuple):
    """The formulation columns. A formulation's *place* has a number for each of ``by``."""

    by: tuple[str, ...]
    axes: tuple[Axis, ...]
    levels: Mapping[str, list[Label]]

    @classmethod
    def of(cls, rows: Measurements) -> "Space":
        places, levels = rows.formulations[0], rows.levels
        axes = [Axis.of(k, places[:, rows.by.index(k)]) for k in rows.by if k not in levels]
        if (count := np.prod([len(own) for own in levels.values()])) > MOST_CATEGORIES:
            raise LimitError(
                f"{', '.join(levels)} make {count} categories, past the limit of "
                f"{MOST_CATEGORIES}. Describe the formulations by numbers."
            )
        for name, own in levels.items():
            present = np.unique(places[:, rows.by.index(name)])
            if len(present) < 2:
                raise DataError(
                    f"Every curve has {name} = {own[int(present[0])]!r}, so its effect cannot be "
                    "learned. Measure another, or leave it out of by."
                )
            axes += [Axis(name, "category", code, 1) for code in present[len(present) == 2 :]]
        return cls(rows.by, tuple(axes), levels)

    @property
    def numeric(self) -> tuple[Axis, ...]:
        """The axes that are not of categories. They come first."""
        return tuple(axis for axis in self.axes if axis.kind != "category")

    @property
    def categories(self) -> list[dict[str, int]]:
        """Every combination of labels, by their places."""
        codes = product(*(range(len(own)) for own in self.levels.values()))
        return [dict(zip(self.levels, own, strict=True)) for own in codes]

    def switch(self, name: str, code: int) -> str:
        return f"switch_{self.by.index(name)}_{code}"

    @property
    def switches(self) -> dict[str, Param]:
        """For each label, a parameter that is 0 for it and 1 for the others."""
        return {
            self.switch(name, code): Param(
                0, fixed=True, per=name, values={other: float(other != label) for other in own}
            )
            for name, own in self.levels.items()
            for code, label in enumerate(own)
        }

    def scaled(self, places: Array) -> Array:
        """Return places, one a row, on their axes."""
        return np.column_stack([a.scaled(places[:, self.by.index(a.name)]) for a in self.axes])

    def places(self, table: Any, rows: int | None = None) -> Array:
        """Return the place of each row of a table."""
        found = {k: numbers(table, k, self.by) for k in self.by if k not in self.levels}
        found |= {name: codes_of(table, name, own) for name, own in self.levels.items()}
        return np.column_stack(
            [np.full(rows or row_count(found), found[k], float) for k in self.by]
        )

    def table(self, places: Array) -> dict[str, np.ndarray]:
        """Return places as columns, with their labels."""
        found = dict(zip(self.by, places.T, strict=True))
        return found | {
            k: np.array(v, object)[found[k].astype(int)] for k, v in self.levels.items()
        }

    def point(self, place: Array) -> dict[str, Any]:
        return {name: values.tolist()[0] for name, values in self.table(place[None]).items()}


def codes_of(table: Any, name: str, known: list[Label]) -> np.ndarray:
    """Return each row's place among a category's known labels."""
    own, codes = labels(table, name)
    own = [known_label(label, known) for label in own]
    if unknown := [label for label in own if label not in known]:
        raise DataError(f"No curve has {name} = {unknown[0]!r}, only {known}. Measure one first.")
    return np.array(list(map(known.index, own)))[codes]


def distances(a: Array, b: Array) -> Array:
    """Return the distance from each row of ``a`` to each row of ``b``, over any leading axes."""
    offsets = (a[..., :, None, k] - b[..., None, :, k] for k in range(a.shape[-1]))
    return np.sqrt(sum(offset**2 for offset in offsets))
