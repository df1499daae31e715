#include "formats/mlir/dialects/stablehlo.h"

#include <algorithm>

#include "formats/formulas.h"
#include "formats/mlir/expand.h"
#include "formats/mlir/print.h"
#include "formats/mlir/print/function.h"
#include "formats/mlir/print/lower.h"
#include "formats/mlir/print/writer.h"
#include "formats/mlir/syntax/lexer.h"
#include "support/error.h"

namespace isoform::formats::mlir {
namespace {

using ir::Node;
using ir::Value;
using ir::Values;

/// The labels of dot_general's result: those of the batch, then each operand's own.
Ints dot_general_labels(const Ints& a, const Ints& b) {
  Ints labels;
  std::ranges::copy_if(a, std::back_inserter(labels),
                       [&](int64_t k) { return k >= 0 && ir::contains(b, k); });
  std::ranges::sort(labels);
  for (const int64_t k : ir::join(a, b)) {
    if (k >= 0 && !ir::contains(labels, k)) labels.push_back(k);
  }
  return labels;
}

Value lower_dot(ir::Builder& b, const Node& dot, Values operands) {
  Ints left = dot.ints("a_labels"), right = dot.ints("b_labels");
  if (!std::ranges::is_sorted(dot_general_labels(left, right)) &&
      std::ranges::is_sorted(dot_general_labels(right, left))) {
    std::swap(left, right);
    std::swap(operands[0], operands[1]);
  }
  const Ints position = ir::inverse(dot_general_labels(left, right));
  for (Ints* labels : {&left, &right}) {
    for (int64_t& k : *labels) k = k < 0 ? k : position[k];
  }
  return b.transpose(b.dot(operands[0], operands[1], left, right, dot.type.element), position);
}

Value lower_reindex(ir::Builder& b, const Node& node, Value x) {
  const Value plain = read_through(b, x, node.type.shape, std::get<ir::Affines>(node.attr("map")));
  const bool is_broadcast = b[plain].is(ir::kBroadcastInDim);
  const Node& read = b[is_broadcast ? b[plain].operands[0] : plain];
  if (!read.is(ir::kReindex)) return plain;
  const Value gathered =
      reindex_as_gather(b, x, read.type.shape, std::get<ir::Affines>(read.attr("map")));
  return is_broadcast ? b.copy(b[plain], {gathered}) : gathered;
}

/// StableHLO wants the start indices of one op to have one type.
Value with_starts_alike(ir::Builder& b, const Node& node, Values operands) {
  const std::span<Value> starts = std::span(operands).subspan(node.is(ir::kDynamicSlice) ? 1 : 2);
  if (std::ranges::any_of(starts, [&](Value v) { return b.element(v) != b.element(starts[0]); })) {
    for (Value& start : starts) start = as_indices({b, start}).value();
  }
  return b.copy(node, operands);
}

Values lower_to_stablehlo(const Lowered& site) {
  const auto& [b, source, node, operands] = site;
  if (node.is(ir::kTranspose)) return {b.transpose(operands[0], node.ints("perm"))};
  if (node.op->scalar == ScalarOp::Fma && node.type.element == ElementType::F32) {
    // XLA has the op only from JAX 0.12 on.
    return {fma_in_double(site.operand(0), site.operand(1), site.operand(2)).value()};
  }
  if (node.is(ir::kDot)) return {lower_dot(b, node, operands)};
  if (node.is(ir::kPack)) return {expand_pack(b, node, operands)};
  if (node.is(ir::kUnpack)) return {expand_unpack(b, node, operands[0])};
  if (node.is(ir::kReindex)) return {lower_reindex(b, node, operands[0])};
  if (node.is(ir::kDynamicSlice) || node.is(ir::kDynamicUpdateSlice)) {
    return {with_starts_alike(b, node, operands)};
  }
  if (node.is(ir::kIota) && node.type.element == ElementType::I1) {
    const Value positions = b.iota(node.type.with(ElementType::I64), node.number("axis"));
    return {b.convert(positions, ElementType::I1)};
  }
  return {};
}

std::string array(const Ints& values) {
  return values.empty() ? "array<i64>" : fmt::format("array<i64: {}>", listed(values));
}

/// Empty for the default.
std::string_view precision_name(const Node& contraction) {
  constexpr std::string_view kNames[] = {"", "HIGH", "HIGHEST"};
  const Precision precision = precision_of(contraction.location.get());
  return ir::is_float(contraction.type.element) ? kNames[static_cast<int>(precision)] : "";
}

std::string padding_pairs(const Node& node) {
  const Ints &low = node.ints("low"), &high = node.ints("high");
  return listed(ir::range(0, std::ssize(low)),
                [&](int64_t k) { return ir::str(Ints{low[k], high[k]}); });
}

/// Which nodes of a program get a line, in what order, and what each line names.
class Outline {
 public:
  explicit Outline(const ir::Program& program) : program_(program), uses_(program.size()) {
    for (const Node& node : program.nodes()) {
      for (const Value v : node.operands) ++uses_[v];
    }
    for (const Value v : program.results()) ++uses_[v];
    order = depth_first(program.results(), [this](Value v) { return named_by(v); });
  }

