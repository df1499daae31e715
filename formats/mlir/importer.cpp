#include "formats/mlir/importer.h"

#include <algorithm>
#include <utility>

#include "formats/mlir/dialects/attributes.h"
#include "formats/mlir/dialects/dialects.h"
#include "formats/mlir/expand.h"
#include "formats/mlir/keeper.h"
#include "formats/mlir/signature.h"
#include "formats/mlir/syntax/attribute_parser.h"
#include "formats/mlir/syntax/literal.h"
#include "ir/complex.h"
#include "ir/donations.h"
#include "ir/limits.h"

namespace isoform::formats::mlir {
namespace {

/// Undoes a change however its scope is left: a loop that is read again carries on after a throw.
template <class Undo>
struct OnExit {
  Undo undo;
  ~OnExit() { undo(); }
};
template <class Undo>
OnExit(Undo) -> OnExit<Undo>;

/// Without an arrow, an op's results have the last of its types.
std::span<const TypeSyntax> declared_results(const Op& op, const OpReader& reader, size_t count) {
  if (op.has_arrow) return op.types.results;
  if (reader.stated_types == StatedTypes::OfOperands || op.types.inputs.size() < count) return {};
  return std::span(op.types.inputs).last(count);
}

/// The two parts of a name such as %3#1.
std::string_view group_of(std::string_view name) { return name.substr(0, name.find('#')); }
size_t member_of(std::string_view name) {
  const size_t hash = name.find('#');
  return hash == std::string_view::npos ? 0 : parse_integer(name.substr(hash + 1));
}

int64_t count_ops(const Region& region) {
  int64_t count = std::ssize(region.ops);
  for (const Op& op : region.ops) {
    for (const Region& inner : op.regions) count += count_ops(inner);
  }
  return count;
}

}  // namespace

bool is_terminator(const Op& op) {
  return op.name.ends_with(".return") || op.name.ends_with(".yield") ||
         op.name == "scf.condition" || op.name == "scf.forall.in_parallel";
}

const Attr* callee_of(const Op& op) {
  if (op.name == "stablehlo.composite") return find(op.attrs, {"decomposition"});
  if (op.name != "func.call") return nullptr;
  return op.positional.empty() ? find(op.attrs, {"callee"}) : &op.positional[0].taken();
}

const Signature& signature_of(const Op& function) {
  const Attr* type = find(function.attrs, {"function_type"});
  if (!type || !type->signature) fail("this function has no function_type");
  return *type->signature;
}

ir::Program Importer::import(const Op& entry, std::unordered_map<std::string, const Op*> functions,
                             std::span<const ir::Type> types) {
  functions_ = std::move(functions);
  frames_.emplace_back();
  for (const Op& op : file_.ops) {
    if (op.name == "builtin.module") refuse_unread_attributes({*this, op, builder()});
  }
  Bindings arguments;
  ir::Boundary boundary;
  const std::vector<std::string> names = argument_names(entry);
  for (const BlockArgument& argument : entry.regions[0].arguments) {
    arguments.push_back(entry_argument(argument.type, names[arguments.size()], types, boundary));
  }
  try {
    Values results;
    for (const Binding& result : call(unquote(find(entry.attrs, {"sym_name"})->text), arguments))
      add_entry_result(result, results, boundary);
    const ir::Program program = builder().finish(results).with(boundary);
    return ir::with_donations(program, donations_of(source_, entry, program));
  } catch (const UnknownSize& size) {
    source_.fail(size.at, "this size is not known at compile time",
                 "sizes may vary only with loops whose bounds are constants");
  }
}

// The members of a tuple are arguments of their own, without names.
Binding Importer::entry_argument(const TypeSyntax& type, std::string name,
                                 std::span<const ir::Type>& given, ir::Boundary& boundary) {
  if (type.kind != TypeSyntax::Kind::Tuple) {
    const ir::Type own = given.empty() ? static_type(type) : given.front();
    if (!given.empty()) given = given.subspan(1);
    if (!type.is_complex) return bind(builder().argument(own, std::move(name)));
    const Value pairs = builder().argument(
        ir::as_pairs(own.with(ir::complex_of(type.type.element))), std::move(name));
    boundary.complex_arguments.push_back(builder()[pairs].number("index"));
    return bind(Complex::of_pairs({builder(), pairs}));
  }
  Binding tuple{.kind = Binding::Kind::Tuple};
  for (const TypeSyntax& member : type.members)
    tuple.members.push_back(entry_argument(member, {}, given, boundary));
  return tuple;
}

void Importer::add_entry_result(const Binding& result, Values& results, ir::Boundary& boundary) {
  if (result.kind == Binding::Kind::Tuple) {
    for (const Binding& member : result.members) add_entry_result(member, results, boundary);
  } else if (result.kind == Binding::Kind::Complex) {
    boundary.complex_results.push_back(std::ssize(results));
    results.push_back(stack(terms_of(builder(), flatten(result.members)), -1).value());
  } else {
    results.push_back(value(result));
  }
}

const Op& Importer::function(const std::string& name) const {
  const auto found = functions_.find(name);
  if (found == functions_.end()) fail("@{} has no definition in this file", name);
  return *found->second;
}

const Bindings* Importer::find_group(std::string_view name) const {
  for (size_t scope = scopes_.size(); scope-- > function_scope_;) {
    const auto found = scopes_[scope].find(group_of(name));
    if (found != scopes_[scope].end()) return &found->second;
  }
  return nullptr;
}

const Binding* Importer::find_name(std::string_view name) const {
  const Bindings* group = find_group(name);
  return group != nullptr && member_of(name) < group->size() ? &(*group)[member_of(name)] : nullptr;
}

const Binding& Importer::lookup(std::string_view name, size_t at) const {
  if (const Binding* found = find_name(name)) return *found;
  const Bindings* group = find_group(name);
  source_.fail(at, group ? fmt::format("{} has only {} results", group_of(name), group->size())
                         : fmt::format("{} is not defined", name));
}

Bindings Importer::lookup_all(const std::vector<Token>& names) const {
  Bindings bindings;
  for (const Token& name : names) bindings.push_back(lookup(name.text, name.at));
  return bindings;
}

void Importer::define(const Token& name, Bindings bindings) {
  if (!scopes_.back().emplace(name.text, std::move(bindings)).second) {
    source_.fail(name.at, fmt::format("{} is defined twice", name.text));
  }
}

Bindings Importer::bind(const Values& values) const {
  Bindings bindings;
  for (const Value v : values) bindings.push_back(bind(v));
  return bindings;
}

Binding Importer::bind(const Complex& z) const {
  if (!z.imaginary) return bind(z.real.value());
  return {.kind = Binding::Kind::Complex, .members = bind(values_of({z.real, *z.imaginary}))};
}

Value Importer::value(const Binding& binding) {
  if (binding.kind == Binding::Kind::Complex) fail("expected real numbers, but found complex ones");
  if (binding.kind == Binding::Kind::Tuple) fail("expected a tensor, but found a tuple");
  if (binding.kind == Binding::Kind::Index) return index_value(binding.index);
  if (binding.frame == depth()) return binding.value;

  const ir::Builder& outer = frames_[binding.frame].builder;
  if (is_literal(outer, binding.value)) return copy_literal(outer, binding.value, builder());
  if (outer.rank(binding.value) == 0 && ir::is_integer(outer.element(binding.value)) &&
      frames_[binding.frame].sizes.follows_sizes(binding.value)) {
    // As an argument of the body, it could no longer give a shape.
    const ir::Affines size = frames_[binding.frame].sizes.elements(binding.value).value();
    return builder().size(size[0], outer.element(binding.value));
  }
  Frame& frame = frames_.back();
  const auto [entry, is_new] = frame.captured.try_emplace({binding.frame, binding.value});
  if (is_new) {
    entry->second = builder().argument(outer.type(binding.value));
    frame.captures.push_back(binding);
  }
  return entry->second;
}

Values Importer::flatten(const Bindings& bindings) {
  Values values;
  for (const Binding& binding : bindings) {
    if (binding.has_members()) {
      values = ir::join(std::move(values), flatten(binding.members));
    } else {
      values.push_back(value(binding));
    }
  }
  return values;
}

Bindings Importer::regroup(const Values& values, const Bindings& model) const {
  size_t next = 0;
  const std::function<void(Binding&)> fill = [&](Binding& slot) {
    if (!slot.has_members()) slot = bind(values[next++]);
    std::ranges::for_each(slot.members, fill);
  };
  Bindings grouped = model;
  std::ranges::for_each(grouped, fill);
  return grouped;
}

std::optional<ir::Tensor> Importer::known(const Binding& binding) const {
  if (binding.kind == Binding::Kind::Node) {
    return frames_[binding.frame].builder.evaluate(binding.value);
  }
  if (binding.has_members() || !binding.index.is_constant()) return std::nullopt;
  return ir::Tensor(ir::Scalar::of_int(ElementType::I64, binding.index.constant()));
}

ir::Affine Importer::index_variable(Value v, ir::Interval range) {
  variables_.push_back(bind(builder().convert(v, ElementType::I64)));
  variable_bounds_.push_back(range);
  return ir::Affine::dim(static_cast<int>(variables_.size()) - 1);
}

ir::Affine Importer::index_of(const Binding& binding) {
  if (binding.kind == Binding::Kind::Index) return binding.index;
  const Value v = value(binding);
  const ir::Type& type = builder().type(v);
  if (!ir::is_integer(type.element) ||
      (type.rank() > 0 && !(lanes_ && type.shape == lanes_->shape))) {
    fail("expected an index, but found {}", type.str());
  }
  if (const auto constant = type.rank() == 0 ? known(binding) : std::nullopt) {
    return constant->at(0).to_int();
  }
  return index_variable(v);
}

ir::Affine Importer::simplified(const ir::Affine& index) const {
  const ir::Interval range = range_of(index);
  return range.low == range.high ? range.low : ir::simplify(index, variable_bounds_);
}

ir::Interval Importer::range_of(const ir::Affine& index) const {
  return ir::range_of(index, variable_bounds_);
}

Value Importer::index_value(const ir::Affine& index) {
  const bool has_lanes = lanes_ && !index.is_constant();
  bool varies = false;
  const auto variable = [&](int dim) {
    const Value v = value(variables_[dim]);
    varies |= builder().rank(v) > 0;
    return v;
  };
  if (has_lanes) {
    const Value in_all_lanes = affine_value(builder(), index, lanes_->shape,
                                            [&](int dim) { return spread(variable(dim)); });
    if (varies) return in_all_lanes;
  }
  return affine_value(builder(), index, {}, variable);
}

Bindings Importer::run(const Region& region, const Bindings& arguments) {
  if (region.ops.empty() || !is_terminator(region.ops.back())) {
    source_.fail(region.at, "this region does not end with a return or a yield");
  }
  return run_part(region, arguments, {}, [&] {
    check_operands(region.ops.back());
    return lookup_all(region.ops.back().operands);
  });
}

Bindings Importer::run_part(const Region& region, const Bindings& arguments,
                            const std::vector<const Op*>& left_out,
                            const std::function<Bindings()>& finish) {
  if (std::ssize(scopes_) - call_depth_ > ir::kMaxNesting) {
    fail("with calls inlined, nesting is past the limit of {} levels", ir::kMaxNesting);
  }
  if (region.arguments.size() != arguments.size()) {
    fail("the region takes {} arguments, but is given {}", region.arguments.size(),
         arguments.size());
  }
  scopes_.emplace_back();
  const OnExit leave{[this] { scopes_.pop_back(); }};
  for (size_t i = 0; i < arguments.size(); ++i) {
    const BlockArgument& argument = region.arguments[i];
    if (!argument.type.text.empty()) check_type(argument.type, arguments[i], argument.name.text);
    Binding binding = arguments[i];
    if (keeper_ && !argument.type.text.empty()) {
      binding.has_printed_type = is_printed_type(argument.type, keeper_->dialect());
    } else if (keeper_ && keeper_->dialect() == Dialect::StableHlo) {
      binding.has_printed_type = binding.kind == Binding::Kind::Node;
    }
    define(argument.name, {std::move(binding)});
  }
  for (const Op& op : std::span(region.ops).first(region.ops.size() - 1)) {
    if (std::ranges::count(left_out, &op) == 0) run_op(op);
  }
  for (const Op* op : ir::join(left_out, {&region.ops.back()})) {
    refuse_unread_attributes({*this, *op, builder()});
  }
  return finish();
}

Bindings Importer::call(const std::string& name, const Bindings& arguments) {
  const Op& function = *functions_.at(name);
  const size_t caller_scope = std::exchange(function_scope_, scopes_.size());
  ++call_depth_;
  std::string outer_site = std::exchange(call_site_, location_ ? location_->loc : "");
  const OnExit leave{[&] {
    call_site_ = std::move(outer_site);
    function_scope_ = caller_scope;
    --call_depth_;
  }};
  const Region& body = function.regions[0];
  const Bindings results = run(body, arguments);
  const Types& declared = signature_of(function).results;
  refuse_unread_attributes({*this, function, builder()});
  if (declared.size() != results.size()) {
    source_.fail(body.ops.back().at, fmt::format("@{} declares {} results, but returns {}", name,
                                                 declared.size(), results.size()));
  }
  for (size_t i = 0; i < results.size(); ++i) {
    check_type(declared[i], results[i], "what is returned");
  }
  return results;
}

void Importer::run_op(const Op& op) {
  if (++ops_run_ > ir::kMaxOps) {
    source_.fail(op.at, fmt::format("with calls inlined and loops unrolled, the program is past "
                                    "the limit of {} ops",
                                    ir::kMaxOps));
  }
  const OnExit leave{[this, outer = location_] { set_location(outer); }};
  set_location(location_of(op));
  const std::string origin = location_->origin;
  try {
    const Bindings results = keeper_ ? keeper_->read(*this, op) : read(op);
    auto next = results.begin();
    for (const Op::Results& names : op.results) {
      define(names.name, Bindings(next, next + names.count));
      next += names.count;
    }
  } catch (ir::Undecided& question) {
    if (question.asker.empty())
      question.asker =
          fmt::format("{} at {}", op.name, origin.empty() ? source_.place(op.at) : origin);
    throw;
  } catch (const LocatedError&) {
    throw;
  } catch (const Error& error) {
    source_.fail(op.at, error.what(), origin.empty() ? "" : "this op comes from " + origin);
  }
}

Bindings Importer::read(const Op& op) {
  const OpReader& reader = reader_for(op, source_);
  // A custom call's target says more than its types.
  if (op.name != "stablehlo.custom_call") {
    for (const TypeSyntax& type : op.types.results) refuse_if_unsupported(type);
  }
  check_operands(op);
  Site site{*this, op, builder()};
  Bindings results =
      (is_on_complex_numbers(site) ? read_on_complex_numbers(site, reader) : reader.read(site))
          .bindings(*this);
  refuse_unread_attributes(site);
  check_results(op, reader, results);
  return results;
}

Bindings Importer::read_with(const Op& op,
                             std::span<const std::pair<std::string_view, Binding>> names) {
  Scope scope;
  for (const auto& [name, binding] : names) {
    scope.try_emplace(group_of(name), *find_group(name)).first->second[member_of(name)] = binding;
  }
  scopes_.push_back(std::move(scope));
  const OnExit leave{[this, ops = ops_run_, outer = location_] {
    scopes_.pop_back();
    ops_run_ = ops;
    set_location(outer);
  }};
  return read(op);
}

void Importer::set_precision(Precision precision) {
  Location location = *location_;
  location.precision = precision;
  set_location(std::make_shared<Location>(std::move(location)));
}

void Importer::check_results(const Op& op, const OpReader& reader, const Bindings& results) const {
  const auto require_count = [&](int64_t count) {
    if (count != std::ssize(results)) {
      fail("{} has {} results here, not {}", op.name, results.size(), count);
    }
  };
  int64_t named = 0;
  for (const Op::Results& names : op.results) named += names.count;
  if (named > 0) require_count(named);
  const auto declared = declared_results(op, reader, results.size());
  if (op.has_arrow) require_count(std::ssize(declared));
  for (size_t i = 0; i < declared.size(); ++i) {
    // A tensor that differed from lane to lane could not be told from the lanes themselves.
    if (lanes_ && declared[i].kind == TypeSyntax::Kind::Tensor && op.name != "arith.constant") {
      fail("a region over scalars may read tensors, but not compute them");
    }
    check_type(declared[i], results[i], fmt::format("the result of {}", op.name));
  }
}

void Importer::check_operands(const Op& op) const {
  const bool lists_all = op.has_arrow || is_terminator(op);
  if (lists_all && op.types.inputs.size() == op.operands.size()) {
    for (size_t i = 0; i < op.operands.size(); ++i) {
      const Token& name = op.operands[i];
      check_type(op.types.inputs[i], lookup(name.text, name.at), name.text);
    }
  }
  for (const Attr& clause : op.attrs) {
    for (const Attr& item : clause.items) {
      if (item.kind != Attr::Kind::Value || !item.type) continue;
      check_type(*item.type, lookup(item.text, item.at), item.text);
    }
  }
}

Closure Importer::close(const std::vector<ir::Type>& arguments, const Emitter& emit) {
  frames_.emplace_back().builder.set_location(location_);
  const OnExit leave{[this] { frames_.pop_back(); }};
  Values values;
  for (const ir::Type& type : arguments) values.push_back(builder().argument(type));
  const Values results = emit(values);
  return {builder().finish(results), std::move(frames_.back().captures)};
}

// The bodies of a loop or a branch all take the same values, so each is given every capture.
Values Importer::add_with_shared_captures(const ir::OpDef& op, Values operands,
                                          const std::vector<Closure>& closures) {
  const bool is_loop = &op == &ir::kWhile;
  const size_t first = is_loop ? 0 : 1, own = operands.size() - first;
  std::unordered_map<Value, size_t> positions;
  for (const Closure& closure : closures) {
    for (const Value v : flatten(closure.captures)) {
      if (positions.emplace(v, operands.size() - first).second) operands.push_back(v);
    }
  }
  ir::Bodies bodies;
  for (const Closure& closure : closures) {
    ir::Builder wrapper;
    Values all;
    for (size_t i = first; i < operands.size(); ++i) {
      all.push_back(wrapper.argument(builder().type(operands[i])));
    }
    Values arguments(all.begin(), all.begin() + own);
    for (const Value v : flatten(closure.captures)) arguments.push_back(all[positions[v]]);
    Values results = wrapper.call(closure.program, arguments);
    if (is_loop && !bodies.empty()) results.insert(results.end(), all.begin() + own, all.end());
    bodies.push_back(ir::make_body(wrapper.finish(results)));
  }
  Values results = builder().add_opaque(op, std::move(operands), {std::move(bodies)});
  if (is_loop) results.resize(own);
  return results;
}

Values Importer::add_while(const Values& state, const Emitter& condition, const Emitter& body) {
  std::vector<ir::Type> types;
  for (const Value v : state) types.push_back(builder().type(v));
  const std::vector<Closure> closures{close(types, condition), close(types, body)};
  return state.empty() ? state : add_with_shared_captures(ir::kWhile, state, closures);
}

Values Importer::add_counted_loop(Value steps, const Values& state, const Emitter& body) {
  const Binding limit = bind(steps);
  const Values results = add_while(
      ir::join({index_constant(builder(), 0)}, state),
      [&](const Values& all) {
        return Values{builder().apply(ScalarOp::Lt, {all[0], value(limit)})};
      },
      [&](const Values& all) {
        const Value next = (Term(builder(), all[0]) + 1).value();
        return ir::join({next}, body(all));
      });
  return {results.begin() + 1, results.end()};
}

Values Importer::add_case(Value index, const std::vector<Emitter>& branches) {
  std::vector<Closure> closures;
  for (const Emitter& branch : branches) closures.push_back(close({}, branch));
  return add_with_shared_captures(ir::kCase, {index}, closures);
}

Values Importer::in_lanes(const Ints& shape, const std::function<Values(Lanes&)>& emit) {
  if (lanes_) fail("a tensor op with a scalar region cannot stand inside another such region");
  Lanes lanes{shape, static_cast<int>(variables_.size())};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Value iota = builder().iota({ElementType::I64, shape}, axis);
    lanes.loops.push_back(index_variable(iota, {0, std::max<int64_t>(shape[axis] - 1, 0)}));
  }
  lanes_ = std::move(lanes);
  const OnExit leave{[this] { lanes_.reset(); }};
  return emit(*lanes_);
}

