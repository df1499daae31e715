// RNN, LSTM and GRU, as loops over time.

#include "formats/indexing.h"
#include "formats/loop_builder.h"
#include "formats/onnx/call.h"
#include "formats/onnx/ops/activations.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

/// The positions of the inputs. Only an LSTM has a second state, and peepholes.
enum RecurrentInput {
  kSequence,
  kWeights,
  kRecurrence,
  kBiases,
  kLengths,
  kStates,
  kPeepholes = 7
};

/// What one direction of a recurrent layer has at each step. Gates lie side by side.
struct Cell {
  const Call& call;
  int64_t direction, hidden;
  std::vector<Activation> activations;
  Term recurrence;  ///< [gates * hidden, hidden]
  Term bias;        ///< That of the recurrence.

  Term gate(Term gates, int64_t k) const { return gates.slice(-1, k * hidden, (k + 1) * hidden); }

  Term activate(size_t k, Term x) const {
    if (call.has("clip")) x = clamp(-call.real("clip", 0), x, call.real("clip", 0));
    return activations[k](x);
  }

  /// The recurrence's share in gates `first` to `last`.
  Term recur(Term h, int64_t first, int64_t last, const Bring& bring) const {
    const auto rows = [&](Term t) {
      return bring(t).slice(0, first * hidden, (last + 1) * hidden);
    };
    return dot(h, {0, -1}, rows(recurrence), {1, -1}) + rows(bias);
  }
};

struct RecurrentLayer {
  int64_t gates, states;
  std::vector<std::string> activations;
  /// From the input's share in the gates and the states, gives the next states, output first.
  Terms (*step)(const Cell&, Term from_input, const Terms& states, const Bring&);
};

Terms plain_step(const Cell& cell, Term from_input, const Terms& states, const Bring& bring) {
  return {cell.activate(0, from_input + cell.recur(states[0], 0, 0, bring))};
}

Terms lstm_step(const Cell& cell, Term from_input, const Terms& states, const Bring& bring) {
  enum Gate { kInput, kOutput, kForget, kCandidate };
  const Term gates = from_input + cell.recur(states[0], kInput, kCandidate, bring);
  const auto open = [&](Gate gate, Term memory) {
    const Term x = cell.gate(gates, gate);
    if (!cell.call.has_input(kPeepholes)) return cell.activate(0, x);
    const Term peepholes = bring(cell.call.input(kPeepholes, 2)).widened().at(0, cell.direction);
    return cell.activate(0, x + cell.gate(peepholes, gate) * memory);
  };
  const Term input = open(kInput, states[1]);
  const Term forget = cell.call.flag("input_forget") ? 1 - input : open(kForget, states[1]);
  const Term memory = forget * states[1] + input * cell.activate(1, cell.gate(gates, kCandidate));
  return {open(kOutput, memory) * cell.activations[2](memory), memory};
}

Terms gru_step(const Cell& cell, Term from_input, const Terms& states, const Bring& bring) {
  enum Gate { kUpdate, kReset, kCandidate };
  const Term h = states[0];
  const bool reset_last = cell.call.flag("linear_before_reset");
  const Term from_state = cell.recur(h, kUpdate, reset_last ? kCandidate : kReset, bring);
  const auto open = [&](Gate gate) {
    return cell.activate(0, cell.gate(from_input, gate) + cell.gate(from_state, gate));
  };
  const Term update = open(kUpdate), reset = open(kReset);
  const Term recalled = reset_last ? reset * cell.gate(from_state, kCandidate)
                                   : cell.recur(reset * h, kCandidate, kCandidate, bring);
  const Term candidate = cell.activate(1, cell.gate(from_input, kCandidate) + recalled);
  return {(1 - update) * candidate + update * h};
}

/// Runs one direction over `projected`, which is [time, batch, gates * hidden]. Gives the last
/// states, then the output at every time.
Terms run_direction(const RecurrentLayer& layer, const Cell& cell, Term projected, Terms states,
                    bool backward) {
  const Affine length = projected.extent(0);
  states.push_back(projected.scalar(0).broadcast_to(ir::join({length}, states[0].extents())));
  return repeat(length, states, [&](Term counter, Terms before, const Bring& bring) {
    const Term time = backward ? counter.number(length - 1) - counter : counter;
    Terms after = layer.step(cell, bring(projected).gather(time, 0), before, bring);
    Term output = after[0];
    if (cell.call.has_input(
            kLengths)) {  // Past its own length, a sequence keeps its state and gives 0.
      const Term running =
          (time < bring(cell.call.input(kLengths, 1)).to(ElementType::I64)).spread(output, {1});
      output = select(running, output, 0);
      for (size_t k = 0; k < after.size(); ++k) after[k] = select(running, after[k], before[k]);
    }
    after.push_back(with_row(before.back(), time, output));
    return after;
  });
}

