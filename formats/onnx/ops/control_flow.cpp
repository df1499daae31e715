// If, Loop and Scan.

#include <algorithm>
#include <array>

#include "formats/indexing.h"
#include "formats/loop_builder.h"
#include "formats/onnx/call.h"
#include "formats/onnx/stages.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

using Requirements = std::vector<ir::Builder::Requirement>;

/// A loop that cannot be one `while` is written out, if it has at most so many turns.
constexpr int64_t kMaxWrittenTurns = 4096;

bool are_alike(const Items& a, const Items& b) {
  return std::ranges::equal(a, b, [](const Item& x, const Item& y) {
    return !x.is_sequence && !y.is_sequence && x.tensor().type() == y.tensor().type();
  });
}

std::optional<bool> known_truth(const Call& call, Term condition) {
  const auto known = call.sizes.numbers(condition.value());
  if (known && known->type().count() != 1)
    fail("a condition is {}, but must be one value", condition.type().str());
  return known ? std::optional(known->at(0).bits != 0) : std::nullopt;
}

/// A `case`, unless the branches differ in their shapes, or have sizes that depend on the data.
std::optional<Items> as_case(const Call& call) {
  // Both branches are imported in place, where they see the enclosing scopes, and then moved out.
  const Term condition = call.input(0).reshape({});
  const ir::Value first_inside = call.builder.size();
  const Requirements before = call.builder.take_requirements();
  std::array<Items, 2> sides;
  std::array<Requirements, 2> required;
  bool waits = false;
  for (const int k : {0, 1}) {
    try {
      sides[k] = call.importer.run(call.graph(k == 0 ? "else_branch" : "then_branch"), {});
    } catch (const Waiting&) {
      waits = true;
    } catch (const Interrupted&) {
      throw;
    } catch (const Error&) {  // An If often guards a branch that does not fit these shapes.
      if (!call.importer.may_wait_for_speed()) throw;
      waits = true;
    }
    required[k] = call.builder.take_requirements();
  }
  for (const auto& [assertion, holds] : before) call.builder.require(holds, assertion);
  if (waits || !are_alike(sides[0], sides[1])) return std::nullopt;

  ClosedBody body(call.builder, first_inside);
  std::array<Terms, 2> results;
  for (const int k : {0, 1}) {
    for (const Item& result : sides[k]) results[k].push_back(body.bring(result.tensor()));
    for (auto& [assertion, holds] : required[k])
      holds = body.bring(condition.sibling(holds)).value();
  }
  ir::Bodies branches;
  for (const int k : {0, 1}) {
    for (const auto& [assertion, holds] : required[k]) body.builder().require(holds, assertion);
    branches.push_back(ir::make_body(body.builder().finish(values_of(results[k]))));
    body.builder().take_requirements();
  }
  const ir::Values operands = ir::join({condition.to(ElementType::I32).value()}, body.captured());
  Items items;
  for (const ir::Value v : call.builder.add_opaque(ir::kCase, operands, {branches}))
    items.emplace_back(condition.sibling(v), sides[0][items.size()].narrow);
  return items;
}

Items branch(const Call& call) {
  if (const auto known = known_truth(call, call.input(0)))
    return call.importer.follow(call.graph(*known ? "then_branch" : "else_branch"));
  if (const std::optional<Items> both = as_case(call)) return *both;
  throw Waiting{{call.input(0).value()}};
}

/// What Loop and Scan have in common. A turn gives the next state, and then rows to be stacked.
struct Iteration {
  const Call& call;
  Items state;
  /// The body's inputs.
  std::function<Items(Term turn, Items state, const Bring&)> inputs;
  /// The first of the state is then whether to go on.
  bool has_condition = false;

  const Graph& body() const { return call.graph("body"); }
  Term number(const Affine& value) const {
    return {call.builder, call.builder.size(value, ElementType::I64)};
  }

  std::pair<Items, Terms> parted(const Items& outputs) const {
    if (outputs.size() < state.size())
      fail("its body gives {} outputs, too few for the state", outputs.size());
    const auto middle = outputs.begin() + std::ssize(state);
    return {{outputs.begin(), middle}, tensors_of({middle, outputs.end()})};
  }

