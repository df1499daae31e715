#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace isoform::ir {

struct AffineAtom;
struct AffineSum;

struct AffineTerm {
  std::shared_ptr<const AffineAtom> atom;
  int64_t coefficient;

  friend bool operator==(const AffineTerm&, const AffineTerm&) = default;
};

/// An integer expression of dimensions (loop indices), symbols (what a proof leaves free) and open
/// sizes (what only a call knows), kept as offset + sum of coefficient * atom. Uniqued: equal forms
/// compare in constant time. A constant allocates nothing. Arithmetic that overflows 64 bits is an
/// Error.
class Affine {
 public:
  Affine(int64_t constant = 0) : offset_(constant) {}
  static Affine dim(int index);
  static Affine symbol(int index);
  /// Open size number `index` of a program. It carries its range, so all that sees it can use that.
  static Affine open(int index, int64_t low, int64_t high);

  /// Dimensions come first, in order.
  std::span<const AffineTerm> terms() const;
  int64_t offset() const { return offset_; }

  bool is_constant() const { return !sum_; }
  bool is_open() const;
  /// The value of an expression that is known to be constant. An open one throws Undecided.
  int64_t constant() const;
  std::optional<int> as_dim() const;
  /// Free of dimensions.
  bool is_symbolic() const;
  /// Every product has a constant factor and every divisor is constant; no min or max.
  bool is_pure_affine() const;
  bool uses_dim(int index) const;
  /// How much the value grows with each step of a dimension; nothing if that varies.
  std::optional<int64_t> stride(int dim) const;
  /// The number of atoms, nested ones included.
  int size() const;

  /// Dimension k becomes dims[k], and likewise symbols. Those past the lists stay.
  Affine substitute(std::span<const Affine> dims, std::span<const Affine> symbols = {}) const;
  /// Open size k becomes sizes[k].
  Affine at_sizes(std::span<const Affine> sizes) const;
  int64_t evaluate(std::span<const int64_t> dims, std::span<const int64_t> symbols = {}) const;

  uint64_t hash() const;
  /// MLIR's syntax, over d0, d1, ... and s0, s1, ... Open sizes are n0, n1, ...
  std::string str() const;

  friend bool operator==(const Affine&, const Affine&) = default;

  /// The canonical form of a sum whose terms may repeat and come in any order.
  static Affine of_terms(std::vector<AffineTerm> terms, int64_t offset);

 private:
  friend Affine operator+(const Affine&, const Affine&);

  std::shared_ptr<const AffineSum> sum_;
  int64_t offset_;
};

using Affines = std::vector<Affine>;

/// A parameter that takes sizes or amounts, whether they are plain numbers or not.
struct Amounts : Affines {
  Amounts() = default;
  Amounts(Affines list) : Affines(std::move(list)) {}
  Amounts(const std::vector<int64_t>& list) : Affines(list.begin(), list.end()) {}
  Amounts(std::initializer_list<Affine> list) : Affines(list) {}
};

/// What a sum is made of. A divisor is taken to be positive; Mod is never negative.
struct AffineAtom {
  enum class Kind : uint8_t { Dim, Symbol, Product, FloorDiv, Mod, Min, Max, Open };
  Kind kind;
  int index = 0;    ///< Of a variable.
  Affine lhs, rhs;  ///< Of an open size: its least and greatest value.
  uint64_t hash = 0;
  uint64_t dims = 0;  ///< Bit k is set if it uses dimension k; the last bit stands for all later.
  int size = 1;

  bool is_variable() const {
    return kind == Kind::Dim || kind == Kind::Symbol || kind == Kind::Open;
  }
  friend bool operator==(const AffineAtom&, const AffineAtom&) = default;
};

Affine operator+(const Affine& a, const Affine& b);
Affine operator-(const Affine& a, const Affine& b);
Affine operator-(const Affine& a);
Affine operator*(const Affine& a, const Affine& b);
/// A constant divisor below 1 is an Error.
Affine floordiv(const Affine& a, const Affine& b);
Affine ceildiv(const Affine& a, const Affine& b);
Affine mod(const Affine& a, const Affine& b);
Affine min(const Affine& a, const Affine& b);
Affine max(const Affine& a, const Affine& b);
/// The operation of a compound atom, on new operands.
Affine combine(AffineAtom::Kind kind, const Affine& a, const Affine& b);

/// d`first`, ..., d(`first` + `count` - 1).
Affines dims(int count, int first = 0);
Affines to_affines(const std::vector<int64_t>& constants);
std::vector<int64_t> to_ints(const Affines& constants);
/// Has the program read again with these sizes fixed, if any is open.
inline void require_numbers(const Affines& sizes) { to_ints(sizes); }
bool is_open(const Affines& list);
/// "[2, n0]".
std::string str(const Affines& list);
Affine product(const Affines& factors);
/// The row-major position of `index` in `shape`, and back.
Affine linearize(const Affines& index, const Affines& shape);
Affines delinearize(const Affine& position, const Affines& shape);

/// `value >= 0` or `value == 0`.
struct Constraint {
  Affine value;
  bool is_equality = false;

  /// The answer, if `value` is constant or the ranges of its open sizes give one.
  std::optional<bool> decided() const;
  std::string str() const;

  friend bool operator==(const Constraint&, const Constraint&) = default;
};

inline Constraint at_least(const Affine& a, const Affine& b) { return {a - b}; }
inline Constraint below(const Affine& a, const Affine& b) { return {b - a - 1}; }
inline Constraint equal(const Affine& a, const Affine& b) { return {a - b, true}; }

/// Holds where all of its constraints do.
using Guard = std::vector<Constraint>;

struct AffineMap {
  int dim_count = 0;
  int symbol_count = 0;
  Affines results;

  /// This map applied to the results of `inner`. Its symbols come first, then those of `inner`.
  AffineMap compose(const AffineMap& inner) const;
  bool is_pure_affine() const;
  /// "(d0, d1)[s0] -> (d0 + s0)".
  std::string str() const;

  friend bool operator==(const AffineMap&, const AffineMap&) = default;
};

}  // namespace isoform::ir
