// The program examples/npy/attend.cpp, run as a user runs it.

#include <sys/wait.h>

#include <cmath>
#include <cstdlib>
#include <string>
#include <vector>

#include "files.hpp"

namespace heed::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

using Arguments = std::vector<std::string>;

struct Outcome {
  int status;
  std::string output;
  std::string errors;
};

std::string shell_word(const std::string& text) {
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? R"('\'')" : std::string(1, c);
  return word + "' ";
}

npy::Array floats(npy::Shape shape, std::vector<float> values = {}) {
  values.resize(npy::element_count(shape));
  return {shape, values};
}

class Attend : public ScratchFolderTest {
 protected:
  void SetUp() override {
    ScratchFolderTest::SetUp();
    out = folder / "out.npy";
    // One query at position 1 and two keys that score alike: without options, the output is 2.
    use(floats({1, 1}), floats({2, 1}), floats({2, 1}, {1, 3}));
  }

  void use(const npy::Array& queries, const npy::Array& keys, const npy::Array& values) {
    q = save("q.npy", queries);
    k = save("k.npy", keys);
    v = save("v.npy", values);
  }

  void use_layer(const std::string& model) {
    q = data_file(model + "/q.npy");
    k = data_file(model + "/k.npy");
    v = data_file(model + "/v.npy");
  }

  Outcome execute(const Arguments& arguments) const {
    std::string command = shell_word(HEED_TEST_ATTEND);
    for (const std::string& argument : arguments) command += shell_word(argument);
    command += '>' + shell_word(folder / "stdout") + "2>" + shell_word(folder / "stderr");
    // NOLINTNEXTLINE(bugprone-command-processor): every word is quoted
    const int status = std::system(command.c_str());
    return {WEXITSTATUS(status), bytes_of(folder / "stdout"), bytes_of(folder / "stderr")};
  }

  Outcome attend(Arguments options) const {
    options.insert(options.begin(), {q, k, v, out});
    return execute(options);
  }

  npy::Array result(const Arguments& options = {}) const {
    fs::remove(out);
    const Outcome outcome = attend(options);
    EXPECT_EQ(outcome.status, 0) << outcome.errors;
    return npy::read(out);
  }

  /// The run must fail with such a message, and neither create nor change the output.
  void expect_failure(const Arguments& options, int status,
                      const testing::Matcher<std::string>& message) const {
    fs::remove(out);
    const Outcome outcome = attend(options);
    EXPECT_EQ(outcome.status, status);
    EXPECT_THAT(outcome.errors, message);
    EXPECT_FALSE(fs::exists(out));

    save_bytes("out.npy", "an earlier result");
    EXPECT_EQ(attend(options).status, status);
    EXPECT_EQ(bytes_of(out), "an earlier result");
  }

  void expect_blamed(const fs::path& file, const std::string& cause,
                     const Arguments& options = {}) const {
    expect_failure(options, 1, AllOf(HasSubstr("attend: " + file.string()), HasSubstr(cause)));
  }

  /// Runs the ALiBi layer with its operands converted to T.
  template <class T>
  void expect_alibi_layer_in(double tolerance) {
    const auto converted = [](const std::string& name) {
      const npy::Array array = npy::read(data_file(name));
      return npy::Array{array.shape, array.as<T>()};
    };
    use(converted("gpt2/q.npy"), converted("gpt2/k.npy"), converted("gpt2/v.npy"));
    const npy::Array found = result({"--alibi", data_file("gpt2/slopes.npy"), "--causal"});
    EXPECT_EQ(found.element_size(), sizeof(T));
    expect_near(found, npy::read(data_file("gpt2/out.npy")), tolerance);
  }

  fs::path q, k, v, out;
};

TEST_F(Attend, MatchesT5) {
  use_layer("t5");
  expect_near(result({"--relative", data_file("t5/table.npy"), "--scale", "1"}),
              npy::read(data_file("t5/out.npy")), layer_tolerance);
}

TEST_F(Attend, MatchesAlibiInEachElementType) {
  expect_alibi_layer_in<float>(layer_tolerance);
  expect_alibi_layer_in<double>(1e-6);  // The expected output is rounded to float.
  expect_alibi_layer_in<float16>(5e-3);
}

TEST_F(Attend, GivesTheSameBitsForEveryFormOfFile) {
  q = k = v = data_file("forms/f4_little_c.npy");
  const npy::Array expected = result();
  q = data_file("forms/f4_big_fortran.npy");
  k = data_file("forms/f4_big_c.npy");
  v = data_file("forms/f4_little_fortran.npy");
  expect_near(result(), expected, 0);
}

TEST_F(Attend, PlacesTheQueriesLastUnlessTold) {
  expect_near(result({"--causal"}), floats({1, 1}, {2}), 1e-6);
  expect_near(result({"--causal", "--query-offset=0"}), floats({1, 1}, {1}), 1e-6);
  expect_near(result({"--causal", "--query-offset", "-1"}), floats({1, 1}, {0}), 0);
  expect_near(result({"--query-offset", "0"}), floats({1, 1}, {2}), 1e-6);
}

