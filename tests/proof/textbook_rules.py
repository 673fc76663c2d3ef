"""True rules from textbooks that touch zero, have a pole or have no end, each with a false twin."""

# ruff: noqa: E501
from math import inf

POSITIVE = {"a": (0.1, 10), "b": (0.1, 10)}

# fmt: off
RULES = {
    "Morse well": ({"U": "(1 - exp(-1.9*(r - 0.74)))**2 - 1"}, {"r": (0.2, 6)}, (), "U >= -1", "U > -1"),
    "Morse, multiplied out": ({"U": "exp(-2*(r - 1.5)) - 2*exp(1.5 - r)"}, {"r": (0.2, 9)}, (), "U >= -1", "U >= -0.9999999999"),
    "Gibbs's inequality": ({"D": "p*log(p/q) + (1 - p)*log((1 - p)/(1 - q))"}, {"p": (0.05, 0.95), "q": (0.05, 0.95)}, (), "D >= 0", "D >= 1e-10"),
    "greatest entropy": ({"S": "-p*log(p) - (1 - p)*log(1 - p)"}, {"p": (0.01, 0.99)}, (), "S <= log(2)", "S <= 0.69314718"),
    "entropy of mixing": ({"S": "-x*log(x)"}, {"x": (0, 1)}, "x > 0", "0 <= S <= exp(-1) + 1e-6", "S <= 0.3678"),
    "neo-Hooke at rest": ({"W": "a**2 + b**2 + 1/(a*b)**2 - 3"}, {"a": (0.3, 4), "b": (0.3, 4)}, (), "W >= 0", "W > 0"),
    "pendulum": ({"V": "1 - cos(x)"}, {"x": (-7, 7)}, (), "V <= x**2/2", "V <= 0.499999*x**2"),
    "sinc": ({"y": "sin(x)/x"}, {"x": (0, 20)}, "x > 0", "y < 1", "y < 0.9999999"),
    "Rayleigh-Jeans bounds Planck": ({"B": "f**3/(exp(f/T) - 1)"}, {"f": (0, 20), "T": (0.5, 5)}, "f > 0", "B <= T*f**2", "B <= 0.9999*T*f**2"),
    "Lorentz factor": ({"g": "1/sqrt(1 - v**2/c**2)"}, {"v": (0, 3), "c": (1, 3)}, "v < c", "g >= 1", "g > 1"),
    "kinetic energy in relativity": ({"E": "1/sqrt(1 - v**2) - 1"}, {"v": (-0.99, 0.99)}, (), "E >= v**2/2", "E >= 0.50001*v**2"),
    "Carnot": ({"eta": "1 - Tc/Th"}, {"Tc": (1, inf), "Th": (1, inf)}, "Tc < Th", "0 < eta < 1", "eta < 0.9999"),
    "second law on mixing": ({"dS": "2*log((a + b)/2) - log(a) - log(b)"}, POSITIVE, (), "dS >= 0", "dS >= 1e-12"),
    "log mean": ({"m": "(a - b)/log(a/b)"}, POSITIVE, "a > b", "m <= (a + b)/2", "m <= 0.49999*(a + b)"),
    "RMS and mean": ({"r": "sqrt((a**2 + b**2)/2)"}, POSITIVE, (), "r >= (a + b)/2", "r > (a + b)/2"),
    "three means": ({"y": "(a + b + c)/3 - (a*b*c)**(1/3)"}, dict.fromkeys("abc", (1, 3)), (), "y >= 0", "y >= 1e-9"),
    "Young's inequality": ({"y": "a**3/3 + 2*b**1.5/3 - a*b"}, {"a": (0.2, 3), "b": (0.2, 9)}, (), "y >= 0", "y >= 1e-9"),
    "most power": ({"P": "R/(R + r)**2"}, {"R": (0, inf), "r": (0.1, 10)}, (), "P <= 1/(4*r)", "P <= 0.24999/r"),
    "Gamma density": ({"y": "x*exp(-x)"}, {"x": (0, inf)}, (), "y <= exp(-1)", "y <= 0.367879"),
    "Lorentzian": ({"y": "1/(x**2 - x + 1)"}, {"x": (-inf, inf)}, (), "0 < y <= 4/3", "y > 1e-30"),
    "Clausius": ({"q": "a**4 - b**4"}, POSITIVE, (), "a <= b or q > 0", "a < b or q > 0"),
    "Butler-Volmer dissipates": ({"j": "exp(0.3*v) - exp(-0.7*v)"}, {"v": (-5, 5)}, (), "j*v >= 0", "j*v >= 1e-12"),
    "travelling wave": ({"u": "sin(x - 2*t) + tanh(x + 2*t)"}, {"x": (-5, 5), "t": (0, 3)}, (), "d(u, t, t) == 4*d(u, x, x)", "d(u, t, t) == 4.00001*d(u, x, x)"),
    "Laplace": ({"V": "1/sqrt(x**2 + y**2 + z**2)"}, dict.fromkeys("xyz", (0.1, 2)), (), "d(V, x, x) + d(V, y, y) + d(V, z, z) == 0", "d(V, x, x) + d(V, y, y) == 0"),
    "oscillator's energy": ({"x": "A*cos(w*t)", "E": "d(x, t)**2 + w**2*x**2"}, {"A": (0, 2), "w": (1, 3), "t": (0, inf)}, (), "E == A**2*w**2", "E == A**2*w"),
    "Fermi's symmetry": ({"f": "1/(1 + exp(E/T))"}, {"E": (-5, 5), "T": (0.1, 2)}, (), "f + f(E=-E) == 1", "f == f(E=-E)"),
    "Euler's theorem": ({"Y": "K**0.25*L**0.75"}, {"K": (0.1, 9), "L": (0.1, 9)}, (), "K*d(Y, K) + L*d(Y, L) == Y", "K*d(Y, K) == Y"),
    "log-sum-exp": ({"F": "log(exp(a) + exp(b))"}, {"a": (-3, 3), "b": (-3, 3)}, (), "convex(F, a, b)", "convex(F - 1e-6*a*b, a, b)"),
    "entropy of a gas": ({"S": "1.5*log(U) + log(V - 0.1)"}, {"U": (0.1, inf), "V": (0.2, inf)}, (), "concave(S, U, V)", "concave(S*S, U, V)"),
    "Langevin": ({"M": "1/tanh(x) - 1/x"}, {"x": (0, 10)}, "x > 0", "0 < M < 1", "M < 0.89"),
    "Einstein's heat capacity": ({"C": "x**2*exp(x)/(exp(x) - 1)**2"}, {"x": (0, 30)}, "x > 0", "0 < C <= 1", "C <= 0.999999"),
    "Bernoulli's inequality": ({"y": "(1 + x)**n"}, {"x": (-0.9, 3), "n": (1, 5)}, (), "y >= 1 + n*x", "y > 1 + n*x"),
    "Hill's curve": ({"v": "S**3/(K**3 + S**3)"}, {"S": (0, inf), "K": (0.1, 10)}, (), "d(v, S) >= 0 and v < 1", "d(v, S) > 0"),
    "adding velocities": ({"w": "(u + v)/(1 + u*v)"}, {"u": (-1, 1), "v": (-1, 1)}, "u*v > -1", "-1 <= w <= 1", "w < 1"),
    "Fresnel conserves energy": ({"R": "((n - m)/(n + m))**2", "T": "4*n*m/(n + m)**2"}, {"n": (1, 4), "m": (1, 4)}, (), "R + T == 1 and T <= 1", "T < 1"),
    "Kepler's equation": ({"M": "E - e*sin(E)"}, {"E": (0, 7), "e": (0, 1)}, (), "M >= 0 and d(M, E) >= 0", "d(M, E) > 0"),
    "Cauchy-Schwarz": ({"g": "sqrt(a**2 + b**2)*sqrt(c**2 + e**2) - a*c - b*e"}, dict.fromkeys("abce", (0.1, 2)), (), "g >= 0", "g >= 1e-9"),
    "Hencky's energy": ({"W": "J**2/2 - 0.5 - log(J)"}, {"J": (0, inf)}, "J > 0", "W >= 0", "W >= 1e-14"),
    "Ogden at rest": ({"W": "(L**1.3 + 2*L**-0.65 - 3)/1.3"}, {"L": (0.2, 7)}, (), "W >= 0", "W >= 1e-12"),
    "Burgers's shock": ({"u": "1 - tanh((x - t)/(2*nu))"}, {"x": (-3, 3), "t": (0, 2), "nu": (0.2, 1)}, (), "d(u, t) + u*d(u, x) == nu*d(u, x, x)", "d(u, t) == nu*d(u, x, x)"),
    "diffusion from a wall": ({"c": "erfc(x/(2*sqrt(D*t)))"}, {"x": (0, 3), "t": (0.1, 2), "D": (0.5, 2)}, (), "d(c, t) == D*d(c, x, x)", "d(c, t) == d(c, x, x)"),
    "Betz's limit": ({"Cp": "4*a*(1 - a)**2"}, {"a": (0, 1)}, (), "Cp <= 16/27", "Cp <= 0.592592"),
    "range of a throw": ({"R": "2*sin(x)*cos(x)"}, {"x": (0, 1.5)}, (), "R <= 1", "R <= 0.99999999"),
    "entropy across a shock": ({"s": "log(p) - 1.4*log((6*p + 1)/(p + 6))"}, {"p": (1, 50)}, (), "s >= 0", "s > 0"),
    "regular solution": ({"g": "x*log(x) + (1 - x)*log(1 - x) + w*x*(1 - x)"}, {"x": (0, 1), "w": (0, 2)}, "0 < x < 1", "d(g, x, x) >= 0", "d(g, x, x) > 0"),
}
# fmt: on
