"""The options of ``symphys flow``, apart from the verb so that --help need not load SymPy."""

from argparse import ArgumentParser
from functools import partial
from pathlib import Path


def add_flow_options(verb: ArgumentParser) -> None:
    several = partial(verb.add_argument, nargs="+", action="extend", default=[])
    file = partial(verb.add_argument, type=Path, metavar="FILE")
    verb.add_argument("files", type=Path, nargs="+", help="instrument files, or folders of them")
    file("--formulations", help="a table with a row for each curve or file")
    several("--by", metavar="COLUMN", help="what differs between the curves")
    verb.add_argument("--batch", metavar="COLUMN", help="names the curves made from one batch")
    verb.add_argument(
        "--rule",
        action="append",
        default=[],
        help="an inequality to build in and prove, such as 'd(viscosity, phi) > 0'",
    )
    for name, form, purpose in (
        ("patterns", "NAME=REGEX", "take a column from the curves' names: 'T=(\\d+)C'"),
        ("columns", "QUANTITY=NAME", "which column holds shear_rate, stress or viscosity"),
        ("units", "QUANTITY=UNIT", "a unit that the files lack: viscosity=cP"),
    ):
        several(f"--{name}", metavar=form, help=purpose)
    verb.add_argument("--list", action="store_true", help="only list the curves that were read")
    several(
        "--at",
        metavar="NAME=VALUE",
        help="a formulation to predict; shear_rate=LOW:HIGH sets the rates",
    )
    several(
        "--given",
        metavar="RATE=VISCOSITY",
        help="readings in 1/s and Pa s on a new batch of the formulation --at, such as 10=4.2",
    )
    verb.add_argument(
        "--shifts", action="store_true", help="also give the shift factor of each temperature"
    )
    file("--curve", help="write the predicted curve as CSV")
    verb.add_argument("--check", action="store_true", help="also refit without each formulation")
