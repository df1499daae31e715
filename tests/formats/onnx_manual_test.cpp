#include <gtest/gtest.h>

#include <map>

#include "formats/onnx/read.h"
#include "support/text.h"
#include "tests/manual.h"

namespace isoform::formats {
namespace {

std::string op_table() {
  std::string table = "\n| Ops | Inputs needed at compile time |\n| --- | --- |\n";
  std::map<std::string, std::vector<std::string_view>> ops_by_inputs;
  for (const auto& [name, inputs] : onnx_ops()) {
    const auto quoted = [](std::string_view input) { return "`" + std::string(input) + "`"; };
    ops_by_inputs[joined(inputs, ", ", quoted)].push_back(name);
  }
  for (const auto& [inputs, ops] : ops_by_inputs) {
    table += "| " + joined(ops) + " | " + (inputs.empty() ? "none" : inputs) + " |\n";
  }
  return table;
}

TEST(OnnxManual, ListsTheOpsThatTheReaderSupports) {
  expect_manual_table("docs/onnx.md", op_table());
}

}  // namespace
}  // namespace isoform::formats