  /// Whether `v` is a transpose that becomes the result layout of a convolution.
  bool transposes_convolution(Value v) const {
    const Node& node = program_[v];
    return node.is(ir::kTranspose) && program_[node.operands[0]].is(ir::kConvolution) &&
           uses_[node.operands[0]] == 1;
  }

  /// Whether a convolution takes the transpose `v` as an operand's layout.
  bool is_operand_layout(Value v) const {
    return program_[v].is(ir::kTranspose) && !transposes_convolution(v);
  }

  Values named_by(Value v) const {
    if (is_literal(program_, v)) return {};
    const Node& node = program_[transposes_convolution(v) ? program_[v].operands[0] : v];
    if (node.is(ir::kCase)) {
      return named_by_case(node, [](const ir::Program& branch) { return Outline(branch).order; });
    }
    Values named = node.operands;
    if (node.is(ir::kConvolution)) {
      for (Value& operand : named) {
        if (is_operand_layout(operand)) operand = program_[operand].operands[0];
      }
    }
    return named;
  }

  Values order;

 private:
  const ir::Program& program_;
  std::vector<int> uses_;
};

/// Writes the ops of one function or region.
class StablehloBlock {
 public:
  StablehloBlock(Writer& writer, const Statements& statements, const ir::Program& program,
                 const Names& arguments)
      : w_(writer),
        statements_(statements),
        program_(program),
        outline_(program),
        names_(program.size()) {
    for (size_t i = 0; i < arguments.size(); ++i) names_[i] = {arguments[i]};
  }

  /// Returns the names of the results.
  Names write() {
    for (const Value v : outline_.order) {
      w_.locate(program_[v].location.get());
      if (v >= program_.argument_count()) names_[v] = write_node(v);
    }
    return names(program_.results());
  }

 private:
  Names names(const Values& values) const {
    Names found;
    for (const Value v : values) found.push_back(names_[v].empty() ? "" : names_[v][0]);
    return found;
  }

  std::string signature(const Values& operands, Value v) const {
    return fmt::format("({}) -> {}", tensor_types(program_.types(operands)),
                       result_list(result_types(program_, v)));
  }

  Names write_node(Value v) {
    const Node& node = program_[v];
    if (node.is(ir::kResult)) return {names_[node.operands[0]][node.number("index")]};
    if (const auto splat = splat_value(program_, v)) {
      return {w_.constant("stablehlo.constant", ir::Tensor(*splat), node.type)};
    }
    if (node.is(ir::kConstant)) return {w_.constant("stablehlo.constant", node.value(), node.type)};
    if (node.is(ir::kConvolution) || outline_.transposes_convolution(v)) {
      return {write_convolution(v)};
    }
    if (node.is(ir::kVerbatim))
      return w_.verbatim(statements_, node.number("statement"), names(node.operands), constants_);
    if (node.is(ir::kReduceWindow)) return {write_reduce_window(v)};
    if (node.is(ir::kWhile)) return write_while(node);
    if (node.is(ir::kCase)) return write_case(v);
    if (node.is(ir::kBarrier)) {
      return w_.op_with(node.operands.size(), "stablehlo.optimization_barrier {} : {}",
                        listed(names(node.operands)), tensor_types(program_.types(node.operands)));
    }
    if (node.op->has(ir::kOpaque)) return write_with_scalar_body(v);

    const std::string operands = listed(names(node.operands)), type = tensor_type(node.type);
    if (node.is(ir::kIota)) {
      return {w_.op("stablehlo.iota dim = {} : {}", node.number("axis"), type)};
    }
    if (const auto op = node.op->scalar; op && op != ScalarOp::IsFinite && op != ScalarOp::Select) {
      const std::string name = stablehlo_name(*op);
      return {w_.op("{} {} : {}{}", name, operands, type,
                    name.starts_with("chlo") ? " -> " + type : "")};
    }
    return {w_.op("{} : {}", pretty_form(node, operands), signature(node.operands, v))};
  }

