// Sequences, whose lengths are known when a program is read.

#include <algorithm>
#include <numeric>

#include "formats/onnx/call.h"
#include "formats/onnx/import.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

constexpr int64_t kMaxLength = 1 << 16;

Terms sequence(const Call& call, size_t k = 0) {
  if (!call.item(k).is_sequence) fail("input '{}' must be a sequence", call.node.inputs[k]);
  return call.item(k).terms;
}

/// Input k as a position from the start, up to `last`.
int64_t position(const Call& call, size_t k, int64_t last) {
  const int64_t length = std::ssize(sequence(call));
  const int64_t given = call.has_input(k) ? call.constant_scalar(k).to_int() : last;
  if (given < -length || given > last || last < 0)
    fail("position {} is out of range for a sequence of {}", given, length);
  return given < 0 ? given + length : given;
}

Term element(const Call& call) {
  const Terms all = sequence(call);
  const auto is_alike = [&](Term term) { return term.type() == all[0].type(); };
  if (call.sizes.depends_on_arguments(call.input(1).value()) && !all.empty() &&
      std::ranges::all_of(all, is_alike))
    return call.as("Gather", {stack(all, 0), call.input(1).reshape({})})[0];
  return all[position(call, 1, std::ssize(all) - 1)];
}

Items inserted(const Call& call) {
  Terms all = sequence(call);
  all.insert(all.begin() + position(call, 2, std::ssize(all)), call.input(1));
  return {Item(all)};
}

Items erased(const Call& call) {
  Terms all = sequence(call);
  all.erase(all.begin() + position(call, 1, std::ssize(all) - 1));
  return {Item(all)};
}

Term length_of(const Call& call) {
  return {call.builder, call.builder.size(std::ssize(sequence(call)), ElementType::I64)};
}

Items split_to_sequence(const Call& call) {
  const Term x = call.input(0);
  const int64_t axis = x.axis(call.integer("axis", 0));
  Affines sizes;
  if (call.has_input(1) && call.input(1).rank() > 0) {
    sizes = call.amounts(1);
  } else {
    const int64_t each = call.has_input(1) ? call.constant_scalar(1).to_int() : 1;
    if (each < 1 || x.size(axis) / each > kMaxLength)
      fail("{} cannot be cut into parts of {}", x.type().str(), each);
    for (int64_t left = x.size(axis); left > 0; left -= each)
      sizes.emplace_back(std::min(each, left));
  }
  if (!ir::agree(std::reduce(sizes.begin(), sizes.end()), x.extent(axis)))
    fail("sizes {} do not split {}", ir::str(sizes), x.extent(axis).str());
  const bool drops_axis = !call.has_input(1) && !call.flag("keepdims", true);
  Terms parts;
  Affine start;
  for (const Affine& size : sizes) {
    parts.push_back(drops_axis ? x.at(axis, start) : x.slice(axis, start, start + size));
    start = start + size;
  }
  return {Item(parts)};
}

Term concat_from_sequence(const Call& call) {
  const Terms all = sequence(call);
  if (all.empty()) fail("the sequence is empty");
  return call.flag("new_axis") ? stack(all, call.integer("axis"))
                               : concatenate(all, all[0].axis(call.integer("axis")));
}

Items sequence_map(const Call& call) {
  const size_t length = sequence(call).size();
  Items results(call.graph("body").outputs.size(), Item(Terms()));
  for (size_t position = 0; position < length; ++position) {
    Items inputs;
    for (size_t k = 0; k < call.given.size(); ++k) {
      const Item& item = call.item(k);
      if (item.is_sequence && item.terms.size() != length) fail("the sequences differ in length");
      inputs.emplace_back(item.terms[item.is_sequence ? position : 0]);
    }
    const Terms outputs = tensors_of(call.importer.run(call.graph("body"), inputs));
    for (size_t k = 0; k < outputs.size(); ++k) results[k].terms.push_back(outputs[k]);
  }
  return results;
}

}  // namespace

OpTable sequence_ops() {
  return {
      {"ConcatFromSequence", {1, "axis new_axis"}, concat_from_sequence},
      {"SequenceAt", {2}, element},
      {"SequenceConstruct", {kAnyNumber}, [](const Call& c) { return Items{Item(c.inputs())}; }},
      {"SequenceEmpty", {0, "dtype"}, [](const Call&) { return Items{Item(Terms())}; }},
      {"SequenceErase", {2}, erased},
      {"SequenceInsert", {3}, inserted},
      {"SequenceLength", {1}, length_of},
      {"SequenceMap", {kAnyNumber, "body"}, sequence_map},
      {"SplitToSequence", {2, "axis keepdims"}, split_to_sequence},
  };
}

}  // namespace isoform::formats::onnx
