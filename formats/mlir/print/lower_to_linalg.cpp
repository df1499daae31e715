// Four passes, each of which may leave ops for the later ones. A pass recognizes its own output, as
// it comes back from the reader, and keeps it.

#include <algorithm>
#include <cmath>

#include "formats/mlir/expand.h"
#include "formats/mlir/print/lower.h"
#include "ir/compose.h"

namespace isoform::formats::mlir {
namespace {

using ir::Affine;
using ir::Builder;
using ir::Node;
using ir::Value;
using ir::Values;

bool is_empty(const Node& node) { return !node.is(ir::kArgument) && node.type.count() == 0; }

// Pass 1: folds, scatters and sorts become loops, and windows become reads.

/// The new `state`, given the number of the step, the old state, and the invariants.
using Step =
    std::function<Values(Builder&, Value step, const Values& state, const Values& invariants)>;

Values repeat(Builder& b, int64_t steps, const Values& state, const Values& invariants,
              const Step& step) {
  if (steps == 0) return state;
  const Values all = ir::join(ir::join({index_constant(b, 0)}, state), invariants);
  Builder condition, body;
  Values inner;
  for (const Value v : all) {
    condition.argument(b.type(v));
    inner.push_back(body.argument(b.type(v)));
  }
  const auto first_invariant = inner.begin() + 1 + std::ssize(state);
  const Values kept(first_invariant, inner.end());
  const Values next = step(body, inner[0], {inner.begin() + 1, first_invariant}, kept);
  const Value goes_on = condition.apply(ScalarOp::Lt, {inner[0], index_constant(condition, steps)});
  const ir::Bodies bodies{ir::make_body(condition.finish({goes_on})),
                          ir::make_body(body.finish(ir::join(
                              ir::join({(Term(body, inner[0]) + 1).value()}, next), kept)))};
  const Values results = b.add_opaque(ir::kWhile, all, {bodies});
  return {results.begin() + 1, results.begin() + 1 + std::ssize(state)};
}

Values take_each(Builder& b, Values xs, Value indices, int64_t axis) {
  for (Value& x : xs) x = b.gather(x, indices, axis);
  return xs;
}

Values fold_as_loop(const Lowered& site) {
  Builder& outer = site.b;
  const size_t count = site.operands.size() / 2;
  const Ints &whole = outer.shape(site.operands[0]), &axes = site.node.ints("axes");
  const Ints kept = ir::other_axes(static_cast<int>(whole.size()), axes),
             shape = ir::pick(whole, kept);
  const int64_t steps = ir::product(ir::pick(whole, axes));
  Values rows, initial;
  for (size_t k = 0; k < count; ++k) {
    rows.push_back(outer.reshape(outer.transpose(site.operands[k], ir::join(axes, kept)),
                                 ir::join({steps}, shape)));
    initial.push_back(outer.broadcast(site.operands[count + k], shape, {}));
  }
  return repeat(outer, steps, initial, rows,
                [&](Builder& b, Value step, const Values& state, const Values& xs) {
                  return ir::map_body(b, *site.node.bodies()[0],
                                      ir::join(state, take_each(b, xs, step, 0)), shape);
                });
}

Values scatter_as_loop(const Lowered& site) {
  const auto middle = site.operands.begin() + std::ssize(site.operands) / 2;
  const Values inputs(site.operands.begin(), middle);
  const Ints& shape = site.b.shape(inputs[0]);
  const Ints row(shape.begin() + 1, shape.end());
  const int64_t steps = ir::product(shape) == 0 ? 0 : site.b.shape(*middle)[0];
  return repeat(
      site.b, steps, inputs, {middle, site.operands.end()},
      [&](Builder& b, Value step, Values xs, const Values& given) {
        const Values taken = take_each(b, given, step, 0);
        const Term index(b, taken[0]);
        const Value is_inside = ((index >= 0) & (index < index.like_integer(shape[0]))).value();
        const Values old = take_each(b, xs, taken[0], 0);
        const Values combined = ir::map_body(b, *site.node.bodies()[0],
                                             ir::join(old, {taken.begin() + 1, taken.end()}), row);
        const Values starts = ir::join({taken[0]}, Values(row.size(), index_constant(b, 0)));
        for (size_t k = 0; k < xs.size(); ++k) {
          const Value updated = b.reshape(
              b.apply(ScalarOp::Select, {is_inside, combined[k], old[k]}), ir::join({1}, row));
          xs[k] = b.add(ir::kDynamicUpdateSlice, ir::join({xs[k], updated}, starts));
        }
        return xs;
      });
}

/// An odd-even transposition sort, which is stable and takes one step for each element.
Values sort_as_loop(const Lowered& site) {
  const Ints& shape = site.b.shape(site.operands[0]);
  const int64_t axis = site.node.number("axis"), length = shape[axis];
  return repeat(
      site.b, length, site.operands, {}, [&](Builder& b, Value step, Values xs, const Values&) {
        const Term position(b, b.iota({ElementType::I64, {length}}, 0));
        const Term is_first = ((position + Term(b, b.broadcast(step, {length}, {}))) & 1) == 0;
        const Values partners =
            take_each(b, xs, select(is_first, position + 1, position - 1).value(), axis);
        const Value leads = b.broadcast(is_first.value(), shape, {axis});
        Values later_then_earlier;
        for (size_t k = 0; k < xs.size(); ++k) {
          later_then_earlier.push_back(b.apply(ScalarOp::Select, {leads, partners[k], xs[k]}));
          later_then_earlier.push_back(b.apply(ScalarOp::Select, {leads, xs[k], partners[k]}));
        }
        const Value swaps = ir::map_body(b, *site.node.bodies()[0], later_then_earlier, shape)[0];
        for (size_t k = 0; k < xs.size(); ++k) {
          xs[k] = b.apply(ScalarOp::Select, {swaps, partners[k], xs[k]});
        }
        return xs;
      });
}

Value reduce_window_as_reduce(const Lowered& site) {
  const auto& [b, source, node, operands] = site;
  const ir::Window window{node.ints("stride"), node.ints("low"), node.ints("high"),
                          node.ints("x_dilation"), node.ints("window_dilation")};
  const int rank = node.type.rank();
  return b.reduce(ir::windows(b, operands[0], operands[1], node.ints("window"), window),
                  operands[1], ir::range(rank, 2 * rank), node.scalar_op("combiner"));
}

/// A dot of the windows [batch, space..., group, kernel space..., feature] with the kernel.
Value convolution_as_dot(Builder& b, const Node& node, Value x, Value w) {
  const int spatial = node.type.rank() - 2;
  const int64_t groups = node.ints("groups")[0];
  Ints kernel = b.shape(w), shape = node.type.shape;
  const int64_t outputs = kernel.back() / groups, inputs = kernel[spatial];
  kernel.pop_back();
  shape.back() = groups;
  ir::Affines map{Affine::dim(0)};
  for (int k = 0; k < spatial; ++k) {
    map.push_back(Affine::dim(1 + k) * node.ints("stride")[k] +
                  Affine::dim(spatial + 2 + k) * node.ints("w_dilation")[k]);
  }
  map.push_back(Affine::dim(spatial + 1) * inputs + Affine::dim(2 * spatial + 2));
  const Ints summed = ir::range(-spatial - 1, 0);
  const Value y = b.dot(b.reindex(x, ir::join(shape, kernel), map),
                        b.reshape(w, ir::join(kernel, {groups, outputs})),
                        ir::join(ir::range(0, spatial + 2), summed),
                        ir::join(summed, {spatial + 1, spatial + 2}), b.element(x));
  return b.reshape(y, node.type.shape);
}

/// linalg's convolutions have no padding, no groups, and sum in the type of their result.
Value lower_convolution(const Lowered& site) {
  const auto& [b, source, node, operands] = site;
  const ElementType element = ir::accumulator_type(node.type.element);
  const auto on_space = [](const Ints& amounts) { return ir::join(ir::join({0}, amounts), {0}); };
  Ints gaps = node.ints("x_dilation");
  for (int64_t& gap : gaps) --gap;
  const Value x = b.pad(b.convert(operands[0], element), b.scalar({element, 0}),
                        on_space(node.ints("low")), on_space(node.ints("high")), on_space(gaps));
  const Value w = b.convert(operands[1], element);
  if (b.type(w).count() == 0) return zeros(b, node.type);
  const bool has_named_op =
      node.ints("groups")[0] == 1 && node.type.rank() >= 3 && node.type.rank() <= 5;
  const Value y =
      has_named_op
          ? b.convolution(
                x, w, {.stride = node.ints("stride"), .window_dilation = node.ints("w_dilation")},
                1, element)
          : convolution_as_dot(b, node, x, w);
  return b.convert(y, node.type.element);
}

Values lower_loops_and_windows(const Lowered& site) {
  const Node& node = site.node;
  if (is_empty(node)) return {zeros(site.b, node.type)};
  if (node.is(ir::kFold)) return fold_as_loop(site);
  if (node.is(ir::kScatter)) return scatter_as_loop(site);
  if (node.is(ir::kSort)) return sort_as_loop(site);
  if (node.is(ir::kReduceWindow)) return {reduce_window_as_reduce(site)};
  if (node.is(ir::kConvolution)) return {lower_convolution(site)};
  return {};
}

// Pass 2: reductions and reads.

Value lower_dot(const Lowered& site) {
  const auto& [b, source, node, operands] = site;
  if (b.type(operands[0]).count() == 0) return zeros(b, node.type);
  const ElementType element = ir::accumulator_type(node.type.element);
  const Value x = b.convert(operands[0], element), y = b.convert(operands[1], element);
  const Ints &x_labels = node.ints("a_labels"), &y_labels = node.ints("b_labels");
  if (ir::contains(x_labels, -1)) {
    return b.convert(widening_dot(b, x, y, x_labels, y_labels), node.type.element);
  }
  const Term product = Term(b, b.broadcast(x, node.type.shape, x_labels)) *
                       Term(b, b.broadcast(y, node.type.shape, y_labels));
  return (0.0 + product).to(node.type.element).value();  // A sum starts from +0.
}

/// On truth values, linalg's regions take only the logical ops.
ScalarOp logical_form(ScalarOp op, ElementType element) {
  if (element != ElementType::I1) return op;
  if (op == ScalarOp::Add || op == ScalarOp::Maximum) return ScalarOp::Or;
  return op == ScalarOp::Multiply || op == ScalarOp::Minimum ? ScalarOp::And : op;
}

Value lower_reduce(const Lowered& site) {
  const auto& [b, source, node, operands] = site;
  const ScalarOp combiner = logical_form(node.scalar_op("combiner"), node.type.element);
  const Value initial = b.broadcast(operands[1], node.type.shape, {});
  if (b.type(operands[0]).count() == 0) return initial;
  if (node.ints("axes").empty()) return b.apply(combiner, {initial, operands[0]});
  const ElementType element =
      combiner == ScalarOp::Add ? ir::accumulator_type(node.type.element) : node.type.element;
  return b.convert(b.reduce(b.convert(operands[0], element), b.convert(operands[1], element),
                            node.ints("axes"), combiner),
                   node.type.element);
}

Value slice_unless_whole(Builder& b, Value x, const Ints& start, const Ints& limit,
                         const Ints& stride = {}) {
  const Value sliced = b.slice(x, start, limit, stride);
  return b.shape(sliced) == b.shape(x) ? x : sliced;
}

/// tensor.pad takes no negative amounts.
Value lower_pad(const Lowered& site) {
  const auto& [b, source, node, operands] = site;
  const Ints& shape = b.shape(operands[0]);
  if (ir::product(shape) == 0) return b.broadcast(operands[1], node.type.shape, {});
  Ints low = node.ints("low"), high = node.ints("high"), gaps = node.ints("interior"), start, limit;
  for (size_t k = 0; k < shape.size(); ++k) {
    start.push_back(std::max<int64_t>(-low[k], 0));
    limit.push_back(start[k] + node.type.shape[k]);
    low[k] = std::max<int64_t>(low[k], 0);
    high[k] = std::max<int64_t>(high[k], 0);
    if (shape[k] == 1) gaps[k] = 0;
  }
  const Value padded = b.pad(operands[0], operands[1], low, high, gaps);
  return slice_unless_whole(b, b.shape(padded) == shape ? operands[0] : padded, start, limit);
}

/// The tensor dialect does not clamp indices.
Value clamped(Builder& b, Value indices, int64_t highest) {
  const auto clamp = [&](Value v) {
    const Term i = as_indices({b, v});
    return minimum(maximum(i, 0), i.like_integer(highest)).value();
  };
  if (const auto known = b.rank(indices) == 0 ? b.evaluate(clamp(indices)) : std::nullopt) {
    return b.constant(*known);
  }
  const Node& outer = b[indices];
  const bool may_be_clamped =
      outer.op->scalar == ScalarOp::Minimum && b[outer.operands[0]].op->scalar == ScalarOp::Maximum;
  return may_be_clamped && clamp(b[outer.operands[0]].operands[0]) == indices ? indices
                                                                              : clamp(indices);
}

Value lower_dynamic_slicing(const Lowered& site) {
  auto [b, source, node, operands] = site;
  const bool is_update = node.is(ir::kDynamicUpdateSlice);
  const Ints &whole = b.shape(operands[0]),
             &part = is_update ? b.shape(operands[1]) : node.type.shape;
  if (part == whole) return operands[is_update];
  if (ir::product(part) == 0) return operands[0];
  Ints start, limit;
  for (size_t k = 0; k < whole.size(); ++k) {
    Value& index = operands[1 + is_update + k];
    index = clamped(b, index, whole[k] - part[k]);
    if (const auto known = splat_value(b, index)) {
      start.push_back(known->to_int());
      limit.push_back(known->to_int() + part[k]);
    }
  }
  if (start.size() < whole.size()) return b.copy(node, operands);
  return is_update ? insert_slice(b, operands[0], operands[1], start, Ints(start.size(), 1))
                   : b.slice(operands[0], start, limit);
}

Value lower_gather(const Lowered& site) {
  const auto& [b, source, node, operands] = site;
  const int64_t axis = node.number("axis");
  const Value indices = clamped(b, operands[1], b.shape(operands[0])[axis] - 1);
  const auto known = splat_value(b, indices);
  if (!known || b.rank(indices) > 0) return b.gather(operands[0], indices, axis);
  const Value row = b.slice_axis(operands[0], axis, known->to_int(), known->to_int() + 1);
  return b.reshape(b.shape(row) == b.shape(operands[0]) ? operands[0] : row, node.type.shape);
}

Value lower_reverse(const Lowered& site) {
  const Ints& shape = site.node.type.shape;
  ir::Affines map = ir::dims(site.node.type.rank());
  for (const int64_t axis : site.node.ints("axes")) map[axis] = shape[axis] - 1 - map[axis];
  return read_through(site.b, site.operands[0], shape, ir::simplify(map, ir::bounds_of(shape)));
}

Value lower_reindex(const Lowered& site) {
  const auto& [b, source, node, operands] = site;
  const auto& map = std::get<ir::Affines>(node.attr("map"));
  if (!std::ranges::all_of(map, &Affine::is_pure_affine)) {
    return reindex_as_gather(b, operands[0], node.type.shape, map);
  }
  // In linalg, an axis that a bare loop indexes must have that loop's size.
  Ints limit = b.shape(operands[0]);
  for (size_t axis = 0; axis < map.size(); ++axis) {
    if (const auto loop = map[axis].as_dim()) limit[axis] = node.type.shape[*loop];
  }
  const Value x = slice_unless_whole(b, operands[0], Ints(limit.size(), 0), limit);
  return read_through(b, x, node.type.shape, map);
}

Values lower_reductions_and_reads(const Lowered& site) {
  const auto& [b, source, node, operands] = site;
  if (is_empty(node)) return {zeros(b, node.type)};
  if (node.is(ir::kDot)) return {lower_dot(site)};
  if (node.is(ir::kReduce)) return {lower_reduce(site)};
  if (node.is(ir::kPad)) return {lower_pad(site)};
  if (node.is(ir::kDynamicSlice) || node.is(ir::kDynamicUpdateSlice)) {
    return {lower_dynamic_slicing(site)};
  }
  if (node.is(ir::kGather)) return {lower_gather(site)};
  if (node.is(ir::kReverse)) return {lower_reverse(site)};
  if (node.is(ir::kReindex)) return {lower_reindex(site)};
  if (node.is(ir::kSlice)) {
    return {slice_unless_whole(b, operands[0], node.ints("start"), node.ints("limit"),
                               node.ints("stride"))};
  }
  return {};
}

// Pass 3: elementwise ops. arith leaves undefined what the IR defines, such as a division by zero,
// so such operands are replaced by harmless ones and the result is put right afterwards.

Value without_bitcast(const Builder& b, Value v) {
  return b[v].is(ir::kBitcastConvert) ? b[v].operands[0] : v;
}

/// Whether `v` is what `guard` makes of one of the operands of `v`.
bool is_guarded(Builder& b, Value v, const std::function<Term(Term)>& guard) {
  if (!b[v].op->has(ir::kElementwise)) return false;
  return std::ranges::any_of(b[v].operands, [&](Value operand) {
    return b.type(operand) == b.type(v) && guard({b, operand}).value() == v;
  });
}

Term lower_division(Builder& b, ScalarOp op, Term x, Term y) {
  const bool has_sign = ir::is_signed(x.element());
  const auto harmless = [&](Term d) {
    const Term is_zero = d == 0;
    return select(
        has_sign ? is_zero | ((x == x.like(ir::Scalar::lowest(x.element()))) & (d == -1)) : is_zero,
        1.0, d);
  };
  const Value divisor = has_sign ? y.value() : without_bitcast(b, y.value());
  const auto constant = splat_value(b, divisor);
  const bool is_safe = ir::is_integer(b.element(divisor)) &&
                       (constant ? constant->bits != 0 && (!has_sign || constant->to_int() != -1)
                                 : is_guarded(b, divisor, harmless));
  if (is_safe) return x.apply(op, y);
  return select(y == 0, op == ScalarOp::Divide ? x.like_integer(-1) : x, x.apply(op, harmless(y)));
}

Term lower_shift(Builder& b, ScalarOp op, Term x, Term y) {
  const int highest = ir::bit_width(x.element()) - 1;
  const auto harmless = [&](Term amount) { return amount & highest; };
  const auto constant = splat_value(b, y.value());
  if (constant ? constant->bits <= highest : is_guarded(b, y.value(), harmless)) {
    return x.apply(op, y);
  }
  const Term shifted_out =
      op == ScalarOp::ShiftRightArithmetic ? x.apply(op, highest) : x.like(0.0);
  return select(harmless(y) == y, x.apply(op, harmless(y)), shifted_out);
}

Term lower_integer_power(Builder& b, Term x, Term y) {
  const Term base = signed_bits(x);
  Term exponent = signed_bits(y);
  if (ir::is_unsigned(x.element())) {
    // Modulo 2^n, every power repeats with a period of 2^(n - 2) once the exponent is that large.
    const int64_t period = int64_t{1} << (ir::bit_width(x.element()) - 2);
    exponent = select(
        exponent < 0,
        (exponent & exponent.like_integer(period - 1)) | exponent.like_integer(period), exponent);
  }
  const auto harmless = [&](Term v) { return select((v == 0) & (exponent < 0), 2.0, v); };
  return (is_guarded(b, base.value(), harmless) ? base : harmless(base))
      .apply(ScalarOp::Power, exponent)
      .as(x.element());
}

Term lower_convert(Builder& b, Term x, ElementType to) {
  const ElementType from = x.element();
  if (to == ElementType::I1) return x != 0;
  if (!ir::is_float(from)) return x.to(to);
  if (ir::is_float(to)) {
    return ir::bit_width(from) == ir::bit_width(to) ? x.to(ElementType::F32).to(to) : x.to(to);
  }

  const double limit = std::ldexp(1.0, ir::bit_width(to) - ir::is_signed(to));
  const auto fits = [&](Term v) {
    return ir::is_signed(to) ? abs(v) < limit : (v > 0) & (v < limit);
  };
  const auto harmless = [&](Term v) { return select(fits(v), v, 0.0); };
  if (is_guarded(b, x.value(), harmless)) return x.to(to);
  const Term converted = harmless(x).to(to);
  const Term saturated = select(x > 0, converted.like(ir::Scalar::highest(to)),
                                select(x < 0, converted.like(ir::Scalar::lowest(to)), 0.0));
  return select(fits(x), converted, saturated);
}

Term lower_scalar_op(const Lowered& site, ScalarOp op) {
  const Term x = site.operand(0);
  const bool is_float = ir::is_float(x.element());
  const Term plain(site.b, site.b.apply(logical_form(op, x.element()), site.operands));
  switch (op) {
    case ScalarOp::Divide:
    case ScalarOp::Remainder:
      return is_float ? plain : lower_division(site.b, op, x, site.operand(1));
    case ScalarOp::Power:
      return is_float ? plain : lower_integer_power(site.b, x, site.operand(1));
    case ScalarOp::ShiftLeft:
    case ScalarOp::ShiftRightArithmetic:
    case ScalarOp::ShiftRightLogical:
      return lower_shift(site.b, op, x, site.operand(1));
    case ScalarOp::Negate:
      return is_float ? plain : 0.0 - x;
    case ScalarOp::Not:
      return x ^ x.like_integer(-1);
    case ScalarOp::Sign:
      return select(x > 0, 1.0, select(x < 0, -1.0, x));
    case ScalarOp::Logistic: {
      const Term wide = x.to(ir::accumulator_type(x.element())), small = exp(-abs(wide));
      return (select(wide < 0, small, 1.0) / (1 + small)).to(x.element());
    }
    default:
      return plain;
  }
}

/// linalg.broadcast keeps the order of the operand's axes.
Value lower_broadcast(const Lowered& site) {
  const Ints& dims = site.node.ints("dims");
  Ints order = ir::range(0, std::ssize(dims));
  std::ranges::sort(order, {}, [&](int64_t axis) { return dims[axis]; });
  return site.b.broadcast(site.b.transpose(site.operands[0], order), site.node.type.shape,
                          ir::pick(dims, order));
}

Value lower_reshape(const Lowered& site) {
  const Ints &from = site.b.shape(site.operands[0]), &to = site.node.type.shape;
  const bool is_direct = reassociation(from, to) || reassociation(to, from);
  return site.b.reshape(
      is_direct ? site.operands[0] : site.b.reshape(site.operands[0], {ir::product(to)}), to);
}

Values lower_elements(const Lowered& site) {
  const auto& [b, source, node, operands] = site;
  const ElementType element = node.type.element;
  if (is_empty(node)) return {zeros(b, node.type)};
  if (node.op->scalar) return {lower_scalar_op(site, *node.op->scalar).value()};
  if (node.is(ir::kConvert) && b.element(operands[0]) != element) {
    return {lower_convert(b, site.operand(0), element).value()};
  }
  if (node.is(ir::kBroadcastInDim)) return {lower_broadcast(site)};
  if (node.is(ir::kReshape)) return {lower_reshape(site)};
  if (node.is(ir::kClamp)) {
    const Term raised =
        site.operand(1).apply(logical_form(ScalarOp::Maximum, element), site.operand(0));
    return {raised.apply(logical_form(ScalarOp::Minimum, element), site.operand(2)).value()};
  }
  if (node.is(ir::kIota)) {
    return {lower_convert(b, {b, b.iota(node.type.with(ElementType::I64), node.number("axis"))},
                          element)
                .value()};
  }
  return {};
}

// Pass 4: signless integers.

bool depends_on_sign(const Node& node) {
  const auto op = node.is(ir::kCompare)  ? node.scalar_op("direction")
                  : node.is(ir::kReduce) ? node.scalar_op("combiner")
                                         : node.op->scalar;
  return op && (op == ScalarOp::Divide || op == ScalarOp::Remainder || op == ScalarOp::Maximum ||
                op == ScalarOp::Minimum || (op >= ScalarOp::Lt && op <= ScalarOp::Ge));
}

/// A copy has one operand.
Values split_barriers(const Lowered& site) {
  if (!site.node.is(ir::kBarrier)) return {};
  Values copies;
  for (const Value x : site.operands) copies.push_back(site.b.add_opaque(ir::kBarrier, {x}, {})[0]);
  return copies;
}

Values lower_signs(const Lowered& site) {
  auto [b, source, node, operands] = site;
  const ElementType to = node.type.element;
  const ir::Type type = node.type.with(signless(to));
  if (node.is(ir::kArgument)) {
    return {b.argument(type, source.argument_names()[node.number("index")])};
  }
  if (node.is(ir::kConstant) && ir::is_unsigned(to)) {
    const auto owner = std::make_shared<ir::Tensor>(node.value());
    return {b.constant(ir::Tensor(type, owner->data(), owner))};
  }
  if (node.is(ir::kBitcastConvert)) return {b.bitcast(operands[0], type.element)};
  if (node.is(ir::kVerbatim)) {
    for (size_t k = 0; k < operands.size(); ++k)
      operands[k] = b.bitcast(operands[k], source[node.operands[k]].type.element);
    Values results = b.add_opaque(ir::kVerbatim, operands, node.attrs.values());
    for (Value& v : results) v = b.bitcast(v, signless(b.element(v)));
    return results;
  }
  if (operands.empty() || node.op->has(ir::kOpaque)) return {};

  const ElementType from = source[node.operands[0]].type.element;
  if (node.is(ir::kConvert)) {
    if (ir::is_float(from)) return {site.operand(0).to(to).as(type.element).value()};
    const bool extends = ir::is_float(to) || ir::bit_width(to) > ir::bit_width(from);
    return {b.convert(extends ? b.bitcast(operands[0], from) : operands[0], type.element)};
  }
  if (ir::is_unsigned(from) && depends_on_sign(node)) {
    for (Value& v : operands) v = b.bitcast(v, from);
    return {b.bitcast(b.copy(node, operands), type.element)};
  }
  if (!node.is(ir::kDot) && !node.is(ir::kConvolution)) return {};
  std::vector<ir::Attribute> attrs = node.attrs.values();
  attrs[node.op->attr_index("type")] = ir::attribute(type.element);
  return {b.add(*node.op, operands, std::move(attrs))};
}

}  // namespace

std::optional<std::vector<Ints>> reassociation(const Ints& expanded, const Ints& collapsed) {
  std::vector<Ints> groups;
  int64_t axis = 0;
  for (const int64_t size : collapsed) {
    Ints& group = groups.emplace_back();
    int64_t product = 1;
    for (; axis < std::ssize(expanded) && (group.empty() || product < size); ++axis) {
      group.push_back(axis);
      product *= expanded[axis];
    }
    if (group.empty() || product != size) return std::nullopt;
  }
  for (; axis < std::ssize(expanded) && !groups.empty(); ++axis) groups.back().push_back(axis);
  return groups;
}

ir::Program lower_to_linalg(const ir::Program& program) {
  ir::Program lowered = lower(program, lower_loops_and_windows);
  for (const auto pass :
       {split_barriers, lower_reductions_and_reads, lower_elements, lower_signs}) {
    lowered = lower(lowered, pass);
  }
  return lowered;
}

}  // namespace isoform::formats::mlir
