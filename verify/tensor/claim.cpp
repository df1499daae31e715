#include "verify/tensor/claim.h"

#include <algorithm>

#include "ir/ops/ops.h"
#include "support/error.h"
#include "support/task.h"
#include "verify/scalar/fold.h"
#include "verify/tensor/equality.h"
#include "verify/tensor/indices.h"

namespace isoform::verify {

using ir::Expr;

namespace {

constexpr int kMostParts = 50'000;

/// A gather by an iota, or by moved parts of one, as a plain read, from which the pairing of a
/// sum's terms can be guessed.
Expr without_counted_index(const Expr& element, const ir::Bounds& bounds) {
  if (element->kind != Expr::Kind::Bind) return element;
  const Expr& value = element->args[0];
  const Expr& count = applies(value, ir::ScalarOp::Convert) ? value->args[0] : value;
  if (count->kind != Expr::Kind::Index) return element;
  const ir::Interval range = ir::range_of(count->index[0], bounds);
  if (range.low < 0 || range.high > ir::Scalar::highest(value->type).to_int()) return element;
  const int depth = element->first_dim;
  const ir::Affine position = min(count->index[0], element->index[0]);
  return ir::substitute(element->args[1], ir::join(ir::dims(depth), {position}), depth);
}

}  // namespace

Outcome prove_equal(const Expr& left, const Expr& right, const ir::Affines& shape,
                    const Premises& premises) {
  if (left == right) return {true};
  const std::optional<Context> context = Context{premises.sizes}.extended(shape, truth(true));
  if (!context) return {true};
  Equality equality(premises);
  const Expr a = fold_all(left), b = fold_all(right);
  const bool is_proved = equal_by_masks(equality, a, b, *context) || equality.equal(a, b, *context);
  Outcome outcome = equality.outcome();
  outcome.is_proved = is_proved;
  return outcome;
}

bool has_one_float_type(std::vector<ElementType> types) {
  std::erase_if(types, [](ElementType type) { return !ir::is_float(type); });
  return std::ranges::adjacent_find(types, std::not_equal_to()) == types.end();
}

std::vector<Expr> inlined_results(const ir::Program& program) {
  std::vector<Expr> definitions;
  for (ir::Value v = 0; v < program.size(); ++v) {
    const ir::Node& node = program[v];
    Expr element;
    if (node.is(ir::kConstant) && node.value().is_splat()) {
      element = Expr::constant(node.value().at(0));
    } else if (node.is(ir::kConstant) || node.is(ir::kArgument)) {
      element = Expr::read(v, node.type.element, ir::dims(node.type.rank()));
    } else {
      const std::vector<Expr> operands =
          ir::pick(definitions, ir::Ints(node.operands.begin(), node.operands.end()));
      element = inline_operands(program.define(v), node.type.rank(), operands);
    }
    stop_if_interrupted();
    int parts = 0;
    ir::for_each(element, [&](const Expr&) { ++parts; });
    if (parts > kMostParts)
      fail("an element takes more than {} operations to write out", kMostParts);
    const ir::Bounds bounds = ir::bounds_of(node.type.shape);
    definitions.push_back(ir::simplify(without_counted_index(element, bounds), bounds));
  }
  return ir::pick(definitions, ir::Ints(program.results().begin(), program.results().end()));
}

}  // namespace isoform::verify