Values Importer::in_lanes_where(Value condition, const std::function<Values()>& emit) {
  lane_conditions_.push_back(bind(condition));
  const OnExit leave{[this] { lane_conditions_.pop_back(); }};
  return emit();
}

void Importer::require(const Binding& condition, std::string message) {
  // Exporters leave assertions on sizes that are constants.
  if (const auto truth = known(condition); truth && truth->is_splat() && truth->at(0).bits == 1)
    return;
  Term holds(builder(), value(condition));
  for (const Binding& taken : lane_conditions_) holds = holds | ~holds.sibling(value(taken));
  builder().require(holds.value(), {std::move(message), location_->place});
}

Value Importer::spread(Value v) {
  return lanes_ && builder().rank(v) == 0 ? builder().broadcast(v, lanes_->shape, {}) : v;
}

void Importer::unrolling(int64_t times, const Region& region, const std::function<void()>& body) {
  if (times > kMaxUnrolledOps / unroll_factor_ / std::max<int64_t>(count_ops(region), 1)) {
    fail("sizes vary in this loop, and unrolling it would pass the limit of {} ops",
         kMaxUnrolledOps);
  }
  const OnExit leave{[this, outer = unroll_factor_] { unroll_factor_ = outer; }};
  unroll_factor_ *= std::max<int64_t>(times, 1);
  body();
}

