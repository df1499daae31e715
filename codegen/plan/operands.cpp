#include "codegen/plan/operands.h"

#include <algorithm>
#include <numeric>

#include "codegen/plan/pieces.h"
#include "codegen/plan/tiling.h"

namespace isoform::codegen {
namespace {

using ir::Affine;
using ir::Expr;

/// A factor as a function of the axes of its copy.
struct CopyLayout {
  Expr element;
  std::vector<CopyAxis> axes;
  bool has_windows = false;
};

/// If the element depends on two axes only through p * place + q * offset, as under a sliding
/// window, makes that sum one axis, so that the copy holds each element once.
bool merge_window(CopyLayout& layout, size_t place_at, size_t offset_at, int rank) {
  const CopyAxis place = layout.axes[place_at];
  const CopyAxis offset = layout.axes[offset_at];
  int64_t p = pace(layout.element, place.dim);
  int64_t q = pace(layout.element, offset.dim);
  if (p == 0 || q == 0) return false;
  const int64_t unit = std::gcd(p, q) * (p < 0 ? -1 : 1);
  p /= unit;
  q /= unit;
  const int64_t size = p * (place.size - 1) + std::abs(q) * (offset.size - 1) + 1;
  if (size >= place.size * offset.size) return false;

  int64_t x = 0;  // Solves p x + q y = 1.
  while ((1 - p * x) % q != 0) ++x;
  const int64_t lowest = std::min<int64_t>(0, q * (offset.size - 1));
  const Affine sum = Affine::dim(static_cast<int>(place.dim)) + lowest;
  ir::Affines forth = ir::dims(rank);
  forth[place.dim] = sum * x;
  forth[offset.dim] = sum * ((1 - p * x) / q);
  ir::Affines back = ir::dims(rank);
  back[place.dim] = back[place.dim] * p + back[offset.dim] * q - lowest;
  const Expr merged = ir::substitute(layout.element, forth, rank);
  if (ir::substitute(merged, back, rank) != layout.element) return false;

  layout.element = merged;
  layout.axes[place_at] = {place.dim, size, place.index * p + offset.index * q - lowest};
  layout.axes.erase(layout.axes.begin() + static_cast<int64_t>(offset_at));
  layout.has_windows = true;
  return true;
}

/// Rows that are contiguous along the sum; or, with windows, the source's own order.
CopyLayout plain_layout(const Product& product, int factor) {
  const DimSet used = product.dims(factor);
  const ir::Ints loops = product.loops(used);
  CopyLayout layout{product.factors[factor],
                    whole_axes(product, ir::join(loops, product.summed(used)))};
  for (size_t place = 0; place < loops.size(); ++place) {
    for (size_t offset = loops.size(); offset < layout.axes.size(); ++offset) {
      if (merge_window(layout, place, offset, product.rank())) break;
    }
  }
  const auto slowest_first = [&](const CopyAxis& axis) {
    return -std::abs(pace(product.factors[factor], axis.dim));
  };
  if (layout.has_windows) {
    std::ranges::stable_sort(layout.axes, {}, [&](const CopyAxis& axis) {
      const int64_t step = axis.index.stride(static_cast<int>(axis.dim)).value_or(1);
      return 1.0 * slowest_first(axis) / step;
    });
  }
  return layout;
}

/// Makes a nest [..., panel, depth, column] that packs a wide matrix take a few whole rows at a
/// time, since memory is slow to serve one cache line from each of many pages.
void read_in_bands(Nest& nest) {
  constexpr int64_t kBand = 16;
  constexpr int64_t kWideRow = 256;
  const int depth = static_cast<int>(nest.shape.size()) - 2;
  const Expr& element = nest.stores[0].value;
  if (depth < 1 || pace(element, depth + 1) != 1 || pace(element, depth) < kWideRow ||
      nest.shape[depth] % kBand != 0) {
    return;
  }
  ir::Ints order = ir::range(0, depth + 3);
  std::swap(order[depth - 1], order[depth]);
  nest = reorder(split(nest, {}, depth, kBand), {}, order);
}

class OperandPlanner {
 public:
  OperandPlanner(Nest& nest, Product product, std::vector<Buffer>& buffers,
                 const ir::Target& target)
      : nest_(nest), product_(std::move(product)), buffers_(buffers), target_(target) {}

