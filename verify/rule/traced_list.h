#pragma once

// A rule's integers and lists, with what becomes of each entry when a strand is taken out.

#include <optional>
#include <string_view>
#include <vector>

#include "ir/type.h"

namespace isoform::verify {

/// Strands, by number. Every pinned one is kPinned, since none of those is ever taken out.
using Word = std::vector<int>;
inline constexpr int kPinned = -1;

/// Thrown where taking out a strand could change more than the numbering.
struct Entangled {};

inline void require_apart(bool holds) {
  if (!holds) throw Entangled{};
}

Word loose_in(Word strands);

struct TracedEntry {
  enum class Kind : uint8_t {
    Fixed,  ///< A size, an amount or a constant. It stays as it is.
    Up,     ///< A position or a length: it falls by one with each strand that it counts.
    Down,   ///< The negative of one, as a summed label is.
    Lost,   ///< Anything else. It may only be thrown away.
  };

  int strand = kPinned;  ///< The entry goes when this does.
  Kind kind = Kind::Fixed;
  int ahead = 0;      ///< It counts so many strands, from the start of its list's numbering.
  int64_t value = 0;  ///< If it is a number.
  bool is_number = true;
};

/// A single integer or truth is a list of one pinned entry.
struct TracedList {
  using Kind = TracedEntry::Kind;

  std::vector<TracedEntry> entries;
  Word up, down;  ///< The loose strands in the order in which its entries count them.
  bool is_single = false;
  /// Of a length or a position: the strand at each place below it.
  std::optional<Word> below;

  /// Entry k belongs to `strands[k]`, and is `values[k]`: a position in `space`, or, if negative,
  /// counted from -1 in `summed`.
  static TracedList of_positions(const Word& strands, const ir::Ints& values, const Word& space,
                                 const Word& summed = {});
  static TracedList length_of(const Word& space);

  Word strands() const;
  const TracedEntry& at(size_t k) const { return entries.at(is_single ? 0 : k); }
  /// Takes on the numberings of a list whose entries it is to hold too, or to be compared with.
  void agree_with(const TracedList& other);
  /// Requires that entry k is the position of its own strand in `space`.
  void require_position(size_t k, const Word& space) const;
  /// Requires that `a OP b` keeps its answer, for entries in this list's numberings.
  void require_stable(const TracedEntry& a, std::string_view op, const TracedEntry& b) const;
  /// Likewise, that equal entries go together and others never become equal.
  void require_same_or_apart(const TracedEntry& a, const TracedEntry& b) const;
};

/// a + b or a - b, for lists with these strands. Their values are left to the caller.
TracedList traced_sum(const TracedList& a, TracedList b, bool subtracts, const Word& strands);

}  // namespace isoform::verify