  /// All that comes before the op's function type.
  std::string pretty_form(const Node& node, const std::string& operands) const {
    const auto list = [&](std::string_view attr) { return ir::str(node.ints(attr)); };
    const std::string head = fmt::format("stablehlo.{} {}", node.op->name, operands);
    if (node.is(ir::kCompare)) {
      return fmt::format("stablehlo.compare {}, {}", ir::info(node.scalar_op("direction")).name,
                         operands);
    }
    if (node.is(ir::kTranspose)) return head + ", dims = " + list("perm");
    if (node.is(ir::kBroadcastInDim)) return head + ", dims = " + list("dims");
    if (node.is(ir::kReverse)) return head + ", dims = " + list("axes");
    if (node.is(ir::kConcatenate)) return fmt::format("{}, dim = {}", head, node.number("axis"));
    if (node.is(ir::kDynamicSlice)) return head + ", sizes = " + list("sizes");
    if (node.is(ir::kPad)) {
      return fmt::format("{}, low = {}, high = {}, interior = {}", head, list("low"), list("high"),
                         list("interior"));
    }
    if (node.is(ir::kSlice)) return fmt::format("{} [{}]", head, slice_ranges(node));
    if (node.is(ir::kDot)) {
      const std::string_view precision = precision_name(node);
      return fmt::format(
          "stablehlo.dot_general {}, {}{}", operands, dot_dimensions(node),
          precision.empty() ? "" : fmt::format(", precision = [{0}, {0}]", precision));
    }
    if (node.is(ir::kGather)) {
      return fmt::format("\"stablehlo.gather\"({}) <{{{}}}>", operands, gather_properties(node));
    }
    if (node.is(ir::kReduce)) {
      const Names both = names(node.operands);
      return fmt::format("stablehlo.reduce({} init: {}) applies {} across dimensions = {}", both[0],
                         both[1], stablehlo_name(node.scalar_op("combiner")), list("axes"));
    }
    expect(
        node.op->has(ir::kElementwise) || node.is(ir::kReshape) || node.is(ir::kDynamicUpdateSlice),
        "every op has a spelling in StableHLO");
    return head;
  }

  static std::string slice_ranges(const Node& node) {
    return listed(ir::range(0, node.type.rank()), [&](int64_t k) {
      const int64_t stride = node.ints("stride")[k];
      return fmt::format("{}:{}{}", node.ints("start")[k], node.ints("limit")[k],
                         stride == 1 ? "" : fmt::format(":{}", stride));
    });
  }

  static std::string dot_dimensions(const Node& node) {
    const Ints &a = node.ints("a_labels"), &b = node.ints("b_labels");
    const auto axes_from = [&](int64_t label, int64_t step) {
      Ints in_a, in_b;
      for (; ir::contains(a, label) && ir::contains(b, label); label += step) {
        in_a.push_back(std::ranges::find(a, label) - a.begin());
        in_b.push_back(std::ranges::find(b, label) - b.begin());
      }
      return ir::str(in_a) + " x " + ir::str(in_b);
    };
    const std::string batch = axes_from(0, 1);
    return fmt::format("{}contracting_dims = {}",
                       batch == "[] x []" ? "" : "batching_dims = " + batch + ", ",
                       axes_from(-1, -1));
  }

  std::string gather_properties(const Node& node) const {
    Ints sizes = program_[node.operands[0]].type.shape;
    const int64_t axis = node.number("axis");
    const ir::IndexLayout layout =
        take_layout(static_cast<int>(sizes.size()), program_[node.operands[1]].type.rank(), axis);
    sizes[axis] = 1;
    return fmt::format(
        "dimension_numbers = #stablehlo.gather<offset_dims = {}, collapsed_slice_dims = [{}], "
        "start_index_map = [{}], index_vector_dim = {}>, slice_sizes = {}",
        ir::str(layout.window_dims), axis, axis, layout.index_vector_dim, array(sizes));
  }

