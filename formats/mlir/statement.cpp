#include "formats/mlir/statement.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "ir/rebuild.h"

namespace isoform::formats {
namespace {

using ir::Node;
using ir::Value;
using ir::Values;

constexpr Value kUnmatched = -1;

class Restorer {
 public:
  Restorer(const ir::Program& program, const Statements& statements)
      : program_(program),
        statements_(statements),
        users_(program.size()),
        found_at_(program.size(), -1) {
    for (Value v = 0; v < program.size(); ++v) {
      for (const Value operand : program[v].operands) users_[operand].push_back(v);
    }
    for (const Value result : program.results()) users_[result].push_back(program.size());
  }

  ir::Program run() {
    for (Value v = program_.size(); v-- > program_.argument_count();) {
      const auto candidates = statements_.by_result.find(program_[v].location);
      if (candidates == statements_.by_result.end()) continue;
      for (const int number : std::views::reverse(candidates->second)) {
        if (found_at_[v] < 0) look_for(number, v);
      }
    }
    Values made(program_.size());
    std::iota(made.begin(), made.begin() + program_.argument_count(), 0);
    return ir::rebuilt(program_, [&](ir::Builder& b, Value v, Values operands) {
      return made[v] =
                 found_at_[v] >= 0 ? add_verbatim(b, v, made) : copy(b, v, std::move(operands));
    });
  }

 private:
  struct Instance {
    int statement;
    Values arguments, results;
  };

  void look_for(int number, Value root) {
    const ir::Program& body = *statements_.all[number].body;
    for (const Value result : body.results()) {
      Values image(body.size(), kUnmatched);
      if (!matches(body, result, root, image)) continue;
      find_other_nodes(body, image);
      const Values arguments(image.begin(), image.begin() + body.argument_count());
      if (std::ranges::count(arguments, kUnmatched) > 0 || would_repeat_work(body, image)) continue;
      const Values results = ir::pick(image, body.results());
      const Value ready = arguments.empty() ? kUnmatched : std::ranges::max(arguments);
      for (const Value v : results) {
        if (v > ready && found_at_[v] < 0) found_at_[v] = static_cast<int>(instances_.size());
      }
      return instances_.push_back({number, arguments, results});
    }
  }

  bool matches(const ir::Program& body, Value from, Value to, Values& image) const {
    for (std::vector<std::pair<Value, Value>> pending{{from, to}}; !pending.empty();) {
      const auto [own, v] = pending.back();
      pending.pop_back();
      if (const Value known = std::exchange(image[own], v); known != kUnmatched) {
        if (known != v) return false;
        continue;
      }
      const Node &wanted = body[own], &node = program_[v];
      if (wanted.type != node.type) return false;
      if (wanted.is(ir::kArgument)) continue;
      if (wanted.op != node.op || wanted.attrs != node.attrs ||
          wanted.operands.size() != node.operands.size()) {
        return false;
      }
      if (node.is_contraction() &&
          precision_of(node.location.get()) != precision_of(wanted.location.get()))
        return false;
      for (size_t k = 0; k < node.operands.size(); ++k) {
        pending.emplace_back(wanted.operands[k], node.operands[k]);
      }
    }
    return true;
  }

  /// Those that only the statement's other results need.
  void find_other_nodes(const ir::Program& body, Values& image) const {
    for (Value own = body.argument_count(); own < body.size(); ++own) {
      for (const Value operand : body[own].operands) {
        if (image[own] != kUnmatched || image[operand] == kUnmatched) continue;
        for (const Value user : users_[image[operand]]) {
          Values trial = image;
          if (user < program_.size() && matches(body, own, user, trial)) image = std::move(trial);
        }
      }
    }
  }

  /// Whether another op reads something that the statement computes on the way.
  bool would_repeat_work(const ir::Program& body, const Values& image) const {
    Values inside = image;
    std::ranges::sort(inside);
    const auto is_outside = [&](Value user) { return !std::ranges::binary_search(inside, user); };
    for (Value own = body.argument_count(); own < body.size(); ++own) {
      const Node& node = body[own];
      const bool is_heavy = !node.op->has(ir::kElementwise) && !node.op->has(ir::kMovesData) &&
                            !node.operands.empty();
      if (is_heavy && image[own] != kUnmatched && std::ranges::count(body.results(), own) == 0 &&
          std::ranges::any_of(users_[image[own]], is_outside)) {
        return true;
      }
    }
    return false;
  }

  Value add_verbatim(ir::Builder& b, Value v, const Values& made) const {
    const auto& [number, arguments, results] = instances_[found_at_[v]];
    const Statement& statement = statements_.all[number];
    b.set_location(statement.location);
    const Values all = b.add_opaque(ir::kVerbatim, ir::pick(made, arguments),
                                    {int64_t{number}, ir::Bodies{statement.body}});
    b.set_location({});
    return all[std::ranges::find(results, v) - results.begin()];
  }

  Value copy(ir::Builder& b, Value v, Values operands) const {
    const Node& node = program_[v];
    if (!node.is(ir::kWhile) && !node.is(ir::kCase)) return b.copy(node, std::move(operands));
    const auto restored = [&](const ir::Body& body) {
      return ir::make_body(as_written(*body, statements_));
    };
    return b.copy(ir::with_bodies(node, restored), std::move(operands));
  }

  const ir::Program& program_;
  const Statements& statements_;
  std::vector<Values> users_;  ///< One past the last node stands for the caller.
  std::vector<Instance> instances_;
  std::vector<int> found_at_;  ///< For each node, the instance that it is a result of, or -1.
};

}  // namespace

ir::Program as_written(const ir::Program& program, const Statements& statements) {
  return statements.by_result.empty() ? program : Restorer(program, statements).run();
}

}  // namespace isoform::formats
