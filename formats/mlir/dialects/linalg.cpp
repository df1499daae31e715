// linalg's ops with a scalar region. The region is run once, on tensors with a lane for each point
// of the loops, and so becomes elementwise ops; what it accumulates becomes a reduction.

#include "formats/mlir/dialects/linalg.h"

#include <algorithm>

#include "formats/mlir/dialects/arith.h"
#include "formats/mlir/dialects/attributes.h"
#include "formats/mlir/dialects/linalg_accumulation.h"
#include "formats/mlir/expand.h"
#include "ir/compose.h"

namespace isoform::formats::mlir {
namespace {

using ir::Affine;
using ir::Affines;

/// Looks through the broadcasts and transposes that spread a value over the loops.
Factor factor_of(ir::Builder& b, Value v) {
  const ir::Node& node = b[v];
  if (node.is(ir::kConvert)) {
    const Value source = node.operands[0];
    if (b[source].is(ir::kBroadcastInDim) || b[source].is(ir::kTranspose)) {
      const Factor inner = factor_of(b, source);
      return {b.convert(inner.value, node.type.element), inner.loops};
    }
  }
  if (node.is(ir::kBroadcastInDim)) return {node.operands[0], node.ints("dims")};
  if (node.is(ir::kTranspose)) return {node.operands[0], ir::inverse(node.ints("perm"))};
  return {v, ir::range(0, node.type.rank())};
}

/// Reduces `term`, which has an axis for each loop, into an output.
Value reduce_into(ir::Builder& b, const Accumulator& how, Value term, Value condition, Value output,
                  const Ints& kept) {
  const ArithOp& combiner = *how.combiner;
  if (b.element(term) != b.element(output)) fail("the region combines two types");
  const ElementType element = b.element(output);
  if (combiner.takes == Takes::Unsigned) {
    term = unsigned_bits({b, term}).value();
    if (const auto initial = uniform_value(b, output)) {
      output = b.broadcast(unsigned_bits({b, *initial}).value(), b.shape(output), {});
    }
    output = unsigned_bits({b, output}).value();
  }
  if (how.condition) {
    const Value none =
        b.broadcast(b.scalar(ir::identity(combiner.op, b.element(term))), b.shape(term), {});
    term = b.apply(ScalarOp::Select,
                   how.combines_if ? Values{condition, term, none} : Values{condition, none, term});
  }
  const Ints reduced = ir::other_axes(b.rank(term), kept);
  Ints sorted = kept, perm;
  std::ranges::sort(sorted);
  for (const int64_t loop : kept) perm.push_back(std::ranges::find(sorted, loop) - sorted.begin());
  const auto initial = uniform_value(b, output);
  const Value result = b.transpose(initial ? b.reduce(term, *initial, reduced, combiner.op)
                                           : b.reduce(term, reduced, combiner.op),
                                   perm);
  return b.bitcast(initial ? result : accumulate(b, combiner.op, output, result), element);
}

/// A sum of products of operands that each run along some of the loops.
std::optional<Value> as_contraction(ir::Builder& b, ScalarOp combiner, Value term, Value output,
                                    const Ints& kept) {
  const ir::Node& product = b[term];
  if (combiner != ScalarOp::Add || product.op->scalar != ScalarOp::Multiply ||
      b.element(term) != b.element(output)) {
    return std::nullopt;
  }
  const Factor x = factor_of(b, product.operands[0]), y = factor_of(b, product.operands[1]);
  if (x.value == product.operands[0] && y.value == product.operands[1]) return std::nullopt;
  return accumulate_product(b, x, y, b.shape(term), output, kept);
}

Value combined_term(Site& s, const Op& op, const std::vector<Token>& operands) {
  Terms x;
  for (const Value v : s.in.flatten(s.in.lookup_all(operands))) x.emplace_back(s.b, s.in.spread(v));
  return (op.name == "math.fma" ? x[0] * x[1] : op.name == "arith.subf" ? -x[0] : x[0]).value();
}

Values operands_at_points(Site& s, const LoopNest& nest) {
  Values elements;
  for (size_t k = 0; k < nest.inputs.size(); ++k) elements.push_back(nest.input_at_points(s.b, k));
  for (size_t k = 0; k < nest.outputs.size(); ++k) {
    elements.push_back(
        read_through(s.b, nest.outputs[k], nest.loops, nest.maps[nest.inputs.size() + k]));
  }
  return elements;
}

/// What the region yields, with a lane for each point. A linalg.map's may leave out the output.
Values run_region(Site& s, Values arguments, size_t output_count) {
  if (s.op.name == "linalg.map" && s.region(0).arguments.size() + 1 == arguments.size()) {
    arguments.pop_back();
  }
  Values yielded = s.in.flatten(s.in.run(s.region(0), s.in.bind(arguments)));
  if (yielded.size() != output_count) fail("the region must yield {} values", output_count);
  for (Value& v : yielded) v = s.in.spread(v);
  return yielded;
}

/// Any other reduction visits the reduced loops in order, with a lane for each point of the rest.
Values reduce_in_order(Site& s, const LoopNest& nest) {
  const Ints parallel = nest.output_loops(0);
  const Ints reduced = ir::other_axes(static_cast<int>(nest.loops.size()), parallel);
  const Ints shape = ir::pick(nest.loops, parallel), reduced_shape = ir::pick(nest.loops, reduced);
  const int64_t steps = ir::product(reduced_shape);
  for (size_t k = 0; k < nest.outputs.size(); ++k) {
    if (nest.output_loops(k) != parallel) {
      fail("the outputs of this reduction need the same indexing map");
    }
  }
  const Ints order = ir::join(reduced, parallel);
  const Affines reordered = ir::pick(ir::dims(static_cast<int>(order.size())), ir::inverse(order));
  Bindings rows;
  for (size_t k = 0; k < nest.inputs.size(); ++k) {
    Affines map = nest.maps[k];
    for (Affine& index : map) index = index.substitute(reordered);
    const Value all = read_through(s.b, nest.inputs[k], ir::pick(nest.loops, order), map);
    rows.push_back(s.in.bind(s.b.reshape(all, ir::join({steps}, shape))));
  }
  const Value limit = index_constant(s.b, steps);
  return s.in.add_counted_loop(limit, nest.outputs, [&](const Values& state) {
    const Affines position = ir::delinearize(s.in.index_variable(state[0], {0, steps - 1}),
                                             ir::to_affines(reduced_shape));
    return s.in.in_lanes(shape, [&](Importer::Lanes& lanes) {
      lanes.loops = ir::pick(ir::join(position, lanes.loops), ir::inverse(order));
      Values arguments;
      for (const Value all : s.in.flatten(rows)) {
        arguments.push_back(s.in.builder().gather(all, state[0], 0));
      }
      arguments.insert(arguments.end(), state.begin() + 1, state.end());
      return run_region(s, arguments, nest.outputs.size());
    });
  });
}

Value accumulated(Site& s, const LoopNest& nest, const Accumulation& found, size_t k) {
  const Accumulator& how = *found.outputs[k];
  return s.in.in_lanes(nest.loops, [&](Importer::Lanes&) {
    const Values parts = s.in.flatten(s.in.run_part(
        s.region(0), s.in.bind(operands_at_points(s, nest)), found.dependent_ops, [&] {
          const Value term = combined_term(s, *how.combining_op, how.operands);
          if (!how.condition) return s.in.bind(Values{term});
          return s.in.bind(
              Values{term, s.in.spread(s.in.flatten(s.in.lookup_all({*how.condition}))[0])});
        }));
    const Ints kept = nest.output_loops(k);
    const auto contraction =
        s.op.name == "linalg.generic" && !how.condition
            ? as_contraction(s.b, how.combiner->op, parts[0], nest.outputs[k], kept)
            : std::nullopt;
    return Values{contraction
                      ? *contraction
                      : reduce_into(s.b, how, parts[0], parts.back(), nest.outputs[k], kept)};
  })[0];
}

Values run_nest(Site& s, const LoopNest& nest) {
  const size_t count = nest.outputs.size();
  if (ir::product(nest.loops) == 0) return nest.outputs;
  if (std::ranges::all_of(nest.outputs,
                          [&](Value v) { return s.b.rank(v) == std::ssize(nest.loops); })) {
    return s.in.in_lanes(nest.loops, [&](Importer::Lanes&) {
      Values results = run_region(s, operands_at_points(s, nest), count);
      for (size_t k = 0; k < count; ++k) {
        results[k] = s.b.transpose(results[k], nest.output_loops(k));
        if (s.b.type(results[k]) != s.b.type(nest.outputs[k])) {
          fail("the region must yield the type of its output");
        }
      }
      return results;
    });
  }
  // The loop goes again if nothing reads the outputs that need it, such as the index of a maximum.
  const Accumulation found = find_accumulation(s.b, nest, s.region(0));
  Values results = found.is_all ? nest.outputs : reduce_in_order(s, nest);
  for (size_t k = 0; k < count; ++k) {
    if (found.outputs[k]) results[k] = accumulated(s, nest, found, k);
  }
  return results;
}

/// Drops the axes of size 1 that an output's map indexes with 0, as a reduction that keeps its rank
/// does.
void squeeze_outputs(ir::Builder& b, LoopNest& nest) {
  for (size_t k = 0; k < nest.outputs.size(); ++k) {
    Affines& map = nest.maps[nest.inputs.size() + k];
    const Ints& shape = b.shape(nest.outputs[k]);
    Ints kept = ir::range(0, std::ssize(shape));
    std::erase_if(kept, [&](int64_t axis) { return shape[axis] == 1 && map[axis] == Affine(0); });
    nest.outputs[k] = b.reshape(nest.outputs[k], ir::pick(shape, kept));
    map = ir::pick(map, kept);
  }
}

Results read_generic(Site& s) {
  LoopNest nest(s);
  nest.index_with(s, s.attr({"indexing_maps"}));
  if (const Attr* others = s.find({"attrs"})) s.in.fields(*others);
  for (const Attr& type : s.attr({"iterator_types"}).items)
    s.choice(type, {"parallel", "reduction"});
  if (s.attr({"iterator_types"}).items.size() != nest.loops.size()) {
    fail("iterator_types needs an entry for each of {} loops", nest.loops.size());
  }
  const Values outputs = nest.outputs;
  squeeze_outputs(s.b, nest);
  Values results = run_nest(s, nest);
  for (size_t k = 0; k < results.size(); ++k) {
    results[k] = s.b.reshape(results[k], s.b.shape(outputs[k]));
  }
  return results;
}

/// The op that stands for the whole region in `linalg.map { arith.addf }`.
Op short_form_op(const Site& s) {
  const auto found = std::ranges::find_if(s.op.attrs, [](const Attr& attr) {
    return attr.key.starts_with("arith.") || attr.key.starts_with("math.");
  });
  if (found == s.op.attrs.end()) fail("{} lacks a region", s.op.name);
  return {.name = found->key, .at = s.op.at, .attrs = {found->items.begin(), found->items.end()}};
}

/// That op on whole tensors, which arith and math take too.
Results read_short_map(Site& s, const ir::Type& result) {
  Op op = short_form_op(s);
  for (const Attr& input : s.attr({"ins"}).items) {
    op.operands.push_back({Token::Kind::Value, input.text, input.at});
  }
  op.types.inputs = {{.kind = TypeSyntax::Kind::Tensor, .type = result}};
  Site site{s.in, op, s.b};
  Results results = reader_for(op, s.in.source()).read(site);
  refuse_unread_attributes(site);
  return results;
}

Results read_linalg_map(Site& s) {
  LoopNest nest(s);
  nest.require(s, nest.inputs.size(), 1);
  const int rank = s.b.rank(nest.outputs[0]);
  nest.index_with(s.b, std::vector(nest.inputs.size() + 1, ir::dims(rank)), rank);
  if (!s.op.regions.empty()) return run_nest(s, nest);
  return read_short_map(s, s.b.type(nest.outputs[0]));
}

/// A short-form reduction whose op is no combiner visits the reduced axes in order.
Values reduce_by_loop(Site& s, std::string_view name, Value input, Value output, const Ints& axes) {
  ir::Builder body;
  const Term carried(body, body.argument({s.b.element(output), {}}));
  const Term next(body, body.argument({s.b.element(input), {}}));
  const ir::Program step = body.finish({apply_arith(name, {carried, next}).value()});
  const Ints& shape = s.b.shape(output);
  const int64_t steps = ir::product(ir::pick(s.b.shape(input), axes));
  if (steps == 0) return {output};
  const Value reduced_first =
      s.b.transpose(input, ir::join(axes, ir::other_axes(s.b.rank(input), axes)));
  const Binding rows = s.in.bind(s.b.reshape(reduced_first, ir::join({steps}, shape)));
  return s.in.add_counted_loop(index_constant(s.b, steps), {output}, [&](const Values& state) {
    ir::Builder& b = s.in.builder();
    return ir::map_body(b, step, {state[1], b.gather(s.in.value(rows), state[0], 0)}, shape);
  });
}

Results read_linalg_reduce(Site& s) {
  LoopNest nest(s);
  nest.require(s, nest.outputs.size(), nest.outputs.size());
  const int rank = s.b.rank(nest.inputs[0]);
  const Ints axes = s.ints({"dimensions"});
  s.check_axes(axes, rank, "dimensions");
  const Ints kept = ir::other_axes(rank, axes);
  const size_t count = nest.inputs.size();
  nest.index_with(s.b,
                  ir::join(std::vector(count, ir::dims(rank)),
                           std::vector(count, ir::pick(ir::dims(rank), kept))),
                  rank);
  if (!s.op.regions.empty()) return run_nest(s, nest);

  nest.require(s, 1, 1);
  const Op op = short_form_op(s);
  refuse_unread_attributes({s.in, op, s.b});
  const std::string_view name = op.name;
  if (const ArithOp* combiner = find_combiner(name, s.b.element(nest.outputs[0]))) {
    return reduce_into(s.b, {combiner}, nest.inputs[0], {}, nest.outputs[0], kept);
  }
  return reduce_by_loop(s, name, nest.inputs[0], nest.outputs[0], axes);
}

Results read_index(Site& s) {
  const int64_t loop = s.number(s.positional(0, {"dim"}));
  if (!s.in.lanes() || loop < 0 || loop >= std::ssize(s.in.lanes()->loops)) {
    fail("there is no loop {} here", loop);
  }
  return Binding::of_index(s.in.lanes()->loops[loop]);
}

}  // namespace

LoopNest::LoopNest(const Site& s) {
  if (s.op.is_generic && !s.find({"operandSegmentSizes", "operand_segment_sizes"})) {
    inputs = s.operands();
    const auto first_output = inputs.end() - std::min(s.op.types.results.size(), inputs.size());
    outputs.assign(first_output, inputs.end());
    inputs.erase(first_output, inputs.end());
  } else {
    inputs = s.in.flatten(s.operand_group("ins", 0));
    outputs = s.in.flatten(s.operand_group("outs", 1));
  }
  if (outputs.empty()) fail("{} needs outs(...)", s.op.name);
}

void LoopNest::require(const Site& s, size_t input_count, size_t output_count) const {
  if (inputs.size() == input_count && outputs.size() == output_count) return;
  fail("{} takes {} ins and {} outs", s.op.name, input_count, output_count);
}

void LoopNest::index_with(const ir::Builder& b, std::vector<Affines> given, int loop_count) {
  maps = std::move(given);
  const Values operands = ir::join(inputs, outputs);
  if (maps.size() != operands.size()) {
    fail("there are {} operands but {} indexing maps", operands.size(), maps.size());
  }
  loops.assign(loop_count, kDynamic);
  for (size_t k = 0; k < maps.size(); ++k) {
    const Ints& shape = b.shape(operands[k]);
    if (maps[k].size() != shape.size()) {
      fail("operand {} must have rank {}, but is {}", k, maps[k].size(), b.type(operands[k]).str());
    }
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const auto loop = maps[k][axis].as_dim();
      if (!loop) continue;
      if (loops[*loop] != kDynamic && loops[*loop] != shape[axis]) {
        fail("axis {} of operand {} has size {}, but its loop has {}", axis, k, shape[axis],
             loops[*loop]);
      }
      loops[*loop] = shape[axis];
    }
  }
  if (ir::contains(loops, kDynamic)) {
    fail("each loop must be an axis of some operand, which gives its size");
  }
}

