#include "formats/mlir/dialects/stablehlo_accuracy.h"

#include <cmath>
#include "formats/mlir/syntax/literal.h"

namespace isoform::formats::mlir {
namespace {

using enum ElementType;

/// No function is further off, in units in the last place of the type that it is computed in.
constexpr double kWorstUlps = 5;

double last_place(ElementType type) { return std::ldexp(1.0, 1 - ir::info(type).digits()); }

/// The narrowest of f32 and f64 that holds a float type of StableHLO's.
ElementType type_holding(const Site& s, const Attr& type) {
  if (type.text == "f64") return F64;
  for (const std::string_view narrower : {"f32", "tf32", "f16", "bf16", "f8", "f6", "f4"}) {
    if (type.text.starts_with(narrower)) return F32;
  }
  s.in.source().fail(type.at, fmt::format("an algorithm in {:.80} is not supported", type.text));
}

}  // namespace

ElementType type_for_accuracy(const Site& s, ElementType element) {
  const Attr* accuracy = s.find({"result_accuracy"});
  if (accuracy == nullptr) return element;
  const std::span<const Attr> fields = s.in.fields(*accuracy);
  const auto amount = [&](std::string_view key) {
    const Attr* given = find(fields, {key});
    return given ? parse_scalar(given->text, F64).to_float() : 0;
  };
  // An absolute tolerance only adds to what these allow.
  const double ulps = std::max(amount("ulps"), amount("rtol") / last_place(element));
  find(fields, {"atol"});
  enum Mode : size_t { kDefault, kHighest, kTolerance };
  const Attr* named = find(fields, {"mode"});
  const size_t mode = named ? s.choice(*named, {"DEFAULT", "HIGHEST", "TOLERANCE"}) : kDefault;
  if (mode == kDefault || !ir::is_float(element)) return element;
  if (mode == kHighest) return F64;
  if (ulps >= (s.op.name == "stablehlo.sqrt" ? 0.5 : kWorstUlps)) return element;
  if (ulps >= 1 && element != F64) return F64;
  s.in.source().fail(
      accuracy->at, fmt::format("{} cannot meet this result_accuracy", s.op.name),
      fmt::format("it can promise {} ulps for f64, and 1 for other types", kWorstUlps));
}

std::optional<ElementType> type_for_algorithm(const Site& s, ElementType left, ElementType right) {
  const Attr* algorithm = s.find({"algorithm"});
  if (algorithm == nullptr) return std::nullopt;
  const std::span<const Attr> fields = s.in.fields(*algorithm);
  // These tell how parts of the operands are multiplied, and whole operands do better.
  for (const std::string_view key : {"lhs_component_count", "rhs_component_count",
                                     "num_primitive_operations", "allow_imprecise_accumulation"}) {
    find(fields, {key});
  }
  bool is_wide = left == F64 || right == F64 || s.result_element() == F64;
  for (const std::string_view key :
       {"lhs_precision_type", "rhs_precision_type", "accumulation_type"}) {
    if (const Attr* type = find(fields, {key})) is_wide |= type_holding(s, *type) == F64;
  }
  if (!ir::is_float(s.result_element())) return std::nullopt;  // Integers are exact.
  return is_wide ? F64 : F32;
}

void take_precision(const Site& s) {
  size_t highest = 0;
  if (const Attr* precisions = s.find({"precision", "precision_config"})) {
    for (const Attr& one : precisions->items) {
      highest = std::max(highest, s.choice(one, {"DEFAULT", "HIGH", "HIGHEST"}));
    }
  }
  s.in.set_precision(s.find({"algorithm"}) ? Precision::Highest : static_cast<Precision>(highest));
}

}  // namespace isoform::formats::mlir
