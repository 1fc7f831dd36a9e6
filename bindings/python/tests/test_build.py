import os
import pickle
import shlex
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from definition import assert_close, attend, operands

import heed
from heed._tree import prerequisites

SOURCE = """
#include <heed/kernel.hpp>
#include "factor.hpp"
constexpr heed::Variant variant(
    [] { return heed::Modify(heed::placeholders::score * factor) | heed::Softmax(); });
"""


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "Bob's R&D #1 (é)" / "my variant.cpp"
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

    saved = pickle.dumps(kernel)
    kernel.path.unlink()
    assert_close(pickle.loads(saved)(q, k, v), attend(q, k, v, scale=3 / 8)[0])

    monkeypatch.setenv("PATH", "")
    source.touch()
    assert heed.build(source, types=[np.float64]).path == kernel.path
    with pytest.raises(heed.BuildError, match="needs ninja"):
        heed.build(source, types=[np.float64], head_dims=[64])


def test_reads_the_compilers_list_of_files():
    rule = "a/b.o: /R&D/x.cpp \\\n /Bob's\\ work/\\#1/$$y.h z:.h\n\nz:.h:\n"
    assert prerequisites(rule) == ["/R&D/x.cpp", "/Bob's work/#1/$y.h", "z:.h"]


def test_builds_after_a_build_that_was_killed(source, tmp_path):
    """A Ninja kills its Python, and lives on to leave an empty library behind, as new as can be."""
    source.with_name("factor.hpp").write_text("constexpr int factor = 3;")
    ninja = tmp_path / "ninja"
    ninja.write_text(f"""#!/bin/sh
case "$KILLS $*" in "yes -C "*keepdepfile*)
  kill -KILL $PPID
  sleep 1
  : >"$2/heed/libheed.a"
  exit
esac
exec {shlex.quote(shutil.which("ninja"))} "$@"
""")
    ninja.chmod(0o755)
    code = "import heed, sys; heed.build(sys.argv[1], types=['float64'])"
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "KILLS": "yes"}
    killed = subprocess.run([sys.executable, "-c", code, source], env=environment)
    assert killed.returncode == -signal.SIGKILL
    q, k, v = operands(dtype=np.float64)
    assert_close(heed.build(source, types=["float64"])(q, k, v), attend(q, k, v, scale=3 / 8)[0])


def test_shows_the_compilers_message(source):
    source.with_name("factor.hpp").write_text("\nconstexpr int factor = 1, other = no_such_name;")
    with pytest.raises(heed.BuildError, match=r"factor.hpp:2:\d+: error: .*no_such_name"):
        heed.build(source)


def test_refuses_bad_arguments(source):
    with pytest.raises(heed.BuildError, match="TYPES has 'int8'"):
        heed.build(source, types=["int8"])
    with pytest.raises(FileNotFoundError):
        heed.build(source.with_name("absent.cpp"))
