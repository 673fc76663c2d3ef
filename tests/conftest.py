import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "symphys",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("symphys")


@pytest.fixture(scope="session")
def reference():
    """The folder of reference data, which is not part of the project."""
    folder = os.environ.get("SYMPHYS_REFERENCE")
    if not folder:
        pytest.skip("SYMPHYS_REFERENCE does not name the folder of reference data")
    return Path(folder)
