"""The driver and its tables, with scripts that stand for test programs, workers and tools."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gpu_check import build

from .runs import command, run

PROGRAM = """\
#!/bin/sh
begin() { echo "[ RUN      ] Suite.$1"; }
end() { echo "[ $1 ] Suite.$2 (1 ms)"; }
echo "[==========] Running 2 tests from 1 test suite."
[ "$1" = --gtest_filter=none ] || { begin First; end "      OK" First; begin Second; }
case ${1#--gtest_filter=} in
  passes) end "      OK" Second ;;
  fails) echo "found 3, expected 4"; end " FAILED " Second; status=1 ;;
  crashes) printf 'last words \\377'; kill -SEGV $$ ;;
  leaves) exit 0 ;;
  hangs) sleep 600 & echo $! >"$0.child"; wait ;;
  babbles) yes ;;
esac
echo "[==========] 2 tests from 1 test suite ran. (2 ms total)"
[ -z "$status" ] || echo "[  FAILED  ] Suite.Second"
exit ${status:-0}
"""

SANITIZER = """\
#!/bin/sh
tool=$2 status=$6
shift 6
echo "========= COMPUTE-SANITIZER"
"$@"
[ "$tool" = racecheck ] || exit 0
echo "========= Error: Race reported between Write access and Read access"
exit "$status"
"""

# It notes when it uses the card. In the workload `window`, the build wgmma hangs.
WORKER = """\
import json, sys, time
from pathlib import Path
from gpu_check.parts import EVENT

job = json.loads(sys.argv[1])
def report(**event): print(EVENT + json.dumps(event), flush=True)
def call(who, way, **fields):
    report(call={"contestant": who, "way": way, "pass": "forward", **fields})
def note(what):
    with Path(__file__).with_name("diary").open("a") as diary: print(what, file=diary)

note("checking")
print(EVENT + '{"cut short')
report(machine={"device": "a card", "torch": "2", "memory_gib": 7})
times = {("heed", "mma.sync"): 4.0, ("heed", "wgmma"): 2.0, ("flex", "tiles"): 3.0}
times = {key: ms for key, ms in times.items() if [*key, "forward"] not in job["fatal"]}
for key in times:
    call(*key, status="running")
    time.sleep(600 if (job["workload"], key[1]) == ("window", "wgmma") else 0.05)
    call(*key, status="passed")