void Importer::set_location(std::shared_ptr<const Location> location) {
  builder().set_location(location);
  location_ = std::move(location);
}

std::shared_ptr<const Location> Importer::location_of(const Op& op) {
  auto& own = locations_[&op];
  if (!own) {
    own = std::make_shared<Location>(
        Location{source_.place(op.at), origin_of(op.location, 0), std::string(op.location.text)});
  }
  // A Keeper tells the times that an op is read apart by their locations.
  if (!keeper_ && (!location_ || (location_->origin.empty() && location_->loc.empty()))) return own;
  Location location = *own;
  // JAX's shared helper functions name no line of the user's; their callers do.
  if (location_ && location.origin.empty()) location.origin = location_->origin;
  if (location_ && location.loc.empty()) {
    location.loc = location_->loc;
  } else if (!call_site_.empty()) {
    location.loc = fmt::format("callsite({} at {})", location.loc, call_site_);
  }
  return std::make_shared<Location>(std::move(location));
}

std::string Importer::origin_of(const LocationSyntax& location, int depth) {
  for (const std::string_view alias : location.aliases) {
    const auto definition = file_.location_aliases.find(alias);
    if (definition == file_.location_aliases.end() || depth > ir::kMaxNesting) continue;
    if (alias_origins_.try_emplace(alias).second) {
      alias_origins_[alias] = origin_of(definition->second, depth + 1);
    }
    if (!alias_origins_[alias].empty()) return alias_origins_[alias];
  }
  return location.file.empty() ? "" : fmt::format("{}:{}", unquote(location.file), location.line);
}

