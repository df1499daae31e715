// The axes of a tensor are a *space*. An op relates spaces, and a shared variable makes two the
// same. If no two are related twice, each strand has at most one axis in each, and leaves no trace
// when it is taken out.

#include "verify/rule/left_strands.h"

#include <algorithm>
#include <utility>

#include "ir/ops/ops.h"
#include "verify/rule/symmetry.h"

namespace isoform::verify {
namespace {

using rules::NodeId;
using rules::RuleNode;

class Classes {
 public:
  int add() { return parents_.emplace_back(static_cast<int>(parents_.size())); }
  int find(int k) const { return parents_[k] == k ? k : find(parents_[k]); }
  void join(int a, int b) { parents_[find(a)] = find(b); }

 private:
  std::vector<int> parents_;
};

class StrandJoiner {
 public:
  StrandJoiner(const rules::Rule& rule, rules::Evaluator& evaluator)
      : rule_(rule), evaluator_(evaluator) {}

  LeftStrands join() && {
    require_apart(rule_.left.size() == 1);
    tensor({rule_.left[0], 0});
    LeftStrands left;
    for (const auto& [node, space] : tensors_) left.tensors[node] = word(space);
    for (const auto& [node, variable] : variables_) {
      left.variables[node] = {found(variable.entries),
                              variable.space ? std::optional(word(*variable.space)) : std::nullopt,
                              found(variable.summed)};
    }
    for (const auto& [node, strands] : left.tensors)
      left.all.insert(strands.begin(), strands.end());
    for (const int strand : found(pinned_)) left.pinned.insert(strand);
    return left;
  }

 private:
  using Space = int;

  struct Variable {
    Word entries;
    std::optional<Space> of;     ///< It has an entry for each axis of this.
    std::optional<Space> space;  ///< Its entries are positions in this.
    Word summed;
    const ir::OpDef* op = nullptr;
  };

  Word found(Word strands) const {
    for (int& strand : strands) strand = strands_.find(strand);
    return strands;
  }
  Word word(Space space) const { return found(axes_[space]); }

  Space new_space(Word axes, std::optional<Space> related = {}) {
    axes_.push_back(std::move(axes));
    same_.add();
    const Space space = related_.add();
    if (related) related_.join(space, *related);
    return space;
  }

  Space fresh_space(size_t rank) {
    Word axes(rank);
    for (int& strand : axes) strand = strands_.add();
    return new_space(std::move(axes));
  }

  void relate(Space a, Space b) {
    require_apart(related_.find(a) != related_.find(b));
    related_.join(a, b);
  }

  void unify(Space a, Space b) {
    if (same_.find(a) == same_.find(b)) return;
    require_apart(axes_[a].size() == axes_[b].size());
    relate(a, b);
    same_.join(a, b);
    for (size_t k = 0; k < axes_[a].size(); ++k) strands_.join(axes_[a][k], axes_[b][k]);
  }

  ir::Ints numbers(NodeId node) const { return ir::to_ints(values_at(evaluator_, {node, 0})); }
  bool is_variable(NodeId node) const { return rule_[node].kind == RuleNode::Kind::Variable; }
  bool is_new(NodeId node) const { return is_variable(node) && !variables_.contains(node); }

  Space tensor(NodeAt at) {
    if (!rule_[at.first].repeats) at.second = 0;
    if (const auto known = tensors_.find(at); known != tensors_.end()) return known->second;
    const RuleNode& node = rule_[at.first];
    require_apart(!variables_.contains(at.first));
    evaluator_.set_turn(at.second);
    const int rank =
        evaluator_.type(std::get<rules::TermRef>(evaluator_.value(at.first)).id).rank();
    const bool is_leaf =
        node.kind == RuleNode::Kind::Variable || node.kind == RuleNode::Kind::Splat;
    return tensors_[at] = is_leaf ? fresh_space(rank) : op(at, rank);
  }

