#include "codegen/llvm/contraction.h"

#include <algorithm>
#include <bit>

#include "codegen/llvm/control.h"
#include "codegen/llvm/dots.h"
#include "codegen/llvm/totals.h"
#include "codegen/llvm/zero_blocks.h"
#include "codegen/plan/contraction.h"

namespace isoform::codegen {
namespace {

using ir::Affine;
using ir::ScalarOp;

constexpr int kCheckedPanels = 8;

/// Emits the loops of one Contraction as its plan has them, and chooses the instructions of a tile.
/// While it does, the nest's row dimension is bound to the first row of the tile.
class TileEmitter {
 public:
  TileEmitter(Emitter& emitter, const Kernel& kernel, const Nest& nest)
      : e_(emitter),
        m_(emitter.module()),
        nest_(nest),
        c_(*nest.contraction),
        walk_(c_.walk),
        tile_(c_.tiling.tile),
        type_(c_.sum->type),
        first_loop_(static_cast<int>(kernel.grid.size())) {}

  void emit(LLVMValueRef share) {
    const auto room_for = [&](int64_t each) {
      return stack_slot(m_, LLVMArrayType2(register_type(m_, type_), walk_.slots * each),
                        kCacheLine);
    };
    waiting_ = room_for(int64_t{tile_.rows} * tile_.vectors() * tile_.width);
    if (c_.blocks) total_memory_ = room_for(int64_t{tile_.rows} * row_sums() * lanes());
    if (c_.skips_zeros) {
      checked_ = stack_slot(m_, LLVMArrayType2(m_.int_type(), kCheckedPanels));
      store(m_, constant(m_, {ElementType::I64, 0}, kCheckedPanels), checked_);
    }
    LLVMValueRef items = m_.i64(1);
    for (int k = 0; k < 3; ++k) {
      counts_[k] = m_.i64(1);
      for (const Affine& limit : c_.counters[k].limits)
        counts_[k] = m_.multiply(counts_[k], limits_[k].emplace_back(e_.index(limit)));
      items =
          m_.multiply(items, live_items_.emplace_back(m_.blocks(counts_[k], walk_.item_steps[k])));
    }
    row_numbers_ = stack_slot(m_, LLVMArrayType2(m_.int_type(), tile_.rows));
    const auto [begin, end] =
        e_.rounds_of(nest_.division, first_loop_ == 0 ? share : m_.i64(0), items);
    emit_walk(TileWalk::kItem, begin, end);
  }

 private:
  /// For each factor, where each row and vector (or column, for Inner) of the tile starts.
  using Addresses = std::array<std::vector<LLVMValueRef>, 2>;
  /// How far each factor has moved along the summed loops, in elements.
  using Offsets = std::array<LLVMValueRef, 2>;

  /// A stretch of the parted loop, at one point of those around it.
  struct Part {
    Offsets offsets;
    LLVMValueRef begin, end;
    LLVMValueRef is_first, is_last;
    LLVMValueRef number;
  };

  int dim(Contraction::Loop loop) const { return first_loop_ + loop; }
  bool is_inner() const { return c_.tiling.form == Tiling::Form::Inner; }
  bool is_whole() const { return walk_.parts() == 1; }
  /// The accumulators in a row of the tile.
  int row_sums() const { return is_inner() ? tile_.columns : tile_.vectors(); }
  int lanes() const { return tile_.lanes; }
  int column_of(int sum) const {
    return is_inner() ? sum % row_sums() : tile_.vector_start(sum % row_sums());
  }

  bool has_open_rows() const { return c_.counters[Contraction::kRow].is_open(); }

