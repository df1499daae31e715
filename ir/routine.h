#pragma once

// Work that has no element definition, and is done by a routine: LAPACK's, or a sort of keys.

#include "ir/builder.h"

namespace isoform::ir {

/// One call for each point of the arrays' leading axes.
struct RoutineCall {
  struct Argument {
    enum class Kind : uint8_t {
      Input,    ///< An array that it reads.
      Updated,  ///< An array that it overwrites, and so a result.
      Scratch,  ///< `value` bytes.
      Integer,
      Letter,
    };
    Kind kind;
    int64_t value;  ///< Of an array, the position of that operand.

    bool is_array() const { return kind == Kind::Input || kind == Kind::Updated; }
    bool is_memory() const { return is_array() || kind == Kind::Scratch; }
    friend bool operator==(const Argument&, const Argument&) = default;
  };

  /// order(keys, positions, length, count, scratch) gives the i32 positions of the `count` least
  /// unsigned keys, ascending. Equal keys keep their order.
  static constexpr int64_t kOrder = 0;
  static int64_t order_scratch_bytes(ElementType key, int64_t length, int64_t count);
  /// Whether a heap of so few beats sorting all.
  static bool selects(int64_t length, int64_t count) { return count * 24 <= length; }
  static std::optional<int64_t> lapack_routine(std::string_view name);

  int64_t routine;
  int64_t batch_rank;
  std::vector<Argument> arguments;
  int64_t instructions;  ///< About how many one call takes.

  static RoutineCall of(std::span<const Attribute> attrs);
  static RoutineCall of(const Node& node) { return of(node.attrs.values()); }

  bool is_lapack() const { return routine != kOrder; }
  int64_t lapack_number() const { return routine - 1; }
  std::string_view name() const;
  /// The operands that become its results.
  Ints updated() const;

  /// If its first result is eigenvectors, the call that leaves that undefined.
  std::optional<RoutineCall> without_eigenvectors() const;
  /// The same on arrays whose floats are all f64.
  RoutineCall widened() const;

  /// Adds the op. A `definition` gives the same results in other ops, up to rounding.
  Values add_to(Builder& b, const Values& arrays, const Body& definition = {}) const;

  friend bool operator==(const RoutineCall&, const RoutineCall&) = default;
};

/// The definition of a routine, unless it has none or that has a loop. It is what the interpreter
/// follows.
Body unrolled_definition(std::span<const Body> bodies);

/// With each routine replaced by its definition, in bodies too. One that has none is an Error.
Program without_routines(const Program& program);

}  // namespace isoform::ir
