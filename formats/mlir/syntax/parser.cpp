// Ops. One loose grammar covers the pretty forms of nearly all: operands, clauses and regions in
// any order, then types. Only the ops that bind names outside their regions have rules of their
// own.

#include "formats/mlir/syntax/parser.h"

#include <algorithm>
#include <utility>

#include "formats/mlir/syntax/attribute_parser.h"
#include "formats/mlir/syntax/literal.h"
#include "ir/limits.h"
#include "support/error.h"

namespace isoform::formats::mlir {
namespace {

using Arguments = std::vector<BlockArgument>;

std::string_view full_op_name(std::string_view name) {
  if (name == "module") return "builtin.module";
  if (name == "unrealized_conversion_cast") return "builtin.unrealized_conversion_cast";
  if (name == "func") return "func.func";
  if (name == "call") return "func.call";
  return name == "return" ? "func.return" : name;
}

bool starts_op(Lexer lex) {
  if (lex.at(Token::Kind::String)) return lex.ahead().at("(");
  if (lex.at(Token::Kind::Word)) {
    return full_op_name(lex.peek().text).find('.') != std::string::npos;
  }
  while (lex.at(Token::Kind::Value)) {
    lex.take();
    if (lex.accept(":")) return lex.at(Token::Kind::Number);
    if (!lex.accept(",")) return lex.at("=");
  }
  return false;
}

/// Tells the brace of a region from that of a dictionary.
bool starts_region(const Lexer& brace) {
  const Lexer first = brace.ahead();
  if (first.at(Token::Kind::Label) || first.at(Token::Kind::Value)) return true;
  if (!starts_op(first)) return false;
  const Lexer second = first.ahead();
  return !second.at("=") && !second.at(",") && !second.at("}") && !second.at("{");
}

/// The pretty form leaves out a yield of nothing.
void add_implicit_yields(Op& op) {
  for (Region& region : op.regions) {
    const std::string_view last = region.ops.empty() ? "" : region.ops.back().name;
    if (last != "scf.yield" && last != "scf.condition") {
      region.ops.push_back({.name = "scf.yield", .at = region.at});
    }
  }
}

/// Counts the names that ops define, which is much quicker than parsing them and takes no memory.
void refuse_too_many_ops(const Source& source) {
  const std::string_view text = source.text();
  int64_t count = 0;
  for (size_t at = text.find('='); at != std::string_view::npos; at = text.find('=', at + 1)) {
    constexpr size_t kLongestName = 64;
    std::string_view before =
        text.substr(at - std::min(at, kLongestName), std::min(at, kLongestName));
    while (before.ends_with(' ')) before.remove_suffix(1);
    const size_t start = before.find_last_of("% \t\n");
    if (start != std::string_view::npos && before[start] == '%' && ++count > ir::kMaxOps) {
      source.fail(at, fmt::format("the program is past the limit of {} ops", ir::kMaxOps));
    }
  }
}

class FileParser : AttributeParser {
 public:
  FileParser(const Source& source, File& file)
      : AttributeParser(Lexer(source), file.arena), file_(file) {}

  void parse() {
    while (!lex_.at(Token::Kind::End)) {
      if (lex_.at(Token::Kind::Hash) || lex_.at(Token::Kind::Bang)) {
        alias();
      } else if (lex_.accept("{-#")) {
        separated("#-}", [&] { resource_section(); });
      } else {
        file_.ops.push_back(operation());
      }
    }
  }

  const std::vector<Token>& pretty_op_names() const { return pretty_op_names_; }

 private:
  void alias() {
    const Token name = lex_.take();
    lex_.expect("=");
    if (name.kind == Token::Kind::Bang) {
      TypeSyntax aliased = type();
      // Aliases of tuples of aliases would grow exponentially.
      if (aliased.kind == TypeSyntax::Kind::Tuple) aliased = {.text = name.text};
      arena_.type_aliases[name.text] = std::move(aliased);
    } else if (lex_.at("loc")) {
      file_.location_aliases[name.text] = optional_location();
    } else {
      const Attr aliased = attribute(true);
      arena_.attribute_aliases[name.text] = aliased;
    }
    file_.aliases.push_back({name.text, text_between(name.at, lex_.end_of_taken())});
  }

  void resource_section() {
    lex_.expect(Token::Kind::Word, "'dialect_resources'");
    lex_.expect(":");
    for (const Attr& dialect : dictionary().items) {
      file_.resources_by_dialect.push_back(dialect);
      for (const Attr& blob : dialect.items) file_.resources[std::string(blob.key)] = blob;
    }
  }

  Token value() { return lex_.expect(Token::Kind::Value, "a value such as %0"); }

  Op operation() {
    Op op;
    if (lex_.at(Token::Kind::Value)) result_names(op);
    op.at = lex_.peek().at;
    op.is_generic = lex_.at(Token::Kind::String);
    if (op.is_generic) {
      generic_form(op);
    } else {
      op.name = full_op_name(lex_.expect(Token::Kind::Word, "an op").text);
      pretty_op_names_.push_back({Token::Kind::Word, op.name, op.at});
      pretty_form(op);
    }
    if (op.name.starts_with("scf.") && !op.name.starts_with("scf.forall")) add_implicit_yields(op);
    op.end = lex_.end_of_taken();
    op.location = optional_location();
    op.end_of_location = lex_.end_of_taken();
    return op;
  }

