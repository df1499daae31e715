#include <gtest/gtest.h>

#include <cstdlib>
#include <map>

#include "formats/mlir/print.h"
#include "formats/mlir/read.h"
#include "ir/builder.h"
#include "support/file.h"

namespace isoform::formats {
namespace {

std::string parsed_map(const std::string& text) {
  try {
    return parse_affine_map(Source("map", text)).str();
  } catch (const Error& error) {
    const std::string message = error.what();
    return message.substr(0, message.find('\n'));
  }
}

TEST(AffineMaps, AreReadInEachSpellingAndRefusedEachForItsOwnReason) {
  const std::pair<const char*, const char*> kCases[] = {
      {"(i, j)[n] -> (j, i + n)", "(d0, d1)[s0] -> (d1, d0 + s0)"},
      {"affine_map<(d0) -> (2 * (d0 + 1) - d0)>", "(d0) -> (d0 + 2)"},
      {"#map = affine_map<() -> (-7 floordiv 2, -7 ceildiv 2, -7 mod 2)>", "() -> (-4, -3, 1)"},
      {"(a, b) -> (a * b)", "map:1:14: error: a product of two dimensions is not affine"},
      {"(a, b) -> (a mod b)", "map:1:18: error: a dimension as divisor is not affine"},
      {"(a) -> (a floordiv (2 - 2))", "map:1:20: error: division by zero"},
      {"(a) -> (a ceildiv -2)", "map:1:19: error: a divisor must be positive"},
      {"(a) -> (a + 9223372036854775808)",
       "map:1:13: error: this constant is too large for 64 bits"},
      {"(a) -> (a * 4294967296 * 4294967296)",
       "map:1:24: error: a constant is too large: this result overflows 64 bits"},
      {"(a) -> (b)", "map:1:9: error: 'b' is not a dimension or symbol of this map"},
      {"(a, a) -> (a)", "map:1:5: error: 'a' is declared twice"},
      {"(a) -> (a) a", "map:1:12: error: expected the end of the map, but found 'a'"},
  };
  for (const auto& [text, expected] : kCases) EXPECT_EQ(parsed_map(text), expected) << text;
}

TEST(MlirLocations, LeadToTheInnermostPythonLineEvenThroughACall) {
  const ir::Program program = read_mlir(Source("f.mlir", R"mlir(#inner = loc("model.py":7:22 to :30)
func.func @main(%x: tensor<f32> loc("x")) -> tensor<f32> {
  %0 = call @helper(%x) : (tensor<f32>) -> tensor<f32> loc("jit(f)"(callsite(#inner at #outer)))
  return %0 : tensor<f32>
}
func.func private @helper(%x: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.abs %x : tensor<f32> loc(unknown)
  return %0 : tensor<f32>
}
#outer = loc("main.py":1:1))mlir"));
  const Location& location = *program[program.results()[0]].location;
  EXPECT_EQ(location.place, "f.mlir:7:8");
  EXPECT_EQ(location.origin, "model.py:7");
  EXPECT_EQ(program.argument_names()[0], "x");
}

TEST(StablehloModules, CallTheirFunctionsInOrderAndKeepStringsAsText) {
  const ir::Type type{ElementType::F32, {2}};
  const auto unary = [&](ir::ScalarOp op) {
    ir::Builder b;
    return b.finish({b.apply(op, {b.argument(type)})});
  };
  const CalledFunction calls[] = {
      {"a b", unary(ir::ScalarOp::Abs), {{"isoform.backend", "\"}\n"}}, {0}},
      {"second", unary(ir::ScalarOp::Sqrt), {}, {1}}};
  const std::string text = print_stablehlo({&type, 1}, calls, {2, 0});
  EXPECT_NE(text.find(R"(attributes {isoform.backend = "\22}\0A"})"), std::string::npos) << text;

  ir::Builder b;
  const ir::Value x = b.argument(type);
  const ir::Value root = b.apply(ir::ScalarOp::Sqrt, {b.apply(ir::ScalarOp::Abs, {x})});
  EXPECT_EQ(read_mlir(Source("module", text)).str(), b.finish({root, x}).str());
}

std::string mlir_op_table() {
  std::map<std::string, std::string> ops_by_dialect;
  for (const std::string& name : supported_mlir_ops()) {
    std::string& ops = ops_by_dialect[name.substr(0, name.find('.'))];
    ops += (ops.empty() ? "" : ", ") + name.substr(name.find('.') + 1);
  }
  std::string table = "\n| Dialect | Ops |\n| --- | --- |\n";
  for (const auto& [dialect, ops] : ops_by_dialect)
    table += "| `" + dialect + "` | " + ops + " |\n";
  return table;
}

TEST(MlirManual, ListsTheOpsThatTheReaderSupports) {
  constexpr std::string_view kMark = "<!-- ops -->\n";
  const std::string manual = read_file("docs/mlir.md");
  const size_t begin = manual.find(kMark) + kMark.size(), end = manual.rfind(kMark) - 1;
  if (std::getenv("ISOFORM_UPDATE_DOCS")) {
    return write_file("docs/mlir.md",
                      manual.substr(0, begin) + mlir_op_table() + manual.substr(end));
  }
  EXPECT_EQ(manual.substr(begin, end - begin), mlir_op_table())
      << "Run this test with ISOFORM_UPDATE_DOCS=1 to regenerate the table.";
}

}  // namespace
}  // namespace isoform::formats
