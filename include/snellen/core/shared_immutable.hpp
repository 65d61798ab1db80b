// Shared ownership that is never null.
#pragma once

#include <memory>
#include <utility>

namespace snellen::detail {

/// A move is a copy, so an object that holds its state in one of these still works after being moved from.
template <class T>
class SharedImmutable {
 public:
  explicit SharedImmutable(T&& value)
      : pointer_(static_cast<const void*>(new T(std::move(value))), &destroy) {}
  SharedImmutable(const SharedImmutable&) = default;
  // NOLINTNEXTLINE(performance-move-constructor-init): `other` must stay valid.
  SharedImmutable(SharedImmutable&& other) noexcept : pointer_(other.pointer_) {}
  SharedImmutable& operator=(SharedImmutable other) noexcept {
    pointer_.swap(other.pointer_);
    return *this;
  }

  const T& operator*() const { return *operator->(); }
  const T* operator->() const { return static_cast<const T*>(pointer_.get()); }

 private:
  [[gnu::cold]] static void destroy(const void* pointer) { delete static_cast<const T*>(pointer); }

  /// Type-erased: with a control block for each T, GCC's devirtualisation links the destructors of unused
  /// networks.
  std::shared_ptr<const void> pointer_;
};

}  // namespace snellen::detail
