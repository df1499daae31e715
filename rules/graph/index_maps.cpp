#include "rules/graph/index_maps.h"

#include <algorithm>

#include "ir/ops/ops.h"
#include "isoform/error.h"

namespace isoform::rules {
namespace {

using ir::Expr;
using ir::Ints;

/// In atoms and subexpressions. Larger maps rarely meet, and are slow to simplify and to prove.
constexpr int kMaxMapSize = 64;

int map_size(const Expr& element) {
  int size = 0;
  ir::for_each(element, [&](const Expr& part) {
    ++size;
    for (const ir::Affine& index : part->index) size += index.size();
    for (const ir::Constraint& constraint : part->guard) size += constraint.value.size();
  });
  return size;
}

bool reads_in_order(const ir::Affines& index, const ir::Type& from, const ir::Type& to) {
  if (ir::product(from.extents()) != ir::product(to.extents())) return false;
  const ir::Affine read = ir::linearize(index, from.extents());
  const ir::Affine written = ir::linearize(ir::dims(to.rank()), to.extents());
  return ir::simplify(read - written, ir::bounds_of(to.shape)) == ir::Affine(0);
}

/// For each axis of the source, the axis of the result that runs along the whole of it.
std::optional<Ints> carried_axes(const ir::Affines& index, const ir::Affines& from,
                                 const ir::Affines& to) {
  Ints axes;
  int spare = 0;
  for (size_t k = 0; k < from.size(); ++k) {
    std::optional<int> axis = index[k].as_dim();
    if (from[k] == 1) {
      while (spare < std::ssize(to) && to[spare] != 1) ++spare;
      axis = spare++;
    }
    if (!axis || *axis >= std::ssize(to) || to[*axis] != from[k] || ir::contains(axes, *axis)) {
      return std::nullopt;
    }
    axes.push_back(*axis);
  }
  return axes;
}

std::optional<std::vector<ir::Attribute>> as_slice(const ir::Affines& index,
                                                   const ir::Affines& to) {
  if (index.size() != to.size()) return std::nullopt;
  ir::Affines start, limit;
  Ints strides;
  for (int k = 0; k < std::ssize(to); ++k) {
    const int64_t stride = index[k].stride(k).value_or(0);
    const ir::Affine first = index[k] - ir::Affine::dim(k) * stride;
    if (!first.is_symbolic() || (stride < 1 && to[k] != 1)) return std::nullopt;
    strides.push_back(to[k] != 1 ? stride : 1);
    start.push_back(first);
    limit.push_back(start[k] + (to[k] - 1) * strides[k] + 1);
  }
  return std::vector<ir::Attribute>{start, limit, strides};
}

/// A diagonal is found with either of its axes as the one that is kept.
std::vector<std::vector<ir::Attribute>> as_diagonals(const ir::Affines& index, const Ints& from,
                                                     const Ints& to) {
  std::vector<std::vector<ir::Attribute>> found;
  const int rank = static_cast<int>(from.size());
  const ir::Affines in_order = ir::simplify(ir::dims(rank - 1), ir::bounds_of(to));
  for (int64_t dropped = 0; dropped < rank; ++dropped) {
    const Ints rest = ir::other_axes(rank, {dropped});
    if (ir::pick(from, rest) != to || ir::pick(index, rest) != in_order) continue;
    for (const int64_t kept : rest) {
      if (index[kept] == index[dropped] && from[kept] == from[dropped] && from[kept] > 1) {
        found.push_back({kept, dropped});
      }
    }
  }
  return found;
}

}  // namespace

MapId IndexMaps::intern(Map map) {
  const auto [entry, is_new] = ids_.try_emplace(map, maps_.size());
  if (is_new) maps_.push_back(std::move(map));
  return entry->second;
}

MapId IndexMaps::identity(TypeId id) {
  const auto [entry, is_new] = identities_.try_emplace(id);
  if (is_new) {
    const ir::Type& type = vocabulary_.type(id);
    const Expr read = Expr::read(0, type.element, ir::dims(type.rank()));
    entry->second = intern({ir::simplify(read, ir::bounds_of(type.shape)), id, {id}});
  }
  return entry->second;
}

std::optional<IndexMaps::Composition> IndexMaps::compose(LabelId op, TypeId result,
                                                         std::span<const Operand> operands) {
  MemoKey key{op};
  for (const Operand& operand : operands) {
    key.push_back(operand.map);
    key.insert(key.end(), operand.sources.begin(), operand.sources.end());
  }
  const auto [entry, is_new] = compositions_.try_emplace(std::move(key));
  try {
    if (is_new) entry->second = compose_anew(op, result, operands);
  } catch (const Error&) {
    return std::nullopt;  // An index overflowed.
  }
  return entry->second;
}

std::optional<IndexMaps::Composition> IndexMaps::compose_anew(LabelId op, TypeId result,
                                                              std::span<const Operand> operands) {
  const ir::Type& type = vocabulary_.type(result);
  const auto renumber = [](const Expr& element, int depth, const auto& number_of) {
    return ir::replace_reads(element, depth, [&](const Expr& read, int) {
      return Expr::read(number_of(read->source), read->type, read->index);
    });
  };

  std::vector<ir::Type> types;
  boost::unordered_flat_map<uint32_t, TypeId> source_types;
  for (const Operand& operand : operands) {
    const Map& map = maps_[operand.map];
    types.push_back(vocabulary_.type(map.type));
    for (size_t k = 0; k < map.sources.size(); ++k) {
      source_types[operand.sources[k]] = map.sources[k];
    }
  }
  const Label& label = vocabulary_.label(op);
  const Expr inlined = ir::replace_reads(
      ir::define(*label.op, types, label.attrs), type.rank(), [&](const Expr& read, int depth) {
        const Operand& operand = operands[read->source];
        return renumber(ir::substitute(maps_[operand.map].element, read->index, depth), depth,
                        [&](int source) { return operand.sources[source]; });
      });
  const Expr element = ir::simplify(inlined, ir::bounds_of(type.shape));
  if (map_size(element) > kMaxMapSize) return std::nullopt;

  Composition composition;
  Map map{.type = result};
  map.element = renumber(element, type.rank(), [&](uint32_t source) {
    const auto number =
        std::ranges::find(composition.sources, source) - composition.sources.begin();
    if (number == std::ssize(composition.sources)) {
      composition.sources.push_back(source);
      map.sources.push_back(source_types.at(source));
    }
    return static_cast<int>(number);
  });
  composition.map = intern(std::move(map));
  return composition;
}

Few<LabelId> IndexMaps::single_ops(MapId map) {
  const auto [entry, is_new] = single_ops_.try_emplace(map);
  if (is_new) entry->second = find_single_ops(maps_[map]);
  return entry->second;
}

Few<LabelId> IndexMaps::find_single_ops(const Map& map) {
  Few<LabelId> found;
  if (map.element->kind != Expr::Kind::Read) return found;
  const auto offer = [&](const ir::OpDef& op, std::vector<ir::Attribute> attrs) {
    found.push_back(vocabulary_.intern(op, ir::canonical_attributes(op, std::move(attrs))));
  };
  const ir::Affines& index = map.element->index;
  const ir::Type &source = vocabulary_.type(map.sources[0]), &result = vocabulary_.type(map.type);
  const ir::Affines from = source.extents(), to = result.extents();

  if (reads_in_order(index, source, result)) offer(ir::kReshape, {to});
  if (const std::optional<Ints> axes = carried_axes(index, from, to)) {
    if (from.size() == to.size()) {
      offer(ir::kTranspose, {ir::inverse(*axes)});
    } else {
      offer(ir::kBroadcastInDim, {to, *axes});
    }
  } else if (auto slice = as_slice(index, to)) {
    offer(ir::kSlice, std::move(*slice));
  } else if (from.size() == to.size() + 1) {
    for (auto& axes : as_diagonals(index, source.shape, result.shape))
      offer(ir::kDiagonal, std::move(axes));
  }
  return found;
}

}  // namespace isoform::rules
