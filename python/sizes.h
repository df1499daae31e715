#pragma once

// A size is an int to Python, or a Size if it is open.

#include <nanobind/nanobind.h>

#include "ir/affine/open.h"

namespace isoform::python {

struct Size {
  ir::Affine value;
};

void define_sizes(nanobind::module_& m);

/// Gives an ir::Undecided back its own type, if that is what passed through Python.
void rethrow_if_undecided(const nanobind::python_error& error);

}  // namespace isoform::python

template <>
struct nanobind::detail::type_caster<isoform::ir::Affine> {
  NB_TYPE_CASTER(isoform::ir::Affine, const_name("int | Size"))

  bool from_python(handle given, uint8_t, cleanup_list*) noexcept {
    int64_t number = 0;
    isoform::python::Size* size = nullptr;
    if (PyLong_Check(given.ptr()) && try_cast(given, number)) {
      value = number;
      return true;
    }
    if (given.is_none() || !try_cast(given, size, false)) return false;
    value = size->value;
    return true;
  }

  static handle from_cpp(const isoform::ir::Affine& size, rv_policy, cleanup_list*) noexcept {
    return (size.is_constant() ? nanobind::cast(size.offset())
                               : nanobind::cast(isoform::python::Size{size}))
        .release();
  }
};
