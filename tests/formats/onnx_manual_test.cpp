#include <gtest/gtest.h>

#include <cstdlib>

#include "formats/onnx/read.h"
#include "support/file.h"

namespace isoform::formats {
namespace {

std::string op_table() {
  std::string table = "\n| Ops | Inputs needed at compile time |\n| --- | --- |\n";
  std::map<std::string, std::string> ops_by_inputs;
  for (const auto& [name, inputs] : onnx_ops()) {
    std::string listed;
    for (const std::string_view input : inputs) {
      listed += (listed.empty() ? "`" : ", `") + std::string(input) + "`";
    }
    std::string& ops = ops_by_inputs[listed];
    ops += (ops.empty() ? "" : ", ") + std::string(name);
  }
  for (const auto& [inputs, ops] : ops_by_inputs) {
    table += "| " + ops + " | " + (inputs.empty() ? "none" : inputs) + " |\n";
  }
  return table;
}

TEST(OnnxManual, ListsTheOpsThatTheReaderSupports) {
  constexpr std::string_view kMark = "<!-- ops -->\n";
  const std::string manual = read_file("docs/onnx.md");
  const size_t begin = manual.find(kMark) + kMark.size(), end = manual.rfind(kMark) - 1;
  if (std::getenv("ISOFORM_UPDATE_DOCS")) {
    return write_file("docs/onnx.md", manual.substr(0, begin) + op_table() + manual.substr(end));
  }
  EXPECT_EQ(manual.substr(begin, end - begin), op_table())
      << "Run this test with ISOFORM_UPDATE_DOCS=1 to regenerate the table.";
}

}  // namespace
}  // namespace isoform::formats
