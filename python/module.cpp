// The native half of the Python package. isoform/_isoform.pyi gives its types.

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <chrono>

#include "isoform/isoform.h"
#include "python/arrays.h"

namespace isoform::python {
namespace {

using Clock = std::chrono::steady_clock;

/// Names and messages may quote any bytes of an input.
nb::object lenient_str(std::string_view bytes) {
  return nb::steal(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "replace"));
}

std::string string_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

nb::list describe(const std::vector<Parameter>& parameters) {
  nb::list list;
  for (const auto& [name, type] : parameters) {
    list.append(nb::make_tuple(lenient_str(name), dtype_of(type.element), type.shape));
  }
  return list;
}

Bindings bindings_of(const nb::dict& constants, const nb::dict& shapes) {
  Bindings bindings;
  for (const auto [key, array] : constants) {
    bindings.constants.emplace(nb::cast<ArgumentKey>(key), borrow(array));
  }
  for (const auto [key, shape] : shapes) {
    bindings.shapes[nb::cast<ArgumentKey>(key)] = nb::cast<Shape>(shape);
  }
  return bindings;
}

Options options_of(nb::handle given) {
  const auto field = [&]<class T>(const char* name, T& value) {
    value = nb::cast<T>(given.attr(name));
  };
  Options options;
  if (nb::cast<std::string>(given.attr("numerics")) == "strict") {
    options.numerics = Numerics::Strict;
  }
  if (nb::cast<std::string>(given.attr("extract")) == "exact") {
    options.extraction = Extraction::Exact;
  }
  for (const nb::handle file : given.attr("rules")) {
    options.rules.push_back(
        {nb::cast<std::string>(file[0]), string_of(nb::cast<nb::bytes>(file[1]))});
  }
  field("optimize", options.optimize);
  field("allow_unproved_rules", options.allow_unproved_rules);
  field("disabled_rules", options.disabled_rules);
  field("node_limit", options.limits.nodes);
  field("match_limit", options.limits.matches);
  field("iteration_limit", options.limits.iterations);
  field("time_limit", options.limits.seconds);
  field("threads", options.threads);
  field("cache", options.cache);
  field("assume_in_range", options.assume_in_range);
  return options;
}

template <class Work>
auto without_gil(Work work) {
  const nb::gil_scoped_release others_may_run;
  return work();
}

/// Runs `work(options)` without the GIL, taking it now and then to let Ctrl-C through.
template <class Work>
auto interruptibly(nb::handle given, nb::handle progress, Work work) {
  Options options = options_of(given);
  std::optional<nb::python_error> raised;
  Clock::time_point polled = Clock::now();
  options.interrupted = [&] {
    if (raised || Clock::now() - polled < std::chrono::milliseconds(50)) return raised.has_value();
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) raised.emplace();
    polled = Clock::now();
    return raised.has_value();
  };
  if (!progress.is_none()) {
    options.progress = [progress](std::string_view stage) {
      const nb::gil_scoped_acquire gil;
      progress(lenient_str(stage));
    };
  }
  try {
    return without_gil([&] { return work(options); });
  } catch (const Interrupted&) {
    throw std::move(*raised);
  }
}

void define_errors(nb::module_& m) {
  static PyObject* error = PyErr_NewExceptionWithDoc(
      "isoform.Error", "Everything that an input can cause.", PyExc_Exception, nullptr);
  static PyObject* check_failed = PyErr_NewExceptionWithDoc(
      "isoform.CheckFailed", "A rule or a rewrite was not proved.", error, nullptr);
  m.attr("Error") = nb::handle(error);
  m.attr("CheckFailed") = nb::handle(check_failed);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const CheckFailed& e) {
      PyErr_SetObject(check_failed, lenient_str(e.what()).ptr());
    } catch (const Error& e) {
      PyErr_SetObject(error, lenient_str(e.what()).ptr());
    } catch (const std::bad_alloc&) {
      PyErr_SetString(error, "out of memory");
    }
  });
}

