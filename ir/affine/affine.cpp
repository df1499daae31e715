#include "ir/affine/affine.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "ir/affine/integers.h"
#include "ir/affine/open.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/interner.h"
#include "support/text.h"

namespace isoform::ir {

struct AffineSum {
  std::vector<AffineTerm> terms;
  uint64_t hash = 0;
  uint64_t dims = 0;
  int size = 0;
  bool is_open = false;

  friend bool operator==(const AffineSum&, const AffineSum&) = default;
};

namespace {

using AtomKind = AffineAtom::Kind;
using AtomPointer = std::shared_ptr<const AffineAtom>;

constexpr int kMaxAtoms = 100'000;
constexpr int kCachedDims = 64;

[[noreturn]] void refuse_overflow() { fail("a constant in an index is too large for 64 bits"); }

// The most negative value is refused too, so that every coefficient can be negated.
int64_t checked_add(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a) || a == INT64_MIN) refuse_overflow();
  return a;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a) || a == INT64_MIN) refuse_overflow();
  return a;
}

uint64_t dim_bit(int index) { return uint64_t{1} << std::min(index, 63); }

uint64_t dims_used(const Affine& e) {
  uint64_t used = 0;
  for (const AffineTerm& term : e.terms()) used |= term.atom->dims;
  return used;
}

Affine of_atom(AtomPointer atom) { return Affine::of_terms({{std::move(atom), 1}}, 0); }

Affine make_atom(AtomKind kind, int index, const Affine& lhs = 0, const Affine& rhs = 0) {
  AffineAtom atom{kind, index, lhs, rhs};
  atom.hash = hash_mix(hash_mix(hash_mix(static_cast<int>(kind), index), lhs.hash()), rhs.hash());
  atom.dims = kind == AtomKind::Dim ? dim_bit(index) : dims_used(lhs) | dims_used(rhs);
  atom.size = 1 + lhs.size() + rhs.size();
  return of_atom(intern(std::move(atom)));
}

bool atom_precedes(const AtomPointer& a, const AtomPointer& b) {
  return std::tie(a->kind, a->index, a->hash) < std::tie(b->kind, b->index, b->hash);
}

Affine scaled(const Affine& e, int64_t factor) {
  if (factor == 1) return e;
  std::vector<AffineTerm> terms(e.terms().begin(), e.terms().end());
  for (AffineTerm& term : terms) term.coefficient = checked_multiply(term.coefficient, factor);
  return Affine::of_terms(std::move(terms), checked_multiply(e.offset(), factor));
}

/// Products nest to the right over sorted factors, so that a monomial has one form.
Affine monomial(const AtomPointer& a, const AtomPointer& b) {
  std::vector<AtomPointer> factors;
  for (AtomPointer rest : {a, b}) {
    for (; rest->kind == AtomKind::Product; rest = rest->rhs.terms()[0].atom) {
      factors.push_back(rest->lhs.terms()[0].atom);
    }
    factors.push_back(rest);
  }
  std::ranges::sort(factors, atom_precedes);
  Affine result = of_atom(factors.back());
  for (size_t k = factors.size() - 1; k-- > 0;) {
    result = make_atom(AtomKind::Product, 0, of_atom(factors[k]), result);
  }
  return result;
}

/// e = divisor * quotient + rest, where the quotient takes every term that divides evenly.
std::pair<Affine, Affine> split_multiples(const Affine& e, int64_t divisor) {
  std::vector<AffineTerm> quotient, rest;
  for (const auto& [atom, coefficient] : e.terms()) {
    if (coefficient % divisor == 0) {
      quotient.push_back({atom, coefficient / divisor});
    } else {
      rest.push_back({atom, coefficient});
    }
  }
  return {Affine::of_terms(std::move(quotient), floor_quotient(e.offset(), divisor)),
          Affine::of_terms(std::move(rest), floor_remainder(e.offset(), divisor))};
}

int64_t common_factor(const Affine& e, int64_t divisor) {
  for (const AffineTerm& term : e.terms()) divisor = std::gcd(divisor, term.coefficient);
  return divisor;
}

int64_t positive_divisor(const Affine& divisor) {
  if (divisor.constant() < 1) fail("a divisor must be positive, not {}", divisor.constant());
  return divisor.constant();
}

