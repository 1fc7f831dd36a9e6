#!/usr/bin/env bash
# Usage: tests/scripts/report.sh HEED_BENCH
#
# Uses scripts/report on a short run of heed-bench, and on files whose figures are known. It also
# checks that heed-bench has the rows that scripts/compare asks for.

bench=$(realpath -e -- "${1:?name heed-bench}")
source "$(dirname "${BASH_SOURCE[0]}")/harness.sh"

report=$root/scripts/report

# expect_in FILE TEXT...
expect_in() {
  local text
  for text in "${@:2}"; do grep -qF -- "$text" "$1" || die "expected '$text' in $1"; done
}

# row CHOICES LENGTH FIELDS: one row of Google Benchmark's JSON.
row() {
  printf '{"family_index": 0, "run_name": "s/%s/float/B:1/H:8/T:%s/D:64/manual_time", %s}' "$@"
}

cat >known.json <<END
{"context": {"execution_space": "Cuda"}, "benchmarks": [
  $(row a:none/b:x 64 '"best_ms": 10'), $(row 'a:<y>/b:x' 64 '"best_ms": 15'),
  $(row a:none/b:z 64 '"best_ms": 2'), $(row 'a:<y>/b:z' 64 '"best_ms": 5'),
  $(row a:none/b:z 64 '"best_ms": 3'),
  $(row a:none/b:z 64 '"best_ms": 0.1, "aggregate_name": "stddev"'),
  $(row a:none/b:x 32 '"best_ms": 1'), $(row 'a:<y>/b:x' 32 '"best_ms": 9'),
  $(row a:none/b:z 32 '"error_occurred": true, "error_message": "it differs"')]}
END
cat >peers.json <<END
[{"workload": "dense", "type": "float", "ms": {"heed": 2, "sdpa": 4}}]
[{"workload": "dense", "type": "float", "ms": {"heed": 3, "sdpa": 1}},
 {"workload": "cap", "ms": {"heed": 5}}]
END
cat peers.json - >two_types.json <<END
[{"workload": "dense", "type": "bfloat16", "ms": {"heed": 1, "sdpa": 7}}]
END

expect "known figures" 0 report.html "$report" known.json two_types.json
expect_in report.html "a: &lt;y&gt; / none = 2.00; b: z / x = 0.27" "T:32/D:64 failed: it differs" \
  "Time against length for 2 combinations" "dense: heed 2 ms, sdpa 1 ms; cap: heed 5 ms" \
  "peers in bfloat16 (two_types.json)" "dense: heed 1 ms, sdpa 7 ms"

expect "the picture alone" 0 peers.svg "$report" peers.json -o peers.svg --title "on a GPU"
expect_in peers.svg "on a GPU" "PyTorch SDPA" cannot

bind_threads
quietly "$bench" --batch=1 --heads=2 --length=40,200 --benchmark_min_time=1e-9 \
  --benchmark_out="real run.json"
expect "a real run" 0 real.html "$report" -o real.html "real run.json"
expect_in real.html "At 200 keys" "bias: t5 / none = " "Time against length for 24 combinations"

"$bench" --benchmark_list_tests >rows.txt
workloads=$(PYTHONPATH=$root/bench python3 -Bc 'from peers.workloads import *; print(*WORKLOADS)')
for name in $workloads; do expect_in rows.txt "$name"/{float,bfloat16}/manual_time; done
quietly "$bench" --benchmark_filter=^short/bfloat16 --benchmark_min_time=1e-9 \
  --benchmark_out=short_row.json
expect_in short_row.json GFLOP/s percent_of_peak time_ratio

cp report.html before.html
head -c 200 known.json >short.json
echo '{"benchmarks": 3}' >other.json
echo '[{"workload": "dense", "type": "float", "ms": {"heed": 0}}]' >zero.json
: >empty.json
for mistake in "absent:No such file" "short:cut short" "other:expected the JSON" "zero:a time of 0" \
  "empty:it is empty"; do
  expect "${mistake%:*} file" 1 "" "$report" known.json "${mistake%:*}.json"
  expect_message "${mistake%:*}.json: "
  expect_message "${mistake#*:}"
done
cmp report.html before.html

expect "a picture with no peers" 1 "" "$report" known.json -o peers.png
expect_message "scripts/compare --json"
expect "a picture of two types" 1 "" "$report" two_types.json -o peers.png
expect_message "found float in two_types.json, bfloat16 in two_types.json"
expect "an input as the output" 2 "" "$report" peers.json -o known.json
expect "no such folder" 1 "" "$report" peers.json -o absent/report.html
expect_message "cannot write absent/report.html"
