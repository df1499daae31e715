#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace isoform {

/// What `show` makes of each item, with `separator` between them.
template <class Items, class Show = std::identity>
std::string joined(const Items& items, std::string_view separator = ", ", Show show = {}) {
  std::string text;
  std::string_view before;
  for (const auto& item : items) {
    text.append(before).append(std::invoke(show, item));
    before = separator;
  }
  return text;
}

}  // namespace isoform
