import os

import hypothesis
import jax
import pytest

from shoal.launch.compilation import use_compilation_cache
from shoal.launch.devices import configure_cpu

configure_cpu(4)
hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=30, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_compilation_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    use_compilation_cache()


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield
