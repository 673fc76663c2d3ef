"""Options that several verbs share, as the library takes them."""

from argparse import Namespace
from typing import Any

from symphys.cli.model_files import Opened, open_model
from symphys.cli.names import Names

_SECONDS = 60


def opened_by(options: Namespace) -> Opened:
    return open_model(options.model, options.inputs, options.outputs, options.index)


def seconds_of(options: Namespace) -> float:
    return _SECONDS if options.timeout is None else options.timeout


def scope_of(options: Namespace, names: Names) -> dict[str, Any]:
    return {
        "domain": names.domain(options.domain),
        "where": names.in_rules(options.where),
        "timeout": seconds_of(options),
    }
