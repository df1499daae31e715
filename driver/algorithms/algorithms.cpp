#include "driver/algorithms/algorithms.h"

#include "codegen/llvm/compile.h"
#include "codegen/plan/estimate.h"
#include "codegen/plan/planner.h"
#include "ir/rebuild.h"
#include "ir/routine.h"
#include "support/error.h"

namespace isoform::driver {
namespace {

bool has_algorithms(const ir::Node& node) {
  return node.is(ir::kSort) || node.is(ir::kFold) || node.is(ir::kRoutine);
}

Algorithms routine_algorithms(const ir::Program& program, ir::Value v,
                              const extract::Pricing& pricing) {
  const ir::Node& node = program[v];
  const ir::RoutineCall call = ir::RoutineCall::of(node);
  const bool can_call = !call.is_lapack() || codegen::has_lapack(pricing.target);
  const bool is_relaxed = pricing.numerics == Numerics::Relaxed;
  const ir::Body definition =
      can_call || node.bodies().empty() ? ir::unrolled_definition(node.bodies()) : node.bodies()[0];
  if (!can_call && !definition) {
    fail("{}this needs LAPACK's {}, which isoform has only for the architecture that it runs on",
         node.location ? node.location->place + ": error: " : "", call.name());
  }
  Algorithms all;
  if (definition) {
    all.push_back(
        {fmt::format("{} is written out", call.name()),
         [definition](ir::Builder& b, const ir::Values& xs) { return b.call(*definition, xs); }});
  }
  if (can_call && (is_relaxed || !definition)) {
    // JAX always asks for eigenvectors, which take most of the time.
    const auto spared =
        is_relaxed && !is_result_read(program, v, 0) ? call.without_eigenvectors() : std::nullopt;
    all.push_back({spared ? "eigenvalues are found without their vectors" : "",
                   [chosen = spared.value_or(call)](ir::Builder& b, const ir::Values& xs) {
                     return chosen.add_to(b, xs);
                   }});
  }
  return all;
}

/// Of the op alone. Infinite if its open sizes cannot be arranged as the algorithm needs.
double seconds_with(const Algorithm& algorithm, const std::vector<ir::Type>& types,
                    const extract::Pricing& pricing) {
  ir::Builder b;
  ir::Values operands;
  for (const ir::Type& type : types) operands.push_back(b.argument(type));
  ir::Target target = pricing.target;
  target.threads = 1;  // Or the choice, and with it the last bits, would follow them.
  try {
    const ir::Program alone = b.finish(algorithm.spell(b, operands));
    return estimate(make_plan(alone, target, pricing.numerics, codegen::Purpose::Predict),
                    target.rates)
        .seconds;
  } catch (const ir::Undecided&) {
    return INFINITY;
  }
}

Algorithms algorithms_for(const ir::Program& program, ir::Value v,
                          const extract::Pricing& pricing) {
  const ir::Node& node = program[v];
  if (node.is(ir::kRoutine)) return routine_algorithms(program, v, pricing);
  const Algorithm as_written{"", [&node](ir::Builder& b, const ir::Values& xs) {
                               return b.add_opaque(*node.op, xs, node.attrs.values());
                             }};
  if (program[node.operands[0]].type.count() == 0) return {as_written};
  return ir::join({as_written}, node.is(ir::kSort) ? sorting_algorithms(program, v)
                                                   : extreme_algorithms(program, v));
}

}  // namespace

bool is_result_read(const ir::Program& program, ir::Value opaque, int64_t index) {
  return std::ranges::any_of(program.nodes(), [&](const ir::Node& user) {
    return user.is(ir::kResult) && user.operands[0] == opaque && user.number("index") == index;
  });
}

ir::Program with_best_algorithms(const ir::Program& program, const extract::Pricing& pricing,
                                 ir::Moves& moves) {
  if (!ir::any_node(program, has_algorithms)) return program;
  return ir::replaced(
      program, [&](ir::Builder& b, ir::Value v, const ir::Values& xs) -> ir::Values {
        const ir::Node& node = program[v];
        if (node.is(ir::kWhile) || node.is(ir::kCase)) {
          const auto change = [&](const ir::Body& body) {
            return ir::make_body(with_best_algorithms(*body, pricing, moves));
          };
          return b.add_opaque(*node.op, xs, ir::with_bodies(node, change).attrs.values());
        }
        if (!has_algorithms(node)) return {};
        const Algorithms all = algorithms_for(program, v, pricing);
        std::vector<double> seconds;
        for (const Algorithm& algorithm : all)
          seconds.push_back(
              all.size() == 1 ? 0 : seconds_with(algorithm, program.types(node.operands), pricing));
        const Algorithm& best = all[std::ranges::min_element(seconds) - seconds.begin()];
        if (!best.what.empty()) moves.push_back({best.what, node.location});
        return best.spell(b, xs);
      });
}

}  // namespace isoform::driver
