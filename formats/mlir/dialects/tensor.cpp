// The tensor dialect, and pack and unpack under both their names.

#include <algorithm>

#include "formats/mlir/dialects/dialects.h"
#include "formats/mlir/expand.h"

namespace isoform::formats::mlir {
namespace {

using ir::Affine;
using ir::Affines;

Value leading_operand(const Site& s, size_t position) {
  if (position >= s.op.operands.size()) fail("{} lacks an operand", s.op.name);
  return s.in.value(s.in.lookup(s.op.operands[position].text, s.op.operands[position].at));
}

Value scalar_operand(const Site& s, Value v) {
  if (s.b.rank(v) > 0) fail("{} takes a scalar, not {}", s.op.name, s.b.type(v).str());
  return v;
}

/// The index operands that follow the first `skipped` operands, in brackets or not.
Affines index_operands(const Site& s, size_t skipped) {
  if (!s.op.positional.empty()) return s.mixed_list(s.op.positional[0], 0);
  Affines indices;
  const Bindings all = s.bindings();
  for (size_t i = skipped; i < all.size(); ++i) indices.push_back(s.in.index_of(all[i]));
  return indices;
}

Values index_values(const Site& s, const Affines& indices) {
  Values values;
  for (const Affine& index : indices) values.push_back(s.in.value(Binding::of_index(index)));
  return values;
}

/// The declared type, with the given sizes in place of each `?`.
ir::Type sized_result(const Site& s, const Affines& dynamic_sizes) {
  ir::Type type{s.result_element(), s.result_syntax().type.shape};
  const Ints sizes = s.sizes(dynamic_sizes);
  if (std::ranges::count(type.shape, kDynamic) != std::ssize(sizes)) {
    fail("{} needs a size for each '?'", s.op.name);
  }
  auto next = sizes.begin();
  for (int64_t& size : type.shape) size = size == kDynamic ? *next++ : size;
  return type;
}

/// Its contents are unspecified, and zeros are as good as any.
Results read_empty(Site& s) { return zeros(s.b, sized_result(s, index_operands(s, 0))); }

/// A copy into new memory is how linalg programs keep two ops apart.
Results read_alloc_tensor(Site& s) {
  const Bindings copied = s.operand_group("copy", 1);
  if (copied.empty()) return read_empty(s);
  return s.b.add_opaque(ir::kBarrier, {s.in.value(copied[0])}, {});
}

Results read_splat(Site& s) {
  return s.b.broadcast(scalar_operand(s, leading_operand(s, 0)),
                       sized_result(s, index_operands(s, 1)).shape, {});
}

Results read_from_elements(Site& s) {
  const ir::Type type = s.result_type();
  s.require_operands(type.count());
  if (type.count() == 0) return zeros(s.b, type);
  Values elements = s.operands();
  if (type.count() == 1) return s.b.reshape(scalar_operand(s, elements[0]), type.shape);
  for (Value& v : elements) v = s.b.reshape(scalar_operand(s, v), {1});
  return s.b.reshape(s.b.concatenate(elements, 0), type.shape);
}

Results read_dim(Site& s) {
  s.require_operands(2);
  const Ints& shape = s.b.shape(leading_operand(s, 0));
  const Ints axis = s.sizes(index_operands(s, 1));
  s.check_axes(axis, static_cast<int>(shape.size()), "the dimension");
  return Binding::of_index(ir::product(ir::pick(shape, axis)));
}

Results read_rank(Site& s) { return Binding::of_index(s.b.rank(s.operands<1>()[0])); }

/// What a region over indices yields at each point of a shape, or of rank 0 if it is one value.
Value generated(Site& s, const Ints& shape) {
  return s.in.in_lanes(shape, [&](const Importer::Lanes& lanes) {
    Bindings indices;
    for (const Affine& index : lanes.loops) indices.push_back(Binding::of_index(index));
    const Values yielded = s.in.flatten(s.in.run(s.region(0), indices));
    if (yielded.size() != 1) fail("the region must yield one value");
    return yielded;
  })[0];
}

Results read_generate(Site& s) {
  const Ints shape = sized_result(s, index_operands(s, 0)).shape;
  return s.b.broadcast_to(generated(s, shape), shape);
}

Results read_tensor_pad(Site& s) {
  const Value x = leading_operand(s, 0);
  const Ints low = s.sizes(s.mixed_list(s.attr({"low", "static_low"}), 1));
  const Ints high = s.sizes(s.mixed_list(s.attr({"high", "static_high"}), 2));
  const Value padded = s.b.pad(x, s.b.scalar({s.b.element(x), 0}), low, high);
  const Value fill = generated(s, s.b.shape(padded));
  if (s.b.rank(fill) == 0) return s.b.pad(x, fill, low, high);
  const Value is_inside = s.b.pad(s.b.splat({ElementType::I1, 1}, s.b.shape(x)),
                                  s.b.scalar({ElementType::I1, 0}), low, high);
  return s.b.apply(ScalarOp::Select, {is_inside, padded, fill});
}

/// The offsets, sizes and strides of extract_slice and insert_slice.
struct SliceSpec {
  Affines offsets;
  Ints sizes, strides;
  Ints spans;                    ///< From the first element to just past the last.
  std::vector<bool> is_operand;  ///< For each size.

