// rng_bit_generator, with counters and outputs laid out as XLA lays them out.

#include <algorithm>

#include "formats/mlir/dialects/dialects.h"
#include "formats/random_bits.h"

namespace isoform::formats::mlir {
namespace {

constexpr ElementType kDoubleWord = ElementType::U64;

class Generator {
 public:
  Generator(ir::Builder& b, Value state, ir::Type output)
      : b_(b),
        state_(state),
        output_(std::move(output)),
        is_wide_(ir::bit_width(output_.element) == 64) {}

  Values with_philox() {
    const int64_t per_block = is_wide_ ? 2 : 4;
    const Ints blocks{(output_.count() + per_block - 1) / per_block};
    // A state of two words uses its key as the counter's upper half.
    const int64_t upper = b_.shape(state_)[0] == 3 ? 2 : 0;
    const auto advance = [&](Term steps) {
      const Term low = word(1, steps.shape()) + steps;
      return std::pair(low, word(upper, steps.shape()) + (low < steps).to(kDoubleWord));
    };
    const auto [low, high] = advance({b_, b_.iota({kDoubleWord, blocks}, 0)});
    Terms parts = philox(word(0, blocks), low, high);
    if (is_wide_) parts = {double_word(parts[0], parts[1]), double_word(parts[2], parts[3])};
    const Value bits = b_.slice_axis(interleave(parts, 0), 0, 0, output_.count());

    const auto [next_low, next_high] = advance(word(0, {1}).like_integer(blocks[0]));
    Values next{word(0, {1}).value(), next_low.value(), next_high.value()};
    next.resize(b_.shape(state_)[0]);
    return results(next, bits);
  }

  Values with_threefry() {
    Ints blocks = output_.shape.empty() ? Ints{1} : output_.shape;
    // Each block gives two words, which go side by side along an even axis, or else the longest.
    auto split = std::ranges::find_if(blocks, [](int64_t size) { return size % 2 == 0; });
    if (split == blocks.end()) split = std::ranges::max_element(blocks);
    const int64_t axis = split - blocks.begin(), size = *split;
    if (!is_wide_) *split = (size + 1) / 2;

    const Term steps(b_, b_.reshape(b_.iota({kDoubleWord, {ir::product(blocks)}}, 0), blocks));
    const Terms parts = threefry(word(0, blocks), word(1, blocks) + steps);
    const Value bits = is_wide_ ? double_word(parts[0], parts[1]).value()
                                : b_.slice_axis(interleave(parts, axis), axis, 0, size);
    const Term next = word(1, {1}) + static_cast<double>(ir::product(blocks));
    return results({word(0, {1}).value(), next.value()}, bits);
  }

 private:
  Term word(int64_t position, const Ints& shape) {
    const Value one = b_.reshape(b_.slice_axis(state_, 0, position, position + 1), {});
    return {b_, b_.broadcast(one, shape, {})};
  }

  Value interleave(const Terms& parts, int64_t axis) {
    Ints shape = parts[0].shape(), with_unit = shape;
    with_unit.insert(with_unit.begin() + axis + 1, 1);
    Values columns;
    for (const Term& part : parts) columns.push_back(b_.reshape(part.value(), with_unit));
    shape[axis] *= std::ssize(parts);
    return b_.reshape(b_.concatenate(columns, axis + 1), shape);
  }

  Values results(const Values& state, Value bits) {
    return {b_.concatenate(state, 0), b_.convert(b_.reshape(bits, output_.shape), output_.element)};
  }

  ir::Builder& b_;
  Value state_;
  ir::Type output_;
  bool is_wide_;
};

Results read_rng_bit_generator(Site& s) {
  const auto [state] = s.operands<1>();
  const ir::Type output = s.result_type();
  const bool is_threefry =
      s.choice(s.attr({"algorithm", "rng_algorithm"}), {"THREE_FRY", "PHILOX", "DEFAULT"}) == 0;
  const ir::Type& given = s.b.type(state);
  if (given != ir::Type{kDoubleWord, {2}} && (is_threefry || given != ir::Type{kDoubleWord, {3}})) {
    fail("the state must be two ui64, or three for PHILOX, not {}", given.str());
  }
  if (!ir::is_integer(output.element) || (is_threefry && ir::bit_width(output.element) < 32)) {
    fail("random bits of type {} are not supported with this algorithm", ir::name(output.element));
  }
  Generator generator(s.b, state, output);
  return is_threefry ? generator.with_threefry() : generator.with_philox();
}

}  // namespace

void add_stablehlo_random_readers(OpReaders& readers) {
  readers.push_back({"stablehlo.rng_bit_generator", read_rng_bit_generator});
}

}  // namespace isoform::formats::mlir