  /// The number in the whole box of the point that has this one among the live points.
  LLVMValueRef in_whole_box(LLVMValueRef live, const Registers& limits, const ir::Ints& bounds) {
    size_t digits = limits.size();  // Only those up to the last open one need to be told apart.
    int64_t inner = 1;
    while (digits > 1 && limits[digits - 1] == m_.i64(bounds[digits - 1]))
      inner *= bounds[--digits];
    if (digits <= 1) return live;
    Registers sizes(limits.begin(), limits.begin() + digits);
    sizes.back() = m_.scale(sizes.back(), inner);
    const ir::Ints strides = ir::strides(bounds);
    const Registers index = digits_of(m_, live, sizes);
    LLVMValueRef number = index.back();
    for (size_t k = 0; k + 1 < digits; ++k) number = m_.add(number, m_.scale(index[k], strides[k]));
    return number;
  }

  LLVMValueRef counted(int loop, LLVMValueRef live) {
    return in_whole_box(live, limits_[loop], c_.counters[loop].bounds);
  }

  LLVMValueRef item_number(LLVMValueRef live) {
    ir::Ints bounds;
    for (int k = 0; k < 3; ++k) bounds.push_back(blocks_of(nest_.shape[k], walk_.item_steps[k]));
    return in_whole_box(live, live_items_, bounds);
  }

  /// A live item may still hold tiles that are not.
  LLVMValueRef is_live_tile() {
    LLVMValueRef is_live = constant(m_, {ElementType::I1, 1}).value;
    for (int k = 0; k < 3; ++k) {
      if (!c_.counters[k].is_open() ||
          walk_.item_steps[k] == (k == Contraction::kRow ? tile_.rows : 1))
        continue;
      is_live =
          LLVMBuildAnd(m_.builder(), is_live, m_.less(e_.index(walk_.origin[k]), counts_[k]), "");
    }
    return is_live;
  }

  /// The value of the nest's row dimension at a row of the tile.
  LLVMValueRef row_number(LLVMValueRef row) {
    if (!has_open_rows()) return m_.add(first_row_, row);
    if (LLVMIsAConstantInt(row) != nullptr) return rows_[LLVMConstIntGetZExtValue(row)];
    return load(m_, ElementType::I64, element_address(m_, ElementType::I64, row_numbers_, row))
        .value;
  }

  LLVMValueRef summed_end(size_t level) {
    const Contraction::SummedLoop& loop = c_.summed[level];
    return e_.index(loop.limit.value_or(loop.size));
  }

  void emit_walk(int loop, LLVMValueRef begin, LLVMValueRef end) {
    emit_loop(m_, begin, end, 1, [&](LLVMValueRef index) {
      const Emitter::Scope scope(e_);
      e_.bind(first_loop_ + loop, loop == TileWalk::kItem ? item_number(index) : index);
      if (loop == TileWalk::kPanel) return emit_when(m_, is_live_tile(), [&] { enter_tile(); });
      emit_walk(loop + 1, m_.i64(0), e_.index(walk_.extents[loop + 1]));
    });
  }

  /// Goes from the walk's dimensions to the nest's. Gives the numbers among the live points.
  Registers bind_origin(const std::array<Affine, 3>& places) {
    Registers origin;
    for (const Affine& place : places) origin.push_back(e_.index(place));
    for (int k = 0; k < std::ssize(origin); ++k) e_.bind(first_loop_ + k, counted(k, origin[k]));
    return origin;
  }

  LLVMValueRef start_of(const TileWalk::Stream& stream) {
    LLVMValueRef first = e_.index(stream.first);
    const Emitter::Scope scope(e_);
    bind_origin(stream.origin);
    e_.bind(dim(Contraction::kColumn), m_.i64(0));
    const auto& [source, position] = c_.factors[stream.factor];
    const Array& array = e_.array(source);
    return element_address(m_, ElementType::U8,
                           element_address(m_, array.element, array.address, e_.index(position)),
                           first);
  }