bool is_by_constant(const AffineAtom& atom, AtomKind kind) {
  return atom.kind == kind && atom.rhs.is_constant();
}

Affine extremum(AtomKind kind, const Affine& a, const Affine& b) {
  if (std::ranges::equal(a.terms(), b.terms())) {
    return (a.offset() < b.offset()) == (kind == AtomKind::Min) ? a : b;
  }
  const bool in_order = b.is_constant() || (!a.is_constant() && a.hash() < b.hash());
  return in_order ? make_atom(kind, 0, a, b) : make_atom(kind, 0, b, a);
}

std::string operand_text(const Affine& e) {
  const bool bare = e.is_constant() || (e.size() == 1 && e.offset() == 0 &&  //
                                        e.terms()[0].coefficient == 1);
  return bare ? e.str() : "(" + e.str() + ")";
}

std::string atom_text(const AffineAtom& atom) {
  switch (atom.kind) {
    case AtomKind::Dim:
      return fmt::format("d{}", atom.index);
    case AtomKind::Symbol:
      return fmt::format("s{}", atom.index);
    case AtomKind::Open:
      return fmt::format("n{}", atom.index);
    case AtomKind::Product:
      return operand_text(atom.lhs) + " * " + operand_text(atom.rhs);
    case AtomKind::FloorDiv:
      return operand_text(atom.lhs) + " floordiv " + operand_text(atom.rhs);
    case AtomKind::Mod:
      return operand_text(atom.lhs) + " mod " + operand_text(atom.rhs);
    case AtomKind::Min:
      return fmt::format("min({}, {})", atom.lhs.str(), atom.rhs.str());
    case AtomKind::Max:
      return fmt::format("max({}, {})", atom.lhs.str(), atom.rhs.str());
  }
  bug("unknown kind of atom");
}

std::string list_text(const Affines& list) { return joined(list, ", ", &Affine::str); }

Affines symbol_list(int count, int first = 0) {
  Affines list;
  for (int k = 0; k < count; ++k) list.push_back(Affine::symbol(first + k));
  return list;
}

}  // namespace

Affine Affine::dim(int index) {
  static const Affines& common = *[] {
    auto* list = new Affines;
    for (int k = 0; k < kCachedDims; ++k) list->push_back(make_atom(AtomKind::Dim, k));
    return list;
  }();
  return index < kCachedDims ? common[index] : make_atom(AtomKind::Dim, index);
}

Affine Affine::symbol(int index) { return make_atom(AtomKind::Symbol, index); }

Affine Affine::open(int index, int64_t low, int64_t high) {
  return low == high ? low : make_atom(AtomKind::Open, index, low, high);
}

bool Affine::is_open() const { return sum_ && sum_->is_open; }

Affine Affine::of_terms(std::vector<AffineTerm> terms, int64_t offset) {
  Affine result(offset);
  std::ranges::sort(terms, atom_precedes, &AffineTerm::atom);
  for (size_t k = 1; k < terms.size(); ++k) {
    if (terms[k].atom != terms[k - 1].atom) continue;
    terms[k].coefficient =
        checked_add(std::exchange(terms[k - 1].coefficient, 0), terms[k].coefficient);
  }
  AffineSum sum{std::move(terms)};
  std::erase_if(sum.terms, [](const AffineTerm& term) { return term.coefficient == 0; });
  if (sum.terms.empty()) return result;
  for (const auto& [atom, coefficient] : sum.terms) {
    sum.hash = hash_mix(hash_mix(sum.hash, atom->hash), coefficient);
    sum.dims |= atom->dims;
    sum.size += atom->size;
    sum.is_open |= atom->kind == AtomKind::Open || atom->lhs.is_open() || atom->rhs.is_open();
    if (sum.size > kMaxAtoms) fail("an index expression is past the limit of {} terms", kMaxAtoms);
  }
  result.sum_ = intern(std::move(sum));
  return result;
}

std::span<const AffineTerm> Affine::terms() const {
  return sum_ ? std::span(sum_->terms) : std::span<const AffineTerm>();
}

int64_t Affine::constant() const {
  if (is_open()) throw Undecided(Undecided::Need::Number, {*this});
  expect(is_constant(), "a size or amount should be constant here");
  return offset_;
}

