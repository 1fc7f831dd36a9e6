#include "heed/detail/dsl/ops/table.hpp"

#include <algorithm>
#include <string_view>

namespace heed::detail {

TableInfo describe_table(const Array& array, const char* stage, std::string_view name,
                         std::initializer_list<TableAxis> last_axes) {
  TableInfo table{.stage = stage, .array = array};
  (name.empty() ? "table" : name).copy(table.name, sizeof table.name - 1);
  const auto count = std::min<std::ptrdiff_t>(std::ssize(last_axes), array.rank);
  std::copy_backward(last_axes.end() - count, last_axes.end(), std::end(table.axes));
  return table;
}

}  // namespace heed::detail
