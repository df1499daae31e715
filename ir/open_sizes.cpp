#include "ir/open_sizes.h"

#include <algorithm>
#include <ranges>

#include "ir/affine/integers.h"
#include "ir/affine/open.h"
#include "ir/limits.h"
#include "support/error.h"
#include "support/text.h"

namespace isoform::ir {
namespace {

using Need = Undecided::Need;

constexpr int kMostReadings = 200, kMostForks = 4;
/// A size that must be taken apart by remainders gets a kernel for each, so only while they are
/// few.
constexpr int64_t kMostRemainders = 64;

const AffineAtom& atom_of(const Affine& size) { return *size.terms()[0].atom; }
int number_of(const Affine& size) { return atom_of(size).index; }

/// The divisor of an innermost division of an open size.
std::optional<int64_t> first_divisor(const Affine& e) {
  for (const AffineTerm& term : e.terms()) {
    const AffineAtom& atom = *term.atom;
    if (const auto inner = first_divisor(atom.lhs)) return inner;
    const bool divides =
        atom.kind == AffineAtom::Kind::FloorDiv || atom.kind == AffineAtom::Kind::Mod;
    if (divides && atom.rhs.is_constant()) return atom.rhs.constant();
  }
  return std::nullopt;
}

class SizeSolver {
 public:
  SizeSolver(std::vector<Dimension> dimensions, std::vector<SizeCondition> conditions,
             const std::optional<Ints>& call)
      : boundary_{.dimensions = std::move(dimensions), .conditions = std::move(conditions)},
        call_(call) {
    for (Dimension& dimension : boundary_.dimensions) {
      const int k = static_cast<int>(sizes_.size());
      sizes_.push_back(Affine::open(k, dimension.range.low, dimension.range.high));
      dimension.open_size = Affine::symbol(k);
    }
    open_ = sizes_;
  }

  Program solve(const SizedReader& read) && {
    for (int readings = 0;; ++readings) {
      try {
        Program program = read(sizes_);
        Boundary boundary = program.boundary();
        boundary.dimensions = std::move(boundary_.dimensions);
        boundary.conditions = std::move(boundary_.conditions);
        return std::move(program).with(std::move(boundary));
      } catch (const Undecided& question) {
        asker_ = question.asker;
        if (!call_ && question.need == Need::Answer &&
            open_sizes_in(question.constraint.value).size() > 1)
          return on_the_only_side(question.constraint, read);
        if (readings == kMostReadings) fix_all();
        if (readings < kMostReadings) answer(question);
      } catch (const Interrupted&) {
        throw;
      } catch (const Error& error) {
        if (!call_) fail("{}\nnote: {}", error.what(), legend());
        read_at_the_call(read);
        if (!is_open(sizes_)) throw;
        asker_ = error.what();  // Only the open reading is at fault.
        fix_all();
      }
    }
  }

 private:
  const std::vector<Dimension>& dimensions() const { return boundary_.dimensions; }
  Affine over_dimensions(const Affine& e) const { return e.at_sizes(open_sizes_of(dimensions())); }
  int64_t at_call(const Affine& e) const { return over_dimensions(e).evaluate({}, *call_); }
  std::string text(const Constraint& c) const {
    return spelled(Constraint{over_dimensions(c.value), c.is_equality}, dimensions());
  }

  std::string legend() const {
    std::vector<std::string> parts;
    for (const Affine& size : open_) {
      if (size.is_open())
        parts.push_back(size.str() + " is " + spelled(over_dimensions(size), dimensions()));
    }
    return joined(parts);
  }

  /// A comparison of sizes often has one outcome that later ops rule out, as a decoder's mask that
  /// is shorter than its cache.
  Program on_the_only_side(const Constraint& c, const SizedReader& read) const {
    std::vector<Program> sides;
    const std::vector<Constraint> outcomes = c.is_equality
                                                 ? std::vector{c, {c.value - 1}, {-c.value - 1}}
                                                 : std::vector{c, {-c.value - 1}};
    for (const Constraint& outcome : outcomes) {
      try {
        SizeSolver side = *this;
        if (++side.forks_ > kMostForks || outcome.decided() == false ||
            !side.tie(outcome, open_sizes_in(c.value)))
          continue;
        sides.push_back(std::move(side).solve(read));
      } catch (const Interrupted&) {
        throw;
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): no call has this outcome.
      }
    }
    if (sides.size() != 1) refuse_both_sides(c);
    return std::move(sides[0]);
  }

  [[noreturn]] void refuse_both_sides(const Constraint& c) const {
    fail("{} does one thing if {}, and another if not: give a range on one side", asker_, text(c));
  }

  /// For the message, which then has numbers.
  void read_at_the_call(const SizedReader& read) const {
    try {
      read(to_affines(*call_));
    } catch (const Interrupted&) {
      throw;
    } catch (const Error& error) {
      const std::string sizes = joined(range(0, std::ssize(sizes_)), ", ", [&](int64_t k) {
        return fmt::format("{} = {}", dimensions()[k].name, (*call_)[k]);
      });
      fail("{}\nnote: the call has {}{}", error.what(), sizes,
           unmet_.empty() ? "" : ", and this needs " + unmet_);
    }
  }

