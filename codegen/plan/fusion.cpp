#include "codegen/plan/fusion.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <utility>

#include "codegen/plan/cost.h"
#include "codegen/plan/exprs.h"
#include "codegen/plan/live.h"
#include "ir/control/loop.h"
#include "ir/donations.h"
#include "ir/ops/ops.h"
#include "ir/scalar/evaluate.h"

namespace isoform::codegen {
namespace {

using ir::Affine;
using ir::Expr;
using ir::ScalarOp;
using ir::Value;

// These bound the size of a stage, and so the time to plan and to compile it.
constexpr size_t kMostSites = 64;
constexpr int kDeepestNesting = 64;
constexpr int kLargestStage = 1000;
constexpr int kLargestIndex = 48;
/// Cutting loops multiplies out the coefficients of nested divisions, which must fit in 64 bits.
constexpr double kLargestGrowth = 0x1p36;

/// Makes a value that is computed twice be stored while it is still a reduction's epilogue.
constexpr double kReductionWeight = 100;

/// So many fit in the time that an update of one element waits for the one before.
constexpr double kIdleInstructions = 8;

constexpr std::string_view kReadsBeforeUpdate = "reads an array before its update";

/// The greatest product of the coefficients of divisions within divisions, as shuffles make them.
double growth_of(const Affine& e) {
  double growth = 1;
  for (const auto& [atom, coefficient] : e.terms()) {
    if (!atom->is_variable())
      growth = std::max(growth, std::abs(coefficient) * growth_of(atom->lhs));
  }
  return growth;
}

bool meets_open_size(const ir::Program& program, const ir::Node& node) {
  return node.is_open() ||
         std::ranges::any_of(node.operands, [&](Value x) { return program[x].type.is_open(); });
}

bool overlap(const ir::Bounds& a, const ir::Bounds& b) {
  for (size_t k = 0; k < std::min(a.size(), b.size()); ++k) {
    if (a[k].high < b[k].low || b[k].high < a[k].low) return false;
  }
  return true;
}

int size_of(const ir::Affines& index) {
  int size = 0;
  for (const Affine& position : index) size = std::max(size, position.size());
  return size;
}

}  // namespace

Home Home::dense(BufferId buffer, const ir::Ints& shape, bool is_constant) {
  Home home{buffer, ir::strides(shape), is_constant};
  for (size_t k = 0; k < shape.size(); ++k) {
    if (shape[k] == 1) home.strides[k] = 0;
  }
  return home;
}

Affine Home::position(const ir::Affines& index) const {
  Affine sum;
  for (size_t k = 0; k < index.size(); ++k) sum = sum + index[k] * strides[k];
  return sum;
}

std::optional<ScanAxis> scan_axis(const ir::Node& node) {
  if (!node.is(ir::kReduceWindow) || node.type.rank() == 0) return std::nullopt;
  const ir::Affines window = node.amounts("window");
  const ir::Ints longest = ir::bounds_on(window);
  const auto axis = static_cast<int>(std::ranges::max_element(longest) - longest.begin());
  const Affine length = node.type.extent(axis);
  const ir::Affines ones(window.size(), 1), none(window.size(), 0);
  ir::Affines reach = none;
  reach[axis] = length - 1;
  const bool backwards = node.amounts("high") == reach;
  const bool matches =
      longest[axis] > kFewTerms && window[axis] == length && ir::product(window) == length &&
      node.amounts("low") == (backwards ? none : reach) &&
      (backwards || node.amounts("high") == none) && node.amounts("stride") == ones &&
      node.amounts("x_dilation") == ones && node.amounts("window_dilation") == ones;
  return matches ? std::optional(ScanAxis{axis, backwards}) : std::nullopt;
}

Fusion::Fusion(const ir::Program& program, const std::vector<Home>& arguments,
               const ir::Target& target, Numerics numerics, Purpose purpose)
    : program_(program),
      target_(target),
      numerics_(numerics),
      purpose_(purpose),
      facts_(program.size()) {
  const std::vector<int> users = ir::user_counts(program);
  for (Value v = 0; v < program.size(); ++v) facts_[v].users = users[v];
  for (const Value result : program.results()) {
    facts_[result].is_result = true;
    facts_[result].last_reader = program.size();
  }
  for (const ir::Donation& donation : program.boundary().donations) {
    facts_[donation.argument].overwriter = ir::first_update(program, donation);
    facts_[donation.argument].is_donated = true;
  }
  for (Value v = 0; v < program.size(); ++v) {
    learn(v, arguments);
    for (const Value array : overwritten_by(v)) {
      Facts& updated = facts_[unaliased(array)];
      if (!updated.overwriter) updated.overwriter = v;
    }
  }
  for (Value v = 0; v < program.size(); ++v) facts_[v].shown = shown_by(v);
  // Users come first, so that a value knows every place where it would be computed.
  for (Value v = program.size() - 1; v >= 0; --v) decide(v);
}

void Fusion::learn(Value v, const std::vector<Home>& arguments) {
  const ir::Node& node = program_[v];
  Facts& facts = facts_[v];
  facts.shape = node.type.shape;
  const bool follows_layout =
      std::ranges::any_of(node.operands, [&](Value x) { return facts_[x].is_laid_out; });
  facts.is_constant = !follows_layout &&
                      std::ranges::all_of(node.operands, [&](Value x) { return is_constant(x); });
  facts.is_laid_out = node.is(ir::kStored) || (follows_layout && node.op->keeps_layout());
  if (node.is(ir::kArgument)) {
    facts.role = Role::Given;
    facts.is_constant = arguments[v].is_constant;
    for (size_t k = 0; k < facts.shape.size(); ++k) {
      if (arguments[v].strides[k] == 0 && node.type.count() > 0) facts.shape[k] = 1;
    }
  } else if (node.is(ir::kConstant)) {
    facts.role = Role::Given;
    if (node.type.count() == 1) facts.splat = node.value().at(0);
  } else if (node.op->has(ir::kOpaque) || node.is(ir::kResult)) {
    facts.role = Role::Given;
    if (ir::waits_for_call(node)) facts.is_constant = false;
  } else if (node.type.count() == 0) {
    facts.role = Role::Root;
  } else if (updates_in_place(node)) {
    facts.role = Role::Update;
  } else if (scans(node)) {
    facts.role = Role::Scan;
  } else {
    learn_definition(v);
  }
  // What only spreads a constant along open axes is stored without them, and so is one too.

  if (!node.is(ir::kArgument) && meets_open_size(program_, node) &&
      (!facts.definition || facts.needs_sizes))
    facts.is_constant = false;
  facts.has_rounded_product = has_rounded_product(v);
  if (facts.splat) {
    facts.is_constant = facts.is_formula = true;
    facts.weight = 0;
  }
}

bool Fusion::has_rounded_product(Value v) const {
  const ir::Node& node = program_[v];
  if (facts_[v].reduces) return false;
  if (node.is_contraction()) return true;  // Its few terms are written out.
  const auto is_exact_factor = [&](Value x) {
    return facts_[x].splat && ir::is_power_of_two(*facts_[x].splat);
  };
  const std::optional<ScalarOp> op = node.op->scalar;
  if (op == ScalarOp::Power) return true;
  if (op == ScalarOp::Multiply && std::ranges::none_of(node.operands, is_exact_factor)) return true;
  const bool is_linear = op == ScalarOp::Add || op == ScalarOp::Subtract ||
                         op == ScalarOp::Negate || op == ScalarOp::Multiply ||
                         node.is(ir::kReduce) || node.op->has(ir::kMovesData);
  return is_linear &&
         std::ranges::any_of(node.operands, [&](Value x) { return facts_[x].has_rounded_product; });
}

bool Fusion::updates_in_place(const ir::Node& node) const {
  if (!node.is(ir::kDynamicUpdateSlice)) return false;
  const auto is_known = [&](Value start) { return facts_[start].splat.has_value(); };
  const bool is_small =
      2 * program_[node.operands[1]].type.typical().count() <= node.type.typical().count();
  return is_small || !std::all_of(node.operands.begin() + 2, node.operands.end(), is_known);
}

bool Fusion::scans(const ir::Node& node) const {
  if (!scan_axis(node)) return false;
  // The padding holds the initial value, so it must not matter how often that is taken.
  const std::optional<ir::Scalar>& initial = facts_[node.operands[1]].splat;
  return initial && ir::evaluate(node.scalar_op("combiner"), initial->type,
                                 std::array{*initial, *initial}) == *initial;
}

Value Fusion::unaliased(Value v) const {
  while (role(v) == Role::Alias) v = program_[v].operands[0];
  return v;
}

std::span<const Value> Fusion::overwritten_by(Value v) const {
  const std::span<const Value> operands = program_[v].operands;
  if (program_[v].is(ir::kScatter)) return operands.first(operands.size() / 2);
  return operands.first(role(v) == Role::Update ? 1 : 0);
}

bool Fusion::is_small_beside(Value v, Value array) const {
  return 2 * ir::product(facts_[v].shape) <= program_[array].type.count();
}

std::optional<Value> Fusion::shown_by(Value v) const {
  if (facts_[v].overwriter) return v;
  if (role(v) != Role::Alias && (role(v) != Role::Inline || facts_[v].reduces)) return std::nullopt;
  for (const Value x : program_[v].operands) {
    const std::optional<Value> array = facts_[x].shown;
    if (array && !is_small_beside(v, *array)) return array;
  }
  return std::nullopt;
}

void Fusion::learn_definition(Value v) {
  const ir::Node& node = program_[v];
  Facts& facts = facts_[v];
  facts.definition = program_.define(v);

  // The definition with only the index of each operand that matters shows where the value varies.
  const Site site = own_site(v);
  facts.is_formula = true;
  const Expr element = instantiate(facts.definition, site.index, site.context, target_.has_fma,
                                   [&](const Expr& read, ir::Affines index, const Context&) {
                                     const Value operand = node.operands[read->source];
                                     if (const auto known = known_element(operand, index)) {
                                       return Expr::constant(*known);
                                     }
                                     for (size_t k = 0; k < index.size(); ++k) {
                                       if (facts_[operand].shape[k] == 1) index[k] = 0;
                                     }
                                     return Expr::read(operand, read->type, std::move(index));
                                   });
  if (element->kind == Expr::Kind::Constant) facts.splat = element->value;
  const DimSet varying = FreeDims()(element);
  for (int k = 0; k < node.type.rank(); ++k) {
    if ((varying & dim_bit(k)) == 0) facts.shape[k] = 1;
  }

  facts.needs_sizes = meets_open_size(program_, node) &&
                      (is_open(element) || !live_in(node.type.extents(), facts.shape).empty());

  double own = 0, operands = 0;
  for (const Expr& e : subexprs({&element, 1})) {
    facts.reduces |= e->kind == Expr::Kind::Reduce;
    facts.contracts |= is_sum_of_products(e);
    facts.branches |= e->kind == Expr::Kind::If || e->kind == Expr::Kind::Bind;
    if (e->kind == Expr::Kind::Index) own += 1;
    if (e->kind == Expr::Kind::Apply) own += instructions(e->op, e->args.back()->type);
    if (e->kind != Expr::Kind::Read) continue;
    const Facts& operand = facts_[e->source];
    facts.is_formula &= operand.is_formula;
    const bool is_spread = ir::product(operand.shape) * kFewTerms < ir::product(facts.shape);
    const double weight = operand.users == 1 && !is_spread ? operand.weight : 1;
    operands = node.op->has(ir::kMovesData) ? std::max(operands, weight) : operands + weight;
  }
  facts.weight = facts.reduces ? kReductionWeight : own + operands;
  facts.is_formula &= !facts.reduces;

  if (node.is(ir::kReshape) && !facts.splat) {
    const Value source = node.operands[0];
    const Role kept = role(source);
    const bool is_dense = facts_[source].shape == program_[source].type.shape &&
                          ir::lie_alike(program_[source].type, node.type);
    if (is_dense && kept != Role::Inline && kept != Role::Root) {
      facts.role = Role::Alias;
      facts.shape = node.type.shape;
    }
  }
}

std::optional<ir::Scalar> Fusion::known_element(Value v, const ir::Affines& index) const {
  const ir::Node& node = program_[v];
  // Only code that never runs reads an empty tensor.
  if (node.type.count() == 0) return ir::Scalar{node.type.element, 0};
  if (facts_[v].splat || !node.is(ir::kConstant)) return facts_[v].splat;
  const Affine position = ir::linearize(index, ir::to_affines(node.type.shape));
  if (!position.is_constant()) return std::nullopt;
  return node.value().at(std::clamp<int64_t>(position.constant(), 0, node.type.count() - 1));
}

Fusion::Site Fusion::site_over(Value root, const ir::Ints& shape) {
  Site site{.root = root, .context = {.bounds = ir::bounds_of(shape)}};
  for (size_t k = 0; k < shape.size(); ++k) {
    site.index.push_back(shape[k] == 1 ? 0 : Affine::dim(static_cast<int>(k)));
  }
  return site;
}

void Fusion::decide(Value v) {
  const ir::Node& node = program_[v];
  Facts& facts = facts_[v];
  for (const Site& site : facts.sites) facts.last_reader = std::max(facts.last_reader, site.root);

  if (facts.role != Role::Inline && facts.role != Role::Root) {
    for (size_t k = 0; k < node.operands.size(); ++k) {
      const Value operand = node.operands[k];
      // A scatter takes its arrays, their indices, and then the updates.
      if (node.is(ir::kScatter) && k > overwritten_by(v).size()) {
        if (!facts_[operand].splat) add_site(operand, site_over(v, program_[operand].type.shape));
        continue;
      }
      facts_[operand].needs_home = true;
      Value& last = facts_[operand].last_reader;
      last = std::max(last, facts.role == Role::Alias ? facts.last_reader : v);
    }
  } else if (facts.role == Role::Inline) {
    facts.reason = reason_to_store(v);
    if (facts.reason.empty()) {
      for (const Site& site : facts.sites) pass_on(v, site);
    } else if (const std::optional<Site> site = ride(v)) {
      facts.role = Role::Rider;
      facts_[site->root].riders.push_back(v);
      pass_on(v, *site);
    } else {
      facts.role = Role::Root;
      if (is_planned(v)) pass_on(v, own_site(v));
    }
  }
  facts.sites = {};
}

double Fusion::evaluations(const Site& site, bool with_unrolling) const {
  DimSet used = 0;
  for (const Affine& position : site.index) used |= dims_of(position);
  const int rank = program_[site.root].type.rank();
  double count = 1;
  for (int dim = 0; dim < site.context.depth(); ++dim) {
    const ir::Interval range = site.context.bounds[dim];
    const int64_t extent = range.high - range.low + 1;
    // A short loop will be unrolled, and its points will share what they have in common.
    const bool is_shared =
        with_unrolling && dim < rank && extent <= kFewTerms && (used & dim_bit(dim)) == 0;
    if (!is_shared && (site.context.data_dims & dim_bit(dim)) == 0) count *= extent;
  }
  return count;
}

/// What storing an element and loading it again is worth, in instructions on it.
double Fusion::store_instructions(Value v) const {
  const ElementType element = program_[v].type.element;
  const double count = ir::product(facts_[v].shape);
  const double vectors = count * ir::byte_size(element) / target_.vector_bytes;
  return copy_seconds(element, count, false, target_) / vectors * target_.rates.operations;
}

std::string_view Fusion::reason_to_store(Value v) const {
  const ir::Node& node = program_[v];
  const Facts& facts = facts_[v];
  if (facts.is_result) return "is a result";
  if (facts.needs_home) return "is an operand of an op that is not fused";
  if (facts.sites.empty()) return {};
  if (node.is(ir::kStored)) return "is laid out by a rule";

  double evaluated = 0;
  bool at_run_time = false, in_product = false, in_pack = false;
  for (const Site& site : facts.sites) {
    if (facts.sites.size() > kMostSites || site.nesting > kDeepestNesting ||
        facts_[site.root].size > kLargestStage || size_of(site.index) > kLargestIndex) {
      return "would make its readers too large to compile quickly";
    }
    for (const Affine& position : site.index) {
      if (growth_of(position) > kLargestGrowth) return "is read through too many shuffles";
    }
    if (program_[site.root].is(ir::kScatter) && !fits_in_scatter(v, site.root))
      return "would slow down the ordered loop of a scatter";
    evaluated += evaluations(site, true);
    at_run_time |= !is_constant(site.root);
    in_product |= site.context.in_product;
    in_pack |= site.in_pack || (program_[site.root].is(ir::kStored) && size_of(site.index) > 1);
  }
  if (spares_a_copy(v)) return kReadsBeforeUpdate;
  if (node.is(ir::kBroadcastInDim) || node.is(ir::kReshape)) return {};
  if (purpose_ == Purpose::Plain) return "is stored, as everything is in a plain plan";
  if (facts.is_laid_out) return {};
  if (in_pack && facts.weight >= kReductionWeight && !node.op->has(ir::kMovesData))
    return "would be summed in the order of a pack or a shuffle";
  const auto stored_if = [](bool holds, std::string_view text) { return holds ? text : ""; };
  if (facts.is_constant && at_run_time) {
    // A tile writes out a loop over so few values.
    if (facts.is_formula && in_product && ir::product(facts.shape) == 2) return {};
    return stored_if(!facts.is_formula || in_product || facts.weight > store_instructions(v),
                     "depends on no argument");
  }
  if (facts.reduces) {
    return stored_if(!fits_as_reduction(v),
                     "is a reduction that its readers have no room for, or would repeat");
  }
  const double count = ir::product(facts.shape);
  if (node.op->has(ir::kMovesData)) {
    return stored_if(facts.branches && in_product && evaluated > kFewTerms * count,
                     "would put its guards or its indices inside a contraction");
  }
  // A lone element is hoisted out of every loop.
  if (count == 1 && facts.weight < kReductionWeight && !in_product) return {};
  return stored_if((evaluated - count) * facts.weight > store_instructions(v) * count,
                   "costs less to store than to compute again");
}

bool Fusion::spares_a_copy(Value v) const {
  return std::ranges::any_of(program_[v].operands, [&](Value x) {
    const std::optional<Value> array = facts_[x].shown;
    if (!array) return false;
    const Value update = *facts_[*array].overwriter;
    if (v >= update || facts_[v].last_reader < update) return false;
    return is_small_beside(v, *array) || (facts_[*array].is_donated && unaliased(x) == *array);
  });
}

bool Fusion::fits_as_reduction(Value v) const {
  const Facts& facts = facts_[v];
  if (facts.sites.size() > 1) return false;
  const Site& site = facts.sites.front();
  const Context& context = site.context;
  if (context.in_reduction || context.data_dims != 0 || context.ragged) return false;
  if (evaluations(site, false) > ir::product(facts.shape)) return false;
  // A register tile has room for one reduction.
  return std::ranges::none_of(facts_[site.root].reductions, [&](const auto& other) {
    return (facts.contracts || other.second) && overlap(other.first, context.bounds);
  });
}

/// A scatter takes one row at a time, so it has no tiles or threads, and vectors only along a row.
bool Fusion::fits_in_scatter(Value v, Value scatter) const {
  const ir::Node& node = program_[v];
  if (facts_[v].reduces || node.is(ir::kTranspose) || node.is(ir::kUnpack)) return false;
  const int64_t row = ir::strides(program_[program_[scatter].operands[0]].type.shape)[0];
  const double spared = row >= target_.lanes(node.type.element) ? store_instructions(v) : 0;
  return facts_[v].weight <= kIdleInstructions + spared;
}

std::optional<Fusion::Site> Fusion::ride(Value v) const {
  const Facts& facts = facts_[v];
  if (purpose_ == Purpose::Plain || facts.needs_home || facts.reduces || facts.is_laid_out ||
      facts.sites.empty() || facts.sites.size() > kMostSites ||
      facts.reason == kReadsBeforeUpdate) {
    return std::nullopt;
  }
  const Site& first = *std::ranges::min_element(facts.sites, {}, &Site::root);
  const Facts& root = facts_[first.root];
  const bool fits =
      root.role == Role::Root && std::ranges::count(facts.sites, first.root, &Site::root) == 1 &&
      root.shape == facts.shape && program_[first.root].type.open == program_[v].type.open &&
      root.is_constant == facts.is_constant && first.same_place(own_site(first.root)) &&
      first.nesting <= kDeepestNesting && root.size <= kLargestStage &&
      (facts.weight < kReductionWeight || root.reductions.empty());
  return fits ? std::optional(first) : std::nullopt;
}

void Fusion::pass_on(Value v, const Site& site) {
  const ir::Node& node = program_[v];
  const Facts& facts = facts_[v];
  Facts& root = facts_[site.root];
  ++root.size;
  if (root.inlined.empty() || root.inlined.back() != v) root.inlined.push_back(v);
  if (facts.reduces) root.reductions.emplace_back(site.context.bounds, facts.contracts);
  instantiate(facts.definition, site.index, site.context, target_.has_fma,
              [&](const Expr& read, const ir::Affines& index, const Context& context) {
                const Value operand = node.operands[read->source];
                if (const auto known = known_element(operand, index)) return Expr::constant(*known);
                add_site(operand, {site.root, index, context, site.nesting + 1,
                                   site.in_pack || node.is(ir::kPack)});
                return read;
              });
}

void Fusion::add_site(Value v, Site site) {
  Facts& facts = facts_[v];
  facts.last_reader = std::max(facts.last_reader, site.root);
  if (facts.role != Role::Inline || facts.sites.size() > kMostSites) return;
  for (Site& known : facts.sites) {
    if (!known.same_place(site)) continue;
    known.nesting = std::max(known.nesting, site.nesting);
    return;
  }
  facts.sites.push_back(std::move(site));
}

std::vector<std::string_view> Fusion::ops(Value root) const {
  std::vector<std::string_view> names;
  const ir::Values& inlined = facts_[root].inlined;
  for (auto v = inlined.rbegin(); v != inlined.rend(); ++v) names.push_back(program_[*v].op->name);
  return names;
}

Expr Fusion::load(Value v, const ir::Affines& index, const std::vector<Home>& homes) const {
  if (const auto known = known_element(v, index)) return Expr::constant(*known);
  return Expr::read(homes[v].buffer, program_[v].type.element, {homes[v].position(index)});
}

std::vector<Expr> Fusion::expand(Value root, const std::vector<Home>& homes) const {
  return expand(ir::join({root}, riders(root)), own_site(root), homes);
}

Expr Fusion::update(Value scatter, Value v, const std::vector<Home>& homes) const {
  const Site site = site_over(scatter, program_[v].type.shape);
  const bool is_here = role(v) == Role::Inline && !facts_[v].splat;
  return is_here ? expand({v}, site, homes)[0] : load(v, site.index, homes);
}

std::vector<Expr> Fusion::expand(const ir::Values& values, const Site& own,
                                 const std::vector<Home>& homes) const {
  const Value root = own.root;
  std::unordered_map<Value, std::vector<std::pair<Site, Expr>>> expanded;
  const auto compute = [&](const auto& self, Value v, const Site& site) -> Expr {
    for (const auto& [known, e] : expanded[v]) {
      if (known.same_place(site)) return e;
    }
    const ir::Node& node = program_[v];
    std::vector<Expr> operands(node.operands.size());
    const Expr e = instantiate(
        facts_[v].definition, site.index, site.context, target_.has_fma,
        [&](const Expr& read, const ir::Affines& index, const Context& context) {
          const Value x = node.operands[read->source];
          const bool is_here = role(x) == Role::Inline || std::ranges::count(riders(root), x) > 0;
          return operands[read->source] = is_here && !known_element(x, index)
                                              ? self(self, x, {root, index, context})
                                              : load(x, index, homes);
        });
    return expanded[v]
        .emplace_back(site, numerics_ == Numerics::Relaxed ? contract(v, e, operands) : e)
        .second;
  };
  std::vector<Expr> elements;
  for (const Value v : values) {
    elements.push_back(ir::simplify(compute(compute, v, own), own.context.bounds));
  }
  return elements;
}

// The choice rests on the node alone, so that all copies of a value round alike: `y - max(y)` must
// never be positive.
Expr Fusion::contract(Value v, const Expr& e, const std::vector<Expr>& operands) const {
  const ir::Node& node = program_[v];
  const bool adds = node.op->scalar == ScalarOp::Add;
  if (!target_.has_fma || node.operands.size() != 2 ||
      (!adds && node.op->scalar != ScalarOp::Subtract)) {
    return e;
  }
  const auto negate_if = [&](bool is_subtracted, const Expr& x) {
    return is_subtracted && !adds ? Expr::apply(ScalarOp::Negate, {x}) : x;
  };
  for (const int k : {1, 0}) {
    const Value x = node.operands[k];
    if (program_[x].op->scalar != ScalarOp::Multiply || facts_[x].users > 1 ||
        role(x) != Role::Inline || x == node.operands[1 - k] || !is_fusable_product(operands[k])) {
      continue;
    }
    // Equal products must round alike, or a * b - b * a would be the rounding error of one.
    if (facts_[x].has_rounded_product && facts_[node.operands[1 - k]].has_rounded_product) continue;
    const std::vector<Expr>& factors = operands[k]->args;
    return Expr::apply(ScalarOp::Fma, {negate_if(k == 1, factors[0]), factors[1],
                                       negate_if(k == 0, operands[1 - k])});
  }
  return e;
}

}  // namespace isoform::codegen
