#include "rules/graph/graph.h"

#include <algorithm>

#include "ir/builder.h"
#include "support/error.h"
#include "support/text.h"

namespace isoform::rules {
namespace {

egraph::Pattern lower_pattern(const GraphPattern& pattern, Vocabulary& vocabulary) {
  using Operands = egraph::Pattern::Operands;
  egraph::Pattern lowered;
  for (const GraphPattern::Node& node : pattern.nodes) {
    egraph::Pattern::Node& out = lowered.nodes.emplace_back();
    if (node.head == GraphPattern::Head::Variable) continue;
    out.operands = node.operands;
    out.rule = node.rule == GraphPattern::Operands::Exactly ? Operands::Exactly
               : node.rule == GraphPattern::Operands::Any   ? Operands::Any
                                                            : Operands::Including;
    if (node.head == GraphPattern::Head::AnyElementwise) {
      out.last_kind = vocabulary.elementwise_kinds() - 1;
      out.may_commute = node.operands.size() == 2;
      continue;
    }
    out.first_kind = out.last_kind = vocabulary.kind(*node.op);
    out.may_commute = node.op->has(ir::kCommutative);
    if (node.op->attrs.empty()) {
      const LabelId label = vocabulary.intern(*node.op, ir::canonical_attributes(*node.op, {}));
      out.only = vocabulary.label(label).in_graph;
    }
  }
  return lowered;
}

}  // namespace

bool Journal::has_premise(const Entry& entry) const {
  if (entry.conditions == kAbsent) return false;
  const Conditions& of = conditions[entry.conditions];
  const auto is_open = [](const auto& premise) { return !premise.second.is_settled; };
  return of.needs_stability || std::ranges::any_of(of.premises, is_open);
}

TensorGraph::TensorGraph(const ir::Program& program, Bans bans, ir::Surroundings around)
    : input(program),
      surroundings(std::move(around)),
      nodes(this, /*keep_history=*/true),
      causes{{ir::Step::Reason::Fold, std::string(kFoldRule)},
             {ir::Step::Reason::EqualIndexMaps, std::string(kIndexMapRule)}},
      bans_(std::move(bans)),
      maps_(vocabulary),
      draft_{*this} {
  for (ir::Value v = 0; v < input.size(); ++v) {
    const ir::Node& node = input[v];
    std::vector<Id> operands;
    for (const ir::Value operand : node.operands) operands.push_back(input_ids[operand]);
    input_ids.push_back(add(vocabulary.intern(*node.op, node.attrs), vocabulary.intern(node.type),
                            operands,
                            {.origin = v, .precision = precision_of(node.location.get())}));
    facts_[input_ids[v]].region = v;
  }
}

std::vector<egraph::Rule> TensorGraph::compile(std::span<const Rewrite> rewrites) {
  std::vector<egraph::Rule> rules;
  for (const Rewrite& rewrite : rewrites) {
    if (is_banned(rewrite.name)) continue;
    const auto cause = static_cast<uint32_t>(causes.size());
    causes.push_back({ir::Step::Reason::Rule, rewrite.name, rewrite.numerics, rewrite.is_one_way,
                      rewrite.is_watched});
    rules.push_back({rewrite.name, rewrite.grows, lower_pattern(rewrite.pattern, vocabulary),
                     [this, cause, &rewrite](std::span<const egraph::Binding> bindings) {
                       for (size_t k = 0; rewrite.grows && k < bindings.size(); ++k) {
                         const bool is_op =
                             rewrite.pattern.nodes[k].head != GraphPattern::Head::Variable;
                         if (is_op && is_idle(bindings[k].node)) return;
                       }
                       Match match = draft_.begin(cause, rewrite.pattern, bindings);
                       rewrite.apply(match);
                     }});
  }
  return rules;
}

Id TensorGraph::add(LabelId label_id, TypeId type, std::span<const Id> operands,
                    const Descent& descent) {
  const auto [origin, is_regrouped, asked] = descent;
  const Label& added = vocabulary.label(label_id);
  Few<Id> classes;
  for (const Id operand : operands) classes.push_back(nodes.find(operand));
  const Id node = nodes.add(added.in_graph, {classes.data(), classes.size()}, operands);
  const Precision precision = added.is_contraction() ? asked : Precision::Default;
  if (node < facts_.size()) {
    edit_facts(node).precision = std::max(facts(node).precision, precision);
    return node;
  }

  // A node belongs with the latest run-time value that it reads. A transpose that travels through
  // a model is thus paid for by each op that it passes.
  ir::Value latest = -1;
  for (const Id operand : operands) {
    if (!facts(operand).depends_only_on_weights) latest = std::max(latest, facts(operand).region);
  }
  const bool is_open = added.is_open || vocabulary.type(type).is_open();
  facts_.push_back(
      {.type = type,
       .origin = origin,
       .region = latest < 0 ? origin : latest,
       .depends_only_on_weights = latest < 0 && !is_open &&
                                  (!added.is(ir::kArgument) || surroundings.holds_weight(origin)),
       .is_regrouped = is_regrouped,
       .is_unwritten = is_regrouped && !added.is(ir::kConstant),
       .is_bare_literal = added.is(ir::kConstant) && !added.splat,
       .precision = precision});
  return node;
}

bool TensorGraph::is_idle(Id node) const {
  const bool computes = !label(node).op->has(ir::kMovesData) && !label(node).op->has(ir::kOpaque);
  return std::ranges::any_of(nodes.operands(node), [&](Id operand) {
    return computes ? have_same_elements(node, operand) : nodes.find(node) == nodes.find(operand);
  });
}

bool TensorGraph::have_same_elements(Id a, Id b) const {
  const int64_t count = type(a).count();
  if (count != type(b).count()) return false;
  const auto arrangements_of = [&](Id id) {
    Few<Id> classes{nodes.find(id)};
    for (const View& view : facts(id).views) {
      if (view.sources.size() == 1 && type(view.sources[0]).count() == count) {
        classes.push_back(nodes.find(view.sources[0]));
      }
    }
    return classes;
  };
  const Few<Id> of_a = arrangements_of(a);
  return std::ranges::find_first_of(of_a, arrangements_of(b)) != of_a.end();
}

ElementType TensorGraph::narrowest(Id wanted) {
  for (auto id = static_cast<Id>(narrowest_.size()); id <= wanted; ++id) {
    std::vector<ElementType> operands;
    for (const Id operand : nodes.original_operands(id)) operands.push_back(narrowest_[operand]);
    const bool is_given = label(id).is(ir::kArgument) && !surroundings.narrowest.empty();
    narrowest_.push_back(is_given ? surroundings.narrowest[origin(id)]
                                  : narrowing_.of(node(id), operands));
  }
  return narrowest_[wanted];
}

ir::ValueRange TensorGraph::range(Id node, PoolIndex witness) const {
  return witness == kAbsent ? ir::ValueRange::any(type(node).element) : ranges[witness].range;
}

ir::Node TensorGraph::node(Id id) const {
  const std::span<const Id> operands = nodes.operands(id);
  std::shared_ptr<const Location> location = input[origin(id)].location;
  if (label(id).is_contraction() && facts(id).precision != precision_of(location.get())) {
    const Location old = location ? *location : Location();
    location = std::make_shared<Location>(Location{.place = old.place,
                                                   .origin = old.origin,
                                                   .loc = old.loc,
                                                   .precision = facts(id).precision});
  }
  return {label(id).op, ir::Values(operands.begin(), operands.end()), label(id).attrs, type(id),
          std::move(location)};
}

void TensorGraph::merge(Match::State& draft, Term left, Term right) {
  const Id a = draft[left].node, b = draft[right].node;
  if (nodes.find(a) == nodes.find(b)) return;

  const Cause& cause = causes[draft.cause];
  const KnownConstant &one = facts(a).constant, &other = facts(b).constant;
  if (ir::is_float(type(a).element)) {
    // A rule may round otherwise, or lose the sign of a zero. Equal constants are one node, so
    // letting 41 * (1 / 41) join 41 / 41 would change the constant 1 for all of its users.
    // A large literal is safe, since nothing as large is folded.
    const bool may_clash = one.form == KnownConstant::Form::Splat ||
                           (one.is_stored() && type(a).count() <= kMaxFoldedElements);
    if (cause.reason == ir::Step::Reason::Rule && may_clash) return;
  } else if (constants_differ(one, other) && one.form == KnownConstant::Form::Splat &&
             other.form == one.form) {
    throw CheckFailed(fmt::format("rule '{}' makes {} equal to {}", cause.name,
                                  label(one.literal).splat->str(),
                                  label(other.literal).splat->str()));
  }

  std::vector<PoolIndex> recorded(draft.terms.size(), kAbsent);
  Journal::Entry entry{draft.cause, draft.serial, origin(a),
                       static_cast<PoolIndex>(journal.parts.size())};
  entry.left = record(draft, left, recorded);
  entry.right = record(draft, right, recorded);
  entry.conditions = record_conditions(draft, recorded);
  entry.end = static_cast<PoolIndex>(journal.parts.size());
  const auto reason = static_cast<egraph::Reason>(journal.entries.size());
  journal.entries.push_back(entry);
  if (is_banned(reason)) {
    journal.entries.pop_back();
  } else if (makes_merges) {
    nodes.merge(journal.parts[entry.left].node, journal.parts[entry.right].node, reason);
  }
}

PoolIndex TensorGraph::record(Match::State& draft, Term t, std::vector<PoolIndex>& recorded) {
  const DraftTerm& term = draft[t];
  PoolIndex& index = recorded[static_cast<size_t>(t)];
  if (index != kAbsent) return index;
  if (term.spelling) return index = record(draft, *term.spelling, recorded);

  Journal::Part part{term.node, term.is_variable(), /*is_swapped=*/false, kAbsent};
  if (!term.is_variable()) {
    Few<PoolIndex> operands;
    for (const Term operand : term.operands) operands.push_back(record(draft, operand, recorded));
    part.detail = static_cast<PoolIndex>(journal.operands.size());
    journal.operands.insert(journal.operands.end(), operands.begin(), operands.end());
    part.is_swapped =
        nodes.op(term.node).commutative &&
        nodes.find(nodes.operands(term.node)[0]) != nodes.find(journal.parts[operands[0]].node);
  } else {
    part.detail = term.range;
  }
  journal.parts.push_back(part);
  return index = static_cast<PoolIndex>(journal.parts.size()) - 1;
}

PoolIndex TensorGraph::record_conditions(Match::State& draft, std::vector<PoolIndex>& recorded) {
  Journal::Conditions conditions{draft.needs_stability};
  for (size_t k = 0; k < draft.terms.size(); ++k) {
    if (const std::optional<RequiredRange>& premise = draft.terms[k].premise) {
      conditions.premises.emplace_back(record(draft, static_cast<Term>(k), recorded), *premise);
    }
    if (const std::optional<ElementType> narrow = draft.terms[k].narrow) {
      conditions.narrow.emplace_back(record(draft, static_cast<Term>(k), recorded), *narrow);
    }
  }
  for (const auto& [fact, terms] : draft.relied_on) {
    std::vector<PoolIndex>& parts = conditions.facts.emplace_back(fact, 0).second;
    for (const Term t : terms) parts.push_back(record(draft, t, recorded));
  }
  if (!conditions.needs_stability && conditions.premises.empty() && conditions.facts.empty() &&
      conditions.narrow.empty()) {
    return kAbsent;
  }
  journal.conditions.push_back(std::move(conditions));
  return static_cast<PoolIndex>(journal.conditions.size()) - 1;
}

ir::Step TensorGraph::step(egraph::Reason reason) const {
  const Journal::Entry& entry = journal.entries[reason];
  const Cause& cause = causes[entry.cause];
  ir::Step step{.reason = cause.reason,
                .rule = cause.name,
                .numerics = cause.numerics,
                .is_one_way = cause.is_one_way,
                .location = input[entry.origin].location};
  ir::Builder claim;
  ir::Values values;
  for (PoolIndex k = entry.begin; k < entry.end; ++k) {
    const Journal::Part& part = journal.parts[k];
    if (part.is_argument) {
      values.push_back(claim.argument(type(part.node)));
      step.assumed.push_back(range(part.node, part.detail));
      step.premises.push_back(range(part.node, kAbsent));
      continue;
    }
    const ir::Node like = node(part.node);
    ir::Values operands;
    for (size_t j = 0; j < like.operands.size(); ++j) {
      operands.push_back(values[journal.operands[part.detail + j] - entry.begin]);
    }
    values.push_back(claim.copy(like, std::move(operands)));
  }
  step.claim = claim.finish({values[entry.left - entry.begin], values[entry.right - entry.begin]});
  if (entry.conditions == kAbsent) return step;

  const Journal::Conditions& conditions = journal.conditions[entry.conditions];
  step.needs_stability = conditions.needs_stability;
  for (const auto& [part, premise] : conditions.premises) {
    const int64_t argument = claim[values[part - entry.begin]].number("index");
    (premise.is_settled ? step.assumed : step.premises)[argument] = premise.range;
  }
  for (const auto& [part, narrow] : conditions.narrow) {
    // A constant that the claim spells out needs no such promise.
    if (const ir::Node& term = claim[values[part - entry.begin]]; term.is(ir::kArgument))
      step.narrow.emplace_back(term.number("index"), narrow);
  }
  for (const auto& [fact, parts] : conditions.facts) {
    const auto text = [&](PoolIndex part) {
      const ir::Program term = claim.finish({values[part - entry.begin]});
      return ir::term_text(term, term.results()[0]);
    };
    step.facts.push_back(fmt::format("{}({})", fact, joined(parts, ", ", text)));
  }
  return step;
}

bool TensorGraph::is_banned(std::string_view rule) const {
  return std::ranges::find(bans_.rules, rule) != bans_.rules.end();
}

bool TensorGraph::is_banned(egraph::Reason reason) const {
  const std::string& rule = causes[journal.entries[reason].cause].name;
  const auto is_of_rule = [&](const ir::Step& banned) { return banned.rule == rule; };
  if (std::ranges::none_of(bans_.steps, is_of_rule)) return false;
  const ir::Step made = step(reason);
  return std::ranges::any_of(bans_.steps, [&](const ir::Step& banned) {
    return is_of_rule(banned) && banned.claim == made.claim && banned.assumed == made.assumed;
  });
}

}  // namespace isoform::rules