  void require(const Constraint& c) {
    boundary_.conditions.push_back({{over_dimensions(c.value), c.is_equality}, asker_});
  }

  /// `size` becomes `value`, in which a new open size `successor` may have its number.
  void replace(const Affine& size, const Affine& value, const Affine& successor = 0,
               const Affine& meaning = 0) {
    const int k = number_of(size);
    boundary_.dimensions[k].open_size = over_dimensions(meaning);
    Affines substitution = open_;
    substitution[k] = value;
    for (Affine& e : sizes_) e = e.at_sizes(substitution);
    open_[k] = successor;
  }

  void narrow(const Affine& size, int64_t low, int64_t high) {
    if (low > atom_of(size).lhs.offset()) require(at_least(size, low));
    if (high < atom_of(size).rhs.offset()) require(at_least(high, size));
    const Affine narrower = Affine::open(number_of(size), low, high);
    replace(size, narrower, narrower, size);
  }

  void fix(const Affine& size) {
    if (!call_) {
      fail("{} needs {} as a number, so one library cannot serve a range of it", asker_,
           spelled(over_dimensions(size), dimensions()));
    }
    boundary_.dimensions[number_of(size)].fixed_by = asker_;
    narrow(size, at_call(size), at_call(size));
  }

  void fix_all() {
    for (const Affine& size : Affines(open_)) {
      if (size.is_open()) fix(size);
    }
  }

  void answer(const Undecided& question) {
    const Affine& value = question.constraint.value;
    const Affines sizes = open_sizes_in(value);
    if (question.need == Need::Number) {
      const auto [low, high] = open_range(value);
      if (!call_ || sizes.size() > 1 || high - low >= kMostRemainders || !split(value, question))
        fix(sizes.back());
      return;
    }
    Constraint known = question.constraint;
    if (call_) {
      const int64_t here = at_call(value);
      const bool holds = known.is_equality ? here == 0 : here >= 0;
      if (!holds && question.need == Need::Truth) unmet_ = text(known);
      if (!holds) known = {here > 0 ? value - 1 : -value - 1};
    } else if (question.need == Need::Answer && !first_divisor(value)) {
      refuse_both_sides(known);
    }
    if (sizes.size() == 1 ? !bound(known, sizes[0]) && !split(value, question) : !tie(known, sizes))
      fix(sizes.back());
  }

  /// Cuts the range of the one size in a constraint that only grows or only falls with it.
  bool bound(const Constraint& known, const Affine& size) {
    const auto linear = [](const auto& self, const Affine& e) -> bool {
      const AffineAtom& atom = *e.terms()[0].atom;
      return e.terms().size() == 1 &&
             (atom.is_variable() ||
              (atom.kind == AffineAtom::Kind::FloorDiv && self(self, atom.lhs)));
    };
    if (!linear(linear, known.value)) return false;
    const auto at = [&](int64_t n) {
      return known.value.at_sizes(Affines(open_.size(), n)).constant();
    };
    const int64_t low = atom_of(size).lhs.offset(), high = atom_of(size).rhs.offset();
    const int64_t sign = at(high) >= at(low) ? 1 : -1;
    const auto first_from = [&](int64_t least) {
      return *std::ranges::partition_point(std::views::iota(low, high + 1),
                                           [&](int64_t n) { return sign * at(n) < least; });
    };
    const int64_t begin = sign > 0 || known.is_equality ? first_from(0) : low;
    const int64_t end = sign < 0 || known.is_equality ? first_from(1) : high + 1;
    // How two dimensions differ has no range that the user gave.
    const bool is_difference = over_dimensions(size).terms().size() > 1 && begin < end;
    if (!call_ && !is_difference)
      fail("{} needs {}, which is not so for the whole range", asker_, text(known));
    if (begin == low && end > high) return false;
    narrow(size, begin, end - 1);
    return true;
  }

  /// Writes the one size in `e` as a multiple of a divisor and a remainder.
  bool split(const Affine& e, const Undecided& question) {
    const std::optional<int64_t> divisor = first_divisor(e);
    if (!divisor || *divisor > kMostRemainders) return false;
    const Affine size = open_sizes_in(e)[0];
    const auto quotient_for = [&](int64_t remainder) {
      return Affine::open(number_of(size),
                          -floor_quotient(remainder - atom_of(size).lhs.offset(), *divisor),
                          floor_quotient(atom_of(size).rhs.offset() - remainder, *divisor));
    };
    Ints remainders = call_ ? Ints{floor_remainder(at_call(size), *divisor)} : range(0, *divisor);
    if (!call_) {
      std::erase_if(remainders, [&](int64_t r) {
        const Affine there = e.at_sizes(Affines(open_.size(), quotient_for(r) * *divisor + r));
        return question.need == Need::Truth &&
               Constraint{there, question.constraint.is_equality}.decided() == false;
      });
      if (remainders.size() != 1) {
        fail("{} depends on {} modulo {}, so one library cannot serve a range of it", asker_,
             spelled(over_dimensions(size), dimensions()), *divisor);
      }
    }
    const Affine quotient = quotient_for(remainders[0]);
    require(equal(mod(size, *divisor), remainders[0]));
    replace(size, quotient * *divisor + remainders[0], quotient, floordiv(size, *divisor));
    return true;
  }

