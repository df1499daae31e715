#include "verify/validate.h"

#include <algorithm>

#include "ir/affine/open.h"
#include "ir/builder.h"
#include "ir/interpreter.h"
#include "ir/ops/ops.h"
#include "ir/rebuild.h"
#include "rules/graph/ranges.h"
#include "support/error.h"
#include "verify/counterexample.h"
#include "verify/memo.h"
#include "verify/scalar/fold.h"
#include "verify/scalar/lemma.h"

namespace isoform::verify {

using ir::Expr;
using ir::Verdict;

namespace {

/// What a step's verdict depends on.
struct StepClaim {
  ir::Program claim;
  std::vector<ir::ValueRange> assumed;
  Numerics numerics;

  uint64_t hash() const { return claim.hash(); }
  friend bool operator==(const StepClaim&, const StepClaim&) = default;
};

bool is_table(const ir::Node& node) { return node.is(ir::kConstant) && !node.value().is_splat(); }

Premises premises_of(const StepClaim& step) {
  Premises premises{step.numerics};
  std::vector<ElementType> types;
  for (ir::Value v = 0; v < step.claim.size(); ++v) {
    const ir::Node& node = step.claim[v];
    types.push_back(node.type.element);
    SourceFacts& facts = premises.sources.emplace_back();
    if (node.is(ir::kArgument) && step.assumed[v].narrows()) {
      const ir::ValueRange& range = step.assumed[v];
      facts = {Expr::constant(range.low), Expr::constant(range.high), boolean(range.may_be_nan)};
    }
  }
  premises.has_one_float_type = has_one_float_type(types);
  return premises;
}

/// A search over the entries from `begin` to `end` of a constant, for the one at `flat`.
Expr entry(const ir::Tensor& table, const ir::Affine& flat, int64_t begin, int64_t end) {
  if (end - begin == 1) return Expr::constant(table.at(begin));
  const int64_t middle = (begin + end) / 2;
  return Expr::if_else({ir::below(flat, middle)}, entry(table, flat, begin, middle),
                       entry(table, flat, middle, end));
}

/// `side` with the values of its small constants written out.
Expr with_tables(const Expr& side, const ir::Program& claim, int rank) {
  constexpr int64_t kMostEntries = 1024;
  return ir::replace_reads(side, rank, [&](const Expr& read, int) {
    const ir::Node& node = claim[read->source];
    const int64_t count = node.type.count();
    if (!is_table(node) || count == 0 || count > kMostEntries) return read;
    return entry(node.value(), ir::linearize(read->index, ir::to_affines(node.type.shape)), 0,
                 count);
  });
}

/// A claim without arguments is decided by running it.
bool holds_when_run(const StepClaim& step) {
  const ir::Program& claim = step.claim;
  constexpr int64_t kMostElements = 1 << 24;
  const auto is_large = [](const ir::Node& node) { return node.type.count() > kMostElements; };
  if (claim.argument_count() > 0 || std::ranges::any_of(claim.nodes(), is_large) ||
      std::ranges::any_of(claim.nodes(), &ir::Node::is_open))
    return false;
  const std::vector<ir::Tensor> results = ir::interpret(claim, {});
  for (int64_t i = 0, count = results[0].type().count(); i < count; ++i) {
    const ir::Scalar a = results[0].at(i), b = results[1].at(i);
    const bool are_zeros =
        step.numerics == Numerics::Relaxed && a.to_float() == 0 && b.to_float() == 0;
    if (a != b && !are_zeros && !agree(a, b, Numerics::Strict)) return false;
  }
  return true;
}

bool is_opaque(const ir::Program& claim) {
  return std::ranges::any_of(claim.nodes(), [](const ir::Node& node) {
    return node.op->has(ir::kOpaque) || node.is(ir::kResult);
  });
}

/// An element that fits a narrow type is its own image under the conversions there and back.
ir::Program with_narrow_arguments(const ir::Step& step) {
  if (step.narrow.empty()) return step.claim;
  ir::Builder b;
  ir::Values arguments = b.arguments_like(step.claim);
  for (const auto& [k, type] : step.narrow)
    arguments[k] = b.convert(b.convert(arguments[k], type), b.element(arguments[k]));
  return b.finish(b.call(step.claim, arguments));
}

Outcome try_to_prove(const StepClaim& step) {
  const ir::Program& claim = step.claim;
  const std::vector<ir::Type> types = claim.result_types();
  if (types[0] != types[1]) return {};
  if (is_opaque(claim)) return {holds_when_run(step)};
  const bool has_tables = std::ranges::any_of(claim.nodes(), is_table);
  constexpr int64_t kQuickToRun = 1 << 14;
  if ((has_tables || types[0].count() <= kQuickToRun) && holds_when_run(step)) return {true};

  const std::vector<Expr> sides = inlined_results(claim);
  const ir::Affines shape = types[0].extents();
  const Premises premises = premises_of(step);
  Outcome outcome = prove_equal(sides[0], sides[1], shape, premises);
  if (!outcome.is_proved && has_tables) {
    outcome = prove_equal(with_tables(sides[0], claim, types[0].rank()),
                          with_tables(sides[1], claim, types[0].rank()), shape, premises);
  }
  return !outcome.is_proved && holds_when_run(step) ? Outcome{true} : outcome;
}

/// One instance of a claim, which the interpreter can run.
ir::Program at_small_sizes(const ir::Program& claim) {
  ir::Affines sizes;
  for (const ir::Node& node : claim.nodes()) {
    for (const ir::Attribute& attribute : node.attrs.values()) {
      const auto* amounts = std::get_if<ir::Affines>(&attribute);
      for (const ir::Affine& amount : amounts ? *amounts : ir::Affines()) {
        for (const ir::Affine& size : ir::open_sizes_in(amount)) {
          const ir::AffineAtom& atom = *size.terms()[0].atom;
          sizes.resize(std::max<size_t>(sizes.size(), atom.index + 1));
          sizes[atom.index] = min(atom.lhs + 2 + atom.index % 3, atom.rhs);
        }
      }
    }
  }
  return sizes.empty() ? claim : ir::at_sizes(claim, sizes);
}

Proof decide(const StepClaim& step) {
  const ir::Program& claim = step.claim;
  const Outcome outcome = try_to_prove(step);
  if (outcome.is_proved) return {Verdict::Proved, names(outcome.trusted)};
  if (is_opaque(claim)) return {Verdict::Unknown, {}, "an op has no element definition"};
  if (auto found = find_counterexample(at_small_sizes(claim), step.assumed, step.numerics,
                                       outcome.suspects)) {
    return {Verdict::Refuted, {}, std::move(*found)};
  }
  return {Verdict::Unknown,
          {},
          fmt::format("found neither a proof nor a counterexample for {} = {}",
                      spell(claim, claim.results()[0]), spell(claim, claim.results()[1]))};
}

}  // namespace

Outcome prove_claim(const ir::Program& claim, Numerics numerics) {
  StepClaim unassuming{claim, {}, numerics};
  for (const ir::Type& type : claim.argument_types()) {
    unassuming.assumed.push_back(ir::ValueRange::any(type.element));
  }
  try {
    return try_to_prove(unassuming);
  } catch (const Error&) {
    return {};  // It is past a limit of the prover.
  }
}

Proof validate(const ir::Step& step) {
  expect(step.claim.results().size() == 2 && step.assumed.size() == step.claim.argument_count(),
         "a claim has two sides, and a range for each argument");
  if (step.claim.results()[0] == step.claim.results()[1]) return {Verdict::Proved};
  StepClaim claim{with_narrow_arguments(step), step.assumed, step.numerics};
  for (size_t k = 0; k < step.premises.size(); ++k) {
    const auto both = rules::intersection(claim.assumed[k], step.premises[k]);
    if (!both) return {Verdict::Unknown, {}, "its premise cannot hold"};
    claim.assumed[k] = *both;
  }
  const auto attempt = [&]() -> Proof {
    try {
      return decide(claim);
    } catch (const Error& limit) {
      return {Verdict::Unknown, {}, limit.what()};
    }
  };
  // The memo must not keep a model's weights alive.
  constexpr int64_t kMostKept = 64;
  const auto is_weight = [](const ir::Node& node) {
    return node.is(ir::kConstant) && node.type.count() > kMostKept;
  };
  static Memo<StepClaim, Proof> memo;
  return std::ranges::any_of(step.claim.nodes(), is_weight) ? attempt() : memo.get(claim, attempt);
}

}  // namespace isoform::verify
