#include "python/arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <boost/container/small_vector.hpp>

namespace isoform::python {
namespace {

constexpr size_t kElementTypeCount = static_cast<size_t>(ElementType::F64) + 1;

/// NumPy's allocator keeps smaller blocks warm by itself.
constexpr int64_t kPooledBytes = 16 << 10;

std::array<PyObject*, kElementTypeCount> dtypes;

PyArray_Descr* descriptor(ElementType element) {
  return reinterpret_cast<PyArray_Descr*>(dtypes[static_cast<size_t>(element)]);
}

PyArrayObject* as_dense_array(nb::handle object) {
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  return PyArray_CheckExact(object.ptr()) && PyArray_ISCARRAY_RO(array) ? array : nullptr;
}

bool has_element(PyArrayObject* array, ElementType element) {
  return PyArray_DESCR(array) == descriptor(element) ||
         PyArray_EquivTypes(PyArray_DESCR(array), descriptor(element));
}

PyArrayObject* as_array_of(nb::handle object, const TensorType& type) {
  PyArrayObject* array = as_dense_array(object);
  const bool fits =
      array && has_element(array, type.element) &&
      std::ranges::equal(std::span(PyArray_DIMS(array), PyArray_NDIM(array)), type.shape);
  return fits ? array : nullptr;
}

/// With null `data`, NumPy allocates.
nb::object new_array(const TensorType& type, void* data) {
  Py_INCREF(descriptor(type.element));
  PyObject* array = PyArray_NewFromDescr(&PyArray_Type, descriptor(type.element),
                                         static_cast<int>(type.shape.size()), type.shape.data(),
                                         nullptr, data, data ? NPY_ARRAY_CARRAY : 0, nullptr);
  if (!array) throw nb::python_error();
  return nb::steal(array);
}

void* data_of(nb::handle array) {
  return PyArray_DATA(reinterpret_cast<PyArrayObject*>(array.ptr()));
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
  nb::module_::import_("ml_dtypes");  // Teaches NumPy the name "bfloat16".
  const nb::object dtype = nb::module_::import_("numpy").attr("dtype");
  constexpr const char* kNames[kElementTypeCount] = {
      "bool",   "int8",   "int16",   "int32",    "int64",   "uint8",  "uint16",
      "uint32", "uint64", "float16", "bfloat16", "float32", "float64"};
  for (size_t k = 0; k < kElementTypeCount; ++k) dtypes[k] = dtype(kNames[k]).release().ptr();
}

nb::handle dtype_of(ElementType element) { return dtypes[static_cast<size_t>(element)]; }

Array borrow(nb::handle object) {
  PyArrayObject* array = as_dense_array(object);
  if (!array) throw Error("expected a dense NumPy array");
  for (size_t k = 0; k < kElementTypeCount; ++k) {
    if (!has_element(array, static_cast<ElementType>(k))) continue;
    const Shape shape(PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array));
    return {{static_cast<ElementType>(k), shape}, PyArray_DATA(array)};
  }
  const nb::object dtype = object.attr("dtype");
  throw Error("arrays of " + std::string(nb::repr(dtype).c_str()) + " are not supported");
}

nb::object to_numpy(Array array) {
  nb::object result = new_array(array.type(), array.data());
  nb::capsule owner(new Array(std::move(array)),
                    [](void* held) noexcept { delete static_cast<Array*>(held); });
  PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(result.ptr()), owner.release().ptr());
  return result;
}

nb::object call(const Kernel& kernel, const nb::tuple& arguments, nb::handle out) {
  const std::vector<Parameter>&expected = kernel.arguments(), &results = kernel.results();
  if (arguments.size() != expected.size()) return nb::borrow(Py_NotImplemented);
  boost::container::small_vector<void*, 16> pointers;
  for (size_t k = 0; k < expected.size(); ++k) {
    PyArrayObject* array = as_array_of(arguments[k], expected[k].type);
    if (!array) return nb::borrow(Py_NotImplemented);
    pointers.push_back(PyArray_DATA(array));
  }

  const nb::object values = nb::steal(PyTuple_New(results.size()));
  for (size_t k = 0; k < results.size(); ++k) {
    nb::object value;
    if (!out.is_none()) {
      value = out[k];
      if (!as_array_of(value, results[k].type)) return nb::borrow(Py_NotImplemented);
    } else if (results[k].type.bytes() < kPooledBytes) {
      value = new_array(results[k].type, nullptr);
    } else {
      value = to_numpy(kernel.allocate_result(k));
    }
    pointers.push_back(data_of(value));
    PyTuple_SET_ITEM(values.ptr(), k, value.release().ptr());
  }
  {
    const nb::gil_scoped_release others_may_run;
    kernel.run(pointers.data(), pointers.data() + expected.size());
  }
  return results.size() == 1 ? nb::borrow(PyTuple_GET_ITEM(values.ptr(), 0)) : values;
}

}  // namespace isoform::python
