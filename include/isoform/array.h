#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "isoform/enums.h"

namespace isoform {

using Shape = std::vector<int64_t>;

struct TensorType {
  ElementType element = ElementType::F32;
  Shape shape;

  int64_t count() const;
  int64_t bytes() const;
  /// "f32[2, 3]".
  std::string str() const;

  friend bool operator==(const TensorType&, const TensorType&) = default;
};

/// The sizes that a dimension may have. Both ends are included.
struct Range {
  int64_t low = 0, high = 0;
};

/// A size that each call settles.
struct Dimension {
  std::string name;
  Range range;
};

/// An argument or a result. A size that each call settles is -1.
struct Parameter {
  std::string name;
  TensorType type;
};

template <class T>
constexpr ElementType element_type_of() {
  using enum ElementType;
  if (std::is_same_v<std::remove_cv_t<T>, std::complex<float>>) return C64;
  if (std::is_same_v<std::remove_cv_t<T>, std::complex<double>>) return C128;
  static_assert((std::is_arithmetic_v<T> && sizeof(T) <= 8) ||
                std::is_same_v<std::remove_cv_t<T>, std::complex<float>> ||
                std::is_same_v<std::remove_cv_t<T>, std::complex<double>>);
  if (std::is_same_v<std::remove_cv_t<T>, bool>) return I1;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? F32 : F64;
  if (std::is_signed_v<T>) {
    return sizeof(T) == 1 ? I8 : sizeof(T) == 2 ? I16 : sizeof(T) == 4 ? I32 : I64;
  }
  return sizeof(T) == 1 ? U8 : sizeof(T) == 2 ? U16 : sizeof(T) == 4 ? U32 : U64;
}

/// A dense row-major array. Copies share the elements.
class Array {
 public:
  /// Filled with zeros.
  explicit Array(TensorType type);
  /// Uses `data` in place. It must outlive the array, or be kept alive by `owner`.
  Array(TensorType type, void* data, std::shared_ptr<const void> owner = {});
  /// A copy of `values`.
  template <class T>
  Array(Shape shape, const std::vector<T>& values)
      : Array(TensorType{element_type_of<T>(), std::move(shape)}) {
    require(element_type_of<T>(), static_cast<int64_t>(values.size()));
    for (size_t k = 0; k < values.size(); ++k) static_cast<T*>(data())[k] = values[k];
  }

  const TensorType& type() const { return type_; }
  void* data() const { return dense().data_.get(); }
  /// What keeps the elements alive.
  std::shared_ptr<const void> owner() const { return dense().data_; }

  /// A result that grows from call to call, as a decoder's cache does, lies among the rows that it
  /// shares with earlier results, until data() asks for a dense copy of its own.
  struct Rows;
  Array(TensorType type, std::shared_ptr<Rows> rows)
      : type_(std::move(type)), rows_(std::move(rows)) {}
  Rows* rows() const { return rows_.get(); }
  /// Where the elements lie now, without that copy.
  struct View {
    const void* data;
    Shape byte_strides;
  };
  View view() const;

  /// The elements; an Error if they are not of type T.
  template <class T>
  std::span<T> values() const {
    require(element_type_of<T>(), type_.count());
    return {static_cast<T*>(data()), static_cast<size_t>(type_.count())};
  }

 private:
  void require(ElementType element, int64_t count) const;
  const Array& dense() const { return rows_ ? gathered() : *this; }
  const Array& gathered() const;

  TensorType type_;
  std::shared_ptr<void> data_;
  std::shared_ptr<Rows> rows_;
};

}  // namespace isoform
