#include "driver/properties/random_program.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <random>

#include "driver/properties/random_choices.h"
#include "driver/properties/shrink.h"
#include "ir/builder.h"
#include "ir/compose.h"
#include "ir/rebuild.h"

namespace isoform::driver {
namespace {

/// Each method takes a value of the program, and gives one that is made from it.
class Grower : RandomChoices {
 public:
  Grower(uint32_t seed, const properties::Domain& domain, int depth = 0)
      : RandomChoices(seed),
        domain_(domain),
        elements_(seed),
        largest_(domain.elements),
        strict_(domain.numerics == Numerics::Strict),
        depth_(depth) {}

  Specimen run() {
    const bool has_f32 = is_allowed(F32);
    values_.push_back(
        leaf({has_f32 && one_in(2) ? F32 : any_element(), shape()}, /*is_argument=*/true));
    constexpr int64_t kTriesForAStep = 60;
    const int64_t steps = between(1, domain_.steps);
    for (int64_t tries = 0; std::ssize(values_) <= steps && tries < steps * kTriesForAStep;
         ++tries) {
      try_step();
    }
    return without_unused_arguments({b_.finish(ir::join(results_, {values_.back()})), arguments_});
  }

 private:
  using Scalar = ir::Scalar;
  using ScalarOp = ir::ScalarOp;
  using Value = ir::Value;
  using Values = ir::Values;
  using enum ElementType;

  static constexpr double kUnbounded = std::numeric_limits<double>::infinity();
  /// From here on, some axes are long enough to be blocked for real caches.
  static constexpr int64_t kCacheSized = 100'000;
  static constexpr int kLeafMagnitude = 3;

  void try_step() {
    const Value x = one_in(4) ? pick(values_) : values_.back();
    const Value next = one_in(8) ? grown_twice(x) : grow(x);
    if (next == x || b_.type(next).count() > largest_ || b_.rank(next) > 6) return;
    const auto is_excluded = [&](const ir::Node& node) { return !is_allowed(node); };
    if (!is_allowed(b_.element(next)) || ir::any_node(b_.finish({next}), is_excluded)) return;
    values_.push_back(next);
    if (one_in(6)) results_.push_back(next);
  }

  bool is_allowed(ElementType type) const {
    return domain_.types.empty() || std::ranges::count(domain_.types, type) > 0;
  }

  bool is_allowed(const ir::Node& node) const {
    const bool is_leaf = node.is(ir::kArgument) || node.is(ir::kConstant) || node.is(ir::kResult) ||
                         (node.is(ir::kBroadcastInDim) && node.ints("dims").empty());
    return is_leaf || domain_.ops.empty() || std::ranges::count(domain_.ops, node.op->name) > 0;
  }

  ElementType any_element() {
    if (!domain_.types.empty()) return pick(domain_.types);
    return ir::kElementTypes[between(0, std::size(ir::kElementTypes) - 1)];
  }

  /// On both sides of each vector width and tile.
  int64_t size() {
    if (one_in(60)) return 0;
    if (largest_ >= kCacheSized && one_in(2)) return between(40, 1100);
    if (one_in(2)) return between(1, 9);
    return pick<int64_t>({1, 12, 15, 16, 17, 23, 24, 25, 31, 32, 33, 63, 64, 65, 128, 259});
  }

  Ints shape() {
    constexpr int64_t kLargestIfEmpty = 1 << 24;  // The limit on elements counts the other axes.
    Ints sizes;
    int64_t extent = 1;
    for (int64_t rank = pick<int64_t>({0, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 4, 4, 4, 4, 5}); rank > 0;
         --rank) {
      const int64_t n = size();
      const bool fits = ir::product(sizes) * n <= largest_ / 4 && extent * n <= kLargestIfEmpty;
      sizes.push_back(fits ? n : 1);
      extent *= std::max<int64_t>(sizes.back(), 1);
    }
    return sizes;
  }

  // What is known of a float value: its finite elements are whole, and at most this large.

  double magnitude(Value v) const {
    if (!ir::is_float(b_.element(v))) return b_.element(v) == I1 ? 1 : kUnbounded;
    const auto known = magnitudes_.find(v);
    return known == magnitudes_.end() ? kUnbounded : known->second;
  }

