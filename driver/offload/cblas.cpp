// The CBLAS back end. OpenBLAS starts its threads when it is loaded, so it is not linked.

#include "isoform/backend.h"
#include "support/error.h"

#ifdef ISOFORM_HAS_CBLAS

#include <cblas.h>
#include <dlfcn.h>

#include <algorithm>
#include <climits>

#include "codegen/llvm/compile.h"
#include "codegen/plan/estimate.h"
#include "runtime/workspace.h"

namespace isoform {
namespace {

/// A dot as a batch of row-major products of [m, k] by [k, n].
struct MatrixProduct {
  int left, right;  ///< Operands of the dot.
  bool left_transposed, right_transposed;
  int64_t batch, m, n, k;
};

/// Nothing unless each operand is a batch of matrices as it lies in memory.
std::optional<MatrixProduct> as_matrix_product(const Operation& dot, int left, int right) {
  const auto labels = [&](int side) {
    return std::get<Shape>(dot.attributes.at(side == 0 ? "a_labels" : "b_labels"));
  };
  const Shape a = labels(left), b = labels(right);
  Shape batch, rows, columns, summed;
  const Shape axes = ir::range(0, std::ssize(dot.type.shape));
  for (const int64_t axis : axes) {
    (!ir::contains(b, axis) ? rows : !ir::contains(a, axis) ? columns : batch).push_back(axis);
  }
  std::ranges::copy_if(a, std::back_inserter(summed), [](int64_t label) { return label < 0; });
  const auto is_matrix = [&](const Shape& given, const Shape& outer, const Shape& inner) {
    return given == ir::join(ir::join(batch, outer), inner);
  };
  const bool left_transposed = !is_matrix(a, rows, summed);
  const bool right_transposed = !is_matrix(b, summed, columns);
  if (!is_matrix(axes, rows, columns) || (left_transposed && !is_matrix(a, summed, rows)) ||
      (right_transposed && !is_matrix(b, columns, summed))) {
    return std::nullopt;
  }
  const auto size = [&](const Shape& of) { return ir::product(ir::pick(dot.type.shape, of)); };
  const int64_t count = dot.operand_types[left].count();
  if (count == 0 || dot.type.count() == 0) return std::nullopt;
  const MatrixProduct product{
      left,        right,      left_transposed, right_transposed,
      size(batch), size(rows), size(columns),   count / size(batch) / size(rows)};
  if (std::max({product.m, product.n, product.k}) > INT_MAX) return std::nullopt;
  return product;
}

std::optional<MatrixProduct> as_matrix_product(const Operation& op) {
  const ElementType element = op.type.element;
  if (op.name != "dot" || op.operand_types[0].element != element ||
      (element != ElementType::F32 && element != ElementType::F64)) {
    return std::nullopt;
  }
  const std::optional<MatrixProduct> product = as_matrix_product(op, 0, 1);
  return product ? product : as_matrix_product(op, 1, 0);
}

template <class T, class Gemm>
void multiply(Gemm gemm, const MatrixProduct& p, const void* left, const void* right, void* out) {
  const auto order = [](bool transposed) { return transposed ? CblasTrans : CblasNoTrans; };
  for (int64_t i = 0; i < p.batch; ++i) {
    gemm(CblasRowMajor, order(p.left_transposed), order(p.right_transposed), p.m, p.n, p.k, 1,
         static_cast<const T*>(left) + i * p.m * p.k, p.left_transposed ? p.m : p.k,
         static_cast<const T*>(right) + i * p.k * p.n, p.right_transposed ? p.k : p.n, 0,
         static_cast<T*>(out) + i * p.m * p.n, p.n);
  }
}

class CblasBackend : public Backend {
 public:
  CblasBackend() : library_(dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL)) {
    if (!library_) fail("the cblas back end needs OpenBLAS: {}", dlerror());
    look_up("cblas_sgemm", sgemm_);
    look_up("cblas_dgemm", dgemm_);
    look_up("openblas_set_num_threads", set_threads_);
  }

  std::string name() const override { return "cblas"; }
  bool supports(const Operation& op) const override { return as_matrix_product(op).has_value(); }

  /// The machine's full rate of multiply-adds, after packing both matrices on every call.
  double price(const Region& region) const override {
    constexpr double kCallSeconds = 1e-7;
    const ir::Target host = codegen::host_target();
    const ir::Rates& rates = host.rates;
    double seconds = 0;
    for (const Operation& op : region.operations) {
      const std::optional<MatrixProduct> p = as_matrix_product(op);
      if (!p) continue;
      const double width = ir::byte_size(op.type.element);
      const double fmas = width / host.vector_bytes * p->m * p->n * p->k;
      const double bytes = width * (2 * p->k * (p->m + p->n) + p->m * p->n);
      seconds +=
          p->batch * (kCallSeconds + (fmas / rates.fmas + bytes / rates.l3_bytes) / region.threads);
    }
    return seconds;
  }

  Function compile(const Region& region) const override {
    set_threads_(region.threads);
    std::vector<std::optional<MatrixProduct>> products;
    std::vector<int64_t> offsets;  // Of each product that stays within the region.
    int64_t bytes = 0;
    for (const Operation& op : region.operations) {
      const bool is_result = std::ranges::count(region.results, products.size()) > 0;
      offsets.push_back(bytes);
      if (products.emplace_back(as_matrix_product(op)) && !is_result) {
        bytes += (op.type.bytes() + 63) / 64 * 64;
      }
    }
    const auto workspaces = std::make_shared<runtime::WorkspacePool>(bytes);
    return [=, this](const void* const* arguments, void* const* results) {
      runtime::Memory workspace = workspaces->take();
      const auto destination = [&](int v) -> void* {
        const auto result = std::ranges::find(region.results, v);
        if (result != region.results.end()) return results[result - region.results.begin()];
        return workspace.get() + offsets[v];
      };
      const auto source = [&](int v) -> const void* {
        if (const auto& constant = region.operations[v].value) return constant->data();
        return products[v] ? destination(v) : arguments[v];
      };
      for (int v = 0; v < std::ssize(products); ++v) {
        if (!products[v]) continue;
        const Operation& op = region.operations[v];
        const void* left = source(op.operands[products[v]->left]);
        const void* right = source(op.operands[products[v]->right]);
        if (op.type.element == ElementType::F32) {
          multiply<float>(sgemm_, *products[v], left, right, destination(v));
        } else {
          multiply<double>(dgemm_, *products[v], left, right, destination(v));
        }
      }
      workspaces->give_back(std::move(workspace));
    };
  }

 private:
  template <class Pointer>
  void look_up(const char* symbol, Pointer& function) {
    function = reinterpret_cast<Pointer>(dlsym(library_, symbol));
    if (!function) fail("OpenBLAS has no function {}", symbol);
  }

  void* library_;  ///< Never closed, because its threads run its code.
  decltype(&cblas_sgemm) sgemm_;
  decltype(&cblas_dgemm) dgemm_;
  decltype(&openblas_set_num_threads) set_threads_;
};

}  // namespace

std::shared_ptr<const Backend> cblas_backend() { return std::make_shared<CblasBackend>(); }

}  // namespace isoform

#else

std::shared_ptr<const isoform::Backend> isoform::cblas_backend() {
  fail("isoform was built without the cblas back end; install libopenblas-dev and build it again");
}

#endif
