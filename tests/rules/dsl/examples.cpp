#include "tests/rules/dsl/examples.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <utility>

#include "ir/builder.h"
#include "ir/limits.h"
#include "rules/dsl/instance.h"
#include "rules/dsl/primitives.h"
#include "support/error.h"

namespace isoform::rules {
namespace {

using enum ElementType;
using ir::Attribute;
using ir::Expr;
using ir::Ints;
using ir::Scalar;
using ir::SymbolicType;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// What a tensor variable becomes in a program.
struct Origin {
  enum class Kind : uint8_t { Argument, Bounded, Weight } kind = Kind::Argument;
  int64_t low = 0, high = 3;  ///< Of the elements, unless it is a plain argument.
};

/// Answers at random. Guards mostly ask that things be equal, zero or one, so each try has a usual
/// rank, size and type, strays from them only now and then, and likes to repeat an earlier list.
class RandomChooser : public Chooser {
 public:
  /// Uses up `numbers` first, and appends to them what else it draws.
  RandomChooser(const Rule& rule, std::vector<uint32_t>& numbers, std::mt19937& random)
      : numbers_(numbers), random_(random) {
    if (std::ranges::count(rule.nodes, &ir::kConvolution, &RuleNode::op) != 0) {
      rank_ = pick({3, 3, 4});
    }
    if (rule.numerics == Numerics::Relaxed && chance(0.7)) element_ = F32;
  }

  int count() override { return pick({0, 1, 1, 2, 2, 3}); }

  SymbolicType tensor(const Place& place) override {
    const bool is_index = place.position > (place.op == &ir::kDynamicUpdateSlice ? 1 : 0) &&
                          (place.op == &ir::kGather || place.op == &ir::kDynamicSlice ||
                           place.op == &ir::kDynamicUpdateSlice);
    if (is_index) return {I32, sizes(place.op == &ir::kGather ? upto(2) : 0)};
    const bool is_select = place.op != nullptr && place.op->scalar == ir::ScalarOp::Select;
    const ElementType element = is_select && place.position == 0 ? I1
                                : strays()                       ? any_element()
                                                                 : element_;
    const bool copies_shape = place.is_elementwise || chance(0.2);
    if (copies_shape && !place.earlier.empty()) return {element, place.earlier[0].shape};
    return {element, sizes(varies_ranks_ && chance(0.5) ? upto(4) : rank_)};
  }

  Attribute attribute(const ir::OpDef& op, std::span<const SymbolicType> operands,
                      std::span<const Attribute> earlier) override {
    const ir::AttrSpec& spec = op.attrs[earlier.size()];
    const int rank = operands.empty() ? rank_ : operands[0].rank();
    switch (spec.kind) {
      case ir::AttrKind::Permutation:
        return some_axes(&op == &ir::kUnpack ? rank - std::ssize(std::get<Ints>(earlier[0]))
                                             : rank);
      case ir::AttrKind::Axes:
        return axes(op, rank, earlier);
      case ir::AttrKind::Labels:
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
      default:
        return upto(std::max(rank - 1, 0));
    }
  }

