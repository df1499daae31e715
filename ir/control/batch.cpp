// A scan that ends each turn with `rows[i] = f(state)` can keep the states instead, and apply f to
// all of them afterwards. Products with one vector then become one product of matrices.

#include <algorithm>

#include "ir/control/edit.h"
#include "ir/rebuild.h"

namespace isoform::ir {
namespace {

/// The states that are kept may take this many times the room of the rows.
constexpr int64_t kMostKeptForEachRow = 64;

bool can_batch(const Node& node) {
  return node.op->has(kElementwise) || node.is(kDot) || node.is(kReduce) || node.is(kReshape) ||
         node.is(kTranspose) || node.is(kBroadcastInDim);
}

Ints one_axis_later(Ints axes) {
  for (int64_t& axis : axes) axis += axis >= 0 ? 1 : 0;
  return axes;
}

/// `node` for each of `turns` along a new first axis, which the operands have where `varies`.
Value add_batched(Builder& b, const Node& node, Values xs, const std::vector<bool>& varies,
                  int64_t turns) {
  const Ints shape = join({turns}, node.type.shape);
  const auto with_turn = [&](std::string_view attr, size_t operand = 0) {
    return join(varies[operand] ? Ints{0} : Ints{}, one_axis_later(node.ints(attr)));
  };
  b.set_location(node.location);
  if (node.is(kDot)) {
    return b.dot(xs[0], xs[1], with_turn("a_labels"), with_turn("b_labels", 1), node.type.element);
  }
  if (node.is(kReduce)) {
    return b.reduce(xs[0], xs[1], one_axis_later(node.ints("axes")), node.scalar_op("combiner"));
  }
  if (node.is(kReshape)) return b.reshape(xs[0], shape);
  if (node.is(kTranspose)) return b.transpose(xs[0], with_turn("perm"));
  if (node.is(kBroadcastInDim)) return b.broadcast(xs[0], shape, with_turn("dims"));
  for (size_t k = 0; k < xs.size(); ++k) {
    if (!varies[k]) xs[k] = b.broadcast_to(xs[k], shape);
  }
  return b.copy(node, std::move(xs));
}

class Batcher {
 public:
  Batcher(const Program& outer, const Node& loop, int64_t trips)
      : outer_(outer),
        loop_(loop),
        body_(*loop.bodies()[1]),
        trips_(trips),
        varies_(invariant_carries(body_)) {
    varies_.flip();
    for (Value v = body_.argument_count(); v < body_.size(); ++v) {
      const Node& node = body_[v];
      varies_.push_back(!may_leave_loop(*node.op, node.bodies()) ||
                        std::ranges::any_of(node.operands, [&](Value x) { return varies_[x]; }));
    }
    find_late_work();
  }

  bool has_late_product() const {
    const auto kept_count = [&](const Values& values) {
      int64_t count = 0;
      for (const Value v : values) count += body_[v].type.count();
      return count;
    };
    Values rows;
    for (const Value k : outputs_) rows.push_back(row_of(k));
    return std::ranges::any_of(late_, [&](Value v) { return body_[v].is(kDot); }) &&
           kept_count(kept_) <= kMostKeptForEachRow * kept_count(rows);
  }

  Values build(Builder& b, const Values& operands) const {
    Values starts = operands;
    for (const Value v : kept_) {
      starts.push_back(b.splat({body_[v].type.element, 0}, for_all_turns(v)));
    }
    Values results = add_longer_loop(b, loop_, starts, keeping_body());

    Copies after;
    for (Value k = 0; k < body_.argument_count(); ++k) after[k] = operands[k];
    for (size_t k = 0; k < kept_.size(); ++k) after[kept_[k]] = results[operands.size() + k];
    for (const Value v : late_) {
      const Node& node = body_[v];
      std::vector<bool> varies;
      for (const Value x : node.operands) varies.push_back(varies_[x]);
      after[v] = add_batched(b, node, copy_needed(b, body_, node.operands, after), varies, trips_);
    }
    results.resize(operands.size());
    for (const Value k : outputs_) results[k] = b.reshape(after.at(row_of(k)), body_[k].type.shape);
    return results;
  }

