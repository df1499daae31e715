#pragma once

#include <fmt/core.h>

#include <source_location>
#include <string_view>

#include "isoform/error.h"

namespace isoform {

/// Refuses a user's input. Readers catch this and add the place: see Source::locate.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::vformat(format, fmt::make_format_args(args...)));
}

/// Reports a fault of isoform's own, as a std::logic_error.
[[noreturn]] void bug(std::string_view what,
                      std::source_location where = std::source_location::current());

inline void expect(bool invariant, std::string_view what,
                   std::source_location where = std::source_location::current()) {
  if (!invariant) bug(what, where);
}

}  // namespace isoform
