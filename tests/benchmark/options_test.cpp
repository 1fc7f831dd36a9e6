#include <gmock/gmock.h>

#include <heed/benchmark.hpp>
#include <string>
#include <utility>
#include <vector>

#include "arguments.hpp"

namespace heed::test {
namespace {

detail::bench::Options parsed(std::vector<std::string> words) {
  return detail::bench::parse_options(pointers_to(words));
}

TEST(BenchmarkOptions, ListsGiveEveryShapeOnce) {
  const auto options = parsed({"--length=1", "--batch=3", "--heads=2,6", "--length=10,20,10"});
  std::vector<std::vector<std::int64_t>> found;
  found.reserve(options.shapes.size());
  for (const auto& s : options.shapes)
    found.push_back({s.batches, s.heads, s.kv_heads, s.queries, s.keys, s.width});
  const std::vector<std::vector<std::int64_t>> expected{
      {3, 2, 2, 10, 10, 64}, {3, 2, 2, 20, 20, 64}, {3, 6, 6, 10, 10, 64}, {3, 6, 6, 20, 20, 64}};
  EXPECT_EQ(found, expected);
}

TEST(BenchmarkOptions, OnlyShapesAndTypesChooseOperands) {
  EXPECT_FALSE(parsed({"--unfused_gib=0.5", "--peak_tflops=2"}).chooses_operands);
  EXPECT_TRUE(parsed({"--types=double"}).chooses_operands);
  EXPECT_TRUE(parsed({"--layout=token_major"}).chooses_operands);
}

TEST(BenchmarkOptions, MistakesAreNamed) {
  const std::pair<const char*, const char*> mistakes[] = {
      {"--lenght=5", "--lenght: no such flag"},
      {"--length", "--length: expected an argument of the form --flag=value"},
      {"--length=", "--length: found '', expected an integer from 1 to 2147483647"},
      {"--length=4,", "--length: found ''"},
      {"--length=,4", "--length: found ''"},
      {"--length=4k", "--length: found '4k'"},
      {"--batch=0", "--batch: found '0'"},
      {"--heads=99999999999999999999", "--heads: found '99999999999999999999'"},
      {"--width=1025", "--width: found '1025', expected an integer from 1 to 1024"},
      {"--kv_heads=3", "--kv_heads: found 3, expected a divisor of the 8 heads"},
      {"--types=float,half", "found 'half', expected one of float, double, float16, bfloat16"},
      {"--unfused_gib=-1", "--unfused_gib: found '-1', expected a number of at least 0"},
      {"--peak_tflops=nan", "--peak_tflops: found 'nan'"}};
  for (const auto& mistake : mistakes) {
    EXPECT_THAT([&] { parsed({mistake.first}); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(mistake.second)));
  }
}

}  // namespace
}  // namespace heed::test
