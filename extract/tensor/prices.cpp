#include "extract/tensor/prices.h"

#include <algorithm>
#include <utility>

#include "codegen/plan/cost.h"
#include "codegen/plan/estimate.h"
#include "codegen/plan/exprs.h"
#include "codegen/plan/planner.h"
#include "ir/builder.h"
#include "ir/control/loop.h"
#include "ir/donations.h"
#include "ir/generics.h"
#include "ir/rebuild.h"
#include "ir/segment_sums.h"
#include "support/hash.h"

namespace isoform::extract {
namespace {

using ir::Expr;
using ir::Node;

/// What every op and operand costs, so that of two programs that do the same work the shorter wins.
constexpr double kOpSeconds = 2e-10, kOperandSeconds = 2e-11;
/// How much a second at compile time counts beside a second in each call.
constexpr double kCompileTimeWeight = 1e-6;
/// Weights that only a fallback reads take memory, though no time. They are priced as if this share
/// of them were read in each call.
constexpr double kSpareWeightShare = 0.01;

bool is_reduction(const Node& node) {
  return node.is_contraction() || node.is(ir::kReduce) || node.is(ir::kReduceWindow) ||
         node.is(ir::kSegmentSum);
}

/// Whether a dot's result is ordered as dot_general's is: batch axes, then those of each operand.
bool has_plain_layout(const Node& dot) {
  const ir::Ints& a = dot.ints("a_labels");
  const ir::Ints& b = dot.ints("b_labels");
  const auto is_ordered = [](const ir::Ints& left, const ir::Ints& right) {
    ir::Ints free;
    for (const ir::Ints* labels : {&left, &right}) {
      for (const int64_t label : *labels) {
        if (!ir::contains(labels == &left ? right : left, label)) free.push_back(label);
      }
    }
    const auto batch = std::ranges::count_if(
        left, [&](int64_t label) { return label >= 0 && ir::contains(right, label); });
    return free == ir::range(batch, batch + std::ssize(free));
  };
  return is_ordered(a, b) || is_ordered(b, a);
}

Node commuted(Node dot) {
  std::vector<ir::Attribute> attrs = dot.attrs.values();
  std::swap(attrs[0], attrs[1]);
  std::swap(dot.operands[0], dot.operands[1]);
  dot.attrs = ir::Attributes(std::move(attrs));
  return dot;
}

bool is_splat(const Node& node) {
  return node.is(ir::kBroadcastInDim) && node.ints("dims").empty();
}

/// A fallback is printed as a case whose last branch only hands on a value. It is taken to be rare,
/// though not so rare that a cheaper one would be no gain.
double share_of_calls(const Node& control) {
  constexpr double kRarely = 1e-3;
  const ir::Program& last = *control.bodies().back();
  const bool is_fallback = control.bodies().size() == 2 && last.size() == last.argument_count();
  return is_fallback ? kRarely : 1;
}

/// The type in which each class would lie in memory. Our own kernels keep a weight or an integer as
/// narrow as its values allow, and scale a weight of integers as they read it.
std::vector<ElementType> types_in_memory(const ir::Alternatives& alternatives,
                                         const Pricing& pricing) {
  constexpr int kDeepest = 16;
  std::vector<std::optional<ElementType>> known(alternatives.classes.size());
  std::vector<bool> is_scaled(known.size());
  const auto of = [&](const auto& self, ir::Value c, int depth) -> ElementType {
    const ir::Alternatives::Class& forms = alternatives.classes[c];
    if (known[c]) return *known[c];
    known[c] = forms.type.element;
    const bool may_be_narrow = forms.depends_only_on_weights || ir::is_integer(forms.type.element);
    if (!may_be_narrow || pricing.audience != Audience::OwnKernels || depth > kDeepest)
      return *known[c];
    const Node& node = forms.nodes.front();
    std::vector<ElementType> operands;
    for (const ir::Value x : node.operands) operands.push_back(self(self, x, depth + 1));
    const auto is_spread = [&](ir::Value x) {
      return alternatives.classes[x].nodes.front().is(ir::kBroadcastInDim);
    };
    const size_t k = !operands.empty() && is_spread(node.operands[0]) ? 1 : 0;
    const bool scales = ir::is_float(forms.type.element) && node.op->has(ir::kElementwise) &&
                        operands.size() == 2 && is_spread(node.operands[1 - k]) &&
                        ir::is_integer(operands[k]) &&
                        ir::is_narrower(operands[k], forms.type.element);
    // A tile applies a scale only if it finds it right there, and so not one for each block.
    const bool hides_scale =
        !node.is(ir::kTranspose) && !node.op->has(ir::kElementwise) &&
        std::ranges::any_of(node.operands, [&](ir::Value x) -> bool { return is_scaled[x]; });
    is_scaled[c] = (scales && node.op->scalar == ir::ScalarOp::Multiply) ||
                   (node.is(ir::kTranspose) && is_scaled[node.operands[0]]);
    return *(known[c] = hides_scale ? forms.type.element
                        : scales    ? operands[k]
                                    : pricing.narrowing->of(node, operands));
  };
  std::vector<ElementType> types;
  for (ir::Value c = 0; c < std::ssize(known); ++c) types.push_back(of(of, c, 0));
  return types;
}

ir::Value some_nibbles(ir::Builder& b, const ir::Type& type, int64_t least) {
  const auto with = [&](ir::ScalarOp op, ir::Value x, int64_t number) {
    return b.add(ir::elementwise(op), {x, b.splat_like(x, static_cast<double>(number))});
  };
  const ir::Value bytes = some_weight(b, type.with(ElementType::U8), ElementType::U8);
  const ir::Value codes = b.convert(with(ir::ScalarOp::And, bytes, 15), ElementType::I32);
  return b.convert(least == 0 ? codes : with(ir::ScalarOp::Subtract, codes, -least), type.element);
}

ir::Value some_seven_bits(ir::Builder& b, const ir::Type& type) {
  const ir::Value bytes = some_weight(b, type.with(ElementType::I8), ElementType::I8);
  const ir::Value low = b.splat_like(bytes, -ir::kSevenBits),
                  high = b.splat_like(bytes, ir::kSevenBits);
  return b.convert(b.add(ir::kClamp, {low, bytes, high}), type.element);
}

/// A program as the only alternative to itself.
ir::Alternatives only_alternative(const ir::Program& program) {
  const std::vector<bool> constant = ir::constant_nodes(program);
  ir::Alternatives alternatives{.results = program.results()};
  for (ir::Value v = 0; v < program.size(); ++v) {
    alternatives.classes.push_back({program[v].type, constant[v], {program[v]}});
  }
  return alternatives;
}

}  // namespace

ir::Value some_weight(ir::Builder& b, const ir::Type& type, ElementType narrowest) {
  if (type.rank() == 0) return b.scalar({type.element, 0});
  const ir::Value positions = b.iota({ElementType::I64, {type.count()}}, 0);
  return b.reshape(b.convert(b.convert(positions, narrowest), type.element), type.shape);
}

ir::Program laid_out(const ir::Program& program, const Pricing& pricing) {
  return pricing.lay_out ? pricing.lay_out(ir::expanded(program)) : ir::expanded(program);
}

double predict(const ir::Program& searched, const Pricing& pricing) {
  const ir::Program program = ir::without_segment_sums(searched);
  if (pricing.audience == Audience::OwnKernels && !pricing.own_price) {
    const codegen::Plan plan =
        codegen::make_plan(ir::with_updates_last(laid_out(program, pricing)), pricing.target,
                           pricing.numerics, codegen::Purpose::Predict);
    return codegen::estimate(plan, pricing.target.rates).seconds +
           kSpareWeightShare * plan.spare_constant_bytes / pricing.target.rates.memory_bytes;
  }
  const ir::Alternatives alternatives = only_alternative(program);
  Prices prices(alternatives, pricing);
  const bool has_generics = pricing.audience == Audience::Linalg && !pricing.own_price;
  const std::vector<bool> is_fused =
      has_generics ? ir::fused_into_generics(program) : std::vector<bool>();
  double seconds = 0;
  for (ir::Value v = 0; v < program.size(); ++v) {
    const Node& node = program[v];
    seconds += has_generics ? prices.in_generic(v, node, is_fused) : prices.alone(v, node);
    if (!node.is(ir::kWhile) && !node.is(ir::kCase)) continue;
    const double runs = node.is(ir::kWhile) ? static_cast<double>(ir::expected_trips(program, node))
                                            : share_of_calls(node);
    for (const ir::Body& body : node.bodies()) {
      const double handed_on =
          pricing.own_price ? 0 : kOpSeconds * static_cast<double>(body->results().size());
      seconds += runs * (predict(*body, pricing) + handed_on);
    }
  }
  return seconds;
}

Prices::Prices(const ir::Alternatives& alternatives, const Pricing& pricing)
    : alternatives_(alternatives),
      pricing_(pricing),
      own_price_(std::exchange(pricing_.own_price, {})) {
  pricing_.target.threads = 1;  // Threads speed up all large ops alike.
  measure_weights();
}

double Prices::alone(ir::Value c, const Node& node) {
  const double seconds = built_in(c, node);
  if (!own_price_) return seconds;
  // These are printed as no op, or as a constant.
  const bool is_free = node.is(ir::kArgument) || node.is(ir::kConstant) || node.is(ir::kResult) ||
                       node.is(ir::kPinned) || (is_weight(c) && is_splat(node));
  if (is_free) return 0;
  Quote quote{node, {}, is_weight(c), seconds};
  for (const ir::Value operand : node.operands) quote.operands.push_back(type(operand));
  return own_price_(quote);
}

double Prices::built_in(ir::Value c, const Node& node) {
  if (!is_weight(c)) return stored(node);
  if (pricing_.audience == Audience::OwnKernels || node.is(ir::kConstant) || is_splat(node)) {
    return folded(node);
  }
  const auto rearranges = [](const Node& op) {
    return op.is(ir::kTranspose) || op.is(ir::kPack) || op.is(ir::kUnpack);
  };
  const bool stays = pricing_.audience == Audience::Linalg || rearranges(node) ||
                     (node.is(ir::kVerbatim) && rearranges(node.bodies()[0]->nodes().back()));
  if (stays) return stored(node);
  return node.is(ir::kVerbatim) ? kCompileTimeWeight * stored(node) : folded(node);
}

double Prices::in_generic(ir::Value c, const Node& node, const std::vector<bool>& is_fused) {
  const auto is_operand_fused = [&](ir::Value operand) -> bool { return is_fused[operand]; };
  if (!is_fused[c] && std::ranges::none_of(node.operands, is_operand_fused))
    return built_in(c, node);
  if (is_weight(c) && is_splat(node)) return 0;
  double seconds = demand(node).seconds + (is_fused[c] ? 0 : store(c));
  for (const ir::Value operand : node.operands) seconds += is_fused[operand] ? 0 : read(operand);
  return seconds;
}

/// How many ops it takes to spell one of ours.
double Prices::printed_ops(const Node& node) const {
  if (pricing_.audience == Audience::Linalg) return 1;
  if (node.is(ir::kPack) || node.is(ir::kUnpack)) return 3;
  if (node.is(ir::kReindex) || node.is(ir::kDiagonal)) return 6;
  // A dot and a transpose, and a little more so that those two, spelled out, win the tie.
  return node.is(ir::kDot) && !has_plain_layout(node) ? 2.01 : 1;
}

/// A declared or verbatim op does the arithmetic of its parts, and stores none of them.
double Prices::as_one_op(const Node& node) const {
  std::vector<ir::Type> operands;
  for (const ir::Value c : node.operands) operands.push_back(type(c));
  const ir::Program parts = ir::expanded(
      *(node.op->declared ? node.op->declared->meaning(operands, node.attrs) : node.bodies()[0]));
  const double apart = predict(parts, pricing_);
  const auto has_bodies = [](const Node& part) { return !part.bodies().empty(); };
  if (pricing_.audience == Audience::OwnKernels || std::ranges::any_of(parts.nodes(), has_bodies)) {
    return apart;
  }
  const ir::Alternatives inner = only_alternative(parts);
  const Prices prices(inner, pricing_);
  double seconds = pricing_.target.rates.kernel_seconds;
  for (const Node& part : parts.nodes()) seconds += prices.demand(part).seconds;
  for (const ir::Type& result : parts.result_types())
    seconds += transfer(static_cast<double>(result.typical().bytes()));
  for (const ir::Value c : node.operands) seconds += read(c);
  return std::min(seconds, apart);
}

void Prices::measure_weights() {
  const auto& classes = alternatives_.classes;
  held_as_ = types_in_memory(alternatives_, pricing_);
  for (const ir::Alternatives::Class& c : classes) {
    auto bytes = static_cast<double>(c.type.typical().count() *
                                     ir::byte_size(held_as_[distinct_bytes_.size()]));
    for (const Node& node : c.nodes) {
      if (c.depends_only_on_weights && node.is(ir::kBroadcastInDim)) {
        bytes = std::min(bytes, static_cast<double>(type(node.operands[0]).bytes()));
      }
    }
    distinct_bytes_.push_back(bytes);
  }

  std::vector<bool> seen(classes.size());
  for (ir::Values pending = alternatives_.results; !pending.empty();) {
    const ir::Value c = pending.back();
    pending.pop_back();
    if (seen[c]) continue;
    seen[c] = true;
    if (is_weight(c)) {
      weight_bytes_ += distinct_bytes_[c];
    } else {
      const ir::Values& operands = classes[c].nodes.front().operands;
      pending.insert(pending.end(), operands.begin(), operands.end());
    }
  }
}

std::optional<int64_t> Prices::least_nibble(ir::Value c) const {
  const bool may_be_packed = ir::is_integer(held_as_[c]) && type(c).rank() == 3;
  return may_be_packed ? alternatives_.classes[c].least_nibble : std::nullopt;
}

double Prices::transfer(double bytes) const { return bytes / pricing_.target.rates.l3_bytes; }

double Prices::read(ir::Value c) const {
  // All the other weights pass through the cache between two reads of one.
  const bool is_far = is_weight(c) && weight_bytes_ > static_cast<double>(pricing_.target.l3_bytes);
  return is_far ? distinct_bytes_[c] / pricing_.target.rates.memory_bytes
                : transfer(distinct_bytes_[c]);
}

double Prices::store(ir::Value c) const {
  return pricing_.target.rates.kernel_seconds + transfer(distinct_bytes_[c]);
}

uint64_t Prices::key_of(const Node& node) const {
  uint64_t key = hash_mix(std::hash<std::string_view>()(node.op->name), node.attrs.hash());
  for (const ir::Value c : node.operands) {
    key = hash_mix(hash_mix(key, type(c).hash()), 2 * static_cast<int>(held_as_[c]) + is_weight(c));
    if (const std::optional<int64_t> least = least_nibble(c)) key = hash_mix(key, *least);
    key = hash_mix(key, alternatives_.classes[c].has_seven_bits);
  }
  return key;
}

const Prices::Demand& Prices::demand(const Node& node) const {
  const auto [known, is_new] = demands_.try_emplace(key_of(node));
  Demand& demand = known->second;
  if (!is_new) return demand;
  const bool is_defined = node.op->define && !node.operands.empty() && node.type.count() > 0;
  demand.reads.assign(node.operands.size(), is_defined ? 0 : 1);
  if (!is_defined) return demand;

  std::vector<ir::Type> operands;
  for (const ir::Value c : node.operands) operands.push_back(type(c));
  const auto flattened = [&](const Expr& e) {
    if (e->kind != Expr::Kind::Read) return e;
    const ir::Affine position = ir::linearize(e->index, ir::to_affines(operands[e->source].shape));
    return Expr::read(e->source, e->type, {ir::simplify(position, ir::bounds_of(node.type.shape))});
  };
  const Expr element = codegen::rewritten(ir::define(*node.op, operands, node.attrs), flattened);
  int last = node.type.rank() - 1;
  while (last > 0 && node.type.shape[last] == 1) --last;
  const auto count = static_cast<double>(node.type.typical().count());
  const codegen::Work each =
      codegen::least_work({&element, 1}, last < 0 ? codegen::kNoDim : last, pricing_.target);
  demand.seconds = codegen::seconds(count * each, pricing_.target.rates) +
                   kOperandSeconds * static_cast<double>(operands.size());
  const bool is_guarded = element->kind == Expr::Kind::If;  // It reads no element twice, then.
  for (const codegen::Occurrence& part : codegen::occurrences({&element, 1})) {
    if (part.e->kind != Expr::Kind::Read) continue;
    double& reads = demand.reads[part.e->source];
    reads += count * part.times / std::max<double>(operands[part.e->source].typical().count(), 1);
    if (is_guarded) reads = std::min(reads, 1.0);
  }
  return demand;
}

ir::Value Prices::stand_in(ir::Builder& b, ir::Value c) const {
  if (!is_weight(c)) return b.convert(b.argument(type(c).with(held_as_[c])), type(c).element);
  if (const std::optional<int64_t> least = least_nibble(c)) return some_nibbles(b, type(c), *least);
  const bool has_seven_bits =
      held_as_[c] == ElementType::I8 && alternatives_.classes[c].has_seven_bits;
  return has_seven_bits ? some_seven_bits(b, type(c)) : some_weight(b, type(c), held_as_[c]);
}

double Prices::planned(const Node& node) {
  // Both orders of a dot's operands are in the graph, and one plan serves for the two.
  const auto rank = [&](int k) {
    return std::pair(is_weight(node.operands[k]), type(node.operands[k]).hash());
  };
  if (node.is(ir::kDot) && rank(0) > rank(1)) {
    constexpr double kLosesTies = 1 + 1e-5;
    return planned(commuted(node)) * (is_weight(node.operands[0]) ? kLosesTies : 1);
  }
  const auto [known, is_new] = planned_.try_emplace(key_of(node));
  if (!is_new) return known->second;

  ir::Builder b;
  ir::Values operands;
  for (const ir::Value c : node.operands) operands.push_back(stand_in(b, c));
  double seconds = predict(b.finish({b.copy(node, operands)}), pricing_);
  for (const ir::Value c : node.operands) seconds += read(c) - transfer(distinct_bytes_[c]);
  return known->second = seconds;
}

double Prices::stored(const Node& node) {
  if (node.operands.empty() || node.is(ir::kResult)) return 0;
  if (node.is(ir::kFallback)) return pricing_.target.rates.kernel_seconds;
  if (node.op->declared || node.is(ir::kVerbatim)) return as_one_op(node);
  const bool is_view = node.is(ir::kReshape) || node.is(ir::kSlice);
  if (pricing_.audience == Audience::Linalg && is_view) return pricing_.target.rates.kernel_seconds;
  const bool is_own = pricing_.audience == Audience::OwnKernels;
  if (is_own && is_reduction(node)) return kOpSeconds + planned(node);

  const double written = transfer(static_cast<double>(node.type.typical().bytes()));
  double seconds = demand(node).seconds;
  seconds += (is_own ? 1 : printed_ops(node)) * (pricing_.target.rates.kernel_seconds + written);
  for (size_t k = 0; k < node.operands.size(); ++k) {
    seconds += std::min(demand(node).reads[k], 1.0) * read(node.operands[k]);
  }
  return seconds;
}

double Prices::fused(const Node& node) {
  if (is_reduction(node) || node.op->has(ir::kOpaque) || node.op->declared) return stored(node);
  const Demand& asked = demand(node);
  double seconds = kOpSeconds + asked.seconds;
  for (size_t k = 0; k < node.operands.size(); ++k) {
    if (is_weight(node.operands[k]))
      seconds += std::min(asked.reads[k], 1.0) * read(node.operands[k]);
  }
  return seconds;
}

double Prices::measured(const Node& node) const {
  // A price of the user's has a unit of its own. It sees the checks when programs are ranked.
  if (!pricing_.checks_premises || !is_reduction(node) || own_price_) return 0;
  double seconds = pricing_.target.rates.kernel_seconds +
                   transfer(static_cast<double>(node.type.typical().bytes()));
  for (const ir::Value c : node.operands) {
    if (!is_weight(c)) seconds += pricing_.target.rates.kernel_seconds + read(c);
  }
  return seconds;
}

double Prices::folded(const Node& node) const {
  const double bytes =
      node.is(ir::kBroadcastInDim) ? 0 : static_cast<double>(node.type.typical().bytes());
  const double launch = node.is(ir::kConstant) ? 0 : pricing_.target.rates.kernel_seconds;
  return kCompileTimeWeight *
         (printed_ops(node) * (launch + transfer(bytes)) + demand(node).seconds);
}

bool Prices::needs_stored(const Node& node, int operand) const {
  if (node.op->has(ir::kOpaque) || node.is(ir::kSegmentSum)) return true;
  return demand(node).reads[operand] > 1;
}

}  // namespace isoform::extract
