// The .npy reader and writer, against files that NumPy saved (see save_forms.py).

#include <sys/resource.h>

#include <csignal>
#include <string>
#include <vector>

#include "files.hpp"

namespace heed::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;

using Npy = ScratchFolderTest;

fs::path form(const std::string& name) { return data_file("forms/" + name + ".npy"); }

npy::Array sample() {
  std::vector<float> values(24);
  for (int i = 0; i < 24; ++i) values[i] = static_cast<float>(i) / 4 - 2;
  return {{2, 3, 4}, values};
}

auto names(const fs::path& path, const std::string& cause) {
  return ThrowsMessage<npy::Error>(AllOf(StartsWith(path.string() + ": "), HasSubstr(cause)));
}

void expect_refused(const fs::path& path, const std::string& cause) {
  EXPECT_THAT([&] { npy::read(path); }, names(path, cause));
}

/// A file of version 1.0 that holds the sample's elements under any header.
std::string under_header(const std::string& header) {
  const std::string saved = bytes_of(form("f4_little_c"));
  return saved.substr(0, 8) + static_cast<char>(header.size()) + '\0' + header + saved.substr(128);
}

std::string under_shape(const std::string& shape) {
  return under_header("{'descr': '<f4', 'fortran_order': False, 'shape': " + shape + "}");
}

TEST_F(Npy, ReadsEverySizeByteOrderAndOrder) {
  for (const int size : {2, 4, 8}) {
    for (const char* layout : {"_little_c", "_little_fortran", "_big_c", "_big_fortran"}) {
      const fs::path path = form('f' + std::to_string(size) + layout);
      SCOPED_TRACE(path);
      const npy::Array array = npy::read(path);
      EXPECT_EQ(array.element_size(), size);
      expect_near(array, sample(), 0);
    }
  }
}

TEST_F(Npy, ReadsLaterVersions) {
  expect_near(npy::read(form("version_2")), sample(), 0);
  expect_near(npy::read(form("version_3")), sample(), 0);
}

TEST_F(Npy, ReadsScalarsAndEmptyArrays) {
  expect_near(npy::read(form("scalar")), {{}, std::vector{-2.F}}, 0);
  expect_near(npy::read(form("empty")), {{2, 0, 4}, std::vector<float>{}}, 0);
}

TEST_F(Npy, ReadsHeadersAsOtherWritersSpellThem) {
  for (const char* header :
       {R"({"shape":(2,3,4),"descr":"<f4","fortran_order":False})",
        "{'descr': '<f4', 'fortran_order': False, 'shape': (2L, 3L, 4L,)}\n"}) {
    expect_near(npy::read(save_bytes("a.npy", under_header(header))), sample(), 0);
  }
}

TEST_F(Npy, RefusesWhatIsNotOneArrayOfFloats) {
  expect_refused(form("integers"), "type '<i4'; expected float16, float32 or float64");
  expect_refused(form("complex"), "type '<c8'");
  expect_refused(form("objects"), "type '|O'");
  expect_refused(form("records"), "holds records");
  expect_refused(form("two_arrays"), "224 bytes follow the array of shape (2, 3, 4)");
  expect_refused(data_file("forms/archive.npz"), "a zip archive");
}

TEST_F(Npy, RefusesWhatIsNotAnNpyFile) {
  expect_refused(folder / "absent.npy", "no such file");
  expect_refused(folder, "not a regular file");
  expect_refused(save_bytes("empty.npy", ""), "the file is empty");
  expect_refused(save_bytes("text.npy", "0.5, 0.25\n"), "not a .npy file");
  std::string future = bytes_of(form("version_3"));
  future[6] = 4;
  expect_refused(save_bytes("future.npy", future), "format version 4.0");
}

TEST_F(Npy, RefusesAFileCutAtAnyByte) {
  for (const char* name : {"f4_little_c", "version_2"}) {
    const std::string whole = bytes_of(form(name));
    ASSERT_EQ(whole.size(), 224);
    for (std::size_t size = 1; size < whole.size(); ++size) {
      expect_refused(save_bytes("cut.npy", whole.substr(0, size)), "truncated");
    }
  }
}

TEST_F(Npy, RefusesAnOversizedShapeBeforeAllocatingIt) {
  expect_refused(save_bytes("a.npy", under_shape("(1000000, 1000000)")),
                 "needs 4000000000000 bytes, but 96 remain");
  // The product is 24 modulo 2^64.
  expect_refused(save_bytes("a.npy", under_shape("(2305843009213693955, 8)")), "is too large");
  expect_refused(save_bytes("a.npy", under_shape("(0, 4294967296, 4294967296)")), "is too large");
}

TEST_F(Npy, RefusesDamagedHeaders) {
  for (const char* shape : {"(-24,)", "(2.0, 12)", "(2 12)", "24", "(18446744073709551640,)"}) {
    expect_refused(save_bytes("a.npy", under_shape(shape)), "damaged header");
  }
  for (const char* header : {"", "{'descr': '<f4", "{'descr': '<f4', 'shape': (24,)}",
                             "{'descr': '<f4', 'fortran_order': 0, 'shape': (24,)}",
                             "{'descr': '<f4', 'fortran_order': False, 'shape': (24,), 'a': 1}",
                             "{'descr': '<f4', 'fortran_order': False, 'shape': (24,)} }"}) {
    expect_refused(save_bytes("a.npy", under_header(header)), "damaged header");
  }
}

TEST_F(Npy, WritesTheBytesThatNumPyDoes) {
  for (const char* name :
       {"f2_little_c", "f4_little_c", "f8_little_c", "scalar", "vector", "empty"}) {
    EXPECT_EQ(bytes_of(save("a.npy", npy::read(form(name)))), bytes_of(form(name))) << name;
  }
}

TEST_F(Npy, WritesThroughASymbolicLink) {
  const fs::path target = save_bytes("target.npy", "old");
  fs::create_symlink(target, folder / "link.npy");
  EXPECT_TRUE(fs::is_symlink(save("link.npy", sample())));
  expect_near(npy::read(target), sample(), 0);
}

TEST_F(Npy, KeepsTheModeOfTheFileThatItReplaces) {
  const fs::path path = save_bytes("a.npy", "old");
  const fs::perms usual = fs::status(path).permissions();
  EXPECT_EQ(fs::status(save("new.npy", sample())).permissions(), usual);
  for (const int mode : {0600, 0640, 0666}) {
    fs::permissions(path, static_cast<fs::perms>(mode));
    EXPECT_EQ(fs::status(save("a.npy", sample())).permissions(), static_cast<fs::perms>(mode));
  }
}

TEST_F(Npy, RefusesToWriteWhereNoFileCanBe) {
  const fs::path nowhere = folder / "absent" / "a.npy";
  EXPECT_THAT([&] { npy::write(nowhere, sample()); }, names(nowhere, "cannot write"));
  EXPECT_THAT([&] { npy::write(folder, sample()); }, names(folder, "not a regular file"));
  EXPECT_TRUE(fs::is_empty(folder));
}

/// While it lives, a write beyond `bytes` fails, as on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit before_{};
};

TEST_F(Npy, AWriteThatFailsHalfWayChangesNothing) {
  const fs::path path = save_bytes("a.npy", "old");
  const auto write = [&] {
    const FileSizeLimit limit(150);
    npy::write(path, sample());
  };
  EXPECT_THAT(write, names(path, "cannot write"));
  EXPECT_EQ(bytes_of(path), "old");
  EXPECT_EQ(std::ranges::distance(fs::directory_iterator(folder)), 1);
}

}  // namespace
}  // namespace heed::test
