#include "driver/layout/sites.h"

#include <algorithm>
#include <functional>

#include "codegen/plan/instantiate.h"
#include "ir/rebuild.h"
#include "rules/graph/ranges.h"

namespace isoform::driver {
namespace {

using ir::Node;
using ir::Value;

/// The most ops that a site holds on the way to one operand, and the most operands of each.
constexpr int kLongestChain = 5;
constexpr size_t kMostParts = 4;

/// Enough for the storage rules, and alike for most weights, so that their sites are equal.
ir::ValueRange rough_range(ir::Narrowing& narrowing, const ir::Tensor& constant) {
  const ElementType element = constant.type().element;
  if (constant.type().count() <= 1) return rules::range_of(constant);
  return narrowing.has_seven_bits(constant) ? rules::seven_bits(element)
                                            : ir::ValueRange::any(element);
}

class SiteFinder {
 public:
  /// `given` tells of the program's arguments.
  SiteFinder(const ir::Program& program, const ir::Surroundings& given, ir::Narrowing& narrowing)
      : program_(program),
        narrowing_(narrowing),
        narrowest_(narrowing.of(program, given.narrowest)),
        ranges_(program, {}, std::bind_front(rough_range, std::ref(narrowing))),
        sole_user_(program.size(), -1) {
    const std::vector<int> users = ir::user_counts(program);
    for (const Node& node : program.nodes()) {
      for (const Value x : node.operands) {
        if (users[x] == 1) sole_user_[x] = static_cast<Value>(is_weight_.size());
      }
      const auto is_laid_out = [&](Value x) -> bool { return is_laid_out_[x]; };
      is_laid_out_.push_back(
          node.is(ir::kStored) ||
          (node.op->keeps_layout() && std::ranges::any_of(node.operands, is_laid_out)));
      const bool waits_for_call =
          ir::waits_for_call(node) || node.is(ir::kStored) || node.is_open();
      const auto is_weight = [&](Value x) -> bool { return is_weight_[x]; };
      is_weight_.push_back(node.is(ir::kArgument)
                               ? given.holds_weight(node.number("index"))
                               : !waits_for_call && std::ranges::all_of(node.operands, is_weight));
    }
  }

  /// That contractions read.
  int64_t weight_bytes() const {
    int64_t bytes = 0;
    for (const Node& node : program_.nodes()) {
      for (const Value x : node.operands)
        bytes += node.is_contraction() && is_weight_[x] ? program_[x].type.bytes() : 0;
    }
    return bytes;
  }

  ir::Program replaced(int64_t room, const Replacement& replace) const {
    room -= weight_bytes();
    return ir::rebuilt(program_, [&](ir::Builder& b, Value v, ir::Values operands) {
      const Node& node = program_[v];
      if (!node.bodies().empty())
        return b.copy(with_replaced_bodies(node, room, replace), operands);
      if (!node.is_contraction() || !has_choices(v)) return b.copy(node, operands);
      Term term;
      ir::Values own;
      for (size_t k = 0; k < operands.size(); ++k)
        own.push_back(take(node.operands[k], operands[k], b, kLongestChain, term));
      const Site site{term.builder.finish({term.builder.copy(node, own)}), term.around,
                      order_after(v), room < 0};
      return spliced(b, replace(site, node), term.arguments, node);
    });
  }

 private:
  /// A site's term, while it is built.
  struct Term {
    ir::Builder builder;
    ir::Surroundings around{.zero_signs_show = true};
    ir::Values arguments;  ///< In the new program.
    std::unordered_map<Value, Value> taken;
  };

  bool has_choices(Value v) const {
    const Node& node = program_[v];
    const auto is_settled = [&](Value x) {
      return program_[x].type.count() == 0 || is_laid_out_[x];
    };
    if (is_weight_[v] || node.type.count() == 0 || std::ranges::any_of(node.operands, is_settled))
      return false;
    // A sum of a few terms is written out, and has no tile.
    const ir::Ints& shape = program_[node.operands[1]].type.shape;
    int64_t terms = 1;
    for (size_t k = 0; k < shape.size(); ++k) {
      if (node.is(ir::kDot)        ? node.ints("b_labels")[k] < 0
          : node.is(ir::kBlockDot) ? k > 0
                                   : k + 1 < shape.size())
        terms *= shape[k];
    }
    return terms > codegen::kFewTerms;
  }