 private:
  Value row_of(Value carry) const { return body_[body_.results()[carry]].operands[1]; }
  Value index_of(Value carry) const {
    const Value index = body_[body_.results()[carry]].operands[2];
    const bool is_widened =
        body_[index].is(kConvert) && body_[index].type.element == ElementType::I64;
    return is_widened ? body_[index].operands[0] : index;
  }
  Ints for_all_turns(Value v) const { return join({trips_}, body_[v].type.shape); }

  /// Whether each turn writes its own row of this carry, which nothing in the loop reads.
  bool is_output(Value carry, const std::vector<int>& users,
                 const std::vector<bool>& is_tested) const {
    const Value next = body_.results()[carry];
    const Node& write = body_[next];
    if (!write.is(kDynamicUpdateSlice) || write.operands[0] != carry || write.type.rank() == 0 ||
        users[carry] != 1 || users[next] != 1 || is_tested[carry] || !varies_[row_of(carry)]) {
      return false;
    }
    Ints row = write.type.shape;
    const Value index = index_of(carry);
    return std::exchange(row[0], 1) == trips_ && body_[row_of(carry)].type.shape == row &&
           index < body_.argument_count() && counter_of(outer_, loop_, index) == Counter{0, 1} &&
           static_cast<double>(trips_) <= Scalar::highest(body_[index].type.element).to_float();
  }

  void find_late_work() {
    const Program& condition = *loop_.bodies()[0];
    const std::vector<bool> is_tested = needed_by(condition, condition.results());
    const std::vector<int> users = user_counts(body_);
    Values state;
    std::vector<bool> is_wanted(body_.size());
    for (Value k = 0; k < body_.argument_count(); ++k) {
      if (is_output(k, users, is_tested)) {
        outputs_.push_back(k);
        is_wanted[row_of(k)] = true;
      } else {
        state.push_back(body_.results()[k]);
      }
    }
    std::vector<bool> is_early = needed_by(body_, state);
    for (Value v = body_.size(); v-- > 0;) {
      if (!is_wanted[v] || !varies_[v]) continue;
      const Node& node = body_[v];
      const bool is_late =
          !is_early[v] && can_batch(node) && !(node.is(kReduce) && varies_[node.operands[1]]);
      (is_late ? late_ : kept_).push_back(v);
      for (const Value x : is_late ? node.operands : Values()) is_wanted[x] = true;
    }
    std::ranges::reverse(late_);
  }

  /// The body without the late work. Its further carries gather what that starts from.
  Program keeping_body() const {
    Builder turn;
    Copies copies;
    for (const Value k : turn.arguments_like(body_)) copies[k] = k;
    Values next = body_.results();
    for (const Value k : outputs_) next[k] = k;
    next = copy_needed(turn, body_, next, copies);
    const Value index = index_of(outputs_[0]);
    for (const Value v : kept_) {
      const Type& type = body_[v].type;
      const Value all = turn.argument({type.element, for_all_turns(v)});
      const Value row =
          turn.reshape(copy_needed(turn, body_, {v}, copies)[0], join({1}, type.shape));
      const Values zeros(type.rank(), turn.scalar({turn.element(index), 0}));
      next.push_back(turn.add(kDynamicUpdateSlice, join({all, row, index}, zeros)));
    }
    return turn.finish(next);
  }

  const Program& outer_;
  const Node& loop_;
  const Program& body_;
  int64_t trips_;
  std::vector<bool> varies_;
  Values outputs_;  ///< Carries.
  Values late_;     ///< The nodes that only the outputs need, operands first.
  Values kept_;     ///< What those read of each turn.
};

}  // namespace

Program with_outputs_batched(const Program& program, const IsGain& is_gain, Moves& moves) {
  const auto batch = [](Builder& b, const Program& outer, const Node& loop,
                        const Values& operands) {
    const std::optional<Trips> trips = trips_of(outer, loop);
    if (!trips || trips->may_be_fewer || loop.is_open()) return Values();
    const Batcher batcher(outer, loop, trips->count);
    return batcher.has_late_product() ? batcher.build(b, operands) : Values();
  };
  return with_loops_edited(program, batch, is_gain,
                           "the work on a loop's outputs is done after it, for all turns at once",
                           moves);
}

}  // namespace isoform::ir
