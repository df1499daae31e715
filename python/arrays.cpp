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

/// bf16 comes from ml_dtypes, which takes as long to import as a model takes to compile. So it
/// waits until it is needed.
PyArray_Descr* descriptor(ElementType element) {
  PyObject*& dtype = dtypes[static_cast<size_t>(element)];
  if (dtype == nullptr) {
    if (element == ElementType::BF16) nb::module_::import_("ml_dtypes");
    dtype = nb::module_::import_("numpy")
                .attr("dtype")(ir::info(element).numpy_name.data())
                .release()
                .ptr();
  }
  return reinterpret_cast<PyArray_Descr*>(dtype);
}

/// NumPy's own types are told without a look at bf16.
std::optional<ElementType> element_with(PyArray_Descr* dtype) {
  if (const auto* known = std::ranges::find(dtypes, reinterpret_cast<PyObject*>(dtype));
      known != dtypes.end())
    return static_cast<ElementType>(known - dtypes.begin());
  for (const ir::ElementInfo& row : ir::kElements) {
    if (row.type != ElementType::BF16 && PyArray_EquivTypes(dtype, descriptor(row.type)))
      return row.type;
  }
  if (PyArray_EquivTypes(dtype, descriptor(ElementType::BF16))) return ElementType::BF16;
  return std::nullopt;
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
void keep_alive(nb::handle array, Owner owner, const char* name = nullptr) {
  nb::capsule base(new Owner(std::move(owner)), name,
                   [](void* held) noexcept { delete static_cast<Owner*>(held); });
  PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()), base.release().ptr());
}

constexpr const char* kResultName = "isoform.result";

Shape shape_of(PyArrayObject* array) {
  return {PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array)};
}

const Array* result_behind(nb::handle object) {
  if (!PyArray_CheckExact(object.ptr())) return nullptr;
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  if (!PyCapsule_IsValid(PyArray_BASE(array), kResultName)) return nullptr;
  const auto* result =
      static_cast<const Array*>(PyCapsule_GetPointer(PyArray_BASE(array), kResultName));
  const Array::View view = result->view();
  const bool is_unchanged =
      PyArray_DATA(array) == view.data && has_element(array, result->type().element) &&
      std::ranges::equal(std::span(PyArray_DIMS(array), PyArray_NDIM(array)),
                         result->type().shape) &&
      std::ranges::equal(std::span(PyArray_STRIDES(array), PyArray_NDIM(array)), view.byte_strides);
  return is_unchanged ? result : nullptr;
}

std::optional<std::vector<Array>> try_to_borrow_all(nb::handle objects) {
  std::vector<Array> arrays;
  arrays.reserve(nb::len(objects));
  for (const nb::handle object : objects) {
    std::optional<Array> array = try_to_borrow(object);
    if (!array) return std::nullopt;
    arrays.push_back(std::move(*array));
  }
  return arrays;
}

bool is_writable(nb::handle array) {
  return PyArray_ISWRITEABLE(reinterpret_cast<PyArrayObject*>(array.ptr()));
}

nb::object not_implemented() { return nb::borrow(Py_NotImplemented); }

nb::object one_or_all(const nb::object& values) {
  return nb::len(values) == 1 ? nb::borrow(PyTuple_GetItem(values.ptr(), 0)) : values;
}

nb::object call_on_arrays(const Kernel& kernel, const nb::tuple& objects,
                          const std::vector<Array>& arguments) {
  const std::vector<int>& overwritten = kernel.overwritten_arguments();
  if (!std::ranges::all_of(overwritten, [&](int k) { return is_writable(objects[k]); }))
    return not_implemented();
  std::vector<Array> results;
  {
    const GilReleased others_may_run;
    results = kernel(arguments);
  }
  const nb::object values = nb::steal(PyTuple_New(results.size()));
  for (size_t k = 0; k < results.size(); ++k) {
    const auto donor = std::ranges::find_if(overwritten, [&](int argument) {
      return !results[k].rows() && arguments[argument].data() == results[k].data() &&
             arguments[argument].type() == results[k].type();
    });
    nb::object value =
        donor == overwritten.end() ? to_numpy(std::move(results[k])) : nb::borrow(objects[*donor]);
    PyTuple_SetItem(values.ptr(), k, value.release().ptr());
  }
  return one_or_all(values);
}

