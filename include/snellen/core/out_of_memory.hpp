// Converts allocation failures inside the standard containers into error values.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <vector>

#include "snellen/core/result.hpp"

namespace snellen::detail {

/// The message fits the small-string buffer, so creating or copying this error does not allocate.
inline Error make_out_of_memory_error() {
  return {ErrorCode::out_of_memory, "out of memory"};
}

/// Whether containers can allocate `size` more bytes. Without exceptions a failed allocation terminates the
/// program, so this probes the allocator first, with a margin for small objects.
inline bool can_allocate([[maybe_unused]] std::uint64_t size) {
#ifdef __cpp_exceptions
  return true;
#else
  constexpr std::size_t kMargin = 256 << 10;
  if (size > PTRDIFF_MAX - kMargin) return false;
  void* volatile block = ::operator new(static_cast<std::size_t>(size) + kMargin, std::nothrow);
  const bool succeeded = block != nullptr;
  ::operator delete(block);
  return succeeded;
#endif
}

/// Runs `function`, which returns a Result or a Status and allocates about `size` bytes before it next calls
/// can_allocate().
template <class Function>
auto catch_bad_alloc(const Function& function, std::uint64_t size = 0) -> decltype(function()) {
  if (!can_allocate(size)) return make_out_of_memory_error();
#ifdef __cpp_exceptions
  try {
    return function();
  } catch (const std::bad_alloc&) {
    return make_out_of_memory_error();
  }
#else
  return function();
#endif
}

template <class T>
Status try_reserve(std::vector<T>& items, std::size_t count) {
  if (count <= items.capacity()) return {};
  const auto grow = [&] {
    items.reserve(count);
    return Status{};
  };
  return catch_bad_alloc(grow, std::uint64_t{count} * sizeof(T));
}

}  // namespace snellen::detail