  /// One `while`, if every turn has the same shapes. It gives the number of turns that it ran, the
  /// last state, and the stacks if their `height` is given.
  std::optional<Items> as_while(Term most_turns, const std::optional<Affine>& height) const {
    if (std::ranges::any_of(state, &Item::is_sequence)) return std::nullopt;
    LoopBuilder loop(call.builder);
    const Term turn = loop.carry(number(0));
    const Bring bring = [&](Term term) { return loop.bring(term); };
    Items carried;
    for (const Item& item : state)
      carried.push_back(item.map([&](Term term) { return loop.carry(term); }));
    Items outputs;
    try {
      outputs = call.importer.run_in(loop, turn, body(), inputs(turn, carried, bring));
    } catch (const Waiting&) {
      return std::nullopt;
    }
    auto [next, rows] = parted(outputs);
    if (has_condition) next[0] = next[0].tensor().reshape(carried[0].tensor().extents());
    if (!are_alike(carried, next)) return std::nullopt;
    loop.hand_on(turn, turn + 1);
    for (size_t k = 0; k < next.size(); ++k) loop.hand_on(carried[k].tensor(), next[k].tensor());
    for (const Term row : height ? rows : Terms()) {
      const Term stack =
          loop.carry(number(0).to(row.element()).broadcast_to(ir::join({*height}, row.extents())));
      if (*height != 0) loop.hand_on(stack, with_row(stack, turn, row));
      carried.emplace_back(stack);
    }
    const Term has_turns = turn < bring(most_turns);
    loop.finish(has_condition ? has_turns & carried[0].tensor().reshape({}) : has_turns);
    Items results{loop.last(turn)};
    for (const Item& item : carried)
      results.push_back(item.map([&](Term term) { return loop.last(term); }));
    return results;
  }

  /// The last state and the stacks.
  Items written_out(int64_t most_turns) const {
    const ir::Value first_inside = call.builder.size();
    Items now = state;
    std::vector<Terms> stacks(body().outputs.size() -
                              std::min(state.size(), body().outputs.size()));
    try {
      for (int64_t turn = 0; turn < most_turns && goes_on(now); ++turn) {
        if (turn == kMaxWrittenTurns)
          fail("its shapes change from turn to turn, and it has more than {} turns",
               kMaxWrittenTurns);
        const auto [next, rows] =
            parted(call.importer.run(body(), inputs(number(turn), now, std::identity())));
        now = next;
        for (size_t k = 0; k < rows.size(); ++k) stacks[k].push_back(rows[k]);
      }
    } catch (const Waiting& waiting) {
      if (*sources_of(call.builder, waiting.needs).rbegin() >= first_inside)
        fail(
            "a size in its body, or whether a loop of changing shapes goes on, depends on what the "
            "body computes, which is not supported");
      throw;
    }
    for (const Terms& rows : stacks)
      now.emplace_back(rows.empty() ? empty_stack(body().outputs[now.size()]) : stack(rows, 0));
    return now;
  }

  bool goes_on(const Items& now) const {
    if (!has_condition) return true;
    if (const auto known = known_truth(call, now[0].tensor())) return *known;
    throw Waiting{{now[0].tensor().value()}};
  }

  Term empty_stack(const ValueInfo& declared) const {
    Affines shape{0};
    for (const DeclaredSize& size : declared.dimensions.value_or(std::vector<DeclaredSize>()))
      shape.emplace_back(size.size.value_or(0));
    return number(0).to(element_type(declared.data_type.value_or(0))).broadcast_to(shape);
  }
};

Items without_first(const Items& items, int count) { return {items.begin() + count, items.end()}; }

/// Exporters give a counted loop a condition that is true, and that the body only hands on.
bool is_always_true(const Call& call, Term first, const Graph& body) {
  if (known_truth(call, first) != true || body.inputs.size() < 2 || body.outputs.empty())
    return false;
  return body.outputs[0].name == body.inputs[1].name ||
         std::ranges::any_of(body.nodes, [&](const GraphNode& node) {
           return node.op() == "Identity" && node.inputs == std::vector{body.inputs[1].name} &&
                  node.outputs == std::vector{body.outputs[0].name};
         });
}

/// The stacks are as high as the loop is long, which a first run tells. The second draws the same
/// noise, though it is in a later stage.
std::optional<Items> counted_and_stacked(const Iteration& it, Term most_turns) {
  Importer& importer = it.call.importer;
  const int64_t first_draw = importer.draws();
  const std::optional<Items> counted = it.as_while(most_turns, std::nullopt);
  if (!counted) return std::nullopt;
  Terms noise;
  if (importer.draws() > first_draw) noise.push_back(importer.noise_from(first_draw));
  const Affine turns = it.call.size_from(counted->front().tensor(), &noise);
  std::optional<Importer::Redrawing> again;
  if (!noise.empty()) again.emplace(importer, noise[0]);
  return it.as_while(it.number(turns), turns);
}

