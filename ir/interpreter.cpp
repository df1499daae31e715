#include "ir/interpreter.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include <bit>
#include <cmath>
#include <random>
#include "ir/ops/ops.h"
#include "ir/scalar/evaluate.h"
#include "support/error.h"
#include "support/task.h"

namespace isoform::ir {
namespace {

/// Points evaluated together, so that walking an expression costs little for each.
constexpr int64_t kBatchSize = 1024;

/// One element for each point of a batch, as Scalar::bits.
using Column = std::vector<uint64_t>;

/// An integer for each point of a batch, or a single one that they share.
using Coordinate = Ints;

int64_t at_point(const Coordinate& values, size_t point) {
  return values[values.size() == 1 ? 0 : point];
}

template <class Stored>
void load_as(const Tensor& tensor, const Coordinate& positions, Column& out) {
  for (size_t k = 0; k < out.size(); ++k) {
    Stored value;
    std::memcpy(&value, tensor.data() + at_point(positions, k) * sizeof value, sizeof value);
    out[k] = value;
  }
}

/// For each point of a batch, a sum of f32 or f64 terms and what its roundings have lost.
class ExactSums {
 public:
  ExactSums(ElementType type, const Column& initial) : type_(type), lost_(initial.size()) {
    for (const uint64_t bits : initial) sums_.push_back(number(bits));
  }

  void add(const Column& terms) {
    for (size_t k = 0; k < sums_.size(); ++k) add(k, number(terms[k]));
  }

  void add_products(const Column& left, const Column& right) {
    for (size_t k = 0; k < sums_.size(); ++k) {
      const double a = number(left[k]), b = number(right[k]);
      add(k, a * b);
      if (type_ == ElementType::F64) lost_[k] += std::fma(a, b, -(a * b));
    }
  }

  Column rounded() const {
    Column out;
    for (size_t k = 0; k < sums_.size(); ++k) {
      // Adding nothing would lose the sign of a zero, and beside an infinity the loss is NaN.
      const bool corrects = lost_[k] != 0 && std::isfinite(lost_[k]);
      out.push_back(Scalar::of_float(type_, corrects ? sums_[k] + lost_[k] : sums_[k]).bits);
    }
    return out;
  }

 private:
  double number(uint64_t bits) const {
    return type_ == ElementType::F32 ? std::bit_cast<float>(static_cast<uint32_t>(bits))
                                     : std::bit_cast<double>(bits);
  }

  void add(size_t k, double term) {
    const double sum = sums_[k] + term, taken = sum - sums_[k];
    lost_[k] += (sums_[k] - (sum - taken)) + (term - taken);
    sums_[k] = sum;
  }

  ElementType type_;
  std::vector<double> sums_, lost_;
};

/// Evaluates expressions at a batch of points.
class Batch {
 public:
  Batch(size_t size, std::vector<Coordinate> dims, std::span<const Tensor> sources,
        Summation summation)
      : size_(size), dims_(std::move(dims)), sources_(sources), summation_(summation) {}

  const Column& value(const Expr& e) {
    if (const auto found = known_.find(e.get()); found != known_.end()) return found->second;
    Column column = compute(*e);
    return known_[e.get()] = std::move(column);
  }

 private:
  Column compute(const ExprNode& e) {
    switch (e.kind) {
      case Expr::Kind::Constant:
        return Column(size_, e.value.bits);
      case Expr::Kind::Index: {
        Coordinate values = coordinate(e.index[0]);
        values.resize(size_, values[0]);
        return {values.begin(), values.end()};
      }
      case Expr::Kind::Read:
        return read(e);
      case Expr::Kind::Apply:
        return apply(e);
      case Expr::Kind::If:
        return branch(e);
      case Expr::Kind::Reduce:
        return reduce(e);
      case Expr::Kind::Bind:
        return bind(e);
    }
    bug("unknown kind of expression");
  }

  static void add_scaled(Coordinate& sum, const Coordinate& values, int64_t factor) {
    if (values.size() == 1) {
      for (int64_t& entry : sum) entry += values[0] * factor;
      return;
    }
    sum.resize(values.size(), sum[0]);
    for (size_t k = 0; k < sum.size(); ++k) sum[k] += values[k] * factor;
  }

  Coordinate coordinate(const Affine& e) const {
    Coordinate sum{e.offset()};
    for (const auto& [atom, coefficient] : e.terms()) {
      if (atom->kind == AffineAtom::Kind::Dim) {
        add_scaled(sum, dims_.at(atom->index), coefficient);
        continue;
      }
      const Coordinate a = coordinate(atom->lhs), b = coordinate(atom->rhs);
      Coordinate values(std::max(a.size(), b.size()));
      for (size_t k = 0; k < values.size(); ++k) {
        values[k] = combine(atom->kind, at_point(a, k), at_point(b, k)).offset();
      }
      add_scaled(sum, values, coefficient);
    }
    return sum;
  }

