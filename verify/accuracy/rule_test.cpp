#include "verify/accuracy/rule_test.h"

#include <algorithm>
#include <map>

#include "ir/builder.h"
#include "ir/interpreter.h"
#include "rules/dsl/facts.h"
#include "rules/dsl/primitives.h"
#include "rules/dsl/random_chooser.h"
#include "rules/graph/ranges.h"
#include "rules/premises/measures.h"
#include "support/error.h"
#include "support/text.h"
#include "verify/accuracy/error.h"
#include "verify/accuracy/hard_data.h"
#include "verify/counterexample.h"

namespace isoform::verify {
namespace {

using rules::Fact;
using rules::Instance;
using rules::TermId;

/// Trials go on until their terms hold this many elements, each counted with a fixed part.
constexpr int64_t kWork = 1'000'000, kWorkOfATrial = 250;
constexpr uint32_t kMostTries = 60'000;
constexpr int kRecipesForOnePlace = 16;
/// A few elements, or one order of a sum, can be accurate by luck, so a loss must show in this many
/// draws together.
constexpr int kConfirmingDraws = 12;
constexpr int64_t kLargestTerm = 1024;

bool never_meet(const ir::Tensor& a, const ir::Tensor& b) {
  return a.type() == b.type() &&
         std::ranges::all_of(ir::range(0, a.type().count()), [&](int64_t k) {
           return a.at(k).to_float() == 0 || b.at(k).to_float() == 0;
         });
}

/// Answers guards from the data, which it draws when it is first needed.
class DataChooser : public rules::RandomChooser {
 public:
  DataChooser(const rules::Rule& rule, rules::Dice& dice, HardData data)
      : RandomChooser(rule, dice), data_(std::move(data)) {
    using enum ElementType;
    const ElementType element = pick({F32, F32, F32, F32, BF16, F16});
    prefer(element, pick({2, 2, 3, 3, 3, 3, 4, 4, 5, 8, 24, 600}));
  }

  bool is_whole() const { return data_.is_whole(); }

  const ir::Tensor& value(const Instance& instance, TermId id) {
    const Instance::Term& term = instance.terms[id];
    const ir::Type type{term.type.element, ir::to_ints(term.type.shape)};
    if (term.kind == Instance::Term::Kind::Op || type.count() > kLargestTerm) fail("no data");
    if (!values_.contains(id)) {
      values_[id] = term.value ? ir::Tensor(term.value->value) : data_.draw(type);
    }
    return values_[id];
  }

  ir::Expr scalar(ElementType element) override {
    return ir::Expr::constant(data_.constant(element));
  }

  ir::Expr fact(const rules::Question& question, const Instance& so_far) override {
    const auto of = [&](TermId term) -> const ir::Tensor& { return value(so_far, term); };
    const auto range = [&] { return rules::range_of(of(question.term)); };
    switch (question.fact) {
      case Fact::Lower:
        return ir::Expr::constant(range().low);
      case Fact::Upper:
        return ir::Expr::constant(range().high);
      case Fact::MayBeNan:
        return rules::truth(range().may_be_nan);
      case Fact::IsRounded:
        return rules::truth(rules::is_rounded(of(question.term)));
      case Fact::IsNearOne:
      case Fact::IsSoftmaxSum:
        return rules::truth(rules::is_near_one(of(question.term)));
      case Fact::IsPowerOfTwo:
        return rules::truth(rules::is_power_of_two(of(question.term)));
      case Fact::HasAllTaps:
        return rules::truth(rules::has_all_taps(of(question.term)));
      case Fact::AreComparable:
        return rules::truth(rules::are_comparable(of(question.term), of(question.other)));
      case Fact::AreDistinct:
        return rules::truth(true);
      case Fact::AreDisjoint:
        return rules::truth(never_meet(of(question.term), of(question.other)));
      default:  // It says nothing of the elements.
        return rules::truth(steering_.try_emplace(question, chance(0.5)).first->second);
    }
  }

