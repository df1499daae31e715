// Constants, shapes and data movement.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "formats/onnx/call.h"
#include "ir/affine/open.h"
#include "ir/limits.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

/// Small enough that its square times a size does not overflow.
constexpr int64_t kMaxBlockSize = 1 << 12;

bool is_at_least(const Affine& a, const Affine& b) { return ir::decide(at_least(a, b)); }

Affine clamped(const Affine& x, const Affine& low, const Affine& high) {
  return ir::settled(min(max(x, low), high));
}

void check_amounts(const Affines& amounts, std::string_view what, int64_t lowest) {
  const auto is_in_range = [&](const Affine& n) {
    const bool is_far =
        n.is_constant() && (n.constant() < lowest || n.constant() > ir::kMaxElements);
    return !is_far && ir::decide(at_least(n, lowest), ir::Undecided::Need::Truth);
  };
  if (!std::ranges::all_of(amounts, is_in_range)) {
    fail("{} {} is out of range", what, ir::str(amounts));
  }
}

Items constant_node(const Call& call) {
  if (call.node.attributes.size() != 1) fail("it must have exactly one attribute");
  const auto& [name, given] = *call.node.attributes.begin();
  if (given.tensor) return {constant_of(call.builder, *given.tensor)};
  ir::Tensor value;
  if (name == "value_int" || name == "value_ints") {
    value = ir::Tensor::of_ints(ElementType::I64, given.integers);
  } else if (name == "value_float" || name == "value_floats") {
    value = ir::Tensor(ir::Type{ElementType::F32, {std::ssize(given.reals)}});
    for (size_t k = 0; k < given.reals.size(); ++k) {
      value.set(k, ir::Scalar::of_float(ElementType::F32, given.reals[k]));
    }
  } else {
    fail("attribute '{}' is not supported", name);
  }
  const Term term(call.builder, call.builder.constant(value));
  return {name == "value_int" || name == "value_float" ? term.reshape({}) : term};
}

Term constant_of_shape(const Call& call) {
  ir::Scalar fill;
  if (call.has("value")) {
    const auto& given = call.attribute("value").tensor;
    if (!given || given->value().type().count() != 1) fail("'value' must have one element");
    fill = given->value().at(0);
  }
  return Term(call.builder, call.builder.scalar(fill)).broadcast_to(call.amounts("shape", 0));
}

/// The number of steps of `delta` from `start` that stay short of `limit`. It may be negative.
double range_length(ir::Scalar start, ir::Scalar limit, ir::Scalar delta) {
  if (ir::is_float(start.type)) {
    return std::ceil((limit.to_float() - start.to_float()) / delta.to_float());
  }
  // A double cannot tell large integers apart.
  const __int128_t span = __int128_t{limit.to_int()} - start.to_int(), step = delta.to_int();
  const __int128_t steps = (span + step - (step > 0 ? 1 : -1)) / step;
  return static_cast<double>(steps);
}

/// Input k, if it is an integer, or a float that holds one exactly, as a size that was cast does.
std::optional<Affine> whole_number(const Call& call, size_t k) {
  constexpr int64_t kExact = 1 << 24;
  const Term x = call.input(k);
  if (x.count() != 1) return std::nullopt;
  if (!ir::is_float(x.element())) return call.amount(k);
  if (ir::bit_width(x.element()) < 32) return std::nullopt;
  if (const std::optional<ir::Tensor> known = call.builder.evaluate(x.value())) {
    const double value = known->at(0).to_float();
    if (value != std::trunc(value) || std::abs(value) > kExact) return std::nullopt;
    return static_cast<int64_t>(value);
  }
  const ir::Node& cast = call.builder[x.value()];
  if (!cast.is(ir::kConvert) || !ir::is_integer(call.builder.element(cast.operands[0])))
    return std::nullopt;
  const Affine size = call.sizes.elements(cast.operands[0]).value()[0];
  const auto [low, high] = ir::open_range(size);
  return low >= -kExact && high <= kExact ? std::optional(size) : std::nullopt;
}

