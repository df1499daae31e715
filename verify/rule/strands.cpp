#include "verify/rule/strands.h"

#include <algorithm>
#include <utility>

#include "ir/limits.h"
#include "ir/ops/ops.h"
#include "support/error.h"
#include "verify/rule/left_strands.h"
#include "verify/rule/symmetry.h"

namespace isoform::verify {
namespace {

using rules::NodeId;
using rules::RuleNode;
using rules::Sort;
using Traced = TracedEntry::Kind;

/// Thrown when a strand turns out to be pinned, after which all is traced anew.
struct NewlyPinned {};

/// Follows the strands of a left side through the conditions and the right side.
class Tracer {
 public:
  Tracer(const rules::Rule& rule, rules::Evaluator& evaluator, LeftStrands& left)
      : rule_(rule), evaluator_(evaluator), left_(left) {}

  Strands trace(bool applies) && {
    const Word result = data({rule_.left[0], 0});
    if (trace_conditions() && applies) trace_right(result);
    Strands strands{static_cast<int>(left_.all.size()),
                    static_cast<int>(left_.pinned.size() - left_.counted)};
    for (const int strand : result) strands.is_loose.push_back(strand != kPinned);
    for (const int strand : loose_in(result)) require_apart(!summed_.contains(strand));
    for (const int strand : left_.all) {
      if (!applies || left_.pinned.contains(strand) || std::ranges::count(result, strand) > 0)
        continue;
      require_apart(!touched_.contains(strand));
      strands.summed_roles.insert(holders_[strand]);
    }
    return strands;
  }

 private:
  // An Error ends the tracing only where it ended the evaluation. All before it was traced, so that
  // part has no value at any other rank either.
  bool trace_conditions() {
    const int met = evaluator_.conditions_met(), count = static_cast<int>(rule_.conditions.size());
    for (int k = 0; k < std::min(met + 1, count); ++k) {
      try {
        condition(rule_.conditions[k]);
      } catch (const Error&) {
        require_apart(k == met && !evaluator_.is_bound(rule_.conditions[k]));
      }
    }
    for (const rules::RangePremise& premise : rule_.range_premises) {
      if (met < count || !premise.bounds) continue;
      for (const NodeId bound : {premise.bounds->first, premise.bounds->second}) visit({bound, 0});
    }
    return met == count;
  }

  void trace_right(const Word& result) {
    try {
      require_apart(tensor({rule_.right[0], 0}).value_or(result) == result);
    } catch (const Error&) {
      require_apart(!evaluator_.instance().right_error.empty());
    }
  }

  Word marked(Word strands) const {
    for (int& strand : strands) strand = left_.pinned.contains(strand) ? kPinned : strand;
    return strands;
  }

  void pin(const Word& strands) {
    const Word loose = loose_in(strands);
    if (loose.empty()) return;
    left_.pinned.insert(loose.begin(), loose.end());
    throw NewlyPinned{};
  }

  void condition(NodeId id) {
    const RuleNode& node = rule_[id];
    if (spells_out_rank(rule_, id)) {
      const Word axes = list({node.args[0], 0}).below.value_or(Word());
      if (std::ssize(axes) == rule_[node.args[1]].integer) {
        const Word loose = loose_in(axes);
        left_.counted += std::ssize(std::set(loose.begin(), loose.end()));
        pin(axes);
      }
      return;
    }
    visit({id, 0});
  }

  void visit(NodeAt at) {
    const RuleNode& node = rule_[at.first];
    if (node.kind == RuleNode::Kind::Repeat) {
      for (int turn = 0; turn < evaluator_.length(node.args[1]); ++turn)
        visit({node.args[0], turn});
    } else if (node.sort == Sort::Tensor) {
      tensor(at);
    } else if (node.sort == Sort::Integer || node.sort == Sort::List) {
      require_fixed(list(at));
    } else if (node.sort == Sort::Truth || node.sort == Sort::Truths) {
      list(at);
    } else {
      for (const NodeId argument : node.args) visit({argument, at.second});
    }
  }

  static void require_fixed(const TracedList& list) {
    require_apart(std::ranges::count(list.entries, Traced::Fixed, &TracedEntry::kind) ==
                  std::ssize(list.entries));
  }

