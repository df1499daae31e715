#include <algorithm>

#include "formats/mlir/dialects/arith.h"
#include "formats/mlir/dialects/linalg_named.h"
#include "formats/mlir/expand.h"
#include "formats/mlir/print.h"
#include "formats/mlir/print/lower.h"
#include "formats/mlir/print/writer.h"
#include "formats/mlir/syntax/literal.h"
#include "support/error.h"

namespace isoform::formats::mlir {
namespace {

using ir::Affines;
using ir::Node;
using ir::Value;
using ir::Values;

ir::Type signless_type(const ir::Type& type) { return type.with(signless(type.element)); }
std::string type_text(const ir::Type& type) { return tensor_type(signless_type(type)); }
std::string element_text(const ir::Type& type) {
  return std::string(ir::name(signless(type.element)));
}

std::string map_text(int loops, const Affines& results) {
  return fmt::format("affine_map<{}>", ir::AffineMap{loops, 0, results}.str());
}

Ints without_units(Ints shape) {
  std::erase(shape, 1);
  return shape;
}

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

Values linalg_order(const ir::Program& program) {
  return print_order(program, [&](Value v) -> Values {
    const Node& node = program[v];
    if (is_literal(program, v)) return {};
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
    return named;
  });
}

/// Writes the ops of one function or region.
class LinalgBlock {
 public:
  LinalgBlock(Writer& writer, const ir::Program& program, const Names& arguments)
      : w_(writer), program_(program), names_(program.size()), feeds_transpose_(program.size()) {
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
      names_[v] = node.is(ir::kWhile)     ? write_while(node)
                  : node.is(ir::kCase)    ? write_case(v)
                  : node.is(ir::kBarrier) ? write_barrier(node.operands[0])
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
    if (const auto constant = splat_value(program_, v)) {
      return w_.op("arith.constant {}{}", print_scalar(*constant),
                   constant->type == ElementType::I1 ? "" : " : " + element_text(type(v)));
    }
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
    if (node.op->has(ir::kElementwise)) return write_elementwise(node);
    if (node.is(ir::kIota)) return write_iota(node);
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

  /// A linalg.generic with a loop for each axis of its result. `body` returns what it yields.
  std::string generic(const ir::Type& result, const Values& inputs, std::vector<Affines> maps,
                      const std::function<std::string(const Names& elements)>& body) {
    const int rank = result.rank();
    maps.resize(inputs.size() + 1, ir::dims(rank));
    const std::string value =
        w_.op("linalg.generic {{indexing_maps = [{}], iterator_types = [{}]}}{}{} {{",
              listed(maps, [&](const Affines& map) { return map_text(rank, map); }),
              listed(Names(rank, "\"parallel\"")), ins(inputs), outs(empty(result), result));
    Names elements;
    for (const Value v : inputs) elements.push_back(element_text(type(v)));
    elements.push_back(element_text(result));
    const Names arguments = w_.fresh_arguments(elements.size());
    w_.line("^bb0({}):", declarations(arguments, elements));
    w_.terminator("linalg.yield", {body({arguments.begin(), arguments.end() - 1})},
                  elements.back());
    w_.line("}} -> {}", type_text(result));
    return value;
  }

  std::string write_elementwise(const Node& node) {
    const ir::Type& from = type(node.operands.back());
    const bool is_bitcast = node.is(ir::kBitcastConvert);
    if (is_bitcast && signless_type(from) == signless_type(node.type)) {
      return name(node.operands[0]);
    }
    return generic(node.type, node.operands, {}, [&](const Names& x) {
      if (is_bitcast || node.is(ir::kConvert)) {
        return w_.op("{} {} : {} to {}",
                     is_bitcast ? "arith.bitcast" : cast_name(from.element, node.type.element),
                     x[0], element_text(from), element_text(node.type));
      }
      const std::string head = node.is(ir::kCompare)
                                   ? comparison(node.scalar_op("direction"), from.element) + ','
                               : node.op->scalar == ScalarOp::Select
                                   ? "arith.select"
                                   : std::string(arith_name(*node.op->scalar, from.element));
      return w_.op("{} {} : {}", head, listed(x), element_text(from));
    });
  }

  std::string loop_index(int64_t loop) { return w_.op("linalg.index {} : index", loop); }

  std::string write_iota(const Node& node) {
    return generic(node.type, {}, {}, [&](const Names&) {
      return w_.op("arith.index_cast {} : index to i64", loop_index(node.number("axis")));
    });
  }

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
    w_.terminator("scf.yield", LinalgBlock(w_, body, arguments).write(),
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
    const std::string goes_on = w_.op("tensor.extract {}[] : tensor<i1>",
                                      LinalgBlock(w_, *node.bodies()[0], before).write()[0]);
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
    for (size_t k = 0; k < node.bodies().size(); ++k) {
      w_.line("{} {{", k + 1 < node.bodies().size() ? fmt::format("case {}", k) : "default");
      write_yielding(*node.bodies()[k], {operands.begin() + 1, operands.end()});
      w_.line("}}");
    }
    return results;
  }

  Writer& w_;
  const ir::Program& program_;
  std::vector<Names> names_;
  std::vector<bool> feeds_transpose_;
};

}  // namespace
}  // namespace isoform::formats::mlir

std::string isoform::formats::print_linalg(const ir::Program& program) {
  using namespace mlir;
  Writer w;
  // The signature keeps unsigned types, which the ops inside do not take.
  const auto cast = [&](Names values, const std::vector<ir::Type>& outside, bool is_entering) {
    for (size_t k = 0; k < values.size(); ++k) {
      if (!ir::is_unsigned(outside[k].element)) continue;
      const std::string outer = tensor_type(outside[k]), inner = type_text(outside[k]);
      values[k] = w.op("tensor.bitcast {} : {} to {}", values[k], is_entering ? outer : inner,
                       is_entering ? inner : outer);
    }
    return values;
  };
  const std::vector<ir::Type> inputs = program.argument_types();
  std::vector<ir::Type> outputs = program.result_types();
  outputs.resize(program.visible_result_count());
  const ir::Program lowered = lower_to_linalg(program);
  w.line("module {{");
  const Names arguments =
      cast(w.begin_function("@main", inputs, program.argument_names(), outputs), inputs, true);
  Names results = LinalgBlock(w, lowered, arguments).write();
  for (size_t k = outputs.size(); k < results.size(); ++k) {
    w.line("cf.assert {}, {}", w.op("tensor.extract {}[] : tensor<i1>", results[k]),
           quote(program.assertions()[k - outputs.size()].message));
  }
  results.resize(outputs.size());
  w.terminator("return", cast(results, outputs, false), tensor_types(outputs));
  w.line("}}");
  w.line("}}");
  return w.take();
}
