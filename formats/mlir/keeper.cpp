#include "formats/mlir/keeper.h"

#include <algorithm>
#include <charconv>

#include "formats/mlir/expand.h"
#include "formats/mlir/print/writer.h"
#include "ir/rebuild.h"

namespace isoform::formats::mlir {
namespace {

using OperandKind = Statement::Operand::Kind;

/// An op that takes more of isoform's to spell is better left to its own compiler.
constexpr int kMostOpsLookedInto = 24;

bool is_constant_op(const Op& op) {
  return op.name.ends_with(".constant") || op.name == "linalg.fill";
}

/// Whether the text marks the op as one thing, which no rewrite may take apart or drop.
bool is_marked_whole(const Op& op) {
  constexpr std::string_view kOps[] = {"stablehlo.composite", "stablehlo.custom_call", "scf.for",
                                       "scf.forall"};
  constexpr std::string_view kAttributes[] = {kDeclaredOpKey, "algorithm", "result_accuracy"};
  return op.name.starts_with("sdy.") || std::ranges::count(kOps, op.name) > 0 ||
         std::ranges::find_first_of(op.attrs, kAttributes, {}, &Attr::key) != op.attrs.end();
}

/// Whether isoform's spelling of the op is far from any that a compiler would want back.
bool is_intricate(const Op& op, const ir::Program& body) {
  constexpr std::string_view kPlain[] = {"stablehlo.while", "stablehlo.case", "stablehlo.if",
                                         "stablehlo.optimization_barrier",
                                         "bufferization.alloc_tensor"};
  if (op.name.starts_with("scf.") || std::ranges::count(kPlain, op.name) > 0) return false;
  return (op.regions.empty() && body.size() - body.argument_count() > kMostOpsLookedInto) ||
         ir::any_node(body, [](const ir::Node& node) { return node.op->has(ir::kOpaque); });
}

/// Whether the printer has its results under the types that the text gives them.
bool gives_printed_types(const Op& op, Dialect dialect) {
  if (op.name == "tensor.extract" || op.name == "tensor.dim" || op.name == "tensor.rank")
    return false;
  std::vector<const TypeSyntax*> stated;
  for (const TypeSyntax& type : op.has_arrow ? op.types.results : op.types.inputs)
    stated.push_back(&type);
  const auto outs = std::ranges::find(op.attrs, "outs", &Attr::key);
  for (const Attr& out : outs == op.attrs.end() ? std::span<const Attr>() : outs->items)
    stated.push_back(out.type);
  return !stated.empty() && std::ranges::all_of(stated, [&](const TypeSyntax* type) {
    return type != nullptr && is_printed_type(*type, dialect);
  });
}

std::optional<int64_t> as_integer(const Attr& attr) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(attr.text.begin(), attr.text.end(), number);
  const bool is_whole =
      attr.kind == Attr::Kind::Number && error == std::errc() && end == attr.text.end();
  return is_whole ? std::optional(number) : std::nullopt;
}

Statement::Attribute plain_value(const Attr& attr) {
  if (const std::optional<int64_t> number = as_integer(attr)) return *number;
  ir::Ints list;
  for (const Attr& item : attr.items) {
    if (const std::optional<int64_t> number = as_integer(item)) list.push_back(*number);
  }
  if (attr.kind == Attr::Kind::List && list.size() == attr.items.size()) return list;
  return unquote(attr.text);
}

void describe(const Op& op, Statement& statement) {
  statement.name = op.name;
  const Attr* name = find(op.attrs, {kDeclaredOpKey});
  if (op.name == "stablehlo.composite")
    name = op.positional.empty() ? find(op.attrs, {"name"}) : &op.positional[0];
  if (name != nullptr) statement.name = unquote(name->text);
  if (const Attr* attributes = find(op.attrs, {"composite_attributes", kDeclaredAttributesKey})) {
    for (const Attr& attr : attributes->items)
      statement.attributes[std::string(attr.key)] = plain_value(attr);
  }
}

/// Takes the arguments that it does not read out of the body.
void drop_unread_arguments(Statement& statement) {
  const ir::Program& body = *statement.body;
  const std::vector<int> users = ir::user_counts(body);
  ir::Builder b;
  Values arguments;
  int kept = 0;
  for (Statement::Operand& operand : statement.operands) {
    if (operand.kind != OperandKind::Argument) continue;
    const bool is_read = users[operand.number] > 0;
    arguments.push_back(is_read ? b.argument(operand.type) : zeros(b, operand.type));
    operand.kind = is_read ? OperandKind::Argument : OperandKind::Unread;
    operand.number = is_read ? kept++ : 0;
  }
  statement.body = ir::make_body(b.finish(b.call(body, arguments)));
}

}  // namespace

