#include "verify/rule/choices.h"

#include <algorithm>

#include "ir/ops/ops.h"
#include "rules/dsl/vocabulary.h"
#include "support/error.h"
#include "verify/scalar/fold.h"

namespace isoform::verify {

using ir::Affine;
using ir::Affines;
using ir::Attribute;
using ir::AttrKind;
using ir::Expr;
using ir::Ints;
using ir::SymbolicType;

namespace {

/// Stands for a function variable of so many operands.
const ir::OpDef& any_function(size_t arity) {
  const auto make = [](size_t count) {
    return ir::OpDef{
        .name = "f",
        .operands = std::vector<ir::OperandSpec>(count, "x"),
        .attrs = {{"number", AttrKind::Number}, {"type", AttrKind::Element}},
        .traits = ir::kElementwise,
        .infer =
            [](const ir::OpView& op) {
              for (int k = 1; k < op.operand_count(); ++k) {
                op.require(op.rank(k) == op.rank(0), "the ranks differ");
                for (int axis = 0; axis < op.rank(0); ++axis) {
                  op.require(ir::equal(op.shape(k)[axis], op.shape(0)[axis]), "the sizes differ");
                }
              }
              const auto result = static_cast<ElementType>(op.number("type"));
              return SymbolicType{result, op.shape(0)};
            },
        .define =
            [](const ir::OpView& op, const Affines& out) {
              std::vector<Expr> args;
              for (int k = 0; k < op.operand_count(); ++k) args.push_back(op.read(k, out));
              return unknown_function(static_cast<int>(op.number("number")),
                                      static_cast<ElementType>(op.number("type")), std::move(args));
            }};
  };
  static const ir::OpDef functions[] = {make(1), make(2), make(3)};
  return functions[arity - 1];
}

class SymbolicChooser : public rules::Chooser {
 public:
  SymbolicChooser(const Family& family, Odometer& odometer) : family_(family), odometer_(odometer) {
    if (family.types == Family::Types::EachOne) family_.type = any_of(ir::kElementTypes);
  }

  Choices& choices() { return choices_; }
  bool has_reached_rank() const { return highest_rank_ == family_.rank; }

  int count() override {
    return choices_.counts.emplace_back(odometer_.pick(std::max(kMostOperands, family_.rank) + 1));
  }

  SymbolicType tensor(const rules::Place& place) override {
    return choices_.tensors.emplace_back(SymbolicType{element_at(place), shape_at(place)});
  }

  Attribute attribute(const ir::OpDef& op, std::span<const SymbolicType> operands,
                      std::span<const Attribute> earlier) override {
    return choices_.attributes.emplace_back(choose_attribute(op, operands, earlier));
  }

  rules::Operation function(std::span<const SymbolicType> operands) override {
    const int64_t number = std::ssize(choices_.function_results);
    const ElementType result = choices_.function_results.emplace_back(element());
    return {&any_function(operands.size()), {number, ir::attribute(result)}};
  }

  Expr scalar(ElementType element) override {
    return choices_.scalars.emplace_back(unknown(element));
  }

  Expr whole_number(ElementType element) override {
    const auto end = [](ir::Scalar value) {
      constexpr double kLargest = rules::kLargestInteger;
      return static_cast<int64_t>(std::clamp(value.to_float(), -kLargest, kLargest));
    };
    const Affine number = symbols(1, end(ir::Scalar::lowest(element)))[0];
    choices_.natural.push_back(ir::at_least(end(ir::Scalar::highest(element)), number));
    return rules::as_scalar(choices_.whole_numbers.emplace_back(number), element);
  }

  Expr fact(const rules::Question& question, const rules::Instance& so_far) override {
    Expr& known = choices_.facts[question];
    const bool is_bound =
        question.fact == rules::Fact::Lower || question.fact == rules::Fact::Upper;
    if (!known)
      known = unknown(is_bound ? so_far.terms[question.term].type.element : ElementType::I1);
    return known;
  }

  Affine lanes(ElementType element) override {
    if (!choices_.lanes.contains(element)) choices_.lanes[element] = symbols(1, 1)[0];
    return choices_.lanes[element];
  }

  Affine panel(ElementType element, const Affine& columns) override {
    const std::pair asked(element, columns);
    const size_t same = std::ranges::find(panels_asked_, asked) - panels_asked_.begin();
    const Affine width = same < panels_asked_.size() ? choices_.panels[same] : symbols(1, 1)[0];
    panels_asked_.push_back(asked);
    return choices_.panels.emplace_back(width);
  }

  bool decide(const Expr&) override { return odometer_.pick(2) == 1; }

 private:
  template <class List>
  auto any_of(const List& options) -> std::ranges::range_value_t<List> {
    return options[odometer_.pick(static_cast<int>(std::size(options)))];
  }

  Expr unknown(ElementType type) { return Expr::read(kFirstScalar + scalar_count_++, type, {}); }

  Affines symbols(int count, std::optional<int64_t> least = {}) {
    Affines list;
    while (std::ssize(list) < count) {
      list.push_back(Affine::symbol(choices_.symbol_count++));
      if (least) choices_.natural.push_back(ir::at_least(list.back(), *least));
    }
    return list;
  }

