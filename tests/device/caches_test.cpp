// Ragged batches on paged caches, in each form.

#include <gtest/gtest.h>

#include <cstdint>

#include "backend/served.hpp"

namespace heed::test {
namespace {

#if defined(HEED_TEST_CARD)
TEST(Caches, AreServedInThePortableForm) {
  expect_served<OnPortable, float, float>();
  expect_served<OnPortable, float, std::int8_t>();
}

template <class On>
void expect_served_in_16_bits() {
  expect_served<On, float16, float16>();
  expect_served<On, float16, std::int8_t, 128>();
  expect_served<On, float16, float8_e4m3, 128>();
  expect_served<On, bfloat16, bfloat16, 128>();
}

TEST(Caches, AreServedOnMatrixCores) { expect_served_in_16_bits<OnCard<card::WithoutWgmma>>(); }

#if defined(HEED_CUDA_SM90A)
TEST(Caches, AreServedOnHopper) { expect_served_in_16_bits<OnHopper>(); }
#endif

#else
TEST(Caches, AreServedOnTheCpu) { expect_served<OnCpu, float, float>(); }
#endif

}  // namespace
}  // namespace heed::test
