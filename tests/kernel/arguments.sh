#!/usr/bin/env bash
# Tests what heed_add_kernel makes of its arguments.

source "$(dirname "${BASH_SOURCE[0]}")/../scripts/harness.sh"

touch variant.cpp
generate() {
  local IFS=';'
  cmake -DFOLDER="$scratch/made" -DARGUMENTS="$*" -P "$root/tests/kernel/generate.cmake"
}

# refused TEXT ARGUMENT...
refused() {
  expect "$1" 1 "" generate "${@:2}"
  tr -s '\n ' ' ' <stderr.txt >joined.txt
  mv joined.txt stderr.txt
  expect_message "$1"
}

refused "must be a C identifier" my-kernel SOURCE variant.cpp
refused "SOURCE is missing" mine TYPES float
refused "absent.cpp is not a file" mine SOURCE absent.cpp
refused "found 'other.cpp'" mine SOURCE variant.cpp other.cpp
refused "TYPES has no value" mine SOURCE variant.cpp TYPES
refused "TYPES has 'int'" mine SOURCE variant.cpp TYPES float int
refused "HEAD_DIMS has '0'" mine SOURCE variant.cpp HEAD_DIMS 0
refused "HEAD_DIMS has '1025'" mine SOURCE variant.cpp HEAD_DIMS 64 1025
expect "nothing is written when refused" 1 "" test -e made

generate mine SOURCE variant.cpp TYPES float64 heed::float16 double bfloat16 HEAD_DIMS 128 64 128 8
expect "types, once each" 0 "tuple<double, heed::float16, heed::bfloat16>" grep -o 'tuple<.*>' made/mine.cpp
expect "widths, ascending" 0 "<int, 8, 64, 128>" grep -o '<int.*>' made/mine.cpp