std::optional<int> Affine::as_dim() const {
  if (size() != 1 || offset_ != 0) return std::nullopt;
  const auto& [atom, coefficient] = terms()[0];
  if (coefficient != 1 || atom->kind != AtomKind::Dim) return std::nullopt;
  return atom->index;
}

bool Affine::is_symbolic() const { return !sum_ || sum_->dims == 0; }

bool Affine::is_pure_affine() const {
  return std::ranges::all_of(terms(), [](const AffineTerm& term) {
    const AffineAtom& atom = *term.atom;
    if (atom.is_variable()) return true;
    return (is_by_constant(atom, AtomKind::FloorDiv) || is_by_constant(atom, AtomKind::Mod)) &&
           atom.lhs.is_pure_affine();
  });
}

bool Affine::uses_dim(int index) const {
  if (!sum_ || (sum_->dims & dim_bit(index)) == 0) return false;
  return index < 63 || std::ranges::any_of(
                           terms(),
                           [&](const AffineTerm& term) {
                             const AffineAtom& atom = *term.atom;
                             if (atom.kind == AtomKind::Dim) return atom.index == index;
                             return atom.lhs.uses_dim(index) || atom.rhs.uses_dim(index);
                           });
}

std::optional<int64_t> Affine::stride(int dim) const {
  int64_t step = 0;
  for (const auto& [atom, coefficient] : terms()) {
    if (atom->kind == AtomKind::Dim && atom->index == dim) step = coefficient;
    if (atom->lhs.uses_dim(dim) || atom->rhs.uses_dim(dim)) return std::nullopt;
  }
  return step;
}

int Affine::size() const { return sum_ ? sum_->size : 0; }

Affine Affine::substitute(std::span<const Affine> dims, std::span<const Affine> symbols) const {
  if (!sum_ || (sum_->dims == 0 && symbols.empty())) return *this;
  const auto replaced = [&](const AtomPointer& atom) {
    if (atom->kind == AtomKind::Open) return of_atom(atom);
    if (!atom->is_variable()) {
      return combine(atom->kind, atom->lhs.substitute(dims, symbols),
                     atom->rhs.substitute(dims, symbols));
    }
    const auto values = atom->kind == AtomKind::Dim ? dims : symbols;
    return atom->index < values.size() ? values[atom->index] : of_atom(atom);
  };
  if (terms().size() == 1) {
    return scaled(replaced(terms()[0].atom), terms()[0].coefficient) + offset_;
  }

  std::vector<AffineTerm> all;
  all.reserve(2 * terms().size());
  int64_t offset = offset_;
  for (const auto& [atom, coefficient] : terms()) {
    const Affine part = replaced(atom);
    offset = checked_add(offset, checked_multiply(part.offset_, coefficient));
    for (const AffineTerm& term : part.terms()) {
      all.push_back({term.atom, checked_multiply(term.coefficient, coefficient)});
    }
  }
  return of_terms(std::move(all), offset);
}

Affine Affine::at_sizes(std::span<const Affine> sizes) const {
  if (!is_open()) return *this;
  Affine sum = offset_;
  for (const auto& [atom, coefficient] : terms()) {
    const Affine value = atom->kind == AtomKind::Open ? sizes[atom->index]
                         : atom->is_variable()        ? of_atom(atom)
                                               : combine(atom->kind, atom->lhs.at_sizes(sizes),
                                                         atom->rhs.at_sizes(sizes));
    sum = sum + value * coefficient;
  }
  return sum;
}

int64_t Affine::evaluate(std::span<const int64_t> dims, std::span<const int64_t> symbols) const {
  int64_t total = offset_;
  for (const auto& [atom, coefficient] : terms()) {
    if (atom->kind == AtomKind::Open) throw Undecided(Undecided::Need::Number, {of_atom(atom)});
    int64_t value;
    if (atom->kind == AtomKind::Dim || atom->kind == AtomKind::Symbol) {
      const auto values = atom->kind == AtomKind::Dim ? dims : symbols;
      expect(atom->index < values.size(), "every dimension and symbol has a value");
      value = values[atom->index];
    } else {
      value =
          combine(atom->kind, atom->lhs.evaluate(dims, symbols), atom->rhs.evaluate(dims, symbols))
              .offset_;
    }
    total = checked_add(total, checked_multiply(value, coefficient));
  }
  return total;
}

