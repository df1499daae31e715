#pragma once

#include <stdexcept>

namespace isoform {

/// Everything that a user's input can cause. The message is complete and ready to print.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A rule or a rewrite was refuted, or a result disagreed with the interpreter.
class CheckFailed : public Error {
 public:
  using Error::Error;
};

/// The caller's interrupt callback asked to stop.
class Interrupted : public Error {
 public:
  Interrupted() : Error("interrupted") {}
};

}  // namespace isoform
