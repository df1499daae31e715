#include <gtest/gtest.h>

#include <map>

#include "formats/onnx/read.h"
#include "support/text.h"
#include "tests/manual.h"

namespace isoform::formats {
namespace {

std::string op_table() {
  std::string table = "\n| Domain | Ops |\n| --- | --- |\n";
  std::map<std::string, std::vector<std::string_view>> ops_by_domain;
  for (const std::string_view name : onnx_ops()) {
    const size_t start = name.rfind('.') + 1;
    ops_by_domain[start == 0 ? "ai.onnx" : std::string(name.substr(0, start - 1))].push_back(
        name.substr(start));
  }
  for (const auto& [domain, ops] : ops_by_domain)
    table += "| `" + domain + "` | " + joined(ops) + " |\n";
  return table;
}

TEST(OnnxManual, ListsTheOpsThatTheReaderSupports) {
  expect_manual_table("docs/onnx.md", op_table());
}

}  // namespace
}  // namespace isoform::formats
