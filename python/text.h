#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

namespace isoform::python {

/// Names and messages may quote any bytes of an input.
inline nanobind::object lenient_str(std::string_view bytes) {
  return nanobind::steal(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "replace"));
}

inline std::string string_of(const nanobind::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

}  // namespace isoform::python
