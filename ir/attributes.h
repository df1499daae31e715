#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "ir/affine/affine.h"
#include "ir/tensor.h"

namespace isoform::ir {

class Program;
using Body = std::shared_ptr<const Program>;
using Bodies = std::vector<Body>;

/// An ElementType or ScalarOp is held as its integer. Affines stand for an index map, or for
/// amounts that are open or, in the prover, symbolic.
using Attribute = std::variant<int64_t, Ints, Affines, Tensor, Bodies>;

inline Attribute attribute(ElementType type) { return static_cast<int64_t>(type); }
inline Attribute attribute(ScalarOp op) { return static_cast<int64_t>(op); }

/// The attributes of one op, in the order of its definition. Interned: bodies and tensors compare
/// by content once, and lists by pointer ever after. Equal bodies still keep their own locations.
class Attributes {
 public:
  Attributes() = default;
  explicit Attributes(std::vector<Attribute> values);

  const std::vector<Attribute>& values() const;
  const Attribute& operator[](size_t i) const { return values()[i]; }
  uint64_t hash() const;

  friend bool operator==(const Attributes& a, const Attributes& b) { return a.list_ == b.list_; }

 private:
  struct List;
  std::shared_ptr<const List> list_;
  std::shared_ptr<const std::vector<Attribute>> with_own_bodies_;
};

}  // namespace isoform::ir
