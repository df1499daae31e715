#include <isoform/isoform.h>

#include <cstdio>

int main() {
  isoform::Builder b;
  const auto x = b.argument({isoform::ElementType::F32, {1, 2}}, "x");
  const auto w = b.constant({{2, 2}, std::vector<float>{1, 2, 3, 4}});
  const isoform::Kernel kernel = isoform::compile(b.finish({b.op("negate", {b.matmul(x, w)})}));

  const isoform::Array y = kernel({isoform::Array({1, 2}, std::vector<float>{10, 1})})[0];
  for (const float value : y.values<float>()) std::printf("%g\n", value);  // -13, -24
}
