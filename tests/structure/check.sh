#!/usr/bin/env bash
# Usage: tests/structure/check.sh [TREE]
#
# Checks the rules of the layout in TREE, by default this checkout, and prints each breach:
#
#   - no folder includes one in a layer above it
#   - an installed header is under heed/detail/, or is listed in docs/headers.md
#   - a built-in stage uses only what a user's stage can

source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/lib/common.sh"
shopt -s extglob globstar nullglob
cd "${1-$root}"

# may_include FILE HEADER: the table of layers, lowest first. A folder that has no row is on top.
may_include() {
  local below
  case $1 in
    dsl/*) below=dsl ;;
    backends/core/*) below='dsl|backends/core' ;;
    backends/cpu/*) below='dsl|backends/core|backends/cpu' ;;
    backends/gpu/*/common/*) below='dsl|backends/core|backends/gpu/*/common' ;;
    backends/gpu/*) below='dsl|backends/core|backends/gpu' ;;
    backends/*) below='dsl|backends' ;;
    *) below='dsl|backends|bindings|bench' ;;
  esac
  [[ $2 == @($below)/* ]]
}

# includes FOLDER...: prints "FILE NAME" for each #include.
includes() {
  grep -rE --include='*.[ch]' --include='*.[ch]pp' '^ *# *include' "$@" |
    sed -E 's/^([^:]*):[^"<]*["<]([^">]*).*/\1 \2/'
}

# The path of each installed header, by the name that includes it.
declare -A installed
for header in {dsl,backends,bindings,bench}/**/include/**/*.*; do
  installed[${header#*/include/}]=$header
done

check_layers() {
  local file name header
  includes dsl backends bindings bench | while read -r file name; do
    for header in "${installed[$name]-}" "${file%/*}/$name" "backends/$name"; do
      [[ -f $header ]] || continue
      [[ $header != *../* ]] || header=$(realpath --relative-to=. "$header")
      may_include "$file" "$header" || echo "$file includes $header, which is not below it"
    done
  done
}

check_public_headers() {
  local name listed
  listed=$(grep -oE 'heed/[[:alnum:]_/]+\.h(pp)?' docs/headers.md)
  for name in "${!installed[@]}"; do
    [[ $name == heed/detail/* || $'\n'$listed$'\n' == *$'\n'$name$'\n'* ]] ||
      echo "$name is neither under heed/detail/ nor listed in docs/headers.md"
  done
  for name in $listed; do
    [[ -v installed[$name] ]] || echo "docs/headers.md lists $name, which does not exist"
  done
}

check_built_in_stages() {
  local file name folders=(dsl/include/heed/{dsl,detail}/variants)
  while read -r file; do
    echo "$file names an internal, which a user's stage cannot"
  done < <(grep -rlE 'detail::|HEED_DETAIL' "${folders[@]}")
  includes "${folders[@]}" | while read -r file name; do
    [[ $name != *detail/* || $name == heed/detail/variants/* ]] ||
      echo "$file includes $name, which a user's stage cannot"
  done
}

breaches=$(check_layers; check_public_headers; check_built_in_stages)
[[ -z $breaches ]] || { echo "$breaches" && exit 1; }
