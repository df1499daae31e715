#include <gtest/gtest.h>

#include <algorithm>
#include <thread>

#include "isoform/isoform.h"

namespace isoform {
namespace {

/// -(x @ w) with every weight `weight`, through a needless pair of transposes.
Program scaled_row_sums(int64_t size, float weight) {
  Builder b;
  const auto x = b.argument({ElementType::F32, {size, size}}, "x");
  const auto w = b.constant({{size, size}, std::vector<float>(size * size, weight)});
  const auto flipped = b.op("negate", {b.op("transpose", {b.matmul(x, w)}, {Shape{1, 0}})});
  return b.finish({b.op("transpose", {flipped}, {Shape{1, 0}})});
}

bool gives_row_sums(const Kernel& kernel, int64_t size, float expected) {
  const Array ones({size, size}, std::vector<float>(size * size, 1));
  const Array result = kernel({ones})[0];
  return std::ranges::count(result.values<float>(), expected) == size * size;
}

TEST(Api, ALibraryThatIsWrittenLoadsAgain) {
  const std::filesystem::path folder = std::filesystem::path(testing::TempDir()) / "isoform-api";
  std::filesystem::create_directory(folder);
  compile_to_file(scaled_row_sums(8, 2), folder / "sums.so");
  EXPECT_TRUE(gives_row_sums(Kernel::load(folder / "sums.so"), 8, -16));
  std::filesystem::remove_all(folder);
}

TEST(Api, AModelKernelCopiesItsConstantsAndCompilesOnce) {
  Builder b;
  const TensorType row{ElementType::F32, {2}};
  const auto x = b.argument(row, "x"), w = b.argument(row, "w");
  const Model model = Model::parse(b.finish({b.op("multiply", {x, w})}).text());
  const Array weights({2}, std::vector<float>{2, 3});
  const ModelKernel kernel(model, {.constants = {{1, weights}}}, {.cache = false});
  weights.values<float>()[1] = 0;
  for (const float value : {5.0f, 7.0f}) {
    EXPECT_EQ(kernel({Array({2}, std::vector{value, value})})[0].values<float>()[1], 3 * value);
  }
  EXPECT_EQ(kernel.variants().size(), 1);
  EXPECT_THROW(kernel({}), Error);
}

TEST(Api, BuildsOptimizesCompilesAndSerializes) {
  const Program program = scaled_row_sums(5, 2);
  EXPECT_EQ(optimize(program).program.text().find("transpose"), std::string::npos);
  const Kernel kernel = compile(Program::parse(program.text()), {.cache = false});
  EXPECT_TRUE(gives_row_sums(Kernel::deserialize(kernel.serialize()), 5, -10));
}

TEST(Api, MistakesAreErrors) {
  Builder b;
  const auto x = b.argument({ElementType::I32, {2, 3}});
  EXPECT_THROW(b.matmul(x, x), Error);
  EXPECT_THROW(b.op("frobnicate", {x}), Error);
  EXPECT_THROW(b.op("transpose", {x}, {"add"}), Error);
  EXPECT_THROW(b.op("negate", {Builder::Value{7}}), Error);
  EXPECT_THROW(Array({2, 2}, std::vector<float>(3)), Error);
  const Array floats({2, 3}, std::vector<float>(6));
  EXPECT_THROW(floats.values<int32_t>(), Error);
  EXPECT_THROW(compile(b.finish({x}), {.cache = false})({floats}), Error);
  EXPECT_THROW(compile(b.finish({x}), {.cache = false, .interrupted = [] { return true; }}),
               Interrupted);
}

TEST(Concurrency, CompilesAndCallsFromManyThreads) {
  constexpr int64_t kSize = 160;
  const Kernel shared = compile(scaled_row_sums(kSize, 1), {.threads = 2, .cache = false});
  std::vector<std::jthread> threads;
  for (int k = 1; k <= 4; ++k) {
    threads.emplace_back([&shared, k] {
      const int64_t size = 8 + k % 2;
      const Kernel own = compile(scaled_row_sums(size, k), {.cache = false});
      for (int call = 0; call < 10; ++call) {
        EXPECT_TRUE(gives_row_sums(own, size, -size * k));
        EXPECT_TRUE(gives_row_sums(shared, kSize, -kSize));
      }
    });
  }
}

}  // namespace
}  // namespace isoform