const ir::Tensor& Importer::elements(const Attr& attr) {
  if (const auto found = elements_.find(attr.at); found != elements_.end()) return found->second;
  if (attr.kind != Attr::Kind::Dense && attr.kind != Attr::Kind::Resource) {
    source_.fail(attr.at, "expected dense<...> or dense_resource<...>");
  }
  ir::Type type = static_type(*attr.type);
  if (attr.type->is_complex) type.element = ir::complex_of(type.element);
  if (attr.kind == Attr::Kind::Dense) {
    return elements_[attr.at] = source_.locate(
               attr.at, [&] { return parse_dense(Lexer(source_, attr.body), type); });
  }
  if (const auto given = file_.given.find(unquote(attr.text)); given != file_.given.end()) {
    if (given->second.type() == type) return elements_[attr.at] = ir::as_pairs(given->second);
    source_.fail(attr.at, fmt::format("this resource is {}", given->second.type().str()));
  }
  const auto blob = file_.resources.find(unquote(attr.text));
  if (blob == file_.resources.end()) {
    source_.fail(attr.at,
                 attr.text == "__elided__"
                     ? "the values of this constant were elided when the program was printed"
                     : fmt::format("the file has no resource named {}", attr.text),
                 "print the program again without an element limit");
  }
  return elements_[attr.at] =
             source_.locate(blob->second.at, [&] { return parse_blob(blob->second.text, type); });
}

