// Leaves, and ops that read every operand at the result's own index.

#include "ir/ops/families.h"
#include "support/error.h"

namespace isoform::ir {
namespace {

/// The operands share a shape, and from `first` on an element type, which is returned with it.
SymbolicType common_type(const OpView& op, int first = 0) {
  for (int k = 1; k < op.operand_count(); ++k) {
    require_same_shape(op, op.shape(0), op.shape(k));
    op.require(k <= first || op.element(k) == op.element(first), "the element types differ");
  }
  return op.type(first);
}

Expr apply_to_operands(ScalarOp function, const OpView& op, const Affines& out) {
  std::vector<Expr> args;
  for (int k = 0; k < op.operand_count(); ++k) args.push_back(op.read(k, out));
  return Expr::apply(function, std::move(args));
}

SymbolicType infer_plain(const OpView& op) {
  const ScalarOp function = *op.def().scalar;
  const bool selects = function == ScalarOp::Select;
  op.require(!selects || op.element(0) == ElementType::I1, "the predicate must be i1");
  SymbolicType type = common_type(op, selects ? 1 : 0);
  op.require((info(function).accepts & type_class(type.element)) != 0,
             "not defined for this element type");
  if (function == ScalarOp::IsFinite) type.element = ElementType::I1;
  return type;
}

bool has_plain_op(ScalarOp op) {
  return op <= ScalarOp::IsFinite || op == ScalarOp::Select || op == ScalarOp::Fma;
}

const std::vector<OpDef>& plain_ops() {
  static const std::vector<OpDef>& ops = *[] {
    const std::vector<OperandSpec> kNames[] = {
        {"x"}, {"x", "y"}, {"x", "y", "z"}, {"predicate", "x", "y"}};
    auto* all = new std::vector<OpDef>;
    for (const ScalarOpInfo& function : scalar_ops()) {
      all->push_back({
          .name = function.name,
          .operands = kNames[function.op == ScalarOp::Select ? 3 : function.arity - 1],
          .traits = static_cast<uint8_t>(kElementwise | (function.commutative ? kCommutative : 0)),
          .infer = infer_plain,
          .define = [](const OpView& op,
                       const Affines& out) { return apply_to_operands(*op.def().scalar, op, out); },
          .scalar = function.op,
      });
    }
    return all;
  }();
  return ops;
}

}  // namespace

const OpDef kArgument{
    .name = "argument",
    .attrs = {{"index", AttrKind::Number},
              {"shape", AttrKind::Amounts},
              {"type", AttrKind::Element}},
    .infer = stated_type,
};

const OpDef kConstant{
    .name = "constant",
    .attrs = {{"value", AttrKind::Value}},
    .infer = [](const OpView& op) { return symbolic(std::get<Tensor>(op.attr("value")).type()); },
};

const OpDef kIota{
    .name = "iota",
    .attrs = {{"axis", AttrKind::Axis}, {"shape", AttrKind::Amounts}, {"type", AttrKind::Element}},
    .infer =
        [](const OpView& op) {
          SymbolicType type = stated_type(op);
          require_axes(op, "axis", type.rank());
          return type;
        },
    .define =
        [](const OpView& op, const Affines& out) {
          return Expr::convert(element_attr(op), Expr::index(out[op.number("axis")]));
        },
};

const OpDef kSize{
    .name = "size",
    .attrs = {{"value", AttrKind::Amounts, Length::One}, {"type", AttrKind::Element}},
    .infer =
        [](const OpView& op) {
          checked_amounts(op, "value", 1);
          return SymbolicType{element_attr(op), {}};
        },
    .define =
        [](const OpView& op, const Affines&) {
          return Expr::convert(element_attr(op), Expr::index(op.amounts("value")[0]));
        },
};

const OpDef& elementwise(ScalarOp op) {
  expect(has_plain_op(op), "the scalar op has an op of its own");
  return plain_ops()[static_cast<size_t>(op)];
}

const OpDef kCompare{
    .name = "compare",
    .operands = {"x", "y"},
    .attrs = {{"direction", AttrKind::Direction}},
    .traits = kElementwise,
    .infer = [](const OpView& op) { return SymbolicType{ElementType::I1, common_type(op).shape}; },
    .define =
        [](const OpView& op, const Affines& out) {
          return apply_to_operands(static_cast<ScalarOp>(op.number("direction")), op, out);
        },
};

const OpDef kConvert{
    .name = "convert",
    .operands = {"x"},
    .attrs = {{"type", AttrKind::Element}},
    .traits = kElementwise,
    .infer = [](const OpView& op) { return SymbolicType{element_attr(op), op.shape(0)}; },
    .define = [](const OpView& op,
                 const Affines& out) { return Expr::convert(element_attr(op), op.read(0, out)); },
};

const OpDef kBitcastConvert{
    .name = "bitcast_convert",
    .operands = {"x"},
    .attrs = {{"type", AttrKind::Element}},
    .traits = kElementwise,
    .infer =
        [](const OpView& op) {
          op.require(bit_width(op.element(0)) == bit_width(element_attr(op)), "the widths differ");
          return SymbolicType{element_attr(op), op.shape(0)};
        },
    .define = [](const OpView& op,
                 const Affines& out) { return Expr::bitcast(element_attr(op), op.read(0, out)); },
};

const OpDef kClamp{
    .name = "clamp",
    .operands = {"low", "x", "high"},
    .traits = kElementwise,
    .infer = [](const OpView& op) { return common_type(op); },
    .define =
        [](const OpView& op, const Affines& out) {
          const Expr raised = Expr::apply(ScalarOp::Maximum, {op.read(1, out), op.read(0, out)});
          return Expr::apply(ScalarOp::Minimum, {raised, op.read(2, out)});
        },
};

OpList leaf_ops() { return {&kArgument, &kConstant, &kIota, &kSize}; }

OpList elementwise_ops() {
  OpList ops;
  for (const OpDef& op : plain_ops()) {
    if (has_plain_op(*op.scalar)) ops.push_back(&op);
  }
  return join(ops, {&kCompare, &kConvert, &kBitcastConvert, &kClamp});
}

}  // namespace isoform::ir
