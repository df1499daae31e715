// Gives the names in a rule their meaning, and checks the sort of each expression.

#include "rules/dsl/rule.h"

#include <algorithm>
#include <charconv>
#include <unordered_map>
#include <utility>

#include "ir/limits.h"
#include "ir/ops/ops.h"
#include "rules/dsl/declared_op.h"
#include "rules/dsl/primitives.h"
#include "rules/dsl/syntax.h"
#include "rules/dsl/vocabulary.h"
#include "support/error.h"

namespace isoform::rules {
namespace {

/// Definitions that call each other twice over would otherwise never end.
constexpr int kMaxExpansions = 10'000;

using NodeKind = RuleNode::Kind;

bool is_contraction(const RuleNode& node) {
  return node.op == &ir::kDot || node.op == &ir::kBlockDot || node.op == &ir::kConvolution ||
         node.op == &ir::kReduce || node.op == &ir::kReduceWindow;
}

class Resolver {
 public:
  Resolver(const FileSyntax& file, std::span<const ir::OpDef* const> declared,
           const RuleSyntax& syntax, Rule& rule)
      : source_(*rule.source), file_(file), declared_(declared), syntax_(syntax), rule_(rule) {}

  /// The first nodes become the parameters, and the only right side the meaning. Returns the kinds
  /// of the attributes.
  std::vector<ir::AttrSpec> resolve_op(const OpSyntax& op) {
    const std::string_view name = op.name.text;
    if (name.size() == 1 || name == "splat" || ir::find_op(name) || op_named(name) ||
        !primitives_named(name).empty() || definition_named(name)) {
      source_.fail(op.name.offset, fmt::format("the name '{}' is taken", name),
                   name.size() == 1 ? "a name of one letter stands for any elementwise op" : "");
    }
    std::vector<ir::AttrSpec> attrs;
    for (const auto& [parameter, kind_name] : op.parameters) {
      if (!is_new_name(parameter)) {
        source_.fail(parameter.offset, fmt::format("'{}' is defined twice", parameter.text));
      }
      if (kind_name ? rule_.nodes.empty() : !attrs.empty()) {
        source_.fail(parameter.offset, "an op takes one or more tensors, and then its attributes");
      }
      if (kind_name) {
        const auto kind = [&] { return attribute_kind(kind_name->text); };
        attrs.push_back({parameter.text, source_.locate(kind_name->offset, kind)});
      }
      declare(parameter, kind_name ? sort_of(attrs.back().kind) : Sort::Tensor);
    }
    add_conditions();
    rule_.right.push_back(expression(op.right[0], Sort::Tensor));
    for (const RuleNode& node : rule_.nodes) {
      if (node.op == &ir::kStored) source_.fail(node.offset, "an op cannot hold 'stored'");
      if (node.primitive == nullptr || !asks_of_place(*node.primitive)) continue;
      source_.fail(node.offset, fmt::format("an op cannot depend on '{}'", node.primitive->name),
                   "ask it in the rules that introduce the op");
    }
    require_lets_used();
    return attrs;
  }

  void resolve() {
    const std::vector<Syntax>& left = rule_.is_reversed ? syntax_.right : syntax_.left;
    const std::vector<Syntax>& right = rule_.is_reversed ? syntax_.left : syntax_.right;
    if (left.size() != right.size()) {
      source_.fail(right.back().offset,
                   fmt::format("the left side has {} roots and the right side {}", left.size(),
                               right.size()));
    }
    rule_.nodes.reserve(16);
    depths_.reserve(64);
    names_.reserve(16);
    is_on_left_ = true;
    for (const Syntax& root : left) rule_.left.push_back(left_root(root));
    is_on_left_ = false;
    names_.emplace_back("left", rule_.left[0]);
    add_conditions();
    for (const PremiseSyntax& premise : syntax_.premises) add_premise(premise);
    for (const Syntax& root : right) {
      rule_.right.push_back(single(expression(root, Sort::Tensor), root));
    }
    if (!syntax_.via.empty()) {
      rule_.to_right = sum_map(syntax_.via[rule_.is_reversed ? 1 : 0]);
      rule_.to_left = sum_map(syntax_.via[rule_.is_reversed ? 0 : 1]);
    }
    rule_.needs_elements =
        rule_.numerics == Numerics::Relaxed && std::ranges::any_of(rule_.nodes, is_contraction);
    require_lets_used();
  }