  /// Null for splats, which take the strands of their place.
  std::optional<Word> tensor(NodeAt at) {
    if (!rule_[at.first].repeats) at.second = 0;
    if (const auto known = tensors_.find(at); known != tensors_.end()) return known->second;
    const RuleNode& node = rule_[at.first];
    std::optional<Word> strands;
    if (node.kind == RuleNode::Kind::Splat) {
      visit({node.args[0], at.second});
    } else if (node.kind != RuleNode::Kind::Variable) {
      strands = op(at);
    }
    const auto matched = left_.tensors.find(at);
    require_apart(matched != left_.tensors.end() || node.kind != RuleNode::Kind::Variable);
    const bool is_typed_anew =
        node.kind == RuleNode::Kind::Splat && at.first != rule_.left[0] && !node.is_matched;
    if (matched != left_.tensors.end() && !is_typed_anew) strands = marked(matched->second);
    const Word loose = loose_in(strands.value_or(Word()));
    require_apart(std::set(loose.begin(), loose.end()).size() == loose.size());
    for (const int strand : loose) holders_[strand].insert(at.first);
    return tensors_[at] = strands;
  }

  Word data(NodeAt at) {
    const std::optional<Word> strands = tensor(at);
    require_apart(strands.has_value());
    return strands.value_or(Word());
  }

  std::optional<Word> op(NodeAt at) {
    const RuleNode& node = rule_[at.first];
    const ir::OpDef* def = node.op;
    const std::vector<NodeAt> operands = operands_at(rule_, evaluator_, at);
    const auto attr = [&](size_t k) { return list({node.attributes()[k], at.second}); };
    if (keeps_places(def)) return alike(operands);
    if (def == &ir::kIota) {
      const Word space = new_axes(attr(1));
      positions(attr(0), space);
      return space;
    }
    if (operands.empty()) throw Error("an op has no operands");
    const Word x = data(operands[0]);
    const bool is_untiled = has_no_tiles(rule_, node);
    if (def == &ir::kTranspose || (is_untiled && def == &ir::kPack)) {
      if (is_untiled) tensor(operands[1]);
      const TracedList order = attr(is_untiled ? 2 : 0);
      positions(order, x);
      return order.strands();
    }
    if (def == &ir::kBroadcastInDim || is_untiled) {
      const Word space = new_axes(attr(is_untiled ? 3 : 0));
      const TracedList places = attr(is_untiled ? 2 : 1);
      require_apart(places.strands() == x);
      positions(places, space);
      return space;
    }
    if (def == &ir::kDot) return contracted(x, data(operands[1]), attr(0), attr(1));
    if (def == &ir::kDiagonal) positions(attr(0), x);
    if (def == &ir::kReduce) tensor(operands[1]);
    if (def == &ir::kDiagonal || def == &ir::kReduce || def == &ir::kGather) {
      const ir::Ints gone = positions(attr(def == &ir::kDiagonal ? 1 : 0), x);
      for (const int64_t axis : gone) summed_.insert(x[axis]);
      Word rest = ir::pick(x, ir::other_axes(static_cast<int>(x.size()), gone));
      const Word taken = def == &ir::kGather ? data(operands[1]) : Word();
      if (!taken.empty()) rest.insert(rest.begin() + gone[0], taken.begin(), taken.end());
      return rest;
    }
    if (def == &ir::kConcatenate) {
      positions(attr(0), x);
      for (const NodeAt& operand : operands) require_apart(data(operand) == x);
    } else if (def == &ir::kReverse) {
      for (const int64_t axis : positions(attr(0), x)) touched_.insert(x[axis]);
    } else {
      window(at, operands, x);
    }
    return x;
  }

  std::optional<Word> alike(const std::vector<NodeAt>& operands) {
    std::optional<Word> common;
    for (const NodeAt& operand : operands) {
      const std::optional<Word> strands = tensor(operand);
      require_apart(!common || !strands || common == strands);
      if (strands) common = strands;
    }
    return common;
  }

