#include "codegen/plan/estimate.h"

#include <cmath>

#include "codegen/plan/contraction.h"
#include "codegen/plan/live.h"
#include "codegen/plan/pieces.h"
#include "codegen/plan/survey.h"

namespace isoform::codegen {
namespace {

using ir::Expr;

/// On one thread, with all its data at hand.
double compute_seconds(const Kernel& kernel, const ir::Target& target) {
  double total = 0;
  for (const Nest& nest : kernel.nests) {
    total +=
        nest.contraction
            ? nest.contraction->tiling.seconds(target.rates)
            : seconds(Survey(nest, bounds_of(kernel.grid), target).work(nest.lanes), target.rates);
  }
  if (kernel.sort) {
    constexpr Work kMergeStep{.operations = 20, .waits = 3.5};
    total += seconds(kernel.sort->length * std::log2(kernel.sort->length + 1) * kMergeStep,
                     target.rates);
  }
  if (kernel.call)
    total += static_cast<double>(kernel.call->instructions) / target.rates.operations;
  return kernel.grid_points() * total;
}

double typical_points(const Nest& nest, const Kernel& kernel) {
  if (nest.contraction) return nest.contraction->typical_points;
  return ir::product(typical_shape(nest, static_cast<int>(kernel.grid.size())));
}

/// Of the workspace, what a call touches at the sizes that work is priced at.
double typical_share(const Plan& plan) {
  double typical = 1, all = 1;
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.place != Buffer::Place::Workspace) continue;
    typical += static_cast<double>(buffer.typical_bytes());
    all += static_cast<double>(buffer.bytes());
  }
  return typical / all;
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
    const double points = kernel.grid_points() * typical_points(nest, kernel);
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
        weights[k] * std::min<double>(touched[k], parameter.typical_count()) *
        ir::byte_size(parameter.element);
  }
  return traffic;
}

void add_runs(const Steps& steps, double times, std::vector<double>& runs) {
  for (const Step& step : steps) {
    if (step.kind == Step::Kind::Run && !step.is_idle_in_place) runs[step.kernel] += times;
    if (step.kind == Step::Kind::Fallback) continue;
    const double each = step.kind == Step::Kind::While ? step.trips : 1.0 / step.bodies.size();
    for (const Steps& body : step.bodies) add_runs(body, times * each, runs);
  }
}

}  // namespace

double least_seconds(const Nest& nest, const ir::Target& target) {
  constexpr Work kNestStart{.operations = 12};
  const bool contracts = has_contraction(nest);
  double total = 0;
  for (const Nest& piece : cut_off_remainders(nest, {})) {
    const std::optional<Product> product = contracts ? find_product(piece, 0) : std::nullopt;
    const std::vector<Tiling> options =
        product ? tilings(piece, *product, target) : std::vector<Tiling>();
    total += !options.empty() ? options.front().seconds(target.rates)
                              : seconds(ir::product(typical_shape(piece, 0)) *
                                                least_work(exprs_of(piece.stores), kNoDim, target) +
                                            kNestStart,
                                        target.rates);
  }
  return total;
}

double touched_bytes(const Kernel& kernel) {
  const Traffic traffic = count_traffic(kernel);
  return traffic.constant + traffic.variable;
}

double estimate(const Kernel& kernel, const ir::Target& target, double working_set) {
  const auto [constant_bytes, variable_bytes] = count_traffic(kernel);
  // Between two reads of a constant the whole program runs, but the rest was written just before.
  const double recent = std::min(working_set, kNeighbours * (constant_bytes + variable_bytes));
  const double traffic = constant_bytes * seconds_a_byte(working_set, target) +
                         variable_bytes * seconds_a_byte(recent, target);
  return target.rates.kernel_seconds +
         overlapped(compute_seconds(kernel, target), traffic) / kernel.shares +
         (kernel.shares > 1 ? target.rates.fork_seconds : 0);
}

Estimate estimate(const Plan& plan, const ir::Rates& rates, double other_bytes) {
  ir::Target target = plan.target;
  target.rates = rates;
  double working_set =
      other_bytes + plan.constant_bytes - plan.spare_constant_bytes +
      typical_share(plan) * (plan.call.workspace_bytes - plan.spare_workspace_bytes);
  for (const Buffer& buffer : plan.buffers) {
    const bool is_given =
        buffer.place == Buffer::Place::Argument || buffer.place == Buffer::Place::Result;
    if (is_given) working_set += buffer.typical_bytes();
  }
  Estimate result{.runs = std::vector<double>(plan.kernels.size())};
  add_runs(plan.call.steps, 1, result.runs);
  for (size_t k = 0; k < plan.kernels.size(); ++k) {
    const double runs = result.runs[k];
    result.kernels.push_back(runs > 0 ? runs * estimate(plan.kernels[k], target, working_set) : 0);
    result.seconds += result.kernels.back();
  }
  return result;
}

}  // namespace isoform::codegen
