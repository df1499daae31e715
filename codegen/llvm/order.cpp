// An item is a key above its position, in one integer. So no two are equal, and their order is the
// stable order of the keys.

#include "codegen/llvm/order.h"

#include <bit>

#include "codegen/llvm/control.h"
#include "ir/routine.h"

namespace isoform::codegen {
namespace {

/// Integers of one width in memory.
struct Table {
  Module& m;
  LLVMValueRef address;
  int bits;

  LLVMValueRef at(LLVMValueRef k) const {
    return LLVMBuildGEP2(m.builder(), m.int_type(bits), address, &k, 1, "");
  }
  LLVMValueRef operator[](LLVMValueRef k) const {
    return LLVMBuildLoad2(m.builder(), m.int_type(bits), at(k), "");
  }
  void set(LLVMValueRef k, LLVMValueRef value) const {
    LLVMBuildStore(m.builder(), LLVMBuildIntCast2(m.builder(), value, m.int_type(bits), false, ""),
                   at(k));
  }
  void fill(int64_t count, int byte) const {
    LLVMBuildMemSet(m.builder(), address, LLVMConstInt(m.int_type(8), byte, false),
                    m.i64(count * bits / 8), 1);
  }
};

class OrderEmitter {
 public:
  OrderEmitter(Module& m, const Array& keys, LLVMValueRef positions, int64_t length, int64_t count)
      : m_(m),
        b_(m.builder()),
        key_type_(keys.element),
        keys_{m, keys.address, ir::bit_width(keys.element)},
        positions_{m, positions, 32},
        length_(length),
        count_(count) {}

  /// Keeps the least items so far in a heap. Most vectors of keys have none below its greatest.
  void select(LLVMValueRef scratch) {
    constexpr int kKeysAtOnce = 64;
    const Table heap{m_, scratch, 2 * keys_.bits};
    heap.fill(2 * count_ + 2, 0);
    heap.fill(count_, 0xFF);
    const auto offer = [&](LLVMValueRef k) {
      LLVMValueRef item = item_at(k);
      emit_when(m_, below(item, heap[m_.i64(0)]), [&] { replace_greatest(heap, item); });
    };
    const int64_t first = count_ + (length_ - count_) % kKeysAtOnce;
    each(first, offer);
    emit_loop(m_, m_.i64(first), m_.i64(length_), kKeysAtOnce, [&](LLVMValueRef start) {
      const Lanes bound{cast(shifted(heap[m_.i64(0)], m_.i64(keys_.bits)), keys_.bits), key_type_};
      const Lanes hits =
          apply(m_, ir::ScalarOp::Lt, {load(m_, key_type_, keys_.at(start), kKeysAtOnce), bound});
      LLVMValueRef mask = LLVMBuildBitCast(b_, hits.value, m_.int_type(), "");
      emit_loop(m_, m_.i64(0), m_.intrinsic("llvm.ctpop", {m_.int_type()}, {mask}), 1, {mask},
                [&](LLVMValueRef, const Registers& left) {
                  offer(m_.add(start, m_.intrinsic("llvm.cttz", {m_.int_type()},
                                                   {left[0], LLVMConstNull(m_.int_type(1))})));
                  return Registers{
                      LLVMBuildAnd(b_, left[0], LLVMBuildSub(b_, left[0], m_.i64(1), ""), "")};
                });
    });
    each(count_, [&](LLVMValueRef k) {
      positions_.set(m_.subtract(m_.i64(count_ - 1), k), heap[m_.i64(0)]);
      replace_greatest(heap, LLVMConstNull(m_.int_type(heap.bits)));
    });
  }

