// linalg's named ops. Each casts its inputs to the type of its output.

#include "formats/mlir/dialects/linalg_named.h"

#include <algorithm>

#include "formats/mlir/dialects/arith.h"
#include "formats/mlir/dialects/linalg.h"
#include "formats/mlir/expand.h"

namespace isoform::formats::mlir {
namespace {

using ir::Affine;
using ir::Affines;

Value cast_input(const Site& s, Value input, Value output) {
  const Attr* cast = s.find({"cast"});
  return cast_signless({s.b, input}, s.b.element(output),
                       cast && s.choice(*cast, {"cast_signed", "cast_unsigned"}) == 1)
      .value();
}

/// Refuses a result that does not have the type of the output which it replaces.
Value in_place_of(const Site& s, Value output, Value result) {
  if (s.b.type(result) == s.b.type(output)) return result;
  fail("{} gives {}, but its output is {}", s.op.name, s.b.type(result).str(),
       s.b.type(output).str());
}

/// The one input and the one output.
std::pair<Value, Value> unary_operands(const Site& s) {
  const LoopNest nest(s);
  nest.require(s, 1, 1);
  return {nest.inputs[0], nest.outputs[0]};
}

Results read_fill(Site& s) {
  const auto [value, output] = unary_operands(s);
  if (s.b.rank(value) > 0) fail("linalg.fill takes a scalar");
  return s.b.broadcast(cast_input(s, value, output), s.b.shape(output), {});
}

Results read_copy(Site& s) {
  const auto [x, output] = unary_operands(s);
  return in_place_of(s, output, cast_input(s, x, output));
}

Results read_linalg_transpose(Site& s) {
  const auto [x, output] = unary_operands(s);
  return in_place_of(s, output, s.b.add(ir::kTranspose, {x}, {s.ints({"permutation"})}));
}

Results read_linalg_broadcast(Site& s) {
  const auto [x, output] = unary_operands(s);
  const Ints added = s.ints({"dimensions"});
  s.check_axes(added, s.b.rank(output), "dimensions");
  return in_place_of(s, output,
                     s.b.add(ir::kBroadcastInDim, {x},
                             {s.b.shape(output), ir::other_axes(s.b.rank(output), added)}));
}

Results read_softmax(Site& s) {
  const auto [x, output] = unary_operands(s);
  const Ints axis{s.bracketed_number(s.attr({"dimension"}))};
  s.check_axes(axis, s.b.rank(x), "dimension");
  return in_place_of(s, output, softmax({s.b, x}, axis).value());
}

/// An elementwise op, by the ops that its region holds for each type.
struct Pointwise {
  std::string_view name, on_floats, on_integers, on_booleans;
};

constexpr Pointwise kPointwise[] = {
    {"add", "arith.addf", "arith.addi", "arith.ori"},
    {"sub", "arith.subf", "arith.subi"},
    {"mul", "arith.mulf", "arith.muli", "arith.andi"},
    {"div", "arith.divf", "arith.divsi"},
    {"div_unsigned", "", "arith.divui"},
    {"max", "arith.maximumf", "arith.maxsi"},
    {"min", "arith.minimumf", "arith.minsi"},
    {"powf", "math.powf"},
    {"abs", "math.absf"},
    {"ceil", "math.ceil"},
    {"erf", "math.erf"},
    {"exp", "math.exp"},
    {"floor", "math.floor"},
    {"log", "math.log"},
    {"negf", "arith.negf"},
    {"round", "math.round"},
    {"rsqrt", "math.rsqrt"},
    {"sqrt", "math.sqrt"},
    {"tanh", "math.tanh"},
    {"reciprocal", "arith.divf"},
    {"square", "arith.mulf"},
    {"select"},
};

Term apply_pointwise(std::string_view kind, Terms x) {
  if (kind == "select" && x.size() == 3) return select(x[0], x[1], x[2]);
  if (kind == "reciprocal" && x.size() == 1) x.insert(x.begin(), x[0].like(1.0));
  if (kind == "square" && x.size() == 1) x.push_back(x[0]);
  if (kind == "max_signed" || kind == "min_signed") kind = kind.substr(0, 3);
  if (kind == "max_unsigned") return apply_arith("arith.maxui", x);
  if (kind == "min_unsigned") return apply_arith("arith.minui", x);
  const auto op = std::ranges::find(kPointwise, kind, &Pointwise::name);
  // Later kinds have the names of math's ops.
  if (op == std::end(kPointwise)) return apply_arith(fmt::format("math.{}", kind), x);
  if (x.empty()) fail("the function '{}' needs an input", kind);
  const ElementType element = x[0].element();
  const std::string_view name = ir::is_float(element) ? op->on_floats
                                : element == ElementType::I1 && !op->on_booleans.empty()
                                    ? op->on_booleans
                                    : op->on_integers;
  if (name.empty()) fail("the function '{}' does not take these operands", kind);
  return apply_arith(name, x);
}

Results read_pointwise(std::string_view kind, Site& s) {
  LoopNest nest(s);
  nest.require(s, nest.inputs.size(), 1);
  const Value output = nest.outputs[0];
  if (const Attr* maps = s.find({"indexing_maps"})) {
    nest.index_with(s, *maps);
  } else {
    std::vector<Affines> maps_by_rank;
    for (const Value v : ir::join(nest.inputs, nest.outputs)) {
      maps_by_rank.push_back(ir::dims(s.b.rank(v) ? s.b.rank(output) : 0));
    }
    nest.index_with(s.b, maps_by_rank, s.b.rank(output));
  }
  const bool casts = s.op.name.starts_with("linalg.elemwise");
  Terms operands;
  for (size_t k = 0; k < nest.inputs.size(); ++k) {
    const Value x = nest.input_at_points(s.b, k);
    operands.emplace_back(s.b, casts ? cast_input(s, x, output) : x);
  }
  return in_place_of(s, output,
                     s.b.transpose(apply_pointwise(kind, operands).value(), nest.output_loops(0)));
}

Results read_pointwise_of_any_kind(Site& s) {
  return read_pointwise(s.word(s.positional(0, {"kind", "fun"})), s);
}

/// Gives each letter of the layout a loop.
void index_by_letters(const ir::Builder& b, const NamedLayout& layout, LoopNest& nest) {
  std::string loops;
  std::vector<Affines> maps;
  for (const std::string_view letters : {layout.x, layout.y, layout.output}) {
    Affines& map = maps.emplace_back();
    for (const char letter : letters) {
      if (loops.find(letter) == std::string::npos) loops += letter;
      map.push_back(Affine::dim(static_cast<int>(loops.find(letter))));
    }
  }
  nest.index_with(b, maps, static_cast<int>(loops.size()));
}

/// The two factors and the output. A quantized op also has a zero point for each factor.
LoopNest product_operands(const Site& s) {
  LoopNest nest(s);
  const bool is_quantized = s.op.name.starts_with("linalg.quantized_") || s.op.name.ends_with("_q");
  nest.require(s, is_quantized ? 4 : 2, 1);
  if (!is_quantized) return nest;
  const auto input = [&](size_t k) {
    return Term(s.b, cast_input(s, nest.inputs[k], nest.outputs[0]));
  };
  if (input(2).rank() > 0 || input(3).rank() > 0) fail("the zero points must be scalars");
  nest.inputs = values_of({input(0) - input(2), input(1) - input(3)});
  return nest;
}

/// `layout` is the default for an op that gives no maps, and null for linalg.contract.
Results read_contraction(const NamedLayout* layout, Site& s) {
  LoopNest nest = product_operands(s);
  if (layout && !s.find({"indexing_maps"})) {
    index_by_letters(s.b, *layout, nest);
  } else {
    nest.index_with(s, s.attr({"indexing_maps"}));
  }
  const Value output = nest.outputs[0];
  const auto factor = [&](size_t k) {
    return Factor{cast_input(s, nest.inputs[k], output), nest.loops_along(k)};
  };
  return accumulate_product(s.b, factor(0), factor(1), nest.loops, output, nest.output_loops(0));
}

/// A tensor whose axes have letters.
struct Lettered {
  Value value;
  std::string_view letters;

