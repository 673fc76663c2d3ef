"""The verbs and options of the command line, with their help."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from pathlib import Path
from typing import Any, NoReturn

import symphys
from symphys.cli.flow_options import add_flow_options
from symphys.errors import SymphysError

EXIT_CODES = {"proved": 0, "refuted": 1, "undecided": 3}
BAD_INPUT, CRASHED, INTERRUPTED, PIPE_CLOSED = 2, 70, 130, 141

_CODES = f"""exit codes:
  {EXIT_CODES["proved"]}  done, and every rule proved
  {EXIT_CODES["refuted"]}  a rule is refuted
  {BAD_INPUT}  bad input, or output that cannot be written
  {EXIT_CODES["undecided"]}  a rule is undecided"""

_MANY: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
_FILE: dict[str, Any] = {"type": Path, "metavar": "FILE"}


class _Parser(ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(formatter_class=RawDescriptionHelpFormatter, **settings)

    def error(self, message: str) -> NoReturn:
        raise SymphysError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


def build_parser() -> ArgumentParser:
    parser = _Parser(prog="symphys", description=symphys.__doc__, epilog=_CODES)
    parser.add_argument("--version", action="version", version=f"symphys {symphys.__version__}")
    verbs = parser.add_subparsers(dest="verb", metavar="VERB", required=True)
    for define in (_fit, _flow, _predict, _audit, _explain, _export, _derive, _demo, _study):
        name = define.__name__.lstrip("_")
        summary, examples = _HELP[name]
        listed = "".join(f"\n  symphys {name} {example}" for example in examples)
        epilog = f"examples:{listed}" + (
            f"\n\n{_CODES}" if name in ("fit", "flow", "audit") else ""
        )
        verb = verbs.add_parser(name, help=summary, description=f"{summary}.", epilog=epilog)
        define(verb)
        verb.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser


_HELP = {
    "fit": (
        "Fit a table, with a model file or with a network, and prove its rules",
        [
            "mixes.xlsx --target strength --rule 'd(strength, age) >= 0' --out mix.json",
            "curves.csv law.toml --target 'log10(eta)' --report fit.html",
        ],
    ),
    "flow": (
        "Fit the flow curves of several formulations, and predict a new one",
        [
            "runs/ --formulations samples.csv --by phi --at phi=0.72 --curve new.csv",
            "runs/ --list",
        ],
    ),
    "predict": (
        "Predict at the rows of a table or at given points, as CSV",
        ["mix.json new_mixes.csv --interval 0.9", "law.json --at phi=0.1 rate=0.01:1000"],
    ),
    "audit": (
        "Prove rules, or find a point at which they fail",
        [
            "mix.json --rule 'd(strength, water) <= 0' --report audit.html",
            "net.onnx --inputs T p --rule 'd(y, T) > 0' --domain T=300:400 p=1:5",
        ],
    ),
    "explain": (
        "Say in words how the inputs move the output, from Taylor polynomials",
        ["mix.json --at age=28 cement=300", "law.json --tol 0.01 --plot effects.png"],
    ),
    "export": ("Write a model as standalone code", ["mix.json --out mix.c", "law.json --to latex"]),
    "derive": ("Derive the Quemada chain, step by step", ["", "--to latex-document --out q.tex"]),
    "demo": ("Fit a measured emulsion, predict unseen curves, and prove the physics", [""]),
    "study": (
        "Reproduce the experiments of one of the two papers",
        ["penn --out results --quick", "taylor --out results --data tables/"],
    ),
}


def _model(verb: ArgumentParser) -> None:
    verb.add_argument("model", type=Path, help="a saved .json, a typed .toml or an .onnx file")
    verb.add_argument("--inputs", **_MANY, metavar="NAME", help="names for an ONNX file's inputs")
    verb.add_argument(
        "--index", type=int, metavar="N", help="which output of an ONNX file, counted from 0"
    )


def _rules(verb: ArgumentParser) -> None:
    verb.add_argument(
        "--rule",
        action="append",
        default=[],
        help="an inequality such as 'd(y, x) > 0'; repeat for several",
    )
    verb.add_argument(
        "--domain", **_MANY, metavar="NAME=LOW:HIGH", help="a range, or one value, for an input"
    )
    verb.add_argument("--timeout", type=float, metavar="SECONDS", help="the budget (default 60)")


def _proof(verb: ArgumentParser) -> None:
    _rules(verb)
    verb.add_argument(
        "--where",
        action="append",
        default=[],
        metavar="CONDITION",
        help="rules need hold only where this does, such as 'a + b <= 1'",
    )


def _results(verb: ArgumentParser, what: str) -> None:
    verb.add_argument("--out", **_FILE, help=f"save the {what} as JSON")
    verb.add_argument("--report", **_FILE, help="write a self-contained HTML report")
    verb.add_argument("--plot", **_FILE, help="draw a PNG figure")


def _points(verb: ArgumentParser, purpose: str) -> None:
    verb.add_argument("--at", **_MANY, metavar="NAME=VALUE", help=purpose)


def _fit(verb: ArgumentParser) -> None:
    verb.add_argument("table", type=Path, help="a CSV file or a workbook")
    verb.add_argument("model", type=Path, nargs="?", help="a typed .toml or a saved .json model")
    verb.add_argument("--target", help="the column to predict, or a formula such as 'log10(eta)'")
    verb.add_argument(
        "--inputs", **_MANY, metavar="COLUMN", help="a network's inputs (default: all the others)"
    )
    verb.add_argument("--weights", metavar="COLUMN", help="multiplies each squared residual")
    verb.add_argument("--loss", default="squared", help="squared, huber or cauchy")
    verb.add_argument("--sheet", help="which sheet of a workbook")
    verb.add_argument("--seed", type=int, default=0, help="fixes every random choice")
    _proof(verb)
    _results(verb, "fit")


def _flow(verb: ArgumentParser) -> None:
    add_flow_options(verb)
    _results(verb, "fit")


def _predict(verb: ArgumentParser) -> None:
    _model(verb)
    verb.add_argument("table", type=Path, nargs="?", help="a CSV file or a workbook")
    _points(verb, "a value, or LOW:HIGH[:COUNT] for a sweep; all combinations are predicted")
    verb.add_argument(
        "--interval", type=float, metavar="LEVEL", help="add a fit's bounds, such as 0.9"
    )
    verb.add_argument("--sheet", help="which sheet of a workbook")
    verb.add_argument("--out", **_FILE, help="write the CSV here")


def _audit(verb: ArgumentParser) -> None:
    _model(verb)
    _proof(verb)
    verb.add_argument("--data", **_FILE, help="a table, for its ranges and its nearest row")
    verb.add_argument(
        "--near", type=float, metavar="SHARE", help="stay within this share of a range of a row"
    )
    _results(verb, "audit")


def _explain(verb: ArgumentParser) -> None:
    _model(verb)
    _points(verb, "explain round a point, as is the default past four inputs")
    verb.add_argument("--degree", type=int, help="of the polynomials (default 2 to 4)")
    verb.add_argument("--tol", type=float, help="their error (default 2%% of the output's range)")
    _rules(verb)
    verb.add_argument("--out", **_FILE, help="save the polynomial or the cover as JSON")
    verb.add_argument("--plot", **_FILE, help="draw the effects as a PNG figure")


def _export(verb: ArgumentParser) -> None:
    _model(verb)
    verb.add_argument(
        "--to",
        metavar="LANGUAGE",
        help="c, fortran, python, matlab, onnx, latex, latex-document or markdown "
        "(default: from the ending of --out)",
    )
    verb.add_argument("--name", default="predict", help="of the function (default predict)")
    verb.add_argument("--gradient", action="store_true", help="write the gradient too")
    verb.add_argument("--out", **_FILE, help="write the code here")


def _derive(verb: ArgumentParser) -> None:
    verb.add_argument("--to", metavar="FORMAT", help="latex, latex-document or markdown")
    verb.add_argument("--out", **_FILE, help="write the derivation here")


def _demo(verb: ArgumentParser) -> None:
    verb.add_argument(
        "--out", dest="folder", type=Path, default="symphys-demo", help="for the model and figure"
    )


def _study(verb: ArgumentParser) -> None:
    verb.add_argument("paper", choices=("penn", "taylor"))
    verb.add_argument("--out", dest="folder", type=Path, required=True, help="for the results")
    verb.add_argument("--quick", action="store_true", help="a smaller protocol")
    verb.add_argument(
        "--data", type=Path, metavar="FOLDER", help="holds yacht.csv and concrete.csv, for taylor"
    )
    verb.add_argument("--jobs", type=int, default=-1, help="workers (default: one a core)")
    verb.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