Affine steps_in_range(const Call& call, ir::Scalar delta) {
  const auto is_data = [&](size_t k) {
    return call.sizes.depends_on_arguments(call.input(k).value());
  };
  if (ir::is_float(delta.type) && (is_data(0) || is_data(1))) {
    const auto real = [&](size_t k) { return call.input(k).reshape({}).to(ElementType::F64); };
    return call.size_from(maximum(((real(1) - real(0)) / real(2)).apply(ScalarOp::Ceil), 0));
  }
  const auto start = whole_number(call, 0), limit = whole_number(call, 1),
             by = whole_number(call, 2);
  if (start && limit && by && ir::is_open({*start, *limit})) {
    const int64_t step = std::clamp(by->constant(), -ir::kMaxElements, ir::kMaxElements);
    return ir::settled(max(ceildiv((*limit - *start) * (step > 0 ? 1 : -1), std::abs(step)), 0));
  }
  const double count = range_length(call.constant_scalar(0), call.constant_scalar(1), delta);
  if (!(count <= ir::kMaxElements)) fail("the range has {} elements, which is too many", count);
  return static_cast<int64_t>(std::max(count, 0.0));
}

Term range(const Call& call) {
  call.check_same_element_type();
  const ir::Scalar delta = call.constant_scalar(2);
  if (delta.to_float() == 0) fail("delta is zero");
  const Affine count = steps_in_range(call, delta);
  ElementType working = ir::accumulator_type(delta.type);
  if (working != delta.type)
    working = std::max(working, element_type(call.integer("stash_type", 1)));
  const Term first = call.input(0).reshape({}).to(working);
  Term steps = first.sibling(call.builder.iota(ir::Type::of(working, {count}), 0));
  if (delta.to_float() != 1) steps = steps * call.input(2).reshape({}).to(working);
  const std::optional<ir::Tensor> start = call.builder.evaluate(first.value());
  return (start && start->at(0).to_float() == 0 ? steps : steps + first).to(delta.type);
}

Term shape_of(const Call& call) {
  const Term x = call.input(0);
  const auto position = [&](int64_t p) {
    return std::clamp<int64_t>(p < 0 ? p + x.rank() : p, 0, x.rank());
  };
  const int64_t start = position(call.integer("start", 0));
  return x.indices(x.extents(start, std::max(start, position(call.integer("end", x.rank())))));
}

Affine product_without_zeros(Affines sizes) {
  std::erase(sizes, 0);
  return ir::product(sizes);
}

Term reshape(const Call& call) {
  const Term x = call.input(0);
  const Affines wanted = call.amounts("shape", 1);
  Affines shape = wanted;
  for (int k = 0; k < std::ssize(shape); ++k) {
    const bool copies_itself = k < x.rank() && shape[k] == x.extent(k);
    if (!copies_itself && !call.flag("allowzero") && ir::decide(equal(shape[k], 0)))
      shape[k] = x.extent(k);
  }
  const auto left =
      std::ranges::find_if(shape, [](const Affine& n) { return ir::decide(equal(n, -1)); });
  if (left != shape.end()) *left = 1;
  ir::check_limits(ir::Type::of(x.element(), shape));
  const Affine count = ir::product(x.extents());
  if (left != shape.end()) {
    // An empty batch leaves the other sizes as they would be with any batch.
    const Affine all = ir::product(shape) == 0 ? product_without_zeros(x.extents()) : count;
    const Affine others = product_without_zeros(shape);
    const std::optional<Affine> exact = ir::exact_quotient(all, others);
    *left = exact ? *exact : floordiv(all, others.constant());
  }
  if (!ir::agree(ir::product(shape), count)) {
    fail("cannot reshape {} to {}", x.type().str(), ir::str(wanted));
  }
  return x.reshape(shape);
}

Term flatten(const Call& call) {
  const Term x = call.input(0);
  const int64_t given = call.integer("axis", 1), axis = given == x.rank() ? given : x.axis(given);
  return x.reshape({ir::product(x.extents(0, axis)), ir::product(x.extents(axis, x.rank()))});
}

