#include "ir/assertions.h"

#include <algorithm>
#include <cmath>

#include "support/error.h"

namespace isoform::ir {
namespace {

using Assertions = std::vector<Assertion>;

Value truth(Builder& b) { return b.scalar({ElementType::I1, 1}); }

/// The visible results of `body`, and then whether each of `assertions` held in it.
Values call_with_truths(Builder& b, const Program& body, const Values& arguments,
                        const Assertions& assertions) {
  Values results = b.call(body, arguments);
  const std::vector<Builder::Requirement> required = b.take_requirements();
  for (const Assertion& assertion : assertions) {
    const auto found = std::ranges::find(required, assertion, &Builder::Requirement::assertion);
    results.push_back(found == required.end() ? truth(b) : found->holds);
  }
  return results;
}

/// Takes a truth for each of `assertions` off the end of `results`.
Values require_last(Builder& b, Values results, const Assertions& assertions) {
  const size_t visible = results.size() - assertions.size();
  for (size_t k = 0; k < assertions.size(); ++k) b.require(results[visible + k], assertions[k]);
  results.resize(visible);
  return results;
}

Values add_asserting_case(Builder& b, const Values& operands, const Bodies& branches) {
  Assertions all;
  for (const Body& branch : branches) all = join(std::move(all), branch->assertions());
  Bodies pure;
  for (const Body& branch : branches) {
    Builder inner;
    const Values arguments = inner.arguments_like(*branch);
    pure.push_back(make_body(inner.finish(call_with_truths(inner, *branch, arguments, all))));
  }
  return require_last(b, b.add_opaque(kCase, operands, {pure}), all);
}

Values add_asserting_loop(Builder& b, const Values& operands, const Program& condition,
                          const Program& step) {
  if (condition.visible_result_count() != 1) fail("the condition of a loop must give one value");
  const Assertions& carried = step.assertions();
  Builder inner;
  const Values state = inner.arguments_like(step);
  Values truths;
  while (truths.size() < carried.size()) truths.push_back(inner.argument({ElementType::I1, {}}));
  truths = join(truths, call_with_truths(inner, condition, state, condition.assertions()));
  Value goes_on = truths.back();
  truths.pop_back();
  for (const Value holds : truths) goes_on = inner.apply(ScalarOp::And, {goes_on, holds});
  const Bodies pure{make_body(inner.finish({goes_on})),
                    make_body(inner.finish(call_with_truths(inner, step, state, carried)))};

  const Values initial = join(operands, Values(carried.size(), truth(b)));
  Values last = require_last(b, b.add_opaque(kWhile, initial, {pure}), carried);
  b.call(condition, last);  // For its assertions, one of which may have ended the loop.
  return last;
}

}  // namespace

Values add_asserting(Builder& b, const OpDef& op, const Values& operands, const Bodies& bodies) {
  if (&op == &kCase) return add_asserting_case(b, operands, bodies);
  if (&op != &kWhile) fail("an assertion is not supported in a body over scalars");
  return add_asserting_loop(b, operands, *bodies.at(0), *bodies.at(1));
}

Program with_nan_for_failures(const Program& program) {
  if (program.assertions().empty()) return program;
  Builder b;
  Values results = b.call(program, b.arguments_like(program));
  for (const Builder::Requirement& required : b.take_requirements()) {
    for (Value& result : results) {
      if (!is_float(b.element(result))) continue;
      result = b.apply(ScalarOp::Select, {b.broadcast(required.holds, b.extents(result), {}),
                                          result, b.splat_like(result, std::nan(""))});
    }
  }
  return b.finish(results, program.result_names());
}

Program with_status(const Program& program) {
  if (program.assertions().empty()) return program;
  Builder b;
  const Values results = b.call(program, b.arguments_like(program));
  const std::vector<Builder::Requirement> required = b.take_requirements();
  const auto number = [&](size_t k) { return b.scalar({ElementType::I32, k}); };
  Value status = number(0);
  for (size_t k = required.size(); k > 0; --k) {
    status = b.apply(ScalarOp::Select, {required[k - 1].holds, status, number(k)});
  }
  Boundary boundary = program.boundary();
  boundary.has_status = true;
  return b.finish(join(results, {status}), program.result_names()).with(std::move(boundary));
}

}  // namespace isoform::ir