  SliceSpec(const Site& s, const Ints& whole, size_t first_segment) {
    offsets = s.mixed_list(s.positional(0, {"static_offsets"}), first_segment);
    const Attr& written = s.positional(1, {"static_sizes"});
    sizes = s.sizes(s.mixed_list(written, first_segment + 1));
    for (const Attr& item : written.items) {
      is_operand.push_back(item.kind == Attr::Kind::Value || s.number(item) < 0);
    }
    strides = s.sizes(s.mixed_list(s.positional(2, {"static_strides"}), first_segment + 2));
    if (offsets.size() != whole.size() || sizes.size() != whole.size() ||
        strides.size() != whole.size()) {
      fail("{} needs {} offsets, sizes and strides", s.op.name, whole.size());
    }
    for (size_t k = 0; k < whole.size(); ++k) {
      if (sizes[k] < 0 || strides[k] < 1) {
        fail("sizes must not be negative, and strides must be positive");
      }
      spans.push_back(sizes[k] == 0 ? 0 : (Affine(sizes[k] - 1) * strides[k] + 1).constant());
      offsets[k] = s.in.simplified(offsets[k]);
      const int64_t offset = offsets[k].is_constant() ? offsets[k].constant() : 0;
      if (!is_empty() && (offset < 0 || offset > whole[k] - spans[k])) {
        fail("the slice leaves axis {}, of size {}", k, whole[k]);
      }
    }
  }

  /// Tiling by a count of threads makes such slices, at any offset.
  bool is_empty() const { return ir::contains(sizes, 0); }
  bool has_constant_offsets() const { return std::ranges::all_of(offsets, &Affine::is_constant); }

