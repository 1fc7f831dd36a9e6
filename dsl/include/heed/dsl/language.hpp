#pragma once

// The language of variants: expressions, and the stages that take them.

#include "heed/dsl/error.hpp"
#include "heed/dsl/expression.hpp"
#include "heed/dsl/ops/arithmetic.hpp"
#include "heed/dsl/ops/bitwise.hpp"
#include "heed/dsl/ops/call.hpp"
#include "heed/dsl/ops/cast.hpp"
#include "heed/dsl/ops/comparison.hpp"
#include "heed/dsl/ops/division.hpp"
#include "heed/dsl/ops/elementary.hpp"
#include "heed/dsl/ops/extrema.hpp"
#include "heed/dsl/ops/logic.hpp"
#include "heed/dsl/ops/lookup.hpp"
#include "heed/dsl/ops/powers.hpp"
#include "heed/dsl/stages/activation.hpp"
#include "heed/dsl/stages/mask.hpp"
#include "heed/dsl/stages/modify.hpp"
#include "heed/dsl/stages/reweight.hpp"
