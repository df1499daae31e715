#include "ir/tensor.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "support/bytes.h"
#include "support/error.h"
#include "support/hash.h"

namespace isoform::ir {
namespace {

constexpr size_t kTensorAlignment = 64;
constexpr int64_t kHashedElements = 64, kLargeBytes = 1 << 18;

}  // namespace

Tensor::Tensor(Type type) : type_(std::move(type)) {
  check_limits(type_);
  size_t room = type_.bytes() + kTensorAlignment;
  void* start = std::calloc(room, 1);
  if (!start) fail("out of memory: {} needs {} bytes", type_.str(), type_.bytes());
  const std::shared_ptr<void> block(start, std::free);
  std::align(kTensorAlignment, type_.bytes(), start, room);
  data_ = {block, static_cast<std::byte*>(start)};
}

Tensor::Tensor(Type type, const void* data, std::shared_ptr<const void> owner)
    : type_(std::move(type)),
      data_(std::move(owner), static_cast<std::byte*>(const_cast<void*>(data))) {}

Tensor::Tensor(Type type, const Bytes& bytes)
    : Tensor(std::move(type), bytes.view().data(), bytes.owner()) {
  if (type_.element != ElementType::I1) return;
  *this = Tensor(type_);
  std::ranges::transform(bytes.view().substr(0, type_.count()), data(),
                         [](char byte) { return std::byte{byte != 0}; });
}

Bytes Tensor::shared_bytes() const {
  return {{reinterpret_cast<const char*>(data()), bytes().size()}, data_};
}

Tensor::Tensor(Scalar value) : Tensor(Type{value.type, {}}) { set(0, value); }

Tensor Tensor::of_ints(ElementType element, const Ints& values) {
  Tensor result(Type{element, {static_cast<int64_t>(values.size())}});
  for (size_t k = 0; k < values.size(); ++k) result.set(k, Scalar::of_int(element, values[k]));
  return result;
}

Scalar Tensor::at(int64_t flat_index) const {
  Scalar value{type_.element, 0};
  const int size = byte_size(type_.element);
  std::memcpy(&value.bits, data() + flat_index * size, size);
  return value;
}

void Tensor::set(int64_t flat_index, Scalar value) {
  const int size = byte_size(type_.element);
  std::memcpy(data() + flat_index * size, &value.bits, size);
}

Ints Tensor::to_ints() const {
  Ints values(type_.count());
  for (size_t k = 0; k < values.size(); ++k) values[k] = at(k).to_int();
  return values;
}

Tensor Tensor::copy() const {
  Tensor result(type_);
  std::ranges::copy(bytes(), result.data());
  return result;
}

Tensor Tensor::reshaped(Ints shape) const {
  expect(product(shape) == type_.count(), "a reshape keeps the element count");
  Tensor result = *this;
  result.type_.shape = std::move(shape);
  return result;
}

bool Tensor::is_splat() const {
  const int size = byte_size(type_.element);
  return type_.count() > 0 && std::memcmp(data(), data() + size, type_.bytes() - size) == 0;
}

uint64_t Tensor::hash() const {
  uint64_t hash = type_.hash();
  const int64_t count = type_.count();
  // Each place that is read brings its neighbours in from a mapped file, so a large one has few.
  const int64_t run = type_.bytes() < kLargeBytes ? 1 : kHashedElements / 2;
  const int64_t step = (run == 1 ? count / kHashedElements : (count - run) / 2 - 1) | 1;
  for (int64_t first = 0; first + run <= count; first += step) {
    for (int64_t k = first; k < first + run; ++k) hash = hash_mix(hash, at(k).bits);
  }
  return hash;
}

bool operator==(const Tensor& a, const Tensor& b) {
  return a.type_ == b.type_ && (a.data() == b.data() || a.type_.count() == 0 ||
                                std::memcmp(a.data(), b.data(), a.type_.bytes()) == 0);
}

}  // namespace isoform::ir
