#include <gtest/gtest.h>

#include <cstdlib>

#include "ir/ops/op.h"
#include "support/file.h"

namespace isoform::ir {
namespace {

std::string op_table() {
  std::vector<std::pair<std::string, std::string>> rows;
  for (const OpDef* op : all_ops()) {
    std::string signature;
    for (const std::string_view operand : op->operands) signature.append(", ").append(operand);
    if (op->has(kVariadic)) signature += "...";
    signature = signature.empty() ? " | " : signature.substr(2) + " | ";
    for (const AttrSpec& attr : op->attrs) {
      signature.append(&attr == op->attrs.data() ? "" : ", ").append(attr.name);
    }
    if (rows.empty() || rows.back().second != signature) rows.emplace_back("", signature);
    std::string& names = rows.back().first;
    names.append(names.empty() ? "`" : ", `").append(op->name).append("`");
  }
  std::string table = "\n| Ops | Operands | Attributes |\n| --- | --- | --- |\n";
  for (const auto& [names, signature] : rows) table += "| " + names + " | " + signature + " |\n";
  return table;
}

TEST(Manual, ListsEveryOp) {
  constexpr std::string_view kMark = "<!-- ops -->\n";
  const std::string manual = read_file("docs/ops.md");
  const size_t begin = manual.find(kMark) + kMark.size(), end = manual.rfind(kMark) - 1;
  if (std::getenv("ISOFORM_UPDATE_DOCS")) {
    return write_file("docs/ops.md", manual.substr(0, begin) + op_table() + manual.substr(end));
  }
  EXPECT_EQ(manual.substr(begin, end - begin), op_table());
}

}  // namespace
}  // namespace isoform::ir