  void enter_tile() {
    LLVMValueRef number = e_.index(Affine::dim(first_loop_ + TileWalk::kPart));
    const auto is = [&](int64_t value) {
      return LLVMBuildICmp(m_.builder(), LLVMIntEQ, number, m_.i64(value), "");
    };
    const int parted = c_.blocking.parted_loop;
    const Part part{{e_.index(walk_.offsets[0]), e_.index(walk_.offsets[1])},
                    e_.index(walk_.begin),
                    c_.summed[parted].limit ? m_.at_most(e_.index(walk_.end), summed_end(parted))
                                            : e_.index(walk_.end),
                    is(0),
                    is(walk_.parts() - 1),
                    number};
    LLVMValueRef slot = e_.index(walk_.slot);
    prefetches_.clear();
    for (const TileWalk::Stream& stream : walk_.streams) prefetches_.push_back(start_of(stream));
    const Registers origin = bind_origin(walk_.origin);
    first_row_ = origin[Contraction::kRow];
    rows_.clear();
    for (int row = 0; row < tile_.rows && has_open_rows(); ++row) {
      LLVMValueRef live = m_.at_most(m_.add(first_row_, m_.i64(row)),
                                     m_.add(counts_[Contraction::kRow], m_.i64(-1)));
      rows_.push_back(counted(Contraction::kRow, live));
      store(m_, {rows_.back(), ElementType::I64},
            element_address(m_, ElementType::I64, row_numbers_, m_.i64(row)));
    }
    emit_tile(part, slot);
  }

  Offsets moved(const Offsets& offsets, size_t level, LLVMValueRef k) {
    const auto& [a, b] = c_.summed[level].strides;
    return {m_.add(offsets[0], m_.scale(k, a)), m_.add(offsets[1], m_.scale(k, b))};
  }

  void prefetch_for_stores() {
    for (const Contraction::Access& access : c_.prefetched) {
      const int line = kCacheLine / ir::byte_size(e_.array(access.source).element);
      for (int row = 0; row < tile_.rows; ++row) {
        for (int column = 0; column < tile_.columns; column += line) {
          m_.prefetch(address(access, row, column));
        }
      }
    }
  }

  /// Whether the stores use any of the tile's sums.
  LLVMValueRef is_needed() {
    if (!c_.is_needed) return constant(m_, {ElementType::I1, 1}).value;
    Lanes any = constant(m_, {ElementType::I1, 0});
    for (int row = 0; row < tile_.rows; ++row) {
      for_vectors(m_.i64(row), tile_.width,
                  [&](int) { any = apply(m_, ScalarOp::Or, {any, e_.value(c_.is_needed)}); });
    }
    return reduce_lanes(m_, ScalarOp::Or, any).value;
  }

  LLVMValueRef adds_something(const Part& part, const Addresses& addresses) {
    std::array<FactorBlock, 2> blocks;
    for (const int k : {0, 1}) {
      blocks[k] = {e_.array(c_.factors[k].source).element, {}, c_.summed[0].strides[k], lanes()};
    }
    for (int row = 0; row < tile_.rows; ++row)
      blocks[0].starts.push_back(addresses[0][row * row_sums()]);
    blocks[1].starts.assign(addresses[1].begin(), addresses[1].begin() + row_sums());
    LLVMValueRef place = LLVMBuildURem(
        m_.builder(), e_.index(Affine::dim(dim(Contraction::kPanel))), m_.i64(kCheckedPanels), "");
    LLVMValueRef checked = element_address(m_, ElementType::I64, checked_, place);
    const auto look = [&] {
      return Registers{LLVMBuildNot(
          m_.builder(), adds_nothing(m_, blocks[0], blocks[1], part.begin, part.end, checked), "")};
    };
    if (!c_.summed[0].limit) return look()[0];
    // The test takes whole vectors, which the last part of an open sum may not have.
    LLVMValueRef is_short = m_.less(m_.subtract(part.end, part.begin), m_.i64(lanes()));
    return emit_if(m_, is_short, [&] { return Registers{m_.less(part.begin, part.end)}; }, look)[0];
  }

  LLVMValueRef address(const Contraction::Access& access, int row, int column) {
    const Array& array = e_.array(access.source);
    const Emitter::Scope scope(e_);
    if (has_open_rows()) e_.bind(dim(Contraction::kColumn) + row, rows_[row]);
    return element_address(m_, array.element, array.address,
                           e_.index(in_tile(access.position, row, column)));
  }

