#!/usr/bin/env bash
# Usage: consume.sh install|archive|fetch BUILD_FOLDER CONFIGURATION [CMAKE_OPTION...]
#
# Delivers Heed by one route to a temporary folder, and there builds and runs consumer/.

source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/lib/common.sh"

route=$1 build=$2 configuration=$3
options=("${@:4}")

scratch=$(mktemp -d --tmpdir "heed $route.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# use_package FOLDER: moves the package first, since it must not depend on where it was made.
use_package() {
  mv "$1" prefix
  if grep -rlF --include='*.cmake' "$root/" prefix; then die "the package names the checkout"; fi
  options+=(-DCMAKE_PREFIX_PATH="$scratch/prefix")
}

# Commits the library as it is in the work tree, which may be ahead of its repository or have none.
use_repository() {
  export GIT_CONFIG_GLOBAL=/dev/null
  unset GIT_DIR GIT_INDEX_FILE GIT_WORK_TREE
  mkdir heed
  cp -R "$root"/{CMakeLists.txt,cmake,dsl,backends,bindings,bench} heed
  git -C heed init --quiet --initial-branch=main
  git -C heed add .
  git -C heed -c user.name=test -c user.email=test@example.invalid commit --quiet --message=Heed
  options+=(-DHEED_URL="file://$scratch/heed")
}

case $route in
  install)
    quietly cmake --install "$build" --config "$configuration" --prefix installed
    use_package installed
    ;;
  archive)
    quietly cpack --config "$build/CPackConfig.cmake" -C "$configuration" -B "$scratch/packed"
    mkdir unpacked
    tar -xf packed/heed-*.tar.gz -C unpacked --strip-components=1
    use_package unpacked
    ;;
  fetch)
    use_repository
    export CXXFLAGS="${CXXFLAGS-} -DHWY_COMPILE_ONLY_STATIC" # one copy of the arithmetic is enough here
    ;;
  *) die "unknown route '$route'" ;;
esac

cp -R "$root/tests/packaging/consumer" .
# An archive holds what an installation does, so it need not compile a kernel again.
[[ $route == archive ]] || cp -R "$root/examples/kernel" consumer
cmake -S consumer -B build -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "${options[@]}"

commands() { grep "\"command\".*$1" build/compile_commands.json; }
if commands 'consumer/alibi.cpp' | grep -E ' -(W|O|march)'; then
  die "Heed passed its own flags on to the consumer"
fi
if [[ $route == fetch ]]; then
  commands 'cpu/src/simd/tile_ops\.cpp' | grep -c -e ' -O2 ' >/dev/null ||
    die "the tile arithmetic is not optimised when the parent project has no build type"
fi

cmake --build build --parallel "$jobs"
ctest --test-dir build --build-config Debug --output-on-failure --no-tests=error
