#include "ir/type.h"

#include <algorithm>
#include <numeric>

#include "ir/affine/open.h"
#include "ir/limits.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/text.h"

namespace isoform::ir {

ElementType integer_type(int bits, bool with_sign) {
  for (const ElementType t : kElementTypes) {
    if (is_integer(t) && bit_width(t) == bits && is_signed(t) == with_sign) return t;
  }
  fail("there is no integer type of {} bits", bits);
}

std::optional<ElementType> parse_element_type(std::string_view text) {
  for (const ElementType t : kElementTypes) {
    if (name(t) == text) return t;
  }
  return std::nullopt;
}

Type Type::of(ElementType element, const Amounts& extents) {
  if (!ir::is_open(extents)) return {element, to_ints(extents)};
  Type type{element};
  for (const Affine& given : extents) type.open.push_back(settled(given));
  type.shape = bounds_on(type.open);
  if (!ir::is_open(type.open)) type.open.clear();
  return type;
}

Type Type::typical() const { return is_open() ? Type{element, typical_sizes(open)} : *this; }

const Ints& Type::fixed_shape() const {
  to_ints(open);
  return shape;
}

int64_t Type::count() const { return product(shape); }

uint64_t Type::hash() const {
  uint64_t seed = static_cast<uint64_t>(element) + 1;
  for (const Affine& extent : open) seed = hash_mix(seed, extent.hash());
  return std::accumulate(shape.begin(), shape.end(), seed, hash_mix);
}

std::string Type::str() const { return std::string(name(element)) + ir::str(extents()); }

namespace {

/// The size and the bound of each run of axes that starts at an open one, and of those before.
std::vector<std::pair<Affine, int64_t>> runs_of(const Type& type) {
  std::vector<std::pair<Affine, int64_t>> runs{{1, 1}};
  for (int axis = 0; axis < type.rank(); ++axis) {
    if (type.extent(axis).is_open()) runs.emplace_back(1, 1);
    runs.back() = {runs.back().first * type.extent(axis), runs.back().second * type.shape[axis]};
  }
  return runs;
}

}  // namespace

bool lie_alike(const Type& a, const Type& b) { return runs_of(a) == runs_of(b); }

bool has_no_gaps(const Type& type) {
  const auto runs = runs_of(type);
  return runs.size() == 1 || (runs.size() == 2 && runs[0].second == 1);
}

void check_limits(const Type& type) {
  if (type.rank() > kMaxRank) fail("rank {} is past the limit of {}", type.rank(), kMaxRank);
  // Empty axes do not excuse the others: their strides must not overflow either.
  int64_t count = 1;
  for (const int64_t size : type.shape) {
    if (size < 0) fail("{} has a negative size", type.str());
    if (size > kMaxElements / count) {
      type.fixed_shape();  // The sizes of a call may be within the limit, where the bounds are not.
      fail("{} is past the limit of {} elements", type.str(), kMaxElements);
    }
    count *= std::max<int64_t>(size, 1);
  }
}

int64_t product(const Ints& values) {
  int64_t result = 1;
  for (const int64_t value : values) {
    if (__builtin_mul_overflow(result, value, &result)) {
      fail("the product of {} is too large", str(values));
    }
  }
  return result;
}

Ints strides(const Ints& shape) {
  Ints result(shape.size(), 1);
  for (size_t k = shape.size(); k > 1; --k) result[k - 2] = result[k - 1] * shape[k - 1];
  return result;
}

Ints range(int64_t begin, int64_t end) {
  Ints result(std::max<int64_t>(end - begin, 0));
  std::iota(result.begin(), result.end(), begin);
  return result;
}

bool is_permutation(const Ints& values) {
  return std::ranges::is_permutation(values, range(0, values.size()));
}

Ints inverse(const Ints& permutation) {
  if (!is_permutation(permutation)) fail("{} is not a permutation", str(permutation));
  Ints result(permutation.size());
  for (size_t k = 0; k < permutation.size(); ++k) result[permutation[k]] = k;
  return result;
}

bool contains(const Ints& values, int64_t value) {
  return std::ranges::find(values, value) != values.end();
}

Ints other_axes(int rank, const Ints& axes) {
  Ints result = range(0, rank);
  std::erase_if(result, [&](int64_t axis) { return contains(axes, axis); });
  return result;
}

std::string str(const Ints& values) {
  return "[" + joined(values, ", ", [](int64_t value) { return std::to_string(value); }) + "]";
}

}  // namespace isoform::ir
