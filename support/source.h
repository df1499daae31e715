#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <cstdint>
#include "isoform/error.h"

namespace isoform {

/// How many digits of a contraction's operands another compiler must use. isoform uses them all.
enum class Precision : uint8_t { Default, High, Highest };

/// Where an op came from, and what was said of it there that does not bear on its value.
struct Location {
  std::string place;   ///< "model.mlir:7:5", or an ONNX node's name.
  std::string origin;  ///< The user's own line, such as "model.py:12", where the input gives it.
  std::string loc;     ///< What stood in MLIR's `loc(...)`.
  Precision precision = Precision::Highest;
};

inline Precision precision_of(const Location* location) {
  return location != nullptr ? location->precision : Precision::Highest;
}

/// An error whose message already starts with its place.
class LocatedError : public Error {
 public:
  using Error::Error;
};

/// A named UTF-8 text, without its byte-order mark. Positions are byte offsets into text().
class Source {
 public:
  Source(std::string name, std::string text);

  const std::string& name() const { return name_; }
  std::string_view text() const { return text_; }

  /// "name:line:column".
  std::string place(size_t offset) const;

  /// Throws the message with its place, the line clipped around a caret, and an optional note.
  [[noreturn]] void fail(size_t offset, std::string_view message, std::string_view note = {}) const;

  /// Runs `action`, and gives this place to any Error that has none.
  template <class Action>
  decltype(auto) locate(size_t offset, Action&& action) const {
    try {
      return action();
    } catch (const LocatedError&) {
      throw;
    } catch (const Error& error) {
      fail(offset, error.what());
    }
  }

 private:
  size_t line_of(size_t offset) const;

  std::string name_;
  std::string text_;
  std::vector<size_t> line_starts_;
};

}  // namespace isoform