  int rank(int least = 0) {
    const int chosen = least + odometer_.pick(std::max(family_.rank - least, 0) + 1);
    note_rank(chosen);
    return chosen;
  }

  /// An instance belongs to the lowest family that offers all its choices.
  void note_rank(int64_t rank) {
    highest_rank_ = std::clamp(static_cast<int>(rank), highest_rank_, family_.rank);
  }

  void limit_strands(int64_t count) const {
    if (count > family_.strands) fail("too many axes");
  }

  int64_t axis(int own_rank) {
    const int64_t chosen = odometer_.pick(std::max(own_rank, 1));
    // An iota has no operand whose rank would have counted, and its shape may be spelled out.
    if (chosen > 0) note_rank(chosen + 1);
    return chosen;
  }

  ElementType element() {
    if (family_.types == Family::Types::Any) return any_of(ir::kElementTypes);
    if (family_.types != Family::Types::Patterns) return family_.type;

    using enum ElementType;
    constexpr ElementType kDistinct[] = {F32, I1, I32, F64, I64, F16, I8, U8};
    const int chosen = odometer_.pick(std::min<int>(distinct_types_ + 1, std::size(kDistinct)));
    distinct_types_ = std::max(distinct_types_, chosen + 1);
    return kDistinct[chosen];
  }

  static ir::Role role_at(const rules::Place& place) {
    return place.op == nullptr ? ir::Role::Data : place.op->role(place.position);
  }

  // These leave out only what the op's type rule would refuse.
  ElementType element_at(const rules::Place& place) {
    if (place.element) return *place.element;
    const ir::Role role = role_at(place);
    if (role == ir::Role::Segments) return ElementType::I64;
    if (role == ir::Role::Start || role == ir::Role::Indices) {
      return family_.types <= Family::Types::Patterns ? element() : ElementType::I32;
    }
    if (place.op != nullptr && place.op->scalar == ir::ScalarOp::Select) {
      return place.position == 0 ? ElementType::I1 : element();
    }
    const bool has_one_type = place.op != nullptr && !place.op->declared;
    return has_one_type && !place.earlier.empty() ? place.earlier[0].element : element();
  }

  Affines shape_at(const rules::Place& place) {
    if (role_at(place) == ir::Role::Start) return {};
    if (role_at(place) == ir::Role::Segments) return symbols(1, 0);
    if (place.rank && *place.rank <= family_.rank &&
        (place.earlier.empty() || !place.is_elementwise)) {
      note_rank(*place.rank);
      return symbols(*place.rank, 0);
    }
    if (place.earlier.empty()) return symbols(rank(), 0);
    if (place.is_elementwise) return place.earlier[0].shape;
    const bool has_one_rank = place.op == &ir::kConcatenate || place.op == &ir::kConvolution;
    return symbols(has_one_rank ? place.earlier[0].rank() : rank(), 0);
  }

  /// `count` of the entries, in any order.
  Ints arrangement(Ints entries, size_t count) {
    Ints chosen;
    while (chosen.size() < count && !entries.empty()) {
      const auto next = entries.begin() + odometer_.pick(static_cast<int>(entries.size()));
      chosen.push_back(*next);
      entries.erase(next);
    }
    return chosen;
  }

  Ints subset(Ints entries) {
    Ints chosen;
    for (const int64_t entry : entries) {
      if (odometer_.pick(2) == 1) chosen.push_back(entry);
    }
    return chosen;
  }

  static int length(const Attribute& list) {
    const auto* ints = std::get_if<Ints>(&list);
    return static_cast<int>(ints ? ints->size() : std::get<Affines>(list).size());
  }

  Ints axes(const ir::OpDef& op, int own_rank, std::span<const Attribute> earlier) {
    if (&op == &ir::kBroadcastInDim) return arrangement(ir::range(0, length(earlier[0])), own_rank);
    if (&op == &ir::kPack) return arrangement(ir::range(0, own_rank), odometer_.pick(own_rank + 1));
    if (&op != &ir::kUnpack) return subset(ir::range(0, own_rank));
    const int tiled = odometer_.pick(own_rank / 2 + 1);
    return arrangement(ir::range(0, own_rank - tiled), tiled);
  }

  Ints first_labels(int own_rank) {
    Ints labels, unused = ir::range(0, family_.rank);
    int64_t summed = 0;
    while (std::ssize(labels) < own_rank) {
      const int chosen = odometer_.pick(static_cast<int>(unused.size()) + 1) - 1;
      labels.push_back(chosen < 0 ? --summed : unused[chosen]);
      if (chosen >= 0) unused.erase(unused.begin() + chosen);
      note_rank(labels.back() + 1);
      limit_strands(std::max<int64_t>(std::ranges::max(labels) + 1, 0) - summed);
    }
    return labels;
  }

