#include "verify/scalar/lemma.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>

#include <random>
#include "ir/scalar/evaluate.h"
#include "support/hash.h"
#include "verify/memo.h"
#include "verify/scalar/fold.h"

namespace isoform::verify {

using ir::Expr;
using ir::Scalar;
using ir::ScalarOp;

namespace {

uint64_t mask_of(ElementType type) { return ~uint64_t{0} >> (64 - ir::bit_width(type)); }

/// Evaluates a lemma at many points at once.
class Sampler {
 public:
  using Column = std::vector<uint64_t>;

  Sampler(const Lemma& lemma, std::vector<Column> columns, size_t count)
      : lemma_(lemma), columns_(std::move(columns)), count_(count) {}

  /// With `is_exact`, a relaxed lemma gets no allowance for rounding.
  std::optional<std::vector<Scalar>> counterexample(bool is_exact = false) {
    const Column &left = evaluate(lemma_.left), &right = evaluate(lemma_.right);
    const ElementType type = lemma_.left->type;
    for (size_t i = 0; i < count_; ++i) {
      const Scalar a{type, left[i]}, b{type, right[i]};
      if (a == b) continue;
      const bool is_same_number =
          a.to_float() == b.to_float() || (std::isnan(a.to_float()) && std::isnan(b.to_float()));
      if ((is_same_number || !is_exact) && agree(a, b, lemma_.numerics)) continue;
      const auto is_true = [&](const Expr& fact) { return evaluate(fact)[i] != 0; };
      if (!std::ranges::all_of(lemma_.facts, is_true)) continue;
      std::vector<Scalar> values;
      for (size_t k = 0; k < columns_.size(); ++k) {
        values.push_back({lemma_.variables[k], columns_[k][i]});
      }
      return values;
    }
    return {};
  }

 private:
  const Column& evaluate(const Expr& e) {
    if (e->kind == Expr::Kind::Read) return columns_[e->source];
    if (const auto it = done_.find(e); it != done_.end()) return it->second;
    Column out(count_, e->value.bits);
    std::vector<ir::Lanes> args;
    for (const Expr& arg : e->args) args.push_back({arg->type, evaluate(arg).data()});
    if (is_unknown_function(e)) {
      for (size_t i = 0; i < count_; ++i) {
        uint64_t hash = e->source;
        for (const ir::Lanes& arg : args) {
          hash = hash_mix(hash,
                          std::isnan(Scalar{arg.type, arg.bits[i]}.to_float()) ? 1 : arg.bits[i]);
        }
        out[i] = Scalar::of_int(e->type, static_cast<int64_t>(hash % 101)).bits;
      }
    } else if (e->kind == Expr::Kind::Apply) {
      ir::evaluate(e->op, e->type, args, count_, out.data());
    }
    return done_[e] = std::move(out);
  }

