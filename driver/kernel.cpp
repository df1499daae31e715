#include "driver/kernel.h"

#include <boost/container/small_vector.hpp>
#include "driver/arrays.h"
#include "driver/image.h"
#include "support/error.h"
#include "support/task.h"

namespace isoform {
namespace driver {

Kernel make_kernel(KernelImage image, RunFunction run) {
  auto state = std::make_shared<Kernel::State>(Kernel::State{std::move(image), std::move(run)});
  for (const Parameter& result : state->image.results) {
    state->result_memory.push_back(std::make_shared<runtime::WorkspacePool>(result.type.bytes()));
  }
  return Kernel(std::move(state));
}

Kernel make_kernel(KernelImage image) {
  const auto executable = Task::run([&] { return codegen::Executable(image.compiled); });
  return make_kernel(std::move(image), [executable](const void* const* in, void* const* out) {
    executable.run(in, out);
  });
}

}  // namespace driver

const std::vector<Parameter>& Kernel::arguments() const { return state_->image.arguments; }
const std::vector<Parameter>& Kernel::results() const { return state_->image.results; }
const std::string& Kernel::report() const { return state_->image.report; }

void Kernel::run(const void* const* arguments, void* const* results) const {
  const DefaultFloatMode float_mode;
  const std::vector<ir::Assertion>& assertions = state_->image.assertions;
  try {
    if (assertions.empty()) return state_->run(arguments, results);
    int32_t status = 0;
    boost::container::small_vector<void*, 256> all(results, results + this->results().size());
    all.push_back(&status);
    state_->run(arguments, all.data());
    if (status != 0) throw Error(assertions.at(status - 1).error());
  } catch (const std::bad_alloc&) {
    fail("out of memory: a call needs {} bytes of workspace",
         state_->image.compiled.workspace_bytes);
  }
}

Array Kernel::allocate_result(size_t index) const {
  const auto& [name, type] = results().at(index);
  const auto& pool = state_->result_memory[index];
  try {
    const std::shared_ptr<std::byte> memory(pool->take().release(), [pool](std::byte* used) {
      pool->give_back(runtime::Memory(used));
    });
    return {type, memory.get(), memory};
  } catch (const std::bad_alloc&) {
    fail("out of memory: result '{}' is {}, of {} bytes", name, type.str(), type.bytes());
  }
}

std::vector<Array> Kernel::operator()(const std::vector<Array>& given) const {
  driver::check_arguments(arguments(), given);
  std::vector<const void*> in;
  for (const Array& argument : given) in.push_back(argument.data());
  std::vector<Array> values;
  std::vector<void*> out;
  for (size_t k = 0; k < results().size(); ++k) {
    out.push_back(values.emplace_back(allocate_result(k)).data());
  }
  run(in.data(), out.data());
  return values;
}

std::string Kernel::serialize() const {
  if (state_->image.compiled.code.empty()) {
    fail("a kernel that runs in a shared library or another back end cannot be serialized");
  }
  return driver::encode_image(state_->image);
}

Kernel Kernel::deserialize(std::string_view bytes) {
  return driver::make_kernel(Task::run([&] { return driver::decode_image({bytes, nullptr}); }));
}

}  // namespace isoform
