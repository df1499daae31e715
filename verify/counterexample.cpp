#include "verify/counterexample.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "ir/interpreter.h"
#include "ir/ops/ops.h"
#include "support/error.h"
#include "support/text.h"
#include "verify/index/solver.h"
#include "verify/programs/test_data.h"
#include "verify/scalar/lemma.h"

namespace isoform::verify {

using ir::Expr;
using ir::Ints;
using ir::Scalar;
using ir::Tensor;

namespace {

constexpr int64_t kMostShown = 48;

Ints position(int64_t flat, const Ints& shape) {
  return ir::to_ints(ir::delinearize(flat, ir::to_affines(shape)));
}

std::string nested_text(const Tensor& tensor, size_t axis, int64_t& next) {
  const Ints& shape = tensor.type().shape;
  if (axis == shape.size()) return tensor.at(next++).str();
  std::string text = "[";
  for (int64_t k = 0; k < shape[axis]; ++k) {
    if (k > 0) text += ", ";
    if (next >= kMostShown || k >= kMostShown) return text + "...]";
    text += nested_text(tensor, axis + 1, next);
  }
  return text + "]";
}

class Search {
 public:
  Search(const ir::Program& claim, const std::vector<ir::ValueRange>& assumed, Numerics numerics)
      : claim_(claim), assumed_(assumed), numerics_(numerics), sides_(inlined_results(claim)) {
    bool divides = false;
    for (const Expr& side : sides_) {
      // The order of a float sum is free in both modes, so its terms must add up exactly.
      ir::for_each(side, [&](const Expr& e) {
        divides |= e->kind == Expr::Kind::Apply && e->op == ir::ScalarOp::Divide;
        has_float_sum_ |= e->kind == Expr::Kind::Reduce && ir::is_float(e->type) &&
                          (e->op == ir::ScalarOp::Add || e->op == ir::ScalarOp::Multiply);
      });
    }
    is_tame_ = has_float_sum_ || (numerics == Numerics::Relaxed && !divides &&
                                  std::ranges::none_of(sides_, must_keep_range));
    for (const ir::Node& node : claim.nodes()) elements_ += node.type.count();
  }

  std::optional<std::string> run(const std::vector<Suspect>& suspects) {
    if (elements_ > kMostElements) return {};
    const std::vector<ir::Type> types = claim_.result_types();
    if (types[0] != types[1]) return describe(arguments(0, {}), {});
    choose_points(types[0].shape, suspects);
    if (auto found = attempt(arguments(0, {}))) return found;
    for (const Suspect& suspect : suspects) {
      if (suspect.elements.empty()) continue;
      if (auto found = attempt(arguments(0, suspect.elements))) return found;
    }
    for (int round = 1; round < (is_small() ? kRoundsIfSmall : kRoundsIfLarge); ++round) {
      if (auto found = attempt(arguments(round, {}))) return found;
    }
    return {};
  }

 private:
  /// Over all the nodes of a claim. A small one is run whole.
  static constexpr int64_t kMostElements = 50'000'000, kMostIfSmall = 20'000;
  static constexpr int kRoundsIfSmall = 60, kRoundsIfLarge = 3;

  bool is_small() const { return elements_ <= kMostIfSmall; }

  /// A large claim is evaluated only at its corners, at random, and where the proof got stuck.
  void choose_points(const Ints& shape, const std::vector<Suspect>& suspects) {
    constexpr size_t kPoints = 16;
    const int64_t count = ir::product(shape);
    if (is_small() || count == 0) return;
    points_ = {position(0, shape), position(count - 1, shape)};
    while (points_.size() < kPoints) {
      points_.push_back(position(static_cast<int64_t>(random_()) % count, shape));
    }
    for (const Suspect& suspect : suspects) {
      if (Point point; find_point(suspect.where, point) == Answer::Satisfiable) {
        point.dims.resize(shape.size());
        points_.push_back(point.dims);
      }
    }
  }

  /// Round 0 counts 1, 2, 3, ...; later ones mix in more and more edge values.
  std::vector<Tensor> arguments(int round, const std::vector<std::pair<int, Scalar>>& hints) {
    std::vector<Tensor> all;
    int64_t counter = 0;
    for (int k = 0; k < claim_.argument_count(); ++k) {
      const ElementType type = claim_[k].type.element;
      std::vector<Scalar> hinted;
      for (const auto& [source, value] : hints) {
        if (source == k) hinted.push_back(value);
      }
      const std::vector<Scalar> edges = edge_values(type, is_tame_);
      Tensor& tensor = all.emplace_back(claim_[k].type);
      for (int64_t i = 0, count = tensor.type().count(); i < count; ++i) {
        Scalar value = Scalar::of_int(
            type, round == 0 ? counter++ % 61 + 1 : static_cast<int64_t>(random_() % 7) - 2);
        if (type == ElementType::I1) value.bits = random_() % 2;
        if (round > 1 && random_() % 4 < round % 5) value = edges[random_() % edges.size()];
        if (!hinted.empty()) value = hinted[i % hinted.size()];
        tensor.set(i, confined(value, assumed_[k]));
      }
    }
    return all;
  }

