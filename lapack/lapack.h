#pragma once

// The routines of LAPACK and BLAS that kernels call. They come from OpenBLAS, linked statically.

#include <string_view>

/// The real name of each, and the complex one. Stored kernels find a routine by its place in this
/// list, so only append to it.
// clang-format off
#define ISOFORM_LAPACK_FAMILIES(X)                                                  \
  X(potrf, potrf) X(getrf, getrf) X(trsm, trsm) X(trsv, trsv) X(geqrf, geqrf)       \
  X(geqp3, geqp3) X(orgqr, ungqr) X(ormqr, unmqr) X(syevd, heevd) X(gesdd, gesdd)   \
  X(gesvd, gesvd) X(geev, geev) X(gees, gees) X(gehrd, gehrd) X(sytrd, hetrd)       \
  X(gtsv, gtsv)
// clang-format on

namespace isoform::lapack {

#define ISOFORM_NAMES(real, complex) "s" #real, "d" #real, "c" #complex, "z" #complex,
// NOLINTNEXTLINE(bugprone-suspicious-missing-comma)
inline constexpr std::string_view kNames[] = {ISOFORM_LAPACK_FAMILIES(ISOFORM_NAMES)};
#undef ISOFORM_NAMES

/// It takes a pointer for each argument, and then the length of each string, as Fortran's do.
using Function = void (*)();

/// In the order of kNames. Each runs on its caller's thread, and many may run at once.
extern "C" [[gnu::visibility("hidden")]] const Function isoform_lapack[];
inline constexpr const char* kTableSymbol = "isoform_lapack";

/// An object file for this machine that defines the table, and needs only libc and libm.
std::string_view object_file();

}  // namespace isoform::lapack