  Column read(const ExprNode& e) const {
    const Tensor& tensor = sources_[e.source];
    const Ints& shape = tensor.type().shape;
    Coordinate positions{0};
    int64_t stride = 1;
    for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
      const Coordinate index = coordinate(e.index[axis]);
      bool inside = true;
      for (const uint64_t k : index) inside &= k < static_cast<uint64_t>(shape[axis]);
      expect(inside, "a definition reads inside its operand");
      add_scaled(positions, index, stride);
    }
    Column out(size_);
    const int bytes = byte_size(e.type);
    (bytes == 1   ? load_as<uint8_t>
     : bytes == 2 ? load_as<uint16_t>
     : bytes == 4 ? load_as<uint32_t>
                  : load_as<uint64_t>)(tensor, positions, out);
    return out;
  }

  Column apply(const ExprNode& e) {
    std::vector<Lanes> arguments;
    for (const Expr& argument : e.args) {
      arguments.push_back({argument->type, value(argument).data()});
    }
    Column out(size_);
    evaluate(e.op, e.type, arguments, size_, out.data());
    return out;
  }

  Column branch(const ExprNode& e) {
    std::vector<char> fails(size_);
    for (const Constraint& c : e.guard) {
      const Coordinate values = coordinate(c.value);
      for (size_t k = 0; k < size_; ++k) {
        fails[k] |= c.is_equality ? at_point(values, k) != 0 : at_point(values, k) < 0;
      }
    }
    Ints points[2];
    for (size_t k = 0; k < size_; ++k) points[fails[k] != 0].push_back(k);
    Column out(size_);
    for (int side = 0; side < 2; ++side) {
      if (points[side].size() == size_) return value(e.args[side]);
      if (points[side].empty()) continue;
      std::vector<Coordinate> dims;
      for (const Coordinate& d : dims_) dims.push_back(d.size() == 1 ? d : pick(d, points[side]));
      Batch part(points[side].size(), std::move(dims), sources_, summation_);
      const Column& values = part.value(e.args[side]);
      for (size_t k = 0; k < values.size(); ++k) out[points[side][k]] = values[k];
    }
    return out;
  }

  Batch nested(int first_dim, size_t count) const {
    Batch inner(size_, dims_, sources_, summation_);
    inner.dims_.resize(first_dim, {0});
    inner.dims_.resize(first_dim + count, {0});
    return inner;
  }

  /// Calls `visit` with a batch at each point of a Reduce's box, in row-major order.
  template <class Visit>
  void for_each_term(const ExprNode& e, Visit visit) const {
    const Ints sizes = to_ints(e.index);
    Batch inner = nested(e.first_dim, sizes.size());
    for (int64_t left = product(sizes); left > 0; --left) {
      if (left % kBatchSize == 0) stop_if_interrupted();
      visit(inner);
      inner.known_.clear();
      for (size_t k = sizes.size(); k-- > 0;) {
        int64_t& counter = inner.dims_[e.first_dim + k][0];
        if (++counter < sizes[k]) break;
        counter = 0;
      }
    }
  }

  void combine_into(Column& total, const ExprNode& e, const Column& term) const {
    const Lanes both[] = {{e.type, total.data()}, {e.type, term.data()}};
    Column next(size_);
    evaluate(e.op, e.type, both, size_, next.data());
    total.swap(next);
  }

  Column reduce(const ExprNode& e) {
    if (e.op == ScalarOp::Add && (e.type == ElementType::F32 || e.type == ElementType::F64)) {
      return summation_.seed ? sum_in_blocks(e, *summation_.seed) : sum_exactly(e);
    }
    Column total = value(e.args[0]);
    for_each_term(e, [&](Batch& at) { combine_into(total, e, at.value(e.args[1])); });
    return total;
  }

  Column sum_exactly(const ExprNode& e) {
    const Expr& term = e.args[1];
    const bool multiplies = term->kind == Expr::Kind::Apply && term->op == ScalarOp::Multiply &&
                            !summation_.rounds_products;
    ExactSums sums(e.type, value(e.args[0]));
    for_each_term(e, [&](Batch& at) {
      multiplies ? sums.add_products(at.value(term->args[0]), at.value(term->args[1]))
                 : sums.add(at.value(term));
    });
    return sums.rounded();
  }

