#include <gtest/gtest.h>

#include <map>

#include "formats/mlir/print.h"
#include "formats/mlir/print/lower.h"
#include "formats/mlir/read.h"
#include "ir/builder.h"
#include "ir/interpreter.h"
#include "ir/ops/winograd.h"
#include "tests/manual.h"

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

/// Small integers, so that every sum is exact in any order.
ir::Value counting(ir::Builder& b, const ir::Type& type) {
  ir::Tensor tensor(type);
  for (int64_t i = 0; i < type.count(); ++i) {
    tensor.set(i, ir::Scalar::of_int(type.element, i * i % 13 - 3));
  }
  return b.constant(tensor);
}

TEST(MlirPrinters, PrintAnOpThatTheyDoNotKnowFromItsDefinition) {
  ir::Builder b;
  const auto floats = [&](Ints shape) { return counting(b, {ElementType::F32, shape}); };
  const ir::Program program =
      b.finish({b.add(ir::kWinogradInput, {floats({1, 4, 3, 2})}, {Ints{1, 0}, Ints{2, 1}}),
                b.add(ir::kWinogradFilter, {floats({3, 3, 2, 1})}),
                b.add(ir::kWinogradOutput, {floats({1, 2, 4, 4, 1, 2})}, {Ints{3, 2}})});
  for (const std::string& text :
       {print_mlir(program, Dialect::StableHlo), print_mlir(program, Dialect::Linalg)}) {
    EXPECT_EQ(ir::interpret(read_mlir(Source("printed", text)), {}), ir::interpret(program, {}));
  }
}

TEST(MlirPrinters, SpellDefinitionsWithReductionsAndIndicesFromData) {
  ir::Builder b;
  const ir::Value x = counting(b, {ElementType::F16, {2, 5, 4}});
  const ir::Value w = counting(b, {ElementType::F16, {3, 2, 2}});
  const ir::Value indices = counting(b, {ElementType::I8, {5}});
  const ir::Value start = b.scalar({ElementType::U64, UINT64_MAX});
  const ir::Program program = b.finish(
      {b.convolution(x, w, {.low = {1}, .x_dilation = {2}}, 2, ElementType::F16),
       b.reduce(x, b.scalar(ir::Scalar::of_int(ElementType::F16, 7)), {0}, ScalarOp::Maximum),
       b.gather(x, indices, 1),
       b.add(ir::kDynamicUpdateSlice, {x, b.slice_axis(w, 0, 0, 1), start, start, start}),
       b.bitcast(x, ElementType::I16)});
  const ir::Program spelled = mlir::lower(program, [](const mlir::Lowered& site) {
    return site.node.op->define ? ir::Values{mlir::spell_definition(site)} : ir::Values{};
  });
  EXPECT_EQ(spelled.str().find("convolution"), std::string::npos);
  EXPECT_EQ(ir::interpret(spelled, {}), ir::interpret(program, {}));
}

std::string mlir_op_table() {
  std::map<std::string, std::string> ops_by_dialect;
  for (const std::string& name : supported_mlir_ops()) {
    std::string& ops = ops_by_dialect[name.substr(0, name.find('.'))];
    ops += (ops.empty() ? "" : ", ") + name.substr(name.find('.') + 1);
  }
  std::string table = "\n| Dialect | Ops |\n| --- | --- |\n";
  for (const auto& [dialect, ops] : ops_by_dialect) {
    table += "| `" + dialect + "` | " + ops + " |\n";
  }
  return table;
}

TEST(MlirManual, ListsTheOpsThatTheReaderSupports) {
  expect_manual_table("docs/mlir.md", mlir_op_table());
}

}  // namespace
}  // namespace isoform::formats
