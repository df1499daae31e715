// Ops that find or use positions at run time. Kernels cannot raise errors, so an index out of range
// is clamped by a gather and skipped by a scatter.

#include "formats/onnx/call.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

/// Counts negative indices from the end. Refuses constant ones that are out of range.
Term from_start(Term indices, int64_t size) {
  if (!ir::is_integer(indices.element())) fail("indices are {}", indices.type().str());
  indices = indices.to(indices.literal() ? indices.element() : ElementType::I64);
  if (const auto known = indices.literal()) {
    Ints positions = known->to_ints();
    for (int64_t& p : positions) {
      if (p < -size || p >= size) fail("index {} is out of range for an axis of size {}", p, size);
      if (p < 0) p += size;
    }
    const ir::Tensor normal = ir::Tensor::of_ints(ElementType::I64, positions);
    return indices.sibling(indices.builder().constant(normal.reshaped(indices.shape())));
  }
  return select(indices < 0, indices + size, indices);
}

/// A row-major position, built up one coordinate at a time.
class FlatIndex {
 public:
  /// A coordinate that is known to be in range.
  void append(Term coordinate, int64_t size) {
    position_ = position_ ? *position_ * size + coordinate : coordinate;
  }

  void append_index(Term index, int64_t size) {
    const Term wanted = from_start(index, size), clamped = clamp(0, wanted, size - 1);
    const Term in_range = wanted == clamped;
    in_range_ = in_range_ ? *in_range_ & in_range : in_range;
    append(clamped, size);
  }

  Term clamped() const { return *position_; }
  Term or_negative() const { return select(*in_range_, *position_, -1); }

 private:
  std::optional<Term> position_, in_range_;
};

Term gather(const Call& call) {
  const Term x = call.input(0);
  const int64_t axis = x.axis(call.integer("axis", 0));
  const Term indices = from_start(call.input(1), x.size(axis));
  const auto known = indices.literal();
  if (!known) return x.gather(indices, axis);
  const Ints shape =
      ir::join(ir::join(x.sizes(0, axis), indices.shape()), x.sizes(axis + 1, x.rank()));
  return x.take(known->to_ints(), axis).reshape(shape);
}

/// Where in the flattened input GatherElements reads and ScatterElements writes.
FlatIndex element_positions(const Call& call) {
  const Term x = call.input(0), indices = call.input(1, x.rank());
  const int64_t axis = x.axis(call.integer("axis", 0));
  FlatIndex index;
  for (int k = 0; k < x.rank(); ++k) {
    if (k == axis) {
      index.append_index(indices, x.size(k));
    } else if (indices.size(k) > x.size(k)) {
      fail("indices {} reach beyond {}", indices.type().str(), x.type().str());
    } else {
      index.append(x.iota(indices.shape(), k), x.size(k));
    }
  }
  return index;
}

Term gather_elements(const Call& call) {
  return call.input(0).flatten().gather(element_positions(call).clamped(), 0);
}

/// The input of GatherND or ScatterND with its indexed axes merged, and the rows that are meant.
std::pair<Term, FlatIndex> indexed_rows(const Call& call) {
  const Term x = call.input(0), indices = call.input(1);
  const int64_t batch = call.integer("batch_dims", 0), depth = indices.size(-1);
  if (batch < 0 || batch >= indices.rank() || depth < 1 || batch + depth > x.rank() ||
      indices.sizes(0, batch) != x.sizes(0, batch)) {
    fail("indices {} do not fit {}", indices.type().str(), x.type().str());
  }
  FlatIndex index;
  for (int64_t k = 0; k < batch; ++k) {
    index.append(x.iota(indices.sizes(0, indices.rank() - 1), k), x.size(k));
  }
  for (int64_t k = 0; k < depth; ++k) index.append_index(indices.at(-1, k), x.size(batch + k));
  const int64_t rows = ir::product(x.sizes(0, batch + depth));
  return {x.reshape(ir::join({rows}, x.sizes(batch + depth, x.rank()))), index};
}