/// The body's condition counts even if the node has none, as in ONNX Runtime.
Items loop(const Call& call) {
  const Term goes_on = call.optional_input(1).value_or(
      Term(call.builder, call.builder.scalar({ElementType::I1, 1})));
  Iteration it{call,
               {goes_on},
               [](Term turn, Items state, const Bring&) { return ir::join(Items{turn}, state); },
               /*has_condition=*/true};
  for (size_t k = 2; k < call.given.size(); ++k) it.state.push_back(call.item(k));
  const bool is_counted = is_always_true(call, goes_on, it.body());
  if (is_counted && !call.has_input(0))
    fail("it has neither a count nor a condition, so it never ends");
  const Term unlimited(call.builder, call.builder.scalar(ir::Scalar::highest(ElementType::I64)));
  const Term most = call.has_input(0) ? call.input(0).reshape({}) : unlimited;
  // The body need not fit what it never runs on, such as an empty input.
  const bool never_runs = !call.sizes.depends_on_arguments(most.value()) &&
                          call.sizes.elements(most.value()) == Affines{0};
  if (never_runs) return without_first(it.written_out(0), 1);
  std::optional<Items> results;
  if (it.body().outputs.size() <= it.state.size())
    results = it.as_while(most, std::nullopt);
  else if (is_counted)
    results = it.as_while(most, ir::settled(max(call.amount(0), 0)));
  else
    results = counted_and_stacked(it, most);
  if (results) return without_first(*results, 2);
  return without_first(
      it.written_out(call.has_input(0) ? call.amount(0).constant() : kMaxWrittenTurns + 1), 1);
}

/// An attribute with an entry for each of so many inputs or outputs.
Ints for_each_of(const Call& call, std::string_view name, size_t count) {
  const Ints values = call.integers(name, Ints(count));
  if (values.size() != count) fail("'{}' must have {} entries", name, count);
  return values;
}

Items scan_over(const Call& call, const Terms& given) {
  const int64_t count = call.integer("num_scan_inputs"), states = std::ssize(given) - count;
  if (count < 1 || states < 0)
    fail("num_scan_inputs is {}, but the node has {} inputs", count, given.size());
  const Ints axes = for_each_of(call, "scan_input_axes", count);
  const Ints directions =
      for_each_of(call, call.opset() < 9 ? "directions" : "scan_input_directions", count);
  const Affine length = given[states].extent(axes[0]);
  const auto inputs = [&](Term turn, Items state, const Bring& bring) {
    for (int64_t k = 0; k < count; ++k) {
      const Term all = bring(given[states + k]);
      const int64_t axis = all.axis(axes[k]);
      if (!ir::agree(all.extent(axis), length)) fail("the scanned inputs differ in length");
      state.emplace_back(
          length == 0
              ? all.pad(axis, 0, 1, all.scalar(0)).at(axis, 0)
              : all.gather(directions[k] != 0 ? turn.number(length - 1) - turn : turn, axis));
    }
    return state;
  };
  const Iteration it{call, {given.begin(), given.begin() + states}, inputs};
  const std::optional<Items> looped = it.as_while(it.number(length), length);
  Items results = looped ? without_first(*looped, 1) : it.written_out(length.constant());
  const size_t stacks = results.size() - states;
  const Ints places = for_each_of(call, "scan_output_axes", stacks),
             is_reversed = for_each_of(call, "scan_output_directions", stacks);
  for (size_t k = 0; k < stacks; ++k) {
    const Term rows = results[states + k].tensor();
    results[states + k] = (is_reversed[k] != 0 ? rows.reverse({0}) : rows).move_axis(0, places[k]);
  }
  return results;
}

Items scan(const Call& call) {
  if (call.opset() >= 9) return scan_over(call, call.inputs());
  // The first Scan has a batch in front of everything.
  if (call.has_input(0)) fail("sequence_lens is not supported");
  std::vector<Terms> outputs(call.node.outputs.size());
  for (int64_t b = 0; b < std::max<int64_t>(call.input(1).size(0), 1); ++b) {
    Terms one;
    for (size_t k = 1; k < call.given.size(); ++k) one.push_back(call.input(k).at(0, b));
    const Terms results = tensors_of(scan_over(call, one));
    outputs.resize(results.size());
    for (size_t k = 0; k < results.size(); ++k) outputs[k].push_back(results[k]);
  }
  Items stacked;
  for (const Terms& parts : outputs) stacked.emplace_back(stack(parts, 0));
  return stacked;
}

}  // namespace

OpTable control_flow_ops() {
  return {
      {"If", {1, "else_branch then_branch"}, branch},
      {"Loop", {kAnyNumber, "body"}, loop},
      {"Scan",
       {kAnyNumber,
        "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
        "scan_output_directions"},
       scan},
  };
}

}  // namespace isoform::formats::onnx
