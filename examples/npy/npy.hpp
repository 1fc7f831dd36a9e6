#pragma once

// Reads and writes NumPy's .npy files of floating-point numbers.
//
// A file is the magic string, two bytes of version, the header's length (two little-endian bytes in
// version 1, four later), the header, and the elements.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <limits>
#include <random>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <variant>
#include <vector>

#include "heed/dsl/float16.hpp"
#include "npy_header.hpp"

namespace npy {

/// Something is wrong with a file. The message is "PATH: CAUSE".
class Error : public std::runtime_error {
 public:
  Error(const std::filesystem::path& path, const std::string& cause)
      : std::runtime_error(path.string() + ": " + cause) {}
};

using Elements = std::variant<std::vector<heed::float16>, std::vector<float>, std::vector<double>>;

/// An array in C order and in the machine's byte order.
struct Array {
  Shape shape;
  Elements elements;

  std::size_t element_size() const {
    return std::visit([]<class T>(const std::vector<T>&) { return sizeof(T); }, elements);
  }

  /// "float16", "float32" or "float64".
  std::string type_name() const { return "float" + std::to_string(8 * element_size()); }

  /// The elements, converted to T.
  template <class T>
  std::vector<T> as() const {
    return std::visit([](const auto& from) { return std::vector<T>(from.begin(), from.end()); },
                      elements);
  }
};

/// The product of the extents. Throws std::length_error where NumPy, too, would refuse the shape.
inline std::size_t element_count(const Shape& shape) {
  constexpr std::size_t limit = std::numeric_limits<std::ptrdiff_t>::max() / sizeof(double);
  std::size_t product = 1;
  bool empty = false;
  for (const std::size_t extent : shape) {
    if (extent > limit / product) {
      throw std::length_error("shape " + to_string(shape) + " is too large");
    }
    product *= std::max<std::size_t>(extent, 1);
    empty = empty || extent == 0;
  }
  return empty ? 0 : product;
}

namespace detail {

namespace fs = std::filesystem;

inline constexpr std::string_view magic = "\x93NUMPY";
inline constexpr char native_order = std::endian::native == std::endian::little ? '<' : '>';

[[noreturn]] inline void fail(const std::string& cause) { throw std::runtime_error(cause); }

[[noreturn]] inline void fail_with_errno(const std::string& action) {
  fail("cannot " + action + ": " + std::generic_category().message(errno));
}

/// A file that is read front to back. A size that a header claims is checked before it is
/// allocated.
class Input {
 public:
  explicit Input(const fs::path& path) {
    if (!fs::exists(path)) fail("no such file");
    if (!fs::is_regular_file(path)) fail("not a regular file");
    remaining_ = fs::file_size(path);
    stream_.open(path, std::ios::binary);
    if (!stream_) fail_with_errno("open");
  }

  std::size_t remaining() const { return remaining_; }

  /// The next `count` items, which a message would call `part`.
  template <class Container>
  Container take(std::size_t count, const std::string& part) {
    const std::size_t bytes = count * sizeof(typename Container::value_type);
    if (bytes > remaining_) {
      fail("truncated: " + part + " needs " + std::to_string(bytes) + " bytes, but " +
           std::to_string(remaining_) + " remain");
    }
    Container items(count, typename Container::value_type{});
    stream_.read(reinterpret_cast<char*>(items.data()), static_cast<std::streamsize>(bytes));
    if (!stream_) fail("cannot read " + part);
    remaining_ -= bytes;
    return items;
  }

