#include "driver/kernel.h"

#include <algorithm>
#include <bit>
#include <boost/container/small_vector.hpp>

#include "driver/rows.h"
#include "support/error.h"
#include "support/task.h"

namespace isoform {
namespace {

using boost::container::small_vector;

constexpr int kSizeClasses = 63;

/// Frees a result, and tells that it was one. It goes by name, since another variant may take it.
struct ResultOwner {
  size_t name_hash;
  std::shared_ptr<std::byte> leased;
  void operator()(std::byte*) { leased.reset(); }
};

/// Whether the caller hands back a result that grows, and so is likely to do that again.
bool is_handed_back(const Array& argument, const driver::Signature& signature) {
  if (argument.rows() != nullptr) return true;
  const auto* owner = std::get_deleter<ResultOwner>(argument.owner());
  return owner != nullptr && std::ranges::any_of(signature.donations, [&](const ir::Donation& d) {
           return owner->name_hash == std::hash<std::string>()(signature.results[d.result].name);
         });
}

bool overlap(const Array& a, const Array& b) {
  const auto *x = static_cast<const char*>(a.data()), *y = static_cast<const char*>(b.data());
  return std::less()(x, y + b.type().bytes()) && std::less()(y, x + a.type().bytes());
}

void run_entry(const Kernel::State& state, driver::Noise& noise, const void* const* arguments,
               void* const* results, const int64_t* sizes) {
  const DefaultFloatMode float_mode;
  const auto& [signature, report, compiled, assertions] = state.image;
  try {
    if (assertions.empty() && signature.dimensions.empty() && !signature.draws_noise)
      return state.run(arguments, results);
    int32_t status = 0;
    small_vector<const void*, 256> in(arguments, arguments + signature.arguments.size());
    small_vector<void*, 256> out(results, results + signature.results.size());
    std::array<uint64_t, 2> drawn{};
    if (signature.draws_noise) in.push_back((drawn = noise.next()).data());
    in.push_back(sizes);
    out.push_back(&status);
    state.run(in.data(), out.data());
    if (status != 0) throw Error(assertions.at(status - 1).error());
  } catch (const std::bad_alloc&) {
    fail("out of memory: a call needs {} bytes of workspace", compiled.workspace_bytes);
  }
}

/// That of its size, unless only the next has memory at hand.
const std::shared_ptr<runtime::WorkspacePool>& pool_for(const Kernel::State& state, int64_t bytes) {
  const size_t own = std::bit_width<uint64_t>(std::max<int64_t>(bytes, 1) - 1);
  const auto& pools = state.memory_by_size;
  const bool borrows =
      own + 1 < pools.size() && !pools[own]->has_idle() && pools[own + 1]->has_idle();
  return pools.at(borrows ? own + 1 : own);
}

Array new_result(const Kernel::State& state, size_t k, const TensorType& type) {
  const auto& [name, declared] = state.image.signature.results.at(k);
  try {
    std::shared_ptr<std::byte> memory =
        driver::lease(declared == type ? state.result_memory[k] : pool_for(state, type.bytes()));
    if (declared != type)
      memory = {memory.get(), ResultOwner{std::hash<std::string>()(name), memory}};
    return {type, memory.get(), memory};
  } catch (const std::bad_alloc&) {
    fail("out of memory: result '{}' is {}, of {} bytes", name, type.str(), type.bytes());
  }
}

/// One call on arrays.
class Call {
 public:
  Call(const Kernel::State& state, driver::Noise& noise, const std::vector<Array>& arguments)
      : state_(state),
        noise_(noise),
        signature_(state.image.signature),
        arguments_(arguments),
        sizes_(signature_.sizes_of(arguments)),
        results_(signature_.results.size()),
        in_(arguments.size()),
        out_(results_.size()) {}

  /// Each donated argument that was asked for takes its result, unless another shares its memory.
  void overwrite_arguments() {
    for (const ir::Donation& donation : signature_.donations) {
      const Array& argument = arguments_[donation.argument];
      if (donation.is_asked && is_apart(argument, donation.result))
        results_[donation.result] = argument;
    }
  }

