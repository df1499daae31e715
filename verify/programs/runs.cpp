#include "verify/programs/runs.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "ir/ops/ops.h"
#include "support/task.h"

namespace isoform::verify {
namespace {

bool may_round(const ir::Node& node) {
  using enum ir::ScalarOp;
  if (!ir::is_float(node.type.element)) return false;
  if (node.is(ir::kReduce) || node.is(ir::kReduceWindow)) {
    return node.scalar_op("combiner") == Add || node.scalar_op("combiner") == Multiply;
  }
  if (!node.op->scalar) return node.is_contraction() || node.is(ir::kResult) || node.op->declared;
  constexpr ir::ScalarOp kExact[] = {Remainder, Maximum, Minimum, Negate,           Abs,
                                     Sign,      Floor,   Ceil,    RoundNearestEven, RoundNearestAfz,
                                     Select};
  return std::ranges::count(kExact, *node.op->scalar) == 0;
}

/// Whole numbers and quarters with bits to spare come of exact arithmetic, not of luck.
bool looks_exact(ir::Scalar x) {
  const double value = x.to_float(), finer = std::abs(value) + 1.0 / 16;
  return 4 * value == std::round(4 * value) &&
         ir::Scalar::of_float(x.type, finer).to_float() == finer && finer != std::abs(value);
}

}  // namespace

int64_t work_of(const ir::Program& program) {
  constexpr double kOverhead = 40, kTurnsOfALoop = 8, kMost = 1e18;
  double work = 0;
  for (ir::Value v = 0; v < program.size(); ++v) {
    const ir::Node& node = program[v];
    double terms = 1;
    if (node.op->define && !node.operands.empty()) {
      ir::for_each(program.define(v), [&](const ir::Expr& e) {
        if (e->kind == ir::Expr::Kind::Reduce) terms += ir::product(ir::to_ints(e->index));
      });
    }
    work += (terms + 4) * (node.type.count() + kOverhead);
    const bool is_for_elements = node.is(ir::kFold) || node.is(ir::kSort) || node.is(ir::kScatter);
    for (const ir::Body& body : node.bodies()) {
      work += (is_for_elements ? program[node.operands[0]].type.count() : kTurnsOfALoop) *
              static_cast<double>(work_of(*body));
    }
  }
  return static_cast<int64_t>(std::min(work, kMost));
}

std::optional<Tensors> bounded_run(const ir::Program& program,
                                   const std::function<Tensors()>& run) {
  constexpr int64_t kStepsToSpare = 50'000, kWorkOfAStep = 16;
  int64_t steps_left = kStepsToSpare + work_of(program) / kWorkOfAStep;
  Tensors results;
  try {
    results = Task::run([&] { return --steps_left < 0; }, run);
  } catch (const Interrupted&) {
    stop_if_interrupted();  // If it was the caller who asked.
    return std::nullopt;
  }
  const auto has_failed = [](const ir::Tensor& holds) { return holds.at(0).bits == 0; };
  const size_t visible = program.visible_result_count();
  if (std::ranges::any_of(std::span(results).subspan(visible), has_failed)) return std::nullopt;
  results.resize(visible);
  return results;
}

ir::Observer rounding_noise(const ir::Program& program, uint32_t seed,
                            const std::function<int(ElementType)>& places) {
  return [&program, places, random = std::mt19937(seed)](ir::Value v, ir::Tensor& value) mutable {
    if (!may_round(program[v])) return;
    const int64_t most = places(value.type().element);
    ir::Tensor moved(value.type());
    for (int64_t k = 0, count = value.type().count(); k < count; ++k) {
      const ir::Scalar x = value.at(k);
      const ir::Scalar near{x.type, x.bits + random() % (2 * most + 1) - most};
      const bool is_near = std::isfinite(x.to_float()) && near.to_float() / x.to_float() > 0 &&
                           std::isfinite(near.to_float());
      moved.set(k, is_near && !looks_exact(x) ? near : x);
    }
    value = moved;
  };
}

}  // namespace isoform::verify
