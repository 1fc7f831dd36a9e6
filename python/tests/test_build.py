import os

import numpy as np
import pytest
from definition import assert_close, attend, operands

import heed

SOURCE = """
#include <heed/kernel.hpp>
#include "factor.hpp"
constexpr heed::Variant variant(
    [] { return heed::Modify(heed::placeholders::score * factor) | heed::Softmax(); });
"""


@pytest.fixture(scope="module", autouse=True)
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CXXFLAGS", "-DHWY_COMPILE_ONLY_STATIC")  # the library then builds sooner
        patch.setenv("HEED_CACHE_DIR", str(tmp_path_factory.mktemp("heed cache")))
        yield


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "a folder" / "my variant.cpp"
    path.parent.mkdir()
    path.write_text(SOURCE)
    return path


def test_builds_once_for_each_version_of_a_header(source, monkeypatch):
    q, k, v = operands(dtype=np.float64)
    header = source.with_name("factor.hpp")
    for factor in (2, 3):
        header.write_text(f"constexpr int factor = {factor};")
        os.utime(header, (0, 0))
        kernel = heed.build(source, types=[q.dtype])
        assert_close(kernel(q, k, v), attend(q, k, v, scale=factor / 8)[0])

    monkeypatch.setenv("PATH", "")
    source.touch()
    assert heed.build(source, types=[np.float64]).path == kernel.path
    with pytest.raises(heed.BuildError, match="needs ninja"):
        heed.build(source, types=[np.float64], head_dims=[64])


def test_shows_the_compilers_message(source):
    source.with_name("factor.hpp").write_text("\nconstexpr int factor = 1, other = no_such_name;")
    with pytest.raises(heed.BuildError, match=r"factor.hpp:2:\d+: error: .*no_such_name"):
        heed.build(source)


def test_refuses_bad_arguments(source):
    with pytest.raises(heed.BuildError, match="TYPES has 'int8'"):
        heed.build(source, types=["int8"])
    with pytest.raises(FileNotFoundError):
        heed.build(source.with_name("absent.cpp"))
