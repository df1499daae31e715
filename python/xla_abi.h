#pragma once

// As much of the binary interface of XLA's foreign functions as a handler needs. Later versions
// only append to these, so one build serves every JAX, and needs none of its headers.

#include <cstddef>
#include <cstdint>

namespace isoform::python::xla {

struct Sized {
  size_t size;
  const struct Extension* extension;
};

struct Version {
  Sized header;
  int major, minor;
};

/// What a handler says of itself.
struct Metadata {
  size_t size;
  Version version;
  uint32_t traits;
  int64_t state_type;
};

struct Extension {
  static constexpr int kAsksForMetadata = 1;

  size_t size;
  int kind;
  const Extension* next;
  Metadata* metadata;
};

struct Failure {
  static constexpr int kInternal = 13;

  Sized header;
  const char* message;
  int code;
};

enum Stage : int { kInstantiate = 0 };  // NOLINT(performance-enum-size)

struct TypeInfo {
  Sized header;
  void (*destroy)(void*);
};

/// What a call site keeps for as long as its executable may run.
struct State {
  Sized header;
  void* context;
  Stage made_in;
  int64_t* type;
  void* value;
};

struct Api {
  Sized header;
  Version version;
  const void* internal;
  void* (*make_error)(Failure*);
  const void* others[6];
  void* (*set_state)(State*);
  void* (*get_state)(State*);
};

struct Buffer {
  Sized header;
  int element;
  void* data;
};

struct Buffers {
  Sized header;
  int64_t count;
  const int* kinds;
  const Buffer* const* buffers;
};

struct Scalar {
  int element;
  const void* value;
};

struct Attributes {
  Sized header;
  int64_t count;
  const int* kinds;
  const void* names;
  const Scalar* const* values;
};

struct Call {
  Sized header;
  const Api* api;
  void* context;
  Stage stage;
  Buffers arguments, results;
  Attributes attributes;
};

}  // namespace isoform::python::xla
