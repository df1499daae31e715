#include "codegen/llvm/constants.h"

#include <cstring>

#include "ir/tensor.h"
#include "runtime/workspace.h"
#include "support/interner.h"

namespace isoform::codegen {

struct Constants::Weight {
  ir::Tensor bytes;
  uint64_t hash = bytes.hash();

  friend bool operator==(const Weight&, const Weight&) = default;
};

Constants::Constants(int64_t bytes, std::vector<Range> large)
    : size_(bytes),
      memory_(runtime::allocate(bytes)),
      large_(std::move(large)),
      weights_(large_.size()) {
  runtime::clear(memory_.get(), bytes);
  for (size_t k = 0; k < large_.size(); ++k) {
    reinterpret_cast<int64_t*>(memory_.get())[k] = large_[k].offset;
  }
}

Constants::Constants(const Bytes& stored, std::vector<Range> large)
    : Constants(std::ssize(stored.view()), std::move(large)) {
  int64_t done = std::ssize(large_) * int64_t{sizeof(int64_t)};
  const auto fill_up_to = [&](int64_t end) {
    fill(done, stored.part(stored.view().substr(done, end - done)));
    done = end;
  };
  for (size_t k = 0; k < large_.size(); ++k) {
    fill_up_to(large_[k].offset + large_[k].bytes);
    share(k);
  }
  fill_up_to(size_);
}

void Constants::fill(int64_t offset, const Bytes& bytes) {
  bytes.stream([&](std::string_view piece) {
    std::memcpy(memory_.get() + offset, piece.data(), piece.size());
    offset += std::ssize(piece);
  });
}

void Constants::share(size_t k) {
  const int64_t bytes = large_[k].bytes;
  // A weight that outlives its kernel must not keep that kernel's others in memory.
  const std::shared_ptr<std::byte> own(
      memory_.get() + large_[k].offset,
      [all = memory_, bytes](std::byte* unused) { runtime::clear(unused, bytes); });
  weights_[k] = intern(Weight{{{ElementType::U8, {bytes}}, own.get(), own}});
  reinterpret_cast<uintptr_t*>(memory_.get())[k] =
      reinterpret_cast<uintptr_t>(weights_[k]->bytes.data()) -
      reinterpret_cast<uintptr_t>(memory_.get());
}

void Constants::write(const Sink& sink) const {
  const auto put = [&](const void* first, size_t count) {
    sink({static_cast<const char*>(first), count});
  };
  for (const Range& range : large_) put(&range.offset, sizeof range.offset);
  size_t done = large_.size() * sizeof(int64_t);
  for (size_t k = 0; k < large_.size(); ++k) {
    put(data() + done, large_[k].offset - done);
    put(weights_[k]->bytes.data(), large_[k].bytes);
    done = large_[k].offset + large_[k].bytes;
  }
  put(data() + done, size_ - done);
}

}  // namespace isoform::codegen
