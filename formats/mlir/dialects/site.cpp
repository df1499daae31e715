#include "formats/mlir/dialects/site.h"

#include <numeric>

#include "formats/mlir/syntax/literal.h"
#include "ir/limits.h"
#include "support/text.h"

namespace isoform::formats::mlir {

Bindings Site::bindings() const {
  if (given != nullptr) return *given;
  Bindings bindings;
  for (const Token& name : op.operands) bindings.push_back(in.lookup(name.text, name.at));
  return bindings;
}

Values Site::operands() const {
  Values values;
  for (const Binding& operand : bindings()) values.push_back(in.value(operand));
  return values;
}

Complex Site::complex(size_t position) const {
  const Bindings all = bindings();
  if (position >= all.size()) fail("{} lacks an operand", op.name);
  if (all[position].kind != Binding::Kind::Complex) return {{b, in.value(all[position])}};
  const Terms parts = terms_of(b, in.flatten(all[position].members));
  return {parts[0], parts[1]};
}

void Site::require_operands(size_t count) const {
  if (op.operands.size() == count) return;
  fail("{} takes {} operand{}, but has {}", op.name, count, count == 1 ? "" : "s",
       op.operands.size());
}

std::array<Term, 2> Site::operands_alike() const {
  const std::array<Term, 2> both = terms<2>();
  if (both[0].type() == both[1].type()) return both;
  fail("the operands of {} need one type, but are {} and {}", op.name, both[0].type().str(),
       both[1].type().str());
}

Bindings Site::operand_group(std::string_view clause, size_t segment) const {
  if (op.is_generic) {
    const Ints sizes = ints({"operandSegmentSizes", "operand_segment_sizes"});
    const Bindings all = bindings();
    const auto is_sane = [&](int64_t size) { return size >= 0 && size <= std::ssize(all); };
    if (segment >= sizes.size() || !std::ranges::all_of(sizes, is_sane) ||
        std::reduce(sizes.begin(), sizes.end()) != std::ssize(all)) {
      fail("operandSegmentSizes does not match the operands");
    }
    const auto first = all.begin() + std::reduce(sizes.begin(), sizes.begin() + segment);
    return {first, first + sizes[segment]};
  }
  Bindings group;
  if (const Attr* list = find({clause})) {
    for (const Attr& item : list->items) group.push_back(in.lookup(item.text, item.at));
  }
  return group;
}

Affines Site::amounts(Value operand) const {
  if (!ir::is_integer(b.element(operand)) || b.type(operand).count() > 2 * ir::kMaxRank) {
    fail("expected a list of sizes, but found {}", b.type(operand).str());
  }
  if (const auto values = in.sizes().elements(operand)) return *values;
  in.source().fail(op.at, fmt::format("the shape of this {} depends on the data", op.name),
                   kSymbolicAdvice);
}

Terms Site::spread_operands() const {
  const Values values = operands();
  const bool has_lanes = std::ranges::any_of(values, [&](Value v) { return b.rank(v) > 0; });
  Terms terms;
  for (const Value v : values) terms.emplace_back(b, has_lanes ? in.spread(v) : v);
  return terms;
}

Terms Site::lane_operands() const {
  Terms terms = spread_operands();
  for (const Term x : terms) {
    if (x.shape() != terms[0].shape()) fail("the operands of {} need one shape", op.name);
  }
  return terms;
}

ir::Affines Site::mixed_list(const Attr& numbers, size_t segment) const {
  if (numbers.taken().kind != Attr::Kind::List) in.source().fail(numbers.at, "expected a list");
  ir::Affines list;
  size_t operands_taken = 0;
  for (const Attr& item : numbers.items) {
    if (item.kind == Attr::Kind::Value) {
      list.push_back(in.index_of(in.lookup(item.text, item.at)));
    } else if (op.is_generic && number(item) == INT64_MIN) {
      const Bindings group = operand_group("", segment);
      if (operands_taken == group.size()) in.source().fail(item.at, "this entry has no operand");
      list.push_back(in.index_of(group[operands_taken++]));
    } else {
      list.push_back(number(item));
    }
  }
  return list;
}

Ints Site::sizes(const ir::Affines& list) const {
  Ints constants;
  for (const ir::Affine& entry : list) {
    const ir::Affine size = in.simplified(entry);
    if (!size.is_constant()) throw UnknownSize{op.at};
    if (size.constant() < -ir::kMaxElements || size.constant() > ir::kMaxElements) {
      fail("{} is past the limit of {} elements", size.constant(), ir::kMaxElements);
    }
    constants.push_back(size.constant());
  }
  return constants;
}

const TypeSyntax& Site::result_syntax() const {
  const Types& types = op.has_arrow ? op.types.results : op.types.inputs;
  if (types.empty()) fail("{} needs a result type", op.name);
  return types.back();
}

ElementType Site::result_element() const {
  in.refuse_if_unsupported(result_syntax());
  return result_syntax().type.element;
}

const Attr& Site::attr(Keys keys) const {
  if (const Attr* found = find(keys)) return *found;
  fail("{} needs '{}'", op.name, op.is_generic ? *std::rbegin(keys) : *keys.begin());
}

const Attr& Site::positional(size_t position, Keys keys) const {
  return position < op.positional.size() ? op.positional[position].taken() : attr(keys);
}

int64_t Site::number(const Attr& attr) const {
  attr.taken();
  if (attr.text == "true" || attr.text == "false") return attr.text == "true";
  if (attr.kind != Attr::Kind::Number) in.source().fail(attr.at, "expected an integer");
  return in.source().locate(attr.at, [&] { return parse_integer(attr.text); });
}

int64_t Site::bracketed_number(const Attr& attr) const {
  return number(attr.items.size() == 1 ? attr.items[0] : attr);
}

int64_t Site::number_or(Keys keys, int64_t otherwise) const {
  const Attr* found = find(keys);
  return found ? number(*found) : otherwise;
}

Ints Site::ints(const Attr& attr) const {
  if (attr.kind == Attr::Kind::Dense) {
    const ir::Tensor& elements = in.elements(attr);
    const int64_t count = attr.type->type.count();
    if (ir::is_float(elements.type().element) || count > 2 * ir::kMaxRank) {
      in.source().fail(attr.at, "expected a list of integers, one or two for each axis");
    }
    return elements.type().rank() == 0 ? Ints(count, elements.at(0).to_int()) : elements.to_ints();
  }
  if (attr.kind != Attr::Kind::List) in.source().fail(attr.at, "expected a list of integers");
  Ints values;
  for (const Attr& item : attr.items) {
    if (item.kind != Attr::Kind::List) values.push_back(number(item));
    for (const Attr& inner : item.items) values.push_back(number(inner));
  }
  return values;
}

std::string Site::word(const Attr& attr) const {
  const std::span<const Attr> fields = in.fields(attr);
  return unquote(fields.empty() ? attr.text : fields.back().text);
}

size_t Site::choice(const Attr& attr, Keys cases) const {
  const std::string given = word(attr);
  const auto* found = std::ranges::find(cases, given);
  if (found != cases.end()) return found - cases.begin();
  in.source().fail(attr.at, fmt::format("'{:.80}' is not supported in {}", given, op.name),
                   "expected one of " + joined(cases));
}

const ir::AffineMap& Site::map(const Attr& attr) const {
  if (attr.map) return *attr.map;
  in.source().fail(attr.at, attr.text.starts_with('#') ? fmt::format("{} is not defined", attr.text)
                                                       : "expected an affine_map");
}

const Region& Site::region(size_t position) const {
  if (position >= op.regions.size()) fail("{} lacks a region", op.name);
  return op.regions[position];
}

ir::Body Site::scalar_body(const Region& body) const {
  std::vector<ir::Type> types;
  Bindings model;
  Ints order;  // A sort's body takes the two real parts, and then the two imaginary ones.
  for (const BlockArgument& argument : body.arguments) {
    const bool is_complex = argument.type.is_complex;
    const bool follows_its_twin = is_complex && op.name == "stablehlo.sort" &&
                                  model.size() % 2 == 1 && !model.back().members.empty();
    model.push_back(is_complex ? Binding{.kind = Binding::Kind::Complex, .members = Bindings(2)}
                               : Binding());
    types.insert(types.end(), is_complex ? 2 : 1, in.static_type(argument.type));
    order = ir::join(order, ir::range(std::ssize(order), std::ssize(types)));
    if (follows_its_twin) std::swap(order[order.size() - 3], order[order.size() - 2]);
  }
  const Closure closure = in.close(types, [&](const Values& arguments) {
    return in.flatten(in.run(body, in.regroup(ir::pick(arguments, order), model)));
  });

  ir::Builder closed;
  Values arguments;
  for (const ir::Type& type : types) arguments.push_back(closed.argument(type));
  for (const Binding& capture : closure.captures) {
    const auto constant = in.known(capture);
    if (!constant) fail("the region of {} uses an outer value that is not a constant", op.name);
    arguments.push_back(closed.constant(*constant));
  }
  if (!closure.program.assertions().empty())
    fail("the region of {} cannot hold an assertion", op.name);
  return ir::make_body(closed.finish(closed.call(closure.program, arguments)));
}

void Site::check_axes(const Ints& axes, int rank, std::string_view what) const {
  for (const int64_t axis : axes) {
    if (axis < 0 || axis >= rank || std::ranges::count(axes, axis) > 1) {
      fail("{} must be distinct axes below {}, but are {}", what, rank, ir::str(axes));
    }
  }
}

}  // namespace isoform::formats::mlir
