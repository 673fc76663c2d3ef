"""Tells from a table's names and units which column holds which quantity."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from symphys.data.names import letters_of, matching
from symphys.data.tables import Grid
from symphys.errors import DataError
from symphys.rheology.instruments.units import is_blank, readings

FLOW = ("shear_rate", "stress", "viscosity")
QUANTITIES = (*FLOW, "temperature", "time")

# Each list of names is preferred to the next. They are matched without case, accents or spaces.
_NAMES = {
    "shear_rate": (
        "shear rate|shear strain rate|rate of shear|gradient de cisaillement|taux de cisaillement"
        "|vitesse de cisaillement|scherrate|schergeschwindigkeit|velocidad de cizalla"
        "|velocidad de corte|velocita di taglio|gradiente di velocita|taxa de cisalhamento",
        "rate|strain rate|gp|gamma dot|gdot|γ|ɣ|γ dot|dγ/dt|d(gamma)/dt",
    ),
    "stress": (
        "shear stress|stress|contrainte de cisaillement|contrainte|schubspannung|scherspannung"
        "|esfuerzo de cizalla|esfuerzo de corte|esfuerzo cortante|sforzo di taglio"
        "|tensao de cisalhamento",
        "tau|sigma|τ|σ",
    ),
    "viscosity": (
        "viscosity|shear viscosity|apparent viscosity|viscosite|viskositat"
        "|viskositaet|viscosidad|viscosita|viscosidade",
        "dynamic viscosity|viscosite dynamique|dynamische viskositat",
        "eta|η|visc",
    ),
    "temperature": ("temperature|temperatur|temperatura|temp|sample temperature", "t"),
    "time": (
        "step time|time (action)|interval time|t seg|abschnittszeit",
        "time|time (sample)|temps|zeit|tiempo|tempo",
        "t",
    ),
    "curve": ("curve",),
    "oscillation": (
        "frequency|angular frequency|storage modulus|loss modulus|complex viscosity"
        "|complex shear stress|oscillation stress|oscillation strain|frequence|pulsation"
        "|frequence angulaire|module de conservation|frequenz|kreisfrequenz|speichermodul"
        "|g'|g''|g\"|omega|ω",
    ),
    "torque": ("torque|couple|moment|drehmoment",),
    "instrument": (
        "status|statut|etat|gap|speed|rotational speed|velocity"
        "|normal force|axial force|normal stress|termination reason|point|point no|point index"
        "|meas pts|messpkt|drehzahl",
    ),
}
_BRACKETED = re.compile(r"(.+?)\s*([(\[][^()\[\]]*[)\]])")
_JOINED = re.compile(r"(.+?)(?: in |\s*,\s*|\s*/\s*)(.+)", re.IGNORECASE)
_SYMBOL = re.compile(r",?\(?(?:γ|ɣ|τ|σ|η|tau|sigma|eta)\)?$")
_LONGEST_NAME = 80


class Column(NamedTuple):
    """Where a quantity stands, under which name, and its unit as written."""

    position: int
    name: str
    unit: str


class Meaning(NamedTuple):
    """What a name stands for. Of two names for one quantity, the lower rank is preferred."""

    quantity: str
    rank: int
    unit: str


_RANKS = {
    quantity: {
        letters_of(name): rank for rank, names in enumerate(lists) for name in names.split("|")
    }
    for quantity, lists in _NAMES.items()
}


def _splits(name: str) -> list[tuple[str, str, bool]]:
    """Return the ways to cut a name into a stem and a unit, and whether each is surely a unit."""
    name = unicodedata.normalize("NFKC", name.replace("º", "°"))
    marked = [found for form in (_BRACKETED, _JOINED) if (found := form.fullmatch(name))]
    bare = [(name[: gap.start()], name[gap.end() :], False) for gap in re.finditer("[ _]+", name)]
    return [(name, "", True), *((found[1], found[2], True) for found in marked), *bare]


@lru_cache(maxsize=4096)
def meaning(name: str, unit: str = "") -> Meaning | None:
    """Return what a column holds, given its name and its cell in the row of units.

    Examples
    --------
    >>> meaning("GP in 1/s")
    Meaning(quantity='shear_rate', rank=1, unit='1/s')
    >>> meaning("Stress (step)", "MPa") is None
    True
    """
    unit = "" if is_blank(unit) else unit
    for stem, written, sure in _splits(name) if len(name) <= _LONGEST_NAME else ():
        key = letters_of(stem)
        for quantity, ranks in _RANKS.items():
            rank = ranks.get(key, ranks.get(_SYMBOL.sub("", key)))
            if rank is None:
                continue
            if quantity not in QUANTITIES:
                if sure and (quantity != "curve" or not written):
                    return Meaning(quantity, rank, unit or written)
                continue
            # Beside a row of units, brackets in a name qualify it.
            if written and (unit or not sure) and not readings(quantity, written):
                continue
            # A symbol has many uses, so its unit must fit.
            symbol = rank == len(_NAMES[quantity]) - 1
            if symbol and (unit or written or key == "t") and not _fits(quantity, unit or written):
                continue
            return Meaning(quantity, rank, unit or written)
    return (
        Meaning("oscillation", 0, "") if letters_of(name) in ("finhz", "f(hz)", "f[hz]") else None
    )


def _fits(quantity: str, unit: str) -> bool:
    if quantity in FLOW:
        return not readings("time", unit) and unit.strip("[]() ") not in ("%", "-")
    return bool(readings(quantity, unit))


def meanings(found: Grid) -> dict[int, Meaning]:
    """Return the meaning of each column that has one, by position."""
    units = found.header.units
    every = {j: meaning(name, units[j]) for j, name in found.names.items()}
    return {j: meant for j, meant in every.items() if meant}


def locate(found: Grid, chosen: Mapping[str, str | None]) -> dict[str, Column]:
    """Return the column of each quantity that a table holds. ``chosen`` are the user's choices."""
    meant = meanings(found)
    picked = {
        quantity: [
            j for j, own in found.names.items() if own in matching(name, found.names.values())
        ]
        for quantity, name in chosen.items()
        if name
    }
    taken = {j for positions in picked.values() for j in positions}
    located = {}
    for quantity in (*QUANTITIES, "curve"):
        if quantity in chosen and chosen[quantity] is None:
            continue
        ranks = {j: m.rank for j, m in meant.items() if m.quantity == quantity and j not in taken}
        best = picked.get(quantity) or [j for j in ranks if ranks[j] == min(ranks.values())]
        if len(best) > 1:
            listed = " and ".join(f"{found.names[j]!r} (column {j + 1})" for j in best[:4])
            raise DataError(
                f"The {quantity.replace('_', ' ')} is ambiguous: it may be {listed}. Choose with "
                f"columns={{{quantity!r}: ...}}, and put each curve under the last, not beside it."
            )
        for j in best:
            located[quantity] = Column(j, found.names[j], _unit(found, j, meant.get(j), quantity))
    return located


def stated_as(found: Grid, position: int, quantity: str) -> Column | None:
    """Return a column of unknown meaning as a quantity, if it has one of that quantity's units."""
    unit = _unit(found, position, None, quantity)
    return Column(position, found.names[position], unit) if readings(quantity, unit) else None


def _unit(found: Grid, position: int, meant: Meaning | None, quantity: str) -> str:
    if meant and meant.quantity == quantity:
        return meant.unit
    if not is_blank(unit := found.header.units[position]) or quantity == "curve":
        return unit
    cuts = _splits(found.names[position][-_LONGEST_NAME:])[1:]
    known = [unit for _, unit, _ in cuts if readings(quantity, unit)]
    return next(iter(known + [unit for _, unit, sure in cuts if sure]), "")