  Value bounded(Value v, double bound) {
    magnitudes_[v] = bound;
    return v;
  }

  /// Up to here, whole numbers add exactly, with bits to spare for Winograd's halves.
  double exact_limit(Value v) const {
    return ir::byte_size(b_.element(v)) == 2 && !strict_ ? 32 : 1 << 18;
  }

  /// `x`, made whole and small if it may be larger than `limit`.
  Value within(Value x, double limit) {
    if (!ir::is_float(b_.element(x)) || magnitude(x) <= std::max(limit, 1.0)) return x;
    const double bound = std::clamp(std::floor(limit), 1.0, 5.0);
    const Value small = b_.clamp(b_.splat_like(x, -bound), x, b_.splat_like(x, bound));
    return bounded(b_.apply(ScalarOp::RoundNearestEven, {small}), bound);
  }

  Value exact(Value x) { return strict_ ? x : within(x, exact_limit(x)); }

  Scalar element(ElementType type, bool has_specials, bool is_wild) {
    if (is_wild && one_in(2)) return {type, random_() >> (64 - ir::bit_width(type))};
    if (is_wild && ir::is_float(type)) return Scalar::of_float(type, between(-4000, 4000) / 997.0);
    if (!has_specials || !one_in(24)) {
      return Scalar::of_int(type, between(-kLeafMagnitude, kLeafMagnitude));
    }
    if (ir::is_float(type) && (!strict_ || one_in(2))) {
      return Scalar::of_float(type, one_in(2) ? -0.0 : std::nan(""));
    }
    return one_in(2) ? Scalar::lowest(type) : Scalar::highest(type);
  }

  Value leaf(const ir::Type& type, bool is_argument) {
    const bool has_specials = one_in(2),
               is_wild = one_in(4) && (strict_ || !ir::is_float(type.element));
    ir::Tensor tensor(type);
    std::swap(random_, elements_);
    for (int64_t k = 0; k < type.count(); ++k) {
      tensor.set(k, element(type.element, has_specials, is_wild));
    }
    std::swap(random_, elements_);
    is_argument &= depth_ == 0;  // A body is closed.
    if (is_argument) arguments_.push_back(tensor);
    return bounded(is_argument ? b_.argument(type) : b_.constant(tensor),
                   is_wild ? kUnbounded : kLeafMagnitude);
  }

  Value leaf(const ir::Type& type) { return leaf(type, one_in(2)); }
  Value fill_for(Value x) {
    return one_in(2) ? bounded(b_.scalar({b_.element(x), 0}), 0) : leaf({b_.element(x), {}});
  }

  /// Another value of the same type: an earlier one, a new one, or a broadcast.
  Value partner(Value x) {
    Values alike;
    std::ranges::copy_if(values_, std::back_inserter(alike),
                         [&](Value v) { return b_.type(v) == b_.type(x); });
    if (!alike.empty() && one_in(3)) return pick(alike);
    if (one_in(3)) return leaf(b_.type(x));
    const Ints axes = one_in(2) ? Ints() : some_axes(b_.rank(x));
    const Value source = leaf({b_.element(x), ir::pick(b_.shape(x), axes)});
    return bounded(b_.broadcast(source, b_.shape(x), axes), magnitude(source));
  }

  /// For an op whose elements are copies of its operands'.
  Value copied(Value result, const Values& from) {
    double bound = 0;
    for (const Value v : from) bound = std::max(bound, magnitude(v));
    return bounded(result, bound);
  }

  Value arithmetic(Value x) {
    using enum ScalarOp;
    const ScalarOp op = pick<ScalarOp>({Add, Add, Subtract, Multiply, Multiply, Maximum, Minimum});
    if (op == Subtract && b_.element(x) == I1) return x;
    Values pair{x, partner(x)};
    if (op == Maximum || op == Minimum) return copied(b_.apply(op, pair), pair);
    for (Value& v : pair) v = strict_ ? v : within(v, std::sqrt(exact_limit(v)));
    if (one_in(2)) std::swap(pair[0], pair[1]);
    const double a = magnitude(pair[0]), c = magnitude(pair[1]);
    return bounded(b_.apply(op, pair),
                   op == Multiply ? std::max(a, 1.0) * std::max(c, 1.0) : a + c);
  }