  /// Open rows need not follow each other, so each stands as a further dimension.
  Affine in_tile(const Affine& position, int row, int column) const {
    ir::Affines dims = ir::dims(dim(Contraction::kColumn));
    dims.back() =
        has_open_rows() ? Affine::dim(dim(Contraction::kColumn) + row) : dims.back() + row;
    dims.emplace_back(column);
    return position.substitute(dims);
  }

  /// Equal positions get one address, and those at fixed distances are formed from one.
  std::vector<LLVMValueRef> tile_addresses(int factor) {
    const Array& array = e_.array(c_.factors[factor].source);
    std::vector<Affine> positions;
    std::vector<LLVMValueRef> addresses;
    for (int k = 0; k < tile_.rows * row_sums(); ++k) {
      const Affine here = in_tile(c_.factors[factor].position, k / row_sums(), column_of(k));
      const auto same = std::ranges::find(positions, here);
      const auto near = std::ranges::find_if(
          positions, [&](const Affine& other) { return (here - other).is_constant(); });
      if (same != positions.end()) {
        addresses.push_back(addresses[same - positions.begin()]);
      } else if (near != positions.end()) {
        addresses.push_back(element_address(m_, array.element, addresses[near - positions.begin()],
                                            m_.i64((here - *near).constant())));
      } else {
        addresses.push_back(address(c_.factors[factor], k / row_sums(), column_of(k)));
      }
      positions.push_back(here);
    }
    return addresses;
  }

  LLVMValueRef waiting_address(LLVMValueRef slot, LLVMValueRef row, int vector) {
    LLVMValueRef vectors = m_.scale(m_.add(m_.scale(slot, tile_.rows), row), tile_.vectors());
    return element_address(m_, type_, waiting_,
                           m_.scale(m_.add(vectors, m_.i64(vector)), tile_.width));
  }

  void place_totals(LLVMValueRef slot) {
    totals_.emplace(m_, *c_.blocks);
    const int count = tile_.rows * row_sums();
    LLVMValueRef first = element_address(m_, type_, total_memory_, m_.scale(slot, count * lanes()));
    for (int k = 0; k < count; ++k) {
      totals_->add(k, type_, lanes(), element_address(m_, type_, first, m_.i64(k * lanes())));
    }
  }

  /// The sums after a part: whole after the last, and begun anew where a block of parts ends.
  Registers after_part(const Part& part, const Registers& sums) {
    if (is_whole()) return totals_->finish(sums);
    const int64_t rounds = c_.blocks->rounds;
    LLVMValueRef place = LLVMBuildURem(m_.builder(), part.number, m_.i64(rounds), "");
    const auto goes_on = [&] {
      return emit_if(
          m_, m_.less(place, m_.i64(rounds - 1)), [&] { return sums; },
          [&] { return totals_->take(sums); });
    };
    return emit_if(m_, part.is_last, [&] { return totals_->finish(sums); }, goes_on);
  }

  LLVMValueRef rows_left() { return m_.subtract(counts_[Contraction::kRow], first_row_); }

  Registers sum_part(const Part& part, const Addresses& addresses, const Registers& sums) {
    const auto of_rows = [&](int rows) {
      summed_rows_ = rows;
      return sum_loop(c_.blocking.parted_loop, part.begin, part.end, addresses, part.offsets, sums);
    };
    if (c_.short_rows == 0) return of_rows(tile_.rows);
    return emit_if(
        m_, m_.less(m_.i64(c_.short_rows), rows_left()), [&] { return of_rows(tile_.rows); },
        [&] { return of_rows(c_.short_rows); });
  }