Term squeeze(const Call& call) {
  const Term x = call.input(0);
  Ints axes = x.axes(call.list("axes", 1).value_or(Ints{}));
  if (axes.empty()) {
    axes = ir::range(0, x.rank());
    std::erase_if(axes, [&](int64_t axis) { return !ir::decide(equal(x.extent(axis), 1)); });
  }
  for (const int64_t axis : axes) {
    if (!ir::agree(x.extent(axis), 1))
      fail("axis {} of {} does not have size 1", axis, x.type().str());
  }
  return x.reshape(ir::pick(x.extents(), ir::other_axes(x.rank(), axes)));
}

Term unsqueeze(const Call& call) {
  const Term x = call.input(0);
  Ints axes = call.required_list("axes", 1);
  Affines shape(x.rank() + axes.size(), 1);
  ir::check_limits(ir::Type::of(x.element(), shape));
  for (int64_t& axis : axes) axis = normalize_axis(axis, std::ssize(shape));
  const Ints kept = ir::other_axes(std::ssize(shape), axes);
  if (kept.size() != x.rank()) fail("axes {} repeat", ir::str(axes));
  for (int k = 0; k < x.rank(); ++k) shape[kept[k]] = x.extent(k);
  return x.reshape(shape);
}

Term transpose(const Call& call) {
  const Term x = call.input(0);
  Ints reversed = ir::range(0, x.rank());
  std::ranges::reverse(reversed);
  return x.transpose(call.integers("perm", reversed));
}

Term expand(const Call& call) {
  const Term x = call.input(0);
  return x.broadcast_to(broadcast_shapes(x.extents(), call.amounts("shape", 1)));
}

Term tile(const Call& call) {
  const Term x = call.input(0);
  const Affines repeats = call.amounts("repeats", 1);
  if (repeats.size() != x.rank()) fail("{} needs {} repeats", x.type().str(), x.rank());
  Affines split, merged;
  Ints dims;
  for (int k = 0; k < x.rank(); ++k) {
    if (repeats[k] != 1) split.push_back(repeats[k]);
    dims.push_back(std::ssize(split));
    split.push_back(x.extent(k));
  }
  const Term repeated = x.broadcast(split, dims);
  for (int k = 0; k < x.rank(); ++k) merged.push_back(repeats[k] * x.extent(k));
  return repeated.reshape(merged);
}

