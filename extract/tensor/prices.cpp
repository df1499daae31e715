#include "extract/tensor/prices.h"

#include <algorithm>

#include <utility>
#include "ir/builder.h"
#include "ir/control/loop.h"
#include "ir/generics.h"
#include "ir/rebuild.h"
#include "ir/segment_sums.h"
#include "support/hash.h"

namespace isoform::extract {
namespace {

using ir::Node;
using ir::ScalarOp;

/// What every op costs, so that of two programs that do the same work the shorter wins.
constexpr double kOpSeconds = 2e-10;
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

bool is_splat(const Node& node) {
  return node.is(ir::kBroadcastInDim) && node.ints("dims").empty();
}

double instructions_of(const Node& node, ElementType operand) {
  const auto of = [&](ScalarOp op) { return codegen::instructions(op, operand); };
  if (node.op->scalar) return of(*node.op->scalar);
  if (node.is(ir::kClamp)) return of(ScalarOp::Maximum) + of(ScalarOp::Minimum);
  if (node.is(ir::kCompare)) return of(node.scalar_op("direction"));
  if (node.is(ir::kConvert)) return of(ScalarOp::Convert);
  if (node.is(ir::kReduce) || node.is(ir::kReduceWindow)) return of(node.scalar_op("combiner"));
  return 0;
}

/// A fallback is printed as a case whose last branch only hands on a value. It is taken to be rare,
/// though not so rare that a cheaper one would be no gain.
double share_of_calls(const Node& control) {
  constexpr double kRarely = 1e-3;
  const ir::Program& last = *control.bodies().back();
  const bool is_fallback = control.bodies().size() == 2 && last.size() == last.argument_count();
  return is_fallback ? kRarely : 1;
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

double predict(const ir::Program& searched, const Pricing& pricing) {
  const ir::Program program = ir::without_segment_sums(searched);
  if (pricing.audience == Audience::OwnKernels && !pricing.own_price) {
    const codegen::Plan plan =
        codegen::make_plan(ir::expanded(program), pricing.target, pricing.numerics);
    return codegen::estimate(plan, pricing.rates).seconds +
           kSpareWeightShare * plan.spare_constant_bytes / pricing.rates.memory_bytes;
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
  double seconds = arithmetic(node) + (is_fused[c] ? 0 : store(c));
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
  double seconds = pricing_.rates.kernel_seconds;
  for (const Node& part : parts.nodes())
    seconds += prices.arithmetic(part) + prices.addressing(part);
  for (const ir::Type& result : parts.result_types())
    seconds += transfer(static_cast<double>(result.bytes()));
  for (const ir::Value c : node.operands) seconds += read(c);
  return std::min(seconds, apart);
}

void Prices::measure_weights() {
  const auto& classes = alternatives_.classes;
  for (const ir::Alternatives::Class& c : classes) {
    auto bytes = static_cast<double>(c.type.bytes());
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

double Prices::transfer(double bytes) const { return bytes / pricing_.rates.l3_bytes; }

double Prices::read(ir::Value c) const {
  // All the other weights pass through the cache between two reads of one.
  const bool is_far = is_weight(c) && weight_bytes_ > static_cast<double>(pricing_.target.l3_bytes);
  return is_far ? distinct_bytes_[c] / pricing_.rates.memory_bytes : transfer(distinct_bytes_[c]);
}

double Prices::store(ir::Value c) const {
  return pricing_.rates.kernel_seconds + transfer(static_cast<double>(type(c).bytes()));
}

double Prices::terms(const Node& node) const {
  auto count = static_cast<double>(node.type.count());
  if (node.is(ir::kReduce)) return static_cast<double>(type(node.operands[0]).count());
  if (node.is(ir::kReduceWindow)) {
    for (const int64_t size : node.ints("window")) count *= static_cast<double>(size);
  } else if (node.is(ir::kConvolution)) {
    const ir::Ints& kernel = type(node.operands[1]).shape;
    for (size_t k = 0; k + 1 < kernel.size(); ++k) count *= static_cast<double>(kernel[k]);
  } else if (node.is(ir::kDot)) {
    const ir::Ints& labels = node.ints("a_labels");
    for (size_t k = 0; k < labels.size(); ++k) {
      if (labels[k] < 0) count *= static_cast<double>(type(node.operands[0]).shape[k]);
    }
  }
  return count;
}

double Prices::arithmetic(const Node& node) const {
  if (node.operands.empty()) return 0;
  const ElementType operand = type(node.operands.back()).element;
  const int width = std::max(ir::byte_size(operand), ir::byte_size(node.type.element));
  const double vectors = terms(node) * width / pricing_.target.vector_bytes;
  if (node.is_contraction()) return vectors / pricing_.rates.fmas;
  return vectors * instructions_of(node, operand) / pricing_.rates.operations;
}

double Prices::addressing(const Node& node) const {
  if (node.op->has(ir::kElementwise) || node.op->has(ir::kOpaque) || is_reduction(node) ||
      node.operands.empty() || node.is(ir::kResult)) {
    return 0;
  }
  // Extra instructions for each vector of the result. They are many where its elements do not lie
  // side by side in the operand.
  const double lanes = pricing_.target.vector_bytes / double(ir::byte_size(node.type.element));
  const int last = node.type.rank() - 1;
  double instructions = 1;
  if (last < 0 || node.is(ir::kReshape) || node.is(ir::kBroadcastInDim)) {
    instructions = 0.125;
  } else if (node.is(ir::kSlice)) {
    instructions = node.ints("stride").back() == 1 ? 0.25 : lanes / 2;
  } else if (node.is(ir::kTranspose)) {
    instructions = node.ints("perm").back() == last ? 0.5 : lanes / 2;
  } else if (node.is(ir::kPad)) {
    instructions = node.ints("interior").back() == 0 ? 1 : lanes;
  } else if (node.is(ir::kGather)) {
    instructions = node.number("axis") + 1 < type(node.operands[0]).rank() ? 1 : 2 * lanes;
  } else if (node.is(ir::kPack) || node.is(ir::kUnpack) || node.is(ir::kReindex) ||
             node.is(ir::kDiagonal)) {
    instructions = lanes;
  }
  return terms(node) / lanes * instructions / pricing_.rates.operations;
}

double Prices::planned(const Node& node) {
  uint64_t key = hash_mix(std::hash<std::string_view>()(node.op->name), node.attrs.hash());
  for (const ir::Value c : node.operands) {
    key = hash_mix(hash_mix(key, type(c).hash()), is_weight(c));
  }
  const auto [known, is_new] = planned_.try_emplace(key);
  if (!is_new) return known->second;

  ir::Builder b;
  ir::Values operands;
  for (const ir::Value c : node.operands) {
    if (!is_weight(c)) {
      operands.push_back(b.argument(type(c)));
    } else if (type(c).rank() == 0) {
      operands.push_back(b.scalar({type(c).element, 0}));
    } else {
      // Stands for any weight of this shape, and takes no memory.
      const ir::Value positions = b.iota({ElementType::I64, {type(c).count()}}, 0);
      operands.push_back(b.reshape(b.convert(positions, type(c).element), type(c).shape));
    }
  }
  double seconds = predict(b.finish({b.copy(node, operands)}), pricing_);
  for (const ir::Value c : node.operands) seconds += read(c) - transfer(distinct_bytes_[c]);
  return known->second = seconds;
}

double Prices::stored(const Node& node) {
  if (node.operands.empty() || node.is(ir::kResult)) return 0;
  if (node.is(ir::kFallback)) return pricing_.rates.kernel_seconds;
  if (node.op->declared || node.is(ir::kVerbatim)) return as_one_op(node);
  const bool is_view = node.is(ir::kReshape) || node.is(ir::kSlice);
  if (pricing_.audience == Audience::Linalg && is_view) return pricing_.rates.kernel_seconds;
  const bool is_own = pricing_.audience == Audience::OwnKernels;
  if (is_own && is_reduction(node)) return kOpSeconds + planned(node);

  const double written = transfer(static_cast<double>(node.type.bytes()));
  double seconds = arithmetic(node) + addressing(node);
  seconds += (is_own ? 1 : printed_ops(node)) * (pricing_.rates.kernel_seconds + written);
  for (const ir::Value c : node.operands) {
    // An op that picks elements reads no more of them than it writes.
    const bool picks = node.op->has(ir::kMovesData) || node.is(ir::kGather);
    seconds += picks ? std::min(read(c), written) : read(c);
  }
  return seconds;
}

double Prices::fused(const Node& node) {
  if (is_reduction(node) || node.op->has(ir::kOpaque) || node.op->declared) return stored(node);
  double seconds = kOpSeconds + arithmetic(node) + addressing(node);
  for (const ir::Value c : node.operands) {
    if (!is_weight(c)) continue;
    const double share = std::min(1.0, terms(node) / std::max<double>(1, type(c).count()));
    seconds += share * read(c);
  }
  return seconds;
}

double Prices::measured(const Node& node) const {
  // A price of the user's has a unit of its own. It sees the checks when programs are ranked.
  if (!pricing_.checks_premises || !is_reduction(node) || own_price_) return 0;
  double seconds = pricing_.rates.kernel_seconds + transfer(static_cast<double>(node.type.bytes()));
  for (const ir::Value c : node.operands) {
    if (!is_weight(c)) seconds += pricing_.rates.kernel_seconds + read(c);
  }
  return seconds;
}

double Prices::folded(const Node& node) const {
  const double bytes = node.is(ir::kBroadcastInDim) ? 0 : static_cast<double>(node.type.bytes());
  const double launch = node.is(ir::kConstant) ? 0 : pricing_.rates.kernel_seconds;
  return kCompileTimeWeight * (printed_ops(node) * (launch + transfer(bytes)) + arithmetic(node));
}

bool Prices::needs_stored(const Node& node, int operand) const {
  if (node.op->has(ir::kOpaque) || node.is(ir::kSegmentSum)) return true;
  const bool may_repeat =
      is_reduction(node) || node.is(ir::kBroadcastInDim) || node.is(ir::kGather);
  return may_repeat && terms(node) > static_cast<double>(type(node.operands[operand]).count());
}

}  // namespace isoform::extract
