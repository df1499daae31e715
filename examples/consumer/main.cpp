#include <isoform/isoform.h>
#include <isoform/tensor.h>

#include <cstdio>

int main() {
  isoform::Builder b;
  const isoform::Tensor x = argument(b, {isoform::ElementType::F32, {1, 2}}, "x");
  const isoform::Tensor w = constant(b, {{2, 2}, std::vector<float>{1, 2, 3, 4}});
  const isoform::Kernel kernel = isoform::compile(isoform::finish({-matmul(x, w)}));

  const isoform::Array y = kernel({isoform::Array({1, 2}, std::vector<float>{10, 1})})[0];
  for (const float value : y.values<float>()) std::printf("%g\n", value);  // -13, -24
}