  /// An op that moves elements along each axis, by amounts of that axis's own.
  void window(NodeAt at, const std::vector<NodeAt>& operands, const Word& x) {
    const RuleNode& node = rule_[at.first];
    const ir::OpDef* def = node.op;
    require_apart(def == &ir::kSlice || def == &ir::kPad || def == &ir::kUpdateSlice ||
                  def == &ir::kDynamicSlice || def == &ir::kDynamicUpdateSlice);
    for (size_t k = 1; k < operands.size(); ++k) {
      if (def->role(k) == ir::Role::Start) {
        const auto starts = left_.variables.find(operands[k].first);
        require_apart(starts != left_.variables.end() && marked(starts->second.entries) == x);
      } else if (const std::optional<Word> strands = tensor(operands[k]);
                 def->role(k) == ir::Role::Data) {
        require_apart(strands == x);
      }
    }
    if (def != &ir::kSlice && def != &ir::kPad) touched_.insert(x.begin(), x.end());
    evaluator_.set_turn(operands[0].second);
    const ir::Affines shape =
        evaluator_.type(std::get<rules::TermRef>(evaluator_.value(operands[0].first)).id).shape;
    for (size_t k = 0; k < node.attributes().size(); ++k) {
      const NodeAt attr{node.attributes()[k], at.second};
      const TracedList& amounts = list(attr);
      require_fixed(amounts);
      require_apart(amounts.is_single || amounts.strands() == x);
      const ir::Affines values = values_at(evaluator_, attr);
      for (size_t axis = 0; axis < x.size(); ++axis) {
        const ir::Affine idle = def != &ir::kSlice || k == 0 ? 0 : k == 1 ? shape[axis] : 1;
        if (values[amounts.is_single ? 0 : axis] != idle) touched_.insert(x[axis]);
      }
    }
  }

  /// The strands of a shape. Two summed axes of size 3 are not one of size 3.
  Word new_axes(const TracedList& sizes) {
    require_fixed(sizes);
    for (const TracedEntry& size : sizes.entries) {
      if (size.is_number) touched_.insert(size.strand);
    }
    return sizes.strands();
  }

  Word contracted(const Word& a, const Word& b, TracedList labels, const TracedList& b_labels) {
    require_apart(labels.strands() == a && b_labels.strands() == b);
    labels.agree_with(b_labels);
    labels.entries = ir::join(labels.entries, b_labels.entries);
    Word result;
    for (const TracedEntry& label : labels.entries) {
      labels.require_stable(label, ">=", {});
      for (const TracedEntry& other : labels.entries) labels.require_same_or_apart(label, other);
      if (label.value < 0) {
        summed_.insert(label.strand);
        continue;
      }
      require_apart(label.value < std::ssize(labels.entries));
      result.resize(std::max<size_t>(result.size(), label.value + 1), kPinned);
      result[label.value] = label.strand;
    }
    for (size_t k = 0; k < labels.entries.size(); ++k) {
      if (labels.entries[k].value >= 0) labels.require_position(k, result);
    }
    return result;
  }

  /// A constant names a position only if the strands up to it are pinned.
  ir::Ints positions(const TracedList& list, const Word& space) {
    ir::Ints found;
    for (size_t k = 0; k < list.entries.size(); ++k) {
      const TracedEntry& entry = list.entries[k];
      const bool is_constant =
          entry.kind == Traced::Fixed && entry.is_number && entry.strand == kPinned;
      if (is_constant && (entry.value < 0 || entry.value >= std::ssize(space))) {
        pin(space);
        throw Error("no such position");
      }
      if (is_constant) pin({space.begin(), space.begin() + entry.value + 1});
      list.require_position(k, space);
      found.push_back(entry.value);
    }
    return found;
  }

  const TracedList& list(NodeAt at) {
    if (!rule_[at.first].repeats) at.second = 0;
    if (const auto known = lists_.find(at); known != lists_.end()) return known->second;
    const RuleNode& node = rule_[at.first];
    TracedList traced = node.kind == RuleNode::Kind::Variable    ? variable(at.first)
                        : node.kind == RuleNode::Kind::Primitive ? call(at)
                                                                 : TracedList{{{}}};
    if (node.kind == RuleNode::Kind::Repeat) visit(at);
    traced.is_single = node.sort == Sort::Integer || node.sort == Sort::Truth;
    if (node.sort == Sort::Integer || node.sort == Sort::List) {
      const ir::Affines values = values_at(evaluator_, at);
      require_apart(values.size() == traced.entries.size());
      for (size_t k = 0; k < values.size(); ++k) {
        traced.entries[k].is_number = values[k].is_constant();
        traced.entries[k].value = values[k].offset();
      }
    }
    return lists_[at] = std::move(traced);
  }

  static TracedList fixed(const Word& strands) {
    TracedList list;
    for (const int strand : strands) list.entries.push_back({strand});
    return list;
  }

