#pragma once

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

/// An argument or a result.
struct Parameter {
  std::string name;
  TensorType type;
};

template <class T>
constexpr ElementType element_type_of() {
  using enum ElementType;
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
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
  void* data() const { return data_.get(); }
  /// What keeps the elements alive.
  std::shared_ptr<const void> owner() const { return data_; }

  /// The elements; an Error if they are not of type T.
  template <class T>
  std::span<T> values() const {
    require(element_type_of<T>(), type_.count());
    return {static_cast<T*>(data()), static_cast<size_t>(type_.count())};
  }

 private:
  void require(ElementType element, int64_t count) const;

  TensorType type_;
  std::shared_ptr<void> data_;
};

}  // namespace isoform