  /// Adds one part to the sums, and stores the results after the last.
  void emit_tile(const Part& part, LLVMValueRef slot) {
    const Addresses addresses{tile_addresses(0), tile_addresses(1)};
    const auto each_vector = [&](const auto& visit) {
      for (int k = 0; k < tile_.rows * tile_.vectors(); ++k) {
        visit(k, waiting_address(slot, m_.i64(k / tile_.vectors()), k % tile_.vectors()));
      }
    };

    Registers sums(addresses[0].size(), constant(m_, {type_, 0}, lanes()).value);
    if (c_.blocks) place_totals(slot);
    const auto begun = [&] {
      if (totals_) totals_->clear();
      return sums;
    };
    const auto resumed = [&] {
      Registers waited;
      each_vector(
          [&](int, LLVMValueRef at) { waited.push_back(load(m_, type_, at, tile_.width).value); });
      return waited;
    };
    sums = is_whole() ? begun() : emit_if(m_, part.is_first, begun, resumed);
    prefetch_for_stores();
    sums = ir::join(sums, prefetches_);
    sums = emit_if(
        m_, c_.skips_zeros ? adds_something(part, addresses) : is_needed(),
        [&] { return sum_part(part, addresses, sums); }, [&] { return sums; });
    if (totals_) sums = after_part(part, sums);
    if (is_inner()) sums = add_up_lanes(sums);

    if (c_.unrolls_stores) {
      for (int row = 0; row < tile_.rows; ++row) {
        store_row(m_.i64(row), tile_.width,
                  [&](int k) { return Lanes{sums[row * tile_.vectors() + k], type_}; });
      }
      return;
    }
    each_vector([&](int k, LLVMValueRef at) { store(m_, {sums[k], type_}, at); });
    LLVMValueRef rows = has_open_rows() ? m_.at_most(rows_left(), tile_.rows) : m_.i64(tile_.rows);
    LLVMValueRef finished_rows = m_.select(part.is_last, rows, m_.i64(0));
    // A whole row as one long vector interleaves the chains of a math function, and is less to
    // emit.
    const bool is_one_vector = tile_.columns % tile_.width == 0;
    emit_loop(m_, m_.i64(0), finished_rows, 1, [&](LLVMValueRef row) {
      const int count = is_one_vector ? tile_.columns : tile_.width;
      store_row(row, count, [&](int k) {
        const Lanes sum = load(m_, type_, waiting_address(slot, row, k), count);
        return slice_lanes(m_, sum, 0, static_cast<int>(std::bit_ceil<unsigned>(count)));
      });
    });
  }

  /// Runs `body` with the nest's dimensions at each vector of `count` lanes in a row of the tile.
  void for_vectors(LLVMValueRef row, int count, const std::function<void(int vector)>& body) {
    for (int k = 0; k < blocks_of(tile_.columns, count); ++k) {
      const Emitter::Scope scope(e_);
      e_.bind(dim(Contraction::kRow), row_number(row));
      e_.bind(dim(Contraction::kColumn), m_.i64(tile_.vector_start(k)));
      e_.vectorize(dim(Contraction::kColumn), static_cast<int>(std::bit_ceil<unsigned>(count)),
                   count);
      body(k);
    }
  }

  void store_row(LLVMValueRef row, int count, const std::function<Lanes(int vector)>& sum) {
    for_vectors(row, count, [&](int k) {
      e_.define(c_.sum, sum(k));
      e_.store(nest_.stores);
    });
  }