  TracedList variable(NodeId id) {
    const auto known = left_.variables.find(id);
    require_apart(known != left_.variables.end());
    const auto& [entries, space, summed] = known->second;
    if (!space) return fixed(marked(entries));
    const ir::Ints values = ir::to_ints(values_at(evaluator_, {id, 0}));
    const Word axes = marked(*space);
    TracedList list = TracedList::of_positions(marked(entries), values, axes, marked(summed));
    if (rule_[id].sort == Sort::Integer) list.below = Word(axes.begin(), axes.begin() + values[0]);
    return list;
  }

  /// The answers that the evaluator took, for a mask or a `where`.
  std::vector<bool> answers(NodeAt at) {
    evaluator_.set_turn(at.second);
    const rules::Datum& datum = evaluator_.value(at.first);
    const auto* one = std::get_if<ir::Expr>(&datum);
    std::vector<bool> taken;
    for (const ir::Expr& truth : one ? std::vector{*one} : std::get<std::vector<ir::Expr>>(datum)) {
      taken.push_back(evaluator_.decide(truth));
    }
    return taken;
  }

  TracedList call(NodeAt at) {
    const RuleNode& node = rule_[at.first];
    const std::string_view name = node.primitive->name;
    const auto argument = [&](size_t k) -> const TracedList& {
      return list({node.args[k], at.second});
    };
    if (name == "shape") return fixed(data({node.args[0], at.second}));
    if (name == "rank") return TracedList::length_of(data({node.args[0], at.second}));
    if (name == "len") return TracedList::length_of(argument(0).strands());
    if (name == "range") return others({}, argument(0));
    if (name == "others") return others(argument(0), argument(1));
    if (name == "sort") return sorted(argument(0));
    if (name == "inverse") return inverted(argument(0));
    if (name == "put") return put(argument(0), argument(1), argument(2));
    if (name == "in" || name == "find") return looked_up(argument(0), argument(1), name == "find");
    if (name == "++" || name == "[,]") {
      TracedList all;
      for (size_t k = 0; k < node.args.size(); ++k) {
        all.agree_with(argument(k));
        all.entries = ir::join(all.entries, argument(k).entries);
      }
      return all;
    }
    if (name == "[]") {
      TracedList picked{.up = argument(0).up, .down = argument(0).down};
      const bool is_mask = rule_[node.args[1]].sort == Sort::Truths;
      if (!is_mask)
        picked.entries =
            ir::pick(argument(0).entries, positions(argument(1), argument(0).strands()));
      if (!is_mask) return picked;
      require_apart(argument(1).strands() == argument(0).strands());
      const std::vector<bool> mask = answers({node.args[1], at.second});
      for (size_t k = 0; k < mask.size(); ++k) {
        if (mask[k]) picked.entries.push_back(argument(0).entries[k]);
      }
      return picked;
    }
    require_apart(name != "sum" && name != "product");
    if (node.primitive->form == rules::Primitive::Form::Lifts) return entry_by_entry(at);
    for (const NodeId id : node.args) visit({id, at.second});
    return fixed({kPinned});
  }

  TracedList entry_by_entry(NodeAt at) {
    const RuleNode& node = rule_[at.first];
    const std::string_view name = node.primitive->name;
    std::vector<TracedList> args;
    std::optional<Word> common;
    for (const NodeId id : node.args) {
      const TracedList& argument = args.emplace_back(list({id, at.second}));
      require_apart(argument.is_single || !common || common == argument.strands());
      if (!argument.is_single) common = argument.strands();
    }
    const Word strands = common.value_or(Word{kPinned});
    TracedList result = fixed(strands);
    const auto is_zero = [&](NodeId id) {
      return rule_[id].kind == RuleNode::Kind::Literal && rule_[id].integer == 0;
    };
    if (name == "where") {
      const std::vector<bool> choices = answers({node.args[0], at.second});
      // In where(l >= 0, x, l), the positions of l are never taken.
      const RuleNode& test = rule_[node.args[0]];
      if (test.calls(">=") && test.args[0] == node.args[2] && is_zero(test.args[1]))
        args[2].up.clear();
      for (const int k : {1, 2}) result.agree_with(args[k]);
      for (size_t k = 0; k < strands.size(); ++k) {
        result.entries[k] = args[choices[args[0].is_single ? 0 : k] ? 1 : 2].at(k);
        const bool is_foreign = std::exchange(result.entries[k].strand, strands[k]) != strands[k];
        if (is_foreign && !result.entries[k].is_number) touched_.insert(strands[k]);
      }
      return result;
    }

    if (name == "*" && std::ranges::any_of(node.args, is_zero)) return result;
    for (size_t k = 0; k < strands.size(); ++k) {
      const auto is_symbolic = [k](const TracedList& argument) {
        return !argument.at(k).is_number;
      };
      if (std::ranges::any_of(args, is_symbolic)) touched_.insert(strands[k]);
    }
    if (name == "+" || name == "-") {
      if (args.size() == 1) args.insert(args.begin(), {.entries = {{}}, .is_single = true});
      return traced_sum(args[0], args[1], name == "-", strands);
    }
    const bool compares =
        node.primitive->result == Sort::Truth && node.primitive->parameters[0] == Sort::Integer;
    if (compares) args[0].agree_with(args[1]);
    for (size_t k = 0; k < strands.size() && compares; ++k)
      args[0].require_stable(args[0].at(k), name, args[1].at(k));
    if (!compares) std::ranges::for_each(args, require_fixed);
    return result;
  }