  /// Solves a constraint for one of its sizes: as the others give it, or as that and some more.
  bool tie(const Constraint& known, const Affines& sizes) {
    std::optional<std::pair<Affine, Affine>> best;
    for (const int sign : {1, -1}) {
      for (const Affine& size : sizes) {
        const Affine rest = size - known.value * sign;
        if ((sign < 0 && !known.is_equality) || std::ranges::count(open_sizes_in(rest), size) > 0)
          continue;
        const auto merit = [](const auto& way) {
          return std::pair(open_range(way.second).low >= 0, number_of(way.first));
        };
        if (!best || merit(std::pair(size, rest)) > merit(*best)) best = {size, rest};
      }
    }
    if (!best) return false;
    const auto& [size, rest] = *best;
    require(known);
    if (!known.is_equality) {
      const Affine more = Affine::open(number_of(size), 0, open_range(known.value).high);
      replace(size, rest + more, more, known.value);
      return true;
    }
    // Its class would only part sizes that have one program.
    Dimension& dimension = boundary_.dimensions[number_of(size)];
    if (call_ && sizes_[number_of(size)] == size) dimension.range = {0, kMaxElements};
    replace(size, rest);
    return true;
  }

  Boundary boundary_;
  const std::optional<Ints>& call_;
  Affines sizes_;  ///< Of each dimension, over the open sizes.
  Affines open_;   ///< The open size with each number, or a constant where none is left.
  int forks_ = 0;
  std::string asker_;
  std::string unmet_;  ///< The last requirement that the call does not meet.
};

}  // namespace

Interval class_of(int64_t size, bool is_batch, bool sets_one_apart) {
  // The first classes end here, and each later one so many times further. Memory is laid out for
  // the end of a class, and work is priced at its middle.
  constexpr int64_t kFirstBatches = 16, kFirstSizes = 512, kClassRatio = 4;
  const int64_t least = sets_one_apart ? 2 : 1;
  if (size < least) return {size, size};
  Interval sizes{least, is_batch ? kFirstBatches : kFirstSizes};
  while (sizes.high < size) sizes = {sizes.high + 1, sizes.high * kClassRatio};
  return sizes;
}

Program read_with_open_sizes(std::vector<Dimension> dimensions,
                             std::vector<SizeCondition> conditions, const std::optional<Ints>& call,
                             const SizedReader& read) {
  if (dimensions.empty()) return read({});
  return SizeSolver(std::move(dimensions), std::move(conditions), call).solve(read);
}

std::string spelled(const Affine& e, const std::vector<Dimension>& dimensions) {
  const std::string plain = e.str();
  std::string named;
  for (size_t at = 0; at < plain.size();) {
    const size_t end = std::min(plain.find_first_not_of("0123456789", at + 1), plain.size());
    const bool is_symbol = plain[at] == 's' && end > at + 1;
    named += is_symbol ? dimensions.at(std::stoi(plain.substr(at + 1))).name : plain.substr(at, 1);
    at = is_symbol ? end : at + 1;
  }
  return named;
}

std::string spelled(const Constraint& constraint, const std::vector<Dimension>& dimensions) {
  Affine left = std::max<int64_t>(constraint.value.offset(), 0);
  for (const AffineTerm& term : constraint.value.terms()) {
    if (term.coefficient > 0) left = left + Affine::of_terms({term}, 0);
  }
  const Affine right = left - constraint.value;
  const bool turns = left.is_constant() ||
                     (constraint.is_equality && right.size() > 0 && right.size() < left.size());
  return fmt::format("{} {} {}", spelled(turns ? right : left, dimensions),
                     constraint.is_equality ? "="
                     : turns                ? "<="
                                            : ">=",
                     spelled(turns ? left : right, dimensions));
}

std::vector<SizeCheck> size_checks(const Boundary& boundary) {
  std::vector<SizeCheck> checks;
  for (const Dimension& dimension : boundary.dimensions) {
    const Affine size = Affine::symbol(static_cast<int>(&dimension - boundary.dimensions.data()));
    const auto [low, high] = dimension.range;
    const std::string message =
        low == high
            ? fmt::format("dimension '{}' must be {}", dimension.name, low)
            : fmt::format("dimension '{}' must be from {} to {}", dimension.name, low, high);
    checks.insert(checks.end(), {{at_least(size, low), message}, {at_least(high, size), message}});
  }
  for (const auto& [constraint, asker] : boundary.conditions) {
    checks.push_back(
        {constraint, fmt::format("{} needs {}", asker, spelled(constraint, boundary.dimensions))});
  }
  return checks;
}

Affines open_sizes_of(const std::vector<Dimension>& dimensions) {
  Affines sizes;
  for (const Dimension& dimension : dimensions) sizes.push_back(dimension.open_size);
  return sizes;
}

}  // namespace isoform::ir