 private:
  using Names = std::vector<std::pair<std::string_view, NodeId>>;

  void add_conditions() {
    for (const Syntax& condition : syntax_.conditions) {
      const NodeId test = expression(condition, Sort::Truth);
      rule_.conditions.push_back(rule_[test].repeats ? repeat(test, condition) : test);
      rule_.condition_texts.push_back(condition.spelling);
    }
  }

  void require_lets_used() const {
    for (const Definition& let : syntax_.lets) {
      if (definition_named(let.name.text) != &let) {
        source_.fail(let.name.offset, fmt::format("'{}' is defined twice", let.name.text));
      }
      if (std::ranges::count(expanded_, &let) == 0) {
        source_.fail(let.name.offset, fmt::format("'{}' is not used", let.name.text));
      }
    }
  }

  NodeId left_root(const Syntax& syntax) {
    const auto first = static_cast<NodeId>(rule_.nodes.size());
    const NodeId root = pattern(syntax);
    if (rule_[root].kind != NodeKind::Op && rule_[root].kind != NodeKind::Apply) {
      source_.fail(syntax.offset, "a left side must start with an op",
                   rule_.is_reversed ? "with '<=>' this is a left side too; use '=>'" : "");
    }
    if (first > 0 && !joins_earlier_root(root, first)) {
      source_.fail(syntax.offset,
                   "a root must share a tensor with an earlier one, and not contain it");
    }
    return root;
  }

  /// The nodes from `first` on are those of this root alone.
  bool joins_earlier_root(NodeId root, NodeId first) const {
    bool shares = false;
    for (NodeId id = first; id <= root; ++id) {
      if (!rule_[id].is_matched || rule_[id].kind == NodeKind::Splat) continue;
      for (const NodeId operand : rule_[id].operands()) {
        if (std::ranges::count(rule_.left, operand) != 0) return false;
        shares |= operand < first && !has_repeat(rule_[id]);
      }
    }
    return shares;
  }

  bool has_repeat(const RuleNode& node) const {
    return std::ranges::any_of(node.operands(),
                               [&](NodeId id) { return rule_[id].kind == NodeKind::Repeat; });
  }

  void add_premise(const PremiseSyntax& premise) {
    const Syntax& claim = premise.claim;
    if (claim.text == "stable" && claim.kind == Syntax::Kind::Name) return add_stability(premise);
    const bool has_bounds = claim.text == "within" && claim.args.size() == 3;
    if (!has_bounds && !(claim.text == "finite" && claim.args.size() == 1)) {
      source_.fail(claim.offset, "this is not a premise",
                   "write 'stable', 'finite(x)' or 'within(x, low, high)', one to a clause");
    }
    if (premise.exception) {
      source_.fail(premise.exception->offset, "only 'stable' takes an 'unless'",
                   "range analysis settles this premise where it can");
    }
    RangePremise range{single(expression(claim.args[0], Sort::Tensor), claim.args[0])};
    if (rule_[range.variable].kind != NodeKind::Variable) {
      source_.fail(claim.args[0].offset,
                   fmt::format("'{}' takes a variable of the left side", claim.text));
    }
    const auto bound = [&](const Syntax& at) { return single(detail(at, Sort::Scalar, true), at); };
    if (has_bounds) range.bounds = std::pair{bound(claim.args[1]), bound(claim.args[2])};
    rule_.range_premises.push_back(range);
  }

  void add_stability(const PremiseSyntax& premise) {
    const auto& [claim, exception] = premise;
    if (rule_.numerics == Numerics::Strict || rule_.is_stable_anyway) {
      source_.fail(claim.offset, "a relaxed rule may assume 'stable' once, and a strict one never");
    }
    rule_.is_stable_anyway = exception ? single(expression(*exception, Sort::Truth), *exception)
                                       : add(*named_literal("false"), claim);
  }

  SumMap sum_map(const Definition& map) {
    parameters_ = {
        {map.name.text,
         add({.kind = NodeKind::Variable, .sort = Sort::List, .name = map.name.text}, map.name)}};
    const SumMap result{parameters_[0].second, single(expression(map.body, Sort::List), map.body)};
    parameters_.clear();
    return result;
  }

