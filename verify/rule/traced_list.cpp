#include "verify/rule/traced_list.h"

#include <algorithm>

namespace isoform::verify {
namespace {

using EntryKind = TracedEntry::Kind;

int loose_before(const Word& space, int64_t position) {
  return static_cast<int>(position - std::count(space.begin(), space.begin() + position, kPinned));
}

void extend(Word& numbering, const Word& other) {
  const auto [own, others] = std::ranges::mismatch(numbering, other);
  require_apart(own == numbering.end() || others == other.end());
  if (other.size() > numbering.size()) numbering = other;
}

int weight_of(const TracedEntry& entry) {
  return entry.kind == EntryKind::Up     ? entry.ahead
         : entry.kind == EntryKind::Down ? -entry.ahead
                                         : 0;
}

/// Whether `a OP b` is the same for every difference from `least` up.
bool is_settled_from(int64_t least, std::string_view op) {
  return least > 0 || (least == 0 && (op == ">=" || op == "<"));
}

}  // namespace

Word loose_in(Word strands) {
  std::erase(strands, kPinned);
  return strands;
}

TracedList TracedList::of_positions(const Word& strands, const ir::Ints& values, const Word& space,
                                    const Word& summed) {
  TracedList list{.up = loose_in(space), .down = loose_in(summed)};
  for (size_t k = 0; k < values.size(); ++k) {
    const int64_t value = values[k];
    list.entries.push_back(
        value >= 0 ? TracedEntry{strands[k], Kind::Up, loose_before(space, value), value}
                   : TracedEntry{strands[k], Kind::Down, loose_before(summed, -1 - value), value});
  }
  return list;
}

TracedList TracedList::length_of(const Word& space) {
  TracedList length = of_positions({kPinned}, {std::ssize(space)}, space);
  length.is_single = true;
  length.below = space;
  return length;
}

Word TracedList::strands() const {
  Word word;
  for (const TracedEntry& entry : entries) word.push_back(entry.strand);
  return word;
}

void TracedList::agree_with(const TracedList& other) {
  extend(up, other.up);
  extend(down, other.down);
}

void TracedList::require_position(size_t k, const Word& space) const {
  const TracedEntry& entry = at(k);
  require_apart(entry.is_number && entry.value >= 0 && entry.value < std::ssize(space) &&
                (entry.kind == Kind::Up || entry.kind == Kind::Fixed) &&
                space[entry.value] == entry.strand);
  const Word before = loose_in({space.begin(), space.begin() + entry.value});
  require_apart(
      std::is_permutation(before.begin(), before.end(), up.begin(), up.begin() + weight_of(entry)));
}

void TracedList::require_same_or_apart(const TracedEntry& a, const TracedEntry& b) const {
  require_stable(a, "==", b);
  require_apart(a.is_number && b.is_number && (a.value != b.value || a.strand == b.strand));
}

void TracedList::require_stable(const TracedEntry& a, std::string_view op,
                                const TracedEntry& b) const {
  require_apart(a.kind != EntryKind::Lost && b.kind != EntryKind::Lost);
  const bool are_strangers = a.strand != b.strand && a.strand != kPinned && b.strand != kPinned;
  if (a.kind == EntryKind::Fixed && b.kind == EntryKind::Fixed)
    return require_apart(!are_strangers);
  require_apart(a.is_number && b.is_number);
  const int extra = weight_of(a) - weight_of(b);
  const bool are_pinned = a.strand == kPinned && b.strand == kPinned;
  if (extra == 0 && (a.kind == b.kind || are_pinned)) return require_apart(!are_strangers);

  // Strands that only one counts pull the two apart, so they must be in that order without them.
  const auto rank = [](EntryKind kind) {
    return kind == EntryKind::Up ? 1 : kind == EntryKind::Down ? -1 : 0;
  };
  const bool rises = a.kind == b.kind ? extra > 0 : rank(a.kind) > rank(b.kind);
  const TracedEntry &high = rises ? a : b, &low = rises ? b : a;
  const TracedEntry& nearer = a.kind == EntryKind::Up ? low : high;
  const auto only_farther =
      (a.kind == EntryKind::Up ? up : down).begin() + (a.kind == b.kind ? nearer.ahead : 0);
  const bool counts_the_other =
      a.kind == b.kind &&
      std::count(only_farther, only_farther + std::abs(extra), nearer.strand) > 0;
  const int64_t least = high.value - low.value - std::abs(extra) + (counts_the_other ? 1 : 0);
  require_apart(is_settled_from(least, rises ? op : op == "<=" ? ">=" : op == ">" ? "<" : "=="));
}

TracedList traced_sum(const TracedList& a, TracedList b, bool subtracts, const Word& strands) {
  if (subtracts) std::swap(b.up, b.down);
  for (TracedEntry& entry : b.entries) {
    if (subtracts && entry.kind == EntryKind::Up) {
      entry.kind = EntryKind::Down;
    } else if (subtracts && entry.kind == EntryKind::Down) {
      entry.kind = EntryKind::Up;
    }
  }
  // What a single number counts comes before what a list does.
  const TracedList &first = a.is_single || !b.is_single ? a : b, &second = &first == &a ? b : a;
  TracedList sum{.up = first.up, .down = first.down};
  if (first.is_single) {
    sum.up.resize(std::max(weight_of(first.at(0)), 0));
    sum.down.resize(std::max(-weight_of(first.at(0)), 0));
    sum.up = ir::join(sum.up, second.up);
    sum.down = ir::join(sum.down, second.down);
  } else {
    sum.agree_with(second);
  }
  for (size_t k = 0; k < strands.size(); ++k) {
    const TracedEntry &x = first.at(k), &y = second.at(k);
    const bool is_x_fixed = x.kind == EntryKind::Fixed, is_y_fixed = y.kind == EntryKind::Fixed;
    TracedEntry entry{strands[k], is_x_fixed ? y.kind : x.kind, x.ahead + y.ahead};
    const bool adds_up = is_x_fixed || is_y_fixed || (first.is_single && x.kind == y.kind);
    if (!adds_up || (entry.kind != EntryKind::Fixed && !(x.is_number && y.is_number)))
      entry.kind = EntryKind::Lost;
    sum.entries.push_back(entry);
  }
  return sum;
}

}  // namespace isoform::verify