  Space op(NodeAt at, int rank) {
    const RuleNode& node = rule_[at.first];
    const std::vector<NodeAt> operands = operands_at(rule_, evaluator_, at);
    const std::span attrs = node.attributes();
    const ir::OpDef* def = node.op;
    if (def == &ir::kIota) {
      const Space space = fresh_space(rank);
      amounts({attrs[1], at.second}, space);
      axis(attrs[0], space);
      return space;
    }
    const Space x = tensor(operands[0]);
    if (def == &ir::kTranspose) return transposed(x, attrs[0]);
    if (def == &ir::kBroadcastInDim) return broadcast(x, {attrs[0], at.second}, attrs[1], rank);
    if (has_no_tiles(rule_, node)) {
      if (def == &ir::kUnpack) return broadcast(x, {attrs[3], at.second}, attrs[2], rank);
      tensor(operands[1]);
      return transposed(x, attrs[2]);
    }
    if (def == &ir::kDot) return contracted(x, tensor(operands[1]), attrs[0], attrs[1], rank);
    if (def == &ir::kGather) return gathered(x, tensor(operands[1]), attrs[0]);
    if (def == &ir::kDiagonal) {
      axis(attrs[0], x);
      return without(x, {axis(attrs[1], x)});
    }
    if (def == &ir::kReduce) {
      tensor(operands[1]);
      subset(attrs[0], x);
      return without(x, numbers(attrs[0]));
    }
    require_apart(keeps_places(def) || def == &ir::kSlice || def == &ir::kPad ||
                  def == &ir::kReverse || def == &ir::kConcatenate || def == &ir::kUpdateSlice ||
                  def == &ir::kDynamicSlice || def == &ir::kDynamicUpdateSlice);
    for (size_t k = 1; k < operands.size(); ++k) {
      const ir::Role role = def ? def->role(k) : ir::Role::Data;
      if (role == ir::Role::Filler) tensor(operands[k]);
      if (role == ir::Role::Start) starts(operands[k].first, x);
      if (role == ir::Role::Data) unify(x, tensor(operands[k]));
    }
    for (size_t k = 0; k < attrs.size(); ++k) {
      if (def->attrs[k].kind == ir::AttrKind::Amounts) amounts({attrs[k], at.second}, x);
      if (def->attrs[k].kind == ir::AttrKind::Axis) axis(attrs[k], x);
      if (def->attrs[k].kind == ir::AttrKind::Axes) subset(attrs[k], x);
    }
    return x;
  }

  /// Reads at different starts look alike, and so would not be counted as further reads.
  void starts(NodeId variable, Space space) {
    require_apart(std::exchange(starts_, variable).value_or(variable) == variable);
    one_for_each_axis(variable, space);
  }

  void one_for_each_axis(NodeId variable, Space space) {
    require_apart(!tensors_.contains({variable, 0}));
    if (is_new(variable)) variables_[variable] = {.entries = axes_[space], .of = space};
    const Variable& known = variables_.at(variable);
    require_apart(known.of && !known.space);
    unify(known.of.value_or(space), space);
  }

  /// Arithmetic, entry by entry, on the sizes and amounts of this space.
  void amounts(NodeAt at, Space space) {
    const RuleNode& node = rule_[at.first];
    if (node.kind == RuleNode::Kind::Literal) return;
    if (is_variable(at.first)) return one_for_each_axis(at.first, space);
    if (node.calls("shape")) return unify(tensor({node.args[0], at.second}), space);
    require_apart(node.calls("+") || node.calls("-") || node.calls("*"));
    for (const NodeId argument : node.args) amounts({argument, at.second}, space);
  }

  int64_t axis(NodeId node, Space space) {
    require_apart(is_variable(node) || rule_[node].kind == RuleNode::Kind::Literal);
    const int64_t position = numbers(node)[0];
    const Word& axes = axes_[space];
    pinned_.insert(pinned_.end(), axes.begin() + (is_variable(node) ? position : 0),
                   axes.begin() + position + 1);
    if (is_new(node)) variables_[node] = {.entries = {axes[position]}, .space = space};
    if (is_variable(node)) require_same(variables_.at(node).space, space);
    return position;
  }

  void require_same(std::optional<Space> a, Space b) {
    require_apart(a.has_value());
    unify(a.value_or(b), b);
  }

  void subset(NodeId node, Space space) {
    if (rule_[node].calls("[,]")) {
      for (const NodeId entry : rule_[node].args) axis(entry, space);
      return;
    }
    require_apart(is_variable(node));
    if (is_new(node))
      variables_[node] = {.entries = ir::pick(axes_[space], numbers(node)), .space = space};
    require_apart(!variables_.at(node).of);
    require_same(variables_.at(node).space, space);
  }

  Space without(Space space, const ir::Ints& axes) {
    return new_space(
        ir::pick(axes_[space], ir::other_axes(static_cast<int>(axes_[space].size()), axes)), space);
  }

  /// A list with an entry for each axis of `of`, that names positions in `space`.
  const Variable& mapping(NodeId node, const ir::OpDef& op, Space of, Space space,
                          const Word& summed = {}) {
    require_apart(is_variable(node));
    if (is_new(node))
      variables_[node] = {
          .entries = axes_[of], .of = of, .space = space, .summed = summed, .op = &op};
    require_apart(variables_.at(node).op == &op);
    return variables_.at(node);
  }