  Registers sum_loop(size_t level, LLVMValueRef begin, LLVMValueRef end, const Addresses& addresses,
                     const Offsets& offsets, Registers sums) {
    constexpr int64_t kMaxUnrolled = 4;
    const Contraction::SummedLoop& loop = c_.summed[level];
    const auto at = [&](LLVMValueRef k) { return moved(offsets, level, k); };
    const bool is_blocked = totals_ && is_whole() && c_.blocks->loop == level;
    const auto in_scope = [&](const Totals::Round& round) {
      return [&](LLVMValueRef k, const Registers& carried) {
        const Emitter::Scope scope(e_);
        if (loop.named) e_.bind(c_.sum->first_dim + *loop.named, k);
        return round(k, carried);
      };
    };
    const auto run = [&](const Totals::Round& each) {
      const Totals::Round round = in_scope(each);
      return is_blocked ? totals_->loop(end, 1, sums, round)
                        : emit_loop(m_, begin, end, 1, sums, round);
    };
    const bool is_innermost = level + 1 == c_.summed.size();
    const Totals::Round step = [&](LLVMValueRef k, const Registers& carried) {
      if (is_innermost) return sum_step(addresses, at(k), carried);
      return sum_loop(level + 1, m_.i64(0), summed_end(level + 1), addresses, at(k), carried);
    };
    if (level == 0 && c_.has_blocks()) {
      return run([&](LLVMValueRef k, const Registers& carried) {
        Registers fresh = carried;
        std::fill_n(fresh.begin(), addresses[0].size(),
                    constant(m_, {c_.products->type, 0}, lanes()).value);
        return with_block(carried, step(k, fresh));
      });
    }
    if (!is_innermost) return run(step);
    if (is_inner()) {
      const int64_t rest = loop.size % lanes();
      sums = is_blocked ? totals_->loop(m_.i64(loop.size - rest), lanes(), sums, step)
                        : emit_loop(m_, begin, m_.i64(loop.size - rest), lanes(), sums, step);
      if (rest == 0) return sums;
      return sum_step(addresses, at(m_.i64(loop.size - lanes())), sums, lanes() - rest);
    }
    if (loop.size > kMaxUnrolled || loop.limit ||
        (!is_whole() && level == c_.blocking.parted_loop)) {
      return run(step);
    }
    for (int64_t k = 0; k < loop.size; ++k) sums = in_scope(step)(m_.i64(k), sums);
    return sums;
  }

  /// Adds the scaled sums of one block to those of the earlier ones.
  Registers with_block(const Registers& sums, Registers block) {
    for (int row = 0; row < tile_.rows; ++row) {
      for_vectors(m_.i64(row), tile_.width, [&](int vector) {
        const int k = row * row_sums() + vector;
        e_.define(c_.products, {block[k], c_.products->type});
        const std::vector<Lanes> x = e_.values(c_.sum->args[1]->args);
        block[k] =
            multiply_add(m_, splat(m_, x[0], lanes()), splat(m_, x[1], lanes()), {sums[k], type_})
                .value;
      });
    }
    return block;
  }

  /// Runs of terms, still narrow, from the elements that were loaded for them.
  Lanes decoded_runs(int factor, Lanes loaded) {
    const Emitter::Scope scope(e_);
    e_.define(decoded_read(c_.factor(factor), c_.products->first_dim), loaded);
    return e_.value(unwidened(c_.factor(factor)));
  }

  /// A factor for the kth accumulator, from the elements that were loaded for it.
  Lanes decoded(int factor, int k, Lanes loaded) {
    if (only_widens(c_.factor(factor))) return convert(m_, loaded, c_.products->type);
    const Emitter::Scope scope(e_);
    e_.bind(dim(Contraction::kRow), row_number(m_.i64(k / row_sums())));
    e_.bind(dim(Contraction::kColumn), m_.i64(column_of(k)));
    if (factor == 1 && !is_inner()) e_.vectorize(dim(Contraction::kColumn), lanes(), lanes());
    e_.define(decoded_read(c_.factor(factor), c_.products->first_dim), loaded);
    return e_.value(c_.factor(factor));
  }

