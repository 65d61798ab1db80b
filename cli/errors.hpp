// The library returns its errors. The program throws them, and main() converts them to an exit status.
#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

#include "snellen/snellen.hpp"

namespace snellen::cli {

inline constexpr int kExitSuccess = 0;
inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsageError = 2;

/// An error in the arguments, as opposed to one in a file.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Throws if `result`, a Result or a Status, holds an error. `context` is the message's prefix.
template <class ResultOrStatus>
void throw_if_error(const ResultOrStatus& result, const std::string& context) {
  if (result) return;
  const Error& error = result.error();
  const std::string message = context + ": " + error.message;
  if (error.code == ErrorCode::invalid_argument || error.code == ErrorCode::unsupported) {
    throw UsageError(message);
  }
  throw std::runtime_error(message);
}

template <class T>
T get_or_throw(Result<T> result, const std::string& context) {
  throw_if_error(result, context);
  return *std::move(result);
}

/// Throws std::system_error for the current errno, as "PATH: cannot ACTION: REASON".
[[noreturn]] inline void throw_errno(const std::string& path, const char* action) {
  const int code = errno;
  throw std::system_error(code, std::generic_category(), path + ": cannot " + action);
}

inline Error make_io_error(std::string message) {
  return {ErrorCode::io, std::move(message)};
}

/// An error for the current errno, as "cannot ACTION: REASON".
inline Error make_errno_error(const char* action) {
  const int code = errno;
  return make_io_error(std::string("cannot ") + action + ": " + std::generic_category().message(code));
}

}  // namespace snellen::cli