Term gather_nd(const Call& call) {
  const auto [rows, index] = indexed_rows(call);
  return rows.gather(index.clamped(), 0);
}

Term scatter_rows(const Call& call, Term rows, const FlatIndex& index) {
  const Term positions = index.or_negative(), updates = call.input(2);
  const Ints row = rows.sizes(1, rows.rank());
  if (updates.type() != ir::Type{rows.element(), ir::join(positions.shape(), row)}) {
    fail("updates {} do not fit indices {}", updates.type().str(), call.input(1).type().str());
  }
  ir::Builder body;
  const Term old(body, body.argument({rows.element()})),
      update(body, body.argument({rows.element()}));
  const std::string_view reduction = call.choice("reduction", {"none", "add", "mul", "max", "min"});
  const Term combined = reduction == "add"   ? old + update
                        : reduction == "mul" ? old * update
                        : reduction == "max" ? maximum(old, update)
                        : reduction == "min" ? minimum(old, update)
                                             : update;
  const ir::Values results = call.builder.add_opaque(
      ir::kScatter,
      values_of({rows, positions.flatten(), updates.reshape(ir::join({positions.count()}, row))}),
      {ir::Bodies{ir::make_body(body.finish({combined.value()}))}});
  return rows.sibling(results[0]).reshape(call.input(0).shape());
}

Term scatter_elements(const Call& call) {
  return scatter_rows(call, call.input(0).flatten(), element_positions(call));
}

Term scatter_nd(const Call& call) {
  const auto [rows, index] = indexed_rows(call);
  return scatter_rows(call, rows, index);
}

Term one_hot(const Call& call) {
  Term indices = call.input(0).to(ElementType::I64);
  const Term values = call.input(2).reshape({2});
  const int64_t depth = call.constant_scalar(1).to_int();
  const int64_t axis = normalize_axis(call.integer("axis", -1), indices.rank() + 1);
  Ints shape = indices.shape();
  shape.insert(shape.begin() + axis, depth);
  const Term classes = indices.iota(shape, axis);
  indices = select(indices < 0, indices + depth, indices);
  return select(indices.spread(classes, {axis}) == classes, values.at(0, 1), values.at(0, 0));
}

/// NaN counts as the largest value, and equal values keep their order.
Terms top_k(const Call& call) {
  const Term x = call.input(0);
  const int64_t axis = x.axis(call.integer("axis", -1));
  const int64_t k = call.opset() < 10 ? call.integer("k") : call.constant_scalar(1).to_int();
  if (k < 0 || k > x.size(axis)) fail("k is {}, but the axis has size {}", k, x.size(axis));

  ir::Builder body;
  Term a(body, body.argument({x.element()})), b(body, body.argument({x.element()}));
  body.argument({ElementType::I64});
  body.argument({ElementType::I64});
  if (!call.flag("largest", true)) std::swap(a, b);
  const Term before = ir::is_float(x.element()) ? (a > b) | (is_nan(a) & ~is_nan(b)) : a > b;
  const ir::Values sorted =
      call.builder.add_opaque(ir::kSort, values_of({x, x.iota(x.shape(), axis)}),
                              {axis, ir::Bodies{ir::make_body(body.finish({before.value()}))}});
  return {x.sibling(sorted[0]).slice(axis, 0, k), x.sibling(sorted[1]).slice(axis, 0, k)};
}

}  // namespace

OpTable indexing_ops() {
  return {
      {"Gather", gather},
      {"GatherElements", gather_elements},
      {"GatherND", gather_nd},
      {"OneHot", one_hot, {{1, "depth"}}},
      {"ScatterElements", scatter_elements},
      {"ScatterND", scatter_nd},
      {"TopK", top_k, {{1, "K"}}},
  };
}

}  // namespace isoform::formats::onnx
