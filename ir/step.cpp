#include "ir/step.h"

#include <fmt/format.h>

#include "ir/ops/ops.h"

namespace isoform::ir {
namespace {

void write_term(const Program& claim, Value v, std::string& text) {
  constexpr size_t kLongestSide = 400;  // Shared subterms would make it exponential.
  const Node& node = claim[v];
  if (text.size() > kLongestSide) {
    text += "...";
  } else if (node.is(kArgument)) {
    text += variable_name(v);
  } else if (node.is(kConstant)) {
    text += node.type.rank() == 0 ? node.value().at(0).str() : "constant " + node.type.str();
  } else if (node.is(kBroadcastInDim) && claim[node.operands[0]].is(kConstant) &&
             node.ints("dims").empty()) {
    text += fmt::format("splat({})", claim[node.operands[0]].value().at(0).str());
  } else {
    text.append(node.op->name).append("(");
    for (const Value operand : node.operands) {
      write_term(claim, operand, text);
      text += ", ";
    }
    for (size_t k = 0; k < node.op->attrs.size(); ++k) {
      if (node.op->attrs[k].kind != AttrKind::Regions) {
        text += str(node.op->attrs[k], node.attrs[k]) + ", ";
      }
    }
    if (text.ends_with(", ")) text.resize(text.size() - 2);
    text += ")";
  }
}

}  // namespace

std::string variable_name(Value k) {
  return k < 26 ? std::string(1, static_cast<char>('a' + k)) : fmt::format("v{}", k);
}

std::string term_text(const Program& claim, Value v) {
  std::string text;
  write_term(claim, v, text);
  return text;
}

}  // namespace isoform::ir
