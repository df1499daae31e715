// The elementwise ops of chlo that StableHLO lacks.

#include <cmath>

#include "formats/formulas.h"
#include "formats/mlir/dialects/dialects.h"
#include "formats/mlir/dialects/stablehlo.h"
#include "formats/mlir/syntax/literal.h"

namespace isoform::formats::mlir {
namespace {

using BinaryFunction = Term (*)(Term, Term);

/// Each has a broadcasting form too.
constexpr std::pair<std::string_view, BinaryFunction> kBinaryFunctions[] = {
    {"next_after", next_after}, {"polygamma", polygamma}, {"zeta", zeta}};

Results read_special(const SpecialFunction& function, Site& s) {
  return function(s.only_operand());
}

Results read_binary(BinaryFunction function, Site& s) {
  const auto [x, y] = s.operands_alike();
  return function(x, y);
}

Results read_square(Site& s) { return square(s.only_operand()); }
Results read_is_inf(Site& s) { return abs(require_float(s.only_operand())) == INFINITY; }
Results read_is_pos_inf(Site& s) { return require_float(s.only_operand()) == INFINITY; }
Results read_is_neg_inf(Site& s) { return require_float(s.only_operand()) == -INFINITY; }

Results read_constant_like(Site& s) {
  const Term x = s.only_operand();
  const Attr& value = s.attr({"value"});
  return x.like(parse_scalar(value.text, value.type ? value.type->type.element : x.element()));
}

/// The operands with NumPy's broadcasting, or with the lower rank placed by broadcast_dimensions.
Terms broadcast_operands(Site& s, size_t count) {
  s.require_operands(count);
  Terms operands = terms_of(s.b, s.operands());
  const Ints shape = s.result_type().shape;
  const Attr* given = s.find({"broadcast_dimensions"});
  const Ints dims = s.optional_ints(given);
  s.check_axes(dims, static_cast<int>(shape.size()), "broadcast_dimensions");
  for (Term& x : operands) {
    const bool is_placed = given && x.rank() < std::ssize(shape);
    x = is_placed ? x.broadcast(shape, dims) : x.broadcast_to(shape);
  }
  return operands;
}

Results read_broadcast_op(ScalarOp op, Site& s) {
  return s.b.apply(op, values_of(broadcast_operands(s, ir::info(op).arity)));
}

Results read_broadcast_function(BinaryFunction function, Site& s) {
  const Terms x = broadcast_operands(s, 2);
  if (x[0].element() != x[1].element()) fail("the operands of {} need one element type", s.op.name);
  return function(x[0], x[1]);
}

/// Of real numbers.
Results read_conjugate(Site& s) { return broadcast_operands(s, 1)[0]; }

Results read_broadcast_compare(Site& s) {
  const Terms x = broadcast_operands(s, 2);
  return compare(s, x[0], x[1]);
}

}  // namespace

void add_chlo_readers(OpReaders& readers) {
  for (const SpecialFunction& function : special_functions()) {
    readers.push_back(
        {fmt::format("chlo.{}", function.name), std::bind_front(read_special, function)});
  }
  for (const auto& [name, function] : kBinaryFunctions) {
    readers.push_back({fmt::format("chlo.{}", name), std::bind_front(read_binary, function)});
    readers.push_back({fmt::format("chlo.broadcast_{}", name),
                       std::bind_front(read_broadcast_function, function)});
  }
  for (const ir::OpDef* op : ir::all_ops()) {
    if (!op->scalar || op->operands.size() == 1 || op->scalar == ScalarOp::Fma) continue;
    readers.push_back({fmt::format("chlo.broadcast_{}", op->name),
                       std::bind_front(read_broadcast_op, *op->scalar)});
  }
  readers.insert(readers.end(), {
                                    {"chlo.broadcast_compare", read_broadcast_compare},
                                    {"chlo.conj", read_conjugate},
                                    {"chlo.constant_like", read_constant_like},
                                    {"chlo.is_inf", read_is_inf},
                                    {"chlo.is_neg_inf", read_is_neg_inf},
                                    {"chlo.is_pos_inf", read_is_pos_inf},
                                    {"chlo.mulhi", std::bind_front(read_binary, multiply_high)},
                                    {"chlo.square", read_square},
                                });
}

}  // namespace isoform::formats::mlir