  // Patterns: the parts of a left side that bind variables.

  NodeId pattern(const Syntax& syntax) {
    const bool outer = std::exchange(is_pattern_, true);
    const NodeId node =
        is_new_name(syntax) ? declare(syntax, Sort::Tensor) : expression(syntax, Sort::Tensor);
    is_pattern_ = outer;
    return node;
  }

  /// An attribute or a splat's constant. In a pattern, a new name is a variable.
  NodeId detail(const Syntax& syntax, Sort sort, bool allows_number) {
    if (is_pattern_ && is_new_name(syntax)) {
      const std::optional<RuleNode> literal = named_literal(syntax.text);
      if (!literal || !(literal->sort == sort || sort == Sort::Scalar)) {
        return declare(syntax, sort);
      }
    }
    const bool outer = std::exchange(is_pattern_, false);
    const NodeId node = expression(syntax);
    is_pattern_ = outer;
    const Sort found = rule_[node].sort;
    const bool is_fill = sort == Sort::Scalar && (found == Sort::Decimal || found == Sort::Truth);
    if (!is_fill && !(allows_number && found == Sort::Integer)) require_sort(node, sort, syntax);
    return node;
  }

  bool is_new_name(const Syntax& syntax) const {
    return syntax.kind == Syntax::Kind::Name && !lookup(syntax.text) &&
           definition_named(syntax.text) == nullptr;
  }

  NodeId declare(const Syntax& syntax, Sort sort) {
    if (syntax.text == "left") source_.fail(syntax.offset, "'left' names the whole left side");
    const bool repeats = is_in_repeat_ && sort == Sort::Tensor;
    shared_variables_ += repeats ? 0 : 1;
    const NodeId node =
        add({.kind = NodeKind::Variable, .sort = sort, .repeats = repeats, .name = syntax.text},
            syntax);
    names_.emplace_back(syntax.text, node);
    return node;
  }

  // Expressions.

  NodeId expression(const Syntax& syntax, Sort sort) {
    const NodeId node = expression(syntax);
    require_sort(node, sort, syntax);
    return node;
  }

  NodeId expression(const Syntax& syntax) {
    if (++nesting_ > ir::kMaxNesting) too_deep(syntax);
    if (++expansions_ > kMaxExpansions) {
      source_.fail(rule_.offset,
                   fmt::format("a rule may have at most {} expressions", kMaxExpansions));
    }
    NodeId node = 0;
    switch (syntax.kind) {
      case Syntax::Kind::Name:
        node = name(syntax);
        break;
      case Syntax::Kind::Number:
        node = number(syntax);
        break;
      case Syntax::Kind::Call:
        node = call(syntax);
        break;
      case Syntax::Kind::Repeat:
        source_.fail(syntax.offset, "'...' cannot stand here",
                     "it belongs among the operands of concatenate, of the dynamic slices, or of a "
                     "function variable");
    }
    --nesting_;
    return node;
  }

  NodeId number(const Syntax& syntax) {
    RuleNode node{NodeKind::Literal, Sort::Integer};
    const char* end = syntax.text.data() + syntax.text.size();
    if (syntax.text.find_first_of(".eE") != std::string_view::npos) node.sort = Sort::Decimal;
    const std::errc error = node.sort == Sort::Integer
                                ? std::from_chars(syntax.text.data(), end, node.integer).ec
                                : std::from_chars(syntax.text.data(), end, node.decimal).ec;
    if (error != std::errc{}) source_.fail(syntax.offset, "this number does not fit in 64 bits");
    return add(std::move(node), syntax);
  }

