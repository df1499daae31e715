#pragma once

// The readers' own helpers, for the reader of PyTorch's graphs, which is written in Python.

#include <nanobind/nanobind.h>

namespace isoform::python {

void define_terms(nanobind::module_& m);

}  // namespace isoform::python
