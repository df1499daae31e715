#include "verify/plan/witness.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <unordered_map>

#include "ir/scalar/evaluate.h"
#include "support/hash.h"
#include "verify/plan/objection.h"

namespace isoform::verify {
namespace {

using ir::Expr;
using ir::Scalar;

/// Arrays other than constants hold small whole numbers, which every order adds alike.
struct Trial {
  Meanings& meanings;
  Budget& budget;
  int seed;

  Scalar element(const Expr& read, int64_t position) const {
    const Array* array = read->source < 0 ? nullptr : &meanings.array(read->source);
    if (array && array->constant && position >= 0 && position < array->count)
      return array->constant->at(position);
    const uint64_t hash = hash_mix(hash_mix(seed, read->source), position);
    return Scalar::of_int(read->type,
                          static_cast<int64_t>(hash % (seed % 2 == 0 ? 2 : 9)) - seed % 3);
  }
};

class Evaluator {
 public:
  Evaluator(ir::Ints point, const Trial& trial) : point_(std::move(point)), trial_(trial) {}

  Scalar operator()(const Expr& e) {
    if (const auto found = known_.find(e.get()); found != known_.end()) return found->second;
    trial_.budget.spend();
    return known_[e.get()] = visit(e);
  }

 private:
  Scalar visit(const Expr& e) {
    switch (e->kind) {
      case Expr::Kind::Constant:
        return e->value;
      case Expr::Kind::Index:
        return Scalar::of_int(e->type, e->index[0].evaluate(point_));
      case Expr::Kind::Read:
        return trial_.element(e, e->index[0].evaluate(point_));
      case Expr::Kind::If: {
        const bool is_inside = substitute(holds(e->guard), ir::to_affines(point_)).is_true();
        return (*this)(e->args[is_inside ? 0 : 1]);
      }
      case Expr::Kind::Bind:
        return inside(
            e, {std::clamp<int64_t>((*this)(e->args[0]).to_int(), 0, e->index[0].constant())});
      case Expr::Kind::Reduce:
        return reduce(e);
      default:
        return apply(e);
    }
  }

  Scalar inside(const Expr& binder, const ir::Ints& index) {
    ir::Ints point = point_;
    point.resize(binder->first_dim);
    return Evaluator(ir::join(std::move(point), index), trial_)(binder->args[1]);
  }

  Scalar reduce(const Expr& e) {
    Scalar total = (*this)(e->args[0]);
    for (int64_t k = 0; k < ir::product(e->index).constant(); ++k) {
      const Scalar term = inside(e, ir::to_ints(ir::delinearize(k, e->index)));
      total = ir::evaluate(e->op, e->type, std::array{total, term});
    }
    return total;
  }

  Scalar apply(const Expr& e) {
    std::vector<Scalar> args;
    for (const Expr& argument : e->args) args.push_back((*this)(argument));
    if (e->op != ir::ScalarOp::Fma) return ir::evaluate(e->op, e->type, args);
    const Scalar product = ir::evaluate(ir::ScalarOp::Multiply, e->type, std::span(args).first(2));
    return ir::evaluate(ir::ScalarOp::Add, e->type, std::array{product, args[2]});
  }

  ir::Ints point_;
  Trial trial_;
  std::unordered_map<const ir::ExprNode*, Scalar> known_;
};

bool differ(Scalar a, Scalar b) {
  constexpr double kRounding = 1e-4;
  if (!ir::is_float(a.type)) return a != b;
  const double x = a.to_float(), y = b.to_float();
  if (!std::isfinite(x) || !std::isfinite(y)) return x != y && !(std::isnan(x) && std::isnan(y));
  return std::abs(x - y) > kRounding * std::max({std::abs(x), std::abs(y), 1.0});
}

}  // namespace

bool can_differ(const Expr& a, const Expr& b, const Region& region,
                const std::vector<Point>& suspects, Meanings& meanings) {
  constexpr int kTries = 120, kTriesEach = 6;
  std::minstd_rand random;
  Budget budget(2'000'000);
  for (int seed = 0; seed < kTries; ++seed) {
    const size_t turn = seed / kTriesEach;
    const bool is_suspect = turn < suspects.size() && 2 * seed < kTries;
    ir::Ints point = is_suspect ? suspects[turn].dims : ir::Ints();
    point.resize(region.depth());
    for (int dim = 0; dim < region.depth(); ++dim) {
      const auto [low, high] = region.bounds()[dim];
      // Half of these are at an edge.
      const int64_t span = high - low + 1, drawn = static_cast<int64_t>(random()) % (2 * span);
      point[dim] = std::clamp(is_suspect ? point[dim] : low + drawn - span / 2, low, high);
    }
    try {
      Evaluator value(point, {meanings, budget, seed});
      if (differ(value(a), value(b))) return true;
    } catch (const Objection&) {
      break;
    }
  }
  return false;
}

}  // namespace isoform::verify