  bool differ(Scalar a, Scalar b) const {
    // Regrouping may turn an infinity into NaN, and sums of other values than small integers round.
    const double x = a.to_float(), y = b.to_float();
    if (has_float_sum_ && !std::isfinite(x) && !std::isfinite(y) &&
        numerics_ == Numerics::Relaxed) {
      return false;
    }
    const bool is_rounding = has_float_sum_ && std::isfinite(x) && x != y;
    return !agree(a, b, is_rounding ? Numerics::Relaxed : numerics_);
  }

  std::optional<std::string> attempt(const std::vector<Tensor>& inputs) {
    if (is_small()) {
      const std::vector<Tensor> results = ir::interpret(claim_, inputs);
      for (int64_t i = 0; i < results[0].type().count(); ++i) {
        if (differ(results[0].at(i), results[1].at(i))) {
          return describe(inputs, Difference{position(i, results[0].type().shape), results[0].at(i),
                                             results[1].at(i)});
        }
      }
      return {};
    }
    std::vector<Tensor> sources = inputs;
    for (ir::Value v = claim_.argument_count(); v < claim_.size(); ++v) {
      sources.push_back(claim_[v].is(ir::kConstant) ? claim_[v].value() : Tensor());
    }
    for (const Ints& point : points_) {
      const auto element = [&](const Expr& side) {
        return ir::interpret(ir::substitute(side, ir::to_affines(point), 0), {}, sources).at(0);
      };
      const Difference at{point, element(sides_[0]), element(sides_[1])};
      if (differ(at.left, at.right)) return describe(inputs, at);
    }
    return {};
  }

  struct Difference {
    Ints point;
    Scalar left, right;
  };

  /// Without a difference, the types differ.
  std::string describe(const std::vector<Tensor>& inputs,
                       const std::optional<Difference>& at) const {
    std::string text;
    for (size_t k = 0; k < inputs.size(); ++k) {
      text += fmt::format("{} = {}\n", claim_.argument_names()[k], tensor_text(inputs[k]));
    }
    const std::vector<Tensor> results =
        is_small() ? ir::interpret(claim_, inputs) : std::vector<Tensor>();
    for (size_t k = 0; k < 2; ++k) {
      const ir::Value v = claim_.results()[k];
      text += fmt::format("{} {} = {}\n", k == 0 ? "left: " : "right:", spell(claim_, v),
                          is_small() ? tensor_text(results[k]) : claim_[v].type.str());
    }
    if (!at) return text + "the two sides have different types";
    return text + fmt::format("at {} the left side is {} and the right side is {}",
                              ir::str(at->point), at->left.str(), at->right.str());
  }

  const ir::Program& claim_;
  const std::vector<ir::ValueRange>& assumed_;
  Numerics numerics_;
  std::vector<Expr> sides_;
  bool has_float_sum_ = false;
  bool is_tame_ = false;
  int64_t elements_ = 0;
  std::vector<Ints> points_;
  std::mt19937 random_;
};

}  // namespace

std::optional<std::string> find_counterexample(const ir::Program& claim,
                                               const std::vector<ir::ValueRange>& assumed,
                                               Numerics numerics,
                                               const std::vector<Suspect>& suspects) {
  return Search(claim, assumed, numerics).run(suspects);
}

std::string tensor_text(const Tensor& tensor) {
  int64_t next = 0;
  return fmt::format("{} {}", tensor.type().str(), nested_text(tensor, 0, next));
}

std::string spell(const ir::Program& program, ir::Value v) {
  constexpr size_t kLongest = 400;
  const ir::Node& node = program[v];
  if (node.is(ir::kArgument)) return program.argument_names()[v];
  int64_t next = 0;
  if (node.is(ir::kConstant)) return nested_text(node.value(), 0, next);
  if (node.is(ir::kBroadcastInDim) && program[node.operands[0]].is(ir::kConstant) &&
      program[node.operands[0]].type.rank() == 0) {
    return fmt::format("splat({})", spell(program, node.operands[0]));
  }
  std::vector<std::string> parts;
  size_t length = 0;
  for (const ir::Value operand : node.operands) {
    if (length > kLongest) return fmt::format("{}(...)", node.op->name);
    length += parts.emplace_back(spell(program, operand)).size();
  }
  for (size_t k = 0; k < node.op->attrs.size(); ++k) {
    if (node.op->attrs[k].kind == ir::AttrKind::Regions) continue;
    parts.push_back(ir::str(node.op->attrs[k], node.attrs[k]));
  }
  return fmt::format("{}({})", node.op->name, joined(parts, ", "));
}

}  // namespace isoform::verify
