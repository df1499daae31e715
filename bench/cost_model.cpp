// Predicted beside measured time, on programs that calibration has not seen: single kernels, and
// pairs of equivalent programs. bench/cost_model.py runs it and draws the chart.

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>

#include "driver/calibration/calibration.h"
#include "driver/calibration/samples.h"
#include "driver/calibration/timing.h"
#include "driver/layout/layouts.h"
#include "extract/tensor/pricing.h"

namespace isoform::driver {
namespace {

using ir::Ints;
using ir::Value;
using enum ir::ScalarOp;

/// Two ways to compute one value.
using Ways = std::array<Value, 2>;

Ints sizes(SampleBuilder& b, int count, int64_t least, int64_t most) {
  Ints drawn(count);
  for (int64_t& size : drawn) size = b.extent(least, most);
  return drawn;
}

Value transposed(SampleBuilder& b, Value x) { return b.transpose(x, {1, 0}); }

Ways chain_order(SampleBuilder& b) {
  const Ints n = sizes(b, 4, 8, 512);
  const Value x = b.input({n[0], n[1]}), y = b.input({n[1], n[2]}), z = b.input({n[2], n[3]});
  return {b.matmul(b.matmul(x, y), z), b.matmul(x, b.matmul(y, z))};
}

Ways common_factor(SampleBuilder& b) {
  const Ints n = {b.extent(1, 64), b.extent(32, 768), b.extent(32, 768)};
  const Value x = b.input({n[0], n[1]}), y = b.input({n[1], n[2]}), z = b.input({n[1], n[2]});
  return {b.apply(Add, {b.matmul(x, y), b.matmul(x, z)}), b.matmul(x, b.apply(Add, {y, z}))};
}

Ways transposed_product(SampleBuilder& b) {
  const Ints n = sizes(b, 3, 4, 384);
  const Value x = b.input({n[0], n[1]}), y = b.input({n[1], n[2]});
  return {b.apply(Tanh, {transposed(b, b.matmul(x, y))}),
          transposed(b, b.apply(Tanh, {b.matmul(x, y)}))};
}

Ways sum_of_product(SampleBuilder& b) {
  const Ints n = {b.extent(2, 32), b.extent(16, 512), b.extent(16, 512)};
  const Value x = b.input({n[0], n[1]}), w = b.weight({n[1], n[2]});
  return {b.reduce(b.matmul(x, w), {0}, Add),
          b.dot(b.reduce(x, {0}, Add), w, {-1}, {-1, 0}, b.element(x))};
}

Ways scale_before_or_after(SampleBuilder& b) {
  const Ints n = {b.extent(32, 512), b.extent(4, 256), b.extent(4, 256)};
  const Value x = b.input({n[0], n[1]}), w = b.weight({n[1], n[2]}), scale = b.input({n[0], 1});
  return {b.matmul(b.combine(Divide, x, scale), w), b.combine(Divide, b.matmul(x, w), scale)};
}

Ways divide_or_multiply(SampleBuilder& b) {
  const Ints n = sizes(b, 2, 16, 1024);
  const Value x = b.input(n), y = b.input({n[1]});
  return {b.combine(Divide, x, y),
          b.combine(Multiply, x, b.apply(Divide, {b.splat_like(y, 1), y}))};
}

Ways exponential_of_sum(SampleBuilder& b) {
  const Ints n = sizes(b, 2, 8, 1024);
  const Value column = b.input({n[0], 1}), row = b.input({n[1]});
  const auto exp = [&](Value x) { return b.apply(Exponential, {x}); };
  return {exp(b.combine(Add, b.broadcast_to(column, n), row)),
          b.combine(Multiply, b.broadcast_to(exp(column), n), exp(row))};
}

Ways separable_pool(SampleBuilder& b) {
  const int64_t side = b.extent(12, 64), window = 2 + b.below(5);
  const Value x = b.input({1, side, side, b.extent(8, 128)});
  const auto pool = [&](Value v, int64_t height, int64_t width) {
    return b.reduce_window(v, b.scalar({}), {1, height, width, 1}, {}, Maximum);
  };
  return {pool(x, window, window), pool(pool(x, window, 1), 1, window)};
}

Ways merged_convolutions(SampleBuilder& b) {
  const int64_t side = b.extent(8, 48);
  const Ints c = sizes(b, 3, 8, 96);
  const Value x = b.input({1, side, side, c[0]});
  const Value wide = b.weight({3, 3, c[0], c[1]}), narrow = b.weight({1, 1, c[1], c[2]});
  const auto convolve = [&](Value v, Value w) { return b.convolution(v, w, {}, 1, b.element(x)); };
  const Value both =
      b.dot(wide, b.reshape(narrow, {c[1], c[2]}), {0, 1, 2, -1}, {-1, 3}, b.element(x));
  return {convolve(convolve(x, wide), narrow), convolve(x, both)};
}

Ways low_rank_weights(SampleBuilder& b) {
  const Ints n = {b.extent(1, 64), b.extent(64, 1024), b.extent(16, 512), b.extent(64, 1024)};
  const Value x = b.input({n[0], n[1]}), u = b.weight({n[1], n[2]}), v = b.weight({n[2], n[3]});
  return {b.matmul(b.matmul(x, u), v), b.matmul(x, b.matmul(u, v))};
}

constexpr std::pair<const char*, Ways (*)(SampleBuilder&)> kPairKinds[] = {
    {"chain_order", chain_order},
    {"common_factor", common_factor},
    {"transposed_product", transposed_product},
    {"sum_of_product", sum_of_product},
    {"scale_before_or_after", scale_before_or_after},
    {"divide_or_multiply", divide_or_multiply},
    {"exponential_of_sum", exponential_of_sum},
    {"separable_pool", separable_pool},
    {"merged_convolutions", merged_convolutions},
    {"low_rank_weights", low_rank_weights},
};

void add_benchmark(const std::string& name, ir::Program program, const extract::Pricing& pricing) {
  // Compiled once for all repetitions, and dropped when the next benchmark starts.
  static std::string current;
  static std::optional<TimedProgram> timed;
  constexpr double kRepetitionSeconds = 1e-3;
  const double predicted = extract::predict(program, pricing);
  const auto run = [=, program = std::move(program)](benchmark::State& state) {
    if (std::exchange(current, name) != name) timed.emplace(program, pricing);
    timed->call();
    for (auto _ : state) timed->call();
    state.counters["predicted"] = predicted;
  };
  benchmark::RegisterBenchmark(name.c_str(), run)
      ->Iterations(1 + static_cast<int64_t>(kRepetitionSeconds / predicted))
      ->Repetitions(15)
      ->ComputeStatistics("least", [](const std::vector<double>& v) { return std::ranges::min(v); })
      ->ReportAggregatesOnly();
}

void add_benchmarks() {
  constexpr int kKernels = 330;
  constexpr int kPairs = 150;
  ir::Target target = codegen::host_target();
  target.rates = rates_for(target);
  const extract::Pricing pricing = with_layouts({.target = target});
  int number = 0;
  for (Sample& sample : sample_programs(/*seed=*/1, kKernels)) {
    add_benchmark(fmt::format("kernel/{}/{}", sample.kind, number++), std::move(sample.program),
                  pricing);
  }
  for (int pair = 0; pair < kPairs; ++pair) {
    const auto& [kind, make] = kPairKinds[pair % std::size(kPairKinds)];
    SampleBuilder b(pair);
    const Ways ways = make(b);
    for (const int way : {0, 1}) {
      add_benchmark(fmt::format("pair/{}/{}/{}", kind, pair, way), b.finish({ways[way]}), pricing);
    }
  }
}

}  // namespace
}  // namespace isoform::driver

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  isoform::driver::add_benchmarks();
  benchmark::RunSpecifiedBenchmarks();
}
