#include "egraph/egglog.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>
#include <utility>

#include "support/error.h"

namespace isoform::egraph {
namespace {

constexpr int kMaxDepth = 1000;
constexpr size_t kMaxPatternNodes = 1000;

/// An S-expression: a word, or a list.
struct Form {
  size_t offset = 0;
  std::string_view word;
  std::vector<Form> items;

  bool is_list() const { return word.empty(); }
  bool is_string() const { return word.starts_with('"'); }
  bool is_number() const {
    const size_t sign = word.starts_with('-');
    return word.size() > sign && std::isdigit(static_cast<unsigned char>(word[sign]));
  }
};

class FormReader {
 public:
  explicit FormReader(const Source& source) : source_(source), text_(source.text()) {}

  bool at_end() {
    while (at_ < text_.size() && (text_[at_] == ';' || is_space(text_[at_]))) {
      at_ = text_[at_] == ';' ? std::min(text_.find('\n', at_), text_.size()) : at_ + 1;
    }
    return at_ == text_.size();
  }

  Form read(int depth = 0) {
    Form form{.offset = at_};
    if (text_[at_] == ')') source_.fail(at_, "this ')' closes nothing");
    if (text_[at_] != '(') {
      text_[at_] == '"' ? skip_string() : skip_word();
      form.word = text_.substr(form.offset, at_ - form.offset);
      return form;
    }
    if (depth == kMaxDepth) {
      source_.fail(at_, fmt::format("terms nest more than {} deep", kMaxDepth),
                   "name the parts with let");
    }
    for (++at_; !at_end() && text_[at_] != ')';) form.items.push_back(read(depth + 1));
    if (at_++ == text_.size()) source_.fail(form.offset, "this '(' is never closed");
    return form;
  }

 private:
  static bool is_space(char c) { return std::isspace(static_cast<unsigned char>(c)); }

  void skip_word() { at_ = std::min(text_.find_first_of(" \t\r\n();\"", at_ + 1), text_.size()); }

  void skip_string() {
    const size_t start = at_++;
    while (at_ < text_.size() && text_[at_] != '"') at_ += text_[at_] == '\\' ? 2 : 1;
    if (at_++ >= text_.size()) source_.fail(start, "this string is never closed");
  }

  const Source& source_;
  std::string_view text_;
  size_t at_ = 0;
};

/// A right side, flattened. Its values follow those of the pattern's nodes.
class Applier {
 public:
  Applier(EGraph& graph, size_t pattern_size) : graph_(graph), values_(pattern_size) {}

  int add_value(Id cls) {
    values_.push_back(cls);
    return static_cast<int>(values_.size()) - 1;
  }
  int add_node(Operator op, std::vector<int> operands) {
    key_.resize(std::max(key_.size(), operands.size()));
    nodes_.push_back({op, std::move(operands), add_value(kNoId)});
    return nodes_.back().value;
  }
  void set_result(int value) { result_ = value; }

  void operator()(std::span<const Binding> match) {
    for (size_t k = 0; k < match.size(); ++k) values_[k] = graph_.find(match[k].cls);
    for (const Node& node : nodes_) {
      size_t arity = 0;
      for (const int operand : node.operands) key_[arity++] = values_[operand];
      values_[node.value] = graph_.find(graph_.class_of(graph_.add(node.op, {key_.data(), arity})));
    }
    if (values_[result_] != values_[match.size() - 1])
      graph_.merge(values_[result_], match.back().cls);
  }

 private:
  struct Node {
    Operator op;
    std::vector<int> operands;
    int value;
  };

  EGraph& graph_;
  std::vector<Node> nodes_;
  std::vector<Id> values_, key_;
  int result_ = 0;
};

class Interpreter {
 public:
  Interpreter(const Source& source, Limits limits) : source_(source), limits_(std::move(limits)) {}

  Statistics run() {
    for (FormReader reader(source_); !reader.at_end();) execute(reader.read());
    graph_.rebuild();
    statistics_.nodes = graph_.node_count() - std::ssize(literals_);
    statistics_.classes = graph_.class_count() - std::ssize(literals_);
    return std::move(statistics_);
  }

 private:
  using Sort = std::string_view;
  static constexpr Kind kLiteral = 0;

  struct Constructor {
    Operator op;
    std::vector<Sort> arguments;
  };
  struct Variable {
    int value;
    Sort sort;
  };
  using Variables = std::map<std::string_view, Variable>;