  void result_names(Op& op) {
    do {
      Op::Results& results = op.results.emplace_back(Op::Results{value(), 1});
      if (!lex_.accept(":")) continue;
      const Token count = lex_.expect(Token::Kind::Number, "the number of results");
      results.count = lex_.source().locate(
          count.at, [&] { return std::min(parse_integer(count.text), ir::kMaxOps); });
    } while (lex_.accept(","));
    lex_.expect("=");
  }

  void generic_form(Op& op) {
    const std::string_view quoted = lex_.take().text;
    op.name = quoted.substr(1, quoted.size() - 2);
    lex_.expect("(");
    separated(")", [&] { op.operands.push_back(value()); });
    if (lex_.accept("<")) {
      merge_dictionary(op);
      lex_.expect(">");
    }
    if (lex_.accept("(")) separated(")", [&] { op.regions.push_back(region({})); });
    if (lex_.at("{")) merge_dictionary(op);
    lex_.expect(":");
    op.types = signature();
    op.has_arrow = true;
  }

  void pretty_form(Op& op) {
    if (op.name == "builtin.module") return module_form(op);
    if (op.name == "func.func") return function_form(op);
    if (op.name == "stablehlo.reduce") return reduce_form(op);
    if (op.name == "stablehlo.while" || op.name == "scf.while") return while_form(op);
    if (op.name == "scf.for") return for_form(op);
    if (op.name == "scf.forall") return forall_form(op);
    clauses(op);
  }

  void clauses(Op& op) {
    Arguments pending;
    while (!at_end_of_op()) {
      if (lex_.accept(":")) return trailing_types(op);
      if (lex_.accept("->")) {
        op.types.results = result_types();
        while (lex_.accept(",")) op.types.results.push_back(type());
        op.has_arrow = true;
      } else if (lex_.at("{") && starts_region(lex_)) {
        op.regions.push_back(region(std::exchange(pending, {})));
      } else if (lex_.at("{")) {
        merge_dictionary(op);
      } else if (lex_.at("(") && lex_.ahead().ahead().at(":")) {
        pending = block_arguments();
      } else if (lex_.accept("(")) {
        separated(")", [&] { clause(op); });
      } else if (lex_.accept("to")) {
        lex_.expect("[");
        separated("]", [&] { clause(op); });
      } else {
        do {
          clause(op);
        } while (lex_.accept(",") || lex_.accept("=") || lex_.accept("into"));
      }
    }
  }

  bool at_end_of_op() const {
    if (lex_.at(Token::Kind::Hash)) return lex_.ahead().at("=");
    return lex_.at(Token::Kind::End) || lex_.at(Token::Kind::Label) || lex_.at("}") ||
           lex_.at("loc") || starts_op(lex_);
  }

  void clause(Op& op) {
    if (lex_.at(Token::Kind::Value)) return op.operands.push_back(lex_.take());
    if (lex_.at(Token::Kind::Word)) {
      const Lexer next = lex_.ahead();
      if (next.at("=")) return op.attrs.push_back(keyed_attribute());
      if (next.at("(") || next.at("[")) {
        const std::string_view key = lex_.take().text;
        op.attrs.emplace_back(list()).key = key;
        return;
      }
    }
    op.positional.push_back(attribute(false));
  }

  void trailing_types(Op& op) {
    if (lex_.at("(")) {
      op.types = signature();
      op.has_arrow = true;
      return;
    }
    do {
      op.types.inputs.push_back(type());
    } while (lex_.accept(","));
    if (lex_.accept("->") || lex_.accept("to") || lex_.accept("into")) {
      op.types.results = result_types();
      op.has_arrow = true;
    }
  }

  void merge_dictionary(Op& op) {
    const Attr dict = dictionary();
    op.attrs.insert(op.attrs.end(), dict.items.begin(), dict.items.end());
  }

  void optional_attributes(Op& op) {
    if (lex_.accept("attributes")) merge_dictionary(op);
  }

  Arguments block_arguments() {
    Arguments arguments;
    lex_.expect("(");
    separated(")", [&] {
      BlockArgument& argument = arguments.emplace_back();
      // A function that is only declared has types without names.
      if (lex_.at(Token::Kind::Value)) {
        argument.name = lex_.take();
        lex_.expect(":");
      }
      argument.type = type();
      if (lex_.at("{")) argument.attrs = dictionary().items;
      argument.location = optional_location();
    });
    return arguments;
  }

  Region region(Arguments arguments) {
    const Nested nested(*this);
    Region region{.arguments = std::move(arguments), .at = lex_.expect("{").at};
    if (lex_.at(Token::Kind::Label)) {
      lex_.take();
      if (lex_.at("(")) region.arguments = block_arguments();
      lex_.expect(":");
    }
    while (!lex_.accept("}")) {
      if (lex_.at(Token::Kind::End)) lex_.fail_expecting("'}'");
      if (lex_.at(Token::Kind::Label)) {
        lex_.source().fail(lex_.peek().at, "a region of several blocks is not supported",
                           "use structured control flow, such as scf.for or stablehlo.while");
      }
      region.ops.push_back(operation());
    }
    return region;
  }