  Value any_function(Value x) {
    using enum ScalarOp;
    std::vector<ScalarOp> ops;
    for (const ir::ScalarOpInfo& op : ir::scalar_ops()) {
      if (op.op <= Ge && (op.accepts & ir::type_class(b_.element(x))) != 0) ops.push_back(op.op);
    }
    const bool is_relaxed_float = !strict_ && ir::is_float(b_.element(x));
    if (is_relaxed_float) {
      ops = {Negate, Abs, Sign, Floor, Tanh, Erf, Sine, Cosine, IsFinite, Lt, Ge, Eq};
    }
    if (strict_ && ir::is_float(b_.element(x))) ops.insert(ops.end(), 3, Fma);
    const ScalarOp op = pick(ops);
    if (op == Fma) return exact(b_.apply(Fma, {x, partner(x), partner(x)}));
    if (is_relaxed_float) x = within(x, 9);
    const Value y = b_.apply(op, ir::info(op).arity == 1 ? Values{x} : Values{x, partner(x)});
    if (b_.element(y) != b_.element(x)) {
      const Values sides{x, partner(x)};
      return copied(b_.apply(Select, {y, sides[0], sides[1]}), sides);
    }
    return op == Negate || op == Abs ? copied(y, {x}) : exact(y);
  }

  /// By a power of two, of a multiple of it, so that the quotient is whole.
  Value divided(Value x) {
    if (!ir::is_float(b_.element(x))) return x;
    x = within(x, exact_limit(x) / 4);
    const Ints axes = some_axes(b_.rank(x));
    const Value choice = leaf({I1, ir::pick(b_.shape(x), axes)});
    const auto number = [&](double value) {
      return b_.splat(Scalar::of_float(b_.element(x), value), b_.shape(choice));
    };
    const Value divisor =
        one_in(2) ? number(2) : b_.apply(ScalarOp::Select, {choice, number(-2), number(4)});
    const Value multiple = b_.apply(ScalarOp::Multiply, {x, b_.splat_like(x, 4)});
    return bounded(b_.apply(ScalarOp::Divide, {multiple, b_.broadcast(divisor, b_.shape(x), axes)}),
                   2 * magnitude(x));
  }

  Value converted(Value x) {
    const ElementType to = any_element();
    // The bits of a NaN are free, so none are taken from floats.
    if (strict_ && ir::is_integer(b_.element(x)) && ir::is_float(to) &&
        ir::byte_size(to) == ir::byte_size(b_.element(x))) {
      return b_.bitcast(x, to);
    }
    if (ir::is_integer(b_.element(x)) && ir::is_integer(to) &&
        ir::byte_size(to) <= ir::byte_size(b_.element(x)) && one_in(3)) {
      return b_.bitcast(x, to);
    }
    const Value y = b_.convert(x, to);
    return exact(y == x ? x : bounded(y, magnitude(x) <= 256 ? magnitude(x) : kUnbounded));
  }

  Value reshaped(Value x) {
    Ints sizes = b_.shape(x);
    const int64_t axis = between(0, std::ssize(sizes));
    if (axis + 1 < std::ssize(sizes) && one_in(2)) {
      sizes[axis] *= sizes[axis + 1];
      sizes.erase(sizes.begin() + axis + 1);
    } else if (const int64_t factor = between(1, 8);
               axis < std::ssize(sizes) && sizes[axis] % factor == 0) {
      sizes[axis] /= factor;
      sizes.insert(sizes.begin() + axis + between(0, 1), factor);
    } else {
      sizes = shuffled(sizes);
    }
    return b_.reshape(x, sizes);
  }

  Value broadcast(Value x) {
    Ints sizes = b_.shape(x);
    const int64_t axis = between(0, b_.rank(x));
    sizes.insert(sizes.begin() + axis, size());
    return b_.broadcast(x, sizes, ir::other_axes(b_.rank(x) + 1, {axis}));
  }

