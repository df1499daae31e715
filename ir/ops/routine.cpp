// The op that calls a routine.

#include "ir/routine.h"

#include <algorithm>
#include <numeric>

#include "ir/interpreter.h"
#include "ir/ops/families.h"
#include "lapack/lapack.h"

namespace isoform::ir {
namespace {

using ArgumentKind = RoutineCall::Argument::Kind;

RoutineCall call_of(const OpView& op) {
  std::vector<Attribute> attrs;
  for (const AttrSpec& spec : op.def().attrs) attrs.push_back(op.attr(spec.name));
  return RoutineCall::of(attrs);
}

std::vector<Type> infer_routine(const OpView& op) {
  std::vector<Type> results;
  for (const int64_t k : call_of(op).updated())
    results.push_back(Type::of(op.element(k), op.shape(k)));
  return results;
}

void order_row(const Tensor& keys, Tensor& positions, int64_t row) {
  const int64_t length = keys.type().shape.back(), count = positions.type().shape.back();
  Ints order = range(0, length);
  std::ranges::stable_sort(order, {}, [&](int64_t k) { return keys.at(row * length + k).bits; });
  for (int64_t k = 0; k < count; ++k)
    positions.set(row * count + k, Scalar::of_int(ElementType::I32, order[k]));
}

/// Every word is passed alike, and the routine takes as many as it needs.
void call_lapack(const RoutineCall& call, std::span<Tensor> arrays, int64_t point, int64_t points) {
  constexpr size_t kMostWords = 20;
  std::array<uintptr_t, kMostWords> words;
  words.fill(1);  // The length of a letter.
  std::vector<Tensor> held;
  for (size_t k = 0; k < call.arguments.size(); ++k) {
    const auto [kind, value] = call.arguments[k];
    std::byte* address = nullptr;
    if (call.arguments[k].is_array()) {
      address = arrays[value].data() + arrays[value].type().bytes() / points * point;
    } else {
      held.push_back(kind == ArgumentKind::Scratch
                         ? Tensor(Type{ElementType::U8, {value}})
                         : Tensor(Scalar::of_int(ElementType::I32, value)));
      address = held.back().data();
    }
    words.at(k) = reinterpret_cast<uintptr_t>(address);
  }
  std::apply(
      [&](auto... all) {
        reinterpret_cast<void (*)(decltype(all)...)>(lapack::isoform_lapack[call.lapack_number()])(
            all...);
      },
      words);
}

std::vector<Tensor> evaluate_routine(const OpView& op, std::span<const Tensor> operands) {
  if (const Body definition = unrolled_definition(get<Bodies>(op.attr("bodies"))))
    return interpret(*definition, operands);
  const RoutineCall call = call_of(op);
  std::vector<Tensor> arrays;
  for (const Tensor& operand : operands) arrays.push_back(operand.copy());
  const int64_t points = product(pick(operands[0].type().shape, range(0, call.batch_rank)));
  for (int64_t point = 0; point < points; ++point)
    call.is_lapack() ? call_lapack(call, arrays, point, points)
                     : order_row(arrays[0], arrays[1], point);
  return pick(arrays, call.updated());
}

}  // namespace

const OpDef kRoutine{
    .name = "routine",
    .operands = {"xs"},
    .attrs = {{"routine", AttrKind::Number},
              {"batch_rank", AttrKind::Number},
              {"arguments", AttrKind::Amounts, Length::Free},
              {"instructions", AttrKind::Number},
              {"bodies", AttrKind::Regions}},
    .traits = kOpaque | kVariadic,
    .infer_results = infer_routine,
    .evaluate = evaluate_routine,
};

}  // namespace isoform::ir