void LoopNest::index_with(const Site& s, const Attr& given) {
  std::vector<Affines> results;
  int loop_count = 0;
  for (const Attr& item : given.items) {
    const ir::AffineMap& map = s.map(item);
    if (map.symbol_count > 0 || (!results.empty() && map.dim_count != loop_count)) {
      s.in.source().fail(item.at,
                         "indexing maps must all have the same dimensions, and no symbols");
    }
    loop_count = map.dim_count;
    results.push_back(map.results);
  }
  index_with(s.b, std::move(results), loop_count);
}

Ints LoopNest::loops_along(size_t operand) const {
  Ints along;
  for (const Affine& index : maps[operand]) {
    const auto loop = index.as_dim();
    if (!loop || ir::contains(along, *loop)) {
      fail("the indexing map of operand {} must list distinct loops", operand);
    }
    along.push_back(*loop);
  }
  return along;
}

Value LoopNest::input_at_points(ir::Builder& b, size_t input) const {
  return read_through(b, inputs[input], loops, maps[input]);
}

Value accumulate(ir::Builder& b, ScalarOp combiner, Value output, Value term) {
  // A sum already starts from +0.
  const auto start = splat_value(b, output);
  const bool adds_nothing =
      start && combiner == ScalarOp::Add && start->bits == 0 && b.type(output) == b.type(term);
  return adds_nothing ? term : b.apply(combiner, {output, term});
}

