
#include "formats/mlir/read.h"
#include "formats/mlir/syntax/attribute_parser.h"
#include "formats/mlir/syntax/literal.h"
#include "ir/limits.h"
#include "support/error.h"

namespace isoform::formats::mlir {
namespace {

using ir::Affine;

/// Bounds the depth of every later recursion over an expression.
constexpr int kMaxAtoms = 500;

class MapParser {
 public:
  explicit MapParser(Lexer& lexer) : lex_(lexer) {}

  ir::AffineMap map() {
    ir::AffineMap map;
    lex_.expect("(");
    map.dim_count = declare(")", Affine::dim);
    if (lex_.accept("[")) map.symbol_count = declare("]", Affine::symbol);
    lex_.expect("->");
    lex_.expect("(");
    while (!lex_.accept(")")) {
      if (!map.results.empty() && !lex_.accept(",")) lex_.fail_expecting("an operator, ',' or ')'");
      map.results.push_back(sum(0));
    }
    return map;
  }

 private:
  [[noreturn]] void refuse(const Token& token, std::string_view message,
                           std::string_view note = {}) const {
    lex_.source().fail(token.at, message, note);
  }

  int declare(std::string_view closer, Affine (*variable)(int)) {
    int count = 0;
    while (!lex_.accept(closer)) {
      if (count > 0) lex_.expect(",");
      const Token name = lex_.expect(Token::Kind::Word, "a name");
      if (!variables_.emplace(name.text, variable(count++)).second) {
        refuse(name, fmt::format("'{}' is declared twice", name.text));
      }
    }
    return count;
  }

  Affine sum(int depth) {
    Affine value = product(depth);
    while (lex_.at("+") || lex_.at("-")) {
      const Token sign = lex_.take();
      value = apply(sign, value, product(depth));
    }
    return value;
  }

  Affine product(int depth) {
    Affine value = factor(depth);
    while (lex_.at("*") || lex_.at("floordiv") || lex_.at("ceildiv") || lex_.at("mod")) {
      const Token op = lex_.take();
      const Token second = lex_.peek();
      const Affine right = factor(depth);
      if (op.text != "*") {
        check_divisor(second, right);
      } else if (!value.is_symbolic() && !right.is_symbolic()) {
        refuse(op, "a product of two dimensions is not affine",
               "one factor must be a constant or a symbol");
      }
      value = apply(op, value, right);
    }
    return value;
  }

  void check_divisor(const Token& token, const Affine& divisor) const {
    if (!divisor.is_symbolic()) {
      refuse(token, "a dimension as divisor is not affine",
             "a divisor must be a positive constant or a symbol");
    }
    if (divisor == Affine(0)) refuse(token, "division by zero");
    if (divisor.is_constant() && divisor.constant() < 0) {
      refuse(token, "a divisor must be positive");
    }
  }

  Affine factor(int depth) {
    const Token token = lex_.peek();
    if (depth > ir::kMaxNesting) {
      refuse(token, fmt::format("nesting is past the limit of {} levels", ir::kMaxNesting));
    }
    if (lex_.accept("-")) return apply(token, 0, factor(depth + 1));
    if (lex_.accept("(")) {
      Affine value = sum(depth + 1);
      lex_.expect(")");
      return value;
    }
    if (token.kind == Token::Kind::Number) {
      return lex_.source().locate(token.at, [&] { return parse_integer(lex_.take().text); });
    }
    const auto found = variables_.find(lex_.expect(Token::Kind::Word, "an expression").text);
    if (found == variables_.end()) {
      refuse(token, fmt::format("'{}' is not a dimension or symbol of this map", token.text));
    }
    return found->second;
  }

  Affine apply(const Token& op, const Affine& a, const Affine& b) const {
    if (a.size() + b.size() > kMaxAtoms) {
      refuse(op, fmt::format("this expression is past the limit of {} terms", kMaxAtoms));
    }
    try {
      if (op.text == "+") return a + b;
      if (op.text == "-") return a - b;
      if (op.text == "*") return a * b;
      if (op.text == "mod") return mod(a, b);
      return op.text == "floordiv" ? floordiv(a, b) : ceildiv(a, b);
    } catch (const Error&) {
      refuse(op, "a constant is too large: this result overflows 64 bits");
    }
  }

  Lexer& lex_;
  std::unordered_map<std::string_view, Affine> variables_;
};

}  // namespace

ir::AffineMap parse_map_body(Lexer& lexer) { return MapParser(lexer).map(); }

}  // namespace isoform::formats::mlir

isoform::ir::AffineMap isoform::formats::parse_affine_map(const Source& source) {
  mlir::Lexer lexer(source);
  if (lexer.at(mlir::Token::Kind::Hash)) {
    lexer.take();
    lexer.expect("=");
  }
  const bool is_wrapped = lexer.accept("affine_map");
  if (is_wrapped) lexer.expect("<");
  ir::AffineMap map = mlir::parse_map_body(lexer);
  if (is_wrapped) lexer.expect(">");
  lexer.expect(mlir::Token::Kind::End, "the end of the map");
  return map;
}
