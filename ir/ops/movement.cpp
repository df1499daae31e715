// Ops that copy elements to other places. The index map is the meaning.

#include <algorithm>

#include "ir/ops/families.h"

namespace isoform::ir {
namespace {

SymbolicType reshaped_to(const OpView& op, Affines shape) {
  return {op.element(0), std::move(shape)};
}

Affines shape_attr(const OpView& op) {
  return checked_amounts(op, "shape", op.amounts("shape").size(), 0);
}

/// Maps each group of axes with equal products apart, since the prover cannot see through one
/// linear index over symbolic sizes.
Affines reshape_index(const Affines& from, const Affines& to, const Affines& out) {
  Affines index;
  size_t to_begin = 0;
  const auto part = [](const Affines& list, size_t begin, size_t end) {
    return Affines(list.begin() + begin, list.begin() + end);
  };
  const auto map_group = [&](size_t from_end, size_t to_end) {
    const Affine position = linearize(part(out, to_begin, to_end), part(to, to_begin, to_end));
    const Affines group = delinearize(position, part(from, index.size(), from_end));
    index.insert(index.end(), group.begin(), group.end());
    to_begin = to_end;
  };
  for (size_t from_end = 1; from_end < from.size(); ++from_end) {
    const Affine count = product(part(from, index.size(), from_end));
    Affine other = 1;
    size_t to_end = to_begin;
    while (other != count && to_end < to.size()) other = other * to[to_end++];
    if (other == count) map_group(from_end, to_end);
  }
  map_group(from.size(), to.size());
  return index;
}

/// The shape that packing gives a tensor of shape `plain`.
Affines packed_shape(const OpView& op, Affines plain) {
  const Ints& pos = op.ints("pos");
  require_axes(op, "pos", static_cast<int>(plain.size()));
  op.require(op.ints("outer").size() == plain.size(), "'outer' must have an entry for each axis");
  const Affines tiles = checked_amounts(op, "tiles", pos.size(), 1);
  for (size_t k = 0; k < pos.size(); ++k) plain[pos[k]] = ceildiv(plain[pos[k]], tiles[k]);
  return join(pick(plain, op.ints("outer")), tiles);
}

/// Joins operands `begin` to `end`, the first of which starts at `offset`. Halving the range keeps
/// the expression shallow for thousands of operands.
Expr concatenate_range(const OpView& op, Affines out, int begin, int end, const Affine& offset) {
  const int64_t axis = op.number("axis");
  if (end - begin == 1) {
    out[axis] = out[axis] - offset;
    return op.read(begin, std::move(out));
  }
  const int middle = (begin + end) / 2;
  Affine border = offset;
  for (int k = begin; k < middle; ++k) border = border + op.shape(k)[axis];
  return Expr::if_else({below(out[axis], border)},
                       concatenate_range(op, out, begin, middle, offset),
                       concatenate_range(op, out, middle, end, border));
}

/// Whether `e` stays in [0, size) on the whole box. Ranges that are too coarse to tell are halved.
bool stays_below(const Affine& e, int64_t size, const Bounds& box, int& budget) {
  const Affine simple = simplify(e, box);
  const Interval r = range_of(simple, box);
  if (r.low >= 0 && r.high < size) return true;
  if (r.high < 0 || r.low >= size || --budget < 0) return false;
  for (size_t k = 0; k < box.size(); ++k) {
    if (!simple.uses_dim(k) || box[k].low == box[k].high) continue;
    Bounds front = box, back = box;
    front[k].high = (box[k].low + box[k].high) / 2;
    back[k].low = front[k].high + 1;
    return stays_below(simple, size, front, budget) && stays_below(simple, size, back, budget);
  }
  return false;
}

}  // namespace

const OpDef kTranspose{
    .name = "transpose",
    .operands = {"x"},
    .attrs = {{"perm", AttrKind::Permutation}},
    .traits = kMovesData,
    .infer =
        [](const OpView& op) {
          op.require(op.ints("perm").size() == op.rank(0),
                     "'perm' must have an entry for each axis");
          return reshaped_to(op, pick(op.shape(0), op.ints("perm")));
        },
    .define = [](const OpView& op,
                 const Affines& out) { return op.read(0, pick(out, inverse(op.ints("perm")))); },
};

const OpDef kReshape{
    .name = "reshape",
    .operands = {"x"},
    .attrs = {{"shape", AttrKind::Amounts, Length::Free}},
    .traits = kMovesData,
    .infer =
        [](const OpView& op) {
          Affines shape = shape_attr(op);
          op.require(equal(product(shape), product(op.shape(0))), "the element counts differ");
          return reshaped_to(op, std::move(shape));
        },
    .define =
        [](const OpView& op, const Affines& out) {
          return op.read(0, reshape_index(op.shape(0), op.amounts("shape"), out));
        },
};

const OpDef kBroadcastInDim{
    .name = "broadcast_in_dim",
    .operands = {"x"},
    .attrs = {{"shape", AttrKind::Amounts, Length::Free}, {"dims", AttrKind::Axes}},
    .traits = kMovesData,
    .infer =
        [](const OpView& op) {
          Affines shape = shape_attr(op);
          require_axes(op, "dims", static_cast<int>(shape.size()));
          require_same_shape(op, op.shape(0), pick(shape, op.ints("dims")));
          return reshaped_to(op, std::move(shape));
        },
    .define = [](const OpView& op,
                 const Affines& out) { return op.read(0, pick(out, op.ints("dims"))); },
};

const OpDef kSlice{
    .name = "slice",
    .operands = {"x"},
    .attrs = {{"start", AttrKind::Amounts},
              {"limit", AttrKind::Amounts},
              {"stride", AttrKind::Amounts}},
    .traits = kMovesData,
    .infer =
        [](const OpView& op) {
          const Affines start = checked_amounts(op, "start", op.rank(0), 0);
          const Affines limit = checked_amounts(op, "limit", op.rank(0));
          const Affines stride = checked_amounts(op, "stride", op.rank(0), 1);
          Affines shape = op.shape(0);
          for (size_t k = 0; k < shape.size(); ++k) {
            op.require(at_least(limit[k], start[k]), "a limit lies before its start");
            op.require(at_least(shape[k], limit[k]), "a limit lies past the end");
            shape[k] = ceildiv(limit[k] - start[k], stride[k]);
          }
          return reshaped_to(op, std::move(shape));
        },
    .define =
        [](const OpView& op, const Affines& out) {
          Affines index = op.amounts("start");
          const Affines stride = op.amounts("stride");
          for (size_t k = 0; k < out.size(); ++k) index[k] = index[k] + out[k] * stride[k];
          return op.read(0, std::move(index));
        },
};

const OpDef kPad{
    .name = "pad",
    .operands = {"x", {"value", Role::Filler}},
    .attrs = {{"low", AttrKind::Amounts},
              {"high", AttrKind::Amounts},
              {"interior", AttrKind::Amounts}},
    .traits = kMovesData,
    .infer =
        [](const OpView& op) {
          require_fill(op, 1);
          const Affines low = checked_amounts(op, "low", op.rank(0));
          const Affines high = checked_amounts(op, "high", op.rank(0));
          const Affines interior = checked_amounts(op, "interior", op.rank(0), 0);
          Affines shape = op.shape(0);
          for (size_t k = 0; k < shape.size(); ++k) {
            shape[k] = low[k] + dilated(shape[k], interior[k] + 1) + high[k];
            op.require(at_least(shape[k], 0), "it crops more than there is");
          }
          return reshaped_to(op, std::move(shape));
        },
    .define =
        [](const OpView& op, const Affines& out) {
          const Affines low = op.amounts("low"), interior = op.amounts("interior");
          Guard inside;
          Affines index;
          for (size_t k = 0; k < out.size(); ++k) {
            index.push_back(undilate(out[k] - low[k], op.shape(0)[k], interior[k] + 1, inside));
          }
          return Expr::if_else(std::move(inside), op.read(0, std::move(index)), op.read(1, {}));
        },
};

const OpDef kReverse{
    .name = "reverse",
    .operands = {"x"},
    .attrs = {{"axes", AttrKind::Axes}},
    .traits = kMovesData,
    .infer =
        [](const OpView& op) {
          require_axes(op, "axes", op.rank(0));
          return op.type(0);
        },
    .define =
        [](const OpView& op, const Affines& out) {
          Affines index = out;
          for (const int64_t k : op.ints("axes")) index[k] = op.shape(0)[k] - 1 - out[k];
          return op.read(0, std::move(index));
        },
    .canonicalize = [](std::vector<Attribute>& attrs) { std::ranges::sort(get<Ints>(attrs[0])); },
};

const OpDef kConcatenate{
    .name = "concatenate",
    .operands = {"xs"},
    .attrs = {{"axis", AttrKind::Axis}},
    .traits = kMovesData | kVariadic,
    .infer =
        [](const OpView& op) {
          op.require(op.operand_count() > 0, "it needs an operand");
          require_axes(op, "axis", op.rank(0));
          const int64_t axis = op.number("axis");
          const Ints others = other_axes(op.rank(0), {axis});
          Affines shape = op.shape(0);
          for (int k = 1; k < op.operand_count(); ++k) {
            op.require(op.element(k) == op.element(0), "the element types differ");
            op.require(op.rank(k) == op.rank(0), "the ranks differ");
            require_same_shape(op, pick(shape, others), pick(op.shape(k), others));
            shape[axis] = shape[axis] + op.shape(k)[axis];
          }
          return reshaped_to(op, std::move(shape));
        },
    .define =
        [](const OpView& op, const Affines& out) {
          return concatenate_range(op, out, 0, op.operand_count(), 0);
        },
};

const OpDef kUpdateSlice{
    .name = "update_slice",
    .operands = {"x", "update"},
    .attrs = {{"start", AttrKind::Amounts}},
    .traits = kMovesData,
    .infer =
        [](const OpView& op) {
          op.require(op.element(1) == op.element(0), "the element types differ");
          op.require(op.rank(1) == op.rank(0), "the ranks differ");
          const Affines start = checked_amounts(op, "start", op.rank(0), 0);
          for (size_t k = 0; k < start.size(); ++k) {
            op.require(at_least(op.shape(0)[k], start[k] + op.shape(1)[k]), "it ends past the end");
          }
          return op.type(0);
        },
    .define =
        [](const OpView& op, const Affines& out) {
          Guard inside;
          Affines index = op.amounts("start");
          for (size_t k = 0; k < out.size(); ++k) {
            index[k] = undilate(out[k] - index[k], op.shape(1)[k], 1, inside);
          }
          return Expr::if_else(std::move(inside), op.read(1, std::move(index)), op.read(0, out));
        },
};

const OpDef kDiagonal{
    .name = "diagonal",
    .operands = {"x"},
    .attrs = {{"kept", AttrKind::Axis}, {"dropped", AttrKind::Axis}},
    .traits = kMovesData,
    .infer =
        [](const OpView& op) {
          require_axes(op, "kept", op.rank(0));
          require_axes(op, "dropped", op.rank(0));
          const int64_t kept = op.number("kept"), dropped = op.number("dropped");
          op.require(kept != dropped, "it needs two axes");
          op.require(equal(op.shape(0)[kept], op.shape(0)[dropped]), "the axes differ in size");
          return reshaped_to(op, pick(op.shape(0), other_axes(op.rank(0), {dropped})));
        },
    .define =
        [](const OpView& op, const Affines& out) {
          const int64_t kept = op.number("kept"), dropped = op.number("dropped");
          Affines index = out;
          index.insert(index.begin() + dropped, out[kept > dropped ? kept - 1 : kept]);
          return op.read(0, std::move(index));
        },
};

const OpDef kPack{
    .name = "pack",
    .operands = {"x", {"value", Role::Filler}},
    .attrs = {{"pos", AttrKind::Axes},
              {"tiles", AttrKind::Amounts, Length::Previous},
              {"outer", AttrKind::Permutation}},
    .traits = kMovesData,
    .infer =
        [](const OpView& op) {
          require_fill(op, 1);
          return reshaped_to(op, packed_shape(op, op.shape(0)));
        },
    .define =
        [](const OpView& op, const Affines& out) {
          const Ints& pos = op.ints("pos");
          const Affines tiles = op.amounts("tiles");
          Affines index = pick(out, inverse(op.ints("outer")));
          Guard inside;
          for (size_t k = 0; k < pos.size(); ++k) {
            index[pos[k]] = index[pos[k]] * tiles[k] + out[op.rank(0) + k];
            inside.push_back(below(index[pos[k]], op.shape(0)[pos[k]]));
          }
          return Expr::if_else(std::move(inside), op.read(0, std::move(index)), op.read(1, {}));
        },
};

const OpDef kUnpack{
    .name = "unpack",
    .operands = {"x"},
    .attrs = {{"pos", AttrKind::Axes},
              {"tiles", AttrKind::Amounts, Length::Previous},
              {"outer", AttrKind::Permutation},
              {"shape", AttrKind::Amounts, Length::Previous}},
    .traits = kMovesData,
    .infer =
        [](const OpView& op) {
          Affines shape = shape_attr(op);
          require_same_shape(op, op.shape(0), packed_shape(op, shape));
          return reshaped_to(op, std::move(shape));
        },
    .define =
        [](const OpView& op, const Affines& out) {
          const Ints& pos = op.ints("pos");
          const Affines tiles = op.amounts("tiles");
          Affines tile = out, within;
          for (size_t k = 0; k < pos.size(); ++k) {
            tile[pos[k]] = floordiv(out[pos[k]], tiles[k]);
            within.push_back(mod(out[pos[k]], tiles[k]));
          }
          return op.read(0, join(pick(tile, op.ints("outer")), within));
        },
};

const OpDef kReindex{
    .name = "reindex",
    .operands = {"x"},
    .attrs = {{"shape", AttrKind::Amounts, Length::Free}, {"map", AttrKind::Map}},
    .traits = kMovesData,
    .infer =
        [](const OpView& op) {
          Affines shape = shape_attr(op);
          const Affines map = checked_amounts(op, "map", op.rank(0));
          for (const Affine& size : join(shape, op.shape(0))) {
            if (size.is_open()) size.constant();
          }
          op.require(std::ranges::all_of(join(shape, op.shape(0)), &Affine::is_constant),
                     "it needs constant sizes");
          for (size_t k = 0; k < map.size() && product(shape) != 0; ++k) {
            int budget = 100'000;
            op.require(
                stays_below(map[k], op.shape(0)[k].constant(), bounds_of(to_ints(shape)), budget),
                "the map reads outside the operand");
          }
          return reshaped_to(op, std::move(shape));
        },
    .define = [](const OpView& op, const Affines&) { return op.read(0, op.amounts("map")); },
};

OpList movement_ops() {
  return {&kTranspose,   &kReshape,     &kBroadcastInDim, &kSlice, &kPad,    &kReverse,
          &kConcatenate, &kUpdateSlice, &kDiagonal,       &kPack,  &kUnpack, &kReindex};
}

}  // namespace isoform::ir