  /// By digits, from the lowest. A digit in which all keys agree takes no pass.
  void sort(LLVMValueRef scratch) {
    constexpr int64_t kLeastForWideDigits = 4096;
    const int bits = length_ < kLeastForWideDigits ? 8 : 11;
    const int64_t digits = (keys_.bits + bits - 1) / bits, values = int64_t{1} << bits;
    const Table all{m_, scratch, 2 * keys_.bits};
    const Table counts{m_, all.at(m_.i64(2 * length_)), 32};
    const auto slot = [&](LLVMValueRef item, LLVMValueRef digit) {
      LLVMValueRef low = cast(shifted(item, m_.add(m_.scale(digit, bits), m_.i64(keys_.bits))), 64);
      return m_.add(m_.scale(digit, values), LLVMBuildAnd(b_, low, m_.i64(values - 1), ""));
    };
    const auto count_one = [&](LLVMValueRef at) {
      LLVMValueRef before = cast(counts[at], 64);
      counts.set(at, m_.add(before, m_.i64(1)));
      return before;
    };
    counts.fill(digits * values, 0);
    each(length_, [&](LLVMValueRef k) {
      LLVMValueRef item = item_at(k);
      all.set(k, item);
      for (int64_t digit = 0; digit < digits; ++digit) count_one(slot(item, m_.i64(digit)));
    });
    Registers halves{scratch, all.at(m_.i64(length_))};
    for (int64_t digit = 0; digit < digits; ++digit) {
      const Table from{m_, halves[0], all.bits}, to{m_, halves[1], all.bits};
      const auto distribute = [&] {
        count_before(counts, digit * values, values);
        each(length_, [&](LLVMValueRef k) {
          LLVMValueRef item = from[k];
          to.set(count_one(slot(item, m_.i64(digit))), item);
        });
        return Registers{halves[1], halves[0]};
      };
      halves = emit_if(m_, below(counts[slot(from[m_.i64(0)], m_.i64(digit))], m_.i32(length_)),
                       distribute, [&] { return halves; });
    }
    each(count_, [&](LLVMValueRef k) { positions_.set(k, Table{m_, halves[0], all.bits}[k]); });
  }

 private:
  void each(int64_t count, const std::function<void(LLVMValueRef)>& body) {
    emit_loop(m_, m_.i64(0), m_.i64(count), 1, body);
  }
  LLVMValueRef cast(LLVMValueRef x, int bits) {
    return LLVMBuildIntCast2(b_, x, m_.int_type(bits), false, "");
  }
  LLVMValueRef below(LLVMValueRef a, LLVMValueRef b) {
    return LLVMBuildICmp(b_, LLVMIntULT, a, b, "");
  }
  LLVMValueRef shifted(LLVMValueRef item, LLVMValueRef by) {
    return LLVMBuildLShr(b_, item, cast(by, 2 * keys_.bits), "");
  }

  LLVMValueRef item_at(LLVMValueRef k) {
    const int bits = 2 * keys_.bits;
    return LLVMBuildOr(b_,
                       LLVMBuildShl(b_, cast(keys_[k], bits), cast(m_.i64(keys_.bits), bits), ""),
                       cast(k, bits), "");
  }

  /// Zeros lie below the heap, so the item sinks for a fixed number of steps, without a branch.
  void replace_greatest(const Table& heap, LLVMValueRef item) {
    LLVMValueRef place = m_.i64(0);
    for (int level = 1; level < std::bit_width<uint64_t>(count_); ++level) {
      LLVMValueRef left = m_.add(m_.scale(place, 2), m_.i64(1));
      LLVMValueRef first = heap[left], second = heap[m_.add(left, m_.i64(1))];
      LLVMValueRef greater = m_.intrinsic("llvm.umax", {LLVMTypeOf(item)}, {first, second});
      heap.set(place, greater);
      place = m_.select(below(item, greater), m_.add(left, cast(below(first, second), 64)), place);
    }
    heap.set(place, item);
  }

  /// Turns each count into the sum of those before it.
  void count_before(const Table& counts, int64_t first, int64_t values) {
    emit_loop(m_, m_.i64(first), m_.i64(first + values), 1, {m_.i32(0)},
              [&](LLVMValueRef k, const Registers& sum) {
                LLVMValueRef own = counts[k];
                counts.set(k, sum[0]);
                return Registers{m_.add(sum[0], own)};
              });
  }

  Module& m_;
  LLVMBuilderRef b_;
  ElementType key_type_;
  Table keys_, positions_;
  int64_t length_, count_;
};

}  // namespace

void emit_order(Module& m, const Array& keys, LLVMValueRef positions, int64_t length, int64_t count,
                LLVMValueRef scratch) {
  OrderEmitter emitter(m, keys, positions, length, count);
  ir::RoutineCall::selects(length, count) ? emitter.select(scratch) : emitter.sort(scratch);
}

}  // namespace isoform::codegen
