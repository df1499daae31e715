#include <algorithm>

#include "formats/mlir/dialects/linalg_named.h"
#include "formats/mlir/expand.h"
#include "formats/mlir/print/function.h"
#include "formats/mlir/print/generic.h"
#include "formats/mlir/print/lower.h"
#include "formats/mlir/print/writer.h"
#include "formats/mlir/syntax/literal.h"
#include "ir/generics.h"
#include "support/error.h"

namespace isoform::formats::mlir {
namespace {

using ir::Affines;
using ir::Node;
using ir::Value;
using ir::Values;

Ints without_units(Ints shape) {
  std::erase(shape, 1);
  return shape;
}

bool has_layout(const Node& dot, const NamedLayout& layout) {
  std::string summed(layout.x);
  std::erase_if(summed,
                [&](char letter) { return layout.output.find(letter) != std::string_view::npos; });
  const auto label = [&](char letter) {
    const size_t kept = layout.output.find(letter);
    return kept != std::string_view::npos ? static_cast<int64_t>(kept)
                                          : -1 - static_cast<int64_t>(summed.find(letter));
  };
  return layout.name.find("transpose") == std::string_view::npos &&
         std::ranges::equal(layout.x, dot.ints("a_labels"), {}, label) &&
         std::ranges::equal(layout.y, dot.ints("b_labels"), {}, label);
}

bool needs_padding(const ir::Program& program, const Node& pack) {
  return pack.type.count() != program[pack.operands[0]].type.count();
}

/// A bitcast between signs, which the signless types of the text do not show.
bool prints_as_nothing(const ir::Program& program, const std::vector<bool>& is_fused,
                       const Node& node) {
  return node.is(ir::kBitcastConvert) && !is_fused[node.operands[0]] &&
         signless_type(program[node.operands[0]].type) == signless_type(node.type);
}

bool reduces_fused_term(const std::vector<bool>& is_fused, const Node& node) {
  return node.is(ir::kReduce) && is_fused[node.operands[0]];
}

Values linalg_order(const ir::Program& program) {
  const std::vector<bool> is_fused = ir::fused_into_generics(program);
  return depth_first(program.results(), [&](Value v) -> Values {
    const Node& node = program[v];
    if (is_literal(program, v)) return {};
    if (node.op->has(ir::kElementwise)) return FusedRegion(program, is_fused, v).inputs;
    if (node.is(ir::kCase)) return named_by_case(node, linalg_order);
    if (node.is(ir::kPack) && !needs_padding(program, node)) return {node.operands[0]};
    // A constant that is taken as a scalar is written in place.
    const size_t tensors = node.is(ir::kDynamicUpdateSlice) ? 2
                           : node.is(ir::kDynamicSlice) || node.is(ir::kPad) ||
                                   node.is(ir::kPack) || node.is(ir::kReduce)
                               ? 1
                               : node.operands.size();
    Values named = node.operands;
    named.erase(std::remove_if(named.begin() + tensors, named.end(),
                               [&](Value operand) { return is_literal(program, operand); }),
                named.end());
    if (!reduces_fused_term(is_fused, node)) return named;
    return ir::join(FusedRegion(program, is_fused, named[0]).inputs,
                    {named.begin() + 1, named.end()});
  });
}

/// Writes the ops of one function or region.
class LinalgBlock {
 public:
  LinalgBlock(Writer& writer, const Statements& statements, const ir::Program& program,
              const Names& arguments)
      : w_(writer),
        statements_(statements),
        program_(program),
        is_fused_(ir::fused_into_generics(program)),
        names_(program.size()),
        feeds_transpose_(program.size()) {
    for (size_t i = 0; i < arguments.size(); ++i) names_[i] = {arguments[i]};
    for (const Node& node : program.nodes()) {
      if (node.is(ir::kTranspose)) feeds_transpose_[node.operands[0]] = true;
    }
  }

  /// Returns the names of the results.
  Names write() {
    for (const Value v : linalg_order(program_)) {
      const Node& node = program_[v];
      if (node.is(ir::kArgument)) continue;
      w_.locate(node.location.get());
      names_[v] = node.is(ir::kWhile)      ? write_while(node)
                  : node.is(ir::kVerbatim) ? w_.verbatim(statements_, node.number("statement"),
                                                         names(node.operands), constants_)
                  : node.is(ir::kCase)     ? write_case(v)
                  : node.is(ir::kBarrier)  ? write_barrier(node.operands[0])
                                           : Names{write_node(v)};
    }
    return names(program_.results());
  }

