#include "formats/declared.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/text.h"

namespace isoform::formats {

bool DeclaredInput::is_open() const {
  return !dimensions ||
         std::ranges::any_of(*dimensions, [](const DeclaredSize& d) { return !d.size; });
}

std::string DeclaredInput::type_str() const {
  if (!dimensions) return fmt::format("{}[...]", ir::name(element));
  const std::string sizes = joined(*dimensions, ", ", [](const DeclaredSize& dimension) {
    if (dimension.size) return std::to_string(*dimension.size);
    return dimension.symbol.empty() ? "?" : dimension.symbol;
  });
  return fmt::format("{}[{}]", ir::name(element), sizes);
}

}  // namespace isoform::formats
