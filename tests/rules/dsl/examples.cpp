#include "tests/rules/dsl/examples.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <utility>

#include "ir/builder.h"
#include "rules/dsl/facts.h"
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
  enum class Kind : uint8_t { Argument, Bounded, Weight, Padded } kind = Kind::Argument;
  int64_t low = 0, high = 3;  ///< Of the elements, unless it is a plain argument.
  bool is_rounded = false;    ///< A weight that is not whole.
};

/// Also chooses constants, and what each variable is.
class ExampleChooser : public RandomChooser {
 public:
  ExampleChooser(const Rule& rule, Dice& dice) : RandomChooser(rule, dice) {
    if (rule.is_storage && chance(0.3)) prefer(I32, 4);  // For runs of terms.
  }

  Expr scalar(ElementType element) override {
    return Expr::constant(Scalar::of_float(
        element, pick({0., 0., -0., 1., -1., 2., 3., 4., -2., 0.5, kInfinity, -kInfinity})));
  }

  Expr fact(const Question& question, const Instance& so_far) override {
    const auto [fact, variable, other, narrow] = question;
    if (fact == Fact::IsLaidOut || fact == Fact::IsQuantized) return truth(false);
    if (fact == Fact::Fits) {
      // The answer to a question stays, whenever it is asked again.
      return truth(fits_.try_emplace({variable, narrow}, chance(0.5)).first->second);
    }
    const ElementType element = so_far.terms[variable].type.element;
    // Whether these hold is left to the matcher, and an example on which they do not is dropped.
    if (!name(fact).empty()) {
      if (fact == Fact::AreDistinct || fact == Fact::AreDisjoint)
        return truth(fact == Fact::AreDistinct);
      for (const TermId term : {variable, other}) {
        origins_[term] = {Origin::Kind::Weight, 1, 3, /*is_rounded=*/fact != Fact::IsPowerOfTwo};
      }
      return truth(chance(0.8));
    }
    if (fact == Fact::IsStructured || fact == Fact::IsInvariant) {
      const auto kind = fact == Fact::IsStructured ? Origin::Kind::Padded : Origin::Kind::Weight;
      return truth(origins_.try_emplace(variable, Origin{kind}).first->second.kind == kind);
    }
    const auto [entry, is_new] = origins_.try_emplace(variable);
    Origin& origin = entry->second;
    if (is_new) {
      origin.kind = pick({Origin::Kind::Argument, Origin::Kind::Bounded, Origin::Kind::Weight});
      if (fact == Fact::IsWeight && chance(0.5)) origin.kind = Origin::Kind::Weight;
      origin.low = element == I1 ? 0 : pick({0, 1, 4});
      origin.high = element == I1 ? 1 : origin.low + 2;
    }
    const bool is_free =
        origin.kind == Origin::Kind::Argument || origin.kind == Origin::Kind::Padded;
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

  Origin origin(TermId variable) const {
    return origins_.contains(variable) ? origins_.at(variable) : Origin{};
  }

 private:
  std::map<TermId, Origin> origins_;
  std::map<std::pair<TermId, ElementType>, bool> fits_;
};

class ListedChooser : public ExampleChooser {
 public:
  ListedChooser(const Rule& rule, Dice& dice, std::span<const ir::Type> types)
      : ExampleChooser(rule, dice), types_(types) {}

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

ir::Tensor rounded_numbers(const ir::Type& type, std::mt19937& random) {
  ir::Tensor tensor(type);
  std::uniform_real_distribution<double> between(1, 3);
  for (int64_t i = 0; i < type.count(); ++i) {
    tensor.set(i, Scalar::of_float(type.element, between(random)));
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
    } else if (term.narrow) {
      values.push_back(builder.convert(argument(type.with(*term.narrow)), type.element));
    } else if (origin.is_rounded) {
      values.push_back(builder.constant(rounded_numbers(type, random)));
    } else if (origin.kind == Origin::Kind::Weight) {
      values.push_back(builder.constant(whole_numbers(type, origin.low, origin.high, random)));
    } else if (origin.kind == Origin::Kind::Bounded) {
      const ir::Value x = argument(type.with(I32));
      values.push_back(builder.convert(
          builder.clamp(builder.splat_like(x, origin.low), x, builder.splat_like(x, origin.high)),
          type.element));
    } else if (origin.kind == Origin::Kind::Padded) {
      const Ints none(type.rank(), 0);
      values.push_back(builder.add(ir::kPad, {argument(type), builder.scalar({type.element, 0})},
                                   {none, none, none}));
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
    dice_.shake();
    ExampleChooser chooser(rule_, dice_);
    const std::optional<Instance> instance = instantiate(rule_, chooser);
    if (!instance) continue;
    dice_.keep();
    return build_example(*instance, [&](TermId term) { return chooser.origin(term); }, random_);
  }
  return std::nullopt;
}

ir::Program program_of(const std::string& expression, const std::vector<ir::Type>& types) {
  const std::vector<Rule> rules =
      parse_rules({"expression", "rule example strict: " + expression + " => left"});
  std::mt19937 random;
  Dice dice;
  ListedChooser chooser(rules[0], dice, types);
  const std::optional<Instance> instance = instantiate(rules[0], chooser);
  if (!instance) fail("{} is not valid at these types", expression);
  const auto origin_of = [&](TermId term) {
    const std::string_view name = instance->terms[term].name;
    return Origin{.kind = name.starts_with('w') ? Origin::Kind::Weight : Origin::Kind::Argument,
                  .is_rounded = name.starts_with("rounded")};
  };
  return build_example(*instance, origin_of, random).left;
}

}  // namespace isoform::rules
