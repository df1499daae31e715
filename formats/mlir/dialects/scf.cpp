// Structured control flow, and assertions.

#include <algorithm>

#include "formats/mlir/dialects/attributes.h"
#include "formats/mlir/dialects/dialects.h"
#include "formats/mlir/syntax/literal.h"
#include "ir/limits.h"

namespace isoform::formats::mlir {
namespace {

using ir::Affine;

/// A carried value keeps its type, so inside a scalar region it has lanes from the start.
Values carried(const Site& s, const Bindings& bindings) {
  Values values = s.in.flatten(bindings);
  for (Value& v : values) v = s.in.spread(v);
  return values;
}

/// The new state of a loop, given the number of earlier steps and the old state.
using Iteration = std::function<Bindings(const Affine& step, const Bindings& state)>;

Bindings rolled(Site& s, const Affine& count, const Bindings& initial, const Iteration& iterate) {
  Importer& in = s.in;
  const Value limit = in.value(Binding::of_index(count));
  if (s.b.rank(limit) > 0) fail("the bounds of this loop must be the same for every element");
  const ir::Interval range{0, std::max<int64_t>(in.range_of(count).high, 1) - 1};
  return in.bind(in.add_counted_loop(limit, carried(s, initial), [&](const Values& state) {
    return carried(s, iterate(in.index_variable(state[0], range),
                              in.bind(Values(state.begin() + 1, state.end()))));
  }));
}

/// Keeps the loop if it can, and unrolls it once a size is seen to vary.
Bindings run_loop(Site& s, const Affine& count, Bindings state, const Iteration& iterate) {
  if (!count.is_constant()) return rolled(s, count, state, iterate);
  if (count.constant() > 1 && !s.in.unrolled_loops().contains(&s.op)) {
    try {
      return rolled(s, count, state, iterate);
    } catch (const UnknownSize&) {
      s.in.unrolled_loops().insert(&s.op);
    }
  }
  s.in.unrolling(count.constant(), s.region(0), [&] {
    for (int64_t k = 0; k < count.constant(); ++k) state = iterate(k, state);
  });
  return state;
}

Affine trip_count(const Site& s, const Affine& first, const Affine& limit, const Affine& stride) {
  if (stride.is_constant() && stride.constant() < 1) fail("the step must be positive");
  return s.in.simplified(max(ceildiv(limit - first, stride), 0));
}

Results read_for(Site& s) {
  Importer& in = s.in;
  const Bindings operands = s.bindings();
  const Region& body = s.region(0);
  if (operands.size() < 3 || body.arguments.empty()) fail("scf.for needs two bounds and a step");
  if (s.find({"unsignedCmp"})) fail("scf.for with unsigned bounds is not supported");
  const Affine first = in.index_of(operands[0]), stride = in.index_of(operands[2]);
  const Iteration iterate = [&](const Affine& step, const Bindings& state) {
    Binding variable = Binding::of_index(first + stride * step);
    if (const TypeSyntax& type = body.arguments[0].type; !type.text.empty() && !type.is_index) {
      variable = in.bind(in.builder().convert(in.value(variable), in.static_type(type).element));
    }
    Bindings next = in.run(body, ir::join({variable}, state));
    if (next.size() != state.size()) fail("the loop must yield {} values", state.size());
    return next;
  };
  return run_loop(s, trip_count(s, first, in.index_of(operands[1]), stride),
                  {operands.begin() + 3, operands.end()}, iterate);
}

/// The shared outputs of an scf.forall, after the inserts that end its region.
Bindings publish(Importer& in, const Region& body, Bindings outputs) {
  const auto names = std::span(body.arguments).last(outputs.size());
  for (const Region& inserts : body.ops.back().regions) {
    for (const Op& insert : inserts.ops) {
      const std::string_view target = insert.operands.size() > 1 ? insert.operands[1].text : "";
      const auto name = std::ranges::find(
          names, target, [](const BlockArgument& argument) { return argument.name.text; });
      if (insert.name != "tensor.parallel_insert_slice" || name == names.end()) {
        in.source().fail(insert.at, "expected tensor.parallel_insert_slice into a shared output");
      }
      Binding& output = outputs[name - names.begin()];
      output = in.bind(in.source().locate(insert.at, [&] {
        const Site site{in, insert, in.builder()};
        const Value updated = with_slice_inserted(site, in.value(output));
        refuse_unread_attributes(site);
        return updated;
      }));
    }
  }
  return outputs;
}

/// The points are independent, so one loop may visit them in row-major order.
Results read_forall(Site& s) {
  const Region& body = s.region(0);
  if (body.ops.empty() || body.ops.back().name != "scf.forall.in_parallel") {
    fail("the region must end with scf.forall.in_parallel");
  }
  const ir::Affines limits = s.mixed_list(s.attr({"staticUpperBound"}), 1);
  const auto list_or = [&](std::string_view key, size_t segment, int64_t otherwise) {
    const Attr* list = s.find({key});
    return list ? s.mixed_list(*list, segment) : ir::Affines(limits.size(), otherwise);
  };
  const ir::Affines firsts = list_or("staticLowerBound", 0, 0),
                    strides = list_or("staticStep", 2, 1);
  if (firsts.size() != limits.size() || strides.size() != limits.size() ||
      std::ssize(limits) > ir::kMaxRank) {
    fail("scf.forall needs two bounds and a step for each of at most {} variables", ir::kMaxRank);
  }
  ir::Affines counts;
  for (size_t k = 0; k < limits.size(); ++k) {
    counts.push_back(trip_count(s, firsts[k], limits[k], strides[k]));
  }

  const Iteration iterate = [&](const Affine& step, const Bindings& outputs) {
    const ir::Affines point = ir::delinearize(step, counts);
    Bindings variables;
    for (size_t k = 0; k < point.size(); ++k) {
      variables.push_back(Binding::of_index(firsts[k] + strides[k] * point[k]));
    }
    return s.in.run_part(body, ir::join(variables, outputs), {},
                         [&] { return publish(s.in, body, outputs); });
  };
  return run_loop(s, ir::product(counts), s.op.is_generic ? s.operand_group("", 3) : s.bindings(),
                  iterate);
}

/// An scf.if without results needs no second branch.
Bindings run_branch(Site& s, size_t region) {
  const bool is_left_out = region == s.op.regions.size() && s.op.types.results.empty();
  return is_left_out ? Bindings{} : s.in.run(s.region(region), {});
}

Importer::Emitter branch(Site& s, size_t region) {
  return [&s, region](const Values&) { return carried(s, run_branch(s, region)); };
}

Results read_if(Site& s) {
  const Term condition = s.only_operand();
  if (condition.element() != ElementType::I1) fail("the condition must be an i1");
  if (const auto known = condition.shape().empty() ? s.in.known(s.bindings()[0]) : std::nullopt) {
    return run_branch(s, known->at(0).bits ? 0 : 1);
  }
  if (!s.in.lanes()) {
    return s.in.add_case((~condition).to(ElementType::I32).value(), {branch(s, 0), branch(s, 1)});
  }

  // No op traps, so each lane may take both branches.
  Values results = s.in.in_lanes_where(condition.value(), [&] { return branch(s, 0)({}); });
  const Values others = s.in.in_lanes_where((~condition).value(), [&] { return branch(s, 1)({}); });
  if (results.size() != others.size()) fail("both branches must yield the same number of values");
  for (size_t k = 0; k < results.size(); ++k) {
    results[k] = s.b.apply(ScalarOp::Select, {condition.value(), results[k], others[k]});
  }
  return results;
}

Results read_index_switch(Site& s) {
  const Term operand = s.only_operand();
  Ints cases = s.optional_ints(s.find({"cases"}));
  for (const Attr& attr : s.op.positional) {
    if (attr.kind == Attr::Kind::Number) cases.push_back(s.number(attr));
  }
  if (cases.size() + 1 != s.op.regions.size()) {
    fail("the switch needs a region for each case, and a default");
  }
  // The generic form lists the default first.
  std::vector<Importer::Emitter> branches;
  for (size_t k = 0; k <= cases.size(); ++k) {
    branches.push_back(branch(s, (k + s.op.is_generic) % s.op.regions.size()));
  }

  const ir::Node& node = s.b[operand.value()];
  if (cases == ir::range(0, std::ssize(cases)) && node.is(ir::kConvert) &&
      s.b.element(node.operands[0]) == ElementType::I32) {
    return s.in.add_case(node.operands[0], branches);
  }
  Term index = operand.to(ElementType::I32).like_integer(-1);
  for (int64_t k = 0; k < std::ssize(cases); ++k) {
    index = select(operand == operand.like_integer(cases[k]), index.like_integer(k), index);
  }
  return s.in.add_case(index.value(), branches);
}

bool forwards_its_arguments(const Region& before) {
  if (before.ops.empty() || before.ops.back().operands.empty()) return false;
  return std::ranges::equal(std::span(before.ops.back().operands).subspan(1), before.arguments, {},
                            &Token::text,
                            [](const BlockArgument& argument) { return argument.name.text; });
}

/// The first region yields a condition and what the second takes, or else what the loop returns.
Results read_scf_while(Site& s) {
  Importer& in = s.in;
  if (in.lanes()) fail("scf.while is not supported inside a scalar region");
  const auto run = [&](size_t region, const Values& arguments) {
    return in.flatten(in.run(s.region(region), in.bind(arguments)));
  };
  if (forwards_its_arguments(s.region(0))) {
    return in.add_while(
        s.operands(), [&](const Values& state) { return Values{run(0, state)[0]}; },
        [&](const Values& state) { return run(1, state); });
  }
  const Values first = run(0, s.operands());
  if (first.empty()) fail("the first region must end with scf.condition");
  const Values last = in.add_while(
      first, [](const Values& state) { return Values{state[0]}; },
      [&](const Values& state) { return run(0, run(1, {state.begin() + 1, state.end()})); });
  return Values(last.begin() + 1, last.end());
}

Results read_assert(Site& s) {
  s.require_operands(1);
  s.in.require(s.bindings()[0], unquote(s.positional(0, {"msg"}).text));
  return Bindings{};
}

Results read_execute_region(Site& s) { return s.in.run(s.region(0), {}); }

}  // namespace

void add_scf_readers(OpReaders& readers) {
  readers.insert(readers.end(), {
                                    {"cf.assert", read_assert},
                                    {"scf.execute_region", read_execute_region},
                                    {"scf.for", read_for},
                                    {"scf.forall", read_forall},
                                    {"scf.if", read_if},
                                    {"scf.index_switch", read_index_switch},
                                    {"scf.while", read_scf_while},
                                });
}

}  // namespace isoform::formats::mlir
