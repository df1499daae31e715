#include <gtest/gtest.h>

#include <algorithm>
#include <string>

#include "rules/dsl/rewrites.h"
#include "rules/graph/saturate.h"
#include "tests/rules/dsl/examples.h"

namespace isoform::rules {
namespace {

std::string error_of(const std::string& text) {
  try {
    parse_rules({"mine.rules", text});
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

std::string repeated(const std::string& text, int times) {
  std::string result;
  while (times-- > 0) result += text;
  return result;
}

TEST(RuleErrors, GiveThePlaceACaretAndAHint) {
  EXPECT_EQ(error_of("rule two strict:\n  transpose(transpose(x, p), r) => transpose(x, p[q])\n"),
            "mine.rules:2:51: error: 'q' is not bound by the left side of 'two'\n"
            "    transpose(transpose(x, p), r) => transpose(x, p[q])\n"
            "                                                    ^\n"
            "note: the left side binds x, p and r");
}

TEST(RuleErrors, NameTheCause) {
  const std::string head = "rule r strict: ";
  const std::pair<std::string, std::string> cases[] = {
      {"add(x, y) => x", "a rule starts with"},
      {"rule r: abs(x) => x", "say 'strict'"},
      {"rule r strict fast: abs(x) => x", "only 'growing'"},
      {head + "abs(x) = x", "LEFT => RIGHT"},
      {head + "abs(x => x", "expected ',' or ')'"},
      {head + "abs(x) =>", "the file ends"},
      {head + "abs(x) => x " + head + "abs(x) => x", "already a rule 'r'"},
      {head + "stablehlo.abs(x) => x", "without their dialect"},
      {head + "abs(x) => x when is_float(x) && true", "write 'and'"},
      {head + "abs(x) => x when rank(x) = 1", "compare with '=='"},
      {head + "reverse(x, a) => x when 0 not in a", "'not' goes first"},
      {head + "abs(x) => x if is_float(x)", "starts with 'when'"},
      {head + "abs(x) => x // idle", "a comment starts with '#'"},
      {head + "abs(x) => x;", "nothing ends a clause"},
      {head + "abs(x) => splat(.5)", "starts with a digit"},
      {head + "abs(x) \xE2\x87\x92 x", "only ASCII"},
      {head + "transpos(x, p) => x", "did you mean transpose(x, perm)?"},
      {head + "exp(x) => x", "did you mean exponential(x)?"},
      {head + "pad(x, v, lo, hi) => x", "write pad(x, value, low, high, interior)"},
      {head + "add(x, 0) => x", "splat(c) is a tensor"},
      {head + "x + y => x", "add(x, y)"},
      {head + "abs(x) => max(x, x)", "maximum(x, y)"},
      {head + "x => abs(x)", "must start with an op"},
      {head + "abs(abs(x)) <=> x", "use '=>'"},
      {head + "add(x, y) <=> abs(x)", "'y' is not bound by the left side of 'r.reversed'"},
      {head + "abs(x), sine(x) => x", "2 roots"},
      {head + "abs(x), sine(y) => x, y", "must share a tensor"},
      {head + "pad(x, v, lo, hi, 0) => x when lo < 0", "all(...) or any(...)"},
      {head + "slice(x, s, s + n, 1) => x", "'n' is not bound yet"},
      {head + "reverse(x, 0) => x", "write a list as"},
      {head + "abs(x) => x when lower(left) > 0", "takes a variable"},
      {head + "abs(x) => x when x > 0", "lower(x) and upper(x)"},
      {head + "f(xs...) => xs", "put '...' after"},
      {head + "f(x) => f(x...)", "nothing repeats"},
      {head + "add(xs..., y) => y", "'...' cannot stand here"},
      {head + "abs(x) => y let y = abs(y)", "in terms of itself"},
      {head + "abs(x) => y let y = x let y = x", "defined twice"},
      {head + "abs(x) => x let x = sine(z) let unused = typo(x)", "'unused' is not used"},
      {head + "abs(x) => splat(99999999999999999999)", "does not fit"},
      {head + "abs(x) => " + repeated("abs(", 100'000) + "x", "nest at most"},
      {head + "abs(x) => x when 0" + repeated(" + 1", 100'000) + " > 0", "nest at most"},
      {"define a(n) = n + n define b(n) = a(n) + a(n) + a(n) + a(n) + a(n) + a(n) + a(n) + a(n) "
       "define c(n) = b(b(b(b(n)))) + b(b(b(b(n)))) " +
           head + "abs(x) => x when " + repeated("c(1) > 0 when ", 100) + "true",
       "at most 10000 expressions"},
  };
  for (const auto& [text, cause] : cases) {
    const std::string error = error_of(text);
    EXPECT_NE(error.find(cause), std::string::npos) << text.substr(0, 100) << "\n" << error;
    EXPECT_TRUE(error.starts_with("mine.rules:1:")) << error;
  }
}

TEST(RuleFiles, MaySpaceAndEndTheirLinesAsTheyLike) {
  const std::vector<Rule> rules =
      parse_rules({"mine.rules",
                   "\xEF\xBB\xBF# A heading.\r\n\r\n# Signs \xE2\x88\x92 cancel\r\n#\tin "
                   "pairs.\r\nrule\tpair  strict :negate (\r\n"
                   "  negate(x)  # inner\r\n)=>x # done\r\n# Both.\r\nrule both relaxed growing: "
                   "abs(sine(x)) <=> sine(abs(x))"});
  ASSERT_EQ(rules.size(), 3);
  EXPECT_EQ(rules[0].comment, "Signs \xE2\x88\x92 cancel in pairs.");
  EXPECT_EQ(rules[1].comment, "Both.");
  EXPECT_EQ(rules[1].text, "rule both relaxed growing: abs(sine(x)) <=> sine(abs(x))");
  EXPECT_EQ(rules[2].name, "both.reversed");
  EXPECT_EQ(rules[2].identity(), "both");
  EXPECT_TRUE(rules[2].is_growing && rules[2].numerics == Numerics::Relaxed);
  EXPECT_EQ(parse_rules({"cr.rules", "# Idle.\rrule r strict:\r  abs(x) => x\r"}).size(), 1);
  EXPECT_TRUE(parse_rules({"empty.rules", "# Nothing yet.\n"}).empty());
}

bool fires(const std::string& rule, const std::string& expression) {
  const std::vector<Rule> rules = parse_rules({"mine.rules", "rule r strict: " + rule});
  const ir::Type type{ElementType::F32, {2, 3, 4}};
  const Saturation saturation = saturate(program_of(expression, {type, type}),
                                         make_rewrites(rules, {}, {}), {.iterations = 1});
  return std::ranges::any_of(saturation.statistics().rules, [](const auto& r) {
    return r.name.starts_with('r') && r.applied > 0;
  });
}

TEST(RuleConditions, ComputeAsTheGuideSays) {
  for (const std::string condition : {
           "1 + 2 * 3 == 7 and -7 / 2 == -4 and -7 % 2 == 1",
           "not 1 > 2 or false",
           "all(shape(x)[[2, 0]] == [4, 2]) and shape(x)[1] == 3",
           "all(shape(x)[shape(x) != 3] ++ [5] == [2, 4, 5])",
           "all(find([4, 9], shape(x)) == [2, -1]) and 3 in shape(x)",
           "all(put(range(3), [0], [7]) == [7, 1, 2]) and all(others([1], 3) == [0, 2])",
           "all(inverse([1, 2, 0]) == [2, 0, 1]) and all(sort([2, 0, 1]) == range(rank(x)))",
           "all(where(shape(x) > 2, 1, 0) == [0, 1, 1])",
           "sum(shape(x)) + product(shape(x)) == 33",
           "element(x) == f32 and bits(x) == 32 and lanes(x) == 8 and accumulator(bf16) == f32",
           "upper(x) == inf and may_be_nan(x) and not is_weight(x) and not is_normal(lower(x))",
           "is_normal(convert(6.104e-5, f16)) and not is_normal(convert(6.1e-5, f16))",
           "is_normal(convert(1.18e-38, bf16)) and not is_normal(convert(1.16e-38, bf16))",
           "is_normal(convert(1.176e-38, f32)) and not is_normal(convert(1.175e-38, f32))",
           "is_normal(convert(2.226e-308, f64)) and not is_normal(convert(2.225e-308, f64))",
           "identity(add, x) == 0 and not same(identity(add, x), 0) and same(convert(2.5, i8), 2)",
       }) {
    EXPECT_TRUE(fires("tanh(x) => sine(x) when " + condition, "tanh(x)")) << condition;
    EXPECT_FALSE(fires("tanh(x) => sine(x) when not (" + condition + ")", "tanh(x)")) << condition;
  }
}

TEST(RuleConditions, DoNotHoldWhereTheyHaveNoValue) {
  EXPECT_FALSE(fires("tanh(x) => sine(x) when shape(x)[3] > 0 or true", "tanh(x)"));
  EXPECT_FALSE(fires("tanh(x) => sine(x) when not all(shape(x) == [2, 3])", "tanh(x)"));
}

TEST(RulePatterns, MatchCommutativeOpsInBothOrders) {
  EXPECT_TRUE(fires("add(tanh(x), y) => y", "add(x, tanh(y))"));
  EXPECT_TRUE(fires("add(tanh(x), y) => y", "add(tanh(x), y)"));
  EXPECT_FALSE(fires("subtract(tanh(x), y) => y", "subtract(x, tanh(y))"));
}

TEST(RulePatterns, BindEachVariableOnce) {
  EXPECT_TRUE(fires("f(f(x)) => x", "tanh(tanh(x))"));
  EXPECT_FALSE(fires("f(f(x)) => x", "tanh(sine(x))"));
  EXPECT_FALSE(fires("subtract(x, x) => x", "subtract(x, y)"));
  EXPECT_FALSE(fires("clamp(splat(c), x, splat(c)) => x", "clamp(splat(-0.0), x, splat(0))"));
}

TEST(RulePatterns, RunBothWaysWhenAsked) {
  EXPECT_TRUE(fires("tanh(x) <=> sine(x)", "sine(x)"));
  EXPECT_FALSE(fires("tanh(x) => sine(x)", "sine(x)"));
}

}  // namespace
}  // namespace isoform::rules
