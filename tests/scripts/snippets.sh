#!/usr/bin/env bash
# Checks that each C++ block of the README and the manual is a piece of an example, and so is built.

source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/lib/common.sh"

examples=$(cat "$root"/examples/*.cpp "$root"/examples/*/*.cpp)
count=0
for page in "$root/README.md" "$root"/docs/*.md; do
  while IFS= read -rd '' block; do
    [[ $examples$'\n' == *"$block"* ]] || die "${page#"$root"/} has code that no example has:" "$block"
    count=$((count + 1))
  done < <(awk '/^```/ { if (cpp) printf "%c", 0; cpp = $0 == "```cpp"; next } cpp' "$page")
done
((count > 0)) || die "found no C++ block"
say "all $count C++ blocks are pieces of the examples"
