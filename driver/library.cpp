#include "driver/kernel.h"
#include "support/error.h"

namespace isoform {

Kernel Kernel::load(const std::filesystem::path& library, int) {
  fail("cannot load '{}'", library.string());
}

}  // namespace isoform
