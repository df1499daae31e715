#pragma once

#include <nanobind/nanobind.h>

namespace isoform::python {

/// The handler by which XLA's programs call kernels, and the tickets by which it finds them.
void define_xla(nanobind::module_& m);

}  // namespace isoform::python