 private:
  HardData data_;
  std::map<TermId, ir::Tensor> values_;
  std::map<rules::Question, bool> steering_;
};

/// One place where the rule applies, with data. Empty if it holds no float, and so is exact.
struct Trial {
  /// Its results are the left sides, the right sides, and then whether each of those meets the
  /// premises.
  ir::Program program;
  std::vector<ir::Tensor> arguments, results, truths;
  size_t roots = 0;
  bool is_whole = false;

  size_t side(bool is_right, size_t root) const { return (is_right ? roots : 0) + root; }
  bool meets_premises(size_t side) const { return results[2 * roots + side].at(0).bits != 0; }
};

/// The terms that `roots` are made of.
std::vector<bool> parts_of(const Instance& instance, const std::vector<TermId>& roots) {
  std::vector<bool> is_part(instance.terms.size());
  for (const TermId root : roots) is_part[root] = true;
  for (size_t id = is_part.size(); id-- > 0;) {
    if (!is_part[id]) continue;
    for (const TermId operand : instance.terms[id].operands) is_part[operand] = true;
  }
  return is_part;
}

std::optional<Trial> make_trial(const rules::Rule& rule, rules::Dice& dice, uint32_t recipe,
                                uint32_t noise) {
  dice.rewind();
  DataChooser chooser(rule, dice, {recipe, noise});
  const std::optional<Instance> instance = rules::instantiate(rule, chooser);
  const auto is_unfit = [](const Instance::Term& term) {
    return term.type.element == ElementType::F64 ||
           ir::product(ir::to_ints(term.type.shape)) > kLargestTerm;
  };
  if (!instance || !instance->right_error.empty() ||
      std::ranges::any_of(instance->terms, is_unfit)) {
    return std::nullopt;
  }

  const auto rounds = [](const Instance::Term& term) { return ir::is_float(term.type.element); };
  if (std::ranges::none_of(instance->terms, rounds)) return Trial{};

  Trial trial{.roots = instance->left.size(), .is_whole = chooser.is_whole()};
  ir::Builder b;
  const ir::Values values = build_terms(*instance, b, [&](TermId id) {
    trial.arguments.push_back(chooser.value(*instance, id));
    return b.argument(trial.arguments.back().type(), std::string(instance->terms[id].name));
  });
  trial.truths = true_results(b.finish(ir::pick(values, instance->left)), trial.arguments);

  ir::Values results = ir::pick(values, ir::join(instance->left, instance->right));
  for (size_t side = 0; side < 2 * trial.roots; ++side) {
    const std::vector<bool> is_written =
        parts_of(*instance, side < trial.roots ? instance->right : instance->left);
    const auto is_given = [&](ir::Value v) {
      const auto found = std::ranges::find(values, v);
      return found != values.end() && is_written[found - values.begin()];
    };
    results.push_back(
        instance->needs_stability
            ? rules::check_stability(b, results[side], rules::Magnified::Nothing, is_given)
            : b.scalar({ElementType::I1, 1}));
  }
  trial.program = b.finish(results);
  trial.results = ir::interpret(trial.program, trial.arguments, {.seed = noise});
  return trial;
}

/// Whether the type holds `x`, and not by the luck of its last bits.
bool is_exact_in(ElementType type, double x) {
  const auto holds = [&](double y) { return ir::Scalar::of_float(type, y).to_float() == y; };
  return holds(x) && holds(std::abs(x) + 0.25);
}

/// What one direction of a rule does to one of its roots, over some trials.
class Comparison {
 public:
  Comparison(bool is_forwards, size_t root) : is_forwards_(is_forwards), root_(root) {}

  void add(const Trial& trial) {
    const size_t before = trial.side(!is_forwards_, root_), after = trial.side(is_forwards_, root_);
    if (!trial.meets_premises(after)) return;
    const ir::Tensor& truth = trial.truths[root_];
    written_.add(trial.results[before], truth);
    rewritten_.add(trial.results[after], truth);
    const ElementType type = trial.results[after].type().element;
    for (int64_t k = 0; trial.is_whole && k < truth.type().count(); ++k) {
      const double wanted = truth.at(k).to_float();
      if (!is_exact_in(type, wanted)) continue;
      misses_[0] += trial.results[before].at(k).to_float() != wanted;
      misses_[1] += trial.results[after].at(k).to_float() != wanted;
    }
  }