  Space transposed(Space x, NodeId permutation) {
    const RuleNode& node = rule_[permutation];
    if (node.calls("range") && rule_[node.args[0]].calls("rank")) {
      unify(tensor({rule_[node.args[0]].args[0], 0}), x);
      return x;
    }
    const Space result = new_space(ir::pick(axes_[x], numbers(permutation)), x);
    const Variable& known = mapping(permutation, ir::kTranspose, result, x);
    require_same(known.space, x);
    return known.of.value_or(result);
  }

  Space broadcast(Space x, NodeAt shape, NodeId dims, int rank) {
    const Space result = fresh_space(rank);
    amounts(shape, result);
    if (rule_[dims].calls("[,]") && rule_[dims].args.empty()) return result;
    const bool is_first = is_new(dims);
    const Variable& known = mapping(dims, ir::kBroadcastInDim, x, result);
    require_same(known.of, x);
    require_same(known.space, result);
    if (is_first) {
      relate(x, result);
      const ir::Ints positions = numbers(dims);
      for (size_t k = 0; k < positions.size(); ++k)
        strands_.join(axes_[x][k], axes_[result][positions[k]]);
    }
    return result;
  }

  Space contracted(Space a, Space b, NodeId a_labels, NodeId b_labels, int rank) {
    require_apart(a_labels != b_labels && is_new(a_labels) == is_new(b_labels));
    if (!is_new(a_labels)) {
      const Variable &first = mapping(a_labels, ir::kDot, a, a),
                     &second = mapping(b_labels, ir::kDot, b, b);
      require_apart(first.space == second.space);
      require_same(first.of, a);
      require_same(second.of, b);
      return first.space.value_or(a);
    }
    relate(a, b);
    std::map<int64_t, int> strand_of;
    for (const auto& [space, labels] : {std::pair(a, a_labels), std::pair(b, b_labels)}) {
      const ir::Ints names = numbers(labels);
      for (size_t k = 0; k < names.size(); ++k) {
        strands_.join(strand_of.try_emplace(names[k], axes_[space][k]).first->second,
                      axes_[space][k]);
      }
    }
    Word kept, summed;
    for (int64_t label = 0; label < rank; ++label) kept.push_back(strand_of.at(label));
    for (int64_t label = -1; strand_of.contains(label); --label) summed.push_back(strand_of[label]);
    const Space result = new_space(kept, a);
    mapping(a_labels, ir::kDot, a, result, summed);
    mapping(b_labels, ir::kDot, b, result, summed);
    return result;
  }

  Space gathered(Space x, Space indices, NodeId along) {
    const int64_t position = axis(along, x);
    relate(x, indices);
    Word axes = axes_[x];
    axes.insert(axes.erase(axes.begin() + position), axes_[indices].begin(), axes_[indices].end());
    return new_space(std::move(axes), x);
  }

  const rules::Rule& rule_;
  rules::Evaluator& evaluator_;
  std::vector<Word> axes_;  ///< Of each space.
  Classes strands_, same_, related_;
  std::map<NodeAt, Space> tensors_;
  std::map<NodeId, Variable> variables_;
  Word pinned_;
  std::optional<NodeId> starts_;
};

}  // namespace

LeftStrands join_strands(const rules::Rule& rule, rules::Evaluator& evaluator) {
  return StrandJoiner(rule, evaluator).join();
}

std::vector<NodeAt> operands_at(const rules::Rule& rule, rules::Evaluator& evaluator, NodeAt op) {
  const RuleNode& node = rule[op.first];
  std::vector<NodeAt> operands;
  for (const NodeId operand : node.operands()) {
    const RuleNode& part = rule[operand];
    const bool is_repeat = part.kind == RuleNode::Kind::Repeat;
    if (node.op && node.op->role(operands.size()) == ir::Role::Start) {
      require_apart(is_repeat && rule[part.args[0]].kind == RuleNode::Kind::Variable &&
                    operands.size() + 1 == node.operands().size());
      operands.emplace_back(part.args[0], 0);
    } else if (is_repeat) {
      for (int turn = 0; turn < evaluator.length(part.args[1]); ++turn)
        operands.emplace_back(part.args[0], turn);
    } else {
      operands.emplace_back(operand, op.second);
    }
  }
  return operands;
}

ir::Affines values_at(rules::Evaluator& evaluator, NodeAt node) {
  evaluator.set_turn(node.second);
  const rules::Datum& datum = evaluator.value(node.first);
  const auto* number = std::get_if<ir::Affine>(&datum);
  return number ? ir::Affines{*number} : std::get<ir::Affines>(datum);
}

bool has_no_tiles(const rules::Rule& rule, const RuleNode& node) {
  if (node.op != &ir::kPack && node.op != &ir::kUnpack) return false;
  return std::ranges::all_of(node.attributes().first(2), [&](NodeId id) {
    return rule[id].calls("[,]") && rule[id].args.empty();
  });
}

}  // namespace isoform::verify
