#pragma once

// Results that grow by rows from call to call. Each is a view of a room that has space for more, so
// that a call which is handed the longest view only appends. No row is ever written twice, and so
// every earlier view keeps its values.

#include <atomic>
#include <mutex>
#include <optional>

#include "ir/type.h"
#include "isoform/array.h"
#include "runtime/workspace.h"

namespace isoform {
namespace driver {

struct Room {
  std::shared_ptr<std::byte> memory;
  ir::Ints bounds;  ///< The shape that it is laid out for.
  int axis;
  std::atomic<int64_t> rows;  ///< Those that are written, or that a call is writing.
};

/// A room that holds `past`, in which the caller alone may write the rows up to `rows`: that of
/// `past` if it is the longest view of it, and otherwise one from the pool.
std::shared_ptr<Room> room_to_append(const Array& past, int axis, int64_t rows,
                                     const ir::Ints& bounds,
                                     const std::shared_ptr<runtime::WorkspacePool>& pool);

Array view_of(std::shared_ptr<Room> room, TensorType type);

/// Copies an array, wherever it lies, to memory that is laid out for this shape. So many rows of an
/// axis are left out at its start.
void copy_rows(const Array& from, void* to, const ir::Ints& layout, int axis = 0,
               int64_t skipped = 0);

/// Memory of the pool, which goes back there with the last owner.
std::shared_ptr<std::byte> lease(const std::shared_ptr<runtime::WorkspacePool>& pool);

}  // namespace driver

struct Array::Rows {
  std::shared_ptr<driver::Room> room;
  std::once_flag gathering;
  std::optional<Array> dense;
  /// The owner may have changed the copy, so the room no longer speaks for the array.
  std::atomic<bool> is_gathered = false;
};

}  // namespace isoform