Term slice(const Call& call) {
  Term x = call.input(0);
  const Affines starts = call.amounts("starts", 1), ends = call.amounts("ends", 2);
  const Ints axes = x.axes(call.list("axes", 3).value_or(ir::range(0, std::ssize(starts))));
  const Ints steps = call.list("steps", 4).value_or(Ints(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    fail("starts, ends, axes and steps differ in length");
  }
  for (size_t k = 0; k < axes.size(); ++k) {
    const Affine size = x.extent(axes[k]);
    if (steps[k] == 0) fail("a step is zero");
    if (size == 0) continue;
    const int64_t longest = x.type().shape[axes[k]], step = std::clamp(steps[k], -longest, longest);
    const auto position = [&](Affine p, const Affine& low, const Affine& high) {
      if (p.is_constant()) p = std::clamp(p.constant(), -longest - 1, longest);
      return clamped(is_at_least(p, 0) ? p : p + size, low, high);
    };
    if (step > 0) {
      const Affine start = position(starts[k], 0, size);
      x = x.slice(axes[k], start, position(ends[k], start, size), step);
    } else {
      const Affine start = position(starts[k], 0, size - 1), end = position(ends[k], -1, start);
      x = x.reverse({axes[k]}).slice(axes[k], size - 1 - start, size - 1 - end, -step);
    }
  }
  return x;
}

Terms split(const Call& call) {
  const Term x = call.input(0);
  const int64_t axis = x.axis(call.integer("axis", 0));
  const Affine total = x.extent(axis);
  const int64_t count = std::ssize(call.node.outputs);
  if (call.integer("num_outputs", count) != count) {
    fail("num_outputs is {}, but the node has {}", call.integer("num_outputs"), count);
  }
  Affines sizes = call.has_input(1) || call.has("split") ? call.amounts("split", 1) : Affines{};
  if (sizes.empty() && count > 0) {
    const Affine each = ceildiv(total, count);
    for (int64_t k = 0; k < count; ++k) sizes.push_back(clamped(total - each * k, 0, each));
  }
  check_amounts(sizes, "split", 0);
  if (sizes.size() != count || !ir::agree(std::reduce(sizes.begin(), sizes.end()), total)) {
    fail("sizes {} do not split {} into {} outputs", ir::str(sizes), total.str(), count);
  }
  Terms parts;
  Affine start;
  for (const Affine& size : sizes) {
    parts.push_back(x.slice(axis, start, start + size));
    start = start + size;
  }
  return parts;
}

/// Where positions `begin` to `end` - 1, which lie outside an axis, take their elements from.
Ints border_positions(std::string_view mode, int64_t size, int64_t begin, int64_t end) {
  check_table_size(end - begin);
  if (size == 0 && begin < end) fail("an empty axis cannot be padded in mode '{}'", mode);
  const int64_t period = mode == "wrap" ? size : std::max<int64_t>(2 * size - 2, 1);
  Ints positions = ir::range(begin, end);
  for (int64_t& p : positions) {
    p = mode == "edge" ? std::clamp<int64_t>(p, 0, size - 1) : (p % period + period) % period;
    if (p >= size) p = period - p;
  }
  return positions;
}

/// The elements that stand before an axis, or else after it.
Term border(std::string_view mode, Term x, int64_t axis, const Affine& count, bool is_after) {
  const Affine size = x.extent(axis);
  if (!size.is_open() && !count.is_open()) {
    const int64_t begin = is_after ? size.constant() : -count.constant();
    return x.take(border_positions(mode, size.constant(), begin, begin + count.constant()), axis);
  }
  const Affine reach = mode == "edge" ? 1 : mode == "wrap" ? count : count + 1;
  if (!is_at_least(size, reach))
    ir::require_numbers({size, count});  // It goes round more than once.
  const bool takes_end = is_after != (mode == "wrap");
  const Term end = takes_end ? x.slice(axis, size - reach, size) : x.slice(axis, 0, reach);
  if (mode == "wrap") return end;
  if (mode == "reflect") return end.slice(axis, !is_after, count + !is_after).reverse({axis});
  Affines shape = x.extents();
  shape[axis] = count;
  return end.broadcast_to(shape);
}

Term pad(const Call& call) {
  Term x = call.input(0);
  const Affines amounts = call.amounts("pads", 1);
  const Ints axes = x.axes(call.list("axes", 3).value_or(ir::range(0, x.rank())));
  if (amounts.size() != 2 * axes.size()) fail("pads must have {} entries", 2 * axes.size());
  check_amounts(amounts, "pads", -ir::kMaxElements);
  Affines low(x.rank()), high(x.rank());
  for (size_t k = 0; k < axes.size(); ++k) {
    low[axes[k]] = amounts[k];
    high[axes[k]] = amounts[axes.size() + k];
  }
  const std::string_view mode = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode == "constant") {
    const Term fill = call.has_input(2) && !call.input(2).is_empty()
                          ? call.input(2).reshape({})
                          : x.scalar(call.real("value", 0));
    return x.sibling(call.builder.pad(x.value(), fill.value(), low, high));
  }
  for (const int64_t axis : axes) {
    const auto positive = [](const Affine& n) { return ir::settled(max(n, 0)); };
    x = x.slice(axis, positive(-low[axis]), x.extent(axis) - positive(-high[axis]));
    x = concatenate({border(mode, x, axis, positive(low[axis]), false), x,
                     border(mode, x, axis, positive(high[axis]), true)},
                    axis);
  }
  return x;
}

Term center_crop_pad(const Call& call) {
  Term x = call.input(0);
  const Ints axes = x.axes(call.integers("axes", ir::range(0, x.rank())));
  const Affines sizes = call.amounts(1);
  if (sizes.size() != axes.size()) fail("shape must have {} entries", axes.size());
  check_amounts(sizes, "shape", 0);
  for (size_t k = 0; k < axes.size(); ++k) {
    const Affine more = sizes[k] - x.extent(axes[k]);
    const Affine before = is_at_least(more, 0) ? floordiv(more, 2) : -floordiv(-more, 2);
    x = x.pad(axes[k], before, more - before, x.scalar(0));
  }
  return x;
}