 private:
  const ir::Type& type(Value v) const { return program_[v].type; }
  std::string name(Value v) const { return names_[v].empty() ? "" : names_[v][0]; }
  Names names(const Values& values) const {
    Names found;
    for (const Value v : values) found.push_back(name(v));
    return found;
  }
  std::string types(const Values& values) const {
    return listed(program_.types(values), type_text);
  }
  std::string ins(const Values& values) const {
    return values.empty() ? "" : fmt::format(" ins({} : {})", listed(names(values)), types(values));
  }

  std::string empty(const ir::Type& type) { return w_.op("tensor.empty() : {}", type_text(type)); }
  std::string outs(const std::string& value, const ir::Type& type) const {
    return fmt::format(" outs({} : {})", value, type_text(type));
  }

  /// The element of a value of rank 0.
  std::string scalar(Value v) {
    if (const auto constant = splat_value(program_, v)) return write_scalar_constant(w_, *constant);
    return w_.op("tensor.extract {}[] : {}", name(v), type_text(type(v)));
  }

  std::string filled(const std::string& element, const ir::Type& type) {
    return w_.op("linalg.fill ins({} : {}){} -> {}", element, element_text(type),
                 outs(empty(type), type), type_text(type));
  }

  std::string zeros(const ir::Type& type) {
    return w_.constant("arith.constant", ir::Tensor(ir::Scalar{type.element, 0}), type);
  }

  std::string write_node(Value v) {
    const Node& node = program_[v];
    if (node.is(ir::kResult)) return names_[node.operands[0]][node.number("index")];
    if (const auto splat = splat_value(program_, v)) {
      return w_.constant("arith.constant", ir::Tensor(*splat), node.type);
    }
    if (node.is(ir::kConstant)) return w_.constant("arith.constant", node.value(), node.type);
    if (prints_as_nothing(program_, is_fused_, node)) return name(node.operands[0]);
    if (node.op->has(ir::kElementwise) || node.is(ir::kIota)) {
      const FusedRegion region(program_, is_fused_, v);
      return generic(node.type, region.inputs, region.maps,
                     [&](const Names& x) { return region.write(w_, x); });
    }
    if (reduces_fused_term(is_fused_, node)) return write_fused_reduce(node);
    if (node.is(ir::kReindex)) {
      return generic(node.type, node.operands, {std::get<Affines>(node.attr("map"))},
                     [](const Names& x) { return x[0]; });
    }
    if (node.is(ir::kGather)) return write_gather(node);
    if (node.is(ir::kReduce)) return write_reduce(node);
    if (node.is(ir::kDot)) return write_dot(node);
    if (node.is(ir::kConvolution)) return write_convolution(node);
    if (node.is(ir::kReshape)) return write_reshape(v);
    if (node.is(ir::kPad)) return write_pad(node);
    if (node.is(ir::kPack) || node.is(ir::kUnpack)) return write_tiling(node);
    if (node.is(ir::kTranspose)) {
      return w_.op("linalg.transpose{}{} permutation = {}", ins(node.operands),
                   outs(empty(node.type), node.type), ir::str(node.ints("perm")));
    }
    if (node.is(ir::kBroadcastInDim)) {
      return w_.op("linalg.broadcast{}{} dimensions = {}", ins(node.operands),
                   outs(empty(node.type), node.type),
                   ir::str(ir::other_axes(node.type.rank(), node.ints("dims"))));
    }
    if (node.is(ir::kConcatenate)) {
      return w_.op("tensor.concat dim({}) {} : ({}) -> {}", node.number("axis"),
                   listed(names(node.operands)), types(node.operands), type_text(node.type));
    }
    return write_slicing(node);
  }

  using Yield = std::function<std::string(const Names& elements)>;

  /// A linalg.generic with a loop for each axis of its result. `body` returns what it yields.
  std::string generic(const ir::Type& result, const Values& inputs, std::vector<Affines> maps,
                      const Yield& body) {
    maps.push_back(ir::dims(result.rank()));
    return generic(result, empty(result), inputs, maps, Names(result.rank(), "parallel"), body);
  }

  /// The last map, and the last element that `body` gets, are those of `output`.
  std::string generic(const ir::Type& result, const std::string& output, const Values& inputs,
                      const std::vector<Affines>& maps, const Names& loops, const Yield& body) {
    const std::string value =
        w_.op("linalg.generic {{indexing_maps = [{}], iterator_types = [{}]}}{}{} {{",
              listed(maps, [&](const Affines& map) { return map_text(std::ssize(loops), map); }),
              listed(loops, quote), ins(inputs), outs(output, result));
    Names elements;
    for (const Value v : inputs) elements.push_back(element_text(type(v)));
    elements.push_back(element_text(result));
    const Names arguments = w_.fresh_arguments(elements.size());
    w_.line("^bb0({}):", declarations(arguments, elements));
    w_.terminator("linalg.yield", {body(arguments)}, elements.back());
    w_.line("}} -> {}", type_text(result));
    return value;
  }

