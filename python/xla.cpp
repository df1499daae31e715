#include "python/xla.h"

#include <nanobind/stl/pair.h>

#include <array>
#include <bit>
#include <boost/container/small_vector.hpp>
#include <cstring>
#include <mutex>
#include <random>
#include <unordered_map>

#include "driver/rows.h"
#include "isoform/isoform.h"
#include "python/arrays.h"
#include "python/xla_abi.h"
#include "runtime/abi.h"

namespace isoform::python {
namespace {

namespace nb = nanobind;

/// Lets XLA take a kernel into an executable. Its number is random, so that an executable from
/// another process finds no kernel, and not a wrong one.
class Ticket {
 public:
  explicit Ticket(const Kernel& kernel) {
    std::random_device entropy;
    number_ = std::uniform_int_distribution<int64_t>()(entropy);
    const std::lock_guard lock(table().mutex);
    table().kernels.emplace(number_, kernel);
  }
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;
  ~Ticket() {
    const std::lock_guard lock(table().mutex);
    table().kernels.erase(number_);
  }

  int64_t number() const { return number_; }

  static Kernel redeem(int64_t number) {
    const std::lock_guard lock(table().mutex);
    const auto found = table().kernels.find(number);
    if (found == table().kernels.end())
      throw Error("this executable calls a kernel of isoform that is not in this process");
    return found->second;
  }

 private:
  struct Table {
    std::mutex mutex;
    std::unordered_map<int64_t, Kernel> kernels;
  };

  static Table& table() {
    static Table& all = *new Table;  // XLA's threads may outlive the statics.
    return all;
  }

  int64_t number_;
};

auto addresses_of(const xla::Buffers& list) {
  boost::container::small_vector<void*, 16> addresses;
  for (int64_t k = 0; k < list.count; ++k) addresses.push_back(list.buffers[k]->data);
  return addresses;
}

/// A kernel in an executable.
class Instance {
 public:
  explicit Instance(Kernel kernel) : kernel_(std::move(kernel)) {
    for (const Parameter& result : kernel_.results()) result_bytes_.push_back(result.type.bytes());
  }

  void run(const xla::Call& call) const {
    const auto results = addresses_of(call.results);
    // XLA often hands over fresh memory, whose small pages would cost more than most kernels.
    for (size_t k = 0; k < result_bytes_.size(); ++k)
      runtime::prefer_huge_pages(results[k], result_bytes_[k]);
    kernel_.run(addresses_of(call.arguments).data(), results.data());
  }

 private:
  Kernel kernel_;
  std::vector<int64_t> result_bytes_;
};

int64_t state_type = 0;  // XLA fills it in.
xla::TypeInfo state_info{{sizeof state_info, nullptr},
                         [](void* instance) { delete static_cast<Instance*>(instance); }};

/// The executable owns its kernel, since a call may still be queued when Python has dropped both.
void* instantiate_or_run(const xla::Call& call) {
  xla::State state{{sizeof state, nullptr}, call.context, xla::kInstantiate, &state_type, nullptr};
  if (call.stage == xla::kInstantiate) {
    state.value = new Instance(
        Ticket::redeem(*static_cast<const int64_t*>(call.attributes.values[0]->value)));
    return call.api->set_state(&state);
  }
  if (void* error = call.api->get_state(&state)) return error;
  static_cast<const Instance*>(state.value)->run(call);
  return nullptr;
}

void* handle_call(const xla::Call* call) {
  if (const xla::Extension* asked = call->header.extension;
      asked != nullptr && asked->kind == xla::Extension::kAsksForMetadata) {
    asked->metadata->version = {{sizeof(xla::Version), nullptr}, 0, 1};
    asked->metadata->traits = 0;
    asked->metadata->state_type = state_type;
    return nullptr;
  }
  try {
    return instantiate_or_run(*call);
  } catch (const std::exception& error) {
    xla::Failure failure{{sizeof failure, nullptr}, error.what(), xla::Failure::kInternal};
    return call->api->make_error(&failure);
  }
}

bool is_worth_staging(nb::handle argument) {
  constexpr int64_t kLeastBytes = 1 << 20, kMostBytes = 1 << 28;
  const int64_t bytes = numpy_bytes(argument);
  return bytes >= kLeastBytes && bytes <= kMostBytes;
}

/// XLA copies a NumPy array that is not aligned to a cache line, into memory whose pages it must
/// first fault in. It takes a copy in warm, aligned memory as it lies.
nb::object staged(nb::handle argument) {
  static auto& pools = *new std::array<std::shared_ptr<runtime::WorkspacePool>, 64>;
  const std::optional<Array> given =
      is_worth_staging(argument) ? try_to_borrow(argument) : std::nullopt;
  if (!given || reinterpret_cast<uintptr_t>(given->data()) % runtime::kAlignment == 0)
    return nb::borrow(argument);
  const int64_t bytes = given->type().bytes();
  const int size_class = std::bit_width<uint64_t>(bytes - 1);
  if (!pools[size_class])
    pools[size_class] = std::make_shared<runtime::WorkspacePool>(int64_t{1} << size_class);
  const std::shared_ptr<std::byte> memory = driver::lease(pools[size_class]);
  std::memcpy(memory.get(), given->data(), bytes);
  return to_numpy(Array(given->type(), memory.get(), memory));
}

/// Calls `self._jitted`. A method of Python's would add a tenth to the time of a small call.
PyObject* call_staged(PyObject* self, PyObject* arguments, PyObject* keywords) {
  static PyObject* const kName = PyUnicode_InternFromString("_jitted");
  const nb::object jitted = nb::steal(PyObject_GenericGetAttr(self, kName));
  if (!jitted.is_valid()) return nullptr;
  try {
    const auto given = nb::borrow<nb::tuple>(arguments);
    if (std::none_of(given.begin(), given.end(), is_worth_staging))
      return PyObject_Call(jitted.ptr(), arguments, keywords);
    nb::list all;
    for (const nb::handle argument : given) all.append(staged(argument));
    return PyObject_Call(jitted.ptr(), nb::tuple(all).ptr(), keywords);
  } catch (nb::python_error& error) {
    error.restore();
    return nullptr;
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  }
}

}  // namespace

void define_xla(nb::module_& m) {
  static std::array<PyType_Slot, 2> slots{{{Py_tp_call, reinterpret_cast<void*>(call_staged)}}};
  static PyType_Spec spec{"isoform._isoform.JitCaller", 0, 0, Py_TPFLAGS_BASETYPE, slots.data()};
  m.attr("JitCaller") = nb::steal(PyType_FromSpec(&spec));
  nb::class_<Ticket>(m, "Ticket")
      .def(nb::init<const Kernel&>())
      .def_prop_ro("number", &Ticket::number);
  m.def("xla_state", [] { return std::pair(nb::capsule(&state_type), nb::capsule(&state_info)); });
  m.def("xla_handler", [] { return nb::capsule(reinterpret_cast<void*>(handle_call)); });
}

}  // namespace isoform::python
