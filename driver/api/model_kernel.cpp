#include <algorithm>
#include <list>
#include <mutex>

#include "driver/arrays.h"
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
}

const Bindings& ModelKernel::bindings() const { return state_->bindings; }
const std::vector<Model::Input>& ModelKernel::inputs() const { return state_->inputs; }

std::vector<Array> ModelKernel::operator()(const std::vector<Array>& arguments) const {
  const Signature signature = signature_of(arguments);
  std::optional<Kernel> kernel = find(signature);
  if (!kernel) {
    kernel = compile(program_for(arguments), state_->options);
    add({signature, *kernel});
  }
  return (*kernel)(run_time_arguments(arguments));
}

ModelKernel::Signature ModelKernel::signature_of(const std::vector<Array>& arguments) const {
  state_->require_one_each(arguments);
  Signature signature;
  for (size_t k = 0; k < arguments.size(); ++k) {
    const auto& [name, type, must_be_constant] = inputs()[k];
    const TensorType& given = arguments[k].type();
    if (must_be_constant && given.element != type.element) {
      fail("input '{}' must hold {}, but is {}", name, ir::name(type.element), given.str());
    }
    signature.emplace_back(
        given.shape, must_be_constant ? driver::to_ir(arguments[k]).shared_bytes().view() : "");
  }
  return signature;
}

std::optional<Kernel> ModelKernel::find(const Signature& signature) const {
  return state_->with_variants([&](std::list<Variant>& variants) -> std::optional<Kernel> {
    const auto found = std::ranges::find(variants, signature, &Variant::signature);
    if (found == variants.end()) return std::nullopt;
    variants.splice(variants.end(), variants, found);
    return found->kernel;
  });
}

Program ModelKernel::program_for(const std::vector<Array>& arguments) const {
  state_->require_one_each(arguments);
  Bindings all = bindings();
  const bool is_settled = state_->model.is_settled_by(all);
  for (size_t k = 0; k < arguments.size(); ++k) {
    const auto is_this = [&](const auto& given) {
      return state_->model.find_input(given.first) == state_->model.find_input(inputs()[k].name);
    };
    if (!is_settled && std::ranges::none_of(bindings().shapes, is_this))
      all.shapes.emplace(inputs()[k].name, arguments[k].type().shape);
    if (inputs()[k].must_be_constant) all.constants.emplace(inputs()[k].name, arguments[k]);
  }
  return state_->model.bind(all);
}

void ModelKernel::add(Variant variant) const {
  state_->with_variants([&](std::list<Variant>& variants) {
    variants.remove_if([&](const Variant& old) { return old.signature == variant.signature; });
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
