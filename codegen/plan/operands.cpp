#include "codegen/plan/operands.h"

#include <algorithm>
#include <numeric>

#include "codegen/plan/pieces.h"
#include "codegen/plan/product.h"

namespace isoform::codegen {
namespace {

using ir::Affine;
using ir::Expr;

// Prices, in the slots of Tile::slots.
constexpr double kCopiedElement = 0.7;
constexpr double kTransposedElement = 1.5;
constexpr double kDotsStep = 1.3;  ///< For each vector of terms of one result.
constexpr double kDotsFinish = 6;

// What a tile loses, as a part of its own time, by reading a factor where it lies.
constexpr double kCloseLoss = 0.04;
constexpr double kStreamedLoss = 0.15;
constexpr double kFarLoss = 0.5;

/// One axis of a factor's copy. In the expression that fills it, dimension `dim` is this axis.
struct CopyAxis {
  int64_t dim;
  int64_t size;
  Affine index;  ///< Where the contraction reads along it, times `period`.
  int64_t period = 1;
};

/// A factor as a function of the axes of its copy.
struct CopyLayout {
  Expr element;
  std::vector<CopyAxis> axes;
  bool has_windows = false;
};

CopyLayout layout_along(const Product& product, int factor, const ir::Ints& dims) {
  CopyLayout layout{product.factors[factor]};
  for (const int64_t dim : dims) {
    layout.axes.push_back({dim, product.sizes[dim], Affine::dim(static_cast<int>(dim))});
  }
  return layout;
}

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
  const DimSet used = FreeDims()(product.factors[factor]);
  const ir::Ints loops = product.loops(used);
  CopyLayout layout = layout_along(product, factor, ir::join(loops, product.summed(used)));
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

/// The conditions for a dilated factor to be at one of its elements, and not at a zero between.
ir::Guard dilation_guard(const Product& product, int factor) {
  Expr e = product.factors[factor];
  if (e->kind == Expr::Kind::Apply && e->op == ir::ScalarOp::Convert) e = e->args[0];
  if (e->kind != Expr::Kind::If || e->args[1] != Expr::constant({e->type, 0})) return {};
  ir::Guard found;
  DimSet taken = product.dims(1 - factor);
  for (const ir::Constraint& constraint : e->guard) {
    const DimSet dims = dims_of(constraint.value);
    const ir::Ints loops = product.loops(dims);
    const std::optional<int64_t> period = period_of(constraint);
    if (period && loops.size() == 1 && product.loops(dims & taken).empty() &&
        product.sizes[loops[0]] >= *period) {
      found.push_back(constraint);
      taken |= dims;
    }
  }
  return product.summed(~dims_of(found)).empty() ? ir::Guard{} : found;
}

/// Leaves out of a copy the zeros that will be skipped, along each axis where the position in the
/// copy can stay linear: there it is right wherever `on_element` holds, and in range elsewhere.
CopyLayout without_gaps(CopyLayout layout, const ir::Guard& on_element, int rank) {
  int64_t stride = 1;
  for (auto it = layout.axes.rbegin(); it != layout.axes.rend(); ++it) {
    CopyAxis& axis = *it;
    for (const ir::Constraint& constraint : on_element) {
      const int64_t period = *period_of(constraint);
      const Affine& phase = constraint.value.terms()[0].atom->lhs;
      const Affine shift = ir::simplify(ir::mod(phase - axis.index, period));
      const ir::Constraint plain{ir::mod(phase, period), true};
      if (!shift.is_constant() || stride % period != 0 || constraint != plain) continue;
      ir::Affines dims = ir::dims(rank);
      dims[axis.dim] = dims[axis.dim] * period - shift;
      const ir::Guard within{ir::at_least(dims[axis.dim], 0), ir::below(dims[axis.dim], axis.size)};
      layout.element = Expr::if_else(within, ir::substitute(layout.element, dims, rank),
                                     Expr::constant({layout.element->type, 0}));
      axis = {axis.dim, blocks_of(axis.size - 1 + shift.constant(), period) + 1, axis.index + shift,
              period};
      break;
    }
    stride *= axis.size;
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
    if (const auto dim = plain_vector_dim(product_, {is_constant(0), is_constant(1)}, target_)) {
      for (const int factor : {0, 1}) {
        if (pace(product_.factors[factor], *dim) != 1) copy_along(factor, *dim);
      }
      return std::move(stages_);
    }
    for (const int factor : {0, 1}) {
      if (product_.even_read(factor) || is_constant(factor)) continue;
      if (const CopyLayout layout = plain_layout(product_, factor); layout.has_windows) {
        const ir::Guard on_element = dilation_guard(product_, factor);
        copy(factor, without_gaps(layout, on_element, product_.rank()));
        if (!on_element.empty()) skip_zeros(factor, on_element);
      }
    }
    const Option option = cheapest_option();
    if (option.dots_dim) {
      for (const int factor : {0, 1}) {
        if (product_.stride(factor, *option.dots_dim) != 1) copy_along(factor, *option.dots_dim);
      }
      return std::move(stages_);
    }

    const int vector_factor = option.orientation.vector_factor;
    if (option.copies_scalars) copy(1 - vector_factor, plain_layout(product_, 1 - vector_factor));
    if (option.packs_vectors) pack(option.orientation, option.panel_columns);
    return std::move(stages_);
  }

 private:
  struct Option {
    double slots = 0;
    Orientation orientation;
    std::optional<int> dots_dim;  ///< The summed dimension that vectors lie along, if any.
    bool copies_scalars = false;
    bool packs_vectors = false;
    int panel_columns = 0;
  };

  bool is_constant(int factor) const {
    return std::ranges::all_of(subexprs({&product_.factors[factor], 1}), [&](const Expr& e) {
      return e->kind != Expr::Kind::Read || buffers_[e->source].place == Buffer::Place::Constants;
    });
  }

  int64_t elements(int factor) const {
    const DimSet used = FreeDims()(product_.factors[factor]);
    return product_.points(product_.among(used, 0, product_.rank()));
  }

  /// Of a copy that is written along `dim`.
  double copy_slots(int factor, int64_t dim) const {
    constexpr double kStageSlots = 100;
    if (is_constant(factor)) return 0;
    const bool transposes = std::abs(pace(product_.factors[factor], dim)) != 1;
    return kStageSlots + (transposes ? kTransposedElement : kCopiedElement) * elements(factor);
  }

  /// Whether the tile finds the factor's scalars in cache lines that it has just used.
  bool has_close_scalars(int factor, const ir::Ints& row_dims) const {
    const int64_t bytes = ir::byte_size(product_.type());
    const auto is_within = [&](int64_t limit) {
      return [&, limit](int64_t dim) {
        return std::abs(product_.stride(factor, dim).value_or(limit)) * bytes < limit;
      };
    };
    return elements(factor) * bytes <= target_.l1_bytes ||
           std::ranges::any_of(product_.summed(), is_within(kCacheLine)) ||
           (std::ranges::any_of(row_dims, is_within(kCacheLine)) &&
            std::ranges::any_of(product_.summed(), is_within(kCloseBytes + 1)));
  }

  /// Read in place, vectors that lie far apart are streamed, or else miss the cache.
  double loss_in_place(int factor, int64_t rows, int64_t factor_bytes) const {
    if (factor_bytes <= target_.l1_bytes) return 0;
    const auto is_close = [&](int64_t dim) {
      const int64_t stride = std::abs(product_.stride(factor, dim).value_or(0));
      return stride * ir::byte_size(product_.type()) <= kCloseBytes;
    };
    if (std::ranges::any_of(product_.summed(), is_close)) return kCloseLoss;
    return rows <= kMaxStreamedRows ? kStreamedLoss : kFarLoss;
  }

  Option price(Orientation orientation) const {
    const auto [vectors, column_dim] = orientation;
    const int scalars = 1 - vectors;
    const int64_t bytes = ir::byte_size(product_.type());
    const ir::Ints row_dims = product_.loops(~product_.dims(vectors));
    const int64_t rows = product_.points(row_dims);
    const int64_t columns = product_.sizes[column_dim];
    const int64_t depth = product_.points(product_.summed());
    const int64_t repeats = ir::product(nest_.shape) / (rows * columns);

    Option option{.orientation = orientation};
    if (rows > 1) {
      const Tile tile = choose_tile({product_.type(), rows, columns, depth}, target_);
      option.panel_columns = tile.columns;
      option.slots = repeats * tile.slots;
    } else {
      // A tile will take several narrow panels, which memory serves faster than one wide one.
      const int64_t line = std::min(kCacheLine, int64_t{4} * target_.vector_bytes) / bytes;
      option.panel_columns = static_cast<int>(std::min(columns, line));
      const int64_t panels = repeats * blocks_of(columns, option.panel_columns);
      option.slots =
          choose_tile({product_.type(), panels, option.panel_columns, depth, false}, target_).slots;
    }

    const double in_place = option.slots * loss_in_place(vectors, rows, depth * columns * bytes);
    const double packing = copy_slots(vectors, column_dim);
    option.packs_vectors = product_.stride(vectors, column_dim) != 1 || packing <= in_place;

    const double far_scalars = has_close_scalars(scalars, row_dims) ? 0 : option.slots * kFarLoss;
    const double copying = copy_slots(scalars, product_.summed().back());
    const bool is_widened = product_.even_read(scalars) != product_.factors[scalars];
    option.copies_scalars = is_widened || copying < far_scalars;

    option.slots += (option.packs_vectors ? packing : in_place) +
                    (option.copies_scalars ? copying : far_scalars) +
                    scatter_slots(nest_, product_, column_dim);
    return option;
  }

  Option cheapest_option() const {
    std::vector<Option> options;
    for (const Orientation orientation : orientations(product_)) {
      options.push_back(price(orientation));
    }
    const int64_t lanes = target_.vector_bytes / ir::byte_size(product_.type());
    for (const int64_t dim : product_.summed(~dims_of(product_.guard))) {
      const int64_t length = product_.sizes[dim];
      if (length < 2 * lanes) continue;
      const int64_t steps = product_.points(product_.summed()) / length * blocks_of(length, lanes);
      double slots = (kDotsStep * steps + kDotsFinish) * ir::product(nest_.shape);
      for (const int factor : {0, 1}) {
        slots += product_.stride(factor, dim) == 1 ? 0 : copy_slots(factor, dim);
      }
      options.push_back({.slots = slots, .dots_dim = dim});
    }
    // Phases can use up every loop that a factor had to itself. Then nothing is laid out.
    return options.empty() ? Option{} : *std::ranges::min_element(options, {}, &Option::slots);
  }

  void replace_sum(const Expr& replacement) {
    nest_ = replaced(std::move(nest_), product_.sum, replacement);
    product_ = find_product(nest_, 0).value();
  }

  /// Turns a loop into blocks of `size` points, which a new last loop walks. `index` gives the old
  /// loop's index from those two.
  void split_loop(int64_t dim, int64_t size, const std::function<Affine(Affine, Affine)>& index) {
    ir::Ints shape = nest_.shape;
    ir::Affines dims = ir::dims(product_.first_summed);
    shape[dim] = blocks_of(shape[dim], size);
    shape.push_back(size);
    dims[dim] = index(dims[dim], Affine::dim(product_.first_summed));
    nest_ = reindex(nest_, {}, shape, dims);
    product_ = find_product(nest_, 0).value();
  }

  /// Groups the results of a transposed convolution by phase, so that a whole tile meets the zeros
  /// of the dilated factor at the same terms, and can skip them.
  void skip_zeros(int factor, ir::Guard on_element) {
    for (size_t k = 0; k < on_element.size(); ++k) {
      const int64_t dim = product_.loops(dims_of(on_element[k].value))[0];
      const int64_t period = *period_of(on_element[k]);
      const int64_t extent = product_.sizes[dim];
      ir::Affines moved =
          ir::join(ir::dims(product_.first_summed),
                   ir::dims(product_.rank() - product_.first_summed, product_.first_summed + 1));
      moved[dim] = Affine::dim(product_.first_summed);
      for (ir::Constraint& constraint : on_element) {
        constraint.value = constraint.value.substitute(moved);
      }
      split_loop(dim, period, [&](const Affine& block, const Affine& phase) {
        const Affine last = ir::floordiv(extent - 1 - phase, period);
        return (extent % period == 0 ? block : ir::min(block, last)) * period + phase;
      });
    }

    // The skipped terms add up to zero, unless the other factor holds an infinity or a NaN.
    const Expr zero = product_.sum->args[0];
    ir::ExprNode skipped = *product_.sum;
    skipped.args[1] =
        Expr::if_else(on_element, zero,
                      Expr::apply(ir::ScalarOp::Multiply, {zero, product_.factors[1 - factor]}));
    product_.guard = on_element;
    const Expr taken = rebuilt_sum(product_);
    if (!ir::is_float(product_.type())) return replace_sum(taken);
    CopyLayout layout =
        layout_along(product_, 1 - factor, product_.loops(product_.dims(1 - factor)));
    layout.element = Expr::of(std::move(skipped));
    replace_sum(Expr::apply(ir::ScalarOp::Add, {taken, add_stage(layout, product_.first_summed)}));
  }

  /// Makes the nest read a copy of the factor that is contiguous along `dim`.
  void copy_along(int factor, int dim) {
    const DimSet others = FreeDims()(product_.factors[factor]) & ~dim_bit(dim);
    const ir::Ints order = ir::join(product_.among(others, 0, product_.rank()), {dim});
    copy(factor, layout_along(product_, factor, order));
  }

  /// Makes the nest read a copy of the factor.
  void copy(int factor, CopyLayout layout) {
    const bool is_read_once = elements(factor) == ir::product(product_.sizes);
    if (is_read_once && layout.element->kind == Expr::Kind::Apply &&
        layout.element->op == ir::ScalarOp::Convert) {
      layout.element = layout.element->args[0];  // Memory is the limit, so it stays narrow.
    }
    product_.factors[factor] = Expr::convert(product_.type(), add_stage(layout, product_.rank()));
    replace_sum(rebuilt_sum(product_));
  }

  /// Stores an element that has `depth` dimensions in scope, and returns the Read of it.
  Expr add_stage(const CopyLayout& layout, int depth) {
    ir::Ints shape;
    Affine position;
    int64_t stride = 1;
    for (auto axis = layout.axes.rbegin(); axis != layout.axes.rend(); ++axis) {
      position = position + axis->index * (stride / axis->period);
      stride *= axis->size;
    }
    ir::Affines renamed(depth, 0);
    for (const CopyAxis& axis : layout.axes) {
      renamed[axis.dim] = Affine::dim(static_cast<int>(shape.size()));
      shape.push_back(axis.size);
    }
    const int rank = static_cast<int>(shape.size());
    const int buffer = static_cast<int>(buffers_.size());
    const ElementType type = layout.element->type;
    buffers_.push_back({.element = type, .count = ir::product(shape)});
    const Store store{
        buffer, ir::linearize(ir::dims(rank), ir::to_affines(shape)),
        ir::simplify(ir::substitute(layout.element, renamed, rank), ir::bounds_of(shape))};
    stages_.push_back({.nest = {.shape = shape, .stores = {store}}, .ops = {"pack"}});

    return Expr::read(buffer, type, {position});
  }

  /// Splits the columns into panels, and stores each as the tile will walk it.
  void pack(Orientation orientation, int columns) {
    const auto [vectors, column_dim] = orientation;
    const int64_t extent = product_.sizes[column_dim];
    const int new_dim = product_.first_summed;
    split_loop(column_dim, columns, [&](const Affine& panel, const Affine& column) {
      return block_start(panel, columns, extent) + column;
    });

    const DimSet own = FreeDims()(product_.factors[vectors]) & ~dim_bit(new_dim);
    const DimSet shared = product_.dims(1 - vectors);
    ir::Ints order = ir::join(product_.loops(own & shared), product_.loops(own & ~shared));
    order = ir::join(order, summing_order(product_, 1 - vectors));
    order.push_back(new_dim);
    copy(vectors, layout_along(product_, vectors, order));
    read_in_bands(stages_.back().nest);
  }

  Nest& nest_;
  Product product_;
  std::vector<Buffer>& buffers_;
  const ir::Target& target_;
  std::vector<Stage> stages_;
};

}  // namespace

std::vector<Stage> prepare_operands(Nest& nest, std::vector<Buffer>& buffers,
                                    const ir::Target& target) {
  nest = merge_loops(std::move(nest), {});
  std::optional<Product> product = find_product(nest, 0);
  // A guard may be all that keeps a factor's reads in range, so it could not be copied.
  if (!product || !product->guard.empty() || orientations(*product).empty()) return {};
  return OperandPlanner(nest, std::move(*product), buffers, target).plan();
}

}  // namespace isoform::codegen
