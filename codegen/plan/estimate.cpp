#include "codegen/plan/estimate.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "codegen/plan/contraction.h"
#include "codegen/plan/exprs.h"
#include "codegen/plan/schedule.h"

namespace isoform::codegen {
namespace {

using ir::Expr;
using ir::ScalarOp;

/// Of the instructions for each vector that is loaded or stored in a run and then transposed.
constexpr double kTransposedAccess = 3;
/// A line that is written is fetched first and written back later.
constexpr double kWrittenByte = 1.5;
/// To step the outer loops and find the next row.
constexpr double kRowInstructions = 4;

/// Counts the instructions of a nest of plain loops.
class NestCounter {
 public:
  NestCounter(const Nest& nest, int first, const ir::Target& target) : target_(target) {
    const double points = ir::product(nest.shape);
    const double row = nest.shape.empty() ? 1 : nest.shape.back();
    const int dim = first + static_cast<int>(nest.shape.size()) - 1;
    const Loop loop{dim, nest.lanes, row};
    work_.operations += kRowInstructions * points / std::max(row, 1.0);
    for (const Occurrence& part : occurrences(exprs_of(nest.stores))) {
      const bool varies = !nest.shape.empty() && (free_dims_(part.e) & dim_bit(dim)) != 0;
      if (!part.reduction) {
        count(part.e, varies ? points : points / row, varies ? loop : Loop{});
        if (part.e->kind == Expr::Kind::Reduce) count_sum(part.e, points, loop);
      } else if (nest.lanes > 1) {
        count(part.e, points * part.times, loop);
      } else {
        count(part.e, points * part.times, own_loop(part.reduction));
      }
    }
    for (const Store& store : nest.stores) {
      access(store.target, store.position, store.value->type, points, loop);
    }
    for (const auto& [key, run] : runs_) {
      work_.accesses += run.count * std::min(run.each, run.count > 1 ? run.together : run.each);
    }
  }

  const Work& work() const { return work_; }

 private:
  /// The loop that fills the vectors.
  struct Loop {
    int dim = kNoDim;
    int lanes = 1;
    double extent = 1;
  };

  /// Accesses that differ only in their offsets.
  struct Run {
    int count = 0;
    double each = 0;
    double together = 0;
  };

  Loop own_loop(const Expr& reduction) {
    const auto [entry, is_new] = own_loops_.try_emplace(reduction);
    if (is_new) {
      entry->second = {reduction->first_dim + static_cast<int>(reduction->index.size()) - 1,
                       reduction_lanes(reduction, target_),
                       1.0 * reduction->index.back().constant()};
    }
    return entry->second;
  }

  int width(ElementType type, const Loop& loop) const {
    return std::min(loop.lanes, target_.vector_bytes / ir::byte_size(type));
  }

  /// The registers that it takes to hold `points` elements.
  double registers(double points, ElementType type, const Loop& loop) const {
    return points / loop.extent * std::ceil(loop.extent / width(type, loop));
  }

  void access(int source, const ir::Affine& position, ElementType type, double points,
              const Loop& loop) {
    const int lanes = width(type, loop);
    const double vectors = registers(points, type, loop);
    Run& run = runs_[{source, (position - position.offset()).hash()}];
    run = {run.count + 1, vectors * access_instructions(position.stride(loop.dim), lanes),
           vectors * kTransposedAccess};
  }

  void count(const Expr& e, double points, const Loop& loop) {
    if (e->kind == Expr::Kind::Read) return access(e->source, e->index[0], e->type, points, loop);
    if (e->kind == Expr::Kind::Constant) return;
    const bool applies = e->kind == Expr::Kind::Apply;
    const ElementType type = applies ? e->args.back()->type : ElementType::I32;
    const ElementType held =
        type == ElementType::I64 && e->op == ScalarOp::Convert ? e->type : type;
    work_.operations += registers(points, ir::accumulator_type(held), loop) *
                        (applies ? instructions(e->op, type) : 2);
  }

  void count_sum(const Expr& reduction, double points, const Loop& loop) {
    const double terms = points * ir::product(ir::to_ints(reduction->index));
    const double step =
        is_sum_of_products(reduction) ? 0.5 : instructions(reduction->op, reduction->type);
    const Loop used = loop.lanes > 1 ? loop : own_loop(reduction);
    work_.operations += registers(terms, reduction->type, used) * (used.lanes == 1 ? 6 : step);
    if (loop.lanes == 1) work_.operations += points * 2 * (step + 1) * std::log2(used.lanes);
  }

