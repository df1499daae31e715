#include "verify/tensor/claim.h"

#include <algorithm>

#include "ir/ops/ops.h"
#include "verify/scalar/fold.h"
#include "verify/tensor/equality.h"

namespace isoform::verify {

using ir::Expr;

Outcome prove_equal(const Expr& left, const Expr& right, const ir::Affines& shape,
                    const Premises& premises) {
  if (left == right) return {true};
  const std::optional<Context> context = Context{premises.sizes}.extended(shape, truth(true));
  if (!context) return {true};
  Equality equality(premises);
  const bool is_proved = equality.equal(fold_all(left), fold_all(right), *context);
  Outcome outcome = equality.outcome();
  outcome.is_proved = is_proved;
  return outcome;
}

bool has_one_float_type(std::vector<ElementType> types) {
  std::erase_if(types, [](ElementType type) { return !ir::is_float(type); });
  return std::ranges::adjacent_find(types, std::not_equal_to()) == types.end();
}

Expr inline_operands(const Expr& definition, int rank, std::span<const Expr> operands) {
  return ir::replace_reads(definition, rank, [&](const Expr& read, int depth) {
    return ir::substitute(operands[read->source], read->index, depth);
  });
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
    definitions.push_back(ir::simplify(element, ir::bounds_of(node.type.shape)));
  }
  return ir::pick(definitions, ir::Ints(program.results().begin(), program.results().end()));
}

}  // namespace isoform::verify