  NodeId name(const Syntax& syntax) {
    if (const std::optional<NodeId> node = lookup(syntax.text)) {
      if (is_pattern_ && !is_pattern(*node)) {
        source_.fail(syntax.offset,
                     fmt::format("'{}' is used before the left side binds it", syntax.text));
      }
      return *node;
    }
    if (const Definition* definition = definition_named(syntax.text)) {
      const NodeId node = expand(*definition, syntax);
      names_.emplace_back(syntax.text, node);
      return node;
    }
    if (std::optional<RuleNode> literal = named_literal(syntax.text)) {
      return add(std::move(*literal), syntax);
    }
    std::vector<std::string_view> bound;
    for (const auto& [name, node] : names_) {
      if (rule_[node].kind == NodeKind::Variable) bound.push_back(name);
    }
    if (is_on_left_) {
      source_.fail(syntax.offset, fmt::format("'{}' is not bound yet", syntax.text),
                   "on the left side, bind a name by itself and compare it in a 'when'");
    }
    source_.fail(syntax.offset,
                 fmt::format("'{}' is not bound by the left side of '{}'", syntax.text, rule_.name),
                 fmt::format("the left side binds {}", in_words(bound)));
  }

  NodeId expand(const Definition& definition, const Syntax& use) {
    if (definition.parameters.size() != use.args.size()) {
      source_.fail(use.offset, fmt::format("'{}' takes {} arguments, not {}", use.text,
                                           definition.parameters.size(), use.args.size()));
    }
    if (std::ranges::count(expanding_, &definition) != 0) {
      source_.fail(use.offset, fmt::format("'{}' is defined in terms of itself", use.text));
    }
    Names arguments;
    for (size_t k = 0; k < use.args.size(); ++k) {
      const Syntax& argument = use.args[k];
      const bool binds = is_pattern_ && is_new_name(argument) && !named_literal(argument.text);
      if (binds) {
        source_.fail(argument.offset, fmt::format("'{}' is not bound yet", argument.text),
                     "the arguments of a definition cannot bind variables");
      }
      const bool outer = std::exchange(is_pattern_, false);
      arguments.emplace_back(definition.parameters[k].text, expression(argument));
      is_pattern_ = outer;
    }
    std::swap(arguments, parameters_);
    expanding_.push_back(&definition);
    expanded_.push_back(&definition);
    const NodeId node = expression(definition.body);
    expanding_.pop_back();
    std::swap(arguments, parameters_);
    return node;
  }

  NodeId call(const Syntax& syntax) {
    if (const Definition* definition = definition_named(syntax.text)) {
      return expand(*definition, syntax);
    }
    if (syntax.text == "splat") return splat(syntax);
    const ir::OpDef* op = op_named(syntax.text);
    const std::optional<NodeId> variable = lookup(syntax.text);
    if (op == nullptr && variable && rule_[*variable].sort == Sort::Combiner) {
      return combine(*variable, syntax);
    }
    const std::span<const Primitive* const> overloads = primitives_named(syntax.text);
    if (op != nullptr && (is_pattern_ || overloads.empty())) return op_call(*op, syntax);
    if (overloads.empty()) {
      if (syntax.text.size() == 1) return apply(syntax);
      source_.fail(syntax.offset, fmt::format("there is no op or function '{}'", syntax.text),
                   hint_for_unknown(syntax.text));
    }
    if (is_pattern_) {
      source_.fail(syntax.offset, fmt::format("'{}' does not make a tensor", syntax.text),
                   hint_for_tensors(syntax.text));
    }
    std::vector<NodeId> args;
    for (const Syntax& argument : syntax.args) {
      args.push_back(expression(argument));
      // Names such as `abs` are both ops and functions of constants.
      const bool is_operand = op != nullptr && args.size() <= op->operands.size();
      if (!is_operand || rule_[args.back()].sort != Sort::Tensor) continue;
      return op_call(*op, syntax, std::move(args));
    }
    return primitive_call(overloads, std::move(args), syntax);
  }

  NodeId combine(NodeId combiner, const Syntax& syntax) {
    if (is_pattern_ || syntax.args.size() != 2) {
      source_.fail(syntax.offset, "a combiner can be applied to two tensors, on the right side");
    }
    const NodeId function =
        primitive_call(primitives_named(kCombinerAsFunction), {combiner}, syntax);
    return add_tensor(
        {.kind = NodeKind::Apply, .args = ir::join({function}, operands(syntax.args, false))},
        syntax);
  }

