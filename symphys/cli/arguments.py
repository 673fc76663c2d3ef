"""The verbs and options of the command line, with their help."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from pathlib import Path
from typing import Any, NoReturn

import symphys
from symphys.cli.flow_options import add_flow_options
from symphys.cli.help_texts import HELP, MEANINGS
from symphys.errors import SymphysError

EXIT_CODES = {"proved": 0, "refuted": 1, "undecided": 3}
BAD_INPUT, CRASHED, INTERRUPTED, PIPE_CLOSED = 2, 70, 130, 141

_MANY: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
_REPEATED: dict[str, Any] = {"action": "append", "default": []}
_FILE: dict[str, Any] = {"type": Path, "metavar": "FILE"}


class _Parser(ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(formatter_class=RawDescriptionHelpFormatter, **settings)

    def error(self, message: str) -> NoReturn:
        raise SymphysError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


def build_parser() -> ArgumentParser:
    parser = _Parser(prog="symphys", description=symphys.__doc__, epilog=_codes("symphys"))
    parser.add_argument("--version", action="version", version=f"symphys {symphys.__version__}")
    verbs = parser.add_subparsers(dest="verb", metavar="VERB", required=True)
    for define in (
        *(_fit, _flow, _predict, _audit, _optimize, _suggest, _to_formula),
        *(_explain, _export, _convert, _derive, _demo, _study),
    ):
        call = define.__name__.lstrip("_")
        summary, examples = HELP[name := call.replace("_", "-")]
        listed = "".join(f"\n  symphys {name} {example}" for example in examples)
        verb = verbs.add_parser(
            name,
            aliases=[call] * (call != name),
            help=summary,
            description=f"{summary}.",
            epilog=f"examples:{listed}" + (f"\n\n{_codes(name)}" if name in MEANINGS else ""),
        )
        verb.set_defaults(verb=call)
        define(verb)
        verb.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser


def _codes(verb: str) -> str:
    meanings = dict(zip(EXIT_CODES.values(), MEANINGS[verb], strict=True))
    meanings[BAD_INPUT] = "bad input, or output that cannot be written"
    return "exit codes:" + "".join(f"\n  {code}  {meanings[code]}" for code in sorted(meanings))


def _model(verb: ArgumentParser) -> None:
    verb.add_argument("model", type=Path, help="a saved .json, a typed .toml or an .onnx file")
    verb.add_argument("--inputs", **_MANY, metavar="NAME", help="names for an ONNX file's inputs")
    verb.add_argument("--outputs", **_MANY, metavar="NAME", help="names for its outputs")
    verb.add_argument(
        "--index", type=int, metavar="N", help="keep only this output of it, counted from 0"
    )


def _saved_fit(verb: ArgumentParser) -> None:
    verb.add_argument("model", type=Path, metavar="fit", help="a .json file from fit or flow")


def _domain(verb: ArgumentParser) -> None:
    verb.add_argument(
        "--domain", **_MANY, metavar="NAME=LOW:HIGH", help="a range, or one value, for an input"
    )


def _timeout(verb: ArgumentParser) -> None:
    verb.add_argument("--timeout", type=float, metavar="SECONDS", help="the budget (default 60)")


def _where(verb: ArgumentParser, purpose: str) -> None:
    verb.add_argument("--where", **_REPEATED, metavar="CONDITION", help=purpose)


def _near(verb: ArgumentParser) -> None:
    verb.add_argument(
        "--near", type=float, metavar="SHARE", help="stay within this share of a range of a row"
    )


def _rules(verb: ArgumentParser) -> None:
    verb.add_argument(
        "--rule", **_REPEATED, help="such as 'd(y, x) > 0' or 'convex(y, a, b)'; repeat for several"
    )
    _domain(verb)
    _timeout(verb)


def _proof(verb: ArgumentParser) -> None:
    _rules(verb)
    _where(verb, "rules need hold only where this does, such as 'a + b <= 1'")
    verb.add_argument(
        "--afresh", action="store_true", help="drop a saved result's own domain and conditions"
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
    verb.add_argument(
        "--target",
        **_REPEATED,
        help="the column to predict, or a formula such as 'log10(eta)'; repeat for several",
    )
    verb.add_argument(
        "--inputs", **_MANY, metavar="COLUMN", help="a network's inputs (default: all the others)"
    )
    verb.add_argument("--weights", metavar="COLUMN", help="multiplies each squared residual")
    verb.add_argument(
        "--sigma",
        **_MANY,
        metavar="[NAME=]SD",
        help="known standard deviations, as a number or a column; NAME is a target or an input",
    )
    verb.add_argument("--by", **_MANY, metavar="COLUMN", help="names the rows that share errors")
    verb.add_argument("--loss", help="squared (default), huber, cauchy, or poisson for counts")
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
    verb.add_argument(
        "--no-noise", action="store_true", help="bound the true value, not a new measurement"
    )
    verb.add_argument(
        "--of", **_REPEATED, metavar="QUANTITY", help="any quantity or formula; repeat for several"
    )
    verb.add_argument("--sheet", help="which sheet of a workbook")
    verb.add_argument("--out", **_FILE, help="write the CSV here")


def _audit(verb: ArgumentParser) -> None:
    _model(verb)
    _proof(verb)
    verb.add_argument("--data", **_FILE, help="a table, for its ranges and its nearest row")
    _near(verb)
    _results(verb, "audit")


def _optimize(verb: ArgumentParser) -> None:
    _model(verb)
    aim = verb.add_mutually_exclusive_group(required=True)
    for option in ("--minimize", "--maximize"):
        aim.add_argument(option, metavar="OBJECTIVE", help="a quantity, an input or a formula")
    _where(verb, "what the point must meet, such as 'strength >= 40'; repeat for several")
    _domain(verb)
    verb.add_argument("--level", type=float, help="meet them across a fit's interval, such as 0.9")
    _near(verb)
    verb.add_argument(
        "--tol", type=float, default=1e-4, help="the relative gap to stop at (default 1e-4)"
    )
    _timeout(verb)
    _results(verb, "optimum")


def _suggest(verb: ArgumentParser) -> None:
    _saved_fit(verb)
    verb.add_argument("-n", type=int, default=1, help="how many experiments (default 1)")
    _domain(verb)
    _where(verb, "what an experiment must meet, such as 'a + b <= 1'; repeat for several")
    verb.add_argument("--candidates", **_FILE, help="a table of the experiments that are possible")
    verb.add_argument("--aim", help="parameters (default for a law) or predictions")
    _results(verb, "experiments as CSV if the name ends in .csv, or else")


def _to_formula(verb: ArgumentParser) -> None:
    _saved_fit(verb)
    verb.add_argument("name", nargs="?", help="the learned quantity, if there are several")
    verb.add_argument("--constants", type=int, metavar="N", help="the most to fit (default 8)")
    _timeout(verb)
    _results(verb, "new fit")


def _explain(verb: ArgumentParser) -> None:
    _model(verb)
    _points(verb, "explain round a point, as is the default past four inputs")
    verb.add_argument("--of", metavar="QUANTITY", help="explain this in place of the output")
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
        help="c, fortran, python, matlab, onnx, latex, latex-document, markdown, openfoam or "
        "fluent (default: from the ending of --out)",
    )
    verb.add_argument("--name", default="predict", help="of the function (default predict)")
    verb.add_argument("--gradient", action="store_true", help="write the gradient too")
    _points(verb, "for a flow solver: the formulation")
    verb.add_argument("--density", type=float, metavar="KG_M3", help="for OpenFOAM")
    verb.add_argument(
        "--rest-rate", type=float, metavar="RATE", help="for a flow solver: the lowest shear rate"
    )
    verb.add_argument("--out", **_FILE, help="write the code here")


def _convert(verb: ArgumentParser) -> None:
    _model(verb)
    _domain(verb)
    verb.add_argument("--data", **_FILE, help="a table of inputs, whose ranges become the domain")
    verb.add_argument("--out", **_FILE, help="save the model as JSON")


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
