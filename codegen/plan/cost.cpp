#include "codegen/plan/cost.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "codegen/plan/exprs.h"
#include "codegen/plan/instantiate.h"

namespace isoform::codegen {

using ir::Expr;
using ir::ScalarOp;

Work& Work::operator+=(const Work& more) {
  return *this = {fmas + more.fmas, operations + more.operations, accesses + more.accesses,
                  waits + more.waits, l2_bytes + more.l2_bytes};
}

Work operator*(double times, const Work& work) {
  return {times * work.fmas, times * work.operations, times * work.accesses, times * work.waits,
          times * work.l2_bytes};
}

double seconds(const Work& work, const ir::Rates& rates) {
  double sixth_powers = 0;
  for (const double part :
       {work.fmas / rates.fmas + work.operations / rates.operations, work.accesses / rates.accesses,
        work.waits * rates.latency_seconds, work.l2_bytes / rates.l2_bytes}) {
    sixth_powers += (part * part * part) * (part * part * part);
  }
  return std::cbrt(std::sqrt(sixth_powers));
}

double overlapped(double compute_seconds, double traffic_seconds) {
  return std::hypot(compute_seconds, traffic_seconds);
}

// A cache starts to miss before it is full, and still hits for a while after. The last level is
// shared, so it starts sooner.
double seconds_a_byte(double working_set, const ir::Target& target) {
  const ir::Rates& rates = target.rates;
  const auto misses = [&](int64_t capacity, double from, double to) {
    return std::clamp((working_set / static_cast<double>(capacity) - from) / (to - from), 0.0, 1.0);
  };
  const double beyond_l2 =
      std::lerp(1 / rates.l3_bytes, 1 / rates.memory_bytes, misses(target.l3_bytes, 0.25, 1.25));
  return misses(target.l1_bytes, 0.75, 1.5) *
         std::lerp(1 / rates.l2_bytes, beyond_l2, misses(target.l2_bytes, 0.6, 2));
}

double copy_seconds(ElementType type, double count, bool transposes, const ir::Target& target) {
  const double bytes = count * ir::byte_size(type);
  const Work each{.accesses = 3 + (transposes ? 2 * kTransposedAccess : 0)};
  return overlapped(seconds(bytes / target.vector_bytes * each, target.rates),
                    (1 + kWrittenByte) * bytes * seconds_a_byte(bytes, target));
}

double instructions(ScalarOp op, ElementType type) {
  using enum ScalarOp;
  // bf16 is rounded with integer instructions.
  const double conversions = type == ElementType::BF16 ? 10 : type == ElementType::F16 ? 4 : 0;
  const double precision = type == ElementType::F64 ? 2 : 1;
  switch (op) {
    case Divide:
    case Sqrt:
      return ir::is_float(type) ? conversions + 10 : 80;
    case Rsqrt:
      return conversions + 20;
    case Remainder:
      return 100;
    case Maximum:
    case Minimum:
      return ir::is_float(type) ? conversions + 3 : 1;
    case Exponential:
    case ExponentialMinusOne:
      return conversions + 18 * precision;
    case Log:
    case LogPlusOne:
    case Logistic:
    case Tanh:
    case Erf:
      return conversions + 28 * precision;
    case Sine:
    case Cosine:
    case Tan:
    case Erfc:
    case Cbrt:
    case Atan2:
      return conversions + 50 * precision;
    case Power:
      return 120 * precision;
    case Sign:
    case RoundNearestAfz:
    case Popcnt:
    case CountLeadingZeros:
      return conversions + 5;
    case Bitcast:
      return 0;
    default:
      return conversions + 1;
  }
}

double access_instructions(std::optional<int64_t> stride, int width) {
  if (width == 1 || stride == 0 || stride == 1) return 1;
  if (!stride) return 3.0 * width;
  // A load and a shuffle for each vector of a short span, or else for each lane.
  const int64_t distance = std::abs(*stride);
  return 2.0 * (distance <= kFewTerms ? std::min<int64_t>(distance, width) : width);
}

Work vector_work(const Expr& e, int dim, int width) {
  switch (e->kind) {
    case Expr::Kind::Constant:
      return {};
    case Expr::Kind::Read:
      return {.accesses = access_instructions(e->index[0].stride(dim), width)};
    case Expr::Kind::Apply:
      if (e->op == ScalarOp::Convert && ir::includes(e->type, e->args[0]->type)) {
        // Nothing is rounded: an extension, and for most floats a conversion or a shift.
        return {.operations =
                    ir::is_float(e->type) && e->args[0]->type != ElementType::F16 ? 2.0 : 1.0};
      }
      return {.operations = instructions(e->op, e->args.back()->type)};
    case Expr::Kind::If:
      return {.operations = (dims_of(e->guard) & dim_bit(dim)) != 0 ? 4.0 : 1.0};
    default:
      return {.operations = 1};
  }
}

Work term_work(const Expr& reduction) {
  // A multiply-add takes the place of the product, and has fewer ports.
  if (is_sum_of_products(reduction)) return {.fmas = 1, .operations = -1};
  return {.operations = instructions(reduction->op, reduction->type)};
}

Work least_work(std::span<const Expr> elements, int dim, const ir::Target& target) {
  Work total;
  std::unordered_set<Expr> seen;
  const auto visit = [&](const auto& self, const Expr& e, bool is_term) -> Work {
    if (!seen.insert(e).second) return {};
    const ElementType held = e->kind == Expr::Kind::Apply ? e->args.back()->type : e->type;
    const int lanes = std::min(target.lanes(held), target.lanes(e->type));
    const double share = 1.0 / lanes;
    if (e->kind == Expr::Kind::Read) {
      const std::optional<int64_t> stride = e->index[0].stride(dim);
      const double all = access_instructions(stride, lanes);
      return {.accesses =
                  is_term ? 0 : share * ((stride ? std::min(all, kTransposedAccess) : all) - 1)};
    }
    if (e->kind == Expr::Kind::Reduce) {
      return self(self, e->args[0], is_term) +
             ir::product(ir::typical_sizes(e->index)) *
                 (share * term_work(e) + self(self, e->args[1], true));
    }
    if (e->kind == Expr::Kind::If) {  // Loops are cut where a guard changes.
      return std::max(
          self(self, e->args[0], is_term), self(self, e->args[1], is_term),
          [](const Work& a, const Work& b) { return a.instructions() < b.instructions(); });
    }
    Work work = share * vector_work(e, dim, lanes);
    for (const Expr& argument : e->args) work += self(self, argument, is_term);
    return work;
  };
  for (const Expr& e : elements) total += visit(visit, e, false);
  return total;
}

}  // namespace isoform::codegen