  NodeId primitive_call(std::span<const Primitive* const> overloads, std::vector<NodeId> args,
                        const Syntax& syntax) {
    if (syntax.text == "-" && args.size() == 1 && rule_[args[0]].kind == NodeKind::Literal) {
      const RuleNode& literal = rule_[args[0]];
      if (literal.sort == Sort::Integer || literal.sort == Sort::Decimal) {
        return add({.kind = NodeKind::Literal,
                    .sort = literal.sort,
                    .integer = -literal.integer,
                    .decimal = -literal.decimal},
                   syntax);
      }
    }
    std::vector<Sort> sorts;
    for (const NodeId arg : args) sorts.push_back(rule_[arg].sort);
    for (const Primitive* primitive : overloads) {
      const std::optional<Sort> result = result_sort(*primitive, sorts);
      if (!result) continue;
      if (primitive->form == Primitive::Form::OfVariable &&
          rule_[args[0]].kind != NodeKind::Variable) {
        source_.fail(syntax.args[0].offset,
                     fmt::format("'{}' takes a variable of the left side", syntax.text));
      }
      for (size_t k = 0; primitive->form == Primitive::Form::AsksTerms && k < args.size(); ++k) {
        if (is_pattern(args[k])) continue;
        source_.fail(syntax.args[k].offset,
                     fmt::format("'{}' takes a part of the left side", syntax.text),
                     "name that part with a 'let'");
      }
      return add({.kind = NodeKind::Primitive,
                  .sort = *result,
                  .primitive = primitive,
                  .args = std::move(args)},
                 syntax);
    }
    const bool has_tensor = std::ranges::count(sorts, Sort::Tensor) != 0;
    const std::string instead = has_tensor ? hint_for_tensors(syntax.text) : "";
    source_.fail(syntax.offset, fmt::format("'{}' does not take {}", syntax.text, describe(sorts)),
                 instead.empty() ? "it takes " + describe(overloads) : instead);
  }

  NodeId splat(const Syntax& syntax) {
    if (syntax.args.size() != 1) source_.fail(syntax.offset, "'splat' takes one constant");
    return add_tensor({.kind = NodeKind::Splat,
                       .repeats = is_pattern_ && is_in_repeat_,
                       .args = {detail(syntax.args[0], Sort::Scalar, true)}},
                      syntax);
  }

  /// `args` are the first operands, if some are resolved already.
  NodeId op_call(const ir::OpDef& op, const Syntax& syntax, std::vector<NodeId> args = {}) {
    const size_t usual = op.operands.size() + op.attrs.size();
    const bool is_variadic = op.has(ir::kVariadic);
    if (is_variadic ? syntax.args.size() + 1 < usual : syntax.args.size() != usual) {
      source_.fail(
          syntax.offset,
          fmt::format("'{}' takes {} arguments, not {}", op.name, usual, syntax.args.size()),
          "write " + signature(op));
    }
    const size_t count = syntax.args.size() - op.attrs.size();
    for (size_t k = 0; k < args.size(); ++k) require_sort(args[k], Sort::Tensor, syntax.args[k]);
    args = ir::join(
        args, operands(std::span(syntax.args).first(count).subspan(args.size()), is_variadic));
    for (size_t k = 0; k < op.attrs.size(); ++k) {
      const ir::AttrKind kind = op.attrs[k].kind;
      args.push_back(detail(syntax.args[count + k], sort_of(kind), kind == ir::AttrKind::Amounts));
    }
    return add_tensor({.kind = NodeKind::Op, .op = &op, .args = std::move(args)}, syntax);
  }

  NodeId apply(const Syntax& syntax) {
    if (syntax.args.empty()) source_.fail(syntax.offset, "a function variable needs operands");
    std::vector<NodeId> args = operands(syntax.args, true);
    const Syntax function{Syntax::Kind::Name, syntax.text, syntax.offset};
    args.insert(args.begin(), detail(function, Sort::Function, false));
    return add_tensor({.kind = NodeKind::Apply, .args = std::move(args)}, syntax);
  }

  /// Splats come last, as when the left side is built.
  std::vector<NodeId> operands(std::span<const Syntax> list, bool is_variadic) {
    std::vector<NodeId> nodes(list.size());
    for (const bool splats : {false, true}) {
      for (size_t k = 0; k < list.size(); ++k) {
        const Syntax& operand = list[k];
        if ((operand.text == "splat") != splats) continue;
        nodes[k] = is_variadic && operand.kind == Syntax::Kind::Repeat ? repeated_operand(operand)
                   : is_pattern_ ? single_unless_in_repeat(pattern(operand), operand)
                                 : expression(operand, Sort::Tensor);
      }
    }
    return nodes;
  }

