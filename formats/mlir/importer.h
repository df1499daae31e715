#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <unordered_set>

#include "formats/complex.h"
#include "formats/mlir/syntax/tree.h"
#include "ir/builder.h"
#include "ir/size_arithmetic.h"

namespace isoform::formats::mlir {

using ir::Ints;
using ir::Value;
using ir::Values;

class Keeper;
struct OpReader;

/// What a name such as %3 stands for.
struct Binding {
  enum class Kind : uint8_t {
    Node,   ///< `value`, in the builder of `frame`.
    Index,  ///< `index`, over the importer's index variables. Computed only where it is needed.
    Tuple,
    Complex,  ///< Its members are the two parts.
  };

  Kind kind = Kind::Node;
  Value value = 0;
  int frame = 0;
  ir::Affine index;
  std::vector<Binding> members;
  // For a Keeper.
  bool has_printed_type = false;  ///< See is_printed_type().
  int statement = -1;             ///< That makes it, if it is a splat.

  bool has_members() const { return kind == Kind::Tuple || kind == Kind::Complex; }
  static Binding of_index(ir::Affine index) { return {.kind = Kind::Index, .index = index}; }
};

using Bindings = std::vector<Binding>;

/// A region as a program. It takes its own arguments, then the outer values that it uses.
struct Closure {
  ir::Program program;
  Bindings captures;
};

/// Thrown for a size that is not known yet. A loop around it may answer by unrolling.
struct UnknownSize {
  size_t at;
};

/// Turns a file's tree into a program by running it symbolically. Calls are inlined as they come.
class Importer {
 public:
  /// Adds ops to builder(), given the arguments of the program being made.
  using Emitter = std::function<Values(const Values& arguments)>;

  Importer(const Source& source, File& file, Keeper* keeper = nullptr)
      : source_(source), file_(file), keeper_(keeper) {}

  /// `functions` are those that may be called, by name. `types` are those of the arguments, and are
  /// needed where the text leaves sizes open.
  ir::Program import(const Op& entry, std::unordered_map<std::string, const Op*> functions,
                     std::span<const ir::Type> types);

  const Source& source() const { return source_; }
  ir::Builder& builder() { return frames_.back().builder; }
  ir::SizeArithmetic& sizes() { return frames_.back().sizes; }

  // Names and values.
  const Binding& lookup(std::string_view name, size_t at) const;
  /// Null if no value has the name.
  const Binding* find_name(std::string_view name) const;
  const ir::Type& type_of(const Binding& node) const {
    return frames_[node.frame].builder.type(node.value);
  }
  Bindings lookup_all(const std::vector<Token>& names) const;
  Binding bind(Value v) const { return {.value = v, .frame = depth()}; }
  Bindings bind(const Values& values) const;
  /// It is real if it has no imaginary part.
  Binding bind(const Complex& z) const;
  /// The binding as a node of builder(), captured from an outer one if need be.
  Value value(const Binding& binding);
  /// Likewise, with each tuple and complex number replaced by its members.
  Values flatten(const Bindings& bindings);
  /// The inverse of flatten: `values` grouped as `model` is.
  Bindings regroup(const Values& values, const Bindings& model) const;
  /// The elements, if they depend on no argument.
  std::optional<ir::Tensor> known(const Binding& binding) const;

  // Indices.
  /// A new index variable that stands for the integer `v`.
  ir::Affine index_variable(Value v, ir::Interval range = {});
  ir::Affine index_of(const Binding& binding);
  ir::Affine simplified(const ir::Affine& index) const;
  ir::Interval range_of(const ir::Affine& index) const;

  // Single ops.
  Bindings read(const Op& op);
  /// Likewise, with some names bound anew.
  Bindings read_with(const Op& op, std::span<const std::pair<std::string_view, Binding>> names);
  const std::shared_ptr<const Location>& location() const { return location_; }
  /// For the contractions that the op which is being read adds from now on.
  void set_precision(Precision precision);

  // Regions.
  /// Runs a region's ops in place, and returns what it yields.
  Bindings run(const Region& region, const Bindings& arguments);
  /// Runs all ops but `left_out` and the last, and then `finish` while their names are in scope.
  Bindings run_part(const Region& region, const Bindings& arguments,
                    const std::vector<const Op*>& left_out,
                    const std::function<Bindings()>& finish);
  const Op& function(const std::string& name) const;
  Bindings call(const std::string& name, const Bindings& arguments);
  Closure close(const std::vector<ir::Type>& arguments, const Emitter& emit);
  Values add_while(const Values& state, const Emitter& condition, const Emitter& body);
  /// A while loop whose body takes the i64 count of earlier steps before the state.
  Values add_counted_loop(Value steps, const Values& state, const Emitter& body);
  Values add_case(Value index, const std::vector<Emitter>& branches);