  Operation function(std::span<const SymbolicType> operands) override {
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

  Expr scalar(ElementType element) override {
    return Expr::constant(Scalar::of_float(
        element, pick({0., 0., -0., 1., -1., 2., 3., 4., -2., 0.5, kInfinity, -kInfinity})));
  }

  Expr fact(Fact fact, TermId variable, ElementType element) override {
    const auto [entry, is_new] = origins_.try_emplace(variable);
    Origin& origin = entry->second;
    if (is_new) {
      origin.kind = pick({Origin::Kind::Argument, Origin::Kind::Bounded, Origin::Kind::Weight});
      if (fact == Fact::IsWeight && chance(0.5)) origin.kind = Origin::Kind::Weight;
      origin.low = element == I1 ? 0 : pick({0, 1, 4});
      origin.high = element == I1 ? 1 : origin.low + 2;
    }
    const bool is_free = origin.kind == Origin::Kind::Argument;
    switch (fact) {
      case Fact::Lower:
        return Expr::constant(is_free ? Scalar::lowest(element)
                                      : Scalar::of_int(element, origin.low));
      case Fact::Upper:
        return Expr::constant(is_free ? Scalar::highest(element)
                                      : Scalar::of_int(element, origin.high));
      case Fact::MayBeNan:
        return truth(is_free && ir::is_float(element));
      default:
        return truth(fact == Fact::IsWeight && origin.kind == Origin::Kind::Weight);
    }
  }

  ir::Affine lanes(ElementType) override { return 1; }
  bool decide(const Expr&) override { bug("an example has no symbols"); }

  Origin origin(TermId variable) const {
    return origins_.contains(variable) ? origins_.at(variable) : Origin{};
  }

 private:
  bool chance(double p) { return upto(99) < p * 100; }
  bool strays() { return chance(straying_); }
  int64_t upto(int64_t most) {
    if (drawn_ == numbers_.size()) numbers_.push_back(random_());
    return numbers_[drawn_++] % (std::max<int64_t>(most, 0) + 1);
  }
  void shuffle(Ints& list) {
    for (size_t k = 1; k < list.size(); ++k) std::swap(list[k], list[upto(k)]);
  }
  template <class T>
  T pick(std::initializer_list<T> options) {
    return options.begin()[upto(std::ssize(options) - 1)];
  }

  ElementType any_element() { return ir::kElementTypes[upto(std::ssize(ir::kElementTypes) - 1)]; }
  int64_t any_size() { return strays() ? upto(5) : size_; }

  ir::Affines sizes(int rank) {
    ir::Affines shape;
    while (std::ssize(shape) < rank) shape.push_back(any_size());
    return shape;
  }

  /// `count` distinct axes below `rank`, in any order.
  Ints some_axes(int64_t rank, int64_t count = ir::kMaxRank) {
    Ints axes = ir::range(0, std::max<int64_t>(rank, 0));
    shuffle(axes);
    axes.resize(std::min<size_t>(axes.size(), count));
    return axes;
  }

  Ints axes(const ir::OpDef& op, int rank, std::span<const Attribute> earlier) {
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

  void choose_labels(int64_t rank_a, int64_t rank_b) {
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

  Ints shape_attribute(const ir::OpDef& op, const Ints& from, std::span<const Attribute> earlier) {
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

  Ints amounts(const ir::OpDef& op, std::span<const SymbolicType> operands,
               std::span<const Attribute> earlier) {
    const std::string_view name = op.attrs[earlier.size()].name;
    const Ints from = operands.empty() ? Ints{} : ir::to_ints(operands[0].shape);
    if (name == "shape") return shape_attribute(op, from, earlier);
    Ints list(*amount_count(op, operands, earlier));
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

  std::vector<uint32_t>& numbers_;
  size_t drawn_ = 0;
  std::mt19937& random_;
  int rank_ = pick({0, 1, 1, 2, 2, 2, 3, 3, 4});
  const int64_t size_ = pick({1, 2, 2, 2, 3, 3});
  ElementType element_ = chance(0.5) ? F32 : any_element();
  const double straying_ = pick({0.0, 0.1, 0.3});
  const double ornament_ = pick({0.1, 0.3, 0.6});
  const bool varies_ranks_ = chance(0.5);
  std::vector<Ints> lists_;
  Ints labels_[2];
  Ints dims_;  ///< Those that the last shape of a broadcast was made for.
  std::map<TermId, Origin> origins_;
};

class ListedChooser : public RandomChooser {
 public:
  ListedChooser(RandomChooser others, std::span<const ir::Type> types)
      : RandomChooser(std::move(others)), types_(types) {}

  SymbolicType tensor(const Place&) override {
    expect(next_ < types_.size(), "a variable has no type");
    return ir::symbolic(types_[next_++]);
  }

 private:
  std::span<const ir::Type> types_;
  size_t next_ = 0;
};

/// Small whole numbers, whose sums and products are exact, with both ends of the range present.
ir::Tensor whole_numbers(const ir::Type& type, int64_t low, int64_t high, std::mt19937& random) {
  ir::Tensor tensor(type);
  for (int64_t i = 0; i < type.count(); ++i) {
    tensor.set(i, Scalar::of_int(type.element, i == 0   ? low
                                               : i == 1 ? high
                                                        : low + static_cast<int64_t>(
                                                                    random() % (high - low + 1))));
  }
  return tensor;
}

ir::Tensor argument_value(const ir::Type& type, bool with_specials, std::mt19937& random) {
  ir::Tensor tensor(type);
  const double specials[] = {-0.0, kInfinity, -kInfinity, std::nan("")};
  for (int64_t i = 0; i < type.count(); ++i) {
    const bool is_special = with_specials && random() % 8 == 0;
    tensor.set(i, is_special
                      ? Scalar::of_float(type.element, specials[random() % 4])
                      : Scalar::of_int(type.element, static_cast<int64_t>(random() % 9) - 4));
  }
  return tensor;
}

template <class OriginOf>
Example build_example(const Instance& instance, OriginOf origin_of, std::mt19937& random) {
  Example example;
  ir::Builder builder;
  ir::Values values;
  const bool with_specials = random() % 2 == 0;
  const auto argument = [&](const ir::Type& type) {
    example.arguments.push_back(argument_value(type, with_specials, random));
    return builder.argument(type);
  };
  for (const Instance::Term& term : instance.terms) {
    const ir::Type type{term.type.element, ir::to_ints(term.type.shape)};
    const Origin origin = origin_of(static_cast<TermId>(values.size()));
    if (term.kind == Instance::Term::Kind::Op) {
      ir::Values operands;
      for (const TermId operand : term.operands) operands.push_back(values[operand]);
      values.push_back(builder.add(*term.op, operands, term.attrs));
    } else if (term.kind == Instance::Term::Kind::Splat) {
      values.push_back(builder.splat(term.value->value, type.shape));
    } else if (origin.kind == Origin::Kind::Weight) {
      values.push_back(builder.constant(whole_numbers(type, origin.low, origin.high, random)));
    } else if (origin.kind == Origin::Kind::Bounded) {
      const ir::Value x = argument(type.with(I32));
      values.push_back(builder.convert(
          builder.clamp(builder.splat_like(x, origin.low), x, builder.splat_like(x, origin.high)),
          type.element));
    } else {
      values.push_back(argument(type));
    }
  }
  const auto program = [&](const std::vector<TermId>& roots) {
    return builder.finish(ir::pick(values, Ints(roots.begin(), roots.end())));
  };
  example.left = program(instance.left);
  if (instance.right_error.empty()) example.right = program(instance.right);
  return example;
}

}  // namespace

std::optional<Example> Examples::next(int tries) {
  while (tries-- > 0) {
    std::vector<uint32_t> numbers = last_numbers_;
    const uint32_t rarity = 1U << random_() % 5;
    for (uint32_t& number : numbers) {
      if (random_() % rarity == 0) number = random_();
    }
    RandomChooser chooser(rule_, numbers, random_);
    const std::optional<Instance> instance = instantiate(rule_, chooser);
    if (!instance) continue;
    last_numbers_ = numbers;
    return build_example(*instance, [&](TermId term) { return chooser.origin(term); }, random_);
  }
  return std::nullopt;
}

ir::Program program_of(const std::string& expression, const std::vector<ir::Type>& types) {
  const std::vector<Rule> rules =
      parse_rules({"expression", "rule example strict: " + expression + " => left"});
  std::mt19937 random;
  std::vector<uint32_t> numbers;
  ListedChooser chooser({rules[0], numbers, random}, types);
  const std::optional<Instance> instance = instantiate(rules[0], chooser);
  if (!instance) fail("{} is not valid at these types", expression);
  const auto origin_of = [&](TermId term) {
    return Origin{instance->terms[term].name.starts_with('w') ? Origin::Kind::Weight
                                                              : Origin::Kind::Argument};
  };
  return build_example(*instance, origin_of, random).left;
}

}  // namespace isoform::rules
