#include "codegen/llvm/arrays.h"
#include "codegen/llvm/control.h"

#include <algorithm>
#include <bit>

namespace isoform::codegen {
namespace {

/// Shuffles within blocks of this size are the cheap ones on every target.
constexpr int kBlockBytes = 16;
/// Up to this stride, loading the gaps too is cheaper than loading lane by lane.
constexpr int64_t kShortStride = 4;

LLVMValueRef address_of(Module& m, const Array& array, LLVMValueRef position, int64_t offset) {
  LLVMValueRef first = element_address(m, array.element, array.address, position);
  return offset == 0 ? first : element_address(m, array.element, first, m.i64(offset));
}

/// Of parts with the same number of lanes. Their number is made up to a power of two.
Lanes concatenate(Module& m, std::vector<Lanes> parts) {
  parts.resize(std::bit_ceil(parts.size()), parts.back());
  for (; parts.size() > 1; parts.resize(parts.size() / 2)) {
    for (size_t k = 0; k < parts.size() / 2; ++k) {
      parts[k] = shuffle(m, parts[2 * k], parts[2 * k + 1], counting(2 * parts[2 * k].count()));
    }
  }
  return parts[0];
}

/// Takes n vectors as the rows of square blocks, side by side, and transposes each block.
std::vector<Lanes> transpose_blocks(Module& m, std::vector<Lanes> rows) {
  const int size = static_cast<int>(rows.size());
  const int width = rows[0].count();
  const auto interleave = [&](Lanes a, Lanes b, int half) {
    std::vector<int> picks(width);
    for (int k = 0; k < width; ++k) {
      picks[k] = k / size * size + half * size / 2 + k % size / 2 + k % 2 * width;
    }
    return shuffle(m, a, b, picks);
  };
  for (int round = 1; round < size; round *= 2) {
    std::vector<Lanes> next;
    for (int k = 0; k < size; ++k) {
      next.push_back(interleave(rows[k / 2], rows[k / 2 + size / 2], k % 2));
    }
    rows = std::move(next);
  }
  return rows;
}

/// How many of the offsets, from the first on, follow each other without a gap.
int run_length(std::span<const int64_t> offsets) {
  int length = 1;
  while (length < std::ssize(offsets) && offsets[length] == offsets[0] + length) ++length;
  return length;
}

/// Calls `visit` with the first offset and the size of each square block in a run. The last block
/// may overlap the one before.
template <class Visit>
void for_each_block(int run, const Array& array, const Walk& walk, Visit visit) {
  const int size = std::min({static_cast<int>(std::bit_floor<unsigned>(run)), walk.width,
                             kBlockBytes / ir::byte_size(array.element)});
  for (int first = 0; first < run; first += size) visit(std::min(first, run - size), size);
}

Lanes insert(Module& m, Lanes vector, int lane, Lanes x) {
  return {LLVMBuildInsertElement(m.builder(), vector.value, x.value, m.i32(lane), ""), x.type};
}

/// Loads all from the lowest element to the highest, and picks the lanes out of that.
void load_span(Module& m, const Array& array, const Walk& walk, std::span<const int64_t> offsets,
               std::span<Lanes> out) {
  const int64_t reach = walk.stride * (walk.active - 1);
  const int64_t lowest = offsets.front() + std::min<int64_t>(reach, 0);
  const int length = static_cast<int>(offsets.back() - offsets.front() + std::abs(reach) + 1);
  const int size = std::min(static_cast<int>(std::bit_floor<unsigned>(length)), walk.width);
  std::vector<Lanes> parts;
  for (int first = 0; first < length; first += size) {
    const int64_t offset = lowest + std::min(first, length - size);
    parts.push_back(load(m, array.element, address_of(m, array, walk.position, offset), size));
  }
  const int whole = length / size * size;
  const Lanes all = concatenate(m, parts);
  for (size_t k = 0; k < offsets.size(); ++k) {
    std::vector<int> picks(walk.width);
    for (int lane = 0; lane < walk.width; ++lane) {
      const auto at =
          static_cast<int>(offsets[k] + walk.stride * std::min(lane, walk.active - 1) - lowest);
      picks[lane] = at < whole ? at : at + whole + size - length;
    }
    out[k] = shuffle(m, all, all, picks);
  }
}

/// Whether these are interleaved bytes, such as pixels, in a loop that computes in 32 bits.
bool are_bytes_for_words(const Module& m, const Array& array, const Walk& walk) {
  return ir::bit_width(array.element) == 8 && walk.stride > 2 && walk.active == walk.width &&
         walk.width * 4 == m.target().vector_bytes && walk.width >= 8;
}

/// Like load_span, but each byte is picked within its block, straight to the word that it will be
/// widened to. That is one shuffle for each vector.
void load_bytes_into_words(Module& m, const Array& array, const Walk& walk,
                           std::span<const int64_t> offsets, std::span<Lanes> out) {
  constexpr int kWords = kBlockBytes / 4;
  const int64_t end = offsets.back() + walk.stride * (walk.width - 1) + 1;
  const auto start = [&](int lane) {
    return std::min(offsets.front() + walk.stride * (lane / kWords * kWords), end - kBlockBytes);
  };
  std::vector<Lanes> blocks;
  for (int lane = 0; lane < walk.width; lane += kWords) {
    blocks.push_back(
        load(m, array.element, address_of(m, array, walk.position, start(lane)), kBlockBytes));
  }
  const Lanes all = concatenate(m, blocks), zeros = constant(m, {array.element, 0}, all.count());
  for (size_t k = 0; k < offsets.size(); ++k) {
    std::vector<int> picks(all.count(), all.count());
    for (int lane = 0; lane < walk.width; ++lane) {
      const int64_t in_block = offsets[k] + walk.stride * lane - start(lane);
      picks[size_t{4} * lane] = lane / kWords * kBlockBytes + static_cast<int>(in_block);
    }
    LLVMValueRef words = LLVMBuildBitCast(m.builder(), shuffle(m, all, zeros, picks).value,
                                          register_type(m, ElementType::U32, walk.width), "");
    out[k] = convert(m, {words, ElementType::U32}, array.element);
  }
}

void load_transposed(Module& m, const Array& array, const Walk& walk, int64_t offset,
                     std::span<Lanes> out) {
  const int size = static_cast<int>(out.size());
  std::vector<Lanes> rows;
  for (int row = 0; row < size; ++row) {
    std::vector<Lanes> blocks;
    for (int lane = row; lane < walk.width; lane += size) {
      LLVMValueRef at = address_of(m, array, walk.position, offset + lane * walk.stride);
      blocks.push_back(lane < walk.active ? load(m, array.element, at, size)
                                          : constant(m, {array.element, 0}, size));
    }
    if (size > 1) {
      rows.push_back(concatenate(m, blocks));
      continue;
    }
    rows.push_back(constant(m, {array.element, 0}, walk.width));
    for (int lane = 0; lane < walk.active; ++lane) rows[0] = insert(m, rows[0], lane, blocks[lane]);
  }
  std::ranges::copy(transpose_blocks(m, rows), out.begin());
}

void store_transposed(Module& m, const Array& array, const Walk& walk, int64_t offset,
                      std::span<const Lanes> values) {
  const int size = static_cast<int>(values.size());
  const std::vector<Lanes> rows = transpose_blocks(m, {values.begin(), values.end()});
  for (int lane = 0; lane < walk.active; ++lane) {
    store(m, slice_lanes(m, rows[lane % size], lane / size * size, size),
          address_of(m, array, walk.position, offset + lane * walk.stride));
  }
}

/// For as many values as the stride is long, which so leave no gaps.
void store_interleaved(Module& m, const Array& array, const Walk& walk, int64_t offset,
                       std::span<const Lanes> values) {
  const int count = static_cast<int>(values.size());
  const Lanes all = concatenate(m, {values.begin(), values.end()});
  std::vector<int> picks;
  for (int k = 0; k < walk.active * count; ++k) {
    const int lane = walk.stride > 0 ? k / count : walk.active - 1 - k / count;
    picks.push_back(k % count * walk.width + lane);
  }
  const int64_t lowest = offset + std::min<int64_t>(walk.stride * (walk.active - 1), 0);
  const bool is_whole = walk.stride == 1 && walk.active == walk.width;
  store(m, is_whole ? all : shuffle(m, all, all, picks),
        address_of(m, array, walk.position, lowest));
}

LLVMValueRef lane_address(Module& m, const Array& array, LLVMValueRef positions, int lane) {
  return address_of(m, array, extract(m, {positions, ElementType::I64}, lane).value, 0);
}

}  // namespace

Lanes slice_lanes(Module& m, Lanes x, int first, int count) {
  if (first == 0 && count == x.count()) return x;
  std::vector<int> picks = counting(count, first);
  for (int& pick : picks) pick = std::min(pick, x.count());
  return shuffle(m, x, constant(m, {x.type, 0}, x.count()), picks);
}

std::vector<Lanes> load_strided(Module& m, const Array& array, const Walk& walk,
                                std::span<const int64_t> offsets) {
  std::vector<Lanes> values(offsets.size());
  const int64_t stride = std::abs(walk.stride);
  for (size_t next = 0; next < offsets.size();) {
    const std::span<const int64_t> rest = offsets.subspan(next);
    const std::span<Lanes> out = std::span(values).subspan(next);
    int taken = run_length(rest);
    const bool fills_block = taken * ir::byte_size(array.element) >= kBlockBytes && stride >= 4;
    if (walk.stride == 1) {
      taken = 1;
      const Lanes loaded =
          load(m, array.element, address_of(m, array, walk.position, rest[0]), walk.active);
      out[0] = slice_lanes(m, loaded, 0, walk.width);
    } else if (stride <= kShortStride && !fills_block) {
      taken = static_cast<int>(std::ranges::lower_bound(rest, rest[0] + stride) - rest.begin());
      const auto load_all = are_bytes_for_words(m, array, walk) ? load_bytes_into_words : load_span;
      load_all(m, array, walk, rest.first(taken), out);
    } else {
      for_each_block(taken, array, walk, [&](int first, int size) {
        load_transposed(m, array, walk, rest[first], out.subspan(first, size));
      });
    }
    next += taken;
  }
  return values;
}

void store_strided(Module& m, const Array& array, const Walk& walk,
                   std::span<const int64_t> offsets, std::span<const Lanes> values) {
  const int64_t stride = std::abs(walk.stride);
  for (size_t next = 0; next < offsets.size();) {
    int taken = run_length(offsets.subspan(next));
    if (stride <= kShortStride && taken >= stride) {
      taken = static_cast<int>(stride);
      store_interleaved(m, array, walk, offsets[next], values.subspan(next, taken));
    } else {
      for_each_block(taken, array, walk, [&](int first, int size) {
        store_transposed(m, array, walk, offsets[next + first], values.subspan(next + first, size));
      });
    }
    next += taken;
  }
}

Lanes load_scattered(Module& m, const Array& array, LLVMValueRef positions, int width, int active) {
  Lanes all = constant(m, {array.element, 0}, width);
  // A load fetches a position sooner than shuffles do. LLVM would undo that, were it not volatile.
  LLVMValueRef spilled = stack_slot(m, LLVMTypeOf(positions), 64);
  LLVMSetVolatile(LLVMBuildStore(m.builder(), positions, spilled), 1);
  for (int lane = 0; lane < active; ++lane) {
    LLVMValueRef position =
        load(m, ElementType::I64, element_address(m, ElementType::I64, spilled, m.i64(lane))).value;
    LLVMSetVolatile(position, 1);
    all =
        insert(m, all, lane,
               load(m, array.element, element_address(m, array.element, array.address, position)));
  }
  return all;
}

void store_scattered(Module& m, const Array& array, LLVMValueRef positions, int active, Lanes x) {
  for (int lane = 0; lane < active; ++lane) {
    store(m, extract(m, x, lane), lane_address(m, array, positions, lane));
  }
}

}  // namespace isoform::codegen
