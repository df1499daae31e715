#include "ir/complex.h"

#include "support/bytes.h"

namespace isoform::ir {
namespace {

Type from_pairs(const Type& type) {
  return Type::of(complex_of(type.element), pick(type.extents(), range(0, type.rank() - 1)));
}

}  // namespace

Type as_pairs(const Type& type) {
  return is_complex(type.element) ? Type::of(part_of(type.element), join(type.extents(), {2}))
                                  : type;
}

Tensor as_pairs(const Tensor& tensor) {
  return is_complex(tensor.type().element) ? Tensor(as_pairs(tensor.type()), tensor.shared_bytes())
                                           : tensor;
}

Type declared_argument(const Program& program, int k) {
  return contains(program.boundary().complex_arguments, k) ? from_pairs(program[k].type)
                                                           : program[k].type;
}

Type declared_result(const Program& program, int k) {
  const Type& type = program[program.results()[k]].type;
  return contains(program.boundary().complex_results, k) ? from_pairs(type) : type;
}

}  // namespace isoform::ir