  TracedList others(const TracedList& left_out, const TracedList& length) {
    const TracedEntry& count = length.at(0);
    const bool is_constant = count.kind == Traced::Fixed && count.is_number && count.value >= 0 &&
                             count.value <= ir::kMaxRank;
    require_apart(length.below || is_constant);
    const Word space = length.below ? *length.below : Word(count.value, kPinned);
    const ir::Ints rest =
        ir::other_axes(static_cast<int>(space.size()), positions(left_out, space));
    return TracedList::of_positions(ir::pick(space, rest), rest, space);
  }

  static TracedList sorted(TracedList list) {
    for (const TracedEntry& a : list.entries) {
      for (const TracedEntry& b : list.entries) list.require_same_or_apart(a, b);
    }
    std::ranges::sort(list.entries, {}, &TracedEntry::value);
    return list;
  }

  TracedList inverted(const TracedList& permutation) {
    const TracedList in_order = sorted(permutation);
    const ir::Ints places = positions(permutation, in_order.strands());
    require_apart(ir::is_permutation(places));
    return TracedList::of_positions(in_order.strands(), ir::inverse(places), permutation.strands());
  }

  TracedList put(TracedList list, const TracedList& at, const TracedList& values) {
    require_apart(at.strands() == values.strands());
    list.agree_with(values);
    const ir::Ints places = positions(at, list.strands());
    for (size_t k = 0; k < places.size(); ++k) list.entries[places[k]] = values.entries[k];
    return list;
  }

  static TracedList looked_up(TracedList wanted, const TracedList& among, bool gives_position) {
    wanted.agree_with(among);
    TracedList result = fixed(wanted.strands());
    const Word space = among.strands();
    if (gives_position) result.up = loose_in(space);
    for (size_t k = 0; k < wanted.entries.size(); ++k) {
      const TracedEntry& entry = wanted.entries[k];
      for (const TracedEntry& other : among.entries) wanted.require_same_or_apart(entry, other);
      const auto found = std::ranges::find(among.entries, entry.value, &TracedEntry::value);
      if (!gives_position || found == among.entries.end()) continue;
      const int64_t place = found - among.entries.begin();
      result.entries[k] = TracedList::of_positions({entry.strand}, {place}, space).entries[0];
      if (wanted.is_single) result.below = Word(space.begin(), space.begin() + place);
    }
    return result;
  }

  const rules::Rule& rule_;
  rules::Evaluator& evaluator_;
  LeftStrands& left_;
  std::map<NodeAt, std::optional<Word>> tensors_;
  std::map<NodeAt, TracedList> lists_;
  std::set<int> touched_;  ///< Something depends on their sizes, or moves elements along them.
  std::set<int> summed_;
  std::map<int, std::set<NodeId>> holders_;
};

}  // namespace

bool spells_out_rank(const rules::Rule& rule, NodeId condition) {
  const RuleNode& node = rule[condition];
  return node.calls("==") && rule[node.args[1]].kind == RuleNode::Kind::Literal &&
         (rule[node.args[0]].calls("len") || rule[node.args[0]].calls("rank"));
}

std::optional<Strands> trace_strands(const rules::Rule& rule, rules::Evaluator& evaluator,
                                     bool applies) {
  try {
    LeftStrands left = join_strands(rule, evaluator);
    while (true) {
      try {
        return Tracer(rule, evaluator, left).trace(applies);
      } catch (const NewlyPinned&) {
        continue;
      }
    }
  } catch (const Entangled&) {
    return std::nullopt;
  }
}

}  // namespace isoform::verify
