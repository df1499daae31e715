#include "python/terms.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "driver/arrays.h"
#include "formats/complex.h"
#include "formats/declared.h"
#include "formats/einsum.h"
#include "formats/formulas.h"
#include "formats/indexing.h"
#include "formats/layers.h"
#include "ir/donations.h"
#include "python/arrays.h"
#include "python/sizes.h"
#include "support/error.h"
#include "support/task.h"

namespace isoform::python {
namespace {

using formats::Term;
using formats::Terms;
using ir::Affine;
using ir::Affines;
using ir::Ints;
using ir::ScalarOp;
using TermOrNumber = std::variant<Term, double>;

ScalarOp op_named(std::string_view name) {
  const auto found = std::ranges::find(ir::scalar_ops(), name, &ir::ScalarOpInfo::name);
  if (found == ir::scalar_ops().end()) fail("there is no op '{}'", name);
  return found->op;
}

formats::Operand operand(const TermOrNumber& given) {
  return std::visit([](auto held) { return formats::Operand(held); }, given);
}

void define_builder(nb::module_& m) {
  nb::enum_<ElementType> element(m, "Element");
  for (const ElementType type : ir::kElementTypes) element.value(ir::name(type).data(), type);

  nb::class_<ir::Tensor>(m, "Weight")
      .def("__init__", [](ir::Tensor* self, ElementType type, const Ints& shape,
                          uintptr_t address) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        new (self)
            ir::Tensor(driver::snapshot(Array({type, shape}, reinterpret_cast<void*>(address))));
      });

