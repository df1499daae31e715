// The passes that always pay: they only take away.

#include <algorithm>

#include "ir/control/passes.h"
#include "ir/rebuild.h"
#include "support/error.h"

namespace isoform::ir {
namespace {

bool is_control(const Node& node) { return node.is(kWhile) || node.is(kCase); }

/// For each node, whether it is a weight that takes no body to compute.
std::vector<bool> plain_weights(const Program& program) {
  std::vector<bool> is_plain;
  for (const Node& node : program.nodes()) {
    is_plain.push_back(!node.is(kArgument) && !node.op->has(kOpaque) &&
                       std::ranges::all_of(node.operands, [&](Value x) { return is_plain[x]; }));
  }
  return is_plain;
}

/// A body with only some of its arguments and results.
Body narrowed(const Program& body, const Values& arguments, const Values& results) {
  Builder b;
  Copies copies;
  for (const Value k : arguments) copies[k] = b.argument(body[k].type, body.argument_names()[k]);
  return make_body(b.finish(copy_needed(b, body, results, copies)));
}

Values positions_of(const std::vector<bool>& flags, size_t count) {
  Values positions;
  for (Value k = 0; k < count; ++k) {
    if (flags[k]) positions.push_back(k);
  }
  return positions;
}

/// The carries that the condition or the wanted results depend on, in any turn.
Values live_carries(const Program& condition, const Program& body, const Values& wanted) {
  std::vector<bool> is_live = needed_by(condition, condition.results());
  for (const Value k : wanted) is_live[k] = true;
  for (Values live;;) {
    if (std::exchange(live, positions_of(is_live, body.argument_count())) == live) return live;
    const std::vector<bool> is_read = needed_by(body, pick(body.results(), live));
    for (const Value k : positions_of(is_read, body.argument_count())) is_live[k] = true;
  }
}

Values tidy_loop(Builder& b, const Node& loop, const Values& operands, Values wanted,
                 Moves& moves) {
  const Program &condition = *loop.bodies()[0], &body = *loop.bodies()[1];
  const std::vector<bool> is_invariant = invariant_carries(body);
  std::erase_if(wanted, [&](Value k) { return is_invariant[k]; });
  Values results = operands;
  if (wanted.empty()) return results;

  const Values live = live_carries(condition, body, wanted);
  const auto changes = [&](Value k) { return !is_invariant[k]; };
  if (const auto count =
          std::ranges::count(is_invariant, false) - std::ranges::count_if(live, changes)) {
    moves.push_back({fmt::format("{} of a loop's carries went unread", count), loop.location});
  }
  const Bodies bodies{narrowed(condition, live, condition.results()),
                      narrowed(body, live, pick(body.results(), live))};
  const Values kept = b.add_opaque(kWhile, pick(operands, live), {bodies});
  for (size_t k = 0; k < live.size(); ++k) {
    if (changes(live[k])) results[live[k]] = kept[k];
  }
  return results;
}

Values tidy_case(Builder& b, const Node& node, const Values& operands, const Values& wanted,
                 Moves& moves) {
  const Program& first = *node.bodies()[0];
  std::vector<bool> is_read(first.argument_count());
  for (const Body& branch : node.bodies()) {
    const std::vector<bool> is_needed = needed_by(*branch, pick(branch->results(), wanted));
    for (const Value k : positions_of(is_needed, is_read.size())) is_read[k] = true;
  }
  const Values read = positions_of(is_read, is_read.size());
  Bodies branches;
  for (const Body& branch : node.bodies()) {
    branches.push_back(narrowed(*branch, read, pick(branch->results(), wanted)));
  }
  if (const size_t count = first.results().size() - wanted.size()) {
    moves.push_back({fmt::format("{} of a branch's results went unread", count), node.location});
  }
  const Values passed = pick(Values(operands.begin() + 1, operands.end()), read);
  const Values kept = b.add_opaque(kCase, join({operands[0]}, passed), {std::move(branches)});
  Values results(first.results().size(), kept[0]);
  for (size_t k = 0; k < wanted.size(); ++k) results[wanted[k]] = kept[k];
  return results;
}

}  // namespace

Program with_known_branches(const Program& program, Moves& moves) {
  const std::vector<bool> is_weight = plain_weights(program);
  const auto is_known = [&](const Node& n) { return n.is(kCase) && is_weight[n.operands[0]]; };
  if (std::ranges::none_of(program.nodes(), is_known)) return program;
  const auto take_branch = [&](Builder& b, Value v, const Values& operands) -> Values {
    const Node& node = program[v];
    if (!is_known(node)) return {};
    const uint64_t index = b.evaluate(operands[0]).value().at(0).bits;
    moves.push_back({"a branch was decided at compile time", node.location});
    return b.call(*node.bodies()[std::min<uint64_t>(index, node.bodies().size() - 1)],
                  {operands.begin() + 1, operands.end()});
  };
  return with_known_branches(replaced(program, take_branch), moves);
}

Program with_weights_inside(const Program& program) {
  const std::vector<bool> is_weight = plain_weights(program);
  return replaced(program, [&](Builder& b, Value v, const Values& operands) -> Values {
    const Node& node = program[v];
    if (!is_control(node)) return {};
    const std::span<const Value> passed = std::span(node.operands).subspan(node.is(kCase) ? 1 : 0);
    const std::vector<bool> is_fixed =
        node.is(kCase) ? std::vector(passed.size(), true) : invariant_carries(*node.bodies()[1]);
    Bodies bodies;
    for (const Body& body : node.bodies()) {
      Builder inner;
      Values arguments = inner.arguments_like(*body);
      Copies weights;
      for (size_t k = 0; k < passed.size(); ++k) {
        if (is_fixed[k] && is_weight[passed[k]]) {
          arguments[k] = copy_needed(inner, program, {passed[k]}, weights)[0];
        }
      }
      Values results = inner.call(*body, arguments);
      const bool carries = node.is(kWhile) && !bodies.empty();
      for (Value k = 0; carries && k < results.size(); ++k) {
        if (is_fixed[k]) results[k] = k;
      }
      bodies.push_back(make_body(inner.finish(results)));
    }
    return b.add_opaque(*node.op, operands, {std::move(bodies)});
  });
}

Program without_unread(const Program& program, Moves& moves) {
  std::unordered_map<Value, Values> wanted;
  for (const Node& node : program.nodes()) {
    if (node.is(kResult))
      wanted[node.operands[0]].push_back(static_cast<Value>(node.number("index")));
  }
  return replaced(program, [&](Builder& b, Value v, const Values& operands) -> Values {
    if (!is_control(program[v])) return {};
    std::ranges::sort(wanted[v]);
    return program[v].is(kWhile) ? tidy_loop(b, program[v], operands, wanted[v], moves)
                                 : tidy_case(b, program[v], operands, wanted[v], moves);
  });
}

}  // namespace isoform::ir
