#pragma once

// A call through the C interface, with the memory of its arguments.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "support/array.hpp"
#include "support/heap.hpp"
#include "windowed.h"

namespace heed::test {

inline constexpr DLDataType float32{kDLFloat, 32, 1};
inline constexpr DLDataType brain16{kDLBfloat, 16, 1};
inline constexpr DLDataType int16{kDLInt, 16, 1};
inline constexpr DLDataType boolean{6, 8, 1};

/// A row-major tensor, unless `strides` is filled.
struct Owned {
  Owned() = default;

  template <class T>
  Owned(DLDataType of_type, std::vector<Index> extents, const std::vector<T>& entries)
      : type(of_type), shape(std::move(extents)), bytes(entries.size() * sizeof(T)) {
    std::copy_n(reinterpret_cast<const char*>(entries.data()), bytes.size(), bytes.data());
  }

  /// For bfloat16 the numbers must be exact in it.
  Owned(const Array& array, int rank, DLDataType of_type = float32)
      : type(of_type), shape(array.extents().begin(), array.extents().begin() + rank) {
    for (const double entry : array.values()) {
      const auto single = static_cast<float>(entry);
      const auto* const end = reinterpret_cast<const char*>(&single + 1);
      bytes.insert(bytes.end(), end - type.bits / 8, end);
    }
  }

  double operator[](std::size_t n) const {
    const std::size_t size = type.bits / 8;
    float single = 0;
    std::memcpy(reinterpret_cast<char*>(&single + 1) - size, &bytes[n * size], size);
    return single;
  }

  DLDataType type = float32;
  DLDevice device{kDLCPU, 0};
  std::vector<Index> shape;
  std::vector<Index> strides;
  std::vector<char> bytes;
  std::uint64_t byte_offset = 0;
};

struct Request {
  heed_status send() {
    std::vector<DLTensor> described;
    described.reserve(tensors.size());
    std::vector<heed_argument> arguments = others;
    for (auto& [name, x] : tensors) {
      described.push_back({x.bytes.data(), x.device, static_cast<int>(x.shape.size()), x.type,
                           x.shape.data(), x.strides.empty() ? nullptr : x.strides.data(),
                           x.byte_offset});
      arguments.push_back(heed_tensor(name.c_str(), &described.back()));
    }
    char text[512];
    heed_status status = HEED_OK;
    allocations = allocations_of([&] {
      status =
          run_with != nullptr
              ? run_with(arguments.data(), arguments.size(), stream, allocator, text, sizeof text)
              : run(arguments.data(), arguments.size(), stream, text, sizeof text);
    });
    message = text;
    return status;
  }

  decltype(heed_kernel::run) run = nullptr;
  decltype(heed_kernel::run_with) run_with = nullptr;  ///< if set, it is called in place of `run`
  const heed_allocator* allocator = nullptr;
  std::map<std::string, Owned> tensors;
  std::vector<heed_argument> others;
  void* stream = nullptr;
  std::string message;
  std::int64_t allocations = 0;  ///< of the last call
};

}  // namespace heed::test
