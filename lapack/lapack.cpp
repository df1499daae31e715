#include "lapack/lapack.h"

asm(R"(
  .pushsection .rodata
isoform_lapack_begin:
  .incbin ")" ISOFORM_LAPACK_OBJECT R"("
isoform_lapack_end:
  .popsection
)");

extern "C" [[gnu::visibility("hidden")]] const char isoform_lapack_begin[], isoform_lapack_end[];

std::string_view isoform::lapack::object_file() {
  return {isoform_lapack_begin, isoform_lapack_end};
}