std::span<const Attr> Importer::fields(const Attr& attr) {
  attr.use = Attr::Use::ByFields;
  if (attr.kind != Attr::Kind::Opaque) return attr.items;
  const auto [entry, is_new] = fields_.try_emplace(attr.body);
  if (is_new) entry->second = AttributeParser(Lexer(source_, attr.body), file_.arena).fields();
  return entry->second;
}

void Importer::refuse_if_unsupported(const TypeSyntax& syntax) const {
  for (const TypeSyntax& member : syntax.members) refuse_if_unsupported(member);
  if (syntax.is_complex && keeper_ != nullptr) {
    source_.fail(syntax.at, "a program with complex numbers cannot be printed again",
                 "it can be compiled and run");
  }
  if (syntax.kind != TypeSyntax::Kind::Unsupported) return;
  const std::string_view name = syntax.text;
  const std::string_view kind = name.starts_with("complex")  ? "complex type"
                                : name.starts_with("!quant") ? "quantized type"
                                : name.starts_with("f8")     ? "8-bit float type"
                                                             : "type";
  source_.fail(syntax.at, fmt::format("the {} {:.80} is not supported", kind, name),
               "values are ranked tensors of i1, i8 to i64, ui8 to ui64, f16, bf16, f32, f64, or "
               "complex numbers of the last two");
}