TEST_F(Attend, TakesSlopesOfAnyTypeShapedForBroadcasting) {
  for (const npy::Shape& shape : {npy::Shape{}, {1}, {1, 1, 1, 1}}) {
    expect_near(result({"--alibi", save("slopes.npy", {shape, std::vector{0.5}})}),
                floats({1, 1}, {2.244919F}), 1e-6);
  }
}

TEST_F(Attend, SharesATableAndGroupsHeads) {
  use(floats({4, 1, 1}), floats({2, 2, 1}), floats({2, 2, 1}, {1, 3, 5, 7}));
  // The earlier key weighs three times as much as the query's own.
  const fs::path table = save("table.npy", floats({3}, {std::log(3.F), 0, 9}));
  expect_near(result({"--relative", table}), floats({4, 1, 1}, {1.5, 1.5, 5.5, 5.5}), 1e-6);
}

TEST_F(Attend, KeepsBatchItemsApartAndTakesTheWidthOfV) {
  use(floats({2, 1, 1, 3}), floats({2, 1, 1, 3}), floats({2, 1, 1, 2}, {1, 2, 3, 4}));
  expect_near(result(), floats({2, 1, 1, 2}, {1, 2, 3, 4}), 1e-6);
}

TEST_F(Attend, TakesEmptyExtents) {
  for (std::size_t axis = 0; axis < 4; ++axis) {
    npy::Shape shape{2, 2, 2, 2};
    shape[axis] = 0;
    use(floats(shape), floats(shape), floats(shape));
    EXPECT_EQ(result().shape, shape);
  }
  use(floats({2, 3}), floats({0, 3}), floats({0, 4}));
  expect_near(result(), floats({2, 4}), 0);
}

TEST_F(Attend, NamesAFileThatItCannotRead) {
  const fs::path integers = data_file("forms/integers.npy");
  expect_blamed(integers, "type '<i4'", {"--alibi", integers});
  fs::resize_file(v, fs::file_size(v) - 1);
  expect_blamed(v, "truncated");
  fs::remove(k);
  expect_blamed(k, "no such file");
}

TEST_F(Attend, NamesAnOperandThatDoesNotFit) {
  const npy::Array good = floats({2, 4, 3, 8});
  use(floats({8}), good, good);
  expect_blamed(q, "shape (8,); expected 2 to 4 axes");
  use(good, {good.shape, good.as<double>()}, good);
  expect_blamed(k, "holds float64, but " + q.string() + " holds float32");
  use(good, floats({4, 3, 8}), good);
  expect_blamed(k, "as many axes as " + q.string() + ", of shape (2, 4, 3, 8)");
  use(good, good, floats({1, 4, 3, 8}));
  expect_blamed(v, "the batch size of " + q.string());
  use(good, floats({2, 4, 3, 7}), good);
  expect_blamed(k, "as many features as " + q.string());
  use(good, floats({2, 3, 3, 8}), floats({2, 3, 3, 8}));
  expect_blamed(k, "heads that divides that of " + q.string());
  use(good, floats({2, 0, 3, 8}), floats({2, 0, 3, 8}));
  expect_blamed(k, "heads that divides that of " + q.string());
  use(good, good, floats({2, 2, 3, 8}));
  expect_blamed(v, "as many heads as " + k.string());
  use(good, good, floats({2, 4, 5, 8}));
  expect_blamed(v, "as many positions as " + k.string());
}

TEST_F(Attend, NamesABiasThatDoesNotFit) {
  use(floats({4, 1, 1}), floats({4, 1, 1}), floats({4, 1, 1}));
  const auto expect_refused = [&](const char* option, const npy::Shape& shape, const char* cause) {
    const fs::path bias = save("bias.npy", floats(shape));
    expect_blamed(bias, cause, {option, bias});
  };
  expect_refused("--alibi", {3}, "one slope for each head");
  expect_refused("--alibi", {2, 2}, "one slope for each head");
  expect_refused("--relative", {4, 6}, "an odd length");
  expect_refused("--relative", {5, 4}, "a row for each head");
  expect_refused("--relative", {1, 4, 5}, "(heads, 2 * max_dist + 1)");
}

TEST_F(Attend, PassesOnALimitOfTheLibrary) {
  use(floats({1, 1025}), floats({1, 1025}), floats({1, 1}));
  expect_blamed(q, "1024");
}

TEST_F(Attend, ExplainsItsCommandLine) {
  const Outcome help = execute({"--help"});
  EXPECT_EQ(help.status, 0);
  EXPECT_THAT(help.output, StartsWith("Usage: attend"));

  expect_failure({"--casual"}, 2, HasSubstr("unknown option '--casual'"));
  expect_failure({"--scale"}, 2, HasSubstr("--scale needs a value"));
  expect_failure({"--scale", "0,5"}, 2, HasSubstr("a finite number, not '0,5'"));
  expect_failure({"--scale", "nan"}, 2, HasSubstr("a finite number, not 'nan'"));
  expect_failure({"--query-offset", "1.5"}, 2, HasSubstr("integer, not '1.5'"));
  expect_failure({"--alibi", q, "--relative", q}, 2, HasSubstr("one --alibi or --relative"));
  expect_failure({"slopes.npy"}, 2, HasSubstr("expected 4 files"));
}

}  // namespace
}  // namespace heed::test