  /// 1 for a letter that it lacks.
  int64_t size(const ir::Builder& b, char letter) const {
    const size_t axis = letters.find(letter);
    return axis == std::string_view::npos ? 1 : b.shape(value)[axis];
  }

  /// The transpose that brings the axes into the order of their letters in `order`.
  Ints sorting(std::string_view order) const {
    Ints perm;
    for (const char letter : order) {
      if (const size_t axis = letters.find(letter); axis != std::string_view::npos) {
        perm.push_back(axis);
      }
    }
    return perm;
  }
};

constexpr std::string_view kSpace = "dhw";

/// The strides and dilations, which default to 1.
ir::Window sliding_window(const Site& s, size_t spatial) {
  const auto amounts = [&](std::string_view key) {
    const Attr* given = s.find({key});
    const Ints values = given ? s.ints(*given) : Ints(spatial, 1);
    if (values.size() != spatial) fail("{} needs {} entries", key, spatial);
    return values;
  };
  return {.stride = amounts("strides"), .window_dilation = amounts("dilations")};
}

/// An input may be larger than its output needs.
Value cropped(const Site& s, Value y, const Ints& shape) {
  if (!std::ranges::equal(shape, s.b.shape(y), std::less_equal<>())) {
    fail("the input of {} is too small for its output", s.op.name);
  }
  return shape == s.b.shape(y) ? y : s.b.slice(y, Ints(shape.size(), 0), shape);
}

std::array<Lettered, 3> lettered_operands(const Site& s, const NamedLayout& layout) {
  const LoopNest nest = product_operands(s);
  const std::array<Lettered, 3> operands{
      {{nest.inputs[0], layout.x}, {nest.inputs[1], layout.y}, {nest.outputs[0], layout.output}}};
  for (const Lettered& operand : operands) {
    if (s.b.rank(operand.value) == std::ssize(operand.letters)) continue;
    fail("expected an operand of rank {}, but found {}", operand.letters.size(),
         s.b.type(operand.value).str());
  }
  for (const char letter : std::string_view("ngcf")) {
    int64_t size = kDynamic;
    for (const Lettered& operand : operands) {
      if (operand.letters.find(letter) == std::string_view::npos) continue;
      if (size != kDynamic && size != operand.size(s.b, letter)) {
        fail("the operands of {} disagree on a size", s.op.name);
      }
      size = operand.size(s.b, letter);
    }
  }
  return operands;
}

Results read_linalg_convolution(const NamedLayout& layout, Site& s) {
  ir::Builder& b = s.b;
  const auto [x, w, output] = lettered_operands(s, layout);
  const auto space = [&](const Lettered& operand) {
    return ir::pick(b.shape(operand.value), operand.sorting(kSpace));
  };
  const auto image = [&](const Lettered& operand, char feature) {
    return ir::join(ir::join({operand.size(b, 'n')}, space(operand)),
                    {operand.size(b, 'g') * operand.size(b, feature)});
  };
  const Value into = output.value;
  const Value input =
      b.reshape(b.transpose(cast_input(s, x.value, into), x.sorting("ndhwgc")), image(x, 'c'));
  const Value kernel =
      b.reshape(b.transpose(cast_input(s, w.value, into), w.sorting("dhwcgf")),
                ir::join(space(w), {w.size(b, 'c'), w.size(b, 'g') * w.size(b, 'f')}));
  const Value y = b.convolution(input, kernel, sliding_window(s, space(x).size()), x.size(b, 'g'),
                                b.element(into));
  const Ints order = output.sorting("ndhwgf");
  const Value sorted = b.reshape(cropped(s, y, image(output, 'f')), ir::pick(b.shape(into), order));
  return accumulate(b, ScalarOp::Add, into, b.transpose(sorted, ir::inverse(order)));
}

constexpr std::string_view kQuantizedToo[] = {"linalg.matmul",
                                              "linalg.batch_matmul",
                                              "linalg.conv_2d_nchw_fchw",
                                              "linalg.conv_2d_ngchw_gfchw",
                                              "linalg.conv_2d_nhwc_fhwc",
                                              "linalg.conv_2d_nhwc_hwcf",
                                              "linalg.conv_2d_nhwgc_gfhwc",
                                              "linalg.conv_3d_ndhwc_dhwcf",
                                              "linalg.depthwise_conv_2d_nhwc_hwc",
                                              "linalg.depthwise_conv_2d_nhwc_hwcm"};

constexpr NamedLayout kPoolings[] = {
    {"linalg.pooling_ncw", "ncw", "w", "ncw"},
    {"linalg.pooling_nwc", "nwc", "w", "nwc"},
    {"linalg.pooling_nchw", "nchw", "hw", "nchw"},
    {"linalg.pooling_nhwc", "nhwc", "hw", "nhwc"},
    {"linalg.pooling_ndhwc", "ndhwc", "dhw", "ndhwc"},
};

/// The second input gives only the window's shape.
Results read_pooling(const NamedLayout& layout, ScalarOp combiner, Site& s) {
  ir::Builder& b = s.b;
  const auto [x, window, output] = lettered_operands(s, layout);
  const Ints axes = x.sorting(kSpace);
  const auto on_all_axes = [&](const Ints& spatial) {
    Ints amounts(x.letters.size(), 1);
    for (size_t k = 0; k < axes.size(); ++k) amounts[axes[k]] = spatial[k];
    return amounts;
  };
  const ir::Window sliding = sliding_window(s, axes.size());
  const auto uniform = uniform_value(b, output.value);
  const Value pooled = b.reduce_window(
      cast_input(s, x.value, output.value),
      uniform ? *uniform : b.scalar(ir::identity(combiner, b.element(output.value))),
      on_all_axes(b.shape(window.value)),
      {.stride = on_all_axes(sliding.stride),
       .window_dilation = on_all_axes(sliding.window_dilation)},
      combiner);
  const Value result = cropped(s, pooled, b.shape(output.value));
  return uniform ? result : accumulate(b, combiner, output.value, result);
}

}  // namespace

void add_linalg_named_readers(OpReaders& readers) {
  for (const Pointwise& op : kPointwise) {
    readers.push_back(
        {fmt::format("linalg.{}", op.name), std::bind_front(read_pointwise, op.name)});
  }
  for (const NamedLayout& op : kContractions) {
    readers.push_back({std::string(op.name), std::bind_front(read_contraction, &op)});
    if (std::ranges::count(kQuantizedToo, op.name) == 0) continue;
    readers.push_back({fmt::format("linalg.quantized_{}", op.name.substr(op.name.find('.') + 1)),
                       std::bind_front(read_contraction, &op)});
  }
  for (const NamedLayout& op : kConvolutions) {
    readers.push_back({std::string(op.name), std::bind_front(read_linalg_convolution, op)});
    if (std::ranges::count(kQuantizedToo, op.name) == 0) continue;
    readers.push_back({fmt::format("{}_q", op.name), std::bind_front(read_linalg_convolution, op)});
  }
  for (const NamedLayout& op : kPoolings) {
    const auto add = [&](std::string_view suffix, ScalarOp combiner) {
      readers.push_back(
          {fmt::format("{}_{}", op.name, suffix), std::bind_front(read_pooling, op, combiner)});
    };
    add("sum", ScalarOp::Add);
    add("max", ScalarOp::Maximum);
    if (op.x.ends_with('c')) add("min", ScalarOp::Minimum);
  }
  readers.insert(readers.end(), {
                                    {"linalg.broadcast", read_linalg_broadcast},
                                    {"linalg.contract", std::bind_front(read_contraction, nullptr)},
                                    {"linalg.copy", read_copy},
                                    {"linalg.elementwise", read_pointwise_of_any_kind},
                                    {"linalg.elemwise_binary", read_pointwise_of_any_kind},
                                    {"linalg.elemwise_unary", read_pointwise_of_any_kind},
                                    {"linalg.fill", read_fill},
                                    {"linalg.softmax", read_softmax},
                                    {"linalg.transpose", read_linalg_transpose},
                                });
}

}  // namespace isoform::formats::mlir
