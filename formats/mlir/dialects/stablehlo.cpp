// StableHLO's elementwise ops and those that move data.

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <cstdio>

#include "formats/formulas.h"
#include "formats/mlir/dialects/dialects.h"
#include "formats/mlir/dialects/stablehlo.h"
#include "formats/mlir/dialects/stablehlo_accuracy.h"

namespace isoform::formats::mlir {
namespace {

Results read_elementwise(ScalarOp op, Site& s) {
  s.require_operands(ir::info(op).arity);
  return s.b.apply(op, s.operands());
}

/// A function whose op may ask for an accuracy.
Results read_function(const std::function<Term(Term)>& function, Site& s) {
  const Term x = s.only_operand();
  return function(x.to(type_for_accuracy(s, x.element()))).to(x.element());
}

Term power_of_two(Term x) { return require_float(x).like(2.0).apply(ScalarOp::Power, x); }
Term binary_logarithm(Term x) { return logarithm(require_float(x), 2); }

Results read_fma(Site& s) {
  const auto [x, y, z] = s.terms<3>();
  if (x.type() != y.type() || x.type() != z.type()) fail("the operands of fma need one type");
  return fused_multiply_add(require_float(x), y, z);
}

/// JAX's check of the sizes that an exported function is called with. Its message has a place such
/// as {0} for each further operand.
Results read_shape_assertion(Site& s) {
  const Values operands = s.operands();
  if (operands.empty() || s.b.type(operands[0]) != ir::Type{ElementType::I1, {}})
    fail("shape_assertion takes an i1 first");
  std::string message = unquote(s.attr({"error_message"}).text);
  s.find({"has_side_effect"});
  try {
    const std::optional<Affines> holds = s.in.sizes().elements(operands[0]);
    if (!holds) s.in.require(s.bindings()[0], message);
    if (!holds || holds->front() != 0) return Values{};
  } catch (ir::Undecided& question) {
    if (question.need == ir::Undecided::Need::Answer) question.need = ir::Undecided::Need::Truth;
    throw;
  }
  for (size_t k = 1; k < operands.size(); ++k) {
    boost::replace_all(message, fmt::format("{{{}}}", k - 1), s.amounts(operands[k]).at(0).str());
  }
  fail("{}", message);
}

/// JAX calls a library of its own for some of chlo's functions.
Results read_custom_call(Site& s) {
  const std::string target = unquote(s.positional(0, {"call_target_name"}).text);
  for (const SpecialFunction& function : special_functions()) {
    if (target == fmt::format("cpu_{}_ffi", function.name)) return function(s.only_operand());
  }
  if (target == "shape_assertion") return read_shape_assertion(s);
  if (target == "stablehlo.dynamic_reduce_window") return read_dynamic_reduce_window(s);
  if (target == "stablehlo.dynamic_top_k") return read_dynamic_top_k(s);
  if (Bindings results = read_lapack_call(s, target); !results.empty()) return results;
  const std::string_view advice =
      target.starts_with("stablehlo.dynamic_") ? kSymbolicAdvice
      : target.find("callback") != std::string::npos
          ? "a kernel cannot call back into Python: remove the callback or debug print"
          : "it calls a library of XLA's: compute this part outside, and pass it as an argument";
  s.in.source().fail(s.op.at, fmt::format("the custom_call @{} is not supported", target), advice);
}

/// On one device, any sharding is the whole tensor.
Results read_sharded(Site& s) {
  s.positional(0, {"sharding"});
  return s.bindings();
}

Results read_clamp(Site& s) {
  const auto [low, x, high] = s.operands<3>();
  return s.b.clamp(low, x, high);
}

Results read_compare(Site& s) {
  const auto [x, y] = s.operands_alike();
  return compare(s, x, y);
}

Results read_convert(Site& s) { return s.only_operand().to(s.result_element()); }
Results read_bitcast_convert(Site& s) { return s.only_operand().as(s.result_element()); }

/// On real numbers.
Results read_imag(Site& s) { return s.only_operand().like(0.0); }

Results read_reduce_precision(Site& s) {
  const Term x = s.only_operand();
  const Attr* format = s.find({"format"});
  if (!format) return reduce_precision(x, s.number({"exponent_bits"}), s.number({"mantissa_bits"}));
  int exponent = 0, mantissa = 0;
  if (std::sscanf(std::string(format->text).c_str(), "e%4dm%4d", &exponent, &mantissa) != 2) {
    s.in.source().fail(format->at, "expected a format such as e5m10");
  }
  return reduce_precision(x, exponent, mantissa);
}

Results read_iota(Site& s) {
  s.require_operands(0);
  return s.b.iota(s.result_type(), s.number({"dim", "iota_dimension"}));
}

Results read_dynamic_iota(Site& s) {
  return s.b.iota(ir::Type::of(s.result_element(), s.amounts(s.operands<1>()[0])),
                  s.number({"dim", "iota_dimension"}));
}

Results read_transpose(Site& s) {
  const auto [x] = s.operands<1>();
  return s.b.transpose(x, s.ints({"dims", "permutation"}));
}

Results read_reshape(Site& s) { return s.b.reshape(s.operands<1>()[0], s.result_type().shape); }

Results read_dynamic_reshape(Site& s) {
  const auto [x, shape] = s.operands<2>();
  return s.b.reshape(x, s.amounts(shape));
}

Value broadcast_in_dim(Site& s, Value x, const Amounts& shape) {
  const Ints dims = s.ints({"dims", "broadcast_dimensions"});
  s.check_axes(dims, static_cast<int>(shape.size()), "dims");
  if (std::ssize(dims) != s.b.rank(x)) fail("dims needs an entry for each axis of the operand");
  return s.b.broadcast(x, shape, dims);
}

Results read_broadcast_in_dim(Site& s) {
  return broadcast_in_dim(s, s.operands<1>()[0], s.result_type().shape);
}

Results read_dynamic_broadcast_in_dim(Site& s) {
  const auto [x, shape] = s.operands<2>();
  return broadcast_in_dim(s, x, s.amounts(shape));
}

Results read_broadcast(Site& s) {
  const auto [x] = s.operands<1>();
  return s.b.broadcast_to(
      x, ir::join(ir::to_affines(s.ints({"sizes", "broadcast_sizes"})), s.b.extents(x)));
}

Results read_slice(Site& s) {
  const auto [x] = s.operands<1>();
  if (s.op.positional.empty()) {
    return s.b.slice(x, s.ints({"start_indices"}), s.ints({"limit_indices"}), s.ints({"strides"}));
  }
  Ints start, limit, stride;
  for (const Attr& axis : s.op.positional[0].taken().items) {
    if (axis.items.size() < 2) {
      s.in.source().fail(axis.at, "expected start:limit or start:limit:stride");
    }
    start.push_back(s.number(axis.items[0]));
    limit.push_back(s.number(axis.items[1]));
    stride.push_back(axis.items.size() > 2 ? s.number(axis.items[2]) : 1);
  }
  return s.b.slice(x, start, limit, stride);
}

Results read_real_dynamic_slice(Site& s) {
  const auto [x, start, limit, stride] = s.operands<4>();
  // JAX spells dynamic_slice of an open array so: the limit is a run-time start plus the sizes.
  const Values terms = s.b[limit].op->scalar == ScalarOp::Add ? s.b[limit].operands : Values();
  const int rank = s.b.rank(x);
  if (std::ranges::count(terms, start) == 1 && !s.in.sizes().elements(start) &&
      s.known_ints(stride) == Ints(rank, 1)) {
    Values operands{x};
    for (int64_t k = 0; k < rank; ++k)
      operands.push_back(s.b.reshape(s.b.slice(start, Ints{k}, Ints{k + 1}), Ints()));
    return s.b.add(ir::kDynamicSlice, operands, {s.amounts(terms[terms[0] == start ? 1 : 0])});
  }
  return s.b.slice(x, s.amounts(start), s.amounts(limit), s.known_ints(stride));
}

Results read_pad(Site& s) {
  const auto [x, fill] = s.operands<2>();
  return s.b.pad(x, fill, s.ints({"low", "edge_padding_low"}),
                 s.ints({"high", "edge_padding_high"}), s.ints({"interior", "interior_padding"}));
}

Results read_dynamic_pad(Site& s) {
  const auto [x, fill, low, high, interior] = s.operands<5>();
  return s.b.pad(x, fill, s.amounts(low), s.amounts(high), s.known_ints(interior));
}

Results read_reverse(Site& s) {
  return s.b.reverse(s.operands<1>()[0], s.ints({"dims", "dimensions"}));
}

Results read_concatenate(Site& s) {
  if (s.op.operands.empty()) fail("concatenate needs an operand");
  return s.b.concatenate(s.operands(), s.number({"dim", "dimension"}));
}

Results read_dynamic_slice(Site& s) {
  return s.b.add(ir::kDynamicSlice, s.operands(), {s.ints({"sizes", "slice_sizes"})});
}

Results read_dynamic_update_slice(Site& s) {
  return s.b.add(ir::kDynamicUpdateSlice, s.operands());
}

Value gather(Site& s, Value x, Value indices, const Amounts& sizes) {
  const ir::IndexLayout layout =
      index_layout(s, s.attr({"dimension_numbers"}),
                   {"offset_dims", "collapsed_slice_dims", "operand_batching_dims",
                    "start_indices_batching_dims", "start_index_map"});
  if (layout.index_map.size() == 1 && layout.index_map[0] >= 0 &&
      layout.index_map[0] < s.b.rank(x)) {
    const int64_t axis = layout.index_map[0];
    Affines whole = s.b.extents(x);
    whole[axis] = 1;
    if (sizes == whole && same(layout, take_layout(s.b.rank(x), s.b.rank(indices), axis))) {
      return s.b.gather(x, indices, axis);
    }
  }
  const Value general = ir::general_gather(s.b, x, indices, layout, sizes);
  // JAX spells a slice of an open array as a gather of one window.
  const bool is_one_window = s.b.rank(indices) == 1 && layout.index_vector_dim == 0;
  const auto given =
      is_one_window && s.b.type(x).is_open() ? s.in.sizes().elements(indices) : std::nullopt;
  if (!given) return general;
  Affines start(sizes.size()), limit = sizes;
  for (size_t k = 0; k < given->size(); ++k) {
    const int64_t axis = layout.index_map[k];
    start[axis] = ir::settled(min(max((*given)[k], 0), s.b.type(x).extent(axis) - sizes[axis]));
    limit[axis] = start[axis] + sizes[axis];
  }
  return s.b.reshape(s.b.slice(x, start, limit), s.b.extents(general));
}

Results read_gather(Site& s) {
  const auto [x, indices] = s.operands<2>();
  return gather(s, x, indices, s.ints({"slice_sizes"}));
}

Results read_dynamic_gather(Site& s) {
  const auto [x, indices, sizes] = s.operands<3>();
  return gather(s, x, indices, s.amounts(sizes));
}

Results read_get_dimension_size(Site& s) {
  const auto [x] = s.operands<1>();
  const int64_t axis = s.number({"dim", "dimension"});
  s.check_axes({axis}, s.b.rank(x), "dim");
  return s.b.size(s.b.type(x).extent(axis), ElementType::I32);
}

Results read_tuple(Site& s) {
  s.result_syntax();  // With its type spelled out, a tuple is no larger than the text.
  return Binding{.kind = Binding::Kind::Tuple, .members = s.bindings()};
}

Results read_get_tuple_element(Site& s) {
  s.require_operands(1);
  const int64_t member = s.bracketed_number(s.positional(0, {"index"}));
  const Bindings members = s.bindings()[0].members;
  if (member < 0 || member >= std::ssize(members)) fail("the operand has no member {}", member);
  return members[member];
}

Results read_call(Site& s) {
  const Attr* callee = callee_of(s.op);
  if (!callee) fail("{} names no function", s.op.name);
  if (!s.op.positional.empty()) s.op.positional[0].taken();  // A composite's name.
  return s.in.call(unquote(callee->text), s.bindings());
}

Results read_barrier(Site& s) {
  const Bindings given = s.bindings();
  return s.in.regroup(s.b.add_opaque(ir::kBarrier, s.in.flatten(given), {}), given);
}

}  // namespace

Term compare(Site& s, Term x, Term y) {
  const Attr& direction = s.positional(0, {"comparison_direction"});
  const auto ops = ir::scalar_ops();
  const auto op = std::ranges::find(ops, s.word(direction), &ir::ScalarOpInfo::name);
  if (op == ops.end() || !ir::is_comparison(op->op)) {
    s.in.source().fail(direction.at, "expected EQ, NE, LT, LE, GT or GE");
  }
  const Attr* type = s.op.positional.size() > 1 ? &s.op.positional[1] : s.find({"compare_type"});
  const std::string order = type ? s.word(*type) : "NOTYPE";
  const ElementType element = x.element();
  if (order == "TOTALORDER" && ir::is_float(element) && element == y.element()) {
    return total_order_key(x).apply(op->op, total_order_key(y));
  }
  const std::string_view natural = ir::is_float(element)    ? "FLOAT"
                                   : ir::is_signed(element) ? "SIGNED"
                                                            : "UNSIGNED";
  if (order != "NOTYPE" && order != natural) {
    s.in.source().fail(type->at,
                       fmt::format("a comparison of {} is {}", ir::name(element), natural));
  }
  return x.apply(op->op, y);
}

ir::IndexLayout index_layout(Site& s, const Attr& numbers,
                             const std::array<std::string_view, 5>& keys) {
  const std::span<const Attr> fields = s.in.fields(numbers);
  const auto list = [&](size_t i) { return s.optional_ints(find(fields, {keys[i]})); };
  const Attr* vector_dim = find(fields, {"index_vector_dim"});
  return {list(0), list(1), list(2), list(3), list(4), vector_dim ? s.number(*vector_dim) : 0};
}

void add_stablehlo_readers(OpReaders& readers) {
  for (const ir::OpDef* op : ir::all_ops()) {
    if (!op->scalar || op->scalar == ScalarOp::Fma) continue;
    const ScalarOp scalar = *op->scalar;
    if (scalar >= ScalarOp::Sqrt && scalar <= ScalarOp::Tan) {
      const auto function = [scalar](Term x) { return x.apply(scalar); };
      readers.push_back({stablehlo_name(scalar), std::bind_front(read_function, function)});
    } else {
      readers.push_back({stablehlo_name(scalar), std::bind_front(read_elementwise, scalar)});
    }
  }
  readers.insert(readers.end(),
                 {
                     {"chlo.constant", read_constant},
                     {"chlo.tan", std::bind_front(read_elementwise, ScalarOp::Tan)},
                     {"func.call", read_call},
                     {"sdy.reshard", read_sharded},
                     {"sdy.sharding_constraint", read_sharded},
                     {"stablehlo.bitcast_convert", read_bitcast_convert},
                     {"stablehlo.broadcast", read_broadcast},
                     {"stablehlo.broadcast_in_dim", read_broadcast_in_dim},
                     {"stablehlo.clamp", read_clamp},
                     {"stablehlo.compare", read_compare},
                     {"stablehlo.composite", read_call},
                     {"stablehlo.concatenate", read_concatenate},
                     {"stablehlo.constant", read_constant},
                     {"stablehlo.convert", read_convert},
                     {"stablehlo.custom_call", read_custom_call},
                     {"stablehlo.dynamic_broadcast_in_dim", read_dynamic_broadcast_in_dim},
                     {"stablehlo.dynamic_gather", read_dynamic_gather},
                     {"stablehlo.dynamic_iota", read_dynamic_iota},
                     {"stablehlo.dynamic_pad", read_dynamic_pad},
                     {"stablehlo.dynamic_reshape", read_dynamic_reshape},
                     {"stablehlo.dynamic_slice", read_dynamic_slice},
                     {"stablehlo.dynamic_update_slice", read_dynamic_update_slice},
                     {"stablehlo.exp2", std::bind_front(read_function, power_of_two)},
                     {"stablehlo.fma", read_fma},
                     {"stablehlo.gather", read_gather},
                     {"stablehlo.get_dimension_size", read_get_dimension_size},
                     {"stablehlo.get_tuple_element", read_get_tuple_element},
                     {"stablehlo.imag", read_imag},
                     {"stablehlo.iota", read_iota},
                     {"stablehlo.log2", std::bind_front(read_function, binary_logarithm)},
                     {"stablehlo.optimization_barrier", read_barrier},
                     {"stablehlo.pad", read_pad},
                     {"stablehlo.real", read_identity},
                     {"stablehlo.real_dynamic_slice", read_real_dynamic_slice},
                     {"stablehlo.reduce_precision", read_reduce_precision},
                     {"stablehlo.reshape", read_reshape},
                     {"stablehlo.reverse", read_reverse},
                     {"stablehlo.slice", read_slice},
                     {"stablehlo.transpose", read_transpose},
                     {"stablehlo.tuple", read_tuple},
                 });
}

}  // namespace isoform::formats::mlir
