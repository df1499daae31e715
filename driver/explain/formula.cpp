#include "driver/explain/formula.h"

#include <algorithm>
#include <map>
#include <utility>

#include "ir/ops/ops.h"
#include "support/error.h"
#include "support/text.h"

namespace isoform::driver {
namespace {

using ir::Ints;
using ir::Node;
using ir::ScalarOp;
using ir::Value;

constexpr int kMostOpsShown = 28;
constexpr size_t kMostResultsShown = 3, kLongestRepeated = 24;

/// How tightly a formula holds together.
enum class Binding : uint8_t { Test, Sum, Product, Negation, Atom };

struct Text {
  std::string text;
  Binding binding = Binding::Atom;

  std::string within(Binding needed) const { return binding < needed ? "(" + text + ")" : text; }
  Text transposed_if(bool condition) const {
    return condition ? Text{within(Binding::Atom) + ".T"} : *this;
  }
};

Text infix(const Text& a, std::string_view symbol, const Text& b, Binding binding) {
  const auto tighter = static_cast<Binding>(static_cast<int>(binding) + 1);
  return {fmt::format("{} {} {}", a.within(binding), symbol, b.within(tighter)), binding};
}

std::optional<std::pair<std::string_view, Binding>> operator_of(const Node& node) {
  using enum ScalarOp;
  using enum Binding;
  static const std::map<ScalarOp, std::pair<std::string_view, Binding>> kOperators{
      {Add, {"+", Sum}},        {Subtract, {"-", Sum}}, {Multiply, {"*", Product}},
      {Divide, {"/", Product}}, {Eq, {"==", Test}},     {Ne, {"!=", Test}},
      {Lt, {"<", Test}},        {Le, {"<=", Test}},     {Gt, {">", Test}},
      {Ge, {">=", Test}}};
  const std::optional<ScalarOp> op =
      node.is(ir::kCompare) ? node.scalar_op("direction") : node.op->scalar;
  return op && kOperators.contains(*op) ? std::optional(kOperators.at(*op)) : std::nullopt;
}

std::string_view function_name(const Node& node) {
  static const std::map<std::string_view, std::string_view> kShorter{
      {"exponential", "exp"}, {"select", "where"}, {"convolution", "conv"},  {"maximum", "max"},
      {"minimum", "min"},     {"gather", "take"},  {"concatenate", "concat"}};
  const bool combines = node.is(ir::kReduce);
  if (combines && node.scalar_op("combiner") == ScalarOp::Add) return "sum";
  const std::string_view name =
      combines ? ir::info(node.scalar_op("combiner")).name : node.op->name;
  return kShorter.contains(name) ? kShorter.at(name) : name;
}

char index_name(int64_t axis) { return static_cast<char>('i' + axis % ('z' - 'i' + 1)); }

Text outer(const Text& a, const Text& b) { return {fmt::format("outer({}, {})", a.text, b.text)}; }

Text dot_text(const Node& dot, Text a, Text b) {
  Ints la = dot.ints("a_labels"), lb = dot.ints("b_labels");
  if (!ir::contains(la, 0) && ir::contains(lb, 0)) {
    std::swap(a, b);
    std::swap(la, lb);
  }
  const auto rank = static_cast<size_t>(dot.type.rank());
  const bool sums = ir::contains(la, -1);
  if (!sums && std::max(la.size(), lb.size()) == rank) return infix(a, "*", b, Binding::Product);
  if (!sums && rank == 2) return outer(a, b);
  if (sums && la.size() <= 2 && lb.size() <= 2 && la.size() + lb.size() == rank + 2) {
    if (la == Ints{-1, 0} && lb.size() == 1) return infix(b, "@", a, Binding::Product);
    return infix(a.transposed_if(la.back() != -1), "@", b.transposed_if(lb.front() != -1),
                 Binding::Product);
  }
  const auto letters = [&](const Ints& labels) {
    std::string text;
    for (const int64_t label : labels) text += index_name(label >= 0 ? label : rank - label - 1);
    return text;
  };
  return {fmt::format("einsum('{},{}->{}', {}, {})", letters(la), letters(lb),
                      letters(ir::range(0, rank)), a.text, b.text)};
}

class Writer {
 public:
  explicit Writer(const ir::Program& program)
      : program_(program), users_(ir::user_counts(program)) {}

