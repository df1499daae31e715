#pragma once

#include <nanobind/nanobind.h>

namespace isoform::python {

/// prove, equal, score, and what isoform.testing is made of.
void define_checks(nanobind::module_& m);

}  // namespace isoform::python