  Value sliced(Value x) {
    Ints start, limit;
    for (const int64_t n : b_.shape(x)) {
      start.push_back(one_in(2) ? 0 : between(0, n / 2));
      limit.push_back(one_in(2) ? n : n - between(0, n / 3));
    }
    return b_.slice(x, start, limit, amounts(b_.rank(x), 1, 1, one_in(2) ? 1 : 3));
  }

  Value padded(Value x) {
    const int rank = b_.rank(x);
    const Value fill = fill_for(x);
    const Ints low = amounts(rank, 0, b_.type(x).count() > 0 && one_in(3) ? -1 : 0, 3);
    const Ints high = amounts(rank, 0, 0, 3);
    return copied(b_.pad(x, fill, low, high, amounts(rank, 0, 0, one_in(3) ? 2 : 0)), {x, fill});
  }

  /// Packs, and usually unpacks again after some arithmetic.
  Value packed(Value x) {
    const Ints pos = shuffled(some_axes(b_.rank(x))), outer = shuffled(ir::range(0, b_.rank(x)));
    if (b_.rank(x) + pos.size() > 6) return x;
    const std::vector<ir::Attribute> tiling{pos, amounts(std::ssize(pos), 2, 1, 8), outer};
    const Value fill = fill_for(x);
    Value y = copied(b_.add(ir::kPack, {x, fill}, tiling), {x, fill});
    if (one_in(3) || b_.type(y).count() > largest_) return y;
    if (one_in(2)) y = one_in(2) ? arithmetic(y) : any_function(y);
    return copied(b_.add(ir::kUnpack, {y}, ir::join(tiling, {b_.shape(x)})), {y});
  }

  Value concatenated(Value x, int64_t axis) {
    const Value whole = partner(x);
    const Value part = b_.slice_axis(whole, axis, 0, between(0, b_.shape(x)[axis]));
    return copied(b_.concatenate(pick<Values>({{x, part}, {part, x, part}, {x, whole}}), axis),
                  {x, whole});
  }

  /// Combines `terms` elements of `x` into each of the result's.
  template <class Make>
  Value combined(Value x, int64_t terms, Make make) {
    using enum ScalarOp;
    const ScalarOp op = ir::is_float(b_.element(x))
                            ? pick<ScalarOp>({Add, Add, Maximum, Minimum})
                            : pick<ScalarOp>({Add, Maximum, Multiply, And, Xor});
    if (op == Add && ir::is_float(b_.element(x))) {
      if (terms > exact_limit(x)) return x;
      x = within(x, exact_limit(x) / std::max<int64_t>(terms, 1));
      return bounded(make(x, b_.scalar({b_.element(x), 0}), op),
                     magnitude(x) * std::max<int64_t>(terms, 1));
    }
    const Value y = make(x, b_.scalar(ir::identity(op, b_.element(x))), op);
    return strict_ ? copied(y, {x}) : exact(y);
  }

  Value reduced(Value x) {
    const Ints axes = some_axes(b_.rank(x)), sizes = b_.shape(x);
    const Value total = combined(
        x, ir::product(ir::pick(sizes, axes)),
        [&](Value v, Value initial, ScalarOp op) { return b_.reduce(v, initial, axes, op); });
    if (total == x || !one_in(3)) return total;
    const Value spread = b_.broadcast(total, sizes, ir::other_axes(b_.rank(x), axes));
    return copied(b_.apply(ScalarOp::Maximum, {x, spread}), {x, total});
  }

  ir::Window window(int axes) {
    const int64_t dilation = one_in(4) ? 2 : 1;
    return {amounts(axes, 1, 1, one_in(2) ? 1 : 2), amounts(axes, 0, 0, 2), amounts(axes, 0, 0, 2),
            amounts(axes, 1, 1, dilation), amounts(axes, 1, 1, dilation)};
  }

  Value pooled(Value x) {
    const Ints sizes = amounts(b_.rank(x), 1, 1, 3);
    return combined(x, ir::product(sizes), [&](Value v, Value initial, ScalarOp op) {
      return b_.reduce_window(v, initial, sizes, window(b_.rank(x)), op);
    });
  }