  /// `sizes` without those axes of size 1 that `shape` leaves out. A `?` in `shape` matches the
  /// sizes that were written as operands.
  Ints reduced_to(const Ints& shape) const {
    Ints kept;
    for (size_t k = 0; k < sizes.size(); ++k) {
      const int64_t wanted = kept.size() < shape.size() ? shape[kept.size()] : 0;
      const bool is_needed = sizes.size() - k + kept.size() <= shape.size();
      if (sizes[k] != 1 || wanted == 1 || is_needed || (wanted == kDynamic && is_operand[k])) {
        kept.push_back(sizes[k]);
      }
    }
    return kept;
  }
};

Results read_extract_slice(Site& s) {
  Value x = leading_operand(s, 0);
  const SliceSpec slice(s, s.b.shape(x), 1);
  const Ints shape = slice.reduced_to(s.result_syntax().type.shape);
  if (slice.is_empty()) return zeros(s.b, {s.b.element(x), shape});
  Ints start(slice.sizes.size(), 0), limit = slice.spans;
  if (slice.has_constant_offsets()) {
    start = ir::to_ints(slice.offsets);
    for (size_t k = 0; k < limit.size(); ++k) limit[k] += start[k];
  } else {
    x = s.b.add(ir::kDynamicSlice, ir::join({x}, index_values(s, slice.offsets)), {slice.spans});
  }
  if (slice.sizes != s.b.shape(x)) x = s.b.slice(x, start, limit, slice.strides);
  return s.b.reshape(x, shape);
}

Results read_insert_slice(Site& s) { return with_slice_inserted(s, leading_operand(s, 1)); }

/// The indices as a map from the lanes' axes, if they use nothing else and stay inside `shape`.
std::optional<Affines> as_lane_map(const Site& s, const Affines& indices, const Ints& shape) {
  const Importer::Lanes& lanes = *s.in.lanes();
  const int rank = static_cast<int>(lanes.shape.size());
  const Affines to_axes = ir::join(Affines(lanes.first_variable, 0), ir::dims(rank));
  const Affines to_zero = ir::join(ir::dims(lanes.first_variable), Affines(rank, 0));
  Affines map;
  for (size_t k = 0; k < indices.size(); ++k) {
    const ir::Interval range = s.in.range_of(indices[k]);
    if (range.low < 0 || range.high >= shape[k]) return std::nullopt;
    map.push_back(indices[k].substitute(to_axes));
    if (map.back().substitute(ir::dims(rank, lanes.first_variable)) != indices[k] ||
        !indices[k].substitute(to_zero).is_constant()) {
      return std::nullopt;
    }
  }
  return map;
}

/// A read in which the lanes' first and last axes pass through, around one index from data.
std::optional<Value> as_gather(const Site& s, Value x, const Affines& indices) {
  const Importer::Lanes& lanes = *s.in.lanes();
  const int64_t rank = std::ssize(indices), lane_rank = std::ssize(lanes.shape);
  for (int64_t axis = 0; axis < rank && lane_rank >= rank - 1; ++axis) {
    const Ints own = ir::range(axis, axis + lane_rank - rank + 1);
    const Ints passed = ir::other_axes(static_cast<int>(lane_rank), own),
               kept = ir::other_axes(static_cast<int>(rank), {axis});
    const Affines lane_indices = ir::dims(static_cast<int>(lane_rank), lanes.first_variable);
    if (ir::pick(indices, kept) != ir::pick(lane_indices, passed) ||
        ir::pick(s.b.shape(x), kept) != ir::pick(lanes.shape, passed)) {
      continue;
    }
    const Value index = s.in.spread(s.in.value(Binding::of_index(indices[axis])));
    if (passed.empty()) return s.b.gather(x, index, axis);
    if (s.b[index].is(ir::kBroadcastInDim) && s.b[index].ints("dims") == own) {
      return s.b.gather(x, s.b[index].operands[0], axis);
    }
  }
  return std::nullopt;
}

Results read_extract(Site& s) {
  const Value x = leading_operand(s, 0);
  const Ints& shape = s.b.shape(x);
  const Affines indices = index_operands(s, 1);
  if (indices.size() != shape.size()) fail("{} needs {} indices", s.op.name, shape.size());
  if (std::ranges::all_of(indices, &Affine::is_constant) && !s.in.lanes()) {
    return read_through(s.b, x, {}, indices);
  }
  if (indices.empty()) return x;
  if (s.in.lanes()) {
    if (const auto map = as_lane_map(s, indices, shape)) {
      return read_through(s.b, x, s.in.lanes()->shape, *map);
    }
    if (const auto taken = as_gather(s, x, indices)) return *taken;
  }
  const Affine position = ir::linearize(indices, ir::to_affines(shape));
  return s.b.gather(s.b.reshape(x, {ir::product(shape)}), s.in.value(Binding::of_index(position)),
                    0);
}

Results read_insert(Site& s) {
  const Value whole = leading_operand(s, 1);
  const Value element =
      s.b.reshape(scalar_operand(s, leading_operand(s, 0)), Ints(s.b.rank(whole), 1));
  return s.b.add(ir::kDynamicUpdateSlice,
                 ir::join({whole, element}, index_values(s, index_operands(s, 2))));
}

/// The sizes of the groups of axes that the op's reassociation lists.
Ints collapsed(const Site& s, const Ints& expanded) {
  const Attr& groups = s.positional(0, {"reassociation"});
  if (!groups.items.empty() && s.ints(groups) != ir::range(0, std::ssize(expanded))) {
    s.in.source().fail(groups.at,
                       fmt::format("the groups must list the {} axes in order", expanded.size()));
  }
  Ints shape;
  for (const Attr& group : groups.items) {
    shape.push_back(ir::product(ir::pick(expanded, s.ints(group))));
  }
  return shape;
}

Results read_collapse_shape(Site& s) {
  const auto [x] = s.operands<1>();
  return s.b.reshape(x, collapsed(s, s.b.shape(x)));
}

Results read_expand_shape(Site& s) {
  const Value x = leading_operand(s, 0);
  Ints shape = s.result_syntax().type.shape;
  if (const Attr* given = s.find({"output_shape"})) {
    shape = s.sizes(s.mixed_list(*given, 0));
  } else if (s.op.is_generic) {
    shape = sized_result(s, index_operands(s, 1)).shape;
  }
  const Value expanded = s.b.reshape(x, shape);
  if (collapsed(s, shape) != s.b.shape(x)) {
    fail("the groups of {} do not multiply to {}", ir::str(shape), ir::str(s.b.shape(x)));
  }
  return expanded;
}

Results read_tensor_reshape(Site& s) {
  const auto [x, shape] = s.operands<2>();
  return s.b.reshape(x, s.b.evaluate(shape) ? s.known_ints(shape) : s.result_type().shape);
}

Results read_concat(Site& s) {
  return s.b.concatenate(s.operands(), s.bracketed_number(s.attr({"dim"})));
}

/// pos, tiles and outer, which pack and unpack share.
std::vector<ir::Attribute> tiling(const Site& s, int rank, size_t tile_segment) {
  const Attr& tiles = s.attr({"inner_tiles", "static_inner_tiles"});
  // Unpack has no segment sizes: its dynamic tiles follow the two tensors.
  const bool lacks_segments = s.op.is_generic && !s.find({"operandSegmentSizes"});
  Affines sizes =
      lacks_segments ? ir::to_affines(s.ints(tiles)) : s.mixed_list(tiles, tile_segment);
  if (lacks_segments) {
    Affines dynamic = index_operands(s, 2);
    for (size_t i = 0, next = 0; i < sizes.size() && next < dynamic.size(); ++i) {
      if (sizes[i] == Affine(INT64_MIN)) sizes[i] = dynamic[next++];
    }
  }
  const Ints outer = s.optional_ints(s.find({"outer_dims_perm"}));
  return {s.ints({"inner_dims_pos"}), s.sizes(sizes), outer.empty() ? ir::range(0, rank) : outer};
}

Results read_pack(Site& s) {
  const Value x = leading_operand(s, 0), destination = leading_operand(s, 1);
  const Values padding = s.in.flatten(s.operand_group("padding_value", 2));
  const Value fill = padding.empty() ? s.b.scalar({s.b.element(x), 0}) : padding[0];
  const Value packed = s.b.add(ir::kPack, {x, fill}, tiling(s, s.b.rank(x), 3));
  if (padding.empty() && s.b.type(packed).count() != s.b.type(x).count()) {
    fail("the tiles do not divide {}, so the pack needs a padding_value", s.b.type(x).str());
  }
  if (s.b.type(packed) != s.b.type(destination)) {
    fail("the pack gives {}, but its destination is {}", s.b.type(packed).str(),
         s.b.type(destination).str());
  }
  return packed;
}

Results read_unpack(Site& s) {
  const Ints& shape = s.b.shape(leading_operand(s, 1));
  return s.b.add(ir::kUnpack, {leading_operand(s, 0)},
                 ir::join(tiling(s, static_cast<int>(shape.size()), 2), {shape}));
}

}  // namespace

Value with_slice_inserted(const Site& s, Value whole) {
  Value part = leading_operand(s, 0);
  const SliceSpec slice(s, s.b.shape(whole), 2);
  if (s.b.type(part) != ir::Type{s.b.element(whole), slice.reduced_to(s.b.shape(part))}) {
    fail("{} does not fit a slice of sizes {}", s.b.type(part).str(), ir::str(slice.sizes));
  }
  if (slice.is_empty()) return whole;
  part = s.b.reshape(part, slice.sizes);
  if (slice.has_constant_offsets()) {
    return insert_slice(s.b, whole, part, ir::to_ints(slice.offsets), slice.strides);
  }
  const Values starts = index_values(s, slice.offsets);
  const Value covered = s.b.add(ir::kDynamicSlice, ir::join({whole}, starts), {slice.spans});
  part = insert_slice(s.b, covered, part, Ints(starts.size(), 0), slice.strides);
  return s.b.add(ir::kDynamicUpdateSlice, ir::join({whole, part}, starts));
}

void add_tensor_readers(OpReaders& readers) {
  readers.insert(readers.end(), {
                                    {"bufferization.alloc_tensor", read_alloc_tensor},
                                    {"linalg.pack", read_pack},
                                    {"linalg.unpack", read_unpack},
                                    {"tensor.cast", read_identity},
                                    {"tensor.collapse_shape", read_collapse_shape},
                                    {"tensor.concat", read_concat},
                                    {"tensor.dim", read_dim, StatedTypes::OfOperands},
                                    {"tensor.empty", read_empty},
                                    {"tensor.expand_shape", read_expand_shape},
                                    {"tensor.extract", read_extract, StatedTypes::OfOperands},
                                    {"tensor.extract_slice", read_extract_slice},
                                    {"tensor.from_elements", read_from_elements},
                                    {"tensor.generate", read_generate},
                                    {"tensor.insert", read_insert},
                                    {"tensor.insert_slice", read_insert_slice},
                                    {"tensor.pack", read_pack},
                                    {"tensor.pad", read_tensor_pad},
                                    {"tensor.rank", read_rank, StatedTypes::OfOperands},
                                    {"tensor.reshape", read_tensor_reshape},
                                    {"tensor.splat", read_splat},
                                    {"tensor.unpack", read_unpack},
                                });
}

}  // namespace isoform::formats::mlir
