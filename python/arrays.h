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

/// Borrows a result, or a dense, aligned NumPy array, which the caller keeps alive.
Array borrow(nb::handle array);
std::optional<Array> try_to_borrow(nb::handle object);
/// 0 for anything but a NumPy array.
int64_t numpy_bytes(nb::handle object);

/// Copies of dense, aligned NumPy arrays.
std::vector<Array> copies_of(const nb::tuple& arrays);
nb::list to_numpy(const std::vector<Array>& arrays);

/// A NumPy array that keeps `array` alive.
nb::object to_numpy(Array array);

/// Whether it is a result just as to_numpy gave it, which may lie among the rows of a room.
bool is_result(nb::handle array);

/// Calls the kernel without the GIL. Gives NotImplemented unless every argument is a dense, aligned
/// NumPy array, or a result, and can be overwritten if it is to be. `out` is None, or a tuple of
/// dense and writable arrays for the results.
nb::object call(const Kernel& kernel, const nb::tuple& arguments, nb::handle out);
/// Likewise with the kernels that take the arguments. `compile` makes one from a Program.
nb::object call(const ModelKernel& model, const nb::tuple& arguments, nb::handle compile);
/// Up to the last stage.
void advance(ModelKernel::Call& call, nb::handle compile);

}  // namespace isoform::python