uint64_t Affine::hash() const { return hash_mix(sum_ ? sum_->hash : 0, offset_); }

std::string Affine::str() const {
  if (!sum_) return std::to_string(offset_);
  std::string text;
  for (const auto& [atom, coefficient] : terms()) {
    const bool leads_negative = text.empty() && coefficient < 0;
    text += text.empty() ? (leads_negative ? "-" : "") : coefficient < 0 ? " - " : " + ";
    const bool is_scaled = std::abs(coefficient) != 1;
    const bool divides = atom->kind == AtomKind::FloorDiv || atom->kind == AtomKind::Mod;
    text +=
        divides && (is_scaled || leads_negative) ? "(" + atom_text(*atom) + ")" : atom_text(*atom);
    if (is_scaled) text += fmt::format(" * {}", std::abs(coefficient));
  }
  if (offset_ != 0) text += fmt::format(" {} {}", offset_ < 0 ? '-' : '+', std::abs(offset_));
  return text;
}

Affine operator+(const Affine& a, const Affine& b) {
  const int64_t offset = checked_add(a.offset_, b.offset_);
  if (a.is_constant() || b.is_constant()) {
    Affine result = a.is_constant() ? b : a;
    result.offset_ = offset;
    return result;
  }
  std::vector<AffineTerm> terms;
  terms.reserve(a.terms().size() + b.terms().size());
  for (const Affine* e : {&a, &b}) std::ranges::copy(e->terms(), std::back_inserter(terms));
  return Affine::of_terms(std::move(terms), offset);
}

Affine operator-(const Affine& a, const Affine& b) { return a + -b; }
Affine operator-(const Affine& a) { return a * -1; }

Affine operator*(const Affine& a, const Affine& b) {
  if (a.is_constant() && b.is_constant()) return checked_multiply(a.offset(), b.offset());
  if (a.is_constant()) return scaled(b, a.offset());
  if (b.is_constant()) return scaled(a, b.offset());
  if (int64_t{a.size()} * b.size() > kMaxAtoms) {
    fail("an index expression is past the limit of {} terms", kMaxAtoms);
  }
  std::vector<AffineTerm> terms;
  for (const AffineTerm& x : a.terms()) {
    for (const AffineTerm& y : b.terms()) {
      terms.push_back({monomial(x.atom, y.atom).terms()[0].atom,
                       checked_multiply(x.coefficient, y.coefficient)});
    }
  }
  return Affine::of_terms(std::move(terms), 0) + scaled(a, b.offset()) +
         scaled(b - b.offset(), a.offset());
}

Affine floordiv(const Affine& a, const Affine& b) {
  if (!b.is_constant()) return a == 0 ? a : make_atom(AtomKind::FloorDiv, 0, a, b);
  const int64_t divisor = positive_divisor(b);
  if (a.is_constant()) return floor_quotient(a.offset(), divisor);
  if (divisor == 1) return a;
  const auto [quotient, rest] = split_multiples(a, divisor);
  if (rest.is_constant()) return quotient;
  if (const int64_t factor = common_factor(rest, divisor); factor > 1) {
    return quotient + floordiv(split_multiples(rest, factor).first, divisor / factor);
  }
  if (const auto& [atom, coefficient] = rest.terms()[0];
      rest.terms().size() == 1 && coefficient == 1) {
    if (is_by_constant(*atom, AtomKind::FloorDiv)) {
      return quotient + floordiv(atom->lhs + atom->rhs * rest.offset(), atom->rhs * divisor);
    }
    if (is_by_constant(*atom, AtomKind::Mod) && rest.offset() == 0 &&
        atom->rhs.offset() % divisor == 0) {
      return quotient + mod(floordiv(atom->lhs, divisor), atom->rhs.offset() / divisor);
    }
  }
  return quotient + make_atom(AtomKind::FloorDiv, 0, rest, divisor);
}

Affine ceildiv(const Affine& a, const Affine& b) { return floordiv(a + b - 1, b); }