void define_model(nb::module_& m) {
  nb::class_<Model>(m, "Model")
      .def_static("read", &Model::read, nb::call_guard<nb::gil_scoped_release>())
      .def_static("parse",
                  [](const nb::bytes& given) {
                    std::string bytes = string_of(given);
                    return without_gil([&] { return Model::parse(std::move(bytes)); });
                  })
      .def_static("parse",
                  [](const nb::bytes& given, const std::filesystem::path& path) {
                    std::string bytes = string_of(given);
                    return without_gil(
                        [&] { return Model::parse(std::move(bytes), path, path.parent_path()); });
                  })
      .def("find_input", &Model::find_input)
      .def("inputs",
           [](const Model& model) {
             nb::list list;
             for (const auto& [name, type, must_be_constant] : model.inputs()) {
               list.append(nb::make_tuple(lenient_str(name), dtype_of(type.element), type.shape,
                                          must_be_constant));
             }
             return list;
           })
      .def("is_settled_by",
           [](const Model& model, const nb::dict& constants, const nb::dict& shapes) {
             return model.is_settled_by(bindings_of(constants, shapes));
           })
      .def("bind", [](const Model& model, const nb::dict& constants, const nb::dict& shapes) {
        const Bindings bindings = bindings_of(constants, shapes);
        return without_gil([&] { return model.bind(bindings); });
      });
}

void define_program(nb::module_& m) {
  nb::class_<Program>(m, "Program")
      .def("arguments", [](const Program& program) { return describe(program.arguments()); })
      .def("text",
           [](const Program& program, std::string_view emit) {
             return lenient_str(
                 program.text(emit == "linalg" ? Dialect::Linalg : Dialect::StableHlo));
           })
      .def("interpret",
           [](const Program& program, const nb::tuple& given) {
             std::vector<Array> arguments;
             for (const nb::handle array : given) arguments.push_back(borrow(array));
             nb::list results;
             for (Array& result : without_gil([&] { return program.interpret(arguments); })) {
               results.append(to_numpy(std::move(result)));
             }
             return results;
           })
      .def("optimize",
           [](const Program& program, nb::handle options) {
             Optimized result = interruptibly(
                 options, nb::none(), [&](const Options& how) { return optimize(program, how); });
             return std::pair(std::move(result.program), std::move(result.report));
           })
      .def(
          "compile",
          [](const Program& program, nb::handle options, nb::handle progress) {
            return interruptibly(options, progress,
                                 [&](const Options& how) { return compile(program, how); });
          },
          nb::arg(), nb::arg().none());
}

void define_kernel(nb::module_& m) {
  nb::class_<Kernel>(m, "Kernel")
      .def_static("load", &Kernel::load)
      .def_static(
          "deserialize",
          [](const nb::bytes& bytes) { return Kernel::deserialize({bytes.c_str(), bytes.size()}); })
      .def("serialize",
           [](const Kernel& kernel) {
             const std::string bytes = kernel.serialize();
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("arguments", [](const Kernel& kernel) { return describe(kernel.arguments()); })
      .def("results", [](const Kernel& kernel) { return describe(kernel.results()); })
      .def("report", &Kernel::report)
      .def("call", [](const Kernel& kernel,
                      const nb::tuple& arguments) { return call(kernel, arguments, nb::none()); })
      .def("call_into", [](const Kernel& kernel, const nb::tuple& arguments, const nb::tuple& out) {
        return call(kernel, arguments, out);
      });
}

}  // namespace
}  // namespace isoform::python

NB_MODULE(_isoform, m) {
  using namespace isoform::python;
  nb::set_leak_warnings(false);  // Kernels in a user's globals rightly live until the end.
  import_numpy();
  m.attr("version") = isoform::version();
  define_errors(m);
  define_model(m);
  define_kernel(m);
  define_program(m);
}
