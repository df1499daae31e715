#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "ir/scalar/scalar.h"
#include "ir/type.h"

namespace isoform {
class Bytes;
}

namespace isoform::ir {

/// A dense row-major array. Copies share the bytes: fill a tensor before handing it on.
class Tensor {
 public:
  Tensor() = default;
  /// Zeroed, and aligned to a cache line. Too large a tensor is an Error.
  explicit Tensor(Type type);
  /// Uses `data` in place, for as long as `owner` keeps it alive. It need not be aligned.
  Tensor(Type type, const void* data, std::shared_ptr<const void> owner);
  /// Likewise. An i1 that is neither 0 nor 1 is true, which takes a copy.
  Tensor(Type type, const Bytes& bytes);
  explicit Tensor(Scalar value);
  static Tensor of_ints(ElementType element, const Ints& values);

  const Type& type() const { return type_; }
  const std::byte* data() const { return data_.get(); }
  std::byte* data() { return data_.get(); }
  std::span<const std::byte> bytes() const { return {data(), static_cast<size_t>(type_.bytes())}; }
  Bytes shared_bytes() const;

  Scalar at(int64_t flat_index) const;
  void set(int64_t flat_index, Scalar value);
  Ints to_ints() const;
  /// With bytes of its own.
  Tensor copy() const;
  /// The same bytes with another shape.
  Tensor reshaped(Ints shape) const;
  /// Has elements, all with the same bits.
  bool is_splat() const;
  /// Of the type and a sample of the bytes, so that it is quick on large weights.
  uint64_t hash() const;

  friend bool operator==(const Tensor& a, const Tensor& b);

 private:
  Type type_;
  std::shared_ptr<std::byte> data_;
};

}  // namespace isoform::ir