  std::string write_convolution(Value v) {
    const bool is_transposed = program_[v].is(ir::kTranspose);
    const Node& node = program_[is_transposed ? program_[v].operands[0] : v];
    Names space;
    for (int k = 2; k < node.type.rank(); ++k) space.push_back(std::to_string(k - 2));
    const Names image = ir::join(ir::join({"b"}, space), {"f"}),
                kernel = ir::join(space, {"i", "o"});
    const auto layout = [&](Value operand, const Names& axes) {
      if (!outline_.is_operand_layout(operand)) return listed(axes);
      return listed(ir::pick(axes, ir::inverse(program_[operand].ints("perm"))));
    };
    const std::string window =
        space.empty()
            ? ""
            : fmt::format("stride = {}, pad = [{}], lhs_dilate = {}, rhs_dilate = {}",
                          ir::str(node.ints("stride")), padding_pairs(node),
                          ir::str(node.ints("x_dilation")), ir::str(node.ints("w_dilation")));
    const Values operands = outline_.named_by(v);
    const std::string_view precision = precision_name(node);
    return w_.op(
        "stablehlo.convolution({}) dim_numbers = [{}]x[{}]->[{}], window = {{{}}} "
        "{{batch_group_count = 1 : i64, feature_group_count = {} : i64{}}} : {}",
        listed(names(operands)), layout(node.operands[0], image), layout(node.operands[1], kernel),
        listed(is_transposed ? ir::pick(image, program_[v].ints("perm")) : image), window,
        node.ints("groups")[0],
        precision.empty()
            ? ""
            : fmt::format(
                  ", precision_config = [#stablehlo<precision {0}>, #stablehlo<precision {0}>]",
                  precision),
        signature(operands, v));
  }

  void write_returning(const ir::Program& body, const Names& arguments) {
    w_.terminator("stablehlo.return", StablehloBlock(w_, statements_, body, arguments).write(),
                  tensor_types(body.result_types()));
  }

  void write_region(const ir::Program& body) {
    const Names arguments = w_.fresh_arguments(body.argument_count());
    w_.line("^bb0({}):", declarations(arguments, type_names(body.argument_types())));
    write_returning(body, arguments);
  }

  Names write_generic(Value v, std::string_view name, const std::string& properties,
                      const ir::Program& body) {
    const Values& operands = program_[v].operands;
    const Names results =
        w_.op_with(result_types(program_, v).size(), "\"stablehlo.{}\"({}) <{{{}}}> ({{", name,
                   listed(names(operands)), properties);
    write_region(body);
    w_.line("}}) : {}", signature(operands, v));
    return results;
  }

  std::string write_reduce_window(Value v) {
    const Node& node = program_[v];
    ir::Builder body;
    const ir::Type scalar{node.type.element, {}};
    const Value combined =
        body.apply(node.scalar_op("combiner"), {body.argument(scalar), body.argument(scalar)});
    const std::string pairs = node.type.rank() == 0 ? "" : '[' + padding_pairs(node) + ']';
    const std::string properties = fmt::format(
        "base_dilations = {}, padding = dense<{}> : tensor<{}x2xi64>, window_dilations = {}, "
        "window_dimensions = {}, window_strides = {}",
        array(node.ints("x_dilation")), pairs, node.type.rank(),
        array(node.ints("window_dilation")), array(node.ints("window")),
        array(node.ints("stride")));
    return write_generic(v, "reduce_window", properties, body.finish({combined}))[0];
  }

  Names write_with_scalar_body(Value v) {
    const Node& node = program_[v];
    const ir::Program& body = *node.bodies()[0];
    if (node.is(ir::kFold)) {
      return write_generic(v, "reduce", "dimensions = " + array(node.ints("axes")), body);
    }
    if (node.is(ir::kSort)) {
      return write_generic(
          v, "sort", fmt::format("dimension = {} : i64, is_stable = true", node.number("axis")),
          body);
    }
    const std::string properties = fmt::format(
        "scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = {}, "
        "inserted_window_dims = [0], "
        "scatter_dims_to_operand_dims = [0], index_vector_dim = 1>",
        ir::str(ir::range(1, program_[node.operands[0]].type.rank())));
    return write_generic(v, "scatter", properties, body);
  }

