#include "driver/own_price.h"

#include <cmath>
#include <map>

#include "driver/arrays.h"
#include "driver/describe.h"
#include "ir/ops/ops.h"
#include "support/error.h"
#include "support/task.h"
#include "support/text.h"

namespace isoform::driver {
namespace {

void describe_statement(const formats::Statement& statement, Operation& op) {
  // As in the rule language, so that a declared op has one price before and after it is printed.
  op.name = statement.name.substr(statement.name.rfind('.') + 1);
  op.attributes.clear();
  for (const auto& [name, value] : statement.attributes) {
    const auto* text = std::get_if<std::string>(&value);
    const std::optional<ElementType> type = text ? ir::parse_element_type(*text) : std::nullopt;
    op.attributes[name] =
        type ? *type : std::visit([](const auto& plain) { return OpAttribute(plain); }, value);
  }
}

PricedOperation describe(const extract::Quote& quote, const formats::Statements* statements) {
  const ir::Node& node = quote.node;
  PricedOperation op{{.name = std::string(node.op->name),
                      .type = to_public(node.type),
                      .attributes = plain_attributes(node)},
                     quote.depends_only_on_weights,
                     quote.seconds};
  std::vector<ir::SymbolicType> types;
  for (const ir::Type& type : quote.operands) {
    op.operand_types.push_back(to_public(type));
    types.push_back(ir::symbolic(type));
  }
  if (node.op->has(ir::kOpaque)) {
    const std::vector<ir::Type> results =
        node.op->infer_results(ir::OpView(*node.op, types, node.attrs.values()));
    if (!results.empty()) op.type = to_public(results[0]);
  }
  if (node.is(ir::kVerbatim)) describe_statement(statements->all[node.number("statement")], op);
  return op;
}

}  // namespace

std::function<double(const extract::Quote&)> own_price(const Options& options,
                                                       const formats::Statements* statements) {
  if (!options.cost) return nullptr;
  using Key = std::tuple<std::string, std::map<std::string, OpAttribute>, bool, double>;
  return [&cost = options.cost, statements,
          known = std::make_shared<std::map<Key, double>>()](const extract::Quote& quote) {
    const PricedOperation op = describe(quote, statements);
    const std::string call = fmt::format(
        "{}({}) -> {}", op.name, joined(op.operand_types, ", ", &TensorType::str), op.type.str());
    const Key key(call, op.attributes, op.is_constant, op.seconds);
    if (const auto found = known->find(key); found != known->end()) return found->second;
    double price = 0;
    run_outside_tasks([&] { price = cost(op); });
    if (!std::isfinite(price) || price < 0) {
      fail("the cost of {} is {}, but a price must be finite and not negative", call, price);
    }
    return (*known)[key] = price;
  };
}

}  // namespace isoform::driver