/// For a kernel of fixed sizes that only reads its arguments.
nb::object call_quickly(const Kernel& kernel, const nb::tuple& arguments) {
  const std::vector<Parameter>&expected = kernel.arguments(), &results = kernel.results();
  boost::container::small_vector<void*, 16> pointers;
  for (size_t k = 0; k < expected.size(); ++k) {
    PyArrayObject* array = as_array_of(arguments[k], expected[k].type);
    if (!array) return not_implemented();
    pointers.push_back(PyArray_DATA(array));
  }
  const nb::object values = nb::steal(PyTuple_New(results.size()));
  for (size_t k = 0; k < results.size(); ++k) {
    nb::object value = results[k].type.bytes() < kPooledBytes ? new_array(results[k].type, nullptr)
                                                              : to_numpy(kernel.allocate_result(k));
    pointers.push_back(data_of(value));
    PyTuple_SetItem(values.ptr(), k, value.release().ptr());
  }
  {
    const GilReleased others_may_run;
    kernel.run(pointers.data(), pointers.data() + expected.size());
  }
  return one_or_all(values);
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

nb::handle dtype_of(ElementType element) {
  return reinterpret_cast<PyObject*>(descriptor(element));
}

ElementType element_of(nb::handle dtype) {
  const nb::object given = nb::module_::import_("numpy").attr("dtype")(dtype);
  if (const auto element = element_with(reinterpret_cast<PyArray_Descr*>(given.ptr())))
    return *element;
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

int64_t numpy_bytes(nb::handle object) {
  if (!PyArray_CheckExact(object.ptr())) return 0;
  return PyArray_NBYTES(reinterpret_cast<PyArrayObject*>(object.ptr()));
}

std::optional<Array> try_to_borrow(nb::handle object) {
  if (const Array* result = result_behind(object)) return *result;
  PyArrayObject* array = as_dense_array(object);
  if (!array) return std::nullopt;
  if (const std::optional<ElementType> element = element_with(PyArray_DESCR(array)))
    return Array({*element, shape_of(array)}, PyArray_DATA(array));
  return std::nullopt;
}

Array borrow(nb::handle object) {
  if (std::optional<Array> array = try_to_borrow(object)) return std::move(*array);
  if (as_dense_array(object)) element_of(object.attr("dtype"));
  throw Error("expected a dense NumPy array");
}

bool is_result(nb::handle array) { return result_behind(array) != nullptr; }

nb::object to_numpy(Array array) {
  const Array::View view = array.view();
  const auto& [element, shape] = array.type();
  Py_INCREF(reinterpret_cast<PyObject*>(descriptor(element)));
  // A write to rows that earlier results share would change those too.
  nb::object result = nb::steal(
      PyArray_NewFromDescr(&PyArray_Type, descriptor(element), static_cast<int>(shape.size()),
                           shape.data(), view.byte_strides.data(), const_cast<void*>(view.data),
                           array.rows() || !view.data ? 0 : NPY_ARRAY_WRITEABLE, nullptr));
  if (!result) throw nb::python_error();
  if (view.data) keep_alive(result, std::move(array), kResultName);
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
  if (arguments.size() != kernel.arguments().size()) return not_implemented();
  if (out.is_none() && kernel.dimensions().empty() && kernel.overwritten_arguments().empty())
    return call_quickly(kernel, arguments);
  const std::optional<std::vector<Array>> in = try_to_borrow_all(arguments);
  if (!in) return not_implemented();
  if (out.is_none()) return call_on_arrays(kernel, arguments, *in);
  const std::optional<std::vector<Array>> results = try_to_borrow_all(out);
  if (!results || !std::all_of(out.begin(), out.end(), is_writable)) return not_implemented();
  {
    const GilReleased others_may_run;
    kernel(*in, *results);
  }
  return nb::none();
}

void advance(ModelKernel::Call& call, nb::handle compile) {
  while (true) {
    std::optional<Program> missing;
    {
      const GilReleased others_may_run;
      if (call.advance()) return;
      missing = call.program();
    }
    call.add(nb::cast<Kernel>(compile(*missing)));
  }
}

nb::object call(const ModelKernel& model, const nb::tuple& arguments, nb::handle compile) {
  std::optional<std::vector<Array>> in = try_to_borrow_all(arguments);
  const auto has_type = [](const Array& given, const Model::Input& input) {
    return given.type().element == input.type.element;
  };
  if (!in || !std::ranges::equal(*in, model.inputs(), has_type)) return not_implemented();
  ModelKernel::Call call(model, std::move(*in));
  advance(call, compile);
  return call_on_arrays(call.kernel(), arguments, call.arguments());
}

}  // namespace isoform::python
