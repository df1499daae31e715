#pragma once

// From what a source declares of its inputs and what the user gave, to the types of a program's
// arguments and the dimensions that stay open in them.

#include <map>
#include <set>

#include "formats/declared.h"
#include "ir/boundary.h"
#include "isoform/array.h"

namespace isoform::driver {

struct OpenArguments {
  std::vector<ir::Dimension> dimensions;
  std::vector<ir::SizeCondition> conditions;
  std::optional<ir::Ints> call;  ///< The size of each, if they are for a call.
  /// With symbol k for dimension k.
  std::vector<std::pair<ElementType, ir::Affines>> types;

  std::vector<ir::Type> at(const ir::Affines& sizes) const;
};

class InputSizes {
 public:
  /// `shapes` are by the name of an input or a dimension. `constants` are those of the inputs that
  /// become no argument.
  InputSizes(const std::vector<formats::DeclaredInput>& inputs,
             const std::map<std::string, Shape>& shapes,
             const std::map<std::string, Shape>& constants, std::map<std::string, Range> ranges);

  /// Whether each dimension has a size or a range.
  bool is_settled() const;
  /// An Error says what is missing.
  OpenArguments arguments() const;
  /// What is not settled takes the class of its size in a call with these shapes.
  OpenArguments arguments_for(const std::vector<Shape>& call) const;

 private:
  void bind(const formats::DeclaredInput& input, const Shape& shape);
  bool has_dimension(const std::string& name) const;
  std::optional<int64_t> size_of(const formats::DeclaredInput& input, size_t axis) const;
  bool is_settled(const formats::DeclaredInput& input) const;
  OpenArguments make(const std::vector<Shape>* call) const;

  const std::vector<formats::DeclaredInput>& inputs_;
  std::vector<const formats::DeclaredInput*> arguments_;
  std::map<std::string, Range> ranges_;
  std::map<std::string, Shape> shapes_;
  std::map<std::string, int64_t> given_symbols_;
  /// Exporters reuse one name for sizes that may differ, as ONNX Runtime lets them. A symbol with
  /// several sizes is no error, but settles nothing.
  std::map<std::string, std::set<int64_t>> seen_symbols_;
};

}  // namespace isoform::driver