  std::string write_fused_reduce(const Node& node) {
    const FusedRegion region(program_, is_fused_, node.operands[0]);
    const int rank = type(node.operands[0]).rank();
    Names loops(rank, "parallel");
    for (const int64_t axis : node.ints("axes")) loops[axis] = "reduction";
    const Affines kept = ir::pick(ir::dims(rank), ir::other_axes(rank, node.ints("axes")));
    return generic(node.type, filled(scalar(node.operands[1]), node.type), region.inputs,
                   ir::join(region.maps, {kept}), loops, [&](const Names& x) {
                     const std::string term = region.write(w_, x);
                     w_.locate(node.location.get());
                     return w_.op("{} {}, {} : {}",
                                  arith_name(node.scalar_op("combiner"), node.type.element),
                                  x.back(), term, element_text(node.type));
                   });
  }

  std::string loop_index(int64_t loop) { return w_.op("linalg.index {} : index", loop); }

  std::string write_gather(const Node& node) {
    const Value x = node.operands[0];
    const int axis = static_cast<int>(node.number("axis")),
              index_rank = type(node.operands[1]).rank();
    return generic(
        node.type, {node.operands[1]}, {ir::dims(index_rank, axis)}, [&](const Names& given) {
          Names indices;
          for (int k = 0; k < type(x).rank(); ++k) {
            indices.push_back(k == axis ? w_.op("arith.index_cast {} : i64 to index", given[0])
                                        : loop_index(k < axis ? k : k + index_rank - 1));
          }
          return w_.op("tensor.extract {}[{}] : {}", name(x), listed(indices), type_text(type(x)));
        });
  }

  std::string write_reduce(const Node& node) {
    const std::string element = element_text(node.type),
                      initial = filled(scalar(node.operands[1]), node.type);
    const Names pair = w_.fresh_arguments(2);
    const std::string value =
        w_.op("linalg.reduce{}{} dimensions = {} ({}) {{", ins({node.operands[0]}),
              outs(initial, node.type), ir::str(node.ints("axes")),
              declarations(pair, {element, element}));
    const std::string combined =
        w_.op("{} {} : {}", arith_name(node.scalar_op("combiner"), node.type.element), listed(pair),
              element);
    w_.terminator("linalg.yield", {combined}, element);
    w_.line("}}");
    return value;
  }

  std::string accumulating(std::string_view head, const Node& node) {
    return w_.op("{}{}{} -> {}", head, ins(node.operands), outs(zeros(node.type), node.type),
                 type_text(node.type));
  }

  std::string write_dot(const Node& node) {
    const auto named = std::ranges::find_if(
        kContractions, [&](const NamedLayout& layout) { return has_layout(node, layout); });
    if (named != std::end(kContractions)) return accumulating(named->name, node);
    const int rank = node.type.rank(),
              loops = rank - static_cast<int>(std::ranges::min(node.ints("a_labels")));
    const auto map = [&](const Ints& labels) {
      Affines indices;
      for (const int64_t k : labels) {
        indices.push_back(ir::Affine::dim(static_cast<int>(k >= 0 ? k : rank - 1 - k)));
      }
      return map_text(loops, indices);
    };
    return accumulating(
        fmt::format("linalg.contract indexing_maps = [{}, {}, {}]", map(node.ints("a_labels")),
                    map(node.ints("b_labels")), map(ir::range(0, rank))),
        node);
  }

  std::string write_convolution(const Node& node) {
    const int spatial = node.type.rank() - 2;
    const auto amounts = [&](std::string_view attr) {
      return fmt::format("dense<{}> : tensor<{}xi64>", ir::str(node.ints(attr)), spatial);
    };
    return accumulating(
        fmt::format("{} {{dilations = {}, strides = {}}}", kConvolutions[spatial - 1].name,
                    amounts("w_dilation"), amounts("stride")),
        node);
  }

  std::string extract_slice(Value x, const std::string& offsets, const Ints& sizes,
                            const Ints& strides, const ir::Type& result) {
    return w_.op("tensor.extract_slice {}[{}] {} {} : {} to {}", name(x), offsets, ir::str(sizes),
                 ir::str(strides), type_text(type(x)), type_text(result));
  }

