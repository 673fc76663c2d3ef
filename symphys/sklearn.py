"""A scikit-learn estimator that fits a network under rules."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from symphys.errors import ModelError
from symphys.model.model import Model
from symphys.model.net import Net
from symphys.model.rules import Rules
from symphys.model.values import Domain
from symphys.proof.membership import with_model
from symphys.symbolic.atoms import Array
from symphys.symbolic.printing import quote
from symphys.training.fit import fit
from symphys.training.result import Fit


class PhysicsRegressor(RegressorMixin, BaseEstimator):
    """An ensemble of small networks that obeys rules, with the audit that proves it.

    Parameters
    ----------
    rules
        Inequalities in ``y`` and the column names, which for an array are ``x0``, ``x1`` and so on.
    random_state
        An integer or a ``RandomState``. None is the same as 0.
    hidden, activation, members, log
        As in `Net`.
    steps, domain, where, timeout, n_jobs
        As in `fit`.

    Attributes
    ----------
    model_
        The fitted `Model`, which can be saved, audited and exported. `predict` is its own.
    audit_
        A finding for each rule.
    result_
        The whole `Fit`.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.linspace(0, 2, 20)[:, None]
    >>> regressor = PhysicsRegressor(["d(y, x0) > 0"], steps=300).fit(X, np.tanh(X[:, 0]))
    >>> regressor.audit_[0].verdict
    'proved'
    """

    def __init__(
        self,
        rules: Rules = (),
        random_state: Any = None,
        *,
        hidden: Sequence[int] = (20, 20, 20),
        activation: str = "tanh",
        members: int | None = None,
        log: Any = None,
        steps: int | None = None,
        domain: Domain | None = None,
        where: Rules = (),
        timeout: float = 60,
        n_jobs: int | None = None,
    ) -> None:
        self.rules = rules
        self.random_state = random_state
        self.hidden = hidden
        self.activation = activation
        self.members = members
        self.log = log
        self.steps = steps
        self.domain = domain
        self.where = where
        self.timeout = timeout
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> PhysicsRegressor:
        """Train on a table of inputs and a column of outputs, and audit the rules."""
        X, y = validate_data(self, X, y, dtype=float, y_numeric=True, ensure_min_samples=2)
        names = [f"x{index}" for index in range(X.shape[1])]
        names = list(getattr(self, "feature_names_in_", names))
        if "y" in names:
            raise ModelError("A column of X is named 'y', which is the output's name. Rename it.")
        net = Net(names, self.hidden, self.activation, log=self.log, members=self.members)
        # None must not reach check_random_state, which would draw from NumPy's global state.
        random = check_random_state(0 if self.random_state is None else self.random_state)
        self.result_ = fit(
            Model({"y": net}, domain=self.domain),
            dict(zip(names, X.T, strict=True)) | {"y": y},
            rules=self.rules,
            seed=int(random.randint(2**31 - 1)),
            steps=self.steps,
            where=self.where,
            timeout=self.timeout,
            n_jobs=self.n_jobs,
        )
        if self.log is None:
            self.result_ = _continued_below_zero(self.result_)
        self.model_, self.audit_ = self.result_.model, self.result_.audit
        return self

    def predict(self, X: Any) -> Array:
        """Return the output at each row."""
        columns = self._columns(X)
        return self.model_.predict(columns)

    def predict_interval(
        self, X: Any, level: float = 0.9, noise: bool = True
    ) -> tuple[Array, Array]:
        """Return bounds that should hold a new measurement, or without ``noise`` the true value.

        They widen with the distance from the rows that were fitted, as in `Fit.interval`.
        """
        columns = self._columns(X)
        return self.result_.interval(columns, level, noise=noise)

    def _columns(self, X: Any) -> dict[str, Array]:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=float, reset=False)
        return dict(zip(self.model_.inputs, X.T, strict=True))


def _continued_below_zero(result: Fit) -> Fit:
    """Give the model a value everywhere in each input that reaches zero and was put on a log scale.

    A scaler upstream takes new rows below zero, where ``log(x + c)`` soon ends. From ``-c/2`` down,
    its mirror image takes over, which has the same slope there and keeps rising. Nothing changes
    in the audited domain, so the verdicts stand.
    """
    model = result.model
    net, rows = model.nets["y"], result.observations.columns
    box = result.audit.domain if len(result.audit) else model.domain
    offsets = {k: c for k, c in net.log.items() if rows[k].min() == 0 and box[k][0] > -c / 2}
    if not offsets:
        return result
    suffix = "_feature"
    while any(name + suffix in model.inputs for name in model.inputs):
        suffix += "_"
    # Every input gets an equation, since their order of first use is the order in exported code.
    features = {name: name + suffix for name in model.inputs}
    equations = {features[name]: quote(name) for name in model.inputs}
    for name, c in offsets.items():
        x, half = quote(name), c / 2
        equations[features[name]] = f"log(max({x} + {c}, {half})) - log(max(-{x}/{half}, 1))"
    net = replace(net, log={k: c for k, c in net.log.items() if k not in offsets})
    whole = Model({**equations, "y": net.renamed(features)}, domain=model.domain)
    audit = with_model(result.audit, whole) if len(result.audit) else ()
    return replace(result, model=whole, audit=audit)