  void execute(const Form& command) {
    const std::string_view head = head_of(command);
    const auto arguments = [&](size_t count) {
      if (command.items.size() != count + 1)
        refuse(command, "'{}' has arity {} in this subset", head, count);
      return std::span(command.items).subspan(1);
    };
    if (head == "datatype") {
      declare(command);
    } else if (head == "rewrite" || head == "birewrite") {
      const auto sides = arguments(2);
      add_rule(command, sides[0], sides[1]);
      if (head == "birewrite") add_rule(command, sides[1], sides[0]);
    } else if (head == "let") {
      const auto parts = arguments(2);
      const Id value = evaluate(parts[1], sort_, /*may_add=*/true);
      if (parts[0].is_list() || !globals_.emplace(parts[0].word, value).second) {
        refuse(parts[0], "expected a new name");
      }
    } else if (head == "run") {
      saturate(number(arguments(1)[0]));
    } else if (head == "check") {
      check(arguments(1)[0]);
    } else {
      refuse(command, "'{}' is not one of datatype, rewrite, birewrite, let, run and check", head);
    }
  }

  void declare(const Form& command) {
    if (!sort_.empty()) refuse(command, "only one datatype is supported");
    if (command.items.size() < 2 || command.items[1].is_list()) refuse(command, "expected a name");
    sort_ = command.items[1].word;
    for (const Form& variant : std::span(command.items).subspan(2)) {
      const std::string_view name = head_of(variant);
      if (constructors_.size() == std::numeric_limits<Kind>::max()) {
        refuse(variant, "more than {} constructors", constructors_.size());
      }
      Constructor constructor{{.kind = static_cast<Kind>(constructors_.size() + 1)}};
      for (const Form& sort : std::span(variant.items).subspan(1)) {
        if (sort.word != sort_ && sort.word != "i64" && sort.word != "String") {
          refuse(sort, "expected {}, i64 or String", sort_);
        }
        constructor.arguments.push_back(sort.word);
      }
      if (!constructors_.emplace(name, std::move(constructor)).second) {
        refuse(variant, "'{}' is declared twice", name);
      }
    }
  }

  void add_rule(const Form& command, const Form& left, const Form& right) {
    if (!left.is_list()) refuse(left, "a left side must apply a constructor");
    Rule rule{.name = source_.place(command.offset)};
    Variables variables;
    compile_left(left, sort_, rule.pattern, variables);
    Applier applier(graph_, rule.pattern.nodes.size());
    applier.set_result(compile_right(right, sort_, applier, variables));
    rule.apply = std::move(applier);
    rules_.push_back(std::move(rule));
  }

  int compile_left(const Form& form, Sort sort, Pattern& pattern, Variables& variables) {
    Pattern::Node node;
    if (form.is_list()) {
      const Constructor& constructor = constructor_of(form, sort);
      const Kind kind = constructor.op.kind;
      node = {Pattern::Operands::Exactly, {}, kind, kind, /*may_commute=*/false, constructor.op};
      for (size_t k = 1; k < form.items.size(); ++k) {
        node.operands.push_back(
            compile_left(form.items[k], constructor.arguments[k - 1], pattern, variables));
      }
    } else if (form.is_string() || form.is_number()) {
      node.fixed = literal(form, sort);
    } else if (globals_.contains(form.word)) {
      refuse(form, "a left side cannot use a name that let defined");
    } else {
      const Variable fresh{static_cast<int>(pattern.nodes.size()), sort};
      if (!variables.emplace(form.word, fresh).second) return variable(form, sort, variables);
    }
    if (pattern.nodes.size() == kMaxPatternNodes) {
      refuse(form, "a left side has more than {} parts", kMaxPatternNodes);
    }
    pattern.nodes.push_back(std::move(node));
    return static_cast<int>(pattern.nodes.size()) - 1;
  }

  int compile_right(const Form& form, Sort sort, Applier& applier, const Variables& variables) {
    if (form.is_string() || form.is_number() || globals_.contains(form.word)) {
      return applier.add_value(evaluate(form, sort, /*may_add=*/true));
    }
    if (!form.is_list()) return variable(form, sort, variables);
    const Constructor& constructor = constructor_of(form, sort);
    std::vector<int> operands;
    for (size_t k = 1; k < form.items.size(); ++k) {
      operands.push_back(
          compile_right(form.items[k], constructor.arguments[k - 1], applier, variables));
    }
    return applier.add_node(constructor.op, std::move(operands));
  }

