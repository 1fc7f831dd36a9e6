"""A folder that scripts/gpu-check really builds, for the CPU, unpacked elsewhere and run."""

import json
import shutil
import subprocess

import pytest

from gpu_check.build import ROOT, linked_libraries

from .runs import ENVIRONMENT, run

PARTS = ["known-cases", "dense_64", "decode_draft", "paged_batch", "int8_batch"]


def build(folder, *parts):
    command = [ROOT / "scripts/gpu-check", "--build", folder, "--preset", "test", *parts]
    return subprocess.run(command, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    place = tmp_path_factory.mktemp("built")
    done = build(place / "Bob's check", *PARTS)
    assert done.returncode == 0, done.stderr
    shutil.rmtree(place / "Bob's check")
    return place / "Bob's check.tar.xz"


@pytest.fixture
def folder(archive, tmp_path):
    subprocess.run(["tar", "-xf", archive], cwd=tmp_path, check=True)
    return tmp_path / "Bob's check"


def test_tests_and_workloads_pass(folder):
    found = run(folder, "--without", "flex")
    assert found.status == 0, found.tables
    assert len(found.statuses()) == len(PARTS)
    assert found["test/known-cases"]["passed"] > 0
    rows = [row for part in found.results["parts"] for row in part.get("targets", [])]
    assert [row["rival"] for row in rows] == ["flash"] * 3 + ["plain_cache"] * 2
    assert all(row["value"] > 0 for row in rows)
    backward = found["workload/dense_64"]["calls"][1]
    assert (backward["contestant"], list(backward["errors"])) == ("heed", ["d_q", "d_k", "d_v"])


def test_it_takes_no_library_from_the_checkout(folder, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder / "lib"))
    for binary in [*folder.glob("kernels/*/*"), *folder.glob("tests/**/heed_*")]:
        for name, path in linked_libraries(binary).items():
            is_the_systems = name.startswith(("libc.", "libm.", "libstdc++.", "libgcc_s."))
            assert path.parent == folder / "lib" or is_the_systems


def test_a_wrong_build_and_one_that_crashes_are_not_timed(folder):
    manifest = json.loads((folder / "build.json").read_text())
    manifest["builds"] = ["crashes", "wrong", "cpu"]
    (folder / "build.json").write_text(json.dumps(manifest))
    kernels, dense = folder / "kernels", "libheed_bench_dense.so"
    (kernels / "wrong").mkdir()
    shutil.copy(kernels / "cpu/libheed_bench_causal.so", kernels / "wrong" / dense)
    (kernels / "crashes").mkdir()
    subprocess.run(
        ["c++", "-xc++", "-shared", "-fPIC", "-", "-o", kernels / "crashes" / dense],
        input=b"int loaded = (__builtin_trap(), 0);",
        check=True,
    )

    found = run(folder, "dense_64", "--without", "flex")
    part = found["workload/dense_64"]
    assert (found.status, part["status"]) == (1, "failed")
    assert [(x["way"], x["status"]) for x in part["calls"] if x["contestant"] == "heed"] == [
        ("crashes", "crashed"),
        ("wrong", "wrong"),
        ("cpu", "passed"),
        ("cpu", "passed"),
    ]
    assert [list(row["heed_ms"]) for row in part["targets"]] == [["cpu"], ["cpu"]]
    assert "wrong forward: wrong, off in out by" in found.tables


def test_a_build_replaces_nothing(tmp_path):
    (tmp_path / "results.json").write_text("precious")
    done = build(tmp_path, "dense_64")
    assert done.returncode == 1
    assert "exists; remove it first" in done.stderr
    assert [x.read_text() for x in tmp_path.iterdir()] == ["precious"]
