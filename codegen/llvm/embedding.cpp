#include "codegen/llvm/embedding.h"

#include <elf.h>

#include <cstring>

#include "runtime/abi.h"

namespace isoform::codegen {
namespace {

/// On x86-64, linkers put a "large" section last, where it may pass the 2 GiB that code can span.
const char* section_name(const ir::Target& target) {
  return is_aarch64(target) ? ".rodata.isoform" : ".lrodata.isoform";
}

template <class Record>
Record record_at(const std::string& object, size_t offset) {
  Record record;
  std::memcpy(&record, &object[offset], sizeof record);
  return record;
}

/// Says that the named section is the `size` bytes that follow the object, if there is one.
bool move_section_to_end(std::string& object, std::string_view name, size_t size) {
  const auto header = record_at<Elf64_Ehdr>(object, 0);
  const auto place_of = [&](size_t k) { return header.e_shoff + k * sizeof(Elf64_Shdr); };
  const size_t names = record_at<Elf64_Shdr>(object, place_of(header.e_shstrndx)).sh_offset;
  for (size_t k = 0; k < header.e_shnum; ++k) {
    auto section = record_at<Elf64_Shdr>(object, place_of(k));
    if (name != &object[names + section.sh_name]) continue;
    section.sh_offset = object.size();
    section.sh_size = size;
    std::memcpy(&object[place_of(k)], &section, sizeof section);
    return true;
  }
  return false;
}

}  // namespace

void embed_constants(Module& m, LLVMValueRef entry, const Constants* in_text) {
  constexpr int kConstantsParameter = 2;
  std::string held = in_text ? "" : "?";
  if (in_text) in_text->write([&](std::string_view piece) { held += piece; });
  LLVMValueRef bytes =
      LLVMConstStringInContext2(m.context(), held.data(), held.size(), /*DontNullTerminate=*/1);
  LLVMValueRef global = LLVMAddGlobal(m.get(), LLVMTypeOf(bytes), "isoform.constants");
  LLVMSetInitializer(global, bytes);
  LLVMSetGlobalConstant(global, 1);
  LLVMSetLinkage(global, LLVMPrivateLinkage);
  LLVMSetAlignment(global, runtime::kAlignment);
  if (!in_text) {
    LLVMSetSection(global, section_name(m.target()));
    LLVMSetExternallyInitialized(global, 1);  // So that LLVM assumes nothing of its size or bytes.
  }
  LLVMReplaceAllUsesWith(LLVMGetParam(entry, kConstantsParameter), global);
}

void write_with_constants(const Compiled& compiled, const Sink& sink) {
  std::string object = compiled.code;
  object.append(-object.size() % runtime::kAlignment, '\0');
  const bool reads_them =
      move_section_to_end(object, section_name(compiled.target), compiled.constants.size());
  sink(object);
  if (reads_them) compiled.constants.write(sink);
}

}  // namespace isoform::codegen