  /// Overlapping windows as new axes, which is an index map that no simpler op has.
  Value unfolded(Value x) {
    const Ints sizes = amounts(b_.rank(x), 1, 1, 3);
    const Value fill = fill_for(x);
    const Value all = ir::windows(b_, x, fill, sizes, window(b_.rank(x)));
    const Ints places = ir::pick(b_.shape(all), ir::range(0, b_.rank(x)));
    return copied(b_.reshape(all, ir::join(places, {ir::product(sizes)})), {x, fill});
  }

  /// Usually the type of `x`, and otherwise a wider one.
  ElementType sum_type(Value x) {
    const ElementType type = b_.element(x);
    if (type == I1 || ir::byte_size(type) > 2 || one_in(2)) return type;
    return ir::is_float(type) ? F32 : I32;
  }

  /// `x` with itself, along its last axis, as attention scores are.
  Value squared(Value x) {
    const int rank = b_.rank(x);
    const int64_t terms = std::max<int64_t>(b_.shape(x).back(), 1);
    const double room = std::sqrt(exact_limit(x) / terms);
    if (rank < 2 || b_.type(x).count() * b_.shape(x)[rank - 2] > 10 * largest_ || room < 1) {
      return x;
    }
    const Value a = within(x, room), c = one_in(2) ? a : within(partner(x), room);
    const Ints batch = ir::range(0, rank - 2);
    return bounded(
        b_.dot(a, c, ir::join(batch, {rank - 2, -1}), ir::join(batch, {rank - 1, -1}), sum_type(x)),
        std::max(magnitude(a), 1.0) * std::max(magnitude(c), 1.0) * terms);
  }

  /// A sum of `terms` products of `x` with new weights of the given shape.
  template <class Make>
  Value contracted(Value x, const Ints& weights, int64_t terms, Make make) {
    const double room = exact_limit(x) / kLeafMagnitude / std::max<int64_t>(terms, 1);
    if (ir::product(weights) > largest_ || (ir::is_float(b_.element(x)) && room < 1)) return x;
    x = within(x, room);
    const Value w = within(leaf({b_.element(x), weights}), kLeafMagnitude);
    return bounded(make(x, w), std::max(magnitude(x), 1.0) * kLeafMagnitude * terms);
  }

  Value dotted(Value x) {
    Ints x_labels, w_labels, sizes;
    int64_t kept = 0, summed = 0, terms = 1;
    for (int axis = 0; axis < b_.rank(x); ++axis) {
      const bool sums = one_in(axis + 1 == b_.rank(x) && summed == 0 ? 1 : 4) && !one_in(12);
      x_labels.push_back(sums ? --summed : kept++);
      if (sums) terms *= b_.shape(x)[axis];
      if (!sums && !one_in(4)) continue;
      w_labels.push_back(x_labels.back());
      sizes.push_back(b_.shape(x)[axis]);
    }
    const int64_t columns = size();
    if (b_.type(x).count() * columns > 10 * largest_) return x;
    if (!one_in(6)) {
      w_labels.push_back(kept);
      sizes.push_back(columns);
    }
    const Ints order =
        one_in(2) ? shuffled(ir::range(0, sizes.size())) : ir::range(0, sizes.size());
    return contracted(x, ir::pick(sizes, order), terms, [&](Value v, Value w) {
      return b_.dot(v, w, x_labels, ir::pick(w_labels, order), sum_type(v));
    });
  }

  Value convolved(Value x) {
    const int space = b_.rank(x) - 2;
    if (space < 1 || space > 3) return x;
    const int64_t features = b_.shape(x).back();
    int64_t groups = pick<int64_t>({1, 1, 1, 2, features});
    if (groups == 0 || features % groups != 0) groups = 1;
    const bool is_common = one_in(2);
    Ints weights = is_common ? Ints(space, 3) : amounts(space, 1, 1, 3);
    weights.push_back(features / groups);
    const int64_t terms = ir::product(weights);
    weights.push_back(groups * (groups > 2 ? between(1, 2) : size()));
    if (b_.type(x).count() * weights.back() / groups > 4 * largest_) return x;
    const ir::Window how =
        is_common ? ir::Window{{}, Ints(space, 1), Ints(space, 1)} : window(space);
    return contracted(x, weights, terms, [&](Value v, Value w) {
      return b_.convolution(v, w, how, groups, sum_type(v));
    });
  }

