import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets. `splits`, `reference` and `names` lie beside it."""
    if not os.environ.get("CROSSVIEW_DATA"):
        pytest.skip("CROSSVIEW_DATA is not set")
    return Path(os.environ["CROSSVIEW_DATA"])


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CROSSVIEW_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
