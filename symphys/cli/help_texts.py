"""What --help says of each verb: a summary, examples and exit codes."""

HELP = {
    "fit": (
        "Fit a table, with a model file or with a network, and prove its rules",
        [
            "mixes.xlsx --target strength --rule 'd(strength, age) >= 0' --out mix.json",
            "curves.csv law.toml --target 'log10(eta)' --report fit.html",
            "vle.csv gibbs.toml --target y --target P --sigma y=0.005 P=P_error --by batch",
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
        [
            "mix.json new_mixes.csv --interval 0.9",
            "law.json --at phi=0.1 rate=0.01:1000 --of 'd(eta, rate)' --interval 0.9",
        ],
    ),
    "audit": (
        "Prove rules, or find a point at which they fail",
        [
            "mix.json --rule 'd(strength, water) <= 0' --report audit.html",
            "net.onnx --inputs T p --rule 'd(y, T) > 0' --domain T=300:400 p=1:5",
        ],
    ),
    "optimize": (
        "Find the best inputs under conditions, with a proved bound",
        ["mix.json --minimize cement --where 'strength >= 40' --domain age=28 --level 0.9"],
    ),
    "suggest": (
        "Choose the next experiments that teach a fit most",
        ["mix.json -n 4 --domain age=28 --out plan.csv", "mix.json -n 2 --candidates mixes.csv"],
    ),
    "to-formula": (
        "Replace a fit's network by a short equation, and prove its rules again",
        ["pipes.json roughness --out formula.json --report formula.html"],
    ),
    "explain": (
        "Say in words how the inputs move the output, from Taylor polynomials",
        ["mix.json --at age=28 cement=300", "law.json --tol 0.01 --plot effects.png"],
    ),
    "export": ("Write a model as standalone code", ["mix.json --out mix.c", "law.json --to latex"]),
    "convert": (
        "Save an ONNX network, with all its outputs, as a model",
        ["net.onnx --inputs T p --outputs rho cp --domain T=300:400 p=1:5 --out net.json"],
    ),
    "derive": ("Derive the Quemada chain, step by step", ["", "--to latex-document --out q.tex"]),
    "demo": ("Fit a measured emulsion, predict unseen curves, and prove the physics", [""]),
    "study": (
        "Reproduce the experiments of one of the two papers",
        ["penn --out results --quick", "taylor --out results --data tables/"],
    ),
}

_RULES = ("done, and every rule proved", "a rule is refuted", "a rule is undecided")
MEANINGS = {
    "symphys": _RULES,
    "fit": _RULES,
    "flow": _RULES,
    "audit": _RULES,
    "optimize": (
        "a point was found, with a proved bound",
        "it is proved that no point meets the conditions",
        "no point was found, nor a proof that there is none",
    ),
    "to-formula": (*_RULES[:2], "a rule is undecided, or no formula fits as well as the network"),
}
"""For the verbs that give a verdict: what the codes of proved, refuted and undecided mean."""
