#include "ir/builder.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "ir/affine/open.h"
#include "ir/assertions.h"
#include "ir/interpreter.h"
#include "ir/limits.h"
#include "support/error.h"
#include "support/hash.h"

namespace isoform::ir {
namespace {

template <class T>
std::vector<T> or_filled(std::vector<T> values, size_t count, int64_t fill) {
  if (values.empty()) values.assign(count, fill);
  return values;
}

std::vector<Attribute> window_attributes(Window w, size_t axes) {
  return {or_filled(std::move(w.stride), axes, 1), or_filled(std::move(w.low), axes, 0),
          or_filled(std::move(w.high), axes, 0), or_filled(std::move(w.x_dilation), axes, 1),
          or_filled(std::move(w.window_dilation), axes, 1)};
}

void name_unnamed(std::vector<std::string>& names, size_t count, std::string_view prefix) {
  names.resize(count);
  for (size_t k = 0; k < count; ++k) {
    if (names[k].empty()) names[k] = fmt::format("{}{}", prefix, k);
  }
}

/// The position of each narrow piece in a wide integer, along the last axis.
Value piece_shifts(Builder& b, const Type& pieces, int bits) {
  const Value position = b.iota(pieces, pieces.rank() - 1);
  return b.apply(ScalarOp::Multiply, {position, b.splat_like(position, bits)});
}

}  // namespace

Value Builder::insert(Node node) {
  const uint64_t hash =
      std::accumulate(node.operands.begin(), node.operands.end(),
                      hash_mix(reinterpret_cast<uintptr_t>(node.op), node.attrs.hash()), hash_mix);
  for (auto [it, end] = by_hash_.equal_range(hash); it != end; ++it) {
    Node& other = *nodes_[it->second];
    if (other.op != node.op || other.operands != node.operands || other.attrs != node.attrs)
      continue;
    if (precision_of(node.location.get()) > precision_of(other.location.get()) &&
        node.is_contraction()) {
      other.location = std::move(node.location);
    }
    return it->second;
  }
  if (size() >= kMaxOps) fail("the program is past the limit of {} ops", kMaxOps);
  std::vector<Type> types;
  types.reserve(node.operands.size());
  for (const Value v : node.operands) {
    expect(v >= 0 && v < size(), "an operand is a value of this builder");
    types.push_back(type(v));
  }
  node.type = infer(*node.op, types, node.attrs);
  nodes_.push_back(std::make_shared<Node>(std::move(node)));
  by_hash_.emplace(hash, size() - 1);
  return size() - 1;
}

Value Builder::argument(Type type, std::string name) {
  const auto index = static_cast<int64_t>(arguments_.size());
  arguments_.push_back(add(kArgument, {}, {index, type.extents(), attribute(type.element)}));
  argument_names_.push_back(std::move(name));
  return arguments_.back();
}

Value Builder::add(const OpDef& op, Values operands, std::vector<Attribute> attrs) {
  return insert(
      {&op, std::move(operands), canonical_attributes(op, std::move(attrs)), {}, location_});
}

Value Builder::copy(const Node& node, Values operands) {
  return insert(
      {node.op, std::move(operands), node.attrs, {}, node.location ? node.location : location_});
}

Values Builder::add_opaque(const OpDef& op, Values operands, std::vector<Attribute> attrs) {
  const auto* bodies = attrs.empty() ? nullptr : std::get_if<Bodies>(&attrs.back());
  const auto asserts = [](const Body& body) { return !body->assertions().empty(); };
  if (bodies != nullptr && std::ranges::any_of(*bodies, asserts)) {
    return add_asserting(*this, op, operands, *bodies);
  }
  const Value all = add(op, operands, std::move(attrs));
  std::vector<SymbolicType> types;
  for (const Value v : operands) types.push_back(symbolic(type(v)));
  Values results;
  for (const Type& t : op.infer_results(OpView(op, types, (*this)[all].attrs.values()))) {
    const auto index = static_cast<int64_t>(results.size());
    results.push_back(add(kResult, {all}, {index, t.extents(), attribute(t.element)}));
  }
  return results;
}

Values Builder::call(const Program& callee, const Values& arguments) {
  if (arguments.size() != callee.argument_count()) {
    fail("the function takes {} arguments, not {}", callee.argument_count(), arguments.size());
  }
  Values mapped;
  const auto map_all = [&](Values values) {
    for (Value& v : values) v = mapped[v];
    return values;
  };
  for (const Node& node : callee.nodes()) {
    const size_t k = mapped.size();
    if (k < arguments.size() && type(arguments[k]) != node.type) {
      fail("argument {} must be {}, not {}", k, node.type.str(), type(arguments[k]).str());
    }
    mapped.push_back(k < arguments.size() ? arguments[k] : copy(node, map_all(node.operands)));
  }
  Values results = map_all(callee.results());
  const size_t visible = callee.visible_result_count();
  for (size_t k = visible; k < results.size(); ++k) {
    require(results[k], callee.assertions()[k - visible]);
  }
  results.resize(visible);
  return results;
}

Values Builder::arguments_like(const Program& program) {
  Values values;
  for (const std::string& name : program.argument_names()) {
    values.push_back(argument(program[static_cast<Value>(values.size())].type, name));
  }
  return values;
}

void Builder::require(Value holds, Assertion assertion) {
  if (element(holds) != ElementType::I1)
    fail("an assertion takes an i1, not {}", type(holds).str());
  if (rank(holds) > 0) holds = reduce(holds, range(0, rank(holds)), ScalarOp::And);
  const auto same = std::ranges::find(requirements_, assertion, &Requirement::assertion);
  if (same == requirements_.end()) return requirements_.push_back({std::move(assertion), holds});
  if (same->holds != holds) same->holds = apply(ScalarOp::And, {same->holds, holds});
}

Program Builder::finish_like(const Program& original, const Values& results) const {
  Program program = finish(results, original.result_names());
  program.assertions_ = original.assertions();
  program.boundary_ = original.boundary();
  return program;
}

Program Builder::finish(const Values& visible, std::vector<std::string> result_names) const {
  Program program;
  Values results = visible;
  for (const auto& [assertion, holds] : requirements_) {
    results.push_back(holds);
    program.assertions_.push_back(assertion);
  }
  std::vector<bool> used(size());
  for (const Value v : results) used.at(v) = true;
  for (Value v = size(); v-- > 0;) {
    if (!used[v]) continue;
    for (const Value operand : nodes_[v]->operands) used[operand] = true;
  }

  Values position(size(), -1);
  const auto keep = [&](Value v) {
    position[v] = program.size();
    for (Value& operand : program.nodes_.emplace_back(*nodes_[v]).operands) {
      operand = position[operand];
    }
  };
  for (const Value v : arguments_) keep(v);
  for (Value v = 0; v < size(); ++v) {
    if (used[v] && position[v] < 0) keep(v);
  }
  for (const Value v : results) program.results_.push_back(position[v]);
  program.argument_names_ = argument_names_;
  program.result_names_ = std::move(result_names);
  name_unnamed(program.argument_names_, arguments_.size(), "in");
  name_unnamed(program.result_names_, results.size(), "out");
  return program;
}

std::optional<Tensor> Builder::evaluate(Value v) const {
  if ((*this)[v].is(kConstant)) return (*this)[v].value();
  std::map<Value, Value> needed{{v, 0}};
  for (Values pending{v}; !pending.empty();) {
    const Node& node = (*this)[pending.back()];
    pending.pop_back();
    if (node.is(kArgument) || node.is_open()) return std::nullopt;
    for (const Value operand : node.operands) {
      if (needed.emplace(operand, 0).second) pending.push_back(operand);
    }
  }
  Builder closed;
  for (auto& [original, copied] : needed) {
    Values operands = (*this)[original].operands;
    for (Value& operand : operands) operand = needed[operand];
    copied = closed.copy((*this)[original], std::move(operands));
  }
  return interpret(closed.finish({needed[v]}), {})[0];
}

Value Builder::constant(Tensor value) {
  if (value.type().rank() > 0 && value.is_splat()) return splat(value.at(0), value.type().shape);
  return add(kConstant, {}, {std::move(value)});
}

Value Builder::scalar(Scalar value) { return add(kConstant, {}, {Tensor(value)}); }

Value Builder::size(const Affine& value, ElementType type) {
  if (value.is_open()) return add(kSize, {}, {Affines{value}, attribute(type)});
  return scalar(Scalar::of_int(type, value.constant()));
}

Value Builder::splat(Scalar value, Amounts shape) {
  return broadcast(scalar(value), std::move(shape), {});
}

Value Builder::splat_like(Value x, double value) {
  return splat(Scalar::of_float(element(x), value), extents(x));
}

Value Builder::iota(Type type, int64_t axis) {
  return add(kIota, {}, {axis, type.extents(), attribute(type.element)});
}

Value Builder::apply(ScalarOp op, Values operands) {
  if (is_comparison(op)) return add(kCompare, std::move(operands), {attribute(op)});
  if (op == ScalarOp::Select && operands.size() == 3 && rank(operands[0]) == 0) {
    operands[0] = broadcast(operands[0], extents(operands[1]), {});
  }
  return add(elementwise(op), std::move(operands));
}

Value Builder::convert(Value x, ElementType to) {
  return element(x) == to ? x : add(kConvert, {x}, {attribute(to)});
}

Value Builder::bitcast(Value x, ElementType to) {
  const int from_bits = bit_width(element(x)), to_bits = bit_width(to);
  if (element(x) == to) return x;
  if (from_bits == to_bits) return add(kBitcastConvert, {x}, {attribute(to)});
  const auto bits_type = [](int bits) {
    return bits == 1 ? ElementType::I1 : integer_type(bits, false);
  };
  const ElementType wide = bits_type(std::max(from_bits, to_bits));
  const Value bits = convert(bitcast(x, bits_type(from_bits)), wide);
  if (from_bits > to_bits) {
    const Type pieces = Type::of(wide, join(extents(x), {from_bits / to_bits}));
    Value piece =
        apply(ScalarOp::ShiftRightLogical, {broadcast(bits, pieces.extents(), range(0, rank(x))),
                                            piece_shifts(*this, pieces, to_bits)});
    if (to_bits == 1) piece = apply(ScalarOp::And, {piece, splat_like(piece, 1)});
    return bitcast(convert(piece, bits_type(to_bits)), to);
  }
  if (rank(x) == 0 || !agree(extents(x).back(), to_bits / from_bits)) {
    fail("a bitcast of {} to {} needs a last axis of size {}", type(x).str(), name(to),
         to_bits / from_bits);
  }
  const Value placed =
      apply(ScalarOp::ShiftLeft, {bits, piece_shifts(*this, type(bits), from_bits)});
  return bitcast(reduce(placed, {rank(x) - 1}, ScalarOp::Or), to);
}

Value Builder::clamp(Value low, Value x, Value high) {
  const auto stretched = [&](Value v) { return rank(v) == 0 ? broadcast(v, extents(x), {}) : v; };
  return add(kClamp, {stretched(low), x, stretched(high)});
}

Value Builder::transpose(Value x, Ints perm) {
  return perm == range(0, rank(x)) ? x : add(kTranspose, {x}, {std::move(perm)});
}

Value Builder::reshape(Value x, Amounts to) {
  return to == extents(x) ? x : add(kReshape, {x}, {std::move(to)});
}

Value Builder::broadcast(Value x, Amounts to, Ints dims) {
  const Affines from = extents(x);
  if (to == from && dims == range(0, rank(x))) return x;
  if (dims.size() == rank(x)) {
    Ints kept;
    for (int k = 0; k < rank(x); ++k) {
      const bool stretches = dims[k] >= 0 && dims[k] < std::ssize(to) &&
                             std::ranges::count(dims, dims[k]) == 1 && from[k] != to[dims[k]] &&
                             (from[k] == 1 || (!agree(from[k], to[dims[k]]) && agree(from[k], 1)));
      if (!stretches) kept.push_back(k);
    }
    x = reshape(x, pick(from, kept));
    dims = pick(dims, kept);
  }
  return add(kBroadcastInDim, {x}, {std::move(to), std::move(dims)});
}

Value Builder::broadcast_to(Value x, Amounts to) {
  const int64_t count = std::ssize(to);
  if (rank(x) > count) fail("cannot broadcast {} to {}", type(x).str(), str(to));
  return broadcast(x, std::move(to), range(count - rank(x), count));
}

Value Builder::slice(Value x, Amounts start, Amounts limit, Ints stride) {
  return add(kSlice, {x},
             {std::move(start), std::move(limit), or_filled(std::move(stride), rank(x), 1)});
}

Value Builder::slice_axis(Value x, int64_t axis, const Affine& start, const Affine& limit,
                          int64_t stride) {
  if (axis < 0 || axis >= rank(x)) fail("{} has no axis {}", type(x).str(), axis);
  Affines starts(rank(x), 0), limits = extents(x);
  Ints steps(rank(x), 1);
  starts[axis] = start;
  limits[axis] = limit;
  steps[axis] = stride;
  return slice(x, std::move(starts), std::move(limits), std::move(steps));
}

Value Builder::pad(Value x, Value fill, Amounts low, Amounts high, Ints interior) {
  return add(kPad, {x, fill},
             {std::move(low), std::move(high), or_filled(std::move(interior), rank(x), 0)});
}

Value Builder::reverse(Value x, Ints axes) { return add(kReverse, {x}, {std::move(axes)}); }

Value Builder::concatenate(Values xs, int64_t axis) {
  return add(kConcatenate, std::move(xs), {axis});
}

Value Builder::reindex(Value x, Amounts to, Affines map) {
  map = simplify(map, bounds_of(to_ints(to)));
  return add(kReindex, {x}, {std::move(to), std::move(map)});
}

Value Builder::gather(Value x, Value indices, int64_t axis) {
  return add(kGather, {x, indices}, {axis});
}

Value Builder::reduce(Value x, Value initial, Ints axes, ScalarOp combiner) {
  return add(kReduce, {x, initial}, {std::move(axes), attribute(combiner)});
}

Value Builder::reduce(Value x, Ints axes, ScalarOp combiner) {
  const Scalar start =
      combiner == ScalarOp::Add ? Scalar{element(x), 0} : identity(combiner, element(x));
  return reduce(x, scalar(start), std::move(axes), combiner);
}

Value Builder::reduce_window(Value x, Value initial, Amounts sizes, Window window,
                             ScalarOp combiner) {
  std::vector<Attribute> attrs = window_attributes(std::move(window), rank(x));
  attrs.insert(attrs.begin(), std::move(sizes));
  attrs.push_back(attribute(combiner));
  return add(kReduceWindow, {x, initial}, std::move(attrs));
}

Value Builder::dot(Value a, Value b, Ints a_labels, Ints b_labels, ElementType result) {
  Values operands{a, b};
  if (element(a) != element(b)) operands = {convert(a, result), convert(b, result)};
  return add(kDot, operands, {std::move(a_labels), std::move(b_labels), attribute(result)});
}

Value Builder::convolution(Value x, Value w, Window window, int64_t groups, ElementType result) {
  Values operands{x, w};
  if (element(x) != element(w)) operands = {convert(x, result), convert(w, result)};
  return add(kConvolution, operands,
             join(window_attributes(std::move(window), std::max(rank(x) - 2, 0)),
                  {Ints{groups}, attribute(result)}));
}

}  // namespace isoform::ir