  std::string insert_slice(Value part, const std::string& into, const std::string& offsets,
                           const Ints& sizes, const Ints& strides, const ir::Type& result) {
    return w_.op("tensor.insert_slice {} into {}[{}] {} {} : {} into {}", name(part), into, offsets,
                 ir::str(sizes), ir::str(strides), type_text(type(part)), type_text(result));
  }

  std::string write_slicing(const Node& node) {
    const Value x = node.operands[0];
    if (node.is(ir::kSlice)) {
      return extract_slice(x, listed(node.ints("start")), node.type.shape, node.ints("stride"),
                           node.type);
    }
    const bool is_update = node.is(ir::kDynamicUpdateSlice);
    expect(is_update || node.is(ir::kDynamicSlice), "lowering leaves only the ops that linalg has");
    const std::string offsets =
        listed(std::span(node.operands).subspan(1 + is_update), [&](Value start) {
          const auto constant = splat_value(program_, start);
          return constant ? print_scalar(*constant)
                          : w_.op("arith.index_cast {} : i64 to index", scalar(start));
        });
    const Ints ones(node.type.rank(), 1);
    if (!is_update) return extract_slice(x, offsets, node.type.shape, ones, node.type);
    return insert_slice(node.operands[1], name(x), offsets, type(node.operands[1]).shape, ones,
                        node.type);
  }

  /// As in MLIR's own decompositions of pack, the axes of size 1 around a transposed tile come and
  /// go by slices, and the transposed tensor of many tiles is expanded or collapsed.
  std::string write_reshape(Value v) {
    const Value x = program_[v].operands[0];
    const ir::Type &from = type(x), &to = type(v);
    const bool collapses = to.rank() < from.rank();
    const Ints &longer = collapses ? from.shape : to.shape,
               &shorter = collapses ? to.shape : from.shape;
    const std::vector<Ints> groups = *reassociation(longer, shorter);
    const bool changes_only_units = without_units(longer) == without_units(shorter);
    const bool follows_transpose = program_[x].is(ir::kTranspose);
    const std::string origin = listed(Ints(longer.size(), 0));
    const Ints ones(longer.size(), 1);
    if (changes_only_units && collapses && (feeds_transpose_[v] || !follows_transpose)) {
      return extract_slice(x, origin, longer, ones, to);
    }
    if (changes_only_units && !collapses && (follows_transpose || !feeds_transpose_[v])) {
      return insert_slice(x, empty(to), origin, longer, ones, to);
    }
    return w_.op("tensor.{}_shape {} [{}]{} : {} into {}", collapses ? "collapse" : "expand",
                 name(x), listed(groups, [](const Ints& group) { return ir::str(group); }),
                 collapses ? "" : " output_shape " + ir::str(longer), type_text(from),
                 type_text(to));
  }

  std::string write_pad(const Node& node) {
    const Value x = node.operands[0];
    const std::string fill = scalar(node.operands[1]);
    const int rank = node.type.rank();
    if (Ints strides = node.ints("interior"); strides != Ints(rank, 0)) {
      for (int64_t& stride : strides) ++stride;
      return insert_slice(x, filled(fill, node.type), listed(node.ints("low")), type(x).shape,
                          strides, node.type);
    }
    const std::string value = w_.op("tensor.pad {} low{} high{} {{", name(x),
                                    ir::str(node.ints("low")), ir::str(node.ints("high")));
    w_.line("^bb0({}):", declarations(w_.fresh_arguments(rank), Names(rank, "index")));
    w_.terminator("tensor.yield", {fill}, element_text(node.type));
    w_.line("}} : {} to {}", type_text(type(x)), type_text(node.type));
    return value;
  }

  std::string write_tiling(const Node& node) {
    std::string clauses;
    if (node.is(ir::kPack) && needs_padding(program_, node)) {
      clauses =
          fmt::format(" padding_value({} : {})", scalar(node.operands[1]), element_text(node.type));
    }
    if (!std::ranges::is_sorted(node.ints("outer"))) {
      clauses += " outer_dims_perm = " + ir::str(node.ints("outer"));
    }
    return w_.op("linalg.{} {}{} inner_dims_pos = {} inner_tiles = {} into {} : {} -> {}",
                 node.op->name, name(node.operands[0]), clauses, ir::str(node.ints("pos")),
                 ir::str(node.ints("tiles")), empty(node.type), type_text(type(node.operands[0])),
                 type_text(node.type));
  }

  void write_yielding(const ir::Program& body, const Names& arguments) {
    w_.terminator("scf.yield", LinalgBlock(w_, statements_, body, arguments).write(),
                  tensor_types(body.result_types()));
  }

