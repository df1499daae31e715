#include "driver/bodies.h"

#include <algorithm>

#include "ir/rebuild.h"
#include "ir/zero_signs.h"
#include "rules/graph/ranges.h"

namespace isoform::driver {
namespace {

bool has_scalar_body(const ir::Node& node) {
  return node.is(ir::kFold) || node.is(ir::kSort) || node.is(ir::kScatter);
}

/// Our own kernels fold weights wherever they stand.
bool hoists_weights(const extract::Pricing& pricing) {
  return pricing.audience != extract::Audience::OwnKernels;
}

ir::Body optimized_over_scalars(const ir::Body& body, const OptimizeBody& optimize) {
  if (body->size() <= body->argument_count() + 1) return body;
  return optimize(body, {.is_body = true, .zero_signs_show = true, .is_over_scalars = true});
}

}  // namespace

bool has_searched_bodies(const ir::Node& node) {
  return node.is(ir::kWhile) || node.is(ir::kCase) || has_scalar_body(node);
}

ir::Program with_optimized_bodies(const ir::Program& program, const ir::Surroundings& around,
                                  const extract::Pricing& pricing, const OptimizeBody& optimize,
                                  ir::Moves& moves) {
  const ir::Program opened = ir::without_unread(ir::with_weights_inside(program), moves);
  rules::ProgramRanges ranges(opened, around);
  const std::vector<bool> signs_show = ir::zero_signs_show(opened, around.zero_signs_show);
  ir::Program result = ir::replaced(opened, [&](ir::Builder& b, ir::Value v, const ir::Values& xs) {
    const ir::Node& node = opened[v];
    if (!has_searched_bodies(node)) return ir::Values();
    std::vector<ir::Attribute> attrs = node.attrs.values();
    auto& bodies = std::get<ir::Bodies>(attrs.back());
    if (has_scalar_body(node)) {
      bodies[0] = optimized_over_scalars(bodies[0], optimize);
    } else {
      ir::Surroundings inside = ranges.inside(node);
      inside.zero_signs_show =
          signs_show[v] || (node.is(ir::kWhile) && ir::zero_signs_show_inside(node));
      for (size_t k = 0; k < bodies.size(); ++k) {
        const bool is_condition = node.is(ir::kWhile) && k == 0;
        bodies[k] = optimize(bodies[k], is_condition ? ir::Surroundings{.is_body = true} : inside);
      }
    }
    return b.add_opaque(*node.op, xs, std::move(attrs));
  });

  const auto is_gain = [&](const ir::Program& before, const ir::Program& after) {
    return extract::predict(after, pricing) < extract::predict(before, pricing);
  };
  result = ir::with_invariants_hoisted(result, hoists_weights(pricing), is_gain, moves);
  return ir::without_unread(ir::with_outputs_batched(result, is_gain, moves), moves);
}

double price_in(const ir::Surroundings& around, const ir::Program& program,
                const extract::Pricing& pricing) {
  const double whole = extract::predict(program, pricing);
  if (around.turns == 1) return whole;
  const auto [once, each] =
      ir::split_invariants(program, around.is_invariant, hoists_weights(pricing));
  if (once.results().empty()) return whole;
  return std::min(whole, extract::predict(once, pricing) / static_cast<double>(around.turns) +
                             extract::predict(each, pricing));
}

}  // namespace isoform::driver
