#include "formats/mlir/print/lower.h"

#include <algorithm>

#include <unordered_set>
#include "formats/formulas.h"
#include "formats/mlir/expand.h"
#include "ir/compose.h"
#include "ir/rebuild.h"

namespace isoform::formats::mlir {
namespace {

using ir::Node;
using ir::Value;
using ir::Values;

/// Whether each printer writes or lowers `op` in a way of its own.
bool is_known_to_printers(const ir::OpDef& op) {
  using namespace ir;
  static const OpDef* const kKnown[] = {&kArgument,
                                        &kConstant,
                                        &kIota,
                                        &kCompare,
                                        &kConvert,
                                        &kBitcastConvert,
                                        &kClamp,
                                        &kTranspose,
                                        &kReshape,
                                        &kBroadcastInDim,
                                        &kSlice,
                                        &kPad,
                                        &kReverse,
                                        &kConcatenate,
                                        &kPack,
                                        &kUnpack,
                                        &kReindex,
                                        &kDynamicSlice,
                                        &kDynamicUpdateSlice,
                                        &kGather,
                                        &kReduce,
                                        &kReduceWindow,
                                        &kDot,
                                        &kConvolution};
  return op.scalar || op.has(kOpaque) || std::ranges::count(kKnown, &op) > 0;
}

/// In text a branch names outer values, so it cannot tell two equal operands apart, and a reader
/// moves the constants among them inside.
Values lower_case(ir::Builder& b, std::span<const ir::Body> bodies, const Values& operands,
                  const Lowering& lowering) {
  const std::span<const Value> given = std::span(operands).subspan(1);
  Values passed;
  for (const Value v : given) {
    if (!is_literal(b, v) && std::ranges::count(passed, v) == 0) passed.push_back(v);
  }
  ir::Bodies branches;
  for (const ir::Body& branch : bodies) {
    ir::Builder inner;
    for (const Value v : passed) inner.argument(b.type(v));
    Values arguments;
    for (const Value v : given) {
      arguments.push_back(is_literal(b, v)
                              ? copy_literal(b, v, inner)
                              : static_cast<Value>(std::ranges::find(passed, v) - passed.begin()));
    }
    branches.push_back(
        ir::make_body(inner.finish(inner.call(lower(*branch, lowering), arguments))));
  }
  Term index(b, operands[0]);
  if (index.element() != ElementType::I32) {
    const Term wide = index.to(ElementType::I64);
    index = select((wide >= 0) & (wide < static_cast<double>(branches.size())), wide, -1)
                .to(ElementType::I32);
  }
  return b.add_opaque(ir::kCase, ir::join({index.value()}, passed), {std::move(branches)});
}

/// A body with a barrier after each step of its arithmetic, so that no compiler regroups it.
ir::Program behind_barriers(const ir::Program& body) {
  return ir::rebuilt(body, [&](ir::Builder& b, Value v, Values operands) {
    const Node& node = body[v];
    const Value copy = b.copy(node, std::move(operands));
    const bool computes = ir::is_float(node.type.element) && !node.operands.empty() &&
                          !node.op->has(ir::kMovesData) && !node.is(ir::kResult);
    return computes && v != body.results()[0] ? b.add_opaque(ir::kBarrier, {copy}, {})[0] : copy;
  });
}

/// No dialect has a fallback, so it becomes a case of the written form and the checked value.
Values lower_fallback(ir::Builder& b, const Node& node, Values operands, const Lowering& lowering) {
  const ir::Program& body = *node.bodies()[0];
  ir::Builder branch;
  const Value value = branch.argument(b.type(operands[1]));
  Values inputs;
  for (const ir::Type& type : body.argument_types()) inputs.push_back(branch.argument(type));
  const Values written = branch.call(behind_barriers(body), inputs);
  const ir::Bodies branches{ir::make_body(branch.finish(written)),
                            ir::make_body(branch.finish({value}))};
  operands[0] = b.convert(operands[0], ElementType::I32);
  return lower_case(b, branches, operands, lowering);
}

Values lower_opaque(ir::Builder& b, const Node& node, const Values& operands,
                    const Lowering& lowering) {
  if (node.is(ir::kCase)) return lower_case(b, node.bodies(), operands, lowering);
  if (node.is(ir::kFallback)) return lower_fallback(b, node, operands, lowering);
  if (node.is(ir::kBarrier) || node.is(ir::kVerbatim))
    return b.add_opaque(*node.op, operands, node.attrs.values());
  ir::Bodies bodies;
  for (const ir::Body& body : node.bodies()) {
    bodies.push_back(ir::make_body(lower(*body, lowering)));
  }
  if (node.is(ir::kFold)) {
    const auto middle = operands.begin() + std::ssize(operands) / 2;
    return ir::reduce_with(b, {operands.begin(), middle}, {middle, operands.end()},
                           node.ints("axes"), bodies[0]);
  }
  std::vector<ir::Attribute> attrs = node.attrs.values();
  attrs.back() = std::move(bodies);
  return b.add_opaque(*node.op, operands, std::move(attrs));
}

Value keep(const Lowered& site) {
  const auto& [b, source, node, operands] = site;
  if (node.is(ir::kArgument)) {
    return b.argument(node.type, source.argument_names()[node.number("index")]);
  }
  if (node.is(ir::kConstant)) return b.constant(node.value());
  if (node.is(ir::kReshape)) return b.reshape(operands[0], node.type.shape);
  if (node.is(ir::kBroadcastInDim)) {
    return b.broadcast(operands[0], node.type.shape, node.ints("dims"));
  }
  if (node.is(ir::kConvert)) return b.convert(operands[0], node.type.element);
  if (node.is(ir::kBitcastConvert)) return b.bitcast(operands[0], node.type.element);
  return b.copy(node, operands);
}

/// The dialects have only the dynamic op.
Values lower_update(const Lowered& site, const Lowering& lowering) {
  Values operands = site.operands;
  for (const int64_t start : site.node.ints("start")) {
    operands.push_back(site.b.scalar(ir::Scalar::of_int(ElementType::I64, start)));
  }
  const Value update = site.b.add(ir::kDynamicUpdateSlice, operands);
  const Values lowered = lowering({site.b, site.source, site.b[update], operands});
  return lowered.empty() ? Values{update} : lowered;
}

Values lower_node(const Lowered& site, const Lowering& lowering) {
  if (site.node.is(ir::kUpdateSlice)) return lower_update(site, lowering);
  if (!is_known_to_printers(*site.node.op)) return {spell_definition(site)};
  if (site.node.op->scalar == ScalarOp::Fma && ir::bit_width(site.node.type.element) < 32) {
    const auto wide = [&](size_t k) { return site.operand(k).widened(); };
    return {fma_in_double(wide(0), wide(1), wide(2)).to(site.node.type.element).value()};
  }
  if (Values values = lowering(site); !values.empty()) return values;
  if (site.node.op->has(ir::kOpaque)) {
    return lower_opaque(site.b, site.node, site.operands, lowering);
  }
  return {keep(site)};
}

/// The plain tensor with each tiled axis split into a count and a tile.
struct SplitAxes {
  Ints padded, split;
  Ints to_packed;  ///< The transpose from `split` to the packed tensor.

