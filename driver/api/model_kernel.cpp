#include <algorithm>
#include <list>
#include <mutex>

#include "driver/arrays.h"
#include "driver/signature.h"
#include "ir/builder.h"
#include "isoform/isoform.h"
#include "support/bytes.h"
#include "support/error.h"
#include "support/task.h"

namespace isoform {

struct ModelKernel::State {
  Model model;
  Bindings bindings;
  Options options;
  std::vector<Model::Input> inputs;
  bool has_decisive_inputs = false;
  std::list<Variant> variants;
  std::mutex mutex;

  /// In a task, so that no fork finds the lock held.
  template <class Action>
  auto with_variants(Action action) {
    return Task::run([&] {
      const std::lock_guard lock(mutex);
      return action(variants);
    });
  }

  void require_one_each(const std::vector<Array>& arguments) const {
    if (arguments.size() == inputs.size()) return;
    fail("the model takes {} arguments, not {}", inputs.size(), arguments.size());
  }
};

ModelKernel::ModelKernel(Model model, Bindings bindings, Options options)
    : state_(new State{std::move(model), std::move(bindings), std::move(options)}) {
  const std::vector<Model::Input>& all = state_->model.inputs();
  std::vector<bool> is_bound(all.size());
  for (auto& [key, array] : state_->bindings.constants) {
    array = driver::to_public(driver::snapshot(array));
    if (const auto position = state_->model.find_input(key)) is_bound[*position] = true;
  }
  for (size_t k = 0; k < all.size(); ++k) {
    if (!is_bound[k]) state_->inputs.push_back(all[k]);
  }
  state_->has_decisive_inputs = std::ranges::any_of(inputs(), &Model::Input::must_be_constant);
}

const Bindings& ModelKernel::bindings() const { return state_->bindings; }
const std::vector<Model::Input>& ModelKernel::inputs() const { return state_->inputs; }

std::vector<Array> ModelKernel::operator()(const std::vector<Array>& arguments) const {
  std::optional<Kernel> kernel = find(arguments);
  if (!kernel) {
    kernel = compile(program_for(arguments), state_->options);
    if (!find(arguments)) add({decisive_bytes(arguments), *kernel});  // Another thread may have.
  }
  return state_->has_decisive_inputs ? (*kernel)(run_time_arguments(arguments))
                                     : (*kernel)(arguments);
}

std::string ModelKernel::decisive_bytes(const std::vector<Array>& arguments) const {
  state_->require_one_each(arguments);
  std::string bytes;
  for (size_t k = 0; state_->has_decisive_inputs && k < arguments.size(); ++k) {
    const auto& [name, type, must_be_constant] = inputs()[k];
    if (!must_be_constant) continue;
    const TensorType& given = arguments[k].type();
    if (given.element != type.element)
      fail("input '{}' must hold {}, but is {}", name, ir::name(type.element), given.str());
    bytes += ir::str(given.shape);
    bytes += driver::to_ir(arguments[k]).shared_bytes().view();
  }
  return bytes;
}

std::optional<Kernel> ModelKernel::find(const std::vector<Array>& arguments) const {
  const std::string bytes = decisive_bytes(arguments);
  const std::vector<Array> fewer =
      state_->has_decisive_inputs ? run_time_arguments(arguments) : std::vector<Array>();
  return state_->with_variants([&](std::list<Variant>& variants) -> std::optional<Kernel> {
    const auto found =
        std::find_if(variants.rbegin(), variants.rend(), [&](const Variant& variant) {
          return variant.decisive_bytes == bytes &&
                 variant.kernel.takes(state_->has_decisive_inputs ? fewer : arguments);
        });
    if (found == variants.rend()) return std::nullopt;
    variants.splice(variants.end(), variants, std::prev(found.base()));
    return variants.back().kernel;
  });
}

Program ModelKernel::program_for(const std::vector<Array>& arguments) const {
  state_->require_one_each(arguments);
  Bindings all = bindings();
  std::vector<Shape> shapes;
  for (size_t k = 0; k < arguments.size(); ++k) {
    const auto& [name, type, must_be_constant] = inputs()[k];
    if (arguments[k].type().element != type.element && !must_be_constant)
      fail("argument {} ('{}') must be {}, not {}", k, name, type.str(), arguments[k].type().str());
    must_be_constant ? void(all.constants.emplace(name, arguments[k]))
                     : shapes.push_back(arguments[k].type().shape);
  }
  return state_->model.bind_for_call(all, shapes);
}

Program ModelKernel::fixed_program_for(const std::vector<Array>& arguments) const {
  const Program open = program_for(arguments);
  const ir::Ints sizes = driver::Signature::of(open.ir()).sizes_of(run_time_arguments(arguments));
  return sizes.empty() ? open : Program(ir::make_body(Task::run([&] {
    return driver::at_dimensions(open.ir(), sizes);
  })));
}

void ModelKernel::add(Variant variant) const {
  state_->with_variants([&](std::list<Variant>& variants) {
    variants.push_back(std::move(variant));
    if (variants.size() > kMostVariants) variants.pop_front();
  });
}

std::vector<Array> ModelKernel::run_time_arguments(const std::vector<Array>& arguments) const {
  state_->require_one_each(arguments);
  std::vector<Array> taken;
  for (size_t k = 0; k < arguments.size(); ++k) {
    if (!inputs()[k].must_be_constant) taken.push_back(arguments[k]);
  }
  return taken;
}

std::vector<ModelKernel::Variant> ModelKernel::variants() const {
  return state_->with_variants([](const std::list<Variant>& variants) {
    return std::vector(variants.begin(), variants.end());
  });
}

}  // namespace isoform
