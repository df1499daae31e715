#include "ir/control/loop.h"

#include <algorithm>

#include "ir/ops/ops.h"
#include "ir/rebuild.h"

namespace isoform::ir {
namespace {

/// Small enough that sums of a few cannot overflow.
std::optional<int64_t> small_integer(const Node& node) {
  if (!node.is(kConstant) || !is_integer(node.type.element) || node.type.rank() > 0) return {};
  const Scalar value = node.value().at(0);
  return std::abs(value.to_float()) < 0x1p50 ? std::optional(value.to_int()) : std::nullopt;
}

/// The turns until `test` fails, if it compares a counter with a limit.
std::optional<int64_t> turns_by(const Program& program, const Node& loop, const Node& test) {
  const Program &condition = *loop.bodies()[0], &body = *loop.bodies()[1];
  if (!test.is(kCompare) || test.scalar_op("direction") != ScalarOp::Lt) return {};
  const Value carry = test.operands[0], bound = test.operands[1];
  if (carry >= body.argument_count()) return {};
  const bool is_passed_in = bound < body.argument_count() && body.results()[bound] == bound;
  const auto limit = small_integer(is_passed_in ? program[loop.operands[bound]] : condition[bound]);
  const std::optional<Counter> counter = counter_of(program, loop, carry);
  if (!limit || !counter || counter->step < 1) return {};
  const int64_t past_the_last = *limit + counter->step - 1;
  if (static_cast<double>(past_the_last) > Scalar::highest(body[carry].type.element).to_float())
    return {};
  return std::max<int64_t>(past_the_last - counter->first, 0) / counter->step;
}

}  // namespace

std::optional<Counter> counter_of(const Program& program, const Node& loop, Value carry) {
  const Program& body = *loop.bodies()[1];
  const Node& next = body[body.results()[carry]];
  if (next.op->scalar != ScalarOp::Add || std::ranges::count(next.operands, carry) != 1) return {};
  const auto first = small_integer(program[loop.operands[carry]]);
  const auto step = small_integer(body[next.operands[next.operands[0] == carry ? 1 : 0]]);
  return first && step ? std::optional(Counter{*first, *step}) : std::nullopt;
}

std::optional<Trips> trips_of(const Program& program, const Node& loop) {
  const Program& condition = *loop.bodies()[0];
  const Node& test = condition[condition.results()[0]];
  const bool asks_more = test.op->scalar == ScalarOp::And;
  for (const Value part : asks_more ? test.operands : condition.results()) {
    if (const auto count = turns_by(program, loop, condition[part]))
      return Trips{*count, asks_more};
  }
  return {};
}

int64_t expected_trips(const Program& program, const Node& loop) {
  constexpr int64_t kGuessedTrips = 16;
  const std::optional<Trips> trips = trips_of(program, loop);
  if (!trips) return kGuessedTrips;
  return std::clamp<int64_t>(trips->count, 1, trips->may_be_fewer ? kGuessedTrips : INT64_MAX);
}

std::vector<bool> invariant_carries(const Program& body) {
  std::vector<bool> is_invariant;
  for (Value k = 0; k < body.argument_count(); ++k) is_invariant.push_back(body.results()[k] == k);
  return is_invariant;
}

bool may_leave_loop(const OpDef& op, std::span<const Body> bodies) {
  const auto is_loop = [](const Node& node) { return node.is(kWhile); };
  return &op != &kWhile && &op != &kBarrier &&
         std::ranges::none_of(bodies, [&](const Body& body) { return any_node(*body, is_loop); });
}

std::vector<bool> invariant_nodes(const Program& body, std::vector<bool> is_invariant) {
  for (Value v = body.argument_count(); v < body.size(); ++v) {
    const Node& node = body[v];
    is_invariant.push_back(
        may_leave_loop(*node.op, node.bodies()) &&
        std::ranges::all_of(node.operands, [&](Value x) { return is_invariant[x]; }));
  }
  return is_invariant;
}

bool waits_for_call(const Node& node) {
  return node.is(kWhile) || node.is(kCase) || node.is(kFallback);
}

}  // namespace isoform::ir
