#include "rules/dsl/syntax.h"

#include <algorithm>
#include <utility>

#include "ir/limits.h"
#include "support/error.h"

namespace isoform::rules {
namespace {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

/// How tightly operators bind.
enum Level : uint8_t { kNone, kOr, kAnd, kNot, kComparison, kJoin, kSum, kProduct, kNegation };

struct Token {
  enum class Kind : uint8_t { Word, Number, Mark, End };
  Kind kind = Kind::End;
  std::string_view text;
  size_t offset = 0;
  Level level = kNone;  ///< As an operator between two operands.
};

/// Common marks come first, and longer ones before their prefixes.
constexpr std::pair<std::string_view, Level> kMarks[] = {
    {",", kNone},        {"(", kNone},        {")", kNone},        {"[", kNone},
    {"]", kNone},        {":", kNone},        {"=>", kNone},       {"...", kNone},
    {"<=>", kNone},      {"->", kNone},       {"==", kComparison}, {"!=", kComparison},
    {"<=", kComparison}, {">=", kComparison}, {"<", kComparison},  {">", kComparison},
    {"=", kNone},        {"++", kJoin},       {"+", kSum},         {"-", kSum},
    {"*", kProduct},     {"/", kProduct},     {"%", kProduct}};

Level level_of_word(std::string_view word) {
  return word == "or" ? kOr : word == "and" ? kAnd : word == "in" ? kComparison : kNone;
}

bool starts_clause(std::string_view word) {
  return word == "rule" || word == "define" || word == "let" || word == "when" || word == "via";
}

/// What to write for a token that other languages have, where it is out of place here.
std::string_view hint_for_habit(std::string_view token) {
  if (token == "=") return "compare with '=='";
  if (token == "not") return "'not' goes first, as in 'not k in axes'";
  if (token == "/") return "a comment starts with '#'";
  if (token == "if" || token == "where") return "a condition starts with 'when'";
  return {};
}

/// Likewise for a character that starts no token.
std::string_view hint_for_stray(char c, char next) {
  if (c == '&' || c == '|' || c == '!') return "write 'and', 'or' and 'not'";
  if (c == '.' && is_digit(next)) return "a number starts with a digit, as in 0.5";
  if (c == '.') return "ops are named without their dialect, as in 'add(x, y)'";
  if (c == ';') return "nothing ends a clause but the next one";
  const bool is_printable = c >= ' ' && c <= '~';
  return is_printable ? "" : "rule files are UTF-8, with only ASCII outside '#' comments";
}

class SyntaxReader {
 public:
  explicit SyntaxReader(const Source& source) : source_(source), text_(source.text()) { advance(); }

  FileSyntax file() {
    FileSyntax file;
    while (token_.kind != Token::Kind::End) {
      const size_t start = token_.offset;
      if (token_.text == "rule") {
        file.rules.push_back(rule());
        continue;
      }
      if (accept("define")) {
        file.definitions.push_back(definition());
      } else if (accept("op")) {
        file.ops.push_back(op());
      } else if (file.rules.empty()) {
        unexpected("'rule'",
                   "a rule starts with 'rule NAME strict:' or 'rule NAME relaxed:', and a comment "
                   "with '#'");
      } else {
        unexpected("'let', 'when' or the next 'rule'");
      }
      file.shared_text.append(text_.substr(start, previous_end_ - start)) += '\n';
    }
    return file;
  }

 private:
  RuleSyntax rule() {
    RuleSyntax rule;
    const size_t start = token_.offset;
    rule.comment = comment();
    advance();
    rule.name = name("the rule's name");
    rule.is_relaxed = accept("relaxed");
    if (!rule.is_relaxed) {
      require("strict", "say 'strict' if the rule keeps every bit, and 'relaxed' otherwise");
    }
    while (!accept(":")) {
      if (accept("growing")) {
        rule.is_growing = true;
      } else if (accept("layout")) {
        rule.is_layout = true;
      } else if (accept("storage")) {
        rule.is_storage = rule.is_layout = true;
      } else if (accept("lowering")) {
        rule.is_lowering = true;
      } else if (accept("one_way")) {
        rule.is_one_way = true;
      } else {
        unexpected(
            "':'",
            "only 'growing', 'layout', 'storage', 'lowering' and 'one_way' may follow the mode");
      }
    }
    rule.left = roots();
    rule.is_two_way = accept("<=>");
    if (!rule.is_two_way) require("=>", "write 'LEFT => RIGHT', or 'LEFT <=> RIGHT' for both ways");
    rule.right = roots();
    while (true) {
      if (accept_let_or_when(rule)) continue;
      if (accept("assuming")) {
        PremiseSyntax& premise = rule.premises.emplace_back(PremiseSyntax{expression()});
        if (accept("unless")) premise.exception = expression();
      } else if (rule.via.empty() && accept("via")) {
        rule.via.push_back(sum_map());
        require(",", "'via' takes a map and its inverse: 'via i -> LIST, j -> LIST'");
        rule.via.push_back(sum_map());
      } else {
        break;
      }
    }
    rule.text = text_.substr(start, previous_end_ - start);
    return rule;
  }

