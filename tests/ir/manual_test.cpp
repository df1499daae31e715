#include "tests/manual.h"

#include "ir/ops/op.h"
#include "support/text.h"

namespace isoform::ir {
namespace {

std::string op_table() {
  std::vector<std::pair<std::vector<std::string>, std::string>> rows;  // Names, and a signature.
  for (const OpDef* op : all_ops()) {
    const std::string signature = joined(op->operands, ", ", &ir::OperandSpec::name) +
                                  (op->has(kVariadic) ? "... | " : " | ") +
                                  joined(op->attrs, ", ", &AttrSpec::name);
    if (rows.empty() || rows.back().second != signature) rows.push_back({{}, signature});
    rows.back().first.push_back("`" + std::string(op->name) + "`");
  }
  std::string table = "\n| Ops | Operands | Attributes |\n| --- | --- | --- |\n";
  for (const auto& [names, signature] : rows) {
    table += "| " + joined(names) + " | " + signature + " |\n";
  }
  return table;
}

TEST(Manual, ListsEveryOp) { expect_manual_table("docs/ops.md", op_table()); }

}  // namespace
}  // namespace isoform::ir
