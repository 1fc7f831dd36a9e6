#!/usr/bin/env bash
# Shows that each rule of check.sh can fail, on a small made-up tree.

source "$(dirname "${BASH_SOURCE[0]}")/../scripts/harness.sh"
check=$root/tests/structure/check.sh

# add FILE LINE
add() {
  mkdir -p "$(dirname "$1")"
  echo "$2" >>"$1"
}

stage=dsl/include/heed/dsl/variants/stage.hpp
helper=dsl/include/heed/detail/variants/helper.hpp
node=dsl/include/heed/detail/dsl/node.hpp
core=backends/core/include/heed/detail/core/run.hpp
cpu=backends/cpu/src/worker.hpp
common=backends/gpu/include/heed/detail/gpu/common/tile.hpp
sm80=backends/gpu/include/heed/detail/gpu/sm80/mma.hpp
reference=backends/reference/include/heed/detail/reference/dense.hpp
entry=backends/include/heed/run.hpp
binding=bindings/c/include/heed/detail/kernel/library.hpp

add "sound/$node" '#include <vector>'
add "sound/$helper" '#include <vector>'
add "sound/$stage" '#include "heed/detail/variants/helper.hpp"'
add "sound/$core" '#include "heed/detail/dsl/node.hpp"'
add "sound/$cpu" '#include "heed/detail/core/run.hpp"'
add "sound/$common" '#include "heed/detail/core/run.hpp"'
add "sound/$sm80" '#include "heed/detail/gpu/common/tile.hpp"'
add "sound/$reference" '#include "heed/detail/gpu/sm80/mma.hpp"'
add "sound/$entry" '#include "heed/detail/reference/dense.hpp"'
add "sound/$binding" '#include <heed/run.hpp>'
add sound/bench/main.cpp '#include <heed/run.hpp>'
add sound/docs/headers.md 'heed/run.hpp, heed/dsl/variants/stage.hpp'
expect "a sound tree" 0 "" "$check" sound

# breach FILE LINE MESSAGE: adding LINE to FILE of the sound tree gives MESSAGE and no other.
breach() {
  rm -rf broken
  cp -R sound broken
  add "broken/$1" "$2"
  expect "$3" 1 "$3" "$check" broken
}

# upward FILE HEADER [NAME]: FILE may not include HEADER.
upward() { breach "$1" "#include \"${3-${2#*/include/}}\"" "$1 includes $2, which is not below it"; }

upward "$node" "$core"
upward "$core" "$cpu" cpu/src/worker.hpp
upward "$core" "$entry"
upward "$cpu" "$common"
upward "$cpu" "$reference"
upward "$cpu" "$entry" ../../include/heed/run.hpp
upward "$sm80" "$cpu" cpu/src/worker.hpp
upward "$sm80" "$reference"
upward "$common" "$sm80"
upward "$entry" "$binding"

breach dsl/include/heed/extra.hpp "" \
  "heed/extra.hpp is neither under heed/detail/ nor listed in docs/headers.md"
breach docs/headers.md heed/gone.hpp "docs/headers.md lists heed/gone.hpp, which does not exist"

breach "$stage" 'detail::Node node;' "$stage names an internal, which a user's stage cannot"
breach "$helper" 'HEED_DETAIL_FUNCTION' "$helper names an internal, which a user's stage cannot"
breach "$stage" '#include "heed/detail/dsl/node.hpp"' \
  "$stage includes heed/detail/dsl/node.hpp, which a user's stage cannot"