  OpSyntax op() {
    OpSyntax op;
    op.dialect = "custom";
    if (const size_t end = token_.offset + token_.text.size(); at(end) == '.') {
      op.dialect = token_.text;
      token_.text = text_.substr(token_.offset, token_.text.size() + 1);
      advance();
    }
    op.name = name("the op's name");
    require("(", "write 'op NAME(OPERANDS) = MEANING'");
    do {
      OpSyntax::Parameter& parameter =
          op.parameters.emplace_back(OpSyntax::Parameter{name("a parameter")});
      if (accept(":")) parameter.kind = name("the kind of an attribute");
    } while (accept(","));
    require(")");
    require("=", "write 'op NAME(OPERANDS) = MEANING'");
    op.right.push_back(expression());
    while (accept_let_or_when(op)) continue;
    return op;
  }

  bool accept_let_or_when(RuleSyntax& rule) {
    if (accept("let")) {
      rule.lets.push_back(definition());
      return true;
    }
    if (!accept("when")) return false;
    add_conditions(expression(), rule.conditions);
    return true;
  }

  /// Each half of an `and` is a condition of its own, so that the first can protect the second.
  static void add_conditions(Syntax condition, std::vector<Syntax>& conditions) {
    if (condition.kind == Syntax::Kind::Call && condition.text == "and") {
      for (Syntax& half : condition.args) add_conditions(std::move(half), conditions);
    } else {
      conditions.push_back(std::move(condition));
    }
  }

  Definition definition() {
    Definition definition{name("a name")};
    if (accept("(")) {
      do {
        definition.parameters.push_back(name("a parameter"));
      } while (accept(","));
      require(")");
    }
    require("=");
    definition.body = expression();
    return definition;
  }

  Definition sum_map() {
    Definition map{name("a name for the summation indices")};
    require("->");
    map.body = expression();
    return map;
  }

  std::vector<Syntax> roots() {
    std::vector<Syntax> roots;
    do {
      roots.push_back(expression());
    } while (accept(","));
    return roots;
  }

  /// Takes the operators that bind more tightly than `floor`.
  Syntax expression(int floor = kNone) {
    if (++nesting_ > ir::kMaxNesting) too_deep(token_.offset);
    const size_t start = token_.offset;
    Syntax result = prefixed();
    while (true) {
      result.spelling = text_.substr(start, previous_end_ - start);
      if (token_.level <= floor) break;
      const Token op = take();
      Syntax right = expression(op.level);
      result = call(op, std::move(result), std::move(right));
    }
    --nesting_;
    return result;
  }

  Syntax prefixed() {
    if (token_.text == "not" || token_.text == "-") {
      const Token op = take();
      return call(op, expression(op.text == "not" ? kNot : kNegation));
    }
    Syntax result = primary();
    while (token_.text == "[") {
      const Token bracket{Token::Kind::Mark, "[]", take().offset};
      Syntax index = expression();
      require("]");
      result = call(bracket, std::move(result), std::move(index));
    }
    return result;
  }

  Syntax primary() {
    if (token_.kind == Token::Kind::Number) return leaf(Syntax::Kind::Number, take());
    if (accept("(")) {
      Syntax inner = expression();
      require(")");
      return inner;
    }
    if (token_.text == "[") return arguments({Token::Kind::Mark, "[,]", take().offset}, "]");
    Syntax word = name("an expression");
    if (!accept("(")) return word;
    return arguments({Token::Kind::Word, word.text, word.offset}, ")");
  }

  Syntax arguments(const Token& callee, std::string_view closer) {
    Syntax result = leaf(Syntax::Kind::Call, callee);
    if (accept(closer)) return result;
    result.args.reserve(4);
    do {
      Syntax argument = expression();
      if (token_.text == "...") {
        argument = call(take(), std::move(argument));
        argument.kind = Syntax::Kind::Repeat;
      }
      append(result, std::move(argument));
    } while (accept(","));
    if (!accept(closer)) unexpected(fmt::format("',' or '{}'", closer));
    return result;
  }

  template <class... Arguments>
  Syntax call(const Token& callee, Arguments... arguments) {
    Syntax result = leaf(Syntax::Kind::Call, callee);
    result.args.reserve(sizeof...(arguments));
    (append(result, std::move(arguments)), ...);
    return result;
  }