  Column sum_in_blocks(const ExprNode& e, uint32_t seed) {
    constexpr size_t kBlock = 64;
    std::vector<Column> terms;
    for_each_term(e, [&](Batch& at) { terms.push_back(at.value(e.args[1])); });
    std::ranges::shuffle(terms, std::mt19937(seed));
    ExactSums sums(e.type, value(e.args[0]));
    for (size_t first = 0; first < terms.size(); first += kBlock) {
      for (size_t k = first + 1; k < std::min(first + kBlock, terms.size()); ++k) {
        combine_into(terms[first], e, terms[k]);
      }
      sums.add(terms[first]);
    }
    return sums.rounded();
  }

  Column bind(const ExprNode& e) {
    const ElementType type = e.args[0]->type;
    Coordinate bound;
    for (const uint64_t bits : value(e.args[0])) {
      const bool negative = is_signed(type) && (bits >> (bit_width(type) - 1)) != 0;
      bound.push_back(negative ? 0 : std::min<uint64_t>(bits, e.index[0].constant()));
    }
    Batch inner = nested(e.first_dim, 1);
    inner.dims_.back() = std::move(bound);
    return inner.value(e.args[1]);
  }

  size_t size_;
  std::vector<Coordinate> dims_;
  std::span<const Tensor> sources_;
  Summation summation_;
  std::unordered_map<const ExprNode*, Column> known_;
};

/// The last node that reads each value, so that its memory can go.
Values last_users(const Program& program) {
  Values last(program.size());
  for (Value v = 0; v < program.size(); ++v) {
    for (const Value operand : program[v].operands) last[operand] = v;
  }
  for (const Value result : program.results()) last[result] = program.size();
  return last;
}

}  // namespace

Tensor interpret(const Expr& definition, const Ints& shape, std::span<const Tensor> sources,
                 Summation summation) {
  Tensor result(Type{definition->type, shape});
  const int64_t count = product(shape);
  Ints index(shape.size());
  for (int64_t begin = 0; begin < count; begin += kBatchSize) {
    stop_if_interrupted();
    const size_t size = std::min(kBatchSize, count - begin);
    std::vector<Coordinate> dims(shape.size(), Coordinate(size));
    for (size_t k = 0; k < size; ++k) {
      for (size_t axis = 0; axis < shape.size(); ++axis) dims[axis][k] = index[axis];
      for (size_t axis = shape.size(); axis-- > 0 && ++index[axis] == shape[axis];) index[axis] = 0;
    }
    for (Coordinate& d : dims) {
      if (std::ranges::count(d, d[0]) == size) d.resize(1);
    }
    Batch batch(size, std::move(dims), sources, summation);
    const Column& values = batch.value(definition);
    for (size_t k = 0; k < size; ++k) result.set(begin + k, {definition->type, values[k]});
  }
  return result;
}

std::vector<Tensor> interpret(const Program& program, std::span<const Tensor> arguments,
                              Summation summation, const Observer& observe) {
  if (arguments.size() != program.argument_count()) {
    fail("the program takes {} arguments, not {}", program.argument_count(), arguments.size());
  }
  const Values last_user = last_users(program);
  std::vector<std::vector<Tensor>> values(program.size());  // An opaque op has several.
  for (Value v = 0; v < program.size(); ++v) {
    const Node& node = program[v];
    std::vector<Tensor> operands;
    for (const Value operand : node.operands) {
      operands.push_back(values[operand].at(node.is(kResult) ? node.number("index") : 0));
    }
    if (node.is(kArgument)) {
      if (arguments[v].type() != node.type) {
        fail("argument '{}' must be {}, not {}", program.argument_names()[v], node.type.str(),
             arguments[v].type().str());
      }
      values[v] = {arguments[v]};
    } else if (node.is(kConstant)) {
      values[v] = {node.value()};
    } else if (node.is(kResult)) {
      values[v] = operands;
    } else if (node.op->has(kOpaque)) {
      std::vector<SymbolicType> types;
      for (const Tensor& operand : operands) types.push_back(symbolic(operand.type()));
      values[v] = node.op->evaluate(OpView(*node.op, types, node.attrs.values()), operands);
    } else {
      values[v] = {interpret(program.define(v), node.type.fixed_shape(), operands, summation)};
    }
    if (observe && !node.op->has(kOpaque)) observe(v, values[v][0]);
    for (const Value operand : node.operands) {
      if (last_user[operand] == v) values[operand].clear();
    }
  }
  std::vector<Tensor> results;
  for (const Value v : program.results()) results.push_back(values[v][0]);
  return results;
}

}  // namespace isoform::ir