  /// The summed labels, those that the first operand skips, some that it has, and new ones.
  Ints second_labels(const Ints& first, int own_rank) {
    Ints labels, batch;
    int64_t end = 0;
    for (const int64_t label : first) {
      (label < 0 ? labels : batch).push_back(label);
      end = std::max(end, label + 1);
    }
    labels = ir::join(labels, ir::other_axes(static_cast<int>(end), batch));
    for (const int64_t label : batch) {
      if (std::ssize(labels) < own_rank && odometer_.pick(2) == 1) labels.push_back(label);
    }
    while (std::ssize(labels) < own_rank && end < family_.rank) labels.push_back(end++);
    note_rank(end);
    limit_strands(end + std::ssize(first) - std::ssize(batch));
    return std::ssize(labels) == own_rank ? arrangement(labels, own_rank) : labels;
  }

  Attribute choose_attribute(const ir::OpDef& op, std::span<const SymbolicType> operands,
                             std::span<const Attribute> earlier) {
    using enum ir::ScalarOp;
    const ir::AttrSpec& spec = op.attrs[earlier.size()];
    const int own_rank = operands.empty() || op.declared ? family_.rank : operands[0].rank();
    if (op.declared && rules::sort_of(spec.kind) == rules::Sort::List &&
        spec.kind != AttrKind::Amounts) {
      if (spec.kind == AttrKind::Labels) refuse_variable(op, spec);
      const Ints axes = arrangement(ir::range(0, own_rank), odometer_.pick(own_rank + 1));
      for (const int64_t axis : axes) note_rank(axis + 1);
      return axes;
    }
    if (&op == &ir::kGather) limit_strands(own_rank + operands[1].rank());
    switch (spec.kind) {
      case AttrKind::Axis:
        return axis(own_rank);
      case AttrKind::Axes:
        return axes(op, own_rank, earlier);
      case AttrKind::Permutation: {
        const int count = &op == &ir::kUnpack ? own_rank - length(earlier[0]) : own_rank;
        return arrangement(ir::range(0, std::max(count, 0)), std::max(count, 0));
      }
      case AttrKind::Labels:
        return earlier.empty() ? first_labels(own_rank)
                               : second_labels(std::get<Ints>(earlier[0]), operands[1].rank());
      case AttrKind::Element:
        return ir::attribute(element());
      case AttrKind::Combiner:
        return ir::attribute(any_of(std::array{Add, Maximum, Minimum, Multiply, And, Or, Xor}));
      case AttrKind::Direction:
        return ir::attribute(any_of(std::array{Eq, Ne, Lt, Le, Gt, Ge}));
      case AttrKind::Amounts: {
        const std::optional<int> count = op.amount_count(operands, earlier);
        Affines amounts =
            symbols(count ? *count : rank(&op == &ir::kBroadcastInDim ? own_rank : 0));
        return amounts.empty() ? Attribute(Ints{}) : std::move(amounts);
      }
      default:
        refuse_variable(op, spec);
    }
  }

  [[noreturn]] static void refuse_variable(const ir::OpDef& op, const ir::AttrSpec& spec) {
    throw rules::NeedsNumber(
        fmt::format("the '{}' of {} cannot be a variable in a proof", spec.name, op.name));
  }

  Family family_;
  std::vector<std::pair<ElementType, Affine>> panels_asked_;
  Odometer& odometer_;
  Choices choices_;
  int highest_rank_ = 0;
  int distinct_types_ = 0;
  int scalar_count_ = 0;
};

}  // namespace

int Odometer::pick(int count) {
  if (next_ == digits_.size()) {
    constexpr int kWeakBits = 4;  // The low bits of a linear congruential generator.
    const int first = random_ ? static_cast<int>(((*random_)() >> kWeakBits) % count) : 0;
    digits_.push_back({first, count});
  }
  return digits_[next_++].value;
}

bool Odometer::advance() {
  next_ = 0;
  while (!digits_.empty() && ++digits_.back().value == digits_.back().count) digits_.pop_back();
  return !digits_.empty();
}

double Odometer::weight() const {
  double paths = 1;
  for (const Digit& digit : digits_) paths *= digit.count;
  return paths;
}

std::optional<SymbolicInstance> choose_instance(const rules::Rule& rule, const Family& family,
                                                Odometer& odometer, const rules::Review& review) {
  const auto chooser = std::make_shared<SymbolicChooser>(family, odometer);
  std::optional<rules::Instance> instance = rules::instantiate(rule, *chooser, review);
  if (!instance || !chooser->has_reached_rank()) return {};
  return SymbolicInstance{std::move(*instance), chooser->choices(), chooser};
}

bool is_affordable(const rules::Rule& rule, const Family& family, double budget,
                   int cost_of_proof) {
  constexpr int kFewPaths = 8, kPaths = 96, kWideMargin = 10;
  std::minstd_rand random;
  double total = 0, heaviest = 0;
  for (int paths = 1; paths <= kPaths && total <= budget * kPaths; ++paths) {
    Odometer path(&random);
    const bool is_instance = choose_instance(rule, family, path).has_value();
    total += path.weight() * (is_instance ? cost_of_proof : 1);
    heaviest = std::max(heaviest, path.weight());
    if (paths == kFewPaths && heaviest * cost_of_proof * kWideMargin < budget) return true;
  }
  return total <= budget * kPaths;
}

}  // namespace isoform::verify