  std::vector<Stage> plan() {
    // Plain loops need no borders, since they are cut at a window's guards.
    const std::vector<Tiling> unbordered = search();
    const auto plain = std::ranges::find(unbordered, Tiling::Form::Plain, &Tiling::form);
    const auto given = std::tuple(nest_, product_, buffers_.size());
    const double borders = add_borders();
    std::vector<Tiling> options = stages_.empty() ? unbordered : search();
    if (plain != unbordered.end() &&
        (options.empty() || price(*plain) <= borders + price(options.front()))) {
      std::tie(nest_, product_, std::ignore) = given;
      buffers_.resize(std::get<size_t>(given));
      stages_.clear();
      options = {*plain};
    }
    if (!options.empty()) lay_out(options);
    return std::move(stages_);
  }

 private:
  double price(const Tiling& tiling) const { return tiling.seconds(target_.rates); }

  Copying copying(int factor) const {
    const auto is_constant = [&](int source) {
      return buffers_[source].place == Buffer::Place::Constants;
    };
    const bool is_free =
        std::ranges::all_of(sources_of({&product_.factors[factor], 1}), is_constant);
    return is_free ? Copying::Free : Copying::Paid;
  }

  std::vector<Tiling> search() const {
    return tilings(nest_, product_, {copying(0), copying(1)}, target_);
  }

  /// Copies each padded image once, so that its windows need no guards. Returns the seconds.
  double add_borders() {
    double seconds = 0;
    for (const int factor : {0, 1}) {
      if (product_.even_read(factor) || copying(factor) == Copying::Free) continue;
      const CopyLayout layout = plain_layout(product_, factor);
      if (!layout.has_windows) continue;
      copy(factor, layout, {"gives an image its border, so that no window needs a guard"});
      seconds += copy_seconds(product_.type(), buffers_.back().count, false, target_);
    }
    return seconds;
  }

  /// A large weight gets its usual panels, unless others are worth holding it a second time for.
  const Tiling& preferred(const std::vector<Tiling>& options) const {
    constexpr double kWorthOwnCopy = 1.05;
    const auto usual = std::ranges::find_if(options, &Tiling::is_usual);
    if (usual == options.end()) return options.front();
    const double bytes = product_.elements(usual->b) * ir::byte_size(product_.type());
    const double traffic = bytes / target_.rates.memory_bytes;
    const bool is_close = overlapped(price(*usual), traffic) <=
                          kWorthOwnCopy * overlapped(price(options.front()), traffic);
    return bytes >= target_.l2_bytes && is_close ? *usual : options.front();
  }

  void lay_out(const std::vector<Tiling>& options) {
    const Tiling& best = preferred(options);
    const auto reason = [&](int factor, std::string_view text) {
      const auto without =
          std::ranges::find_if(options, [&](auto& t) { return !t.copies[factor]; });
      return Reason{text, without == options.end() ? 0 : price(*without) - price(best)};
    };
    for (const int factor : {1 - best.b, best.b}) {
      if (!best.copies[factor]) continue;
      if (best.form != Tiling::Form::Outer) {
        const ir::Ints others =
            product_.among(product_.dims(factor) & ~dim_bit(best.vector_dim), 0, product_.rank());
        copy_along(factor, ir::join(others, {best.vector_dim}),
                   reason(factor, "lays an operand along the vectors"));
      } else if (factor != best.b) {
        copy(factor, plain_layout(product_, factor),
             reason(factor, "lays an operand along the sum"));
      } else {
        pack(best, reason(factor, "packs an operand in panels as wide as the tile"));
      }
    }
  }