  void saturate(int64_t iterations) {
    limits_.iterations = iterations;
    Statistics latest = egraph::run(graph_, rules_, limits_);
    for (Growth& growth : latest.iterations) {
      growth = {growth.nodes - std::ssize(literals_), growth.classes - std::ssize(literals_)};
    }
    latest.iterations.insert(latest.iterations.begin(), statistics_.iterations.begin(),
                             statistics_.iterations.end());
    latest.seconds += statistics_.seconds;
    for (size_t k = 0; k < statistics_.rules.size(); ++k) {
      latest.rules[k].matches += statistics_.rules[k].matches;
      latest.rules[k].applied += statistics_.rules[k].applied;
      latest.rules[k].nodes += statistics_.rules[k].nodes;
      latest.rules[k].seconds += statistics_.rules[k].seconds;
    }
    statistics_ = std::move(latest);
  }

  void check(const Form& fact) {
    if (head_of(fact) != "=" || fact.items.size() != 3) refuse(fact, "expected (= TERM TERM)");
    graph_.rebuild();
    const Id a = evaluate(fact.items[1], sort_, /*may_add=*/false);
    const Id b = evaluate(fact.items[2], sort_, /*may_add=*/false);
    if (a != kNoId && a == b) return;
    throw CheckFailed(fmt::format(
        "{}: check failed: {} (stop reason: {})", source_.place(fact.offset),
        a == kNoId || b == kNoId ? "a term is not in the e-graph" : "the terms are in two classes",
        name(statistics_.stop_reason)));
  }

  /// The class of a term, or kNoId.
  Id evaluate(const Form& form, Sort sort, bool may_add) {
    if (form.is_string() || form.is_number()) return literal(form, sort);
    if (!form.is_list()) {
      const auto global = globals_.find(form.word);
      if (global == globals_.end()) refuse(form, "'{}' is not defined", form.word);
      require_sort(form, sort_, sort);
      return graph_.find(global->second);
    }
    const Constructor& constructor = constructor_of(form, sort);
    std::vector<Id> operands;
    for (size_t k = 1; k < form.items.size(); ++k) {
      operands.push_back(evaluate(form.items[k], constructor.arguments[k - 1], may_add));
    }
    const Id node =
        may_add ? graph_.add(constructor.op, operands) : graph_.lookup(constructor.op, operands);
    return node == kNoId ? kNoId : graph_.find(node);
  }

  Id literal(const Form& form, Sort sort) {
    require_sort(form, form.is_string() ? "String" : "i64", sort);
    const std::string text =
        form.is_string() ? std::string(form.word) : std::to_string(number(form));
    const uint32_t index = literals_.emplace(text, literals_.size()).first->second;
    return graph_.add({.kind = kLiteral, .attributes = index}, {});
  }

  int64_t number(const Form& form) const {
    int64_t value = 0;
    const char* const end = form.word.data() + form.word.size();
    const auto [stop, error] = std::from_chars(form.word.data(), end, value);
    if (error != std::errc() || stop != end) refuse(form, "expected an integer of 64 bits");
    return value;
  }

  int variable(const Form& form, Sort sort, const Variables& variables) const {
    const auto found = variables.find(form.word);
    if (found == variables.end()) refuse(form, "'{}' is not bound by the left side", form.word);
    require_sort(form, found->second.sort, sort);
    return found->second.value;
  }

  const Constructor& constructor_of(const Form& form, Sort sort) const {
    const auto found = constructors_.find(head_of(form));
    if (found == constructors_.end()) refuse(form, "'{}' is not a constructor", head_of(form));
    require_sort(form, sort_, sort);
    if (form.items.size() != found->second.arguments.size() + 1) {
      refuse(form, "'{}' has arity {}, not {}", found->first, found->second.arguments.size(),
             form.items.size() - 1);
    }
    return found->second;
  }

  std::string_view head_of(const Form& form) const {
    if (form.items.empty() || form.items[0].is_list()) refuse(form, "expected '(' and a name");
    return form.items[0].word;
  }

  void require_sort(const Form& form, Sort actual, Sort wanted) const {
    if (actual != wanted) refuse(form, "expected {}, but this is {}", wanted, actual);
  }

  template <class... Args>
  [[noreturn]] void refuse(const Form& form, fmt::format_string<Args...> format,
                           Args&&... args) const {
    source_.fail(form.offset, fmt::vformat(format, fmt::make_format_args(args...)));
  }

  const Source& source_;
  Limits limits_;
  EGraph graph_;
  Sort sort_;
  std::map<std::string_view, Constructor> constructors_;
  std::map<std::string_view, Id> globals_;
  std::map<std::string, uint32_t> literals_;
  std::vector<Rule> rules_;
  Statistics statistics_;
};

}  // namespace

Statistics run_egglog(const Source& source, Limits limits) {
  return Interpreter(source, std::move(limits)).run();
}

}  // namespace isoform::egraph