std::vector<std::vector<Activation>> activations_by_direction(const Call& call,
                                                              const RecurrentLayer& layer,
                                                              int64_t directions) {
  std::vector<std::string> names = call.texts("activations");
  if (names.empty()) names = ir::join(layer.activations, layer.activations);
  const size_t each = layer.activations.size();
  if (names.size() < directions * each) fail("it needs {} activations", directions * each);
  ActivationParameters parameters{call.reals("activation_alpha"), call.reals("activation_beta")};
  std::vector<std::vector<Activation>> activations(directions);
  for (size_t k = 0; k < directions * each; ++k) {
    activations[k / each].push_back(activation(names[k], parameters));
  }
  return activations;
}

Terms recurrent(const Call& call, const RecurrentLayer& layer) {
  const bool batch_first = call.flag("layout");
  const auto time_major = [&](Term t) { return batch_first ? t.move_axis(0, 1) : t; };
  const std::string_view direction =
      call.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = direction == "bidirectional" ? 2 : 1;
  const Term x = time_major(call.input(kSequence, 3)).widened();
  const Term w = call.input(kWeights, 3).widened(), r = call.input(kRecurrence, 3).widened();
  const Affine steps = x.extent(0), batch = x.extent(1);
  const int64_t hidden = r.size(2), width = layer.gates * hidden;
  if (r.shape() != Ints{directions, width, hidden} ||
      w.shape() != Ints{directions, width, x.size(2)}) {
    fail("weights {} and {} do not fit the input {}", w.type().str(), r.type().str(),
         x.type().str());
  }
  if (call.integer("hidden_size", hidden) != hidden) {
    fail("hidden_size is not that of the weights {}", r.type().str());
  }
  if (call.has_input(kLengths)) {
    const Term lengths = call.input(kLengths, 1);
    call.require_at_run_time(
        (lengths >= 0) & (lengths <= lengths.number(steps)),
        steps.is_open() ? "a length is out of range for the sequence"
                        : fmt::format("a length is out of range for {} steps", steps.str()));
  }
  const Term biases = (call.has_input(kBiases) ? call.input(kBiases, 2).widened() : x.scalar(0))
                          .broadcast_to({directions, 2 * width});

  const auto activations = activations_by_direction(call, layer, directions);

  std::vector<Terms> parts(1 + layer.states);  // For each output, that of each direction.
  for (int64_t d = 0; d < directions; ++d) {
    const Term bias = biases.at(0, d);
    const Cell cell{call, d, hidden, activations[d], r.at(0, d), bias.slice(0, width, 2 * width)};
    Terms states;
    for (int64_t k = 0; k < layer.states; ++k) {
      const Term initial = call.has_input(kStates + k)
                               ? time_major(call.input(kStates + k, 3)).widened().at(0, d)
                               : x.scalar(0);
      states.push_back(initial.broadcast_to({batch, hidden}));
    }
    // The input's share does not depend on the state, so one large product covers every step.
    const Term projected = dot(x, {0, 1, -1}, w.at(0, d), {2, -1}) + bias.slice(0, 0, width);
    const Terms last =
        run_direction(layer, cell, projected, states, direction == "reverse" || d == 1);
    parts[0].push_back(last.back().reshape({steps, 1, batch, hidden}));
    for (int64_t k = 0; k < layer.states; ++k) {
      parts[1 + k].push_back(last[k].reshape({1, batch, hidden}));
    }
  }

  const ElementType element = call.input(kSequence).element();
  const Term y = concatenate(parts[0], 1).to(element);
  Terms outputs{batch_first ? y.move_axis(2, 0) : y};
  for (size_t k = 1; k < parts.size(); ++k) {
    outputs.push_back(time_major(concatenate(parts[k], 0).to(element)));
  }
  return outputs;
}

Terms rnn(const Call& call) { return recurrent(call, {1, 1, {"Tanh"}, plain_step}); }
Terms gru(const Call& call) { return recurrent(call, {3, 1, {"Sigmoid", "Tanh"}, gru_step}); }
Terms lstm(const Call& call) {
  return recurrent(call, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_step});
}

}  // namespace

OpTable recurrent_ops() {
  return {{"GRU",
           {6,
            "activation_alpha activation_beta activations clip direction hidden_size layout "
            "linear_before_reset"},
           gru},
          {"LSTM",
           {8,
            "activation_alpha activation_beta activations clip direction hidden_size input_forget "
            "layout"},
           lstm},
          {"RNN",
           {6, "activation_alpha activation_beta activations clip direction hidden_size layout"},
           rnn}};
}

}  // namespace isoform::formats::onnx
