#include "ir/program.h"

#include <algorithm>
#include <numeric>

#include <utility>
#include "ir/limits.h"
#include "ir/ops/ops.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/text.h"

namespace isoform::ir {
namespace {

std::string value_list(const Values& values) {
  return joined(values, ", ", [](Value v) { return fmt::format("%{}", v); });
}

std::string tensor_text(const Tensor& tensor) {
  constexpr int64_t kShown = 16;
  const int64_t count = tensor.type().count();
  const std::string text = joined(range(0, std::min(count, kShown)), ", ",
                                  [&](int64_t k) { return tensor.at(k).str(); });
  return tensor.type().rank() == 0 ? text : "[" + text + (count > kShown ? ", ...]" : "]");
}

}  // namespace

bool Node::is_contraction() const { return is(kDot) || is(kBlockDot) || is(kConvolution); }

const Ints& Node::ints(std::string_view name) const {
  if (const auto* list = std::get_if<Affines>(&attr(name))) to_ints(*list);
  return std::get<Ints>(attr(name));
}

Affines Node::amounts(std::string_view name) const {
  const auto* list = std::get_if<Affines>(&attr(name));
  return list ? *list : to_affines(ints(name));
}

bool Node::is_open() const {
  return type.is_open() || std::ranges::any_of(attrs.values(), [](const Attribute& value) {
           if (const auto* list = std::get_if<Affines>(&value)) return ir::is_open(*list);
           const auto* all = std::get_if<Bodies>(&value);
           return all && std::ranges::any_of(*all, [](const Body& body) {
                    return std::ranges::any_of(body->nodes(), &Node::is_open);
                  });
         });
}

Program Program::with(Boundary boundary) && {
  boundary_ = std::move(boundary);
  return std::move(*this);
}

std::span<const Body> Node::bodies() const {
  for (const Attribute& value : attrs.values()) {
    if (const auto* list = std::get_if<Bodies>(&value)) return *list;
  }
  return {};
}

std::vector<Type> Program::types(const Values& values) const {
  std::vector<Type> result;
  result.reserve(values.size());
  for (const Value v : values) result.push_back(nodes_[v].type);
  return result;
}

std::vector<Type> Program::argument_types() const {
  Values arguments(argument_count());
  std::iota(arguments.begin(), arguments.end(), 0);
  return types(arguments);
}

Expr Program::define(Value v) const {
  return ir::define(*nodes_[v].op, types(nodes_[v].operands), nodes_[v].attrs);
}

std::vector<Expr> Program::scalar_results() const {
  if (size() > kMaxScalarBodyOps) {
    fail("a body over scalars is past the limit of {} ops", kMaxScalarBodyOps);
  }
  std::vector<Expr> defined;
  for (Value v = 0; v < size(); ++v) {
    const Node& node = nodes_[v];
    if (node.is(kArgument)) {
      defined.push_back(Expr::read(v, node.type.element, {}));
    } else if (node.is(kConstant) && node.type.rank() == 0) {
      defined.push_back(Expr::constant(node.value().at(0)));
    } else if (node.op->define) {
      const Expr inlined =
          replace_reads(define(v), node.type.rank(), [&](const Expr& read, int at) {
            const Expr& operand = defined[node.operands[read->source]];
            return at == 0 && read->index.empty() ? operand : substitute(operand, read->index, at);
          });
      defined.push_back(inlined);
    } else {
      fail("'{}' is not supported in a body over scalars", node.op->name);
    }
  }
  std::vector<Expr> results;
  for (const Value v : results_) results.push_back(defined[v]);
  return results;
}

std::string Program::str() const {
  std::string text;
  for (Value v = 0; v < size(); ++v) {
    const Node& node = nodes_[v];
    std::string inside = value_list(node.operands);
    for (size_t k = 0; k < node.op->attrs.size() && !node.is(kArgument); ++k) {
      inside += (inside.empty() ? "" : ", ") + ir::str(node.op->attrs[k], node.attrs[k]);
    }
    text += fmt::format("%{} = {}({}) : {}\n", v, node.op->name, inside, node.type.str());
  }
  return text + "return " + value_list(results_) + "\n";
}

uint64_t Program::hash() const {
  uint64_t hash = std::accumulate(results_.begin(), results_.end(), uint64_t{0}, hash_mix);
  for (const Node& node : nodes_) {
    hash = std::accumulate(node.op->name.begin(), node.op->name.end(), hash, hash_mix);
    hash = std::accumulate(node.operands.begin(), node.operands.end(), hash, hash_mix);
    hash = hash_mix(hash, node.attrs.hash());
  }
  return hash;
}

bool operator==(const Program& a, const Program& b) {
  return a.results_ == b.results_ &&
         std::ranges::equal(a.nodes_, b.nodes_, [](const Node& x, const Node& y) {
           return x.op == y.op && x.operands == y.operands && x.attrs == y.attrs;
         });
}

std::vector<bool> constant_nodes(const Program& program) {
  std::vector<bool> constant(program.size());
  for (Value v = program.argument_count(); v < program.size(); ++v) {
    constant[v] =
        !program[v].is_open() &&
        std::ranges::all_of(program[v].operands, [&](Value x) -> bool { return constant[x]; });
  }
  return constant;
}

std::vector<int> user_counts(const Program& program) {
  std::vector<int> users(program.size());
  Values last_user(program.size(), -1);
  for (Value v = 0; v < program.size(); ++v) {
    for (const Value operand : program[v].operands) {
      if (std::exchange(last_user[operand], v) != v) ++users[operand];
    }
  }
  for (const Value result : program.results()) ++users[result];
  return users;
}

std::optional<Scalar> uniform_value(const Program& program, Value v) {
  while (program[v].op->has(kMovesData) && program[v].operands.size() == 1) {
    v = program[v].operands[0];
  }
  const Node& node = program[v];
  if (!node.is(kConstant) || node.type.count() != 1) return std::nullopt;
  return node.value().at(0);
}

std::string str(const AttrSpec& spec, const Attribute& value) {
  if (const auto* number = std::get_if<int64_t>(&value)) {
    if (spec.kind == AttrKind::Element) return std::string(name(static_cast<ElementType>(*number)));
    if (spec.kind == AttrKind::Combiner || spec.kind == AttrKind::Direction) {
      return std::string(info(static_cast<ScalarOp>(*number)).name);
    }
    return std::to_string(*number);
  }
  if (const auto* ints = std::get_if<Ints>(&value)) return str(*ints);
  if (const auto* tensor = std::get_if<Tensor>(&value)) return tensor_text(*tensor);
  if (const auto* list = std::get_if<Affines>(&value)) {
    return str(*list);
  }
  return joined(std::get<Bodies>(value), "",
                [](const Body& body) { return "{\n" + body->str() + "}"; });
}

}  // namespace isoform::ir
