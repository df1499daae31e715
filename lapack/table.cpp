// Linked with OpenBLAS into one object, of which only the table stays visible. So what is defined
// here stands in for the system's functions in OpenBLAS alone.

#include <cstring>

#include "lapack/lapack.h"

extern "C" {

#define ISOFORM_DECLARE(real, complex) \
  void s##real##_(), d##real##_(), c##complex##_(), z##complex##_();
ISOFORM_LAPACK_FAMILIES(ISOFORM_DECLARE)

#define ISOFORM_LIST(real, complex) s##real##_, d##real##_, c##complex##_, z##complex##_,
const isoform::lapack::Function isoform::lapack::isoform_lapack[] = {
    ISOFORM_LAPACK_FAMILIES(ISOFORM_LIST)};

/// One thread, whatever the user has set for other copies of OpenBLAS. Its own choice of kernels
/// goes by model numbers, and takes a CPU that is newer than itself for the oldest.
const char* getenv(const char* name) {
  if (std::strcmp(name, "OPENBLAS_NUM_THREADS") == 0) return "1";
#ifdef __x86_64__
  if (std::strcmp(name, "OPENBLAS_CORETYPE") == 0) {
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx512vl")) return "SkylakeX";
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? "Haswell" : "Prescott";
  }
#endif
  return nullptr;
}

#ifdef __x86_64__
// These keep the kernels for other CPUs out, and with them two thirds of the size.
char gotoblas_ATOM, gotoblas_BARCELONA, gotoblas_BOBCAT, gotoblas_BULLDOZER, gotoblas_COOPERLAKE,
    gotoblas_CORE2, gotoblas_DUNNINGTON, gotoblas_EXCAVATOR, gotoblas_NANO, gotoblas_NEHALEM,
    gotoblas_OPTERON, gotoblas_OPTERON_SSE3, gotoblas_PENRYN, gotoblas_PILEDRIVER,
    gotoblas_SANDYBRIDGE, gotoblas_STEAMROLLER, gotoblas_ZEN;
#endif

/// A matrix that holds NaN is reported here, and in the routine's status too. So it prints nothing.
void xerbla_() {}

/// All that LAPACK needs of Fortran's library.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
void _gfortran_concat_string(size_t length, char* joined, size_t first_length, const char* first,
                             size_t second_length, const char* second) {
  for (size_t k = 0; k < length; ++k) {
    joined[k] = k < first_length                   ? first[k]
                : k < first_length + second_length ? second[k - first_length]
                                                   : ' ';
  }
}
}
