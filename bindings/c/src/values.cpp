#include "values.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "heed/detail/kernel/runtime.hpp"
#include "heed/dsl/error.hpp"

namespace heed::detail::exported {
namespace {

std::string type_text(DLDataType type) {
  // Indexed by DLDataTypeCode.
  constexpr const char* families[] = {"int", "uint", "float", "handle", "bfloat", "complex"};
  const std::string bits = std::to_string(type.bits);
  const std::string lanes = type.lanes == 1 ? "" : "x" + std::to_string(type.lanes);
  if (type.code == bool_code) return "bool" + (type.bits == 8 ? "" : bits) + lanes;
  if (type == dlpack_type<float8_e4m3>()) return "float8_e4m3fn";
  if (type.code < bool_code) return families[type.code] + bits + lanes;
  return "(DLPack code " + std::to_string(type.code) + ", " + bits + " bits)" + lanes;
}

/// The device type as a number, since a newer DLPack has types that this one's enumeration cannot
/// hold.
int type_of(const DLDevice& device) {
  int type = 0;
  static_assert(sizeof type == sizeof device.device_type);
  __builtin_memcpy(&type, &device.device_type, sizeof type);
  return type;
}

/// The device type that a kernel must have to use this memory.
int served_by(const DLDevice& device) {
  const int type = type_of(device);
  if (type == kDLCUDAHost || type == kDLROCMHost) return kDLCPU;
  return type == kDLCUDAManaged ? kDLCUDA : type;
}

std::string device_text(int type) {
  if (type == kDLCPU) return "the CPU";
  if (type == kDLCUDA) return "a CUDA device";
  if (type == kDLROCM) return "a ROCm device";
  return "a device of DLPack type " + std::to_string(type);
}

std::string kinds_text(std::uint32_t kinds) {
  std::vector<std::string> words;
  if ((kinds & HEED_REAL) != 0) words.emplace_back("a real number");
  if ((kinds & (HEED_INTEGER | HEED_REAL)) == HEED_INTEGER) words.emplace_back("an integer");
  if ((kinds & HEED_TENSOR) != 0) words.emplace_back("a tensor");
  return one_of(words, [](const std::string& word) { return word; });
}

/// The Element of a type that a parameter lists. Only bool and uint64 have no row of their own.
Element element_for(DLDataType type) {
  for (int row = 0; row < static_cast<int>(Element::unlisted); ++row) {
    const ElementInfo info = info_of(static_cast<Element>(row));
    if (static_cast<std::uint8_t>(info.encoding) == type.code && 8 * info.size == type.bits)
      return static_cast<Element>(row);
  }
  return type.code == bool_code ? element_of<bool> : element_of<std::uint64_t>;
}

void check_tensor(const char* kernel, const heed_parameter& parameter, const DLTensor& tensor,
                  const DLTensor* q) {
  const char* const name = parameter.name;
  if (served_by(tensor.device) != device_type) {
    fail(kernel, {name, " is on ", device_text(served_by(tensor.device)), ", expected ",
                  device_text(device_type)});
  }
  if (device_type != kDLCPU && q != nullptr && tensor.device.device_id != q->device.device_id) {
    fail(kernel, {name, " is on device ", tensor.device.device_id, ", expected device ",
                  q->device.device_id, ", that of q"});
  }
  const bool like_q = (parameter.flags & HEED_TYPE_OF_Q) != 0 && q != nullptr;
  const std::span types(like_q ? &q->dtype : parameter.types, like_q ? 1 : parameter.type_count);
  if (std::ranges::none_of(types, [&](DLDataType type) { return type == tensor.dtype; })) {
    fail(kernel, {name, " has type ", type_text(tensor.dtype), ", expected ",
                  one_of(types, type_text), like_q ? ", that of q" : ""});
  }
  if (tensor.ndim != parameter.rank) {
    fail(kernel, {name, " has rank ", tensor.ndim, ", expected ", parameter.rank});
  }
  if (tensor.ndim > 0 && tensor.shape == nullptr)
    fail(kernel, {name, " has a null pointer for its shape"});
}

Array array_for(const char* kernel, const char* name, const DLTensor& tensor) {
  Array array{.element = element_for(tensor.dtype),
              .element_size = static_cast<std::uint8_t>(tensor.dtype.bits / 8),
              .rank = static_cast<std::uint8_t>(tensor.ndim)};
  const std::span shape(tensor.shape, array.rank);
  std::ranges::copy_backward(shape, std::end(array.extent));
  const bool empty = std::ranges::count(shape, 0) > 0;
  // Sizes are computed in double, which cannot overflow. The limit leaves room in an int64 for sums
  // of offsets.
  constexpr double most_bytes = 0x1p60;
  double packed_bytes = array.element_size;
  double span_bytes = 0;
  std::int64_t packed = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    const std::int64_t extent = tensor.shape[axis];
    // DLPack producers may leave any value in the stride of an axis whose only index is 0.
    const bool matters = tensor.strides != nullptr && extent > 1 && !empty;
    const std::int64_t stride = matters ? tensor.strides[axis] : packed;
    if (extent < 0 || stride < 0) {
      fail(kernel, {name, extent < 0 ? " has extent " : " has stride ", std::min(extent, stride),
                    " on axis ", axis, ", expected at least 0"});
    }
    packed_bytes *= static_cast<double>(std::max<std::int64_t>(extent, 1));
    span_bytes += static_cast<double>(stride) * static_cast<double>(extent) * array.element_size;
    if (std::max(packed_bytes, span_bytes) > most_bytes) {
      fail(kernel, {name, " has a shape or strides that no memory could hold"});
    }
    array.stride[4 - tensor.ndim + axis] = stride;
    packed *= std::max<std::int64_t>(extent, 1);
  }
  // A batch of one is broadcast, by a stride of 0.
  if (tensor.ndim > 2 && tensor.shape[0] == 1) array.stride[4 - tensor.ndim] = 0;
  if (empty) return array;
  if (tensor.data == nullptr) fail(kernel, {name, " has a null pointer for its data"});
  array.data = static_cast<char*>(tensor.data) + tensor.byte_offset;
  if (reinterpret_cast<std::uintptr_t>(array.data) % array.element_size != 0) {
    fail(kernel, {name, " is not aligned, expected an address that is a multiple of ",
                  int{array.element_size}});
  }
  return with_an_axis(array);
}

/// Whether a number is within the range of a type.
bool fits(const BoundArgument& number, DLDataType type) {
  if (type.code == kDLFloat) {
    return type.bits == 64 || !std::isfinite(number.real) ||
           std::abs(number.real) <= std::numeric_limits<float>::max();
  }
  const int digits = type.code == bool_code ? 1 : std::min(type.bits - (type.code == kDLInt), 63);
  const std::int64_t high_bits = number.integer >> digits;
  return high_bits == 0 || (high_bits == -1 && type.code == kDLInt);
}

}  // namespace

