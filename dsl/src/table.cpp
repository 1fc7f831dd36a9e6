#include "heed/detail/dsl/ops/table.hpp"

#include <algorithm>
#include <string_view>

namespace heed::detail {

Array with_an_axis(Array array) {
  if (array.rank > 0 || array.element_size == 0) return array;
  array.rank = 1;
  array.extent[3] = array.data != nullptr ? 1 : 0;
  array.stride[3] = 1;
  return array;
}

TableInfo describe_table(const Array& array, const char* stage, std::string_view name,
                         std::initializer_list<TableAxis> last_axes) {
  TableInfo table{.stage = stage, .array = with_an_axis(array), .is_number = array.rank == 0};
  (name.empty() ? "table" : name).copy(table.name, sizeof table.name - 1);
  const auto count = std::min<std::ptrdiff_t>(std::ssize(last_axes), array.rank);
  std::copy_backward(last_axes.end() - count, last_axes.end(), std::end(table.axes));
  return table;
}

}  // namespace heed::detail
