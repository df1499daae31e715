#include "python/options.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/arrays.h"
#include "python/text.h"

namespace isoform::python {
namespace {

double ask_price(nb::handle cost, const PricedOperation& op) {
  nb::list operands;
  for (const TensorType& type : op.operand_types)
    operands.append(nb::make_tuple(dtype_of(type.element), type.shape));
  nb::dict attributes;
  for (const auto& [name, value] : op.attributes) {
    const auto as_object = [&]<class T>(const T& held) -> nb::object {
      if constexpr (std::is_same_v<T, ElementType>) {
        return nb::borrow(dtype_of(held));
      } else if constexpr (std::is_same_v<T, std::string>) {
        return lenient_str(held);
      } else {
        return nb::cast(held);
      }
    };
    attributes[lenient_str(name)] = std::visit(as_object, value);
  }
  return nb::cast<double>(cost(lenient_str(op.name), dtype_of(op.type.element), op.type.shape,
                               operands, attributes, op.is_constant, op.seconds));
}

}  // namespace

RuleFile rule_file_of(nb::handle given) {
  return {nb::cast<std::string>(given[0]), string_of(nb::cast<nb::bytes>(given[1]))};
}

Numerics numerics_of(std::string_view name) {
  return name == "strict" ? Numerics::Strict : Numerics::Relaxed;
}
Dialect dialect_of(std::string_view name) {
  return name == "linalg" ? Dialect::Linalg : Dialect::StableHlo;
}

GivenOptions::GivenOptions(nb::handle given) : cost_(nb::object(given.attr("cost"))) {
  const auto field = [&]<class T>(const char* name, T& value) {
    value = nb::cast<T>(given.attr(name));
  };
  const auto word = [&](const char* name) { return nb::cast<std::string>(given.attr(name)); };
  options_.numerics = numerics_of(word("numerics"));
  options_.dialect = dialect_of(word("emit"));
  if (word("extract") == "exact") options_.extraction = Extraction::Exact;
  for (const nb::handle file : given.attr("rules")) options_.rules.push_back(rule_file_of(file));
  field("optimize", options_.optimize);
  field("allow_unproved_rules", options_.allow_unproved_rules);
  field("disabled_rules", options_.disabled_rules);
  field("why", options_.why);
  field("node_limit", options_.limits.nodes);
  field("match_limit", options_.limits.matches);
  field("iteration_limit", options_.limits.iterations);
  field("time_limit", options_.limits.seconds);
  field("require_proved_kernels", options_.require_proved_kernels);
  field("threads", options_.threads);
  field("cache", options_.cache);
  field("assume_in_range", options_.assume_in_range);
}

Options GivenOptions::with(const Caller& caller) const {
  Options options = options_;
  options.interrupted = caller.interrupted;
  options.progress = caller.progress;
  if (!cost_.is_none()) {
    options.cost = [cost = cost_, &caller](const PricedOperation& op) {
      double price = 0;
      caller.run_on_own_thread([&] { price = ask_price(cost, op); });
      return price;
    };
  }
  return options;
}

}  // namespace isoform::python