  /// Makes the program fail with `message` where the condition is false.
  void require(const Binding& condition, std::string message);

  // Scalar regions, as of linalg.generic, are run at all points at once: a scalar is then a tensor
  // with a lane for each point, or of rank 0 if it is the same in all.
  struct Lanes {
    Ints shape;
    int first_variable;  ///< The index variable of the first axis; those of the others follow.
    ir::Affines loops;   ///< What linalg.index gives.
  };
  const std::optional<Lanes>& lanes() const { return lanes_; }
  Values in_lanes(const Ints& shape, const std::function<Values(Lanes&)>& emit);
  /// Runs a branch in all lanes, but asserts only in those that take it.
  Values in_lanes_where(Value condition, const std::function<Values()>& emit);
  /// Gives a value of rank 0 all lanes.
  Value spread(Value v);

  /// Loops whose tile sizes were found to vary.
  std::unordered_set<const Op*>& unrolled_loops() { return unrolled_loops_; }
  /// Runs `body` with its ops counted `times` over against the limit on unrolling.
  void unrolling(int64_t times, const Region& region, const std::function<void()>& body);

  // Attributes and types.
  /// The elements of a dense attribute or a number. A splat has rank 0.
  const ir::Tensor& elements(const Attr& attr);
  /// Each that has a key must then be taken too.
  std::span<const Attr> fields(const Attr& attr);
  /// Refuses a type that is not a tensor or scalar of static shape.
  ir::Type static_type(const TypeSyntax& syntax) const;
  void refuse_if_unsupported(const TypeSyntax& syntax) const;
  void check_type(const TypeSyntax& declared, const Binding& binding, std::string_view what) const;

 private:
  struct Frame {
    ir::Builder builder;
    ir::SizeArithmetic sizes{builder};
    Bindings captures;
    std::map<std::pair<int, Value>, Value> captured;
  };
  using Scope = std::unordered_map<std::string_view, Bindings>;

  int depth() const { return static_cast<int>(frames_.size()) - 1; }
  const Bindings* find_group(std::string_view name) const;
  void define(const Token& name, Bindings bindings);
  Binding entry_argument(const TypeSyntax& type, std::string name, std::span<const ir::Type>& given,
                         ir::Boundary& boundary);
  void add_entry_result(const Binding& result, Values& results, ir::Boundary& boundary);
  void run_op(const Op& op);
  void check_results(const Op& op, const OpReader& reader, const Bindings& results) const;
  void check_operands(const Op& op) const;
  void set_location(std::shared_ptr<const Location> location);
  std::shared_ptr<const Location> location_of(const Op& op);
  std::string origin_of(const LocationSyntax& location, int depth);
  Value index_value(const ir::Affine& index);
  Values add_with_shared_captures(const ir::OpDef& op, Values operands,
                                  const std::vector<Closure>& closures);

  const Source& source_;
  File& file_;
  Keeper* keeper_;
  std::unordered_map<std::string, const Op*> functions_;

  std::deque<Frame> frames_;
  std::deque<Scope> scopes_;
  size_t function_scope_ = 0;  ///< The outermost scope that the running function sees.
  int call_depth_ = 0;
  int64_t ops_run_ = 0;

  Bindings variables_;
  ir::Bounds variable_bounds_;
  std::optional<Lanes> lanes_;
  Bindings lane_conditions_;
  std::unordered_set<const Op*> unrolled_loops_;
  int64_t unroll_factor_ = 1;

  std::shared_ptr<const Location> location_;
  std::string call_site_;  ///< The `loc` of the call that is running.
  std::unordered_map<const Op*, std::shared_ptr<const Location>> locations_;
  std::unordered_map<std::string_view, std::string> alias_origins_;
  std::unordered_map<size_t, ir::Tensor> elements_;
  std::unordered_map<size_t, std::span<const Attr>> fields_;
};

/// Of ops, once the loops that must be unrolled are.
inline constexpr int64_t kMaxUnrolledOps = 100'000;

bool is_terminator(const Op& op);
/// The function that an op calls, if any.
const Attr* callee_of(const Op& op);
const Signature& signature_of(const Op& function);

}  // namespace isoform::formats::mlir
