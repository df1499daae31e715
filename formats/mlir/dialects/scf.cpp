// Structured control flow.

#include <algorithm>

#include "formats/mlir/dialects/dialects.h"

namespace isoform::formats::mlir {
namespace {

using ir::Affine;

/// A carried value keeps its type, so inside a scalar region it has lanes from the start.
Values carried(const Site& s, const Bindings& bindings) {
  Values values = s.in.flatten(bindings);
  for (Value& v : values) v = s.in.spread(v);
  return values;
}

class ForLoop {
 public:
  explicit ForLoop(Site& s) : s_(s), initial_(s.bindings()) {
    if (initial_.size() < 3 || s.region(0).arguments.empty())
      fail("scf.for needs two bounds and a step");
    first_ = s.in.index_of(initial_[0]);
    step_ = s.in.index_of(initial_[2]);
    if (step_.is_constant() && step_.constant() < 1) fail("the step must be positive");
    count_ = s.in.simplified(max(ceildiv(s.in.index_of(initial_[1]) - first_, step_), 0));
    initial_.erase(initial_.begin(), initial_.begin() + 3);
  }

  /// Keeps the loop if it can, and unrolls it once a size is seen to vary.
  Bindings read() {
    auto& unrolled = s_.in.unrolled_loops();
    if (!count_.is_constant()) return rolled();
    if (count_.constant() > 1 && std::ranges::count(unrolled, &s_.op) == 0) {
      try {
        return rolled();
      } catch (const UnknownSize&) {
        unrolled.push_back(&s_.op);
      }
    }
    Bindings state = initial_;
    s_.in.unrolling(count_.constant(), s_.region(0), [&] {
      for (int64_t k = 0; k < count_.constant(); ++k) state = iterate(k, state);
    });
    return state;
  }

 private:
  Bindings rolled() {
    Importer& in = s_.in;
    const Value count = in.value(Binding::of_index(count_));
    if (s_.b.rank(count) > 0) fail("the bounds of this loop must be the same for every element");
    const ir::Interval range{0, std::max<int64_t>(in.range_of(count_).high, 1) - 1};
    return in.bind(in.add_counted_loop(count, carried(s_, initial_), [&](const Values& state) {
      return carried(s_, iterate(in.index_variable(state[0], range),
                                 in.bind(Values(state.begin() + 1, state.end()))));
    }));
  }

  Bindings iterate(const Affine& k, const Bindings& state) {
    Importer& in = s_.in;
    Binding variable = Binding::of_index(first_ + step_ * k);
    if (const TypeSyntax& type = s_.region(0).arguments[0].type;
        !type.text.empty() && !type.is_index) {
      variable = in.bind(in.builder().convert(in.value(variable), in.static_type(type).element));
    }
    Bindings next = in.run(s_.region(0), ir::join({variable}, state));
    if (next.size() != state.size()) fail("the loop must yield {} values", state.size());
    return next;
  }

  Site& s_;
  Bindings initial_;
  Affine first_, step_, count_;
};

/// Without results, an op of these dialects has no effect.
bool is_idle(const Site& s) { return s.op.types.results.empty(); }

Results read_for(Site& s) { return is_idle(s) ? Bindings{} : ForLoop(s).read(); }

Importer::Emitter branch(Site& s, size_t region) {
  return [&s, region](const Values&) { return carried(s, s.in.run(s.region(region), {})); };
}

Results read_if(Site& s) {
  const Term condition = s.only_operand();
  if (is_idle(s)) return Bindings{};
  if (condition.element() != ElementType::I1) fail("the condition must be an i1");
  if (const auto known = condition.shape().empty() ? s.in.known(s.bindings()[0]) : std::nullopt) {
    return s.in.run(s.region(known->at(0).bits ? 0 : 1), {});
  }
  if (!s.in.lanes())
    return s.in.add_case((~condition).to(ElementType::I32).value(), {branch(s, 0), branch(s, 1)});

  // No op traps, so each lane may take both branches.
  Values results = branch(s, 0)({});
  const Values others = branch(s, 1)({});
  if (results.size() != others.size()) fail("both branches must yield the same number of values");
  for (size_t k = 0; k < results.size(); ++k)
    results[k] = s.b.apply(ir::ScalarOp::Select, {condition.value(), results[k], others[k]});
  return results;
}

Results read_index_switch(Site& s) {
  const Term operand = s.only_operand();
  if (is_idle(s)) return Bindings{};
  Ints cases = s.optional_ints(s.find({"cases"}));
  for (const Attr& attr : s.op.positional) {
    if (attr.kind == Attr::Kind::Number) cases.push_back(s.number(attr));
  }
  if (cases.size() + 1 != s.op.regions.size())
    fail("the switch needs a region for each case, and a default");
  // The generic form lists the default first.
  std::vector<Importer::Emitter> branches;
  for (size_t k = 0; k <= cases.size(); ++k)
    branches.push_back(branch(s, (k + s.op.is_generic) % s.op.regions.size()));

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

Results read_execute_region(Site& s) { return s.in.run(s.region(0), {}); }

}  // namespace

void add_scf_readers(OpReaders& readers) {
  readers.insert(readers.end(), {
                                    {"scf.execute_region", read_execute_region},
                                    {"scf.for", read_for},
                                    {"scf.if", read_if},
                                    {"scf.index_switch", read_index_switch},
                                    {"scf.while", read_scf_while},
                                });
}

}  // namespace isoform::formats::mlir
