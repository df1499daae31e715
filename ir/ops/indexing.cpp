// Ops whose indices are data.

#include "ir/ops/families.h"

namespace isoform::ir {
namespace {

/// From `first` on, the operands are a start for each axis of a window of these sizes.
void require_window(const OpView& op, int first, const Affines& sizes) {
  op.require(op.operand_count() - first == op.rank(0), "it needs a start for each axis");
  for (int k = 0; k < op.rank(0); ++k) {
    op.require(op.rank(first + k) == 0 && is_integer(op.element(first + k)),
               "a start must be an integer scalar");
    op.require(at_least(op.shape(0)[k], sizes[k]), "the window is larger than the operand");
  }
}

/// `body`, in which dimension rank + k is the clamped start along axis k.
Expr with_starts(const OpView& op, int first, const Affines& sizes, Expr body) {
  for (int k = op.rank(0); k-- > 0;) {
    body = Expr::bind(op.rank(0) + k, op.read(first + k, {}), op.shape(0)[k] - sizes[k], body);
  }
  return body;
}

/// `list` with `count` entries from `at` on replaced.
Affines spliced(Affines list, int64_t at, int64_t count, const Affines& replacement) {
  list.insert(list.erase(list.begin() + at, list.begin() + at + count), replacement.begin(),
              replacement.end());
  return list;
}

}  // namespace

const OpDef kDynamicSlice{
    .name = "dynamic_slice",
    .operands = {"x", {"starts", Role::Start}},
    .attrs = {{"sizes", AttrKind::Amounts}},
    .traits = kVariadic,
    .infer =
        [](const OpView& op) {
          Affines sizes = checked_amounts(op, "sizes", op.rank(0), 0);
          require_window(op, 1, sizes);
          return SymbolicType{op.element(0), std::move(sizes)};
        },
    .define =
        [](const OpView& op, const Affines& out) {
          Affines index = dims(op.rank(0), op.rank(0));
          for (size_t k = 0; k < out.size(); ++k) index[k] = index[k] + out[k];
          return with_starts(op, 1, op.amounts("sizes"), op.read(0, std::move(index)));
        },
};

const OpDef kDynamicUpdateSlice{
    .name = "dynamic_update_slice",
    .operands = {"x", "update", {"starts", Role::Start}},
    .traits = kVariadic,
    .infer =
        [](const OpView& op) {
          op.require(op.element(1) == op.element(0), "the element types differ");
          op.require(op.rank(1) == op.rank(0), "the ranks differ");
          require_window(op, 2, op.shape(1));
          return op.type(0);
        },
    .define =
        [](const OpView& op, const Affines& out) {
          Guard inside;
          Affines index;
          for (int k = 0; k < op.rank(0); ++k) {
            index.push_back(
                undilate(out[k] - Affine::dim(op.rank(0) + k), op.shape(1)[k], 1, inside));
          }
          return with_starts(op, 2, op.shape(1),
                             Expr::if_else(inside, op.read(1, index), op.read(0, out)));
        },
};

const OpDef kGather{
    .name = "gather",
    .operands = {"x", {"indices", Role::Indices}},
    .attrs = {{"axis", AttrKind::Axis}},
    .infer =
        [](const OpView& op) {
          require_axes(op, "axis", op.rank(0));
          const int64_t axis = op.number("axis");
          op.require(is_integer(op.element(1)), "the indices must be integers");
          op.require(at_least(op.shape(0)[axis], 1), "the axis is empty");
          return SymbolicType{op.element(0), spliced(op.shape(0), axis, 1, op.shape(1))};
        },
    .define =
        [](const OpView& op, const Affines& out) {
          const int64_t axis = op.number("axis");
          const int row = static_cast<int>(out.size());
          return Expr::bind(row, op.read(1, pick(out, range(axis, axis + op.rank(1)))),
                            op.shape(0)[axis] - 1,
                            op.read(0, spliced(out, axis, op.rank(1), {Affine::dim(row)})));
        },
};

const OpDef kSegmentSum{
    .name = "segment_sum",
    .operands = {"updates", {"indices", Role::Segments}},
    .attrs = {{"shape", AttrKind::Amounts}, {"type", AttrKind::Element}},
    .infer =
        [](const OpView& op) {
          const ElementType element = op.element(0), kept = element_attr(op);
          op.require(op.element(1) == ElementType::I64 && op.rank(1) == 1,
                     "the indices must be a vector of i64");
          op.require(op.rank(0) >= 1, "the updates must have rows");
          op.require(element != ElementType::I1 && accumulator_type(element) == element &&
                         (kept == element || (is_float(element) && kept == ElementType::F64)),
                     "its sums cannot be kept in that type");
          Affines shape = checked_amounts(op, "shape", op.rank(0), 0);
          require_same_shape(op, op.shape(0), spliced(shape, 0, 1, op.shape(1)));
          return SymbolicType{element, std::move(shape)};
        },
    .define =
        [](const OpView& op, const Affines& out) {
          const Affines row{Affine::dim(op.rank(0))};
          const Expr zero = Expr::constant({op.element(0), 0});
          const Expr belongs = Expr::apply(ScalarOp::Eq, {op.read(1, row), Expr::index(out[0])});
          const Expr term =
              Expr::apply(ScalarOp::Select, {belongs, op.read(0, spliced(out, 0, 1, row)), zero});
          return Expr::reduce(ScalarOp::Add, op.rank(0), op.shape(1), zero, term);
        },
};

OpList indexing_ops() { return {&kDynamicSlice, &kDynamicUpdateSlice, &kGather, &kSegmentSum}; }

}  // namespace isoform::ir
