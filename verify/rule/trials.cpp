#include "verify/rule/trials.h"

#include <algorithm>
#include <map>

#include "rules/dsl/primitives.h"
#include "rules/dsl/random_chooser.h"
#include "support/error.h"
#include "support/task.h"
#include "verify/counterexample.h"
#include "verify/programs/runs.h"
#include "verify/programs/tester.h"
#include "verify/scalar/lemma.h"

namespace isoform::verify {
namespace {

class AwkwardChooser : public rules::RandomChooser {
 public:
  AwkwardChooser(const rules::Rule& rule, rules::Dice& dice, int64_t long_axis)
      : RandomChooser(rule, dice), rule_(rule) {
    stretch(long_axis);
  }

  ir::Expr scalar(ElementType element) override { return ir::Expr::constant(constant(element)); }

  ir::Expr fact(const rules::Question& question, const rules::Instance& so_far) override {
    const auto range = [&] {
      return chosen_range(question.term, so_far.terms[question.term].type.element);
    };
    if (question.fact == rules::Fact::Lower) return ir::Expr::constant(range().low);
    if (question.fact == rules::Fact::Upper) return ir::Expr::constant(range().high);
    if (question.fact == rules::Fact::MayBeNan) return rules::truth(range().may_be_nan);
    return rules::truth(steering_.try_emplace(question, chance(0.5)).first->second);
  }

  ir::ValueRange range_of(rules::TermId variable, ElementType element) const {
    return ranges_.contains(variable) ? ranges_.at(variable) : ir::ValueRange::any(element);
  }

 private:
  ir::Scalar constant(ElementType element) {
    const rules::RuleNode& node = rule_.nodes[upto(std::ssize(rule_.nodes) - 1)];
    const bool is_number = node.sort == rules::Sort::Integer || node.sort == rules::Sort::Decimal;
    if (node.kind == rules::RuleNode::Kind::Literal && is_number) {
      return ir::Scalar::of_float(element, node.decimal + node.integer + pick({0, 0, 1, -1}));
    }
    if (chance(0.5)) {
      return ir::Scalar::of_float(element, pick({0.1, 1e-3, 1.001, 2.0, 3.0, 4.0, 6.0, 7.0, 8.0,
                                                 10.0, 41.0, 49.0, 100.0, 255.0, 256.0, -3.0}));
    }
    const std::vector<ir::Scalar> edges = edge_values(element, rule_.numerics == Numerics::Relaxed);
    return edges[upto(std::ssize(edges) - 1)];
  }

  const ir::ValueRange& chosen_range(rules::TermId variable, ElementType element) {
    const auto [entry, is_new] = ranges_.try_emplace(variable, ir::ValueRange::any(element));
    ir::ValueRange& range = entry->second;
    if (!is_new || element == ElementType::I1) return range;
    if (chance(0.7)) range.low = ir::Scalar::of_float(element, pick({0, 0, 1, 4, -100}));
    if (chance(0.7)) range.high = ir::Scalar::of_float(element, pick({4, 7, 100, 1000}));
    range.may_be_nan &= chance(0.3);
    return range;
  }

  const rules::Rule& rule_;
  std::map<rules::TermId, ir::ValueRange> ranges_;
  std::map<rules::Question, bool> steering_;
};

class RuleTrials {
 public:
  explicit RuleTrials(const rules::Rule& rule) : rule_(rule) {}

  Trials run() {
    // Past where bf16 and bytes, f16, and 16-bit integers stop counting.
    for (const int64_t long_axis : {0, 300, 2'100, 66'000}) {
      work_ = 0;
      for (int tries = 0; tries < kMostTries && work_ < kWork && !result_.counterexample; ++tries) {
        stop_if_interrupted();
        dice_.shake();
        try {
          try_one(long_axis);
        } catch (const Error&) {
          continue;  // It is past a limit on sizes.
        }
      }
    }
    return result_;
  }

 private:
  static constexpr int kMostTries = 10'000;
  static constexpr int64_t kWork = 60'000'000, kWorkOfAPlace = 100'000;

  void try_one(int64_t long_axis) {
    AwkwardChooser chooser(rule_, dice_, long_axis);
    const std::optional<rules::Instance> instance = rules::instantiate(rule_, chooser);
    if (!instance || !instance->right_error.empty()) return;
    ir::Builder b;
    std::vector<ir::ValueRange> assumed;
    std::map<std::string_view, int> uses;
    const ir::Values values = build_terms(*instance, b, [&](rules::TermId id) {
      const rules::Instance::Term& term = instance->terms[id];
      assumed.push_back(chooser.range_of(id, term.type.element));
      return b.argument({term.type.element, ir::to_ints(term.type.shape)},
                        std::string(term.name) + std::string(uses[term.name]++, '\''));
    });
    const ir::Program left = b.finish(ir::pick(values, instance->left)),
                      right = b.finish(ir::pick(values, instance->right));
    const int64_t work = work_of(left) + work_of(right);
    if (work > kWork / 8) return;
    dice_.keep();
    if (left.result_types() != right.result_types()) {
      result_.counterexample = sides_text(left, right, 0) + "the two sides have different types";
      return;
    }
    Tester tester(left, right, kWorkOfAPlace, std::move(assumed));
    std::optional<Difference> found = tester.on_plain_data(rule_.numerics);
    // What a relaxed rule may do to an infinity is for the prover to say.
    if (!found && rule_.numerics == Numerics::Strict)
      found = tester.on_special_data(rule_.numerics);
    result_.count += tester.trials();
    work_ += work * tester.trials();
    if (found) result_.counterexample = describe(left, right, *found);
  }

  static std::string sides_text(const ir::Program& left, const ir::Program& right, size_t root) {
    return fmt::format("left:  {}\nright: {}\n", spell(left, left.results()[root]),
                       spell(right, right.results()[root]));
  }

  static std::string describe(const ir::Program& left, const ir::Program& right,
                              const Difference& at) {
    std::string text;
    for (size_t k = 0; k < at.arguments.size(); ++k) {
      text += fmt::format("{} = {}\n", left.argument_names()[k], tensor_text(at.arguments[k]));
    }
    return fmt::format("{}{}at {} the left side is {} and the right side is {}", text,
                       sides_text(left, right, at.result), ir::str(at.index), at.first.str(),
                       at.second.str());
  }

  const rules::Rule& rule_;
  rules::Dice dice_;
  int64_t work_ = 0;
  Trials result_;
};

}  // namespace

Trials try_at_random(const rules::Rule& rule) { return RuleTrials(rule).run(); }

}  // namespace isoform::verify