  void copy_along(int factor, const ir::Ints& dims, Reason reason) {
    copy(factor, {product_.factors[factor], whole_axes(product_, dims)}, reason);
  }

  /// Makes the nest read a copy of the factor.
  void copy(int factor, CopyLayout layout, Reason reason) {
    const bool is_read_once = product_.elements(factor) == ir::product(product_.sizes);
    if (is_read_once && layout.element->kind == Expr::Kind::Apply &&
        layout.element->op == ir::ScalarOp::Convert) {
      layout.element = layout.element->args[0];  // Memory is the limit, so it stays narrow.
    }
    product_.factors[factor] = Expr::convert(
        product_.type(), add_copy(layout.element, layout.axes, product_.rank(), buffers_, stages_));
    buffers_.back().reason = reason;
    nest_ = replaced(std::move(nest_), product_.sum, rebuilt_sum(product_));
    product_ = find_product(nest_, 0).value();
  }

  /// Splits the columns into panels, and stores each as the tile will walk it.
  void pack(const Tiling& tiling, Reason reason) {
    const int columns = tiling.tile.columns, new_dim = product_.first_summed;
    const int64_t extent = product_.sizes[tiling.column_dim];
    ir::Ints shape = ir::join(nest_.shape, {columns});
    shape[tiling.column_dim] = blocks_of(extent, columns);
    ir::Affines dims = ir::dims(new_dim);
    Affine& column = dims[tiling.column_dim];
    column = block_start(column, columns, extent) + Affine::dim(new_dim);
    nest_ = reindex(nest_, {}, shape, dims);
    product_ = find_product(nest_, 0).value();

    const DimSet own = product_.dims(tiling.b) & ~dim_bit(new_dim);
    const DimSet shared = product_.dims(1 - tiling.b);
    ir::Ints order = ir::join(product_.loops(own & shared), product_.loops(own & ~shared));
    order = ir::join(order, summing_order(product_, 1 - tiling.b));
    copy_along(tiling.b, ir::join(order, {new_dim}), reason);
    read_in_bands(stages_.back().nest);
  }

  Nest& nest_;
  Product product_;
  std::vector<Buffer>& buffers_;
  const ir::Target& target_;
  std::vector<Stage> stages_;
};

}  // namespace

std::vector<CopyAxis> whole_axes(const Product& product, const ir::Ints& dims) {
  std::vector<CopyAxis> axes;
  for (const int64_t dim : dims) {
    axes.push_back({dim, product.sizes[dim], Affine::dim(static_cast<int>(dim))});
  }
  return axes;
}

Expr add_copy(const Expr& element, const std::vector<CopyAxis>& axes, int depth,
              std::vector<Buffer>& buffers, std::vector<Stage>& stages) {
  ir::Ints shape;
  ir::Affines index, renamed(depth, 0);
  for (const CopyAxis& axis : axes) {
    renamed[axis.dim] = Affine::dim(static_cast<int>(shape.size()));
    shape.push_back(axis.size);
    index.push_back(axis.index);
  }
  const int rank = static_cast<int>(shape.size());
  const int buffer = static_cast<int>(buffers.size());
  buffers.push_back({.element = element->type, .count = ir::product(shape)});
  const Store store{buffer, ir::linearize(ir::dims(rank), ir::to_affines(shape)),
                    ir::simplify(ir::substitute(element, renamed, rank), ir::bounds_of(shape))};
  stages.push_back({.nest = {.shape = shape, .stores = {store}}, .ops = {"pack"}});
  return Expr::read(buffer, element->type, {ir::linearize(index, ir::to_affines(shape))});
}

std::vector<Stage> prepare_operands(Nest& nest, std::vector<Buffer>& buffers,
                                    const ir::Target& target) {
  nest = merge_loops(std::move(nest), {});
  std::optional<Product> product = find_product(nest, 0);
  if (!product || product->loops(product->dims(0) ^ product->dims(1)).empty()) return {};
  return OperandPlanner(nest, std::move(*product), buffers, target).plan();
}

}  // namespace isoform::codegen
