#include "rules/dsl/random_chooser.h"

#include <algorithm>
#include <utility>

#include "ir/ops/ops.h"
#include "support/error.h"

namespace isoform::rules {

using enum ElementType;
using ir::Attribute;
using ir::Ints;
using ir::SymbolicType;

void Dice::shake() {
  numbers_ = kept_;
  const uint32_t rarity = 1U << random_() % 5;
  for (uint32_t& number : numbers_) {
    if (random_() % rarity == 0) number = random_();
  }
  rewind();
}

uint32_t Dice::next() {
  if (drawn_ == numbers_.size()) numbers_.push_back(random_());
  return numbers_[drawn_++];
}

RandomChooser::RandomChooser(const Rule& rule, Dice& dice) : dice_(dice) {
  if (std::ranges::count(rule.nodes, &ir::kConvolution, &RuleNode::op) != 0) {
    rank_ = pick({3, 3, 4});
  }
  if (rule.numerics == Numerics::Relaxed && chance(0.7)) element_ = F32;
}

SymbolicType RandomChooser::tensor(const Place& place) {
  const bool is_index = place.position > (place.op == &ir::kDynamicUpdateSlice ? 1 : 0) &&
                        (place.op == &ir::kGather || place.op == &ir::kDynamicSlice ||
                         place.op == &ir::kDynamicUpdateSlice);
  if (is_index) return {I32, sizes(place.op == &ir::kGather ? upto(2) : 0)};
  if (place.op == &ir::kSegmentSum && place.position == 1) return {I64, sizes(1)};
  const bool is_select = place.op != nullptr && place.op->scalar == ir::ScalarOp::Select;
  const ElementType element = place.element                      ? *place.element
                              : is_select && place.position == 0 ? I1
                              : strays()                         ? any_element()
                                                                 : element_;
  const bool copies_shape = place.is_elementwise || chance(0.2);
  if (copies_shape && !place.earlier.empty()) return {element, place.earlier[0].shape};
  return {element, sizes(place.rank                     ? *place.rank
                         : varies_ranks_ && chance(0.5) ? upto(4)
                                                        : rank_)};
}

Attribute RandomChooser::attribute(const ir::OpDef& op, std::span<const SymbolicType> operands,
                                   std::span<const Attribute> earlier) {
  const ir::AttrSpec& spec = op.attrs[earlier.size()];
  const int rank = operands.empty() ? rank_ : operands[0].rank();
  switch (spec.kind) {
    case ir::AttrKind::Permutation:
      return some_axes(&op == &ir::kUnpack ? rank - std::ssize(std::get<Ints>(earlier[0])) : rank);
    case ir::AttrKind::Axes:
      return axes(op, rank, earlier);
    case ir::AttrKind::Labels:
      if (op.declared) fail("the labels of a declared op are not known to be a dot's");
      if (earlier.empty()) choose_labels(rank, operands[1].rank());
      return labels_[earlier.size()];
    case ir::AttrKind::Element:
      return ir::attribute(&op == &ir::kConvert || chance(0.1) ? any_element() : element_);
    case ir::AttrKind::Combiner:
      return ir::attribute(
          pick({ir::ScalarOp::Add, ir::ScalarOp::Multiply, ir::ScalarOp::Maximum,
                ir::ScalarOp::Minimum, ir::ScalarOp::And, ir::ScalarOp::Or, ir::ScalarOp::Xor}));
    case ir::AttrKind::Direction:
      return static_cast<int64_t>(ir::ScalarOp::Eq) + upto(5);
    case ir::AttrKind::Amounts:
      return lists_.emplace_back(amounts(op, operands, earlier));
    case ir::AttrKind::Map: {
      const ir::Affines index = ir::join({0}, ir::dims(std::ssize(std::get<Ints>(earlier[0]))));
      ir::Affines map;
      for (const ir::Affine& size : operands[0].shape) {
        map.push_back(mod(index[upto(std::ssize(index) - 1)] + upto(1), max(size, 1)));
      }
      return map;
    }
    default:
      return upto(std::max(rank - 1, 0));
  }
}

Operation RandomChooser::function(std::span<const SymbolicType> operands) {
  using enum ir::ScalarOp;
  if (operands.size() == 3) {
    return {operands[0].element == I1 ? &ir::elementwise(Select) : &ir::kClamp};
  }
  if (chance(0.2)) {
    return operands.size() == 1 ? Operation{&ir::kConvert, {ir::attribute(any_element())}}
                                : Operation{&ir::kCompare, {ir::attribute(Lt)}};
  }
  return {&ir::elementwise(operands.size() == 1 ? pick({Exponential, Negate, Not})
                                                : pick({Subtract, Divide, Add, Maximum}))};
}

bool RandomChooser::decide(const ir::Expr&) { bug("a random instance has no symbols"); }

ElementType RandomChooser::any_element() {
  return ir::kElementTypes[upto(std::ssize(ir::kElementTypes) - 1)];
}

ir::Affines RandomChooser::sizes(int rank) {
  ir::Affines shape;
  while (std::ssize(shape) < rank) shape.push_back(strays() ? upto(5) : size_);
  if (long_axis_ > 0 && rank > 0) shape[upto(rank - 1)] = long_axis_;
  return shape;
}

void RandomChooser::shuffle(Ints& list) {
  for (size_t k = 1; k < list.size(); ++k) std::swap(list[k], list[upto(k)]);
}

Ints RandomChooser::some_axes(int64_t rank, int64_t count) {
  Ints axes = ir::range(0, std::max<int64_t>(rank, 0));
  shuffle(axes);
  axes.resize(std::min<size_t>(axes.size(), count));
  return axes;
}

Ints RandomChooser::axes(const ir::OpDef& op, int rank, std::span<const Attribute> earlier) {
  if (&op == &ir::kBroadcastInDim) {
    const Ints& shape = std::get<Ints>(earlier[0]);
    return dims_.size() == rank && shape == lists_.back() ? std::exchange(dims_, {})
                                                          : some_axes(std::ssize(shape), rank);
  }
  if (&op == &ir::kUnpack) {
    const int64_t tiled = upto(rank / 2);
    return some_axes(rank - tiled, tiled);
  }
  Ints axes = some_axes(rank, upto(rank));
  if (&op != &ir::kPack) std::ranges::sort(axes);
  return axes;
}

void RandomChooser::choose_labels(int64_t rank_a, int64_t rank_b) {
  const int64_t shared = upto(std::min(rank_a, rank_b)),
                summed = chance(0.5) ? shared : upto(shared);
  Ints results = some_axes(rank_a + rank_b - shared - summed);
  if (chance(0.5)) std::ranges::sort(results);
  const Ints sums = ir::range(-summed, 0);
  labels_[0] = ir::join(Ints(results.begin(), results.begin() + (rank_a - summed)), sums);
  labels_[1] = ir::join(sums, Ints(results.end() - (rank_b - summed), results.end()));
  if (chance(0.7)) {
    for (Ints& labels : labels_) shuffle(labels);
  }
  std::vector<Attribute> attrs{labels_[0], labels_[1]};
  ir::kDot.canonicalize(attrs);
  for (const int k : {0, 1}) labels_[k] = std::get<Ints>(attrs[k]);
}

Ints RandomChooser::shape_attribute(const ir::OpDef& op, const Ints& from,
                                    std::span<const Attribute> earlier) {
  if (&op == &ir::kReshape) {
    if (from.size() >= 2 && chance(0.5)) {
      Ints merged = from;
      const int64_t k = upto(std::ssize(from) - 2);
      merged[k + 1] *= merged[k];
      merged.erase(merged.begin() + k);
      return merged;
    }
    Ints shape = ir::pick(from, some_axes(std::ssize(from)));
    return chance(0.3) ? Ints{ir::product(from)} : chance(0.5) ? ir::join({1}, shape) : shape;
  }
  if (&op == &ir::kUnpack) {
    const Ints &pos = std::get<Ints>(earlier[0]), &tiles = std::get<Ints>(earlier[1]);
    Ints shape = ir::pick(from, ir::inverse(std::get<Ints>(earlier[2])));
    for (size_t k = 0; k < pos.size(); ++k) {
      shape[pos[k]] = shape[pos[k]] * tiles[k] - upto(std::min<int64_t>(tiles[k] - 1, 1));
    }
    return shape;
  }
  Ints shape = ir::to_ints(sizes(std::max<int>(chance(0.5) ? rank_ : upto(4), std::ssize(from))));
  dims_ = some_axes(std::ssize(shape), std::ssize(from));
  for (size_t k = 0; k < from.size(); ++k) shape[dims_[k]] = from[k];
  return shape;
}

Ints RandomChooser::amounts(const ir::OpDef& op, std::span<const SymbolicType> operands,
                            std::span<const Attribute> earlier) {
  const std::string_view name = op.declared ? "" : op.attrs[earlier.size()].name;
  const Ints from = operands.empty() ? Ints{} : ir::to_ints(operands[0].shape);
  if (name == "shape") return shape_attribute(op, from, earlier);
  Ints list(op.amount_count(operands, earlier).value_or(std::ssize(from)));
  if (!lists_.empty() && chance(0.1)) {
    const Ints& old = lists_[upto(std::ssize(lists_) - 1)];
    if (old.size() == list.size()) return old;
  }
  for (size_t k = 0; k < list.size(); ++k) {
    const bool is_plain = !chance(ornament_);
    if (name == "limit") {
      const int64_t start = std::get<Ints>(earlier[0]).at(k);
      list[k] = is_plain ? from[k] : start + upto(from[k] - start);
    } else if (name == "start" || name == "sizes") {
      list[k] = is_plain ? (name == "sizes") * from[k] : upto(from[k]);
    } else if (name == "tiles") {
      list[k] = &op == &ir::kUnpack ? from[from.size() - list.size() + k] : 1 + upto(3);
    } else if (name == "low" || name == "high" || name == "interior") {
      list[k] = is_plain ? 0 : pick({1, 1, 2, -1});
    } else {
      list[k] = is_plain ? 1 : 1 + upto(2);
    }
  }
  return list;
}

}  // namespace isoform::rules