  NodeId repeated_operand(const Syntax& syntax) {
    if (!is_pattern_) return repeat(expression(syntax.args[0], Sort::Tensor), syntax);
    if (std::exchange(is_in_repeat_, true)) {
      source_.fail(syntax.offset, "on the left side, one '...' cannot be inside another");
    }
    const int shared_before = shared_variables_;
    const NodeId node = repeat(pattern(syntax.args[0]), syntax);
    is_in_repeat_ = false;
    // With no turn at all, the attributes that it binds would have no value.
    rule_.nodes[node].integer = shared_variables_ > shared_before ? 1 : 0;
    return node;
  }

  NodeId repeat(NodeId body, const Syntax& syntax) {
    std::vector<NodeId> args = repeating_variables(body);
    if (args.empty()) {
      source_.fail(syntax.offset, "nothing repeats before this '...'",
                   "it needs a variable that the left side binds under a '...'");
    }
    args.insert(args.begin(), body);
    return add({.kind = NodeKind::Repeat, .sort = rule_[body].sort, .args = std::move(args)},
               syntax);
  }

  std::vector<NodeId> repeating_variables(NodeId root) const {
    std::vector<NodeId> variables;
    std::vector<bool> is_reached(root + 1);
    is_reached[root] = true;
    for (NodeId id = root; id >= 0; --id) {
      if (!is_reached[id] || !rule_[id].repeats) continue;
      if (rule_[id].kind == NodeKind::Variable) variables.push_back(id);
      for (const NodeId arg : rule_[id].args) is_reached[arg] = true;
    }
    return variables;
  }

  NodeId single(NodeId node, const Syntax& syntax) const {
    if (!rule_[node].repeats) return node;
    source_.fail(syntax.offset, "this stands for several operands",
                 "put '...' after the operand that uses it");
  }

  NodeId single_unless_in_repeat(NodeId node, const Syntax& syntax) const {
    return is_in_repeat_ ? node : single(node, syntax);
  }

  void require_sort(NodeId node, Sort wanted, const Syntax& syntax) const {
    const Sort found = rule_[node].sort;
    if (found == wanted) return;
    source_.fail(syntax.offset,
                 fmt::format("expected {}, not {}", describe(wanted), describe(found)),
                 hint_for_sort(wanted, found));
  }

  std::optional<NodeId> lookup(std::string_view name) const {
    for (const Names* scope : {&parameters_, &names_}) {
      const auto found = std::ranges::find(*scope, name, &Names::value_type::first);
      if (found != scope->end()) return found->second;
    }
    return std::nullopt;
  }

  const ir::OpDef* op_named(std::string_view name) const {
    const auto own = std::ranges::find(declared_, name, &ir::OpDef::name);
    return own != declared_.end() ? *own : rule_op(name);
  }

  const Definition* definition_named(std::string_view name) const {
    for (const std::vector<Definition>* scope : {&syntax_.lets, &file_.definitions}) {
      for (const Definition& definition : *scope) {
        if (definition.name.text == name) return &definition;
      }
    }
    return nullptr;
  }

  bool is_pattern(NodeId node) const {
    return rule_[node].kind == NodeKind::Variable || rule_[node].is_matched;
  }

  NodeId add_tensor(RuleNode node, const Syntax& syntax) {
    node.sort = Sort::Tensor;
    node.is_matched = is_pattern_;
    return add(std::move(node), syntax);
  }

  NodeId add(RuleNode node, const Syntax& syntax) {
    int depth = 1;
    for (const NodeId arg : node.args) {
      depth = std::max(depth, depths_[arg] + 1);
      node.repeats |= rule_[arg].repeats && node.kind != NodeKind::Repeat;
    }
    if (depth > ir::kMaxNesting) too_deep(syntax);
    depths_.push_back(depth);
    node.offset = syntax.offset;
    rule_.nodes.push_back(std::move(node));
    return static_cast<NodeId>(rule_.nodes.size() - 1);
  }

  [[noreturn]] void too_deep(const Syntax& syntax) const {
    source_.fail(syntax.offset,
                 fmt::format("expressions may nest at most {} deep", ir::kMaxNesting));
  }

