#include "python/sizes.h"

#include <nanobind/stl/string.h>

namespace isoform::python {
namespace {

namespace nb = nanobind;
using ir::Affine;

PyObject* undecided_type = nullptr;

/// It is no Exception, so that no handler on the way takes it for a failure.
void define_undecided(nb::module_& m) {
  undecided_type = PyErr_NewException("isoform._isoform.Undecided", PyExc_BaseException, nullptr);
  m.attr("Undecided") = nb::handle(undecided_type);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const ir::Undecided& question) {
      const nb::capsule held(new ir::Undecided(question),
                             [](void* own) noexcept { delete static_cast<ir::Undecided*>(own); });
      PyErr_SetObject(undecided_type, held.ptr());
    }
  });
}

Affine quotient(const Affine& a, const Affine& b) {
  if (const std::optional<Affine> exact = b.is_open() ? ir::exact_quotient(a, b) : std::nullopt)
    return *exact;
  return floordiv(a, b.constant());
}

void define_operator(nb::class_<Size>& size, const std::string& name,
                     Affine (*op)(const Affine&, const Affine&)) {
  size.def(("__" + name + "__").c_str(),
           [op](const Size& a, const Affine& b) { return op(a.value, b); }, nb::is_operator());
  size.def(("__r" + name + "__").c_str(),
           [op](const Size& b, const Affine& a) { return op(a, b.value); }, nb::is_operator());
}

}  // namespace

void rethrow_if_undecided(const nb::python_error& error) {
  if (!error.matches(undecided_type)) return;
  ir::Undecided question =
      *static_cast<ir::Undecided*>(nb::capsule(error.value().attr("args")[0]).data());
  question.asker = nb::cast<std::string>(nb::getattr(error.value(), "asker", nb::str("")));
  throw question;
}

// A question that the ranges leave open ends the reading, which starts again with narrower ones.
void define_sizes(nb::module_& m) {
  define_undecided(m);
  nb::class_<Size> size(m, "Size");
  define_operator(size, "add", ir::operator+);
  define_operator(size, "sub", ir::operator-);
  define_operator(size, "mul", ir::operator*);
  define_operator(size, "floordiv", quotient);
  define_operator(size, "mod", [](const Affine& a, const Affine& b) {
    return b.is_open() ? a - quotient(a, b) * b : mod(a, b.constant());
  });
  size.def("__neg__", [](const Size& a) { return -a.value; })
      .def("__index__", [](const Size& a) { return a.value.constant(); })
      .def("__bool__", [](const Size& a) { return !ir::decide(equal(a.value, 0)); })
      .def(
          "__eq__", [](const Size& a, const Affine& b) { return ir::decide(equal(a.value, b)); },
          nb::is_operator())
      .def(
          "__lt__", [](const Size& a, const Affine& b) { return ir::decide(below(a.value, b)); },
          nb::is_operator())
      .def(
          "__gt__", [](const Size& a, const Affine& b) { return ir::decide(below(b, a.value)); },
          nb::is_operator())
      .def(
          "__le__", [](const Size& a, const Affine& b) { return ir::decide(at_least(b, a.value)); },
          nb::is_operator())
      .def(
          "__ge__", [](const Size& a, const Affine& b) { return ir::decide(at_least(a.value, b)); },
          nb::is_operator());
}

}  // namespace isoform::python
