#include "codegen/llvm/ports.h"

#include "codegen/llvm/control.h"
#include "codegen/llvm/emitter.h"
#include "codegen/llvm/entry.h"
#include "codegen/llvm/kernel.h"
#include "ir/open_sizes.h"

namespace isoform::codegen {
namespace {

using ir::Affine;

/// An emitter to which the dimensions at this address are d0, d1, and so on.
Emitter at_dimensions(Module& m, LLVMValueRef address, size_t count) {
  Emitter e(m, {});
  int dim = 0;
  for (LLVMValueRef size : load_sizes(m, address, count)) e.bind(dim++, size);
  return e;
}

Affine over_dims(const Affine& e, const ir::Boundary& boundary) {
  return e.substitute({}, ir::dims(static_cast<int>(boundary.dimensions.size())));
}

class PortEmitter {
 public:
  PortEmitter(Module& m, const Plan& plan, const std::string& name)
      : m_(m),
        plan_(plan),
        function_(begin_function(m, name, std::vector(kParameters, m.pointer_type()))),
        parameters_(kParameters) {
    LLVMSetLinkage(function_, LLVMExternalLinkage);
    LLVMGetParams(function_, parameters_.data());
  }

  LLVMValueRef emit(LLVMValueRef inner) {
    find_open_sizes();
    LLVMValueRef arguments =
        stack_slot(m_, LLVMArrayType2(m_.pointer_type(), plan_.arguments.size() + 1));
    LLVMValueRef results = stack_slot(m_, LLVMArrayType2(m_.pointer_type(), plan_.results.size()));
    for (size_t k = 0; k < plan_.arguments.size(); ++k) {
      const Port& port = plan_.arguments[k];
      if (port.is_copied) copy(port.type, given(kArguments, k), true, room(port), false);
      LLVMBuildStore(m_.builder(),
                     port.is_copied ? room(port) : readable(port, given(kArguments, k)),
                     slot_address(m_, arguments, k));
    }
    LLVMBuildStore(m_.builder(), size_memory_, slot_address(m_, arguments, plan_.arguments.size()));
    for (size_t k = 0; k < plan_.results.size(); ++k)
      LLVMBuildStore(m_.builder(), result_address(k), slot_address(m_, results, k));

    emit_call(m_, inner,
              ir::join({arguments, results},
                       Registers(parameters_.begin() + kConstants, parameters_.end())));
    LLVMValueRef status =
        plan_.boundary.has_status
            ? load(m_, ElementType::I32, given(kResults, plan_.results.size() - 1)).value
            : m_.i32(0);
    emit_when(m_, LLVMBuildIsNull(m_.builder(), status, ""), [&] {
      for (size_t k = 0; k < plan_.results.size(); ++k) copy_out(k, load_slot(m_, results, k));
    });
    LLVMBuildRetVoid(m_.builder());
    return function_;
  }

 private:
  enum Parameter : uint8_t { kArguments, kResults, kConstants, kWorkspace, kHost, kParameters };

  LLVMValueRef given(Parameter list, size_t k) { return load_slot(m_, parameters_[list], k); }
  LLVMValueRef room(const Port& port) {
    return element_address(m_, ElementType::U8, parameters_[kWorkspace], m_.i64(port.room.value()));
  }
  LLVMValueRef differ(LLVMValueRef a, LLVMValueRef b) {
    return LLVMBuildICmp(m_.builder(), LLVMIntNE, a, b, "");
  }

  void find_open_sizes() {
    const size_t count = plan_.boundary.dimensions.size();
    size_memory_ = stack_slot(m_, LLVMArrayType2(m_.int_type(), count));
    if (count == 0) return;
    Emitter e = at_dimensions(m_, given(kArguments, plan_.arguments.size()), count);
    for (const Affine& size : ir::open_sizes_of(plan_.boundary.dimensions)) {
      LLVMValueRef at =
          element_address(m_, ElementType::I64, size_memory_, m_.i64(std::ssize(sizes_)));
      store(m_, {sizes_.emplace_back(e.index(over_dims(size, plan_.boundary))), ElementType::I64},
            at);
    }
  }

