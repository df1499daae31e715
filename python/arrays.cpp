#include "python/arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <nanobind/ndarray.h>
#include <algorithm>
#include <array>
#include <boost/container/small_vector.hpp>
#include <span>
#include "ir/element_type.h"
#include "python/threads.h"

namespace isoform::python {
namespace {

/// NumPy's allocator keeps smaller blocks warm by itself.
constexpr int64_t kPooledBytes = 16 << 10;

std::array<PyObject*, ir::kElements.size()> dtypes;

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
  Py_INCREF(reinterpret_cast<PyObject*>(descriptor(type.element)));
  PyObject* array = PyArray_NewFromDescr(&PyArray_Type, descriptor(type.element),
                                         static_cast<int>(type.shape.size()), type.shape.data(),
                                         nullptr, data, data ? NPY_ARRAY_CARRAY : 0, nullptr);
  if (!array) throw nb::python_error();
  return nb::steal(array);
}

void* data_of(nb::handle array) {
  return PyArray_DATA(reinterpret_cast<PyArrayObject*>(array.ptr()));
}

template <class Owner>
void keep_alive(nb::handle array, Owner owner) {
  nb::capsule base(new Owner(std::move(owner)),
                   [](void* held) noexcept { delete static_cast<Owner*>(held); });
  PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()), base.release().ptr());
}

/// `arrays` are the kernel's arguments, and then its results.
bool results_lie_apart(const Kernel& kernel, std::span<void* const> arrays) {
  struct Extent {
    const char *begin, *end;
    bool is_result;
  };
  boost::container::small_vector<Extent, 16> extents;
  for (const std::vector<Parameter>* parameters : {&kernel.arguments(), &kernel.results()}) {
    for (const Parameter& parameter : *parameters) {
      const auto* begin = static_cast<const char*>(arrays[extents.size()]);
      extents.push_back({begin, begin + parameter.type.bytes(), parameters == &kernel.results()});
    }
  }
  std::ranges::sort(extents, {}, &Extent::begin);
  const char *end_of_any = nullptr, *end_of_results = nullptr;
  for (const auto& [begin, end, is_result] : extents) {
    if (std::less()(begin, is_result ? end_of_any : end_of_results)) return false;
    end_of_any = std::max(end_of_any, end, std::less());
    if (is_result) end_of_results = end;
  }
  return true;
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
  nb::module_::import_("ml_dtypes");  // Teaches NumPy the name "bfloat16".
  const nb::object dtype = nb::module_::import_("numpy").attr("dtype");
  for (const ir::ElementInfo& element : ir::kElements) {
    dtypes[static_cast<size_t>(element.type)] = dtype(element.numpy_name.data()).release().ptr();
  }
}

nb::handle dtype_of(ElementType element) { return dtypes[static_cast<size_t>(element)]; }

ElementType element_of(nb::handle dtype) {
  for (const ElementType element : ir::kElementTypes) {
    if (dtype.equal(dtype_of(element))) return element;
  }
  throw Error("arrays of " + std::string(nb::repr(dtype).c_str()) + " are not supported");
}

nb::object bfloat16_from_dlpack(nb::handle capsule) {
  const nb::dlpack::dtype bfloat16{static_cast<uint8_t>(nb::dlpack::dtype_code::Bfloat), 16, 1};
  using View = nb::ndarray<nb::ro, nb::device::cpu>;
  View view;
  if (!nb::try_cast(capsule, view, /*convert=*/false) || view.dtype() != bfloat16)
    return nb::none();
  Shape strides(view.stride_ptr(), view.stride_ptr() + view.ndim());
  for (int64_t& stride : strides) stride *= view.itemsize();
  Py_INCREF(reinterpret_cast<PyObject*>(descriptor(ElementType::BF16)));
  nb::object array = nb::steal(PyArray_NewFromDescr(
      &PyArray_Type, descriptor(ElementType::BF16), static_cast<int>(view.ndim()), view.shape_ptr(),
      strides.data(), const_cast<void*>(view.data()), /*flags=*/0, nullptr));
  if (!array) throw nb::python_error();
  keep_alive(array, std::move(view));
  return array;
}

Array borrow(nb::handle object) {
  PyArrayObject* array = as_dense_array(object);
  if (!array) throw Error("expected a dense NumPy array");
  const Shape shape(PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array));
  return {{element_of(object.attr("dtype")), shape}, PyArray_DATA(array)};
}

nb::object to_numpy(Array array) {
  nb::object result = new_array(array.type(), array.data());
  keep_alive(result, std::move(array));
  return result;
}

std::vector<Array> copies_of(const nb::tuple& arrays) {
  std::vector<Array> copies;
  for (const nb::handle given : arrays) {
    const Array array = borrow(given);
    std::copy_n(static_cast<const char*>(array.data()), array.type().bytes(),
                static_cast<char*>(copies.emplace_back(array.type()).data()));
  }
  return copies;
}

nb::list to_numpy(const std::vector<Array>& arrays) {
  nb::list list;
  for (const Array& array : arrays) list.append(to_numpy(array));
  return list;
}

nb::object call(const Kernel& kernel, const nb::tuple& arguments, nb::handle out) {
  const std::vector<Parameter>&expected = kernel.arguments(), &results = kernel.results();
  if (arguments.size() != expected.size() || (!out.is_none() && nb::len(out) != results.size()))
    return nb::borrow(Py_NotImplemented);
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
      PyArrayObject* array = as_array_of(value, results[k].type);
      if (!array || !PyArray_ISWRITEABLE(array)) return nb::borrow(Py_NotImplemented);
    } else if (results[k].type.bytes() < kPooledBytes) {
      value = new_array(results[k].type, nullptr);
    } else {
      value = to_numpy(kernel.allocate_result(k));
    }
    pointers.push_back(data_of(value));
    PyTuple_SetItem(values.ptr(), k, value.release().ptr());
  }
  if (!out.is_none() && !results_lie_apart(kernel, {pointers.data(), pointers.size()})) {
    return nb::borrow(Py_NotImplemented);
  }
  {
    const GilReleased others_may_run;
    kernel.run(pointers.data(), pointers.data() + expected.size());
  }
  return results.size() == 1 ? nb::borrow(PyTuple_GetItem(values.ptr(), 0)) : values;
}

}  // namespace isoform::python
