#include "driver/rows.h"

#include <cstring>

namespace isoform {
namespace {

Shape byte_strides(const ir::Ints& shape, ElementType element) {
  Shape strides = ir::strides(shape);
  for (int64_t& stride : strides) stride *= ir::byte_size(element);
  return strides;
}

}  // namespace

Array::View Array::view() const {
  if (!rows_ || rows_->is_gathered) return {data(), byte_strides(type_.shape, type_.element)};
  return {rows_->room->memory.get(), byte_strides(rows_->room->bounds, type_.element)};
}

const Array& Array::gathered() const {
  std::call_once(rows_->gathering, [&] {
    driver::copy_rows(*this, rows_->dense.emplace(type_).data(), type_.shape);
    rows_->is_gathered = true;
  });
  return *rows_->dense;
}

namespace driver {

void copy_rows(const Array& from, void* to, const ir::Ints& layout, int axis, int64_t skipped) {
  auto [element, shape] = from.type();
  if (from.type().count() == 0) return;
  const Array::View source = from.view();
  const Shape strides = byte_strides(layout, element);
  const auto* first_in = static_cast<const std::byte*>(source.data);
  auto* first_out = static_cast<std::byte*>(to);
  if (skipped > 0) {
    shape[axis] -= skipped;
    first_in += skipped * source.byte_strides[axis];
    first_out += skipped * strides[axis];
  }
  // The last axes lie together on both sides.
  size_t loops = shape.size();
  int64_t run = ir::byte_size(element);
  while (loops > 0 && source.byte_strides[loops - 1] == run && strides[loops - 1] == run)
    run *= shape[--loops];
  const auto copy = [&](const auto& self, size_t loop, const std::byte* in,
                        std::byte* out) -> void {
    if (loop == loops) return void(std::memcpy(out, in, run));
    for (int64_t k = 0; k < shape[loop]; ++k)
      self(self, loop + 1, in + k * source.byte_strides[loop], out + k * strides[loop]);
  };
  copy(copy, 0, first_in, first_out);
}

std::shared_ptr<std::byte> lease(const std::shared_ptr<runtime::WorkspacePool>& pool) {
  runtime::Memory memory = pool->take();
  const runtime::FreeMemory deleter = memory.get_deleter();
  return {memory.release(), [pool, deleter](std::byte* used) { pool->give_back({used, deleter}); }};
}

std::shared_ptr<Room> room_to_append(const Array& past, int axis, int64_t rows,
                                     const ir::Ints& bounds,
                                     const std::shared_ptr<runtime::WorkspacePool>& pool) {
  if (const Array::Rows* own = past.rows();
      own && !own->is_gathered && own->room->bounds == bounds && own->room->axis == axis) {
    int64_t known = past.type().shape[axis];
    if (own->room->rows.compare_exchange_strong(known, rows)) return own->room;
  }
  std::shared_ptr<Room> room(new Room{lease(pool), bounds, axis, rows});
  copy_rows(past, room->memory.get(), bounds);
  return room;
}

Array view_of(std::shared_ptr<Room> room, TensorType type) {
  return {std::move(type), std::shared_ptr<Array::Rows>(new Array::Rows{std::move(room)})};
}

}  // namespace driver
}  // namespace isoform
