import os
from pathlib import Path

import pytest

import heed


@pytest.fixture(scope="session")
def alibi():
    return heed.load(Path(os.environ["HEED_TEST_BUILD"], "examples/kernel/libwindowed.so"))


@pytest.fixture(scope="session")
def mixed():
    return heed.load(Path(os.environ["HEED_TEST_BUILD"], "tests/kernel/libmixed.so"))
