// Ops that rules cannot look into, such as those with bodies.

#include <algorithm>

#include "ir/affine/open.h"
#include "ir/interpreter.h"
#include "ir/ops/families.h"
#include "support/task.h"

namespace isoform::ir {
namespace {

using Types = std::vector<Type>;
using Tensors = std::vector<Tensor>;

const Bodies& bodies_of(const OpView& op) { return std::get<Bodies>(op.attr("bodies")); }

Types operand_types(const OpView& op, int begin, int end) {
  Types types;
  for (int k = begin; k < end; ++k) types.push_back(Type::of(op.element(k), op.shape(k)));
  return types;
}

Types with_shape(Types types, const Affines& shape) {
  for (Type& type : types) type = Type::of(type.element, shape);
  return types;
}

bool are_alike(const Type& a, const Type& b) {
  return a.element == b.element && agree(a.extents(), b.extents());
}

bool has_types(const OpView& op, int first, const Types& wanted) {
  return std::ranges::equal(operand_types(op, first, op.operand_count()), wanted, are_alike);
}

void require_signature(const OpView& op, const Program& body, const Types& in, const Types& out) {
  op.require(std::ranges::equal(body.argument_types(), in, are_alike),
             "a body's arguments have the wrong types");
  op.require(std::ranges::equal(body.result_types(), out, are_alike),
             "a body's results have the wrong types");
}

void require_scalar_body(const OpView& op, const Types& in, const Types& out) {
  op.require(bodies_of(op).size() == 1, "it needs one body");
  require_signature(op, *bodies_of(op)[0], with_shape(in, {}), with_shape(out, {}));
  bodies_of(op)[0]->scalar_results();  // Refuses a body that is not a function of scalars.
}

/// The first `count` operands, which share a shape.
Types parallel_inputs(const OpView& op, int count) {
  op.require(count > 0, "it needs an operand");
  for (int k = 1; k < count; ++k) require_same_shape(op, op.shape(0), op.shape(k));
  return operand_types(op, 0, count);
}

class ScalarBody {
 public:
  explicit ScalarBody(const OpView& op) : results_(bodies_of(op)[0]->scalar_results()) {}

  std::vector<Scalar> operator()(const std::vector<Scalar>& arguments) const {
    const Tensors sources(arguments.begin(), arguments.end());
    std::vector<Scalar> values;
    for (const Expr& result : results_) values.push_back(interpret(result, {}, sources).at(0));
    return values;
  }