 private:
  std::ifstream stream_;
  std::size_t remaining_;
};

inline Header read_header(Input& input) {
  if (input.remaining() == 0) fail("the file is empty");
  const auto start =
      input.take<std::string>(std::min(magic.size(), input.remaining()), "the start");
  if (start.starts_with("PK")) fail("a zip archive, such as .npz or .pt; use numpy.save instead");
  if (!magic.starts_with(start)) fail("not a .npy file");

  using Bytes = std::vector<unsigned char>;
  const auto version = input.take<Bytes>(2, "the version");
  if (version[0] < 1 || version[0] > 3 || version[1] != 0) {
    fail("format version " + std::to_string(version[0]) + '.' + std::to_string(version[1]) +
         "; expected 1.0, 2.0 or 3.0");
  }
  const auto digits = input.take<Bytes>(version[0] == 1 ? 2 : 4, "the header's length");
  std::size_t length = 0;
  for (std::size_t i = 0; i < digits.size(); ++i) length |= std::size_t{digits[i]} << (8 * i);
  return parse_header(input.take<std::string>(length, "the header"));
}

template <class T>
std::vector<T> to_c_order(const std::vector<T>& fortran, const Shape& shape) {
  std::vector<T> result(fortran.size());
  for (std::size_t from = 0; from < fortran.size(); ++from) {
    // The digits of `from`, first axis least significant, are those of `to` in reverse.
    std::size_t to = 0;
    std::size_t rest = from;
    for (const std::size_t extent : shape) {
      to = to * extent + rest % extent;
      rest /= extent;
    }
    result[to] = fortran[from];
  }
  return result;
}

template <class T>
Array read_elements(Input& input, const Header& header) {
  const std::string part = "the array of shape " + to_string(header.shape);
  auto elements = input.take<std::vector<T>>(element_count(header.shape), part);
  if (input.remaining() > 0) fail(std::to_string(input.remaining()) + " bytes follow " + part);

  if (header.descr.front() != native_order) {
    for (T& element : elements)
      std::ranges::reverse(std::as_writable_bytes(std::span(&element, 1)));
  }
  if (header.fortran_order) elements = to_c_order(elements, header.shape);
  return {header.shape, std::move(elements)};
}

/// Everything before the elements, in version 1.0, padded as NumPy does to a multiple of 64 bytes.
inline std::string preamble(const Array& array) {
  const std::string descr = native_order + ('f' + std::to_string(array.element_size()));
  std::string header = to_string(Header{descr, false, array.shape});
  constexpr std::size_t before_header = magic.size() + 4;
  header.append(63 - (before_header + header.size()) % 64, ' ').push_back('\n');
  return std::string(magic) + '\1' + '\0' + static_cast<char>(header.size() % 256) +
         static_cast<char>(header.size() / 256) + header;
}

inline void write_directly(const fs::path& path, const Array& array) {
  const auto bytes =
      std::visit([](const auto& items) { return std::as_bytes(std::span(items)); }, array.elements);
  std::ofstream stream(path, std::ios::binary);
  stream << preamble(array);
  stream.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  if (stream) stream.close();
  if (!stream) fail_with_errno("write");
}

/// Makes an empty file. If it is to be private, no one else can open it at any time.
inline void create(const fs::path& path, bool is_private) {
  const int file = ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL, is_private ? 0600 : 0666);
  if (file < 0 || ::close(file) != 0) fail_with_errno("write");
}

/// Gives a file the owner, group and mode of the one that it replaces, as far as this user may. The
/// rights of a group never pass to another.
inline void inherit_access(const fs::path& path, const struct stat& old) {
  const bool same_group = ::chown(path.c_str(), old.st_uid, old.st_gid) == 0 ||
                          ::chown(path.c_str(), ::geteuid(), old.st_gid) == 0;
  const fs::perms mode = static_cast<fs::perms>(old.st_mode) & fs::perms::all;
  fs::permissions(path, same_group ? mode : mode & ~fs::perms::group_all);
}

}  // namespace detail

/// Reads 2-, 4- or 8-byte floats, in either order and either byte order. Throws Error.
inline Array read(const std::filesystem::path& path) try {
  detail::Input input(path);
  const Header header = detail::read_header(input);
  const std::string& type = header.descr;
  if (type == "<f2" || type == ">f2") return detail::read_elements<heed::float16>(input, header);
  if (type == "<f4" || type == ">f4") return detail::read_elements<float>(input, header);
  if (type == "<f8" || type == ">f8") return detail::read_elements<double>(input, header);
  detail::fail("elements of type '" + type + "'; expected float16, float32 or float64");
} catch (const std::bad_alloc&) {
  throw Error(path, "too large for the memory available");
} catch (const std::exception& error) {
  throw Error(path, error.what());
}

/// Writes the whole file, or throws Error and leaves whatever was at `path` as it was.
inline void write(const std::filesystem::path& path, const Array& array) {
  namespace fs = std::filesystem;
  fs::path temporary;
  try {
    // The rename must replace neither a symbolic link nor a device.
    const fs::path target = fs::weakly_canonical(path);
    struct stat old{};
    const bool replaces = ::stat(target.c_str(), &old) == 0;
    if (replaces && !fs::is_regular_file(target)) detail::fail("not a regular file");
    temporary = target.parent_path() / (".npy-" + std::to_string(std::random_device{}()));
    detail::create(temporary, replaces);
    detail::write_directly(temporary, array);
    if (replaces) detail::inherit_access(temporary, old);
    fs::rename(temporary, target);
  } catch (const std::exception& error) {
    std::error_code ignored;
    fs::remove(temporary, ignored);
    throw Error(path, error.what());
  }
}

}  // namespace npy
