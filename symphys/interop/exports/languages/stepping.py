"""The numbers of the stepper that every language writes for a model with states.

It is the implicit half of ARK4(3)6L in Kennedy and Carpenter, Applied Numerical Mathematics 44
(2003) 139. Its stages reach both ends of a step, so that no kink in a rate goes unseen.
"""

import numpy as np

_BELOW_DIAGONAL = (
    (),
    (1 / 4,),
    (8611 / 62500, -1743 / 31250),
    (5012029 / 34652500, -654441 / 2922500, 174375 / 388108),
    (15267082809 / 155376265600, -71443401 / 120774400, 730878875 / 902184768, 2285395 / 8070912),
    (82889 / 524892, 0, 15625 / 83664, 69875 / 102672, -2260 / 8211),
)
_THIRD_ORDER = (
    4586570599 / 29645900160,
    0,
    178811875 / 945068544,
    814220225 / 1159782912,
    -3700637 / 11593932,
    61727 / 225920,
)
_WEIGHTS = np.array([[*row, bool(row) / 4] + [0] * (5 - len(row)) for row in _BELOW_DIAGONAL])

TABLEAU = {
    "nodes": np.array([0, 1 / 2, 83 / 250, 31 / 50, 17 / 20, 1]),
    "weights": _WEIGHTS,
    "errors": _WEIGHTS[-1] - _THIRD_ORDER,
}
