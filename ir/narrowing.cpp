#include "ir/narrowing.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "ir/ops/ops.h"
#include "support/bytes.h"

namespace isoform::ir {
namespace {

/// The finite values of a type: whole multiples of `unit`, with so many digits at most.
class Grid {
 public:
  explicit Grid(ElementType type)
      : is_float_(is_float(type)),
        lowest_(Scalar::lowest(type).to_float()),
        highest_(Scalar::highest(type).to_float()),
        lost_bits_(~uint64_t{0} >> (64 - info(ElementType::F64).digits() + info(type).digits())) {
    if (!is_float_) return;
    const int least = info(type).lowest_exponent();
    normal_ = std::ldexp(1.0, least);
    unit_ = std::ldexp(normal_, 1 - info(type).digits());
    lowest_ = -(highest_ = std::ldexp(1.0, 2 - least) * (1 - unit_ / normal_ / 2));
  }

  bool has(double x) const {
    const auto bits = std::bit_cast<uint64_t>(x);
    if (!(x >= lowest_ && x <= highest_)) return is_float_ && std::isinf(x);
    if (!is_float_) return std::bit_cast<uint64_t>(1.0 * static_cast<int32_t>(x)) == bits;
    return std::abs(x) >= normal_ ? (bits & lost_bits_) == 0 : std::fmod(x, unit_) == 0;
  }

 private:
  bool is_float_;
  double lowest_, highest_, normal_ = 0, unit_ = 1;
  uint64_t lost_bits_;
};

/// So many elements are checked in a vectorized loop, before a misfit ends the search.
constexpr int64_t kRun = 4096;

bool all_fit_seven_bits(const Tensor& levels) {
  uint8_t highest = 0;
  for (int64_t k = 0, count = levels.type().count(); k < count && highest <= 2 * kSevenBits;) {
    for (const int64_t end = std::min(k + kRun, count); k < end; ++k)
      highest = std::max<uint8_t>(highest, std::to_integer<uint8_t>(levels.data()[k]) + kSevenBits);
  }
  return highest <= 2 * kSevenBits;
}

/// The usual case of a large weight.
bool all_fit_bf16(const Tensor& singles) {
  constexpr uint32_t kLostBits = 0xffff, kMagnitude = 0x7fffffff, kInfinity = 0x7f800000;
  uint32_t misfits = 0;
  for (int64_t k = 0, count = singles.type().count(); k < count && misfits == 0;) {
    for (const int64_t end = std::min(k + kRun, count); k < end; ++k) {
      uint32_t bits = 0;
      std::memcpy(&bits, singles.data() + k * sizeof bits, sizeof bits);
      misfits |= (bits & kLostBits) | ((bits & kMagnitude) > kInfinity);
    }
  }
  return misfits == 0;
}

bool all_fit(const Tensor& constant, ElementType narrow) {
  const Grid grid(narrow);
  const bool is_f32 = constant.type().element == ElementType::F32;
  if (is_f32 && narrow == ElementType::BF16) return all_fit_bf16(constant);
  for (int64_t k = 0, count = constant.type().count(); k < count; ++k) {
    float single = 0;
    if (is_f32) std::memcpy(&single, constant.data() + k * sizeof single, sizeof single);
    if (!grid.has(is_f32 ? single : constant.at(k).to_float())) return false;
  }
  return true;
}

template <class Predicate>
ElementType first_narrower(ElementType wide, Predicate suits) {
  const auto found = std::ranges::find_if(
      kNarrowTypes, [&](ElementType narrow) { return is_narrower(narrow, wide) && suits(narrow); });
  return found == kNarrowTypes.end() ? wide : *found;
}

auto read_once(auto& known, const Tensor& constant, const auto& read) {
  const std::tuple key(constant.data(), constant.type().count(), constant.type().element);
  if (!known.contains(key)) {
    known[key] = {constant, read()};
    constant.shared_bytes().page_out();
  }
  return known[key].second;
}

}  // namespace

ElementType Narrowing::of(const Tensor& constant) {
  const Type& type = constant.type();
  // The zero of a pad suits signed and unsigned types alike.
  if (type.rank() == 0 && constant.at(0).bits == 0) return ElementType::I1;
  return read_once(narrowest_, constant, [&] {
    return first_narrower(type.element, std::bind_front(all_fit, constant));
  });
}

bool Narrowing::has_seven_bits(const Tensor& constant) {
  return constant.type().element == ElementType::I8 &&
         read_once(has_seven_bits_, constant, [&] { return all_fit_seven_bits(constant); });
}

ElementType Narrowing::of(const Node& node, std::span<const ElementType> operands) {
  if (node.is(kConstant)) return of(node.value());
  const ElementType own = node.type.element;
  // As when a zero point is taken off.
  const bool adds = node.op->scalar == ScalarOp::Add || node.op->scalar == ScalarOp::Subtract;
  const auto is_byte = [](ElementType type) { return bit_width(type) == 8 && is_integer(type); };
  if (adds && is_integer(own) && is_signed(own) && is_narrower(ElementType::I16, own) &&
      std::ranges::all_of(operands, is_byte)) {
    return ElementType::I16;
  }
  if (!node.is(kConvert) && !node.op->has(kMovesData)) return own;
  return first_narrower(own, [&](ElementType narrow) {
    return std::ranges::all_of(operands, std::bind_front(includes, narrow));
  });
}

std::vector<ElementType> Narrowing::of(const Program& program,
                                       std::span<const ElementType> arguments) {
  std::vector<ElementType> found(arguments.begin(), arguments.end());
  for (auto v = static_cast<Value>(found.size()); v < program.size(); ++v) {
    found.push_back(of(program[v], pick(found, program[v].operands)));
  }
  return found;
}

}  // namespace isoform::ir