Affine mod(const Affine& a, const Affine& b) {
  if (!b.is_constant()) return a == 0 ? a : make_atom(AtomKind::Mod, 0, a, b);
  const int64_t divisor = positive_divisor(b);
  if (a.is_constant()) return floor_remainder(a.offset(), divisor);
  const Affine rest = split_multiples(a, divisor).second;
  if (rest.is_constant()) return rest;
  for (const auto& [atom, coefficient] : rest.terms()) {
    if (is_by_constant(*atom, AtomKind::Mod) &&
        atom->rhs.offset() % (divisor / std::gcd(divisor, coefficient)) == 0) {
      return mod(rest + (atom->lhs - of_atom(atom)) * coefficient, divisor);
    }
  }
  if (const int64_t factor = common_factor(rest, divisor); factor > 1) {
    const auto [coarse, fine] = split_multiples(rest, factor);
    return mod(coarse, divisor / factor) * factor + fine;
  }
  return make_atom(AtomKind::Mod, 0, rest, divisor);
}

Affine min(const Affine& a, const Affine& b) { return extremum(AtomKind::Min, a, b); }
Affine max(const Affine& a, const Affine& b) { return extremum(AtomKind::Max, a, b); }

Affine combine(AtomKind kind, const Affine& a, const Affine& b) {
  switch (kind) {
    case AtomKind::Product:
      return a * b;
    case AtomKind::FloorDiv:
      return floordiv(a, b);
    case AtomKind::Mod:
      return mod(a, b);
    case AtomKind::Min:
    case AtomKind::Max:
      return extremum(kind, a, b);
    default:
      bug("not a compound atom");
  }
}

Affines dims(int count, int first) {
  Affines list;
  list.reserve(count);
  for (int k = 0; k < count; ++k) list.push_back(Affine::dim(first + k));
  return list;
}

Affines to_affines(const std::vector<int64_t>& constants) {
  return {constants.begin(), constants.end()};
}

std::vector<int64_t> to_ints(const Affines& constants) {
  std::vector<int64_t> values(constants.size());
  std::ranges::transform(constants, values.begin(), &Affine::constant);
  return values;
}

bool is_open(const Affines& list) { return std::ranges::any_of(list, &Affine::is_open); }

std::string str(const Affines& list) { return "[" + list_text(list) + "]"; }

Affine product(const Affines& factors) {
  return std::accumulate(factors.begin(), factors.end(), Affine(1), std::multiplies());
}

Affine linearize(const Affines& index, const Affines& shape) {
  Affine position = 0;
  for (size_t k = 0; k < index.size(); ++k) position = position * shape[k] + index[k];
  return position;
}

Affines delinearize(const Affine& position, const Affines& shape) {
  Affines index(shape.size());
  if (std::ranges::find(shape, Affine(0)) != shape.end()) return index;
  Affine rest = position;
  for (size_t k = shape.size(); k-- > 1;) {
    index[k] = mod(rest, shape[k]);
    rest = floordiv(rest, shape[k]);
  }
  if (!shape.empty()) index[0] = rest;
  return index;
}

std::optional<bool> Constraint::decided() const {
  if (value.is_constant()) return is_equality ? value.offset() == 0 : value.offset() >= 0;
  if (!value.is_open() || !value.is_symbolic()) return std::nullopt;
  const auto [low, high] = open_range(value);
  if (high < 0 || (is_equality && low > 0)) return false;
  return low >= 0 && (!is_equality || high == 0) ? std::optional(true) : std::nullopt;
}

std::string Constraint::str() const { return value.str() + (is_equality ? " == 0" : " >= 0"); }

AffineMap AffineMap::compose(const AffineMap& inner) const {
  if (inner.results.size() != dim_count) {
    fail("a map of {} dimensions cannot take {} results", dim_count, inner.results.size());
  }
  Affines arguments = inner.results;
  const Affines shifted = symbol_list(inner.symbol_count, symbol_count);
  for (Affine& e : arguments) e = e.substitute({}, shifted);
  AffineMap composed{inner.dim_count, symbol_count + inner.symbol_count, results};
  for (Affine& e : composed.results) e = e.substitute(arguments);
  return composed;
}

bool AffineMap::is_pure_affine() const {
  return std::ranges::all_of(results, &Affine::is_pure_affine);
}

std::string AffineMap::str() const {
  const std::string symbols = symbol_count ? "[" + list_text(symbol_list(symbol_count)) + "]" : "";
  return fmt::format("({}){} -> ({})", list_text(dims(dim_count)), symbols, list_text(results));
}

}  // namespace isoform::ir