  void append(Syntax& parent, Syntax child) const {
    parent.depth = std::max(parent.depth, child.depth + 1);
    if (parent.depth > ir::kMaxNesting) too_deep(parent.offset);
    parent.args.push_back(std::move(child));
  }

  static Syntax leaf(Syntax::Kind kind, const Token& token) {
    return {kind, token.text, token.offset};
  }

  Syntax name(std::string_view what) {
    if (token_.kind != Token::Kind::Word || starts_clause(token_.text)) unexpected(what);
    return leaf(Syntax::Kind::Name, take());
  }

  bool accept(std::string_view text) {
    if (token_.text != text) return false;
    advance();
    return true;
  }

  void require(std::string_view text, std::string_view hint = {}) {
    if (!accept(text)) unexpected(fmt::format("'{}'", text), hint);
  }

  [[noreturn]] void unexpected(std::string_view wanted, std::string_view hint = {}) const {
    if (token_.kind == Token::Kind::End) {
      source_.fail(previous_end_, fmt::format("expected {}, but the file ends", wanted), hint);
    }
    if (hint.empty()) hint = hint_for_habit(token_.text);
    source_.fail(token_.offset, fmt::format("expected {}, not '{:.40}'", wanted, token_.text),
                 hint);
  }

  [[noreturn]] void too_deep(size_t offset) const {
    source_.fail(offset, fmt::format("expressions may nest at most {} deep", ir::kMaxNesting));
  }

  Token take() {
    const Token taken = token_;
    advance();
    return taken;
  }

  /// The comment lines just above the current token, as one line.
  std::string comment() const {
    std::string joined;
    for (std::string_view line : comment_lines_) {
      line.remove_prefix(std::min(line.find_first_not_of("# \t"), line.size()));
      if (!joined.empty()) joined += ' ';
      joined += line.substr(0, line.find_last_not_of(" \t") + 1);
    }
    return joined;
  }

  char at(size_t offset) const { return offset < text_.size() ? text_[offset] : '\0'; }

  size_t skip_blanks(size_t next) {
    comment_lines_.clear();
    bool line_is_blank = next == 0;
    for (; next < text_.size(); ++next) {
      const char c = text_[next];
      if (c == '#') {
        const size_t end = std::min(text_.find_first_of("\r\n", next), text_.size());
        if (line_is_blank) comment_lines_.push_back(text_.substr(next, end - next));
        line_is_blank = false;
        next = end - 1;
      } else if (c == '\n') {
        if (std::exchange(line_is_blank, true)) comment_lines_.clear();
      } else if (c != ' ' && c != '\t' && c != '\r') {
        break;
      }
    }
    return next;
  }

  size_t skip_digits(size_t next) const {
    while (is_digit(at(next))) ++next;
    return next;
  }

  size_t skip_number(size_t next) const {
    next = skip_digits(next);
    if (at(next) == '.' && at(next + 1) != '.') next = skip_digits(next + 1);
    if (at(next) != 'e' && at(next) != 'E') return next;
    const size_t exponent = next + (at(next + 1) == '-' || at(next + 1) == '+' ? 2 : 1);
    return is_digit(at(exponent)) ? skip_digits(exponent) : next;
  }

  void advance() {
    previous_end_ = token_.offset + token_.text.size();
    const size_t start = skip_blanks(previous_end_);
    size_t end = start;
    Token::Kind kind = Token::Kind::End;
    Level level = kNone;
    if (is_letter(at(start))) {
      kind = Token::Kind::Word;
      while (is_letter(at(end)) || is_digit(at(end))) ++end;
      level = level_of_word(text_.substr(start, end - start));
    } else if (is_digit(at(start))) {
      kind = Token::Kind::Number;
      end = skip_number(start);
    } else if (start < text_.size()) {
      const std::string_view rest = text_.substr(start);
      const auto* mark = std::ranges::find_if(kMarks, [&](const auto& m) {
        return m.first[0] == rest[0] && rest.starts_with(m.first);
      });
      if (mark == std::end(kMarks)) {
        source_.fail(start, "this character has no meaning in a rule",
                     hint_for_stray(at(start), at(start + 1)));
      }
      kind = Token::Kind::Mark;
      end += mark->first.size();
      level = mark->second;
    }
    token_ = {kind, text_.substr(start, end - start), start, level};
  }

  const Source& source_;
  std::string_view text_;
  Token token_;
  size_t previous_end_ = 0;
  std::vector<std::string_view> comment_lines_;
  int nesting_ = 0;
};

}  // namespace

FileSyntax parse_syntax(const Source& source) { return SyntaxReader(source).file(); }

}  // namespace isoform::rules
