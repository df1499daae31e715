#include "rules/graph/derivation.h"

#include <algorithm>
#include <utility>

#include "ir/narrowing.h"
#include "ir/ops/ops.h"
#include "ir/zero_signs.h"
#include "rules/graph/closure.h"
#include "rules/graph/ranges.h"
#include "support/error.h"

namespace isoform::rules {
namespace {

void require_in_replay(bool condition, std::string_view otherwise, std::string_view rule = {}) {
  if (condition) return;
  throw CheckFailed(fmt::format("the rewrites do not replay: {}{}", otherwise, rule));
}

/// Products and quotients that are equal have equal signs, unless a factor is a constant zero.
bool only_multiplies(const ir::Program& claim) {
  return std::ranges::all_of(claim.nodes(), [](const ir::Node& node) {
    using enum ir::ScalarOp;
    if (node.is(ir::kConstant)) return node.type.count() == 1 && node.value().at(0).to_float() != 0;
    const std::optional<ir::ScalarOp> op = node.op->scalar;
    return node.is(ir::kArgument) || node.op->has(ir::kMovesData) || op == Multiply ||
           op == Divide || op == Negate || op == Power;
  });
}

bool keeps_zero_signs(const ir::Step& step) {
  const auto is_positive = [&](ir::Value v) { return ir::has_only_positive_zeros(step.claim, v); };
  return step.numerics == Numerics::Strict || only_multiplies(step.claim) ||
         std::ranges::all_of(step.claim.results(), is_positive);
}

}  // namespace

std::string_view misuse_of(const ir::Step& step) {
  if (step.runs_backwards && step.is_one_way) return "it may lose accuracy when used backwards";
  if (step.shows_zero_signs && !keeps_zero_signs(step)) {
    return "it may change the sign of a zero, which would show";
  }
  return {};
}

void replay(const ir::Program& input, const Derivation& derivation,
            const ir::Surroundings& surroundings) {
  const ir::Program &output = derivation.output, &places = derivation.places;
  require_in_replay(output.argument_types() == input.argument_types() &&
                        output.result_types() == input.result_types(),
                    "the output's signature is not the input's");
  Closure closure;
  const auto results_of = [&](const ir::Program& program) {
    return ir::pick(closure.add(program), program.results());
  };
  const ir::Values before = results_of(input), after = results_of(output);
  const ir::Values terms = results_of(places);
  ProgramRanges ranges(places, surroundings);

  std::vector<ElementType> narrowest;
  size_t next = 0;
  for (const ir::Step& step : derivation.steps) {
    const size_t count = step.claim.argument_count();
    require_in_replay(step.claim.results().size() == 2 && step.assumed.size() == count &&
                          next + count <= terms.size(),
                      "a malformed step of ", step.rule);
    for (size_t k = 0; k < count; ++k) {
      const ir::Value place = places.results()[next + k];
      const ir::Type& type = places[place].type;
      require_in_replay(type == step.claim[k].type, "a wrong type in a step of ", step.rule);
      require_in_replay(range_contains(step.assumed[k], ir::ValueRange::any(type.element)) ||
                            range_contains(step.assumed[k], ranges.of(place)),
                        "a range may not hold in a step of ", step.rule);
    }
    for (const auto& [argument, type] : step.narrow) {
      if (narrowest.empty()) narrowest = ir::Narrowing().of(places, surroundings.narrowest);
      require_in_replay(ir::includes(type, narrowest[places.results()[next + argument]]),
                        "a value may not fit its narrow type in a step of ", step.rule);
    }
    closure.equate(step.claim, std::span(terms).subspan(next, count));
    next += count;
  }
  for (size_t k = 0; k < before.size(); ++k) {
    require_in_replay(closure.are_equal(before[k], after[k]), "the steps do not lead to result ",
                      input.result_names()[k]);
  }
}

}  // namespace isoform::rules