  void run_into(const std::vector<Array>& given) {
    if (given.size() != results_.size())
      fail("the program has {} results, not {}", results_.size(), given.size());
    for (size_t k = 0; k < given.size(); ++k) {
      const TensorType type = signature_.result_type(k, sizes_);
      if (given[k].type() != type)
        fail("out[{}] must be {}, not {}", k, type.str(), given[k].type().str());
      const auto meets = [&](const Array& other) { return overlap(given[k], other); };
      if (std::any_of(given.begin(), given.begin() + k, meets))
        fail("out[{}] overlaps another result", k);
      if (is_apart(given[k], k)) results_[k] = given[k];
    }
    const std::vector<Array> results = run();
    for (size_t k = 0; k < given.size(); ++k) {
      if (out_[k] != given[k].data())
        driver::copy_rows(results[k], given[k].data(), given[k].type().shape);
    }
  }

  std::vector<Array> run() {
    std::vector<std::pair<const ir::Donation*, Array>> dense_results;
    for (size_t k = 0; k < signature_.donations.size(); ++k) {
      const ir::Donation& donation = signature_.donations[k];
      if (donation.growing_axis < 0) continue;
      const Array& past = arguments_[donation.argument];
      const bool is_dense = !results_[donation.result] && !is_handed_back(past, signature_);
      append_in_room(donation, signature_.donation_bounds[k]);
      if (!is_dense) continue;
      // Now, while the old rows are in the cache.
      const Array dense = new_result(state_, donation.result, results_[donation.result]->type());
      driver::copy_rows(past, dense.data(), dense.type().shape);
      dense_results.emplace_back(&donation, dense);
    }
    for (const int64_t k : signature_.unread) in_[k] = arguments_[k].view().data;
    for (size_t k = 0; k < in_.size(); ++k) {
      if (in_[k] == nullptr) in_[k] = arguments_[k].data();
    }
    std::vector<Array> results;
    results.reserve(out_.size());
    for (size_t k = 0; k < out_.size(); ++k) {
      results.push_back(results_[k] ? std::move(*results_[k])
                                    : new_result(state_, k, signature_.result_type(k, sizes_)));
      if (out_[k] == nullptr) out_[k] = results[k].data();
    }
    run_entry(state_, noise_, in_.data(), out_.data(), sizes_.data());
    for (const auto& [donation, dense] : dense_results) {
      const int axis = donation->growing_axis;
      driver::copy_rows(std::exchange(results[donation->result], dense), dense.data(),
                        dense.type().shape, axis,
                        arguments_[donation->argument].type().shape[axis]);
    }
    return results;
  }

 private:
  /// Whether result k may be written there while the arguments are read.
  bool is_apart(const Array& place, size_t k) const {
    const auto donation = std::ranges::find(signature_.donations, k, &ir::Donation::result);
    const bool is_donated = donation != signature_.donations.end() && donation->growing_axis < 0;
    for (int argument = 0; argument < std::ssize(arguments_); ++argument) {
      const Array& other = arguments_[argument];
      if (other.rows() != nullptr && !other.rows()->is_gathered) continue;
      const bool is_its_own =
          is_donated && donation->argument == argument && other.data() == place.data();
      if (!is_its_own && overlap(place, other)) return false;
    }
    return true;
  }

  void append_in_room(const ir::Donation& donation, const ir::Ints& bounds) {
    TensorType type = signature_.result_type(donation.result, sizes_);
    try {
      std::shared_ptr<driver::Room> room = driver::room_to_append(
          arguments_[donation.argument], donation.growing_axis, type.shape[donation.growing_axis],
          bounds, state_.result_memory[donation.result]);
      in_[donation.argument] = out_[donation.result] = room->memory.get();
      results_[donation.result] = driver::view_of(std::move(room), std::move(type));
    } catch (const std::bad_alloc&) {
      fail("out of memory: no room for result '{}'", signature_.results[donation.result].name);
    }
  }

