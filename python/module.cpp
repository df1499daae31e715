// The native half of the Python package. isoform/_isoform.pyi gives its types.

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "isoform/isoform.h"
#include "python/arrays.h"
#include "python/checks.h"
#include "python/options.h"
#include "python/terms.h"
#include "python/text.h"
#include "python/threads.h"
#include "python/xla.h"

namespace isoform::python {
namespace {

nb::list describe(const std::vector<Parameter>& parameters) {
  nb::list list;
  for (const auto& [name, type] : parameters) {
    list.append(nb::make_tuple(lenient_str(name), dtype_of(type.element), type.shape));
  }
  return list;
}

nb::list describe(const std::vector<ModelMetadata::Value>& values) {
  nb::list list;
  for (const auto& [name, type, shape] : values)
    list.append(nb::make_tuple(lenient_str(name), type, shape));
  return list;
}

nb::dict describe(const ModelMetadata& metadata) {
  nb::dict all, properties;
  for (const auto& [key, value] : metadata.properties)
    properties[lenient_str(key)] = lenient_str(value);
  all["producer_name"] = lenient_str(metadata.producer_name);
  all["domain"] = lenient_str(metadata.domain);
  all["description"] = lenient_str(metadata.description);
  all["graph_name"] = lenient_str(metadata.graph_name);
  all["graph_description"] = lenient_str(metadata.graph_description);
  all["version"] = metadata.version;
  all["custom_metadata_map"] = properties;
  all["inputs"] = describe(metadata.inputs);
  all["outputs"] = describe(metadata.outputs);
  return all;
}

std::map<ArgumentKey, Array> constants_of(const nb::dict& given) {
  std::map<ArgumentKey, Array> constants;
  for (const auto [key, array] : given)
    constants.emplace(nb::cast<ArgumentKey>(key), borrow(array));
  return constants;
}

/// Of an isoform._source.Source.
Bindings bindings_of(nb::handle source) {
  Bindings bindings{.constants = constants_of(source.attr("constants")),
                    .donated = nb::cast<std::vector<ArgumentKey>>(source.attr("donated"))};
  for (const auto [key, shape] : nb::dict(source.attr("shapes")))
    bindings.shapes[nb::cast<ArgumentKey>(key)] = nb::cast<Shape>(shape);
  for (const auto [name, range] : nb::dict(source.attr("ranges")))
    bindings.ranges[nb::cast<std::string>(name)] = {nb::cast<int64_t>(range[0]),
                                                    nb::cast<int64_t>(range[1])};
  return bindings;
}

nb::bytes bytes_of(std::string_view text) { return nb::bytes(text.data(), text.size()); }

Model parse_files(const nb::dict& given) {
  Model::Files files;
  for (const auto [location, data] : given) {
    const auto bytes = nb::cast<nb::bytes>(data);
    files[string_of(nb::cast<nb::bytes>(location))] = {bytes.c_str(), bytes.size()};
  }
  const GilReleased others_may_run;
  return Model::parse(files, "<pickle>");
}

Model with_signature(const Model& model, const nb::dict& constants, const nb::dict& ignored) {
  std::map<size_t, Parameter> parameters;
  for (const auto [position, parameter] : ignored) {
    parameters[nb::cast<size_t>(position)] = {
        nb::cast<std::string>(parameter[0]),
        {element_of(parameter[1]), nb::cast<Shape>(parameter[2])}};
  }
  const std::map<ArgumentKey, Array> fixed = constants_of(constants);
  const GilReleased others_may_run;
  return model.with_signature(fixed, parameters);
}

Model parse_with_resources(const nb::bytes& text, const nb::dict& given) {
  std::map<std::string, Array> resources;
  for (const auto [name, array] : given)
    resources.emplace(nb::cast<std::string>(name), borrow(array));
  std::string bytes = string_of(text);
  const GilReleased others_may_run;
  return Model::parse_with_resources(std::move(bytes), resources);
}

std::vector<Array> borrow_all(const nb::list& arrays) {
  std::vector<Array> borrowed;
  for (const nb::handle array : arrays) borrowed.push_back(borrow(array));
  return borrowed;
}

/// For what asks only for the arguments' types.
std::vector<Array> without_elements(const ModelKernel& model, const std::vector<Shape>& shapes) {
  std::vector<Array> arrays;
  for (const Shape& shape : shapes)
    arrays.emplace_back(TensorType{model.inputs().at(arrays.size()).type.element, shape}, nullptr);
  return arrays;
}

void run_at(const Kernel& kernel, const std::vector<uintptr_t>& addresses,
            const std::vector<int64_t>& sizes) {
  const size_t arguments = kernel.arguments().size();
  if (addresses.size() != arguments + kernel.results().size() ||
      sizes.size() != kernel.dimensions().size())
    throw Error("a call needs an address for each array, and a size for each dimension");
  const auto* pointers = reinterpret_cast<void* const*>(addresses.data());
  const GilReleased others_may_run;
  kernel.run(pointers, pointers + arguments, sizes.data());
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
      .def_static("read",
                  [](const std::filesystem::path& path) {
                    return interruptibly([path](const Caller&) { return Model::read(path); });
                  })
      .def_static("parse",
                  [](const nb::bytes& given) {
                    return interruptibly([bytes = string_of(given)](const Caller&) mutable {
                      return Model::parse(std::move(bytes));
                    });
                  })
      .def_static("parse",
                  [](const nb::bytes& given, const std::filesystem::path& path) {
                    return interruptibly([bytes = string_of(given), path](const Caller&) mutable {
                      return Model::parse(std::move(bytes), path, path.parent_path());
                    });
                  })
      .def_static("parse_files", parse_files)
      .def_static("parse_with_resources", parse_with_resources)
      .def("files",
           [](const Model& model) {
             nb::dict files;
             for (const auto& [location, data] : model.files())
               files[bytes_of(location)] = bytes_of(data);
             return files;
           })
      .def("with_signature", with_signature)
      .def("find_input", &Model::find_input)
      .def("inputs",
           [](const Model& model) {
             nb::list list;
             for (const auto& [name, type] : model.inputs())
               list.append(nb::make_tuple(lenient_str(name), dtype_of(type.element), type.shape));
             return list;
           })
      .def("defaulted_inputs", &Model::defaulted_inputs)
      .def("overriding", &Model::overriding)
      .def("metadata", [](const Model& model) { return describe(model.metadata()); })
      .def("bind_if_settled",
           [](const Model& model, nb::handle source) {
             const Bindings bindings = bindings_of(source);
             const GilReleased others_may_run;
             return model.bind_if_settled(bindings);
           })
      .def("bind", [](const Model& model, nb::handle source, bool is_module) {
        const Bindings bindings = bindings_of(source);
        const GilReleased others_may_run;
        return is_module ? model.bind_module(bindings) : model.bind(bindings);
      });
}

void define_model_kernel(nb::module_& m) {
  nb::class_<ModelKernel>(m, "ModelKernel")
      .def("__init__",
           [](ModelKernel* self, const Model& model, nb::handle source) {
             new (self) ModelKernel(model, bindings_of(source));
           })
      .def("constants",
           [](const ModelKernel& self) {
             nb::dict constants;
             for (const auto& [key, array] : self.bindings().constants)
               constants[nb::cast(key)] = to_numpy(array);
             return constants;
           })
      .def("call", [](const ModelKernel& self, const nb::tuple& arguments,
                      nb::handle compile) { return call(self, arguments, compile); })
      .def("last_stage",
           [](const ModelKernel& self, const nb::list& arrays, nb::handle compile) {
             ModelKernel::Call call(self, borrow_all(arrays));
             advance(call, compile);
             return std::pair(call.kernel(),
                              call.has_run_stages() ? to_numpy(call.arguments()) : arrays);
           })
      .def("seed", &ModelKernel::seed)
      .def("program_for",
           [](const ModelKernel& self, const nb::list& arrays) {
             const std::vector<Array> arguments = borrow_all(arrays);
             const GilReleased others_may_run;
             return self.program_for(arguments);
           })
      .def("program_at",
           [](const ModelKernel& self, const std::vector<Shape>& shapes) {
             const GilReleased others_may_run;
             return self.program_for(without_elements(self, shapes));
           })
      .def("kernel_at",
           [](const ModelKernel& self, const std::vector<Shape>& shapes, nb::handle compile) {
             ModelKernel::Call call(self, without_elements(self, shapes));
             advance(call, compile);
             std::vector<Shape> results;
             for (const TensorType& type : call.kernel().result_types(call.arguments()))
               results.push_back(type.shape);
             return std::tuple(call.kernel(), call.kernel().sizes_of(call.arguments()), results);
           })
      .def("add", [](const ModelKernel& self, const nb::bytes& stage,
                     const Kernel& kernel) { self.add({string_of(stage), kernel}); })
      .def("variants", [](const ModelKernel& self) {
        nb::list variants;
        for (const auto& [stage, kernel] : self.variants())
          variants.append(nb::make_tuple(bytes_of(stage), nb::cast(kernel, nb::rv_policy::copy)));
        return variants;
      });
}

void define_program(nb::module_& m) {
  nb::class_<Program>(m, "Program")
      .def("arguments", [](const Program& program) { return describe(program.arguments()); })
      .def("text",
           [](const Program& program, std::string_view emit) {
             return lenient_str(program.text(dialect_of(emit)));
           })
      .def("interpret",
           [](const Program& program, const nb::tuple& given) {
             return to_numpy(
                 interruptibly([program, arguments = copies_of(given)](const Caller& caller) {
                   return program.interpret(arguments, caller.interrupted);
                 }));
           })
      .def("explain",
           [](const Program& program, nb::handle options) {
             return lenient_str(
                 interruptibly([program, how = GivenOptions(options)](const Caller& caller) {
                   return explain(program, how.with(caller));
                 }));
           })
      .def("optimize",
           [](const Program& program, nb::handle options) {
             Optimized result =
                 interruptibly([program, how = GivenOptions(options)](const Caller& caller) {
                   return optimize(program, how.with(caller));
                 });
             return std::pair(std::move(result.program), std::move(result.report));
           })
      .def(
          "compile",
          [](const Program& program, nb::handle options, nb::handle progress) {
            const auto work = [program, how = GivenOptions(options)](const Caller& caller) {
              return compile(program, how.with(caller));
            };
            return interruptibly(work, progress);
          },
          nb::arg(), nb::arg().none());
}

void define_kernel(nb::module_& m) {
  nb::class_<Kernel>(m, "Kernel")
      .def_static("load", &Kernel::load)
      .def_static(
          "deserialize",
          [](const nb::bytes& bytes) { return Kernel::deserialize({bytes.c_str(), bytes.size()}); })
      .def("serialize", [](const Kernel& kernel) { return bytes_of(kernel.serialize()); })
      .def("arguments", [](const Kernel& kernel) { return describe(kernel.arguments()); })
      .def("results", [](const Kernel& kernel) { return describe(kernel.results()); })
      .def("report", &Kernel::report)
      .def("seed", &Kernel::seed)
      .def("run_at", run_at)
      .def("overwritten_arguments", &Kernel::overwritten_arguments)
      .def("result_types",
           [](const Kernel& kernel, const nb::list& arrays) {
             std::vector<Parameter> results;
             for (const TensorType& type : kernel.result_types(borrow_all(arrays)))
               results.push_back({kernel.results()[results.size()].name, type});
             return describe(results);
           })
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
  stop_background_work_at_exit();
  m.def("bfloat16_from_dlpack", bfloat16_from_dlpack);
  m.def("is_result", is_result, nb::arg().none());
  m.attr("version") = isoform::version();
  define_errors(m);
  define_model(m);
  define_kernel(m);
  define_program(m);
  define_model_kernel(m);
  define_checks(m);
  define_xla(m);
  define_terms(m);
}
