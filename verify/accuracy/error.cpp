#include "verify/accuracy/error.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/builder.h"
#include "ir/interpreter.h"
#include "ir/ops/ops.h"
#include "ir/rebuild.h"
#include "ir/routine.h"

namespace isoform::verify {
namespace {

ElementType wide_type(ElementType type) { return ir::is_float(type) ? ElementType::F64 : type; }

ir::Tensor widened(const ir::Tensor& tensor) {
  const ir::Type& type = tensor.type();
  const ir::Expr element = ir::Expr::read(0, type.element, ir::dims(type.rank()));
  return ir::interpret(ir::Expr::convert(wide_type(type.element), element), type.shape,
                       {&tensor, 1});
}

ir::Program widened(const ir::Program& program);

ir::Attribute widened(const ir::AttrSpec& spec, ir::Attribute attribute) {
  if (spec.kind == ir::AttrKind::Element) {
    return ir::attribute(wide_type(static_cast<ElementType>(std::get<int64_t>(attribute))));
  }
  if (const auto* tensor = std::get_if<ir::Tensor>(&attribute)) return widened(*tensor);
  if (auto* bodies = std::get_if<ir::Bodies>(&attribute)) {
    for (ir::Body& body : *bodies) body = ir::make_body(widened(*body));
  }
  return attribute;
}

ir::Program widened(const ir::Program& program) {
  ir::Builder b;
  ir::Values values;
  for (const ir::Node& node : program.nodes()) {
    ir::Values operands = ir::pick(values, node.operands);
    const ElementType wide = wide_type(node.type.element);
    if (node.is(ir::kArgument)) {
      values.push_back(b.argument(node.type.with(wide)));
    } else if (node.is(ir::kBitcastConvert)) {
      const ir::Value narrow = b.convert(operands[0], program[node.operands[0]].type.element);
      values.push_back(b.convert(b.copy(node, {narrow}), wide));
    } else if (node.is(ir::kRoutine)) {
      values.push_back(b[ir::RoutineCall::of(node).widened().add_to(b, operands)[0]].operands[0]);
    } else if (node.is(ir::kIota)) {
      values.push_back(b.convert(b.copy(node, {}), wide));  // It converts its counts.
    } else if (node.is(ir::kConvert)) {
      const bool narrows =
          ir::bit_width(node.type.element) <= ir::bit_width(program[node.operands[0]].type.element);
      values.push_back(b.convert(narrows ? b.copy(node, operands) : operands[0], wide));
    } else {
      std::vector<ir::Attribute> attrs;
      for (const ir::AttrSpec& spec : node.op->attrs) {
        attrs.push_back(widened(spec, node.attrs[attrs.size()]));
      }
      values.push_back(b.add(*node.op, std::move(operands), std::move(attrs)));
    }
  }
  return b.finish(ir::pick(values, program.results()));
}

/// The distance from 1 to the next number, and the least normal number.
std::pair<double, double> limits_of(ElementType type) {
  if (!ir::is_float(type)) return {0, 1};
  const ir::Scalar one = ir::Scalar::of_float(type, 1);
  const double last_place = ir::Scalar{type, one.bits + 1}.to_float() - 1;
  return {last_place, ir::Scalar{type, 1}.to_float() / last_place};
}

}  // namespace

std::vector<ir::Tensor> true_results(const ir::Program& program,
                                     std::span<const ir::Tensor> arguments) {
  std::vector<ir::Tensor> wide;
  for (const ir::Tensor& argument : arguments) wide.push_back(widened(argument));
  return ir::interpret(widened(ir::expanded(program)), wide);
}

void Deviation::add(const ir::Tensor& got, const ir::Tensor& truth) {
  const ElementType type = got.type().element;
  const auto [last_place, least_normal] = limits_of(type);
  last_place_ = std::max(last_place_, last_place);
  magnitude_ = std::max(magnitude_, least_normal);
  for (int64_t k = 0, count = got.type().count(); k < count; ++k) {
    const double value = got.at(k).to_float(), wanted = truth.at(k).to_float();
    if (std::isnan(wanted)) continue;
    if (std::isinf(value) && got.at(k) == ir::Scalar::of_float(type, wanted)) continue;
    const double error = std::abs(value - wanted);
    error_ = std::max(error_, std::isnan(error) ? std::numeric_limits<double>::infinity() : error);
    if (std::isfinite(wanted)) magnitude_ = std::max(magnitude_, std::abs(wanted));
  }
}

bool Deviation::is_far_above(const Deviation& other) const {
  constexpr double kTimesWorse = 16, kFewPlaces = 4;
  return relative() > kTimesWorse * other.relative() + kFewPlaces * last_place_;
}

}  // namespace isoform::verify