  Value indexed(Value x, int64_t axis) {
    const ElementType index_type = pick<ElementType>({I32, I64, U8});
    if (one_in(3) && b_.shape(x)[axis] > 0) {
      return copied(b_.gather(x, leaf({index_type, {size()}}), axis), {x});
    }
    Ints sizes;
    Values starts;
    for (const int64_t n : b_.shape(x)) {
      sizes.push_back(between(std::min<int64_t>(n, 1), n));
      starts.push_back(leaf({index_type, {}}));
    }
    const Value part = copied(b_.add(ir::kDynamicSlice, ir::join({x}, starts), {sizes}), {x});
    if (one_in(3)) return part;
    if (one_in(2)) std::ranges::reverse(starts);
    const Value update = arithmetic(part);
    return copied(b_.add(ir::kDynamicUpdateSlice, ir::join({x, update}, starts)), {x, update});
  }

  static ir::Bodies scalar_body(const std::vector<ElementType>& arguments,
                                const std::function<Values(ir::Builder&, const Values&)>& results) {
    ir::Builder b;
    Values xs;
    for (const ElementType element : arguments) xs.push_back(b.argument({element, {}}));
    return {ir::make_body(b.finish(results(b, xs)))};
  }

  Value sorted(Value x, int64_t axis) {
    // Comparing as integers gives an ordering even with NaN.
    const auto before =
        scalar_body({b_.element(x), b_.element(x)}, [](ir::Builder& s, const Values& v) {
          return Values{s.apply(ScalarOp::Lt, {s.convert(v[0], I8), s.convert(v[1], I8)})};
        });
    return copied(b_.add_opaque(ir::kSort, {x}, {axis, before})[0], {x});
  }

  Value folded(Value x, int64_t axis) {
    const ElementType type = b_.element(x);
    const auto argmax = scalar_body({type, I32, type, I32}, [](ir::Builder& s, const Values& v) {
      const Value wins = s.apply(ScalarOp::Gt, {v[2], v[0]});
      return Values{s.apply(ScalarOp::Select, {wins, v[2], v[0]}),
                    s.apply(ScalarOp::Select, {wins, v[3], v[1]})};
    });
    const Values operands{x, b_.iota(b_.type(x).with(I32), axis), fill_for(x), leaf({I32, {}})};
    return copied(pick(b_.add_opaque(ir::kFold, operands, {Ints{axis}, argmax})), {x, operands[2]});
  }

  Value scattered(Value x) {
    Ints rows = b_.shape(x);
    rows[0] = between(0, 9);
    const auto larger = scalar_body(
        {b_.element(x), b_.element(x)},
        [](ir::Builder& s, const Values& v) { return Values{s.apply(ScalarOp::Maximum, v)}; });
    const Values operands{x, leaf({I64, {rows[0]}}), leaf({b_.element(x), rows})};
    return copied(b_.add_opaque(ir::kScatter, operands, {larger})[0], {x, operands[2]});
  }

  /// Takes a counter and two tensors, and gives the next three.
  ir::Body step_body(const ir::Type& type) {
    Grower body(random_(), domain_, depth_ + 1);
    ir::Builder& b = body.b_;
    const Value counter = b.argument({I32, {}});
    body.values_ = {b.argument(type), b.argument(type)};
    for (int tries = 0; tries < 4; ++tries) {
      const Value next = body.grow(body.exact(body.pick(body.values_)));
      if (b.type(next) == type) body.values_.push_back(next);
    }
    const Value next_count = b.apply(ScalarOp::Add, {counter, b.splat_like(counter, 1)});
    return ir::make_body(b.finish({next_count, body.values_.back(), body.pick(body.values_)}));
  }

  Value controlled(Value x) {
    if (depth_ > 1 || b_.type(x).count() > largest_ / 10) return x;
    const ir::Type type = b_.type(x);
    const Values state{b_.scalar(Scalar::of_int(I32, between(0, 4))), x, partner(x)};
    if (one_in(3)) {
      const ir::Bodies branches{step_body(type), step_body(type)};
      const Values operands = ir::join({leaf({I32, {}})}, state);
      return exact(b_.add_opaque(ir::kCase, operands, {branches})[between(1, 2)]);
    }
    ir::Builder test;
    const Value count = test.argument({I32, {}});
    test.argument(type);
    test.argument(type);
    const Value goes_on = test.apply(ScalarOp::Lt, {count, test.splat_like(count, 4)});
    const ir::Bodies bodies{ir::make_body(test.finish({goes_on})), step_body(type)};
    return exact(b_.add_opaque(ir::kWhile, state, {bodies})[between(1, 2)]);
  }

