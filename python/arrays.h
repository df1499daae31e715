#pragma once

// Between NumPy's arrays and isoform's, through NumPy's own C interface: a call must cost about a
// microsecond, and the generic protocols take several.

#include <nanobind/nanobind.h>

#include <vector>

#include "isoform/isoform.h"

namespace isoform::python {

namespace nb = nanobind;

void import_numpy();

nb::handle dtype_of(ElementType element);
ElementType element_of(nb::handle dtype);

/// A read-only NumPy array of a DLPack capsule, or None unless that holds bf16, which NumPy's
/// DLPack lacks.
nb::object bfloat16_from_dlpack(nb::handle capsule);

/// Borrows a dense, aligned NumPy array, which the caller keeps alive.
Array borrow(nb::handle array);

/// Copies of dense, aligned NumPy arrays.
std::vector<Array> copies_of(const nb::tuple& arrays);
nb::list to_numpy(const std::vector<Array>& arrays);

/// A NumPy array that keeps `array` alive.
nb::object to_numpy(Array array);

/// Calls the kernel without the GIL. Gives NotImplemented unless every argument is a dense, aligned
/// NumPy array of the right type. `out` is None, or a tuple of such arrays for the results, which
/// are writable and overlap no other.
nb::object call(const Kernel& kernel, const nb::tuple& arguments, nb::handle out);

}  // namespace isoform::python