BoundArgument bind_value(const char* kernel, const heed_parameter& parameter,
                         const heed_value& value, const DLTensor* q) {
  const char* const name = parameter.name;
  if (value.kind != HEED_TENSOR && value.kind != HEED_INTEGER && value.kind != HEED_REAL) {
    fail(kernel, {name, " is of kind ", value.kind, ", which this version does not know"});
  }
  if ((value.kind & parameter.kinds) == 0) {
    fail(kernel,
         {name, " is ", kinds_text(value.kind), ", expected ", kinds_text(parameter.kinds)});
  }
  BoundArgument bound;
  bound.is_present = true;
  if (value.kind == HEED_TENSOR) {
    if (value.as.tensor == nullptr) fail(kernel, {name, " is a null pointer, expected a tensor"});
    check_tensor(kernel, parameter, *value.as.tensor, q);
    bound.array = array_for(kernel, name, *value.as.tensor);
    return bound;
  }
  const bool is_integer = value.kind == HEED_INTEGER;
  bound.integer = is_integer ? value.as.integer : 0;
  bound.real = is_integer ? static_cast<double>(bound.integer) : value.as.real;
  if (!fits(bound, parameter.types[0])) {
    fail(kernel, {name, " is ", is_integer ? Phrase(bound.integer) : Phrase(bound.real),
                  ", expected a value of type ", type_text(parameter.types[0])});
  }
  return bound;
}

}  // namespace heed::detail::exported
