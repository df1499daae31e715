// The ops of StableHLO and chlo that take a region: reductions, scatters, sorts and control flow.

#include <algorithm>

#include "formats/formulas.h"
#include "formats/mlir/dialects/dialects.h"
#include "formats/mlir/dialects/stablehlo.h"
#include "formats/mlir/expand.h"
#include "ir/compose.h"

namespace isoform::formats::mlir {
namespace {

/// A body may work in wider types than its inputs have.
Values promote(ir::Builder& b, std::span<const Value> values, const ir::Program& body) {
  if (body.argument_count() != 2 * std::ssize(values)) {
    fail("the region must take {} arguments, but takes {}", 2 * values.size(),
         body.argument_count());
  }
  Values promoted;
  for (const Value v : values) {
    const ElementType from = b.element(v), to = body[promoted.size()].type.element;
    if (ir::is_float(from) != ir::is_float(to) || ir::bit_width(from) > ir::bit_width(to)) {
      fail("the region takes {} where it is given {}", ir::name(to), ir::name(from));
    }
    promoted.push_back(b.convert(v, to));
  }
  return promoted;
}

/// The inputs and the initial values of a reduction.
std::pair<Values, Values> reduction_operands(Site& s, const ir::Program& body) {
  const Values all = s.operands();
  if (all.empty() || all.size() % 2 != 0) {
    fail("{} needs an initial value for each input", s.op.name);
  }
  const size_t count = all.size() / 2;
  return {promote(s.b, std::span(all).first(count), body),
          promote(s.b, std::span(all).last(count), body)};
}

/// The body that `applies stablehlo.add` stands for.
ir::Body applied_body(Site& s, const Attr& applied) {
  const ir::Type scalar{s.b.element(s.operands<2>()[1]), {}};
  for (const ir::ScalarOpInfo& info : ir::scalar_ops()) {
    if (info.arity != 2 || stablehlo_name(info.op) != applied.text) continue;
    ir::Builder body;
    return ir::make_body(
        body.finish({body.apply(info.op, {body.argument(scalar), body.argument(scalar)})}));
  }
  s.in.source().fail(applied.at, "expected a binary op such as stablehlo.add");
}

Results read_reduce(Site& s) {
  const Attr* applied = s.find({"applies"});
  const ir::Body body = applied ? applied_body(s, *applied) : s.scalar_body(0);
  const auto [xs, initials] = reduction_operands(s, *body);
  Ints axes = s.ints({"dimensions"});
  s.check_axes(axes, s.b.rank(xs[0]), "dimensions");
  std::ranges::sort(axes);
  return ir::reduce_with(s.b, xs, initials, axes, body);
}

ir::Window window_of(Site& s) {
  ir::Window window{.stride = s.optional_ints(s.find({"window_strides"})),
                    .x_dilation = s.optional_ints(s.find({"base_dilations"})),
                    .window_dilation = s.optional_ints(s.find({"window_dilations"}))};
  set_padding(window, s.optional_ints(s.find({"padding"})));
  return window;
}

Results read_reduce_window(Site& s) {
  const ir::Body body = s.scalar_body(0);
  const auto [xs, initials] = reduction_operands(s, *body);
  return ir::reduce_window_with(s.b, xs, initials, s.ints({"window_dimensions"}), window_of(s),
                                body);
}

/// Reduces (value, position) pairs to the one that `keeps_first` selects. Padding has position -1.
ir::Body selection_body(const ir::Program& keeps_first, ElementType element) {
  ir::Builder b;
  const auto argument = [&](ElementType type) { return Term(b, b.argument({type, {}})); };
  const Term best = argument(element), best_at = argument(ElementType::I64);
  const Term next = argument(element), next_at = argument(ElementType::I64);
  if (keeps_first.argument_types() != std::vector<ir::Type>(2, {element, {}}) ||
      keeps_first.results().size() != 1) {
    fail("the selecting region must compare two elements");
  }
  const Term prefers_best(b, b.call(keeps_first, {best.value(), next.value()})[0]);
  const Term keeps = (next_at < 0) | ((best_at >= 0) & prefers_best);
  return ir::make_body(
      b.finish({select(keeps, best, next).value(), select(keeps, best_at, next_at).value()}));
}

Results read_select_and_scatter(Site& s) {
  ir::Builder& b = s.b;
  const auto [x, source, initial] = s.operands<3>();
  const Ints shape = b.shape(x), flat{b.type(x).count()};
  const Attr* given_sizes = s.find({"window_dimensions"});
  const Values selected =
      ir::reduce_window_with(b, {x, b.reshape(b.iota({ElementType::I64, flat}, 0), shape)},
                             {b.scalar({b.element(x), 0}), index_constant(b, -1)},
                             given_sizes ? s.ints(*given_sizes) : Ints(shape.size(), 1),
                             window_of(s), selection_body(*s.scalar_body(0), b.element(x)));
  if (b.shape(selected[1]) != b.shape(source) || b.rank(initial) != 0) {
    fail("the source must have the shape {}, and the initial value none",
         ir::str(b.shape(selected[1])));
  }
  const ir::Body combine = s.scalar_body(1);
  const Ints windows{b.type(source).count()};
  const Values scattered =
      b.add_opaque(ir::kScatter,
                   {promote(b, Values{b.broadcast(initial, flat, {})}, *combine)[0],
                    b.reshape(selected[1], windows),
                    promote(b, Values{b.reshape(source, windows)}, *combine)[0]},
                   {ir::Bodies{combine}});
  return b.reshape(scattered[0], shape);
}

Results read_scatter(Site& s) {
  const Values all = s.operands();
  if (all.size() < 3 || all.size() % 2 == 0) {
    fail("scatter takes inputs, indices, and as many updates");
  }
  const ir::Body body = s.scalar_body(0);
  const size_t count = all.size() / 2;
  const Values xs = promote(s.b, std::span(all).first(count), *body);
  const Values updates = promote(s.b, std::span(all).last(count), *body);
  const Value indices = all[count];
  const ir::IndexLayout layout =
      index_layout(s, s.attr({"scatter_dimension_numbers"}),
                   {"update_window_dims", "inserted_window_dims", "input_batching_dims",
                    "scatter_indices_batching_dims", "scatter_dims_to_operand_dims"});

  const Affines shape = s.b.extents(xs[0]), update_shape = s.b.extents(updates[0]);
  const bool updates_whole_rows =
      !shape.empty() && shape.size() == update_shape.size() &&
      std::equal(shape.begin() + 1, shape.end(), update_shape.begin() + 1) &&
      s.b.type(indices) == ir::Type::of(ElementType::I64, {update_shape[0]}) &&
      same(layout, take_layout(s.b.rank(xs[0]), 1, 0));
  if (!updates_whole_rows) return ir::general_scatter(s.b, xs, indices, updates, layout, body);
  return s.b.add_opaque(ir::kScatter, ir::join(ir::join(xs, {indices}), updates),
                        {ir::Bodies{body}});
}

Results read_sort(Site& s) {
  const Values xs = s.operands();
  if (xs.empty()) fail("sort needs an operand");
  const int64_t axis = s.number_or({"dimension"}, -1);
  return s.b.add_opaque(ir::kSort, xs,
                        {axis < 0 ? axis + s.b.rank(xs[0]) : axis, ir::Bodies{s.scalar_body(0)}});
}

Values top_k(Site& s, Value x, const Affine& k) {
  const int64_t last = s.b.rank(x) - 1;
  if (last < 0) fail("top_k takes a tensor of rank 1 or more");
  ir::Builder order;
  const auto key = [&] {
    const Term element(order, order.argument({s.b.element(x), {}}));
    return ir::is_float(element.element()) ? total_order_key(element) : element;
  };
  const Term first = key(), second = key();
  order.argument({ElementType::I32, {}});
  order.argument({ElementType::I32, {}});
  const ir::Body descending = ir::make_body(order.finish({(first > second).value()}));
  const Values sorted =
      s.b.add_opaque(ir::kSort, {x, s.b.iota(s.b.type(x).with(ElementType::I32), last)},
                     {last, ir::Bodies{descending}});
  return Values{s.b.slice_axis(sorted[0], last, 0, k), s.b.slice_axis(sorted[1], last, 0, k)};
}

Results read_top_k(Site& s) { return top_k(s, s.operands<1>()[0], s.number({"k"})); }

Results read_map(Site& s) {
  Values xs = s.operands();
  if (xs.empty()) fail("map needs an operand");
  const Ints shape = s.b.shape(xs[0]);
  std::vector<ir::Type> scalars;
  for (const Value x : xs) {
    if (s.b.shape(x) != shape) fail("the operands of map need one shape");
    scalars.push_back({s.b.element(x), {}});
  }
  const Closure body = s.in.close(scalars, [&](const Values& arguments) {
    return s.in.flatten(s.in.run(s.region(0), s.in.bind(arguments)));
  });
  if (!body.program.assertions().empty()) fail("the region of map cannot hold an assertion");
  for (const Value outer : s.in.flatten(body.captures)) {
    if (s.b.rank(outer) > 0) fail("the region of map may use outer scalars, but not tensors");
    xs.push_back(s.b.broadcast(outer, shape, {}));
  }
  return ir::map_body(s.b, body.program, xs, shape);
}

Results read_while(Site& s) {
  const Bindings initial = s.bindings();
  const auto emitter = [&](size_t position) -> Importer::Emitter {
    return [&, position](const Values& state) {
      return s.in.flatten(s.in.run(s.region(position), s.in.regroup(state, initial)));
    };
  };
  return s.in.regroup(s.in.add_while(s.in.flatten(initial), emitter(0), emitter(1)), initial);
}

Term branch_selector(Site& s, ElementType element) {
  const Term x = s.only_operand();
  const ir::Type wanted{element, {}};
  if (x.type() != wanted) fail("the operand of {} must be {}", s.op.name, wanted.str());
  return x;
}

/// Runs the region that `index` picks.
Bindings branch_on(Site& s, Term index) {
  Bindings grouping;
  std::vector<Importer::Emitter> branches;
  for (const Region& region : s.op.regions) {
    branches.push_back(
        [&](const Values&) { return s.in.flatten(grouping = s.in.run(region, {})); });
  }
  const Values results = s.in.add_case(index.value(), branches);
  return s.in.regroup(results, grouping);
}

Results read_case(Site& s) { return branch_on(s, branch_selector(s, ElementType::I32)); }

Results read_stablehlo_if(Site& s) {
  if (s.op.regions.size() != 2) fail("{} needs two regions", s.op.name);
  return branch_on(s, (~branch_selector(s, ElementType::I1)).to(ElementType::I32));
}

/// `whole` with `part`, which lacks `axis`, written at a position along that axis.
Value with_line_updated(ir::Builder& b, Value whole, Value part, int64_t axis, Value position) {
  Ints shape = b.shape(whole);
  shape[axis] = 1;
  Values starts(shape.size(), index_constant(b, 0));
  starts[axis] = position;
  return b.add(ir::kDynamicUpdateSlice, ir::join({whole, b.reshape(part, shape)}, starts));
}

/// chlo.scan: the region takes a slice of each input and the carries, and gives the same for
/// outputs.
Results read_scan(Site& s) {
  const Values carries = s.in.flatten(s.operand_group("inits", 1));
  const Bindings inputs = s.op.is_generic ? s.operand_group("", 0) : s.bindings();
  const int64_t axis = s.number({"dimension"});
  const bool is_reverse = s.number_or({"is_reverse"}, 0);
  const Types& declared = s.op.types.results;
  if (declared.size() < carries.size()) fail("scan needs a result for each carry");
  const size_t output_count = declared.size() - carries.size();

  Values state;
  for (size_t i = 0; i < output_count; ++i) {
    state.push_back(zeros(s.b, s.in.static_type(declared[i])));
  }
  const Values scanned = ir::join(s.in.flatten(inputs), state);
  if (scanned.empty()) fail("scan needs an input or an output");
  for (const Value x : scanned) {
    s.check_axes({axis}, s.b.rank(x), "dimension");
    if (s.b.shape(x)[axis] != s.b.shape(scanned[0])[axis]) fail("the scanned axes need one size");
  }
  const int64_t steps = s.b.shape(scanned[0])[axis];
  state = ir::join(state, carries);
  if (steps == 0) return state;

  const Value limit = index_constant(s.b, steps);
  return s.in.add_counted_loop(limit, state, [&](const Values& all) {
    ir::Builder& b = s.in.builder();
    const Term count(b, all[0]);
    const Value at = (is_reverse ? count.like_integer(steps - 1) - count : count).value();
    Values arguments;
    for (const Value x : s.in.flatten(inputs)) arguments.push_back(b.gather(x, at, axis));
    arguments.insert(arguments.end(), all.begin() + 1 + output_count, all.end());
    Values next = s.in.flatten(s.in.run(s.region(0), s.in.bind(arguments)));
    if (next.size() != state.size()) fail("the region must return {} values", state.size());
    for (size_t i = 0; i < output_count; ++i) {
      next[i] = with_line_updated(b, all[1 + i], next[i], axis, at);
    }
    return next;
  });
}

}  // namespace

Values read_dynamic_reduce_window(Site& s) {
  constexpr size_t kLists = 5;
  const Values all = s.operands();
  const Attr& called = s.attr({"called_computations"});
  if (all.size() < kLists + 2 || all.size() % 2 == 0 || called.items.size() != 1)
    fail("it takes inputs, initial values, five lists and one function");
  const size_t count = (all.size() - kLists) / 2;
  const std::span<const Value> initials = std::span(all).subspan(count, count),
                               lists = std::span(all).last(kLists);
  const ir::Body body = s.scalar_body(s.in.function(unquote(called.items[0].text)).regions[0]);
  ir::Window window{.stride = s.known_ints(lists[1]),
                    .x_dilation = s.known_ints(lists[2]),
                    .window_dilation = s.known_ints(lists[3])};
  set_padding(window, s.amounts(lists[4]));
  return ir::reduce_window_with(s.b, promote(s.b, std::span(all).first(count), *body),
                                promote(s.b, initials, *body), s.amounts(lists[0]), window, body);
}

Values read_dynamic_top_k(Site& s) {
  const auto [x, k] = s.operands<2>();
  return top_k(s, x, s.amounts(k).at(0));
}

void add_stablehlo_region_readers(OpReaders& readers) {
  readers.insert(readers.end(), {
                                    {"chlo.scan", read_scan},
                                    {"chlo.top_k", read_top_k},
                                    {"stablehlo.case", read_case},
                                    {"stablehlo.if", read_stablehlo_if},
                                    {"stablehlo.map", read_map},
                                    {"stablehlo.reduce", read_reduce},
                                    {"stablehlo.reduce_window", read_reduce_window},
                                    {"stablehlo.scatter", read_scatter},
                                    {"stablehlo.select_and_scatter", read_select_and_scatter},
                                    {"stablehlo.sort", read_sort},
                                    {"stablehlo.while", read_while},
                                });
}

}  // namespace isoform::formats::mlir