  /// A lane that is masked off may read the first element, which an empty array does not have.
  LLVMValueRef readable(const Port& port, LLVMValueRef address) {
    if (!port.type.is_open()) return address;
    const ir::Constraint has_elements = at_least(ir::product(port.type.extents()), 1);
    if (has_elements.decided() == true) return address;
    return m_.select(Emitter(m_, {}, sizes_).holds({has_elements}).value, address, size_memory_);
  }

  LLVMValueRef result_address(size_t k) {
    const Port& port = plan_.results[k];
    if (port.is_copied) return room(port);
    LLVMValueRef address = given(kResults, k);
    if (!port.room) return readable(port, address);
    const auto donation = std::ranges::find(plan_.boundary.donations, k, &ir::Donation::result);
    return m_.select(differ(address, given(kArguments, donation->argument)), address, room(port));
  }

  void copy_out(size_t k, LLVMValueRef written) {
    const Port& port = plan_.results[k];
    if (!port.room) return;
    emit_when(m_, differ(written, given(kResults, k)),
              [&] { copy(port.type, written, false, given(kResults, k), port.is_copied); });
  }

  /// Each side is dense, or else laid out for the bounds. The rows from the last open axis on lie
  /// together in both.
  void copy(const ir::Type& type, LLVMValueRef from, bool is_from_dense, LLVMValueRef to,
            bool is_to_dense) {
    const ir::Affines extents = type.extents();
    int loops = std::max(type.rank() - 1, 0);
    while (loops > 0 && !extents[loops].is_open()) --loops;
    const Affine bytes = ir::product(ir::Affines(extents.begin() + loops, extents.end())) *
                         ir::byte_size(type.element);
    const ir::Affines row = ir::join(ir::dims(loops), ir::Affines(type.rank() - loops, 0));
    Emitter e(m_, {}, sizes_);
    const auto at = [&](LLVMValueRef array, bool is_dense) {
      return element_address(
          m_, type.element, array,
          e.index(ir::linearize(row, is_dense ? extents : ir::to_affines(type.shape))));
    };
    const std::function<void(int)> emit_from = [&](int loop) {
      if (loop == loops) {
        LLVMBuildMemCpy(m_.builder(), at(to, is_to_dense), 1, at(from, is_from_dense), 1,
                        e.index(bytes));
        return;
      }
      emit_loop(m_, m_.i64(0), e.index(extents[loop]), 1, [&](LLVMValueRef index) {
        e.bind(loop, index);
        emit_from(loop + 1);
      });
    };
    emit_from(0);
  }

  Module& m_;
  const Plan& plan_;
  LLVMValueRef function_;
  Registers parameters_;
  Registers sizes_;
  LLVMValueRef size_memory_ = nullptr;
};

}  // namespace

LLVMValueRef emit_call_entry(Module& m, const Plan& plan, const std::string& name, bool profile) {
  const auto has_room = [](const Port& port) { return port.room.has_value(); };
  if (plan.boundary.dimensions.empty() && std::ranges::none_of(plan.results, has_room))
    return emit_entry(m, plan, plan.call, name, profile);
  LLVMValueRef inner = emit_entry(m, plan, plan.call, "isoform.steps", profile);
  LLVMSetLinkage(inner, LLVMInternalLinkage);
  return PortEmitter(m, plan, name).emit(inner);
}

LLVMValueRef emit_size_checks(Module& m, const ir::Boundary& boundary, int first,
                              const std::string& name) {
  LLVMValueRef function = begin_function(m, name, {m.pointer_type(), m.pointer_type()});
  Emitter e = at_dimensions(m, LLVMGetParam(function, 0), boundary.dimensions.size());
  for (const ir::SizeCheck& check : ir::size_checks(boundary)) {
    const ir::Constraint holds{over_dims(check.constraint.value, boundary),
                               check.constraint.is_equality};
    LLVMBasicBlockRef failed = add_block(m, "refused"), next = add_block(m, "next");
    LLVMBuildCondBr(m.builder(), e.holds({holds}).value, next, failed);
    LLVMPositionBuilderAtEnd(m.builder(), failed);
    LLVMBuildStore(m.builder(), m.i32(first++), LLVMGetParam(function, 1));
    LLVMBuildRetVoid(m.builder());
    LLVMPositionBuilderAtEnd(m.builder(), next);
  }
  LLVMBuildRetVoid(m.builder());
  return function;
}

}  // namespace isoform::codegen
