#include "driver/api/input_sizes.h"

#include <algorithm>

#include "ir/limits.h"
#include "ir/open_sizes.h"
#include "support/error.h"
#include "support/text.h"

namespace isoform::driver {
namespace {

using formats::DeclaredInput;

std::string dimension_name(const DeclaredInput& input, size_t axis) {
  const std::string symbol = input.dimensions ? (*input.dimensions)[axis].symbol : "";
  return symbol.empty() ? fmt::format("{}[{}]", input.name, axis) : symbol;
}

/// A batch comes first in an argument that has other open axes. One of them at 1, as in a decoder's
/// step, asks for other loops than many rows do. A batch of 1 does so only together with that,
/// or with the empty cache of a decoder's first step.
void choose_classes(OpenArguments& open, const ir::Ints& unranged) {
  const auto is_batch = [&](int64_t k) {
    return std::ranges::any_of(open.dimensions[k].places, [&](const ir::Dimension::Place& place) {
      const ir::Affines& shape = open.types[place.argument].second;
      return place.axis == 0 && std::ranges::any_of(shape, [&](const ir::Affine& size) {
               return !size.is_constant() && size != shape[0];
             });
    });
  };
  const ir::Ints& sizes = open.call.value();
  const bool may_decode =
      std::ranges::any_of(unranged, [&](int64_t k) { return sizes[k] <= 1 && !is_batch(k); });
  for (const int64_t k : unranged)
    open.dimensions[k].range = ir::class_of(sizes[k], is_batch(k), !is_batch(k) || may_decode);
}

}  // namespace

std::vector<ir::Type> OpenArguments::at(const ir::Affines& sizes) const {
  std::vector<ir::Type> all;
  for (auto [element, shape] : types) {
    for (ir::Affine& size : shape) size = size.substitute({}, sizes);
    ir::check_limits(all.emplace_back(ir::Type::of(element, shape)));
  }
  return all;
}

InputSizes::InputSizes(const std::vector<DeclaredInput>& inputs,
                       const std::map<std::string, Shape>& shapes,
                       const std::map<std::string, Shape>& constants,
                       std::map<std::string, Range> ranges)
    : inputs_(inputs), ranges_(std::move(ranges)) {
  const std::string listed =
      joined(inputs, "\n  ", [](auto& in) { return in.name + ": " + in.type_str(); });
  for (const auto& [name, shape] : shapes) {
    if (const auto input = std::ranges::find(inputs, name, &DeclaredInput::name);
        input != inputs.end()) {
      bind(*input, shape);
    } else if (has_dimension(name)) {
      if (shape.size() != 1) fail("dimension '{}' takes one size, not {}", name, ir::str(shape));
      given_symbols_[name] = shape[0];
    } else {
      fail("'{}' is neither an input nor a dimension. The inputs are:\n  {}", name, listed);
    }
  }
  for (const auto& [name, range] : ranges_) {
    if (!has_dimension(name)) fail("'{}' is not a dimension. The inputs are:\n  {}", name, listed);
    if (given_symbols_.contains(name) || seen_symbols_.contains(name))
      fail("dimension '{}' is given both a size and a range", name);
    if (range.low < 0 || range.low > range.high || range.high > ir::kMaxElements)
      fail("{}..{} is not a range of sizes for dimension '{}'", range.low, range.high, name);
  }
  for (const DeclaredInput& input : inputs) {
    if (const auto constant = constants.find(input.name); constant != constants.end())
      bind(input, constant->second);
    else
      arguments_.push_back(&input);
  }
}

bool InputSizes::has_dimension(const std::string& name) const {
  return std::ranges::any_of(inputs_, [&](const DeclaredInput& input) {
    for (size_t axis = 0; input.dimensions && axis < input.dimensions->size(); ++axis) {
      if (!(*input.dimensions)[axis].size && dimension_name(input, axis) == name) return true;
    }
    return false;
  });
}

void InputSizes::bind(const DeclaredInput& input, const Shape& shape) {
  shapes_[input.name] = shape;
  if (!input.dimensions) return;
  bool fits = shape.size() == input.dimensions->size();
  for (size_t k = 0; fits && k < shape.size(); ++k) {
    const auto& [size, symbol] = (*input.dimensions)[k];
    fits = !size || *size == shape[k];
    if (!symbol.empty()) seen_symbols_[symbol].insert(shape[k]);
  }
  if (!fits)
    fail("input '{}' is {}, which shape {} does not fit", input.name, input.type_str(),
         ir::str(shape));
}

std::optional<int64_t> InputSizes::size_of(const DeclaredInput& input, size_t axis) const {
  if (const auto given = shapes_.find(input.name); given != shapes_.end())
    return given->second[axis];
  if (!input.dimensions) return std::nullopt;
  if (const auto size = (*input.dimensions)[axis].size) return size;
  const std::string name = dimension_name(input, axis);
  if (const auto given = given_symbols_.find(name); given != given_symbols_.end())
    return given->second;
  const auto seen = seen_symbols_.find(name);
  if (seen == seen_symbols_.end() || seen->second.size() != 1 || ranges_.contains(name))
    return std::nullopt;
  return *seen->second.begin();
}

bool InputSizes::is_settled(const DeclaredInput& input) const {
  if (!input.dimensions) return shapes_.contains(input.name);
  return std::ranges::all_of(ir::range(0, std::ssize(*input.dimensions)), [&](int64_t axis) {
    return size_of(input, axis) || ranges_.contains(dimension_name(input, axis));
  });
}

bool InputSizes::is_settled() const {
  return std::ranges::all_of(arguments_,
                             [&](const DeclaredInput* input) { return is_settled(*input); });
}

OpenArguments InputSizes::arguments() const {
  for (const DeclaredInput* input : arguments_) {
    if (is_settled(*input)) continue;
    size_t axis = 0;
    while (input->dimensions &&
           (size_of(*input, axis) || ranges_.contains(dimension_name(*input, axis))))
      ++axis;
    fail("input '{0}' is {1}; give its sizes with --shape {0}=AxBx...{2}", input->name,
         input->type_str(),
         input->dimensions
             ? fmt::format(", or a range with --shape {}=LOW..HIGH", dimension_name(*input, axis))
             : "");
  }
  return make(nullptr);
}

OpenArguments InputSizes::arguments_for(const std::vector<Shape>& call) const {
  if (call.size() != arguments_.size())
    fail("the model takes {} arguments, not {}", arguments_.size(), call.size());
  return make(&call);
}

OpenArguments InputSizes::make(const std::vector<Shape>* call) const {
  OpenArguments open;
  ir::Ints sizes, unranged;
  std::map<std::pair<std::string, int64_t>, int> numbers;  // By name and size.
  for (int k = 0; k < std::ssize(arguments_); ++k) {
    const DeclaredInput& input = *arguments_[k];
    const size_t rank = shapes_.contains(input.name) ? shapes_.at(input.name).size()
                        : input.dimensions           ? input.dimensions->size()
                                                     : (*call)[k].size();
    const auto require = [&](bool fits) {
      const std::string own = shapes_.contains(input.name)
                                  ? TensorType{input.element, shapes_.at(input.name)}.str()
                                  : input.type_str();
      if (!fits)
        fail("input '{}' is {}, which shape {} does not fit", input.name, own, ir::str((*call)[k]));
    };
    if (call) require((*call)[k].size() == rank);
    ir::Affines& shape = open.types.emplace_back(input.element, ir::Affines()).second;
    for (int axis = 0; axis < rank; ++axis) {
      const std::string name = dimension_name(input, axis);
      const int64_t here = call ? (*call)[k][axis] : 0;
      const std::optional<int64_t> size = size_of(input, axis);
      if (size && (!call || *size == here || !seen_symbols_.contains(name) ||
                   shapes_.contains(input.name))) {
        if (call && *size != here && given_symbols_.contains(name))
          fail("dimension '{}' must be {}, not {}", name, *size, here);
        if (call) require(*size == here);
        shape.emplace_back(*size);
        continue;
      }
      const auto range = ranges_.find(name);
      if (call && range != ranges_.end() && (here < range->second.low || here > range->second.high))
        fail("dimension '{}' must be from {} to {}, not {}", name, range->second.low,
             range->second.high, here);
      const auto [entry, is_new] = numbers.try_emplace({name, here}, numbers.size());
      if (is_new) {
        const bool is_taken = std::ranges::count(open.dimensions, name, &ir::Dimension::name) > 0;
        ir::Dimension& dimension = open.dimensions.emplace_back(
            ir::Dimension{is_taken ? fmt::format("{} of {}", name, input.name) : name});
        if (range == ranges_.end())
          unranged.push_back(entry->second);
        else
          dimension.range = {range->second.low, range->second.high};
        sizes.push_back(here);
      }
      open.dimensions[entry->second].places.push_back({k, axis});
      shape.push_back(ir::Affine::symbol(entry->second));
    }
  }
  // Or a call at which they are equal would take this kernel if it is there, and otherwise another.
  for (auto lesser = numbers.begin(); lesser != numbers.end(); ++lesser) {
    const auto greater = std::next(lesser);
    if (greater == numbers.end() || greater->first.first != lesser->first.first) continue;
    open.conditions.push_back(
        {below(ir::Affine::symbol(lesser->second), ir::Affine::symbol(greater->second)),
         "a name that stands for several sizes"});
  }
  if (call) {
    open.call = sizes;
    choose_classes(open, unranged);
  }
  return open;
}

}  // namespace isoform::driver
