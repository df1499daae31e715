// If: one branch where the condition is known at compile time, and a `case` otherwise.

#include <algorithm>

#include "formats/onnx/call.h"
#include "formats/onnx/closed_body.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

Terms branch(const Call& call) {
  const auto import = [&](std::string_view name) {
    const auto& graph = call.attribute(name).graph;
    if (!graph) fail("attribute '{}' must be a graph", name);
    return call.import_graph(*graph);
  };
  const Term condition = call.input(0).reshape({}).to(ElementType::I1);
  if (const auto known = call.builder.evaluate(condition.value())) {
    return import(known->at(0).bits ? "then_branch" : "else_branch");
  }

  // Both branches are imported in place, where they see the enclosing scopes, and then moved out.
  const ir::Value first_inside = call.builder.size();
  Terms sides[] = {import("else_branch"), import("then_branch")};
  if (!std::ranges::equal(sides[0], sides[1], {}, &Term::type, &Term::type)) {
    fail("its branches give different shapes or types, so '{}' must be known at compile time",
         call.node.inputs[0]);
  }
  ClosedBody body(call.builder, first_inside);
  for (Terms& side : sides) {
    for (Term& result : side) result = body.bring(result);
  }
  ir::Bodies branches;
  for (const Terms& side : sides) {
    branches.push_back(ir::make_body(body.builder().finish(values_of(side))));
  }
  const ir::Values operands = ir::join({condition.to(ElementType::I32).value()}, body.captured());
  return terms_of(call.builder, call.builder.add_opaque(ir::kCase, operands, {branches}));
}

}  // namespace

OpTable branch_ops() { return {{"If", branch}}; }

}  // namespace isoform::formats::onnx
