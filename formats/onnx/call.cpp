#include "formats/onnx/call.h"

#include <algorithm>

#include "formats/onnx/import.h"
#include "formats/onnx/support.h"
#include "support/error.h"
#include "support/text.h"

namespace isoform::formats::onnx {

void check_table_size(int64_t entries) {
  constexpr int64_t kMaxTableSize = 1 << 24;
  if (entries > kMaxTableSize) {
    fail("it needs a table of {} entries; the limit is {}", entries, kMaxTableSize);
  }
}

Term Item::tensor() const {
  if (is_sequence) fail("a sequence stands where a tensor must");
  return terms[0];
}

Item Item::map(const std::function<Term(Term)>& function) const {
  Item mapped = *this;
  for (Term& term : mapped.terms) term = function(term);
  return mapped;
}

Terms tensors_of(const Items& items) {
  Terms tensors;
  for (const Item& item : items) tensors.push_back(item.tensor());
  return tensors;
}

Item constant_of(ir::Builder& builder, const StoredTensor& stored) {
  const NarrowType* narrow = narrow_type(stored.data_type);
  if (!narrow) return Term(builder, builder.constant(stored.value()));
  return {decoded(*narrow, Term(builder, builder.constant(stored.data)), stored.shape), narrow};
}

Items OpTranslation::operator()(const Call& call) const {
  if (const auto* whole = std::get_if<Items (*)(const Call&)>(&translate)) return (*whole)(call);
  const auto* one = std::get_if<Term (*)(const Call&)>(&translate);
  const NarrowType* narrow = call.has_input(0) ? call.item(0).narrow : nullptr;
  Items results;
  for (const Term result : one ? Terms{(*one)(call)} : std::get<1>(translate)(call))
    results.emplace_back(result, narrow && narrow->holder == result.element() ? narrow : nullptr);
  return results;
}

const Item& Call::item(size_t k) const {
  if (!has_input(k)) fail("input {} is missing", k);
  return *given[k];
}

Term Call::input(size_t k) const { return item(k).tensor(); }

std::optional<Term> Call::optional_input(size_t k) const {
  return has_input(k) ? std::optional(input(k)) : std::nullopt;
}

Terms Call::as(std::string_view op, const std::vector<std::optional<Term>>& inputs,
               const std::map<std::string, Ints>& attributes) const {
  GraphNode other = node;
  other.inputs.clear();
  other.op_type = op.substr(op.rfind('.') + 1);
  for (const auto& [name, integers] : attributes) other.attributes[name] = {.integers = integers};
  Call call{importer, builder, sizes, other};
  for (const std::optional<Term>& term : inputs) {
    call.given.emplace_back(term);
    const auto is_it = [&](const auto& own) {
      return own && term && own->terms.size() == 1 && own->terms[0].value() == term->value();
    };
    const size_t k = std::ranges::find_if(given, is_it) - given.begin();
    other.inputs.push_back(k < given.size() ? node.inputs[k]
                                            : fmt::format("{} of {}", other.inputs.size(), op));
  }
  return tensors_of(op_translations().at(op)(call));
}

Affine Call::size_from(Term count, Terms* kept) const {
  const auto output = std::ranges::find_if_not(node.outputs, &std::string::empty);
  const Terms all =
      importer.settled({output == node.outputs.end() ? "" : *output, "size"},
                       ir::join({count.to(ElementType::I64)}, kept ? *kept : Terms()));
  if (kept) kept->assign(all.begin() + 1, all.end());
  return sizes.elements(all[0].value()).value()[0];
}

Term Call::input(size_t k, int rank) const {
  const Term term = input(k);
  if (term.rank() != rank) {
    fail("input '{}' is {}, but must have rank {}", node.inputs[k], term.type().str(), rank);
  }
  return term;
}

Terms Call::inputs() const {
  Terms terms{input(0)};
  for (size_t k = 1; k < given.size(); ++k) terms.push_back(input(k));
  return terms;
}

void Call::check_same_element_type() const {
  for (size_t k = 0; k < given.size(); ++k) {
    if (has_input(k) && input(k).element() != input(0).element()) {
      fail("{} and {} have different element types", input(0).type().str(), input(k).type().str());
    }
  }
}

void Call::require_at_run_time(Term holds, std::string_view otherwise) const {
  builder.require(holds.value(), {fmt::format("{}: {}", node.str(), otherwise)});
}

ir::Tensor Call::constant(size_t k) const {
  check_table_size(input(k).count());
  if (auto value = sizes.numbers(input(k).value())) return *value;
  throw Waiting{{input(k).value()}};
}

ir::Scalar Call::constant_scalar(size_t k) const {
  if (input(k).count() != 1) {
    fail("input '{}' is {}, but must be one number", node.inputs[k], input(k).type().str());
  }
  return constant(k).at(0);
}

std::vector<double> Call::constant_reals(size_t k) const {
  if (!has_input(k)) return {};
  const ir::Tensor tensor = constant(k);
  std::vector<double> reals(tensor.type().count());
  for (size_t i = 0; i < reals.size(); ++i) reals[i] = tensor.at(i).to_float();
  return reals;
}

std::optional<Ints> Call::list(std::string_view name, size_t k) const {
  if (has_input(k)) return constant(k).to_ints();
  if (has(name)) return integers(name, {});
  return std::nullopt;
}

Ints Call::required_list(std::string_view name, size_t k) const {
  if (auto values = list(name, k)) return *values;
  fail("'{}' is missing", name);
}

Affines Call::amounts(size_t k) const {
  check_table_size(input(k).count());
  if (auto values = sizes.elements(input(k).value())) return *values;
  return ir::to_affines(constant(k).to_ints());
}

Affine Call::amount(size_t k) const {
  if (input(k).count() != 1) constant_scalar(k);  // For its refusal.
  return amounts(k)[0];
}

Affines Call::amounts(std::string_view name, size_t k) const {
  return has_input(k) ? amounts(k) : ir::to_affines(required_list(name, k));
}

void Call::require(std::string_view name) const {
  if (!has(name)) fail("attribute '{}' is missing", name);
}

const NodeAttribute& Call::attribute(std::string_view name) const {
  require(name);
  return node.attributes.find(name)->second;
}

const Graph& Call::graph(std::string_view name) const {
  if (!attribute(name).graph) fail("attribute '{}' must be a graph", name);
  return *attribute(name).graph;
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> fallback) const {
  if (fallback && !has(name)) return *fallback;
  const Ints& values = attribute(name).integers;
  if (values.size() != 1) fail("attribute '{}' must be an integer", name);
  return values[0];
}

double Call::real(std::string_view name, float fallback) const {
  if (!has(name)) return fallback;
  const std::vector<double>& values = attribute(name).reals;
  if (values.size() != 1) fail("attribute '{}' must be a float", name);
  return values[0];
}

Ints Call::integers(std::string_view name, Ints fallback) const {
  if (!has(name)) return fallback;
  const NodeAttribute& given = attribute(name);
  if (!given.reals.empty() || !given.texts.empty()) fail("attribute '{}' must hold integers", name);
  return given.integers.empty() ? fallback : given.integers;
}

std::vector<double> Call::reals(std::string_view name) const {
  if (!has(name)) return {};
  const NodeAttribute& given = attribute(name);
  if (!given.integers.empty() || !given.texts.empty()) {
    fail("attribute '{}' must hold floats", name);
  }
  return given.reals;
}

std::vector<std::string> Call::texts(std::string_view name) const {
  if (!has(name)) return {};
  const NodeAttribute& given = attribute(name);
  if (!given.integers.empty() || !given.reals.empty())
    fail("attribute '{}' must be a string", name);
  return given.texts;
}

std::string_view Call::choice(std::string_view name,
                              std::initializer_list<std::string_view> options) const {
  if (!has(name)) return *options.begin();
  const std::vector<std::string> given = texts(name);
  if (given.size() != 1) fail("attribute '{}' must be a string", name);
  if (given[0].empty()) return *options.begin();
  const auto* found = std::ranges::find(options, given[0]);
  if (found == options.end()) fail("{} '{}' is not one of {}", name, given[0], joined(options));
  return *found;
}

}  // namespace isoform::formats::onnx