  bool is_alone_inexact() const { return misses_[0] == 0 && misses_[1] > 0; }
  bool loses() const { return rewritten_.is_far_above(written_) || is_alone_inexact(); }

  std::string text(const Trial& trial) const {
    const ir::Program& program = trial.program;
    std::string lines;
    for (int k = 0; k < program.argument_count(); ++k) {
      lines +=
          fmt::format("{} = {}\n", program.argument_names()[k], tensor_text(trial.arguments[k]));
    }
    for (const bool is_right : {false, true}) {
      const size_t side = trial.side(is_right, root_);
      lines += fmt::format("{} {} = {}\n",
                           is_right ? "right:" : "left: ", spell(program, program.results()[side]),
                           tensor_text(trial.results[side]));
    }
    const std::string_view from = is_forwards_ ? "left" : "right",
                           to = is_forwards_ ? "right" : "left";
    if (!rewritten_.is_far_above(written_)) {
      return fmt::format("{}on these whole numbers the {} side is exact where the {} is not", lines,
                         from, to);
    }
    return fmt::format("{}against f64 the {} side is off by {:.2g}, and the {} by {:.2g}", lines,
                       to, rewritten_.relative(), from, written_.relative());
  }

 private:
  bool is_forwards_;
  size_t root_;
  Deviation written_, rewritten_;
  int64_t misses_[2] = {};  ///< Whole results that the two got wrong.
};

class AccuracyTest {
 public:
  explicit AccuracyTest(const rules::Rule& rule) : rule_(rule) {}

  RuleAccuracy run() {
    bool has_example = false;
    int64_t work = 0;
    int recipes_left = 0;
    for (uint32_t recipe = 0; recipe < kMostTries && work < kWork; ++recipe) {
      if (--recipes_left < 0) dice_.shake();
      const std::optional<Trial> trial = make_trial(rule_, dice_, recipe, recipe);
      has_example |= trial.has_value();
      if (!trial || trial->results.empty()) continue;
      dice_.keep();
      if (recipes_left < 0) recipes_left = kRecipesForOnePlace;
      work += kWorkOfATrial;
      for (const ir::Node& node : trial->program.nodes()) work += node.type.count();
      for (size_t root = 0; root < trial->roots; ++root) {
        for (const bool is_forwards : {false, true}) judge(*trial, recipe, is_forwards, root);
      }
    }
    const auto verdict = [&](const Failure& failure) {
      return !has_example           ? Accuracy::Untested
             : failure.text.empty() ? Accuracy::Passed
                                    : Accuracy::Failed;
    };
    const auto& [backward, forward] = failures_;
    return {verdict(forward), verdict(backward), forward.text, backward.text};
  }

 private:
  /// The smallest that was found.
  struct Failure {
    std::string text;
    int64_t elements = std::numeric_limits<int64_t>::max();
  };

  void judge(const Trial& trial, uint32_t recipe, bool is_forwards, size_t root) {
    int64_t elements = 0;
    for (const ir::Tensor& argument : trial.arguments) elements += argument.type().count();
    Failure& failure = failures_[is_forwards];
    Comparison once(is_forwards, root);
    once.add(trial);
    if (!once.loses() || elements >= failure.elements) return;

    Comparison pooled = once;
    for (uint32_t draw = 1; draw <= kConfirmingDraws; ++draw) {
      const std::optional<Trial> again = make_trial(rule_, dice_, recipe, kMostTries + draw);
      if (again && !again->results.empty()) pooled.add(*again);
    }
    if (pooled.loses()) failure = {once.text(trial), elements};
  }

  const rules::Rule& rule_;
  rules::Dice dice_;
  Failure failures_[2];
};

}  // namespace

std::string_view name(Accuracy accuracy) {
  if (accuracy == Accuracy::Passed) return "passed";
  return accuracy == Accuracy::Failed ? "failed" : "untested";
}

RuleAccuracy test_accuracy(const rules::Rule& rule) {
  return rule.numerics == Numerics::Strict ? RuleAccuracy{} : AccuracyTest(rule).run();
}

}  // namespace isoform::verify
