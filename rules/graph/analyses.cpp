// What the graph works out about each class: whether it depends only on weights, its constant
// value, its range, and how it is data movement from other classes.

#include <algorithm>

#include "ir/ops/ops.h"
#include "rules/graph/graph.h"
#include "rules/graph/ranges.h"

namespace isoform::rules {
namespace {

using ConstantForm = KnownConstant::Form;

/// A cycle could otherwise narrow a range a little at a time, almost forever.
constexpr int kMaxNarrowings = 4;
/// A fold may make this many elements out of nothing; past that, a broadcast or iota stays one.
constexpr int64_t kMaxExpandedElements = 256;
constexpr double kMaxFoldedProducts = 1 << 18;
constexpr size_t kMaxViews = 4;
constexpr size_t kMaxViewSources = 8;
constexpr int kMaxChainLength = 8;

bool improve(KnownConstant& known, const KnownConstant& other) {
  if (other.form <= known.form) return false;
  known = other;
  return true;
}

/// The positions that constant indices pick, clamped to [0, highest] as the ops clamp them.
std::optional<ir::Ints> known_positions(Match& match, Term indices, int64_t highest) {
  const std::optional<ir::Tensor> value = match.constant_value(indices);
  if (!value) return std::nullopt;
  ir::Ints positions = value->to_ints();
  for (int64_t& position : positions) {
    const bool has_wrapped = position < 0 && ir::is_unsigned(value->type().element);
    position = has_wrapped ? highest : std::clamp<int64_t>(position, 0, highest);
  }
  return positions;
}

/// Where a window of these sizes starts, if the last operands of a dynamic op are known.
std::optional<ir::Ints> known_start(Match& match, const Terms& operands, const ir::Ints& sizes) {
  const ir::Ints& whole = match.type(operands[0]).shape;
  ir::Ints start;
  for (const Term index : std::span(operands).last(whole.size())) {
    const size_t k = start.size();
    const std::optional<ir::Ints> at = known_positions(match, index, whole[k] - sizes[k]);
    if (!at) return std::nullopt;
    start.push_back(at->front());
  }
  return start;
}

/// The slice that a dynamic slice or a gather reads, if its indices are known and evenly spaced.
std::optional<std::vector<ir::Attribute>> known_slice(Match& match, Term term) {
  const Terms operands = match.operands(term);
  const ir::Ints &from = match.type(operands[0]).shape, &to = match.type(term).shape;
  ir::Ints start(from.size(), 0), limit = from, stride(from.size(), 1);
  if (match.op(term) == &ir::kDynamicSlice) {
    const std::optional<ir::Ints> first = known_start(match, operands, to);
    if (!first) return std::nullopt;
    std::ranges::transform(*first, to, limit.begin(), std::plus());
    return {{*first, limit, stride}};
  }
  const int64_t axis = std::get<int64_t>(match.attrs(term)[0]);
  const std::optional<ir::Ints> at = known_positions(match, operands[1], from[axis] - 1);
  if (!at) return std::nullopt;
  const int64_t gap = at->size() > 1 ? (*at)[1] - (*at)[0] : 1;
  const auto is_uneven = [&](int64_t a, int64_t b) { return b - a != gap; };
  if (gap < 1 || std::ranges::adjacent_find(*at, is_uneven) != at->end()) return std::nullopt;
  start[axis] = at->front();
  limit[axis] = at->back() + 1;
  stride[axis] = gap;
  return {{start, limit, stride}};
}

}  // namespace

bool TensorGraph::absorb(Id root, Id other) {
  Facts &kept = facts_[root], &lost = facts_[other];
  bool changed = lost.depends_only_on_weights && !kept.depends_only_on_weights;
  kept.depends_only_on_weights |= lost.depends_only_on_weights;
  changed |= lost.is_invariant && !kept.is_invariant;
  kept.is_invariant |= lost.is_invariant;
  kept.precision = std::max(kept.precision, lost.precision);
  // To fold a value does not make it one that was written.
  if (kept.is_bare_literal) kept.is_unwritten = lost.is_unwritten;
  if (!lost.is_bare_literal) kept.is_unwritten &= lost.is_unwritten;
  kept.is_bare_literal &= lost.is_bare_literal;
  if (other < root) kept.region = lost.region;
  has_clashing_constants |= constants_differ(kept.constant, lost.constant);
  changed |= improve(kept.constant, lost.constant);
  if (lost.range != kAbsent && narrow(kept, ranges[lost.range].range)) {
    kept.range = lost.range;
    changed = true;
  }
  // Views are left to update(), which sees each node of the absorbed class again.
  lost.views = {};
  return changed;
}

bool TensorGraph::update(Id node) {
  const auto is_of_weights = [&](Id id) { return facts(id).depends_only_on_weights; };
  bool changed = false;
  if (type(node).is_open() || label(node).is_open) {
    changed = update_open_splat(node);
  } else if (!label(node).is(ir::kArgument) &&
             std::ranges::all_of(nodes.operands(node), is_of_weights)) {
    changed = !std::exchange(edit_facts(node).depends_only_on_weights, true);
    changed |= update_constant(node);
  }
  changed |= update_invariance(node);
  changed |= update_range(node);
  if (label(node).op->has(ir::kMovesData)) changed |= update_views(node);
  if (label(node).is(ir::kDynamicSlice) || label(node).is(ir::kDynamicUpdateSlice) ||
      label(node).is(ir::kGather)) {
    resolve_indices(node);
  }
  return changed;
}

bool TensorGraph::update_invariance(Id node) {
  const Label& own = label(node);
  const auto is_invariant = [&](Id id) { return facts(id).is_invariant; };
  if (is_invariant(node) || !std::ranges::all_of(nodes.operands(node), is_invariant)) return false;
  const bool has_bodies = own.op->has(ir::kOpaque);
  return edit_facts(node).is_invariant =
             own.is(ir::kArgument)
                 ? surroundings.holds_invariant(origin(node))
                 : !has_bodies || ir::may_leave_loop(*own.op, input[origin(node)].bodies());
}

// Ranges. A class keeps the range of one witness, not the meet of all, so that replay can work it
// out again from that term alone.

bool TensorGraph::narrow(Facts& known, const ir::ValueRange& range) {
  const ir::ValueRange before =
      known.range == kAbsent ? ir::ValueRange::any(range.low.type) : ranges[known.range].range;
  if (known.narrowings == kMaxNarrowings || range == before || !range_contains(before, range)) {
    return false;
  }
  ++known.narrowings;
  return true;
}

bool TensorGraph::update_range(Id node) {
  // A weight is scanned once.
  if (label(node).is(ir::kConstant) && facts(node).range != kAbsent &&
      ranges[facts(node).range].node == node) {
    return false;
  }
  Few<RangedOperand> operands;
  Witness witness{node};
  for (const Id operand : nodes.operands(node)) {
    operands.push_back({&type(operand), range(operand, facts(operand).range)});
    witness.operands.push_back(facts(operand).range);
  }
  const ir::ValueRange found = label(node).is(ir::kArgument)
                                   ? surroundings.range(input[origin(node)])
                                   : result_range(*label(node).op, label(node).attrs, type(node),
                                                  {operands.data(), operands.size()});
  if (!narrow(edit_facts(node), found)) return false;
  edit_facts(node).range = static_cast<PoolIndex>(ranges.size());
  ranges.push_back({std::move(witness), found});
  return true;
}

// Constants.

bool TensorGraph::update_constant(Id node) {
  const Label& own = label(node);
  KnownConstant& known = edit_facts(node).constant;
  if (own.is(ir::kConstant)) {
    return improve(known, {own.splat ? ConstantForm::Splat : ConstantForm::Literal, node, node});
  }
  if (own.is(ir::kIota)) return improve(known, {ConstantForm::Symbolic, node});
  if (own.is(ir::kBroadcastInDim) && type(node).rank() > 0) {
    const KnownConstant source = facts(nodes.operands(node)[0]).constant;
    if (source.form == ConstantForm::Literal) {
      return improve(known, {ConstantForm::Symbolic, node, source.literal});
    }
    if (source.form == ConstantForm::Splat && type(source.node).rank() == 0) {
      return improve(known, {ConstantForm::Splat, node, source.literal});
    }
  }
  if (known.form == ConstantForm::Unknown && !is_banned(kFoldRule)) fold(node);
  return false;
}

/// What depends on an open size is no weight, but it may still have one value throughout.
bool TensorGraph::update_open_splat(Id node) {
  const auto is_splat = [&](Id id) { return facts(id).constant.form == ConstantForm::Splat; };
  const std::span<const Id> operands = nodes.operands(node);
  if (operands.empty() || is_splat(node) || !std::ranges::all_of(operands, is_splat)) return false;
  if (label(node).is(ir::kBroadcastInDim) && type(operands[0]).rank() == 0)
    return update_constant(node);
  if (!is_banned(kFoldRule)) fold(node);
  return false;
}

bool TensorGraph::constants_differ(const KnownConstant& a, const KnownConstant& b) const {
  if (!a.is_stored() || !b.is_stored() || type(a.node).count() == 0) return false;
  if (a.form == ConstantForm::Literal) return a.literal != b.literal;
  return label(a.literal).splat != label(b.literal).splat;
}

void TensorGraph::fold(Id node) {
  int64_t stored = 0;
  for (const Id operand : nodes.operands(node)) {
    const KnownConstant& constant = facts(operand).constant;
    // The check of stability must see such a value, to tell whether it cancels here.
    if (constant.form == ConstantForm::Unknown || facts(operand).is_unwritten) return;
    if (constant.literal != kNoId) stored += type(constant.literal).count();
  }
  Match match = draft_.begin(kFoldCause);
  const Term term = draft_.existing(node);
  if (const std::optional<ir::Scalar> value = match.splat_value(term)) {
    return match.equate(term, match.splat(*value, type(node).extents()));
  }
  if (type(node).is_open() || label(node).is_open) return;

  const int64_t count = type(node).count();
  if (count > std::max(stored, kMaxExpandedElements)) return;
  // Padding lets these two do work that the sizes of their operands and result do not bound.
  auto products = static_cast<double>(count);
  if (label(node).is(ir::kConvolution)) {
    products *= static_cast<double>(type(nodes.operands(node)[1]).count());
  } else if (label(node).is(ir::kReduceWindow)) {
    const ir::Attribute& window = label(node).attrs[ir::kReduceWindow.attr_index("window")];
    for (const int64_t size : std::get<ir::Ints>(window)) products *= static_cast<double>(size);
  }
  if (products > kMaxFoldedProducts) return;
  if (const std::optional<ir::Tensor> value = match.constant_value(term)) {
    match.equate(term, match.constant(*value));
  }
}

// Data movement. A class keeps a few views, each from different sources, because nothing says in
// advance which end of a chain its next user will lead back to.

bool TensorGraph::update_views(Id node) {
  const std::span<const Id> operands = nodes.operands(node);
  const auto is_empty = [&](Id id) { return type(id).count() == 0; };
  if (operands.size() > kMaxViewSources || std::ranges::any_of(operands, is_empty) ||
      is_empty(node) || facts(node).constant.form == ConstantForm::Splat ||
      is_banned(kIndexMapRule)) {
    return false;
  }
  bool changed = false;
  const auto try_view = [&](const View* of_first_operand) {
    if (const auto view = view_through(node, of_first_operand)) changed |= offer(node, *view);
  };
  const Few<View> earlier(facts(operands[0]).views.begin(), facts(operands[0]).views.end());
  for (const View& view : earlier) try_view(&view);
  try_view(nullptr);
  return changed;
}

/// With a view of the first operand, the others too are seen through, by their first views.
std::optional<View> TensorGraph::view_through(Id node, const View* of_first_operand) {
  Few<Id> sources;
  const auto number = [&](Id id) {
    const auto at = std::ranges::find(sources, nodes.find(id)) - sources.begin();
    if (at == std::ssize(sources)) sources.push_back(nodes.find(id));
    return static_cast<uint32_t>(at);
  };

  Few<IndexMaps::Operand> operands;
  Witness chain{node};
  int length = 1;
  for (const Id operand : nodes.operands(node)) {
    const View* inner = of_first_operand;
    if (inner && !operands.empty()) {
      inner = facts(operand).views.empty() ? nullptr : &facts(operand).views[0];
    }
    chain.operands.push_back(inner ? inner->chain : kAbsent);
    if (!inner) {
      operands.push_back({maps_.identity(facts(operand).type), {number(operand)}});
      continue;
    }
    length += inner->length;
    operands.push_back({inner->map});
    for (const Id source : inner->sources) operands.back().sources.push_back(number(source));
  }
  if (length > kMaxChainLength || sources.size() > kMaxViewSources) return std::nullopt;

  const std::optional<IndexMaps::Composition> composed = maps_.compose(
      nodes.op(node).attributes, facts(node).type, {operands.data(), operands.size()});
  if (!composed) return std::nullopt;
  View view{composed->map, {}, static_cast<PoolIndex>(chains_.size()), length};
  for (const uint32_t source : composed->sources) view.sources.push_back(sources[source]);
  chains_.push_back(std::move(chain));
  return view;
}

/// Merges the node with whatever else has this view, and says whether its class took the view.
bool TensorGraph::offer(Id node, const View& view) {
  const auto equate_with = [&](Id other, const auto& make_right) {
    if (other != kNoId && nodes.find(other) == nodes.find(node)) return;
    Match match = draft_.begin(kIndexMapCause);
    const Term left = chain_term(view.chain);
    match.equate(left, make_right());
  };
  const auto source = [&] { return draft_.variable(nodes.find(view.sources[0])); };
  if (view.map == maps_.identity(facts(node).type)) {
    equate_with(view.sources[0], source);
    return false;
  }

  MemoKey key(view.sources.begin(), view.sources.end());
  key.push_back(view.map);
  const PoolIndex twin = chain_of_view_.try_emplace(std::move(key), view.chain).first->second;
  equate_with(chains_[twin].node, [&] { return chain_term(twin); });

  const auto same_class = [&](Id a, Id b) { return nodes.find(a) == nodes.find(b); };
  if (std::ranges::any_of(view.sources, [&](Id id) { return same_class(id, node); })) return false;
  std::vector<View>& views = edit_facts(node).views;
  for (View& known : views) {
    if (!std::ranges::equal(known.sources, view.sources, same_class)) continue;
    // A source that was merged away changes the key of every view built on this one.
    return std::exchange(known.sources, view.sources) != view.sources;
  }
  if (views.size() == kMaxViews) return false;
  views.push_back(view);

  for (const LabelId op : maps_.single_ops(view.map)) {
    // With open sizes, a guess from the map alone may be of another type.
    const TypeId from = facts(view.sources[0]).type;
    if (vocabulary.infer(op, {&from, 1}) != facts(node).type) continue;
    equate_with(kNoId, [&] {
      const Term operand = source();
      return draft_.build(op, {&operand, 1}).value();
    });
  }
  return true;
}

/// Indices that are constant make indexing plain data movement.
void TensorGraph::resolve_indices(Id node) {
  const Id source = nodes.operands(node)[0];
  if (type(node).count() == 0 || type(source).count() == 0 || is_banned(kIndexMapRule)) return;
  const bool updates = label(node).is(ir::kDynamicUpdateSlice);
  if (type(source).is_open() || type(updates ? nodes.operands(node)[1] : node).is_open()) return;
  Match match = draft_.begin(kIndexMapCause);
  const Term term = draft_.existing(node);
  if (updates) {
    const Terms operands = match.operands(term);
    if (const auto start = known_start(match, operands, match.type(operands[1]).shape)) {
      match.equate(term,
                   match.add(ir::kUpdateSlice, std::span(operands).first(2), {*start}).value());
    }
    return;
  }
  std::optional<std::vector<ir::Attribute>> bounds = known_slice(match, term);
  if (!bounds) return;
  const Term whole = match.operands(term)[0];
  Term part = match.add(ir::kSlice, {&whole, 1}, std::move(*bounds)).value();
  if (match.type(part) == type(source)) part = whole;
  if (match.type(part) != type(node)) {
    part = match.add(ir::kReshape, {&part, 1}, {type(node).shape}).value();
  }
  match.equate(term, part);
}

Term TensorGraph::chain_term(PoolIndex chain) {
  const Witness& link = chains_[chain];
  Few<Term> operands;
  for (size_t k = 0; k < link.operands.size(); ++k) {
    operands.push_back(link.operands[k] == kAbsent
                           ? draft_.variable(nodes.find(nodes.operands(link.node)[k]))
                           : chain_term(link.operands[k]));
  }
  return draft_.existing(link.node, std::move(operands));
}

}  // namespace isoform::rules