  const ir::Target& target_;
  FreeDims free_dims_;
  std::unordered_map<Expr, Loop> own_loops_;
  std::map<std::pair<int, uint64_t>, Run> runs_;
  Work work_;
};

Work count_instructions(const Kernel& kernel, const ir::Target& target) {
  const double tiles = kernel.grid_points();
  Work work;
  for (const Nest& nest : kernel.nests) {
    const Work part = nest.contraction
                          ? count_contraction(nest)
                          : NestCounter(nest, static_cast<int>(kernel.grid.size()), target).work();
    work.operations += tiles * part.operations;
    work.fmas += tiles * part.fmas;
    work.accesses += tiles * part.accesses;
  }
  if (kernel.sort) {
    // Each step of a merge waits for the one before it.
    constexpr double kStepInstructions = 40;
    work.operations +=
        tiles * kernel.sort->length * std::log2(kernel.sort->length + 1) * kStepInstructions;
  }
  return work;
}

/// In bytes.
struct Traffic {
  double constant = 0;
  double variable = 0;
};

Traffic count_traffic(const Kernel& kernel) {
  std::vector<double> touched(kernel.parameters.size());
  std::vector<double> weights(kernel.parameters.size(), 1);
  for (const Nest& nest : kernel.nests) {
    const double points = kernel.grid_points() * ir::product(nest.shape);
    for (const Store& store : nest.stores) {
      touched[store.target] += points;
      weights[store.target] = kWrittenByte;
    }
    for (const Occurrence& read : occurrences(exprs_of(nest.stores))) {
      if (read.e->kind == Expr::Kind::Read) touched[read.e->source] += points * read.times;
    }
  }
  Traffic traffic;
  for (size_t k = 0; k < touched.size(); ++k) {
    const Parameter& parameter = kernel.parameters[k];
    if (parameter.is_private) continue;
    (parameter.is_constant ? traffic.constant : traffic.variable) +=
        weights[k] * std::min<double>(touched[k], parameter.count) *
        ir::byte_size(parameter.element);
  }
  return traffic;
}

/// A cache starts to miss before it is full, and still hits for a while after. The last level is
/// shared, so it starts sooner.
double seconds_a_byte(double working_set, const ir::Target& target, const Rates& rates) {
  const auto misses = [&](int64_t capacity, double from, double to) {
    return std::clamp((working_set / static_cast<double>(capacity) - from) / (to - from), 0.0, 1.0);
  };
  const double beyond_l2 =
      std::lerp(1 / rates.l3_bytes, 1 / rates.memory_bytes, misses(target.l3_bytes, 0.25, 1.25));
  return misses(target.l1_bytes, 0.75, 1.5) *
         std::lerp(1 / rates.l2_bytes, beyond_l2, misses(target.l2_bytes, 0.6, 2));
}

void add_runs(const Steps& steps, double times, std::vector<double>& runs) {
  for (const Step& step : steps) {
    if (step.kind == Step::Kind::Run) runs[step.kernel] += times;
    if (step.kind == Step::Kind::Fallback) continue;
    const double each = step.kind == Step::Kind::While ? step.trips : 1.0 / step.bodies.size();
    for (const Steps& body : step.bodies) add_runs(body, times * each, runs);
  }
}

}  // namespace

Rates default_rates(const ir::Target& target) {
  Rates rates;
  if (!target.has_fma) rates.fmas /= 2;
  return rates;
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

double touched_bytes(const Kernel& kernel) {
  const Traffic traffic = count_traffic(kernel);
  return traffic.constant + traffic.variable;
}

double estimate(const Kernel& kernel, const ir::Target& target, const Rates& rates,
                double working_set) {
  const Work work = count_instructions(kernel, target);
  const auto [constant_bytes, variable_bytes] = count_traffic(kernel);
  const double compute = work.fmas / rates.fmas + std::max(work.operations / rates.operations,
                                                           work.accesses / rates.accesses);
  // Between two reads of a constant the whole program runs, but the rest was written just before.
  constexpr double kNeighbours = 4;
  const double recent = std::min(working_set, kNeighbours * (constant_bytes + variable_bytes));
  const double traffic = constant_bytes * seconds_a_byte(working_set, target, rates) +
                         variable_bytes * seconds_a_byte(recent, target, rates);
  // Arithmetic and traffic overlap, but never fully.
  return rates.kernel_seconds + std::hypot(compute, traffic) / kernel.shares +
         (kernel.shares > 1 ? rates.fork_seconds : 0);
}

Estimate estimate(const Plan& plan, const Rates& rates) {
  double working_set = plan.constant_bytes - plan.spare_constant_bytes + plan.call.workspace_bytes -
                       plan.spare_workspace_bytes;
  for (const Buffer& buffer : plan.buffers) {
    const bool is_given =
        buffer.place == Buffer::Place::Argument || buffer.place == Buffer::Place::Result;
    if (is_given) working_set += buffer.bytes();
  }
  Estimate result{.kernels = std::vector<double>(plan.kernels.size())};
  add_runs(plan.call.steps, 1, result.kernels);
  for (size_t k = 0; k < plan.kernels.size(); ++k) {
    if (result.kernels[k] > 0) {
      result.kernels[k] *= estimate(plan.kernels[k], plan.target, rates, working_set);
    }
    result.seconds += result.kernels[k];
  }
  return result;
}

}  // namespace isoform::codegen