  const Source& source_;
  const FileSyntax& file_;
  std::span<const ir::OpDef* const> declared_;
  const RuleSyntax& syntax_;
  Rule& rule_;
  Names names_;       ///< Variables, and the definitions without parameters that have been used.
  Names parameters_;  ///< Of the definition that is being expanded.
  std::vector<const Definition*> expanding_, expanded_;
  std::vector<int> depths_;
  bool is_on_left_ = false;
  bool is_pattern_ = false;
  bool is_in_repeat_ = false;
  int shared_variables_ = 0;
  int nesting_ = 0;
  int expansions_ = 0;
};

void check_storage(const Rule& rule, const RuleSyntax& syntax) {
  const auto stored = std::ranges::find(rule.nodes, &ir::kStored, &RuleNode::op);
  if (stored != rule.nodes.end() && !rule.is_storage) {
    rule.source->fail(stored->offset, "only a rule that is marked 'storage' can use 'stored'");
  }
  const auto asks_narrowest = [](const RuleNode& node) { return node.calls("narrowest"); };
  for (const RuleNode& node : rule.nodes) {
    if ((node.calls("lower") || node.calls("upper")) &&
        std::ranges::any_of(rule.nodes, asks_narrowest))
      rule.source->fail(node.offset, "a rule cannot ask for both a bound and 'narrowest'");
  }
  if (rule.is_storage && !syntax.premises.empty()) {
    rule.source->fail(syntax.premises[0].claim.offset, "a 'storage' rule cannot have a premise",
                      "it runs after the checks of premises are made");
  }
}

}  // namespace

bool RuleNode::calls(std::string_view primitive_name) const {
  return kind == Kind::Primitive && primitive->name == primitive_name;
}

std::span<const NodeId> RuleNode::operands() const {
  const std::span all(args);
  return kind == Kind::Apply ? all.subspan(1) : all.first(args.size() - op->attrs.size());
}

std::span<const NodeId> RuleNode::attributes() const {
  return std::span(args).last(kind == Kind::Apply ? 0 : op->attrs.size());
}

std::vector<Rule> parse_rules(Source text) {
  const auto source = std::make_shared<const Source>(std::move(text));
  const FileSyntax file = parse_syntax(*source);
  std::vector<const ir::OpDef*> declared;
  for (const OpSyntax& syntax : file.ops) {
    Rule meaning{.name = std::string(syntax.name.text),
                 .shared_text = file.shared_text,
                 .source = source,
                 .offset = syntax.name.offset};
    std::vector<ir::AttrSpec> attrs = Resolver(file, declared, syntax, meaning).resolve_op(syntax);
    const size_t operands = syntax.parameters.size() - attrs.size();
    declared.push_back(&declare_op(syntax.dialect, std::move(meaning), operands, std::move(attrs)));
  }
  std::vector<Rule> rules;
  std::unordered_map<std::string_view, size_t> offsets;
  for (const RuleSyntax& syntax : file.rules) {
    const auto [first, is_new] = offsets.emplace(syntax.name.text, syntax.name.offset);
    if (!is_new) {
      source->fail(syntax.name.offset,
                   fmt::format("there is already a rule '{}'", syntax.name.text),
                   "the first is at " + source->place(first->second));
    }
    for (const bool is_reversed : {false, true}) {
      if (is_reversed && !syntax.is_two_way) break;
      rules.push_back({.name = std::string(syntax.name.text) + (is_reversed ? ".reversed" : ""),
                       .comment = syntax.comment,
                       .text = std::string(syntax.text),
                       .shared_text = file.shared_text,
                       .source = source,
                       .offset = syntax.name.offset,
                       .numerics = syntax.is_relaxed ? Numerics::Relaxed : Numerics::Strict,
                       .is_reversed = is_reversed,
                       .is_growing = syntax.is_growing,
                       .is_layout = syntax.is_layout,
                       .is_storage = syntax.is_storage,
                       .is_lowering = syntax.is_lowering,
                       .is_one_way = syntax.is_one_way});
      Resolver(file, declared, syntax, rules.back()).resolve();
      check_storage(rules.back(), syntax);
    }
  }
  return rules;
}

}  // namespace isoform::rules
