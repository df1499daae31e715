#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <list>

#include "codegen/llvm/compile.h"

namespace isoform::codegen {

/// An array with a page that cannot be touched just before it, or just after it. The second puts
/// it at any alignment that its size allows.
class FencedArray {
 public:
  FencedArray(int64_t bytes, bool fence_after)
      : page_(sysconf(_SC_PAGESIZE)), size_((bytes / page_ + 3) * page_) {
    map_ = static_cast<std::byte*>(
        mmap(nullptr, size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    allow(PROT_READ | PROT_WRITE);
    data_ = fence_after ? map_ + size_ - page_ - bytes : map_ + page_;
    std::memset(data_, 0x5A, bytes);
  }
  FencedArray(const FencedArray&) = delete;
  ~FencedArray() { munmap(map_, size_); }

  std::byte* data() const { return data_; }
  void allow(int access) { mprotect(map_ + page_, size_ - 2 * page_, access); }

 private:
  int64_t page_, size_;
  std::byte *map_, *data_;
};

/// The arguments are read-only, so that a kernel which changes one faults.
inline std::vector<ir::Tensor> run_fenced(const ir::Program& program,
                                          const std::vector<ir::Tensor>& arguments,
                                          const ir::Target& target, Numerics numerics,
                                          bool fence_after) {
  std::list<FencedArray> memory;
  std::vector<void*> addresses;
  for (const ir::Tensor& argument : arguments) {
    FencedArray& array = memory.emplace_back(argument.type().bytes(), fence_after);
    std::ranges::copy(argument.bytes(), array.data());
    array.allow(PROT_READ);
    addresses.push_back(array.data());
  }
  for (const ir::Type& type : program.result_types()) {
    addresses.push_back(memory.emplace_back(type.bytes(), fence_after).data());
  }
  void* const* outputs = addresses.data() + arguments.size();
  Executable(compile(program, target, {.numerics = numerics})).run(addresses.data(), outputs);
  std::vector<ir::Tensor> results;
  for (const ir::Type& type : program.result_types()) {
    std::memcpy(results.emplace_back(type).data(), *outputs++, type.bytes());
  }
  return results;
}

}  // namespace isoform::codegen
