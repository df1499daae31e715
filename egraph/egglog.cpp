#include "egraph/egglog.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <utility>

#include "egraph/forms.h"
#include "support/error.h"

namespace isoform::egraph {
namespace {

constexpr size_t kMaxPatternNodes = 1000;

/// A right side, flattened. Its values follow those of the pattern's nodes.
class Applier {
 public:
  Applier(EGraph& graph, size_t pattern_size) : graph_(graph), values_(pattern_size) {}

  /// A literal, or what a let defined.
  int add_fixed(Id cls) { return fixed_.emplace_back(add_value(cls)); }
  int add_node(Operator op, std::vector<int> operands) {
    key_.resize(std::max(key_.size(), operands.size()));
    nodes_.push_back({op, std::move(operands), add_value(kNoId)});
    return nodes_.back().value;
  }
  void set_result(int value) { result_ = value; }

  void operator()(std::span<const Binding> match) {
    for (size_t k = 0; k < match.size(); ++k) values_[k] = graph_.find(match[k].cls);
    for (const int value : fixed_) values_[value] = graph_.find(values_[value]);
    for (const Node& node : nodes_) {
      size_t arity = 0;
      for (const int operand : node.operands) key_[arity++] = values_[operand];
      values_[node.value] = graph_.find(graph_.class_of(graph_.add(node.op, {key_.data(), arity})));
    }
    if (values_[result_] != values_[match.size() - 1]) {
      graph_.merge(values_[result_], match.back().cls);
    }
  }

 private:
  struct Node {
    Operator op;
    std::vector<int> operands;
    int value;
  };

  int add_value(Id cls) {
    values_.push_back(cls);
    return static_cast<int>(values_.size()) - 1;
  }

  EGraph& graph_;
  std::vector<Node> nodes_;
  std::vector<int> fixed_;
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

  static bool is_primitive(Sort sort) { return sort == "i64" || sort == "String"; }

  void execute(const Form& command) {
    const std::string_view head = head_of(command);
    const auto arguments = [&](size_t count) {
      if (command.items.size() != count + 1) {
        refuse(command, "'{}' takes {} in this subset, and no options", head,
               count == 1 ? "one argument" : "two arguments");
      }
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
      define(parts[0], parts[1]);
    } else if (head == "run") {
      saturate(arguments(1)[0]);
    } else if (head == "check") {
      check(arguments(1)[0]);
    } else {
      refuse(command, "'{}' is not one of datatype, rewrite, birewrite, let, run and check", head);
    }
  }

  void declare(const Form& command) {
    if (!sort_.empty()) refuse(command, "only one datatype is supported");
    if (command.items.size() < 2 || !command.items[1].is_name()) refuse(command, "expected a name");
    sort_ = command.items[1].word;
    if (is_primitive(sort_)) refuse(command.items[1], "'{}' is a built-in sort", sort_);
    for (const Form& variant : std::span(command.items).subspan(2)) {
      const std::string_view name = head_of(variant);
      if (constructors_.size() == std::numeric_limits<Kind>::max()) {
        refuse(variant, "more than {} constructors", constructors_.size());
      }
      Constructor constructor{{.kind = static_cast<Kind>(constructors_.size() + 1)}};
      for (const Form& sort : std::span(variant.items).subspan(1)) {
        if (sort.word != sort_ && !is_primitive(sort.word)) {
          refuse(sort, "expected {}, i64 or String", sort_);
        }
        constructor.arguments.push_back(sort.word);
      }
      if (!constructors_.emplace(name, std::move(constructor)).second) {
        refuse(variant, "'{}' is declared twice", name);
      }
    }
  }

  void define(const Form& name, const Form& term) {
    const Id value = evaluate(term, sort_, /*may_add=*/true);
    if (!name.is_name() || !globals_.emplace(name.word, value).second) {
      refuse(name, "expected a new name");
    }
    note_unfinished_work();
  }

  /// Until the next run, the rules may have something to add.
  void note_unfinished_work() {
    if (!rules_.empty() && statistics_.stop_reason == StopReason::Saturated) {
      statistics_.stop_reason = StopReason::IterationLimit;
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
    note_unfinished_work();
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
    } else if (form.is_literal()) {
      node.fixed = literal(form, sort);
    } else if (globals_.contains(form.word)) {
      refuse(form, "a left side cannot use a name that let defined");
    } else if (const auto found = constructors_.find(form.word);
               found != constructors_.end() && found->second.arguments.empty()) {
      refuse(form, "'{0}' would be a variable here; for the constructor, write ({0})", form.word);
    } else if (form.word != "_") {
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
    if (form.is_literal() || globals_.contains(form.word)) {
      return applier.add_fixed(evaluate(form, sort, /*may_add=*/true));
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

  void saturate(const Form& iterations) {
    limits_.iterations = number(iterations);
    if (limits_.iterations < 0) refuse(iterations, "the number of iterations cannot be negative");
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
    if (form.is_literal()) return literal(form, sort);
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
    if (wanted.empty()) refuse(form, "a datatype must be declared first");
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
