#include "ir/donations.h"

#include <algorithm>
#include <map>

#include "ir/assertions.h"
#include "ir/builder.h"
#include "ir/complex.h"
#include "ir/rebuild.h"

namespace isoform::ir {
namespace {

/// The op that makes `v` by changing an operand where it lies, and that operand.
std::optional<std::pair<Value, Value>> updated(const Program& program, Value v) {
  const Node& node = program[v];
  if (node.is(kDynamicUpdateSlice) || node.is(kUpdateSlice) || node.is(kReshape))
    return std::pair(v, node.operands[0]);
  if (!node.is(kResult)) return std::nullopt;
  const Node& op = program[node.operands[0]];
  if (!op.is(kScatter) && !op.is(kWhile)) return std::nullopt;
  return std::pair(node.operands[0], op.operands[node.number("index")]);
}

bool is_loop_or_branch(const Node& node) { return node.is(kWhile) || node.is(kCase); }

Body with_carries_updated_last(const Body& body);

/// `updates` is 1 for each node that is put off.
Program in_order_of_updates(const Program& program, std::vector<int> updates) {
  if (std::ranges::count(updates, 1) == 0 &&
      std::ranges::none_of(program.nodes(), is_loop_or_branch))
    return program;
  std::multimap<int, Value> order;
  for (Value v = program.argument_count(); v < program.size(); ++v) {
    const Values& operands = program[v].operands;
    if (!operands.empty()) updates[v] += std::ranges::max(pick(updates, operands));
    order.emplace(updates[v], v);
  }
  Builder b;
  Values values = b.arguments_like(program);
  values.resize(program.size());
  for (const auto& [before, v] : order) {
    const Node& node = program[v];
    values[v] =
        b.copy(is_loop_or_branch(node) ? with_bodies(node, with_carries_updated_last) : node,
               pick(values, node.operands));
  }
  return b.finish_like(program, pick(values, program.results()));
}

Body with_carries_updated_last(const Body& body) {
  std::vector<int> updates(body->size());
  for (Value v : body->results()) {
    Values chain;
    for (; const auto step = updated(*body, v); v = step->second) chain.push_back(step->first);
    for (const Value update : chain)
      updates[update] = v < body->argument_count() && !(*body)[update].is(kReshape);
  }
  return make_body(in_order_of_updates(*body, std::move(updates)));
}

}  // namespace

Value before_updates(const Program& program, Value v) {
  while (const auto step = updated(program, v)) v = step->second;
  return v;
}

std::optional<Value> first_update(const Program& program, const Donation& donation) {
  std::optional<Value> first;
  Value v = program.results()[donation.result];
  while (const auto step = updated(program, v)) {
    if (!program[step->first].is(kReshape)) first = step->first;
    v = step->second;
  }
  return v == donation.argument ? first : std::nullopt;
}

Program with_donations(Program program, const std::vector<Donation>& donations) {
  Boundary boundary = program.boundary();
  std::vector<Donation>& made = boundary.donations;
  for (const Donation& wanted : donations) {
    const auto known = std::ranges::find(made, wanted.argument, &Donation::argument);
    if (known != made.end()) known->is_asked |= wanted.is_asked;
  }
  for (const bool needs_update : {true, false}) {
    for (const Donation& wanted : donations) {
      for (int result = 0; result < program.visible_result_count(); ++result) {
        const Donation pair{wanted.argument, result, -1, wanted.is_asked};
        const auto clashes = [&](const Donation& other) {
          return other.argument == pair.argument || other.result == pair.result;
        };
        const bool fits = wanted.result < 0 ? !needs_update || first_update(program, pair)
                                            : wanted.result == result;
        if (fits && declared_result(program, result) == declared_argument(program, pair.argument) &&
            std::ranges::none_of(made, clashes)) {
          made.push_back(pair);
        }
      }
    }
  }
  return std::move(program).with(std::move(boundary));
}

Program with_updates_last(const Program& program) {
  std::vector<int> updates(program.size());
  for (const Donation& donation : program.boundary().donations) {
    const std::optional<Value> update = first_update(program, donation);
    if (update && donation.growing_axis < 0) updates[*update] = 1;
  }
  return in_order_of_updates(program, std::move(updates));
}

Program as_called(const Program& program) { return with_updates_last(with_status(program)); }

Program with_appends_in_place(const Program& program) {
  const std::vector<int> users = user_counts(program);
  Boundary boundary = program.boundary();
  std::map<Value, Value> append_to;  // By argument.
  for (int result = 0; result < program.visible_result_count(); ++result) {
    const Value v = program.results()[result];
    const Node& node = program[v];
    if (!node.is(kConcatenate) || node.operands.size() != 2) continue;
    const Value past = node.operands[0];
    const auto axis = static_cast<int>(node.number("axis"));
    const auto is_taken = [&](const Donation& d) {
      return d.argument == past || d.result == result;
    };
    if (past < program.argument_count() && past != node.operands[1] && users[past] == 1 &&
        program[past].type.extent(axis).is_open() &&
        std::ranges::none_of(boundary.donations, is_taken)) {
      append_to[past] = v;
      boundary.donations.push_back({past, result, axis});
    }
  }
  if (append_to.empty()) return program;

  Builder b;
  Values values;
  for (Value v = 0; v < program.size(); ++v) {
    const Node& node = program[v];
    b.set_location(node.location);
    const Values operands = pick(values, node.operands);
    if (v < program.argument_count()) {
      const Type& type = program[append_to.contains(v) ? append_to[v] : v].type;
      values.push_back(b.argument(type, program.argument_names()[v]));
    } else if (node.is(kConcatenate) && append_to.contains(node.operands[0])) {
      const int64_t axis = node.number("axis");
      Values starts(node.type.rank(), b.size(0, ElementType::I64));
      starts[axis] = b.size(program[node.operands[0]].type.extent(axis), ElementType::I64);
      values.push_back(b.add(kDynamicUpdateSlice, join(operands, starts)));
    } else {
      values.push_back(b.copy(node, operands));
    }
  }
  return b.finish_like(program, pick(values, program.results())).with(std::move(boundary));
}

}  // namespace isoform::ir