  /// One multiply-add for each accumulator. The first `repeated` lanes were summed already.
  Registers sum_step(const Addresses& addresses, const Offsets& offsets, Registers sums,
                     int64_t repeated = 0) {
    std::array<std::unordered_map<LLVMValueRef, Lanes>, 2> loaded;
    const auto operand = [&](int factor, int k) {
      Lanes& x = loaded[factor][addresses[factor][k]];
      if (x.value != nullptr) return x;
      const ElementType element = e_.array(c_.factors[factor].source).element;
      LLVMValueRef at = element_address(m_, element, addresses[factor][k], offsets[factor]);
      x = load(m_, element, at, tile_.terms * (factor == 1 || is_inner() ? lanes() : 1));
      if (tile_.terms > 1) return x = decoded_runs(factor, x);
      x = splat(m_, decoded(factor, k, x), lanes());
      if (repeated > 0) {
        std::vector<int> picks = counting(lanes());
        std::fill_n(picks.begin(), repeated, lanes());
        x = shuffle(m_, x, constant(m_, {type_, 0}, lanes()), picks);
      }
      return x;
    };
    std::array<ir::DotOperand, 2> kinds{};
    if (tile_.terms > 1)
      kinds = {dot_operand(c_.factor(0)).value(), dot_operand(c_.factor(1)).value()};
    // The shorter side of the tile is held in registers while the longer is walked.
    const int count = tile_.rows * row_sums();
    for (int n = 0; n < count; ++n) {
      const int k = tile_.rows >= row_sums() ? n : n % tile_.rows * row_sums() + n / tile_.rows;
      if (k / row_sums() >= summed_rows_) continue;
      const Lanes b = operand(1, k), a = operand(0, k), sum{sums[k], c_.products->type};
      sums[k] = (tile_.terms > 1 ? add_products(m_, a, b, kinds, sum) : multiply_add(m_, a, b, sum))
                    .value;
    }
    auto ahead = sums.begin() + count;
    for (const TileWalk::Stream& stream : walk_.streams) {
      m_.prefetch(*ahead);
      *ahead = element_address(m_, ElementType::U8, *ahead, m_.i64(stream.step));
      ++ahead;
    }
    return sums;
  }

  /// Turns the accumulators of each row into one vector, whose lane k is the total of the kth.
  Registers add_up_lanes(const Registers& sums) {
    Registers totals;
    for (int row = 0; row < tile_.rows; ++row) {
      std::vector<Lanes> parts;
      for (int k = 0; k < row_sums(); ++k) parts.push_back({sums[row * row_sums() + k], type_});
      while (parts.size() > 1 || parts[0].count() > tile_.width) {
        // Adds neighbouring lanes, of two vectors side by side for as long as there are two.
        const int count = parts[0].count() / (parts.size() > 1 ? 1 : 2);
        const std::vector<int> even = counting(count, 0, 2), odd = counting(count, 1, 2);
        std::vector<Lanes> halved;
        for (size_t k = 0; k < parts.size(); k += 2) {
          const Lanes first = parts[k];
          const Lanes second = parts[std::min(k + 1, parts.size() - 1)];
          halved.push_back(
              apply(m_, ScalarOp::Add,
                    {shuffle(m_, first, second, even), shuffle(m_, first, second, odd)}));
        }
        parts = std::move(halved);
      }
      totals.push_back(parts[0].value);
    }
    return totals;
  }

  Emitter& e_;
  Module& m_;
  const Nest& nest_;
  const Contraction& c_;
  const TileWalk& walk_;
  const Tile& tile_;
  ElementType type_;
  int first_loop_;
  LLVMValueRef waiting_ = nullptr;       ///< Sums in memory, a tile after a tile.
  LLVMValueRef total_memory_ = nullptr;  ///< Likewise, for the totals of long sums.
  std::optional<Totals> totals_;         ///< Those of the tile that is being emitted.
  LLVMValueRef checked_ = nullptr;   ///< For each of a few panels, a block that was found finite.
  std::array<Registers, 3> limits_;  ///< Of each counter's digits.
  std::array<LLVMValueRef, 3> counts_{};  ///< Of each counter's live points.
  Registers live_items_;                  ///< Along each counter.
  LLVMValueRef first_row_ = nullptr;      ///< Among the live rows.
  Registers rows_;                        ///< If they are open, the number of each row of the tile.
  LLVMValueRef row_numbers_ = nullptr;    ///< The same in memory.
  int summed_rows_ = 0;                   ///< Of the tile that is being emitted.
  Registers prefetches_;  ///< Addresses that are carried through the summed loops, after the sums.
};

}  // namespace

void emit_contraction(Emitter& emitter, const Kernel& kernel, const Nest& nest,
                      LLVMValueRef share) {
  TileEmitter(emitter, kernel, nest).emit(share);
}

}  // namespace isoform::codegen
