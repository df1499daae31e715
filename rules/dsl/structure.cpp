#include "rules/dsl/structure.h"

#include <algorithm>

#include "ir/ops/ops.h"

namespace isoform::rules {
namespace {

using ir::ScalarOp;

constexpr size_t kMostClassesSeen = 32;
constexpr int kMostTermsOfBand = 12;

bool has_form(Match& match, Term t, const ir::OpDef& op) { return !match.forms(t, &op).empty(); }

/// The predicate of a select or of a converted boolean, if it is a weight.
std::optional<Term> constant_mask(Match& match, Term form) {
  if (match.op(form)->scalar != ScalarOp::Select && match.op(form) != &ir::kConvert) return {};
  const Term mask = match.operands(form)[0];
  const bool is_mask = match.type(mask).element == ElementType::I1;
  return is_mask && match.depends_only_on_weights(mask) ? std::optional(mask) : std::nullopt;
}

/// The operands whose structure a form keeps.
Terms carriers_of_structure(Match& match, Term form) {
  const ir::OpDef* op = match.op(form);
  Terms operands = match.operands(form);
  if (op->scalar == ScalarOp::Multiply || op->scalar == ScalarOp::Divide) {
    if (has_form(match, operands[1], ir::kBroadcastInDim)) return {operands[0]};
    const bool scales =
        op->scalar == ScalarOp::Multiply && has_form(match, operands[0], ir::kBroadcastInDim);
    return scales ? Terms{operands[1]} : Terms();
  }
  const bool keeps = op->scalar == ScalarOp::Add || op->scalar == ScalarOp::Subtract ||
                     op->scalar == ScalarOp::Negate || op == &ir::kReshape ||
                     op == &ir::kTranspose || op == &ir::kConcatenate;
  return keeps ? operands : Terms();
}

/// Whether a wanted form is found on the way down from `t` through the `parts` of each.
bool is_made_of(Match& match, Term t, const auto& is_wanted, const auto& parts) {
  Terms seen{t};
  for (size_t next = 0; next < seen.size() && next < kMostClassesSeen; ++next) {
    for (const Term form : match.forms(seen[next], nullptr)) {
      if (is_wanted(form)) return true;
      for (const Term part : parts(match, form)) {
        if (std::ranges::count(seen, part) == 0) seen.push_back(part);
      }
    }
  }
  return false;
}

/// Where a tensor may be other than zero: at `indices[i]`, for each i along `axis`.
struct HotLine {
  int64_t axis;
  ir::Tensor indices;
};

std::optional<HotLine> line_of_mask(Match& match, Term mask, int64_t hot_axis) {
  for (const Term test : match.forms(mask, &ir::kCompare)) {
    const Terms sides = match.operands(test);
    const auto counts = [&](Term iota) { return match.attrs(iota)[0] == ir::Attribute(hot_axis); };
    if (match.attrs(test)[0] != ir::Attribute(ir::attribute(ScalarOp::Eq)) ||
        std::ranges::none_of(match.forms(sides[1], &ir::kIota), counts)) {
      continue;
    }
    for (const Term spread : match.forms(sides[0], &ir::kBroadcastInDim)) {
      const auto& axes = std::get<ir::Ints>(match.attrs(spread)[1]);
      if (axes.size() != 1 || axes[0] == hot_axis) continue;
      if (auto indices = match.whole_value(match.operands(spread)[0])) return {{axes[0], *indices}};
    }
  }
  return {};
}

/// Appends the lines outside which `t` is zero, and says whether there are such.
bool find_lines(Match& match, Term t, int64_t hot_axis, std::vector<HotLine>& lines, int& budget) {
  for (const Term form : --budget < 0 ? Terms() : match.forms(t, nullptr)) {
    const std::optional<ScalarOp> op = match.op(form)->scalar;
    if (const std::optional<Term> mask = constant_mask(match, form)) {
      const std::optional<ir::Scalar> rest =
          op ? match.splat_value(match.operands(form)[2]) : ir::Scalar{match.type(t).element, 0};
      std::optional<HotLine> line = line_of_mask(match, *mask, hot_axis);
      if (!line || !rest || rest->to_float() != 0) continue;
      lines.push_back(std::move(*line));
      return true;
    }
    const Terms parts = op ? carriers_of_structure(match, form) : Terms();
    const auto has_lines = [&](Term part) {
      return find_lines(match, part, hot_axis, lines, budget);
    };
    if (!parts.empty()) return std::ranges::all_of(parts, has_lines);
  }
  return false;
}

bool never_meet(const HotLine& a, const HotLine& b) {
  return a.axis == b.axis &&
         std::ranges::equal(a.indices.to_ints(), b.indices.to_ints(), std::not_equal_to());
}

}  // namespace

bool is_structured(Match& match, Term t) {
  const auto has_structure = [&](Term form) {
    return match.op(form) == &ir::kDot || match.op(form) == &ir::kPad || constant_mask(match, form);
  };
  return is_made_of(match, t, has_structure, carriers_of_structure);
}

bool is_quantized(Match& match, Term t) {
  const auto converts_integers = [&](Term form) {
    return match.op(form) == &ir::kConvert && ir::is_float(match.type(form).element) &&
           ir::is_integer(match.type(match.operands(form)[0]).element);
  };
  return is_made_of(match, t, converts_integers, carriers_of_structure);
}

bool is_laid_out(Match& match, Term t) {
  return is_made_of(
      match, t, [&](Term form) { return match.op(form) == &ir::kStored; },
      [](Match& m, Term form) { return m.op(form)->keeps_layout() ? m.operands(form) : Terms(); });
}

bool is_sum_of_one_hots(Match& match, Term t, int64_t axis) {
  std::vector<HotLine> lines;
  int budget = 2 * kMostTermsOfBand;
  return find_lines(match, t, axis, lines, budget);
}

bool are_disjoint(Match& match, Term a, Term b) {
  return std::ranges::any_of(ir::range(0, match.type(a).rank()), [&](int64_t axis) {
    std::vector<HotLine> of_a, of_b;
    int budget = 3 * kMostTermsOfBand;
    return find_lines(match, a, axis, of_a, budget) && find_lines(match, b, axis, of_b, budget) &&
           std::ranges::all_of(of_a, [&](const HotLine& line) {
             return std::ranges::all_of(of_b, std::bind_front(never_meet, line));
           });
  });
}

}  // namespace isoform::rules