  void module_form(Op& op) {
    if (lex_.at(Token::Kind::Symbol)) lex_.take();
    optional_attributes(op);
    op.regions.push_back(region({}));
  }

  void function_form(Op& op) {
    if (lex_.at(Token::Kind::Word)) op.attrs.emplace_back(attribute(false)).key = "sym_visibility";
    if (!lex_.at(Token::Kind::Symbol)) lex_.fail_expecting("a function name such as @main");
    op.attrs.emplace_back(attribute(false)).key = "sym_name";
    Arguments arguments = block_arguments();
    Signature& signature = arena_.signatures.emplace_back();
    if (lex_.accept("->")) signature.results = result_types();
    op.attrs.push_back({.kind = Attr::Kind::Type, .key = "function_type", .signature = &signature});
    optional_attributes(op);
    if (lex_.at("{")) op.regions.push_back(region(std::move(arguments)));
  }

  void reduce_form(Op& op) {
    std::vector<Token> initials;
    do {
      lex_.expect("(");
      op.operands.push_back(value());
      lex_.expect("init");
      lex_.expect(":");
      initials.push_back(value());
      lex_.expect(")");
    } while (lex_.accept(","));
    op.operands.insert(op.operands.end(), initials.begin(), initials.end());
    if (lex_.accept("applies")) op.attrs.emplace_back(attribute(false)).key = "applies";
    lex_.expect("across");
    clauses(op);
    if (!lex_.accept("reducer")) return;

    // The pairs go by operand, and the block takes all the first members, then all the second.
    Arguments firsts, seconds;
    while (lex_.at("(")) {
      const size_t at = lex_.peek().at;
      const Arguments pair = block_arguments();
      if (pair.size() != 2) lex_.source().fail(at, "a reducer's arguments come in pairs");
      firsts.push_back(pair[0]);
      seconds.push_back(pair[1]);
    }
    op.regions.push_back(region(ir::join(std::move(firsts), seconds)));
  }

  /// `(%inner = %outer, ...)`.
  Arguments assignments(Op& op) {
    Arguments arguments;
    lex_.expect("(");
    separated(")", [&] {
      arguments.push_back({value()});
      optional_location();
      lex_.expect("=");
      op.operands.push_back(value());
    });
    return arguments;
  }

  void while_form(Op& op) {
    const Arguments arguments = lex_.at("(") ? assignments(op) : Arguments{};
    if (lex_.accept(":")) trailing_types(op);
    optional_attributes(op);
    lex_.accept("cond");
    op.regions.push_back(region(arguments));
    lex_.expect("do");
    op.regions.push_back(region(op.name == "scf.while" ? Arguments{} : arguments));
    optional_attributes(op);
  }

  /// `(%inner = %outer, ...) -> types`.
  void carried_values(Op& op, Arguments& arguments) {
    arguments = ir::join(std::move(arguments), assignments(op));
    lex_.expect("->");
    op.types.results = result_types();
    op.has_arrow = true;
  }

  void for_form(Op& op) {
    if (lex_.at("unsigned")) op.attrs.emplace_back(attribute(false)).key = "unsignedCmp";
    Arguments arguments{{value()}};
    for (const std::string_view keyword : {"=", "to", "step"}) {
      lex_.expect(keyword);
      op.operands.push_back(value());
    }
    if (lex_.accept("iter_args")) carried_values(op, arguments);
    if (lex_.accept(":")) arguments[0].type = type();
    op.regions.push_back(region(std::move(arguments)));
    if (lex_.at("{")) merge_dictionary(op);
  }

  /// The bounds get the keys that they have in the generic form.
  void forall_form(Op& op) {
    const auto bounds = [&](std::string_view keyword, std::string_view key) {
      lex_.expect(keyword);
      if (!lex_.at("(")) lex_.fail_expecting("'('");
      op.attrs.emplace_back(list()).key = key;
    };
    Arguments arguments;
    lex_.expect("(");
    separated(")", [&] { arguments.push_back({value()}); });
    if (lex_.at("in")) {
      bounds("in", "staticUpperBound");
    } else {
      bounds("=", "staticLowerBound");
      bounds("to", "staticUpperBound");
      bounds("step", "staticStep");
    }
    if (lex_.accept("shared_outs")) carried_values(op, arguments);
    op.regions.push_back(region(std::move(arguments)));
    if (lex_.at("{")) merge_dictionary(op);
  }

  File& file_;
  std::vector<Token> pretty_op_names_;
};

}  // namespace

File parse_file(const Source& source, const std::function<void(const Token&)>& check_op) {
  refuse_too_many_ops(source);
  File file;
  FileParser parser(source, file);
  try {
    parser.parse();
  } catch (const Error&) {
    for (const Token& name : parser.pretty_op_names()) check_op(name);
    throw;
  }
  return file;
}

}  // namespace isoform::formats::mlir