Value accumulate_product(ir::Builder& b, Factor x, Factor y, const Ints& loops, Value output,
                         const Ints& output_loops) {
  // A dot wants each summed loop in both operands, and each kept loop in one.
  for (Factor* factor : {&x, &y}) {
    Ints all = factor->loops;
    for (int64_t loop = 0; loop < std::ssize(loops); ++loop) {
      const bool is_supplied =
          ir::contains(output_loops, loop) && (factor == &y || ir::contains(y.loops, loop));
      if (!ir::contains(all, loop) && !is_supplied) all.push_back(loop);
    }
    factor->value =
        b.broadcast(factor->value, ir::pick(loops, all), ir::range(0, std::ssize(factor->loops)));
    factor->loops = all;
  }
  const auto labels = [&](Ints along) {
    for (int64_t& loop : along) {
      const auto kept = std::ranges::find(output_loops, loop);
      loop = kept == output_loops.end() ? -1 - loop : kept - output_loops.begin();
    }
    return along;
  };
  return accumulate(b, ScalarOp::Add, output,
                    widening_dot(b, x.value, y.value, labels(x.loops), labels(y.loops)));
}

void add_linalg_readers(OpReaders& readers) {
  readers.insert(readers.end(), {
                                    {"linalg.generic", read_generic},
                                    {"linalg.index", read_index},
                                    {"linalg.map", read_linalg_map},
                                    {"linalg.reduce", read_linalg_reduce},
                                });
}

}  // namespace isoform::formats::mlir