  const Kernel::State& state_;
  driver::Noise& noise_;
  const driver::Signature& signature_;
  const std::vector<Array>& arguments_;
  const ir::Ints sizes_;
  small_vector<std::optional<Array>, 8> results_;  ///< Those whose memory is settled.
  small_vector<const void*, 16> in_;
  small_vector<void*, 16> out_;
};

}  // namespace

namespace driver {

Kernel make_kernel(KernelImage image, RunFunction run) {
  auto state = std::make_shared<Kernel::State>(Kernel::State{std::move(image), std::move(run)});
  const Signature& signature = state->image.signature;
  for (const auto& [name, type] : signature.results) {
    state->result_memory.push_back(ir::contains(type.shape, -1)
                                       ? nullptr
                                       : std::make_shared<runtime::WorkspacePool>(type.bytes()));
  }
  for (size_t k = 0; k < signature.donations.size(); ++k) {
    const ir::Donation& donation = signature.donations[k];
    if (donation.is_asked) state->overwritten.push_back(donation.argument);
    if (donation.growing_axis < 0) continue;
    const TensorType room{signature.results[donation.result].type.element,
                          signature.donation_bounds[k]};
    state->result_memory[donation.result] =
        std::make_shared<runtime::WorkspacePool>(room.bytes(), /*is_sparse=*/true);
  }
  for (int k = 0; k < kSizeClasses && !signature.dimensions.empty(); ++k)
    state->memory_by_size.push_back(std::make_shared<runtime::WorkspacePool>(int64_t{1} << k));
  for (const ir::Dimension& dimension : signature.dimensions) {
    state->dimensions.push_back({dimension.name, {dimension.range.low, dimension.range.high}});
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

Kernel::Kernel(std::shared_ptr<const State> state)
    : state_(std::move(state)), noise_(std::make_shared<driver::Noise>()) {}

void Kernel::seed(uint64_t value) const { noise_->seed(value); }

const std::vector<Parameter>& Kernel::arguments() const {
  return state_->image.signature.arguments;
}
const std::vector<Parameter>& Kernel::results() const { return state_->image.signature.results; }
const std::vector<Dimension>& Kernel::dimensions() const { return state_->dimensions; }
const std::vector<int>& Kernel::overwritten_arguments() const { return state_->overwritten; }
const std::string& Kernel::report() const { return state_->image.report; }

bool Kernel::takes(const std::vector<Array>& given) const {
  return state_->image.signature.fits(given);
}

std::vector<int64_t> Kernel::sizes_of(const std::vector<Array>& given) const {
  return state_->image.signature.sizes_of(given);
}

std::vector<TensorType> Kernel::result_types(const std::vector<Array>& given) const {
  const driver::Signature& signature = state_->image.signature;
  const ir::Ints sizes = signature.sizes_of(given);
  std::vector<TensorType> types;
  while (types.size() < results().size())
    types.push_back(signature.result_type(types.size(), sizes));
  return types;
}

void Kernel::run(const void* const* arguments, void* const* results, const int64_t* sizes) const {
  if (dimensions().empty()) return run_entry(*state_, *noise_, arguments, results, nullptr);
  if (sizes == nullptr) fail("the kernel needs the size of dimension '{}'", dimensions()[0].name);
  const driver::Signature& signature = state_->image.signature;
  const std::span all(sizes, dimensions().size());
  signature.check(all);
  std::vector<Array> in, out;
  for (size_t k = 0; k < signature.arguments.size(); ++k)
    in.emplace_back(signature.argument_type(k, all), const_cast<void*>(arguments[k]));
  for (size_t k = 0; k < signature.results.size(); ++k)
    out.emplace_back(signature.result_type(k, all), results[k]);
  (*this)(in, out);
}

Array Kernel::allocate_result(size_t index) const {
  const auto& [name, type] = results().at(index);
  if (ir::contains(type.shape, -1))
    fail("result '{}' is {}, whose size only a call can tell", name, type.str());
  return new_result(*state_, index, type);
}

std::vector<Array> Kernel::operator()(const std::vector<Array>& given) const {
  Call call(*state_, *noise_, given);
  call.overwrite_arguments();
  return call.run();
}

void Kernel::operator()(const std::vector<Array>& given, const std::vector<Array>& results) const {
  Call(*state_, *noise_, given).run_into(results);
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