  Value behind_barrier(Value x) {
    const Values both{x, partner(x)};
    return copied(b_.add_opaque(ir::kBarrier, both, {})[between(0, 1)], both);
  }

  /// One step taken twice and joined, which gives rules something to factor or merge. The two may
  /// share their input, their weights, or neither.
  Value grown_twice(Value x) {
    const Value other = one_in(2) ? x : partner(x);
    const bool same_weights = one_in(2);
    const std::mt19937_64 choices = random_, elements = elements_;
    const Value first = grow(x);
    random_ = choices;
    if (same_weights) elements_ = elements;
    const Value second = grow(other);
    if (b_.type(first) != b_.type(second) || b_.type(first).count() > largest_) return first;
    if (b_.rank(first) > 0 && one_in(3)) {
      return copied(b_.concatenate({first, second}, between(0, b_.rank(first) - 1)),
                    {first, second});
    }
    const Value a = within(first, exact_limit(first) / 2),
                c = within(second, exact_limit(first) / 2);
    return bounded(b_.apply(ScalarOp::Add, {a, c}), magnitude(a) + magnitude(c));
  }

  Value grow(Value x) {
    const int rank = b_.rank(x);
    const int64_t axis = between(0, std::max(rank - 1, 0));
    using Move = std::pair<int, std::function<Value()>>;  // With its weight.
    std::vector<Move> moves{{8, [&] { return arithmetic(x); }},
                            {9, [&] { return any_function(x); }},
                            {2, [&] { return converted(x); }},
                            {1, [&] { return divided(x); }},
                            {4, [&] { return copied(reshaped(x), {x}); }},
                            {2, [&] { return copied(broadcast(x), {x}); }},
                            {1, [&] { return controlled(x); }},
                            {1, [&] { return behind_barrier(x); }},
                            {1, [&] {
                               const Values three{partner(x), x, partner(x)};
                               return copied(b_.clamp(three[0], x, three[2]), three);
                             }}};
    const std::vector<Move> with_axes{
        {5, [&] { return copied(b_.transpose(x, shuffled(ir::range(0, rank))), {x}); }},
        {5, [&] { return copied(sliced(x), {x}); }},
        {5, [&] { return padded(x); }},
        {2, [&] { return copied(b_.reverse(x, some_axes(rank)), {x}); }},
        {2, [&] { return concatenated(x, axis); }},
        {2, [&] { return packed(x); }},
        {4, [&] { return reduced(x); }},
        {3, [&] { return pooled(x); }},
        {1, [&] { return unfolded(x); }},
        {2, [&] { return squared(x); }},
        {7, [&] { return dotted(x); }},
        {7, [&] { return convolved(x); }},
        {3, [&] { return indexed(x, axis); }},
        {1, [&] { return bounded(b_.iota(b_.type(x), axis), b_.shape(x)[axis]); }},
        {1, [&] {
           return one_in(3) ? sorted(x, axis) : one_in(2) ? folded(x, axis) : scattered(x);
         }}};
    if (rank > 0) moves = ir::join(moves, with_axes);
    int total = 0;
    for (const Move& option : moves) total += option.first;
    int64_t ticket = between(1, total);
    return std::ranges::find_if(moves, [&](const Move& m) { return (ticket -= m.first) <= 0; })
        ->second();
  }

  const properties::Domain& domain_;
  std::mt19937_64 elements_;  ///< Apart, so that a step can be taken again on other data.
  int64_t largest_;
  bool strict_;
  int depth_;
  ir::Builder b_;
  Values values_, results_;
  std::vector<ir::Tensor> arguments_;
  std::map<Value, double> magnitudes_;
};

}  // namespace

Specimen random_specimen(uint32_t seed, const properties::Domain& domain) {
  return Grower(seed, domain).run();
}

}  // namespace isoform::driver