note("checked")
report(pause="ready")
input()
note("timing")
time.sleep(0.2)
for key, ms in times.items(): call(*key, ms=[ms, 99.0, 0.1])
note("timed")
report(pause="done")
input()
"""


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "Bob's R&D"


def fill(folder, tests=(), workloads=(), sanitize=False):
    build.copy_driver(folder)
    script(folder / "tests/program", PROGRAM)
    script(folder / "python/gpu_check/worker.py", WORKER)
    manifest = {
        "commit": "0",
        "kokkos": "5",
        "device": "cuda",
        "builds": ["mma.sync", "wgmma"],
        "tests": [
            {"name": x, "program": "program", "filter": x, "sanitize": sanitize} for x in tests
        ],
        "workloads": dict.fromkeys(workloads, "library"),
    }
    (folder / "build.json").write_text(json.dumps(manifest))


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(pid_file):
    try:
        return ") Z " in Path(f"/proc/{int(pid_file.read_text())}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_each_fault_costs_only_its_own_part(folder):
    fill(folder, ["hangs", "crashes", "fails", "leaves", "none", "babbles", "passes"])
    found = run(folder, "--step-seconds", "2", "--jobs", "2")
    assert found.status == 1
    assert found.statuses() == {
        "test/hangs": "timed out",
        "test/crashes": "crashed",
        "test/fails": "failed",
        "test/leaves": "crashed",
        "test/none": "failed",
        "test/babbles": "timed out",
        "test/passes": "passed",
    }
    assert found["test/hangs"]["passed"] == 1
    assert found["test/hangs"]["reason"] == "no progress for 2 s, in Suite.Second"
    assert found["test/fails"]["failed"] == 1
    assert found["test/fails"]["failures"] == {"Suite.Second": ["found 3, expected 4"]}
    assert "test/crashes: crashed: Segmentation fault, in Suite.Second: last words" in found.tables
    assert "1 of 7 parts passed" in found.tables
    assert (folder / "results.json").stat().st_size < 20_000
    eventually(lambda: is_gone(folder / "tests/program.child"))


def test_a_part_and_the_whole_run_have_limits(folder):
    fill(folder, ["hangs", "passes"])
    found = run(folder, "--part-seconds", "2", "--jobs", "1")
    assert list(found.statuses().values()) == ["timed out", "passed"]
    found = run(folder, "--seconds", "1", "--jobs", "1")
    assert list(found.statuses().values()) == ["timed out", "not run"]
    assert found.status == 1


def test_results_are_written_as_they_come_and_outlive_the_driver(folder):
    fill(folder, ["passes", "hangs"])
    results, child = folder / "results.json", folder / "tests/program.child"

    def so_far():
        parts = json.loads(results.read_text())["parts"] if results.exists() else []
        return [(part["status"], part["passed"]) for part in parts]

    with subprocess.Popen(command(folder)) as driver:
        try:
            eventually(lambda: so_far() == [("passed", 2), ("running", 1)])
            eventually(lambda: child.exists() and child.read_text())
        finally:
            driver.send_signal(signal.SIGTERM)
    assert driver.returncode == 1
    assert so_far() == [("passed", 2), ("stopped", 1)]
    eventually(lambda: is_gone(child))
    again = subprocess.check_output([sys.executable, folder / "gpu-check", "--table", results])
    assert b"test/hangs: stopped" in again


def test_a_finding_of_the_sanitizer_fails_tests_that_pass(folder):
    fill(folder, ["passes"], sanitize=True)
    script(folder / "bin/compute-sanitizer", SANITIZER)
    found = run(folder, PATH=f"{folder / 'bin'}:{os.environ['PATH']}")
    assert found.statuses() == {
        "test/passes": "passed",
        "memcheck/passes": "passed",
        "racecheck/passes": "failed",
    }
    assert "racecheck/passes: failed: Error: Race reported" in found.tables


def test_a_missing_sanitizer_is_no_success(folder):
    fill(folder, ["passes"], sanitize=True)
    found = run(folder, "memcheck", PATH=str(folder), CUDA_HOME=str(folder))
    assert (found.status, found.statuses()) == (1, {"memcheck/passes": "not run"})
    assert "compute-sanitizer" in found["memcheck/passes"]["reason"]


def test_a_workload_is_timed_alone_and_the_card_is_not_overfilled(folder):
    fill(folder, workloads=["alibi", "softcap", "documents", "relative", "causal_64"])
    found = run(folder, "--jobs", "2")
    assert found.status == 0
    diary = (folder / "python/gpu_check/diary").read_text().split()
    assert diary.count("timed") == 5
    for index, entry in enumerate(diary):
        before = diary[:index]
        assert before.count("checking") - before.count("timed") <= 2  # for 7 GiB
        if entry == "timing":
            assert diary[index + 1] == "timed"
            assert before.count("checking") == before.count("checked")


def test_a_build_that_hangs_leaves_the_others_their_times(folder):
    fill(folder, workloads=["window", "alibi"])
    found = run(folder, "--step-seconds", "2")
    assert found.statuses() == {"workload/window": "failed", "workload/alibi": "passed"}
    assert "wgmma forward: timed out" in found["workload/window"]["reason"]
    rows = [" ".join(line.split()) for line in found.tables.splitlines()]
    # 16 heads, each with 1024 * 1025 / 2 + 15360 * 1024 pairs of 512 flops, in 4 ms.
    assert "window forward 4.000 - 33 flex 3.000 0.75 1.3 1.7 missed" in rows
    assert "alibi forward 4.000 2.000 137 flex 3.000 1.50 1.3 1.7 must" in rows
    assert "Of 4 targets, 1 are met, 0 at their aim." in found.tables


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["typo"], "'typo' matches no part"),
        (["--jobs", "0"], "expected at least 1"),
        (["--seconds", "nan"], "--seconds"),
        (["-o", "absent/results.json"], "cannot write the results"),
        (["-o", "."], "cannot write the results"),
        (["--table", "build.json"], "cannot read build.json"),
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(folder, arguments, message):
    fill(folder, ["passes"])
    done = subprocess.run(command(folder, *arguments), cwd=folder, capture_output=True, text=True)
    assert done.returncode == 2
    assert message in done.stderr
    assert not (folder / "results.json").exists()


def test_the_packed_size_is_checked(tmp_path, monkeypatch):
    monkeypatch.setattr(build, "MOST_BYTES", 100_000)
    script(tmp_path / "folder/compressible", "0" * 200_000)
    build.pack(tmp_path / "folder", tmp_path / "small.tar.xz")
    (tmp_path / "folder/noise").write_bytes(os.urandom(100_000))
    with pytest.raises(build.BuildError, match=r"expected under 0\.1\b"):
        build.pack(tmp_path / "folder", tmp_path / "large.tar.xz")
