#include "ir/routine.h"

#include <algorithm>

#include "ir/rebuild.h"
#include "lapack/lapack.h"
#include "support/error.h"

namespace isoform::ir {

int64_t RoutineCall::order_scratch_bytes(ElementType key, int64_t length, int64_t count) {
  constexpr int64_t kCounterBytes = 64 << 10;
  const int64_t item = int64_t{2} * byte_size(key);
  return selects(length, count) ? (2 * count + 2) * item : kCounterBytes + 2 * length * item;
}

std::optional<int64_t> RoutineCall::lapack_routine(std::string_view name) {
  const auto* found = std::ranges::find(lapack::kNames, name);
  if (found == std::end(lapack::kNames)) return std::nullopt;
  return found - std::begin(lapack::kNames) + 1;
}

RoutineCall RoutineCall::of(std::span<const Attribute> attrs) {
  RoutineCall call{get<int64_t>(attrs[0]), get<int64_t>(attrs[1]), {}, get<int64_t>(attrs[3])};
  const Ints& pairs = get<Ints>(attrs[2]);
  for (size_t k = 0; k + 1 < pairs.size(); k += 2)
    call.arguments.push_back({static_cast<Argument::Kind>(pairs[k]), pairs[k + 1]});
  return call;
}

std::string_view RoutineCall::name() const {
  return is_lapack() ? lapack::kNames[lapack_number()] : "order";
}

Ints RoutineCall::updated() const {
  Ints positions;
  for (const auto& [kind, value] : arguments) {
    if (kind == Argument::Kind::Updated) positions.push_back(value);
  }
  return positions;
}

std::optional<RoutineCall> RoutineCall::without_eigenvectors() const {
  if (!name().ends_with("evd")) return std::nullopt;
  RoutineCall spared = *this;
  spared.arguments[0].value = 'N';  // JOBZ.
  return spared;
}

RoutineCall RoutineCall::widened() const {
  RoutineCall wide = *this;
  if (!is_lapack() || lapack_number() % 2 == 1) return wide;  // A family is s, d, c and z.
  ++wide.routine;
  for (auto& [kind, value] : wide.arguments) value *= kind == Argument::Kind::Scratch ? 2 : 1;
  return wide;
}

Body unrolled_definition(std::span<const Body> bodies) {
  const auto is_loop = [](const Node& node) { return node.is(kWhile); };
  return bodies.empty() || any_node(*bodies[0], is_loop) ? nullptr : bodies[0];
}

Values RoutineCall::add_to(Builder& b, const Values& arrays, const Body& definition) const {
  Ints pairs;
  for (const auto& [kind, value] : arguments)
    pairs.insert(pairs.end(), {static_cast<int64_t>(kind), value});
  return b.add_opaque(
      kRoutine, arrays,
      {routine, batch_rank, pairs, instructions, definition ? Bodies{definition} : Bodies()});
}

Program without_routines(const Program& program) {
  if (!any_node(program, [](const Node& node) { return node.is(kRoutine); })) return program;
  return replaced(program, [&](Builder& b, Value v, const Values& operands) -> Values {
    const Node& node = program[v];
    if (node.is(kRoutine)) {
      if (!node.bodies().empty()) return b.call(*node.bodies()[0], operands);
      fail("{}{} cannot be spelled in other ops", node.location ? node.location->place + ": " : "",
           RoutineCall::of(node).name());
    }
    if (node.bodies().empty() || node.is(kVerbatim)) return {};
    const auto change = [](const Body& body) { return make_body(without_routines(*body)); };
    return b.add_opaque(*node.op, operands, with_bodies(node, change).attrs.values());
  });
}

}  // namespace isoform::ir
