// One libFuzzer program for every parser; ISOFORM_FUZZ names which. An isoform::Error is a fine
// answer to any input. Any other exception, and whatever the sanitizers see, is a fault.

#include <cstdlib>
#include <map>

#include "egraph/egglog.h"
#include "formats/arrays/npy.h"
#include "formats/mlir/print.h"
#include "formats/mlir/read.h"
#include "formats/onnx/read.h"
#include "ir/affine/simplify.h"
#include "ir/limits.h"
#include "rules/dsl/rule.h"
#include "support/error.h"

namespace isoform {
namespace {

using Parser = void (*)(std::string bytes);

void read_onnx(std::string bytes) {
  const auto model = formats::OnnxModel::parse(std::move(bytes), "fuzz");
  std::vector<ir::Type> arguments;
  for (const formats::DeclaredInput& input : model.inputs()) {
    ir::Type& type = arguments.emplace_back(ir::Type{input.element});
    if (!input.dimensions) continue;
    for (const auto& [size, symbol] : *input.dimensions) type.shape.push_back(size.value_or(2));
    ir::check_limits(type);
  }
  model.build(arguments);
}

/// Whatever is read and printed must be read again.
void read_and_print_mlir(std::string bytes) {
  const std::string printed =
      formats::print_mlir(formats::read_mlir(Source("fuzz", std::move(bytes))), Dialect::StableHlo);
  try {
    formats::read_mlir(Source("printed", printed));
  } catch (const Error& error) {
    bug(error.what());
  }
}

const std::map<std::string, Parser> kParsers{
    {"mlir", read_and_print_mlir},
    {"onnx", read_onnx},
    {"rules", [](std::string bytes) { rules::parse_rules(Source("fuzz", std::move(bytes))); }},
    {"affine",
     [](std::string bytes) {
       ir::simplify(formats::parse_affine_map(Source("fuzz", std::move(bytes))).results);
     }},
    {"npy",
     [](std::string bytes) {
       formats::npy_header(formats::parse_npy(std::move(bytes), "fuzz").type());
     }},
    {"egg",
     [](std::string bytes) {
       egraph::run_egglog(Source("fuzz", std::move(bytes)), {.nodes = 500, .matches = 5000});
     }},
};

}  // namespace
}  // namespace isoform

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  static const char* name = std::getenv("ISOFORM_FUZZ");
  static const isoform::Parser parse = isoform::kParsers.at(name ? name : "mlir");
  try {
    parse({data, size});
  } catch (const isoform::Error&) {
    return 0;
  }
  return 0;
}
