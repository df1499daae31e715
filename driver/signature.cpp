#include "driver/signature.h"

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <nlohmann/json.hpp>

#include "driver/arrays.h"
#include "ir/rebuild.h"
#include "support/error.h"
#include "support/text.h"

namespace isoform::driver {
namespace {

using ir::Affine;
using nlohmann::json;

json to_json(const std::vector<Parameter>& parameters) {
  json list = json::array();
  for (const auto& [name, type] : parameters) {
    list.push_back({{"name", name}, {"type", ir::name(type.element)}, {"shape", type.shape}});
  }
  return list;
}

std::vector<Parameter> parameters_from(const json& list) {
  std::vector<Parameter> parameters;
  for (const json& entry : list) {
    const auto* element = std::ranges::find(ir::kElements, entry.at("type").get<std::string>(),
                                            &ir::ElementInfo::name);
    if (element == ir::kElements.end()) fail("the kernel uses an unknown element type");
    parameters.push_back({entry.at("name"), {element->type, entry.at("shape")}});
  }
  return parameters;
}

/// Stored by name, so that the enumeration may change.
constexpr std::pair<ir::AffineAtom::Kind, std::string_view> kOperators[] = {
    {ir::AffineAtom::Kind::Product, "*"},
    {ir::AffineAtom::Kind::FloorDiv, "floordiv"},
    {ir::AffineAtom::Kind::Mod, "mod"},
    {ir::AffineAtom::Kind::Min, "min"},
    {ir::AffineAtom::Kind::Max, "max"}};

/// The offset, and then each term: [coefficient, dimension] or [coefficient, operator, a, b].
json to_json(const Affine& e) {
  json sum = json::array({e.offset()});
  for (const auto& [atom, coefficient] : e.terms()) {
    const auto* op =
        std::ranges::find(kOperators, atom->kind, [](const auto& entry) { return entry.first; });
    sum.push_back(atom->is_variable() ? json::array({coefficient, atom->index})
                                      : json::array({coefficient, op->second, to_json(atom->lhs),
                                                     to_json(atom->rhs)}));
  }
  return sum;
}

Affine affine_from(const json& sum) {
  Affine e = sum.at(0).get<int64_t>();
  for (auto term = sum.begin() + 1; term != sum.end(); ++term) {
    const int64_t coefficient = term->at(0);
    if (term->size() == 2) {
      e = e + Affine::symbol(term->at(1)) * coefficient;
      continue;
    }
    const auto* op = std::ranges::find(kOperators, term->at(1).get<std::string>(),
                                       [](const auto& entry) { return entry.second; });
    if (op == std::end(kOperators)) fail("the kernel was stored by a later release of isoform");
    e = e + combine(op->first, affine_from(term->at(2)), affine_from(term->at(3))) * coefficient;
  }
  return e;
}

bool holds(const ir::Constraint& c, std::span<const int64_t> sizes) {
  const int64_t value = c.value.evaluate({}, sizes);
  return c.is_equality ? value == 0 : value >= 0;
}

bool has_rank(const Array& given, const Parameter& expected) {
  return given.type().element == expected.type.element &&
         given.type().shape.size() == expected.type.shape.size();
}

bool has_fixed_sizes(const Array& given, const Parameter& expected) {
  return std::ranges::equal(
      given.type().shape, expected.type.shape,
      [](int64_t size, int64_t wanted) { return wanted < 0 || size == wanted; });
}

int64_t size_at(std::span<const Array> given, const ir::Dimension::Place& place) {
  return given[place.argument].type().shape[place.axis];
}

}  // namespace

Signature Signature::of(const ir::Program& program) {
  const ir::Boundary& boundary = program.boundary();
  Signature signature{arguments_of(program),
                      results_of(program),
                      boundary.dimensions,
                      ir::size_checks(boundary),
                      {},
                      boundary.donations};
  const ir::Affines open_sizes = ir::open_sizes_of(boundary.dimensions);
  for (size_t k = 0; k < signature.results.size() && !open_sizes.empty(); ++k) {
    ir::Affines& shape =
        signature.result_shapes.emplace_back(program[program.results()[k]].type.extents());
    for (Affine& size : shape) size = size.at_sizes(open_sizes);
  }
  for (const ir::Donation& donation : boundary.donations)
    signature.donation_bounds.push_back(program[donation.argument].type.shape);
  signature.draws_noise = boundary.draws_noise;
  if (boundary.sequel) {
    signature.sequel = {boundary.sequel->key, boundary.sequel->forwarded};
    const std::vector<int> users = ir::user_counts(program);
    std::ranges::copy_if(boundary.sequel->forwarded, std::back_inserter(signature.unread),
                         [&](int64_t k) { return users[k] == 0; });
  }
  return signature;
}

bool Signature::fits(std::span<const Array> given) const {
  if (!std::ranges::equal(given, arguments, has_rank)) return false;
  boost::container::small_vector<int64_t, 8> sizes;
  for (const ir::Dimension& dimension : dimensions)
    sizes.push_back(size_at(given, dimension.places[0]));
  const auto is_met = [&](const ir::SizeCheck& check) {
    return holds(check.constraint, {sizes.data(), sizes.size()});
  };
  const auto agrees = [&](const ir::Dimension& dimension, int64_t size) {
    return std::ranges::all_of(dimension.places,
                               [&](const auto& place) { return size_at(given, place) == size; });
  };
  return std::ranges::all_of(checks, is_met) && std::ranges::equal(dimensions, sizes, agrees) &&
         std::ranges::equal(given, arguments, has_fixed_sizes);
}

ir::Ints Signature::sizes_of(std::span<const Array> given) const {
  if (given.size() != arguments.size()) {
    fail("the program takes {} argument{}, not {}", arguments.size(),
         arguments.size() == 1 ? "" : "s", given.size());
  }
  const auto require_each = [&](const auto& is_right) {
    for (size_t k = 0; k < given.size(); ++k) {
      if (is_right(given[k], arguments[k])) continue;
      fail("argument {} ('{}') must be {}, not {}", k, arguments[k].name, arguments[k].type.str(),
           given[k].type().str());
    }
  };
  require_each(has_rank);
  ir::Ints sizes;
  for (const ir::Dimension& dimension : dimensions) {
    const ir::Dimension::Place& first = dimension.places[0];
    sizes.push_back(size_at(given, first));
    for (const ir::Dimension::Place& place : dimension.places) {
      if (size_at(given, place) == sizes.back()) continue;
      fail("dimension '{}' is {} in '{}', but {} in '{}'", dimension.name, sizes.back(),
           arguments[first.argument].name, size_at(given, place), arguments[place.argument].name);
    }
  }
  check(sizes);
  require_each(has_fixed_sizes);
  return sizes;
}

void Signature::check(std::span<const int64_t> sizes) const {
  for (const auto& [constraint, message] : checks) {
    if (holds(constraint, sizes)) continue;
    fail("{}, but the call has {}", message,
         joined(ir::range(0, std::ssize(sizes)), ", ",
                [&](int64_t k) { return fmt::format("{} = {}", dimensions[k].name, sizes[k]); }));
  }
}

TensorType Signature::argument_type(size_t k, std::span<const int64_t> sizes) const {
  TensorType type = arguments[k].type;
  for (size_t dimension = 0; dimension < sizes.size(); ++dimension) {
    for (const auto& [argument, axis] : dimensions[dimension].places) {
      if (argument == k) type.shape[axis] = sizes[dimension];
    }
  }
  return type;
}

TensorType Signature::result_type(size_t k, std::span<const int64_t> sizes) const {
  TensorType type = results[k].type;
  for (size_t axis = 0; axis < type.shape.size(); ++axis) {
    if (type.shape[axis] < 0) type.shape[axis] = result_shapes[k][axis].evaluate({}, sizes);
  }
  return type;
}

void Signature::write(json& description) const {
  description["arguments"] = to_json(arguments);
  description["results"] = to_json(results);
  if (draws_noise) description["draws_noise"] = true;
  if (sequel)
    description["sequel"] = {
        {"key", sequel->key}, {"forwarded", sequel->forwarded}, {"unread", unread}};
  for (const ir::Dimension& dimension : dimensions) {
    json places = json::array();
    for (const auto& [argument, axis] : dimension.places) places.push_back({argument, axis});
    description["dimensions"].push_back({{"name", dimension.name},
                                         {"places", places},
                                         {"low", dimension.range.low},
                                         {"high", dimension.range.high}});
  }
  for (const auto& [constraint, message] : checks) {
    description["size_checks"].push_back({{"value", to_json(constraint.value)},
                                          {"is_equality", constraint.is_equality},
                                          {"message", message}});
  }
  for (const ir::Affines& shape : result_shapes) {
    json& sizes = description["result_shapes"].emplace_back(json::array());
    for (const Affine& size : shape) sizes.push_back(to_json(size));
  }
  for (size_t k = 0; k < donations.size(); ++k) {
    const auto& [argument, result, growing_axis, is_asked] = donations[k];
    description["donations"].push_back({{"argument", argument},
                                        {"result", result},
                                        {"growing_axis", growing_axis},
                                        {"is_asked", is_asked},
                                        {"bounds", donation_bounds[k]}});
  }
}

Signature Signature::read(const json& description) {
  Signature signature{parameters_from(description.at("arguments")),
                      parameters_from(description.at("results"))};
  signature.draws_noise = description.value("draws_noise", false);
  if (const auto sequel = description.find("sequel"); sequel != description.end()) {
    signature.sequel = {sequel->at("key"), sequel->at("forwarded")};
    sequel->at("unread").get_to(signature.unread);
  }
  for (const json& entry : description.value("dimensions", json::array())) {
    ir::Dimension& dimension = signature.dimensions.emplace_back(
        ir::Dimension{entry.at("name"), {}, {entry.at("low"), entry.at("high")}});
    for (const json& place : entry.at("places"))
      dimension.places.push_back({place.at(0), place.at(1)});
  }
  for (const json& entry : description.value("size_checks", json::array())) {
    signature.checks.push_back(
        {{affine_from(entry.at("value")), entry.at("is_equality")}, entry.at("message")});
  }
  for (const json& sizes : description.value("result_shapes", json::array())) {
    std::ranges::transform(sizes, std::back_inserter(signature.result_shapes.emplace_back()),
                           affine_from);
  }
  for (const json& entry : description.value("donations", json::array())) {
    signature.donations.push_back(
        {entry.at("argument"), entry.at("result"), entry.at("growing_axis"), entry.at("is_asked")});
    signature.donation_bounds.push_back(entry.at("bounds"));
  }
  return signature;
}

ir::Program at_dimensions(const ir::Program& program, const ir::Ints& sizes) {
  ir::Affines open_sizes = ir::open_sizes_of(program.boundary().dimensions);
  for (Affine& size : open_sizes) size = size.evaluate({}, sizes);
  return sizes.empty() ? program : ir::at_sizes(program, open_sizes);
}

void require_fixed_sizes(const ir::Program& program, std::string_view for_what) {
  const std::vector<ir::Dimension>& dimensions = program.boundary().dimensions;
  if (!dimensions.empty())
    fail("{} needs one size for dimension '{}', not a range", for_what, dimensions[0].name);
}

}  // namespace isoform::driver
