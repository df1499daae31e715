#include "formats/mlir/dialects/dialects.h"

#include <algorithm>

#include "formats/mlir/read.h"
#include "formats/mlir/syntax/literal.h"

namespace isoform::formats::mlir {
namespace {

/// Sorted by name.
const OpReaders& all_readers() {
  static const OpReaders readers = [] {
    OpReaders all;
    add_stablehlo_readers(all);
    add_stablehlo_algebra_readers(all);
    add_stablehlo_complex_readers(all);
    add_stablehlo_matrix_readers(all);
    add_stablehlo_region_readers(all);
    add_stablehlo_random_readers(all);
    add_chlo_readers(all);
    add_arith_readers(all);
    add_tensor_readers(all);
    add_linalg_readers(all);
    add_linalg_named_readers(all);
    add_scf_readers(all);
    std::ranges::sort(all, {}, &OpReader::name);
    return all;
  }();
  return readers;
}

std::string why_unsupported(const Op& op) {
  const std::string_view name = op.name;
  constexpr std::string_view kCollectives[] = {
      "stablehlo.all_gather",           "stablehlo.all_reduce",         "stablehlo.all_to_all",
      "stablehlo.collective_broadcast", "stablehlo.collective_permute", "stablehlo.reduce_scatter",
      "stablehlo.partition_id",         "stablehlo.replica_id",         "sdy.manual_computation"};
  if (std::ranges::count(kCollectives, name) > 0) {
    return "it is a collective, and a program runs on one device";
  }
  if (name.starts_with("mhlo.")) return "convert the program from MHLO to StableHLO";
  if (name.starts_with("memref.")) return "pass the program as it was before bufferization";
  if (name.starts_with("shape.")) return std::string(kSymbolicAdvice);
  for (const TypeSyntax& type : ir::join(op.types.inputs, op.types.results)) {
    if (type.kind != TypeSyntax::Kind::Unsupported) continue;
    return fmt::format("neither is its type, {:.80}", type.text);
  }
  return "";
}

}  // namespace

const OpReader& reader_for(const Op& op, const Source& source) {
  const OpReaders& readers = all_readers();
  const auto found = std::ranges::lower_bound(readers, op.name, std::less<>(), &OpReader::name);
  if (found != readers.end() && found->name == op.name) return *found;
  if (is_terminator(op)) source.fail(op.at, fmt::format("{} must end its region", op.name));
  source.fail(op.at, fmt::format("the op {:.80} is not supported", op.name), why_unsupported(op));
}

Results read_constant(Site& s) {
  s.require_operands(0);
  const Attr& value = s.positional(0, {"value"});
  if (value.kind == Attr::Kind::Number || value.kind == Attr::Kind::Word) {
    const bool is_boolean = value.kind == Attr::Kind::Word;
    const ElementType element = is_boolean ? ElementType::I1 : s.result_element();
    const ir::Scalar scalar = parse_scalar(value.text, element);
    if (!is_boolean && s.result_syntax().is_index) return Binding::of_index(scalar.to_int());
    return s.b.scalar(scalar);
  }
  const ir::Tensor& elements = s.in.elements(value);
  return elements.type().rank() == 0 ? s.b.splat(elements.at(0), value.type->type.shape)
                                     : s.b.constant(elements);
}

Results read_identity(Site& s) { return s.bindings(); }

}  // namespace isoform::formats::mlir

std::vector<std::string> isoform::formats::supported_mlir_ops() {
  std::vector<std::string> names;
  for (const mlir::OpReader& reader : mlir::all_readers()) names.push_back(reader.name);
  return names;
}
