#include "formats/mlir/print/generic.h"

#include <algorithm>
#include <set>

#include "formats/mlir/dialects/arith.h"
#include "formats/mlir/expand.h"
#include "formats/mlir/syntax/literal.h"
#include "support/error.h"

namespace isoform::formats::mlir {
namespace {

std::string_view cast_name(ElementType from, ElementType to) {
  const bool widens = ir::bit_width(to) > ir::bit_width(from);
  if (ir::is_float(from) && ir::is_float(to)) return widens ? "arith.extf" : "arith.truncf";
  if (ir::is_float(from)) return ir::is_signed(to) ? "arith.fptosi" : "arith.fptoui";
  if (ir::is_float(to)) return ir::is_signed(from) ? "arith.sitofp" : "arith.uitofp";
  return !widens ? "arith.trunci" : ir::is_signed(from) ? "arith.extsi" : "arith.extui";
}

std::string comparison(ScalarOp direction, ElementType element) {
  std::string name(ir::info(direction).name);
  for (char& letter : name) letter += 'a' - 'A';
  if (ir::is_float(element)) {
    return (direction == ScalarOp::Ne ? "arith.cmpf u" : "arith.cmpf o") + name;
  }
  if (direction == ScalarOp::Eq || direction == ScalarOp::Ne) return "arith.cmpi " + name;
  return (ir::is_signed(element) ? "arith.cmpi s" : "arith.cmpi u") + name;
}

std::string write_scalar_op(Writer& w, const ir::Program& program, const ir::Node& node,
                            const Names& x) {
  if (node.is(ir::kIota)) {
    return w.op("arith.index_cast {} : index to i64",
                w.op("linalg.index {} : index", node.number("axis")));
  }
  const ir::Type& from = program[node.operands.back()].type;
  const bool is_bitcast = node.is(ir::kBitcastConvert);
  if (is_bitcast && signless_type(from) == signless_type(node.type)) return x[0];
  if (is_bitcast || node.is(ir::kConvert)) {
    return w.op("{} {} : {} to {}",
                is_bitcast ? "arith.bitcast" : cast_name(from.element, node.type.element), x[0],
                element_text(from), element_text(node.type));
  }
  const std::string head = node.is(ir::kCompare)
                               ? comparison(node.scalar_op("direction"), from.element) + ','
                           : node.op->scalar == ScalarOp::Select
                               ? "arith.select"
                               : std::string(arith_name(*node.op->scalar, from.element));
  return w.op("{} {} : {}", head, listed(x), element_text(from));
}

}  // namespace

std::string_view arith_name(ScalarOp op, ElementType element) {
  if (op == ScalarOp::Fma) return "math.fma";
  const Takes takes = ir::is_float(element)    ? Takes::Floats
                      : ir::is_signed(element) ? Takes::Signed
                                               : Takes::Unsigned;
  const auto found = std::ranges::find_if(kArithOps, [&](const ArithOp& entry) {
    return entry.op == op &&
           (entry.takes == takes || (entry.takes == Takes::Signless && takes != Takes::Floats));
  });
  expect(found != std::end(kArithOps), "lowering leaves only the ops that arith and math have");
  return found->name;
}

std::string write_scalar_constant(Writer& w, ir::Scalar value) {
  return w.op("arith.constant {}{}", print_scalar(value),
              value.type == ElementType::I1 ? "" : " : " + element_text({value.type}));
}

FusedRegion::FusedRegion(const ir::Program& program, const std::vector<bool>& is_fused,
                         ir::Value root)
    : program_(program) {
  const ir::Affines loops = ir::dims(program[root].type.rank());
  const auto is_splat = [&](ir::Value v) { return splat_value(program, v).has_value(); };
  // Arithmetic on constants alone would be read back as that of one element.
  std::set<ir::Value> spread;
  const ir::Values order = depth_first({root}, [&](ir::Value v) {
    const ir::Node& node = program[v];
    if (!node.op->has(ir::kElementwise) || (v != root && !is_fused[v])) return ir::Values();
    if (std::ranges::all_of(node.operands, is_splat)) spread.insert(node.operands[0]);
    return node.operands;
  });
  for (const ir::Value v : order) {
    const ir::Node& node = program[v];
    if (is_splat(v) ? spread.contains(v) : v != root && !is_fused[v]) {
      add_input(v, v, loops);
    } else if (node.is(ir::kBroadcastInDim) && !is_splat(v)) {
      add_input(v, node.operands[0], ir::pick(loops, node.ints("dims")));
    } else if (node.is(ir::kTranspose)) {
      add_input(v, node.operands[0], ir::pick(loops, ir::inverse(node.ints("perm"))));
    } else {
      computed_.push_back(v);
    }
  }
}

void FusedRegion::add_input(ir::Value v, ir::Value tensor, ir::Affines map) {
  input_of_[v] = inputs.size();
  inputs.push_back(tensor);
  maps.push_back(std::move(map));
}

std::string FusedRegion::write(Writer& w, const Names& elements) const {
  std::map<ir::Value, std::string> names;
  for (const auto& [v, input] : input_of_) names[v] = elements[input];
  for (const ir::Value v : computed_) {
    const ir::Node& node = program_[v];
    Names operands;
    for (const ir::Value operand : node.operands) operands.push_back(names[operand]);
    w.locate(node.location.get());
    const std::optional<ir::Scalar> constant = splat_value(program_, v);
    names[v] = constant ? write_scalar_constant(w, *constant)
                        : write_scalar_op(w, program_, node, operands);
  }
  return names[computed_.back()];
}

}  // namespace isoform::formats::mlir