  ir::Ints order_after(Value v) const {
    for (v = sole_user_[v]; v >= 0 && program_[v].op->has(ir::kElementwise);) v = sole_user_[v];
    return v >= 0 && program_[v].is(ir::kTranspose) ? program_[v].ints("perm") : ir::Ints();
  }

  bool is_broadcast(Value v) const { return program_[v].is(ir::kBroadcastInDim); }

  /// Whether it is made of one narrower value, and else only of broadcasts.
  bool decodes(Value v, int depth) const {
    const Node& node = program_[v];
    if (depth == 0 || !(node.op->has(ir::kElementwise) || node.is(ir::kTranspose))) return false;
    ir::Values full = node.operands;
    std::erase_if(full, [&](Value x) { return is_broadcast(x); });
    return full.size() == 1 &&
           (narrowest_[full[0]] != program_[full[0]].type.element || decodes(full[0], depth - 1));
  }

  /// Whether a site must hold the op of `v` to tell how its elements are read. A weight can be had
  /// in any order.
  bool belongs(Value v, int depth) const {
    const Node& node = program_[v];
    if (node.is(ir::kConstant)) return node.type.rank() == 0;
    if (depth == 0 || node.operands.size() > kMostParts) return false;
    if (is_broadcast(v)) return true;
    if (is_weight_[v]) return narrowest_[v] == node.type.element && decodes(v, depth);
    return node.op->has(ir::kMovesData) || node.is(ir::kConvert) || decodes(v, depth);
  }

  /// `v` in the term. `copy` is what it has become in `b`.
  Value take(Value v, Value copy, const ir::Builder& b, int depth, Term& term) const {
    if (const auto known = term.taken.find(v); known != term.taken.end()) return known->second;
    const Node& node = program_[v];
    if (!belongs(v, depth)) {
      term.arguments.push_back(copy);
      term.around.is_weight.push_back(is_weight_[v]);
      term.around.narrowest.push_back(narrowest_[v]);
      const bool is_whole = is_weight_[v] && ir::is_integer(narrowest_[v]);
      term.around.ranges.push_back(is_whole ? ranges_.of(v)
                                            : ir::ValueRange::any(node.type.element));
      return term.taken[v] = term.builder.argument(node.type);
    }
    ir::Values operands;
    for (size_t k = 0; k < node.operands.size(); ++k) {
      operands.push_back(take(node.operands[k], b[copy].operands[k], b, depth - 1, term));
    }
    return term.taken[v] = term.builder.copy(node, operands);
  }

  static Value spliced(ir::Builder& b, const ir::Program& term, ir::Values values, const Node& at) {
    for (Value v = term.argument_count(); v < term.size(); ++v) {
      Node node = term[v];
      node.location = at.location;
      values.push_back(b.copy(node, ir::pick(values, node.operands)));
    }
    return values[term.results()[0]];
  }

  /// A body takes the last operands of its op. A loop's carry is what it was only if it is handed
  /// on.
  Node with_replaced_bodies(const Node& node, int64_t room, const Replacement& replace) const {
    if (!ir::waits_for_call(node)) return node;
    const ir::Program& last = *node.bodies().back();
    const std::vector<bool> stays = node.is(ir::kWhile) ? ir::invariant_carries(last)
                                                        : std::vector(last.argument_count(), true);
    ir::Surroundings inside;
    for (const Value x : std::span(node.operands).last(stays.size())) {
      const bool is_kept = stays[inside.is_weight.size()];
      inside.is_weight.push_back(is_kept && is_weight_[x]);
      inside.narrowest.push_back(is_kept ? narrowest_[x] : program_[x].type.element);
    }
    return ir::with_bodies(node, [&](const ir::Body& body) {
      if (!ir::any_node(*body, &Node::is_contraction)) return body;
      return ir::make_body(SiteFinder(*body, inside, narrowing_).replaced(room, replace));
    });
  }

  const ir::Program& program_;
  ir::Narrowing& narrowing_;
  std::vector<ElementType> narrowest_;
  mutable rules::ProgramRanges ranges_;
  ir::Values sole_user_;  ///< Or -1.
  std::vector<bool> is_weight_, is_laid_out_;
};

}  // namespace

ir::Program with_sites_replaced(const ir::Program& program, ir::Narrowing& narrowing,
                                int64_t cache_bytes, const Replacement& replace) {
  if (!ir::any_node(program, &Node::is_contraction)) return program;
  return SiteFinder(program, {}, narrowing).replaced(cache_bytes, replace);
}

}  // namespace isoform::driver