  // Its terms point into it, so Python keeps it for as long as it uses them.
  nb::class_<ir::Builder>(m, "Builder")
      .def(nb::init<>())
      .def("argument",
           [](ir::Builder& b, ElementType type, const Affines& shape) {
             return Term(b, b.argument(ir::Type::of(type, shape)));
           })
      .def("constant",
           [](ir::Builder& b, const ir::Tensor& weight) { return Term(b, b.constant(weight)); })
      .def("real",
           [](ir::Builder& b, double value, ElementType type) {
             return Term(b, b.scalar(ir::Scalar::of_float(type, value)));
           })
      .def("integer", [](ir::Builder& b, const Affine& value,
                         ElementType type) { return Term(b, b.size(value, type)); })
      .def("iota",
           [](ir::Builder& b, const Affines& shape, int64_t axis) {
             return Term(b, b.iota(ir::Type::of(ElementType::I64, shape), axis));
           })
      .def("require",
           [](ir::Builder& b, Term holds, std::string message, std::string place) {
             b.require(holds.value(), {std::move(message), std::move(place)});
           })
      .def("locate", [](ir::Builder& b, std::string place, std::string origin) {
        b.set_location(std::make_shared<Location>(Location{std::move(place), std::move(origin)}));
      });
}

void define_operators(nb::class_<Term>& term) {
  using enum ScalarOp;
  constexpr std::pair<const char*, ScalarOp> kOperators[] = {
      {"add", Add}, {"sub", Subtract}, {"mul", Multiply}, {"truediv", Divide}, {"mod", Remainder},
      {"and", And}, {"or", Or},        {"xor", Xor},      {"eq", Eq},          {"ne", Ne},
      {"lt", Lt},   {"le", Le},        {"gt", Gt},        {"ge", Ge}};
  for (const auto& [name, op] : kOperators) {
    term.def(fmt::format("__{}__", name).c_str(),
             [op](Term x, const TermOrNumber& y) { return x.apply(op, operand(y)); });
    if (!ir::is_comparison(op))
      term.def(fmt::format("__r{}__", name).c_str(),
               [op](Term y, double x) { return formats::elementwise(op, {x, y}); });
  }
  term.def("__neg__", [](Term x) { return -x; })
      .def("__invert__", [](Term x) { return ~x; })
      .def("__bool__",
           [](Term) -> bool {
             throw nb::type_error("the value of a term is not known while it is read");
           })
      .def("__abs__", [](Term x) { return abs(x); })
      .def("apply", [](Term x, std::string_view op) { return x.apply(op_named(op)); })
      .def("apply", [](Term x, std::string_view op,
                       const TermOrNumber& y) { return x.apply(op_named(op), operand(y)); })
      .def("select", [](Term p, const TermOrNumber& x,
                        const TermOrNumber& y) { return select(p, operand(x), operand(y)); })
      .def("special",
           [](Term x, std::string_view name) { return formats::special_function(name)(x); })
      .def("logarithm", formats::logarithm)
      .def("hypot", [](Term x, Term y) { return abs(formats::Complex{x, y}); })
      .def("copy_sign", formats::copy_sign)
      .def("next_after", formats::next_after);
}

void define_movement(nb::class_<Term>& term) {
  term.def("reshape", [](Term x, const Affines& shape) { return x.reshape(shape); })
      .def("broadcast_to", [](Term x, const Affines& shape) { return x.broadcast_to(shape); })
      .def("broadcast",
           [](Term x, const Affines& shape, const Ints& dims) { return x.broadcast(shape, dims); })
      .def("strided",
           [](Term flat, const Ints& shape, const Ints& strides, int64_t offset) {
             Affine position = offset;
             for (int k = 0; k < std::ssize(shape); ++k)
               position = position + Affine::dim(k) * strides.at(k);
             return flat.sibling(flat.builder().reindex(flat.value(), shape, {position}));
           })
      .def("padded",
           [](Term x, Term fill, const Affines& low, const Affines& high, const Ints& interior) {
             return x.sibling(x.builder().pad(x.value(), fill.value(), low, high, interior));
           })
      .def("updated",
           [](Term x, Term update, const Terms& starts) {
             return x.sibling(x.builder().add(ir::kDynamicUpdateSlice,
                                              values_of(ir::join({x, update}, starts))));
           })
      .def("unsqueeze", &Term::unsqueeze)
      .def("flatten", &Term::flatten)
      .def("transpose", &Term::transpose)
      .def("move_axis", &Term::move_axis)
      .def("slice", &Term::slice)
      .def("at", &Term::at)
      .def("reverse", &Term::reverse)
      .def("spread", &Term::spread)
      .def("gather", &Term::gather)
      .def("take", &Term::take)
      .def("taken_along", formats::taken_along)
      .def("scattered", [](Term rows, Term positions, Term updates, std::string_view combiner) {
        return scattered(rows, positions, updates,
                         combiner.empty() ? std::nullopt : std::optional(op_named(combiner)));
      });
}

void define_term(nb::module_& m) {
  nb::class_<Term> term(m, "Term");
  define_operators(term);
  define_movement(term);
  term.def_prop_ro("element", &Term::element)
      .def_prop_ro("rank", &Term::rank)
      .def_prop_ro("shape", [](Term x) { return x.extents(); })
      .def("to", &Term::to)
      .def("bits_as", &Term::as)
      .def("widened", &Term::widened)
      .def("like", [](Term x, double number) { return x.like(number); })
      .def("number", &Term::number)
      .def("reduce", [](Term x, const Ints& axes,
                        std::string_view op) { return x.reduce(axes, op_named(op)); })
      .def("running_total",
           [](Term x, int64_t axis, std::string_view op) {
             return running_total(x, axis, op_named(op));
           })
      .def("first_extreme",
           [](Term x, int64_t axis, std::string_view op) {
             return first_extreme(x, axis, op_named(op));
           })
      .def("sorted", formats::sorted)
      .def("mean", formats::mean)
      .def("softmax", formats::softmax)
      .def("log_softmax", formats::log_softmax)
      .def("gelu", formats::gelu)
      .def("standardize",
           [](Term x, const Ints& axes, double epsilon) {
             const auto [values, mean, inverse] = standardize(x, axes, epsilon);
             return std::tuple(values, mean, inverse);
           })
      .def("matmul", formats::matmul)
      .def("convolve", formats::convolve, nb::arg(), nb::arg().none(), nb::arg(), nb::arg())
      .def("convolve_transposed", formats::convolve_transposed, nb::arg(), nb::arg().none(),
           nb::arg(), nb::arg());
  m.def("concatenate", formats::concatenate).def("einsum", formats::einsum);

  nb::class_<formats::Slide>(m, "Slide")
      .def(nb::init<Affines, Ints, Ints, Ints, Affines, Affines>());
  nb::class_<formats::Pool>(m, "Pool")
      .def(nb::init<const formats::Slide&, bool>())
      .def("reduce", [](const formats::Pool& pool, Term x,
                        std::string_view op) { return pool.reduce(x, op_named(op)); })
      .def("average", &formats::Pool::average)
      .def("where_greatest", &formats::Pool::where_greatest);
}

using Declared = std::pair<ElementType, std::vector<std::variant<int64_t, std::string>>>;

/// `reader` takes a Builder and its arguments. It gives the results, and pairs of an argument and
/// the result that may take its memory. The caller keeps it alive.
Model model_of(std::string name, const std::vector<Declared>& inputs, nb::handle reader) {
  formats::Reading reading{std::move(name)};
  for (const auto& [element, shape] : inputs) {
    std::vector<formats::DeclaredSize> sizes;
    for (const auto& size : shape) {
      const auto* number = std::get_if<int64_t>(&size);
      sizes.push_back(number ? formats::DeclaredSize{*number}
                             : formats::DeclaredSize{{}, std::get<std::string>(size)});
    }
    reading.inputs.push_back({fmt::format("in{}", reading.inputs.size()), element, sizes});
  }
  reading.read = [reader](const std::vector<ir::Type>& types) {
    ir::Program program;
    run_outside_tasks([&] {
      const nb::gil_scoped_acquire held;
      const nb::object owner = nb::cast(ir::Builder());
      auto& b = nb::cast<ir::Builder&>(owner);
      Terms arguments;
      for (const ir::Type& type : types) arguments.emplace_back(b, b.argument(type));
      try {
        const auto [results, pairs] =
            nb::cast<std::pair<Terms, std::vector<std::pair<int, int>>>>(reader(owner, arguments));
        std::vector<ir::Donation> donations;
        for (const auto& [argument, result] : pairs) donations.push_back({argument, result});
        program = ir::with_donations(b.finish(values_of(results)), donations);
      } catch (const nb::python_error& error) {
        rethrow_if_undecided(error);
        if (error.matches(PyExc_Exception)) fail("{}", nb::str(error.value()).c_str());
        throw;
      }
    });
    return program;
  };
  return Model(std::move(reading));
}

}  // namespace

void define_terms(nb::module_& m) {
  define_sizes(m);
  define_builder(m);
  define_term(m);
  m.def("model_of", model_of);
}

}  // namespace isoform::python
