import functools
import os
from pathlib import Path

import pytest

from snellen_convert.convert import convert
from snellen_convert.model_file import write_model

from .engine import PROGRAM, Engine, list_family_isas, list_supported_isas


def pytest_generate_tests(metafunc):
    """A test that takes `engine` runs once on each instruction set, and skips those that the CPU lacks."""
    if "engine" in metafunc.fixturenames:
        metafunc.parametrize("engine", list_family_isas(), indirect=True)


@pytest.fixture(scope="session")
def default_engine():
    if not PROGRAM.exists():
        pytest.fail(f"{PROGRAM} is missing: build it, or set its path in SNELLEN_CLI", pytrace=False)
    return Engine()


@pytest.fixture
def engine(request, default_engine):
    if request.param not in list_supported_isas():
        pytest.skip(f"this CPU or build does not support {request.param}")
    return Engine(request.param)


@pytest.fixture(scope="session")
def test_data():
    if not os.environ.get("SNELLEN_TEST_DATA"):
        pytest.skip("SNELLEN_TEST_DATA is not set")
    return Path(os.environ["SNELLEN_TEST_DATA"])


@pytest.fixture(scope="session")
def convert_checkpoint(test_data, tmp_path_factory):
    """Returns the model file for a checkpoint in the test data."""
    directory = tmp_path_factory.mktemp("models")

    @functools.cache
    def model(name, half=False):
        path = directory / f"{name}{'-half' * half}.gguf"
        write_model(convert(test_data / "parity" / f"{name}.pt"), path, half=half)
        return path

    return model
