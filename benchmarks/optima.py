"""Standard test functions for global optimisation, with their domains and known least values."""

import math


def _square(low, high, names="xy"):
    return dict.fromkeys(names, (low, high))


def _hartmann():
    heights = [1, 1.2, 3, 3.2]
    widths = [[3, 10, 30], [0.1, 10, 35]] * 2
    centres = [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]
    wells = []
    for height, own, centre in zip(heights, widths, centres, strict=True):
        sides = zip(own, "xyz", centre, strict=True)
        inner = " + ".join(f"{a}*({name} - {p / 1e4})**2" for a, name, p in sides)
        wells.append(f"- {height}*exp(-({inner}))")
    return " ".join(wells)


def _shekel():
    centres = [(4, 4, 4, 4), (1, 1, 1, 1), (8, 8, 8, 8), (6, 6, 6, 6), (3, 7, 3, 7)]
    wells = []
    for centre, depth in zip(centres, [0.1, 0.2, 0.2, 0.4, 0.4], strict=True):
        inner = " + ".join(f"({name} - {p})**2" for name, p in zip("xyzw", centre, strict=True))
        wells.append(f"- 1/({inner} + {depth})")
    return " ".join(wells)


# Domains that are usually centred on the optimum are moved, so that no midpoint finds it by luck.
FUNCTIONS = {
    "Branin": (
        "(y - 5.1/(4*pi**2)*x**2 + 5/pi*x - 6)**2 + 10*(1 - 1/(8*pi))*cos(x) + 10",
        {"x": (-5, 10), "y": (0, 15)},
        5 / (4 * math.pi),
    ),
    "six-hump camel": (
        "(4 - 2.1*x**2 + x**4/3)*x**2 + x*y + (4*y**2 - 4)*y**2",
        {"x": (-3, 3), "y": (-2, 2)},
        -1.0316284535,
    ),
    "Goldstein-Price": (
        "(1 + (x + y + 1)**2*(19 - 14*x + 3*x**2 - 14*y + 6*x*y + 3*y**2))"
        " * (30 + (2*x - 3*y)**2*(18 - 32*x + 12*x**2 + 48*y - 36*x*y + 27*y**2))",
        _square(-2, 2),
        3.0,
    ),
    "Rosenbrock": ("100*(y - x**2)**2 + (1 - x)**2", _square(-5, 10), 0.0),
    "Rastrigin": (
        "30 + " + " + ".join(f"{k}**2 - 10*cos(2*pi*{k})" for k in "xyz"),
        _square(-4.3, 5.12, "xyz"),
        0.0,
    ),
    "Ackley": (
        "20 + exp(1) - 20*exp(-0.2*sqrt((x**2 + y**2)/2)) - exp((cos(2*pi*x) + cos(2*pi*y))/2)",
        _square(-27, 32.768),
        0.0,
    ),
    "Griewank": ("1 + (x**2 + y**2)/4000 - cos(x)*cos(y/sqrt(2))", _square(-470, 600), 0.0),
    "eggholder": (
        "-(y + 47)*sin(sqrt(abs(x/2 + y + 47))) - x*sin(sqrt(abs(x - y - 47)))",
        _square(-512, 512),
        -959.6406627,
    ),
    "Hartmann 3": (_hartmann(), _square(0, 1, "xyz"), -3.8627797873),
    "Shekel 5": (_shekel(), _square(0, 10, "xyzw"), -10.1531996791),
    "needle 1e-4 wide": (
        "(x - 0.3)**2 + (y - 0.3)**2 - exp(-((x - 0.7312)**2 + (y - 0.6127)**2)/5e-5**2)",
        _square(0, 1),
        0.4312**2 + 0.3127**2 - 1,
    ),
}
