#include <algorithm>
#include <list>
#include <mutex>

#include "driver/arrays.h"
#include "driver/kernel.h"
#include "driver/stages.h"
#include "isoform/isoform.h"
#include "support/error.h"
#include "support/task.h"

namespace isoform {

struct ModelKernel::State {
  Model model;
  Bindings bindings;
  Options options;
  std::vector<Model::Input> inputs;
  std::shared_ptr<driver::Noise> noise = std::make_shared<driver::Noise>();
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

  std::optional<Kernel> find(const std::string& stage, const std::vector<Array>& arguments) {
    return with_variants([&](std::list<Variant>& all) -> std::optional<Kernel> {
      const auto found = std::find_if(all.rbegin(), all.rend(), [&](const Variant& variant) {
        return variant.stage == stage && variant.kernel.takes(arguments);
      });
      if (found == all.rend()) return std::nullopt;
      all.splice(all.end(), all, std::prev(found.base()));
      return all.back().kernel;
    });
  }

  std::vector<Shape> shapes_of(const std::vector<Array>& arguments) const {
    if (arguments.size() != inputs.size())
      fail("the model takes {} arguments, not {}", inputs.size(), arguments.size());
    std::vector<Shape> shapes;
    for (size_t k = 0; k < arguments.size(); ++k) {
      const auto& [name, type] = inputs[k];
      if (arguments[k].type().element != type.element)
        fail("argument {} ('{}') must be {}, not {}", k, name, type.str(),
             arguments[k].type().str());
      shapes.push_back(arguments[k].type().shape);
    }
    return shapes;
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
void ModelKernel::seed(uint64_t value) const { state_->noise->seed(value); }

std::vector<Array> ModelKernel::operator()(const std::vector<Array>& arguments) const {
  Call call(*this, arguments);
  while (!call.advance()) call.add(compile(call.program(), state_->options));
  return call.kernel()(call.arguments());
}

Program ModelKernel::program_for(const std::vector<Array>& arguments) const {
  return state_->model.bind_for_call(bindings(), state_->shapes_of(arguments));
}

void ModelKernel::add(Variant variant) const {
  variant.kernel.noise_ = state_->noise;
  state_->with_variants([&](std::list<Variant>& variants) {
    variants.push_back(std::move(variant));
    if (variants.size() > kMostVariants) variants.pop_front();
  });
}

std::vector<ModelKernel::Variant> ModelKernel::variants() const {
  return state_->with_variants([](const std::list<Variant>& variants) {
    return std::vector(variants.begin(), variants.end());
  });
}

ModelKernel::Call::Call(const ModelKernel& model, std::vector<Array> arguments)
    : model_(model), arguments_(std::move(arguments)) {}

bool ModelKernel::Call::advance() {
  while (kernel_ || (kernel_ = model_.state_->find(stage_, arguments_))) {
    const auto& sequel = kernel_->state_->image.signature.sequel;
    if (!sequel) return true;
    if (numbers_.empty()) first_shapes_ = model_.state_->shapes_of(arguments_);
    driver::NextStage next = driver::next_stage(*sequel, arguments_, (*kernel_)(arguments_));
    numbers_.push_back(std::move(next.numbers));
    stage_ = std::move(next.key);
    arguments_ = std::move(next.arguments);
    kernel_.reset();
  }
  return false;
}

Program ModelKernel::Call::program() {
  if (numbers_.empty()) first_shapes_ = model_.state_->shapes_of(arguments_);
  for (; stages_read_ <= numbers_.size(); ++stages_read_) {
    program_ = program_ ? driver::next_program(*program_, numbers_[stages_read_ - 1])
                        : model_.state_->model.bind_for_call(model_.bindings(), first_shapes_);
  }
  return program_.value();
}

void ModelKernel::Call::add(Kernel kernel) {
  kernel.noise_ = model_.state_->noise;
  if (!model_.state_->find(stage_, arguments_))
    model_.add({stage_, kernel});  // Another thread may have.
  kernel_ = std::move(kernel);
}

}  // namespace isoform
