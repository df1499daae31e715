#include "ir/rebuild.h"

#include <algorithm>
#include <set>

#include "support/error.h"

namespace isoform::ir {

Program rebuilt(const Program& program, const Rebuild& rebuild) {
  Builder b;
  Values values = b.arguments_like(program);
  for (Value v = program.argument_count(); v < program.size(); ++v) {
    values.push_back(rebuild(b, v, pick(values, program[v].operands)));
  }
  return b.finish_like(program, pick(values, program.results()));
}

Program replaced(const Program& program, const Replace& replace) {
  std::unordered_map<Value, Values> results_of_opaque;
  return rebuilt(program, [&](Builder& b, Value v, Values operands) {
    const Node& node = program[v];
    if (node.is(kResult)) {
      const auto found = results_of_opaque.find(node.operands[0]);
      if (found != results_of_opaque.end()) return found->second[node.number("index")];
    }
    b.set_location(node.location);
    Values results = replace(b, v, operands);
    if (results.empty()) return b.copy(node, std::move(operands));
    return (results_of_opaque[v] = std::move(results))[0];
  });
}

Values copy_needed(Builder& b, const Program& program, const Values& wanted, Copies& copies) {
  std::set<Value> missing;
  for (Values pending = wanted; !pending.empty();) {
    const Value v = pending.back();
    pending.pop_back();
    if (copies.contains(v) || !missing.insert(v).second) continue;
    pending = join(std::move(pending), program[v].operands);
  }
  const auto copies_of = [&](Values values) {
    for (Value& v : values) v = copies.at(v);
    return values;
  };
  for (const Value v : missing) {
    expect(v >= program.argument_count(), "nothing stands for an argument");
    copies[v] = b.copy(program[v], copies_of(program[v].operands));
  }
  return copies_of(wanted);
}

std::vector<bool> needed_by(const Program& program, const Values& wanted) {
  std::vector<bool> is_needed(program.size());
  for (const Value v : wanted) is_needed[v] = true;
  for (Value v = program.size(); v-- > 0;) {
    if (!is_needed[v]) continue;
    for (const Value operand : program[v].operands) is_needed[operand] = true;
  }
  return is_needed;
}

Node with_bodies(Node node, const std::function<Body(const Body&)>& change) {
  std::vector<Attribute> attrs = node.attrs.values();
  for (Body& body : std::get<Bodies>(attrs.back())) body = change(body);
  node.attrs = Attributes(std::move(attrs));
  return node;
}

Program expanded(const Program& program) {
  const auto is_short_form = [](const Node& n) { return n.op->declared || n.is(kVerbatim); };
  if (!any_node(program, is_short_form)) return program;
  return replaced(program, [&](Builder& b, Value v, const Values& operands) -> Values {
    const Node& node = program[v];
    if (node.op->declared) {
      const Body meaning = node.op->declared->meaning(program.types(node.operands), node.attrs);
      return b.call(expanded(*meaning), operands);
    }
    if (node.is(kVerbatim)) return b.call(expanded(*node.bodies()[0]), operands);
    if (node.bodies().empty()) return {};
    const Node plain =
        with_bodies(node, [](const Body& body) { return make_body(expanded(*body)); });
    return b.add_opaque(*node.op, operands, plain.attrs.values());
  });
}

Program at_sizes(const Program& program, const Affines& sizes) {
  Builder b;
  Values values;
  for (const Node& node : program.nodes()) {
    std::vector<Attribute> attrs = node.attrs.values();
    for (Attribute& attr : attrs) {
      if (auto* list = std::get_if<Affines>(&attr)) {
        for (Affine& amount : *list) amount = amount.at_sizes(sizes);
      } else if (auto* bodies = std::get_if<Bodies>(&attr)) {
        for (Body& body : *bodies) body = make_body(at_sizes(*body, sizes));
      }
    }
    Node fixed = node;
    fixed.attrs = canonical_attributes(*node.op, std::move(attrs));
    b.set_location(node.location);
    values.push_back(node.is(kArgument)
                         ? b.argument(Type::of(node.type.element, fixed.amounts("shape")),
                                      program.argument_names()[values.size()])
                     : node.is(kSize) ? b.size(fixed.amounts("value")[0], node.type.element)
                                      : b.copy(fixed, pick(values, node.operands)));
  }
  Boundary boundary = program.boundary();
  boundary.dimensions.clear();
  boundary.conditions.clear();
  return b.finish_like(program, pick(values, program.results())).with(std::move(boundary));
}

bool any_node(const Program& program, const std::function<bool(const Node&)>& is_wanted) {
  return std::ranges::any_of(program.nodes(), [&](const Node& node) {
    return is_wanted(node) || std::ranges::any_of(node.bodies(), [&](const Body& body) {
             return any_node(*body, is_wanted);
           });
  });
}

}  // namespace isoform::ir