int64_t block_size(const Call& call) {
  const int64_t block = call.integer("blocksize");
  if (block < 1 || block > kMaxBlockSize) fail("blocksize {} is out of range", block);
  return block;
}

Term depth_to_space(const Call& call) {
  const Term x = call.input(0, 4);
  const int64_t block = block_size(call), depth = x.size(1) / (block * block);
  if (depth * block * block != x.size(1)) {
    fail("the channels of {} do not form blocks of {} by {}", x.type().str(), block, block);
  }
  const Affine n = x.extent(0), height = x.extent(2), width = x.extent(3);
  const Term spread =
      call.choice("mode", {"DCR", "CRD"}) == "DCR"
          ? x.reshape({n, block, block, depth, height, width}).transpose({0, 3, 4, 1, 5, 2})
          : x.reshape({n, depth, block, block, height, width}).transpose({0, 1, 4, 2, 5, 3});
  return spread.reshape({n, depth, height * block, width * block});
}

Term space_to_depth(const Call& call) {
  const Term x = call.input(0, 4);
  const int64_t block = block_size(call);
  const Affine height = floordiv(x.extent(2), block), width = floordiv(x.extent(3), block);
  if (!ir::agree({height * block, width * block}, x.extents(2, 4))) {
    fail("the pixels of {} do not form blocks of {} by {}", x.type().str(), block, block);
  }
  return x.reshape({x.extent(0), x.size(1), height, block, width, block})
      .transpose(call.choice("mode", {"DCR", "CRD"}) == "DCR" ? Ints{0, 3, 5, 1, 2, 4}
                                                              : Ints{0, 1, 3, 5, 2, 4})
      .reshape({x.extent(0), x.size(1) * block * block, height, width});
}

/// For each element of a matrix, how far above the main diagonal it lies.
Term diagonal_numbers(Term x) {
  const Affines shape{x.extent(-2), x.extent(-1)};
  return x.iota(shape, 1) - x.iota(shape, 0);
}

Term eye_like(const Call& call) {
  const Term x = call.input(0, 2);
  return (diagonal_numbers(x) == x.indices({call.integer("k", 0)}))
      .to(call.has("dtype") ? element_type(call.integer("dtype")) : x.element());
}

Term triangle(const Call& call) {
  const Term x = call.input(0), diagonal = diagonal_numbers(x);
  const Term k = call.has_input(1) ? call.input(1).reshape({}) : diagonal.scalar(0);
  return select(call.flag("upper", true) ? diagonal >= k : diagonal <= k, x, 0);
}

Term concat(const Call& call) {
  return concatenate(call.inputs(), call.input(0).axis(call.integer("axis")));
}

Term size_of(const Call& call) {
  return call.input(0).indices({ir::product(call.input(0).extents())}).reshape({});
}

}  // namespace

OpTable shape_ops() {
  return {
      {"CenterCropPad", {2, "axes"}, center_crop_pad},
      {"Concat", {kAnyNumber, "axis"}, concat},
      {"Constant",
       {0, "sparse_value value value_float value_floats value_int value_ints"},
       constant_node},
      {"ConstantOfShape", {1, "value"}, constant_of_shape},
      {"DepthToSpace", {1, "blocksize mode"}, depth_to_space},
      {"Expand", {2}, expand},
      {"EyeLike", {1, "dtype k"}, eye_like},
      {"Flatten", {1, "axis"}, flatten},
      {"Pad", {4, "mode pads value"}, pad},
      {"Range", {3, "stash_type"}, range},
      {"Reshape", {2, "allowzero"}, reshape},
      {"Shape", {1, "end start"}, shape_of},
      {"Size", {1}, size_of},
      {"Slice", {5, "axes ends starts"}, slice},
      {"SpaceToDepth", {1, "blocksize mode"}, space_to_depth},
      {"Split", {2, "axis num_outputs split"}, split},
      {"Squeeze", {2, "axes"}, squeeze},
      {"Tile", {2}, tile},
      {"Transpose", {1, "perm"}, transpose},
      {"Trilu", {2, "upper"}, triangle},
      {"Unsqueeze", {2, "axes"}, unsqueeze},
  };
}

}  // namespace isoform::formats::onnx
