#pragma once

#include "rules/graph/vocabulary.h"

namespace isoform::rules {

using MapId = uint32_t;

/// The normal form of data movement. A chain of transposes, reshapes, slices, pads, broadcasts and
/// the like is one expression: guarded affine reads of its sources. Chains with equal maps and
/// equal sources are equal; the simplifier is not complete, so the converse can fail.
class IndexMaps {
 public:
  struct Operand {
    MapId map;
    Few<uint32_t> sources;  ///< For each source of the map, a number of the caller's.
  };
  struct Composition {
    MapId map;
    Few<uint32_t> sources;  ///< The caller's numbers of those that are read.
  };

  explicit IndexMaps(Vocabulary& vocabulary) : vocabulary_(vocabulary) {}

  MapId identity(TypeId type);
  /// The map of an op that moves data, applied to chains. Nothing, if it is too large.
  std::optional<Composition> compose(LabelId op, TypeId result, std::span<const Operand> operands);
  /// The single reshape, transpose, broadcast, slice or diagonal that a map amounts to. There may
  /// be none, or several.
  Few<LabelId> single_ops(MapId map);

 private:
  struct Map {
    ir::Expr element;  ///< Its sources are numbered in the order in which it reads them.
    TypeId type;
    Few<TypeId> sources;

    friend bool operator==(const Map&, const Map&) = default;
  };
  struct MapHash {
    size_t operator()(const Map& map) const { return hash_mix(map.element->hash, map.type); }
  };

  MapId intern(Map map);
  std::optional<Composition> compose_anew(LabelId op, TypeId result,
                                          std::span<const Operand> operands);
  Few<LabelId> find_single_ops(const Map& map);

  Vocabulary& vocabulary_;
  std::deque<Map> maps_;
  boost::unordered_flat_map<Map, MapId, MapHash> ids_;
  boost::unordered_flat_map<TypeId, MapId> identities_;
  boost::unordered_flat_map<MapId, Few<LabelId>> single_ops_;
  Memo<std::optional<Composition>> compositions_;
};

}  // namespace isoform::rules