 private:
  std::vector<Expr> results_;
};

std::vector<Scalar> elements_at(std::span<const Tensor> tensors, int64_t position) {
  std::vector<Scalar> values;
  for (const Tensor& tensor : tensors) values.push_back(tensor.at(position));
  return values;
}

void set_elements(Tensors& tensors, int64_t position, const std::vector<Scalar>& values) {
  for (size_t k = 0; k < tensors.size(); ++k) tensors[k].set(position, values[k]);
}

/// The position of each point of the box that some axes span, in row-major order.
Ints box_positions(const Ints& shape, const Ints& axes) {
  Ints positions{0};
  for (const int64_t axis : axes) {
    const int64_t stride = strides(shape)[axis];
    Ints finer;
    for (const int64_t position : positions) {
      for (int64_t k = 0; k < shape[axis]; ++k) finer.push_back(position + k * stride);
    }
    positions = std::move(finer);
  }
  return positions;
}

Tensors fresh_results(const OpView& op) {
  const Types types = op.def().infer_results(op);
  return {types.begin(), types.end()};
}

Types infer_fold(const OpView& op) {
  const int count = op.operand_count() / 2;
  const Types xs = parallel_inputs(op, count);
  op.require(operand_types(op, count, op.operand_count()) == with_shape(xs, {}),
             "each input needs a scalar of its type to start from");
  require_axes(op, "axes", op.rank(0));
  require_scalar_body(op, join(xs, xs), xs);
  return with_shape(xs, pick(op.shape(0), other_axes(op.rank(0), op.ints("axes"))));
}

Tensors evaluate_fold(const OpView& op, std::span<const Tensor> operands) {
  Tensors results = fresh_results(op);
  const ScalarBody body(op);
  const Ints& shape = operands[0].type().shape;
  const Ints folded = box_positions(shape, op.ints("axes"));
  int64_t out = 0;
  for (const int64_t start : box_positions(shape, other_axes(op.rank(0), op.ints("axes")))) {
    std::vector<Scalar> state = elements_at(operands.last(results.size()), 0);
    for (const int64_t offset : folded) {
      state = body(join(state, elements_at(operands.first(results.size()), start + offset)));
    }
    set_elements(results, out++, state);
  }
  return results;
}

template <class T>
std::vector<T> interleaved(const std::vector<T>& a, const std::vector<T>& b) {
  std::vector<T> both;
  for (size_t k = 0; k < a.size(); ++k) both.insert(both.end(), {a[k], b[k]});
  return both;
}

Types infer_sort(const OpView& op) {
  Types xs = parallel_inputs(op, op.operand_count());
  require_axes(op, "axis", op.rank(0));
  op.shape(0)[op.number("axis")].constant();  // The passes of a merge sort are planned.
  require_scalar_body(op, interleaved(xs, xs), {Type{ElementType::I1, {}}});
  return xs;
}

/// A bottom-up merge sort. The standard sorts may leave their range when a user's comparison is
/// not an ordering, as "less than" with NaN is not.
void merge_sort(Ints& items, const std::function<bool(int64_t, int64_t)>& before) {
  Ints merged(items.size());
  for (size_t width = 1; width < items.size(); width *= 2, items.swap(merged)) {
    for (size_t begin = 0; begin < items.size(); begin += 2 * width) {
      const size_t middle = std::min(begin + width, items.size());
      const size_t end = std::min(middle + width, items.size());
      for (size_t out = begin, left = begin, right = middle; out < end; ++out) {
        const bool from_right =
            left == middle || (right < end && before(items[right], items[left]));
        merged[out] = items[from_right ? right++ : left++];
      }
    }
  }
}

Tensors evaluate_sort(const OpView& op, std::span<const Tensor> operands) {
  Tensors results = fresh_results(op);
  const ScalarBody body(op);
  const Ints &shape = operands[0].type().shape, axis{op.number("axis")};
  const Ints line = box_positions(shape, axis);
  for (const int64_t start : box_positions(shape, other_axes(op.rank(0), axis))) {
    Ints order = line;
    merge_sort(order, [&](int64_t a, int64_t b) {
      return body(
                 interleaved(elements_at(operands, start + a), elements_at(operands, start + b)))[0]
                 .bits != 0;
    });
    for (size_t k = 0; k < line.size(); ++k) {
      set_elements(results, start + line[k], elements_at(operands, start + order[k]));
    }
  }
  return results;
}

Types infer_scatter(const OpView& op) {
  const int count = op.operand_count() / 2;
  Types xs = parallel_inputs(op, count);
  op.require(op.rank(0) >= 1, "the inputs must have rows");
  if (op.shape(0)[0].is_open()) op.require(at_least(op.shape(0)[0], 1), "the inputs have no rows");
  op.require(op.element(count) == ElementType::I64 && op.rank(count) == 1,
             "the indices must be a vector of i64");
  Affines rows = op.shape(0);
  rows[0] = op.shape(count)[0];
  op.require(has_types(op, count + 1, with_shape(xs, rows)),
             "each input needs a row of updates for each index");
  require_scalar_body(op, join(xs, xs), xs);
  return xs;
}

Tensors evaluate_scatter(const OpView& op, std::span<const Tensor> operands) {
  Tensors results = fresh_results(op);
  for (size_t k = 0; k < results.size(); ++k) {
    std::ranges::copy(operands[k].bytes(), results[k].data());
  }
  const ScalarBody body(op);
  const Ints& shape = operands[0].type().shape;
  const int64_t width = strides(shape)[0];
  const Ints rows = operands[results.size()].to_ints();
  for (size_t j = 0; j < rows.size(); ++j) {
    for (int64_t k = 0; rows[j] >= 0 && rows[j] < shape[0] && k < width; ++k) {
      const int64_t at = rows[j] * width + k;
      const auto updates = elements_at(operands.last(results.size()), j * width + k);
      set_elements(results, at, body(join(elements_at(results, at), updates)));
    }
  }
  return results;
}

Types infer_while(const OpView& op) {
  Types state = operand_types(op, 0, op.operand_count());
  op.require(bodies_of(op).size() == 2, "it needs a condition and a body");
  require_signature(op, *bodies_of(op)[0], state, {Type{ElementType::I1, {}}});
  require_signature(op, *bodies_of(op)[1], state, state);
  return state;
}

Tensors evaluate_while(const OpView& op, std::span<const Tensor> operands) {
  Tensors state(operands.begin(), operands.end());
  while (interpret(*bodies_of(op)[0], state)[0].at(0).bits != 0) {
    stop_if_interrupted();
    state = interpret(*bodies_of(op)[1], state);
  }
  return state;
}

Types infer_case(const OpView& op) {
  op.require(op.rank(0) == 0 && op.element(0) == ElementType::I32,
             "the index must be an i32 scalar");
  op.require(!bodies_of(op).empty(), "it needs a branch");
  Types results = bodies_of(op)[0]->result_types();
  for (const Body& branch : bodies_of(op)) {
    require_signature(op, *branch, operand_types(op, 1, op.operand_count()), results);
  }
  return results;
}

Tensors evaluate_case(const OpView& op, std::span<const Tensor> operands) {
  const size_t branch = std::min<uint64_t>(operands[0].at(0).bits, bodies_of(op).size() - 1);
  return interpret(*bodies_of(op)[branch], operands.subspan(1));
}

Types infer_fallback(const OpView& op) {
  op.require(op.rank(0) == 0 && op.element(0) == ElementType::I1, "the test must be an i1 scalar");
  op.require(bodies_of(op).size() == 1, "it needs one body");
  Types value = operand_types(op, 1, 2);
  require_signature(op, *bodies_of(op)[0], operand_types(op, 2, op.operand_count()), value);
  return value;
}

Tensors evaluate_fallback(const OpView& op, std::span<const Tensor> operands) {
  if (operands[0].at(0).bits != 0) return {operands[1]};
  return interpret(*bodies_of(op)[0], operands.subspan(2));
}

Types infer_verbatim(const OpView& op) {
  op.require(bodies_of(op).size() == 1, "it needs one body");
  Types results = bodies_of(op)[0]->result_types();
  require_signature(op, *bodies_of(op)[0], operand_types(op, 0, op.operand_count()), results);
  return results;
}

constexpr AttrSpec kBodiesAttr{"bodies", AttrKind::Regions};

}  // namespace

const OpDef kResult{
    .name = "result",
    .operands = {"opaque"},
    .attrs = {{"index", AttrKind::Number},
              {"shape", AttrKind::Amounts, Length::Free},
              {"type", AttrKind::Element}},
    .infer = stated_type,
};

const OpDef kFold{
    .name = "fold",
    .operands = {"xs"},
    .attrs = {{"axes", AttrKind::Axes}, kBodiesAttr},
    .traits = kOpaque | kVariadic,
    .canonicalize = [](std::vector<Attribute>& attrs) { std::ranges::sort(get<Ints>(attrs[0])); },
    .infer_results = infer_fold,
    .evaluate = evaluate_fold,
};

const OpDef kSort{
    .name = "sort",
    .operands = {"xs"},
    .attrs = {{"axis", AttrKind::Axis}, kBodiesAttr},
    .traits = kOpaque | kVariadic,
    .infer_results = infer_sort,
    .evaluate = evaluate_sort,
};

const OpDef kScatter{
    .name = "scatter",
    .operands = {"xs"},
    .attrs = {kBodiesAttr},
    .traits = kOpaque | kVariadic,
    .infer_results = infer_scatter,
    .evaluate = evaluate_scatter,
};

const OpDef kWhile{
    .name = "while",
    .operands = {"xs"},
    .attrs = {kBodiesAttr},
    .traits = kOpaque | kVariadic,
    .infer_results = infer_while,
    .evaluate = evaluate_while,
};

const OpDef kCase{
    .name = "case",
    .operands = {"index", "xs"},
    .attrs = {kBodiesAttr},
    .traits = kOpaque | kVariadic,
    .infer_results = infer_case,
    .evaluate = evaluate_case,
};

const OpDef kFallback{
    .name = "fallback",
    .operands = {"holds", "value", "xs"},
    .attrs = {kBodiesAttr},
    .traits = kOpaque | kVariadic,
    .infer_results = infer_fallback,
    .evaluate = evaluate_fallback,
};

const OpDef kBarrier{
    .name = "optimization_barrier",
    .operands = {"xs"},
    .traits = kOpaque | kVariadic,
    .infer_results = [](const OpView& op) { return operand_types(op, 0, op.operand_count()); },
    .evaluate = [](const OpView&,
                   std::span<const Tensor> xs) { return Tensors(xs.begin(), xs.end()); },
};

const OpDef kVerbatim{
    .name = "verbatim",
    .operands = {"xs"},
    .attrs = {{"statement", AttrKind::Number}, kBodiesAttr},
    .traits = kOpaque | kVariadic,
    .infer_results = infer_verbatim,
    .evaluate = [](const OpView& op,
                   std::span<const Tensor> xs) { return interpret(*bodies_of(op)[0], xs); },
};

const OpDef kPinned{
    .name = "pinned",
    .operands = {"x"},
    .infer = [](const OpView& op) { return op.type(0); },
    .define = [](const OpView& op, const Affines& out) { return op.read(0, out); },
};

const OpDef kStored{
    .name = "stored",
    .operands = {"x"},
    .infer = [](const OpView& op) { return op.type(0); },
    .define = [](const OpView& op, const Affines& out) { return op.read(0, out); },
};

OpList opaque_ops() {
  return {&kResult,   &kFold,    &kSort,     &kScatter, &kWhile,  &kCase,
          &kFallback, &kBarrier, &kVerbatim, &kRoutine, &kPinned, &kStored};
}

}  // namespace isoform::ir
