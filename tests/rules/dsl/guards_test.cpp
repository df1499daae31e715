// The guards and premises that keep the relaxed rules accurate. Each has a place here where it
// decides what happens, and a test takes each away in turn to make sure of that.

#include <gmock/gmock.h>

#include "rules/dsl/primitives.h"
#include "rules/dsl/rewrites.h"
#include "rules/graph/saturate.h"
#include "tests/rules/dsl/examples.h"

namespace isoform::rules {
namespace {

enum class Fires : uint8_t { Never, Freely, WithCheck };
using enum Fires;

/// What a rule does on `expression`, with each filling in place of its `@`. The variables are f32.
struct Trial {
  std::string rule;
  std::string expression;
  std::vector<ir::Ints> shapes;
  std::vector<std::pair<std::string, Fires>> fillings;
};

std::string mm(const std::string& a, const std::string& b) {
  return "dot(" + a + ", " + b + ", [0, -1], [-1, 1], f32)";
}
std::string conv(const std::string& x, const std::string& w, const std::string& edge = "0") {
  return "convolution(" + x + ", " + w + ", 1, " + edge + ", " + edge + ", 1, 1, 1, f32)";
}
std::string op(const std::string& name, const std::string& a, const std::string& b) {
  return name + "(" + a + ", " + b + ")";
}
std::string sum(const std::string& x, const std::string& axes) {
  return "reduce(" + x + ", splat(0), " + axes + ", add)";
}

const ir::Ints kSquare{6, 6}, kImage{1, 6, 6, 4}, kFilter{3, 3, 4, 4}, kPoint{1, 1, 4, 4};

/// A rule that moves the scale `#` into the weights `@`.
void add_scaling(std::vector<Trial>& places, const std::string& rule, const std::string& expression,
                 const std::vector<ir::Ints>& shapes) {
  const auto with_scale = [&](const std::string& scale) {
    return std::string(expression).replace(expression.find('#'), 1, "splat(" + scale + ")");
  };
  const std::string readings = "add(rounded, splat(101325))";
  places.push_back(
      {rule, with_scale("3"), shapes, {{"rounded", Freely}, {"w", Never}, {readings, Never}}});
  places.push_back({rule, with_scale("4"), shapes, {{"w", Freely}}});
  places.push_back({rule, with_scale("1e25"), shapes, {{"rounded", Never}}});
}

/// A rule that adds two factors, `@` and `#`, ahead of their product.
void add_factoring(std::vector<Trial>& places, const std::string& rule,
                   const std::string& expression, const std::vector<ir::Ints>& shapes) {
  const auto with_second = [&](const std::string& name) {
    return std::string(expression).replace(expression.find('#'), 1, name);
  };
  places.push_back(
      {rule, with_second("rounded2"), shapes, {{"rounded", Freely}, {"w", WithCheck}}});
  places.push_back({rule, with_second("w2"), shapes, {{"rounded", WithCheck}}});
}

void add_biases(std::vector<Trial>& places, const std::string& rule, const std::string& layer,
                const std::vector<ir::Ints>& shapes) {
  const auto biased = [&](const std::string& first, const std::string& second) {
    return op("add", op("add", layer, "splat(" + first + ")"), "splat(" + second + ")");
  };
  places.push_back({rule, biased("1", "2"), shapes, {{"rounded", Freely}, {"w", Never}}});
  for (const auto& [first, second] :
       {std::pair("49152", "-49152"), {"-101325", "0.1"}, {"1", "99"}}) {
    places.push_back({rule, biased(first, second), shapes, {{"rounded", Never}}});
  }
}

/// An argument that range analysis knows to be finite.
std::string finite(const std::string& x) { return "convert(convert(" + x + ", i8), f32)"; }

/// A rule that skips products with `@`, and is otherwise as `settled` says.
Trial skipping(const std::string& rule, const std::string& expression,
               const std::vector<ir::Ints>& shapes, Fires settled = Freely) {
  return {rule,
          expression,
          shapes,
          {{finite("z"), settled}, {"z", WithCheck}, {"multiply(w, splat(inf))", Never}}};
}

void add_masks(std::vector<Trial>& places) {
  const auto one_hot = [](const std::string& shape, const std::string& along,
                          const std::string& axis) {
    return "select(compare(broadcast_in_dim(convert(ids, i32), " + shape + ", " + along +
           "), iota(" + axis + ", " + shape + ", i32), EQ), broadcast_in_dim(v, " + shape +
           ", []), splat(0))";
  };
  const std::string rows = one_hot("[6, 6]", "[0]", "1");
  const std::vector<ir::Ints> after_rows{{6}, {}, kSquare};
  places.push_back(skipping("product_with_one_hot", op("multiply", rows, "@"), after_rows));
  places.push_back(skipping("dot_of_one_hot", mm(rows, "@"), after_rows));
  places.push_back(
      skipping("dot_as_segment_sum", mm(one_hot("[6, 6]", "[1]", "0"), "@"), after_rows));
  places.push_back(
      skipping("dot_of_one_hots",
               "dot(" + one_hot("[6, 6, 6]", "[0, 1]", "2") + ", @, [0, 1, -1], [-1, 2], f32)",
               {kSquare, {}, kSquare}));

  const std::string gap = "subtract(iota(1, [6, 6], i32), iota(0, [6, 6], i32))";
  const auto band = [&](const std::string& value) {
    return "select(compare(clamp(splat(-1), " + gap + ", splat(1)), " + gap +
           ", EQ), broadcast_in_dim(" + value + ", [6, 6], []), splat(0))";
  };
  const std::vector<ir::Ints> after_band{{}, kSquare};
  const auto number = [](const std::string& value) { return "splat(convert(" + value + ", f32))"; };
  places.push_back(skipping("dot_of_band", mm(band(number("2")), "@"), after_band));
  places.push_back({"dot_of_band",
                    mm(band(number("@")), finite("x")),
                    after_band,
                    {{"3", WithCheck}, {"inf", Never}}});

  const std::string mask = "compare(wa, wb, LT)";
  places.push_back(
      skipping("masked_sum_as_dot",
               sum("select(" + mask + ", broadcast_in_dim(@, [6, 6], [1]), splat(0))", "[1]"),
               {kSquare, kSquare, {6}}));
  const auto masked_product = [&](const std::string& a, const std::string& b,
                                  const std::string& c) {
    return skipping("dot_of_masked_dot", mm("select(" + mask + ", " + mm(a, b) + ", splat(0))", c),
                    std::vector(5, kSquare), WithCheck);
  };
  places.push_back(masked_product("@", finite("b"), finite("c")));
  places.push_back(masked_product(finite("a"), "@", finite("c")));
  places.push_back(masked_product(finite("a"), finite("b"), "@"));

  const std::string segments = "segment_sum(u, convert(ids, i64), [6, 6], f32)";
  places.push_back(skipping("dot_along_segments", "dot(" + segments + ", @, [-1, 0], [-1, 1], f32)",
                            {kSquare, {6}, kSquare}, WithCheck));
  places.push_back(
      skipping("dot_of_segment_sum", mm(segments, "@"), {kSquare, {6}, kSquare}, WithCheck));
}

void add_structure(std::vector<Trial>& places) {
  const std::vector<ir::Ints> squares(4, kSquare), after_pad{{4, 4}, kSquare};
  const std::string padded = "pad(x, splat(0), 1, 1, 0)", product = mm("u", "v");
  places.push_back(skipping("product_with_pad", op("multiply", padded, "@"), after_pad));
  places.push_back(skipping("dot_of_pad", mm(padded, "@"), after_pad));
  places.push_back({"dot_of_summed_copies",
                    mm("broadcast_in_dim(a, [6, 6], [0])", "@"),
                    {{6}, kSquare},
                    {{"b", WithCheck}}});

  const auto diagonal = [](const std::string& indices) {
    return "convert(compare(broadcast_in_dim(" + indices +
           ", [6, 6], [0]), iota(1, [6, 6], i32), EQ), f32)";
  };
  const std::string main = diagonal("iota(0, [6], i32)");
  for (const auto& [rule, combiner] : {std::pair("dot_distributes_over_structure", "add"),
                                       {"dot_distributes_over_difference", "subtract"}}) {
    const auto band = [&](const std::string& offset) {
      return op(combiner, main, diagonal("add(iota(0, [6], i32), splat(" + offset + "))"));
    };
    places.push_back(skipping(rule, mm("@", op(combiner, "b", product)), squares, WithCheck));
    places.push_back({rule, mm("@", band("1")), squares, {{"a", WithCheck}}});
    places.push_back(
        {rule, mm(finite("a"), band("@")), squares, {{"1", Freely}, {"0", WithCheck}}});
    places.push_back({rule,
                      mm("a", op(combiner, product, "broadcast_in_dim(@, [6, 6], [0])")),
                      {kSquare, kSquare, kSquare, {6}},
                      {{"mean", Never}}});
  }
  for (const auto& [rule, name, along] : {std::tuple("scale_out_of_structure", "multiply", "[0]"),
                                          {"scale_across_structure", "multiply", "[1]"},
                                          {"divisor_out_of_structure", "divide", "[0]"}}) {
    const std::string scale = std::string("broadcast_in_dim(c, [6, 6], ") + along + ")";
    places.push_back({rule,
                      mm(op(name, "@", scale), "b"),
                      {kSquare, kSquare, {6}, kSquare},
                      {{product, WithCheck}, {"add(u, v)", Never}}});
  }
  places.push_back(
      skipping("separable_convolution",
               conv("x", "broadcast_in_dim(dot(@, q, [0], [1], f32), [3, 3, 4, 4], [0, 1])"),
               {kImage, {3}, {3}}, WithCheck));
}

std::vector<Trial> make_places() {
  const std::vector<ir::Ints> squares(4, kSquare), layer{kImage, kFilter, kFilter};
  const std::string by_rows = "broadcast_in_dim(@, [6, 6], [0])";
  const std::string shifted =
      "exponential(subtract(x, broadcast_in_dim(reduce(x, splat(-inf), @, maximum), [6, 6], [0])))";
  const std::string softmax =
      op("divide", "exponential(x)", "broadcast_in_dim(" + sum(shifted, "[1]") + ", [6, 6], [0])");
  std::vector<Trial> places{
      {"over_constant", "divide(x, splat(@))", squares, {{"4", Freely}, {"41", Never}}},
      {"two_scales",
       "multiply(multiply(x, splat(@)), splat(3))",
       squares,
       {{"4", Freely}, {"0.1", Never}}},
      {"dot_associates",
       mm(mm("a", "b"), "@"),
       squares,
       {{"c", WithCheck}, {"b", Never}, {mm("a", "b"), Never}}},
      {"dot_distributes", mm("a", op("add", "b", mm("u", "@"))), squares, {{"v", WithCheck}}},
      {"dot_of_biased_dot",
       mm(op("add", mm("x", "w"), "splat(@)"), "w2"),
       squares,
       {{"1", WithCheck}}},
      {"sum_of_dot", sum(mm("a", "b"), "@"), squares, {{"[1]", WithCheck}}},
      {"sum_over_batch",
       sum("dot(a, b, @, @, f32)", "[0]"),
       squares,
       {{"[0, -1]", WithCheck}, {"[0, 1]", Freely}}},
      {"scale_out_of_dot",
       mm(op("multiply", "a", by_rows), "rounded"),
       {kSquare, {6}, kSquare},
       {{"clamp(splat(1), c, splat(9))", Freely},
        {"clamp(splat(-1), c, splat(9))", Never},
        {"c", Never}}},
      {"divisor_out_of_dot", mm(softmax, "b"), squares, {{"[1]", Freely}, {"[0]", Never}}},
      {"sum_of_biased",
       sum(op("add", "@", "splat(-101325)"), "[1]"),
       squares,
       {{mm("x", "k"), WithCheck}, {"x", Never}}},
      {"sum_of_biased_convolution",
       sum(op("add", "@", "splat(1)"), "[1]"),
       layer,
       {{conv("x", "k"), WithCheck}, {"x", Never}}},
      {"common_kernel",
       op("add", conv("x", "k"), conv("@", "k")),
       {kImage, kFilter, kImage},
       {{"y", WithCheck}}},
      {"dot_of_convolution",
       "dot(" + conv("x", "k") + ", @, [0, 1, 2, -1], [-1, 3], f32)",
       {kImage, kFilter, {4, 4}},
       {{"m", WithCheck}}},
      {"two_convolutions",
       conv(conv("x", "k"), "@"),
       {kImage, kFilter, kPoint},
       {{"u", WithCheck}}},
      {"winograd",
       conv("x", "@"),
       layer,
       {{"rounded", WithCheck},
        {"k", Never},
        {"add(w, splat(1))", Never},
        {"multiply(rounded, splat(1e20))", Never},
        {"maximum(subtract(rounded, splat(2)), splat(0))", Never}}},
      {"winograd",
       conv("x", "pad(subtract(rounded, splat(2)), splat(@), 0, [1, 0, 0, 0], 0)"),
       {kImage, {2, 3, 4, 4}},
       {{"0.3", WithCheck}, {"0", Never}}},
      {"winograd", conv("@", "rounded"), layer, {{"tanh(x)", Freely}}},
  };
  add_scaling(places, "scale_into_dot", op("multiply", mm("x", "@"), "#"), squares);
  add_scaling(places, "scale_across_dot", mm("multiply(x, #)", "@"), squares);
  add_scaling(places, "scale_out_of_dot", mm("multiply(x, #)", "@"), squares);
  add_scaling(places, "divisor_out_of_dot", mm("divide(x, #)", "@"), squares);
  add_scaling(places, "scale_of_biased_dot",
              op("multiply", op("add", mm("x", "@"), "splat(1)"), "#"), squares);
  add_scaling(places, "scale_into_convolution", op("multiply", conv("x", "@"), "#"), layer);
  add_scaling(places, "scale_across_convolution", conv("multiply(x, #)", "@"), layer);
  add_scaling(places, "scale_of_biased_convolution",
              op("multiply", op("add", conv("x", "@"), "splat(1)"), "#"), layer);
  add_factoring(places, "common_factor", op("add", mm("x", "@"), mm("x", "#")), squares);
  add_factoring(places, "common_factor_of_difference", op("subtract", mm("x", "@"), mm("x", "#")),
                squares);
  add_factoring(places, "common_input", op("add", conv("x", "@"), conv("x", "#")), layer);
  add_factoring(places, "nested_kernels", op("add", conv("x", "@", "1"), conv("x", "#")),
                {kImage, kFilter, kPoint});
  const std::string doubled =
      "reshape(broadcast_in_dim(x, [1, 6, 2, 6, 4], [0, 1, 3, 4]), [1, 12, 6, 4])";
  places.push_back({"convolution_of_doubled",
                    conv(doubled, "@"),
                    layer,
                    {{"rounded", Freely}, {"w", WithCheck}}});
  places.push_back(skipping("convolution_in_phases", "convolution(x, @, 1, 1, 1, 2, 1, 1, f32)",
                            {kImage, {2, 2, 4, 4}}));
  add_masks(places);
  add_structure(places);
  add_biases(places, "two_biases_of_dot", mm("x", "@"), squares);
  add_biases(places, "two_biases_of_convolution", conv("x", "@"), layer);
  return places;
}

Fires how_it_fires(const Rule& rule, const Trial& place, const std::string& filling) {
  std::string expression = place.expression;
  while (expression.find('@') != std::string::npos)
    expression.replace(expression.find('@'), 1, filling);
  std::vector<ir::Type> types;
  for (const ir::Ints& shape : place.shapes) types.push_back({ElementType::F32, shape});
  const Saturation saturation =
      saturate(program_of(expression, types), make_rewrites(rule, {}), {.iterations = 1},
               {.rules = {std::string(kFoldRule), std::string(kIndexMapRule)}});
  if (saturation.has_premises()) return WithCheck;
  const auto has_applied = [](const egraph::RuleStatistics& of) { return of.applied > 0; };
  return std::ranges::any_of(saturation.statistics().rules, has_applied) ? Freely : Never;
}

/// The places where the rule does something else than it should.
std::vector<std::string> surprises(const Rule& rule) {
  static const std::vector<Trial> places = make_places();
  std::vector<std::string> found;
  for (const Trial& place : places) {
    if (place.rule != rule.name) continue;
    for (const auto& [filling, expected] : place.fillings) {
      if (how_it_fires(rule, place, filling) != expected)
        found.push_back(place.expression + " at " + filling);
    }
  }
  return found;
}

/// The rule, each time without one of its facts about rounding or one of its premises.
std::vector<Rule> weakened(const Rule& rule) {
  std::vector<Rule> rules;
  for (size_t k = 0; k < rule.nodes.size(); ++k) {
    const Primitive* primitive = rule.nodes[k].primitive;
    if (primitive == nullptr || primitive->form != Primitive::Form::AsksTerms) continue;
    rules.emplace_back(rule).nodes[k] = {
        .kind = RuleNode::Kind::Literal, .sort = Sort::Truth, .integer = 1};
  }
  for (size_t k = 0; k < rule.range_premises.size(); ++k) {
    std::vector<RangePremise>& premises = rules.emplace_back(rule).range_premises;
    premises.erase(premises.begin() + k);
  }
  if (rule.is_stable_anyway) rules.emplace_back(rule).is_stable_anyway.reset();
  return rules;
}

TEST(Guards, RulesFireOnlyWhereTheyStayAccurate) {
  for (const Rule& rule : library()) EXPECT_THAT(surprises(rule), testing::IsEmpty()) << rule.name;
}

TEST(Guards, TakingAnyOneAwayIsNoticed) {
  size_t count = 0;
  for (const Rule& rule : library()) {
    for (const Rule& weaker : weakened(rule)) {
      EXPECT_THAT(surprises(weaker), testing::Not(testing::IsEmpty()))
          << rule.name << ", " << count;
      ++count;
    }
  }
  EXPECT_GE(count, 50);
}

}  // namespace
}  // namespace isoform::rules
