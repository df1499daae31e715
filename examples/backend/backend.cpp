// A back end of one's own: it takes over f32 additions and products, and isoform does the rest.

#include <isoform/backend.h>

#include <algorithm>
#include <cstdio>

namespace {

class ArithmeticBackend : public isoform::Backend {
 public:
  std::string name() const override { return "arithmetic"; }

  bool supports(const isoform::Operation& op) const override {
    return (op.name == "add" || op.name == "multiply") &&
           op.type.element == isoform::ElementType::F32;
  }

  double price(const isoform::Region& region) const override {
    return 2e-9 * region.operations.size() * region.operations.back().type.count();
  }

  Function compile(const isoform::Region& region) const override {
    std::printf("compiling a region of %zu operations\n", region.operations.size());
    return [region](const void* const* arguments, void* const* results) {
      // Elementwise ops that are connected have one shape, so go element by element.
      std::vector<float> values(region.operations.size());
      for (int64_t i = 0; i < region.operations.back().type.count(); ++i) {
        for (size_t v = 0; v < values.size(); ++v) {
          const isoform::Operation& op = region.operations[v];
          if (op.name == "argument") {
            values[v] = static_cast<const float*>(arguments[v])[i];
          } else if (op.name == "constant") {
            values[v] = op.value->values<float>()[i];
          } else {
            const float x = values[op.operands[0]], y = values[op.operands[1]];
            values[v] = op.name == "add" ? x + y : x * y;
          }
        }
        for (size_t k = 0; k < region.results.size(); ++k) {
          static_cast<float*>(results[k])[i] = values[region.results[k]];
        }
      }
    };
  }
};

}  // namespace

int main() {
  // A diamond: the square reaches the sum directly, and through an op that the back end lacks.
  isoform::Builder b;
  const auto x = b.argument({isoform::ElementType::F32, {3}});
  const auto square = b.op("multiply", {x, x});
  const auto sum = b.op("add", {square, b.op("sqrt", {square})});
  const isoform::Program program = b.finish({b.op("multiply", {sum, b.splat(b.type(x), 10)})});

  const isoform::Kernel kernel = isoform::compile(
      program, {},
      {.backends = {std::make_shared<ArithmeticBackend>()}, .whatever_the_price = true});
  const isoform::Array y = kernel({isoform::Array({3}, std::vector<float>{1, -2, 3})})[0];
  for (const float value : y.values<float>()) std::printf("%g\n", value);
  return std::ranges::equal(y.values<float>(), std::vector<float>{20, 60, 120}) ? 0 : 1;
}
