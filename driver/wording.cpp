#include "driver/wording.h"

#include <fmt/core.h>

#include "rules/graph/derivation.h"

namespace isoform::driver {

std::string duration_text(double seconds) {
  if (seconds >= 0.9995) return fmt::format("{:.2f} s", seconds);
  if (seconds >= 0.9995e-3) return fmt::format("{:.3g} ms", seconds * 1e3);
  if (seconds >= 0.9995e-6) return fmt::format("{:.3g} us", seconds * 1e6);
  return fmt::format("{:.3g} ns", seconds * 1e9);
}

std::string price_text(double price, bool is_own) {
  return is_own ? fmt::format("{:.4g}", price) : duration_text(price);
}

std::string_view why_left_out(const ir::Step& step) {
  const std::string_view misuse = rules::misuse_of(step);
  return misuse.empty() ? "it could not be proved" : misuse;
}

std::string source_line(const Location* location) {
  if (!location) return "";
  return location->origin.empty() ? location->place : location->origin;
}

}  // namespace isoform::driver