  Names write_while(const Node& node) {
    const Names initial = names(node.operands), state = w_.fresh_arguments(initial.size());
    const Names results =
        w_.op_with(state.size(), "stablehlo.while({}) : {} cond {{", assignments(state, initial),
                   tensor_types(program_.types(node.operands)));
    write_returning(*node.bodies()[0], state);
    w_.line("}} do {{");
    write_returning(*node.bodies()[1], state);
    w_.line("}}");
    return results;
  }

  Names write_case(Value v) {
    const Node& node = program_[v];
    const Names operands = names(node.operands);
    const Names results =
        w_.op_with(result_types(program_, v).size(), "\"stablehlo.case\"({}) ({{", operands[0]);
    for (const ir::Body& branch : node.bodies()) {
      if (&branch != node.bodies().data()) w_.line("}}, {{");
      write_returning(*branch, {operands.begin() + 1, operands.end()});
    }
    w_.line("}}) : {}", signature({node.operands[0]}, v));
    return results;
  }

  Writer& w_;
  const Statements& statements_;
  const ir::Program& program_;
  const Outline outline_;
  std::vector<Names> names_;
  std::map<int64_t, std::string> constants_;
};

void take_apart(Writer& w, const std::string& value, const TypeSyntax& type, Names& leaves) {
  if (type.kind != TypeSyntax::Kind::Tuple) return leaves.push_back(value);
  for (size_t k = 0; k < type.members.size(); ++k) {
    take_apart(w,
               w.op("stablehlo.get_tuple_element {}[{}] : ({}) -> {}", value, k, spelled(type),
                    spelled(type.members[k])),
               type.members[k], leaves);
  }
}

std::string put_together(Writer& w, const TypeSyntax& type, Names::const_iterator& leaf) {
  if (type.kind != TypeSyntax::Kind::Tuple) return *leaf++;
  const std::string members =
      listed(type.members, [&](const TypeSyntax& member) { return put_together(w, member, leaf); });
  return w.op("stablehlo.tuple {} : {}", members, spelled(type));
}

}  // namespace

void write_stablehlo(Writer& w, const Heading& heading, const ir::Program& program,
                     const Statements& statements) {
  const ir::Program lowered = lower(program, lower_to_stablehlo);
  const Names given = w.begin_function(heading);
  Names arguments, results;
  for (size_t k = 0; k < given.size(); ++k)
    take_apart(w, given[k], heading.arguments[k].type, arguments);
  const Names leaves = StablehloBlock(w, statements, lowered, arguments).write();
  auto leaf = leaves.begin();
  for (const Heading::Port& port : heading.results)
    results.push_back(put_together(w, port.type, leaf));
  write_assertions(w, program, {leaf, leaves.end()});
  w.end_function(heading, results);
}

}  // namespace isoform::formats::mlir

namespace isoform::formats {

std::string print_stablehlo(std::span<const ir::Type> arguments,
                            std::span<const CalledFunction> calls, const ir::Values& results) {
  using namespace mlir;
  const std::vector<ir::Type> inputs(arguments.begin(), arguments.end());
  std::vector<ir::Type> types = inputs;
  for (const CalledFunction& call : calls) {
    types = ir::join(std::move(types), call.body.result_types());
  }
  const Ints returned(results.begin(), results.end());

  Heading main{"public @main"};
  for (const ir::Type& type : inputs) main.arguments.push_back(tensor_port(type));
  for (const int64_t v : returned) main.results.push_back(tensor_port(types[v]));

  Writer w(Dialect::StableHlo);
  w.line("module {{");
  Names values = w.begin_function(main);
  for (const CalledFunction& call : calls) {
    const std::vector<ir::Type> outputs = call.body.result_types();
    const Names operands = ir::pick(values, {call.operands.begin(), call.operands.end()});
    values = ir::join(std::move(values),
                      w.op_with(outputs.size(), "call @{}({}) : ({}) -> {}", identifier(call.name),
                                listed(operands), tensor_types(call.body.argument_types()),
                                result_list(outputs)));
  }
  w.end_function(main, ir::pick(values, returned));
  for (const CalledFunction& call : calls) {
    Heading heading = plain_heading("private @" + identifier(call.name), call.body);
    heading.attributes = listed(call.attributes, [](const auto& attribute) {
      return identifier(attribute.first) + " = " + quote(attribute.second);
    });
    write_stablehlo(w, heading, call.body);
  }
  w.line("}}");
  return w.take();
}

}  // namespace isoform::formats