ir::Type Importer::static_type(const TypeSyntax& syntax) const {
  refuse_if_unsupported(syntax);
  if (syntax.kind == TypeSyntax::Kind::Tuple) {
    source_.fail(syntax.at, "expected a tensor, but found a tuple");
  }
  if (ir::contains(syntax.type.shape, kDynamic)) {
    source_.fail(syntax.at,
                 fmt::format("the sizes of {} do not follow from anything here", syntax.text),
                 kSymbolicAdvice);
  }
  source_.locate(syntax.at, [&] { ir::check_limits(syntax.type); });
  return syntax.type;
}

void Importer::check_type(const TypeSyntax& declared, const Binding& binding,
                          std::string_view what) const {
  refuse_if_unsupported(declared);
  const bool is_tuple = binding.kind == Binding::Kind::Tuple;
  if (is_tuple || declared.kind == TypeSyntax::Kind::Tuple) {
    if (!is_tuple || declared.kind != TypeSyntax::Kind::Tuple ||
        declared.members.size() != binding.members.size()) {
      source_.fail(declared.at, fmt::format("{} and this type are not tuples of one size", what));
    }
    for (size_t i = 0; i < binding.members.size(); ++i) {
      check_type(declared.members[i], binding.members[i], what);
    }
    return;
  }
  const bool is_complex = binding.kind == Binding::Kind::Complex;
  if (is_complex != declared.is_complex) {
    source_.fail(declared.at, fmt::format("{} is {}, but is declared as {}", what,
                                          is_complex ? "complex" : "real", declared.text));
  }
  static const ir::Type kIndex{ElementType::I64, {}};
  const ir::Type& actual = binding.kind == Binding::Kind::Index
                               ? kIndex
                               : type_of(is_complex ? binding.members[0] : binding);
  const bool fits =
      (lanes_ && declared.kind == TypeSyntax::Kind::Scalar && actual.shape == lanes_->shape) ||
      std::ranges::equal(declared.type.shape, actual.extents(), [](int64_t a, const Affine& b) {
        return a == kDynamic || ir::agree(a, b);
      });
  if (!fits || actual.element != declared.type.element) {
    source_.fail(declared.at, fmt::format("{} has the type {}, but is declared as {}", what,
                                          actual.str(), declared.text));
  }
}

}  // namespace isoform::formats::mlir