  SplitAxes(const Node& node, const Ints& plain) : padded(plain) {
    const Ints &pos = node.ints("pos"), &tiles = node.ints("tiles");
    Ints count_axes;
    for (int64_t axis = 0; axis < std::ssize(plain); ++axis) {
      const auto tiled = std::ranges::find(pos, axis);
      const int64_t tile = tiled == pos.end() ? 1 : tiles[tiled - pos.begin()];
      count_axes.push_back(std::ssize(split));
      split.push_back((plain[axis] + tile - 1) / tile);
      padded[axis] = split.back() * tile;
      if (tiled != pos.end()) split.push_back(tile);
    }
    to_packed = ir::pick(count_axes, node.ints("outer"));
    for (const int64_t axis : pos) to_packed.push_back(count_axes[axis] + 1);
  }
};

}  // namespace

ir::Program lower(const ir::Program& program, const Lowering& lowering) {
  ir::Builder b;
  std::vector<Values> lowered;
  const auto lowered_values = [&](Values values) {
    for (Value& v : values) v = lowered[v][0];
    return values;
  };
  for (const Node& node : program.nodes()) {
    if (node.is(ir::kResult)) {
      lowered.push_back({lowered[node.operands[0]][node.number("index")]});
      continue;
    }
    b.set_location(node.location);
    const Lowered site{b, program, node, lowered_values(node.operands)};
    lowered.push_back(lower_node(site, lowering));
  }
  return b.finish_like(program, lowered_values(program.results()));
}

Term as_indices(Term x) {
  if (x.element() == ElementType::U64) x = minimum(x, x.like_integer(INT64_MAX));
  return x.to(ElementType::I64);
}

Value reindex_as_gather(ir::Builder& b, Value x, const Ints& shape, const ir::Affines& map) {
  const ir::Affine position =
      ir::simplify(ir::linearize(map, ir::to_affines(b.shape(x))), ir::bounds_of(shape));
  const Value positions = affine_value(
      b, position, shape, [&](int dim) { return b.iota({ElementType::I64, shape}, dim); });
  return b.gather(b.reshape(x, {b.type(x).count()}), positions, 0);
}

Value expand_pack(ir::Builder& b, const Node& pack, const Values& operands) {
  Value x = operands[0];
  const SplitAxes axes(pack, b.shape(x));
  if (axes.padded != b.shape(x)) {
    Ints high = axes.padded;
    for (int k = 0; k < b.rank(x); ++k) high[k] -= b.shape(x)[k];
    x = b.pad(x, operands[1], Ints(high.size(), 0), high);
  }
  return b.transpose(b.reshape(x, axes.split), axes.to_packed);
}

Value expand_unpack(ir::Builder& b, const Node& unpack, Value x) {
  const Ints& plain = unpack.type.shape;
  const SplitAxes axes(unpack, plain);
  x = b.reshape(b.transpose(x, ir::inverse(axes.to_packed)), axes.padded);
  return axes.padded == plain ? x : b.slice(x, Ints(plain.size(), 0), plain);
}

Values depth_first(const Values& roots, const std::function<Values(Value)>& operands_of) {
  Values order;
  std::unordered_set<Value> seen;
  // A node comes up twice: first to push its operands, then, complemented, to take its place.
  for (Values pending(roots.rbegin(), roots.rend()); !pending.empty();) {
    const Value v = pending.back();
    pending.pop_back();
    if (v < 0) {
      order.push_back(~v);
    } else if (seen.insert(v).second) {
      pending.push_back(~v);
      const Values operands = operands_of(v);
      pending.insert(pending.end(), operands.rbegin(), operands.rend());
    }
  }
  return order;
}

Values named_by_case(const Node& node, Values (*order_of)(const ir::Program&)) {
  Values named{node.operands[0]};
  for (const ir::Body& branch : node.bodies()) {
    for (const Value v : order_of(*branch)) {
      if (v < branch->argument_count()) named.push_back(node.operands[1 + v]);
    }
  }
  return named;
}

std::vector<ir::Type> result_types(const ir::Program& program, Value v) {
  const Node& node = program[v];
  if (!node.op->has(ir::kOpaque)) return {node.type};
  std::vector<ir::SymbolicType> operands;
  for (const Value operand : node.operands) operands.push_back(ir::symbolic(program[operand].type));
  return node.op->infer_results(ir::OpView(*node.op, operands, node.attrs.values()));
}

}  // namespace isoform::formats::mlir