  const Lemma& lemma_;
  std::vector<Column> columns_;
  size_t count_;
  std::unordered_map<Expr, Column> done_;
};

/// The edge values, and the lemma's own constants with their neighbours.
std::vector<Scalar> candidates(const Lemma& lemma, ElementType type) {
  const bool tame = lemma.numerics == Numerics::Relaxed && !must_keep_range(lemma.left) &&
                    !must_keep_range(lemma.right);
  std::vector<Scalar> values = edge_values(type, tame);
  if (tame && ir::is_float(type)) return values;
  const auto may_be_bits = [&](ElementType other) {
    return ir::is_float(type) && ir::is_integer(other) &&
           ir::bit_width(other) == ir::bit_width(type);
  };
  for (const Expr& root : lemma.roots()) {
    ir::for_each(root, [&](const Expr& e) {
      // An integer of the same width may be compared with the bits of a float.
      if (e->kind != Expr::Kind::Constant || (e->type != type && !may_be_bits(e->type))) return;
      for (const int step : {0, 1, -1}) {
        const Scalar near{type, (e->value.bits + step) & mask_of(type)};
        if (std::ranges::find(values, near) == values.end()) values.push_back(near);
      }
    });
  }
  return values;
}

/// Tries every combination of candidates if they are few, and a fixed sample otherwise.
std::optional<std::vector<Scalar>> sample(const Lemma& lemma) {
  constexpr size_t kPoints = 2048;
  std::vector<std::vector<Scalar>> pools;
  size_t combinations = 1;
  for (const ElementType type : lemma.variables) {
    pools.push_back(candidates(lemma, type));
    combinations = std::min(combinations * pools.back().size(), kPoints + 1);
  }
  const size_t count = std::min(combinations, kPoints);
  std::vector<Sampler::Column> columns(pools.size(), Sampler::Column(count));
  std::minstd_rand random;
  for (size_t i = 0; i < count; ++i) {
    size_t digits = i;
    for (size_t k = 0; k < pools.size(); ++k) {
      const size_t reach = std::min(pools[k].size(), 4 + i / 32);
      columns[k][i] =
          pools[k][combinations > kPoints ? random() % reach : digits % pools[k].size()].bits;
      digits /= pools[k].size();
    }
  }
  return Sampler(lemma, std::move(columns), count).counterexample();
}

bool is_float_bits(const Expr& e) {
  return applies(e, ScalarOp::Bitcast) && ir::is_float(e->args[0]->type) && ir::is_integer(e->type);
}

bool is_sign_test(const Expr& e) {
  return applies(e, ScalarOp::Lt) && is_float_bits(e->args[0]) && is_constant(e->args[1], 0);
}

/// Whether an application, given its arguments, depends on nothing but their order and signs.
bool only_orders(const Expr& e) {
  const auto is_bits = [](const Expr& arg) { return applies(arg, ScalarOp::Bitcast); };
  const auto is_truth = [](const Expr& arg) { return arg->type == ElementType::I1; };
  if (std::ranges::any_of(e->args, is_bits)) return is_sign_test(e);
  return ir::is_comparison(e->op) || e->op == ScalarOp::Minimum || e->op == ScalarOp::Maximum ||
         e->op == ScalarOp::Select || e->op == ScalarOp::IsFinite || is_bits(e) ||
         (is_truth(e) && !is_unknown_function(e) && std::ranges::all_of(e->args, is_truth));
}

/// The constants of a lemma that only compares and picks values. Nothing for any other lemma, such
/// as one that compares the bits of floats: NaNs have no order, and their bits are too many to try.
std::optional<std::vector<Scalar>> landmarks(const Lemma& lemma) {
  std::vector<Scalar> constants;
  bool qualifies = true;
  for (const Expr& root : lemma.roots()) {
    qualifies &= !applies(root, ScalarOp::Bitcast);
    ir::for_each(root, [&](const Expr& e) {
      if (e->kind == Expr::Kind::Constant) constants.push_back(e->value);
      if (e->kind == Expr::Kind::Apply) qualifies &= only_orders(e);
    });
  }
  return qualifies ? std::optional(constants) : std::nullopt;
}

/// Each landmark of the type and the `count` values after it, so that `count` variables can stand
/// in any order among the landmarks.
std::vector<uint64_t> orderings(ElementType type, std::vector<Scalar> marks, int64_t count) {
  const uint64_t sign = uint64_t{1} << (ir::bit_width(type) - 1);
  std::vector<uint64_t> values{Scalar::highest(type).bits};
  marks.push_back(Scalar::lowest(type));
  if (ir::is_float(type)) {
    marks = ir::join(marks, {{type, sign}, {type, 0}});
    const uint64_t nan = Scalar::of_float(type, std::nan("")).bits;
    values = ir::join(values, {nan, nan ^ sign});
  }
  for (Scalar value : marks) {
    if (value.type != type || std::isnan(value.to_float())) continue;
    for (int64_t k = 0; k <= count && value != Scalar::highest(type); ++k) {
      if (std::ranges::count(values, value.bits) == 0) values.push_back(value.bits);
      const bool counts_down = ir::is_float(type) && value.bits >= sign;
      if (counts_down && value.bits == sign) break;
      value.bits = (counts_down ? value.bits - 1 : value.bits + 1) & mask_of(type);
    }
  }
  return values;
}

/// Proves a lemma that depends only on the order of its values, by trying every order.
bool holds_in_every_order(const Lemma& lemma) {
  constexpr size_t kMostPoints = 80'000, kBatch = 1024;
  const std::optional<std::vector<Scalar>> marks = landmarks(lemma);
  if (!marks) return false;
  std::vector<std::vector<uint64_t>> pools;
  size_t points = 1;
  for (const ElementType type : lemma.variables) {
    pools.push_back(orderings(type, *marks, std::ranges::count(lemma.variables, type)));
    if ((points *= pools.back().size()) > kMostPoints) return false;
  }
  for (size_t first = 0; first < points; first += kBatch) {
    const size_t count = std::min(kBatch, points - first);
    std::vector<Sampler::Column> columns(pools.size(), Sampler::Column(count));
    for (size_t i = 0; i < count; ++i) {
      for (size_t k = 0, digits = first + i; k < pools.size(); digits /= pools[k++].size()) {
        columns[k][i] = pools[k][digits % pools[k].size()];
      }
    }
    if (Sampler(lemma, std::move(columns), count).counterexample(true)) return false;
  }
  return true;
}

}  // namespace

uint64_t Lemma::hash() const {
  uint64_t seed = hash_mix(left->hash, right->hash);
  for (const Expr& fact : facts) seed = hash_mix(seed, fact->hash);
  return seed;
}

LemmaResult decide(const Lemma& lemma) {
  static Memo<Lemma, LemmaResult> memo;
  return memo.get(lemma, [&]() -> LemmaResult {
    if (holds_in_every_order(lemma)) return {ir::Verdict::Proved};
    // Sampling comes before Z3 even for true lemmas: it checks the encoding against the evaluator.
    if (auto values = sample(lemma)) return {ir::Verdict::Refuted, 0, std::move(*values)};
    LemmaResult result = solve(lemma);
    if (!result.values.empty()) {
      std::vector<Sampler::Column> columns;
      for (const Scalar& value : result.values) columns.push_back({value.bits});
      if (Sampler(lemma, std::move(columns), 1).counterexample()) {
        result.verdict = ir::Verdict::Refuted;
      }
    }
    return result;
  });
}

bool agree(Scalar a, Scalar b, Numerics numerics) {
  if (a == b) return true;
  if (!ir::is_float(a.type)) return false;
  const double x = a.to_float(), y = b.to_float();
  if (numerics == Numerics::Strict) return std::isnan(x) && std::isnan(y);
  if (!std::isfinite(x) || !std::isfinite(y)) {
    return std::isnan(x) == std::isnan(y) && std::isinf(x) == std::isinf(y);
  }
  const double tolerance = a.type == ElementType::F64   ? 1e-10
                           : a.type == ElementType::F32 ? 1e-3
                                                        : 0.2;
  return std::abs(x - y) <= tolerance * std::max({1.0, std::abs(x), std::abs(y)});
}

std::vector<Scalar> edge_values(ElementType type, bool tame) {
  std::vector<Scalar> values;
  const auto add = [&](Scalar value) {
    if (std::ranges::find(values, value) == values.end()) values.push_back(value);
  };
  if (!ir::is_float(type)) {
    const int width = ir::bit_width(type);
    for (const int64_t value : {1, 0, -1, 2, 3, -2, 5, -7, width - 1, width, 257, (1 << 24) + 1}) {
      add(Scalar::of_int(type, value));
    }
    add(Scalar::lowest(type));
    add(Scalar::highest(type));
    add({type, Scalar::highest(type).bits / 2 + 1 - (width == 1 ? 1 : 0)});
    add({type, (uint64_t{1} << (width - 1)) - 1});
    return values;
  }
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  for (const double value :
       {1.0, 0.0, -0.0, -1.0, 2.0, std::nan(""), kInfinity, -kInfinity, 3.0, 0.5, -2.5, 5.0}) {
    add(Scalar::of_float(type, value));
  }
  if (tame) return values;
  // The last two round differently to f16 and to bf16 by way of f32.
  for (const double value : {0.1, 1.0 / 3, 7.0, 200.0, -200.0, 257.0, 1000.0, -1000.0, 1e30, 1e-30,
                             1 + 0x1p-11 + 0x1p-30, 1 + 0x1p-8 + 0x1p-30}) {
    add(Scalar::of_float(type, value));
  }
  add({type, 1});
  add({type, Scalar::highest(type).bits - 1});
  add({type, Scalar::lowest(type).bits - 1});
  add({type, Scalar::of_float(type, 1).bits + 1});
  return values;
}

bool must_keep_range(const Expr& e) {
  bool found = false;
  ir::for_each(e, [&](const Expr& part) {
    if (part->kind != Expr::Kind::Apply) return;
    const bool is_rounding_of_sum = part->args[0]->kind == Expr::Kind::Reduce;
    found |= part->op == ScalarOp::Power || part->op == ScalarOp::Sqrt ||
             (part->op >= ScalarOp::Cbrt && part->op <= ScalarOp::Erfc) ||
             (part->op == ScalarOp::Convert && !is_rounding_of_sum &&
              !holds_every(part->type, part->args[0]->type));
  });
  return found;
}

}  // namespace isoform::verify