  Names write_barrier(Value x) {
    return {w_.op("bufferization.alloc_tensor() copy({}) : {}", name(x), type_text(type(x)))};
  }

  Names write_while(const Node& node) {
    const std::string carried = types(node.operands);
    const Names before = w_.fresh_arguments(node.operands.size()),
                after = w_.fresh_arguments(before.size());
    const Names results = w_.op_with(before.size(), "scf.while ({}) : ({}) -> ({}) {{",
                                     assignments(before, names(node.operands)), carried, carried);
    const std::string goes_on =
        w_.op("tensor.extract {}[] : tensor<i1>",
              LinalgBlock(w_, statements_, *node.bodies()[0], before).write()[0]);
    w_.line("scf.condition({}) {} : {}", goes_on, listed(before), carried);
    w_.line("}} do {{");
    w_.line("^bb0({}):", declarations(after, type_names(program_.types(node.operands))));
    write_yielding(*node.bodies()[1], after);
    w_.line("}}");
    return results;
  }

  Names write_case(Value v) {
    const Node& node = program_[v];
    const Names operands = names(node.operands);
    const std::vector<ir::Type> outputs = result_types(program_, v);
    const std::string index = w_.op("arith.index_cast {} : i32 to index",
                                    w_.op("tensor.extract {}[] : tensor<i32>", operands[0]));
    const Names results =
        w_.op_with(outputs.size(), "scf.index_switch {} -> {}", index, tensor_types(outputs));
    const std::string location = w_.loc_suffix();
    for (size_t k = 0; k < node.bodies().size(); ++k) {
      w_.line("{} {{", k + 1 < node.bodies().size() ? fmt::format("case {}", k) : "default");
      write_yielding(*node.bodies()[k], {operands.begin() + 1, operands.end()});
      w_.line("}}{}", k + 1 < node.bodies().size() ? "" : location);
    }
    return results;
  }

  Writer& w_;
  const Statements& statements_;
  const ir::Program& program_;
  const std::vector<bool> is_fused_;
  std::vector<Names> names_;
  std::vector<bool> feeds_transpose_;
  std::map<int64_t, std::string> constants_;
};

// A signature may have scalars, indices, signs and open sizes. The ops inside take none of those.

std::string static_tensor_of(const TypeSyntax& port, const ir::Type& type) {
  std::string text = tensor_type(type);
  if (port.is_index) text.replace(text.rfind("i64"), 3, "index");
  if (port.text.find("si") != std::string_view::npos) text.insert(text.rfind('i'), "s");
  return text;
}

/// From a static tensor of the elements of `port` to one of signless elements, or back.
std::string cast_elements(Writer& w, const std::string& value, const TypeSyntax& port,
                          const ir::Type& type, bool is_entering) {
  const std::string outer = static_tensor_of(port, type), inner = type_text(type);
  if (outer == inner) return value;
  return w.op("{} {} : {} to {}", port.is_index ? "arith.index_cast" : "tensor.bitcast", value,
              is_entering ? outer : inner, is_entering ? inner : outer);
}

std::string enter(Writer& w, std::string value, const TypeSyntax& port) {
  if (port.kind == TypeSyntax::Kind::Scalar) {
    value = w.op("tensor.from_elements {} : {}", value, static_tensor_of(port, port.type));
  }
  return cast_elements(w, value, port, port.type, true);
}

std::string leave(Writer& w, const std::string& inner, const TypeSyntax& port,
                  const ir::Ints& shape) {
  const ir::Type type{port.type.element, shape};
  const std::string value = cast_elements(w, inner, port, type, false),
                    text = static_tensor_of(port, type);
  if (port.kind == TypeSyntax::Kind::Scalar) return w.op("tensor.extract {}[] : {}", value, text);
  return port.type == type ? value : w.op("tensor.cast {} : {} to {}", value, text, spelled(port));
}

}  // namespace

void write_linalg(Writer& w, const Heading& heading, const ir::Program& program,
                  const Statements& statements) {
  const ir::Program lowered = lower_to_linalg(program);
  Names arguments = w.begin_function(heading);
  for (size_t k = 0; k < arguments.size(); ++k)
    arguments[k] = enter(w, arguments[k], heading.arguments[k].type);
  Names results = LinalgBlock(w, statements, lowered, arguments).write();
  const size_t visible = heading.results.size();
  write_assertions(w, program, std::span(results).subspan(visible));
  results.resize(visible);
  for (size_t k = 0; k < visible; ++k) {
    results[k] =
        leave(w, results[k], heading.results[k].type, program[program.results()[k]].type.shape);
  }
  w.end_function(heading, results);
}

}  // namespace isoform::formats::mlir
