#include "support/build_id.h"

#include <link.h>

#include <algorithm>
#include <span>

namespace isoform {
namespace {

std::string id_among_notes(const char* notes, const ElfW(Phdr) & segment) {
  const auto padded = [&](size_t size) {
    return (size + segment.p_align - 1) / segment.p_align * segment.p_align;
  };
  for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment.p_memsz;) {
    const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(notes + at);
    at = padded(at + sizeof note + note.n_namesz);
    if (note.n_type == NT_GNU_BUILD_ID) return {notes + at, note.n_descsz};
    at = padded(at + note.n_descsz);
  }
  return {};
}

int read_own_id(dl_phdr_info* object, size_t /*size*/, void* id) {
  const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
  const auto holds_this_code = [&](const ElfW(Phdr) & segment) {
    const auto here = reinterpret_cast<uintptr_t>(&read_own_id);
    return here - object->dlpi_addr - segment.p_vaddr < segment.p_memsz;
  };
  if (std::ranges::none_of(segments, holds_this_code)) return 0;
  for (const ElfW(Phdr) & segment : segments) {
    if (segment.p_type != PT_NOTE) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* notes = reinterpret_cast<const char*>(object->dlpi_addr + segment.p_vaddr);
    *static_cast<std::string*>(id) += id_among_notes(notes, segment);
  }
  return 1;
}

}  // namespace

const std::string& build_id() {
  static const std::string kId = [] {
    std::string id;
    dl_iterate_phdr(read_own_id, &id);
    return id;
  }();
  return kId;
}

}  // namespace isoform
