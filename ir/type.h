#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/affine/affine.h"
#include "ir/element_type.h"

namespace isoform::ir {

/// Sizes, axes or amounts.
using Ints = std::vector<int64_t>;

ElementType integer_type(int bits, bool with_sign);

/// From MLIR's spelling: "i1", "ui8", "bf16".
std::optional<ElementType> parse_element_type(std::string_view name);

/// A row-major tensor's element type and sizes.
struct Type {
  ElementType element = ElementType::F32;
  /// Along an open axis, a bound of at least 2. Memory is laid out for it.
  Ints shape;
  Affines open;  ///< The size of each axis, if any is open.

  /// Throws Undecided for a size that takes one of two forms.
  static Type of(ElementType element, const Amounts& extents);

  bool is_open() const { return !open.empty(); }
  Affine extent(int64_t axis) const { return is_open() ? open[axis] : shape[axis]; }
  Affines extents() const { return is_open() ? open : to_affines(shape); }
  /// For work that needs the very sizes. Throws Undecided if one is open.
  const Ints& fixed_shape() const;
  /// At the sizes that work is priced at.
  Type typical() const;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t count() const;
  int64_t bytes() const { return count() * byte_size(element); }
  Type with(ElementType other) const { return {other, shape, open}; }
  uint64_t hash() const;
  /// "f32[2, 3]".
  std::string str() const;

  friend bool operator==(const Type&, const Type&) = default;
};

/// Whether a reshape from one to the other leaves each element where it is in memory.
bool lie_alike(const Type& a, const Type& b);
/// Whether its elements have no gaps between them at any size.
bool has_no_gaps(const Type& type);

/// Refuses a negative size, or a rank or element count past ir/limits.h.
void check_limits(const Type& type);

int64_t product(const Ints& values);
/// Row-major, in elements.
Ints strides(const Ints& shape);
/// begin, begin + 1, ..., end - 1.
Ints range(int64_t begin, int64_t end);
bool is_permutation(const Ints& values);
Ints inverse(const Ints& permutation);
bool contains(const Ints& values, int64_t value);
/// The axes below `rank` that are not in `axes`, ascending.
Ints other_axes(int rank, const Ints& axes);
/// "[2, 3]".
std::string str(const Ints& values);

/// The list of values[at[k]].
template <class T, class Position = int64_t>
std::vector<T> pick(const std::vector<T>& values, const std::vector<Position>& at) {
  std::vector<T> picked;
  picked.reserve(at.size());
  for (const Position k : at) picked.push_back(values.at(k));
  return picked;
}

template <class T>
std::vector<T> join(std::vector<T> front, const std::vector<T>& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

}  // namespace isoform::ir