  std::string all() {
    const std::span<const Value> results = program_.results();
    std::string text = joined(results.first(std::min(results.size(), kMostResultsShown)), ";  ",
                              [&](Value v) { return of(v).text; });
    if (results.size() > kMostResultsShown) text += ";  ...";
    return definitions_.empty() ? text : text + ",  where " + joined(definitions_);
  }

 private:
  Text of(Value v) {
    if (written_.contains(v)) return written_.at(v);
    Text text = fresh(program_[v], v);
    if (users_[v] > 1 && text.text.size() > kLongestRepeated) {
      const std::string name = fmt::format("s{}", definitions_.size() + 1);
      definitions_.push_back(name + " = " + std::exchange(text, {name}).text);
    }
    return written_[v] = text;
  }

  /// What a reader takes for granted.
  bool is_silent(const Node& node) const {
    if (node.operands.empty()) return false;
    const ir::Type& from = program_[node.operands[0]].type;
    const auto without_ones = [](Ints shape) {
      std::erase(shape, 1);
      return shape;
    };
    const auto adds_zero = [&] {
      const std::optional<ir::Scalar> term = ir::uniform_value(program_, node.operands[1]);
      return term && ir::is_integer(term->type) && term->bits == 0;
    };
    return node.is(ir::kBroadcastInDim) || node.is(ir::kPinned) || node.is(ir::kResult) ||
           (node.is(ir::kConvert) && !ir::is_float(from.element)) ||
           (node.op->scalar == ScalarOp::Add && adds_zero()) ||
           (node.is(ir::kReshape) && without_ones(from.shape) == without_ones(node.type.shape));
  }

  Text fresh(const Node& node, Value v) {
    if (node.is(ir::kArgument)) return {program_.argument_names()[v]};
    if (const std::optional<ir::Scalar> value = ir::uniform_value(program_, v)) {
      return {fmt::format("{:.6g}", value->to_float()),
              value->to_float() < 0 ? Binding::Negation : Binding::Atom};
    }
    if (node.is(ir::kConstant)) return {fmt::format("W{}", ++weights_)};
    if (node.is(ir::kIota)) return {std::string(1, index_name(node.number("axis")))};
    if (is_integer_weight(node, v)) return {"indices"};
    if (is_silent(node)) return of(node.operands[0]);
    if (++shown_ > kMostOpsShown) return {"..."};

    std::vector<Text> x;
    for (const Value operand : node.operands) x.push_back(of(operand));
    if (x.size() == 2 && node.is(ir::kCompare) && x[0].text == "i" && x[1].text == "j" &&
        node.scalar_op("direction") == ScalarOp::Eq) {
      return {"I"};
    }
    if (node.op->scalar == ScalarOp::Multiply && node.type.rank() == 2) {
      const auto spread_along = [&](int k) {
        const Node& factor = program_[node.operands[k]];
        return factor.is(ir::kBroadcastInDim) ? factor.ints("dims") : Ints();
      };
      if (spread_along(0) == Ints{0} && spread_along(1) == Ints{1}) return outer(x[0], x[1]);
    }
    if (const auto symbol = operator_of(node))
      return infix(x[0], symbol->first, x[1], symbol->second);
    if (node.op->scalar == ScalarOp::Negate)
      return {"-" + x[0].within(Binding::Atom), Binding::Negation};
    if (node.is(ir::kDot)) return dot_text(node, x[0], x[1]);
    if (node.is(ir::kTranspose) && node.type.rank() == 2) return x[0].transposed_if(true);
    if (node.is(ir::kReduce)) {
      x.back() = {"axis=" +
                  joined(node.ints("axes"), ",", [](int64_t k) { return std::to_string(k); })};
      if (node.type.rank() == 0) x.pop_back();
    }
    return {fmt::format("{}({})", function_name(node),
                        joined(x, ", ", [](const Text& t) { return t.text; }))};
  }

  /// Frameworks spell the indices of a gather at length.
  bool is_integer_weight(const Node& node, Value v) const {
    return is_weight_[v] && node.type.element == ElementType::I64 && node.type.rank() > 0;
  }

  const ir::Program& program_;
  const std::vector<int> users_;
  const std::vector<bool> is_weight_ = ir::constant_nodes(program_);
  std::map<Value, Text> written_;
  std::vector<std::string> definitions_;
  int shown_ = 0, weights_ = 0;
};

}  // namespace

std::string formula_of(const ir::Program& program) { return Writer(program).all(); }

}  // namespace isoform::driver
