#include "rules/graph/derivation.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "rules/graph/ranges.h"
#include "support/error.h"
#include "support/hash.h"

namespace isoform::rules {
namespace {

/// Terms, and what follows from equations between them: equal ops on equal operands are equal. It
/// shares no code with the e-graph, whose work it checks.
class Closure {
 public:
  /// The terms for the results of `program`. Without `arguments`, its own stand for themselves.
  ir::Values add(const ir::Program& program, std::span<const ir::Value> arguments = {}) {
    ir::Values terms(arguments.begin(), arguments.end());
    for (const ir::Node& node : std::span(program.nodes()).subspan(arguments.size())) {
      Application term{node.op, node.attrs};
      for (const ir::Value operand : node.operands) term.operands.push_back(terms[operand]);
      terms.push_back(add(std::move(term)));
    }
    ir::Values results;
    for (const ir::Value result : program.results()) results.push_back(terms[result]);
    return results;
  }

  void equate(ir::Value first, ir::Value second) {
    for (std::vector pending{std::pair(first, second)}; !pending.empty();) {
      ir::Value a = find(pending.back().first), b = find(pending.back().second);
      pending.pop_back();
      if (a == b) continue;
      if (users_[a].size() < users_[b].size()) std::swap(a, b);
      leaders_[b] = a;
      for (const ir::Value user : std::exchange(users_[b], {})) {
        pending.emplace_back(user, known_.emplace(signature(terms_[user]), user).first->second);
        users_[a].push_back(user);
      }
    }
  }

  ir::Value find(ir::Value term) {
    while (leaders_[term] != term) term = leaders_[term] = leaders_[leaders_[term]];
    return term;
  }

 private:
  struct Application {
    const ir::OpDef* op;
    ir::Attributes attrs;
    ir::Values operands;

    friend bool operator==(const Application&, const Application&) = default;
  };
  struct Hash {
    size_t operator()(const Application& term) const {
      uint64_t hash = hash_mix(std::hash<const void*>()(term.op), term.attrs.hash());
      for (const ir::Value operand : term.operands) hash = hash_mix(hash, operand);
      return hash;
    }
  };

  Application signature(Application term) {
    for (ir::Value& operand : term.operands) operand = find(operand);
    if (term.op->has(ir::kCommutative)) std::ranges::sort(term.operands);
    return term;
  }

  ir::Value add(Application term) {
    const auto [entry, is_new] = known_.emplace(signature(std::move(term)), terms_.size());
    if (is_new) {
      terms_.push_back(entry->first);
      leaders_.push_back(entry->second);
      users_.emplace_back();
      for (const ir::Value operand : entry->first.operands) {
        users_[operand].push_back(entry->second);
      }
    }
    return entry->second;
  }

  std::vector<Application> terms_;
  ir::Values leaders_;
  std::vector<ir::Values> users_;
  std::unordered_map<Application, ir::Value, Hash> known_;
};

/// Works ranges out on demand, since that means reading the weights.
class LazyRanges {
 public:
  explicit LazyRanges(const ir::Program& program) : program_(program), ranges_(program.size()) {}

  ir::ValueRange of(ir::Value wanted) {
    for (ir::Values stack{wanted}; !stack.empty();) {
      const ir::Value v = stack.back();
      const ir::Node& node = program_[v];
      std::vector<RangedOperand> operands;
      for (const ir::Value operand : node.operands) {
        if (ranges_[operand]) {
          operands.push_back({&program_[operand].type, *ranges_[operand]});
        } else {
          stack.push_back(operand);
        }
      }
      if (operands.size() < node.operands.size()) continue;
      if (!ranges_[v]) ranges_[v] = result_range(*node.op, node.attrs, node.type, operands);
      stack.pop_back();
    }
    return *ranges_[wanted];
  }

 private:
  const ir::Program& program_;
  std::vector<std::optional<ir::ValueRange>> ranges_;
};

void require_in_replay(bool condition, std::string_view otherwise, std::string_view rule = {}) {
  if (condition) return;
  throw CheckFailed(fmt::format("the rewrites do not replay: {}{}", otherwise, rule));
}

}  // namespace

void replay(const ir::Program& input, const Derivation& derivation) {
  const ir::Program &output = derivation.output, &places = derivation.places;
  require_in_replay(output.argument_types() == input.argument_types() &&
                        output.result_types() == input.result_types(),
                    "the output's signature is not the input's");
  Closure closure;
  const ir::Values before = closure.add(input), after = closure.add(output);
  const ir::Values terms = closure.add(places);
  LazyRanges ranges(places);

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
    const ir::Values sides = closure.add(step.claim, std::span(terms).subspan(next, count));
    closure.equate(sides[0], sides[1]);
    next += count;
  }
  for (size_t k = 0; k < before.size(); ++k) {
    require_in_replay(closure.find(before[k]) == closure.find(after[k]),
                      "the steps do not lead to result ", input.result_names()[k]);
  }
}

}  // namespace isoform::rules
