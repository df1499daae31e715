#include "codegen/plan/memory.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace isoform::codegen {
namespace {

using Buffers = std::vector<BufferId>;

/// Plans without kernels, in which a Run step writes its first buffer and reads the others.
class RandomPlan {
 public:
  explicit RandomPlan(int seed) : random_(seed) {
    Buffers written;
    plan_.call.steps = steps(written, /*depth=*/0);
  }

  Plan plan() && { return std::move(plan_); }

 private:
  int draw(size_t below) { return static_cast<int>(random_() % below); }

  BufferId write(int64_t count, Buffers& written, Steps& steps) {
    const auto buffer = static_cast<BufferId>(plan_.buffers.size());
    plan_.buffers.push_back({.count = count});
    Step& step = steps.emplace_back(Step{.buffers = {buffer}});
    for (int reads = written.empty() ? 0 : draw(3); reads > 0; --reads) {
      step.buffers.push_back(written[draw(written.size())]);
    }
    written.push_back(buffer);
    return buffer;
  }

  Step loop(Buffers written, int depth) {
    const BufferId carried = written[draw(written.size())];
    Step loop{.kind = Step::Kind::While, .bodies = {{}, {}}};
    Buffers seen_by_test = written;
    loop.buffers = {write(1, seen_by_test, loop.bodies[0])};
    Steps& body = loop.bodies[1] = steps(written, depth + 1);
    const BufferId next = write(plan_.buffers[carried].count, written, body);
    body.push_back({.kind = Step::Kind::Swap, .buffers = {carried, next}});
    return loop;
  }

  Steps steps(Buffers& written, int depth) {
    Steps made;
    for (int left = 1 + draw(6); left > 0; --left) {
      write(1 + draw(60), written, made);
      if (depth < 2 && draw(3) == 0) made.push_back(loop(written, depth));
    }
    return made;
  }

  std::mt19937 random_;
  Plan plan_;
};

/// Runs a plan's steps, keeping for each byte of the workspace the buffer whose value it holds.
class Rehearsal {
 public:
  explicit Rehearsal(const Plan& plan)
      : buffers_(plan.buffers), holders_(plan.call.workspace_bytes, -1) {}

  void run(const Steps& steps) {
    for (const Step& step : steps) {
      if (step.kind == Step::Kind::Run) {
        write(step.buffers[0]);
        read(step.buffers);
      } else if (step.kind == Step::Kind::Swap) {
        read(step.buffers);
        std::swap(buffers_[step.buffers[0]].index, buffers_[step.buffers[1]].index);
        for (const BufferId buffer : step.buffers) write(buffer);
      } else {
        for (int round = 0; round < 3; ++round) {
          run(step.bodies[0]);
          read(step.buffers);
          run(step.bodies[1]);
        }
      }
    }
  }

 private:
  void write(BufferId id) {
    const Buffer& buffer = buffers_[id];
    EXPECT_EQ(buffer.index % kCacheLine, 0);
    for (int64_t k = 0; k < buffer.bytes(); ++k) holders_.at(buffer.index + k) = id;
  }

  void read(const Buffers& ids) const {
    for (const BufferId id : ids) {
      const Buffer& buffer = buffers_[id];
      const auto first = holders_.begin() + buffer.index;
      ASSERT_EQ(std::count(first, first + buffer.bytes(), id), buffer.bytes()) << "buffer " << id;
    }
  }

  std::vector<Buffer> buffers_;
  Buffers holders_;
};

TEST(Memory, NoBufferIsOverwrittenWhileALaterStepOrRoundNeedsIt) {
  for (int seed = 0; seed < 200 && !HasFailure(); ++seed) {
    Plan plan = RandomPlan(seed).plan();
    place_buffers(plan);
    Rehearsal(plan).run(plan.call.steps);
  }
}

}  // namespace
}  // namespace isoform::codegen
