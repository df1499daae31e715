// Loops and branches.

#include <limits>

#include "codegen/plan/stager.h"
#include "ir/control/loop.h"
#include "ir/donations.h"

namespace isoform::codegen {
namespace {

using ir::Value;

std::vector<BufferId> buffers_of(const Homes& homes) {
  std::vector<BufferId> buffers;
  for (const Home& home : homes) buffers.push_back(home.buffer);
  return buffers;
}

}  // namespace

void Stager::hand_over(const Homes& homes) {
  Steps swaps;
  for (size_t k = 0; k < homes.size(); ++k) {
    if (result(k).buffer == homes[k].buffer) continue;
    const BufferId buffer = release(k, true);
    staging_.swapped.insert({buffer, homes[k].buffer});
    swaps.push_back({.kind = Step::Kind::Swap, .buffers = {homes[k].buffer, buffer}});
  }
  steps_.insert(steps_.end(), swaps.begin(), swaps.end());
}

Homes Stager::stage_while(Value v) {
  const ir::Node& node = program_[v];
  const ir::Program& condition = *node.bodies()[0];
  const ir::Program& body = *node.bodies()[1];
  Homes state;
  std::unordered_set<BufferId> owned;
  for (size_t k = 0; k < node.operands.size(); ++k) {
    const Value x = node.operands[k];
    const bool is_invariant = body.results()[k] == static_cast<Value>(k);
    state.push_back(is_invariant ? dense_home(x, false) : take(v, k));
    // An invariant has two names from now on.
    if (is_invariant) busy_until_[state[k].buffer] = std::numeric_limits<Value>::max();
    if (!is_invariant) owned.insert(state[k].buffer);
  }
  Step loop{.kind = Step::Kind::While,
            .bodies = {{}, {}},
            .trips = ir::expected_trips(program_, node),
            .stores = {v},
            .results = buffers_of(state)};
  loop.buffers = {Stager(staging_, condition, state, loop.bodies[0]).result(0).buffer};
  Stager(staging_, body, state, loop.bodies[1], std::move(owned)).hand_over(state);
  steps_.push_back(std::move(loop));
  return state;
}

Homes Stager::stage_case(Value v) {
  const ir::Node& node = program_[v];
  Homes arguments, results;
  for (size_t k = 1; k < node.operands.size(); ++k) arguments.push_back(homes_[node.operands[k]]);
  // An operand that some branch hands on or updates stays where it is.
  std::unordered_set<BufferId> owned;
  for (const ir::Type& result : node.bodies()[0]->result_types()) {
    std::optional<Home> kept;
    for (const ir::Body& branch : node.bodies()) {
      const Value x = ir::before_updates(*branch, branch->results()[results.size()]);
      if (!kept && x < branch->argument_count() && (*branch)[x].type == result &&
          may_overwrite(v, x + 1) && owned.insert(arguments[x].buffer).second)
        kept = arguments[x];
    }
    results.push_back(kept ? *kept : staging_.allocate(result, false));
  }
  Step choice{.kind = Step::Kind::Case,
              .buffers = {homes_[node.operands[0]].buffer},
              .stores = {v},
              .results = buffers_of(results)};
  for (const ir::Body& branch : node.bodies()) {
    Stager(staging_, *branch, arguments, choice.bodies.emplace_back(), owned).hand_over(results);
  }
  steps_.push_back(std::move(choice));
  return results;
}

Home Stager::stage_fallback(Value v) {
  const ir::Values& operands = program_[v].operands;
  const Home home = take(v, 1);
  Step fallback{.kind = Step::Kind::Fallback,
                .buffers = {homes_[operands[0]].buffer},
                .bodies = {{}},
                .stores = {v},
                .results = {home.buffer}};
  const Homes arguments = ir::pick(homes_, ir::Values(operands.begin() + 2, operands.end()));
  const ir::Program& body = *program_[v].bodies()[0];
  Stager(staging_, body, arguments, fallback.bodies[0]).copy_to(home, body.results()[0], true);
  steps_.push_back(std::move(fallback));
  return home;
}

Homes Stager::stage_barrier(Value v) {
  Homes homes;
  for (const Value x : program_[v].operands) {
    homes.push_back(dense_home(x, fusion_.is_constant(x)));
    busy_until_[homes.back().buffer] = std::numeric_limits<Value>::max();  // It has two names.
  }
  return homes;
}

}  // namespace isoform::codegen
