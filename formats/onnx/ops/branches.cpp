// If: one branch where the condition is known at compile time, and a `case` otherwise.

#include <algorithm>

#include <array>
#include "formats/onnx/call.h"
#include "formats/onnx/closed_body.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

using Requirements = std::vector<ir::Builder::Requirement>;

Terms branch(const Call& call) {
  const auto import = [&](std::string_view name) {
    const auto& graph = call.attribute(name).graph;
    if (!graph) fail("attribute '{}' must be a graph", name);
    return call.import_graph(*graph);
  };
  const Term condition = call.input(0).reshape({}).to(ElementType::I1);
  if (const auto known = call.sizes.numbers(condition.value())) {
    return import(known->at(0).bits ? "then_branch" : "else_branch");
  }

  // Both branches are imported in place, where they see the enclosing scopes, and then moved out.
  const ir::Value first_inside = call.builder.size();
  const Requirements before = call.builder.take_requirements();
  std::array<Terms, 2> sides;
  std::array<Requirements, 2> required;
  for (const int k : {0, 1}) {
    sides[k] = import(k == 0 ? "else_branch" : "then_branch");
    required[k] = call.builder.take_requirements();
  }
  for (const auto& [assertion, holds] : before) call.builder.require(holds, assertion);
  if (!std::ranges::equal(sides[0], sides[1], {}, &Term::type, &Term::type)) {
    fail("its branches give different shapes or types, so '{}' must be known at compile time",
         call.node.inputs[0]);
  }
  ClosedBody body(call.builder, first_inside);
  for (const int k : {0, 1}) {
    for (Term& result : sides[k]) result = body.bring(result);
    for (auto& [assertion, holds] : required[k])
      holds = body.bring(condition.sibling(holds)).value();
  }
  ir::Bodies branches;
  for (const int k : {0, 1}) {
    for (const auto& [assertion, holds] : required[k]) body.builder().require(holds, assertion);
    branches.push_back(ir::make_body(body.builder().finish(values_of(sides[k]))));
    body.builder().take_requirements();
  }
  const ir::Values operands = ir::join({condition.to(ElementType::I32).value()}, body.captured());
  return terms_of(call.builder, call.builder.add_opaque(ir::kCase, operands, {branches}));
}

}  // namespace

OpTable branch_ops() { return {{"If", {1, "else_branch then_branch"}, branch}}; }

}  // namespace isoform::formats::onnx