bool is_printed_type(const TypeSyntax& type, Dialect dialect) {
  const bool has_sign = type.text.find("si") != std::string_view::npos ||
                        (dialect == Dialect::Linalg && ir::is_unsigned(type.type.element));
  return type.kind == TypeSyntax::Kind::Tensor && !type.is_index && !has_sign &&
         type.text.find_first_of("?,") == std::string_view::npos;
}

Bindings Keeper::read(Importer& in, const Op& op) {
  if (is_probing_ || in.lanes()) return in.read(op);
  const bool is_marked = is_marked_whole(op);
  if (op.name == "func.call" && !is_marked) return in.read(op);
  if (!is_constant_op(op) && op.name != "tensor.empty") ++ops;

  std::optional<Statement> statement = probe(in, op, is_marked && op.regions.empty());
  const auto number = static_cast<int>(statements.all.size());
  if (statement) statements.all.push_back(*statement);
  const bool has_printed_types = gives_printed_types(op, dialect_);
  const bool may_stand_alone = statement && has_printed_types && !op.results.empty();
  const Value first_new = in.builder().size();
  Bindings results;
  if (may_stand_alone && (is_marked || is_intricate(op, *statement->body))) {
    Values operands;
    for (const Statement::Operand& operand : statement->operands) {
      if (operand.kind == OperandKind::Argument)
        operands.push_back(in.value(in.lookup(operand.name, op.at)));
    }
    results = in.bind(in.builder().add_opaque(ir::kVerbatim, operands,
                                              {int64_t{number}, ir::Bodies{statement->body}}));
  } else {
    results = in.read(op);
  }

  for (size_t k = 0; k < results.size(); ++k) {
    Binding& result = results[k];
    result.has_printed_type = has_printed_types;
    result.statement = -1;
    if (!statement || statement->body->results().size() != results.size()) continue;
    // A splat may stand for an undefined tensor too, so its text serves only those that named it.
    if (splat_value(*statement->body, statement->body->results()[k])) {
      if (is_constant_op(op) && statement->body->argument_count() == 0) result.statement = number;
    } else if (may_stand_alone && result.kind == Binding::Kind::Node) {
      const Value v = in.value(result);
      const std::shared_ptr<const Location>& location = in.builder()[v].location;
      const bool is_own =
          v >= first_new || (location && location->place == statement->location->place);
      if (is_own && location) statements.by_result[location].push_back(number);
    }
  }
  return results;
}

std::optional<Statement> Keeper::probe(Importer& in, const Op& op, bool takes_every_operand) {
  if (!is_in_dialect_(op)) return std::nullopt;
  Statement statement{.source = source_, .begin = op.at, .end = op.end, .location = in.location()};
  if (op.results.size() == 1) statement.result_name = op.results[0].name.text;
  std::vector<ir::Type> types;
  for (Lexer lex(*source_, op.at); lex.peek().at < op.end; lex.take()) {
    const std::string_view name = lex.peek().text;
    const Binding* outer = lex.at(Token::Kind::Value) ? in.find_name(name) : nullptr;
    if (!outer || std::ranges::count(statement.operands, name, &Statement::Operand::name) > 0)
      continue;
    if (outer->statement >= 0 && !takes_every_operand) {
      statement.operands.push_back({std::string(name), OperandKind::Constant, outer->statement});
      continue;
    }
    if (!outer->has_printed_type) return std::nullopt;
    statement.operands.push_back({std::string(name), OperandKind::Argument,
                                  static_cast<int>(types.size()), in.type_of(*outer)});
    types.push_back(in.type_of(*outer));
  }

  is_probing_ = true;
  try {
    Closure closure = in.close(types, [&](const Values& arguments) {
      std::vector<std::pair<std::string_view, Binding>> names;
      for (const Statement::Operand& operand : statement.operands) {
        if (operand.kind == OperandKind::Argument)
          names.emplace_back(operand.name, in.bind(arguments[operand.number]));
      }
      return in.flatten(in.read_with(op, names));
    });
    if (closure.captures.empty() && closure.program.assertions().empty()) {
      statement.body = ir::make_body(std::move(closure.program));
    }
  } catch (const Error&) {
    statement.body =
        nullptr;  // It needs the value of an operand, or the program's own reading fails too.
  } catch (const UnknownSize&) {
    statement.body = nullptr;
  }
  is_probing_ = false;
  if (!statement.body) return std::nullopt;
  if (!takes_every_operand && dialect_ == Dialect::Linalg) drop_unread_arguments(statement);
  describe(op, statement);
  return statement;
}

}  // namespace isoform::formats::mlir
