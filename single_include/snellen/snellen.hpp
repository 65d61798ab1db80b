// Generated from include/ by scripts/single-header. Do not edit.
//
// MIT License
//
// Copyright (c) 2027 The snellen authors
//
// Permission is hereby granted, free of charge, to any person obtaining a copy
// of this software and associated documentation files (the "Software"), to deal
// in the Software without restriction, including without limitation the rights
// to use, copy, modify, merge, publish, distribute, sublicense, and/or sell
// copies of the Software, and to permit persons to whom the Software is
// furnished to do so, subject to the following conditions:
//
// The above copyright notice and this permission notice shall be included in all
// copies or substantial portions of the Software.
//
// THE SOFTWARE IS PROVIDED "AS IS", WITHOUT WARRANTY OF ANY KIND, EXPRESS OR
// IMPLIED, INCLUDING BUT NOT LIMITED TO THE WARRANTIES OF MERCHANTABILITY,
// FITNESS FOR A PARTICULAR PURPOSE AND NONINFRINGEMENT. IN NO EVENT SHALL THE
// AUTHORS OR COPYRIGHT HOLDERS BE LIABLE FOR ANY CLAIM, DAMAGES OR OTHER
// LIABILITY, WHETHER IN AN ACTION OF CONTRACT, TORT OR OTHERWISE, ARISING FROM,
// OUT OF OR IN CONNECTION WITH THE SOFTWARE OR THE USE OR OTHER DEALINGS IN THE
// SOFTWARE.

// The whole library. These macros, which must be the same in every source file of a program, make it smaller:
//
//   SNELLEN_NO_DECODE        leaves out image files, and with them stb_image
//   SNELLEN_NO_FILES         makes no call to a file system
//   SNELLEN_PRECISION=name   keeps only the kernels of fp32, accurate or fast
#pragma once

// Measures the ranges that the fast precision needs, on a user's own images.

#include <algorithm>
#include <optional>
#include <random>
#include <string>
#include <utility>

// Finds objects with RA-YOLO or YOLOv5.

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

// Reading a whole file.

#include <string>

// An owned block of memory whose allocation can fail without throwing.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

// Converts allocation failures inside the standard containers into error values.

#include <cstddef>
#include <cstdint>
#include <new>
#include <vector>

// Errors are values: a call returns its result, or an Error.

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

// Compiler attributes, and floating-point checks that survive -ffast-math.

#include <cstdint>
#include <cstring>

// Besides speed, this keeps a function that carries no instruction-set tag out of the symbol table of a unit
// built for AVX-512, where the linker could pick that copy for every caller.
#define SNELLEN_INLINE [[gnu::always_inline]] inline

// An array of vectors stays in registers only if every loop over it is unrolled, at -O2 as well.
#ifndef SNELLEN_UNROLL
#define SNELLEN_UNROLL _Pragma("GCC unroll 24")
#endif

namespace snellen::detail {

/// Under -ffast-math, std::isfinite is always true and comparisons ignore NaN. This tests the bits, and hides
/// their origin from the optimiser.
inline bool is_finite(float value) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  asm("" : "+r"(bits));
  return (bits & 0x7FFFFFFFU) < 0x7F800000U;
}

inline bool is_fraction(float value) {
  return is_finite(value) && value >= 0 && value <= 1;
}

}  // namespace snellen::detail

namespace snellen {

enum class ErrorCode {
  io,                ///< A file could not be read.
  bad_image,         ///< An image file is corrupt, or in an unsupported format.
  bad_model,         ///< A model file is corrupt, of another architecture, or of a newer format version.
  invalid_argument,  ///< A view, rectangle or option is out of range.
  unsupported,       ///< This CPU, this build or this model lacks what was requested.
  too_large,         ///< A documented limit is exceeded.
  out_of_memory,
};

struct Error {
  ErrorCode code{};
  std::string message;
};

namespace detail {

/// What `->` gives on a temporary Result. A type whose members can dangle overloads it.
template <class T>
T* access_temporary(T& value) {
  return &value;
}

}  // namespace detail

/// A value or an Error. It converts to true if it holds a value; only then may it be dereferenced.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}
  // Cold, so that each path that builds a message is optimised for size.
  [[gnu::cold]] Result(Error error) : error_(std::move(error)) {}

  explicit operator bool() const { return value_.has_value(); }

  /// @return The error. Its message is empty after a success.
  const Error& error() const { return error_; }

  T& operator*() & { return *value_; }
  const T& operator*() const& { return *value_; }
  T&& operator*() && { return *std::move(value_); }
  const T&& operator*() const&& { return *std::move(value_); }
  T* operator->() & { return &*value_; }
  const T* operator->() const& { return &*value_; }
  auto operator->() && {
    using detail::access_temporary;
    return access_temporary(*value_);
  }

 private:
  std::optional<T> value_;
  Error error_;
};

/// Success or an Error. It converts to true on success.
class [[nodiscard]] Status {
 public:
  Status() = default;
  [[gnu::cold]] Status(Error error) : error_(std::move(error)), failed_(true) {}

  explicit operator bool() const { return !failed_; }

  /// @return The error. Its message is empty after a success.
  const Error& error() const { return error_; }

 private:
  Error error_;
  bool failed_ = false;
};

namespace detail {

/// A string or an integer in a message. Unlike a chain of std::string temporaries, a list of these compiles
/// to little code at each call site. It refers to a string, which must outlive it.
class MessagePart {
 public:
  MessagePart(const char* text) : text_(text) {}
  MessagePart(std::string_view text) : text_(text) {}
  MessagePart(const std::string& text) : text_(text) {}
  template <class T, class = std::enable_if_t<std::is_integral_v<T>>>
  MessagePart(T number)
      : text_(std::is_signed_v<T> && number < T{} ? "-" : ""),
        magnitude_(text_.empty() ? static_cast<std::uint64_t>(number)
                                 : 0 - static_cast<std::uint64_t>(number)) {}

  void append_to(std::string& message) const {
    message += text_;
    if (magnitude_) message += std::to_string(*magnitude_);
  }

 private:
  std::string_view text_;
  std::optional<std::uint64_t> magnitude_;
};

using MessageParts = std::initializer_list<MessagePart>;

[[gnu::cold, gnu::noinline]] inline Error make_error(ErrorCode code, MessageParts parts) {
  Error error{code, {}};
  for (const MessagePart& part : parts) part.append_to(error.message);
  return error;
}

inline Status check_range(const char* name, int value, int minimum, int maximum) {
  if (value >= minimum && value <= maximum) return {};
  return make_error(ErrorCode::invalid_argument,
                    {name, " is ", value, "; expected ", minimum, " to ", maximum});
}

inline Status check_fraction(const char* name, float value) {
  if (is_fraction(value)) return {};
  return make_error(ErrorCode::invalid_argument, {name, " is ", std::to_string(value), "; expected 0 to 1"});
}

}  // namespace detail
}  // namespace snellen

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

namespace snellen {

/// An uninitialised buffer, aligned to a cache line. It moves, and does not copy.
class Bytes {
 public:
  static constexpr std::size_t kAlignment = 64;

  Bytes() = default;

  /// @return A buffer of `size` bytes, or `out_of_memory`.
  static Result<Bytes> allocate(std::size_t size) {
    Bytes bytes;
    bytes.data_.reset(
        static_cast<std::uint8_t*>(::operator new(size, std::align_val_t{kAlignment}, std::nothrow)));
    if (!bytes.data_) return detail::make_out_of_memory_error();
    bytes.size_ = size;
    return bytes;
  }

  std::uint8_t* data() { return data_.get(); }
  const std::uint8_t* data() const { return data_.get(); }
  std::size_t size() const { return data_ ? size_ : 0; }

 private:
  struct Free {
    void operator()(std::uint8_t* data) const { ::operator delete(data, std::align_val_t{kAlignment}); }
  };

  std::unique_ptr<std::uint8_t, Free> data_;
  std::size_t size_ = 0;
};

}  // namespace snellen

#ifdef SNELLEN_NO_FILES
namespace snellen::detail {

inline Result<Bytes> read_file(const std::string& /*path*/) {
  return Error{ErrorCode::unsupported, "file access is disabled by SNELLEN_NO_FILES: load from memory"};
}

}  // namespace snellen::detail
#else
#include <sys/stat.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <memory>
#include <system_error>
#include <utility>

namespace snellen::detail {

/// The limit on a pipe, which has no known length and may never end.
inline constexpr std::size_t kMaxStreamBytes = std::size_t{1} << 30;

inline Error make_file_error(int code) {
  switch (code) {
    case ENOENT:
    case ENOTDIR:
      return {ErrorCode::io, "no such file"};
    case EISDIR:
      return {ErrorCode::io, "is a directory, not a file"};
    case ENOMEM:
      return make_out_of_memory_error();
    case EACCES:
      return {ErrorCode::io, "permission denied"};
    default:
      return {ErrorCode::io, "cannot be read: " + std::generic_category().message(code)};
  }
}

/// A buffer of `size` bytes that starts with the first `copy_count` of `bytes`.
inline Result<Bytes> reallocate(const Bytes& bytes, std::size_t copy_count, std::size_t size) {
  Result<Bytes> copy = Bytes::allocate(size);
  if (copy && copy_count > 0) std::memcpy(copy->data(), bytes.data(), copy_count);
  return copy;
}

/// Reads to the end of `stream`. Nothing is copied if it holds exactly `expected_size` bytes.
[[gnu::cold]] inline Result<Bytes> read_stream(std::FILE* stream, std::size_t expected_size) {
  Result<Bytes> bytes = Bytes::allocate(expected_size);
  std::size_t filled = 0;
  while (bytes) {
    filled += std::fread(bytes->data() + filled, 1, bytes->size() - filled, stream);
    const int next = std::feof(stream) != 0 || std::ferror(stream) != 0 ? EOF : std::fgetc(stream);
    if (std::ferror(stream) != 0) return make_file_error(errno);
    if (next == EOF) return filled == bytes->size() ? std::move(bytes) : reallocate(*bytes, filled, filled);
    if (filled >= kMaxStreamBytes) return Error{ErrorCode::too_large, "the stream is longer than 1 GiB"};
    bytes = reallocate(*bytes, filled, filled < 32768 ? 65536 : 2 * filled);
    // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): the block has just grown past `filled`.
    if (bytes) bytes->data()[filled++] = static_cast<std::uint8_t>(next);
  }
  return bytes;
}

/// Errors name the cause and leave the path to the caller.
[[gnu::cold]] inline Result<Bytes> read_file(const std::string& path) {
  struct Close {
    void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
  };
  const std::unique_ptr<std::FILE, Close> file(std::fopen(path.c_str(), "rb"));
  struct stat status{};
  if (!file || fstat(fileno(file.get()), &status) != 0) return make_file_error(errno);
  if (S_ISDIR(status.st_mode)) return make_file_error(EISDIR);
  if (status.st_size > INT32_MAX) return Error{ErrorCode::too_large, "the file is 2 GiB or longer"};
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the Result owns the block.
  return read_stream(file.get(), static_cast<std::size_t>(status.st_size));
}

}  // namespace snellen::detail
#endif

// A detector's results.

#include <optional>
#include <vector>

// Sizes, rectangles and boxes.

#include <algorithm>
#include <cstddef>

namespace snellen {

struct Size {
  int width = 0;
  int height = 0;

  constexpr std::ptrdiff_t area() const noexcept { return std::ptrdiff_t{width} * height; }
  friend constexpr bool operator==(Size a, Size b) { return a.width == b.width && a.height == b.height; }
  friend constexpr bool operator!=(Size a, Size b) { return !(a == b); }
};

/// Integer pixel coordinates.
struct Rect {
  int x = 0;
  int y = 0;
  int width = 0;
  int height = 0;

  constexpr int right() const { return x + width; }
  constexpr int bottom() const { return y + height; }
  constexpr Size size() const { return {width, height}; }
};

/// The top left and bottom right corners, in fractional pixels.
struct Box {
  float x1 = 0;
  float y1 = 0;
  float x2 = 0;
  float y2 = 0;

  constexpr float width() const { return x2 - x1; }
  constexpr float height() const { return y2 - y1; }
  constexpr float area() const { return width() * height(); }
};

namespace detail {

template <class T>
constexpr T ceil_div(T value, T step) {
  return (value + step - 1) / step;
}

template <class T>
constexpr T round_up(T value, T step) {
  return ceil_div(value, step) * step;
}

constexpr Rect to_rect(Size size) {
  return {0, 0, size.width, size.height};
}

constexpr Rect intersect(Rect a, Rect b) {
  const int x = std::max(a.x, b.x);
  const int y = std::max(a.y, b.y);
  return {x, y, std::max(0, std::min(a.right(), b.right()) - x),
          std::max(0, std::min(a.bottom(), b.bottom()) - y)};
}

}  // namespace detail
}  // namespace snellen

// The five facial landmarks.

#include <array>

namespace snellen {

/// A position in the coordinates of Box: pixel (0, 0) covers [0, 1) x [0, 1).
struct Point {
  float x = 0;
  float y = 0;
};

/// The two eyes, the nose tip and the two mouth corners. In each pair, the point on the left of the upright
/// image comes first.
using Landmarks = std::array<Point, 5>;

}  // namespace snellen

// A detector's options.

#include <optional>
#include <vector>

namespace snellen {

struct DetectOptions {
  static constexpr int kMaxCap = 1 << 20;

  /// Boxes at or under it are dropped. If unset, the model's for each class.
  std::optional<float> confidence{};
  float iou = 0.45F;  ///< NMS drops a box whose IoU with a more confident one is higher.
  int scales = 0;     ///< 3, 4 or 5; 0 selects by the height after resizing.
  /// The first level's longest side; 0 keeps the image's size. It takes precedence over `min_face_size`.
  std::optional<int> max_side{};
  bool across_classes = false;  ///< Whether boxes of different classes suppress each other.
  int max_candidates = 30000;   ///< The most confident this many enter NMS.
  int max_detections = 1000;
  /// The last overview level's size: its shorter side, or its height for a model without `object_sizes`. If
  /// unset, the model decides; 0 runs the first level alone.
  std::optional<int> overview{};
  /// The longer side of the smallest object to find, in source pixels. It sets the resolution, and needs a
  /// model with `object_sizes`. If unset it is 32, and no image is reduced below the area of 640x480.
  std::optional<int> min_face_size{};
  /// The labels to keep. Other classes neither suppress a box nor count towards a cap. Empty keeps all.
  std::vector<int> classes{};
};

}  // namespace snellen

namespace snellen {

struct Detection {
  Box box;  ///< In the pixels of the image that was given.
  float confidence = 0;
  int label = 0;  ///< An index into the model's class names.
};

struct Detections {
  std::vector<Detection> boxes;  ///< In descending confidence.
  int scales = 0;
  bool candidates_capped = false;
  bool detections_capped = false;
  /// One entry for each box, set for a face if the model has landmarks. They are not clipped to the image.
  std::vector<std::optional<Landmarks>> landmarks{};
};

}  // namespace snellen

// Plans and runs a detector over an image's pyramid, from pixels to the boxes that NMS keeps.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

// Scratch memory, laid out and measured by the same code.

#include <cstddef>
#include <cstdint>

namespace snellen::detail {

/// Allocates consecutive 64-byte aligned arrays from `memory`. If that is null, it only sums their sizes.
class BumpAllocator {
 public:
  /// Each array gets `padding_count` more elements than requested.
  explicit BumpAllocator(std::uint8_t* memory, std::ptrdiff_t padding_count = 0)
      : memory_(memory), padding_count_(padding_count) {}

  template <class T>
  T* allocate(std::ptrdiff_t count) {
    void* array = memory_ == nullptr ? nullptr : memory_ + used_bytes_;
    used_bytes_ += round_up(static_cast<std::size_t>(count + padding_count_) * sizeof(T), std::size_t{64});
    return static_cast<T*>(array);
  }

  std::size_t get_used_bytes() const { return used_bytes_; }

 private:
  std::uint8_t* memory_;
  std::ptrdiff_t padding_count_;
  std::size_t used_bytes_ = 0;
};

}  // namespace snellen::detail

// Resizes an image to a network's input size, in bands of rows that run in parallel.

// Resamples any view to packed RGB of any size, a band of rows at a time.

#include <cstddef>
#include <cstdint>
#include <optional>

// The resampling filters.

namespace snellen {

enum class Filter {
  bilinear,     ///< Bit-identical to OpenCV's INTER_LINEAR.
  antialiased,  ///< A triangle filter whose support grows with the reduction factor, as Pillow's BILINEAR.
};

}  // namespace snellen

// Selects the image kernels for this CPU.

#include <array>
#include <cstdlib>
#include <cstring>

// The image kernels of one instruction set, each of which processes one row. Resizing and conversion use
// integer arithmetic, so every instruction set gives the same pixels.
//
// RGBX is four bytes per pixel, of which the last is unspecified. Its red and blue may be swapped: the
// kernels that write the output swap them back.

#include <cstddef>
#include <cstdint>

// The instruction sets, and which of them this CPU supports.

#include <array>
#include <cstddef>

// The optional features of a 64-bit ARM CPU, as Linux, Android and Apple's systems report them.

#ifdef __aarch64__
#ifdef __linux__  // Android too.
#include <sys/auxv.h>
#elif defined(__APPLE__)
#include <sys/sysctl.h>

#include <cstddef>
#endif

namespace snellen::detail {

/// How each operating system names one feature. The Linux values are those of the kernel's ABI, which an old
/// C library's headers lack.
struct ArmFeature {
  unsigned long auxv_type;
  unsigned hwcap_bit;
  const char* sysctl_name;
};

/// False on any other system, where only the compiler's flags enable a feature.
inline bool query_arm_feature([[maybe_unused]] ArmFeature feature) {
#ifdef __linux__
  return ((getauxval(feature.auxv_type) >> feature.hwcap_bit) & 1U) != 0;
#elif defined(__APPLE__)
  int value = 0;
  std::size_t size = sizeof value;
  return sysctlbyname(feature.sysctl_name, &value, &size, nullptr, 0) == 0 && value != 0;
#else
  return false;
#endif
}

inline bool has_dot_product() {
#ifdef __ARM_FEATURE_DOTPROD
  return true;
#else
  return query_arm_feature({16, 20, "hw.optional.arm.FEAT_DotProd"});  // AT_HWCAP, HWCAP_ASIMDDP
#endif
}

inline bool has_int8_matrix_product() {
#ifdef __ARM_FEATURE_MATMUL_INT8
  return true;
#else
  return query_arm_feature({26, 13, "hw.optional.arm.FEAT_I8MM"});  // AT_HWCAP2, HWCAP2_I8MM
#endif
}

}  // namespace snellen::detail
#endif

// The registry of instruction sets. `Isa`, the dispatcher and cmake/Kernels.cmake are all derived from it.
//
// A row is X(name, compiler flags, run-time CPU check), slowest first. CMake parses the name and the flags,
// so both stay on the row's first line. The flags give a whole architecture, which a -march in
// CMAKE_CXX_FLAGS then cannot raise.

#include <array>

#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#endif

// clang-format off
#define SNELLEN_X86_ISAS(X) \
  X(sse2, "-march=x86-64 -mno-sse3", true) \
  X(avx2, "-march=x86-64 -mavx2 -mfma -mno-avx512f -mno-avxvnni", has_avx2()) \
  X(avxvnni, "-march=x86-64 -mavx2 -mfma -mno-avx512f -mavxvnni", has_avx_vnni()) \
  X(avx512, "-march=x86-64 -mfma -mavx512cd -mavx512dq -mavx512bw -mavx512vl -mno-avx512vnni", has_avx512()) \
  X(avx512vnni, "-march=x86-64 -mfma -mavx512cd -mavx512dq -mavx512bw -mavx512vl -mavx512vnni", \
    has_avx512() && __builtin_cpu_supports("avx512vnni"))

#define SNELLEN_ARM64_ISAS(X) \
  X(neon, "-march=armv8-a", true) \
  X(neondot, "-march=armv8.2-a+dotprod", has_dot_product()) \
  X(neoni8mm, "-march=armv8.2-a+dotprod+i8mm", has_dot_product() && has_int8_matrix_product())

// The toolchain's own flags enable NEON, which the headers need too.
#define SNELLEN_ARM32_ISAS(X) \
  X(neon, "", true)
// clang-format on

/// Every name once: 32-bit ARM has none of its own.
#define SNELLEN_ALL_ISAS(X) SNELLEN_X86_ISAS(X) SNELLEN_ARM64_ISAS(X)

namespace snellen::detail {

#if defined(__x86_64__) || defined(__i386__)
#define SNELLEN_TARGET_ISAS SNELLEN_X86_ISAS

/// The compiler's check also asks whether the OS saves the wide registers. xsimd's does so only from 13.1.
inline bool has_avx2() {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

/// By CPUID leaf 7, sub-leaf 1, which older compilers' builtin does not report. Cached, as a hypervisor traps
/// CPUID.
inline bool has_avx_vnni() {
  static const bool supported = [] {
    std::array<unsigned, 4> registers{};
    auto& [eax, ebx, ecx, edx] = registers;
    return has_avx2() && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0 && (eax & (1U << 4U)) != 0;
  }();
  return supported;
}

inline bool has_avx512() {
  return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
         __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512vl");
}
#elif defined(__aarch64__)
#define SNELLEN_TARGET_ISAS SNELLEN_ARM64_ISAS  // simd/arm_features.hpp has its checks.
#else
#define SNELLEN_TARGET_ISAS SNELLEN_ARM32_ISAS
#endif

}  // namespace snellen::detail

namespace snellen {

/// An instruction set, as named in simd/isa_registry.hpp. Slowest first within each CPU family.
enum class Isa {
#define SNELLEN_ROW(name, flags, check) name,
  SNELLEN_ALL_ISAS(SNELLEN_ROW)
#undef SNELLEN_ROW
};

namespace detail {

/// Indexed by Isa.
inline constexpr std::array kIsaNames{
#define SNELLEN_ROW(name, flags, check) #name,
    SNELLEN_ALL_ISAS(SNELLEN_ROW)
#undef SNELLEN_ROW
};

inline bool cpu_supports(Isa isa) {
#define SNELLEN_ROW(name, flags, check) \
  if (isa == Isa::name) return (check);
  SNELLEN_TARGET_ISAS(SNELLEN_ROW)
#undef SNELLEN_ROW
  return false;
}

}  // namespace detail

/// @return The name of `isa`, as the environment variable SNELLEN_ISA spells it.
inline const char* to_string(Isa isa) {
  return detail::kIsaNames[static_cast<std::size_t>(isa)];
}

}  // namespace snellen

namespace snellen::detail {

/// The widest vector, in bytes. Scratch arrays have this many elements of padding, so that a loop over one
/// may end on a whole vector.
inline constexpr int kMaxVectorBytes = 32;

/// The number of adjacent byte columns that transpose_columns reads.
inline constexpr int kTransposedColumns = 8;

/// An intermediate row, between the two passes of a resize, has int16 samples with this many fraction bits.
inline constexpr int kIntermediateBits = 7;
/// The fraction bits of each filter's weights.
inline constexpr int kTriangleWeightBits = 14;
inline constexpr int kBilinearWeightBits = 11;

/// `y_gain` has 14 fraction bits. The others have 13, which leaves room for the largest, 2.15.
struct YuvCoefficients {
  std::int16_t y_offset, y_gain, v_to_red, u_to_green, v_to_green, u_to_blue;
};

/// A row of `width` pixels, which is even and at least kMaxVectorBytes. U and V are planar, or else
/// interleaved with each other.
struct YuvRow {
  const std::uint8_t* y;
  const std::uint8_t* u;
  const std::uint8_t* v;
  bool is_interleaved;
  std::ptrdiff_t width;
};

/// The output of a kernel: exactly `width` pixels of three bytes.
struct OutputRow {
  std::uint8_t* data;
  std::ptrdiff_t width;
  bool swap_red_blue;
};

/// The weighted sum of up to kMaxRowCount source rows. More would exceed the streams that a prefetcher
/// tracks.
struct VerticalSumParams {
  static constexpr int kMaxRowCount = 8;

  const std::uint8_t* rows[kMaxRowCount];  ///< After an odd `row_count`, one more valid row, of weight 0.
  const std::int16_t* weights;
  int row_count;
  std::ptrdiff_t byte_count;   ///< At least kMaxVectorBytes.
  bool is_first, is_last;      ///< Of the calls for one output row.
  std::int32_t* partial_sums;  ///< Carries the sums from one call to the next.
  std::int16_t* output;        ///< Written by the last call: the rows' layout, with kIntermediateBits.
};

/// Output pixel x is a weighted sum of 2 * `pair_count` adjacent source pixels, from sample `offsets[x]`.
struct HorizontalFilter {
  /// The tables are padded to a multiple of this many output pixels.
  static constexpr int kBlockWidth = 4;

  std::int32_t* offsets;
  std::int32_t* weight_pairs;  ///< [x / kBlockWidth][pair][x % kBlockWidth], each two int16.
  int pair_count;
  int pixel_stride;  ///< 3 or 4.
  std::ptrdiff_t width;
};

/// A separable filter of up to 4x4 taps, tabulated by sub-pixel phase. Each axis's weights sum to 1 <<
/// kWeightBits.
struct WarpFilter {
  static constexpr int kPhaseBits = 5;
  static constexpr int kWeightBits = 6;

  struct Phase {
    std::int32_t vertical[2];    ///< The byte pairs (w0, w1) and (w2, w3), each in both 16-bit halves.
    std::int32_t horizontal[2];  ///< The int16 pairs (w0, w2) and (w1, w3).
  };

  Phase phases[1 << kPhaseBits];
  bool has_four_rows;  ///< Otherwise w2 and w3 are zero.
};

/// Output pixel i has its first tap at (x + i * dx, y + i * dy) of an RGBX tile. The tile must hold 4x4
/// pixels from there, for i up to the output's width rounded up to kBlockWidth.
struct WarpRowParams {
  static constexpr int kFractionBits = 20;
  static constexpr int kBlockWidth = kMaxVectorBytes / 4;
  static constexpr int kMaxWidth = 128;  ///< Of the output.

  const std::uint8_t* tile;
  int tile_stride;
  std::int32_t x, y, dx, dy;
};

struct ImageKernelTable {
  Isa isa;

  /// Writes exactly `row.width` RGBX pixels, each within 1 of the exact value.
  void (*convert_yuv)(const YuvRow& row, const YuvCoefficients&, std::uint8_t* rgbx);
  /// Reads and writes `width` pixels, rounded up to kMaxVectorBytes.
  void (*expand_grey)(const std::uint8_t* grey, std::ptrdiff_t width, std::uint8_t* rgbx);
  /// Copies exactly `count` bytes that are `step` apart.
  void (*gather_bytes)(const std::uint8_t* source, std::ptrdiff_t step, std::ptrdiff_t count,
                       std::uint8_t* output);
  /// Writes byte column i of `row_count` source rows to row i of `output`, for kTransposedColumns columns.
  /// Each output row is rounded up to kMaxVectorBytes.
  void (*transpose_columns)(const std::uint8_t* source, std::ptrdiff_t source_stride,
                            std::ptrdiff_t row_count, std::uint8_t* output, std::ptrdiff_t output_stride);
  /// Reverses the order of `width` RGBX pixels in place.
  void (*reverse_row)(std::uint32_t* pixels, std::ptrdiff_t width);
  /// Reads exactly `output.width` pixels of `pixel_stride` (3 or 4) bytes.
  void (*pack_row)(const std::uint8_t* pixels, int pixel_stride, const OutputRow& output);

  void (*sum_rows)(const VerticalSumParams&);
  /// The triangle filter, from the output of sum_rows to an intermediate RGBX row.
  void (*filter_summed_row)(const std::int16_t* row, const HorizontalFilter&, std::int16_t* intermediate);
  /// The bilinear filter, from a source row of exactly `byte_count` bytes to an intermediate RGBX row.
  void (*filter_source_row)(const std::uint8_t* row, std::ptrdiff_t byte_count, const HorizontalFilter&,
                            std::int16_t* intermediate);
  void (*round_row)(const std::int16_t* intermediate, const OutputRow& output);
  /// Interpolates between two intermediate rows, with OpenCV's rounding.
  void (*blend_rows)(const std::int16_t* upper, const std::int16_t* lower, int lower_weight,
                     const OutputRow& output);

  // The warp's kernels.

  /// Reads exactly `width` pixels of three bytes.
  void (*expand_rgb)(const std::uint8_t* rgb, std::ptrdiff_t width, std::uint8_t* rgbx);
  /// sums[i] += bytes[i], for `count` rounded up to kMaxVectorBytes.
  void (*accumulate_row)(const std::uint8_t* bytes, std::ptrdiff_t count, std::int16_t* sums);
  /// Adds each run of `box_width` RGBX `column_sums` to its one of `box_sums`. Reads up to one pixel past the
  /// last.
  void (*accumulate_boxes)(const std::int16_t* column_sums, int box_count, int box_width,
                           std::int32_t* box_sums);
  /// Divides RGBX `box_sums` by `box_side` squared, for `box_count` rounded up to a whole vector.
  void (*average_boxes)(const std::int32_t* box_sums, int box_count, int box_side, std::uint8_t* rgbx);
  void (*warp_row)(const WarpRowParams&, const WarpFilter&, const OutputRow& output);
};

}  // namespace snellen::detail

// Instantiates the image kernels for one instruction-set tag.

// The kernels that change a row's pixel format.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

// The integer vector operations of the image kernels, which xsimd lacks. Each gives the same bits on every
// instruction set; pixel_ops_x86.hpp documents them.
//
// A vector is one or two 128-bit lanes. AVX-512 uses AVX2's operations. An operation that takes an address
// for each lane ignores the second where there is one lane.

// These precede the branches, since the single header holds each file where it is first included.
#include <cstddef>
#include <cstdint>
#include <cstring>

// Reads a value from any address.

#include <cstring>

namespace snellen::detail {

template <class T>
SNELLEN_INLINE T load_unaligned(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

}  // namespace snellen::detail

namespace snellen::detail {

template <class T>
struct VectorPair {
  T first, second;
};

template <class T>
SNELLEN_INLINE void store_vector(void* destination, T vector) {
  std::memcpy(destination, &vector, sizeof vector);
}

}  // namespace snellen::detail

#ifdef __SSE2__
// The operations of pixel_ops.hpp on x86. Include that file, not this one.

#ifdef __SSE2__
#ifdef __AVX2__
#include <immintrin.h>
#else
#include <emmintrin.h>
#endif

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace snellen::detail {

// The operations that are the same instructions at either width. `MM(name)` is the intrinsic for that width,
// and `Register` its type.
#define SNELLEN_X86_PIXEL_OPS(MM)                                                                            \
  using U8 = std::uint8_t __attribute__((vector_size(kBytes)));                                              \
  using S16 = std::int16_t __attribute__((vector_size(kBytes)));                                             \
  using U16 = std::uint16_t __attribute__((vector_size(kBytes)));                                            \
  using S32 = std::int32_t __attribute__((vector_size(kBytes)));                                             \
  using F32 = float __attribute__((vector_size(kBytes)));                                                    \
  template <class T>                                                                                         \
  SNELLEN_INLINE static Register raw(T a) {                                                                  \
    return reinterpret_cast<Register>(a);                                                                    \
  }                                                                                                          \
  SNELLEN_INLINE static S16 s16(Register a) {                                                                \
    return reinterpret_cast<S16>(a);                                                                         \
  }                                                                                                          \
  SNELLEN_INLINE static S32 s32(Register a) {                                                                \
    return reinterpret_cast<S32>(a);                                                                         \
  }                                                                                                          \
  /* (a * b) >> 16. No element may be -32768 in both. */                                                     \
  SNELLEN_INLINE static S16 multiply_high(S16 a, S16 b) {                                                    \
    return s16(MM(mulhi_epi16)(raw(a), raw(b)));                                                             \
  }                                                                                                          \
  /* Saturating. Each lane holds that lane of `a`, then that lane of `b`. */                                 \
  SNELLEN_INLINE static S16 narrow(S32 a, S32 b) {                                                           \
    return s16(MM(packs_epi32)(raw(a), raw(b)));                                                             \
  }                                                                                                          \
  SNELLEN_INLINE static U8 narrow(S16 a, S16 b) {                                                            \
    return reinterpret_cast<U8>(MM(packus_epi16)(raw(a), raw(b)));                                           \
  }                                                                                                          \
  /* The low and the high 8 bytes of each lane of `a`, alternating with those of `b`. */                     \
  SNELLEN_INLINE static VectorPair<U8> interleave_bytes(U8 a, U8 b) {                                        \
    return {reinterpret_cast<U8>(MM(unpacklo_epi8)(raw(a), raw(b))),                                         \
            reinterpret_cast<U8>(MM(unpackhi_epi8)(raw(a), raw(b)))};                                        \
  }                                                                                                          \
  /* sums[i] += a * w0 + b * w1 for quarter i of each lane. `weights` holds pairs of int16, (w0, w1). */     \
  SNELLEN_INLINE static void accumulate_bytes(S32* sums, U8 a, U8 b, S32 weights) {                          \
    const Register low = MM(unpacklo_epi8)(raw(a), raw(b));                                                  \
    const Register high = MM(unpackhi_epi8)(raw(a), raw(b));                                                 \
    sums[0] += s32(MM(madd_epi16)(MM(unpacklo_epi8)(low, Register{}), raw(weights)));                        \
    sums[1] += s32(MM(madd_epi16)(MM(unpackhi_epi8)(low, Register{}), raw(weights)));                        \
    sums[2] += s32(MM(madd_epi16)(MM(unpacklo_epi8)(high, Register{}), raw(weights)));                       \
    sums[3] += s32(MM(madd_epi16)(MM(unpackhi_epi8)(high, Register{}), raw(weights)));                       \
  }                                                                                                          \
  /* The weighted sum of four RGBX pixels: 0 and 1 in `pixels.first`, 2 and 3 in `pixels.second`. */         \
  SNELLEN_INLINE static S32 weigh_four_pixels(VectorPair<S16> pixels, S32 weights_0_2, S32 weights_1_3) {    \
    return s32(MM(madd_epi16)(MM(unpacklo_epi16)(raw(pixels.first), raw(pixels.second)),                     \
                              raw(weights_0_2))) +                                                           \
           s32(MM(madd_epi16)(MM(unpackhi_epi16)(raw(pixels.first), raw(pixels.second)), raw(weights_1_3))); \
  }                                                                                                          \
  /* Saturates the channels of the even and the odd pixels, and stores kBytes RGBX pixels. */                \
  SNELLEN_INLINE static void store_pixel_pairs(std::uint8_t* rgbx, VectorPair<S16> red,                      \
                                               VectorPair<S16> green, VectorPair<S16> blue) {                \
    const Register r = raw(narrow(red.first, red.second));                                                   \
    const Register g = raw(narrow(green.first, green.second));                                               \
    const Register b = raw(narrow(blue.first, blue.second));                                                 \
    const Register rg_even = MM(unpacklo_epi8)(r, g);                                                        \
    const Register rg_odd = MM(unpackhi_epi8)(r, g);                                                         \
    const Register rg[2] = {MM(unpacklo_epi16)(rg_even, rg_odd), MM(unpackhi_epi16)(rg_even, rg_odd)};       \
    const VectorPair<S16> bx = interleave_halves(b);                                                         \
    store_lanes(rgbx, 64, MM(unpacklo_epi16)(rg[0], raw(bx.first)));                                         \
    store_lanes(rgbx + 16, 64, MM(unpackhi_epi16)(rg[0], raw(bx.first)));                                    \
    store_lanes(rgbx + 32, 64, MM(unpacklo_epi16)(rg[1], raw(bx.second)));                                   \
    store_lanes(rgbx + 48, 64, MM(unpackhi_epi16)(rg[1], raw(bx.second)));                                   \
  }                                                                                                          \
  /* Stores the two halves that accumulate_bytes() or weigh_bytes() made of each lane, in their input's      \
   * order. */                                                                                               \
  SNELLEN_INLINE static void store_halves(std::int16_t* destination, VectorPair<S16> halves) {               \
    store_lanes(destination, 32, raw(halves.first));                                                         \
    store_lanes(destination + 8, 32, raw(halves.second));                                                    \
  }

struct Sse2PixelOps {
  static constexpr int kBytes = 16;
  using Register = __m128i;
#define SNELLEN_MM(name) _mm_##name
  SNELLEN_X86_PIXEL_OPS(SNELLEN_MM)
#undef SNELLEN_MM

  /// kBytes / 2 bytes, zero-extended.
  SNELLEN_INLINE static S16 load_widened(const std::uint8_t* source) {
    return s16(_mm_unpacklo_epi8(load_64(source), Register{}));
  }

  /// 16 bytes from each address.
  SNELLEN_INLINE static U8 load_lanes(const void* lane0, const void* /*lane1*/) {
    return load_unaligned<U8>(lane0);
  }

  /// 8 bytes from each address, in the low half of each lane.
  SNELLEN_INLINE static U8 load_half_lanes(const void* lane0, const void* /*lane1*/) {
    return reinterpret_cast<U8>(load_64(lane0));
  }

  SNELLEN_INLINE static S32 reverse(S32 a) { return s32(_mm_shuffle_epi32(raw(a), 0x1B)); }

  /// Each lane filled with the int32 at its address.
  SNELLEN_INLINE static S32 broadcast_lanes(const std::int32_t* lane0, const std::int32_t* /*lane1*/) {
    return S32{} + *lane0;
  }

  /// Reads two int32 for each lane. `first` is filled with that lane's first, and `second` with its second.
  SNELLEN_INLINE static VectorPair<S32> broadcast_pairs(const std::int32_t* source) {
    const Register pair = load_64(source);
    return {s32(_mm_shuffle_epi32(pair, 0x00)), s32(_mm_shuffle_epi32(pair, 0x55))};
  }

  /// As narrow(), but all of `a` precedes `b`.
  SNELLEN_INLINE static U8 narrow_in_order(S16 a, S16 b) { return narrow(a, b); }

  /// a * w0 + b * w1, for the low and the high half of each lane. `weights` holds pairs of bytes, (w0, w1),
  /// each at most 127 and with a sum of at most 128.
  SNELLEN_INLINE static VectorPair<S16> weigh_bytes(U8 a, U8 b, S16 weights) {
    const S16 w0 = weights & 0xFF;
    const S16 w1 = weights >> 8;
    return {
        s16(_mm_unpacklo_epi8(raw(a), Register{})) * w0 + s16(_mm_unpacklo_epi8(raw(b), Register{})) * w1,
        s16(_mm_unpackhi_epi8(raw(a), Register{})) * w0 + s16(_mm_unpackhi_epi8(raw(b), Register{})) * w1};
  }

  /// In each lane, the pixel at its address times w0, plus the next pixel times w1. Pixels are `pixel_stride`
  /// (3 or 4) samples apart, and 8 samples are read.
  SNELLEN_INLINE static S32 weigh_two_pixels(const std::int16_t* lane0, const std::int16_t* /*lane1*/,
                                             int pixel_stride, S32 weights) {
    return s32(
        _mm_madd_epi16(_mm_unpacklo_epi16(load_64(lane0), load_64(lane0 + pixel_stride)), raw(weights)));
  }
  SNELLEN_INLINE static S32 weigh_two_pixels(const std::uint8_t* lane0, const std::uint8_t* /*lane1*/,
                                             int pixel_stride, S32 weights) {
    const Register pixels = _mm_unpacklo_epi8(load_32(lane0), load_32(lane0 + pixel_stride));
    return s32(_mm_madd_epi16(_mm_unpacklo_epi8(pixels, Register{}), raw(weights)));
  }

  /// kBytes / 4 pixels of three bytes, as RGBX. Reads up to 4 bytes past them.
  SNELLEN_INLINE static U8 load_rgb(const std::uint8_t* rgb) {
    const Register pairs = _mm_unpacklo_epi64(load_64(rgb), load_64(rgb + 6));
    return reinterpret_cast<U8>(select_bits(_mm_set1_epi64x(0xFFFFFFFF), pairs, _mm_slli_epi64(pairs, 8)));
  }

  /// Stores RGBX pixels as three bytes each. Overwrites up to 4 bytes past them.
  SNELLEN_INLINE static void store_rgb(std::uint8_t* rgb, U8 rgbx, bool swap_red_blue) {
    Register pixels = raw(rgbx);
    if (swap_red_blue)
      pixels = select_bits(_mm_set1_epi16(0xFF), _mm_shufflehi_epi16(_mm_shufflelo_epi16(pixels, 0xB1), 0xB1),
                           pixels);
    const Register pairs = select_bits(_mm_set1_epi64x(0xFFFFFF), pixels, _mm_srli_epi64(pixels, 8));
    const Register second_pair = _mm_unpackhi_epi64(pairs, pairs);
    std::memcpy(rgb, &pairs, 8);
    std::memcpy(rgb + 6, &second_pair, 8);
  }

 private:
  // GCC's _mm_loadu_si32 is incorrect before 11.3.
  SNELLEN_INLINE static Register load_32(const void* source) {
    return _mm_cvtsi32_si128(load_unaligned<std::int32_t>(source));
  }
  SNELLEN_INLINE static Register load_64(const void* source) {
    return _mm_set_epi64x(0, load_unaligned<std::int64_t>(source));
  }
  SNELLEN_INLINE static Register select_bits(Register mask, Register if_set, Register if_clear) {
    return (mask & if_set) | (~mask & if_clear);
  }

  /// Stores lane i at `destination` + i * `byte_stride`.
  SNELLEN_INLINE static void store_lanes(void* destination, int /*byte_stride*/, Register a) {
    store_vector(destination, a);
  }

  /// Interleaves the low and the high 8 bytes of each lane, into the low bytes of 16-bit elements.
  SNELLEN_INLINE static VectorPair<S16> interleave_halves(Register a) {
    const Register bytes = _mm_unpacklo_epi8(a, _mm_unpackhi_epi64(a, a));
    return {s16(_mm_unpacklo_epi8(bytes, bytes)), s16(_mm_unpackhi_epi8(bytes, bytes))};
  }
};

#ifdef __AVX2__
struct Avx2PixelOps {
  static constexpr int kBytes = 32;
  using Register = __m256i;
#define SNELLEN_MM(name) _mm256_##name
  SNELLEN_X86_PIXEL_OPS(SNELLEN_MM)
#undef SNELLEN_MM

  SNELLEN_INLINE static S16 load_widened(const std::uint8_t* source) {
    return s16(_mm256_cvtepu8_epi16(load_unaligned<__m128i>(source)));
  }

  SNELLEN_INLINE static U8 load_lanes(const void* lane0, const void* lane1) {
    return reinterpret_cast<U8>(_mm256_inserti128_si256(
        _mm256_castsi128_si256(load_unaligned<__m128i>(lane0)), load_unaligned<__m128i>(lane1), 1));
  }

  SNELLEN_INLINE static U8 load_half_lanes(const void* lane0, const void* lane1) {
    return reinterpret_cast<U8>(_mm256_blend_epi32(_mm256_set1_epi64x(load_unaligned<std::int64_t>(lane0)),
                                                   _mm256_set1_epi64x(load_unaligned<std::int64_t>(lane1)),
                                                   0xF0));
  }

  SNELLEN_INLINE static S32 reverse(S32 a) {
    return s32(_mm256_permutevar8x32_epi32(raw(a), _mm256_set_epi32(0, 1, 2, 3, 4, 5, 6, 7)));
  }

  SNELLEN_INLINE static S32 broadcast_lanes(const std::int32_t* lane0, const std::int32_t* lane1) {
    return s32(_mm256_blend_epi32(_mm256_set1_epi32(*lane0), _mm256_set1_epi32(*lane1), 0xF0));
  }

  SNELLEN_INLINE static VectorPair<S32> broadcast_pairs(const std::int32_t* source) {
    const Register pairs = _mm256_cvtepu32_epi64(load_unaligned<__m128i>(source));
    return {s32(_mm256_shuffle_epi32(pairs, 0x00)), s32(_mm256_shuffle_epi32(pairs, 0xAA))};
  }

  SNELLEN_INLINE static U8 narrow_in_order(S16 a, S16 b) {
    return reinterpret_cast<U8>(_mm256_permute4x64_epi64(raw(narrow(a, b)), 0xD8));
  }

  SNELLEN_INLINE static VectorPair<S16> weigh_bytes(U8 a, U8 b, S16 weights) {
    return {s16(_mm256_maddubs_epi16(_mm256_unpacklo_epi8(raw(a), raw(b)), raw(weights))),
            s16(_mm256_maddubs_epi16(_mm256_unpackhi_epi8(raw(a), raw(b)), raw(weights)))};
  }

  SNELLEN_INLINE static S32 weigh_two_pixels(const std::int16_t* lane0, const std::int16_t* lane1,
                                             int pixel_stride, S32 weights) {
    const Register indices = pixel_stride == 3 ? make_indices(0x09080302'07060100, 0x0D0C0706'0B0A0504)
                                               : make_indices(0x0B0A0302'09080100, 0x0F0E0706'0D0C0504);
    return s32(_mm256_madd_epi16(_mm256_shuffle_epi8(raw(load_lanes(lane0, lane1)), indices), raw(weights)));
  }
  SNELLEN_INLINE static S32 weigh_two_pixels(const std::uint8_t* lane0, const std::uint8_t* lane1,
                                             int pixel_stride, S32 weights) {
    const Register indices = pixel_stride == 3 ? make_indices(0x80048001'80038000, 0x80068003'80058002)
                                               : make_indices(0x80058001'80048000, 0x80078003'80068002);
    const Register pixels = raw(load_half_lanes(lane0, lane1));
    return s32(_mm256_madd_epi16(_mm256_shuffle_epi8(pixels, indices), raw(weights)));
  }

  SNELLEN_INLINE static U8 load_rgb(const std::uint8_t* rgb) {
    return reinterpret_cast<U8>(_mm256_shuffle_epi8(raw(load_lanes(rgb, rgb + 12)),
                                                    make_indices(0x80050403'80020100, 0x800B0A09'80080706)));
  }

  SNELLEN_INLINE static void store_rgb(std::uint8_t* rgb, U8 rgbx, bool swap_red_blue) {
    const Register indices = swap_red_blue ? make_indices(0x090A0405'06000102, 0x0C0D0E08)
                                           : make_indices(0x09080605'04020100, 0x0E0D0C0A);
    store_lanes(rgb, 12, _mm256_shuffle_epi8(raw(rgbx), indices));
  }

 private:
  /// The 16 byte indices of a shuffle, little-endian, in both lanes. 0x80 selects zero.
  SNELLEN_INLINE static Register make_indices(std::uint64_t low, std::uint64_t high) {
    return _mm256_set_epi64x(high, low, high, low);
  }

  SNELLEN_INLINE static void store_lanes(void* destination, int byte_stride, Register a) {
    store_vector(destination, _mm256_castsi256_si128(a));
    store_vector(static_cast<std::uint8_t*>(destination) + byte_stride, _mm256_extracti128_si256(a, 1));
  }

  SNELLEN_INLINE static VectorPair<S16> interleave_halves(Register a) {
    return {s16(_mm256_shuffle_epi8(a, make_indices(0x80098001'80088000, 0x800B8003'800A8002))),
            s16(_mm256_shuffle_epi8(a, make_indices(0x800D8005'800C8004, 0x800F8007'800E8006)))};
  }
};

/// The operations for the instruction-set tag `V`.
template <class V>
using PixelOps = std::conditional_t<(V::kLanes >= 8), Avx2PixelOps, Sse2PixelOps>;
#else
template <class V>
using PixelOps = Sse2PixelOps;
#endif

#undef SNELLEN_X86_PIXEL_OPS

}  // namespace snellen::detail
#endif

#else
// The operations of pixel_ops.hpp on ARM, in instructions that ARMv7 has too. Include that file, not this
// one.

#ifdef __ARM_NEON
#include <arm_neon.h>

#include <cstdint>

namespace snellen::detail {

struct NeonPixelOps {
  static constexpr int kBytes = 16;
  using U8 = uint8x16_t;
  using S16 = int16x8_t;
  using U16 = uint16x8_t;
  using S32 = int32x4_t;
  using F32 = float32x4_t;

  SNELLEN_INLINE static S16 multiply_high(S16 a, S16 b) { return vshrq_n_s16(vqdmulhq_s16(a, b), 1); }
  SNELLEN_INLINE static S16 narrow(S32 a, S32 b) { return vcombine_s16(vqmovn_s32(a), vqmovn_s32(b)); }
  SNELLEN_INLINE static U8 narrow(S16 a, S16 b) { return vcombine_u8(vqmovun_s16(a), vqmovun_s16(b)); }
  SNELLEN_INLINE static U8 narrow_in_order(S16 a, S16 b) { return narrow(a, b); }

  SNELLEN_INLINE static S16 load_widened(const std::uint8_t* source) { return widen(vld1_u8(source)); }
  SNELLEN_INLINE static U8 load_lanes(const std::uint8_t* lane0, const std::uint8_t* /*lane1*/) {
    return vld1q_u8(lane0);
  }
  SNELLEN_INLINE static S32 broadcast_lanes(const std::int32_t* lane0, const std::int32_t* /*lane1*/) {
    return vld1q_dup_s32(lane0);
  }
  SNELLEN_INLINE static VectorPair<S32> broadcast_pairs(const std::int32_t* source) {
    return {vld1q_dup_s32(source), vld1q_dup_s32(source + 1)};
  }

  SNELLEN_INLINE static U8 load_half_lanes(const std::uint8_t* lane0, const std::uint8_t* /*lane1*/) {
    return vcombine_u8(vld1_u8(lane0), vdup_n_u8(0));
  }

  SNELLEN_INLINE static VectorPair<U8> interleave_bytes(U8 a, U8 b) {
    const uint8x16x2_t halves = vzipq_u8(a, b);
    return {halves.val[0], halves.val[1]};
  }

  SNELLEN_INLINE static S32 reverse(S32 a) {
    const S32 pairs_reversed = vrev64q_s32(a);
    return vextq_s32(pairs_reversed, pairs_reversed, 2);
  }

  SNELLEN_INLINE static void accumulate_bytes(S32* sums, U8 a, U8 b, S32 weights) {
    const S16 a_low = widen(vget_low_u8(a));
    const S16 b_low = widen(vget_low_u8(b));
    const S16 a_high = widen(vget_high_u8(a));
    const S16 b_high = widen(vget_high_u8(b));
    sums[0] = accumulate(sums[0], vget_low_s16(a_low), vget_low_s16(b_low), weights);
    sums[1] = accumulate(sums[1], vget_high_s16(a_low), vget_high_s16(b_low), weights);
    sums[2] = accumulate(sums[2], vget_low_s16(a_high), vget_low_s16(b_high), weights);
    sums[3] = accumulate(sums[3], vget_high_s16(a_high), vget_high_s16(b_high), weights);
  }

  SNELLEN_INLINE static VectorPair<S16> weigh_bytes(U8 a, U8 b, S16 weights) {
    const uint8x8_t pair = vreinterpret_u8_s16(vget_low_s16(weights));
    const uint8x8_t w0 = vdup_lane_u8(pair, 0);
    const uint8x8_t w1 = vdup_lane_u8(pair, 1);
    return {vreinterpretq_s16_u16(vmlal_u8(vmull_u8(vget_low_u8(a), w0), vget_low_u8(b), w1)),
            vreinterpretq_s16_u16(vmlal_u8(vmull_u8(vget_high_u8(a), w0), vget_high_u8(b), w1))};
  }

  SNELLEN_INLINE static S32 weigh_two_pixels(const std::int16_t* lane0, const std::int16_t* /*lane1*/,
                                             int pixel_stride, S32 weights) {
    return weigh(vld1_s16(lane0), vld1_s16(lane0 + pixel_stride), weights);
  }
  SNELLEN_INLINE static S32 weigh_two_pixels(const std::uint8_t* lane0, const std::uint8_t* /*lane1*/,
                                             int pixel_stride, S32 weights) {
    const S16 pixels = widen(
        vtbl1_u8(vld1_u8(lane0), vcreate_u8(pixel_stride == 3 ? 0x06050403'03020100 : 0x07060504'03020100)));
    return weigh(vget_low_s16(pixels), vget_high_s16(pixels), weights);
  }

  SNELLEN_INLINE static S32 weigh_four_pixels(VectorPair<S16> pixels, S32 weights_0_2, S32 weights_1_3) {
    return accumulate(weigh(vget_low_s16(pixels.first), vget_low_s16(pixels.second), weights_0_2),
                      vget_high_s16(pixels.first), vget_high_s16(pixels.second), weights_1_3);
  }

  SNELLEN_INLINE static void store_pixel_pairs(std::uint8_t* rgbx, VectorPair<S16> red, VectorPair<S16> green,
                                               VectorPair<S16> blue) {
    const uint8x16x4_t channels = {{interleave(red), interleave(green), interleave(blue), vdupq_n_u8(0)}};
    vst4q_u8(rgbx, channels);
  }

  SNELLEN_INLINE static void store_halves(std::int16_t* destination, VectorPair<S16> halves) {
    vst1q_s16(destination, halves.first);
    vst1q_s16(destination + 8, halves.second);
  }

  SNELLEN_INLINE static U8 load_rgb(const std::uint8_t* rgb) {
    return shuffle(vld1q_u8(rgb), 0x80050403'80020100, 0x800B0A09'80080706);
  }

  SNELLEN_INLINE static void store_rgb(std::uint8_t* rgb, U8 rgbx, bool swap_red_blue) {
    vst1q_u8(rgb, shuffle(rgbx, swap_red_blue ? 0x090A0405'06000102 : 0x09080605'04020100,
                          swap_red_blue ? 0x0C0D0E08 : 0x0E0D0C0A));
  }

 private:
  SNELLEN_INLINE static S16 widen(uint8x8_t bytes) { return vreinterpretq_s16_u16(vmovl_u8(bytes)); }

  SNELLEN_INLINE static S32 weigh(int16x4_t a, int16x4_t b, S32 weights) {
    const int16x4_t pair = vreinterpret_s16_s32(vget_low_s32(weights));
    return vmlal_lane_s16(vmull_lane_s16(a, pair, 0), b, pair, 1);
  }

  SNELLEN_INLINE static S32 accumulate(S32 sum, int16x4_t a, int16x4_t b, S32 weights) {
    const int16x4_t pair = vreinterpret_s16_s32(vget_low_s32(weights));
    return vmlal_lane_s16(vmlal_lane_s16(sum, a, pair, 0), b, pair, 1);
  }

  SNELLEN_INLINE static U8 interleave(VectorPair<S16> even_and_odd) {
    const uint8x8x2_t halves = vzip_u8(vqmovun_s16(even_and_odd.first), vqmovun_s16(even_and_odd.second));
    return vcombine_u8(halves.val[0], halves.val[1]);
  }

  /// `low` and `high` are the 16 byte indices, little-endian. 0x80 selects zero.
  SNELLEN_INLINE static U8 shuffle(U8 bytes, std::uint64_t low, std::uint64_t high) {
#ifdef __aarch64__
    return vqtbl1q_u8(bytes, vcombine_u8(vcreate_u8(low), vcreate_u8(high)));
#else
    const uint8x8x2_t table = {{vget_low_u8(bytes), vget_high_u8(bytes)}};
    return vcombine_u8(vtbl2_u8(table, vcreate_u8(low)), vtbl2_u8(table, vcreate_u8(high)));
#endif
  }
};

template <class V>
using PixelOps = NeonPixelOps;

}  // namespace snellen::detail
#endif

#endif

namespace snellen::detail {

/// Writes `output` from `get_pixels(x)`, which returns a vector of RGBX pixels from x.
template <class V, class GetPixels>
SNELLEN_INLINE void write_output_row(OutputRow output, GetPixels get_pixels) {
  using P = PixelOps<V>;
  constexpr int kPixels = P::kBytes / 4;
  std::ptrdiff_t x = 0;
  // store_rgb overwrites part of the next two pixels.
  const auto write_body = [&](bool swap_red_blue) __attribute__((always_inline)) {
    for (; x + kPixels + 2 <= output.width; x += kPixels)
      P::store_rgb(output.data + 3 * x, get_pixels(x), swap_red_blue);
  };
  output.swap_red_blue ? write_body(true) : write_body(false);
  std::uint8_t tail[2 * P::kBytes];
  for (int i = 0; x + i < output.width; i += kPixels)
    P::store_rgb(tail + 3 * i, get_pixels(x + i), output.swap_red_blue);
  std::memcpy(output.data + 3 * x, tail, static_cast<std::size_t>(3 * (output.width - x)));
}

/// A vector of RGBX pixels from pixel `x` of a row of `width`, without reading past the row.
template <class V, int PixelStride>
SNELLEN_INLINE auto load_pixels(const std::uint8_t* row, std::ptrdiff_t x, std::ptrdiff_t width) {
  using P = PixelOps<V>;
  const std::uint8_t* source = row + PixelStride * x;
  std::uint8_t tail[P::kBytes];
  if (const std::ptrdiff_t remaining_bytes = PixelStride * (width - x);
      __builtin_expect(remaining_bytes < P::kBytes, 0)) {
    std::memset(tail, 0, sizeof tail);
    std::memcpy(tail, source, static_cast<std::size_t>(remaining_bytes));
    source = tail;
  }
  return PixelStride == 3 ? P::load_rgb(source) : load_unaligned<typename P::U8>(source);
}

/// The even and the odd bytes of one vector, zero-extended.
template <class V>
SNELLEN_INLINE auto load_deinterleaved(const std::uint8_t* source) {
  using P = PixelOps<V>;
  using S16 = typename P::S16;
  const auto pairs = load_unaligned<typename P::U16>(source);
  return VectorPair<S16>{reinterpret_cast<S16>(pairs & 0xFF), reinterpret_cast<S16>(pairs >> 8)};
}

/// Every term has 5 fraction bits, and no sum of terms exceeds 18,000. `load_chroma(x)` returns the U and the
/// V samples from pixel x, as (sample - 128) * 256.
template <class V, class LoadChroma>
SNELLEN_INLINE void convert_yuv_blocks(const std::uint8_t* luma, std::ptrdiff_t width,
                                       YuvCoefficients coefficients, std::uint8_t* rgbx,
                                       LoadChroma load_chroma) {
  using P = PixelOps<V>;
  using S16 = typename P::S16;
  const auto multiply = [](S16 samples, std::int16_t gain) {
    return P::multiply_high(samples, S16{} + gain);
  };
  for (std::ptrdiff_t block = 0; block < width; block += P::kBytes) {
    // The last block overlaps the previous one, so that it stays inside the row.
    const std::ptrdiff_t x = std::min(block, width - P::kBytes);
    const VectorPair<S16> y = load_deinterleaved<V>(luma + x);
    const S16 even = multiply((y.first - coefficients.y_offset) * 128, coefficients.y_gain) + 16;
    const S16 odd = multiply((y.second - coefficients.y_offset) * 128, coefficients.y_gain) + 16;
    const auto add_to_luma = [&](S16 term) { return VectorPair<S16>{(even + term) >> 5, (odd + term) >> 5}; };
    const auto [u, v] = load_chroma(x);
    P::store_pixel_pairs(
        rgbx + 4 * x, add_to_luma(multiply(v, coefficients.v_to_red)),
        add_to_luma(-(multiply(u, coefficients.u_to_green) + multiply(v, coefficients.v_to_green))),
        add_to_luma(multiply(u, coefficients.u_to_blue)));
  }
}

template <class V>
void convert_yuv(const YuvRow& row, const YuvCoefficients& coefficients, std::uint8_t* rgbx) {
  using P = PixelOps<V>;
  using S16 = typename P::S16;
  using U16 = typename P::U16;
  if (!row.is_interleaved) {
    return convert_yuv_blocks<V>(row.y, row.width, coefficients, rgbx,
                                 [u = row.u, v = row.v](std::ptrdiff_t x) {
                                   return VectorPair<S16>{(P::load_widened(u + x / 2) - 128) * 256,
                                                          (P::load_widened(v + x / 2) - 128) * 256};
                                 });
  }
  const bool is_u_first = row.u < row.v;
  convert_yuv_blocks<V>(row.y, row.width, coefficients, rgbx,
                        [is_u_first, chroma = is_u_first ? row.u : row.v](std::ptrdiff_t x) {
                          const U16 pairs = load_unaligned<U16>(chroma + x) ^ 0x8080;
                          const auto first = reinterpret_cast<S16>(pairs << 8);
                          const auto second = reinterpret_cast<S16>(pairs & 0xFF00);
                          return is_u_first ? VectorPair<S16>{first, second} : VectorPair<S16>{second, first};
                        });
}

template <class V>
void expand_grey(const std::uint8_t* grey, std::ptrdiff_t width, std::uint8_t* rgbx) {
  for (std::ptrdiff_t x = 0; x < width; x += PixelOps<V>::kBytes) {
    const auto levels = load_deinterleaved<V>(grey + x);
    PixelOps<V>::store_pixel_pairs(rgbx + 4 * x, levels, levels, levels);
  }
}

template <class V>
void expand_rgb(const std::uint8_t* rgb, std::ptrdiff_t width, std::uint8_t* rgbx) {
  using P = PixelOps<V>;
  std::ptrdiff_t x = 0;
  // load_rgb reads part of the next two pixels.
  for (; x + P::kBytes / 4 + 2 <= width; x += P::kBytes / 4)
    store_vector(rgbx + 4 * x, P::load_rgb(rgb + 3 * x));
  for (; x + 1 < width; ++x) std::memcpy(rgbx + 4 * x, rgb + 3 * x, 4);
  std::memcpy(rgbx + 4 * x, rgb + 3 * x, 3);
}

template <class V>
void gather_bytes(const std::uint8_t* source, std::ptrdiff_t step, std::ptrdiff_t count,
                  std::uint8_t* output) {
  using P = PixelOps<V>;
  using S16 = typename P::S16;
  if (step == 1) {
    std::memcpy(output, source, static_cast<std::size_t>(count));
    return;
  }
  const auto load_even_bytes = [](const std::uint8_t* bytes) {
    return P::narrow_in_order(load_deinterleaved<V>(bytes).first,
                              load_deinterleaved<V>(bytes + P::kBytes).first);
  };
  std::ptrdiff_t i = 0;
  // A vector also reads the gap after its last sample, so these loops stop before the row's last sample.
  for (; step == 2 && i + P::kBytes < count; i += P::kBytes)
    store_vector(output + i, load_even_bytes(source + 2 * i));
  for (; step == 4 && i + P::kBytes < count; i += P::kBytes) {
    const auto low = reinterpret_cast<S16>(load_even_bytes(source + 4 * i));
    const auto high = reinterpret_cast<S16>(load_even_bytes(source + 4 * i + 2 * P::kBytes));
    store_vector(output + i, P::narrow_in_order(low & 0xFF, high & 0xFF));
  }
#pragma GCC unroll 4
  for (; i < count; ++i) output[i] = source[i * step];
}

/// Four rounds of interleaving transpose 16 rows of 8 bytes in each lane.
template <class V>
void transpose_columns(const std::uint8_t* source, std::ptrdiff_t source_stride, std::ptrdiff_t row_count,
                       std::uint8_t* output, std::ptrdiff_t output_stride) {
  using P = PixelOps<V>;
  using U8 = typename P::U8;
  for (std::ptrdiff_t y = 0; y < row_count; y += P::kBytes) {
    const auto get_row = [&](int i) { return source + std::min(y + i, row_count - 1) * source_stride; };
    const auto load_row = [&](int i) { return P::load_half_lanes(get_row(i), get_row(i + P::kBytes - 16)); };
    U8 rows[8];
    SNELLEN_UNROLL
    for (int i = 0; i < 8; ++i) rows[i] = P::interleave_bytes(load_row(i), load_row(i + 8)).first;
    SNELLEN_UNROLL
    for (int round = 0; round < 3; ++round) {
      VectorPair<U8> pairs[4];
      SNELLEN_UNROLL
      for (int i = 0; i < 4; ++i) pairs[i] = P::interleave_bytes(rows[i], rows[i + 4]);
      SNELLEN_UNROLL
      for (int i = 0; i < 8; ++i) rows[i] = i % 2 == 0 ? pairs[i / 2].first : pairs[i / 2].second;
    }
    SNELLEN_UNROLL
    for (int i = 0; i < 8; ++i) store_vector(output + i * output_stride + y, rows[i]);
  }
}

template <class V>
void reverse_row(std::uint32_t* pixels, std::ptrdiff_t width) {
  using P = PixelOps<V>;
  using S32 = typename P::S32;
  constexpr int kPixels = P::kBytes / 4;
  std::uint32_t* end = pixels + width;
  for (; end - pixels >= 2 * kPixels; pixels += kPixels, end -= kPixels) {
    const auto first = load_unaligned<S32>(pixels);
    store_vector(pixels, P::reverse(load_unaligned<S32>(end - kPixels)));
    store_vector(end - kPixels, P::reverse(first));
  }
  for (; end - pixels >= 2; ++pixels) {
    const std::uint32_t last = *--end;
    *end = *pixels;
    *pixels = last;
  }
}

template <class V>
void pack_row(const std::uint8_t* pixels, int pixel_stride, const OutputRow& output) {
  const std::ptrdiff_t width = output.width;
  if (pixel_stride == 4) {
    write_output_row<V>(output, [=](std::ptrdiff_t x) { return load_pixels<V, 4>(pixels, x, width); });
  } else if (output.swap_red_blue) {
    write_output_row<V>(output, [=](std::ptrdiff_t x) { return load_pixels<V, 3>(pixels, x, width); });
  } else {
    std::memcpy(output.data, pixels, static_cast<std::size_t>(3 * width));
  }
}

}  // namespace snellen::detail

// The kernels of the two separable resize filters.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace snellen::detail {

inline constexpr int kVerticalSumShift = kTriangleWeightBits - kIntermediateBits;

/// Calls `process(offset, block)` for each vector of a row. The last overlaps the previous one, so that it
/// stays inside the row: only there is `offset` less than `block`.
template <class V, class Process>
SNELLEN_INLINE void for_each_vector(std::ptrdiff_t byte_count, Process process) {
  constexpr int kBytes = PixelOps<V>::kBytes;
  for (std::ptrdiff_t block = 0; block < byte_count; block += kBytes)
    process(std::min(block, byte_count - kBytes), block);
}

template <class V, int PairCount>
void sum_rows_in_32_bits(VerticalSumParams params) {
  using P = PixelOps<V>;
  using S32 = typename P::S32;
  using U8 = typename P::U8;
  S32 weights[PairCount];
  for (int pair = 0; pair < PairCount; ++pair)
    weights[pair] = S32{} + load_unaligned<std::int32_t>(params.weights + 2 * pair);
  for_each_vector<V>(params.byte_count, [&](std::ptrdiff_t offset, std::ptrdiff_t block) {
    std::int32_t* const partial_sums = params.partial_sums + block;
    S32 sums[4];
    SNELLEN_UNROLL
    for (int i = 0; i < 4; ++i)
      sums[i] = params.is_first ? S32{} + (1 << (kVerticalSumShift - 1))
                                : load_unaligned<S32>(partial_sums + i * P::kBytes / 4);
    SNELLEN_UNROLL
    for (int pair = 0; pair < PairCount; ++pair) {
      P::accumulate_bytes(sums, load_unaligned<U8>(params.rows[2 * pair] + offset),
                          load_unaligned<U8>(params.rows[2 * pair + 1] + offset), weights[pair]);
    }
    if (params.is_last) {
      P::store_halves(params.output + offset,
                      {P::narrow(sums[0] >> kVerticalSumShift, sums[1] >> kVerticalSumShift),
                       P::narrow(sums[2] >> kVerticalSumShift, sums[3] >> kVerticalSumShift)});
    } else {
      SNELLEN_UNROLL
      for (int i = 0; i < 4; ++i) store_vector(partial_sums + i * P::kBytes / 4, sums[i]);
    }
  });
}

/// For weights that are multiples of 1 << kVerticalSumShift, as at a reduction of 2 or 4: the sum needs no
/// rounding.
template <class V, int PairCount>
void sum_rows_in_16_bits(VerticalSumParams params) {
  using P = PixelOps<V>;
  using S16 = typename P::S16;
  using U8 = typename P::U8;
  S16 weights[PairCount];
  for (int pair = 0; pair < PairCount; ++pair) {
    const int bytes = params.weights[2 * pair] >> kVerticalSumShift |
                      params.weights[2 * pair + 1] >> kVerticalSumShift << 8;
    weights[pair] = S16{} + static_cast<std::int16_t>(bytes);
  }
  for_each_vector<V>(params.byte_count, [&](std::ptrdiff_t offset, std::ptrdiff_t /*block*/) {
    VectorPair<S16> sum{};
    SNELLEN_UNROLL
    for (int pair = 0; pair < PairCount; ++pair) {
      const auto term = P::weigh_bytes(load_unaligned<U8>(params.rows[2 * pair] + offset),
                                       load_unaligned<U8>(params.rows[2 * pair + 1] + offset), weights[pair]);
      sum = {sum.first + term.first, sum.second + term.second};
    }
    P::store_halves(params.output + offset, sum);
  });
}

template <class V>
void sum_rows(const VerticalSumParams& params) {
  int weight_bits = 0;
  for (int i = 0; i < params.row_count; ++i) weight_bits |= params.weights[i];
  const bool has_byte_weights =
      params.is_first && params.is_last && (weight_bits & ~(127 << kVerticalSumShift)) == 0;
  switch ((params.row_count + 1) / 2) {
    case 1:
      return sum_rows_in_32_bits<V, 1>(params);
    case 2:
      return has_byte_weights ? sum_rows_in_16_bits<V, 2>(params) : sum_rows_in_32_bits<V, 2>(params);
    case 3:
      return sum_rows_in_32_bits<V, 3>(params);
    default:
      return has_byte_weights ? sum_rows_in_16_bits<V, 4>(params) : sum_rows_in_32_bits<V, 4>(params);
  }
}

/// Writes one vector of intermediate pixels from output pixel `x`: two in each lane. `row` + `offsets[i]` is
/// the first tap of pixel x + i. A `KnownPairCount` of 0 means `filter.pair_count`.
template <class V, int KnownPairCount, int Shift, int Rounding, class Sample>
SNELLEN_INLINE void filter_pixels(const Sample* row, const std::int32_t* offsets,
                                  const HorizontalFilter& filter, std::ptrdiff_t x,
                                  std::int16_t* intermediate) {
  using P = PixelOps<V>;
  using S32 = typename P::S32;
  constexpr int kBlockWidth = HorizontalFilter::kBlockWidth;
  constexpr int kSecondLane = P::kBytes / 8 - 2;
  const std::ptrdiff_t pair_count = KnownPairCount > 0 ? KnownPairCount : filter.pair_count;
  const std::int32_t* weight_pairs = filter.weight_pairs + x + (x & -kBlockWidth) * (pair_count - 1);
  const Sample* const taps[4] = {row + offsets[0], row + offsets[kSecondLane], row + offsets[1],
                                 row + offsets[kSecondLane + 1]};
  S32 even = S32{} + Rounding;
  S32 odd = even;
#pragma GCC unroll 3
  for (std::ptrdiff_t pair = 0; pair < pair_count; ++pair) {
    const VectorPair<S32> weights = P::broadcast_pairs(weight_pairs + pair * kBlockWidth);
    const std::ptrdiff_t offset = 2 * pair * filter.pixel_stride;
    even += P::weigh_two_pixels(taps[0] + offset, taps[1] + offset, filter.pixel_stride, weights.first);
    odd += P::weigh_two_pixels(taps[2] + offset, taps[3] + offset, filter.pixel_stride, weights.second);
  }
  store_vector(intermediate + 4 * x, P::narrow(even >> Shift, odd >> Shift));
}

/// Samples are under 2^15 and the weights sum to 2^14, so no sum overflows.
template <class V, int KnownPairCount>
void filter_summed_pixels(const std::int16_t* row, HorizontalFilter filter, std::int16_t* intermediate) {
  for (std::ptrdiff_t x = 0; x < filter.width; x += PixelOps<V>::kBytes / 8)
    filter_pixels<V, KnownPairCount, kTriangleWeightBits, 1 << (kTriangleWeightBits - 1)>(
        row, filter.offsets + x, filter, x, intermediate);
}

template <class V>
void filter_summed_row(const std::int16_t* row, const HorizontalFilter& filter, std::int16_t* intermediate) {
  // Reductions of up to 3 are the most common, and have too few taps to amortise a loop.
  if (filter.pair_count == 2) return filter_summed_pixels<V, 2>(row, filter, intermediate);
  if (filter.pair_count == 3) return filter_summed_pixels<V, 3>(row, filter, intermediate);
  filter_summed_pixels<V, 0>(row, filter, intermediate);
}

template <class V>
void filter_source_row(const std::uint8_t* row, std::ptrdiff_t byte_count,
                       const HorizontalFilter& shared_filter, std::int16_t* intermediate) {
  constexpr int kPixels = PixelOps<V>::kBytes / 8;
  constexpr int kShift = kBilinearWeightBits - kIntermediateBits;
  constexpr std::int32_t kTailOffsets[4] = {0, 8, 16, 24};
  const HorizontalFilter filter = shared_filter;
  constexpr int kBlockWidth = HorizontalFilter::kBlockWidth;
  // Each output pixel reads 8 bytes, so those that would read past the row use a copy.
  std::ptrdiff_t end = filter.width & -kBlockWidth;
  while (end > 0 && filter.offsets[end - 1] + 8 > byte_count) end -= kBlockWidth;
  const auto filter_blocks = [&](int pixel_stride) __attribute__((always_inline)) {
    const HorizontalFilter known{filter.offsets, filter.weight_pairs, 1, pixel_stride, filter.width};
    for (std::ptrdiff_t block = 0; block < end; block += kBlockWidth) {
      SNELLEN_UNROLL
      for (int i = 0; i < kBlockWidth; i += kPixels)
        filter_pixels<V, 1, kShift, 0>(row, filter.offsets + block + i, known, block + i, intermediate);
    }
  };
  filter.pixel_stride == 3 ? filter_blocks(3) : filter_blocks(4);
  std::ptrdiff_t x = end;
  for (; x < filter.width; x += kPixels) {
    std::uint8_t tail[8 * kPixels] = {};
    for (int i = 0; i < kPixels; ++i)
      std::memcpy(tail + 8 * i, row + filter.offsets[x + i], filter.pixel_stride + 3U);
    filter_pixels<V, 1, kShift, 0>(tail, kTailOffsets, filter, x, intermediate);
  }
}

/// Writes `output` from `get_levels(i)`, which returns a vector of 8-bit levels from intermediate sample i.
template <class V, class GetLevels>
SNELLEN_INLINE void write_levels(const OutputRow& output, GetLevels get_levels) {
  using P = PixelOps<V>;
  write_output_row<V>(output, [&](std::ptrdiff_t x) {
    return P::narrow_in_order(get_levels(4 * x), get_levels(4 * x + P::kBytes / 2));
  });
}

template <class V>
void round_row(const std::int16_t* intermediate, const OutputRow& output) {
  write_levels<V>(output, [=](std::ptrdiff_t i) {
    const auto samples = load_unaligned<typename PixelOps<V>::U16>(intermediate + i);
    return reinterpret_cast<typename PixelOps<V>::S16>((samples + (1 << (kIntermediateBits - 1))) >>
                                                       kIntermediateBits);
  });
}

template <class V>
void blend_rows(const std::int16_t* upper, const std::int16_t* lower, int lower_weight,
                const OutputRow& output) {
  using P = PixelOps<V>;
  using S16 = typename P::S16;
  const S16 upper_weights = S16{} + static_cast<std::int16_t>((1 << kBilinearWeightBits) - lower_weight);
  const S16 lower_weights = S16{} + static_cast<std::int16_t>(lower_weight);
  write_levels<V>(output, [upper_weights, lower_weights, upper, lower](std::ptrdiff_t i) {
    return (P::multiply_high(load_unaligned<S16>(upper + i), upper_weights) +
            P::multiply_high(load_unaligned<S16>(lower + i), lower_weights) + 2) >>
           2;
  });
}

}  // namespace snellen::detail

// The kernels of the affine warp.

#include <cstddef>
#include <cstdint>

namespace snellen::detail {

template <class V>
void accumulate_row(const std::uint8_t* bytes, std::ptrdiff_t count, std::int16_t* sums) {
  using P = PixelOps<V>;
  using U16 = typename P::U16;
  for (std::ptrdiff_t i = 0; i < count; i += P::kBytes / 2)
    store_vector(sums + i, load_unaligned<U16>(sums + i) + reinterpret_cast<U16>(P::load_widened(bytes + i)));
}

template <class V>
void accumulate_boxes(const std::int16_t* column_sums, int box_count, int box_width, std::int32_t* box_sums) {
  using P = PixelOps<V>;
  using S32 = typename P::S32;
  const S32 both_columns = S32{} + 0x10001;
  const S32 last_weights = box_width % 2 == 0 ? both_columns : S32{} + 1;
  for (int box = 0; box < box_count; box += P::kBytes / 16) {
    // Past an odd `box_count`, the second lane adds zero to a box that a later call may use.
    const bool has_second_box = box + 1 < box_count;
    const std::int16_t* lane0 = column_sums + 4 * box * box_width;
    const std::int16_t* lane1 = has_second_box ? lane0 + 4 * box_width : lane0;
    S32 sum{};
    int x = 0;
    for (; x + 2 < box_width; x += 2)
      sum += P::weigh_two_pixels(lane0 + 4 * x, lane1 + 4 * x, 4, both_columns);
    sum += P::weigh_two_pixels(lane0 + 4 * x, lane1 + 4 * x, 4, last_weights);
    if (!has_second_box) sum &= S32{-1, -1, -1, -1};
    store_vector(box_sums + 4 * box, load_unaligned<S32>(box_sums + 4 * box) + sum);
  }
}

template <class V>
void average_boxes(const std::int32_t* box_sums, int box_count, int box_side, std::uint8_t* rgbx) {
  using P = PixelOps<V>;
  using S32 = typename P::S32;
  const float inverse_area = 1.0F / static_cast<float>(box_side * box_side);
  // Adding 2^23 rounds half to even, into the low bits. Rounding halves up would brighten a 2x2 box's mean.
  const auto get_mean = [&](int box) {
    const auto* sums = reinterpret_cast<const std::uint8_t*>(box_sums + 4 * box);
    const auto floats =
        __builtin_convertvector(reinterpret_cast<S32>(P::load_lanes(sums, sums + 64)), typename P::F32);
    return reinterpret_cast<S32>(floats * inverse_area + 0x1p23F) & 0xFF;
  };
  for (int box = 0; box < box_count; box += P::kBytes / 4)
    store_vector(rgbx + 4 * box, P::narrow(P::narrow(get_mean(box), get_mean(box + 1)),
                                           P::narrow(get_mean(box + 2), get_mean(box + 3))));
}

/// The taps and the weights of one output pixel.
struct WarpSample {
  const std::uint8_t* first_tap;
  const std::int32_t* vertical_weights;
  const std::int32_t* horizontal_weights;
};

SNELLEN_INLINE WarpSample locate_warp_sample(const WarpRowParams& row, const WarpFilter& filter, int index) {
  constexpr int kFractionBits = WarpRowParams::kFractionBits;
  constexpr int kPhaseShift = kFractionBits - WarpFilter::kPhaseBits;
  constexpr std::uint32_t kPhaseMask = (1U << WarpFilter::kPhaseBits) - 1;
  const auto x = static_cast<std::uint32_t>(row.x + index * row.dx);
  const auto y = static_cast<std::uint32_t>(row.y + index * row.dy);
  return {row.tile +
              ((y >> kFractionBits) * static_cast<std::uint32_t>(row.tile_stride) + 4 * (x >> kFractionBits)),
          filter.phases[(y >> kPhaseShift) & kPhaseMask].vertical,
          filter.phases[(x >> kPhaseShift) & kPhaseMask].horizontal};
}

/// Output pixel `index` in the first lane, and `index` + 4 in the second.
template <class V, int RowPairCount>
SNELLEN_INLINE auto warp_pixel(const WarpRowParams& row, const WarpFilter& filter, int index) {
  using P = PixelOps<V>;
  using S16 = typename P::S16;
  constexpr int kShift = 2 * WarpFilter::kWeightBits;
  const WarpSample a = locate_warp_sample(row, filter, index);
  const WarpSample b = locate_warp_sample(row, filter, index + P::kBytes / 4 - 4);
  VectorPair<S16> columns{};
  SNELLEN_UNROLL
  for (int pair = 0; pair < RowPairCount; ++pair) {
    const std::ptrdiff_t upper = 2 * pair * row.tile_stride;
    const std::ptrdiff_t lower = upper + row.tile_stride;
    const auto term = P::weigh_bytes(
        P::load_lanes(a.first_tap + upper, b.first_tap + upper),
        P::load_lanes(a.first_tap + lower, b.first_tap + lower),
        reinterpret_cast<S16>(P::broadcast_lanes(a.vertical_weights + pair, b.vertical_weights + pair)));
    columns = {columns.first + term.first, columns.second + term.second};
  }
  const auto sum =
      P::weigh_four_pixels(columns, P::broadcast_lanes(a.horizontal_weights, b.horizontal_weights),
                           P::broadcast_lanes(a.horizontal_weights + 1, b.horizontal_weights + 1));
  return (sum + (1 << (kShift - 1))) >> kShift;
}

/// Warps into a local RGBX buffer, so that the loop body is instantiated once, not again for the row's tail.
template <class V, int RowPairCount>
void warp_pixels(WarpRowParams row, const WarpFilter& filter, int count, std::uint8_t* rgbx) {
  using P = PixelOps<V>;
  for (int x = 0; x < count; x += P::kBytes / 4) {
    const auto first = P::narrow(warp_pixel<V, RowPairCount>(row, filter, x),
                                 warp_pixel<V, RowPairCount>(row, filter, x + 1));
    const auto second = P::narrow(warp_pixel<V, RowPairCount>(row, filter, x + 2),
                                  warp_pixel<V, RowPairCount>(row, filter, x + 3));
    store_vector(rgbx + 4 * x, P::narrow(first, second));
  }
}

template <class V>
void warp_row(const WarpRowParams& row, const WarpFilter& filter, const OutputRow& output) {
  std::uint8_t rgbx[4 * WarpRowParams::kMaxWidth];
  const auto warp = filter.has_four_rows ? warp_pixels<V, 2> : warp_pixels<V, 1>;
  warp(row, filter, static_cast<int>(output.width), rgbx);
  write_output_row<V>(
      output, [&](std::ptrdiff_t x) { return load_unaligned<typename PixelOps<V>::U8>(rgbx + 4 * x); });
}

}  // namespace snellen::detail

namespace snellen::detail {

/// Without `HasWarp`, the warp's kernels are null.
template <class V, bool HasWarp = true>
inline constexpr ImageKernelTable kImageKernelTable{V::kIsa,
                                                    convert_yuv<V>,
                                                    expand_grey<V>,
                                                    gather_bytes<V>,
                                                    transpose_columns<V>,
                                                    reverse_row<V>,
                                                    pack_row<V>,
                                                    sum_rows<V>,
                                                    filter_summed_row<V>,
                                                    filter_source_row<V>,
                                                    round_row<V>,
                                                    blend_rows<V>,
                                                    HasWarp ? expand_rgb<V> : nullptr,
                                                    HasWarp ? accumulate_row<V> : nullptr,
                                                    HasWarp ? accumulate_boxes<V> : nullptr,
                                                    HasWarp ? average_boxes<V> : nullptr,
                                                    HasWarp ? warp_row<V> : nullptr};

}  // namespace snellen::detail

// The best instruction set that the compiler's flags allow.

// The single header holds each file where it is first included, so what branches share comes before them.
// The base of every instruction-set tag.
//
// A tag names an xsimd architecture and adds what xsimd lacks, or spells differently between versions:
//
//   kIsa, kFp32Tile, fma, round_to_int, reduce_sum, reduce_max, add_to_exponent, load_u8, store_u8
//   Accumulator   int32 lanes in a type of their own: with __m256i, GCC keeps two copies of each
//   kInt16Tile, dot_int16, store_s16_block, widen_u8_block   optional: int16 products, where they beat fp32
//   kInt8Tile, kInt8Dot, dot_int8                            optional: int8 products
//
// A tile with a `k_unroll` above 1 needs other loads and products: see kernels/gemm_traits.hpp and
// simd/neon.hpp.

#include <cstdint>
#include <cstring>

// xsimd, from version 8.1 on.

#if !defined(__SSE2__) && !defined(__ARM_NEON)
#error "snellen needs SSE2 or NEON. For a 32-bit CPU, compile with -msse2 or -mfpu=neon"
#endif

// GCC 12's AVX-512 intrinsics warn about the operands that they leave undefined on purpose.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <xsimd/xsimd.hpp>
#pragma GCC diagnostic pop

namespace snellen::detail::simd {

/// The register tile of a GEMM micro-kernel.
struct GemmTile {
  int mr = 0;         ///< Pixels. 0 if the instruction set has no micro-kernel for this number type.
  int nr_blocks = 1;  ///< Blocks of 16 output channels.
  int k_unroll = 1;   ///< k-groups in one load of the input. 1 is a broadcast; more are multiplied by lane.
};

enum class Int8Dot {
  saturating,  ///< Each pair of products is first summed in a saturating int16, as by vpmaddubsw.
  exact,
  widening,  ///< Four products are first summed in an int16, by smull and smlal.
  matrix,    ///< Exact, for two pixels and two outputs at a time, by usmmla.
};

template <class Arch, class Arch128>
struct Vectors {
  using FloatVector = xsimd::batch<float, Arch>;
  using IntVector = xsimd::batch<std::int32_t, Arch>;
  using ByteVector = xsimd::batch<std::uint8_t, Arch128>;  ///< One u8 channel block.

  static constexpr int kLanes = static_cast<int>(FloatVector::size);
  static constexpr GemmTile kInt16Tile{};
  static constexpr GemmTile kInt8Tile{};
  static constexpr Int8Dot kInt8Dot = Int8Dot::exact;
  static constexpr bool kSignedInt8Input = false;  ///< Whether dot_int8 takes activations as s8, not u8.
  static constexpr bool kHasScalef = false;        ///< Whether it has get_fraction and scale_by_power.
  static constexpr bool kConvertsWholeBlocks =
      false;  ///< Whether it has load_u8_block, and the steps of store_u8_blocks.

  /// Loads `k_unroll` k-groups of one pixel.
  SNELLEN_INLINE static FloatVector load_float_groups(const std::uint8_t* source) {
    return FloatVector(load_unaligned<float>(source));
  }
  SNELLEN_INLINE static IntVector broadcast_group(const std::uint8_t* source) {
    return IntVector(load_unaligned<std::int32_t>(source));
  }

  SNELLEN_INLINE static FloatVector divide_approximately(FloatVector a, FloatVector b) { return a / b; }
};

}  // namespace snellen::detail::simd

#ifdef __SSE2__
// The primitives of SSE2, which every x86-64 CPU has.

namespace snellen::detail::simd {

struct Sse2 : Vectors<xsimd::sse2, xsimd::sse2> {
  using Accumulator = std::int32_t __attribute__((vector_size(16)));

  static constexpr Isa kIsa = Isa::sse2;
  static constexpr GemmTile kFp32Tile{3};
  static constexpr GemmTile kInt16Tile{3};

  SNELLEN_INLINE static FloatVector fma(FloatVector a, FloatVector b, FloatVector c) { return a * b + c; }
  SNELLEN_INLINE static IntVector round_to_int(FloatVector a) { return _mm_cvtps_epi32(a); }

  SNELLEN_INLINE static float reduce_sum(FloatVector a) {
    const __m128 pairs = _mm_add_ps(a, _mm_movehl_ps(a, a));
    return _mm_cvtss_f32(_mm_add_ss(pairs, _mm_shuffle_ps(pairs, pairs, 1)));
  }

  SNELLEN_INLINE static float reduce_max(FloatVector a) {
    const __m128 pairs = _mm_max_ps(a, _mm_movehl_ps(a, a));
    return _mm_cvtss_f32(_mm_max_ss(pairs, _mm_shuffle_ps(pairs, pairs, 1)));
  }

  SNELLEN_INLINE static FloatVector add_to_exponent(FloatVector a, IntVector increment) {
    return _mm_castsi128_ps(_mm_add_epi32(_mm_castps_si128(a), _mm_slli_epi32(increment, 23)));
  }

  SNELLEN_INLINE static IntVector load_u8(const std::uint8_t* source) {
    const __m128i zero = _mm_setzero_si128();
    return _mm_unpacklo_epi16(_mm_unpacklo_epi8(_mm_cvtsi32_si128(load_unaligned<int>(source)), zero), zero);
  }

  SNELLEN_INLINE static void store_u8(std::uint8_t* destination, IntVector a) {
    const __m128i shorts = _mm_packs_epi32(a, a);
    const int bytes = _mm_cvtsi128_si32(_mm_packus_epi16(shorts, shorts));
    std::memcpy(destination, &bytes, sizeof bytes);
  }

  SNELLEN_INLINE static void store_s16_block(std::uint8_t* destination, const IntVector (&a)[4]) {
    auto* const output = reinterpret_cast<__m128i*>(destination);
    _mm_storeu_si128(output, _mm_packs_epi32(a[0], a[1]));
    _mm_storeu_si128(output + 1, _mm_packs_epi32(a[2], a[3]));
  }

  SNELLEN_INLINE static void widen_u8_block(const std::uint8_t* source, const std::uint8_t* zero_point,
                                            std::uint8_t* destination) {
    const __m128i zero = _mm_setzero_si128();
    const __m128i a = _mm_loadu_si128(reinterpret_cast<const __m128i*>(source));
    const __m128i b = _mm_loadu_si128(reinterpret_cast<const __m128i*>(zero_point));
    auto* const output = reinterpret_cast<__m128i*>(destination);
    _mm_storeu_si128(output, _mm_sub_epi16(_mm_unpacklo_epi8(a, zero), _mm_unpacklo_epi8(b, zero)));
    _mm_storeu_si128(output + 1, _mm_sub_epi16(_mm_unpackhi_epi8(a, zero), _mm_unpackhi_epi8(b, zero)));
  }

  SNELLEN_INLINE static Accumulator dot_int16(Accumulator accumulator, IntVector input, IntVector weights) {
    return accumulator + reinterpret_cast<Accumulator>(_mm_madd_epi16(input, weights));
  }
};

}  // namespace snellen::detail::simd

#endif
#ifdef __AVX2__
// The primitive that AVX2 and AVX-512 share, since a block of int16 is 256 bits on both.

namespace snellen::detail::simd {

/// `Tag` only keeps the symbols of two instruction sets apart.
template <class Tag>
struct Avx2ByteWidening {
  SNELLEN_INLINE static void widen_u8_block(const std::uint8_t* source, const std::uint8_t* zero_point,
                                            std::uint8_t* destination) {
    const __m256i a = _mm256_cvtepu8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(source)));
    const __m256i b = _mm256_cvtepu8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(zero_point)));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(destination), _mm256_sub_epi16(a, b));
  }

 private:
  friend Tag;
  Avx2ByteWidening() = default;
};

}  // namespace snellen::detail::simd

#endif

#if defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512CD__)
// The primitives of AVX-512 (F, CD, DQ and BW), without and with VNNI.

namespace snellen::detail::simd {

struct Avx512 : Vectors<xsimd::avx512bw, xsimd::sse2>, Avx2ByteWidening<Avx512> {
  using Accumulator = std::int32_t __attribute__((vector_size(64)));

  static constexpr Isa kIsa = Isa::avx512;
  static constexpr GemmTile kFp32Tile{12, 2};
  static constexpr GemmTile kInt16Tile{12, 2};
  static constexpr GemmTile kInt8Tile{12, 2};
  static constexpr Int8Dot kInt8Dot = Int8Dot::saturating;
  static constexpr bool kHasScalef = true;

  // Before version 11, xsimd's fma is a multiply and an add here.
  SNELLEN_INLINE static FloatVector fma(FloatVector a, FloatVector b, FloatVector c) {
    return _mm512_fmadd_ps(a, b, c);
  }
  SNELLEN_INLINE static float reduce_sum(FloatVector a) { return _mm512_reduce_add_ps(a); }
  SNELLEN_INLINE static float reduce_max(FloatVector a) { return _mm512_reduce_max_ps(a); }
  SNELLEN_INLINE static IntVector round_to_int(FloatVector a) { return _mm512_cvtps_epi32(a); }
  SNELLEN_INLINE static FloatVector divide_approximately(FloatVector a, FloatVector b) {
    return a * FloatVector(_mm512_rcp14_ps(b));
  }

  /// t - floor(t)
  SNELLEN_INLINE static FloatVector get_fraction(FloatVector t) {
    return _mm512_reduce_ps(t, _MM_FROUND_TO_NEG_INF);
  }
  /// a * 2^floor(t)
  SNELLEN_INLINE static FloatVector scale_by_power(FloatVector a, FloatVector t) {
    return _mm512_scalef_ps(a, t);
  }

  SNELLEN_INLINE static IntVector load_u8(const std::uint8_t* source) {
    return _mm512_cvtepu8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(source)));
  }

  SNELLEN_INLINE static void store_u8(std::uint8_t* destination, IntVector a) {
    const __m128i bytes = _mm512_cvtusepi32_epi8(_mm512_max_epi32(a, _mm512_setzero_si512()));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(destination), bytes);
  }

  SNELLEN_INLINE static void store_s16_block(std::uint8_t* destination, const IntVector (&a)[1]) {
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(destination), _mm512_cvtepi32_epi16(a[0]));
  }

  SNELLEN_INLINE static Accumulator dot_int16(Accumulator accumulator, IntVector input, IntVector weights) {
    return accumulator + reinterpret_cast<Accumulator>(_mm512_madd_epi16(input, weights));
  }

  SNELLEN_INLINE static Accumulator dot_int8(Accumulator accumulator, IntVector input, IntVector weights) {
    return dot_int16(accumulator, _mm512_maddubs_epi16(input, weights), _mm512_set1_epi16(1));
  }
};

#ifdef __AVX512VNNI__
struct Avx512Vnni : Avx512 {
  static constexpr Isa kIsa = Isa::avx512vnni;
  static constexpr Int8Dot kInt8Dot = Int8Dot::exact;

  SNELLEN_INLINE static Accumulator dot_int16(Accumulator accumulator, IntVector input, IntVector weights) {
    return reinterpret_cast<Accumulator>(
        _mm512_dpwssd_epi32(reinterpret_cast<__m512i>(accumulator), input, weights));
  }

  SNELLEN_INLINE static Accumulator dot_int8(Accumulator accumulator, IntVector input, IntVector weights) {
    return reinterpret_cast<Accumulator>(
        _mm512_dpbusd_epi32(reinterpret_cast<__m512i>(accumulator), input, weights));
  }
};
#endif

}  // namespace snellen::detail::simd

#ifdef __AVX512VNNI__
#define SNELLEN_NATIVE Avx512Vnni
#else
#define SNELLEN_NATIVE Avx512
#endif
#elif defined(__AVX2__) && defined(__FMA__)
// The primitives of AVX2 with FMA, without and with AVX-VNNI.

namespace snellen::detail::simd {

struct Avx2 : Vectors<xsimd::avx2, xsimd::sse2>, Avx2ByteWidening<Avx2> {
  using Accumulator = std::int32_t __attribute__((vector_size(32)));

  static constexpr Isa kIsa = Isa::avx2;
  static constexpr GemmTile kFp32Tile{6};
  static constexpr GemmTile kInt16Tile{6};
  static constexpr GemmTile kInt8Tile{5};  // dot_int8 needs a register of ones.
  static constexpr Int8Dot kInt8Dot = Int8Dot::saturating;

  SNELLEN_INLINE static FloatVector fma(FloatVector a, FloatVector b, FloatVector c) {
    return _mm256_fmadd_ps(a, b, c);
  }
  SNELLEN_INLINE static IntVector round_to_int(FloatVector a) { return _mm256_cvtps_epi32(a); }

  SNELLEN_INLINE static float reduce_sum(FloatVector a) {
    return Sse2::reduce_sum(_mm_add_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1)));
  }

  SNELLEN_INLINE static float reduce_max(FloatVector a) {
    return Sse2::reduce_max(_mm_max_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1)));
  }

  SNELLEN_INLINE static FloatVector add_to_exponent(FloatVector a, IntVector increment) {
    return _mm256_castsi256_ps(_mm256_add_epi32(_mm256_castps_si256(a), _mm256_slli_epi32(increment, 23)));
  }

  SNELLEN_INLINE static IntVector load_u8(const std::uint8_t* source) {
    return _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(source)));
  }

  SNELLEN_INLINE static void store_u8(std::uint8_t* destination, IntVector a) {
    const __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128(a), _mm256_extracti128_si256(a, 1));
    _mm_storel_epi64(reinterpret_cast<__m128i*>(destination), _mm_packus_epi16(shorts, shorts));
  }

  SNELLEN_INLINE static void store_s16_block(std::uint8_t* destination, const IntVector (&a)[2]) {
    // The pack works within 128-bit lanes, so its middle quarters are swapped back.
    const __m256i shorts = _mm256_permute4x64_epi64(_mm256_packs_epi32(a[0], a[1]), 0xD8);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(destination), shorts);
  }

  SNELLEN_INLINE static Accumulator dot_int16(Accumulator accumulator, IntVector input, IntVector weights) {
    return accumulator + reinterpret_cast<Accumulator>(_mm256_madd_epi16(input, weights));
  }

  SNELLEN_INLINE static Accumulator dot_int8(Accumulator accumulator, IntVector input, IntVector weights) {
    return dot_int16(accumulator, _mm256_maddubs_epi16(input, weights), _mm256_set1_epi16(1));
  }
};

#ifdef __AVXVNNI__
struct AvxVnni : Avx2 {
  static constexpr Isa kIsa = Isa::avxvnni;
  static constexpr GemmTile kInt8Tile{6};
  static constexpr Int8Dot kInt8Dot = Int8Dot::exact;

  SNELLEN_INLINE static Accumulator dot_int16(Accumulator accumulator, IntVector input, IntVector weights) {
    return reinterpret_cast<Accumulator>(
        _mm256_dpwssd_avx_epi32(reinterpret_cast<__m256i>(accumulator), input, weights));
  }

  SNELLEN_INLINE static Accumulator dot_int8(Accumulator accumulator, IntVector input, IntVector weights) {
    return reinterpret_cast<Accumulator>(
        _mm256_dpbusd_avx_epi32(reinterpret_cast<__m256i>(accumulator), input, weights));
  }
};
#endif

}  // namespace snellen::detail::simd

#ifdef __AVXVNNI__
#define SNELLEN_NATIVE AvxVnni
#else
#define SNELLEN_NATIVE Avx2
#endif
#elif defined(__SSE2__)
#define SNELLEN_NATIVE Sse2
#else
// The primitives of NEON: on ARMv7, on 64-bit ARM, with the dot product, and with the int8 matrix product.

// With intrinsics, GCC and Clang hoist so many loads that the accumulators spill; volatile assembly keeps the
// order. `lane` and `part` are constants once the caller is unrolled.
#define SNELLEN_AT_LANE(index, instruction, constraint) \
  if (lane == (index))                                  \
  asm volatile(instruction "[" #index "]" : "+w"(accumulator) : "w"(weights), constraint(input))
#define SNELLEN_BY_LANE(instruction)    \
  SNELLEN_AT_LANE(0, instruction, "w"); \
  SNELLEN_AT_LANE(1, instruction, "w"); \
  SNELLEN_AT_LANE(2, instruction, "w"); \
  SNELLEN_AT_LANE(3, instruction, "w")

// The two assembly syntaxes of one instruction.
#ifdef __aarch64__
#define SNELLEN_SYNTAX(arm64, arm32) arm64
#else
#define SNELLEN_SYNTAX(arm64, arm32) arm32
#endif

namespace snellen::detail::simd {

template <class Arch>
struct Neon : Vectors<Arch, Arch> {
  using FloatVector = typename Vectors<Arch, Arch>::FloatVector;
  using IntVector = typename Vectors<Arch, Arch>::IntVector;
  using Accumulator = int32x4_t;

  static constexpr Isa kIsa = Isa::neon;
  static constexpr Int8Dot kInt8Dot = Int8Dot::widening;
  static constexpr bool kSignedInt8Input = true;  // Unsigned by signed needs i8mm.
  static constexpr bool kConvertsWholeBlocks = true;
  /// Whether the GEMM loads each next input between two multiplies, rather than all of them together.
  static constexpr bool kInterleavesLoads = false;

  SNELLEN_INLINE static FloatVector add_to_exponent(FloatVector a, IntVector increment) {
    return vreinterpretq_f32_s32(vaddq_s32(vreinterpretq_s32_f32(a), vshlq_n_s32(increment, 23)));
  }

  /// An estimate and one Newton step, for 16 bits. A division is not pipelined.
  SNELLEN_INLINE static FloatVector divide_approximately(FloatVector a, FloatVector b) {
    const float32x4_t estimate = vrecpeq_f32(b);
    return vmulq_f32(vmulq_f32(a, estimate), vrecpsq_f32(b, estimate));
  }

  SNELLEN_INLINE static IntVector load_u8(const std::uint8_t* source) {
    const uint16x8_t shorts = vmovl_u8(vcreate_u8(load_unaligned<std::uint32_t>(source)));
    return vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(shorts)));
  }

  /// values = source - zero_point. A byte under the exponent of 2^23 is the float 2^23 + byte, so this needs
  /// no conversion instruction, which is slow on the large cores.
  SNELLEN_INLINE static void load_u8_block(const std::uint8_t* source, const FloatVector (&zero_point)[4],
                                           FloatVector* values) {
    const uint8x16x2_t shorts = vzipq_u8(vld1q_u8(source), vdupq_n_u8(0));
    SNELLEN_UNROLL
    for (int v = 0; v < 4; ++v) {
      const uint16x8x2_t words = vzipq_u16(vreinterpretq_u16_u8(shorts.val[v / 2]), vdupq_n_u16(0x4B00));
      values[v] =
          vsubq_f32(vreinterpretq_f32_u16(words.val[v % 2]), vaddq_f32(zero_point[v], vdupq_n_f32(0x1p23F)));
    }
  }

  SNELLEN_INLINE static void store_u8(std::uint8_t* destination, IntVector a) {
    const uint16x4_t shorts = vqmovun_s32(a);
    const std::uint32_t bytes =
        vget_lane_u32(vreinterpret_u32_u8(vqmovn_u16(vcombine_u16(shorts, shorts))), 0);
    std::memcpy(destination, &bytes, sizeof bytes);
  }

  // On plain registers. For ARMv7, GCC would compute the operators lane by lane.
  SNELLEN_INLINE static float32x4_t multiply(float32x4_t a, float32x4_t b) { return vmulq_f32(a, b); }
  SNELLEN_INLINE static float32x4_t add(float32x4_t a, float32x4_t b) { return vaddq_f32(a, b); }
  SNELLEN_INLINE static float32x4_t convert_to_float(int32x4_t a) { return vcvtq_f32_s32(a); }
  SNELLEN_INLINE static float32x4_t clamp_to_positive(float32x4_t a) { return vmaxq_f32(a, vdupq_n_f32(0)); }

  /// The compiler can neither move this load nor merge it with the next into an ldp, which is slower than two
  /// loads on a Cortex-A55.
  template <class Register>
  SNELLEN_INLINE static Register load_in_order(const void* source) {
#ifdef __aarch64__
    using UnalignedBytes [[gnu::may_alias, gnu::aligned(1)]] = uint8x16_t;
    const uint8x16_t result = *static_cast<const volatile UnalignedBytes*>(source);
#else
    uint8x16_t result;
    asm volatile("vld1.8 {%e0, %f0}, %1"
                 : "=w"(result)
                 : "Q"(*static_cast<const std::uint8_t (*)[16]>(source)));
#endif
    return reinterpret_cast<Register>(result);
  }

  /// value += increment, where the caller puts it: an in-order core issues it together with an adjacent load.
  template <class Scalar>
  SNELLEN_INLINE static void add_in_order(Scalar& value, std::ptrdiff_t increment) {
    asm volatile("add %0, %0, %1" : "+r"(value) : "Ir"(increment));
  }

  /// Unsigned fixed point with 24 fractional bits, so the top byte is floor(a), saturated to u8.
  SNELLEN_INLINE static int32x4_t convert_to_top_byte(float32x4_t a) {
    return vreinterpretq_s32_u32(vcvtq_n_u32_f32(a, 24));
  }

  /// The odd bytes of `a`, then those of `b`. Two levels of this gather the top bytes of four vectors.
  SNELLEN_INLINE static int32x4_t gather_odd_bytes(int32x4_t a, int32x4_t b) {
    return vreinterpretq_s32_u8(vuzpq_u8(vreinterpretq_u8_s32(a), vreinterpretq_u8_s32(b)).val[1]);
  }

  SNELLEN_INLINE static void store_s16_block(std::uint8_t* destination, const IntVector (&a)[4]) {
    // The values fit in int16, so the narrowing need not saturate.
    for (std::ptrdiff_t half = 0; half < 2; ++half) {
      const int16x8x2_t shorts =
          vuzpq_s16(vreinterpretq_s16_s32(a[2 * half]), vreinterpretq_s16_s32(a[2 * half + 1]));
      vst1q_u8(destination + 16 * half, vreinterpretq_u8_s16(shorts.val[0]));
    }
  }

  SNELLEN_INLINE static void widen_u8_block(const std::uint8_t* source, const std::uint8_t* zero_point,
                                            std::uint8_t* destination) {
    const uint8x16_t a = vld1q_u8(source);
    const uint8x16_t b = vld1q_u8(zero_point);
    vst1q_u8(destination, vreinterpretq_u8_u16(vsubl_u8(vget_low_u8(a), vget_low_u8(b))));
    vst1q_u8(destination + 16, vreinterpretq_u8_u16(vsubl_u8(vget_high_u8(a), vget_high_u8(b))));
  }

  /// Loads four int16. On 64-bit ARM, Clang's "x" constraint accepts only a 128-bit type.
  SNELLEN_INLINE static auto load_int16_groups(const std::uint8_t* source) {
#ifdef __aarch64__
    int16x8_t result;
    asm volatile("ldr %d0, %1" : "=x"(result) : "m"(*reinterpret_cast<const std::uint8_t (*)[8]>(source)));
    return result;
#else
    return vreinterpret_s16_u8(vld1_u8(source));
#endif
  }

  /// Keeps the accumulators out of the first registers, which a lane operand may need.
  SNELLEN_INLINE static void reserve_operand_registers() {
#ifdef __aarch64__
    asm volatile("" : : : "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7");
#else
    asm volatile("" : : : "q0", "q1", "q2", "q3");
#endif
  }

  /// Multiplies one lane of `input` by the low half of `weights` if `lane` is even, or else by the high half.
  /// A 16-bit lane operand must be in the first registers, which the "x" constraint requests.
  template <class InputVector>
  SNELLEN_INLINE static Accumulator multiply_int16_by_lane(Accumulator accumulator, InputVector input,
                                                           int lane, int32x4_t weights) {
#define SNELLEN_LOW SNELLEN_SYNTAX("smlal %0.4s, %1.4h, %2.h", "vmlal.s16 %q0, %e1, %P2")
#define SNELLEN_HIGH SNELLEN_SYNTAX("smlal2 %0.4s, %1.8h, %2.h", "vmlal.s16 %q0, %f1, %P2")
    SNELLEN_AT_LANE(0, SNELLEN_LOW, "x");
    SNELLEN_AT_LANE(1, SNELLEN_HIGH, "x");
    SNELLEN_AT_LANE(2, SNELLEN_LOW, "x");
    SNELLEN_AT_LANE(3, SNELLEN_HIGH, "x");
#undef SNELLEN_LOW
#undef SNELLEN_HIGH
    return accumulator;
  }

  // The operations of Int8Dot::widening. `sums` holds eight int16.

  /// The products of the low eight bytes.
  SNELLEN_INLINE static Accumulator multiply_low_bytes(int32x4_t input, int32x4_t weights) {
    Accumulator sums;
    asm volatile(SNELLEN_SYNTAX("smull %0.8h, %1.8b, %2.8b", "vmull.s8 %q0, %e1, %e2")
                 : "=w"(sums)
                 : "w"(input), "w"(weights));
    return sums;
  }

  /// Adds the products of the low eight bytes if `half` is 0, or else of the high eight.
  SNELLEN_INLINE static Accumulator multiply_add_bytes(Accumulator sums, int32x4_t input, int32x4_t weights,
                                                       int half) {
    if (half == 0) {
      asm volatile(SNELLEN_SYNTAX("smlal %0.8h, %1.8b, %2.8b", "vmlal.s8 %q0, %e1, %e2")
                   : "+w"(sums)
                   : "w"(input), "w"(weights));
    } else {
      asm volatile(SNELLEN_SYNTAX("smlal2 %0.8h, %1.16b, %2.16b", "vmlal.s8 %q0, %f1, %f2")
                   : "+w"(sums)
                   : "w"(input), "w"(weights));
    }
    return sums;
  }

  SNELLEN_INLINE static Accumulator accumulate_pairs(Accumulator accumulator, Accumulator sums) {
    asm volatile(SNELLEN_SYNTAX("sadalp %0.4s, %1.8h", "vpadal.s16 %q0, %q1")
                 : "+w"(accumulator)
                 : "w"(sums));
    return accumulator;
  }

  /// Moves each 16-bit lane i to i ^ `mask`, which is 1 or 3.
  SNELLEN_INLINE static int32x4_t permute_pairs(int32x4_t input, int mask) {
    int32x4_t result;
    if (mask == 1) {
      asm volatile(SNELLEN_SYNTAX("rev32 %0.8h, %1.8h", "vrev32.16 %q0, %q1") : "=w"(result) : "w"(input));
    } else {
      asm volatile(SNELLEN_SYNTAX("rev64 %0.8h, %1.8h", "vrev64.16 %q0, %q1") : "=w"(result) : "w"(input));
    }
    return result;
  }
};

#ifndef __aarch64__
/// Of its 16 registers, 12 hold accumulators and two the weights, which leaves half a register for each row's
/// input.
struct Neon32 : Neon<xsimd::neon> {
  static constexpr GemmTile kFp32Tile{3, 1, 2};
  static constexpr GemmTile kInt16Tile{3, 1, 2};
  static constexpr GemmTile kInt8Tile{2, 1, 4};
  static constexpr int kRegisterCount = 16;

  SNELLEN_INLINE static float32x2_t load_float_groups(const std::uint8_t* source) {
    return vld1_f32(reinterpret_cast<const float*>(source));
  }

  /// A lane operand must be in the lower half of the register file, which the "t" constraint requests.
  SNELLEN_INLINE static FloatVector fma_by_lane(float32x4_t accumulator, float32x2_t input, int lane,
                                                float32x4_t weights) {
    SNELLEN_AT_LANE(0, "vmla.f32 %q0, %q1, %P2", "t");
    SNELLEN_AT_LANE(1, "vmla.f32 %q0, %q1, %P2", "t");
    return accumulator;
  }

  SNELLEN_INLINE static FloatVector fma(FloatVector a, FloatVector b, FloatVector c) {
    return vmlaq_f32(c, a, b);
  }

  SNELLEN_INLINE static float reduce_sum(FloatVector a) {
    const float32x2_t pairs = vadd_f32(vget_low_f32(a), vget_high_f32(a));
    return vget_lane_f32(vpadd_f32(pairs, pairs), 0);
  }

  SNELLEN_INLINE static float reduce_max(FloatVector a) {
    const float32x2_t pairs = vmax_f32(vget_low_f32(a), vget_high_f32(a));
    return vget_lane_f32(vpmax_f32(pairs, pairs), 0);
  }

  /// Its conversion truncates, so 0.5 with the value's sign is added first.
  SNELLEN_INLINE static IntVector round_to_int(FloatVector a) {
    return vcvtq_s32_f32(vaddq_f32(a, vbslq_f32(vdupq_n_u32(1U << 31U), a, vdupq_n_f32(0.5F))));
  }
};
#else
struct Neon64 : Neon<xsimd::neon64> {
  static constexpr GemmTile kFp32Tile{6, 1, 4};  // Multiplies are by lane, so one load serves four k-groups.
  static constexpr GemmTile kInt16Tile{6, 1, 2};
  static constexpr GemmTile kInt8Tile{3, 1, 4};  // Each accumulator has a register of int16 sums beside it.
  static constexpr int kRegisterCount = 32;

  SNELLEN_INLINE static float32x4_t load_float_groups(const std::uint8_t* source) {
    return load_in_order<float32x4_t>(source);
  }

  SNELLEN_INLINE static FloatVector fma_by_lane(float32x4_t accumulator, float32x4_t input, int lane,
                                                float32x4_t weights) {
    SNELLEN_BY_LANE("fmla %0.4s, %1.4s, %2.s");
    return accumulator;
  }

  SNELLEN_INLINE static FloatVector fma(FloatVector a, FloatVector b, FloatVector c) {
    return vfmaq_f32(c, a, b);
  }
  SNELLEN_INLINE static float reduce_sum(FloatVector a) { return vaddvq_f32(a); }
  SNELLEN_INLINE static float reduce_max(FloatVector a) { return vmaxvq_f32(a); }
  SNELLEN_INLINE static IntVector round_to_int(FloatVector a) { return vcvtnq_s32_f32(a); }
};

#ifdef __ARM_FEATURE_DOTPROD
struct NeonDot : Neon64 {
  static constexpr Isa kIsa = Isa::neondot;
  static constexpr GemmTile kInt16Tile{};  // From the Cortex-A76 on, smlal has half the throughput of fmla.
  static constexpr GemmTile kInt8Tile{6, 1, 4};
  static constexpr Int8Dot kInt8Dot = Int8Dot::exact;
  static constexpr bool kInterleavesLoads = true;

  SNELLEN_INLINE static Accumulator dot_int8_by_lane(Accumulator accumulator, int32x4_t input, int lane,
                                                     int32x4_t weights) {
    SNELLEN_BY_LANE("sdot %0.4s, %1.16b, %2.4b");
    return accumulator;
  }
};

#ifdef __ARM_FEATURE_MATMUL_INT8
struct NeonI8mm : NeonDot {
  static constexpr Isa kIsa = Isa::neoni8mm;
  static constexpr Int8Dot kInt8Dot = Int8Dot::matrix;
  static constexpr bool kSignedInt8Input = false;

  /// Adds the 2x2 products of two pixels and two outputs, each of eight channels.
  SNELLEN_INLINE static Accumulator multiply_int8_matrices(Accumulator accumulator, int32x4_t input,
                                                           int32x4_t weights) {
    asm volatile("usmmla %0.4s, %1.16b, %2.16b" : "+w"(accumulator) : "w"(input), "w"(weights));
    return accumulator;
  }

  /// Swaps the high half of `a` with the low half of `b`.
  SNELLEN_INLINE static void transpose_halves(int32x4_t& a, int32x4_t& b) {
    const int64x2_t first = vreinterpretq_s64_s32(a);
    const int64x2_t second = vreinterpretq_s64_s32(b);
    a = vreinterpretq_s32_s64(vzip1q_s64(first, second));
    b = vreinterpretq_s32_s64(vzip2q_s64(first, second));
  }
};
#endif
#endif
#endif

}  // namespace snellen::detail::simd

#undef SNELLEN_SYNTAX
#undef SNELLEN_BY_LANE
#undef SNELLEN_AT_LANE

#if !defined(__aarch64__)
#define SNELLEN_NATIVE Neon32
#elif defined(__ARM_FEATURE_DOTPROD) && defined(__ARM_FEATURE_MATMUL_INT8)
#define SNELLEN_NATIVE NeonI8mm
#elif defined(__ARM_FEATURE_DOTPROD)
#define SNELLEN_NATIVE NeonDot
#else
#define SNELLEN_NATIVE Neon64
#endif
#endif

namespace snellen::detail::simd {
using Native = SNELLEN_NATIVE;
}  // namespace snellen::detail::simd

#undef SNELLEN_NATIVE

namespace snellen::detail {

#ifdef SNELLEN_DISPATCH
// The CMake target compiles src/kernels.cpp once for each of these.
#define SNELLEN_ROW(name, ...) extern const ImageKernelTable image_kernel_table_##name;
SNELLEN_TARGET_ISAS(SNELLEN_ROW)
#undef SNELLEN_ROW
#define SNELLEN_ROW(name, ...) &image_kernel_table_##name,
inline constexpr std::array kBuiltImageKernelTables{SNELLEN_TARGET_ISAS(SNELLEN_ROW)};
#undef SNELLEN_ROW
#else
inline constexpr std::array kBuiltImageKernelTables{&kImageKernelTable<simd::Native>};
#endif

/// The table that SNELLEN_ISA names at the first call, or else the fastest. All give the same pixels, so the
/// choice need not follow a model's instruction set.
inline const ImageKernelTable& get_image_kernels() {
  static const ImageKernelTable* const selected = [] {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the library never sets the environment.
    const char* const isa_name = std::getenv("SNELLEN_ISA");
    const ImageKernelTable* fastest = kBuiltImageKernelTables.front();
    for (const ImageKernelTable* table : kBuiltImageKernelTables) {
      if (!cpu_supports(table->isa)) continue;
      if (isa_name != nullptr && std::strcmp(isa_name, to_string(table->isa)) == 0) return table;
      fastest = table;
    }
    return fastest;
  }();
  return *selected;
}

/// As get_image_kernels(), but perhaps without the warp's kernels, so that a header-only program that aligns
/// no face does not contain them.
inline const ImageKernelTable& get_resize_kernels() {
#ifdef SNELLEN_DISPATCH
  return get_image_kernels();
#else
  return kImageKernelTable<simd::Native, false>;
#endif
}

}  // namespace snellen::detail

// Antialiased reduction. The vertical pass comes first, so the costlier horizontal pass runs once per output
// row.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

// Allocates and fills the tables of a HorizontalFilter.

#include <cstddef>
#include <cstdint>

namespace snellen::detail {

inline int get_padded_width(const HorizontalFilter& filter) {
  return round_up(static_cast<int>(filter.width), HorizontalFilter::kBlockWidth);
}

inline HorizontalFilter allocate_horizontal_filter(int width, int pair_count, int pixel_stride,
                                                   BumpAllocator& allocator) {
  HorizontalFilter filter{nullptr, nullptr, pair_count, pixel_stride, width};
  filter.offsets = allocator.allocate<std::int32_t>(width);
  filter.weight_pairs =
      allocator.allocate<std::int32_t>(std::ptrdiff_t{get_padded_width(filter)} * pair_count);
  return filter;
}

/// Sets the taps of output pixel `x`: 2 * `filter.pair_count` `weights`, from source pixel `first_pixel`.
inline void set_taps(const HorizontalFilter& filter, int x, int first_pixel, const std::int16_t* weights) {
  constexpr int kBlockWidth = HorizontalFilter::kBlockWidth;
  filter.offsets[x] = first_pixel * filter.pixel_stride;
  std::int32_t* const pairs =
      filter.weight_pairs + std::ptrdiff_t{x & -kBlockWidth} * filter.pair_count + x % kBlockWidth;
  for (std::ptrdiff_t i = 0; i < filter.pair_count; ++i)
    pairs[i * kBlockWidth] = weights[2 * i] | weights[2 * i + 1] << 16;
}

}  // namespace snellen::detail

// Reads the rows of a view as packed pixels, whatever its format and rotation.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

// Reads columns of a plane as contiguous rows, for a view that is rotated by 90 or 270 degrees.

#include <algorithm>
#include <cstddef>
#include <cstdint>

// Addresses the samples of one row of a view, which after a rotation is a row or a column of its frame.

#include <array>
#include <cstddef>
#include <cstdint>

// A non-owning view of pixels in any format, with a stride, a region and a rotation.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>

// Pixel memory layouts and YUV colour spaces.

#include <array>
#include <cstddef>
#include <cstdint>

namespace snellen {

/// Eight bits per sample, named in memory order.
enum class PixelFormat {
  rgb,
  bgr,
  rgba,  ///< Alpha is ignored.
  bgra,  ///< Alpha is ignored.
  grey,
  nv12,  ///< A Y plane, then a plane of interleaved U and V at half the width and height.
  nv21,  ///< As nv12, with V first.
  i420,  ///< A Y plane, then U and V planes at half the width and height.
  yuyv,  ///< One plane: Y U Y V for each pair of pixels.
};

/// The enumerator's name, or "unknown".
inline const char* to_string(PixelFormat format) {
  constexpr std::array kNames{"rgb", "bgr", "rgba", "bgra", "grey", "nv12", "nv21", "i420", "yuyv"};
  const auto index = static_cast<std::size_t>(format);
  return index < kNames.size() ? kNames[index] : "unknown";
}

/// The ITU-R recommendation that defines the YUV to RGB matrix.
enum class ColourMatrix { bt601, bt709, bt2020 };

enum class ColourRange {
  limited,  ///< Y from 16 to 235, as in most video.
  full,     ///< Y from 0 to 255, as in JPEG.
};

struct Plane {
  const std::uint8_t* data = nullptr;  ///< The top row.
  std::ptrdiff_t stride = 0;           ///< Bytes between row starts. 0 means that rows have no padding.
};

namespace detail {

using Planes = std::array<Plane, 3>;

constexpr bool is_yuv(PixelFormat format) {
  return format >= PixelFormat::nv12;
}

constexpr bool is_blue_first(PixelFormat format) {
  return format == PixelFormat::bgr || format == PixelFormat::bgra;
}

constexpr std::size_t get_plane_count(PixelFormat format) {
  if (format == PixelFormat::i420) return 3;
  return format == PixelFormat::nv12 || format == PixelFormat::nv21 ? 2 : 1;
}

/// Bytes between adjacent pixels of plane 0.
constexpr std::ptrdiff_t get_pixel_stride(PixelFormat format) {
  if (format == PixelFormat::rgb || format == PixelFormat::bgr) return 3;
  if (format == PixelFormat::rgba || format == PixelFormat::bgra) return 4;
  return format == PixelFormat::yuyv ? 2 : 1;
}

/// The size of one row of `plane`, without padding. In a YUV row of odd width, the last pixel has a complete
/// chroma pair.
constexpr std::ptrdiff_t get_row_bytes(PixelFormat format, std::size_t plane, std::ptrdiff_t width) {
  const auto pair_count = ceil_div<std::ptrdiff_t>(width, 2);
  if (plane > 0) return format == PixelFormat::i420 ? pair_count : 2 * pair_count;
  return format == PixelFormat::yuyv ? 4 * pair_count : get_pixel_stride(format) * width;
}

}  // namespace detail
}  // namespace snellen

namespace snellen {

class Image;

/// The maximum width and height. Resampling stores a position with 40 fraction bits in 64 bits.
inline constexpr int kMaxImageSide = 1 << 20;

namespace detail {

constexpr bool is_valid(Size size) {
  return std::min(size.width, size.height) > 0 && std::max(size.width, size.height) <= kMaxImageSide;
}

/// "WIDTHxHEIGHT".
[[gnu::cold]] inline std::string describe(Size size) {
  return std::to_string(size.width) + "x" + std::to_string(size.height);
}

[[gnu::cold, gnu::noinline]] inline Error make_size_error(ErrorCode code, std::int64_t width,
                                                          std::int64_t height) {
  return make_error(
      code, {"image size is ", width, "x", height, "; expected 1 to ", kMaxImageSide, " pixels per side"});
}

[[gnu::noinline]] inline Status check_size(Size size) {
  if (is_valid(size)) return {};
  const bool is_empty = std::min(size.width, size.height) <= 0;
  return make_size_error(is_empty ? ErrorCode::invalid_argument : ErrorCode::too_large, size.width,
                         size.height);
}

}  // namespace detail

/// The bytes between adjacent samples of an array, along each axis. Each may be negative or 0.
struct Strides {
  std::ptrdiff_t row = 0;
  std::ptrdiff_t pixel = 0;
  std::ptrdiff_t channel = 0;  ///< From red to green and from green to blue: 0 for grey.
};

/// Constructing a view never fails: check(), and every call that takes the view, reports an invalid argument.
class ImageView {
 public:
  ImageView() = default;

  /// The view would outlive the temporary's pixels. Store the Image in a variable first.
  ImageView(const Image&& temporary) = delete;

  /// Views one contiguous buffer, in which any chroma planes follow the Y plane.
  /// @param stride          Bytes between row starts, or 0 for no padding. Chroma planes have the same
  /// stride,
  ///                        or half of it for i420.
  /// @param aligned_height  The number of rows allocated for the Y plane, such as a video decoder's 1088 for
  ///                        1080; chroma planes have half as many. 0 means `size.height`.
  ImageView(const std::uint8_t* data, Size size, PixelFormat format, std::ptrdiff_t stride = 0,
            int aligned_height = 0)
      : ImageView(size, format, {data, stride}) {
    if (aligned_height != 0) aligned_height_ = aligned_height;
    if (!detail::is_valid(size) || !has_valid_height() || !is_plane_valid(0) || stride < 0) return;
    const std::ptrdiff_t luma_stride = planes_[0].stride;
    const std::ptrdiff_t chroma_stride =
        std::max(format == PixelFormat::i420 ? detail::ceil_div<std::ptrdiff_t>(luma_stride, 2) : luma_stride,
                 get_row_bytes(1));
    for (std::size_t i = 1; i < detail::get_plane_count(format); ++i) {
      const int previous_row_count = i == 1 ? aligned_height_ : detail::ceil_div(aligned_height_, 2);
      planes_[i] = {planes_[i - 1].data + planes_[i - 1].stride * previous_row_count, chroma_stride};
    }
  }

  /// Views separate planes: Y and UV for nv12, Y and VU for nv21, or Y, U and V for i420. U and V planes that
  /// start one byte apart can only be interleaved, and are read with a pixel stride of 2.
  ImageView(Size size, PixelFormat format, Plane first, Plane second = {}, Plane third = {})
      : ImageView({first, second, third}, size.width > 2 && are_adjacent(second, third) ? 2 : 1, size,
                  format) {}

  /// Views the three planes of Android's YUV_420_888, each with its getRowStride().
  /// @param chroma_pixel_stride  getPixelStride() of the U and V planes: 1 or 2.
  static ImageView from_yuv_420_888(Size size, Plane y, Plane u, Plane v, int chroma_pixel_stride) {
    return {{y, u, v}, chroma_pixel_stride, size, PixelFormat::i420};
  }

  /// Views an RGB array of any layout, such as planar, mirrored or subsampled. One that is laid out as `rgb`,
  /// `bgr` or `grey` gives a view of that format. Any other is gathered a pixel at a time, which is slower.
  /// @param red  The red sample of the top left pixel. `strides` must keep every sample inside its array.
  static ImageView from_strides(const std::uint8_t* red, Size size, Strides strides) {
    ImageView view(size, PixelFormat::rgb, {red, strides.row});
    if (red == nullptr || !detail::is_valid(size)) return view;
    if (strides.row >= strides.pixel * size.width || strides.row <= -strides.pixel * size.width) {
      if (strides.pixel == 3 && strides.channel == 1) return view;
      if (strides.pixel == 3 && strides.channel == -1)
        return {size, PixelFormat::bgr, {red - 2, strides.row}};
      if (strides.pixel == 1 && strides.channel == 0) return {size, PixelFormat::grey, {red, strides.row}};
    }
    view.planes_[0].stride = strides.row;
    view.pixel_stride_ = strides.pixel;
    view.channel_stride_ = strides.channel;
    view.is_gathered_ = true;
    return view;
  }

  /// A copy that converts YUV with `matrix` and `range`. The default is BT.601, limited range. Other formats
  /// ignore both.
  [[nodiscard]] ImageView with_colour(ColourMatrix matrix, ColourRange range) const {
    ImageView view = *this;
    view.matrix_ = matrix;
    view.range_ = range;
    return view;
  }

  /// A copy rotated clockwise by `quarter_turns` * 90 degrees, or anticlockwise if that is negative.
  [[nodiscard]] ImageView turned(int quarter_turns) const {
    ImageView view = *this;
    view.quarter_turns_ = (quarter_turns_ + quarter_turns % 4 + 4) % 4;
    return view;
  }

  /// A copy cropped to `rect`, which is in this view's coordinates: after its own rotation and cropping.
  /// If `rect` is empty or not inside the view, the result fails check().
  [[nodiscard]] ImageView region(Rect rect) const {
    ImageView view = *this;
    if (has_invalid_region_ || !detail::is_valid(frame_size_)) return view;
    Size bounds = size();
    if (!detail::is_valid(rect.size()) || rect.x < 0 || rect.y < 0 || rect.x > bounds.width - rect.width ||
        rect.y > bounds.height - rect.height) {
      view.has_invalid_region_ = true;
      view.invalid_region_ = rect;
      return view;
    }
    for (int i = 0; i < quarter_turns_; ++i) {
      rect = {rect.y, bounds.width - rect.right(), rect.height, rect.width};
      bounds = {bounds.height, bounds.width};
    }
    view.window_ = {window_.x + rect.x, window_.y + rect.y, rect.width, rect.height};
    return view;
  }

  /// The size after rotation and cropping.
  Size size() const { return quarter_turns_ % 2 == 0 ? window_.size() : Size{window_.height, window_.width}; }
  PixelFormat format() const { return format_; }
  ColourMatrix matrix() const { return matrix_; }
  ColourRange range() const { return range_; }

  /// The view is window() of the frame in these planes, rotated clockwise quarter_turns() times.
  Plane plane(std::size_t index) const { return planes_[index]; }
  Rect window() const { return window_; }
  int quarter_turns() const { return quarter_turns_; }
  /// Bytes between adjacent pixels of plane 0, and between the channels of an RGB pixel.
  std::ptrdiff_t pixel_stride() const { return pixel_stride_; }
  std::ptrdiff_t channel_stride() const { return channel_stride_; }
  /// Whether from_strides() found no format for the layout. format() is then `rgb`, with the strides above.
  bool is_gathered() const { return is_gathered_; }
  /// Bytes between adjacent samples of an i420 view's U and V planes: 1 or 2.
  int chroma_pixel_stride() const { return chroma_pixel_stride_; }

  /// @return `too_large` for a side over kMaxImageSide, or `invalid_argument` for an empty size, an unknown
  ///         format, a null plane, or an invalid stride, aligned height or region.
  [[gnu::noinline]] Status check() const {
    if (!detail::is_valid(frame_size_)) return detail::check_size(frame_size_);
    if (format_ < PixelFormat::rgb || format_ > PixelFormat::yuyv)
      return make_error(
          {"image format is ", static_cast<int>(format_), "; expected a PixelFormat enumerator"});
    if (chroma_pixel_stride_ != 1 && chroma_pixel_stride_ != 2)
      return make_error({"image chroma_pixel_stride is ", chroma_pixel_stride_, "; expected 1 or 2"});
    if (!has_valid_height())
      return detail::check_range("image aligned_height", aligned_height_, frame_size_.height, kMaxImageSide);
    for (std::size_t i = 0; i < detail::get_plane_count(format_); ++i) {
      if (!is_plane_valid(i)) return make_plane_error(i);
    }
    return has_invalid_region_ ? make_region_error() : Status{};
  }

 private:
  ImageView(const detail::Planes& planes, int chroma_pixel_stride, Size size, PixelFormat format)
      : planes_(planes),
        frame_size_(size),
        window_{0, 0, size.width, size.height},
        aligned_height_(size.height),
        format_(format),
        chroma_pixel_stride_(format == PixelFormat::i420 ? chroma_pixel_stride : 1),
        pixel_stride_(detail::get_pixel_stride(format)) {
    if (!detail::is_valid(size)) return;
    for (std::size_t i = 0; i < planes_.size(); ++i) {
      if (planes_[i].stride == 0) planes_[i].stride = get_row_bytes(i) * (is_interleaved(i) ? 2 : 1);
    }
  }

  static bool are_adjacent(Plane u, Plane v) {
    return u.data != nullptr && v.data != nullptr && (u.data + 1 == v.data || v.data + 1 == u.data);
  }

  bool is_interleaved(std::size_t plane) const { return plane > 0 && chroma_pixel_stride_ == 2; }
  bool has_valid_height() const {
    return aligned_height_ >= frame_size_.height && aligned_height_ <= kMaxImageSide;
  }

  std::ptrdiff_t get_row_bytes(std::size_t plane) const {
    return detail::get_row_bytes(format_, plane, frame_size_.width);
  }
  std::ptrdiff_t get_min_stride(std::size_t plane) const {
    if (is_gathered_) return 0;
    return is_interleaved(plane) ? 2 * get_row_bytes(plane) - 1 : get_row_bytes(plane);
  }
  std::ptrdiff_t get_max_stride() const {
    return std::numeric_limits<std::ptrdiff_t>::max() / aligned_height_;
  }

  bool is_plane_valid(std::size_t plane) const {
    const auto [data, stride] = planes_[plane];
    return data != nullptr && stride >= -get_max_stride() && stride <= get_max_stride() &&
           std::max(stride, -stride) >= get_min_stride(plane);
  }

  [[gnu::cold]] static Error make_error(detail::MessageParts parts) {
    return detail::make_error(ErrorCode::invalid_argument, parts);
  }

  [[gnu::cold]] Error make_plane_error(std::size_t plane) const {
    const auto [data, stride] = planes_[plane];
    const char* const name = plane == 0 ? "image" : plane == 1 ? "image plane 1" : "image plane 2";
    if (data == nullptr) return make_error({name, " data is a null pointer"});
    const std::ptrdiff_t min_stride = get_min_stride(plane);
    const bool is_too_small = stride > -min_stride && stride < min_stride;
    return make_error({name, " stride is ", stride, "; expected a magnitude of at ",
                       is_too_small ? "least " : "most ", is_too_small ? min_stride : get_max_stride(),
                       " bytes"});
  }

  [[gnu::cold]] Error make_region_error() const {
    const Rect rect = invalid_region_;
    return make_error({"image region is ", rect.width, "x", rect.height, " at (", rect.x, ", ", rect.y,
                       "); expected a non-empty rectangle inside ", size().width, "x", size().height});
  }

  detail::Planes planes_{};
  Size frame_size_;
  Rect window_;
  int aligned_height_ = 0;
  PixelFormat format_ = PixelFormat::rgb;
  ColourMatrix matrix_ = ColourMatrix::bt601;
  ColourRange range_ = ColourRange::limited;
  int chroma_pixel_stride_ = 1;
  std::ptrdiff_t pixel_stride_ = 3;
  std::ptrdiff_t channel_stride_ = 1;
  int quarter_turns_ = 0;
  bool is_gathered_ = false;
  bool has_invalid_region_ = false;
  Rect invalid_region_;
};

}  // namespace snellen

namespace snellen::detail {

/// The frame's pixels from (x, y), rightwards or downwards.
struct FrameLine {
  std::ptrdiff_t x, y;
  bool is_column;
};

/// The line of row `y` of `view`. After one or two quarter turns, it holds the row in reverse.
inline FrameLine get_frame_line(const ImageView& view, int y) {
  const Rect window = view.window();
  switch (view.quarter_turns()) {
    case 1:
      return {window.x + y, window.y, true};
    case 2:
      return {window.x, window.bottom() - 1 - y, false};
    case 3:
      return {window.right() - 1 - y, window.y, true};
    default:
      return {window.x, window.y + y, false};
  }
}

struct StridedSamples {
  const std::uint8_t* data;
  std::ptrdiff_t step;
};

inline StridedSamples locate_samples(FrameLine line, Plane plane, std::ptrdiff_t pixel_stride) {
  return {plane.data + line.y * plane.stride + line.x * pixel_stride,
          line.is_column ? plane.stride : pixel_stride};
}

/// The U and the V samples: one for each pair of pixels, or for each pixel in a column of yuyv.
[[gnu::noinline]] inline std::array<StridedSamples, 2> locate_chroma(FrameLine line, const ImageView& view) {
  const auto offset_by = [](StridedSamples samples, int bytes) {
    return StridedSamples{samples.data + bytes, samples.step};
  };
  line.x /= 2;
  if (view.format() == PixelFormat::yuyv) {
    const StridedSamples pairs = locate_samples(line, view.plane(0), 4);
    return {offset_by(pairs, 1), offset_by(pairs, 3)};
  }
  line.y /= 2;
  if (view.format() == PixelFormat::i420) {
    return {locate_samples(line, view.plane(1), view.chroma_pixel_stride()),
            locate_samples(line, view.plane(2), view.chroma_pixel_stride())};
  }
  const StridedSamples pairs = locate_samples(line, view.plane(1), 2);
  if (view.format() == PixelFormat::nv21) return {offset_by(pairs, 1), pairs};
  return {pairs, offset_by(pairs, 1)};
}

}  // namespace snellen::detail

namespace snellen::detail {

/// Transposes kTransposedColumns adjacent byte columns at a time, so that each cache line is fetched less
/// often.
class ColumnCache {
 public:
  ColumnCache() = default;

  /// Each column has `height` samples, and is stored after `padding` unspecified bytes.
  ColumnCache(std::ptrdiff_t height, std::ptrdiff_t padding, BumpAllocator& allocator)
      : height_(height),
        padding_(padding),
        stride_(padding + height + kMaxVectorBytes),
        buffer_(allocator.allocate<std::uint8_t>(kTransposedColumns * stride_)) {}

  /// Returns `column` with its padding, valid until the next call. The columns from `first` to `last`, given
  /// as the addresses of their top samples, include it and may all be read.
  [[gnu::noinline]] const std::uint8_t* read_column(const ImageKernelTable& kernels, StridedSamples column,
                                                    const std::uint8_t* first, const std::uint8_t* last) {
    const std::ptrdiff_t column_count = last - first + 1;
    if (column_count < kTransposedColumns) {
      kernels.gather_bytes(column.data, column.step, height_, buffer_ + padding_);
      return buffer_;
    }
    const std::ptrdiff_t index = column.data - first;
    const std::ptrdiff_t block =
        std::min(index / kTransposedColumns * kTransposedColumns, column_count - kTransposedColumns);
    if (block != cached_block_)
      kernels.transpose_columns(first + block, column.step, height_, buffer_ + padding_, stride_);
    cached_block_ = block;
    return buffer_ + (index - block) * stride_;
  }

 private:
  std::ptrdiff_t height_ = 0;
  std::ptrdiff_t padding_ = 0;
  std::ptrdiff_t stride_ = 0;
  std::uint8_t* buffer_ = nullptr;
  std::ptrdiff_t cached_block_ = -1;
};

}  // namespace snellen::detail

// The fixed-point YUV to RGB matrices.

#include <cstdint>

namespace snellen::detail {

/// `kr` and `kb` are the weights of red and blue in luma.
constexpr YuvCoefficients make_yuv_coefficients(double kr, double kb, ColourRange range) {
  const bool is_full = range == ColourRange::full;
  const auto round = [](double value) {
    return static_cast<std::int16_t>((static_cast<int>(value * 2) + 1) / 2);
  };
  const double chroma_gain = 2 * 8192 * (is_full ? 1 : 255.0 / 224);
  const double kg = 1 - kr - kb;
  return {round(is_full ? 0 : 16),
          round(16384 * (is_full ? 1 : 255.0 / 219)),
          round(chroma_gain * (1 - kr)),
          round(chroma_gain * (1 - kb) * kb / kg),
          round(chroma_gain * (1 - kr) * kr / kg),
          round(chroma_gain * (1 - kb))};
}

/// The values are computed at compile time, so that no floating-point mode can change a pixel.
template <ColourRange Range>
YuvCoefficients get_yuv_coefficients(ColourMatrix matrix) {
  constexpr YuvCoefficients kBt601 = make_yuv_coefficients(0.299, 0.114, Range);
  constexpr YuvCoefficients kBt709 = make_yuv_coefficients(0.2126, 0.0722, Range);
  constexpr YuvCoefficients kBt2020 = make_yuv_coefficients(0.2627, 0.0593, Range);
  if (matrix == ColourMatrix::bt2020) return kBt2020;
  return matrix == ColourMatrix::bt709 ? kBt709 : kBt601;
}

inline YuvCoefficients get_yuv_coefficients(ColourMatrix matrix, ColourRange range) {
  return range == ColourRange::full ? get_yuv_coefficients<ColourRange::full>(matrix)
                                    : get_yuv_coefficients<ColourRange::limited>(matrix);
}

}  // namespace snellen::detail

namespace snellen::detail {

/// Unrotated RGB and BGR rows are read in place. Others are converted to RGBX, and the most recent are
/// cached. At least kMaxVectorBytes bytes of each row may be read, however narrow the view.
class RowReader {
 public:
  /// Any `cached_row_count` consecutive rows are valid at once. `allocator` pads by kMaxVectorBytes elements.
  RowReader(const ImageView& view, const ImageKernelTable& kernels, int cached_row_count,
            BumpAllocator& allocator)
      : view_(view),
        kernels_(kernels),
        width_(view.size().width),
        is_in_place_(!view.is_gathered() && view.pixel_stride() >= 3 && view.quarter_turns() == 0 &&
                     3 * width_ >= kMaxVectorBytes),
        is_yuyv_column_(view.format() == PixelFormat::yuyv && view.quarter_turns() % 2 == 1),
        cached_row_count_(cached_row_count),
        coefficients_(get_yuv_coefficients(view.matrix(), view.range())) {
    if (is_in_place_) return;
    for (int i = 0; i < cached_row_count; ++i) cache_[i].buffer = allocator.allocate<std::uint32_t>(width_);
    if (is_planar_column()) {
      const std::ptrdiff_t first_pixel = view.window().y % 2;
      const auto pair_count = ceil_div<std::ptrdiff_t>(first_pixel + width_, 2);
      columns_ = {ColumnCache(width_, is_yuv(view.format()) ? first_pixel : 0, allocator),
                  ColumnCache(pair_count, 0, allocator), ColumnCache(pair_count, 0, allocator)};
      return;
    }
    luma_ = allocator.allocate<std::uint8_t>(is_yuyv_column_ ? 2 * width_ : width_);
    for (std::uint8_t*& plane : chroma_) plane = allocator.allocate<std::uint8_t>(width_);
    if (is_yuyv_column_) duplicated_pixels_ = allocator.allocate<std::uint32_t>(2 * width_);
  }

  const ImageKernelTable& get_kernels() const { return kernels_; }
  std::ptrdiff_t get_width() const { return width_; }
  bool is_in_place() const { return is_in_place_; }
  /// 3 or 4.
  int get_pixel_stride() const {
    return is_in_place_ ? static_cast<int>(detail::get_pixel_stride(view_.format())) : 4;
  }

  const std::uint8_t* read_row(int y) {
    if (is_in_place_)
      return locate_samples(get_frame_line(view_, y), view_.plane(0), get_pixel_stride()).data;
    CachedRow& row = cache_[cached_row_count_ == 1 ? 0 : y % cached_row_count_];
    if (row.y != y) {
      row.y = y;
      row.pixels = row.buffer + convert_line(get_frame_line(view_, y), row.buffer);
      if (view_.quarter_turns() == 1 || view_.quarter_turns() == 2) kernels_.reverse_row(row.pixels, width_);
    }
    return as_bytes(row.pixels);
  }

 private:
  struct CachedRow {
    std::uint32_t* buffer = nullptr;
    std::uint32_t* pixels = nullptr;
    int y = -1;
  };

  static std::uint8_t* as_bytes(std::uint32_t* pixels) { return reinterpret_cast<std::uint8_t*>(pixels); }

  void gather(StridedSamples samples, std::ptrdiff_t count, std::uint8_t* output) const {
    kernels_.gather_bytes(samples.data, samples.step, count, output);
  }

  static void gather_channels(StridedSamples red, std::ptrdiff_t channel_stride, std::ptrdiff_t count,
                              std::uint32_t* output) {
    for (std::ptrdiff_t i = 0; i < count; ++i) {
      const std::uint8_t* const pixel = red.data + i * red.step;
      output[i] = pixel[0] | pixel[channel_stride] << 8U | pixel[2 * channel_stride] << 16U;
    }
  }

  bool is_planar_column() const {
    return view_.quarter_turns() % 2 == 1 && detail::get_pixel_stride(view_.format()) == 1;
  }

  /// Returns the index in `output` of the line's first pixel.
  std::ptrdiff_t convert_line(FrameLine line, std::uint32_t* output) {
    if (is_planar_column()) return convert_planar_column(line, output);
    const StridedSamples samples = locate_samples(line, view_.plane(0), view_.pixel_stride());
    if (is_yuyv_column_) {
      convert_yuyv_column(line, samples, output);
    } else if (is_yuv(view_.format())) {
      return convert_yuv(line, samples, output);
    } else if (view_.format() == PixelFormat::grey) {
      gather(samples, width_, luma_);
      kernels_.expand_grey(luma_, width_, as_bytes(output));
    } else if (view_.channel_stride() != 1) {
      gather_channels(samples, view_.channel_stride(), width_, output);
    } else {
      for (std::ptrdiff_t i = 0, count = width_; i < count; ++i)
        std::memcpy(output + i, samples.data + i * samples.step, 3);
    }
    return 0;
  }

  /// A line that starts at the second pixel of a chroma pair is converted from the first.
  std::ptrdiff_t convert_yuv(FrameLine line, StridedSamples luma, std::uint32_t* output) const {
    const std::ptrdiff_t first_pixel = line.x % 2;
    const auto [u, v] = locate_chroma(line, view_);
    const bool is_planar = u.step == 1 && v.step == 1;
    const bool is_interleaved = u.step == 2 && v.step == 2 && (u.data + 1 == v.data || v.data + 1 == u.data);
    if (luma.step == 1 && (is_planar || is_interleaved) && first_pixel == 0 && width_ % 2 == 0 &&
        width_ >= kMaxVectorBytes) {
      kernels_.convert_yuv({luma.data, u.data, v.data, is_interleaved, width_}, coefficients_,
                           as_bytes(output));
      return 0;
    }
    gather(luma, width_, luma_ + first_pixel);
    convert_gathered_luma(u, v, ceil_div<std::ptrdiff_t>(first_pixel + width_, 2), output);
    return first_pixel;
  }

  std::ptrdiff_t convert_planar_column(FrameLine line, std::uint32_t* output) {
    const FrameLine first{view_.window().x, line.y, true};
    const FrameLine last{view_.window().right() - 1, line.y, true};
    const auto locate_luma = [&](FrameLine column) { return locate_samples(column, view_.plane(0), 1); };
    const std::uint8_t* y =
        columns_[0].read_column(kernels_, locate_luma(line), locate_luma(first).data, locate_luma(last).data);
    if (view_.format() == PixelFormat::grey) {
      kernels_.expand_grey(y, width_, as_bytes(output));
      return 0;
    }
    const auto read_chroma = [&](std::size_t i) {
      return columns_[1 + i].read_column(kernels_, locate_chroma(line, view_)[i],
                                         locate_chroma(first, view_)[i].data,
                                         locate_chroma(last, view_)[i].data);
    };
    const std::ptrdiff_t first_pixel = line.y % 2;
    const auto width =
        std::max<std::ptrdiff_t>(round_up<std::ptrdiff_t>(first_pixel + width_, 2), kMaxVectorBytes);
    kernels_.convert_yuv({y, read_chroma(0), read_chroma(1), false, width}, coefficients_, as_bytes(output));
    return first_pixel;
  }

  /// Each pixel has its own chroma, so it is converted as a pair of equal pixels.
  void convert_yuyv_column(FrameLine line, StridedSamples luma, std::uint32_t* output) const {
    for (std::ptrdiff_t i = 0; i < width_; ++i) std::memset(luma_ + 2 * i, luma.data[i * luma.step], 2);
    const auto [u, v] = locate_chroma(line, view_);
    convert_gathered_luma(u, v, width_, duplicated_pixels_);
    for (std::ptrdiff_t i = 0; i < width_; ++i) output[i] = duplicated_pixels_[2 * i];
  }

  void convert_gathered_luma(StridedSamples u, StridedSamples v, std::ptrdiff_t pair_count,
                             std::uint32_t* output) const {
    gather(u, pair_count, chroma_[0]);
    gather(v, pair_count, chroma_[1]);
    const std::ptrdiff_t width = std::max<std::ptrdiff_t>(2 * pair_count, kMaxVectorBytes);
    kernels_.convert_yuv({luma_, chroma_[0], chroma_[1], false, width}, coefficients_, as_bytes(output));
  }

  ImageView view_;
  const ImageKernelTable& kernels_;
  std::ptrdiff_t width_;
  bool is_in_place_;
  bool is_yuyv_column_;
  int cached_row_count_;
  YuvCoefficients coefficients_;
  std::array<CachedRow, VerticalSumParams::kMaxRowCount> cache_{};
  std::array<ColumnCache, 3> columns_{};  ///< Y, U and V, where is_planar_column().
  std::uint8_t* luma_ = nullptr;
  std::array<std::uint8_t*, 2> chroma_{};
  std::uint32_t* duplicated_pixels_ = nullptr;
};

}  // namespace snellen::detail

// The weights of Pillow's BILINEAR filter along one axis: a triangle whose radius is the reduction factor.

#include <algorithm>
#include <cstdint>
#include <cstdlib>

namespace snellen::detail {

/// Positions are in units of 1 / (2 * output_size) source pixels, which makes every pixel centre an integer.
class TriangleAxis {
 public:
  struct Support {
    int first;
    int count;
  };

  TriangleAxis(int source_size, int output_size)
      : source_size_(source_size),
        output_size_(std::max(output_size, 1)),
        radius_(2 * std::max(source_size_, output_size_)),
        tap_count_(round_up(static_cast<int>(std::min(ceil_div(radius_, output_size_), source_size_)), 2)) {}

  /// A bound on Support::count. It is even, since taps are summed in pairs.
  int get_tap_count() const { return tap_count_; }

  /// Returns the source pixels of output pixel `index`. Writes get_tap_count() `weights`, padded with zeros.
  [[gnu::noinline]] Support compute_weights(int index, std::int16_t* weights) const {
    const std::int64_t centre = (2 * index + 1) * source_size_;
    const std::int64_t first =
        std::max<std::int64_t>(0, centre - radius_ + output_size_) / (2 * output_size_);
    const std::int64_t end =
        std::min(source_size_, ceil_div(centre + radius_ - output_size_, 2 * output_size_));
    const auto get_height = [&](std::int64_t x) {
      return radius_ - std::abs((2 * x + 1) * output_size_ - centre);
    };

    std::int64_t total = 0;
    for (std::int64_t x = first; x < end; ++x) total += get_height(x);
    // Rounding the running sum, not each weight, makes the weights sum to exactly 1. `total` is under 2^42,
    // so the reciprocal keeps at least 20 bits.
    constexpr int kShift = 62 - kTriangleWeightBits;
    const std::int64_t reciprocal = (std::int64_t{1} << 62) / std::max<std::int64_t>(total, 1);
    std::int64_t sum = std::int64_t{1} << (kShift - 1);
    for (std::int64_t x = first; x < first + tap_count_; ++x) {
      const std::int64_t previous = sum >> kShift;
      if (x < end) sum += get_height(x) * reciprocal;
      weights[x - first] = static_cast<std::int16_t>((sum >> kShift) - previous);
    }
    return {static_cast<int>(first), static_cast<int>(end - first)};
  }

 private:
  std::int64_t source_size_;
  std::int64_t output_size_;
  std::int64_t radius_;
  int tap_count_;
};

}  // namespace snellen::detail

namespace snellen::detail {

/// Sums source rows, then filters the sum horizontally to an intermediate row of the output's width.
class TriangleRowFilter {
 public:
  /// A sum has at most `max_row_count` rows.
  TriangleRowFilter(const ImageView& source, int width, const ImageKernelTable& kernels,
                    BumpAllocator& allocator, int max_row_count = 1)
      : reader_(source, kernels, std::min(max_row_count, kGroupSize), allocator),
        axis_(source.size().width, width),
        byte_count_(
            std::max<std::ptrdiff_t>(kMaxVectorBytes, reader_.get_width() * reader_.get_pixel_stride())),
        filter_(allocate_horizontal_filter(width, axis_.get_tap_count() / 2, reader_.get_pixel_stride(),
                                           allocator)),
        weights_(allocator.allocate<std::int16_t>(axis_.get_tap_count())),
        partial_sums_(allocator.allocate<std::int32_t>(max_row_count > kGroupSize ? byte_count_ : 0)),
        row_sum_(allocator.allocate<std::int16_t>(byte_count_ + std::ptrdiff_t{axis_.get_tap_count()} *
                                                                    filter_.pixel_stride)) {}

  void initialize() {
    const auto width = static_cast<int>(filter_.width);
    const int ratio = reader_.get_width() % width == 0 ? static_cast<int>(reader_.get_width() / width) : 0;
    int first_pixel = 0;
    for (int x = 0; x < get_padded_width(filter_); ++x) {
      // At an integer ratio, only the two edge pixels have weights of their own.
      const bool repeats = ratio > 0 && x >= 2 && x < width - 1;
      first_pixel =
          repeats ? first_pixel + ratio : axis_.compute_weights(std::min(x, width - 1), weights_).first;
      set_taps(filter_, x, first_pixel, weights_);
    }
  }

  void filter_row(int y, std::int16_t* intermediate) {
    constexpr std::array<std::int16_t, 2> kUnitWeight{1 << kTriangleWeightBits, 0};
    filter_rows({y, 1}, kUnitWeight.data(), intermediate);
  }

  /// An odd number of `row_weights` is followed by a zero.
  void filter_rows(TriangleAxis::Support rows, const std::int16_t* row_weights, std::int16_t* intermediate) {
    for (int begin = 0; begin < rows.count; begin += kGroupSize) {
      const int count = std::min(kGroupSize, rows.count - begin);
      VerticalSumParams params{{},         row_weights + begin,         count,         byte_count_,
                               begin == 0, begin + count == rows.count, partial_sums_, row_sum_};
      for (int i = 0; i < kGroupSize; ++i)
        params.rows[i] = i < count ? reader_.read_row(rows.first + begin + i) : params.rows[0];
      reader_.get_kernels().sum_rows(params);
    }
    reader_.get_kernels().filter_summed_row(row_sum_, filter_, intermediate);
  }

 private:
  static constexpr int kGroupSize = VerticalSumParams::kMaxRowCount;

  RowReader reader_;
  TriangleAxis axis_;
  std::ptrdiff_t byte_count_;
  HorizontalFilter filter_;
  std::int16_t* weights_;
  std::int32_t* partial_sums_;
  std::int16_t* row_sum_;
};

/// For an output with fewer rows than its source.
class AntialiasedResizer {
 public:
  AntialiasedResizer(const ImageView& source, Size size, const ImageKernelTable& kernels,
                     BumpAllocator& allocator)
      : kernels_(kernels),
        axis_(source.size().height, size.height),
        row_filter_(source, size.width, kernels, allocator, axis_.get_tap_count()),
        weights_(allocator.allocate<std::int16_t>(axis_.get_tap_count())),
        intermediate_(allocator.allocate<std::int16_t>(std::ptrdiff_t{4} * size.width)) {}

  void initialize() { row_filter_.initialize(); }

  void write_row(int y, const OutputRow& output) {
    row_filter_.filter_rows(axis_.compute_weights(y, weights_), weights_, intermediate_);
    kernels_.round_row(intermediate_, output);
  }

 private:
  const ImageKernelTable& kernels_;
  TriangleAxis axis_;
  TriangleRowFilter row_filter_;
  std::int16_t* weights_;
  std::int16_t* intermediate_;
};

}  // namespace snellen::detail

// Bilinear resizing, with the weights and the rounding of OpenCV's INTER_LINEAR on 8-bit images.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace snellen::detail {

/// Maps output pixel centres to source positions along one axis.
class BilinearAxis {
 public:
  static constexpr int kUnitWeight = 1 << kBilinearWeightBits;

  struct Tap {
    int index;   ///< From -1 to the last source pixel.
    int weight;  ///< Of pixel `index` + 1, from 0 to kUnitWeight.
  };

  BilinearAxis(int source_size, int output_size)
      : step_((std::int64_t{source_size} << kFractionBits) / output_size) {}

  Tap get_tap(int output_index) const {
    const std::int64_t exact_position = output_index * step_ + step_ / 2 - kOnePixel / 2;
    // OpenCV stores the position in a float. This conversion rounds it the same way on every CPU.
    const auto position = static_cast<std::int64_t>(static_cast<float>(exact_position));
    const std::int64_t fraction = position & (kOnePixel - 1);
    constexpr int kShift = kFractionBits - kBilinearWeightBits;
    const std::int64_t half_to_even = (std::int64_t{1} << (kShift - 1)) - 1 + ((fraction >> kShift) & 1);
    return {static_cast<int>(position >> kFractionBits),
            static_cast<int>((fraction + half_to_even) >> kShift)};
  }

 private:
  static constexpr int kFractionBits = 40;
  static constexpr std::int64_t kOnePixel = std::int64_t{1} << kFractionBits;

  std::int64_t step_;
};

/// The horizontal pass, from a source row to an intermediate row of the output's width.
class BilinearRowFilter {
 public:
  BilinearRowFilter(const ImageView& source, int width, const ImageKernelTable& kernels,
                    BumpAllocator& allocator)
      : reader_(source, kernels, 1, allocator),
        filter_(allocate_horizontal_filter(width, 1, reader_.get_pixel_stride(), allocator)) {}

  void initialize() {
    const auto source_width = static_cast<int>(reader_.get_width());
    const auto width = static_cast<int>(filter_.width);
    const BilinearAxis axis(source_width, width);
    for (int x = 0; x < get_padded_width(filter_); ++x) {
      auto [index, weight] = axis.get_tap(std::min(x, width - 1));
      // At either edge the outer pixel has all the weight, and both taps stay inside the row.
      if (index >= source_width - 1) {
        index = source_width - 2;
        weight = BilinearAxis::kUnitWeight;
      }
      if (index < 0) index = weight = 0;
      const std::array weights{static_cast<std::int16_t>(BilinearAxis::kUnitWeight - weight),
                               static_cast<std::int16_t>(weight)};
      set_taps(filter_, x, index, weights.data());
    }
  }

  void filter_row(int y, std::int16_t* intermediate) {
    const std::ptrdiff_t byte_count =
        std::max<std::ptrdiff_t>(kMaxVectorBytes, reader_.get_width() * filter_.pixel_stride);
    reader_.get_kernels().filter_source_row(reader_.read_row(y), byte_count, filter_, intermediate);
  }

 private:
  RowReader reader_;
  HorizontalFilter filter_;
};

/// The vertical pass. An output row blends two of `RowFilter`'s intermediate rows, each of which is computed
/// once.
template <class RowFilter>
class BilinearResizer {
 public:
  BilinearResizer(const ImageView& source, Size size, const ImageKernelTable& kernels,
                  BumpAllocator& allocator)
      : kernels_(kernels),
        row_filter_(source, size.width, kernels, allocator),
        axis_(source.size().height, size.height),
        last_row_(source.size().height - 1) {
    for (CachedRow& row : cache_)
      row.samples = allocator.allocate<std::int16_t>(std::ptrdiff_t{4} * size.width);
  }

  void initialize() { row_filter_.initialize(); }

  void write_row(int y, const OutputRow& output) {
    const BilinearAxis::Tap tap = axis_.get_tap(y);
    const std::int16_t* upper = get_intermediate_row(tap.index);
    if (tap.weight == 0) return kernels_.round_row(upper, output);
    kernels_.blend_rows(upper, get_intermediate_row(tap.index + 1), tap.weight, output);
  }

 private:
  struct CachedRow {
    std::int16_t* samples = nullptr;
    int y = -1;
  };

  [[gnu::noinline]] const std::int16_t* get_intermediate_row(int y) {
    y = std::clamp(y, 0, last_row_);
    CachedRow& row = cache_[y % 2];
    if (row.y != y) row_filter_.filter_row(y, row.samples);
    row.y = y;
    return row.samples;
  }

  const ImageKernelTable& kernels_;
  RowFilter row_filter_;
  BilinearAxis axis_;
  int last_row_;
  std::array<CachedRow, 2> cache_{};
};

}  // namespace snellen::detail

namespace snellen::detail {

/// The resizer for an output of the source's size.
class FormatConverter {
 public:
  FormatConverter(const ImageView& source, const ImageKernelTable& kernels, BumpAllocator& allocator)
      : reader_(source, kernels, 1, allocator) {}

  void initialize() {}
  void write_row(int y, const OutputRow& output) {
    reader_.get_kernels().pack_row(reader_.read_row(y), reader_.get_pixel_stride(), output);
  }

 private:
  RowReader reader_;
};

/// Constructs the resizer for these sizes in `allocator`, and passes it to `use`.
template <class Use>
void with_resizer(const ImageView& source, Size size, Filter filter, const ImageKernelTable& kernels,
                  BumpAllocator& allocator, Use use) {
  const bool is_antialiased = filter == Filter::antialiased;
  if (size == source.size()) return use(FormatConverter(source, kernels, allocator));
  if (is_antialiased && size.height < source.size().height)
    return use(AntialiasedResizer(source, size, kernels, allocator));
  // Along an axis that is not reduced, the triangle filter is the bilinear filter.
  if (is_antialiased && size.width < source.size().width)
    return use(BilinearResizer<TriangleRowFilter>(source, size, kernels, allocator));
  use(BilinearResizer<BilinearRowFilter>(source, size, kernels, allocator));
}

/// The scratch memory of one call of resample_rows(), for any `row_count`.
inline std::size_t resample_scratch_bytes(const ImageView& source, Size size, Filter filter) {
  BumpAllocator allocator(nullptr, kMaxVectorBytes);
  with_resizer(source, size, filter, get_resize_kernels(), allocator, [](const auto&) {});
  return allocator.get_used_bytes();
}

/// Writes `row_count` rows of the output of `size`, from `first_row`, whose address is `output`. A row's
/// pixels do not depend on the band that it is in. `source` and `size` are valid, and `scratch` is 64-byte
/// aligned.
/// @param format  `rgb` or `bgr`.
inline void resample_rows(const ImageView& source, Size size, Filter filter, int first_row, int row_count,
                          std::uint8_t* output, std::ptrdiff_t stride, std::uint8_t* scratch,
                          PixelFormat format = PixelFormat::rgb,
                          const ImageKernelTable& kernels = get_resize_kernels()) {
  const bool swap_red_blue = is_blue_first(source.format()) != is_blue_first(format);
  BumpAllocator allocator(scratch, kMaxVectorBytes);
  with_resizer(source, size, filter, kernels, allocator, [&](auto&& resizer) {
    resizer.initialize();
    for (int i = 0; i < row_count; ++i)
      resizer.write_row(first_row + i, {output + i * stride, size.width, swap_red_blue});
  });
}

struct RgbRows {
  const std::uint8_t* data;
  std::ptrdiff_t stride;  ///< Negative for an image stored bottom row first.
  Size size;
};

/// The memory of the valid `view` itself, if that is unrotated packed RGB.
inline std::optional<RgbRows> as_rgb(const ImageView& view) {
  if (view.format() != PixelFormat::rgb || view.quarter_turns() != 0 || view.is_gathered())
    return std::nullopt;
  return RgbRows{locate_samples(get_frame_line(view, 0), view.plane(0), 3).data, view.plane(0).stride,
                 view.size()};
}

}  // namespace snellen::detail

// One thread's state while it runs a network: its memory, its tasks and its kernels.

#include <algorithm>
#include <utility>

// Runs a convolution with its algorithm.

// A convolution as one GEMM for each band of pixels.

#include <cstdint>
#include <functional>

// A convolution with packed weights.

#include <cstddef>
#include <string>
#include <vector>

// The mapping from a tensor's lanes to channels, and their quantization parameters.

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

// The element-wise operations that follow a convolution.

// The memory layout of activations.

#include <cstddef>
#include <cstdint>

namespace snellen::detail {

/// Channels are stored in blocks of 16 on every CPU. The last block is padded, so no kernel has a channel
/// tail.
inline constexpr int kBlockChannels = 16;

/// One block of channels at one pixel, in fp32.
struct alignas(64) ChannelBlock {
  float lanes[kBlockChannels];
};

enum class StorageType { f32, u8 };

SNELLEN_INLINE constexpr std::ptrdiff_t get_block_bytes(StorageType storage) {
  return storage == StorageType::f32 ? sizeof(ChannelBlock) : kBlockChannels;
}

/// Planes are an odd number of cache lines apart, or the same pixel of each would map to one cache set.
constexpr std::ptrdiff_t round_to_odd_cache_lines(std::ptrdiff_t bytes) {
  return round_up<std::ptrdiff_t>(bytes, 64) | 64;
}

/// A view of channel blocks as [plane][row][column] (nChw16c), so concatenation is a slice of planes.
/// Coordinates are those of the whole feature map, of which the view covers `rect`.
struct Tensor {
  std::uint8_t* data = nullptr;  ///< The block at the top left of `rect`, in plane 0.
  Rect rect;
  int plane_count = 0;
  StorageType storage = StorageType::f32;
  std::ptrdiff_t row_stride = 0;    ///< In bytes.
  std::ptrdiff_t plane_stride = 0;  ///< In bytes.

  static std::ptrdiff_t get_dense_plane_stride(Size size, StorageType storage) {
    return round_to_odd_cache_lines(size.area() * get_block_bytes(storage));
  }

  static Tensor make_dense(void* data, Rect rect, int plane_count, StorageType storage) {
    return {static_cast<std::uint8_t*>(data),
            rect,
            plane_count,
            storage,
            rect.width * get_block_bytes(storage),
            get_dense_plane_stride(rect.size(), storage)};
  }

  SNELLEN_INLINE std::uint8_t* at(int plane, int x, int y) const {
    return data +
           (plane * plane_stride + (y - rect.y) * row_stride + (x - rect.x) * get_block_bytes(storage));
  }

  Tensor crop(Rect region) const {
    return {at(0, region.x, region.y), region, plane_count, storage, row_stride, plane_stride};
  }

  /// As a single row if the rows are contiguous, for pointwise operations. Otherwise unchanged.
  Tensor flatten_rows() const {
    if (row_stride != rect.width * get_block_bytes(storage)) return *this;
    return {data,        {0, 0, rect.width * rect.height, 1}, plane_count, storage, row_stride * rect.height,
            plane_stride};
  }

  /// The same memory as a dense tensor that covers `region`, whose area must be no larger.
  Tensor reshape_to(Rect region) const { return make_dense(data, region, plane_count, storage); }

  Tensor slice_planes(int first_plane, int count) const {
    return {data + first_plane * plane_stride, rect, count, storage, row_stride, plane_stride};
  }

  Tensor skip_planes(int count) const { return slice_planes(count, plane_count - count); }
};

}  // namespace snellen::detail

namespace snellen::detail {

enum class ActivationKind { identity, relu, leaky_relu, sigmoid, silu };

struct Activation {
  ActivationKind kind = ActivationKind::identity;
  float negative_slope = 0;  ///< For leaky_relu.
};

inline constexpr Activation kIdentity{};
inline constexpr Activation kRelu{ActivationKind::relu};
inline constexpr Activation kSigmoid{ActivationKind::sigmoid};
inline constexpr Activation kSilu{ActivationKind::silu};

/// output = activation(accumulators + upsample(coarse_addend)) + residual, where each term is optional.
struct PostOps {
  Activation activation;
  bool add_upsampled = false;  ///< The addend is an fp32 tensor of half the resolution.
  bool add_residual = false;   ///< The residual is the previous content of the output.

  PostOps(Activation function = {}) : activation(function) {}

  PostOps with_upsampled_addend(bool enabled = true) const {
    PostOps result = *this;
    result.add_upsampled = enabled;
    return result;
  }

  PostOps with_residual(bool enabled = true) const {
    PostOps result = *this;
    result.add_residual = enabled;
    return result;
  }
};

/// A u8 value q represents (q - zero_point) * scale.
struct QuantParams {
  const ChannelBlock* scale;
  const ChannelBlock* zero_point;
};

/// Applies the post-ops to one plane of `accumulators`, and writes `output`.
struct PostOpsParams {
  const ChannelBlock* accumulators;
  int accumulator_row_stride;  ///< In channel blocks.
  PostOps post_ops;
  Tensor output;
  QuantParams output_quant;
  QuantParams residual_quant;
  Tensor coarse_addend;
};

}  // namespace snellen::detail

namespace snellen::detail {

/// Each convolution's outputs start a new plane, so a concatenation may have unused lanes in the middle. They
/// hold zero, and the next layer's weights for them are zero.
struct ChannelLayout {
  /// The channels that one convolution produces.
  struct Segment {
    std::string name;  ///< Of that convolution, which is its calibration key. Empty if it is not calibrated.
    int first_plane;
    int channel_count;
  };

  StorageType storage = StorageType::f32;
  int channel_count = 0;
  std::vector<int> lane_channels;  ///< [plane][lane]: the channel's index, or -1.
  std::vector<ChannelBlock> scale;
  std::vector<ChannelBlock> zero_point;
  std::vector<ChannelBlock> mean;  ///< Of q - zero_point; 0 if unknown.
  std::vector<Segment> segments;

  ChannelLayout() = default;

  /// Every channel has the same scale and zero point. Only the first `lanes_per_plane` lanes of a plane are
  /// used.
  ChannelLayout(const std::string& name, int count, StorageType storage_type, float uniform_scale = 1,
                float uniform_zero_point = 0, int lanes_per_plane = kBlockChannels)
      : storage(storage_type), channel_count(count), segments{{name, 0, count}} {
    const auto plane_count = static_cast<std::size_t>(ceil_div(count, lanes_per_plane));
    lane_channels.assign(plane_count * kBlockChannels, -1);
    for (int channel = 0; channel < count; ++channel)
      lane_channels[channel / lanes_per_plane * kBlockChannels + channel % lanes_per_plane] = channel;
    ChannelBlock block{};
    std::fill_n(block.lanes, kBlockChannels, uniform_scale);
    scale.assign(plane_count, block);
    std::fill_n(block.lanes, kBlockChannels, uniform_zero_point);
    zero_point.assign(plane_count, block);
    mean.resize(plane_count);
  }

  int get_plane_count() const { return static_cast<int>(scale.size()); }
  QuantParams get_quant_params(int plane) const { return {scale.data() + plane, zero_point.data() + plane}; }

  /// One more than the highest lane that holds a channel in any plane.
  int get_used_lane_count() const {
    int count = 0;
    for (std::size_t lane = 0; lane < lane_channels.size(); ++lane) {
      if (lane_channels[lane] >= 0) count = std::max(count, static_cast<int>(lane % kBlockChannels) + 1);
    }
    return count;
  }

  /// Concatenation.
  [[gnu::noinline]] friend ChannelLayout operator+(ChannelLayout a, const ChannelLayout& b) {
    for (const Segment& segment : b.segments)
      a.segments.push_back({segment.name, a.get_plane_count() + segment.first_plane, segment.channel_count});
    for (const int channel : b.lane_channels)
      a.lane_channels.push_back(channel < 0 ? -1 : a.channel_count + channel);
    a.scale.insert(a.scale.end(), b.scale.begin(), b.scale.end());
    a.zero_point.insert(a.zero_point.end(), b.zero_point.begin(), b.zero_point.end());
    a.mean.insert(a.mean.end(), b.mean.begin(), b.mean.end());
    a.channel_count += b.channel_count;
    return a;
  }
};

}  // namespace snellen::detail

// The kernels' interface. Only the code behind it is compiled for each instruction set.

#include <cstddef>
#include <cstdint>

// The interface of the GEMM for one number type: its tile shape, its micro-kernel and its two packers.

#include <cstddef>
#include <cstdint>

namespace snellen::detail {

/// The number type of a GEMM's operands.
enum class ComputeType { fp32, int16, int8 };

/// No int16 GEMM can overflow its int32 accumulators. Over one k-block, each output channel's weights are
/// scaled to an L2 norm of at most kMaxWeightNorm, and the activations to at most kMaxInputNorm. Rounding
/// adds under 250 to the first and 100 to the second, and by Cauchy-Schwarz a sum is at most 32250 * 66100 <
/// 2^31.
inline constexpr float kMaxWeightNorm = 32000;
inline constexpr float kMaxInputNorm = 66000;
inline constexpr float kMaxInt16 = 32760;

/// Int8Dot::widening sums four products in int16. The magnitudes of their weights are scaled to sum to at
/// most this. Rounding adds at most 2, and 254 * 128 < 2^15.
inline constexpr float kMaxWideningRunSum = 252;

/// The initial value of a sum of squares. The estimated square root of ARMv7 and -ffast-math is NaN for a
/// denormal.
inline constexpr float kMinSumOfSquares = 1e-30F;

/// Packs the weights of one block of output channels.
struct PackWeightsParams {
  const ChannelBlock* weights;  ///< [tap][plane][input lane], with a lane for each output channel.
  int tap_count;
  int plane_count;
  int k_group_count;
  int k_block;
  const ChannelBlock* input_zero_point;  ///< [plane]
  const ChannelBlock* input_mean;        ///< [plane]
  std::uint8_t* packed;
  ChannelBlock* weight_scale;  ///< Output.
  ChannelBlock* bias;          ///< Corrected in place.
};

/// Samples a tensor on a grid and converts it to the compute type, as [plane][row][column].
struct PackInputParams {
  Tensor source;  ///< Zero outside its rectangle.
  Rect grid;      ///< The position of the first sample, and the number of samples along each axis.
  int stride;
  const ChannelBlock* zero_point;  ///< [plane], for a u8 source. It is subtracted, except for int8.
  float multiplier;                ///< Applied before rounding to int16.
  std::uint8_t* packed;
  std::ptrdiff_t plane_stride;
};

/// output[block][pixel] = dot(input[pixel], weights[block]) * input_scale * weight_scale[block] +
/// bias[block]. fp32 ignores both scales.
///
/// K is a sequence of steps, one for each tap and input plane. A step is `k_group_count` k-groups, and a
/// k-group is the channels that one lane of a multiply instruction consumes.
struct GemmParams {
  const std::uint8_t* input;
  const std::int32_t* step_offsets;  ///< The byte offset in `input` of each step's first pixel.
  int step_count;
  int k_block;  ///< The int32 accumulators are flushed to fp32 every `k_block` steps.
  int k_group_count;
  int pixel_count;
  const std::uint8_t* weights;  ///< [block][step][k-group][output lane], unless reorder_weights applies.
  int block_count;
  float input_scale;
  const ChannelBlock* weight_scale;
  const ChannelBlock* bias;  ///< Null for zeros.
  std::uint8_t* output;
  std::ptrdiff_t output_block_stride;  ///< In bytes.
  /// Applies ReLU in registers. int8 then stores u8, with `output_scale` and a zero point of 0.
  bool fuse_relu;
  const ChannelBlock* output_scale;
};

/// The elements between the windows of a stride-4 convolution in a row of packed RGB.
inline constexpr int kRgbStride4Elements = 12;

struct GemmConfig {
  ComputeType type;
  const char* name;
  int element_bytes;
  int k_group;      ///< Channels in a k-group.
  int k_unroll;     ///< GemmParams::k_group_count is a multiple of this.
  int mr;           ///< Pixels in the register tile.
  int nr_blocks;    ///< Output blocks in the register tile.
  bool saturating;  ///< Whether pairs of products saturate, which costs instructions and weight range.
  bool widening;  ///< Whether the products are widening multiplies, with no dot product. int16 is then at the
                  ///< peak of fp32.
  bool signed_input;  ///< Whether pack_input turns u8 activations into s8.

  void (*pack_weights)(const PackWeightsParams&);
  void (*pack_input)(const PackInputParams&);
  void (*run_gemm)(const GemmParams&);  ///< Null if the instruction set or the build lacks this type.
  /// As run_gemm, with pixels kRgbStride4Elements apart instead of one channel block. Null for int8, unless
  /// the instruction set lacks int16.
  void (*run_rgb_stride4_gemm)(const GemmParams&);

  /// Of one pixel of one packed input plane.
  std::ptrdiff_t get_input_block_bytes() const { return std::ptrdiff_t{kBlockChannels} * element_bytes; }

  /// Of one k-group of the packed weights of one output block.
  std::ptrdiff_t get_weight_group_bytes() const { return get_input_block_bytes() * k_group; }
};

}  // namespace snellen::detail

// The geometry of Winograd's minimal filtering for 3x3 convolutions, and its filter transform.

#include <cstddef>

namespace snellen::detail::winograd {

enum class Variant {
  f4,  ///< F(4, 3): 36 products for 144.
  /// The outer taps see only the five even samples, which is F(4, 2) on the finite points, and the middle tap
  /// multiplies the four odd ones: 81 products for 144.
  f4_stride2,
  f2,  ///< F(2, 3): 16 products for 36, with 4/9 of f4's weights.
};
inline constexpr int kVariantCount = 3;

/// Outputs along one side of the largest tile. It is a multiple of every other.
inline constexpr int kTileSize = 4;
inline constexpr int kMaxFilterPoints = 6;

/// F(4, r) evaluates polynomials at 0, a, -a, b, -b and infinity. These two magnify rounding errors less than
/// half as much as the usual 1 and 2, which 16-bit products need.
inline constexpr float kA = 0.70710678F;
inline constexpr float kB = 1.41421356F;

SNELLEN_INLINE constexpr int get_stride(Variant variant) {
  return variant == Variant::f4_stride2 ? 2 : 1;
}

SNELLEN_INLINE constexpr int get_tile_size(Variant variant) {
  return variant == Variant::f2 ? 2 : kTileSize;
}

/// Samples along one side of a tile's window, which is also its number of points.
SNELLEN_INLINE constexpr int get_point_count(Variant variant) {
  return get_stride(variant) * (get_tile_size(variant) - 1) + 3;
}

/// Along one side. At stride 2 the odd samples share the last.
SNELLEN_INLINE constexpr int get_filter_point_count(Variant variant) {
  return get_tile_size(variant) + 2;
}

SNELLEN_INLINE constexpr int get_filter_point(int point) {
  return point < kMaxFilterPoints ? point : kMaxFilterPoints - 1;
}

/// Where a point's `tile_count` blocks start within a plane. Points that share a filter point are adjacent,
/// so that one GEMM covers them. A block of padding after each such group spreads the points over the cache
/// sets.
SNELLEN_INLINE constexpr std::ptrdiff_t get_point_offset(Variant variant, int column, int row,
                                                         std::ptrdiff_t tile_count) {
  constexpr int kShared = kMaxFilterPoints - 1;
  const int point_count = get_point_count(variant);
  const int index = variant != Variant::f4_stride2 || column < kShared
                        ? column * point_count + row
                        : kShared * point_count + row * (point_count - kShared) + column - kShared;
  return index * tile_count + get_filter_point(column) * get_filter_point_count(variant) +
         get_filter_point(row);
}

/// A tap's coefficient in a filter point: the Lagrange weight times a power of the abscissa.
constexpr float get_filter_factor(Variant variant, int point, int tap) {
  constexpr float kF2Factors[][3] = {{1, 0, 0}, {0.5F, 0.5F, 0.5F}, {0.5F, -0.5F, 0.5F}, {0, 0, 1}};
  if (variant == Variant::f2) return kF2Factors[point][tap];
  constexpr float kAbscissas[] = {0, kA, -kA, kB, -kB};
  constexpr float kLagrange[] = {1, -1 / 1.5F, -1 / 1.5F, 1 / 6.0F, 1 / 6.0F};
  const int stride = get_stride(variant);
  const int unmixed_tap = stride == 1 ? 2 : 1;
  if (point == kMaxFilterPoints - 1) return tap == unmixed_tap ? 1 : 0;
  if (tap % stride != 0) return 0;
  float factor = kLagrange[point];
  for (int power = 0; power < tap / stride; ++power) factor *= kAbscissas[point];
  return factor;
}

}  // namespace snellen::detail::winograd

namespace snellen::detail {

/// Upper bounds on an fp32 tensor.
struct TensorBounds {
  float max_abs;   ///< Of any value.
  float max_norm;  ///< The L2 norm of any pixel's channels in one group of planes.
};

/// Transforms the input windows of a grid of output tiles into points[plane][point][tile], each point at
/// winograd::get_point_offset().
struct WinogradInputParams {
  Tensor source;
  Rect tiles;  ///< The top left corner of the first window, and the number of tiles along each axis.
  const ChannelBlock* zero_point;
  ChannelBlock* points;
  std::ptrdiff_t plane_stride;  ///< In channel blocks.
};

/// Transforms one plane of points[point][tile] into accumulators[row][column], in whole tiles.
struct WinogradOutputParams {
  const ChannelBlock* points;
  Size tiles;
  const ChannelBlock* bias;
  ChannelBlock* accumulators;
};

/// A linear 1x1 between fp32 tensors, with at most kMaxOutputs output channels.
struct ProjectionParams {
  static constexpr int kMaxOutputs = 3;

  Tensor source;
  const ChannelBlock* weights;  ///< [plane][kMaxOutputs], with a lane for each input channel.
  const ChannelBlock* bias;
  Tensor output;
};

/// Windows are clipped at the edges of the source.
enum class PoolKind { window3_stride2, window5_stride1 };

/// Sixteen boxes that NMS has kept, as a structure of arrays. Unused lanes are zero.
struct BoxBlock {
  ChannelBlock x1, y1, x2, y2, area, group;
};

struct KernelTable {
  Isa isa;
  GemmConfig gemm_configs[3];

  /// Computes one Winograd filter point along one axis, from three runs of `count` blocks and their factors.
  void (*combine_taps)(const ChannelBlock* taps, std::ptrdiff_t count, const float* factors,
                       ChannelBlock* output);
  /// `group_size` divides the tensor's plane count.
  TensorBounds (*measure_bounds)(const Tensor&, int group_size);
  void (*apply_post_ops)(const PostOpsParams&);
  void (*project_channels)(const ProjectionParams&);
  void (*transform_winograd_input[winograd::kVariantCount])(const WinogradInputParams&);    ///< By variant.
  void (*transform_winograd_output[winograd::kVariantCount])(const WinogradOutputParams&);  ///< By variant.
  void (*max_pool)(PoolKind, const Tensor& source, const Tensor& output);
  /// Whether any of `count` boxes has the same `group` as `box`, and an IoU with it above `iou_threshold`.
  bool (*has_overlap)(const BoxBlock* boxes, int count, const Box& box, float group, float iou_threshold);

  /// Null if this instruction set or this build has no GEMM of that type. fp32 is always present, and first.
  const GemmConfig* find_gemm(ComputeType type) const {
    for (const GemmConfig& config : gemm_configs) {
      if (config.type == type && config.run_gemm != nullptr) return &config;
    }
    return nullptr;
  }

  /// The fastest GEMM that needs no calibration.
  const GemmConfig& get_accurate_gemm() const {
#ifdef __aarch64__
    // A header-only build without -march runs `neon` on such a core, whose fp32 is as fast or faster.
    if (has_dot_product()) return gemm_configs[0];
#endif
    const GemmConfig* const int16 = find_gemm(ComputeType::int16);
    return int16 != nullptr ? *int16 : gemm_configs[0];
  }
};

}  // namespace snellen::detail

namespace snellen::detail {

enum class ConvAlgorithm {
  direct,
  winograd,
  projection,  ///< Dot products along the channels, for a linear 1x1 whose outputs would fill few of a GEMM's
               ///< lanes.
  rgb_stride4,  ///< See RgbStride4Conv.
};

/// Its padding is kernel_size / 2.
struct Conv {
  std::string name;
  int kernel_size = 1;
  int stride = 1;
  PostOps post_ops;
  ChannelLayout input;
  ChannelLayout output;
  ChannelLayout residual;  ///< Of the output's previous content, for PostOps::add_residual.

  const KernelTable* kernels = nullptr;
  const GemmConfig* gemm = nullptr;
  ConvAlgorithm algorithm = ConvAlgorithm::direct;
  bool has_small_tiles = false;  ///< Whether Winograd's algorithm at stride 1 is F(2, 3).

  int k_group_count = 0;  ///< The k-groups of each input block that hold channels.
  int k_block = 0;  ///< Steps between flushes of the int32 accumulators. It is whole taps, or divides one.
  std::uint8_t* weights = nullptr;  ///< [filter point][block][tap][plane][k-group][output lane]
  Bytes owned_weights;              ///< Empty if `weights` is in the network's pool.

  std::vector<ChannelBlock> weight_scale;  ///< [filter point][block]
  std::vector<ChannelBlock> bias;          ///< [block]

  winograd::Variant get_winograd_variant() const {
    if (stride == 2) return winograd::Variant::f4_stride2;
    return has_small_tiles ? winograd::Variant::f2 : winograd::Variant::f4;
  }

  /// Winograd's algorithm is a 1x1 GEMM at each of its points.
  int get_filter_point_count() const {
    const int side = winograd::get_filter_point_count(get_winograd_variant());
    return algorithm == ConvAlgorithm::winograd ? side * side : 1;
  }
  int get_tap_count() const { return algorithm == ConvAlgorithm::winograd ? 1 : kernel_size * kernel_size; }
  int get_step_count() const { return get_tap_count() * input.get_plane_count(); }

  /// Of one output block at one filter point.
  std::size_t get_weight_block_bytes() const {
    return static_cast<std::size_t>(get_step_count()) * k_group_count * gemm->get_weight_group_bytes();
  }
  std::size_t get_weight_bytes() const {
    return get_weight_block_bytes() * output.get_plane_count() * get_filter_point_count();
  }

  /// The index into `weight_scale`, and among the blocks of `weights`.
  std::size_t get_block_index(int filter_point, int block) const {
    return static_cast<std::size_t>(filter_point) * output.get_plane_count() + block;
  }

  /// Points `params` at the weights of up to `max_block_count` output blocks from `block` on.
  void bind_weights(GemmParams& params, int filter_point, int block, int max_block_count) const {
    const std::size_t index = get_block_index(filter_point, block);
    params.weights = weights + index * get_weight_block_bytes();
    params.weight_scale = &weight_scale[index];
    params.step_count = get_step_count();
    params.k_block = k_block;
    params.k_group_count = k_group_count;
    params.block_count = std::min(max_block_count, output.get_plane_count() - block);
  }

  /// The factor that quantizes `source` to int16. u8 needs none: 255 * sqrt(K) stays under kMaxInputNorm.
  float compute_input_multiplier(const Tensor& source) const {
    if (gemm->type != ComputeType::int16 || source.storage == StorageType::u8) return 1;
    const TensorBounds bounds =
        kernels->measure_bounds(source.flatten_rows(), std::min(k_block, source.plane_count));
    const float norm = k_block <= source.plane_count
                           ? bounds.max_norm
                           : bounds.max_norm * std::sqrt(static_cast<float>(k_block) / source.plane_count);
    return 1 / std::max({norm * (1 / kMaxInputNorm), bounds.max_abs * (1 / kMaxInt16), 1e-20F});
  }

  /// Whether the GEMM itself can apply the post-ops and store to `destination`.
  bool can_fuse_post_ops(const Tensor& destination) const {
    if (post_ops.add_upsampled || post_ops.add_residual || destination.flatten_rows().rect.height > 1)
      return false;
    const bool u8_output = destination.storage == StorageType::u8;
    if (post_ops.activation.kind == ActivationKind::identity) return !u8_output;
    return post_ops.activation.kind == ActivationKind::relu && u8_output == (gemm->type == ComputeType::int8);
  }

  /// Computes every plane of `destination` by run_gemm(params), where `params` has its input set.
  /// `accumulators` holds GemmConfig::nr_blocks planes of `destination`'s size.
  template <class RunGemm>
  void compute_planes(GemmParams& params, const RunGemm& run_gemm, ChannelBlock* accumulators,
                      const Tensor& destination, const Tensor& coarse_addend) const {
    const bool fused = can_fuse_post_ops(destination);
    params.pixel_count = destination.rect.width * destination.rect.height;
    params.fuse_relu = fused && post_ops.activation.kind == ActivationKind::relu;
    params.output = fused ? destination.data : reinterpret_cast<std::uint8_t*>(accumulators);
    params.output_block_stride =
        fused ? destination.plane_stride : params.pixel_count * get_block_bytes(StorageType::f32);
    params.output_scale = output.scale.data();
    for (int block = 0; block < output.get_plane_count(); block += params.block_count) {
      bind_weights(params, 0, block, fused ? output.get_plane_count() : gemm->nr_blocks);
      params.bias = &bias[block];
      run_gemm(params);
      for (int i = 0; i < params.block_count && !fused; ++i)
        apply_post_ops(accumulators + i * params.pixel_count, destination.rect.width, block + i, destination,
                       coarse_addend);
    }
  }

  /// Applies the post-ops to one plane of `accumulators`, and writes that plane of `destination`.
  void apply_post_ops(const ChannelBlock* accumulators, int row_stride, int plane, const Tensor& destination,
                      const Tensor& coarse_addend) const {
    const bool pointwise = row_stride == destination.rect.width && !post_ops.add_upsampled;
    kernels->apply_post_ops({accumulators, row_stride, post_ops,
                             (pointwise ? destination.flatten_rows() : destination).slice_planes(plane, 1),
                             output.get_quant_params(plane),
                             (post_ops.add_residual ? residual : output).get_quant_params(plane),
                             coarse_addend.slice_planes(plane, 1)});
  }
};

}  // namespace snellen::detail

// Partitions a rectangle into tiles of nearly equal size.

#include <algorithm>

namespace snellen::detail {

/// The partition depends on shape alone, so the thread count cannot change a result.
class Tiling {
 public:
  /// A tile is at most `max_width` wide and holds at most `max_pixels`, but is at least `alignment` high. Its
  /// edges are multiples of `alignment` from the corner of `rect`.
  Tiling(Rect rect, int max_width, int max_pixels, int alignment)
      : rect_(rect),
        alignment_(alignment),
        unit_columns_(ceil_div(rect.width, alignment)),
        unit_rows_(ceil_div(rect.height, alignment)),
        columns_(ceil_div(unit_columns_, max_width / alignment)),
        max_tile_rows_(std::clamp(max_pixels / (ceil_div(unit_columns_, columns_) * alignment * alignment), 1,
                                  unit_rows_)),
        rows_(ceil_div(unit_rows_, max_tile_rows_)) {}

  /// Adds a row of tiles if that makes their count even, so that two threads finish together.
  Tiling with_even_count() const {
    Tiling result = *this;
    if (size() % 2 == 1 && rows_ < unit_rows_) ++result.rows_;
    return result;
  }

  int size() const { return columns_ * rows_; }

  /// It also bounds the tiles of any horizontal band of the same rectangle.
  Size get_max_tile_size() const {
    return {ceil_div(unit_columns_, columns_) * alignment_, max_tile_rows_ * alignment_};
  }

  Rect operator[](int index) const {
    const int row = index / columns_;
    const int column = index % columns_;
    const int x = get_boundary(column, columns_, unit_columns_);
    const int y = get_boundary(row, rows_, unit_rows_);
    return {rect_.x + x, rect_.y + y,
            std::min(get_boundary(column + 1, columns_, unit_columns_), rect_.width) - x,
            std::min(get_boundary(row + 1, rows_, unit_rows_), rect_.height) - y};
  }

 private:
  int get_boundary(int index, int part_count, int unit_count) const {
    return static_cast<int>(static_cast<long long>(index) * unit_count / part_count) * alignment_;
  }

  Rect rect_;
  int alignment_;
  int unit_columns_;  ///< In units of `alignment_`, as are the other counts of rows.
  int unit_rows_;
  int columns_;
  int max_tile_rows_;
  int rows_;
};

}  // namespace snellen::detail

namespace snellen::detail {

/// The input is packed once for each column of taps and each phase of the stride, at the output's width. The
/// pixels of a band are then consecutive for every tap, and taps in one column differ by whole rows.
class DirectConv {
 public:
  DirectConv(const Conv& conv, BumpAllocator& scratch)
      : conv_(conv),
        max_pixels_(get_max_band_pixels(conv)),
        step_offsets_(scratch.allocate<std::int32_t>(conv.get_step_count())),
        packed_(scratch.allocate<std::uint8_t>(
            get_packed_plane_stride(max_pixels_ + count_extra_rows(0) * kMaxWidth) * conv.kernel_size *
            get_phase_count() * conv.input.get_plane_count())),
        accumulators_(scratch.allocate<ChannelBlock>(std::ptrdiff_t{max_pixels_} * conv.gemm->nr_blocks)) {}

  /// A 1x1 may run in place.
  void run(const Tensor& input, const Tensor& output, const Tensor& coarse_addend) const {
    if (conv_.kernel_size == 1 && !conv_.post_ops.add_upsampled) {
      // Where the rows are contiguous, bands need not be whole rows, and can be whole register tiles.
      const Tensor source = input.crop(output.rect).flatten_rows();
      const Tensor destination = output.flatten_rows();
      if (source.rect.height == 1 && destination.rect.height == 1) return run_pointwise(source, destination);
    }
    const Tiling bands(output.rect, std::min(kMaxWidth, max_pixels_), max_pixels_, 1);
    for (int index = 0; index < bands.size(); ++index)
      run_band(input, output.crop(bands[index]), coarse_addend);
  }

 private:
  static constexpr int kMaxWidth = 96;

  /// A 1x1's band is about one L1 cache of fp32 input, in whole register tiles. Bands are larger where rows
  /// are shared between taps or the weights exceed the L2 cache.
  static int get_max_band_pixels(const Conv& conv) {
    if (conv.kernel_size > 1 || conv.get_weight_bytes() > 256 * 1024) return 240;
    return std::clamp(480 / conv.input.get_plane_count() / 12 * 12, 48, 240);
  }

  /// Both tensors are one row.
  void run_pointwise(Tensor source, const Tensor& destination) const {
    source.rect = destination.rect;
    const Rect row = destination.rect;
    const int band_pixels = std::min(
        max_pixels_, round_up(ceil_div(row.width, ceil_div(row.width, max_pixels_)), conv_.gemm->mr));
    for (int x = row.x; x < row.right(); x += band_pixels)
      run_band(source, destination.crop({x, row.y, std::min(band_pixels, row.right() - x), 1}), {});
  }

  void run_band(const Tensor& input, const Tensor& band, const Tensor& coarse_addend) const {
    GemmParams gemm{};
    gemm.step_offsets = step_offsets_;

    const bool pointwise = conv_.kernel_size == 1;
    const Tensor source = pointwise ? input.crop(band.rect).flatten_rows() : input;
    if (pointwise && !needs_packing(source, band)) {
      gemm.input = source.data;
      gemm.input_scale = 1;
      set_step_offsets(0, 0, source.plane_stride);
    } else {
      gemm.input = packed_;
      gemm.input_scale = 1 / pack_band(source, pointwise ? source.rect : band.rect);
    }

    conv_.compute_planes(gemm, conv_.gemm->run_gemm, accumulators_, band, coarse_addend);
  }

  /// A 1x1 reads its input unpacked if that is contiguous, of the compute type, addressable by int32 offsets,
  /// and not overwritten before it is read.
  bool needs_packing(const Tensor& source, const Tensor& band) const {
    const bool same_type = source.storage == StorageType::f32
                               ? conv_.gemm->type == ComputeType::fp32
                               : conv_.gemm->type == ComputeType::int8 && !conv_.gemm->signed_input;
    const std::ptrdiff_t span = source.plane_count * source.plane_stride;
    const std::less<> is_before;
    const bool overlaps =
        is_before(band.data, source.data + span) &&
        is_before(source.data, band.data + conv_.output.get_plane_count() * band.plane_stride);
    const bool single_gemm =
        !conv_.can_fuse_post_ops(band) && conv_.output.get_plane_count() <= conv_.gemm->nr_blocks;
    return !same_type || source.rect.height > 1 || span > INT32_MAX || (overlaps && !single_gemm);
  }

  int get_phase_count() const { return std::min(conv_.stride, conv_.kernel_size); }
  int count_extra_rows(int phase) const { return (conv_.kernel_size - 1 - phase) / conv_.stride; }
  std::ptrdiff_t get_packed_plane_stride(int pixel_count) const {
    return round_to_odd_cache_lines(pixel_count * conv_.gemm->get_input_block_bytes());
  }

  void set_step_offsets(int tap, std::ptrdiff_t first, std::ptrdiff_t plane_stride) const {
    const int plane_count = conv_.input.get_plane_count();
    for (int plane = 0; plane < plane_count; ++plane)
      step_offsets_[tap * plane_count + plane] = static_cast<std::int32_t>(first + plane * plane_stride);
  }

  /// Also sets the step offsets. Returns the multiplier that it applied.
  float pack_band(const Tensor& input, Rect band) const {
    const int kernel_size = conv_.kernel_size;
    const int stride = conv_.stride;
    const int plane_count = input.plane_count;
    const Rect window{band.x * stride - kernel_size / 2, band.y * stride - kernel_size / 2,
                      (band.width - 1) * stride + kernel_size, (band.height - 1) * stride + kernel_size};
    const float multiplier = conv_.compute_input_multiplier(input.crop(intersect(window, input.rect)));
    const std::ptrdiff_t row_bytes = band.width * conv_.gemm->get_input_block_bytes();
    PackInputParams params{input, {}, stride, conv_.input.zero_point.data(), multiplier, packed_, 0};
    for (int phase = 0; phase < get_phase_count(); ++phase) {
      for (int column = 0; column < kernel_size; ++column) {
        params.grid = {window.x + column, window.y + phase, band.width,
                       band.height + count_extra_rows(phase)};
        params.plane_stride = get_packed_plane_stride(params.grid.width * params.grid.height);
        conv_.gemm->pack_input(params);
        for (int row = phase, row_offset = 0; row < kernel_size; row += stride, ++row_offset) {
          set_step_offsets(row * kernel_size + column, params.packed - packed_ + row_offset * row_bytes,
                           params.plane_stride);
        }
        params.packed += plane_count * params.plane_stride;
      }
    }
    return multiplier;
  }

  const Conv& conv_;
  int max_pixels_;
  std::int32_t* step_offsets_;
  std::uint8_t* packed_;
  ChannelBlock* accumulators_;
};

}  // namespace snellen::detail

// A 6x6 convolution with stride 4 and padding 1, on rows of packed RGB.

#include <algorithm>
#include <array>
#include <cstdint>

// One convolution's weights as the model file stores them, and the exact transformations applied at load.

#include <cstddef>
#include <vector>

// Checks and converts the F32 and F16 arrays of a model file, which may be at any alignment.

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace snellen::detail {

/// The compiler's generic vectors need no instruction-set tag, and stay vectors in a build for size.
using Float4 = float __attribute__((vector_size(16)));

struct StoredFloats {
  const void* data = nullptr;
  bool is_f16 = false;

  /// Whether the first `count` are finite and under 2^40, which leaves headroom to square and sum. It tests
  /// the bits, which -ffast-math cannot optimise away.
  [[gnu::hot, gnu::noinline]] bool is_in_range(std::size_t count) const {
    constexpr std::uint32_t kSignBit = 0x80000000U;
    const std::uint32_t signs = is_f16 ? 0x80008000U : kSignBit;
    // Adding it to a magnitude that is out of range carries into the sign bit.
    const std::uint32_t headroom = is_f16 ? 0x04000400U : kSignBit - ((127U + 40U) << 23U);
    const std::size_t size = count * get_element_bytes();
    Bits4 carries{};
    std::size_t offset = 0;
    for (; offset + sizeof(Bits4) <= size; offset += sizeof(Bits4))
      carries |= (load_unaligned<Bits4>(get_bytes() + offset) & ~signs) + headroom;
    Bits4 tail{};
    if (offset < size) std::memcpy(&tail, get_bytes() + offset, size - offset);
    carries |= (tail & ~signs) + headroom;
    return ((carries[0] | carries[1] | carries[2] | carries[3]) & signs) == 0;
  }

  /// Converts `count` values from index `first`, which are in range.
  [[gnu::hot, gnu::noinline]] void read(std::size_t first, std::size_t count, float* destination) const {
    const char* source = get_bytes() + first * get_element_bytes();
    if (!is_f16) {
      std::memcpy(destination, source, count * sizeof(float));
      return;
    }
    for (; count >= 4; count -= 4, source += sizeof(Half4), destination += 4) {
      const Float4 values = convert_f16(load_unaligned<Half4>(source));
      std::memcpy(destination, &values, sizeof values);
    }
    for (; count > 0; --count, source += sizeof(std::uint16_t))
      *destination++ = convert_f16(Half4{load_unaligned<std::uint16_t>(source)})[0];
  }

 private:
  using Bits4 = std::uint32_t __attribute__((vector_size(16)));
  using Half4 = std::uint16_t __attribute__((vector_size(8)));

  const char* get_bytes() const { return static_cast<const char*>(data); }
  std::size_t get_element_bytes() const { return is_f16 ? sizeof(std::uint16_t) : sizeof(float); }

  /// It is exact, and involves no fp32 denormal. An F16 denormal is first read as if it had a leading 1.
  SNELLEN_INLINE static Float4 convert_f16(Half4 halves) {
    constexpr float kMinNormal = 1.0F / (1 << 14);
    const Bits4 bits = __builtin_convertvector(halves, Bits4);
    const auto normal = reinterpret_cast<Float4>(((bits & 0x7FFFU) << 13U) + ((127U - 15U) << 23U));
    const Float4 denormal = normal + normal - kMinNormal;
    const Float4 magnitude = denormal < normal ? denormal : normal;
    return reinterpret_cast<Float4>(reinterpret_cast<Bits4>(magnitude) | ((bits & 0x8000U) << 16U));
  }
};

}  // namespace snellen::detail

namespace snellen::detail {

/// The calibrated statistics of one channel.
struct ChannelRange {
  float min = 0;
  float max = 0;
  float mean = 0;
};

/// Refers to the arrays of a model file, or of a ConvWeights.
struct ConvWeightsView {
  int output_count;
  int input_count;
  int kernel_size;
  StoredFloats values;  ///< [output][input][row][column]
  StoredFloats bias;

  int get_tap_count() const { return kernel_size * kernel_size; }
  std::size_t get_row_length() const { return static_cast<std::size_t>(input_count) * get_tap_count(); }

  /// Writes the get_row_length() weights of `output`.
  void read_row(int output, float* row) const {
    values.read(output * get_row_length(), get_row_length(), row);
  }

  float get_bias(int output) const {
    float value = 0;
    bias.read(output, 1, &value);
    return value;
  }
};

struct ConvWeights {
  int output_count = 0;
  int input_count = 0;
  int kernel_size = 1;
  std::vector<float> values;  ///< [output][input][row][column]
  std::vector<float> bias;

  ConvWeights(int outputs, int inputs, int kernel_side)
      : output_count(outputs),
        input_count(inputs),
        kernel_size(kernel_side),
        values(get_offset(output_count, 0, 0)),
        bias(static_cast<std::size_t>(output_count)) {}

  int get_tap_count() const { return kernel_size * kernel_size; }
  operator ConvWeightsView() const {
    return {output_count, input_count, kernel_size, {values.data()}, {bias.data()}};
  }
  float& at(int output, int input, int tap) { return values[get_offset(output, input, tap)]; }
  float at(int output, int input, int tap) const { return values[get_offset(output, input, tap)]; }

  /// Appends the output channels of another convolution of the same input.
  void append(const ConvWeights& other) {
    output_count += other.output_count;
    values.insert(values.end(), other.values.begin(), other.values.end());
    bias.insert(bias.end(), other.bias.begin(), other.bias.end());
  }

  /// Outputs first, first + step, and so on.
  ConvWeights select_outputs(int first, int count, int step = 1) const {
    ConvWeights selected(count, input_count, kernel_size);
    selected.fill([&](int output, int input, int tap) { return at(first + output * step, input, tap); });
    for (int output = 0; output < count; ++output) selected.bias[output] = bias[first + output * step];
    return selected;
  }

  /// The weights of `count` input channels from `first`, with a zero bias.
  ConvWeights select_inputs(int first, int count) const {
    ConvWeights selected(output_count, count, kernel_size);
    selected.fill([&](int output, int input, int tap) { return at(output, first + input, tap); });
    return selected;
  }

  template <class Generator>
  void fill(const Generator& generator) {
    auto next = values.begin();
    for (int output = 0; output < output_count; ++output) {
      for (int input = 0; input < input_count; ++input) {
        for (int tap = 0; tap < get_tap_count(); ++tap) *next++ = generator(output, input, tap);
      }
    }
  }

 private:
  std::size_t get_offset(int output, int input, int tap) const {
    return (static_cast<std::size_t>(output) * input_count + input) * get_tap_count() + tap;
  }
};

}  // namespace snellen::detail

namespace snellen::detail {

/// One row of a window is 18 consecutive samples, so the GEMM reads windows in place, with one step for each
/// of their rows. Each image row is converted to the compute type once, into a ring of six.
///
/// The Conv is a 1x1 on the 108 samples of a window, in row-major order.
class RgbStride4Conv {
 public:
  static constexpr int kKernelSize = 6;

  /// Each plane holds one unrolled k-group, so that the packed weights of a row are contiguous. A row is
  /// padded to whole planes.
  static ChannelLayout make_input_layout(const GemmConfig& gemm) {
    const int lanes_per_plane = gemm.k_group * gemm.k_unroll;
    ChannelLayout layout("", kRowSamples, StorageType::u8, 1 / 255.0F, 0, lanes_per_plane);
    const ChannelLayout row = layout;
    for (int i = 1; i < kKernelSize; ++i) layout = layout + row;
    return layout;
  }

  static ConvWeights flatten_weights(const ConvWeights& original) {
    ConvWeights flattened(original.output_count, kKernelSize * kRowSamples, 1);
    flattened.bias = original.bias;
    flattened.fill(
        [&](int output, int input, int /*tap*/) { return original.at(output, input % 3, input / 3); });
    return flattened;
  }

  RgbStride4Conv(const Conv& conv, BumpAllocator& scratch)
      : conv_(conv),
        packed_row_bytes_(
            round_to_odd_cache_lines(count_row_blocks(kMaxWidth) * conv.gemm->get_input_block_bytes())),
        scratch_row_(scratch.allocate<std::uint8_t>(std::ptrdiff_t{3} * count_row_pixels(kMaxWidth))),
        packed_rows_(scratch.allocate<std::uint8_t>(kKernelSize * packed_row_bytes_)),
        accumulators_(scratch.allocate<ChannelBlock>(std::ptrdiff_t{kMaxWidth} * conv.gemm->nr_blocks)) {}

  /// get_row(x, y, count, scratch_row) returns `count` pixels from (x, y), which are zero outside the image.
  /// It may copy them to `scratch_row`.
  template <class GetRow>
  void run(const GetRow& get_row, const Tensor& output) const {
    for (int x = output.rect.x; x < output.rect.right(); x += kMaxWidth) {
      const int width = std::min(kMaxWidth, output.rect.right() - x);
      int next_row = 0;
      for (int y = 0; y < output.rect.height; ++y) {
        for (; next_row < 4 * y + kKernelSize; ++next_row) {
          pack_row(
              get_row(4 * x - 1, 4 * output.rect.y - 1 + next_row, count_row_pixels(width), scratch_row_),
              width, next_row);
        }
        compute_row(4 * y, output.crop({x, output.rect.y + y, width, 1}));
      }
    }
  }

 private:
  static constexpr int kRowSamples = 3 * kKernelSize;
  static constexpr int kMaxWidth = 204;  ///< A multiple of every `mr`, and more than a stage's tile needs.

  /// With the padding of the last window's row.
  int count_row_blocks(int width) const {
    const int padded_samples = round_up(kRowSamples, conv_.gemm->k_group * conv_.gemm->k_unroll);
    return ceil_div(kRgbStride4Elements * (width - 1) + padded_samples, kBlockChannels);
  }
  int count_row_pixels(int width) const { return ceil_div(count_row_blocks(width) * kBlockChannels, 3); }

  std::ptrdiff_t get_row_offset(int row) const { return row % kKernelSize * packed_row_bytes_; }

  void pack_row(const std::uint8_t* samples, int width, int row) const {
    // Packing is element-wise, so 16 consecutive samples can pass for a channel block. The tensor is only
    // read.
    const Tensor blocks{
        const_cast<std::uint8_t*>(samples), {0, 0, count_row_blocks(width), 1}, 1, StorageType::u8};
    conv_.gemm->pack_input(
        {blocks, blocks.rect, 1, conv_.input.zero_point.data(), 1, packed_rows_ + get_row_offset(row), 0});
  }

  void compute_row(int first_row, const Tensor& output) const {
    std::array<std::int32_t, kKernelSize> step_offsets{};
    for (int i = 0; i < kKernelSize; ++i)
      step_offsets[i] = static_cast<std::int32_t>(get_row_offset(first_row + i));
    GemmParams gemm{};
    gemm.input = packed_rows_;
    gemm.step_offsets = step_offsets.data();
    gemm.input_scale = 1;
    const auto run_gemm = [&](GemmParams params) {
      params.k_group_count *= params.step_count / kKernelSize;
      params.step_count = params.k_block = kKernelSize;
      conv_.gemm->run_rgb_stride4_gemm(params);
    };
    conv_.compute_planes(gemm, run_gemm, accumulators_, output, {});
  }

  const Conv& conv_;
  std::ptrdiff_t packed_row_bytes_;
  std::uint8_t* scratch_row_;
  std::uint8_t* packed_rows_;
  ChannelBlock* accumulators_;
};

}  // namespace snellen::detail

// A 3x3 convolution as an input transform, a 1x1 GEMM at each point, and an output transform.

#include <algorithm>
#include <array>

namespace snellen::detail {

class WinogradConv {
 public:
  WinogradConv(const Conv& conv, BumpAllocator& scratch)
      : conv_(conv),
        variant_(conv.get_winograd_variant()),
        tile_size_(winograd::get_tile_size(variant_)),
        chunk_planes_(get_chunk_planes(conv)),
        max_tiles_(get_max_band_tiles()),
        step_offsets_(scratch.allocate<std::int32_t>(conv.get_step_count())),
        points_(scratch.allocate<ChannelBlock>(get_plane_stride(max_tiles_) * conv.input.get_plane_count())),
        products_(scratch.allocate<ChannelBlock>(get_plane_stride(max_tiles_) * chunk_planes_)),
        accumulators_(scratch.allocate<ChannelBlock>(std::ptrdiff_t{max_tiles_} * tile_size_ * tile_size_)) {}

  void run(const Tensor& input, const Tensor& output, const Tensor& coarse_addend) const {
    const Tiling bands(output.rect, max_tiles_ * tile_size_, max_tiles_ * tile_size_ * tile_size_,
                       tile_size_);
    for (int index = 0; index < bands.size(); ++index)
      run_band(input, output.crop(bands[index]), coarse_addend);
  }

 private:
  using InputScales = std::array<float, std::size_t{winograd::kMaxFilterPoints} * winograd::kMaxFilterPoints>;

  /// The output planes whose products are held at once.
  static int get_chunk_planes(const Conv& conv) {
    constexpr int kMaxPlanes = 8;
    const int plane_count = conv.output.get_plane_count();
    return std::min(plane_count,
                    round_up(ceil_div(plane_count, ceil_div(plane_count, kMaxPlanes)), conv.gemm->nr_blocks));
  }

  /// Every band reads all the weights, so it is as large as lets the points and products stay in the L2
  /// cache. Twelve fills the widest register tile.
  int get_max_band_tiles() const {
    constexpr int kCacheBlocks = 4500;
    const int point_count = winograd::get_point_count(variant_);
    const int max_tiles =
        kCacheBlocks / (point_count * point_count * (conv_.input.get_plane_count() + chunk_planes_));
    return std::clamp(max_tiles / 12 * 12, 48 / tile_size_, 60);
  }

  /// In channel blocks. An odd stride keeps the planes in different cache sets.
  std::ptrdiff_t get_plane_stride(int tile_count) const {
    const int last = winograd::get_point_count(variant_) - 1;
    return (winograd::get_point_offset(variant_, last, last, tile_count) + tile_count) | 1;
  }

  /// The points that share a filter point, as one row of pixels in the planes at `blocks`.
  Tensor get_points(ChannelBlock* blocks, int column, int row, int tile_count) const {
    const int last = winograd::get_filter_point_count(variant_) - 1;
    const int sharing = winograd::get_point_count(variant_) - last;
    const int width = tile_count * (column == last ? sharing : 1) * (row == last ? sharing : 1);
    const std::ptrdiff_t plane_stride = get_plane_stride(tile_count) * get_block_bytes(StorageType::f32);
    return {reinterpret_cast<std::uint8_t*>(blocks +
                                            winograd::get_point_offset(variant_, column, row, tile_count)),
            {0, 0, width, 1},
            conv_.input.get_plane_count(),
            StorageType::f32,
            plane_stride,
            plane_stride};
  }

  void run_band(const Tensor& input, const Tensor& band, const Tensor& coarse_addend) const {
    const KernelTable& kernels = *conv_.kernels;
    const Size grid{ceil_div(band.rect.width, tile_size_), ceil_div(band.rect.height, tile_size_)};
    const int tile_count = grid.width * grid.height;
    const std::ptrdiff_t plane_stride = get_plane_stride(tile_count);
    const Rect windows{band.rect.x * conv_.stride - 1, band.rect.y * conv_.stride - 1, grid.width,
                       grid.height};
    kernels.transform_winograd_input[static_cast<int>(variant_)](
        {input, windows, conv_.input.zero_point.data(), points_, plane_stride});
    for (int plane = 0; plane < input.plane_count; ++plane)
      step_offsets_[plane] = static_cast<std::int32_t>(plane * plane_stride * sizeof(ChannelBlock));

    InputScales scales{};
    for (int block = 0; block < conv_.output.get_plane_count(); block += chunk_planes_) {
      multiply_points(block, tile_count, scales);
      for (int i = 0; i < chunk_planes_ && block + i < conv_.output.get_plane_count(); ++i) {
        kernels.transform_winograd_output[static_cast<int>(variant_)](
            {products_ + i * plane_stride, grid, &conv_.bias[block + i], accumulators_});
        conv_.apply_post_ops(accumulators_, grid.width * tile_size_, block + i, band, coarse_addend);
      }
    }
  }

  /// Computes the products of one chunk of output planes from `block` on.
  ///
  /// For int16, the first chunk also quantizes each point in place while it is in the L1 cache, and records
  /// its scale: the points' magnitudes differ widely. A point is measured one iteration early, to hide the
  /// latency of the square root.
  void multiply_points(int block, int tile_count, InputScales& scales) const {
    const bool quantize = block == 0 && conv_.gemm->type == ComputeType::int16;
    const int side = winograd::get_filter_point_count(variant_);
    Tensor next = get_points(points_, 0, 0, tile_count);
    float multiplier = quantize ? conv_.compute_input_multiplier(next) : 1;
    GemmParams gemm{};
    gemm.step_offsets = step_offsets_;
    gemm.output_block_stride = next.plane_stride;
    for (int filter_point = 0, column = 0, row = 0; column < side; ++filter_point) {
      const Tensor points = next;
      if (++row == side) {
        row = 0;
        ++column;
      }
      if (column < side) next = get_points(points_, column, row, tile_count);
      if (quantize) {
        conv_.gemm->pack_input(
            {points, points.rect, 1, nullptr, multiplier, points.data, points.plane_stride});
        scales[filter_point] = 1 / multiplier;
        if (column < side) multiplier = conv_.compute_input_multiplier(next);
      }
      conv_.bind_weights(gemm, filter_point, block, chunk_planes_);
      gemm.input = points.data;
      gemm.input_scale = scales[filter_point];
      gemm.pixel_count = points.rect.width;
      gemm.output = reinterpret_cast<std::uint8_t*>(products_ +
                                                    (reinterpret_cast<ChannelBlock*>(points.data) - points_));
      conv_.gemm->run_gemm(gemm);
    }
  }

  const Conv& conv_;
  winograd::Variant variant_;
  int tile_size_;
  int chunk_planes_;
  int max_tiles_;
  std::int32_t* step_offsets_;
  ChannelBlock* points_;
  ChannelBlock* products_;
  ChannelBlock* accumulators_;
};

}  // namespace snellen::detail

namespace snellen::detail {

/// It does not depend on the size of the input.
inline std::size_t get_scratch_bytes(const Conv& conv) {
  BumpAllocator allocator(nullptr);
  if (conv.algorithm == ConvAlgorithm::direct) static_cast<void>(DirectConv(conv, allocator));
  if (conv.algorithm == ConvAlgorithm::winograd) static_cast<void>(WinogradConv(conv, allocator));
  if (conv.algorithm == ConvAlgorithm::rgb_stride4) static_cast<void>(RgbStride4Conv(conv, allocator));
  return allocator.get_used_bytes();
}

/// Computes `output.rect`, using the first planes of both tensors. `coarse_addend` is for
/// PostOps::add_upsampled. An rgb_stride4 convolution reads no tensor: run it with RgbStride4Conv.
inline void run_conv(const Conv& conv, const Tensor& input, const Tensor& output, const Tensor& coarse_addend,
                     std::uint8_t* scratch) {
  BumpAllocator allocator(scratch);
  const Tensor used_planes = input.slice_planes(0, conv.input.get_plane_count());
  if (conv.algorithm == ConvAlgorithm::direct) {
    DirectConv(conv, allocator).run(used_planes, output, coarse_addend);
  } else if (conv.algorithm == ConvAlgorithm::projection) {
    conv.kernels->project_channels({used_planes.crop(output.rect),
                                    reinterpret_cast<const ChannelBlock*>(conv.weights), conv.bias.data(),
                                    output});
  } else {
    WinogradConv(conv, allocator).run(used_planes, output, coarse_addend);
  }
}

}  // namespace snellen::detail

// Allocates the short-lived buffers of one inference from a block of memory.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace snellen::detail {

/// A deterministic first-fit allocator. The same calls give the same offsets, so an arena without memory
/// plans a run, and threads that each keep an arena over the same memory agree without synchronising.
class Arena {
  struct Deleter {
    Arena* arena;
    std::uint64_t offset;
    void operator()(std::uint8_t* /*data*/) const { arena->deallocate(offset); }
  };

 public:
  static constexpr std::size_t kMaxLiveAllocations = 24;

  using Allocation = std::unique_ptr<std::uint8_t, Deleter>;

  explicit Arena(std::uint8_t* memory = nullptr) : memory_(memory) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  bool is_planning() const { return memory_ == nullptr; }

  /// The size of memory that the calls so far have needed.
  std::uint64_t get_peak_bytes() const { return peak_bytes_; }

  /// Whether an allocation was refused for exceeding kMaxLiveAllocations. Planning checks this, so that it
  /// cannot happen in a real run.
  bool has_overflowed() const { return overflowed_; }

  Allocation allocate(std::uint64_t size) {
    if (live_count_ == spans_.size()) {
      overflowed_ = true;
      return {nullptr, Deleter{}};
    }
    size = round_up<std::uint64_t>(std::max<std::uint64_t>(size, 1), 64);
    std::size_t index = 0;
    std::uint64_t offset = 0;
    while (index < live_count_ && spans_[index].begin < offset + size) offset = spans_[index++].end;
    for (std::size_t i = live_count_++; i > index; --i) spans_[i] = spans_[i - 1];
    spans_[index] = {offset, offset + size};
    peak_bytes_ = std::max(peak_bytes_, offset + size);
    return {is_planning() ? &placeholder_ : memory_ + offset, Deleter{this, offset}};
  }

 private:
  struct Span {
    std::uint64_t begin;
    std::uint64_t end;
  };

  void deallocate(std::uint64_t offset) {
    const Span* const end = std::remove_if(spans_.data(), spans_.data() + live_count_,
                                           [&](const Span& span) { return span.begin == offset; });
    live_count_ = static_cast<std::size_t>(end - spans_.data());
  }

  std::uint8_t* memory_;
  std::array<Span, kMaxLiveAllocations> spans_{};  ///< The live allocations, sorted by offset.
  std::size_t live_count_ = 0;
  std::uint64_t peak_bytes_ = 0;
  bool overflowed_ = false;
  std::uint8_t placeholder_ = 0;  ///< A non-null address while planning, so that the deleter runs.
};

}  // namespace snellen::detail

// The hook through which profiling and calibration see a network run.

#include <chrono>

namespace snellen::detail {

/// Is called after each operation, on the thread that ran it.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void on_conv(const Conv& conv, const Tensor& output, double seconds) = 0;
  virtual void on_step(const char* /*name*/, double /*seconds*/) {}
};

template <class Function>
double measure_seconds(const Function& function) {
  const auto start = std::chrono::steady_clock::now();
  function();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Runs an operation other than a convolution, and reports its time under `name`. `observer` may be null.
template <class Function>
void run_observed(Observer* observer, const char* name, const Function& function) {
  if (observer == nullptr) {
    function();
  } else {
    observer->on_step(name, measure_seconds(function));
  }
}

}  // namespace snellen::detail

// Distributes the tasks of each stage of one inference between threads, by work stealing.

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <new>

// Busy-waiting, for waits of microseconds: shorter than a sleep and a wake-up.

#include <atomic>
#include <thread>

namespace snellen::detail {

template <class Predicate>
void spin_until(const Predicate& predicate) {
  for (int spin_count = 0; !predicate(); ++spin_count) {
    if (spin_count > 2000) std::this_thread::yield();
  }
}

class SpinLock {
 public:
  void lock() {
    spin_until([&] { return !locked_.exchange(true, std::memory_order_acquire); });
  }
  void unlock() { locked_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> locked_{false};
};

}  // namespace snellen::detail

namespace snellen::detail {

/// Every thread passes through every stage, and claims the tasks that are unclaimed. A stage completes when
/// its tasks have, not when all threads have arrived, so a thread that starts late blocks no other.
class TaskScheduler {
 public:
  static std::size_t get_required_bytes(int thread_count) {
    return sizeof(Counter) * static_cast<std::size_t>(thread_count + 1);
  }

  /// For one thread, which needs no memory.
  TaskScheduler() = default;

  /// Initialises get_required_bytes(thread_count) of `memory`. Each thread then uses its own copy of this
  /// object.
  TaskScheduler(std::uint8_t* memory, int thread_count)
      : counters_(reinterpret_cast<Counter*>(memory)), thread_count_(thread_count) {
    for (int index = 0; index <= thread_count; ++index) new (counters_ + index) Counter;
  }

  /// A thread starts on its own contiguous range of tasks, whose data its cache holds from the previous
  /// stage, and then steals from the other threads' ranges.
  template <class Task>
  void run_stage(int thread_index, int task_count, const Task& task) {
    if (thread_count_ == 1) {
      for (int index = 0; index < task_count; ++index) task(index);
      return;
    }
    std::atomic<int>& completed_count = counters_[thread_count_].value;
    for (int iteration = 0; iteration < thread_count_; ++iteration) {
      const int owner = (thread_index + iteration) % thread_count_;
      const int begin = first_task_ + static_cast<int>(std::int64_t{task_count} * owner / thread_count_);
      const int end = first_task_ + static_cast<int>(std::int64_t{task_count} * (owner + 1) / thread_count_);
      std::atomic<int>& next_task = counters_[owner].value;
      for (int expected = next_task.load(); std::max(expected, begin) < end;) {
        const int claimed = std::max(expected, begin);
        if (!next_task.compare_exchange_weak(expected, claimed + 1)) continue;
        task(claimed - first_task_);
        ++completed_count;
      }
    }
    first_task_ += task_count;
    spin_until([&] { return completed_count.load() >= first_task_; });
  }

 private:
  /// Tasks are numbered consecutively across stages, so a counter is never reset.
  struct alignas(64) Counter {
    std::atomic<int> value{0};
  };

  Counter* counters_ = nullptr;  ///< The next task of each thread's range, then the count of completed tasks.
  int thread_count_ = 1;
  int first_task_ = 0;  ///< Of the current stage.
};

}  // namespace snellen::detail

namespace snellen::detail {

/// A tensor that owns its allocation in an arena.
struct ArenaTensor : Tensor {
  Arena::Allocation allocation{nullptr, {}};

  const Tensor& view() const { return *this; }
};

/// Every thread runs the whole network function with a context of its own. All allocate in the same order,
/// between stages, and compute only inside stages. A context without memory skips the stages, and so measures
/// the memory that a run needs.
class ExecutionContext {
 public:
  struct Memory {
    std::uint8_t* shared = nullptr;
    std::uint8_t* local = nullptr;
    std::uint8_t* conv_scratch = nullptr;
  };

  ExecutionContext(const KernelTable& kernels, Memory memory, TaskScheduler scheduler = {},
                   int thread_index = 0, Observer* observer = nullptr)
      : kernels_(kernels),
        shared_arena_(memory.shared),
        local_arena_(memory.local),
        conv_scratch_(memory.conv_scratch),
        scheduler_(scheduler),
        thread_index_(thread_index),
        observer_(observer) {}

  Arena& get_shared_arena() { return shared_arena_; }
  Arena& get_local_arena() { return local_arena_; }

  /// A whole feature map, visible to all threads.
  ArenaTensor allocate_shared(Size size, int plane_count, StorageType storage) {
    return allocate_tensor(shared_arena_, size, plane_count, storage);
  }

  /// A thread-local buffer for one tile at a time. Tensor::reshape_to gives it each tile's coordinates.
  ArenaTensor allocate_local(Size size, int plane_count, StorageType storage) {
    return allocate_tensor(local_arena_, size, plane_count, storage);
  }

  /// Runs task(0) to task(task_count - 1) across the threads, and returns when all have completed.
  template <class Task>
  void run_stage(int task_count, const Task& task) {
    if (!shared_arena_.is_planning()) scheduler_.run_stage(thread_index_, task_count, task);
  }

  template <class Task>
  void run_stage(const Tiling& tiles, const Task& task) {
    run_stage(tiles.size(), [&](int index) { task(tiles[index]); });
  }

  void run_conv(const Conv& conv, const Tensor& input, const Tensor& output,
                const Tensor& coarse_addend = {}) const {
    run_conv_with(conv, output, [&](std::uint8_t* scratch) {
      detail::run_conv(conv, input, output, coarse_addend, scratch);
    });
  }

  /// For a convolution whose input is not a tensor: compute(scratch) writes `output`.
  template <class Compute>
  void run_conv_with(const Conv& conv, const Tensor& output, const Compute& compute) const {
    const auto run = [&] { compute(conv_scratch_); };
    if (observer_ == nullptr) {
      run();
    } else {
      observer_->on_conv(conv, output, measure_seconds(run));
    }
  }

  void run_max_pool(PoolKind kind, const Tensor& input, const Tensor& output) const {
    run_step("pool", [&] { kernels_.max_pool(kind, input, output); });
  }

  /// Runs `function`, which a profile lists under `name`.
  template <class Function>
  void run_step(const char* name, const Function& function) const {
    run_observed(observer_, name, function);
  }

 private:
  static ArenaTensor allocate_tensor(Arena& arena, Size size, int plane_count, StorageType storage) {
    Arena::Allocation allocation = arena.allocate(
        static_cast<std::uint64_t>(Tensor::get_dense_plane_stride(size, storage)) * plane_count);
    if (arena.is_planning()) return {{nullptr, to_rect(size), plane_count, storage}, std::move(allocation)};
    return {Tensor::make_dense(allocation.get(), to_rect(size), plane_count, storage), std::move(allocation)};
  }

  const KernelTable& kernels_;
  Arena shared_arena_;
  Arena local_arena_;
  std::uint8_t* conv_scratch_;
  TaskScheduler scheduler_;
  int thread_index_;
  Observer* observer_;
};

/// Tiles small enough for a chain of layers to stay in the L2 cache, aligned to Winograd's output tiles.
inline Tiling make_stage_tiling(const Tensor& tensor) {
  const int max_pixels = std::clamp(6144 / tensor.plane_count, 480, 1536);
  return Tiling(tensor.rect, 96, max_pixels, winograd::kTileSize).with_even_count();
}

}  // namespace snellen::detail

namespace snellen::detail {

/// Packed RGB, and its arena allocation if it is a copy.
struct ResizedImage {
  RgbRows rows;
  Arena::Allocation allocation{nullptr, {}};
};

/// Packed RGB that already has the size is not copied.
inline bool needs_resizing(const ImageView& image, Size size) {
  return image.size() != size || !as_rgb(image);
}

/// `pixels` has room for packed RGB of `size`, if needs_resizing().
inline RgbRows resize_input_into(ExecutionContext& context, const ImageView& image, Size size, Filter filter,
                                 std::uint8_t* pixels) {
  constexpr int kBandRows = 128;
  if (const auto rows = as_rgb(image); rows && rows->size == size) return *rows;
  const std::ptrdiff_t stride = std::ptrdiff_t{3} * size.width;
  const Arena::Allocation scratch =
      context.get_local_arena().allocate(resample_scratch_bytes(image, size, filter));
  context.run_stage(Tiling(to_rect({1, size.height}), 1, kBandRows, 1).with_even_count(), [&](Rect band) {
    context.run_step("resize", [&] {
      resample_rows(image, size, filter, band.y, band.height, pixels + band.y * stride, stride,
                    scratch.get());
    });
  });
  return {pixels, stride, size};
}

inline ResizedImage resize_input(ExecutionContext& context, const ImageView& image, Size size,
                                 Filter filter) {
  ResizedImage resized{};
  if (needs_resizing(image, size))
    resized.allocation = context.get_shared_arena().allocate(std::uint64_t{3} * size.area());
  resized.rows = resize_input_into(context, image, size, filter, resized.allocation.get());
  return resized;
}

}  // namespace snellen::detail

// A network together with the kernels and the precision that its weights were packed for.

#include <string>
#include <utility>

// Shared ownership that is never null.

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

// Selects the kernel table for this CPU.

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

// Instantiates the kernels for one instruction-set tag.

// The choice between exactness and speed.

#include <array>
#include <cstddef>

namespace snellen {

enum class Precision {
  fp32,      ///< 32-bit floating point throughout.
  accurate,  ///< The fastest that needs no calibration: int16 products, or fp32 on ARM from the dot product
             ///< on.
  fast,      ///< int8, where the CPU runs it faster. The model must be calibrated.
};

/// @return The name of `precision`'s enumerator.
inline const char* to_string(Precision precision) {
  constexpr std::array kNames{"fp32", "accurate", "fast"};
  return kNames[static_cast<std::size_t>(precision)];
}

// A build that defines SNELLEN_PRECISION as one of the names above holds only the kernels that it needs.
#ifdef SNELLEN_PRECISION
inline constexpr Precision kDefaultPrecision = Precision::SNELLEN_PRECISION;
constexpr bool is_built(Precision precision) {
  return precision == kDefaultPrecision;
}
#else
inline constexpr Precision kDefaultPrecision = Precision::accurate;
constexpr bool is_built(Precision /*precision*/) {
  return true;
}
#endif

}  // namespace snellen

// From accumulators to activations in one pass: upsampled addend, activation, residual and quantization.

#include <type_traits>

// Loads one vector of a channel block, from either storage type.

namespace snellen::detail {

template <class V>
SNELLEN_INLINE typename V::FloatVector load_vector(const ChannelBlock& block, int lane) {
  return V::FloatVector::load_aligned(block.lanes + lane);
}

/// u8 subtracts `zero_point`; f32 ignores it.
template <class V, StorageType S>
SNELLEN_INLINE typename V::FloatVector load_vector(const std::uint8_t* block, int lane,
                                                   typename V::FloatVector zero_point) {
  if constexpr (S == StorageType::f32) {
    return load_vector<V>(*reinterpret_cast<const ChannelBlock*>(block), lane);
  } else {
    return xsimd::to_float(V::load_u8(block + lane)) - zero_point;
  }
}

/// As load_vector, for every vector of a block.
template <class V, StorageType S, class F, int N>
SNELLEN_INLINE void load_block(const std::uint8_t* block, const F (&zero_point)[N], F* values) {
  if constexpr (S == StorageType::u8 && V::kConvertsWholeBlocks) {
    V::load_u8_block(block, zero_point, values);
  } else {
    SNELLEN_UNROLL
    for (int v = 0; v < N; ++v) values[v] = load_vector<V, S>(block, v * V::kLanes, zero_point[v]);
  }
}

/// Loads a scale or a zero point. An f32 tensor has neither: `blocks` is not read, and the result is 1.
template <class V, StorageType S>
SNELLEN_INLINE typename V::FloatVector load_quant_param(const ChannelBlock* blocks, int plane, int lane) {
  if constexpr (S == StorageType::f32) {
    return typename V::FloatVector(1.0F);
  } else {
    return load_vector<V>(blocks[plane], lane);
  }
}

}  // namespace snellen::detail

// Narrows whole channel blocks to u8, on an instruction set whose blocks are four vectors.

// The logistic function, on vectors.

#include <type_traits>

namespace snellen::detail {

/// Without this, GCC reorders the interleaved values back into one dependency chain each.
template <class Vector>
SNELLEN_INLINE void prevent_reordering(Vector& vector) {
  if constexpr (std::is_class_v<Vector>) {
    prevent_reordering(vector.data);
  } else {
#ifdef __SSE2__
    asm volatile("" : "+v"(vector));
#else
    asm volatile("" : : "w"(vector));  // As an output, it would cost GCC a copy of many of them.
#endif
  }
}

/// values[i] = generator(i), unrolled, and complete before any later instruction.
template <class F, int N, class Generator>
SNELLEN_INLINE void generate_vectors(F (&values)[N], const Generator& generator) {
  SNELLEN_UNROLL
  for (int i = 0; i < N; ++i) {
    values[i] = generator(i);
#ifdef __SSE2__
    prevent_reordering(values[i]);
#endif
  }
#ifndef __SSE2__
  // Only afterwards, so that the compiler can interleave the generator's instructions for an in-order core.
  SNELLEN_UNROLL
  for (int i = 0; i < N; ++i) prevent_reordering(values[i]);
#endif
}

/// 1 + e^-x, as 1 + 2^exponent * 2^fraction with a minimax polynomial for the last factor. The relative error
/// is under 3e-6, or 2e-3 if Approximate.
template <class V, bool Approximate, class F, int N>
SNELLEN_INLINE void compute_logistic_denominators(const F (&x)[N], F (&result)[N]) {
  F t[N];
  F f[N];
  typename V::IntVector exponents[N];
  generate_vectors(t, [&](int i) { return x[i] * F(-1.44269504F); });
  if constexpr (V::kHasScalef) {
#if __FINITE_MATH_ONLY__  // The compiler then divides by an estimate, which makes NaN of infinity.
    generate_vectors(t, [&](int i) { return xsimd::min(t[i], F(64.0F)); });
#endif
    generate_vectors(f, [&](int i) { return V::get_fraction(t[i]); });
  } else {
    generate_vectors(
        t, [&](int i) { return xsimd::min(xsimd::max(t[i], F(-64.0F)), F(64.0F)); });  // To fit the exponent.
    generate_vectors(exponents, [&](int i) { return V::round_to_int(t[i] - F(0.5F)); });
    generate_vectors(f, [&](int i) { return t[i] - xsimd::to_float(exponents[i]); });
  }
  const auto apply_horner_step = [&](float coefficient) {
    generate_vectors(result, [&](int i) { return V::fma(result[i], f[i], F(coefficient)); });
  };
  if constexpr (Approximate) {
    generate_vectors(result, [&](int i) { return V::fma(F(0.33718944F), f[i], F(0.65763628F)); });
    apply_horner_step(1.0017248F);
  } else {
    generate_vectors(result, [&](int i) { return V::fma(F(0.013534168F), f[i], F(0.052011464F)); });
    apply_horner_step(0.24144275F);
    apply_horner_step(0.69300383F);
    apply_horner_step(1.0000026F);
  }
  if constexpr (V::kHasScalef) {
    generate_vectors(result, [&](int i) { return V::scale_by_power(result[i], t[i]); });
  } else {
    generate_vectors(result, [&](int i) { return V::add_to_exponent(result[i], exponents[i]); });
  }
  generate_vectors(result, [&](int i) { return result[i] + F(1.0F); });
}

}  // namespace snellen::detail

namespace snellen::detail {

/// store_u8_blocks rounds down, so its callers fold this into the last term that they add.
inline constexpr float kU8RoundingOffset = 0.5F;

/// Stores floor(values), saturated, to N / 4 consecutive blocks. It needs V::kConvertsWholeBlocks.
template <class V, class F, int N>
SNELLEN_INLINE void store_u8_blocks(std::uint8_t* destination, const F (&values)[N]) {
  typename V::Accumulator words[N];
  typename V::Accumulator shorts[N / 2];
  typename V::Accumulator bytes[N / 4];
  generate_vectors(words, [&](int i) { return V::convert_to_top_byte(values[i]); });
  generate_vectors(shorts, [&](int i) { return V::gather_odd_bytes(words[2 * i], words[2 * i + 1]); });
  generate_vectors(bytes, [&](int i) { return V::gather_odd_bytes(shorts[2 * i], shorts[2 * i + 1]); });
  SNELLEN_UNROLL
  for (int i = 0; i < N / 4; ++i) std::memcpy(destination + i * sizeof bytes[i], &bytes[i], sizeof bytes[i]);
}

}  // namespace snellen::detail

namespace snellen::detail {

/// In place. A result that is about to be rounded to u8 is computed less exactly.
template <class V, StorageType S, ActivationKind Kind, class F, int N>
SNELLEN_INLINE void apply_activation(F (&x)[N], F negative_slope) {
  if constexpr (Kind == ActivationKind::relu) {
    generate_vectors(x, [&](int i) { return xsimd::max(x[i], F(0.0F)); });
  } else if constexpr (Kind == ActivationKind::leaky_relu) {
    generate_vectors(x, [&](int i) {
      return V::fma(xsimd::min(x[i], F(0.0F)), negative_slope, xsimd::max(x[i], F(0.0F)));
    });
  } else if constexpr (Kind != ActivationKind::identity) {
    constexpr bool kApproximate = S == StorageType::u8;
    F denominators[N];
    compute_logistic_denominators<V, kApproximate>(x, denominators);
    generate_vectors(x, [&](int i) {
      const F numerator = Kind == ActivationKind::sigmoid ? F(1.0F) : x[i];
      return kApproximate ? V::divide_approximately(numerator, denominators[i]) : numerator / denominators[i];
    });
  }
}

/// Applies the post-ops to the blocks of one plane.
template <class V, StorageType S, ActivationKind Kind>
class PostOpsKernel {
  using FloatVector = typename V::FloatVector;
  static constexpr int kVectorsPerBlock = kBlockChannels / V::kLanes;
  static constexpr bool kStoresBlocks = S == StorageType::u8 && V::kConvertsWholeBlocks;

 public:
  /// SiLU is one long dependency chain, so at least four vectors advance together.
  static constexpr int kInterleavedPixels = 4 / kVectorsPerBlock;

  SNELLEN_INLINE explicit PostOpsKernel(const PostOpsParams& params)
      : add_residual_(params.post_ops.add_residual),
        negative_slope_(params.post_ops.activation.negative_slope) {
    SNELLEN_UNROLL
    for (int v = 0; v < kVectorsPerBlock; ++v) {
      inverse_scale_[v] =
          FloatVector(1.0F) / load_quant_param<V, S>(params.output_quant.scale, 0, get_lane(v));
      zero_point_[v] = load_quant_param<V, S>(params.output_quant.zero_point, 0, get_lane(v));
      if constexpr (kStoresBlocks) zero_point_[v] += FloatVector(kU8RoundingOffset);
      residual_scale_[v] = load_quant_param<V, S>(params.residual_quant.scale, 0, get_lane(v));
      residual_zero_point_[v] = load_quant_param<V, S>(params.residual_quant.zero_point, 0, get_lane(v));
    }
  }

  /// For PixelCount consecutive pixels. `coarse_row`, if not null, is indexed by (coarse_x + pixel) / 2.
  template <int PixelCount>
  SNELLEN_INLINE void apply(const ChannelBlock* accumulators, const ChannelBlock* coarse_row, int coarse_x,
                            std::uint8_t* output) const {
    FloatVector values[PixelCount * kVectorsPerBlock];
    const auto get_block = [&](int i) { return output + i / kVectorsPerBlock * get_block_bytes(S); };
    generate_vectors(values,
                     [&](int i) { return load_vector<V>(accumulators[i / kVectorsPerBlock], get_lane(i)); });
    if (coarse_row != nullptr) {
      generate_vectors(values, [&](int i) {
        return values[i] + load_vector<V>(coarse_row[(coarse_x + i / kVectorsPerBlock) >> 1], get_lane(i));
      });
    }
    apply_activation<V, S, Kind>(values, negative_slope_);
    if (add_residual_) {
      FloatVector residuals[kVectorsPerBlock];
      generate_vectors(values, [&](int i) {
        const int v = i % kVectorsPerBlock;
        if (v == 0) load_block<V, S>(get_block(i), residual_zero_point_, residuals);
        return V::fma(residuals[v], residual_scale_[v], values[i]);
      });
    }
    if constexpr (kStoresBlocks) {
      generate_vectors(values, [&](int i) { return values[i] * inverse_scale_[i % kVectorsPerBlock]; });
      generate_vectors(values, [&](int i) { return values[i] + zero_point_[i % kVectorsPerBlock]; });
      return store_u8_blocks<V>(output, values);
    }
    SNELLEN_UNROLL
    for (int i = 0; i < PixelCount * kVectorsPerBlock; ++i) {
      if constexpr (S == StorageType::f32) {
        values[i].store_aligned(reinterpret_cast<float*>(get_block(i)) + get_lane(i));
      } else {
        const int v = i % kVectorsPerBlock;
        V::store_u8(get_block(i) + get_lane(i),
                    V::round_to_int(V::fma(values[i], inverse_scale_[v], zero_point_[v])));
      }
    }
  }

 private:
  SNELLEN_INLINE static int get_lane(int vector_index) { return vector_index % kVectorsPerBlock * V::kLanes; }

  bool add_residual_;
  FloatVector negative_slope_;
  FloatVector inverse_scale_[kVectorsPerBlock];
  FloatVector zero_point_[kVectorsPerBlock];
  FloatVector residual_scale_[kVectorsPerBlock];
  FloatVector residual_zero_point_[kVectorsPerBlock];
};

template <class V, StorageType S, ActivationKind Kind>
[[gnu::flatten]] void apply_post_ops_with(const PostOpsParams& params) {
  using Kernel = PostOpsKernel<V, S, Kind>;
  const Kernel kernel(params);
  const Rect rect = params.output.rect;
  for (int y = 0; y < rect.height; ++y) {
    const ChannelBlock* const accumulators =
        params.accumulators + std::ptrdiff_t{y} * params.accumulator_row_stride;
    std::uint8_t* const output = params.output.data + y * params.output.row_stride;
    const auto* const coarse_row = reinterpret_cast<const ChannelBlock*>(
        params.post_ops.add_upsampled ? params.coarse_addend.at(0, rect.x / 2, (rect.y + y) / 2) : nullptr);
    const auto apply = [&](int x, auto count) __attribute__((always_inline)) {
      kernel.template apply<decltype(count)::value>(accumulators + x, coarse_row, x + (rect.x & 1),
                                                    output + x * get_block_bytes(S));
    };
    int x = 0;
    for (; x + Kernel::kInterleavedPixels <= rect.width; x += Kernel::kInterleavedPixels)
      apply(x, std::integral_constant<int, Kernel::kInterleavedPixels>());
    for (; x < rect.width; ++x) apply(x, std::integral_constant<int, 1>());
  }
}

template <class V, StorageType S>
void apply_post_ops_to(const PostOpsParams& params) {
  switch (params.post_ops.activation.kind) {
    case ActivationKind::identity:
      return apply_post_ops_with<V, S, ActivationKind::identity>(params);
    case ActivationKind::relu:
      return apply_post_ops_with<V, S, ActivationKind::relu>(params);
    case ActivationKind::leaky_relu:
      return apply_post_ops_with<V, S, ActivationKind::leaky_relu>(params);
    case ActivationKind::sigmoid:
      return apply_post_ops_with<V, S, ActivationKind::sigmoid>(params);
    case ActivationKind::silu:
      return apply_post_ops_with<V, S, ActivationKind::silu>(params);
  }
}

template <class V>
void apply_post_ops(const PostOpsParams& params) {
  if (params.output.storage == StorageType::f32) {
    apply_post_ops_to<V, StorageType::f32>(params);
  } else if constexpr (is_built(Precision::fast)) {
    apply_post_ops_to<V, StorageType::u8>(params);
  }
}

}  // namespace snellen::detail

// The inner loop of NMS: one box against all that were kept.

namespace snellen::detail {

template <class V>
bool has_overlap(const BoxBlock* kept, int count, const Box& box, float group, float iou_threshold) {
  using FloatVector = typename V::FloatVector;
  const FloatVector area((box.x2 - box.x1) * (box.y2 - box.y1));
  const auto intersect_intervals = [](FloatVector low, FloatVector high, float box_low,
                                      float box_high) __attribute__((always_inline)) {
    return xsimd::max(xsimd::min(high, FloatVector(box_high)) - xsimd::max(low, FloatVector(box_low)),
                      FloatVector(0.0F));
  };
  for (int index = 0; index < count; index += V::kLanes) {
    const BoxBlock& boxes = kept[index / kBlockChannels];
    const int lane = index % kBlockChannels;
    const FloatVector intersection =
        intersect_intervals(load_vector<V>(boxes.x1, lane), load_vector<V>(boxes.x2, lane), box.x1, box.x2) *
        intersect_intervals(load_vector<V>(boxes.y1, lane), load_vector<V>(boxes.y2, lane), box.y1, box.y2);
    const FloatVector union_area = load_vector<V>(boxes.area, lane) + area - intersection;
    if (xsimd::any((intersection > union_area * FloatVector(iou_threshold)) &
                   (load_vector<V>(boxes.group, lane) == FloatVector(group))))
      return true;
  }
  return false;
}

}  // namespace snellen::detail

// The GEMM micro-kernel, written once for every instruction set and number type.

#include <utility>

// The bodies of the GEMM micro-kernel's inner loop: one for each form of multiply instruction.

#include <type_traits>

// What the GEMM micro-kernel and the packers need to know about each number type on each instruction set.

#include <cstdint>

namespace snellen::detail {

template <class V, ComputeType T>
struct GemmTraits;

template <class V>
struct GemmTraits<V, ComputeType::fp32> {
  using Element = float;
  using Accumulator = typename V::FloatVector;
  using InputVector = decltype(V::load_float_groups(nullptr));

  static constexpr const char* kName = "fp32";
  static constexpr bool kIsBuilt = true;
  static constexpr simd::GemmTile kTile = V::kFp32Tile;
  static constexpr int kKGroup = 1;

  SNELLEN_INLINE static Accumulator init_accumulator(Accumulator bias) { return bias; }
  SNELLEN_INLINE static Accumulator load_weights(const std::uint8_t* source) {
    return Accumulator::load_aligned(reinterpret_cast<const float*>(source));
  }
  SNELLEN_INLINE static InputVector load_input(const std::uint8_t* source) {
    return V::load_float_groups(source);
  }
  template <class Weights>
  SNELLEN_INLINE static Accumulator multiply_add(Accumulator accumulator, InputVector input, int lane,
                                                 Weights weights) {
    if constexpr (kTile.k_unroll == 1) {
      return V::fma(input, weights, accumulator);
    } else {
      return V::fma_by_lane(accumulator, input, lane, weights);
    }
  }
  SNELLEN_INLINE static Accumulator dequantize(Accumulator accumulator, Accumulator /*scale*/,
                                               Accumulator /*bias*/) {
    return accumulator;
  }
};

/// Shared by the types that accumulate in int32.
template <class V>
struct IntegerGemmTraits {
  using FloatVector = typename V::FloatVector;
  using IntVector = typename V::IntVector;
  using Accumulator = typename V::Accumulator;

  SNELLEN_INLINE static Accumulator init_accumulator(FloatVector /*bias*/) { return Accumulator{}; }
  SNELLEN_INLINE static IntVector load_weights(const std::uint8_t* source) {
    return IntVector::load_aligned(reinterpret_cast<const std::int32_t*>(source));
  }
  SNELLEN_INLINE static FloatVector dequantize(Accumulator accumulator, FloatVector scale, FloatVector bias) {
    const IntVector integers(reinterpret_cast<typename IntVector::register_type>(accumulator));
    return V::fma(xsimd::to_float(integers), scale, bias);
  }
};

template <class V>
struct GemmTraits<V, ComputeType::int16> : IntegerGemmTraits<V> {
  using Element = std::int16_t;

  static constexpr const char* kName = "int16";
  static constexpr bool kIsBuilt = is_built(Precision::accurate) || is_built(Precision::fast);
  static constexpr simd::GemmTile kTile = V::kInt16Tile;
  static constexpr int kKGroup = 2;

  SNELLEN_INLINE static auto load_input(const std::uint8_t* source) {
    if constexpr (kTile.k_unroll == 1) {
      return V::broadcast_group(source);
    } else {
      return V::load_int16_groups(source);
    }
  }

  template <class Accumulator, class InputVector, class IntVector>
  SNELLEN_INLINE static Accumulator multiply_add(Accumulator accumulator, InputVector input, int lane,
                                                 IntVector weights) {
    if constexpr (kTile.k_unroll == 1) {
      return V::dot_int16(accumulator, input, weights);
    } else {
      return V::multiply_int16_by_lane(accumulator, input, lane, weights);
    }
  }
};

template <class V>
struct GemmTraits<V, ComputeType::int8> : IntegerGemmTraits<V> {
  using Element = std::int8_t;

  static constexpr const char* kName = "int8";
  static constexpr bool kIsBuilt = is_built(Precision::fast);
  static constexpr simd::GemmTile kTile = V::kInt8Tile;
  static constexpr int kKGroup = 4;

  SNELLEN_INLINE static auto load_input(const std::uint8_t* source) {
    if constexpr (kTile.k_unroll == 1) {
      return V::broadcast_group(source);
    } else {
      return V::template load_in_order<typename V::Accumulator>(source);
    }
  }

  template <class Accumulator, class IntVector>
  SNELLEN_INLINE static Accumulator multiply_add(Accumulator accumulator, IntVector input, int lane,
                                                 IntVector weights) {
    if constexpr (kTile.k_unroll == 1) {
      return V::dot_int8(accumulator, input, weights);
    } else {
      return V::dot_int8_by_lane(accumulator, input, lane, weights);
    }
  }
};

template <class V, ComputeType T>
struct GemmSizes {
  using Traits = GemmTraits<V, T>;
  static constexpr std::ptrdiff_t kElementBytes = sizeof(typename Traits::Element);
  static constexpr std::ptrdiff_t kInputBlockBytes =
      kBlockChannels * kElementBytes;  ///< One pixel of one packed plane.
  static constexpr std::ptrdiff_t kKGroupBytes = Traits::kKGroup * kElementBytes;
  /// A chunk is the k-groups in one load of a pixel's input.
  static constexpr std::ptrdiff_t kChunkBytes = Traits::kTile.k_unroll * kKGroupBytes;
  static constexpr int kChunksPerBlock = kInputBlockBytes / kChunkBytes;
  /// Whether the micro-kernel has a second form, without the loop over a block's chunks. ARMv7's small
  /// tiles would gain nothing: it computes an address for each load.
  static constexpr bool kUnrollsBlocks =
      Traits::kTile.k_unroll > 1 && Traits::kTile.mr > 3 && kChunksPerBlock > 1;
  static constexpr bool kIsMatrix = T == ComputeType::int8 && V::kInt8Dot == simd::Int8Dot::matrix;
  static constexpr bool kStoresInStages = Traits::kTile.k_unroll > 1 && T != ComputeType::fp32;
};

}  // namespace snellen::detail

namespace snellen::detail {

/// Accumulates one k-group. The weights stay in registers while each pixel's input is broadcast.
template <class V, ComputeType T, std::ptrdiff_t PixelBytes, class Accumulator, int VectorCount, int MR>
SNELLEN_INLINE void accumulate_by_broadcast(Accumulator (&accumulators)[VectorCount][MR],
                                            const std::uint8_t* input, const std::uint8_t* weights,
                                            std::ptrdiff_t weight_block_stride) {
  using Traits = GemmTraits<V, T>;
  constexpr int kVectorsPerBlock = kBlockChannels / V::kLanes;
  decltype(Traits::load_weights(nullptr)) weight_vectors[VectorCount];
  SNELLEN_UNROLL
  for (int v = 0; v < VectorCount; ++v) {
    weight_vectors[v] =
        Traits::load_weights(weights + v / kVectorsPerBlock * weight_block_stride +
                             v % kVectorsPerBlock * V::kLanes * GemmSizes<V, T>::kKGroupBytes);
  }
  SNELLEN_UNROLL
  for (int row = 0; row < MR; ++row) {
    const auto group = Traits::load_input(input + row * PixelBytes);
    SNELLEN_UNROLL
    for (int v = 0; v < VectorCount; ++v)
      accumulators[v][row] = Traits::multiply_add(accumulators[v][row], group, 0, weight_vectors[v]);
  }
}

/// The address of each of a tile's pixels. A load then adds the step's offset itself, so an in-order core
/// does not wait for an addition between the offset's load and the input's.
template <std::ptrdiff_t PixelBytes, int MR>
struct TileRows {
  const std::uint8_t* rows[MR];

  SNELLEN_INLINE explicit TileRows(const std::uint8_t* first) {
    SNELLEN_UNROLL
    for (int row = 0; row < MR; ++row) {
      const std::uint8_t* address = first + row * PixelBytes;
#ifdef __aarch64__  // ARMv7's vector loads have no such addressing mode.
      asm("" : "+r"(address));
#endif
      rows[row] = address;
    }
  }
};

/// Reads the weight vectors of one iteration of the inner loop, which holds Count of them.
template <class V, class Register, int Count>
class WeightStream {
 public:
  SNELLEN_INLINE explicit WeightStream(const std::uint8_t*& weights) : weights_(weights) {}

  SNELLEN_INLINE Register load(int index) const {
    return V::template load_in_order<Register>(weights_ + (index - skipped_count_) * kVectorBytes);
  }

  /// Advances the caller's pointer to the next iteration. Call it within the last 16 vectors, as a load's
  /// negative offset has a short range.
  SNELLEN_INLINE void advance() {
    V::add_in_order(weights_, Count * kVectorBytes);
    skipped_count_ = Count;
  }

 private:
  static constexpr std::ptrdiff_t kVectorBytes = sizeof(Register);

  const std::uint8_t*& weights_;
  int skipped_count_ = 0;
};

/// Accumulates ChunkCount times `k_unroll` k-groups. The inputs stay in registers while the weights stream
/// through two, each loaded one iteration early so that an in-order core does not stall on it. With
/// V::kInterleavesLoads, only three inputs are loaded before the first multiply; each later one is loaded as
/// soon as its register is free.
template <class V, ComputeType T, int ChunkCount, class Accumulator, int VectorCount,
          std::ptrdiff_t PixelBytes, int MR>
SNELLEN_INLINE void accumulate_by_lane(Accumulator (&accumulators)[VectorCount][MR],
                                       const TileRows<PixelBytes, MR>& tile, std::ptrdiff_t offset,
                                       const std::uint8_t*& weights) {
  using Traits = GemmTraits<V, T>;
  using Weights =
      std::conditional_t<T == ComputeType::fp32, typename V::FloatVector::register_type, Accumulator>;
  constexpr int kIterations = Traits::kTile.k_unroll * VectorCount;
  constexpr int kLanesPerGroup = T == ComputeType::int16 ? 2 : 1;  // int16 has no dot product by lane.
  WeightStream<V, Weights, ChunkCount * kIterations> stream(weights);
  decltype(Traits::load_input(nullptr)) inputs[MR];
  const std::uint8_t* first_row = tile.rows[0];
  const auto load_input = [&](int chunk, int row) __attribute__((always_inline)) {
    inputs[row] =
        Traits::load_input(chunk == 0 ? tile.rows[row] + offset
                                      : first_row + chunk * GemmSizes<V, T>::kChunkBytes + row * PixelBytes);
    if (ChunkCount > 1 && chunk == 0 && row == 0)
      V::add_in_order(first_row, offset);  // For the later chunks.
    if (row == 0 && chunk + 1 == ChunkCount) stream.advance();
  };
  V::reserve_operand_registers();
  Weights vectors[] = {stream.load(0), stream.load(1)};
  SNELLEN_UNROLL
  for (int chunk = 0; chunk < ChunkCount; ++chunk) {
    SNELLEN_UNROLL
    for (int row = 0; row < MR; ++row) {
      if (!V::kInterleavesLoads || (chunk == 0 && row < 3)) load_input(chunk, row);
    }
    SNELLEN_UNROLL
    for (int iteration = 0; iteration < kIterations; ++iteration) {
      const int next_index = chunk * kIterations + iteration + 1;
      const bool has_next = next_index < ChunkCount * kIterations;
      const int load_position = V::kInterleavesLoads && MR > 1 && iteration == 0 ? 1 : 0;
      SNELLEN_UNROLL
      for (int i = 0; i < kLanesPerGroup * MR; ++i) {
        if (next_index > 1 && has_next && i == load_position)
          vectors[next_index % 2] = stream.load(next_index);
        if (V::kInterleavesLoads && next_index == 1 && i + 3 < MR) load_input(0, i + 3);
        Accumulator& accumulator = accumulators[iteration % VectorCount][i % MR];
        accumulator =
            Traits::multiply_add(accumulator, inputs[i % MR],
                                 iteration / VectorCount * kLanesPerGroup + i / MR, vectors[iteration % 2]);
        if (V::kInterleavesLoads && has_next && iteration + 1 == kIterations && i / MR + 1 == kLanesPerGroup)
          load_input(chunk + 1, i % MR);
      }
    }
  }
}

/// Accumulates one input block by Int8Dot::widening, which has no form by lane. Each output multiplies a
/// different pair of channels, and four permutations of the input bring every pair to every output. An int16
/// lane sums four products, from two permutations: those of channels c, c + 2, c + 8 and c + 10.
template <class V, class Accumulator, int VectorCount, std::ptrdiff_t PixelBytes, int MR>
SNELLEN_INLINE void accumulate_by_widening(Accumulator (&accumulators)[VectorCount][MR],
                                           const TileRows<PixelBytes, MR>& tile, std::ptrdiff_t offset,
                                           const std::uint8_t*& weights) {
  using Traits = GemmTraits<V, ComputeType::int8>;
  constexpr int kPassVectors = V::kRegisterCount / 8;  // The int16 sums of these fit beside the accumulators.
  constexpr bool kHasSpareRegisters = V::kRegisterCount > 16;
  constexpr int kPermutationCount = 4;
  WeightStream<V, Accumulator, kPermutationCount * VectorCount> stream(weights);
  SNELLEN_UNROLL
  for (int first = 0; first < VectorCount; first += kPassVectors) {
    // Two weight vectors at a time, so that dependent multiplies are 2 * MR apart.
    constexpr int kPairCount = kPassVectors / 2;
    const auto load_pair = [&](int index, Accumulator(&pair)[2]) __attribute__((always_inline)) {
      const int vector = index / kPairCount * VectorCount + first + index % kPairCount * 2;
      pair[0] = stream.load(vector);
      pair[1] = stream.load(vector + 1);
    };
    Accumulator pairs[2][2];
    Accumulator inputs[MR];
    Accumulator sums[kPassVectors][MR];
    load_pair(0, pairs[0]);
    SNELLEN_UNROLL
    for (int row = 0; row < MR; ++row) inputs[row] = Traits::load_input(tile.rows[row] + offset);
    if (first == 0) stream.advance();
    SNELLEN_UNROLL
    for (int index = 0; index < kPermutationCount * kPairCount; ++index) {
      const int permutation = index / kPairCount;
      if (!kHasSpareRegisters && index > 0) load_pair(index, pairs[index % 2]);
      if (kHasSpareRegisters && index + 1 < kPermutationCount * kPairCount)
        load_pair(index + 1, pairs[(index + 1) % 2]);
      SNELLEN_UNROLL
      for (int i = 0; i < 4 * MR; ++i) {
        const int half = i / (2 * MR);
        const int row = i / 2 % MR;
        Accumulator& sum = sums[index % kPairCount * 2 + i % 2][row];
        const Accumulator current = pairs[index % 2][i % 2];
        sum = permutation % 2 == 0 && half == 0 ? V::multiply_low_bytes(inputs[row], current)
                                                : V::multiply_add_bytes(sum, inputs[row], current, half);
        const bool is_last_use = half == 1 && i % 2 == 1 && (index + 1) % kPairCount == 0;
        if (is_last_use && permutation + 1 < kPermutationCount)
          inputs[row] = V::permute_pairs(inputs[row], permutation ^ (permutation + 1));
      }
      if ((index + 1) % (2 * kPairCount) != 0) continue;
      if (kHasSpareRegisters && permutation + 1 == kPermutationCount) {
        // If an operand's last use were a multiply, GCC would copy that multiply's sums into its register.
        SNELLEN_UNROLL
        for (int i = 0; i < MR + 2; ++i) {
          Accumulator operand = i < MR ? inputs[i] : pairs[1][i - MR];
          prevent_reordering(operand);
        }
      }
      SNELLEN_UNROLL
      for (int i = 0; i < kPassVectors * MR; ++i) {
        const int v = i / (2 * MR) * 2 + i % 2;
        Accumulator& accumulator = accumulators[first + v][i / 2 % MR];
        accumulator = V::accumulate_pairs(accumulator, sums[v][i / 2 % MR]);
      }
    }
  }
}

/// Accumulates one input block of MR pixels by Int8Dot::matrix. Rows 2i and 2i + 1 of a vector's accumulators
/// each hold both pixels, for two of its four outputs. An odd last pixel is paired with itself.
template <class V, class Accumulator, int VectorCount, int RowCount, std::ptrdiff_t PixelBytes, int MR>
SNELLEN_INLINE void accumulate_by_matrix(Accumulator (&accumulators)[VectorCount][RowCount],
                                         const TileRows<PixelBytes, MR>& tile, std::ptrdiff_t offset,
                                         const std::uint8_t*& weights) {
  using Traits = GemmTraits<V, ComputeType::int8>;
  constexpr int kOutputPairs = 2 * VectorCount;
  WeightStream<V, Accumulator, 2 * kOutputPairs> stream(weights);
  Accumulator next = stream.load(0);
  Accumulator inputs[RowCount];
  SNELLEN_UNROLL
  for (int row = 0; row < RowCount; ++row)
    inputs[row] = Traits::load_input(tile.rows[row < MR ? row : row - 1] + offset);
  stream.advance();
  SNELLEN_UNROLL
  for (int row = 0; row < RowCount; row += 2) V::transpose_halves(inputs[row], inputs[row + 1]);
  SNELLEN_UNROLL
  for (int iteration = 0; iteration < 2 * kOutputPairs; ++iteration) {
    const Accumulator current = next;
    if (iteration + 1 < 2 * kOutputPairs) next = stream.load(iteration + 1);
    SNELLEN_UNROLL
    for (int row = 0; row < RowCount; row += 2) {
      Accumulator& accumulator = accumulators[iteration % kOutputPairs / 2][row + iteration % 2];
      accumulator = V::multiply_int8_matrices(accumulator, inputs[row + iteration / kOutputPairs], current);
    }
  }
}

}  // namespace snellen::detail

namespace snellen::detail {

/// One k-block of the GEMM for NRBlocks output blocks, with all that its register tiles share.
template <class V, int NRBlocks>
struct GemmPanel {
  static constexpr int kVectorsPerBlock = kBlockChannels / V::kLanes;
  static constexpr int kVectorCount = NRBlocks * kVectorsPerBlock;

  typename V::FloatVector scale[kVectorCount];
  typename V::FloatVector bias[kVectorCount];
  const std::uint8_t* input;
  const std::int32_t* offsets_begin;
  const std::int32_t* offsets_end;
  std::ptrdiff_t input_step_bytes;
  const std::uint8_t* weights;
  std::ptrdiff_t weight_block_stride;
  std::uint8_t* output;
  std::ptrdiff_t output_block_stride;
  bool add_output;  ///< Whether the output holds the sum of earlier k-blocks, which replaces the bias.
  bool apply_relu;
};

/// Dequantizes and stores vector `v` of each of MR pixels.
template <class V, ComputeType T, class Panel, class Accumulator, int MR>
SNELLEN_INLINE void store_accumulators(const Panel& panel, const Accumulator (&accumulators)[MR], int v,
                                       std::ptrdiff_t first_pixel) {
  using Traits = GemmTraits<V, T>;
  using FloatVector = typename V::FloatVector;
  const int lane = v % Panel::kVectorsPerBlock * V::kLanes;
  std::uint8_t* const plane = panel.output + v / Panel::kVectorsPerBlock * panel.output_block_stride;
  ChannelBlock* const output = reinterpret_cast<ChannelBlock*>(plane) + first_pixel;
  const FloatVector scale = panel.scale[v];
  const FloatVector bias = panel.bias[v];
  const auto store_rows = [&](const auto& get_value) __attribute__((always_inline)) {
    if (!panel.apply_relu) {
      SNELLEN_UNROLL
      for (int row = 0; row < MR; ++row) get_value(row).store_aligned(output[row].lanes + lane);
    } else if constexpr (T == ComputeType::int8) {
      SNELLEN_UNROLL
      for (int row = 0; row < MR; ++row)
        V::store_u8(plane + (first_pixel + row) * kBlockChannels + lane, V::round_to_int(get_value(row)));
    } else {
      SNELLEN_UNROLL
      for (int row = 0; row < MR; ++row)
        xsimd::max(FloatVector(0.0F), get_value(row)).store_aligned(output[row].lanes + lane);
    }
  };
  if (T == ComputeType::int16 && panel.add_output) {
    store_rows([&](int row) {
      return Traits::dequantize(accumulators[row], scale, load_vector<V>(output[row], lane));
    });
  } else {
    store_rows([&](int row) { return Traits::dequantize(accumulators[row], scale, bias); });
  }
}

/// As store_accumulators, for a whole tile of integers and one output block. Each operation is applied to
/// every vector before the next, so that an in-order core waits for none. The vectors are plain registers,
/// because GCC copies or spills this many batches.
template <class V, ComputeType T, int MR, class Accumulator, int VectorCount, int RowCount>
SNELLEN_INLINE void store_tile_in_stages(const GemmPanel<V, 1>& panel,
                                         const Accumulator (&accumulators)[VectorCount][RowCount],
                                         std::ptrdiff_t first_pixel) {
  using Register = typename V::FloatVector::register_type;
  ChannelBlock* const output = reinterpret_cast<ChannelBlock*>(panel.output) + first_pixel;
  Register values[MR * VectorCount];
  Register operands[VectorCount];
  const auto load_operands = [&](const void* source) __attribute__((always_inline)) {
    SNELLEN_UNROLL
    for (int v = 0; v < VectorCount; ++v)
      operands[v] = V::template load_in_order<Register>(static_cast<const Register*>(source) + v);
  };
  load_operands(panel.scale);
  generate_vectors(
      values, [&](int i) { return V::convert_to_float(accumulators[i % VectorCount][i / VectorCount]); });
  generate_vectors(values, [&](int i) { return V::multiply(values[i], operands[i % VectorCount]); });
  if (T == ComputeType::int16 && panel.add_output) {
    generate_vectors(values, [&](int i) {
      if (i % VectorCount == 0) load_operands(output + i / VectorCount);
      Register sum = V::add(values[i], operands[i % VectorCount]);
      prevent_reordering(sum);  // Before the next row's loads, for which no register is free.
      return sum;
    });
  } else {
    load_operands(panel.bias);
    generate_vectors(values, [&](int i) { return V::add(values[i], operands[i % VectorCount]); });
  }
  if (panel.apply_relu) {
    if constexpr (T == ComputeType::int8)
      return store_u8_blocks<V>(panel.output + first_pixel * kBlockChannels, values);
    generate_vectors(values, [&](int i) { return V::clamp_to_positive(values[i]); });
  }
  SNELLEN_UNROLL
  for (int i = 0; i < MR * VectorCount; ++i) reinterpret_cast<Register*>(output)[i] = values[i];
}

/// Accumulates the panel's steps for one register tile. With WholeBlocks, each step is a whole input block,
/// and is unrolled.
template <class V, ComputeType T, std::ptrdiff_t PixelBytes, int MR, bool WholeBlocks, class Accumulators,
          class Panel>
SNELLEN_INLINE void accumulate_k_block(Accumulators& accumulators, const Panel& panel,
                                       std::ptrdiff_t first_pixel) {
  using Traits = GemmTraits<V, T>;
  using Sizes = GemmSizes<V, T>;
  constexpr int kChunkCount = WholeBlocks ? Sizes::kChunksPerBlock : 1;
  [[maybe_unused]] constexpr bool kIsOneIteration =
      kChunkCount == Sizes::kChunksPerBlock && PixelBytes == Sizes::kInputBlockBytes;
  const std::uint8_t* const pixels = panel.input + first_pixel * PixelBytes;
  const std::uint8_t* weights = panel.weights;
  const std::int32_t* offset = panel.offsets_begin;
  if constexpr (Traits::kTile.k_unroll == 1) {
    do {
      const std::uint8_t* input = pixels + *offset;
      const std::uint8_t* const input_end = input + panel.input_step_bytes;
      do {
        accumulate_by_broadcast<V, T, PixelBytes>(accumulators, input, weights, panel.weight_block_stride);
        weights += Sizes::kChunkBytes * kBlockChannels;
        input += Sizes::kChunkBytes;
      } while (input != input_end);
    } while (++offset != panel.offsets_end);
  } else {
    const TileRows<PixelBytes, MR> tile(pixels);
    const std::int32_t* const offsets_end = panel.offsets_end;
    std::ptrdiff_t step = offset - offsets_end;  // Counts up to 0, so the loop needs no comparison.
    do {
      std::ptrdiff_t chunk_offset = offsets_end[step];
      V::add_in_order(step, 1);
      const std::ptrdiff_t end_offset = chunk_offset + panel.input_step_bytes;
      do {
        if constexpr (Sizes::kIsMatrix) {
          accumulate_by_matrix<V>(accumulators, tile, chunk_offset, weights);
        } else if constexpr (T == ComputeType::int8 && V::kInt8Dot == simd::Int8Dot::widening) {
          accumulate_by_widening<V>(accumulators, tile, chunk_offset, weights);
        } else {
          accumulate_by_lane<V, T, kChunkCount>(accumulators, tile, chunk_offset, weights);
        }
        chunk_offset += Sizes::kChunkBytes;
      } while (!kIsOneIteration && chunk_offset != end_offset);
    } while (step != 0);
  }
}

/// Computes `tile_count` consecutive register tiles of MR pixels. A tile's accumulators stay in registers
/// through the whole k-block.
template <class V, ComputeType T, std::ptrdiff_t PixelBytes, int NRBlocks, int MR, bool WholeBlocks = false>
[[gnu::flatten]] void run_micro_kernel(const GemmPanel<V, NRBlocks>& panel, std::ptrdiff_t first_pixel,
                                       int tile_count) {
  using Traits = GemmTraits<V, T>;
  using Sizes = GemmSizes<V, T>;
  constexpr int kVectorCount = GemmPanel<V, NRBlocks>::kVectorCount;
  for (; tile_count > 0; --tile_count, first_pixel += MR) {
    typename Traits::Accumulator accumulators[kVectorCount][Sizes::kIsMatrix ? round_up(MR, 2) : MR];
    SNELLEN_UNROLL
    for (int v = 0; v < kVectorCount; ++v) {
      SNELLEN_UNROLL
      for (auto& accumulator : accumulators[v]) accumulator = Traits::init_accumulator(panel.bias[v]);
    }

    accumulate_k_block<V, T, PixelBytes, MR, WholeBlocks>(accumulators, panel, first_pixel);
    if constexpr (Sizes::kIsMatrix) {
      SNELLEN_UNROLL
      for (auto& rows : accumulators) {
        SNELLEN_UNROLL
        for (int row = 0; row < MR; row += 2) V::transpose_halves(rows[row], rows[row + 1]);
      }
    }
    if constexpr (Sizes::kStoresInStages) {
      store_tile_in_stages<V, T, MR>(panel, accumulators, first_pixel);
    } else {
      SNELLEN_UNROLL
      for (int v = 0; v < kVectorCount; ++v) store_accumulators<V, T>(panel, accumulators[v], v, first_pixel);
    }
  }
}

/// Computes NRBlocks output blocks from `block` on. The last two tiles share their pixels evenly, because a
/// very short one would be bound by latency.
template <class V, ComputeType T, std::ptrdiff_t PixelBytes, int NRBlocks, int... Rows>
void run_gemm_panels(const GemmParams& params, int block, std::integer_sequence<int, Rows...> /*rows*/) {
  using FloatVector = typename V::FloatVector;
  using Panel = GemmPanel<V, NRBlocks>;
  static constexpr void (*kMicroKernels[])(const Panel&, std::ptrdiff_t,
                                           int) = {run_micro_kernel<V, T, PixelBytes, NRBlocks, Rows + 1>...};
  constexpr int kMR = sizeof...(Rows);

  Panel panel;
  SNELLEN_UNROLL
  for (int v = 0; v < Panel::kVectorCount; ++v) {
    const int index = block + v / Panel::kVectorsPerBlock;
    const int lane = v % Panel::kVectorsPerBlock * V::kLanes;
    panel.scale[v] = load_vector<V>(params.weight_scale[index], lane) * FloatVector(params.input_scale);
    panel.bias[v] = params.bias == nullptr ? FloatVector(0.0F) : load_vector<V>(params.bias[index], lane);
    if (T == ComputeType::int8 && params.fuse_relu) {
      const FloatVector inverse_scale = FloatVector(1.0F) / load_vector<V>(params.output_scale[index], lane);
      panel.scale[v] *= inverse_scale;
      panel.bias[v] *= inverse_scale;
      if constexpr (GemmSizes<V, T>::kStoresInStages) panel.bias[v] += FloatVector(kU8RoundingOffset);
    }
  }
  panel.input = params.input;
  panel.input_step_bytes = params.k_group_count * GemmSizes<V, T>::kKGroupBytes;
  panel.weight_block_stride = params.step_count * panel.input_step_bytes * kBlockChannels;
  panel.output = params.output + block * params.output_block_stride;
  panel.output_block_stride = params.output_block_stride;

  auto* run_full_tiles = kMicroKernels[kMR - 1];
  if constexpr (GemmSizes<V, T>::kUnrollsBlocks && PixelBytes == GemmSizes<V, T>::kInputBlockBytes) {
    if (panel.input_step_bytes == PixelBytes)
      run_full_tiles = run_micro_kernel<V, T, PixelBytes, NRBlocks, kMR, true>;
  }

  const int remainder = params.pixel_count % kMR;
  const int tail = remainder == 0 || params.pixel_count < kMR ? remainder : remainder + kMR;
  const int body = params.pixel_count - tail;
  const int last_rows = tail < kMR ? tail : tail / 2;
  for (int first_step = 0; first_step < params.step_count; first_step += params.k_block) {
    const bool is_last = first_step + params.k_block >= params.step_count;
    panel.offsets_begin = params.step_offsets + first_step;
    panel.offsets_end = params.step_offsets + (is_last ? params.step_count : first_step + params.k_block);
    panel.weights = params.weights + block * panel.weight_block_stride +
                    first_step * panel.input_step_bytes * kBlockChannels;
    panel.add_output = first_step > 0;
    panel.apply_relu = is_last && params.fuse_relu;
    if (body > 0) run_full_tiles(panel, 0, body / kMR);
    if (tail > last_rows) kMicroKernels[tail - last_rows - 1](panel, body, 1);
    if (last_rows > 0) kMicroKernels[last_rows - 1](panel, params.pixel_count - last_rows, 1);
  }
}

/// Consecutive pixels of the input are PixelElements elements apart.
template <class V, ComputeType T, int PixelElements>
void run_gemm(const GemmParams& params) {
  constexpr simd::GemmTile kTile = GemmTraits<V, T>::kTile;
  constexpr std::ptrdiff_t kPixelBytes = PixelElements * sizeof(typename GemmTraits<V, T>::Element);
  constexpr auto kRows = std::make_integer_sequence<int, kTile.mr>();
  int block = 0;
  // A stem usually has one output block, so it does without the code for wider panels.
  if constexpr (kTile.nr_blocks > 1 && PixelElements == kBlockChannels) {
    for (; block + kTile.nr_blocks <= params.block_count; block += kTile.nr_blocks)
      run_gemm_panels<V, T, kPixelBytes, kTile.nr_blocks>(params, block, kRows);
  }
  for (; block < params.block_count; ++block) run_gemm_panels<V, T, kPixelBytes, 1>(params, block, kRows);
}

}  // namespace snellen::detail

// Max pooling. u8 needs no dequantization, because quantization is monotonic.

namespace snellen::detail {

/// V only tags the symbol with its instruction set. A window that crosses an edge repeats the edge, which
/// cannot change a maximum.
template <class V, class Batch, int WindowSize, int Stride, int Padding>
void max_pool_with(const Tensor& source, const Tensor& output) {
  using Value = typename Batch::value_type;
  constexpr int kOverlap = WindowSize - Stride;  // Columns that consecutive windows share.
  const auto clamp = [](int offset, int size) {
    return offset < 0 ? 0 : (offset < size ? offset : size - 1);
  };
  const int first_x = output.rect.x * Stride - Padding - source.rect.x;
  const int source_width = source.rect.width;
  const int width = output.rect.width;
  for (int plane = 0; plane < output.plane_count; ++plane) {
    for (int y = output.rect.y; y < output.rect.y + output.rect.height; ++y) {
      for (int lane = 0; lane < kBlockChannels; lane += static_cast<int>(Batch::size)) {
        const Value* rows[WindowSize];
        SNELLEN_UNROLL
        for (int i = 0; i < WindowSize; ++i) {
          const int row = clamp(y * Stride - Padding + i - source.rect.y, source.rect.height);
          rows[i] =
              reinterpret_cast<const Value*>(source.at(plane, source.rect.x, source.rect.y + row)) + lane;
        }
        const auto reduce_column = [&](std::ptrdiff_t x) __attribute__((always_inline)) {
          const std::ptrdiff_t offset = x * kBlockChannels;
          Batch maximum = Batch::load_aligned(rows[0] + offset);
          SNELLEN_UNROLL
          for (int i = 1; i < WindowSize; ++i)
            maximum = xsimd::max(maximum, Batch::load_aligned(rows[i] + offset));
          return maximum;
        };
        Batch window[WindowSize];
        SNELLEN_UNROLL
        for (int i = 0; i < kOverlap; ++i)
          window[i + Stride] = reduce_column(clamp(first_x + i, source_width));
        Value* destination = reinterpret_cast<Value*>(output.at(plane, output.rect.x, y)) + lane;
        const auto advance_window = [&](const auto& get_column) __attribute__((always_inline)) {
          SNELLEN_UNROLL
          for (int i = 0; i < WindowSize; ++i)
            window[i] = i < kOverlap ? window[i + Stride] : reduce_column(get_column(i));
          Batch maximum = window[0];
          SNELLEN_UNROLL
          for (int i = 1; i < WindowSize; ++i) maximum = xsimd::max(maximum, window[i]);
          maximum.store_aligned(destination);
          destination += kBlockChannels;
        };
        const int end_x = first_x + width * Stride;
        std::ptrdiff_t x = first_x;
        for (; x < end_x && x + WindowSize <= source_width; x += Stride)
          advance_window([&](int i) { return x + i; });
        for (; x < end_x; x += Stride)
          advance_window([&](int i) { return clamp(static_cast<int>(x) + i, source_width); });
      }
    }
  }
}

template <class V, class Batch>
void max_pool_batches(PoolKind kind, const Tensor& source, const Tensor& output) {
  if (kind == PoolKind::window3_stride2) {
    max_pool_with<V, Batch, 3, 2, 0>(source, output);
  } else {
    max_pool_with<V, Batch, 5, 1, 2>(source, output);
  }
}

template <class V>
void max_pool(PoolKind kind, const Tensor& source, const Tensor& output) {
  if (source.storage == StorageType::f32) {
    max_pool_batches<V, typename V::FloatVector>(kind, source, output);
  } else if constexpr (is_built(Precision::fast)) {
    max_pool_batches<V, typename V::ByteVector>(kind, source, output);
  }
}

}  // namespace snellen::detail

// Bounds the values of a tensor, for dynamic quantization to int16.

namespace snellen::detail {

/// Raises each lane of `maxima` to the sum of squares over any group of planes, at any of PixelCount pixels.
template <class V, int PixelCount, int VectorsPerBlock>
SNELLEN_INLINE void update_max_squares(const std::uint8_t* pixels, const Tensor& tensor, int group_size,
                                       typename V::FloatVector (&maxima)[VectorsPerBlock]) {
  using FloatVector = typename V::FloatVector;
  constexpr int kVectorCount = PixelCount * VectorsPerBlock;
  const auto load = [&](int plane, int i) __attribute__((always_inline)) {
    return FloatVector::load_aligned(reinterpret_cast<const float*>(pixels + plane * tensor.plane_stride) +
                                     i * V::kLanes);
  };
  for (int first_plane = 0; first_plane < tensor.plane_count; first_plane += group_size) {
    FloatVector squares[kVectorCount];
    SNELLEN_UNROLL
    for (int i = 0; i < kVectorCount; ++i) squares[i] = load(first_plane, i) * load(first_plane, i);
    for (int plane = first_plane + 1; plane < first_plane + group_size; ++plane) {
      SNELLEN_UNROLL
      for (int i = 0; i < kVectorCount; ++i) squares[i] = V::fma(load(plane, i), load(plane, i), squares[i]);
    }
    SNELLEN_UNROLL
    for (int i = kVectorCount - 1; i >= 0; --i) {
      FloatVector& target = i < VectorsPerBlock ? maxima[i] : squares[i - VectorsPerBlock];
      target = xsimd::max(target, squares[i]);
    }
  }
}

/// Lanes are summed only at the end, which loosens the bounds slightly and saves a reduction for each pixel.
template <class V>
TensorBounds measure_bounds(const Tensor& tensor, int group_size) {
  using FloatVector = typename V::FloatVector;
  constexpr int kVectorsPerBlock = kBlockChannels / V::kLanes;
  constexpr int kPixelCount = 8 / kVectorsPerBlock;
  const int width = tensor.rect.width;
  FloatVector maxima[kVectorsPerBlock];
  SNELLEN_UNROLL
  for (FloatVector& maximum : maxima) maximum = FloatVector(kMinSumOfSquares);
  for (int y = 0; y < tensor.rect.height; ++y) {
    const std::uint8_t* const row = tensor.data + y * tensor.row_stride;
    // The last pixels may overlap the previous ones, which cannot change a maximum.
    for (int x = 0; x < width && width >= kPixelCount; x += kPixelCount) {
      const int first = x < width - kPixelCount ? x : width - kPixelCount;
      update_max_squares<V, kPixelCount>(row + first * sizeof(ChannelBlock), tensor, group_size, maxima);
    }
    for (int x = 0; x < width && width < kPixelCount; ++x)
      update_max_squares<V, 1>(row + x * sizeof(ChannelBlock), tensor, group_size, maxima);
  }
  FloatVector total = maxima[0];
  FloatVector peak = maxima[0];
  SNELLEN_UNROLL
  for (int v = 1; v < kVectorsPerBlock; ++v) {
    total += maxima[v];
    peak = xsimd::max(peak, maxima[v]);
  }
  return {__builtin_sqrtf(V::reduce_max(peak)), __builtin_sqrtf(V::reduce_sum(total))};
}

}  // namespace snellen::detail

// Gathers a GEMM's input, pads it, and converts it to the compute type.

namespace snellen::detail {

/// Converts the channel blocks of one plane.
template <class V, StorageType S, ComputeType T>
class BlockPacker {
  using FloatVector = typename V::FloatVector;
  using ByteVector = typename V::ByteVector;
  static constexpr int kVectorCount = kBlockChannels / V::kLanes;

 public:
  SNELLEN_INLINE BlockPacker(const PackInputParams& params, int plane) : multiplier_(params.multiplier) {
    SNELLEN_UNROLL
    for (int v = 0; v < kVectorCount; ++v) {
      zero_point_[v] = load_quant_param<V, S>(params.zero_point, plane, v * V::kLanes);
      if constexpr (S == StorageType::u8 && T != ComputeType::fp32)
        V::store_u8(zero_point_bytes_ + v * V::kLanes, V::round_to_int(zero_point_[v]));
    }
  }

  SNELLEN_INLINE void store_padding(std::uint8_t* destination) const {
    if constexpr (T == ComputeType::int8) {
      pack_block(zero_point_bytes_, destination);
    } else {
      std::memset(destination, 0, GemmSizes<V, T>::kInputBlockBytes);
    }
  }

  SNELLEN_INLINE void pack_block(const std::uint8_t* source, std::uint8_t* destination) const {
    if constexpr (T == ComputeType::int8) {
      (ByteVector::load_unaligned(source) ^ ByteVector(V::kSignedInt8Input ? 128 : 0))
          .store_unaligned(destination);
    } else if constexpr (T == ComputeType::fp32) {
      FloatVector values[kVectorCount];
      load_block<V, S>(source, zero_point_, values);
      SNELLEN_UNROLL
      for (int v = 0; v < kVectorCount; ++v)
        values[v].store_aligned(reinterpret_cast<float*>(destination) + v * V::kLanes);
    } else if constexpr (S == StorageType::u8) {
      V::widen_u8_block(source, zero_point_bytes_, destination);
    } else {
      typename V::IntVector integers[kVectorCount];
      SNELLEN_UNROLL
      for (int v = 0; v < kVectorCount; ++v)
        integers[v] = V::round_to_int(load_vector<V, S>(source, v * V::kLanes, zero_point_[v]) * multiplier_);
      V::store_s16_block(destination, integers);
    }
  }

  /// Packs u8 blocks from column `x` on, several at a time where that is faster, and advances `source` and
  /// `x`. It may stop anywhere up to `end`.
  SNELLEN_INLINE void pack_several(const std::uint8_t*& source, std::ptrdiff_t source_step, std::uint8_t* row,
                                   int& x, int end) const {
    constexpr auto kPackedBytes = GemmSizes<V, T>::kInputBlockBytes;
    if constexpr (V::kConvertsWholeBlocks) {
      // A compiler moves no load above a store, so an in-order core would otherwise wait for each block in
      // turn.
      for (; x + 4 <= end; x += 4, source += 4 * source_step) {
        ByteVector blocks[4];
        generate_vectors(blocks, [&](int i) { return ByteVector::load_unaligned(source + i * source_step); });
        SNELLEN_UNROLL
        for (int i = 0; i < 4; ++i)
          pack_block(reinterpret_cast<const std::uint8_t*>(&blocks[i]), row + (x + i) * kPackedBytes);
      }
    } else if constexpr (T == ComputeType::int8 && !V::kSignedInt8Input) {
      constexpr std::ptrdiff_t kVectorBytes = sizeof(typename V::IntVector);
      constexpr int kBlocksPerVector = kVectorBytes / kBlockChannels;
      for (; source_step == kBlockChannels && x + kBlocksPerVector <= end;
           x += kBlocksPerVector, source += kVectorBytes)
        std::memcpy(row + x * kPackedBytes, source, kVectorBytes);
    }
  }

 private:
  FloatVector multiplier_;
  FloatVector zero_point_[kVectorCount];
  std::uint8_t zero_point_bytes_[kBlockChannels] = {};
};

/// How many of `count` samples, `stride` apart and starting at `first`, lie before `edge`.
SNELLEN_INLINE int count_samples_before(int edge, int first, int stride, int count) {
  const int before = edge <= first ? 0 : (edge - first + stride - 1) / stride;
  return before < count ? before : count;
}

template <class V, StorageType S, ComputeType T>
void pack_input_from(const PackInputParams& aliased_params) {
  const PackInputParams params = aliased_params;  // A copy, which the stores cannot alias.
  constexpr auto kPackedBytes = GemmSizes<V, T>::kInputBlockBytes;
  const Tensor& tensor = params.source;
  const Rect& grid = params.grid;
  const std::ptrdiff_t source_step = params.stride * get_block_bytes(S);
  const int left = count_samples_before(tensor.rect.x, grid.x, params.stride, grid.width);
  const int right =
      count_samples_before(tensor.rect.x + tensor.rect.width, grid.x, params.stride, grid.width);
  for (int plane = 0; plane < tensor.plane_count; ++plane) {
    const BlockPacker<V, S, T> packer(params, plane);
    std::uint8_t* destination = params.packed + plane * params.plane_stride;
    for (int row = 0; row < grid.height; ++row, destination += grid.width * kPackedBytes) {
      const int y = grid.y + row * params.stride;
      int x = 0;
      if (y >= tensor.rect.y && y < tensor.rect.y + tensor.rect.height && left < right) {
        for (; x < left; ++x) packer.store_padding(destination + x * kPackedBytes);
        const std::uint8_t* source = tensor.at(plane, grid.x + left * params.stride, y);
        if constexpr (S == StorageType::u8) packer.pack_several(source, source_step, destination, x, right);
#pragma GCC unroll 4
        for (; x < right; ++x, source += source_step)
          packer.pack_block(source, destination + x * kPackedBytes);
      }
      for (; x < grid.width; ++x) packer.store_padding(destination + x * kPackedBytes);
    }
  }
}

template <class V, ComputeType T>
void pack_input(const PackInputParams& params) {
  if (params.source.storage == StorageType::u8) {
    pack_input_from<V, StorageType::u8, T>(params);
  } else if constexpr (T != ComputeType::int8) {
    pack_input_from<V, StorageType::f32, T>(params);
  }
}

}  // namespace snellen::detail

// Quantizes and packs weights, which is most of a model's load time.

// Reorders quantized weights for the multiply instructions that do not take a 32-bit k-group in each lane.

namespace snellen::detail {

/// Where 16-bit unit `unit` of a chunk's depth goes for `output`, in 16-bit units. A unit is one int16 or a
/// pair of int8. kernels/accumulate.hpp reads these layouts.
template <class V, ComputeType T>
SNELLEN_INLINE constexpr int get_reordered_index(int unit, int output) {
  const int vector = output / 4;
  const int lane = output % 4;
  if (T == ComputeType::int16) return ((unit / 2 * 4 + vector) * 2 + unit % 2) * 4 + lane;
  if (V::kInt8Dot == simd::Int8Dot::matrix) return (unit / 4 * kBlockChannels + output) * 4 + unit % 4;
  return ((((unit % 4) ^ lane) * 4 + vector) * 2 + unit / 4) * 4 + lane;
}

/// In place, from [k-group][output lane].
template <class V, ComputeType T>
void reorder_weights([[maybe_unused]] const PackWeightsParams& params) {
  constexpr int kKUnroll = GemmTraits<V, T>::kTile.k_unroll;
  if constexpr (kKUnroll > 1 && (T == ComputeType::int16 || V::kInt8Dot != simd::Int8Dot::exact)) {
    std::uint16_t source[kKUnroll][kBlockChannels][2];
    std::uint8_t* chunk = params.packed;
    const int group_count = params.tap_count * params.plane_count * params.k_group_count;
    for (int group = 0; group < group_count; group += kKUnroll, chunk += sizeof source) {
      std::memcpy(source, chunk, sizeof source);
      SNELLEN_UNROLL
      for (int unit = 0; unit < 2 * kKUnroll; ++unit) {
        SNELLEN_UNROLL
        for (int output = 0; output < kBlockChannels; ++output)
          std::memcpy(chunk + 2 * get_reordered_index<V, T>(unit, output),
                      &source[unit / 2][output][unit % 2], 2);
      }
    }
  }
}

}  // namespace snellen::detail

namespace snellen::detail {

template <class V>
void combine_taps(const ChannelBlock* taps, std::ptrdiff_t count, const float* factors,
                  ChannelBlock* output) {
  using FloatVector = typename V::FloatVector;
  const FloatVector first(factors[0]);
  const FloatVector middle(factors[1]);
  const FloatVector last(factors[2]);
  for (std::ptrdiff_t i = 0; i < count; ++i) {
    for (int lane = 0; lane < kBlockChannels; lane += V::kLanes) {
      const FloatVector partial = V::fma(load_vector<V>(taps[count + i], lane), middle,
                                         load_vector<V>(taps[2 * count + i], lane) * last);
      V::fma(load_vector<V>(taps[i], lane), first, partial).store_aligned(output[i].lanes + lane);
    }
  }
}

/// The largest sum of the magnitudes of four weights whose products Int8Dot::widening sums in int16.
template <class V>
SNELLEN_INLINE typename V::FloatVector compute_max_run_sum(const PackWeightsParams& params, int lane) {
  typename V::FloatVector max_sum(0.0F);
  for (int step = 0; step < params.tap_count * params.plane_count; ++step) {
    const auto load = [&](int channel) __attribute__((always_inline)) {
      return xsimd::abs(load_vector<V>(params.weights[step * kBlockChannels + channel], lane));
    };
    SNELLEN_UNROLL
    for (int run = 0; run < 4; ++run) {
      const int first = run / 2 * 4 + run % 2;
      max_sum = xsimd::max(max_sum, (load(first) + load(first + 2)) + (load(first + 8) + load(first + 10)));
    }
  }
  return max_sum;
}

/// Each output channel's quantization scale: the smallest at which no accumulator overflows or saturates.
template <class V, ComputeType T>
SNELLEN_INLINE typename V::FloatVector compute_weight_scale(const PackWeightsParams& params, int lane) {
  using FloatVector = typename V::FloatVector;
  const int count = params.tap_count * params.plane_count * kBlockChannels;
  FloatVector peak(1e-15F);
  FloatVector max_squares(kMinSumOfSquares);
  for (int first = 0; first < count; first += params.k_block * kBlockChannels) {
    FloatVector squares(0.0F);
    for (int i = first; i < count && i < first + params.k_block * kBlockChannels; i += 2) {
      const FloatVector a = load_vector<V>(params.weights[i], lane);
      const FloatVector b = load_vector<V>(params.weights[i + 1], lane);
      peak = xsimd::max(peak, xsimd::max(xsimd::abs(a), xsimd::abs(b)));
      squares += V::fma(a, a, b * b);
      // After rounding, two adjacent weights then sum to at most 128, and 255 * 128 fits in int16.
      if (T == ComputeType::int8 && V::kInt8Dot == simd::Int8Dot::saturating)
        peak = xsimd::max(peak, xsimd::abs(a + b));
    }
    max_squares = xsimd::max(max_squares, squares);
  }
  if constexpr (T == ComputeType::int8 && V::kInt8Dot == simd::Int8Dot::widening)
    peak = xsimd::max(peak, compute_max_run_sum<V>(params, lane) * FloatVector(127 / kMaxWideningRunSum));
  if (T == ComputeType::int8) return peak / FloatVector(127.0F);
  return xsimd::max(peak / FloatVector(kMaxInt16), xsimd::sqrt(max_squares) / FloatVector(kMaxWeightNorm));
}

/// For int16 with one tap, which most weights of a model are: nothing is diffused or corrected.
template <class V>
void quantize_pointwise_weights(const PackWeightsParams& aliased_params) {
  using FloatVector = typename V::FloatVector;
  using IntVector = typename V::IntVector;
  constexpr int kVectorCount = kBlockChannels / V::kLanes;
  const PackWeightsParams params = aliased_params;  // A copy, which the stores cannot alias.
  FloatVector inverse_scales[kVectorCount];
  for (int v = 0; v < kVectorCount; ++v) {
    const FloatVector scale = compute_weight_scale<V, ComputeType::int16>(params, v * V::kLanes);
    scale.store_aligned(params.weight_scale->lanes + v * V::kLanes);
    inverse_scales[v] = FloatVector(1.0F) / scale;
  }
  auto* packed = reinterpret_cast<std::int32_t*>(params.packed);
  for (int plane = 0; plane < params.plane_count; ++plane) {
    const ChannelBlock* pair = params.weights + plane * kBlockChannels;
    for (int group = 0; group < params.k_group_count; ++group, pair += 2, packed += kBlockChannels) {
      SNELLEN_UNROLL
      for (int v = 0; v < kVectorCount; ++v) {
        const IntVector low = V::round_to_int(load_vector<V>(pair[0], v * V::kLanes) * inverse_scales[v]);
        const IntVector high = V::round_to_int(load_vector<V>(pair[1], v * V::kLanes) * inverse_scales[v]);
        ((low & IntVector(0xFFFF)) | (high << 16)).store_aligned(packed + v * V::kLanes);
      }
    }
  }
}

/// int16 diffuses each tap's rounding error into the next tap, whose input is highly correlated. int8
/// corrects the bias for the input's zero point, and for the rounding error times the input's mean.
template <class V, ComputeType T>
void quantize_weights(const PackWeightsParams& aliased_params) {
  const PackWeightsParams params = aliased_params;  // A copy, which the stores cannot alias.
  using FloatVector = typename V::FloatVector;
  using IntVector = typename V::IntVector;
  constexpr int kKGroup = GemmTraits<V, T>::kKGroup;
  constexpr int kBits = 32 / kKGroup;
  const int groups_per_tap = params.plane_count * params.k_group_count;
  for (int lane = 0; lane < kBlockChannels; lane += V::kLanes) {
    const FloatVector scale = compute_weight_scale<V, T>(params, lane);
    const FloatVector inverse_scale = FloatVector(1.0F) / scale;
    FloatVector correction(0.0F);
    for (int plane = 0; plane < params.plane_count; ++plane) {
      for (int group_index = 0; group_index < params.k_group_count; ++group_index) {
        FloatVector errors[kKGroup];
        for (FloatVector& error : errors) error = FloatVector(0.0F);
        for (int tap = 0; tap < params.tap_count; ++tap) {
          IntVector group(0);
          SNELLEN_UNROLL
          for (int element = 0; element < kKGroup; ++element) {
            const int input_lane = group_index * kKGroup + element;
            FloatVector scaled =
                load_vector<V>(
                    params.weights[(tap * params.plane_count + plane) * kBlockChannels + input_lane], lane) *
                inverse_scale;
            if (T == ComputeType::int16) scaled = V::fma(errors[element], FloatVector(0.8F), scaled);
            const IntVector rounded = V::round_to_int(scaled);
            errors[element] = scaled - xsimd::to_float(rounded);
            group = group | ((rounded & IntVector((1 << kBits) - 1)) << (element * kBits));
            if (T == ComputeType::int8) {
              const FloatVector zero_point(params.input_zero_point[plane].lanes[input_lane] -
                                           (V::kSignedInt8Input ? 128 : 0));
              correction += errors[element] * FloatVector(params.input_mean[plane].lanes[input_lane]) -
                            xsimd::to_float(rounded) * zero_point;
            }
          }
          group.store_aligned(
              reinterpret_cast<std::int32_t*>(params.packed) +
              (tap * groups_per_tap + plane * params.k_group_count + group_index) * kBlockChannels + lane);
        }
      }
    }
    scale.store_aligned(params.weight_scale->lanes + lane);
    V::fma(correction, scale, load_vector<V>(*params.bias, lane)).store_aligned(params.bias->lanes + lane);
  }
}

template <class V>
void copy_fp32_weights(const PackWeightsParams& params) {
  for (int step = 0; step < params.tap_count * params.plane_count; ++step) {
    for (int group = 0; group < params.k_group_count; ++group)
      reinterpret_cast<ChannelBlock*>(params.packed)[step * params.k_group_count + group] =
          params.weights[step * kBlockChannels + group];
  }
}

template <class V, ComputeType T>
void pack_weights(const PackWeightsParams& params) {
  if constexpr (T == ComputeType::fp32) {
    copy_fp32_weights<V>(params);
  } else {
    if constexpr (T == ComputeType::int16) {
      params.tap_count == 1 ? quantize_pointwise_weights<V>(params) : quantize_weights<V, T>(params);
    } else {
      quantize_weights<V, T>(params);
    }
    reorder_weights<V, T>(params);
  }
}

}  // namespace snellen::detail

// A linear 1x1 with very few outputs, vectorised along its inputs.

namespace snellen::detail {

template <class V>
void project_channels(const ProjectionParams& aliased_params) {
  using FloatVector = typename V::FloatVector;
  constexpr int kOutputCount = ProjectionParams::kMaxOutputs;
  const ProjectionParams params = aliased_params;  // A copy, which the stores cannot alias.
  const Tensor& source = params.source;
  for (int y = 0; y < source.rect.height; ++y) {
    const std::uint8_t* pixel = source.data + y * source.row_stride;
    auto* const output = reinterpret_cast<ChannelBlock*>(params.output.data + y * params.output.row_stride);
    for (int x = 0; x < source.rect.width; ++x, pixel += sizeof(ChannelBlock)) {
      FloatVector sums[kOutputCount];
      SNELLEN_UNROLL
      for (FloatVector& sum : sums) sum = FloatVector(0.0F);
      for (int plane = 0; plane < source.plane_count; ++plane) {
        const auto& block = *reinterpret_cast<const ChannelBlock*>(pixel + plane * source.plane_stride);
        SNELLEN_UNROLL
        for (int lane = 0; lane < kBlockChannels; lane += V::kLanes) {
          SNELLEN_UNROLL
          for (int i = 0; i < kOutputCount; ++i)
            sums[i] = V::fma(load_vector<V>(block, lane),
                             load_vector<V>(params.weights[plane * kOutputCount + i], lane), sums[i]);
        }
      }
      SNELLEN_UNROLL
      for (int lane = 0; lane < kBlockChannels; lane += V::kLanes)
        FloatVector(0.0F).store_aligned(output[x].lanes + lane);
      SNELLEN_UNROLL
      for (int i = 0; i < kOutputCount; ++i)
        output[x].lanes[i] = V::reduce_sum(sums[i]) + params.bias->lanes[i];
    }
  }
}

}  // namespace snellen::detail

// Winograd's input and output transforms. The GEMM runs between them.

namespace snellen::detail::winograd {

/// The input transform of F(2, 3) along one axis.
template <class V, int /*Stride*/, class F>
SNELLEN_INLINE void transform_input_1d(const F (&d)[4], F (&v)[4]) {
  v[0] = d[0] - d[2];
  v[1] = d[1] + d[2];
  v[2] = d[2] - d[1];
  v[3] = d[1] - d[3];
}

/// The output transform of F(2, 3) along one axis.
template <class V, int /*Stride*/, class F>
SNELLEN_INLINE void transform_output_1d(const F (&m)[4], F (&out)[2]) {
  out[0] = m[0] + m[1] + m[2];
  out[1] = m[1] - m[2] - m[3];
}

/// The input transform of F(4, r) along one axis.
template <class V, int Stride, class F, int N>
SNELLEN_INLINE void transform_input_1d(const F (&d)[N], F (&v)[N]) {
  const F d1 = d[Stride];
  const F d2 = d[2 * Stride];
  const F d3 = d[3 * Stride];
  const F d4 = d[4 * Stride];
  const F even_a = V::fma(d2, F(-2.0F), d4);
  const F odd_a = V::fma(d1, F(-2.0F), d3);
  const F even_b = V::fma(d2, F(-0.5F), d4);
  const F odd_b = V::fma(d1, F(-0.5F), d3);
  v[0] = V::fma(d2, F(-2.5F), d[0] + d4);
  v[1] = V::fma(odd_a, F(kA), even_a);
  v[2] = V::fma(odd_a, F(-kA), even_a);
  v[3] = V::fma(odd_b, F(kB), even_b);
  v[4] = V::fma(odd_b, F(-kB), even_b);
  if constexpr (Stride == 1) {
    v[5] = V::fma(d3, F(-2.5F), d1 + d[5]);
  } else {
    SNELLEN_UNROLL
    for (int i = 0; i < kTileSize; ++i) v[5 + i] = d[2 * i + 1];
  }
}

/// The output transform of F(4, r) along one axis.
template <class V, int Stride, class F, int N>
SNELLEN_INLINE void transform_output_1d(const F (&m)[N], F (&out)[kTileSize]) {
  const F even_a = m[1] + m[2];
  const F odd_a = m[1] - m[2];
  const F even_b = m[3] + m[4];
  const F odd_b = m[3] - m[4];
  out[0] = m[0] + even_a + even_b;
  if constexpr (Stride == 1) {
    out[1] = V::fma(odd_a, F(kA), odd_b * F(kB));
    out[2] = V::fma(even_a, F(0.5F), even_b + even_b);
  } else {
    out[0] += m[5];
    out[1] = V::fma(odd_a, F(kA), V::fma(odd_b, F(kB), m[6]));
    out[2] = V::fma(even_a, F(0.5F), V::fma(even_b, F(2.0F), m[7]));
  }
  out[3] = V::fma(odd_a, F(kA / 2), V::fma(odd_b, F(kB * 2), m[N - 1]));
}

/// get_point_offset() along one column, in a form that is linear in the row.
template <Variant W>
class PointColumn {
 public:
  SNELLEN_INLINE PointColumn(int column, std::ptrdiff_t tile_count)
      : first_(get_point_offset(W, column, 0, tile_count)),
        step_(get_point_offset(W, column, 1, tile_count) - first_ - 1) {}

  SNELLEN_INLINE std::ptrdiff_t get_offset(int row) const {
    return first_ + row * step_ + get_filter_point(row);
  }

 private:
  std::ptrdiff_t first_;
  std::ptrdiff_t step_;
};

/// Transforms one vector of the fp32 window at `window`.
template <class V, Variant W>
SNELLEN_INLINE void transform_window(const std::uint8_t* window, std::ptrdiff_t row_stride,
                                     ChannelBlock* tile, int lane, std::ptrdiff_t tile_count) {
  using FloatVector = typename V::FloatVector;
  constexpr int kPoints = get_point_count(W);
  FloatVector rows[kPoints][kPoints];
  FloatVector line[kPoints];
  FloatVector transformed[kPoints];
  // A window exceeds the registers, so unrolling these two loops would only add code.
  for (int row = 0; row < kPoints; ++row, window += row_stride) {
    SNELLEN_UNROLL
    for (int column = 0; column < kPoints; ++column)
      line[column] = load_vector<V>(reinterpret_cast<const ChannelBlock*>(window)[column], lane);
    transform_input_1d<V, get_stride(W)>(line, rows[row]);
  }
  for (int column = 0; column < kPoints; ++column) {
    const PointColumn<W> points(column, tile_count);
    SNELLEN_UNROLL
    for (int row = 0; row < kPoints; ++row) line[row] = rows[row][column];
    transform_input_1d<V, get_stride(W)>(line, transformed);
    SNELLEN_UNROLL
    for (int row = 0; row < kPoints; ++row) {
      ChannelBlock* const point = tile + points.get_offset(row);
      transformed[row].store_aligned(point->lanes + lane);
      // The points are too many streams for a hardware prefetcher, and stores wait for their misses in order.
      __builtin_prefetch(point + 1);
    }
  }
}

/// Copies `window` to `staged` as fp32, with zeros outside the tensor.
template <class V, StorageType S>
[[gnu::noinline]] void stage_window(const WinogradInputParams& params, int plane, Rect window,
                                    ChannelBlock* staged) {
  using FloatVector = typename V::FloatVector;
  constexpr int kVectorCount = kBlockChannels / V::kLanes;
  const Tensor& tensor = params.source;
  FloatVector zero_point[kVectorCount];
  SNELLEN_UNROLL
  for (int v = 0; v < kVectorCount; ++v)
    zero_point[v] = load_quant_param<V, S>(params.zero_point, plane, v * V::kLanes);
  const int first_x = window.x - tensor.rect.x;
  for (int y = window.y - tensor.rect.y, end_y = y + window.height; y < end_y; ++y) {
    const auto width = static_cast<unsigned>(y >= 0 && y < tensor.rect.height ? tensor.rect.width : 0);
    const std::uint8_t* const row =
        tensor.data + plane * tensor.plane_stride + (width > 0 ? y : 0) * tensor.row_stride;
    for (int x = first_x; x < first_x + window.width; ++x, ++staged) {
      FloatVector values[kVectorCount];
      SNELLEN_UNROLL
      for (FloatVector& value : values) value = FloatVector(0.0F);
      if (static_cast<unsigned>(x) < width)
        load_block<V, S>(row + x * get_block_bytes(S), zero_point, values);
      SNELLEN_UNROLL
      for (int v = 0; v < kVectorCount; ++v) values[v].store_aligned(staged->lanes + v * V::kLanes);
    }
  }
}

template <class V, Variant W>
void transform_input(const WinogradInputParams& params) {
  constexpr int kWindowSize = get_point_count(W);
  const Tensor tensor = params.source;
  const std::ptrdiff_t tile_count = std::ptrdiff_t{params.tiles.width} * params.tiles.height;
  ChannelBlock staged[kWindowSize * kWindowSize];
  for (int plane = 0; plane < tensor.plane_count; ++plane) {
    ChannelBlock* tile = params.points + plane * params.plane_stride;
    for (int tile_y = 0; tile_y < params.tiles.height; ++tile_y) {
      for (int tile_x = 0; tile_x < params.tiles.width; ++tile_x, ++tile) {
        const int x = params.tiles.x + tile_x * get_tile_size(W) * get_stride(W);
        const int y = params.tiles.y + tile_y * get_tile_size(W) * get_stride(W);
        const bool in_place = tensor.storage == StorageType::f32 && x >= tensor.rect.x &&
                              y >= tensor.rect.y && x + kWindowSize <= tensor.rect.x + tensor.rect.width &&
                              y + kWindowSize <= tensor.rect.y + tensor.rect.height;
        const auto* window = reinterpret_cast<const std::uint8_t*>(staged);
        if (in_place) {
          window = tensor.at(plane, x, y);
        } else if (tensor.storage == StorageType::f32) {
          stage_window<V, StorageType::f32>(params, plane, {x, y, kWindowSize, kWindowSize}, staged);
        } else {
          stage_window<V, StorageType::u8>(params, plane, {x, y, kWindowSize, kWindowSize}, staged);
        }
        const std::ptrdiff_t row_stride = in_place ? tensor.row_stride : kWindowSize * sizeof(ChannelBlock);
        for (int lane = 0; lane < kBlockChannels; lane += V::kLanes)
          transform_window<V, W>(window, row_stride, tile, lane, tile_count);
      }
    }
  }
}

template <class V, Variant W>
void transform_output(const WinogradOutputParams& params) {
  using FloatVector = typename V::FloatVector;
  constexpr int kPoints = get_point_count(W);
  constexpr int kSide = get_tile_size(W);
  const std::ptrdiff_t width = std::ptrdiff_t{params.tiles.width} * kSide;
  const std::ptrdiff_t tile_count = std::ptrdiff_t{params.tiles.width} * params.tiles.height;
  const ChannelBlock* tile = params.points;
  for (int tile_y = 0; tile_y < params.tiles.height; ++tile_y) {
    for (int tile_x = 0; tile_x < params.tiles.width; ++tile_x, ++tile) {
      for (int lane = 0; lane < kBlockChannels; lane += V::kLanes) {
        const FloatVector bias = load_vector<V>(*params.bias, lane);
        FloatVector columns[kPoints][kSide];
        FloatVector line[kPoints];
        for (int column = 0; column < kPoints; ++column) {
          const PointColumn<W> points(column, tile_count);
          SNELLEN_UNROLL
          for (int row = 0; row < kPoints; ++row)
            line[row] = load_vector<V>(tile[points.get_offset(row)], lane);
          transform_output_1d<V, get_stride(W)>(line, columns[column]);
        }
        ChannelBlock* destination = params.accumulators + (tile_y * width + tile_x) * kSide;
        SNELLEN_UNROLL
        for (int row = 0; row < kSide; ++row, destination += width) {
          FloatVector out[kSide];
          SNELLEN_UNROLL
          for (int column = 0; column < kPoints; ++column) line[column] = columns[column][row];
          transform_output_1d<V, get_stride(W)>(line, out);
          SNELLEN_UNROLL
          for (int column = 0; column < kSide; ++column)
            (out[column] + bias).store_aligned(destination[column].lanes + lane);
        }
      }
    }
  }
}

}  // namespace snellen::detail::winograd

namespace snellen::detail {

template <class V, ComputeType T>
constexpr GemmConfig make_gemm_config() {
  using Traits = GemmTraits<V, T>;
  if constexpr (Traits::kIsBuilt && Traits::kTile.mr > 0) {
    GemmConfig config{T,
                      Traits::kName,
                      sizeof(typename Traits::Element),
                      Traits::kKGroup,
                      Traits::kTile.k_unroll,
                      Traits::kTile.mr,
                      Traits::kTile.nr_blocks,
                      T == ComputeType::int8 && V::kInt8Dot == simd::Int8Dot::saturating,
                      T != ComputeType::fp32 && V::kInt8Dot == simd::Int8Dot::widening,
                      T == ComputeType::int8 && V::kSignedInt8Input,
                      pack_weights<V, T>,
                      pack_input<V, T>,
                      run_gemm<V, T, kBlockChannels>,
                      nullptr};
    if constexpr (T != ComputeType::int8 || V::kInt16Tile.mr == 0)
      config.run_rgb_stride4_gemm = run_gemm<V, T, kRgbStride4Elements>;
    return config;
  } else {
    return {};
  }
}

template <class V>
constexpr KernelTable make_kernel_table() {
  using winograd::Variant;
  return {V::kIsa,
          {make_gemm_config<V, ComputeType::fp32>(), make_gemm_config<V, ComputeType::int16>(),
           make_gemm_config<V, ComputeType::int8>()},
          combine_taps<V>,
          measure_bounds<V>,
          apply_post_ops<V>,
          project_channels<V>,
          {winograd::transform_input<V, Variant::f4>, winograd::transform_input<V, Variant::f4_stride2>,
           winograd::transform_input<V, Variant::f2>},
          {winograd::transform_output<V, Variant::f4>, winograd::transform_output<V, Variant::f4_stride2>,
           winograd::transform_output<V, Variant::f2>},
          max_pool<V>,
          has_overlap<V>};
}

template <class V>
inline constexpr KernelTable kKernelTable = make_kernel_table<V>();

}  // namespace snellen::detail

namespace snellen {
namespace detail {

#ifdef SNELLEN_DISPATCH
// The CMake target compiles src/kernels.cpp once for each of these.
#define SNELLEN_ROW(name, flags, check) extern const KernelTable kernel_table_##name;
SNELLEN_TARGET_ISAS(SNELLEN_ROW)
#undef SNELLEN_ROW
#define SNELLEN_ROW(name, flags, check) &kernel_table_##name,
inline constexpr std::array kBuiltKernelTables{SNELLEN_TARGET_ISAS(SNELLEN_ROW)};
#undef SNELLEN_ROW
#else
inline constexpr std::array kBuiltKernelTables{&kKernelTable<simd::Native>};
#endif

inline Result<const KernelTable*> find_kernel_table(const std::string& isa_name) {
  std::string available;
  for (const KernelTable* table : kBuiltKernelTables) {
    if (!cpu_supports(table->isa)) continue;
    if (isa_name == to_string(table->isa)) return table;
    available += std::string(" ") + to_string(table->isa);
  }
  const auto* const known = std::find(kIsaNames.begin(), kIsaNames.end(), isa_name);
  if (known == kIsaNames.end()) {
    return make_error(ErrorCode::invalid_argument,
                      {"SNELLEN_ISA is ", isa_name, "; expected one of:", available});
  }
  const bool supported = cpu_supports(static_cast<Isa>(known - kIsaNames.begin()));
  return make_error(
      ErrorCode::unsupported,
      {"instruction set ", isa_name, supported ? " is not in this build" : " is not supported by this CPU",
       "; available:", available});
}

/// The table of `requested`, or else of the instruction set that SNELLEN_ISA names, or else the fastest.
inline Result<const KernelTable*> select_kernel_table(std::optional<Isa> requested) {
  if (requested) return find_kernel_table(to_string(*requested));
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the library never sets the environment.
  const char* const isa_name = std::getenv("SNELLEN_ISA");
  if (isa_name != nullptr && *isa_name != '\0') return find_kernel_table(isa_name);
  Isa fastest = kBuiltKernelTables.front()->isa;
  for (const KernelTable* table : kBuiltKernelTables) {
    if (cpu_supports(table->isa)) fastest = table->isa;
  }
  return find_kernel_table(to_string(fastest));
}

}  // namespace detail

/// @return The instruction sets that this build contains and this CPU supports, slowest first.
inline std::vector<Isa> available_isas() {
  std::vector<Isa> isas;
  for (const detail::KernelTable* table : detail::kBuiltKernelTables) {
    if (detail::cpu_supports(table->isa)) isas.push_back(table->isa);
  }
  return isas;
}

/// @return The instruction set that a model uses unless LoadOptions::isa is set; `invalid_argument` if
/// SNELLEN_ISA
///         is not the name of one; `unsupported` if this build or this CPU lacks it.
inline Result<Isa> default_isa() {
  const auto table = detail::select_kernel_table(std::nullopt);
  if (!table) return table.error();
  return (*table)->isa;
}

}  // namespace snellen

// Builds a network's convolutions from a model file, for one instruction set and precision.

#include <algorithm>
#include <string>
#include <utility>

// Converts a model file's weights to the layout that the GEMM reads.

#include <algorithm>
#include <cstddef>
#include <vector>

// Transposes a model file's weights to blocks of 16 outputs.

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <vector>

namespace snellen::detail {

class WeightGatherer {
 public:
  WeightGatherer(const Conv& conv, const ConvWeightsView& weights)
      : conv_(conv),
        weights_(weights),
        row_length_(round_up(weights.get_row_length(), kLanes)),
        rows_(kLanes * row_length_),
        targets_(row_length_, {count_blocks(), 0}) {
    const std::size_t lane_count = conv.input.lane_channels.size();
    const auto tap_count = static_cast<std::size_t>(weights.get_tap_count());
    for (std::size_t lane = 0; lane < lane_count; ++lane) {
      const int input = conv.input.lane_channels[lane];
      const float scale = conv.input.scale[lane / kBlockChannels].lanes[lane % kBlockChannels];
      for (std::size_t tap = 0; tap < tap_count && input >= 0; ++tap)
        targets_[input * tap_count + tap] = {tap * lane_count + lane, scale};
    }
  }

  /// Writes the weights of output block `block` as [tap][input lane], with the input's scales folded in.
  /// `blocks` is empty, or the result of an earlier call.
  [[gnu::hot, gnu::noinline]] void gather_block(int block, std::vector<ChannelBlock>& blocks) {
    blocks.resize(count_blocks() + 1);  // The last receives the padding of the rows.
    ChannelBlock* const destination = blocks.data();
    const Target* const targets = targets_.data();
    const std::size_t length = row_length_;
    for (std::size_t lane = 0; lane < kBlockChannels; lane += kLanes) {
      for (std::size_t i = 0; i < kLanes; ++i) {
        const int output = conv_.output.lane_channels[std::size_t{kBlockChannels} * block + lane + i];
        if (output < 0) {
          std::fill_n(&rows_[i * length], length, 0.0F);
        } else {
          weights_.read_row(output, &rows_[i * length]);
        }
      }
      const float* const rows = rows_.data();
      for (std::size_t column = 0; column < length; column += kLanes) {
        const auto a = load_unaligned<Float4>(rows + column);
        const auto b = load_unaligned<Float4>(rows + length + column);
        const auto c = load_unaligned<Float4>(rows + 2 * length + column);
        const auto d = load_unaligned<Float4>(rows + 3 * length + column);
        SNELLEN_UNROLL
        for (std::size_t i = 0; i < kLanes; ++i) {
          const Target target = targets[column + i];
          const Float4 scaled = Float4{a[i], b[i], c[i], d[i]} * target.scale;
          std::memcpy(destination[target.block].lanes + lane, &scaled, sizeof scaled);
        }
      }
    }
    blocks.pop_back();
  }

 private:
  static constexpr std::size_t kLanes = sizeof(Float4) / sizeof(float);

  /// Where one column of the file's weights goes.
  struct Target {
    std::size_t block;
    float scale;
  };

  std::size_t count_blocks() const { return conv_.input.lane_channels.size() * weights_.get_tap_count(); }

  const Conv& conv_;
  const ConvWeightsView& weights_;
  std::size_t row_length_;
  std::vector<float> rows_;
  std::vector<Target> targets_;
};

}  // namespace snellen::detail

// Memory in transparent huge pages. The first write to a megabyte of them is several times faster than to one
// of 4 KB pages, and they save TLB misses.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace snellen::detail {

#ifdef MADV_HUGEPAGE
inline constexpr bool kHasHugePages = true;
#else
inline constexpr bool kHasHugePages = false;
#endif

inline constexpr std::size_t kHugePageBytes = 2 << 20;

/// A buffer whose first part is in huge pages, where the system has them.
class HugePageBuffer {
 public:
  /// @param dense_size  The leading bytes of `size` that will all be written. A huge page is resident as a
  /// whole, so this is rounded to the nearest one, and the rest stays in small pages.
  [[gnu::cold]] static Result<HugePageBuffer> allocate(std::size_t size, std::size_t dense_size) {
    const std::size_t huge_size =
        kHasHugePages ? std::min(size, dense_size + kHugePageBytes / 2) / kHugePageBytes * kHugePageBytes : 0;
    auto bytes = Bytes::allocate(size + (huge_size > 0 ? kHugePageBytes : 0));
    if (!bytes) return bytes.error();
    HugePageBuffer buffer;
    buffer.bytes_ = *std::move(bytes);
    if (huge_size == 0) return buffer;
    buffer.offset_ = -reinterpret_cast<std::uintptr_t>(buffer.bytes_.data()) % kHugePageBytes;
#ifdef MADV_HUGEPAGE
    madvise(buffer.data(), huge_size, MADV_HUGEPAGE);
#endif
    return buffer;
  }

  std::uint8_t* data() { return bytes_.data() + offset_; }
  std::size_t size() const { return bytes_.size() - offset_; }

  /// Returns the unused part of the huge page that holds byte `used_size` to the system.
  void release_after([[maybe_unused]] std::size_t used_size) {
#ifdef MADV_HUGEPAGE
    constexpr std::size_t kMaxSmallPageBytes = 64 << 10;
    const std::size_t begin = round_up(used_size, kMaxSmallPageBytes);
    const std::size_t end = round_up(used_size, kHugePageBytes);
    if (begin == end) return;
    madvise(data() + begin, end - begin, MADV_NOHUGEPAGE);  // Or the kernel would collapse the page again.
    madvise(data() + begin, end - begin, MADV_DONTNEED);
#endif
  }

 private:
  Bytes bytes_;
  std::size_t offset_ = 0;
};

/// Allocates 64-byte aligned arrays that live as long as the pool, consecutively from huge pages.
class HugePagePool {
 public:
  /// @return Null if the system has no huge pages or is short of memory. The caller then allocates its own.
  [[gnu::cold]] std::uint8_t* allocate(std::size_t size) {
    constexpr std::size_t kChunkBytes = 4 * kHugePageBytes;
    size = round_up(size, Bytes::kAlignment);
    if (!kHasHugePages || size > PTRDIFF_MAX / 2) return nullptr;
    if (size > chunk_size_ - used_size_) {
      const std::size_t chunk_size = round_up(size, kChunkBytes);
      if (!can_allocate(std::uint64_t{2} * chunk_size)) return nullptr;
      auto chunk = HugePageBuffer::allocate(chunk_size, chunk_size);
      if (!chunk) return nullptr;
      close_chunk();
      chunks_.push_back(*std::move(chunk));
      chunk_size_ = chunk_size;
    }
    return chunks_.back().data() + std::exchange(used_size_, used_size_ + size);
  }

  /// Releases the unused memory of the current chunk. A later array starts a new one.
  void close_chunk() {
    if (chunk_size_ > 0) chunks_.back().release_after(used_size_);
    chunk_size_ = used_size_ = 0;
  }

 private:
  std::vector<HugePageBuffer> chunks_;
  std::size_t chunk_size_ = 0;
  std::size_t used_size_ = 0;
};

}  // namespace snellen::detail

namespace snellen::detail {

/// Computes one Winograd filter point along one axis, from the three taps along it.
inline void combine_taps(const Conv& conv, int point, const std::vector<ChannelBlock>& taps,
                         std::vector<ChannelBlock>& combined) {
  const auto get_factor = [&](int tap) {
    return winograd::get_filter_factor(conv.get_winograd_variant(), point, tap);
  };
  const float factors[] = {get_factor(0), get_factor(1), get_factor(2)};
  combined.resize(taps.size() / 3);
  conv.kernels->combine_taps(taps.data(), static_cast<std::ptrdiff_t>(combined.size()), factors,
                             combined.data());
}

inline void pack_block(Conv& conv, int filter_point, int block, const std::vector<ChannelBlock>& blocks) {
  const std::size_t index = conv.get_block_index(filter_point, block);
  std::uint8_t* const packed = conv.weights + index * conv.get_weight_block_bytes();
  conv.gemm->pack_weights({blocks.data(), conv.get_tap_count(), conv.input.get_plane_count(),
                           conv.k_group_count, conv.k_block, conv.input.zero_point.data(),
                           conv.input.mean.data(), packed, &conv.weight_scale[index], &conv.bias[block]});
}

/// Stores a projection's weights, with a lane for each input channel.
inline void transpose_block(Conv& conv, const std::vector<ChannelBlock>& blocks) {
  auto* const packed = reinterpret_cast<ChannelBlock*>(conv.weights);
  for (std::size_t input = 0; input < blocks.size(); ++input) {
    for (int output = 0; output < ProjectionParams::kMaxOutputs; ++output)
      packed[input / kBlockChannels * ProjectionParams::kMaxOutputs + output].lanes[input % kBlockChannels] =
          blocks[input].lanes[output];
  }
}

/// The 31 bits of an accumulator are shared by the weights, the activations and K, so a shorter k-block is
/// more exact, at the cost of one more conversion and store.
inline int select_k_block(const Conv& conv) {
  // Winograd's output transform amplifies the error, so its k-blocks are shorter.
  const int max_steps = conv.algorithm == ConvAlgorithm::winograd ? 4 : 9;
  const int plane_count = conv.input.get_plane_count();
  // u8 is not rescaled, and leaves bits to spare.
  const bool u8_input = conv.algorithm != ConvAlgorithm::winograd && conv.input.storage == StorageType::u8;
  if (conv.gemm->type != ComputeType::int16 || u8_input) return conv.get_step_count();
  if (plane_count <= max_steps) {
    int tap_count = conv.get_tap_count();
    while (tap_count * plane_count > max_steps) tap_count /= conv.kernel_size;
    return tap_count * plane_count;
  }
  int divisor = 4;
  while (plane_count % divisor != 0) ++divisor;
  return divisor;
}

/// Sets `k_group_count`, `k_block`, `weights`, `weight_scale` and `bias` of a convolution whose other members
/// are set. `pool`, unless null, must outlive it.
inline Status pack_conv_weights(Conv& conv, const ConvWeightsView& weights, HugePagePool* pool = nullptr) {
  conv.k_group_count =
      round_up(ceil_div(conv.input.get_used_lane_count(), conv.gemm->k_group), conv.gemm->k_unroll);
  if (conv.algorithm == ConvAlgorithm::projection) conv.k_group_count = ProjectionParams::kMaxOutputs;
  conv.k_block = select_k_block(conv);
  conv.weights = pool != nullptr ? pool->allocate(conv.get_weight_bytes()) : nullptr;
  if (conv.weights == nullptr) {
    auto memory = Bytes::allocate(conv.get_weight_bytes());
    if (!memory) return memory.error();
    conv.owned_weights = *std::move(memory);
    conv.weights = conv.owned_weights.data();
  }
  const int block_count = conv.output.get_plane_count();
  conv.weight_scale.assign(static_cast<std::size_t>(block_count) * conv.get_filter_point_count(),
                           ChannelBlock{});
  conv.bias.assign(block_count, ChannelBlock{});

  WeightGatherer gatherer(conv, weights);
  std::vector<ChannelBlock> blocks;
  std::vector<ChannelBlock> rows;
  std::vector<ChannelBlock> point;
  for (int block = 0; block < block_count; ++block) {
    for (int output_lane = 0; output_lane < kBlockChannels; ++output_lane) {
      const int output = conv.output.lane_channels[block * kBlockChannels + output_lane];
      if (output >= 0) conv.bias[block].lanes[output_lane] = weights.get_bias(output);
    }
    gatherer.gather_block(block, blocks);
    if (conv.algorithm != ConvAlgorithm::winograd) {
      conv.algorithm == ConvAlgorithm::projection ? transpose_block(conv, blocks)
                                                  : pack_block(conv, 0, block, blocks);
      continue;
    }
    const int side = winograd::get_filter_point_count(conv.get_winograd_variant());
    for (int row = 0; row < side; ++row) {
      combine_taps(conv, row, blocks, rows);
      for (int column = 0; column < side; ++column) {
        combine_taps(conv, column, rows, point);
        pack_block(conv, column * side + row, block, point);
      }
    }
  }
  return {};
}

}  // namespace snellen::detail

// A validated model file: its version, checksum, settings and convolutions.

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

// The CRC-32 of zlib and PNG.

#include <array>
#include <cstddef>
#include <cstdint>

namespace snellen::detail {

/// Table k is for a byte that is followed by k more in its group of eight.
inline constexpr auto kCrcTables = [] {
  std::array<std::array<std::uint32_t, 256>, 8> tables{};
  for (std::uint32_t byte = 0; byte < 256; ++byte) {
    std::uint32_t crc = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc % 2 * 0xEDB88320U);
      table[byte] = crc;
    }
  }
  return tables;
}();

/// Advances the CRC register `state` by slicing-by-8.
[[gnu::noinline]] inline std::uint32_t update_crc_by_tables(const std::uint8_t* bytes, std::size_t count,
                                                            std::uint32_t state) {
  for (; count >= 8; count -= 8, bytes += 8) {
    std::uint32_t next = 0;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < 8; ++i)
      next ^= kCrcTables[7 - i][(bytes[i] ^ (std::uint64_t{state} >> (8 * i))) & 0xFF];
    state = next;
  }
  for (; count > 0; --count, ++bytes) state = (state >> 8) ^ kCrcTables[0][(state ^ *bytes) & 0xFF];
  return state;
}

/// To continue a stream, pass the CRC of the preceding bytes as `crc`.
///
/// The CRC's polynomial divides x^300 + x^155 + x^117 + x^89 + 1, and so its 128th power, which is the same
/// polynomial in 16-byte words. Reducing a message by that takes four XORs a word, and leaves only the last
/// 300 words to the tables.
[[gnu::noinline, gnu::hot]] inline std::uint32_t crc32(const std::uint8_t* bytes, std::size_t count,
                                                       std::uint32_t crc = 0) {
  using Word = std::uint32_t __attribute__((vector_size(16)));
  constexpr std::size_t kDegree = 300;
  constexpr std::size_t kRingSize = 512;
  const std::size_t word_count = count / sizeof(Word);
  if (word_count <= 2 * kDegree) return ~update_crc_by_tables(bytes, count, ~crc);

  Word quotient[kRingSize] = {};
  quotient[kRingSize - kDegree][0] = ~crc;  // It is added to the first word alone.
  std::uint32_t state = 0;
  for (std::size_t i = 0; i < word_count; ++i, bytes += sizeof(Word)) {
    const auto get_term = [&](std::size_t power) { return quotient[(i + power - kDegree) % kRingSize]; };
    const Word word =
        load_unaligned<Word>(bytes) ^ get_term(155) ^ get_term(117) ^ get_term(89) ^ get_term(0);
    Word& slot = quotient[i % kRingSize];
    slot = word;
    if (i < word_count - kDegree) continue;
    state = update_crc_by_tables(reinterpret_cast<const std::uint8_t*>(&slot), sizeof(Word), state);
    slot = Word{};
  }
  return ~update_crc_by_tables(bytes, count % sizeof(Word), state);
}

}  // namespace snellen::detail

// Indexes a GGUF file without copying it. It is independent of any architecture.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace snellen::detail {

/// Reads little-endian values. Past the end it returns zeros, and has_overrun() becomes true.
class GgufReader {
 public:
  explicit GgufReader(std::string_view bytes) : remaining_(bytes) {}

  bool has_overrun() const { return overrun_; }
  const char* get_position() const { return remaining_.data(); }

  std::string_view read_bytes(std::uint64_t count, std::size_t element_bytes = 1) {
    overrun_ = overrun_ || count > remaining_.size() / element_bytes;
    const std::string_view taken =
        remaining_.substr(0, overrun_ ? 0 : static_cast<std::size_t>(count) * element_bytes);
    remaining_.remove_prefix(taken.size());
    return taken;
  }

  template <class T>
  T read() {
    T value{};
    read_bytes(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  std::string_view read_string() { return read_bytes(read<std::uint64_t>()); }

 private:
  std::string_view remaining_;
  bool overrun_ = false;
};

enum class GgufType : std::uint32_t { u32 = 4, f32 = 6, boolean = 7, string = 8, array = 9 };

struct GgufValue {
  GgufType type{};  ///< Of the elements, in an array.
  std::uint64_t count = 1;
  std::string_view data;
  std::string_view entry;  ///< The whole serialised entry, including the key.
};

struct GgufTensor {
  std::array<std::uint64_t, 4> dimensions{1, 1, 1, 1};  ///< Innermost first.
  bool is_f16 = false;
  std::uint64_t count = 1;
  std::uint64_t offset = 0;

  std::uint64_t get_byte_count() const { return count * (is_f16 ? 2 : 4); }
};

inline Error make_model_error(MessageParts parts) {
  return make_error(ErrorCode::bad_model, parts);
}

/// Text from a model file, made safe for a message: printable ASCII, and at most 64 characters.
inline std::string sanitize_text(std::string_view text) {
  std::string result(text.substr(0, 64));
  std::replace_if(result.begin(), result.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
  return result;
}

struct Gguf {
  /// Of keys, and of tensors: some forty times what the deepest YOLOv5 has.
  static constexpr std::uint64_t kMaxEntries = 16384;

  std::map<std::string_view, GgufValue> values;
  std::map<std::string_view, GgufTensor> tensors;
  std::string_view tensor_index;
  std::string_view tensor_data;
  std::size_t alignment = 32;

  [[gnu::cold]] static Result<Gguf> parse(std::string_view file) {
    if (file.empty()) return make_model_error({"the model file is empty"});
    if (file.substr(0, 23) == "version https://git-lfs") {
      return make_model_error({"this is a Git LFS pointer, not a model: run `git lfs pull`"});
    }
    if (file.substr(0, 2) == "PK")
      return make_model_error({"this is a checkpoint, not a model: run snellen-convert on it"});
    GgufReader reader(file);
    if (reader.read_bytes(4) != "GGUF") return make_model_error({"not a GGUF model file"});
    const auto version = reader.read<std::uint32_t>();
    if (version != 3 && !reader.has_overrun()) {
      return make_model_error({"the file has GGUF version ", version, "; expected 3, little-endian"});
    }
    auto tensor_count = reader.read<std::uint64_t>();
    auto value_count = reader.read<std::uint64_t>();
    if (std::max(tensor_count, value_count) > kMaxEntries)
      return make_model_error({"the model has more than ", kMaxEntries, " tensors or keys"});
    constexpr std::uint64_t kEntryBytes = 160;  // A map's node, and a tensor's span.
    if (!can_allocate((tensor_count + value_count) * kEntryBytes)) return make_out_of_memory_error();

    Gguf gguf;
    Status status;
    for (; value_count > 0 && status && !reader.has_overrun(); --value_count)
      status = gguf.parse_value(reader);
    const char* const index = reader.get_position();
    for (; tensor_count > 0 && status && !reader.has_overrun(); --tensor_count)
      status = gguf.parse_tensor(reader);
    if (reader.has_overrun()) return make_truncation_error();
    if (!status) return status.error();
    gguf.tensor_index = get_bytes_since(index, reader);
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): a position, not a C string.
    status = gguf.locate_data(file, get_bytes_since(file.data(), reader).size());
    if (!status) return status.error();
    return gguf;
  }

 private:
  static Error make_truncation_error() { return make_model_error({"the model file is truncated"}); }

  static Error make_entry_error(const char* kind, std::string_view name, MessageParts problem) {
    return make_model_error({"the model file is damaged: ", kind, " `", sanitize_text(name), "` ",
                             make_model_error(problem).message});
  }

  static std::string_view get_bytes_since(const char* start, const GgufReader& reader) {
    return {start, static_cast<std::size_t>(reader.get_position() - start)};
  }

  [[gnu::cold]] Status parse_value(GgufReader& reader) {
    constexpr std::array<std::size_t, 13> kElementBytes{1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
    const char* const entry = reader.get_position();
    const std::string_view key = reader.read_string();
    GgufValue value;
    value.type = reader.read<GgufType>();
    if (value.type == GgufType::array) {
      value.type = reader.read<GgufType>();
      value.count = reader.read<std::uint64_t>();
    }
    const auto type = static_cast<std::size_t>(value.type);
    const char* const data = reader.get_position();
    if (value.type == GgufType::string) {
      for (std::uint64_t i = 0; i < value.count && !reader.has_overrun(); ++i) reader.read_string();
    } else if (type < kElementBytes.size() && kElementBytes[type] > 0) {
      reader.read_bytes(value.count, kElementBytes[type]);
    } else {
      return make_entry_error("key", key, {"has the unknown type ", type});
    }
    value.data = get_bytes_since(data, reader);
    value.entry = get_bytes_since(entry, reader);
    if (!values.emplace(key, value).second) return make_entry_error("key", key, {"is duplicated"});
    return {};
  }

  [[gnu::cold]] Status parse_tensor(GgufReader& reader) {
    constexpr std::uint64_t kMaxCount = 1U << 30U;
    const std::string_view name = reader.read_string();
    GgufTensor tensor;
    const auto rank = reader.read<std::uint32_t>();
    if (rank > tensor.dimensions.size())
      return make_entry_error("tensor", name, {"has rank ", rank, "; expected 0 to 4"});
    for (std::uint32_t i = 0; i < rank; ++i) {
      const auto dimension = reader.read<std::uint64_t>();
      const std::uint64_t max_dimension = kMaxCount / tensor.count;
      if (dimension == 0 || dimension > max_dimension)
        return make_entry_error("tensor", name,
                                {"has ", dimension, " as dimension ", i, "; expected 1 to ", max_dimension});
      tensor.dimensions[i] = dimension;
      tensor.count *= dimension;
    }
    const auto type = reader.read<std::uint32_t>();
    if (type > 1)
      return make_model_error(
          {"tensor `", sanitize_text(name), "` has type ", type, "; expected 0 (F32) or 1 (F16)"});
    tensor.is_f16 = type == 1;
    tensor.offset = reader.read<std::uint64_t>();
    if (!tensors.emplace(name, tensor).second) return make_entry_error("tensor", name, {"is duplicated"});
    return {};
  }

  [[gnu::cold]] Status locate_data(std::string_view file, std::size_t header_size) {
    if (const auto found = values.find("general.alignment"); found != values.end()) {
      alignment = GgufReader(found->second.data).read<std::uint32_t>();
      if (alignment == 0 || alignment % 8 != 0)
        return make_model_error({"general.alignment is ", alignment, "; expected a positive multiple of 8"});
    }
    const auto start = round_up<std::uint64_t>(header_size, alignment);
    if (start > file.size()) return make_truncation_error();
    tensor_data = file.substr(static_cast<std::size_t>(start));
    std::vector<std::pair<std::uint64_t, std::uint64_t>> spans;
    spans.reserve(tensors.size());
    for (const auto& [name, tensor] : tensors) {
      if (tensor.offset > tensor_data.size() || tensor.get_byte_count() > tensor_data.size() - tensor.offset)
        return make_truncation_error();
      if (tensor.offset % alignment != 0)
        return make_entry_error("tensor", name,
                                {"has offset ", tensor.offset, "; expected a multiple of ", alignment});
      spans.emplace_back(tensor.offset, tensor.offset + tensor.get_byte_count());
    }
    // Overlapping tensors would let a small file demand any amount of memory.
    std::sort(spans.begin(), spans.end());
    for (std::size_t i = 1; i < spans.size(); ++i) {
      if (spans[i].first < spans[i - 1].second)
        return make_model_error({"the model file is damaged: its tensors overlap"});
    }
    return {};
  }
};

}  // namespace snellen::detail

namespace snellen::detail {

inline constexpr int kFormatVersion = 2;
inline constexpr const char* kChecksumKey = "snellen.checksum";
inline constexpr const char* kCalibrationPrefix = "calibration.";

/// Keeps K of every GEMM small enough that its int32 accumulators cannot overflow.
inline constexpr int kMaxChannels = 4096;

/// The CRC of `file`, with the four checksum bytes at `offset` taken as zero.
inline std::uint32_t compute_model_checksum(std::string_view file, std::size_t offset) {
  constexpr std::array<std::uint8_t, 4> kZero{};
  const auto* const bytes = reinterpret_cast<const std::uint8_t*>(file.data());
  const std::uint32_t head = crc32(kZero.data(), kZero.size(), crc32(bytes, offset));
  return crc32(bytes + offset + 4, file.size() - offset - 4, head);
}

/// A failed read returns a placeholder and records the first error, so that a network's constructor needs no
/// branches and checks get_status() once. It refers to the file's bytes, which must outlive it.
class ModelFile {
 public:
  [[gnu::cold]] static Result<ModelFile> open(const void* data, std::size_t size) {
    if (data == nullptr && size > 0) return Error{ErrorCode::invalid_argument, "the model's address is null"};
    const std::string_view bytes(static_cast<const char*>(data), size);
    auto gguf = Gguf::parse(bytes);
    if (!gguf) return gguf.error();
    // Settings are copied out of the header, and on into descriptions.
    if (!can_allocate(std::uint64_t{4} * (size - gguf->tensor_data.size())))
      return make_out_of_memory_error();
    ModelFile file(*std::move(gguf));
    if (!file.has_key("snellen.format_version"))
      return make_model_error({"this GGUF file is not a snellen model"});
    const auto version = file.read_value<std::uint32_t>("snellen.format_version");
    if (version > kFormatVersion) {
      return make_model_error({"the model has format version ", version,
                               ", which needs a newer snellen; this one reads up to ", kFormatVersion});
    }
    file.require(version > 0, "snellen.format_version", {"is 0; expected 1 to ", kFormatVersion});
    file.version_ = static_cast<int>(version);
    const auto checksum = file.read_value<std::uint32_t>(kChecksumKey);
    if (!file.get_status()) return file.get_status().error();
    if (checksum !=
        compute_model_checksum(bytes, file.gguf_.values.at(kChecksumKey).data.data() - bytes.data())) {
      return make_model_error({"the model file is damaged: its checksum does not match"});
    }
    return file;
  }

  const Gguf& get_gguf() const { return gguf_; }
  const Status& get_status() const { return status_; }
  int get_version() const { return version_; }

  /// By its name in the current format version.
  std::string read_architecture() {
    const auto name = read_value<std::string>("general.architecture");
    return version_ == 1 && name == "ra-yolo" ? "rayolo" : name;
  }

  void set_error(Error error) {
    if (status_) status_ = std::move(error);
  }

  /// Unless `condition` holds, records the error "the model's SUBJECT PROBLEM".
  [[gnu::cold]] void require(bool condition, const std::string& subject, MessageParts problem) {
    if (!condition)
      set_error(make_model_error({"the model's ", subject, " ", make_model_error(problem).message}));
  }

  bool has_key(const std::string& key) const { return gguf_.values.count(key) > 0; }

  /// False after an error, so that a loop over numbered layers terminates.
  bool has_conv(const std::string& name) const {
    return status_ && gguf_.tensors.count(name + ".weight") > 0;
  }

  bool is_calibrated() const {
    const auto next = gguf_.values.lower_bound(kCalibrationPrefix);
    return next != gguf_.values.end() && next->first.rfind(kCalibrationPrefix, 0) == 0;
  }

  /// Reads `minimum` to `maximum` values of std::uint32_t, float, std::string, or char for a bool.
  template <class T>
  std::vector<T> read_list(const std::string& key, std::size_t minimum, std::size_t maximum) {
    constexpr bool kIsString = std::is_same_v<T, std::string>;
    constexpr GgufType kNumericType = std::is_same_v<T, float> ? GgufType::f32 : GgufType::u32;
    constexpr GgufType kType =
        kIsString ? GgufType::string : (sizeof(T) == 1 ? GgufType::boolean : kNumericType);
    const auto found = gguf_.values.find(key);
    require(found != gguf_.values.end(), key, {"is missing"});
    if (found == gguf_.values.end()) return std::vector<T>(minimum);
    const GgufValue& entry = found->second;
    const bool valid_count = entry.count >= minimum && entry.count <= maximum;
    require(entry.type == kType, key,
            {"has GGUF type ", static_cast<std::uint32_t>(entry.type), "; expected ",
             static_cast<std::uint32_t>(kType)});
    require(valid_count, key, {"has ", entry.count, " values; expected ", minimum, " to ", maximum});
    if (entry.type != kType || !valid_count) return std::vector<T>(minimum);
    std::vector<T> values(static_cast<std::size_t>(entry.count));
    GgufReader reader(entry.data);
    for (T& value : values) {
      if constexpr (kIsString) {
        value = reader.read_string();
      } else {
        value = reader.read<T>();
      }
    }
    if constexpr (kType == GgufType::f32) {
      if (!require_in_range({values.data()}, values.size(), key))
        std::fill(values.begin(), values.end(), 0.0F);
    }
    return values;
  }

  template <class T>
  T read_value(const std::string& key) {
    return read_list<T>(key, 1, 1).front();
  }

  int read_int(const std::string& key, std::uint32_t minimum, std::uint32_t maximum) {
    const auto value = read_value<std::uint32_t>(key);
    require(value >= minimum && value <= maximum, key,
            {"is ", value, "; expected ", minimum, " to ", maximum});
    return static_cast<int>(std::clamp(value, minimum, maximum));
  }

  /// Whether `key` holds `first`. It must hold `first` or `second`.
  bool read_choice(const std::string& key, const char* first, const char* second) {
    const auto value = read_value<std::string>(key);
    require(value == first || value == second, key,
            {"is ", sanitize_text(value), "; expected ", first, " or ", second});
    return value == first;
  }

  std::vector<ChannelRange> read_ranges(const std::string& conv_name, std::size_t channel_count) {
    const std::vector<float> values =
        read_list<float>(kCalibrationPrefix + conv_name, 3 * channel_count, 3 * channel_count);
    std::vector<ChannelRange> result(channel_count);
    for (std::size_t i = 0; i < channel_count; ++i)
      result[i] = {values[3 * i], values[3 * i + 1], values[3 * i + 2]};
    const auto is_ordered = [](const ChannelRange& range) { return range.min <= range.max; };
    require(std::all_of(result.begin(), result.end(), is_ordered), kCalibrationPrefix + conv_name,
            {"has a minimum above its maximum"});
    return result;
  }

  /// An `output_count` of 0 accepts the file's. The placeholder has one output, so that a small file cannot
  /// demand a large allocation, and no arrays.
  ConvWeightsView view_conv(const std::string& name, int input_count, int kernel_size, int output_count = 0) {
    const auto weight = gguf_.tensors.find(name + ".weight");
    const auto bias = gguf_.tensors.find(name + ".bias");
    const bool exists = weight != gguf_.tensors.end() && bias != gguf_.tensors.end();
    const int count =
        output_count > 0 || !exists ? std::max(output_count, 1) : static_cast<int>(bias->second.count);
    const auto to_u64 = [](int value) { return static_cast<std::uint64_t>(value); };
    const std::string subject = "convolution " + name;
    require(exists, subject, {"is missing"});
    if (exists) {
      const auto& shape = weight->second.dimensions;
      require(count <= kMaxChannels, subject, {"has ", count, " outputs; expected at most ", kMaxChannels});
      require(bias->second.count == to_u64(count), subject,
              {"has ", bias->second.count, " biases; expected ", count});
      require(
          shape == std::array{to_u64(kernel_size), to_u64(kernel_size), to_u64(input_count), to_u64(count)},
          subject,
          {"has shape ", shape[3], "x", shape[2], "x", shape[1], "x", shape[0], "; expected ", count, "x",
           input_count, "x", kernel_size, "x", kernel_size});
    }
    // Rearranging and packing hold at most eight copies, with padded channels.
    const auto padded = [&](int channel_count) { return round_up<std::uint64_t>(to_u64(channel_count), 16); };
    if (status_ &&
        !can_allocate(8 * sizeof(float) * padded(count) * padded(input_count) * kernel_size * kernel_size))
      set_error(make_out_of_memory_error());
    if (!status_) return {1, input_count, kernel_size, {}, {}};
    const ConvWeightsView view{count, input_count, kernel_size, get_floats(weight->second),
                               get_floats(bias->second)};
    require_in_range(view.values, count * view.get_row_length(), subject);
    require_in_range(view.bias, count, subject);
    return view;
  }

  /// As view_conv(), as a copy. The placeholder holds zeros.
  ConvWeights read_conv(const std::string& name, int input_count, int kernel_size, int output_count = 0) {
    const ConvWeightsView view = view_conv(name, input_count, kernel_size, output_count);
    ConvWeights weights(view.output_count, input_count, kernel_size);
    if (!status_) return weights;
    view.values.read(0, weights.values.size(), weights.values.data());
    view.bias.read(0, weights.bias.size(), weights.bias.data());
    return weights;
  }

 private:
  explicit ModelFile(Gguf gguf) : gguf_(std::move(gguf)) {}

  StoredFloats get_floats(const GgufTensor& tensor) const {
    return {gguf_.tensor_data.data() + tensor.offset, tensor.is_f16};
  }

  bool require_in_range(StoredFloats values, std::size_t count, const std::string& subject) {
    const bool is_in_range = values.is_in_range(count);
    require(is_in_range, subject, {"holds NaN, infinity or a magnitude above 10^12"});
    return is_in_range;
  }

  Gguf gguf_;
  int version_ = 0;
  Status status_;
};

}  // namespace snellen::detail

// Derives u8 quantization parameters from calibrated ranges.

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

namespace snellen::detail {

/// A u8 layout that covers each channel's range. A channel spans the geometric mean of its own range and the
/// widest. That leaves headroom where calibration saw little, and splits the differences between channels
/// between the activations and the next layer's weights, into which the scales are folded.
inline ChannelLayout make_quantized_layout(const std::string& name, const std::vector<ChannelRange>& ranges) {
  ChannelLayout layout(name, static_cast<int>(ranges.size()), StorageType::u8);
  const auto get_minimum = [](const ChannelRange& range) { return std::min(range.min, 0.0F); };
  const auto get_span = [&](const ChannelRange& range) {
    return std::max(range.max, 0.0F) - get_minimum(range);
  };
  float max_span = 1e-6F;
  for (const ChannelRange& range : ranges) max_span = std::max(max_span, get_span(range));
  for (int channel = 0; channel < layout.channel_count; ++channel) {
    const ChannelRange& range = ranges[channel];
    const float scale = std::sqrt(std::max(get_span(range), max_span / 64) * max_span) / 254;
    const int plane = channel / kBlockChannels;
    const int lane = channel % kBlockChannels;
    layout.scale[plane].lanes[lane] = scale;
    layout.zero_point[plane].lanes[lane] = std::ceil(-get_minimum(range) / scale);
    layout.mean[plane].lanes[lane] = range.mean / scale;
  }
  return layout;
}

}  // namespace snellen::detail

namespace snellen::detail {

/// Failures are recorded in the model file's status.
class LayerBuilder {
 public:
  /// `pool`, unless null, holds the packed weights, and must outlive the convolutions.
  LayerBuilder(ModelFile& file, const KernelTable& kernels, Precision precision, HugePagePool* pool = nullptr)
      : file_(file), kernels_(kernels), precision_(precision), pool_(pool) {
    if (precision == Precision::fast && !file.is_calibrated()) {
      file.set_error({ErrorCode::unsupported,
                      "the fast precision needs a calibrated model: run `snellen calibrate MODEL PHOTOS "
                      "--out NEW_MODEL`"});
    }
  }

  ModelFile& get_file() { return file_; }

  /// The largest scratch that any convolution so far needs.
  std::size_t get_conv_scratch_bytes() const { return conv_scratch_bytes_; }

  /// Of the tensors between layers.
  StorageType get_storage() const {
    const bool quantized = precision_ == Precision::fast && kernels_.find_gemm(ComputeType::int8) != nullptr;
    return quantized ? StorageType::u8 : StorageType::f32;
  }

  /// The output layout of the convolution that the file calls `name`.
  ChannelLayout make_layout(const std::string& name, int channel_count) {
    if (get_storage() == StorageType::f32) return {name, channel_count, StorageType::f32};
    return make_quantized_layout(name, file_.read_ranges(name, channel_count));
  }

  /// A stem's output is fp32 at every precision. It is nearly linear in the pixels, so in a dark frame its
  /// contrast is a few steps of a u8 range that also covers bright ones. Later layers amplify that contrast.
  static ChannelLayout make_stem_layout(const std::string& name, int channel_count) {
    return {name, channel_count, StorageType::f32};
  }

  /// A stem's `min_precision`. Its input is exact in u8, so int8 only rounds its weights. That small error is
  /// accepted where the alternative is fp32, at a quarter of the speed.
  Precision get_stem_precision() const {
    const bool is_int8 =
        get_storage() == StorageType::u8 && kernels_.find_gemm(ComputeType::int16) == nullptr;
    return is_int8 ? Precision::fast : Precision::accurate;
  }

  /// A convolution with the file's weights. An `output_count` of 0 accepts the file's.
  Conv build_conv(const std::string& name, const ChannelLayout& input, int kernel_size, int stride,
                  PostOps post_ops, int output_count = 0) {
    const ConvWeightsView weights = file_.view_conv(name, input.channel_count, kernel_size, output_count);
    return build_conv(name, weights, input, make_layout(name, weights.output_count), stride, post_ops);
  }

  /// A 3x3 with stride 1 and the file's weights, for maps of a known size. On a map of a few tiles,
  /// Winograd's F(4, 3) is bound by reading its weights and repays little of their memory and load time, so
  /// F(2, 3) is used.
  Conv build_conv3x3(const std::string& name, const ChannelLayout& input, Size map_size, PostOps post_ops) {
    constexpr int kMaxSmallArea = 4 * winograd::kTileSize * winograd::kTileSize;
    const ConvWeightsView weights = file_.view_conv(name, input.channel_count, 3, 0);
    return build_conv(name, weights, input, make_layout(name, weights.output_count), 1, post_ops,
                      Precision::fast, map_size.area() <= kMaxSmallArea);
  }

  /// A convolution with the given weights. It is computed at least as exactly as `min_precision`.
  Conv build_conv(const std::string& name, const ConvWeightsView& weights, const ChannelLayout& input,
                  const ChannelLayout& output, int stride, PostOps post_ops,
                  Precision min_precision = Precision::fast, bool has_small_tiles = false) {
    Conv conv;
    conv.name = name;
    conv.kernel_size = weights.kernel_size;
    conv.stride = stride;
    conv.has_small_tiles = has_small_tiles;
    conv.post_ops = post_ops;
    conv.input = input;
    conv.output = output;
    conv.kernels = &kernels_;
    select_algorithm(conv, std::min(precision_, min_precision));
    pack_weights(conv, weights);
    return conv;
  }

  /// The 6x6 with stride 4 on packed RGB, for RgbStride4Conv.
  Conv build_rgb_stride4_conv(const std::string& name, const ConvWeights& weights, PostOps post_ops) {
    Conv conv;
    conv.name = name;
    conv.post_ops = post_ops;
    conv.output = make_stem_layout(name, weights.output_count);
    conv.kernels = &kernels_;
    conv.gemm = get_stem_precision() == Precision::fast ? kernels_.find_gemm(ComputeType::int8)
                                                        : &get_uncalibrated_gemm(precision_);
    conv.algorithm = ConvAlgorithm::rgb_stride4;
    conv.input = RgbStride4Conv::make_input_layout(*conv.gemm);
    pack_weights(conv, RgbStride4Conv::flatten_weights(weights));
    return conv;
  }

 private:
  void pack_weights(Conv& conv, const ConvWeightsView& weights) {
    if (!file_.get_status()) return;
    if (Status status = pack_conv_weights(conv, weights, pool_); !status) file_.set_error(status.error());
    conv_scratch_bytes_ = std::max(conv_scratch_bytes_, get_scratch_bytes(conv));
  }

  const GemmConfig& get_uncalibrated_gemm(Precision precision) const {
    return precision == Precision::fp32 ? *kernels_.find_gemm(ComputeType::fp32)
                                        : kernels_.get_accurate_gemm();
  }

  static bool is_narrow_projection(const Conv& conv) {
    const PostOps& post_ops = conv.post_ops;
    return conv.kernel_size == 1 && conv.output.get_plane_count() == 1 &&
           conv.output.channel_count <= ProjectionParams::kMaxOutputs &&
           conv.input.storage == StorageType::f32 && conv.output.storage == StorageType::f32 &&
           post_ops.activation.kind == ActivationKind::identity && !post_ops.add_upsampled &&
           !post_ops.add_residual;
  }

  /// Winograd's transforms cost in proportion to inputs plus outputs, and it saves in proportion to inputs
  /// times outputs, so the choice goes by their harmonic mean. The thresholds are measured break-even points.
  void select_algorithm(Conv& conv, Precision precision) const {
    const GemmConfig* const fp32 = kernels_.find_gemm(ComputeType::fp32);
    const GemmConfig* const uncalibrated = &get_uncalibrated_gemm(precision);
    const bool int8 = precision == Precision::fast && get_storage() == StorageType::u8 &&
                      conv.input.storage == StorageType::u8;
    conv.gemm = int8 ? kernels_.find_gemm(ComputeType::int8) : uncalibrated;

    if (is_narrow_projection(conv)) {
      conv.algorithm = ConvAlgorithm::projection;
      conv.gemm = fp32;
    }
    // Winograd's points need 16 bits, which cancels its saving over an exact int8 dot product.
    if (conv.kernel_size != 3 || (int8 && !conv.gemm->saturating)) return;

    const std::int64_t channel_pairs = std::int64_t{conv.input.channel_count} * conv.output.channel_count;
    const std::int64_t harmonic_mean =
        2 * channel_pairs / (conv.input.channel_count + conv.output.channel_count);
    if (conv.stride == 2) {
      // It saves less here, and a deep layer has too few pixels to amortise reading four times the weights.
      const bool has_fp32_peak = uncalibrated == fp32 || uncalibrated->widening;
      const int min_mean = int8 ? 80 : (has_fp32_peak ? 16 : 40);
      if (harmonic_mean < min_mean || channel_pairs > (has_fp32_peak ? 128 * 128 : 64 * 128)) return;
    }
    conv.algorithm = ConvAlgorithm::winograd;
    conv.gemm =
        harmonic_mean < 24 ? fp32 : uncalibrated;  // A small GEMM does not repay quantizing the points.
  }

  ModelFile& file_;
  const KernelTable& kernels_;
  Precision precision_;
  HugePagePool* pool_;
  std::size_t conv_scratch_bytes_ = 0;
};

}  // namespace snellen::detail

// Measures the memory that a network function needs, and runs it in that memory on several threads.

#include <algorithm>
#include <cstdint>
#include <string>

// Runs a function on the threads that a `Threads` describes.

#include <functional>
#include <string>

#ifdef _OPENMP
#include <omp.h>
#include <unistd.h>
#endif

// Where threads come from: OpenMP, or the caller.

#include <functional>

namespace snellen {

/// Runs task(0) to task(count - 1) and returns when all have completed. They may run in any order, and need
/// not run concurrently. It is called once for each run of a network, or once for a batch.
using ParallelFor = std::function<void(int count, const std::function<void(int)>& task)>;

struct Threads {
  static constexpr int kMax = 256;

  int count = 1;               ///< From 1 to kMax.
  ParallelFor parallel_for{};  ///< If empty, OpenMP; without OpenMP, the calling thread alone.
};

}  // namespace snellen

namespace snellen::detail {

inline Status check_thread_count(int count) {
  return check_range("the thread count", count, 1, Threads::kMax);
}

#ifdef _OPENMP
/// fork() copies the OpenMP runtime's record of its thread pool but not the threads, so a child of a process
/// that has started a team would wait for them forever.
inline bool owns_openmp_pool() {
  static const pid_t owner = getpid();
  return owner == getpid();
}

/// Not inlined, because Clang starts the OpenMP runtime on entering any function that holds a region.
template <class Task>
[[gnu::noinline]] void run_openmp_team(int count, const Task& task) {
#pragma omp parallel for num_threads(count) schedule(static, 1)
  for (int index = 0; index < count; ++index) task(index);
}
#endif

/// Runs task(0) to task(count - 1), and returns when all have completed.
template <class Task>
void fork_join(const Threads& threads, int count, const Task& task) {
  if (count > 1 && threads.parallel_for) {
    threads.parallel_for(count, std::cref(task));
    return;
  }
#ifdef _OPENMP
  // libgomp allocates even for a team of one, and a team inside the caller's own would oversubscribe.
  if (count > 1 && omp_in_parallel() == 0 && owns_openmp_pool()) {
    run_openmp_team(count, task);
    return;
  }
#endif
  for (int index = 0; index < count; ++index) task(index);
}

}  // namespace snellen::detail

namespace snellen::detail {

/// Memory is planned in 64 bits, so that a 32-bit CPU refuses what it cannot address.
inline Result<std::size_t> to_addressable_size(std::uint64_t bytes) {
  if (bytes <= PTRDIFF_MAX) return static_cast<std::size_t>(bytes);
  return make_error(ErrorCode::too_large,
                    {"the call needs ", bytes, " bytes, more than this CPU can address"});
}

/// The memory layout of one run: the scheduler's counters, the shared arena, then each thread's local arena
/// and convolution scratch.
struct MemoryPlan {
  const KernelTable* kernels = nullptr;
  std::uint64_t shared_bytes = 0;
  std::uint64_t local_bytes = 0;
  std::size_t conv_scratch_bytes = 0;

  /// Calls forward(context) with its stages skipped, which takes microseconds.
  template <class Forward>
  static Result<MemoryPlan> measure(const KernelTable& kernels, std::size_t conv_scratch_bytes,
                                    const Forward& forward) {
    ExecutionContext context(kernels, {});
    forward(context);
    const Arena& shared = context.get_shared_arena();
    const Arena& local = context.get_local_arena();
    if (shared.has_overflowed() || local.has_overflowed()) {
      return make_error(ErrorCode::too_large,
                        {"the network holds more than ", Arena::kMaxLiveAllocations, " tensors at once"});
    }
    return MemoryPlan{&kernels, shared.get_peak_bytes(), local.get_peak_bytes(), conv_scratch_bytes};
  }

  /// A plan that serves both runs. `other` is of the same network.
  MemoryPlan merge_with(const MemoryPlan& other) const {
    return {other.kernels, std::max(shared_bytes, other.shared_bytes),
            std::max(local_bytes, other.local_bytes), other.conv_scratch_bytes};
  }

  std::uint64_t get_total_bytes(int thread_count) const {
    return get_thread_offset(thread_count, thread_count);
  }

  /// Calls forward(context) on each thread. `memory` is 64-byte aligned, and holds get_total_bytes().
  template <class Forward>
  void run(std::uint8_t* memory, const Threads& threads, Observer* observer, const Forward& forward) const {
    const TaskScheduler scheduler(memory, threads.count);
    std::uint8_t* const shared = memory + TaskScheduler::get_required_bytes(threads.count);
    fork_join(threads, threads.count, [&](int thread_index) {
      std::uint8_t* const local = memory + get_thread_offset(thread_index, threads.count);
      ExecutionContext context(*kernels, {shared, local, local + local_bytes}, scheduler, thread_index,
                               observer);
      forward(context);
    });
  }

 private:
  std::uint64_t get_thread_offset(int thread_index, int thread_count) const {
    return TaskScheduler::get_required_bytes(thread_count) + shared_bytes +
           (local_bytes + conv_scratch_bytes) * static_cast<std::size_t>(thread_index);
  }
};

}  // namespace snellen::detail

// How a model is prepared for inference.

#include <optional>

namespace snellen {

struct LoadOptions {
  Precision precision = kDefaultPrecision;
  std::optional<Isa> isa{};  ///< If unset, the one that SNELLEN_ISA names, or else the fastest.
};

}  // namespace snellen

namespace snellen::detail {

inline const char* describe_architecture(const std::string& architecture) {
  if (architecture == "dfqa") return "a face scorer";
  return architecture == "rayolo" ? "a detector" : "of an unknown architecture";
}

template <class Net>
struct Network {
  Net net;
  const KernelTable* kernels;
  Precision precision;
  std::size_t conv_scratch_bytes;
  HugePagePool weight_pool;

  /// `arguments` go to Net's constructor, after the LayerBuilder.
  template <class... Arguments>
  [[gnu::cold]] static Result<SharedImmutable<Network>> load(const void* data, std::size_t size,
                                                             const LoadOptions& options,
                                                             Arguments... arguments) {
    if (!is_built(options.precision)) {
      return make_error(ErrorCode::unsupported, {"this build has only the ", to_string(kDefaultPrecision),
                                                 " precision, not ", to_string(options.precision)});
    }
    const auto kernels = select_kernel_table(options.isa);
    if (!kernels) return kernels.error();
    auto file = ModelFile::open(data, size);
    if (!file) return file.error();
    if (const auto architecture = file->read_architecture(); architecture != Net::kArchitecture) {
      return make_model_error({"this model is ", describe_architecture(architecture), ", not ",
                               describe_architecture(Net::kArchitecture)});
    }
    constexpr std::size_t kMinPooledFileBytes = 256 << 10;  // A smaller file fills little of a huge page.
    HugePagePool pool;
    LayerBuilder builder(*file, **kernels, options.precision, size < kMinPooledFileBytes ? nullptr : &pool);
    Net net(builder, arguments...);
    if (!file->get_status()) return file->get_status().error();
    pool.close_chunk();
    return SharedImmutable<Network>(
        {std::move(net), *kernels, options.precision, builder.get_conv_scratch_bytes(), std::move(pool)});
  }

  /// The memory that forward(context) needs.
  template <class Forward>
  Result<MemoryPlan> plan_memory(const Forward& forward) const {
    return MemoryPlan::measure(*kernels, conv_scratch_bytes, forward);
  }
};

}  // namespace snellen::detail

// RA-YOLO, and stock YOLOv5 as the member of the family whose scale count is fixed.

#include <array>
#include <memory>
#include <utility>

// The detector's layers by level, and the weight transformations that prepare them.

#include <array>
#include <optional>
#include <string>

// The CSP block, which YOLOv5 calls C3.

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

namespace snellen::detail {

/// The block's two entry convolutions read the same input, so they are fused into one: [main, bypass].
struct CspEntry {
  ConvWeights weights;
  ChannelLayout main;
  ChannelLayout bypass;

  static CspEntry read(LayerBuilder& builder, const std::string& name, int input_count) {
    ConvWeights weights = builder.get_file().read_conv(name + ".main", input_count, 1);
    ChannelLayout main = builder.make_layout(name + ".main", weights.output_count);
    const ConvWeights bypass = builder.get_file().read_conv(name + ".bypass", input_count, 1);
    weights.append(bypass);
    return {std::move(weights), std::move(main), builder.make_layout(name + ".bypass", bypass.output_count)};
  }

  ChannelLayout get_output_layout() const { return main + bypass; }
};

/// The layers after the entry. They run in place, in one tensor that holds [main, bypass] and then the
/// output. If pruning left the 3x3s with other plane counts than main, they write after bypass instead.
class Csp {
 public:
  Csp(LayerBuilder& builder, const std::string& name, const CspEntry& entry, bool residual,
      Activation activation) {
    ChannelLayout main = entry.main;
    std::string prefix = name + ".0";
    const int entry_planes = entry.get_output_layout().get_plane_count();
    int max_spatial_planes = 0;
    do {
      Bottleneck bottleneck;
      bottleneck.reduce = builder.build_conv(prefix + ".reduce", main, 1, 1, activation);
      reduced_planes_ = std::max(reduced_planes_, bottleneck.reduce.output.get_plane_count());
      bottleneck.spatial =
          builder.build_conv(prefix + ".spatial", bottleneck.reduce.output, 3, 1,
                             PostOps(activation).with_residual(residual), residual ? main.channel_count : 0);
      bottleneck.spatial.residual = std::exchange(main, bottleneck.spatial.output);
      max_spatial_planes = std::max(max_spatial_planes, main.get_plane_count());
      if (main.get_plane_count() != entry.main.get_plane_count()) spatial_first_plane_ = entry_planes;
      bottlenecks_.push_back(std::move(bottleneck));
      prefix = name + "." + std::to_string(bottlenecks_.size());
    } while (builder.get_file().has_conv(prefix + ".reduce"));

    ChannelLayout merge_input = main + entry.bypass;
    if (spatial_first_plane_ > 0) {
      merge_first_plane_ = entry.main.get_plane_count();
      merge_input = entry.bypass + main;
      for (int& channel : merge_input.lane_channels) {
        if (channel >= 0) channel = (channel + main.channel_count) % merge_input.channel_count;
      }
    }
    merge_ = builder.build_conv(name + ".merge", merge_input, 1, 1, activation);
    plane_count_ =
        std::max({entry_planes, spatial_first_plane_ + max_spatial_planes, merge_.output.get_plane_count()});
  }

  const ChannelLayout& get_output_layout() const { return merge_.output; }

  /// How many planes the tensor needs.
  int get_plane_count() const { return plane_count_; }

  /// prologue(tile) must write the entry's output into the tile, and epilogue(tile) may read the block's.
  /// Only a 3x3 reads outside its tile, so there is one stage for each, and the layers between run from the
  /// cache.
  ///
  /// A large map is processed in bands that stay in the cache, each 3x3 lagging the previous one by a few
  /// rows. The 3x3s' inputs then exist only for one band.
  template <class Prologue, class Epilogue>
  void run(ExecutionContext& context, const Tensor& x, const Prologue& prologue,
           const Epilogue& epilogue) const {
    const int depth = static_cast<int>(bottlenecks_.size());

    const BandLayout bands(x);
    const int buffer_count = bands.lag > 0 ? depth : std::min(depth, 2);
    const ArenaTensor memory = context.allocate_shared({x.rect.width, bands.rows + bands.halo_rows},
                                                       reduced_planes_ * buffer_count, x.storage);

    for (int top = 0; top < x.rect.height + depth * bands.lag; top += bands.rows) {
      const auto get_reduced = [&](int i) {
        Tensor rows = memory.slice_planes(i % buffer_count * reduced_planes_, reduced_planes_);
        rows.rect.y = top - i * bands.lag - bands.halo_rows;
        return rows.crop(intersect(rows.rect, x.rect));
      };
      if (top > 0)
        context.run_stage(memory.plane_count, [&](int plane) {
          std::memcpy(memory.at(plane, 0, 0), memory.at(plane, 0, bands.rows),
                      bands.halo_rows * memory.row_stride);
        });
      for (int i = 0; i <= depth; ++i) {
        const Rect band = intersect({0, top - i * bands.lag, x.rect.width, bands.rows}, x.rect);
        if (band.height == 0) continue;
        context.run_stage(make_stage_tiling(x.crop(band)), [&](Rect rect) {
          const Tensor tile = x.crop(rect);
          const Tensor main = tile.skip_planes(i == 0 ? 0 : spatial_first_plane_);
          if (i == 0) {
            prologue(tile);
          } else {
            context.run_conv(bottlenecks_[i - 1].spatial, get_reduced(i - 1), main);
          }
          if (i < depth) {
            context.run_conv(bottlenecks_[i].reduce, main, get_reduced(i).crop(rect));
          } else {
            context.run_conv(merge_, tile.skip_planes(merge_first_plane_), tile);
            epilogue(tile);
          }
        });
      }
    }
  }

 private:
  struct Bottleneck {
    Conv reduce;
    Conv spatial;
  };

  struct BandLayout {
    int rows;
    int lag = 0;        ///< In rows: one Winograd tile.
    int halo_rows = 0;  ///< Rows of the previous band that a 3x3 still reads.

    explicit BandLayout(const Tensor& x) : rows(x.rect.height) {
      constexpr std::ptrdiff_t kMaxBandBytes = 2 << 20;
      const std::ptrdiff_t max_rows =
          kMaxBandBytes / (get_block_bytes(x.storage) * x.plane_count * x.rect.width);
      if (2 * std::max<std::ptrdiff_t>(max_rows, 16) >= rows) return;
      rows = std::max(16, static_cast<int>(max_rows) / 16 * 16);
      lag = winograd::kTileSize;
      halo_rows = lag + 1;
    }
  };

  std::vector<Bottleneck> bottlenecks_;
  Conv merge_;
  int plane_count_ = 0;
  int reduced_planes_ = 0;  ///< Of the widest input to a 3x3.
  int spatial_first_plane_ = 0;
  int merge_first_plane_ = 0;
};

}  // namespace snellen::detail

// A detection head, with YOLOv5's box decoding, and optionally landmarks.

#include <array>
#include <cmath>
#include <cstring>
#include <string>
#include <vector>

// Merges the boxes of a pyramid's levels.

#include <algorithm>

// A non-owning view of an array, since C++17 has no std::span.

#include <cstddef>

namespace snellen {

template <class T>
class Span {
 public:
  constexpr Span() = default;
  constexpr Span(T* data, std::size_t size) : data_(data), size_(size) {}

  constexpr T* begin() const { return data_; }
  constexpr T* end() const { return data_ + size_; }
  constexpr std::size_t size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr T& operator[](std::size_t index) const { return data_[index]; }

 private:
  T* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace snellen

// The geometry of fitting an image to a network, and of mapping boxes back.

#include <algorithm>
#include <cstdint>

namespace snellen::detail {

/// `source` with its longest side brought to `max_side`; 0 keeps its size. No side becomes 0.
constexpr Size fit_size(Size source, int max_side, bool enlarge) {
  const std::int64_t longest = std::max(source.width, source.height);
  if (max_side <= 0 || longest <= 0 || (longest <= max_side && !enlarge)) return source;
  const auto fit = [&](std::int64_t side) {
    const std::int64_t whole = side * max_side / longest;
    // Halves go to the even side, as with YOLOv5's round().
    const bool up = 2 * (side * max_side % longest) + whole % 2 > longest;
    return std::max(1, static_cast<int>(whole) + (up ? 1 : 0));
  };
  return {fit(source.width), fit(source.height)};
}

/// An image of size `source` becomes `resized`, and lies at (left, top) within `padded`.
struct Letterbox {
  Size resized;
  Size padded;
  int left = 0;
  int top = 0;
  Size source;
  /// Whether boxes map by the exact inverse of the resize and the padding. Otherwise they follow YOLOv5's
  /// scale_boxes: one gain for both axes, and the padding that it implies, not rounded.
  bool is_exact = false;

  /// From the padded image's pixels to the source's, clipped to the source.
  /// Out of line, or -ffast-math would round it differently for each caller.
  [[gnu::noinline]] Box to_source(Box box) const {
    const auto x = [&](float position) { return get_x_axis().invert_and_clip(position, source.width); };
    const auto y = [&](float position) { return get_y_axis().invert_and_clip(position, source.height); };
    return {x(box.x1), y(box.y1), x(box.x2), y(box.y2)};
  }

  /// Not clipped.
  Point point_to_source(Point point) const {
    return {get_x_axis().invert(point.x), get_y_axis().invert(point.y)};
  }

  Box from_source(Box box) const {
    const Axis x = get_x_axis();
    const Axis y = get_y_axis();
    return {x.apply(box.x1), y.apply(box.y1), x.apply(box.x2), y.apply(box.y2)};
  }

 private:
  struct Axis {
    float gain;
    float padding;

    float apply(float position) const { return position * gain + padding; }
    float invert(float position) const { return (position - padding) / gain; }
    float invert_and_clip(float position, int side) const {
      return std::clamp(invert(position), 0.0F, static_cast<float>(side));
    }
  };

  Axis get_axis(float offset, float resized_side, float padded_side, float source_side) const {
    if (is_exact || resized == source) return {resized_side / source_side, offset};
    const float gain = static_cast<float>(std::max(resized.width, resized.height)) /
                       static_cast<float>(std::max(source.width, source.height));
    return {gain, (padded_side - source_side * gain) / 2};
  }
  Axis get_x_axis() const { return get_axis(left, resized.width, padded.width, source.width); }
  Axis get_y_axis() const { return get_axis(top, resized.height, padded.height, source.height); }
};

/// Centred, with the odd pixel of padding right and below.
constexpr Letterbox letterbox(Size source, Size resized, int multiple) {
  const Size padded{round_up(resized.width, multiple), round_up(resized.height, multiple)};
  return {resized, padded, (padded.width - resized.width) / 2, (padded.height - resized.height) / 2, source};
}

}  // namespace snellen::detail

// Sizes and overlaps of boxes.

#include <algorithm>

namespace snellen::detail {

inline Box to_box(Rect rect) {
  return {static_cast<float>(rect.x), static_cast<float>(rect.y), static_cast<float>(rect.right()),
          static_cast<float>(rect.bottom())};
}

inline float get_longer_side(const Box& box) {
  return std::max(box.width(), box.height());
}

inline Point get_centre(const Box& box) {
  return {(box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2};
}

inline float compute_intersection_area(const Box& a, const Box& b) {
  return std::max(0.0F, std::min(a.x2, b.x2) - std::max(a.x1, b.x1)) *
         std::max(0.0F, std::min(a.y2, b.y2) - std::max(a.y1, b.y1));
}

inline float compute_iou(const Box& a, const Box& b) {
  const float intersection = compute_intersection_area(a, b);
  return intersection > 0 ? intersection / (a.area() + b.area() - intersection) : 0;
}

/// Whether over 70% of the smaller box lies in the larger.
inline bool are_nested(const Box& a, const Box& b) {
  return compute_intersection_area(a, b) > 0.7F * std::min(a.area(), b.area());
}

inline Box clip_box(const Box& box, Size size) {
  const auto clip = [](float value, int side) { return std::clamp(value, 0.0F, static_cast<float>(side)); };
  return {clip(box.x1, size.width), clip(box.y1, size.height), clip(box.x2, size.width),
          clip(box.y2, size.height)};
}

}  // namespace snellen::detail

// The boxes that pass the confidence threshold, up to a cap.

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <tuple>

namespace snellen::detail {

struct Candidate {
  Box box;
  float confidence;
  int label;
  /// Orders by head, anchor, row and column, so that thread timing cannot decide a tie.
  std::int64_t tie_breaker;
  int pyramid_level = 0;
  int landmarks_index = 0;  ///< Into the CandidateList's array of landmarks, which sorting does not move.

  /// Descending confidence.
  friend bool operator<(const Candidate& a, const Candidate& b) {
    if (a.confidence != b.confidence) return a.confidence > b.confidence;
    return std::tie(a.tie_breaker, a.pyramid_level) < std::tie(b.tie_breaker, b.pyramid_level);
  }
};

/// Keeps the `capacity` most confident candidates in the caller's arrays. add() is thread-safe.
class CandidateList {
 public:
  /// `landmarks` is null, or holds `capacity` elements as `items` does.
  CandidateList(Candidate* items, int capacity, Landmarks* landmarks = nullptr)
      : begin_(items), end_(items), capacity_end_(items + capacity), landmarks_(landmarks) {}

  /// `landmarks` holds `count` elements if the list stores landmarks.
  void add(const Candidate* items, int count, const Landmarks* landmarks = nullptr) {
    const std::scoped_lock lock(lock_);
    for (int i = 0; i < count; ++i) {
      const auto store = [&](Candidate& destination, int landmarks_index) {
        destination = items[i];
        destination.landmarks_index = landmarks_index;
        if (landmarks_ != nullptr && landmarks != nullptr) landmarks_[landmarks_index] = landmarks[i];
      };
      if (end_ != capacity_end_) {
        store(*end_, static_cast<int>(end_ - begin_));
        ++end_;
        continue;
      }
      if (!overflowed_) std::make_heap(begin_, end_);
      overflowed_ = true;
      if (items[i] < *begin_) {
        std::pop_heap(begin_, end_);
        store(end_[-1], end_[-1].landmarks_index);
        std::push_heap(begin_, end_);
      }
    }
  }

  bool has_overflowed() const { return overflowed_; }
  Candidate* begin() const { return begin_; }
  Candidate* end() const { return end_; }

 private:
  SpinLock lock_;
  Candidate* begin_;
  Candidate* end_;
  Candidate* capacity_end_;
  Landmarks* landmarks_;
  bool overflowed_ = false;
};

}  // namespace snellen::detail

// Decides from the first level's boxes whether a small image needs its overview.

#include <atomic>

namespace snellen::detail {

/// An overview would add about a quarter to the time of an image whose first level resolves every object
/// size. It is needed only if that level has a large box, and is confident of none.
class OverviewTrigger {
 public:
  static constexpr float kMinConfidence = 0.05F;
  static constexpr float kMaxConfidence = 0.7F;

  /// @param min_side  The longer side from which a box is large.
  explicit OverviewTrigger(float min_side) : min_side_(min_side) {}

  /// Thread-safe, and independent of the order of the calls.
  void observe(const Candidate& candidate) {
    if (get_longer_side(candidate.box) < min_side_) return;
    if (candidate.confidence > kMinConfidence) has_large_box_.store(true, std::memory_order_relaxed);
    if (candidate.confidence > kMaxConfidence) has_confident_box_.store(true, std::memory_order_relaxed);
  }

  bool is_set() const { return has_large_box_ && !has_confident_box_; }

 private:
  float min_side_;
  std::atomic<bool> has_large_box_{false};
  std::atomic<bool> has_confident_box_{false};
};

}  // namespace snellen::detail

// The image pyramid: the resolutions that a detector runs at, and the object sizes that each is trusted with.
// The first level is for the smallest objects. The others are overviews, for objects too large for it.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>

namespace snellen::detail {

/// The range of a box's longer side, in network input pixels.
struct ObjectSizes {
  float min = 0;
  float max = std::numeric_limits<float>::max();
};

struct PyramidLevel {
  Size size;
  ObjectSizes accepted_sizes{};
  float min_area = 0;
};

/// A level's boxes are kept up to this multiple of the largest size that the model resolves well.
inline constexpr float kMaxOversize = 1.6F;

struct Pyramid {
  static constexpr int kMaxLevelCount = 16;

  std::array<PyramidLevel, kMaxLevelCount> levels;
  int level_count = 1;
  /// If set, the overviews run only on an OverviewTrigger for boxes of this side or more.
  std::optional<float> min_trigger_side{};
};

inline constexpr int kDefaultMinFaceSize = 32;

inline Size scale_size(Size size, double scale) {
  const auto scale_side = [&](int side) { return std::max(1, static_cast<int>(std::lround(side * scale))); };
  return {scale_side(size.width), scale_side(size.height)};
}

/// The scale at which an object of `min_face_size` source pixels is the smallest that the model resolves.
inline double select_first_scale(Size source, ObjectSizes resolved, std::optional<int> min_face_size) {
  constexpr double kMinDefaultArea = 640 * 480;
  constexpr double kMaxScale = 2;  // Interpolation adds no detail, and the cost grows with the square.
  if (min_face_size) return std::min<double>(kMaxScale, resolved.min / *min_face_size);
  const double area_scale = std::sqrt(kMinDefaultArea / static_cast<double>(source.area()));
  return std::min(1.0, std::max<double>(resolved.min / kDefaultMinFaceSize, area_scale));
}

/// Adds overviews to a level of size `first`, in equal ratios, until every object size is covered.
/// @param last_side  The last level's shorter side, or 0 for no overview. If unset, it follows from
/// `resolved`.
inline Pyramid plan_pyramid(Size first, ObjectSizes resolved, std::optional<int> last_side) {
  Pyramid pyramid{{PyramidLevel{first}}};
  const int shorter_side = std::min(first.width, first.height);
  // A face overflows the frame by half, or a standing person fills its longer side.
  const double max_object_side =
      std::clamp<double>(std::max(first.width, first.height), 1.5 * shorter_side, 3.0 * shorter_side);
  const double target_side = last_side ? *last_side : std::max(0.32 * resolved.max, 1.0 * resolved.min);
  if (target_side == 0 || target_side >= shorter_side) return pyramid;
  // Every size is in range, but an object that the frame cuts may still be found only at a smaller one.
  if (!last_side && max_object_side <= resolved.max)
    pyramid.min_trigger_side = 0.45F * static_cast<float>(shorter_side);

  // Adjacent levels share the octave below resolved.max, which the coarser sees at twice resolved.min or
  // more.
  const double max_ratio = std::clamp(resolved.max / resolved.min / 4.0, 2.0, 8.0);
  const double total_ratio = shorter_side / target_side;
  const int overview_count =
      std::clamp(static_cast<int>(std::ceil(std::log(total_ratio) / std::log(max_ratio))), 1,
                 Pyramid::kMaxLevelCount - 1);
  const double ratio = std::pow(total_ratio, 1.0 / overview_count);
  for (int i = 1; i <= overview_count; ++i) {
    pyramid.levels[i - 1].accepted_sizes.max = kMaxOversize * resolved.max;
    pyramid.levels[i].size = scale_size(first, std::pow(ratio, -i));
    pyramid.levels[i].accepted_sizes.min =
        static_cast<float>(pyramid.min_trigger_side.value_or(resolved.max / 2) / ratio);
  }
  pyramid.level_count += overview_count;
  return pyramid;
}

/// For a model without `object_sizes`: one overview of `height` rows, if `first` has over twice as many. It
/// then adds under a quarter to the work.
inline Pyramid plan_single_overview(Size source, Size first, int height) {
  constexpr float kMinArea = 32 * 32;  // The first level resolves smaller objects better.
  Pyramid pyramid{{PyramidLevel{first}}};
  if (height == 0 || first.height <= 2 * height) return pyramid;
  const std::int64_t longest_side = std::max(first.width, first.height);
  const Size size = fit_size(source, static_cast<int>(longest_side * height / first.height), false);
  pyramid.levels[pyramid.level_count++] = {size, {}, kMinArea};
  return pyramid;
}

}  // namespace snellen::detail

namespace snellen::detail {

/// Receives the boxes that the heads decode at one level, and adds those that the level is trusted with to
/// the list that all levels share.
struct CandidateSink {
  float min_confidence;
  Span<const int> classes;  ///< Empty for all.
  int level_index;
  const PyramidLevel* level;
  const Letterbox* letterbox;
  const Letterbox* first_letterbox;
  CandidateList* candidates;
  OverviewTrigger* trigger = nullptr;

  /// Every box above it must be passed to observe_and_filter().
  float get_decode_threshold() const {
    return trigger == nullptr ? min_confidence : std::min(min_confidence, OverviewTrigger::kMinConfidence);
  }

  /// Passes a `candidate` of one of `classes` to the trigger.
  /// @return Whether this level keeps it.
  bool observe_and_filter(const Candidate& candidate) const {
    if (!classes.empty() && std::find(classes.begin(), classes.end(), candidate.label) == classes.end())
      return false;
    if (trigger != nullptr) trigger->observe(candidate);
    const float side = get_longer_side(candidate.box);
    return candidate.confidence > min_confidence && candidate.box.area() >= level->min_area &&
           side >= level->accepted_sizes.min && side <= level->accepted_sizes.max;
  }

  /// Maps `count` boxes in place to the first level's coordinates, in which NMS runs, and their `landmarks`,
  /// unless null, to the source's.
  void add(Candidate* items, Landmarks* landmarks, int count) const {
    for (int i = 0; i < count; ++i) {
      if (landmarks != nullptr) {
        for (Point& point : landmarks[i]) point = letterbox->point_to_source(point);
      }
      if (level_index == 0) continue;
      items[i].box = first_letterbox->from_source(letterbox->to_source(items[i].box));
      items[i].tie_breaker = -1 - items[i].tie_breaker;
      items[i].pyramid_level = level_index;
    }
    candidates->add(items, count, landmarks);
  }
};

/// A level sees only part of an object that is too large for it, and may box that part. The IoU of such a
/// fragment with the overview's box is too low for NMS. A much smaller box is kept: it is another object.
/// @param min_confidence  A box at or under it removes nothing.
/// @param begin           Boxes in the first level's coordinates.
/// @return The end of the boxes that remain, in their order.
inline Candidate* remove_fragments(const Pyramid& pyramid, float min_confidence, Candidate* begin,
                                   Candidate* end) {
  constexpr int kRemovedLabel = -1;
  constexpr float kMinFragmentShare = 0.3F;  // Of the level's largest size.
  constexpr float kMinConfidenceRatio = 0.75F;
  const auto first_width = static_cast<float>(pyramid.levels[0].size.width);
  for (const Candidate* whole = begin; whole != end; ++whole) {
    if (whole->pyramid_level == 0 || whole->confidence <= min_confidence) continue;
    for (Candidate* part = begin; part != end; ++part) {
      if (part->pyramid_level >= whole->pyramid_level || part->label != whole->label) continue;
      const PyramidLevel& level = pyramid.levels[part->pyramid_level];
      const float scale = static_cast<float>(level.size.width) / first_width;
      const float max_side = level.accepted_sizes.max / kMaxOversize;
      if (scale * get_longer_side(whole->box) > max_side &&
          scale * get_longer_side(part->box) > kMinFragmentShare * max_side &&
          whole->confidence > kMinConfidenceRatio * part->confidence && are_nested(part->box, whole->box))
        part->label = kRemovedLabel;
    }
  }
  return std::remove_if(begin, end, [](const Candidate& each) { return each.label == kRemovedLabel; });
}

}  // namespace snellen::detail

namespace snellen::detail {

/// Confidence is objectness times a class probability, so objectness alone rejects nearly every cell. Only
/// objectness is computed densely. The cells that pass are gathered, and all their outputs are computed in
/// fp32.
class DetectionHead {
  static constexpr int kObjectnessIndex = 4;  ///< After x, y, width and height, and before the classes.
  static constexpr int kBatchSize = 48;
  static constexpr int kLandmarkOutputCount = 2 * std::tuple_size_v<Landmarks>;

 public:
  /// One thread's scratch.
  struct Buffers {
    ArenaTensor objectness;
    ArenaTensor gathered;
    ArenaTensor outputs;  ///< A plane of landmarks, then the planes of the box and the classes.
  };

  struct Shape {
    int level;
    int stride;
    std::vector<float> anchors;  ///< Widths and heights in pixels, for at most 16.
    int class_count;
    bool has_landmarks;
  };

  DetectionHead(LayerBuilder& builder, const ChannelLayout& input, Shape shape) : shape_(std::move(shape)) {
    const std::string name = "head." + std::to_string(shape_.level);
    const int count = static_cast<int>(shape_.anchors.size() / 2);
    const int outputs = kObjectnessIndex + 1 + shape_.class_count;
    const ConvWeights weights = builder.get_file().read_conv(name, input.channel_count, 1, count * outputs);
    if (!builder.get_file().get_status()) return;
    objectness_conv_ =
        builder.build_conv(name + ".objectness", weights.select_outputs(kObjectnessIndex, count, outputs),
                           input, {"", count, StorageType::f32}, 1, kIdentity);
    for (int anchor = 0; anchor < count; ++anchor) {
      anchor_convs_.push_back(
          builder.build_conv(name + ".boxes", weights.select_outputs(anchor * outputs, outputs), input,
                             {"", outputs, StorageType::f32}, 1, kSigmoid, Precision::fp32));
    }
    if (shape_.has_landmarks) build_landmark_convs(builder, input, count);
  }

  Buffers allocate_buffers(ExecutionContext& context, Size max_tile_size) const {
    return {context.allocate_local(max_tile_size, 1, StorageType::f32),
            context.allocate_local({kBatchSize, 1}, objectness_conv_.input.get_plane_count(),
                                   objectness_conv_.input.storage),
            context.allocate_local({kBatchSize, 1}, 1 + anchor_convs_.front().output.get_plane_count(),
                                   StorageType::f32)};
  }

  void run(const ExecutionContext& context, const Buffers& buffers, const Tensor& tile,
           const CandidateSink& sink) const {
    const Tensor objectness = buffers.objectness.reshape_to(tile.rect);
    context.run_conv(objectness_conv_, tile, objectness);
    // The margin far exceeds the dense pass's rounding error, so the fp32 pass makes the decision.
    const float clamped = std::clamp(sink.get_decode_threshold(), 1e-30F, 0.999F);
    const float min_logit = std::log(clamped / (1 - clamped)) - 0.25F;
    const auto* const cells = reinterpret_cast<const ChannelBlock*>(objectness.data);
    const int cell_count = tile.rect.width * tile.rect.height;
    for (std::size_t anchor = 0; anchor < anchor_convs_.size(); ++anchor) {
      CellBatch batch{static_cast<int>(anchor), 0, {}};
      for (int cell = 0; cell < cell_count;) {
        for (batch.count = 0; cell < cell_count && batch.count < kBatchSize; ++cell) {
          if (cells[cell].lanes[anchor] > min_logit) batch.cells[batch.count++] = cell;
        }
        if (batch.count > 0) decode_batch(context, buffers, tile, batch, sink);
      }
    }
  }

 private:
  struct CellBatch {
    int anchor;
    int count;
    std::array<int, kBatchSize> cells;  ///< Row-major indices within the tile.
  };

  struct Cell {
    int anchor;
    int column;
    int row;
    Tensor outputs;  ///< One pixel.

    float get_output(int index) const {
      return reinterpret_cast<const ChannelBlock*>(outputs.skip_planes(index / kBlockChannels).data)
          ->lanes[index % kBlockChannels];
    }
  };

  void build_landmark_convs(LayerBuilder& builder, const ChannelLayout& input, int anchor_count) {
    const std::string name = "landmarks." + std::to_string(shape_.level);
    const ConvWeights weights =
        builder.get_file().read_conv(name, input.channel_count, 1, anchor_count * kLandmarkOutputCount);
    for (int anchor = 0; anchor < anchor_count && builder.get_file().get_status(); ++anchor) {
      landmark_convs_.push_back(builder.build_conv(
          name, weights.select_outputs(anchor * kLandmarkOutputCount, kLandmarkOutputCount), input,
          {"", kLandmarkOutputCount, StorageType::f32}, 1, kIdentity, Precision::fp32));
    }
  }

  void decode_batch(const ExecutionContext& context, const Buffers& buffers, const Tensor& tile,
                    const CellBatch& batch, const CandidateSink& sink) const {
    const auto get_column = [&](int i) { return tile.rect.x + batch.cells[i] % tile.rect.width; };
    const auto get_row = [&](int i) { return tile.rect.y + batch.cells[i] / tile.rect.width; };
    const Tensor gathered = buffers.gathered.reshape_to({0, 0, batch.count, 1});
    const Tensor outputs = buffers.outputs.reshape_to(gathered.rect);
    for (int i = 0; i < batch.count; ++i) {
      for (int plane = 0; plane < gathered.plane_count; ++plane) {
        std::memcpy(gathered.at(plane, i, 0), tile.at(plane, get_column(i), get_row(i)),
                    get_block_bytes(tile.storage));
      }
    }
    context.run_conv(anchor_convs_[batch.anchor], gathered, outputs.skip_planes(1));
    if (shape_.has_landmarks)
      context.run_conv(landmark_convs_[batch.anchor], gathered, outputs.slice_planes(0, 1));

    std::array<Candidate, kBatchSize> passed;
    std::array<Landmarks, kBatchSize> landmarks;
    int count = 0;
    for (int i = 0; i < batch.count; ++i) {
      const Cell cell{batch.anchor, get_column(i), get_row(i), outputs.crop({i, 0, 1, 1})};
      // A model whose activations overflow must not produce a NaN box or landmark.
      if (decode_box(cell, passed[count]) && sink.observe_and_filter(passed[count]) &&
          (!shape_.has_landmarks || decode_landmarks(cell, landmarks[count])))
        ++count;
    }
    sink.add(passed.data(), shape_.has_landmarks ? landmarks.data() : nullptr, count);
  }

  /// @return Whether the result is finite.
  bool decode_box(const Cell& cell, Candidate& candidate) const {
    const auto get_output = [&](int index) { return cell.get_output(kBlockChannels + index); };
    int label = 0;
    float max_probability = 0;
    for (int class_index = 0; class_index < shape_.class_count; ++class_index) {
      const float probability = get_output(kObjectnessIndex + 1 + class_index);
      if (probability > max_probability) {
        max_probability = probability;
        label = class_index;
      }
    }
    const float confidence = max_probability * get_output(kObjectnessIndex);
    const auto stride = static_cast<float>(shape_.stride);
    const float x = (2 * get_output(0) - 0.5F + static_cast<float>(cell.column)) * stride;
    const float y = (2 * get_output(1) - 0.5F + static_cast<float>(cell.row)) * stride;
    const float half_width = 2 * get_output(2) * get_output(2) * shape_.anchors[2 * cell.anchor];
    const float half_height = 2 * get_output(3) * get_output(3) * shape_.anchors[2 * cell.anchor + 1];
    const std::int64_t tie_breaker = (std::int64_t{shape_.level * kBlockChannels + cell.anchor} << 56) +
                                     (std::int64_t{cell.row} << 28) + cell.column;
    candidate = {
        {x - half_width, y - half_height, x + half_width, y + half_height}, confidence, label, tie_breaker};
    return is_finite(confidence + x + y + half_width + half_height);
  }

  /// @return Whether the result is finite.
  bool decode_landmarks(const Cell& cell, Landmarks& landmarks) const {
    const auto stride = static_cast<float>(shape_.stride);
    float sum = 0;
    int index = 0;
    for (Point& point : landmarks) {
      point.x = (static_cast<float>(cell.column) + 0.5F) * stride +
                cell.get_output(index++) * shape_.anchors[2 * cell.anchor];
      point.y = (static_cast<float>(cell.row) + 0.5F) * stride +
                cell.get_output(index++) * shape_.anchors[2 * cell.anchor + 1];
      sum += point.x + point.y;
    }
    return is_finite(sum);
  }

  Shape shape_;
  Conv objectness_conv_;
  std::vector<Conv> anchor_convs_;    ///< By anchor.
  std::vector<Conv> landmark_convs_;  ///< By anchor, or empty.
};

}  // namespace snellen::detail

// Spatial pyramid pooling, in its fast form: three 5x5 pools in a chain.

#include <string>

namespace snellen::detail {

class Sppf {
 public:
  Sppf(LayerBuilder& builder, const std::string& name, const ChannelLayout& input, Activation activation)
      : reduce_(builder.build_conv(name + ".reduce", input, 1, 1, activation)),
        merge_(builder.build_conv(name + ".merge",
                                  reduce_.output + reduce_.output + reduce_.output + reduce_.output, 1, 1,
                                  activation)) {}

  const ChannelLayout& get_output_layout() const { return merge_.output; }

  /// In place.
  void run(ExecutionContext& context, const Tensor& x) const {
    const int hidden_planes = reduce_.output.get_plane_count();
    const ArenaTensor pyramid = context.allocate_shared(x.rect.size(), 4 * hidden_planes, x.storage);
    context.run_stage(make_stage_tiling(x),
                      [&](Rect tile) { context.run_conv(reduce_, x, pyramid.crop(tile)); });
    context.run_stage(hidden_planes, [&](int plane) {
      for (int source_plane = plane; source_plane < 3 * hidden_planes; source_plane += hidden_planes) {
        context.run_max_pool(PoolKind::window5_stride1, pyramid.slice_planes(source_plane, 1),
                             pyramid.slice_planes(source_plane + hidden_planes, 1));
      }
    });
    context.run_stage(make_stage_tiling(x),
                      [&](Rect tile) { context.run_conv(merge_, pyramid, x.crop(tile)); });
  }

 private:
  Conv reduce_;
  Conv merge_;
};

}  // namespace snellen::detail

// The detector's first convolution, straight from the letterboxed pixels.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

// A detector's input: the resized pixels inside a grey border that is never stored.

#include <cstdint>
#include <cstring>

namespace snellen::detail {

struct LetterboxedImage {
  RgbRows pixels;
  Letterbox letterbox;

  /// `count` pixels from (x, y): in the image itself, or else copied with their border to `scratch_row`.
  /// Pixels outside the padded size are zero, as a convolution's padding is.
  const std::uint8_t* get_row(int x, int y, int count, std::uint8_t* scratch_row) const {
    constexpr int kGrey = 114;
    const Rect row{x, y, count, 1};
    const Rect in_image =
        intersect(row, {letterbox.left, letterbox.top, pixels.size.width, pixels.size.height});
    const auto get_source = [&] {
      return pixels.data + (y - letterbox.top) * pixels.stride +
             std::ptrdiff_t{3} * (in_image.x - letterbox.left);
    };
    if (in_image.size().area() == count) return get_source();
    const Rect in_border = intersect(row, to_rect(letterbox.padded));
    const auto fill_around = [&](Rect outer, Rect inner, int value) {
      if (outer.size().area() == 0) return;
      if (inner.size().area() == 0) inner = {outer.x, y, 0, 1};
      std::memset(scratch_row + std::ptrdiff_t{3} * (outer.x - x), value,
                  std::size_t{3} * (inner.x - outer.x));
      std::memset(scratch_row + std::ptrdiff_t{3} * (inner.right() - x), value,
                  std::size_t{3} * (outer.right() - inner.right()));
    };
    fill_around(row, in_border, 0);
    fill_around(in_border, in_image, kGrey);
    if (in_image.size().area() > 0)
      std::memcpy(scratch_row + std::ptrdiff_t{3} * (in_image.x - x), get_source(),
                  std::size_t{3} * in_image.width);
    return scratch_row;
  }
};

}  // namespace snellen::detail

namespace snellen::detail {

/// A 6x6 on raw u8 samples. At stride 2 (padding 2) it is a 3x3 on 2x2 patches of pixels (space-to-depth): 12
/// channels. At stride 4 (padding 1) it is an RgbStride4Conv.
class YoloStem {
 public:
  /// `stride` is 2 or 4.
  YoloStem(LayerBuilder& builder, int stride, Activation activation) : stride_(stride) {
    ConvWeights original = builder.get_file().read_conv("stem", 3, 6);
    if (builder.get_stem_precision() == Precision::fast) round_to_int8_steps(original);
    if (builder.get_storage() == StorageType::u8)
      calibrated_ = builder.make_layout("stem", original.output_count);
    if (stride == 4) {
      conv_ = builder.build_rgb_stride4_conv("stem", original, activation);
      return;
    }
    ConvWeights folded(original.output_count, 12, 3);
    folded.bias = original.bias;
    folded.fill([&](int output, int input, int tap) {
      return original.at(output, input % 3, (tap / 3 * 2 + input / 6) * 6 + tap % 3 * 2 + input / 3 % 2);
    });
    conv_ = builder.build_conv("stem", folded, {"", folded.input_count, StorageType::u8, 1 / 255.0F, 0},
                               LayerBuilder::make_stem_layout("stem", folded.output_count), 1, activation,
                               builder.get_stem_precision());
  }

  const ChannelLayout& get_output_layout() const { return conv_.output; }

  /// The stem's output is the largest tensor, so it exists only a strip at a time, for the stride-2
  /// convolution that reads it.
  struct Buffers {
    ArenaTensor patches;
    ArenaTensor strip;
  };

  Buffers allocate_buffers(ExecutionContext& context, Size max_tile_size) const {
    const Rect rect = get_window({0, 0, max_tile_size.width, kStripRows});
    return {context.allocate_local(stride_ == 2 ? add_halo(rect).size() : Size{}, 1, StorageType::u8),
            context.allocate_local(rect.size(), conv_.output.get_plane_count(), conv_.output.storage)};
  }

  /// Computes `output.rect` of `next`, a 3x3 with stride 2 on the stem's output.
  void run(const ExecutionContext& context, const Buffers& buffers, const LetterboxedImage& image,
           const Conv& next, const Tensor& output) const {
    const Rect map =
        to_rect({image.letterbox.padded.width / stride_, image.letterbox.padded.height / stride_});
    Tensor strip = buffers.strip.reshape_to({});
    for (int y = output.rect.y; y < output.rect.bottom(); y += kStripRows) {
      const Rect rect = intersect({output.rect.x, y, output.rect.width, kStripRows}, output.rect);
      const Tensor previous = strip;
      strip.rect = intersect(get_window(rect), map);
      strip.row_stride = strip.rect.width * get_block_bytes(strip.storage);
      strip.plane_stride = buffers.strip.plane_stride;
      Rect missing = strip.rect;
      if (y > output.rect.y) {
        // Consecutive strips share one row.
        for (int plane = 0; plane < strip.plane_count; ++plane)
          std::memcpy(strip.at(plane, missing.x, missing.y), previous.at(plane, missing.x, missing.y),
                      strip.row_stride);
        missing = {missing.x, missing.y + 1, missing.width, missing.height - 1};
      }
      compute_rows(context, buffers, image, map, strip.crop(missing));
      clamp_to_calibrated_range(strip.crop(missing));
      context.run_conv(next, strip, output.crop(rect));
    }
  }

 private:
  static constexpr int kStripRows = winograd::kTileSize;  ///< Of the next convolution's output.

  /// Rounds the weights as packing them in int8 would, but diffuses each error into the next tap of the same
  /// colour. The errors then cancel on a flat area, whatever its brightness.
  [[gnu::cold]] static void round_to_int8_steps(ConvWeights& weights) {
    for (int output = 0; output < weights.output_count; ++output) {
      float peak = 1e-20F;
      for (int colour = 0; colour < weights.input_count; ++colour) {
        for (int tap = 0; tap < weights.get_tap_count(); ++tap)
          peak = std::max(peak, std::abs(weights.at(output, colour, tap)));
      }
      const float step = peak / 127;
      for (int colour = 0; colour < weights.input_count; ++colour) {
        float error = 0;
        for (int tap = 0; tap < weights.get_tap_count(); ++tap) {
          float& weight = weights.at(output, colour, tap);
          if (std::abs(weight) == peak) continue;  // It sets the step when the weights are packed.
          const float target = weight + error;
          weight = std::clamp(std::round(target / step), -127.0F, 127.0F) * step;
          error = target - weight;
        }
      }
    }
  }

  static Rect get_window(Rect tile) {
    return {2 * tile.x - 1, 2 * tile.y - 1, 2 * tile.width + 1, 2 * tile.height + 1};
  }
  static Rect add_halo(Rect rect) { return {rect.x - 1, rect.y - 1, rect.width + 2, rect.height + 2}; }

  void compute_rows(const ExecutionContext& context, const Buffers& buffers, const LetterboxedImage& image,
                    Rect map, const Tensor& output) const {
    if (stride_ == 2) {
      const Tensor patches = buffers.patches.reshape_to(intersect(add_halo(output.rect), map));
      context.run_step("read pixels", [&] { gather_patches(image, patches); });
      context.run_conv(conv_, patches, output);
      return;
    }
    context.run_conv_with(conv_, output, [&](std::uint8_t* scratch) {
      BumpAllocator allocator(scratch);
      RgbStride4Conv(conv_, allocator)
          .run([&](auto... arguments) { return image.get_row(arguments...); }, output);
    });
  }

  /// Saturated colours can exceed the calibrated range. The u8 layers that follow would then clip only some
  /// of their channels, and such a distorted pattern gives false detections.
  void clamp_to_calibrated_range(const Tensor& rows) const {
    using V = simd::Native;  // GCC does not vectorize std::min and std::max for ARM.
    for (int plane = 0; plane < calibrated_.get_plane_count(); ++plane) {
      ChannelBlock low;
      ChannelBlock high;
      for (int lane = 0; lane < kBlockChannels; ++lane) {
        const float scale = calibrated_.scale[plane].lanes[lane];
        low.lanes[lane] = -calibrated_.zero_point[plane].lanes[lane] * scale;
        high.lanes[lane] = low.lanes[lane] + 255 * scale;
      }
      for (int y = rows.rect.y; y < rows.rect.bottom(); ++y) {
        auto* const row = reinterpret_cast<ChannelBlock*>(rows.at(plane, rows.rect.x, y));
        for (int x = 0; x < rows.rect.width; ++x) {
          SNELLEN_UNROLL
          for (int lane = 0; lane < kBlockChannels; lane += V::kLanes) {
            xsimd::clip(load_vector<V>(row[x], lane), load_vector<V>(low, lane), load_vector<V>(high, lane))
                .store_aligned(row[x].lanes + lane);
          }
        }
      }
    }
  }

  /// A block is six bytes of an even row, six of the next row, and four zeros.
  static void gather_patches(const LetterboxedImage& image, const Tensor& patches) {
    constexpr int kMaxRun = 128;
    std::array<std::array<std::uint8_t, 6 * kMaxRun + 3>, 2> scratch_row;
    for (int y = patches.rect.y; y < patches.rect.bottom(); ++y) {
      for (int x = patches.rect.x; x < patches.rect.right(); x += kMaxRun) {
        const int count = std::min(kMaxRun, patches.rect.right() - x);
        const std::uint8_t* const even = image.get_row(2 * x, 2 * y, 2 * count + 1, scratch_row[0].data());
        const std::uint8_t* const odd = image.get_row(2 * x, 2 * y + 1, 2 * count + 1, scratch_row[1].data());
        std::uint8_t* const destination = patches.at(0, x, y);
        for (std::ptrdiff_t i = 0; i < count; ++i) {
          const auto upper = load_unaligned<std::uint64_t>(even + 6 * i);
          const auto lower = load_unaligned<std::uint64_t>(odd + 6 * i);
          const std::uint64_t first = (upper & 0xFFFFFFFFFFFFU) | (lower << 48U);
          const std::uint64_t second = (lower >> 16U) & 0xFFFFFFFFU;
          std::memcpy(destination + kBlockChannels * i, &first, sizeof first);
          std::memcpy(destination + kBlockChannels * i + sizeof first, &second, sizeof second);
        }
      }
    }
  }

  int stride_;
  Conv conv_;
  ChannelLayout calibrated_;  ///< Has no planes unless the later layers are u8.
};

}  // namespace snellen::detail

// A detector's hyperparameters, as read from its model file.

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

namespace snellen::detail {

/// Level n is the part of the network at stride stem_stride * 2^(n - 1).
inline constexpr int kMaxLevel = 7;

/// `pan` has a top-down and a bottom-up path before the heads; `fpn` has the top-down path alone.
enum class Neck { pan, fpn };

struct YoloSettings {
  std::vector<std::string> class_names;
  std::optional<int> face_label;
  int first_level = 2;
  int scales = 3;
  std::vector<std::uint32_t> scale_heights;  ///< H4 and H5, or none if the scale count is fixed.
  std::vector<float> anchors;
  std::vector<std::string> skips;
  Neck neck = Neck::pan;
  int stem_stride = 2;
  Activation activation = kSilu;
  bool has_landmarks = false;
  int max_side = 0;
  bool enlarge = false;
  Filter filter = Filter::antialiased;
  int overview = 0;
  std::optional<ObjectSizes> object_sizes;
  std::vector<float> confidences;  ///< By class.

  explicit YoloSettings(ModelFile& file) : key_prefix_(file.get_version() == 1 ? "ra-yolo." : "rayolo.") {
    read_classes(file);
    read_topology(file);
    read_resizing(file);
    if (file.get_version() == 1) return;
    stem_stride = file.read_int(make_key("stem_stride"), 2, 4);
    file.require(stem_stride != 3, make_key("stem_stride"), {"is 3; expected 2 or 4"});
    read_neck(file);
    read_activation(file);
    read_object_sizes(file);
    for (int level = first_level; level <= get_top_level(scales); ++level)
      has_landmarks = has_landmarks || file.has_conv("landmarks." + std::to_string(level));
    file.require(!has_landmarks || face_label, make_key("class_names"),
                 {"has no class named face, which the landmarks belong to"});
  }

  int get_stride(int level) const { return stem_stride << (level - 1); }
  std::optional<int> get_landmark_label() const { return has_landmarks ? face_label : std::nullopt; }
  bool is_adaptive() const { return !scale_heights.empty(); }
  int get_top_level(int scale_count) const { return first_level + scale_count - 1; }

  /// The input is padded to a multiple of this. YOLOv5 needs whole cells at its deepest level. With
  /// `object_sizes`, a stride-2 convolution rounds an odd size up, and upsampling is cropped to the skip's.
  int get_size_multiple(int scale_count) const {
    return get_stride(object_sizes ? 1 : get_top_level(scale_count));
  }

  int select_scale_count(int height) const {
    if (!is_adaptive()) return scales;
    const auto rows = static_cast<std::uint32_t>(height);
    return rows < scale_heights[0] ? 3 : (rows <= scale_heights[1] ? 4 : 5);
  }

  Status check_scale_count(int scale_count) const {
    if (is_adaptive() ? scale_count >= 3 && scale_count <= 5 : scale_count == scales) return {};
    return Error{ErrorCode::invalid_argument, "this model runs with " +
                                                  (is_adaptive() ? "3, 4 or 5" : std::to_string(scales)) +
                                                  " scales, not " + std::to_string(scale_count)};
  }

  /// Whether the top-down path joins this level's stride-2 convolution rather than its CSP block.
  bool has_skip_from_downsample(int level) const {
    return level >= first_level && level < get_top_level(scales) && skips[level - first_level] == "down";
  }

  std::vector<float> get_anchors(int level) const {
    const auto count = static_cast<std::ptrdiff_t>(anchors.size()) / scales;
    const auto first = anchors.begin() + (level - first_level) * count;
    return {first, first + count};
  }

 private:
  [[gnu::noinline]] std::string make_key(const char* name) const { return std::string(key_prefix_) + name; }

  void read_classes(ModelFile& file) {
    class_names = file.read_list<std::string>(make_key("class_names"), 1, kMaxChannels);
    const auto face = std::find_if(class_names.begin(), class_names.end(), [](const std::string& name) {
      return name == "face" || name == "Face" || name == "FACE";
    });
    if (face != class_names.end()) face_label = static_cast<int>(face - class_names.begin());
    const std::string key = make_key("confidences");
    const std::size_t count = class_names.size();
    confidences =
        file.has_key(key) ? file.read_list<float>(key, count, count) : std::vector<float>(count, 0.25F);
    file.require(std::all_of(confidences.begin(), confidences.end(), is_fraction), key,
                 {"holds a value outside 0 to 1"});
  }

  void read_topology(ModelFile& file) {
    first_level = file.read_int(make_key("first_level"), 2, 3);
    scales = file.read_int(make_key("scales"), 3, 5);
    anchors = file.read_list<float>(make_key("anchors"), std::size_t{2} * scales, std::size_t{32} * scales);
    const bool positive = *std::min_element(anchors.begin(), anchors.end()) > 0;
    file.require(positive && anchors.size() % (std::size_t{2} * scales) == 0, make_key("anchors"),
                 {"is invalid; expected positive sizes, in a multiple of ", 2 * scales, " values"});
    skips = file.read_list<std::string>(make_key("skips"), scales - 1, scales - 1);
    for (const std::string& skip : skips)
      file.require(skip == "down" || skip == "csp", make_key("skips"),
                   {"holds ", sanitize_text(skip), "; expected down or csp"});
    if (const std::string key = make_key("scale_heights"); file.has_key(key)) {
      scale_heights = file.read_list<std::uint32_t>(key, 2, 2);
      file.require(scales == 5 && scale_heights[0] <= scale_heights[1], key,
                   {"is ", scale_heights[0], ", ", scale_heights[1], " with ", scales,
                    " scales; expected ascending heights and 5 scales"});
    }
  }

  void read_resizing(ModelFile& file) {
    max_side = file.read_int(make_key("max_side"), 0, kMaxImageSide);
    enlarge = file.read_value<char>(make_key("enlarge")) != 0;
    if (file.read_choice(make_key("resize"), "bilinear", "antialiased")) filter = Filter::bilinear;
    if (file.has_key(make_key("overview"))) overview = file.read_int(make_key("overview"), 0, kMaxImageSide);
  }

  void read_neck(ModelFile& file) {
    const std::string key = make_key("neck");
    if (file.has_key(key) && !file.read_choice(key, "pan", "fpn")) neck = Neck::fpn;
    file.require(neck == Neck::pan || !is_adaptive(), key,
                 {"is fpn, which needs a fixed scale count; expected no ", make_key("scale_heights")});
  }

  void read_activation(ModelFile& file) {
    const auto name = file.read_value<std::string>(make_key("activation"));
    if (name == "relu") {
      activation = kRelu;
    } else if (name == "leaky_relu") {
      activation = {ActivationKind::leaky_relu, file.read_value<float>(make_key("leaky_relu_slope"))};
    } else {
      file.require(name == "silu", make_key("activation"),
                   {"is ", sanitize_text(name), "; expected silu, relu or leaky_relu"});
    }
  }

  void read_object_sizes(ModelFile& file) {
    const std::string key = make_key("object_sizes");
    if (!file.has_key(key)) return;
    const std::vector<float> sizes = file.read_list<float>(key, 2, 2);
    file.require(
        sizes[0] >= 1 && sizes[1] >= 2 * sizes[0] && sizes[1] <= kMaxImageSide, key,
        {"is invalid; expected sizes of 1 to ", kMaxImageSide, ", the second at least twice the first"});
    object_sizes = {sizes[0], sizes[1]};
  }

  const char* key_prefix_;
};

}  // namespace snellen::detail

namespace snellen::detail {

/// A stride-2 convolution and a CSP block: a step of the backbone, or of the bottom-up path.
struct DownsampleStage {
  Conv down;
  Conv entry;
  std::optional<Csp> csp;
};

/// A step of the top-down path. The CSP entry is a 1x1 on [upsampled, skip], and a 1x1 commutes with
/// upsampling, so that half of it runs at a quarter of the pixels.
struct UpsampleStage {
  Conv reduce;        ///< On the level above. A bottom-up path joins its output.
  Conv coarse_entry;  ///< The upsampled half, on the level above.
  Conv entry;         ///< The skip's half.
  Conv tiled_entry;   ///< For when this is the top level: Tile repeats the input, so the halves add up.
  std::optional<Csp> csp;
};

struct Level {
  DownsampleStage backbone;
  std::optional<Sppf> sppf;
  UpsampleStage top_down;
  DownsampleStage bottom_up;
  std::optional<DetectionHead> head;
  int plane_count = 0;  ///< One tensor serves a level from the backbone to its head.
};

/// Packs only the layers that scale counts from `min_scales` to `max_scales` use.
class YoloLevels {
 public:
  YoloLevels(LayerBuilder& builder, const YoloSettings& settings, int min_scales, int max_scales)
      : stem(builder, settings.stem_stride, settings.activation),
        activation_(settings.activation),
        min_top_level_(settings.get_top_level(min_scales)),
        max_top_level_(settings.get_top_level(max_scales)) {
    add_backbone(builder);
    add_top_down(builder, settings);
    add_heads(builder, settings);
    for (int n = 2; n <= max_top_level_; ++n) levels_[n].plane_count = count_planes(n);
  }

  const Level& operator[](int n) const { return levels_[n]; }

  YoloStem stem;

 private:
  static std::string make_layer_name(const char* path, int n) { return path + ("." + std::to_string(n)); }

  void add_backbone(LayerBuilder& builder) {
    for (int n = 2; n <= max_top_level_; ++n) {
      Level& level = levels_[n];
      const ChannelLayout& input =
          n == 2 ? stem.get_output_layout() : levels_[n - 1].backbone.csp->get_output_layout();
      level.backbone = build_downsample_stage(builder, make_layer_name("backbone", n), input, nullptr);
      const std::string sppf = make_layer_name("sppf", n);
      const bool has_sppf =
          builder.get_file().has_conv(sppf + ".reduce") || builder.get_file().has_conv(sppf + ".merge");
      if (has_sppf && n >= min_top_level_)
        level.sppf.emplace(builder, sppf, level.backbone.csp->get_output_layout(), activation_);
    }
  }

  /// A stage needs the coarser level's weights unless its level is always the top, and Tile's if it can be
  /// the top.
  void add_top_down(LayerBuilder& builder, const YoloSettings& settings) {
    const int last = settings.get_top_level(settings.scales);
    const ChannelLayout* coarser = max_top_level_ == last ? &get_backbone_output(last) : nullptr;
    for (int n = std::min(max_top_level_, last - 1); n >= settings.first_level; --n) {
      Level& level = levels_[n];
      const ChannelLayout& skip = settings.has_skip_from_downsample(n)
                                      ? level.backbone.down.output
                                      : level.backbone.csp->get_output_layout();
      level.top_down = build_upsample_stage(builder, make_layer_name("top_down", n), coarser, skip,
                                            n >= min_top_level_ ? &get_backbone_output(n) : nullptr);
      coarser = &level.top_down.csp->get_output_layout();
    }
  }

  /// Each head reads the last path of the neck, so the bottom-up path is added with them.
  void add_heads(LayerBuilder& builder, const YoloSettings& settings) {
    const ChannelLayout* head_input = nullptr;
    for (int n = settings.first_level; n <= max_top_level_; ++n) {
      Level& level = levels_[n];
      if (head_input != nullptr && settings.neck == Neck::pan) {
        level.bottom_up = build_downsample_stage(builder, make_layer_name("bottom_up", n), *head_input,
                                                 &levels_[n - 1].top_down.reduce.output);
        head_input = &level.bottom_up.csp->get_output_layout();
      } else {
        head_input = n == max_top_level_ ? &get_backbone_output(n) : &level.top_down.csp->get_output_layout();
      }
      level.head.emplace(
          builder, *head_input,
          DetectionHead::Shape{n, settings.get_stride(n), settings.get_anchors(n),
                               static_cast<int>(settings.class_names.size()), settings.has_landmarks});
    }
  }

  /// The backbone's output when level n is the top.
  const ChannelLayout& get_backbone_output(int n) const {
    return levels_[n].sppf ? levels_[n].sppf->get_output_layout()
                           : levels_[n].backbone.csp->get_output_layout();
  }

  /// With a null `concatenated` it is a backbone stage, whose bottlenecks are residual.
  DownsampleStage build_downsample_stage(LayerBuilder& builder, const std::string& name,
                                         const ChannelLayout& input,
                                         const ChannelLayout* concatenated) const {
    DownsampleStage stage;
    stage.down = builder.build_conv(name + ".down", input, 3, 2, activation_);
    const ChannelLayout entry_input =
        concatenated != nullptr ? stage.down.output + *concatenated : stage.down.output;
    const CspEntry entry = CspEntry::read(builder, name + ".csp", entry_input.channel_count);
    stage.entry = builder.build_conv(name + ".csp.entry", entry.weights, entry_input,
                                     entry.get_output_layout(), 1, activation_);
    stage.csp.emplace(builder, name + ".csp", entry, concatenated == nullptr, activation_);
    return stage;
  }

  UpsampleStage build_upsample_stage(LayerBuilder& builder, const std::string& name,
                                     const ChannelLayout* coarser, const ChannelLayout& skip,
                                     const ChannelLayout* tiled) const {
    UpsampleStage stage;
    if (coarser != nullptr)
      stage.reduce = builder.build_conv(name + ".reduce", *coarser, 1, 1, activation_,
                                        tiled != nullptr ? tiled->channel_count : 0);
    const int coarse_channels = tiled != nullptr ? tiled->channel_count : stage.reduce.output.channel_count;
    const CspEntry entry = CspEntry::read(builder, name + ".csp", coarse_channels + skip.channel_count);
    const ConvWeights coarse_weights = entry.weights.select_inputs(0, coarse_channels);
    ConvWeights skip_weights = entry.weights.select_inputs(coarse_channels, skip.channel_count);
    skip_weights.bias = entry.weights.bias;
    if (coarser != nullptr) {
      const ChannelLayout partial_sums = ChannelLayout("", entry.main.channel_count, StorageType::f32) +
                                         ChannelLayout("", entry.bypass.channel_count, StorageType::f32);
      stage.coarse_entry = builder.build_conv(name + ".csp.entry.coarse", coarse_weights, stage.reduce.output,
                                              partial_sums, 1, kIdentity);
      stage.entry = builder.build_conv(name + ".csp.entry", skip_weights, skip, entry.get_output_layout(), 1,
                                       PostOps(activation_).with_upsampled_addend());
    }
    if (tiled != nullptr)
      builder.get_file().require(coarse_channels == skip.channel_count, "convolution " + name + ".csp.main",
                                 {"has a skip of ", skip.channel_count, " channels; expected ",
                                  coarse_channels, ", as Tile repeats its input"});
    if (tiled != nullptr && builder.get_file().get_status()) {
      skip_weights.fill([&](int output, int input, int tap) {
        return skip_weights.at(output, input, tap) + coarse_weights.at(output, input, tap);
      });
      stage.tiled_entry = builder.build_conv(name + ".csp.entry", skip_weights, *tiled,
                                             entry.get_output_layout(), 1, activation_);
    }
    stage.csp.emplace(builder, name + ".csp", entry, false, activation_);
    return stage;
  }

  int count_planes(int n) const {
    const Level& level = levels_[n];
    int count =
        std::max({level.backbone.entry.input.get_plane_count(), level.bottom_up.entry.input.get_plane_count(),
                  levels_[n - 1].top_down.reduce.output.get_plane_count()});
    for (const auto* csp : {&level.backbone.csp, &level.top_down.csp, &level.bottom_up.csp}) {
      if (*csp) count = std::max(count, (*csp)->get_plane_count());
    }
    return level.sppf ? std::max(count, level.sppf->get_output_layout().get_plane_count()) : count;
  }

  Activation activation_;
  int min_top_level_;  ///< The top level at `min_scales`.
  int max_top_level_;
  std::array<Level, kMaxLevel + 1> levels_;
};

}  // namespace snellen::detail

namespace snellen::detail {

class RaYolo {
 public:
  static constexpr const char* kArchitecture = "rayolo";

  /// `fixed_scales` is the one scale count to prepare, or 0 for all that the model has.
  RaYolo(LayerBuilder& builder, int fixed_scales)
      : settings_(builder.get_file()), storage_(builder.get_storage()) {
    if (Status status = settings_.check_scale_count(fixed_scales); fixed_scales != 0 && !status)
      builder.get_file().set_error(status.error());
    if (!builder.get_file().get_status()) return;
    const int max_scales = fixed_scales != 0 ? fixed_scales : settings_.scales;
    const int min_scales = fixed_scales == 0 && settings_.is_adaptive() ? 3 : max_scales;
    levels_ = std::make_unique<YoloLevels>(builder, settings_, min_scales, max_scales);
  }

  const YoloSettings& get_settings() const { return settings_; }

  /// `pixels` owns the memory of `image`, or is null. It is freed as soon as the stem has run.
  template <int Scales>
  void forward(ExecutionContext& context, const LetterboxedImage& image, Arena::Allocation& pixels,
               const CandidateSink& sink) const {
    const int first = settings_.first_level;
    const int top = first + Scales - 1;
    FeaturePyramid x;

    ArenaTensor trunk;
    for (int n = 2; n <= top; ++n) {
      trunk = run_backbone_stage(context, n, n == top, image, std::move(trunk), x);
      pixels.reset();
    }
    if (get_level(top).sppf) get_level(top).sppf->run(context, x[top]);

    if (Scales < settings_.scales) run_tiled_stage(context, top, x[top]);
    if (settings_.neck == Neck::fpn) run_head(context, top, x[top], sink);
    for (int n = top - 1; n >= first; --n) run_top_down_stage(context, n, x, sink);
    if (settings_.neck == Neck::fpn) return;

    for (int n = first + 1; n <= top; ++n) run_bottom_up_stage(context, n, x, sink);
  }

 private:
  /// Each level's tensor, which every block at that level works on in place.
  using FeaturePyramid = std::array<ArenaTensor, kMaxLevel + 1>;

  const Level& get_level(int n) const { return (*levels_)[n]; }

  static void skip_epilogue(const Tensor& /*tile*/) {}

  /// Writes the level's skip connection to x[n], if it has one, and returns the block's output for the next
  /// level.
  ArenaTensor run_backbone_stage(ExecutionContext& context, int n, bool is_top, const LetterboxedImage& image,
                                 const ArenaTensor finer, FeaturePyramid& x) const {
    const DownsampleStage& stage = get_level(n).backbone;
    const int stride = settings_.get_stride(n);
    const Size size{ceil_div(image.letterbox.padded.width, stride),
                    ceil_div(image.letterbox.padded.height, stride)};
    const bool in_pyramid = n >= settings_.first_level;
    if (in_pyramid) x[n] = context.allocate_shared(size, get_level(n).plane_count, storage_);
    const bool separate_output = !in_pyramid || (!is_top && settings_.has_skip_from_downsample(n));
    ArenaTensor output = separate_output ? context.allocate_shared(size, get_level(n).plane_count, storage_)
                                         : ArenaTensor{x[n].view()};
    const Tensor& down = in_pyramid ? x[n] : output;

    const auto stem =
        n == 2 ? levels_->stem.allocate_buffers(context, make_stage_tiling(output).get_max_tile_size())
               : YoloStem::Buffers{};
    const auto prologue = [&](const Tensor& tile) {
      if (n == 2) {
        levels_->stem.run(context, stem, image, stage.down, down.crop(tile.rect));
      } else {
        context.run_conv(stage.down, finer, down.crop(tile.rect));
      }
      context.run_conv(stage.entry, down, tile);
    };
    stage.csp->run(context, output, prologue, skip_epilogue);
    return output;
  }

  void run_tiled_stage(ExecutionContext& context, int n, const Tensor& x) const {
    const UpsampleStage& stage = get_level(n).top_down;
    const auto prologue = [&](const Tensor& tile) { context.run_conv(stage.tiled_entry, tile, tile); };
    stage.csp->run(context, x, prologue, skip_epilogue);
  }

  /// Writes the reduced tensor into the coarser level's planes, at the offset where the bottom-up path
  /// concatenates it, or at 0 without one.
  void run_top_down_stage(ExecutionContext& context, int n, const FeaturePyramid& x,
                          const CandidateSink& sink) const {
    const UpsampleStage& stage = get_level(n).top_down;
    const Tensor& coarser = x[n + 1];
    const Tensor reduced = coarser.slice_planes(get_level(n + 1).bottom_up.down.output.get_plane_count(),
                                                stage.reduce.output.get_plane_count());
    const ArenaTensor coarse = context.allocate_shared(
        coarser.rect.size(), stage.coarse_entry.output.get_plane_count(), StorageType::f32);
    context.run_stage(make_stage_tiling(coarser), [&](Rect tile) {
      context.run_conv(stage.reduce, coarser, reduced.crop(tile));
      context.run_conv(stage.coarse_entry, reduced, coarse.crop(tile));
    });
    const auto prologue = [&](const Tensor& tile) { context.run_conv(stage.entry, tile, tile, coarse); };
    if (n == settings_.first_level || settings_.neck == Neck::fpn) {
      run_csp_and_head(context, n, *stage.csp, x[n], prologue, sink);
    } else {
      stage.csp->run(context, x[n], prologue, skip_epilogue);
    }
  }

  void run_bottom_up_stage(ExecutionContext& context, int n, const FeaturePyramid& x,
                           const CandidateSink& sink) const {
    const DownsampleStage& stage = get_level(n).bottom_up;
    const auto prologue = [&](const Tensor& tile) {
      context.run_conv(stage.down, x[n - 1], tile);
      context.run_conv(stage.entry, tile, tile);
    };
    run_csp_and_head(context, n, *stage.csp, x[n], prologue, sink);
  }

  void run_head(ExecutionContext& context, int n, const Tensor& x, const CandidateSink& sink) const {
    const DetectionHead& head = *get_level(n).head;
    const Tiling tiles = make_stage_tiling(x);
    const DetectionHead::Buffers buffers = head.allocate_buffers(context, tiles.get_max_tile_size());
    context.run_stage(tiles, [&](Rect tile) { head.run(context, buffers, x.crop(tile), sink); });
  }

  template <class Prologue>
  void run_csp_and_head(ExecutionContext& context, int n, const Csp& csp, const Tensor& x,
                        const Prologue& prologue, const CandidateSink& sink) const {
    const DetectionHead& head = *get_level(n).head;
    const DetectionHead::Buffers buffers =
        head.allocate_buffers(context, make_stage_tiling(x).get_max_tile_size());
    csp.run(context, x, prologue, [&](const Tensor& tile) { head.run(context, buffers, tile, sink); });
  }

  YoloSettings settings_;
  StorageType storage_;
  std::unique_ptr<YoloLevels> levels_;
};

}  // namespace snellen::detail

// Greedy non-maximum suppression.

#include <algorithm>

namespace snellen::detail {

struct NmsParams {
  float iou_threshold;
  bool across_classes;
  int max_count;
};

struct NmsResult {
  int kept_count;
  bool capped;  ///< Another box would have been kept.
};

/// Moves the kept candidates to the front, in descending confidence. `scratch` holds params.max_count boxes.
/// A candidate is compared with the kept boxes only, so the time is O(candidates * max_count).
inline NmsResult run_nms(const KernelTable& kernels, Candidate* begin, Candidate* end, NmsParams params,
                         BoxBlock* scratch) {
  std::sort(begin, end);
  int kept_count = 0;
  for (const Candidate* candidate = begin; candidate != end; ++candidate) {
    const Box& box = candidate->box;
    const float group = params.across_classes ? 0 : static_cast<float>(candidate->label);
    if (kernels.has_overlap(scratch, kept_count, box, group, params.iou_threshold)) continue;
    if (kept_count == params.max_count) return {kept_count, true};
    BoxBlock& boxes = scratch[kept_count / kBlockChannels];
    const int lane = kept_count % kBlockChannels;
    if (lane == 0) boxes = {};
    boxes.x1.lanes[lane] = box.x1;
    boxes.y1.lanes[lane] = box.y1;
    boxes.x2.lanes[lane] = box.x2;
    boxes.y2.lanes[lane] = box.y2;
    boxes.area.lanes[lane] = box.area();
    boxes.group.lanes[lane] = group;
    begin[kept_count++] = *candidate;
  }
  return {kept_count, false};
}

}  // namespace snellen::detail

namespace snellen {

/// The maximum pixel count of a network's input, after resizing and padding.
inline constexpr std::ptrdiff_t kMaxNetworkPixels = std::ptrdiff_t{1} << 28;

namespace detail {

struct DetectionPlan {
  /// One run of the network.
  struct Pass {
    int scales = 0;
    Letterbox letterbox;
    MemoryPlan memory;
    /// Of the pixels that the pass before has resized. If unset, this pass resizes the source.
    std::optional<std::uint64_t> pixel_offset;
  };

  Pyramid pyramid;
  std::array<Pass, Pyramid::kMaxLevelCount> passes;
  int max_kept_count = 0;
  std::uint64_t scratch_offset = 0;
  std::size_t nms_offset =
      0;  ///< The buffers of NMS come last, because few of their pages are usually written.
  std::size_t total_bytes = 0;
};

struct BoxSelection {
  Span<const int> classes;  ///< In place of DetectOptions::classes.
  /// Boxes above it are kept too, though they are under the threshold. They remove no box that is above that.
  float weak_confidence = 1;
};

/// It refers to the memory of the run.
struct KeptBoxes {
  Span<Candidate> boxes;  ///< In source pixels, in descending confidence.
  const Landmarks* landmarks;
  std::optional<int> landmark_label;
  int scales;
  bool candidates_capped;
  bool detections_capped;

  std::optional<Landmarks> get_landmarks(const Candidate& box) const {
    return box.label == landmark_label ? std::optional(landmarks[box.landmarks_index]) : std::nullopt;
  }
};

/// `Scales` is BasicDetector's.
template <int Scales>
class DetectionRunner {
 public:
  explicit DetectionRunner(SharedImmutable<Network<RaYolo>> network) : network_(std::move(network)) {}

  const Network<RaYolo>& get_network() const { return *network_; }
  const YoloSettings& get_settings() const { return network_->net.get_settings(); }

  Status check(const DetectOptions& options) const {
    Status status = check_fraction("confidence", options.confidence.value_or(0));
    if (status) status = check_fraction("iou", options.iou);
    if (status) status = check_range("max_side", options.max_side.value_or(0), 0, kMaxImageSide);
    if (status) status = check_range("overview", options.overview.value_or(0), 0, kMaxImageSide);
    if (status) status = check_range("min_face_size", options.min_face_size.value_or(1), 1, kMaxImageSide);
    if (status) status = check_range("max_candidates", options.max_candidates, 1, DetectOptions::kMaxCap);
    if (status) status = check_range("max_detections", options.max_detections, 1, DetectOptions::kMaxCap);
    for (const int label : options.classes) {
      if (status)
        status = check_range("a label in classes", label, 0,
                             static_cast<int>(get_settings().class_names.size()) - 1);
    }
    if (!status) return status;
    if (options.min_face_size && !get_settings().object_sizes) {
      return make_error(
          ErrorCode::invalid_argument,
          {"min_face_size needs a model with object_sizes, and this one has none: set max_side"});
    }
    if (options.scales == 0) return {};
    if (Scales != 0 && options.scales != Scales) {
      return make_error(ErrorCode::invalid_argument,
                        {"scales is ", options.scales, "; this detector is built for ", Scales, " only"});
    }
    return get_settings().check_scale_count(options.scales);
  }

  Size select_input_size(Size source, const DetectOptions& options) const {
    const YoloSettings& settings = get_settings();
    if (options.max_side || !settings.object_sizes)
      return fit_size(source, options.max_side.value_or(settings.max_side), settings.enlarge);
    const double longest_side = std::max(source.width, source.height);
    double scale = select_first_scale(source, *settings.object_sizes, options.min_face_size);
    // By default no image is reduced below the model's own longest side either.
    if (!options.min_face_size) scale = std::max(scale, std::min(1.0, settings.max_side / longest_side));
    return scale_size(source, std::min(scale, kMaxImageSide / longest_side));
  }

  /// @param max_kept_count  In place of options.max_detections.
  /// @param min_nms_offset  The leading bytes that the caller may reuse while it reads the KeptBoxes.
  Result<DetectionPlan> plan(const ImageView& image, const DetectOptions& options, int max_kept_count,
                             int thread_count, std::size_t min_nms_offset = 0) const {
    Status status = image.check();
    if (status) status = check(options);
    if (status) status = check_thread_count(thread_count);
    if (!status) return status.error();
    const YoloSettings& settings = get_settings();
    const Size first = select_input_size(image.size(), options);
    DetectionPlan plan;
    plan.pyramid = settings.object_sizes ? plan_pyramid(first, *settings.object_sizes, options.overview)
                                         : plan_single_overview(image.size(), first,
                                                                options.overview.value_or(settings.overview));
    plan.max_kept_count = max_kept_count;

    for (int i = 0; i < plan.pyramid.level_count; ++i) {
      DetectionPlan::Pass& pass = plan.passes[i];
      const Size size = plan.pyramid.levels[i].size;
      if (status = plan_geometry(image.size(), size, options.scales, pass); !status) return status.error();
      if (i == 0 || !settings.object_sizes || size == plan.pyramid.levels[i - 1].size) continue;
      if (i == 1 && !needs_resizing(image, first)) continue;  // The source is the first level.
      pass.pixel_offset = plan.scratch_offset;
      plan.scratch_offset += round_up<std::uint64_t>(std::uint64_t{3} * size.area(), Bytes::kAlignment);
    }
    std::uint64_t scratch_bytes = 0;
    for (int i = 0; i < plan.pyramid.level_count; ++i) {
      const auto measured = network_->plan_memory(
          [&](ExecutionContext& context) { forward(context, plan, i, image, nullptr, {}); });
      if (!measured) return measured.error();
      plan.passes[i].memory = *measured;
      scratch_bytes = std::max(scratch_bytes, measured->get_total_bytes(thread_count));
    }
    const auto nms_offset = round_up<std::uint64_t>(
        std::max<std::uint64_t>(plan.scratch_offset + scratch_bytes, min_nms_offset), Bytes::kAlignment);
    BumpAllocator allocator(nullptr);
    static_cast<void>(allocate_nms_buffers(allocator, options, max_kept_count));
    const auto total_bytes = to_addressable_size(Bytes::kAlignment + nms_offset + allocator.get_used_bytes());
    if (!total_bytes) return total_bytes.error();
    plan.nms_offset = static_cast<std::size_t>(nms_offset);
    plan.total_bytes = *total_bytes;
    return plan;
  }

  /// @param memory   64-byte aligned, of plan.total_bytes less that alignment.
  KeptBoxes run(const DetectionPlan& plan, const ImageView& image, const DetectOptions& options,
                const BoxSelection& selection, std::uint8_t* memory, const Threads& threads,
                Observer* observer) const {
    BumpAllocator allocator(memory + plan.nms_offset);
    const NmsBuffers buffers = allocate_nms_buffers(allocator, options, plan.max_kept_count);
    CandidateList candidates(buffers.candidates, options.max_candidates, buffers.landmarks);
    const std::vector<float>& class_thresholds = get_settings().confidences;
    const float min_confidence =
        options.confidence.value_or(*std::min_element(class_thresholds.begin(), class_thresholds.end()));
    const Letterbox& first_letterbox = plan.passes[0].letterbox;
    OverviewTrigger trigger(plan.pyramid.min_trigger_side.value_or(0));
    for (int i = 0; i < plan.pyramid.level_count; ++i) {
      const bool is_conditional = plan.pyramid.min_trigger_side.has_value();
      if (i > 0 && is_conditional && !trigger.is_set()) break;
      const DetectionPlan::Pass& pass = plan.passes[i];
      const CandidateSink sink{std::min(min_confidence, selection.weak_confidence),
                               selection.classes,
                               i,
                               &plan.pyramid.levels[i],
                               &pass.letterbox,
                               &first_letterbox,
                               &candidates,
                               i == 0 && is_conditional ? &trigger : nullptr};
      pass.memory.run(memory + plan.scratch_offset, threads, observer,
                      [&](ExecutionContext& context) { forward(context, plan, i, image, memory, sink); });
    }

    Candidate* end = std::remove_if(candidates.begin(), candidates.end(), [&](const Candidate& candidate) {
      return candidate.confidence <= std::min(selection.weak_confidence,
                                              options.confidence.value_or(class_thresholds[candidate.label]));
    });
    NmsResult nms{};
    run_observed(observer, "nms", [&] {
      nms = run_nms(*network_->kernels, candidates.begin(), end,
                    {options.iou, options.across_classes, plan.max_kept_count}, buffers.kept);
      end = remove_fragments(plan.pyramid, min_confidence, candidates.begin(),
                             candidates.begin() + nms.kept_count);
    });
    const Span<Candidate> kept(candidates.begin(), static_cast<std::size_t>(end - candidates.begin()));
    for (Candidate& candidate : kept) candidate.box = first_letterbox.to_source(candidate.box);
    return {kept,
            buffers.landmarks,
            get_settings().get_landmark_label(),
            plan.passes[0].scales,
            candidates.has_overflowed(),
            nms.capped};
  }

 private:
  struct NmsBuffers {
    Candidate* candidates;
    BoxBlock* kept;
    Landmarks* landmarks;
  };

  NmsBuffers allocate_nms_buffers(BumpAllocator& allocator, const DetectOptions& options,
                                  int max_kept_count) const {
    return {allocator.allocate<Candidate>(options.max_candidates),
            allocator.allocate<BoxBlock>(ceil_div(max_kept_count, kBlockChannels)),
            get_settings().has_landmarks ? allocator.allocate<Landmarks>(options.max_candidates) : nullptr};
  }

  Status plan_geometry(Size image_size, Size resized, int scales, DetectionPlan::Pass& pass) const {
    const YoloSettings& settings = get_settings();
    pass.scales = std::max(Scales, scales);
    if (pass.scales == 0) pass.scales = settings.select_scale_count(resized.height);
    pass.letterbox = letterbox(image_size, resized, settings.get_size_multiple(pass.scales));
    pass.letterbox.is_exact = settings.object_sizes.has_value();
    const Size padded = pass.letterbox.padded;
    if (std::int64_t{padded.width} * padded.height > kMaxNetworkPixels) {
      return make_error(ErrorCode::too_large,
                        {"the network would run at ", describe(padded),
                         ", past its limit of 2^28 pixels: set a smaller longest side"});
    }
    return {};
  }

  /// Runs level `index`. Its pixels are freed early, so it first resizes the next level if that is made from
  /// them. `memory` is null while planning, which reads no pixels.
  void forward(ExecutionContext& context, const DetectionPlan& plan, int index, const ImageView& image,
               std::uint8_t* memory, const CandidateSink& sink) const {
    const auto get_pixels = [&](std::uint64_t offset) {
      return memory == nullptr ? nullptr : memory + offset;
    };
    const DetectionPlan::Pass& pass = plan.passes[index];
    const Size size = pass.letterbox.resized;
    const Filter filter = get_settings().filter;
    ResizedImage resized =
        pass.pixel_offset
            ? ResizedImage{{get_pixels(*pass.pixel_offset), std::ptrdiff_t{3} * size.width, size}}
            : resize_input(context, image, size, filter);
    if (index + 1 < plan.pyramid.level_count) {
      const DetectionPlan::Pass& next = plan.passes[index + 1];
      if (next.pixel_offset) {
        resize_input_into(context, {resized.rows.data, size, PixelFormat::rgb}, next.letterbox.resized,
                          filter, get_pixels(*next.pixel_offset));
      }
    }
    const LetterboxedImage input{resized.rows, pass.letterbox};
    const RaYolo& net = network_->net;
    if constexpr (Scales != 0) {
      net.forward<Scales>(context, input, resized.allocation, sink);
    } else if (pass.scales == 3) {
      net.forward<3>(context, input, resized.allocation, sink);
    } else if (pass.scales == 4) {
      net.forward<4>(context, input, resized.allocation, sink);
    } else {
      net.forward<5>(context, input, resized.allocation, sink);
    }
  }

  SharedImmutable<Network<RaYolo>> network_;
};

}  // namespace detail
}  // namespace snellen

// One caller's scratch memory and threads.

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

namespace snellen {

#ifdef SNELLEN_LINKED_OPENMP
namespace detail {
/// The CMake target compiles this with OpenMP, so that the user's own code need not be.
void run_openmp_tasks(int count, const std::function<void(int)>& task);
}  // namespace detail
#endif

/// Scratch memory and threads for any model's calls. After the first call at a size, inference with it
/// allocates nothing. Keep one for each calling thread: a call that finds it in use fails with
/// `invalid_argument`.
class Workspace {
  struct Unlocker {
    std::atomic<bool>* in_use;
    void operator()(std::uint8_t* /*memory*/) const { in_use->store(false, std::memory_order_release); }
  };

 public:
  /// Exclusive use of the workspace's memory, until it is destroyed.
  using Lease = std::unique_ptr<std::uint8_t, Unlocker>;

  /// Runs on the calling thread, and allocates memory as calls need it.
  Workspace() = default;

  /// Runs on `threads`, and allocates memory as calls need it.
  explicit Workspace(Threads threads) : Workspace(nullptr, 0, std::move(threads)) {}

  /// Never allocates.
  /// @param memory  The caller's buffer, at any alignment. It must outlive the workspace.
  /// @param size    Its size in bytes. A model's scratch_bytes() gives the size that a call needs.
  Workspace(void* memory, std::size_t size, Threads threads = {})
      : state_{std::move(threads), {}, memory, size} {
#ifdef SNELLEN_LINKED_OPENMP
    if (!state_.threads.parallel_for) state_.threads.parallel_for = detail::run_openmp_tasks;
#endif
  }

  /// These leave `other` as if default-constructed.
  Workspace(Workspace&& other) noexcept : state_(std::exchange(other.state_, {})) {}
  Workspace& operator=(Workspace&& other) noexcept {
    state_ = std::exchange(other.state_, {});
    return *this;
  }

  /// Times every layer of later calls into `profile`, a Profile that must outlive them. Null turns that off.
  void set_profile(detail::Observer* profile) { state_.observer = profile; }

  /// @return The threads that calls run on.
  const Threads& threads() const { return state_.threads; }

  /// For the models. @return What set_profile() was last given.
  detail::Observer* get_observer() const { return state_.observer; }

  /// For the models.
  /// @param size  Bytes, including Bytes::kAlignment for aligning the start.
  /// @param dense_size  The leading bytes that the call writes throughout. It may leave the rest untouched.
  /// @return The aligned memory; `invalid_argument` if another call holds it; `out_of_memory` if it cannot be
  ///         allocated or the caller's buffer is too small.
  Result<Lease> acquire_memory(std::size_t size, std::size_t dense_size = PTRDIFF_MAX) {
    if (in_use_.exchange(true, std::memory_order_acquire)) {
      return Error{ErrorCode::invalid_argument,
                   "the workspace is in use by another call; each thread needs its own"};
    }
    const Result<std::uint8_t*> memory = reserve_memory(size, dense_size);
    if (memory) return Lease(*memory, Unlocker{&in_use_});
    in_use_.store(false, std::memory_order_release);
    return memory.error();
  }

 private:
  struct State {
    Threads threads;
    detail::HugePageBuffer owned_memory;
    void* external_memory = nullptr;
    std::size_t external_size = 0;
    detail::Observer* observer = nullptr;
  };

  Result<std::uint8_t*> reserve_memory(std::size_t size, std::size_t dense_size) {
    if (state_.external_memory != nullptr) {
      void* start = state_.external_memory;
      std::size_t available = state_.external_size;
      if (size <= available)
        return static_cast<std::uint8_t*>(std::align(Bytes::kAlignment, 1, start, available));
      return detail::make_error(ErrorCode::out_of_memory,
                                {"the workspace has ", available, " bytes, and ", size, " are needed"});
    }
    detail::HugePageBuffer& owned = state_.owned_memory;
    if (owned.size() < size) {
      owned = {};
      auto allocated = detail::HugePageBuffer::allocate(size, dense_size);
      if (!allocated) return allocated.error();
      owned = *std::move(allocated);
    }
    return owned.data();
  }

  State state_;
  std::atomic<bool> in_use_{false};
};

}  // namespace snellen

namespace snellen {

/// Immutable once loaded, so any number of threads may share one. With Scales of 3, 4 or 5 it always runs
/// that many, and holds neither the code nor the weights of the others.
template <int Scales>
class BasicDetector {
  static_assert(Scales == 0 || (Scales >= 3 && Scales <= 5));

 public:
  /// Loads the model file at `path`, and packs its weights as `options` say.
  /// @return The detector; `io` if the file cannot be read; otherwise the errors of from_memory().
  static Result<BasicDetector> load(const std::string& path, const LoadOptions& options = {}) {
    const auto file = detail::read_file(path);
    if (!file) return file.error();
    return from_memory(file->data(), file->size(), options);
  }

  /// Loads a model file's `size` bytes at `data`, which are not needed afterwards.
  /// @return The detector; `bad_model`; `unsupported` if the CPU, the build or the model lacks what `options`
  /// request; `invalid_argument` if the model cannot run `Scales` scales; or `out_of_memory`.
  static Result<BasicDetector> from_memory(const void* data, std::size_t size,
                                           const LoadOptions& options = {}) {
    auto network = detail::catch_bad_alloc([&] { return Network::load(data, size, options, Scales); });
    if (!network) return network.error();
    return BasicDetector(*std::move(network));
  }

  /// @return The instruction set and the precision that the model was loaded for.
  Isa isa() const { return runner_.get_network().kernels->isa; }
  Precision precision() const { return runner_.get_network().precision; }
  /// @return The names that Detection::label indexes.
  const std::vector<std::string>& class_names() const { return runner_.get_settings().class_names; }
  /// @return Whether the model gives landmarks for its faces.
  bool has_landmarks() const { return runner_.get_settings().has_landmarks; }

  /// @return Success if detect() accepts `options`; otherwise `invalid_argument`, naming the option.
  Status check(const DetectOptions& options) const { return runner_.check(options); }

  /// @return The size that detect() resizes an image of size `source` to for its first level, before padding,
  /// or the error of an invalid size or option.
  Result<Size> get_input_size(Size source, const DetectOptions& options = {}) const {
    if (Status status = detail::check_size(source); !status) return status.error();
    if (Status status = check(options); !status) return status.error();
    return runner_.select_input_size(source, options);
  }

  /// Detects the objects in `image`.
  /// @param workspace  Supplies scratch memory and threads.
  /// @param found      Receives the result; its capacity is reused. It has no boxes after an error.
  /// @return Success; `invalid_argument` for an invalid view, option or thread count, or a workspace in use;
  /// `too_large` past kMaxNetworkPixels; or `out_of_memory`.
  Status detect(const ImageView& image, const DetectOptions& options, Workspace& workspace,
                Detections& found) const {
    found.boxes.clear();
    found.landmarks.clear();
    const auto plan = runner_.plan(image, options, options.max_detections, workspace.threads().count);
    const auto lease = plan ? workspace.acquire_memory(plan->total_bytes, plan->nms_offset) : plan.error();
    if (!lease) return lease.error();
    if (Status status = detail::try_reserve(found.boxes, options.max_detections); !status) return status;
    if (Status status = detail::try_reserve(found.landmarks, options.max_detections); !status) return status;

    const detail::KeptBoxes kept =
        runner_.run(*plan, image, options, {{options.classes.data(), options.classes.size()}}, lease->get(),
                    workspace.threads(), workspace.get_observer());
    for (const detail::Candidate& candidate : kept.boxes) {
      found.boxes.push_back({candidate.box, candidate.confidence, candidate.label});
      found.landmarks.push_back(kept.get_landmarks(candidate));
    }
    found.scales = kept.scales;
    found.candidates_capped = kept.candidates_capped;
    found.detections_capped = kept.detections_capped;
    return {};
  }

  /// As above, with a temporary workspace.
  Result<Detections> detect(const ImageView& image, const DetectOptions& options = {}) const {
    Workspace workspace;
    Detections found;
    if (Status status = detect(image, options, workspace, found); !status) return status.error();
    return found;
  }

  /// @return The size of buffer that a Workspace needs for detect() with these arguments on `thread_count`
  /// threads, or the error that detect() would give. The pixels are not read.
  Result<std::size_t> scratch_bytes(const ImageView& image, const DetectOptions& options = {},
                                    int thread_count = 1) const {
    const auto plan = runner_.plan(image, options, options.max_detections, thread_count);
    if (!plan) return plan.error();
    return plan->total_bytes;
  }

 private:
  using Network = detail::Network<detail::RaYolo>;

  explicit BasicDetector(detail::SharedImmutable<Network> network) : runner_(std::move(network)) {}

  template <int>
  friend class BasicFaceFinder;

  detail::DetectionRunner<Scales> runner_;
};

/// Chooses the scale count for each image.
using Detector = BasicDetector<0>;

}  // namespace snellen

// Scores the quality of face crops.

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <string>
#include <utility>

// DFQA: a SqueezeNet trunk, and heads whose fused map averages to a face's quality.

#include <array>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

// DFQA's conv1 and first pool.

#include <algorithm>
#include <cstring>
#include <vector>

namespace snellen::detail {

/// SqueezeNet's pools are 3x3 with stride 2, and round their size up.
constexpr Size get_pooled_size(Size size) {
  return {size.width / 2, size.height / 2};
}

/// One row of a window is contiguous in the image. Copying each to a channel block (two, in version 1.0)
/// makes conv1 a 1x1 on raw u8 samples: channel order, mean and scale are folded into its weights.
class DfqaStem {
 public:
  [[gnu::cold]] DfqaStem(LayerBuilder& builder, int kernel_size)
      : kernel_size_(kernel_size),
        blocks_per_row_(ceil_div(3 * kernel_size, kBlockChannels)),
        lanes_per_block_(ceil_div(3 * kernel_size, blocks_per_row_)) {
    constexpr float kZeroPoint = 128;
    ModelFile& file = builder.get_file();
    const bool bgr = file.read_choice("dfqa.channel_order", "bgr", "rgb");
    const std::vector<float> mean = file.read_list<float>("dfqa.mean", 3, 3);
    const std::vector<float> scale = file.read_list<float>("dfqa.scale", 3, 3);
    const ConvWeights original = file.read_conv("conv1", 3, kernel_size);

    const int row_length = blocks_per_row_ * lanes_per_block_;
    ConvWeights flattened(original.output_count, kernel_size * row_length, 1);
    flattened.bias = original.bias;
    for (int output = 0; output < flattened.output_count; ++output) {
      for (int channel = 0; channel < 3; ++channel) {
        for (int tap = 0; tap < original.get_tap_count(); ++tap) {
          const float weight = original.at(output, channel, tap) * scale[channel];
          flattened.at(output,
                       tap / kernel_size * row_length + tap % kernel_size * 3 + (bgr ? 2 - channel : channel),
                       0) = weight;
          flattened.bias[output] += weight * (kZeroPoint - mean[channel]);
        }
      }
    }
    ChannelLayout input("", flattened.input_count, StorageType::u8, 1, kZeroPoint, lanes_per_block_);
    // The rounding of int8 weights is corrected for black, as a dark face has the least contrast to lose.
    for (ChannelBlock& block : input.mean) std::fill_n(block.lanes, kBlockChannels, -kZeroPoint);
    conv_ = builder.build_conv("conv1", flattened, input,
                               LayerBuilder::make_stem_layout("conv1", flattened.output_count), 1, kRelu,
                               builder.get_stem_precision());
  }

  const ChannelLayout& get_output_layout() const { return conv_.output; }

  /// The size of conv1's output, before the pool.
  Size get_conv_size(Size input_size) const {
    return {(input_size.width - kernel_size_) / 2 + 1, (input_size.height - kernel_size_) / 2 + 1};
  }

  /// Stripe by stripe, so that conv1's large output never leaves the cache.
  ArenaTensor run(ExecutionContext& context, const RgbRows& face) const {
    const Size size = get_conv_size(face.size);
    ArenaTensor result = context.allocate_shared(get_pooled_size(size), get_output_layout().get_plane_count(),
                                                 get_output_layout().storage);
    const Tiling stripes(result.rect, 32, 256, 1);
    const auto get_pool_window = [](Rect stripe) {
      return Rect{2 * stripe.x, 2 * stripe.y, 2 * stripe.width + 1, 2 * stripe.height + 1};
    };
    const Size max_size = get_pool_window(to_rect(stripes.get_max_tile_size())).size();
    const ArenaTensor window_rows =
        context.allocate_local(max_size, conv_.input.get_plane_count(), StorageType::u8);
    const ArenaTensor convolved = context.allocate_local(max_size, result.plane_count, result.storage);
    context.run_stage(stripes, [&](Rect stripe) {
      const Rect rect = intersect(get_pool_window(stripe), to_rect(size));
      context.run_step("read pixels", [&] { gather_window_rows(face, window_rows.reshape_to(rect)); });
      context.run_conv(conv_, window_rows.reshape_to(rect), convolved.reshape_to(rect));
      context.run_max_pool(PoolKind::window3_stride2, convolved.reshape_to(rect), result.crop(stripe));
    });
    return result;
  }

 private:
  /// A whole block is copied, whose last lanes have zero weights. The last windows of an image row copy only
  /// the bytes that remain in it.
  void gather_window_rows(const RgbRows& face, const Tensor& window_rows) const {
    const int row_bytes = 3 * face.size.width;
    for (int plane = 0; plane < window_rows.plane_count; ++plane) {
      for (int y = window_rows.rect.y; y < window_rows.rect.bottom(); ++y) {
        const std::uint8_t* const row = face.data + (2 * y + plane / blocks_per_row_) * face.stride;
        std::uint8_t* destination = window_rows.at(plane, window_rows.rect.x, y);
        const std::uint8_t* const end = window_rows.at(plane, window_rows.rect.right(), y);
        int offset = 6 * window_rows.rect.x + plane % blocks_per_row_ * lanes_per_block_;
        for (; destination != end && offset + kBlockChannels <= row_bytes;
             destination += kBlockChannels, offset += 6)
          std::memcpy(destination, row + offset, kBlockChannels);
        for (; destination != end; destination += kBlockChannels, offset += 6) {
          std::memset(destination, 0, kBlockChannels);
          std::memcpy(destination, row + offset, static_cast<std::size_t>(row_bytes - offset));
        }
      }
    }
  }

  int kernel_size_;
  int blocks_per_row_;  ///< Channel blocks for one row of a window.
  int lanes_per_block_;
  Conv conv_;
};

}  // namespace snellen::detail

// SqueezeNet's fire module.

#include <string>

namespace snellen::detail {

class Fire {
 public:
  [[gnu::cold]] Fire(LayerBuilder& builder, const std::string& name, const ChannelLayout& input,
                     Size map_size)
      : squeeze_(builder.build_conv(name + ".squeeze", input, 1, 1, kRelu)),
        expand1x1_(builder.build_conv(name + ".expand1x1", squeeze_.output, 1, 1, kRelu)),
        expand3x3_(builder.build_conv3x3(name + ".expand3x3", squeeze_.output, map_size, kRelu)) {}

  ChannelLayout get_output_layout() const { return expand1x1_.output + expand3x3_.output; }

  /// Frees its input early, so that the output can reuse that memory while it is cached.
  ArenaTensor run(ExecutionContext& context, ArenaTensor input) const {
    const Size size = input.rect.size();
    const Tiling tiles(input.rect, 96, 512, winograd::kTileSize);
    const ArenaTensor squeezed =
        context.allocate_shared(size, squeeze_.output.get_plane_count(), squeeze_.output.storage);
    context.run_stage(tiles, [&](Rect tile) { context.run_conv(squeeze_, input, squeezed.crop(tile)); });
    input.allocation.reset();

    const int expand1x1_planes = expand1x1_.output.get_plane_count();
    const int expand3x3_planes = expand3x3_.output.get_plane_count();
    ArenaTensor output =
        context.allocate_shared(size, expand1x1_planes + expand3x3_planes, squeeze_.output.storage);
    context.run_stage(tiles, [&](Rect tile) {
      context.run_conv(expand1x1_, squeezed, output.crop(tile));
      context.run_conv(expand3x3_, squeezed,
                       output.crop(tile).slice_planes(expand1x1_planes, expand3x3_planes));
    });
    return output;
  }

 private:
  Conv squeeze_;
  Conv expand1x1_;
  Conv expand3x3_;
};

}  // namespace snellen::detail

// A face crop's quality by region, and its attributes.

#include <array>
#include <optional>

namespace snellen {

struct CropAttributes {
  float yaw = 0;        ///< Degrees; positive if the nose points to the image's right.
  float pitch = 0;      ///< Degrees; positive if the face looks down.
  float occlusion = 0;  ///< The occluded share of the face, 0 to 1.
};

struct QualityMap {
  float score = 0;                           ///< The mean of the cells, clamped to [0, 1].
  int side = 0;                              ///< 9, or 7 for heads without padding.
  std::array<float, 81> cells{};             ///< side * side values, in row-major order.
  std::optional<CropAttributes> attributes;  ///< Set if the model has the attribute layer.
};

}  // namespace snellen

namespace snellen::detail {

class Dfqa {
 public:
  static constexpr const char* kArchitecture = "dfqa";
  static constexpr Size kInputSize{128, 128};
  static constexpr float kOverflowScore = -1;  ///< In place of a score.

  [[gnu::cold]] explicit Dfqa(LayerBuilder& builder)
      : version_1_0_(builder.get_file().read_choice("dfqa.version", "1.0", "1.1")),
        padding_(builder.get_file().read_int("dfqa.head_padding", 0, 1)),
        head_weights_(builder.get_file().read_list<float>("dfqa.head_weights", 1, 4)),
        stem_(builder, version_1_0_ ? 7 : 3) {
    Size map_size = get_pooled_size(stem_.get_conv_size(kInputSize));
    for (int fire_index = 2; fire_index <= 9; ++fire_index) {
      const ChannelLayout input =
          fires_.empty() ? stem_.get_output_layout() : fires_.back().get_output_layout();
      fires_.emplace_back(builder, "fire" + std::to_string(fire_index), input, map_size);
      if (is_followed_by_pool(fire_index)) map_size = get_pooled_size(map_size);
    }
    const ChannelLayout trunk = fires_.back().get_output_layout();
    const ConvWeights heads =
        builder.get_file().read_conv("heads", trunk.channel_count, 1, static_cast<int>(head_weights_.size()));
    heads_ = builder.build_conv("heads", heads, trunk, {"", heads.output_count, StorageType::f32}, 1, kRelu,
                                Precision::accurate);
    for (int head = 0; head < heads.output_count; ++head)
      border_value_ += head_weights_[head] * std::max(heads.bias[head], 0.0F);
    if (builder.get_file().get_version() >= 2 && builder.get_file().has_conv("attributes")) {
      attributes_ = builder.build_conv("attributes",
                                       builder.get_file().read_conv("attributes", trunk.channel_count, 1, 3),
                                       trunk, {"", 3, StorageType::f32}, 1, kIdentity, Precision::accurate);
    }
  }

  bool has_attributes() const { return attributes_.has_value(); }

  void forward(ExecutionContext& context, const ImageView& face, QualityMap& map) const {
    ArenaTensor x = stem_.run(context, resize_input(context, face, kInputSize, Filter::antialiased).rows);
    for (int fire_index = 2; fire_index <= 9; ++fire_index) {
      x = fires_[fire_index - 2].run(context, std::move(x));
      if (is_followed_by_pool(fire_index)) x = run_max_pool(context, x);
    }
    const ArenaTensor heads = context.allocate_shared(x.rect.size(), 1, StorageType::f32);
    context.run_stage(1, [&](int /*task*/) {
      context.run_conv(heads_, x, heads);
      map = fuse_heads(heads);
      if (!attributes_) return;
      context.run_conv(*attributes_, x, heads);
      average_attributes(heads, map);
    });
  }

 private:
  bool is_followed_by_pool(int fire_index) const {
    return version_1_0_ ? fire_index == 4 || fire_index == 8 : fire_index == 3 || fire_index == 5;
  }

  static ArenaTensor run_max_pool(ExecutionContext& context, const Tensor& x) {
    ArenaTensor result = context.allocate_shared(get_pooled_size(x.rect.size()), x.plane_count, x.storage);
    context.run_stage(x.plane_count, [&](int plane) {
      context.run_max_pool(PoolKind::window3_stride2, x.slice_planes(plane, 1),
                           result.slice_planes(plane, 1));
    });
    return result;
  }

  QualityMap fuse_heads(const Tensor& heads) const {
    QualityMap map;
    map.side = heads.rect.width + 2 * padding_;
    const int count = map.side * map.side;
    std::fill_n(map.cells.begin(), count, border_value_);
    for (int y = 0; y < heads.rect.height; ++y) {
      for (int x = 0; x < heads.rect.width; ++x) {
        const auto* const cell = reinterpret_cast<const ChannelBlock*>(heads.at(0, x, y));
        map.cells[(y + padding_) * map.side + x + padding_] =
            std::inner_product(head_weights_.begin(), head_weights_.end(), cell->lanes, 0.0F);
      }
    }
    const float sum = std::accumulate(map.cells.begin(), map.cells.end(), 0.0F);
    map.score = is_finite(sum) ? std::clamp(sum / static_cast<float>(count), 0.0F, 1.0F) : kOverflowScore;
    return map;
  }

  /// The layer is linear, so the mean of its map equals its output for the trunk's mean.
  static void average_attributes(const Tensor& outputs, QualityMap& map) {
    constexpr float kDegreesPerUnit = 30;
    const auto* const cells = reinterpret_cast<const ChannelBlock*>(outputs.data);
    const std::ptrdiff_t cell_count = outputs.rect.size().area();
    std::array<float, 3> means{};
    for (std::ptrdiff_t cell = 0; cell < cell_count; ++cell) {
      for (std::size_t i = 0; i < means.size(); ++i)
        means[i] += cells[cell].lanes[i] / static_cast<float>(cell_count);
    }
    if (!is_finite(means[0] + means[1] + means[2])) map.score = kOverflowScore;
    map.attributes = {kDegreesPerUnit * means[0], kDegreesPerUnit * means[1],
                      std::clamp(means[2], 0.0F, 1.0F)};
  }

  bool version_1_0_;
  int padding_;
  std::vector<float> head_weights_;
  float border_value_ = 0;  ///< A padded 1x1 head outputs ReLU(bias) on its border.
  DfqaStem stem_;
  std::vector<Fire> fires_;
  Conv heads_;
  std::optional<Conv> attributes_;
};

}  // namespace snellen::detail

namespace snellen {

namespace detail {
class FaceAssessor;
}

/// Immutable once loaded, so any number of threads may share one.
class FaceScorer {
 public:
  /// Loads the model file at `path`, and packs its weights as `options` say.
  /// @return The scorer; `io` if the file cannot be read; otherwise the errors of from_memory().
  static Result<FaceScorer> load(const std::string& path, const LoadOptions& options = {}) {
    const auto bytes = detail::read_file(path);
    if (!bytes) return bytes.error();
    return from_memory(bytes->data(), bytes->size(), options);
  }

  /// Loads a model file's `size` bytes at `data`, which are not needed afterwards.
  /// @return The scorer; `bad_model`; `unsupported` if the CPU, the build or the model lacks what `options`
  /// request; or `out_of_memory`.
  static Result<FaceScorer> from_memory(const void* data, std::size_t size, const LoadOptions& options = {}) {
    auto network = detail::catch_bad_alloc([&] { return Network::load(data, size, options); });
    if (!network) return network.error();
    return FaceScorer(*std::move(network));
  }

  /// @return The instruction set and the precision that the model was loaded for.
  Isa isa() const { return network_->kernels->isa; }
  Precision precision() const { return network_->precision; }
  /// @return Whether map() gives yaw, pitch and occlusion.
  bool has_attributes() const { return network_->net.has_attributes(); }

  /// Scores one face.
  /// @param face       A crop of any size. For a rectangle of a larger image, pass image.region(rect).
  /// @param workspace  Supplies scratch memory and threads.
  /// @return The quality, from 0 (worst) to 1; `invalid_argument` for an invalid view or thread count, or a
  /// workspace in use; `bad_model` if the activations overflow; or `out_of_memory`.
  Result<float> score(const ImageView& face, Workspace& workspace) const {
    const auto result = map(face, workspace);
    if (!result) return result.error();
    return result->score;
  }

  /// As above, with a temporary workspace.
  Result<float> score(const ImageView& face) const {
    Workspace workspace;
    return score(face, workspace);
  }

  /// As score(), with the map whose mean is the score, and the attributes.
  Result<QualityMap> map(const ImageView& face, Workspace& workspace) const {
    const auto plan = plan_memory(face);
    const auto size = plan ? get_workspace_bytes(*plan, workspace.threads().count) : plan.error();
    if (!size) return size.error();
    const auto lease = workspace.acquire_memory(*size);
    if (!lease) return lease.error();
    const QualityMap result =
        run_network(*plan, face, lease->get(), workspace.threads(), workspace.get_observer());
    if (result.score == detail::Dfqa::kOverflowScore) return make_overflow_error();
    return result;
  }

  /// Scores `count` faces into `scores`. Each thread takes whole faces, which is faster than splitting each.
  /// @return Success, or the errors of the single-face call. The message gives the index of an invalid view.
  Status score(const ImageView* faces, std::size_t count, float* scores, Workspace& workspace) const {
    return score_batch(faces, count, scores, nullptr, workspace);
  }

  /// As the batch form of score(), with each face's map and attributes.
  Status map(const ImageView* faces, std::size_t count, QualityMap* maps, Workspace& workspace) const {
    return score_batch(faces, count, nullptr, maps, workspace);
  }

  /// @return The size of buffer that a Workspace needs to score `face` on `thread_count` threads, or the
  /// error that score() would give. A batch needs the largest size for one thread, times the thread count.
  Result<std::size_t> scratch_bytes(const ImageView& face, int thread_count = 1) const {
    const auto plan = plan_memory(face);
    return plan ? get_workspace_bytes(*plan, thread_count) : plan.error();
  }

 private:
  using Network = detail::Network<detail::Dfqa>;

  explicit FaceScorer(detail::SharedImmutable<Network> network) : network_(std::move(network)) {}

  friend class detail::FaceAssessor;

  /// Writes whichever of `scores` and `maps` is not null.
  Status score_batch(const ImageView* faces, std::size_t count, float* scores, QualityMap* maps,
                     Workspace& workspace) const {
    if (count > 0 && (faces == nullptr || (scores == nullptr && maps == nullptr)))
      return Error{ErrorCode::invalid_argument, "`faces` or the output array is null"};
    detail::MemoryPlan merged;
    for (std::size_t index = 0; index < count; ++index) {
      const auto plan = plan_memory(faces[index]);
      if (!plan) return detail::make_error(plan.error().code, {"face ", index, ": ", plan.error().message});
      merged = merged.merge_with(*plan);
    }
    return run_batch(
        count, merged.get_total_bytes(1), workspace, [&](std::size_t index, std::uint8_t* memory) {
          const QualityMap result = run_network(merged, faces[index], memory, {}, workspace.get_observer());
          if (scores != nullptr) scores[index] = result.score;
          if (maps != nullptr) maps[index] = result;
          return result.score;
        });
  }

  static Result<std::size_t> get_batch_bytes(std::uint64_t bytes_per_task, std::size_t thread_count) {
    return detail::to_addressable_size((bytes_per_task + Bytes::kAlignment) * thread_count);
  }

  /// Calls task(index, memory), which returns a score, for each index under `count`. Each thread has
  /// `bytes_per_task` bytes, a multiple of 64.
  template <class Task>
  static Status run_batch(std::size_t count, std::uint64_t bytes_per_task, Workspace& workspace,
                          const Task& task) {
    const Threads& threads = workspace.threads();
    if (Status status = detail::check_thread_count(threads.count); !status || count == 0) return status;
    const std::size_t thread_count = std::min(count, static_cast<std::size_t>(threads.count));
    const auto size = get_batch_bytes(bytes_per_task, thread_count);
    const auto lease = size ? workspace.acquire_memory(*size) : size.error();
    if (!lease) return lease.error();
    std::atomic<std::size_t> next_index{0};
    std::atomic<bool> overflowed{false};
    detail::fork_join(threads, static_cast<int>(thread_count), [&](int thread_index) {
      for (std::size_t index = next_index++; index < count; index = next_index++) {
        if (task(index, lease->get() + bytes_per_task * thread_index) == detail::Dfqa::kOverflowScore)
          overflowed = true;
      }
    });
    return overflowed ? make_overflow_error() : Status{};
  }

  static Error make_overflow_error() {
    return detail::make_model_error({"the model's activations overflow on this face"});
  }

  static Result<std::size_t> get_workspace_bytes(const detail::MemoryPlan& plan, int thread_count) {
    if (Status status = detail::check_thread_count(thread_count); !status) return status.error();
    return detail::to_addressable_size(plan.get_total_bytes(thread_count) + Bytes::kAlignment);
  }

  Result<detail::MemoryPlan> plan_memory(const ImageView& face) const {
    if (Status status = face.check(); !status) return status.error();
    QualityMap unused;
    return network_->plan_memory(
        [&](detail::ExecutionContext& context) { network_->net.forward(context, face, unused); });
  }

  QualityMap run_network(const detail::MemoryPlan& plan, const ImageView& face, std::uint8_t* memory,
                         const Threads& threads, detail::Observer* observer) const {
    QualityMap result;
    plan.run(memory, threads, observer,
             [&](detail::ExecutionContext& context) { network_->net.forward(context, face, result); });
    return result;
  }

  detail::SharedImmutable<Network> network_;
};

}  // namespace snellen

// Describes a model file without preparing it to run.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

namespace snellen {

enum class ModelKind { face_scorer, detector };

struct ModelInfo {
  ModelKind kind = ModelKind::face_scorer;
  std::string name;
  int format_version = 0;
  std::size_t weights = 0;
  bool half = false;
  bool calibrated = false;
  std::vector<std::pair<std::string, std::string>> properties;  ///< Names and values for display.
};

namespace detail {

inline void describe_scorer(ModelFile& file, ModelInfo& info) {
  info.properties = {
      {"trunk", "SqueezeNet " + file.read_value<std::string>("dfqa.version")},
      {"heads", std::to_string(file.read_list<float>("dfqa.head_weights", 1, 4).size())},
      {"map", file.read_int("dfqa.head_padding", 0, 1) == 1 ? "9x9" : "7x7"},
      {"attributes",
       file.get_version() >= 2 && file.has_conv("attributes") ? "yaw, pitch, occlusion" : "none"}};
}

inline void describe_detector(ModelFile& file, ModelInfo& info) {
  const YoloSettings settings(file);
  const auto append_item = [](std::string& list, const std::string& item) {
    list += (list.empty() ? "" : ", ") + item;
  };
  std::string classes;
  for (const std::string& name : settings.class_names) append_item(classes, name);
  std::string confidences;
  const std::vector<float>& class_thresholds = settings.confidences;
  const bool all_equal =
      std::equal(class_thresholds.begin() + 1, class_thresholds.end(), class_thresholds.begin());
  for (std::size_t i = 0; i < (all_equal ? 1 : class_thresholds.size()); ++i)
    append_item(confidences, std::to_string(std::lround(100 * class_thresholds[i])) + "%");
  std::string sppf;
  for (int scales = 3; scales <= settings.scales; ++scales) {
    if (file.has_conv("sppf." + std::to_string(settings.get_top_level(scales)) + ".reduce"))
      append_item(sppf, std::to_string(scales));
  }
  const std::string scales =
      !settings.is_adaptive() ? std::to_string(settings.scales)
                              : "3 under " + std::to_string(settings.scale_heights[0]) + " rows, 4 up to " +
                                    std::to_string(settings.scale_heights[1]) + ", then 5";
  info.properties = {
      {"classes", classes},
      {"scales", scales},
      {"first stride", std::to_string(settings.get_stride(settings.first_level))},
      {"sppf", sppf.empty() ? "none" : "at " + sppf + " scales"},
      {"neck", settings.neck == Neck::pan ? "pan" : "fpn"},
      {"activation", settings.activation.kind == ActivationKind::silu
                         ? "silu"
                         : (settings.activation.kind == ActivationKind::relu ? "relu" : "leaky_relu")},
      {"landmarks", settings.has_landmarks ? "five" : "none"},
      {"confidence", confidences},
      {"resize", settings.filter == Filter::bilinear ? "bilinear" : "antialiased"}};
  if (const auto sizes = settings.object_sizes) {
    info.properties.emplace_back("object sizes", std::to_string(std::lround(sizes->min)) + " to " +
                                                     std::to_string(std::lround(sizes->max)) + " px");
  } else {
    info.properties.emplace_back(
        "longest side", settings.max_side == 0 ? "the image's own" : std::to_string(settings.max_side));
    info.properties.emplace_back(
        "overview", settings.overview == 0 ? "none" : std::to_string(settings.overview) + " rows");
  }
}

inline Result<ModelInfo> describe_model(const void* data, std::size_t size) {
  auto file = ModelFile::open(data, size);
  if (!file) return file.error();
  ModelInfo info;
  if (file->has_key("general.name")) info.name = file->read_value<std::string>("general.name");
  info.format_version = file->get_version();
  info.calibrated = file->is_calibrated();
  for (const auto& [name, tensor] : file->get_gguf().tensors) {
    info.weights += static_cast<std::size_t>(tensor.count);
    info.half = info.half || tensor.is_f16;
  }
  if (file->read_choice("general.architecture", "dfqa", file->get_version() == 1 ? "ra-yolo" : "rayolo")) {
    describe_scorer(*file, info);
  } else {
    info.kind = ModelKind::detector;
    describe_detector(*file, info);
  }
  if (!file->get_status()) return file->get_status().error();
  return info;
}

}  // namespace detail

/// Validates and describes a model file's `size` bytes at `data`.
/// @return The description, `bad_model` or `out_of_memory`.
inline Result<ModelInfo> inspect_model(const void* data, std::size_t size) {
  return detail::catch_bad_alloc([&] { return detail::describe_model(data, size); });
}

/// As above, for the file at `path`. It also gives `io`.
inline Result<ModelInfo> inspect_model(const std::string& path) {
  const auto bytes = detail::read_file(path);
  if (!bytes) return bytes.error();
  return inspect_model(bytes->data(), bytes->size());
}

}  // namespace snellen

// Records the range of each channel while a network runs in fp32.

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <utility>
#include <vector>

// Copies a model file, replacing its calibration ranges.

#include <cstring>
#include <map>
#include <string>
#include <vector>

namespace snellen::detail {

/// By convolution, then by channel.
using CalibrationRanges = std::map<std::string, std::vector<ChannelRange>>;

inline Result<Bytes> write_calibrated_copy(const Gguf& gguf, const CalibrationRanges& ranges) {
  std::string header = "GGUF";
  const auto append_value = [&](auto value) {
    header.append(reinterpret_cast<const char*>(&value), sizeof value);
  };
  const auto append_key = [&](const std::string& key, GgufType type) {
    append_value(std::uint64_t{key.size()});
    header += key;
    append_value(type);
  };

  std::vector<std::string_view> copied_entries;
  for (const auto& [key, value] : gguf.values) {
    if (key != kChecksumKey && key.rfind(kCalibrationPrefix, 0) != 0) copied_entries.push_back(value.entry);
  }
  append_value(std::uint32_t{3});
  append_value(std::uint64_t{gguf.tensors.size()});
  append_value(std::uint64_t{copied_entries.size() + 1 + ranges.size()});
  for (const std::string_view entry : copied_entries) header += entry;
  append_key(kChecksumKey, GgufType::u32);
  const std::size_t checksum_offset = header.size();
  append_value(std::uint32_t{0});
  for (const auto& [name, values] : ranges) {
    append_key(kCalibrationPrefix + name, GgufType::array);
    append_value(GgufType::f32);
    append_value(std::uint64_t{3 * values.size()});
    for (const ChannelRange& range : values) {
      for (const float value : {range.min, range.max, range.mean}) append_value(value);
    }
  }
  header += gguf.tensor_index;
  header.resize(round_up(header.size(), gguf.alignment));

  auto file = Bytes::allocate(header.size() + gguf.tensor_data.size());
  if (!file) return file;
  char* const bytes = reinterpret_cast<char*>(file->data());
  header.copy(bytes, header.size());
  gguf.tensor_data.copy(bytes + header.size(), gguf.tensor_data.size());
  const std::uint32_t checksum = compute_model_checksum({bytes, file->size()}, checksum_offset);
  std::memcpy(bytes + checksum_offset, &checksum, sizeof checksum);
  return file;
}

}  // namespace snellen::detail

namespace snellen::detail {

class RangeObserver : public Observer {
 public:
  bool empty() const { return layers_.empty(); }

  /// Later images only widen the ranges.
  void freeze_means() { mean_weight_ = 0; }

  /// The maxima since the last call become one sample. A range then ends at a bound on the samples' maxima.
  void end_sample() {
    for (auto& [name, layer] : layers_) {
      for (PlaneStatistics& plane : layer.planes) {
        for (int lane = 0; lane < kBlockChannels; ++lane)
          plane.peaks[lane].add(std::exchange(plane.max[lane], 0.0F));
      }
    }
  }

  void on_conv(const Conv& conv, const Tensor& output, double /*seconds*/) override {
    for (const ChannelLayout::Segment& segment : conv.output.segments) {
      if (segment.name.empty()) continue;
      LayerStatistics& layer = layers_[segment.name];
      layer.planes.resize(ceil_div(segment.channel_count, kBlockChannels));
      layer.channel_count = segment.channel_count;
      layer.pixel_count += mean_weight_ * static_cast<double>(output.rect.size().area());
      int plane = segment.first_plane;
      for (PlaneStatistics& statistics : layer.planes) add(statistics, output.slice_planes(plane++, 1));
    }
  }

  CalibrationRanges get_ranges() const {
    CalibrationRanges ranges;
    for (const auto& [name, layer] : layers_) {
      for (int channel = 0; channel < layer.channel_count; ++channel) {
        const PlaneStatistics& plane = layer.planes[channel / kBlockChannels];
        const int lane = channel % kBlockChannels;
        const float max = std::max(plane.max[lane], plane.peaks[lane].get_upper_bound());
        ranges[name].push_back(
            {plane.min[lane], max, static_cast<float>(plane.sum[lane] / layer.pixel_count)});
      }
    }
    return ranges;
  }

 private:
  /// The overall maximum would grow with the sample count, and coarsen the quantization of the common values.
  class PeakStatistics {
   public:
    void add(double peak) {
      ++count_;
      sum_ += peak;
      sum_of_squares_ += peak * peak;
    }

    float get_upper_bound() const {
      constexpr double kDeviations = 2;  // At 1, clipping costs more than the finer steps gain.
      if (count_ == 0) return 0;
      const double mean = sum_ / count_;
      return static_cast<float>(mean + kDeviations *
                                           std::sqrt(std::max(0.0, sum_of_squares_ / count_ - mean * mean)));
    }

   private:
    double count_ = 0;
    double sum_ = 0;
    double sum_of_squares_ = 0;
  };

  struct PlaneStatistics {
    float min[kBlockChannels];
    float max[kBlockChannels];
    double sum[kBlockChannels];
    PeakStatistics peaks[kBlockChannels];
  };

  struct LayerStatistics {
    int channel_count = 0;
    double pixel_count = 0;
    std::vector<PlaneStatistics> planes;
  };

  void add(PlaneStatistics& statistics, const Tensor& plane) const {
    PlaneStatistics updated = statistics;
    for (int y = plane.rect.y; y < plane.rect.bottom(); ++y) {
      const auto* const row = reinterpret_cast<const ChannelBlock*>(plane.at(0, plane.rect.x, y));
      for (int x = 0; x < plane.rect.width; ++x) {
        for (int lane = 0; lane < kBlockChannels; ++lane) {
          const float value = row[x].lanes[lane];
          updated.min[lane] = std::min(updated.min[lane], value);
          updated.max[lane] = std::max(updated.max[lane], value);
          updated.sum[lane] += mean_weight_ * value;
        }
      }
    }
    statistics = updated;
  }

  std::map<std::string, LayerStatistics> layers_;
  double mean_weight_ = 1;
};

}  // namespace snellen::detail

namespace snellen {

/// Add a few dozen representative images: face crops for a scorer, photos for a detector. It is not
/// thread-safe.
class Calibrator {
 public:
  /// Loads the model file at `path`. @return The calibrator, or the errors of Detector::load.
  static Result<Calibrator> load(const std::string& path) {
    const auto bytes = detail::read_file(path);
    if (!bytes) return bytes.error();
    return from_memory(bytes->data(), bytes->size());
  }

  /// As load(), from `size` bytes at `data`, which are copied.
  static Result<Calibrator> from_memory(const void* data, std::size_t size) {
    const auto info = inspect_model(data, size);
    if (!info) return info.error();
    Calibrator calibrator;
    const auto store_result = [](auto loaded, auto& destination) -> Status {
      if (!loaded) return loaded.error();
      destination = *std::move(loaded);
      return {};
    };
    const LoadOptions fp32_options{Precision::fp32};
    Status status = info->kind == ModelKind::detector
                        ? store_result(Detector::from_memory(data, size, fp32_options), calibrator.detector_)
                        : store_result(FaceScorer::from_memory(data, size, fp32_options), calibrator.scorer_);
    if (status) status = store_result(Bytes::allocate(size), calibrator.file_);
    if (!status) return status.error();
    std::copy_n(static_cast<const std::uint8_t*>(data), size, calibrator.file_.data());
    return calibrator;
  }

  /// Runs the model on `image`, and records each channel's range. A detector runs with `options`, at every
  /// scale count that it has.
  /// @return Success, or an error of Detector::detect or FaceScorer::score.
  Status add(const ImageView& image, const DetectOptions& options = {}) {
    return detail::catch_bad_alloc([&] { return observe_image(image, options); });
  }

  /// @return The model file with the recorded ranges in place of any that it had; `invalid_argument` if no
  /// image was added; or `out_of_memory`.
  Result<Bytes> finish() const {
    return detail::catch_bad_alloc([&] { return write_model(); });
  }

 private:
  Calibrator() = default;

  Status observe_image(const ImageView& image, DetectOptions options) {
    workspace_.set_profile(&observer_);
    if (scorer_) {
      const auto score = scorer_->score(image, workspace_);
      return score ? Status{} : score.error();
    }
    if (Status status = detector_->check(options); !status) return status;
    Detections found;
    for (options.scales = 3; options.scales <= 5; ++options.scales) {
      if (!detector_->check(options)) continue;
      if (Status status = detector_->detect(image, options, workspace_, found); !status) return status;
    }
    observer_.end_sample();
    return {};
  }

  Result<Bytes> write_model() const {
    if (observer_.empty()) return Error{ErrorCode::invalid_argument, "calibration needs at least one image"};
    detail::RangeObserver observer = observer_;
    if (Status status = scorer_ ? observe_extremes(observer) : Status{}; !status) return status.error();
    const auto file = detail::ModelFile::open(file_.data(), file_.size());
    if (!file) return file.error();
    return detail::write_calibrated_copy(file->get_gguf(), observer.get_ranges());
  }

  /// A scorer must also rate degraded crops, so its ranges cover flat saturated colours and noise too.
  Status observe_extremes(detail::RangeObserver& observer) const {
    constexpr Size kSize = detail::Dfqa::kInputSize;
    Workspace workspace;
    workspace.set_profile(&observer);
    observer.freeze_means();
    std::minstd_rand noise;  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same file every time.
    std::vector<std::uint8_t> rgb(3 * kSize.area());
    for (unsigned colour = 0; colour <= 8; ++colour) {
      for (std::size_t i = 0; i < rgb.size(); ++i)
        rgb[i] = colour < 8 ? (colour >> i % 3) % 2 * 255 : noise() >> 15U;
      if (const auto score = scorer_->score({rgb.data(), kSize, PixelFormat::rgb}, workspace); !score)
        return score.error();
    }
    return {};
  }

  Bytes file_;
  std::optional<FaceScorer> scorer_;
  std::optional<Detector> detector_;
  Workspace workspace_;
  detail::RangeObserver observer_;
};

}  // namespace snellen

// Finds the faces in a photo, and aligns and scores each.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

// A face: its position, its quality, and the reasons for a low quality.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>

// Aligns a face to the ArcFace template, as face recognisers and quality models expect.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <string>

// Caller-owned memory that the library writes pixels to.

#include <cstddef>
#include <cstdint>

namespace snellen {

/// The writable counterpart of ImageView: packed pixels of three bytes. Row padding is never written.
struct ImageBuffer {
  std::uint8_t* data = nullptr;  ///< The top row.
  Size size;
  PixelFormat format = PixelFormat::rgb;  ///< `rgb` or `bgr`.
  std::ptrdiff_t stride = 0;              ///< Bytes between row starts; 0 means 3 * width. May be negative.

  /// A read-only view of the same pixels.
  ImageView view() const { return {data, size, format, stride}; }

  /// The address of row `y`.
  std::uint8_t* get_row(int y) const { return data + y * get_stride(); }

  /// `stride`, with 0 replaced by the packed row size.
  std::ptrdiff_t get_stride() const { return stride != 0 ? stride : std::ptrdiff_t{3} * size.width; }

  /// The sub-rectangle `rect`. If it is not inside the buffer, the result fails check().
  ImageBuffer region(Rect rect) const {
    if (!view().region(rect).check()) return {};
    return {get_row(rect.y) + std::ptrdiff_t{3} * rect.x, rect.size(), format, get_stride()};
  }

  /// @return `invalid_argument` for a format other than `rgb` and `bgr`, and the errors of
  ///         ImageView::check().
  Status check() const {
    if (format != PixelFormat::rgb && format != PixelFormat::bgr) {
      return detail::make_error(ErrorCode::invalid_argument,
                                {"output buffer: format is ", to_string(format), "; expected rgb or bgr"});
    }
    const Status status = view().check();
    if (!status) return detail::make_error(status.error().code, {"output buffer: ", status.error().message});
    return {};
  }
};

}  // namespace snellen

// An antialiased similarity warp that uses only the stack.
//
// The source is first box-filtered by the smallest integer factor that leaves a reduction of at most 2. A
// triangle filter whose radius is that remaining reduction, and at least 1, then needs at most 4x4 taps. The
// output is split until each part's source pixels fit in one tile.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

// A similarity transform: rotation, uniform scaling and translation.

#include <cmath>

namespace snellen::detail {

struct Vector2 {
  double x = 0;
  double y = 0;
};

/// (x, y) maps to (a x - b y + tx, b x + a y + ty).
struct Similarity {
  double a = 1;
  double b = 0;
  double tx = 0;
  double ty = 0;

  Vector2 apply(double x, double y) const { return {a * x - b * y + tx, b * x + a * y + ty}; }
  double get_scale() const { return std::sqrt(a * a + b * b); }
};

}  // namespace snellen::detail

// Copies a rectangle of a view to an RGBX tile, reduced by an integer factor, with black outside the view.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace snellen::detail {

class TileReader {
 public:
  static constexpr int kMaxWidth = 256;
  static constexpr int kMaxArea = 8192;
  /// The sum of a box of this side fits in an int32.
  static constexpr int kMaxReduction = 2048;

  /// Each tile pixel is the mean of `reduction` x `reduction` pixels of `view`.
  TileReader(const ImageView& view, int reduction, const ImageKernelTable& kernels)
      : view_(view), reduction_(reduction), kernels_(kernels) {}

  /// The size of the reduced view. Its last row and column may be partly black.
  Size get_reduced_size() const {
    return {ceil_div(view_.size().width, reduction_), ceil_div(view_.size().height, reduction_)};
  }

  /// Returns `rect` of the reduced view, without row padding. It is within kMaxWidth and kMaxArea.
  const std::uint8_t* read_tile(Rect rect) {
    const Rect inside = intersect(rect, to_rect(get_reduced_size()));
    if (inside.size() != rect.size()) std::fill_n(tile_.data(), rect.size().area(), 0);
    if (inside.size().area() == 0) return as_bytes(tile_.data());
    std::uint32_t* const output = tile_.data() + (inside.y - rect.y) * rect.width + (inside.x - rect.x);
    if (reduction_ == 1) {
      copy_rows(inside, output, rect.width);
    } else {
      for (int y = 0; y < inside.height; ++y)
        reduce_row({inside.x, inside.y + y, inside.width, 1}, output + y * rect.width);
    }
    return as_bytes(tile_.data());
  }

 private:
  /// This many bytes sum without overflow in an int16.
  static constexpr int kMaxSummedRows = 128;

  static std::uint8_t* as_bytes(std::uint32_t* pixels) { return reinterpret_cast<std::uint8_t*>(pixels); }

  /// Calls `use(y, rgbx)` for each row of `rect` of the view, which is at most kMaxWidth wide.
  template <class Use>
  void for_each_row(Rect rect, Use use) {
    BumpAllocator allocator(reader_scratch_.data(), kMaxVectorBytes);
    RowReader reader(view_.region(rect), kernels_, 1, allocator);
    for (int y = 0; y < rect.height; ++y) {
      const std::uint8_t* row = reader.read_row(y);
      // A row that is read in place has no padding. Such a reader uses no scratch memory, so the row is
      // copied there.
      if (reader.get_pixel_stride() == 3) {
        kernels_.expand_rgb(row, rect.width, reader_scratch_.data());
      } else if (reader.is_in_place()) {
        std::memcpy(reader_scratch_.data(), row, 4 * static_cast<std::size_t>(rect.width));
      }
      use(y, reader.is_in_place() ? reader_scratch_.data() : row);
    }
  }

  void copy_rows(Rect rect, std::uint32_t* output, std::ptrdiff_t stride) {
    for_each_row(rect, [&](int y, const std::uint8_t* rgbx) {
      std::memcpy(output + y * stride, rgbx, 4 * static_cast<std::size_t>(rect.width));
    });
  }

  /// `row` is one row of the reduced view. A block of source columns is several whole boxes, or part of one.
  void reduce_row(Rect row, std::uint32_t* output) {
    const int boxes_per_block = std::max(1, kMaxWidth / reduction_);
    std::fill_n(box_sums_.data(), 4 * row.width, 0);
    for (int box = 0; box < row.width; box += boxes_per_block) {
      const int box_count = std::min(boxes_per_block, row.width - box);
      for (int x = 0; x < reduction_; x += kMaxWidth) {
        const int box_width = std::min(kMaxWidth, reduction_ - x);
        for (int y = 0; y < reduction_; y += kMaxSummedRows) {
          sum_columns({(row.x + box) * reduction_ + x, row.y * reduction_ + y, box_count * box_width,
                       std::min(kMaxSummedRows, reduction_ - y)});
          kernels_.accumulate_boxes(column_sums_.data(), box_count, box_width, &box_sums_[4 * box]);
        }
      }
    }
    kernels_.average_boxes(box_sums_.data(), row.width, reduction_, reader_scratch_.data());
    std::memcpy(output, reader_scratch_.data(), 4 * static_cast<std::size_t>(row.width));
  }

  /// `block` may extend past the right and the bottom of the view.
  void sum_columns(Rect block) {
    std::fill_n(column_sums_.data(), 4 * block.width, 0);
    const Rect inside = intersect(block, to_rect(view_.size()));
    if (inside.size().area() == 0) return;
    for_each_row(inside, [&](int /*y*/, const std::uint8_t* rgbx) {
      kernels_.accumulate_row(rgbx, 4 * inside.width, column_sums_.data());
    });
    // The kernel's last vector can spill into the columns that are outside.
    std::fill(&column_sums_[4 * inside.width], &column_sums_[4 * block.width], 0);
  }

  const ImageView& view_;
  int reduction_;
  const ImageKernelTable& kernels_;
  std::array<std::uint32_t, kMaxArea> tile_;
  std::array<std::int32_t, 4 * kMaxWidth + kMaxVectorBytes> box_sums_;
  std::array<std::int16_t, 4 * kMaxWidth + kMaxVectorBytes> column_sums_;
  /// A RowReader's largest need is a rotated YUV view: 20 bytes per pixel, and its arrays' padding.
  alignas(64) std::array<std::uint8_t, 20 * kMaxWidth + 1536> reader_scratch_;
};

}  // namespace snellen::detail

namespace snellen::detail {

/// The largest reduction, in source pixels per output pixel.
inline constexpr int kMaxWarpScale = 2 * TileReader::kMaxReduction;

/// `radius` is 1 to 2 source pixels. With four rows, a sample's position is one tap after its first;
/// otherwise it is at its first.
inline WarpFilter make_warp_filter(double radius) {
  constexpr int kPhaseCount = 1 << WarpFilter::kPhaseBits;
  WarpFilter filter{{}, radius > 1};
  for (int phase = 0; phase < kPhaseCount; ++phase) {
    const double position = (filter.has_four_rows ? 1 : 0) + static_cast<double>(phase) / kPhaseCount;
    std::array<double, 5> cumulative{};
    for (int i = 0; i < 4; ++i)
      cumulative[i + 1] = cumulative[i] + std::max(0.0, radius - std::abs(i - position));
    // Rounding the running sum makes the weights sum exactly.
    const double gain = (2 << WarpFilter::kWeightBits) / cumulative[4];
    const auto round_sum = [&](int i) { return (static_cast<int>(cumulative[i] * gain) + 1) / 2; };
    std::array<std::int32_t, 4> w{};
    for (int i = 0; i < 4; ++i) w[i] = round_sum(i + 1) - round_sum(i);
    filter.phases[phase] = {{(w[0] | w[1] << 8) * 0x10001, (w[2] | w[3] << 8) * 0x10001},
                            {w[0] | w[2] << 16, w[1] | w[3] << 16}};
  }
  return filter;
}

class SimilarityWarp {
 public:
  /// `transform` maps output coordinates to those of `source`, with a scale of at most kMaxWarpScale.
  SimilarityWarp(const ImageView& source, const Similarity& transform, const ImageBuffer& output,
                 const ImageKernelTable& kernels)
      : output_(output),
        kernels_(kernels),
        swap_red_blue_(is_blue_first(source.format()) != is_blue_first(output.format)),
        reduction_(std::max(1, static_cast<int>(std::ceil(transform.get_scale() / 2)))),
        filter_(make_warp_filter(std::max(1.0, transform.get_scale() / reduction_))),
        reader_(source, reduction_, kernels) {
    // Pixel centres are at half-integers. Half a phase is added, since the kernel truncates to a phase.
    const double offset = 0.5 / (1 << WarpFilter::kPhaseBits) - 0.5 - (filter_.has_four_rows ? 1 : 0);
    const Vector2 origin = transform.apply(0.5, 0.5);
    to_first_tap_ = {transform.a / reduction_, transform.b / reduction_, origin.x / reduction_ + offset,
                     origin.y / reduction_ + offset};
  }

  /// Writes `rect` of the output.
  void write_rect(Rect rect) {
    if (rect.width <= WarpRowParams::kMaxWidth && std::max(rect.width, rect.height) <= kMaxPartSide) {
      const Rect tile = get_tile_rect(rect);
      if (tile.width <= TileReader::kMaxWidth && tile.size().area() <= TileReader::kMaxArea)
        return write_from_tile(rect, tile);
    }
    // For an upright face, wide parts have fewer, longer source rows. For a tilted one, square parts have the
    // smallest tiles.
    const int max_aspect_ratio = 4 * std::abs(to_first_tap_.b) < std::abs(to_first_tap_.a) ? 3 : 1;
    if (rect.width > std::min(WarpRowParams::kMaxWidth,
                              std::max(WarpRowParams::kBlockWidth, max_aspect_ratio * rect.height))) {
      const int width = round_up(rect.width / 2, WarpRowParams::kBlockWidth);
      write_rect({rect.x, rect.y, width, rect.height});
      write_rect({rect.x + width, rect.y, rect.width - width, rect.height});
    } else {
      write_rect({rect.x, rect.y, rect.width, rect.height / 2});
      write_rect({rect.x, rect.y + rect.height / 2, rect.width, rect.height - rect.height / 2});
    }
  }

 private:
  /// Bounds a tile's side, so that its coordinates fit in WarpRowParams.
  static constexpr int kMaxPartSide = 256;

  /// The pixels of the reduced source that `rect` of the output reads. Its left edge and width are even, so
  /// that a YUV row consists of whole chroma pairs.
  Rect get_tile_rect(Rect rect) const {
    // More than the rounding error that the fixed-point steps accumulate along a row.
    constexpr double kMargin = 0.001;
    const int last_x = rect.x + round_up(rect.width, WarpRowParams::kBlockWidth) - 1;
    Vector2 low = to_first_tap_.apply(rect.x, rect.y);
    Vector2 high = low;
    for (const Vector2 corner :
         {to_first_tap_.apply(last_x, rect.y), to_first_tap_.apply(rect.x, rect.bottom() - 1),
          to_first_tap_.apply(last_x, rect.bottom() - 1)}) {
      low = {std::min(low.x, corner.x), std::min(low.y, corner.y)};
      high = {std::max(high.x, corner.x), std::max(high.y, corner.y)};
    }
    const auto floor = [](double value) { return static_cast<int>(std::floor(value)); };
    const int left = 2 * floor((low.x - kMargin) / 2);
    const int top = floor(low.y - kMargin);
    return {left, top, round_up(floor(high.x + kMargin) + 4 - left, 2),
            floor(high.y + kMargin) + (filter_.has_four_rows ? 4 : 2) - top};
  }

  void write_from_tile(Rect rect, Rect tile) {
    const auto to_fixed_point = [](double value) {
      return static_cast<std::int32_t>(value * (1 << WarpRowParams::kFractionBits));
    };
    WarpRowParams row{reader_.read_tile(tile),        4 * tile.width, 0, 0, to_fixed_point(to_first_tap_.a),
                      to_fixed_point(to_first_tap_.b)};
    for (int y = rect.y; y < rect.bottom(); ++y) {
      const Vector2 start = to_first_tap_.apply(rect.x, y);
      row.x = to_fixed_point(start.x - tile.x);
      row.y = to_fixed_point(start.y - tile.y);
      kernels_.warp_row(row, filter_, {output_.get_row(y) + 3 * rect.x, rect.width, swap_red_blue_});
    }
  }

  const ImageBuffer& output_;
  const ImageKernelTable& kernels_;
  bool swap_red_blue_;
  int reduction_;
  WarpFilter filter_;
  Similarity to_first_tap_;  ///< From an output pixel's indices to its first tap in the reduced source.
  TileReader reader_;
};

}  // namespace snellen::detail

namespace snellen {

/// The side of the standard aligned crop.
inline constexpr int kAlignedFaceSide = 112;

/// InsightFace's positions of the landmarks in the standard aligned crop.
inline constexpr Landmarks kArcFaceTemplate{{{38.2946F, 51.6963F},
                                             {73.5318F, 51.5014F},
                                             {56.0252F, 71.7366F},
                                             {41.5493F, 92.3655F},
                                             {70.7299F, 92.2041F}}};

/// How an aligned crop lies in its source image.
struct Alignment {
  float scale = 1;          ///< Source pixels per crop pixel. Under 1, the face was enlarged.
  float roll = 0;           ///< The face's clockwise tilt in the source, -180 to 180 degrees.
  float outside_share = 0;  ///< The share of the crop that is outside the source, and so black: 0 to 1.
};

namespace detail {

/// Fits the least-squares similarity from `landmarks` to the template in a crop of `size`, and returns its
/// inverse.
inline Result<Similarity> fit_face_transform(const Landmarks& landmarks, Size size) {
  // This bound keeps every source coordinate of the crop within an int.
  constexpr float kMaxCoordinate = 4.0F * kMaxImageSide;
  constexpr double kCount = std::tuple_size_v<Landmarks>;
  Vector2 source_mean;
  Vector2 template_mean;
  for (std::size_t i = 0; i < landmarks.size(); ++i) {
    for (const float value : {landmarks[i].x, landmarks[i].y}) {
      if (is_finite(value) && std::abs(value) <= kMaxCoordinate) continue;
      return make_error(ErrorCode::invalid_argument,
                        {"a coordinate of landmark ", i, " is ", std::to_string(value),
                         "; expected a magnitude of at most ", 4 * kMaxImageSide});
    }
    source_mean = {source_mean.x + landmarks[i].x / kCount, source_mean.y + landmarks[i].y / kCount};
    template_mean = {template_mean.x + kArcFaceTemplate[i].x / kCount,
                     template_mean.y + kArcFaceTemplate[i].y / kCount};
  }
  // With centred points as complex numbers, the fit is t = z s, where z = sum(conj(s) t) / sum(|s|^2).
  double variance = 0;
  Vector2 covariance;
  for (std::size_t i = 0; i < landmarks.size(); ++i) {
    const Vector2 s{landmarks[i].x - source_mean.x, landmarks[i].y - source_mean.y};
    const Vector2 t{kArcFaceTemplate[i].x - template_mean.x, kArcFaceTemplate[i].y - template_mean.y};
    variance += s.x * s.x + s.y * s.y;
    covariance = {covariance.x + s.x * t.x + s.y * t.y, covariance.y + s.x * t.y - s.y * t.x};
  }
  const double zoom = static_cast<double>(size.height) / kAlignedFaceSide;
  const double norm = std::sqrt(covariance.x * covariance.x + covariance.y * covariance.y);
  const double scale = variance > 1e-6 && norm > 1e-6 ? variance / norm / zoom : 0;
  const double max_scale =
      std::min<double>(kMaxWarpScale, 64.0 * kMaxImageSide / std::max(size.width, size.height));
  if (scale <= 0 || scale > max_scale) {
    return make_error(
        ErrorCode::invalid_argument,
        {"the landmarks give a scale of ", std::to_string(scale),
         " source pixels per crop pixel; expected over 0 and at most ", static_cast<int>(max_scale)});
  }
  Similarity inverse{scale * covariance.x / norm, -scale * covariance.y / norm, 0, 0};
  const Vector2 mean = inverse.apply((template_mean.x - kAlignedFaceSide / 2.0) * zoom + size.width / 2.0,
                                     template_mean.y * zoom);
  inverse.tx = source_mean.x - mean.x;
  inverse.ty = source_mean.y - mean.y;
  return inverse;
}

/// The share of a crop of `size` that `transform` maps outside `source_size`, measured along each row's
/// centre line.
inline float compute_outside_share(const Similarity& transform, Size size, Size source_size) {
  double outside = 0;
  for (int y = 0; y < size.height; ++y) {
    double begin = 0;
    double end = size.width;
    const auto clip = [&](double start, double step, double limit) {
      if (std::abs(step) > 1e-12) {
        begin = std::max(begin, ((step > 0 ? 0 : limit) - start) / step);
        end = std::min(end, ((step > 0 ? limit : 0) - start) / step);
      } else if (start < 0 || start > limit) {
        end = 0;
      }
    };
    const Vector2 start = transform.apply(0, y + 0.5);
    clip(start.x, transform.a, source_size.width);
    clip(start.y, transform.b, source_size.height);
    outside += size.width - std::max(0.0, end - begin);
  }
  return static_cast<float>(outside / size.width / size.height);
}

}  // namespace detail

/// Writes the face at `landmarks` of `image` to `crop`, rotated, scaled and translated so that the landmarks
/// best match kArcFaceTemplate in the least-squares sense. A reduction is antialiased, and whatever is
/// outside `image` is black. It allocates nothing, and uses under 48 KB of stack.
/// @param landmarks  In the coordinates of `image`, after its rotation and cropping.
/// @param crop       Of any size. The template is scaled by its height and centred in its width, so 96x112 is
/// the
///                   other standard crop. It must not overlap `image` in memory.
/// @return The error of either image's check(), or `invalid_argument` if the landmarks are not finite,
/// coincide, or
///         need a reduction of over 4,096.
inline Result<Alignment> align_face(const ImageView& image, const Landmarks& landmarks,
                                    const ImageBuffer& crop) {
  if (const Status status = image.check(); !status) return status.error();
  if (const Status status = crop.check(); !status) return status.error();
  const Result<detail::Similarity> transform = detail::fit_face_transform(landmarks, crop.size);
  if (!transform) return transform.error();
  detail::SimilarityWarp(image, *transform, crop, detail::get_image_kernels())
      .write_rect(detail::to_rect(crop.size));
  constexpr double kDegreesPerRadian = 57.29577951308232;
  return Alignment{static_cast<float>(transform->get_scale()),
                   static_cast<float>(std::atan2(transform->b, transform->a) * kDegreesPerRadian),
                   detail::compute_outside_share(*transform, crop.size, image.size())};
}

}  // namespace snellen

// Copies the pixels of any view: converted, cropped, rotated and resized.

#include <cstddef>
#include <cstdint>
#include <memory>

// An image that owns its pixels.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <memory>
#include <utility>

namespace snellen {

/// Packed RGB, top row first, without row padding. Move-only; a moved-from Image is empty.
class Image {
 public:
  Image() = default;
  Image(Image&& other) noexcept : pixels_(std::move(other.pixels_)), view_(std::exchange(other.view_, {})) {}
  Image& operator=(Image&& other) noexcept {
    pixels_ = std::move(other.pixels_);
    view_ = std::exchange(other.view_, {});
    return *this;
  }

  /// Allocates uninitialised pixels.
  /// @return `invalid_argument` if a side of `size` is under 1, `too_large` if one exceeds kMaxImageSide, or
  ///         `out_of_memory`.
  [[gnu::noinline]] static Result<Image> allocate(Size size) {
    if (const Status status = detail::check_size(size); !status) return status.error();
    const bool addressable = size.height <= std::numeric_limits<std::ptrdiff_t>::max() / 3 / size.width;
    // NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): check_size() has rejected an empty size.
    void* pixels = addressable ? std::malloc(3 * static_cast<std::size_t>(size.area())) : nullptr;
    if (pixels == nullptr) return detail::make_out_of_memory_error();
    return adopt(static_cast<std::uint8_t*>(pixels), size);
  }

  /// Takes ownership of `pixels`: packed RGB of `size`, allocated with std::malloc. Null gives an empty
  /// image.
  static Image adopt(std::uint8_t* pixels, Size size) {
    Image image;
    image.pixels_.reset(pixels);
    if (pixels != nullptr) image.view_ = {pixels, size, PixelFormat::rgb};
    return image;
  }

  Size size() const { return view_.size(); }
  /// Bytes between row starts: 3 * width.
  std::ptrdiff_t stride() const { return std::ptrdiff_t{3} * size().width; }
  std::uint8_t* data() { return pixels_.get(); }
  const std::uint8_t* data() const { return pixels_.get(); }

  /// The pixels as the output of resize_image() or align_face().
  ImageBuffer buffer() & { return {data(), size()}; }

  /// A view that is valid while this image owns the pixels.
  ImageView view() const& { return view_; }
  ImageView view() const&& = delete;

  /// Returns a reference, so a temporary Image binds to a `const ImageView&` parameter, while copying it to
  /// an ImageView variable selects that class's deleted constructor.
  operator const ImageView&() const { return view_; }

 private:
  /// The members of an Image in a temporary Result.
  class Temporary {
   public:
    explicit Temporary(Image& image) : image_(&image) {}
    const Temporary* operator->() const { return this; }

    Size size() const { return image_->size(); }
    std::ptrdiff_t stride() const { return image_->stride(); }
    std::uint8_t* data() const { return image_->data(); }
    /// As the temporary itself, it binds to a parameter but not to an ImageView variable.
    const Image&& view() const { return std::move(*image_); }

   private:
    Image* image_;
  };

  friend Temporary access_temporary(Image& image) { return Temporary(image); }

  struct FreeDeleter {
    void operator()(std::uint8_t* pixels) const { std::free(pixels); }
  };

  std::unique_ptr<std::uint8_t, FreeDeleter> pixels_;
  ImageView view_;
};

}  // namespace snellen

namespace snellen {

/// The scratch memory that resize_image() needs. It grows with the sides, not the area.
/// @param source  Only its size, format and rotation are used; the pixels are not read.
/// @param size    The destination's size.
/// @return A byte count that suits any alignment, or the error of `source.check()` or of an invalid `size`.
inline Result<std::size_t> get_resize_scratch_bytes(const ImageView& source, Size size,
                                                    Filter filter = Filter::antialiased) {
  if (const Status status = source.check(); !status) return status.error();
  if (const Status status = detail::check_size(size); !status) return status.error();
  return detail::resample_scratch_bytes(source, size, filter) + Bytes::kAlignment;
}

/// Converts `source` to the format of `destination` and stretches it to its size. Crop with
/// `source.region()` and rotate with `source.turned()`. The two must not overlap in memory.
/// @param filter   Unused when the sizes are equal.
/// @param scratch  `scratch_size` bytes, at least get_resize_scratch_bytes(). If null, the call allocates
/// them.
/// @return The error of either argument's check(), or `out_of_memory` if scratch memory is insufficient.
inline Status resize_image(const ImageView& source, const ImageBuffer& destination,
                           Filter filter = Filter::antialiased, void* scratch = nullptr,
                           std::size_t scratch_size = 0) {
  if (Status status = destination.check(); !status) return status;
  const Result<std::size_t> required_size = get_resize_scratch_bytes(source, destination.size, filter);
  if (!required_size) return required_size.error();
  Result<Bytes> owned_scratch = Bytes();
  if (scratch == nullptr) {
    owned_scratch = Bytes::allocate(*required_size);
    if (!owned_scratch) return owned_scratch.error();
    scratch = owned_scratch->data();
    scratch_size = *required_size;
  }
  if (scratch_size < *required_size) {
    return detail::make_error(ErrorCode::out_of_memory,
                              {"scratch_size is ", scratch_size, "; expected at least ", *required_size});
  }
  std::align(Bytes::kAlignment, 1, scratch, scratch_size);
  detail::resample_rows(source, destination.size, filter, 0, destination.size.height, destination.data,
                        destination.get_stride(), static_cast<std::uint8_t*>(scratch), destination.format);
  return {};
}

/// Stretches `source` to a new RGB image of `size`.
/// @return The error of `source.check()` or of Image::allocate().
inline Result<Image> resize_image(const ImageView& source, Size size, Filter filter = Filter::antialiased) {
  if (const Status status = source.check(); !status) return status.error();
  Result<Image> image = Image::allocate(size);
  if (!image) return image;
  if (const Status status = resize_image(source, image->buffer(), filter); !status) return status.error();
  return image;
}

/// Copies `source`, with its region and rotation applied, to a new RGB image of the same size.
/// @return The error of `source.check()` or of Image::allocate().
inline Result<Image> copy_image(const ImageView& source) {
  return resize_image(source, source.size());
}

}  // namespace snellen

namespace snellen {

/// Angles are in degrees. Yaw, pitch and occlusion need a scorer with attributes, and roll needs landmarks.
struct FaceAttributes {
  std::optional<float> yaw{};        ///< Positive if the nose points to the aligned crop's right.
  std::optional<float> pitch{};      ///< Positive if the face looks down.
  std::optional<float> roll{};       ///< Clockwise in the image, -180 to 180.
  std::optional<float> occlusion{};  ///< The occluded share of the face, 0 to 1.
  float brightness = 0;              ///< 0 to 1, as measure_face() gives it.
  float sharpness = 0;               ///< 0 to 1, as measure_face() gives it.
};

enum class Defect { too_small, too_dark, too_bright, blurred, occluded, turned_away, out_of_frame };

inline constexpr std::array<Defect, 7> kAllDefects{Defect::too_small,   Defect::too_dark, Defect::too_bright,
                                                   Defect::blurred,     Defect::occluded, Defect::turned_away,
                                                   Defect::out_of_frame};

/// @return The enumerator's name.
constexpr const char* to_string(Defect defect) {
  constexpr std::array<const char*, kAllDefects.size()> kNames{
      "too_small", "too_dark", "too_bright", "blurred", "occluded", "turned_away", "out_of_frame"};
  return kNames[static_cast<std::size_t>(defect)];
}

/// A set of defects.
class Defects {
 public:
  constexpr bool contains(Defect defect) const { return (bits_ & to_bit(defect)) != 0; }
  constexpr bool empty() const { return bits_ == 0; }
  constexpr void insert(Defect defect) { bits_ |= to_bit(defect); }

  friend constexpr bool operator==(Defects a, Defects b) { return a.bits_ == b.bits_; }
  friend constexpr bool operator!=(Defects a, Defects b) { return !(a == b); }

 private:
  static constexpr unsigned to_bit(Defect defect) { return 1U << static_cast<unsigned>(defect); }

  unsigned bits_ = 0;
};

/// A face has a defect if it is past that defect's threshold.
struct DefectThresholds {
  float min_size = 40;             ///< too_small: the box's longer side, in source pixels.
  float min_brightness = 0.15F;    ///< too_dark.
  float max_brightness = 0.95F;    ///< too_bright.
  float min_sharpness = 0.4F;      ///< blurred.
  float max_occlusion = 0.2F;      ///< occluded.
  float max_yaw = 40;              ///< turned_away: degrees to either side.
  float max_pitch = 30;            ///< turned_away: degrees up or down.
  float max_outside_share = 0.1F;  ///< out_of_frame: the share of the face that is outside the image.

  /// @return `invalid_argument`, naming the threshold, if a size or an angle is negative or not finite, or
  /// another threshold is outside 0 to 1.
  Status check() const {
    for (const auto& [name, value] :
         {std::pair{"min_size", min_size}, {"max_yaw", max_yaw}, {"max_pitch", max_pitch}}) {
      if (!detail::is_finite(value) || value < 0)
        return detail::make_error(ErrorCode::invalid_argument,
                                  {name, " is ", std::to_string(value), "; expected 0 or more"});
    }
    for (const auto& [name, value] : {std::pair{"min_brightness", min_brightness},
                                      {"max_brightness", max_brightness},
                                      {"min_sharpness", min_sharpness},
                                      {"max_occlusion", max_occlusion},
                                      {"max_outside_share", max_outside_share}}) {
      if (Status status = detail::check_fraction(name, value); !status) return status;
    }
    return {};
  }
};

struct Face {
  Box box;  ///< The detector's, in the pixels of the image that was given.
  float confidence = 0;
  float quality = 0;  ///< 0 (worst) to 1.
  std::optional<Landmarks>
      landmarks{};  ///< Unset if the detector has none. They are not clipped to the image.
  FaceAttributes attributes{};
  Defects defects{};
};

/// @return The region of an image of size `image` that DFQA should see for the box `face`: a square with
/// about the margin of an aligned crop. At an edge it is shifted inwards, and it is clipped only where the
/// image is smaller.
inline Rect face_crop(const Box& face, Size image) {
  constexpr float kScale = 1.15F;
  const float side = std::round(kScale * std::max(face.width(), face.height()));
  // fmin and fmax keep the cast defined for a NaN too. The clamp holds where -ffast-math has undone that.
  const auto clamp_to_int = [](float value, int minimum, int maximum) {
    return std::clamp(static_cast<int>(std::fmin(std::fmax(value, 0.0F), float{kMaxImageSide})), minimum,
                      std::max(minimum, maximum));
  };
  const Size size{clamp_to_int(side, 1, image.width), clamp_to_int(side, 1, image.height)};
  return {clamp_to_int(std::round((face.x1 + face.x2 - size.width) / 2), 0, image.width - size.width),
          clamp_to_int(std::round((face.y1 + face.y2 - size.height) / 2), 0, image.height - size.height),
          size.width, size.height};
}

/// Writes the pixels of `face` in `image` to `crop`: by align_face() if it has landmarks, and otherwise
/// face_crop()'s square resized, which allocates scratch memory.
/// @return The error of align_face() or of resize_image().
inline Status crop_face(const ImageView& image, const Face& face, const ImageBuffer& crop) {
  if (!face.landmarks) return resize_image(image.region(face_crop(face.box, image.size())), crop);
  const Result<Alignment> alignment = align_face(image, *face.landmarks, crop);
  return alignment ? Status{} : alignment.error();
}

}  // namespace snellen

// Aligns, scores and measures located faces, and names their defects.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>

// The brightness and the sharpness of an aligned face.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>

namespace snellen {

struct FaceMetrics {
  /// The mean luma of the brightest quarter of the face, 0 to 1. Highlights and the whites of the eyes follow
  /// the exposure more closely than the mean does, which is mostly skin tone.
  float brightness = 0;
  /// The ratio of second to first differences of luma, along the axis where it is lower, 0 to 1. It is
  /// independent of contrast, and so of exposure and skin tone.
  float sharpness = 0;
};

namespace detail {

/// From the eyebrows to the mouth of the standard crop, without the background and most of the hair.
inline constexpr Rect kInnerFace{28, 36, 56, 64};

/// The luma of kInnerFace, averaged over 2x2 pixels so that sensor noise does not pass for detail.
struct FaceLuma {
  static constexpr int kWidth = kInnerFace.width / 2;
  static constexpr int kHeight = kInnerFace.height / 2;
  static constexpr int kFractionBits = 2;

  std::array<std::int32_t, std::size_t{kWidth} * kHeight> samples;
};

inline FaceLuma extract_face_luma(const ImageView& crop) {
  std::array<std::uint8_t, 3 * kInnerFace.size().area()> rgb;
  const ImageBuffer buffer{rgb.data(), kInnerFace.size()};
  const double scale = static_cast<double>(crop.size().height) / kAlignedFaceSide;
  const Similarity transform{scale, 0,
                             crop.size().width / 2.0 + (kInnerFace.x - kAlignedFaceSide / 2.0) * scale,
                             kInnerFace.y * scale};
  SimilarityWarp(crop, transform, buffer, get_image_kernels()).write_rect(to_rect(buffer.size));

  FaceLuma luma;
  for (int y = 0; y < FaceLuma::kHeight; ++y) {
    const std::uint8_t* upper = buffer.get_row(2 * y);
    const std::uint8_t* lower = buffer.get_row(2 * y + 1);
    for (int x = 0; x < FaceLuma::kWidth; ++x, upper += 6, lower += 6) {
      const auto sum = [&](int c) { return upper[c] + upper[c + 3] + lower[c] + lower[c + 3]; };
      // BT.601's weights, with 8 fraction bits.
      luma.samples[y * FaceLuma::kWidth + x] = (77 * sum(0) + 150 * sum(1) + 29 * sum(2) + 128) >> 8;
    }
  }
  return luma;
}

inline float compute_brightness(const FaceLuma& luma) {
  constexpr int kWhite = 255 << FaceLuma::kFractionBits;
  constexpr int kBrightestCount = FaceLuma::kWidth * FaceLuma::kHeight / 4;
  std::array<std::uint16_t, kWhite + 1> histogram{};
  for (const std::int32_t sample : luma.samples) ++histogram[sample];
  int sum = 0;
  for (int level = kWhite, remaining = kBrightestCount; remaining > 0; --level) {
    const int count = std::min<int>(histogram[level], remaining);
    sum += count * level;
    remaining -= count;
  }
  return static_cast<float>(sum) / (kWhite * kBrightestCount);
}

/// Along the axis whose samples are `step` apart. (a - b)^2 <= 2 (a^2 + b^2), so the result is at most 1.
inline float compute_sharpness(const FaceLuma& luma, int step) {
  std::int64_t second_difference_energy = 0;
  std::int64_t first_difference_energy = 0;
  for (int y = 1; y < FaceLuma::kHeight - 1; ++y) {
    for (int i = y * FaceLuma::kWidth + 1; i < (y + 1) * FaceLuma::kWidth - 1; ++i) {
      const int backward = luma.samples[i] - luma.samples[i - step];
      const int forward = luma.samples[i + step] - luma.samples[i];
      second_difference_energy += (forward - backward) * (forward - backward);
      first_difference_energy += forward * forward + backward * backward;
    }
  }
  return std::sqrt(static_cast<float>(second_difference_energy) /
                   static_cast<float>(2 * first_difference_energy + 1));
}

}  // namespace detail

/// Measures the face in `aligned_crop`, an output of align_face(). A crop of another size than 112x112 is
/// measured as if resized to that. It allocates nothing, and uses under 64 KB of stack.
/// @return The error of `aligned_crop.check()`, or `too_large` if it is over 458,752 pixels high.
inline Result<FaceMetrics> measure_face(const ImageView& aligned_crop) {
  if (const Status status = aligned_crop.check(); !status) return status.error();
  constexpr int kMaxHeight = detail::kMaxWarpScale * kAlignedFaceSide;
  if (aligned_crop.size().height > kMaxHeight)
    return detail::make_error(ErrorCode::too_large, {"crop height is ", aligned_crop.size().height,
                                                     "; expected at most ", kMaxHeight});
  const detail::FaceLuma luma = detail::extract_face_luma(aligned_crop);
  return FaceMetrics{detail::compute_brightness(luma),
                     std::min(detail::compute_sharpness(luma, 1),
                              detail::compute_sharpness(luma, detail::FaceLuma::kWidth))};
}

}  // namespace snellen

namespace snellen::detail {

/// The share of the face, from the eyebrows to the chin, that is outside an image of `image_size`.
inline float estimate_outside_share(const Face& face, Size image_size) {
  constexpr Rect kFaceInCrop{24, 32, 64, 76};
  if (auto transform = face.landmarks
                           ? fit_face_transform(*face.landmarks, {kAlignedFaceSide, kAlignedFaceSide})
                           : Error{}) {
    const Vector2 origin = transform->apply(kFaceInCrop.x, kFaceInCrop.y);
    transform->tx = origin.x;
    transform->ty = origin.y;
    return compute_outside_share(*transform, kFaceInCrop.size(), image_size);
  }
  // A box is clipped to the image, so only its shape shows what is missing: a whole face is nearly square.
  const float half_side = 0.45F * get_longer_side(face.box);
  const Point centre = get_centre(face.box);
  const Box square{centre.x - half_side, centre.y - half_side, centre.x + half_side, centre.y + half_side};
  return square.area() > 0 ? 1 - clip_box(square, image_size).area() / square.area() : 0;
}

inline Defects find_defects(const Face& face, Size image_size, const DefectThresholds& thresholds) {
  const FaceAttributes& attributes = face.attributes;
  Defects defects;
  if (get_longer_side(face.box) < thresholds.min_size) defects.insert(Defect::too_small);
  if (attributes.brightness < thresholds.min_brightness) defects.insert(Defect::too_dark);
  if (attributes.brightness > thresholds.max_brightness) defects.insert(Defect::too_bright);
  if (attributes.sharpness < thresholds.min_sharpness) defects.insert(Defect::blurred);
  if (attributes.occlusion.value_or(0) > thresholds.max_occlusion) defects.insert(Defect::occluded);
  if (std::abs(attributes.yaw.value_or(0)) > thresholds.max_yaw ||
      std::abs(attributes.pitch.value_or(0)) > thresholds.max_pitch)
    defects.insert(Defect::turned_away);
  if (estimate_outside_share(face, image_size) > thresholds.max_outside_share)
    defects.insert(Defect::out_of_frame);
  return defects;
}

class FaceAssessor {
 public:
  FaceScorer scorer;
  DefectThresholds thresholds;

  explicit FaceAssessor(FaceScorer face_scorer) : scorer(std::move(face_scorer)) {}

  /// For any faces in `image`.
  Result<std::size_t> get_scratch_bytes(const ImageView& image, int thread_count) const {
    const auto plan = plan_memory(image);
    if (!plan) return plan.error();
    return FaceScorer::get_batch_bytes(kCropBytes + plan->get_total_bytes(1), thread_count);
  }

  Status assess(const ImageView& image, Face* faces, std::size_t count, Workspace& workspace) const {
    if (faces == nullptr && count > 0) return Error{ErrorCode::invalid_argument, "`faces` is null"};
    const auto plan = plan_memory(image);
    if (!plan) return plan.error();
    return FaceScorer::run_batch(count, kCropBytes + plan->get_total_bytes(1), workspace,
                                 [&](std::size_t index, std::uint8_t* memory) {
                                   assess_face(*plan, image, faces[index], memory, workspace.get_observer());
                                   return faces[index].quality;
                                 });
  }

 private:
  static constexpr Size kCropSize{kAlignedFaceSide, kAlignedFaceSide};
  static constexpr std::size_t kCropBytes = round_up<std::size_t>(3 * kCropSize.area(), Bytes::kAlignment);

  /// A larger region needs more, except that one of the network's own size needs no resizing.
  Result<MemoryPlan> plan_memory(const ImageView& image) const {
    if (Status status = image.check(); !status) return status.error();
    const Rect shorter{0, 0, image.size().width, std::max(1, image.size().height - 1)};
    MemoryPlan merged;
    for (const ImageView& crop :
         {image, image.region(shorter), ImageView(image.plane(0).data, kCropSize, PixelFormat::rgb)}) {
      const auto plan = scorer.plan_memory(crop);
      if (!plan) return plan.error();
      merged = merged.merge_with(*plan);
    }
    return merged;
  }

  void assess_face(const MemoryPlan& plan, const ImageView& image, Face& face, std::uint8_t* memory,
                   Observer* observer) const {
    face.attributes = {};
    ImageView crop = image.region(face_crop(face.box, image.size()));
    run_observed(observer, "align", [&] {
      const ImageBuffer aligned{memory, kCropSize};
      if (const auto alignment = face.landmarks ? align_face(image, *face.landmarks, aligned) : Error{}) {
        crop = aligned.view();
        face.attributes.roll = alignment->roll;
      }
      if (const auto metrics = measure_face(crop)) {
        face.attributes.brightness = metrics->brightness;
        face.attributes.sharpness = metrics->sharpness;
      }
    });
    const QualityMap map = scorer.run_network(plan, crop, memory + kCropBytes, {}, observer);
    face.quality = map.score;
    if (map.attributes) {
      face.attributes.yaw = map.attributes->yaw;
      face.attributes.pitch = map.attributes->pitch;
      face.attributes.occlusion = map.attributes->occlusion;
    }
    face.defects = find_defects(face, image.size(), thresholds);
  }
};

}  // namespace snellen::detail

// Detects a face again in a small window that is rotated to make it upright. A detector underestimates a
// large roll, and places landmarks less precisely on a small face.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>

// A rotated and scaled window about a point of an image.

#include <cmath>

namespace snellen::detail {

class FaceWindow {
 public:
  /// @param scale  Image pixels per window pixel.
  /// @param roll   Clockwise, in radians.
  FaceWindow(Size size, Point centre, float scale, float roll)
      : middle_{static_cast<float>(size.width) / 2, static_cast<float>(size.height) / 2},
        centre_(centre),
        axis_{scale * std::cos(roll), scale * std::sin(roll)} {}

  Point to_image(Point point) const {
    const Point offset{point.x - middle_.x, point.y - middle_.y};
    return {centre_.x + axis_.x * offset.x - axis_.y * offset.y,
            centre_.y + axis_.y * offset.x + axis_.x * offset.y};
  }

  /// `pixels` has the window's size. @return False if the scale is degenerate.
  bool write_pixels(const ImageView& image, const ImageBuffer& pixels) const {
    // align_face() maps these points exactly onto its template.
    const float zoom = 2 * middle_.y / kAlignedFaceSide;
    Landmarks anchors = kArcFaceTemplate;
    for (Point& point : anchors)
      point = to_image({middle_.x + zoom * (point.x - kAlignedFaceSide / 2.0F), zoom * point.y});
    return static_cast<bool>(align_face(image, anchors, pixels));
  }

 private:
  Point middle_;
  Point centre_;
  Point axis_;
};

}  // namespace snellen::detail

namespace snellen::detail {

struct LandmarkEstimate {
  Landmarks landmarks{};
  float confidence = 0;  ///< 0 if no face was found.
  Box box{};             ///< In the image, rotated by whole quarter turns only, and not clipped.
};

/// Clockwise, in radians; 0 for degenerate landmarks.
inline float compute_roll(const Landmarks& landmarks) {
  const auto transform = fit_face_transform(landmarks, {kAlignedFaceSide, kAlignedFaceSide});
  return transform ? static_cast<float>(std::atan2(transform->b, transform->a)) : 0;
}

/// An upright face is taller than wide, unless the image's edge cuts it.
inline bool may_be_sideways(const Box& box, Size image_size) {
  return box.width() > box.height() && box.y1 > 0 && box.y2 < static_cast<float>(image_size.height);
}

inline bool is_tilted(const Box& box, const Landmarks& landmarks, Size image_size) {
  constexpr float kMinRoll = 0.3F;
  return may_be_sideways(box, image_size) || std::abs(compute_roll(landmarks)) > kMinRoll;
}

template <int Scales>
class LandmarkRefiner {
 public:
  /// The face's longer side in the window, in pixels.
  static constexpr float kFaceSide = 60;

  /// `runner` has landmarks, and outlives the refiner.
  static Result<LandmarkRefiner> make(const DetectionRunner<Scales>& runner, int thread_count) {
    static constexpr std::uint8_t kPixel = 0;  // Planning reads no pixels.
    const auto plan = runner.plan({&kPixel, kWindowSize, PixelFormat::rgb}, make_options(),
                                  kMaxCandidateCount, thread_count);
    if (!plan) return plan.error();
    return LandmarkRefiner(runner, *plan);
  }

  std::size_t get_scratch_bytes() const { return kPixelBytes + plan_.total_bytes; }

  /// @param memory  64-byte aligned, of get_scratch_bytes().
  LandmarkEstimate refine(const ImageView& image, const Box& box, const Landmarks& landmarks,
                          std::uint8_t* memory, const Threads& threads) const {
    constexpr float kQuarterTurn = 1.5707964F;
    constexpr float kTurnPenalty = 0.03F;
    constexpr float kMaxResidualRoll = 0.17F;
    constexpr int kMaxIterationCount = 2;
    float roll = compute_roll(landmarks);
    LandmarkEstimate best = detect_upright(image, box, roll, memory, threads);
    for (const float turn : {-kQuarterTurn, kQuarterTurn}) {
      if (!may_be_sideways(box, image.size())) break;
      const LandmarkEstimate turned = detect_upright(image, box, turn, memory, threads);
      if (turned.confidence <= best.confidence + kTurnPenalty) continue;
      best = turned;
      roll = turn;
    }
    for (int iteration = 0; iteration < kMaxIterationCount && best.confidence > 0; ++iteration) {
      const float previous_roll = std::exchange(roll, compute_roll(best.landmarks));
      if (std::abs(roll - previous_roll) <= kMaxResidualRoll) break;
      const LandmarkEstimate next = detect_upright(image, box, roll, memory, threads);
      if (next.confidence == 0) break;
      best = next;
    }
    return best;
  }

 private:
  static constexpr Size kWindowSize{128, 128};
  static constexpr std::size_t kPixelBytes = 3 * kWindowSize.area();
  static constexpr int kMaxCandidateCount = 256;

  LandmarkRefiner(const DetectionRunner<Scales>& runner, const DetectionPlan& plan)
      : runner_(&runner), plan_(plan) {}

  static DetectOptions make_options() {
    DetectOptions options;
    options.confidence = 0.15F;
    options.max_side = options.overview = 0;
    options.max_candidates = kMaxCandidateCount;
    return options;
  }

  LandmarkEstimate detect_upright(const ImageView& image, const Box& box, float roll, std::uint8_t* memory,
                                  const Threads& threads) const {
    constexpr float kMiddle = kWindowSize.width / 2.0F;
    const float scale = get_longer_side(box) / kFaceSide;
    const FaceWindow window(kWindowSize, get_centre(box), scale, roll);
    const ImageBuffer pixels{memory, kWindowSize};
    if (!window.write_pixels(image, pixels)) return {};

    const int label = runner_->get_settings().face_label.value_or(0);
    const KeptBoxes kept = runner_->run(plan_, pixels.view(), make_options(), {{&label, 1}},
                                        memory + kPixelBytes, threads, nullptr);
    constexpr Box kExpected{kMiddle - 0.4F * kFaceSide, kMiddle - 0.5F * kFaceSide,
                            kMiddle + 0.4F * kFaceSide, kMiddle + 0.5F * kFaceSide};
    const float min_iou = scale < 1 ? 0.3F : 0.4F;  // A small face's first box is less precise.
    for (const Candidate& face : kept.boxes) {
      if (compute_iou(face.box, kExpected) < min_iou) continue;
      LandmarkEstimate estimate{kept.landmarks[face.landmarks_index], face.confidence};
      for (Point& point : estimate.landmarks) point = window.to_image(point);
      const Point centre = window.to_image(get_centre(face.box));
      Point half{scale * face.box.width() / 2, scale * face.box.height() / 2};
      if (std::abs(std::sin(roll)) > std::abs(std::cos(roll))) std::swap(half.x, half.y);
      estimate.box = {centre.x - half.x, centre.y - half.y, centre.x + half.x, centre.y + half.y};
      return estimate;
    }
    return {};
  }

  const DetectionRunner<Scales>* runner_;
  DetectionPlan plan_;
};

}  // namespace snellen::detail

namespace snellen {

struct Faces {
  std::vector<Face> faces;  ///< The most confident first.
  int scales = 0;
  bool candidates_capped = false;
  bool detections_capped = false;
};

/// Immutable once made, so any number of threads may share one. `Scales` is BasicDetector's.
template <int Scales>
class BasicFaceFinder {
 public:
  /// Loads both model files with `options`.
  /// @return The finder, or an error of Detector::load, FaceScorer::load or from_models().
  static Result<BasicFaceFinder> load(const std::string& detector_path, const std::string& scorer_path,
                                      const LoadOptions& options = {}) {
    auto detector = BasicDetector<Scales>::load(detector_path, options);
    if (!detector) return Error{detector.error().code, "the detector: " + detector.error().message};
    auto scorer = FaceScorer::load(scorer_path, options);
    if (!scorer) return Error{scorer.error().code, "the scorer: " + scorer.error().message};
    return from_models(*std::move(detector), *std::move(scorer));
  }

  /// @return A finder of these models, or `unsupported` unless `detector` has a class named face, Face or
  /// FACE.
  static Result<BasicFaceFinder> from_models(BasicDetector<Scales> detector, FaceScorer scorer) {
    const std::optional<int> label = detector.runner_.get_settings().face_label;
    if (!label) return Error{ErrorCode::unsupported, "the detector has no class called face"};
    return BasicFaceFinder(std::move(detector), std::move(scorer), *label);
  }

  /// @return A finder that shares this one's models and names defects by `thresholds`, or the error of
  /// `thresholds.check()`.
  Result<BasicFaceFinder> with_thresholds(const DefectThresholds& thresholds) const {
    if (Status status = thresholds.check(); !status) return status.error();
    BasicFaceFinder finder = *this;
    finder.assessor_.thresholds = thresholds;
    return finder;
  }

  const BasicDetector<Scales>& detector() const { return detector_; }
  const FaceScorer& scorer() const { return assessor_.scorer; }
  const DefectThresholds& thresholds() const { return assessor_.thresholds; }

  /// Runs locate(), then assess().
  /// @param found  Receives the result; its capacity is reused. It has no faces after an error.
  /// @return Success, or an error of Detector::detect or FaceScorer::score.
  Status find(const ImageView& image, const DetectOptions& options, Workspace& workspace,
              Faces& found) const {
    found.faces.clear();
    // The memory for both networks, whatever faces there are: a later image of this size then cannot need
    // more, and a buffer that is too small reports the whole requirement.
    const auto sizes = plan_memory(image, options, workspace.threads().count);
    if (!sizes) return sizes.error();
    if (const auto lease = workspace.acquire_memory(sizes->total, sizes->dense); !lease) return lease.error();

    Status status = locate(image, options, workspace, found);
    if (status) status = assess(image, found.faces.data(), found.faces.size(), workspace);
    if (!status) found.faces.clear();
    return status;
  }

  /// As above, with a temporary workspace.
  Result<Faces> find(const ImageView& image, const DetectOptions& options = {}) const {
    Workspace workspace;
    Faces found;
    if (Status status = find(image, options, workspace, found); !status) return status.error();
    return found;
  }

  /// Detects the faces in `image`, and sets only their boxes, confidences and landmarks. Boxes of other
  /// classes neither suppress a face nor count towards a cap, and `options.classes` is not used.
  /// @param found  Receives the result; its capacity is reused. It has no faces after an error.
  /// @return Success, or an error of Detector::detect.
  Status locate(const ImageView& image, const DetectOptions& options, Workspace& workspace,
                Faces& found) const {
    found.faces.clear();
    const auto plan = plan_detection(image, options, workspace.threads().count);
    const auto lease = plan
                           ? workspace.acquire_memory(plan->detection.total_bytes, plan->detection.nms_offset)
                           : plan.error();
    if (!lease) return lease.error();
    if (Status status = detail::try_reserve(found.faces, options.max_detections); !status) return status;
    const float weak_confidence = plan->max_redetection_count > 0 ? kWeakConfidence : 1;
    const detail::KeptBoxes kept =
        get_runner().run(plan->detection, image, options, {{&label_, 1}, weak_confidence}, lease->get(),
                         workspace.threads(), workspace.get_observer());
    const bool is_capped =
        select_faces(*plan, kept, image, options, lease->get(), workspace.threads(), found.faces);
    found.scales = kept.scales;
    found.candidates_capped = kept.candidates_capped;
    found.detections_capped = kept.detections_capped || is_capped;
    return {};
  }

  /// Sets the quality, the attributes and the defects of `count` faces, whose boxes and landmarks are in the
  /// coordinates of `image`. A face is aligned by its landmarks, and without usable ones is scored on
  /// face_crop(). Each thread takes whole faces.
  /// @return Success, or an error of FaceScorer::score.
  Status assess(const ImageView& image, Face* faces, std::size_t count, Workspace& workspace) const {
    return assessor_.assess(image, faces, count, workspace);
  }

  /// @return The size of buffer that a Workspace needs for find() on `thread_count` threads, whatever faces
  /// the image holds, or the error that find() would give.
  Result<std::size_t> scratch_bytes(const ImageView& image, const DetectOptions& options = {},
                                    int thread_count = 1) const {
    const auto sizes = plan_memory(image, options, thread_count);
    if (!sizes) return sizes.error();
    return sizes->total;
  }

 private:
  friend class FaceTracker;

  /// A small face between this and the threshold is detected again at a higher resolution.
  static constexpr float kWeakConfidence = 0.1F;

  struct Plan {
    detail::DetectionPlan detection;
    std::optional<detail::LandmarkRefiner<Scales>>
        refiner{};  ///< It reuses the memory before the detection's results.
    int max_redetection_count = 0;
  };

  /// The arguments of Workspace::acquire_memory.
  struct MemorySizes {
    std::size_t total;
    std::size_t dense;
  };

  BasicFaceFinder(BasicDetector<Scales> detector, FaceScorer scorer, int label)
      : detector_(std::move(detector)), assessor_(std::move(scorer)), label_(label) {}

  const detail::DetectionRunner<Scales>& get_runner() const { return detector_.runner_; }

  Result<Plan> plan_detection(const ImageView& image, const DetectOptions& options, int thread_count) const {
    // Nested and empty boxes are dropped after NMS, so NMS must not stop at `max_detections`.
    constexpr int kMinKeptCount = 30000;
    const int max_kept_count =
        std::min(std::max(options.max_detections, kMinKeptCount), options.max_candidates);
    std::optional<detail::LandmarkRefiner<Scales>> refiner;
    if (detector_.has_landmarks()) {
      const auto made = detail::LandmarkRefiner<Scales>::make(get_runner(), thread_count);
      if (!made) return made.error();
      refiner = *made;
    }
    const auto detection = get_runner().plan(image, options, max_kept_count, thread_count,
                                             refiner ? refiner->get_scratch_bytes() : 0);
    if (!detection) return detection.error();
    // A redetection costs as much as about 32,768 pixels of the first level, so they add at most two thirds.
    const auto redetection_count = static_cast<int>(detection->pyramid.levels[0].size.area() / 49152);
    return Plan{*detection, refiner,
                refiner && get_runner().get_settings().object_sizes ? redetection_count : 0};
  }

  Result<MemorySizes> plan_memory(const ImageView& image, const DetectOptions& options,
                                  int thread_count) const {
    const auto plan = plan_detection(image, options, thread_count);
    if (!plan) return plan.error();
    const auto assessor_bytes = assessor_.get_scratch_bytes(image, thread_count);
    if (!assessor_bytes) return assessor_bytes.error();
    return MemorySizes{std::max(plan->detection.total_bytes, *assessor_bytes), plan->detection.nms_offset};
  }

  /// Whether `box` is large enough to matter, and near the smallest size that the model resolves. The size of
  /// a box that the image's edge cuts is unknown, and its window would be partly padding.
  bool is_near_min_size(const Box& box, const Plan& plan, Size image_size,
                        const DetectOptions& options) const {
    constexpr float kMinSizeRatio = 0.7F;  // The box of such a face is often a third too small.
    if (box.x1 <= 0 || box.y1 <= 0 || box.x2 >= static_cast<float>(image_size.width) ||
        box.y2 >= static_cast<float>(image_size.height))
      return false;
    const float min_side = get_runner().get_settings().object_sizes.value_or(detail::ObjectSizes{}).min;
    const float side = detail::get_longer_side(box);
    const float input_side = side * static_cast<float>(plan.detection.pyramid.levels[0].size.width) /
                             static_cast<float>(image_size.width);
    const auto min_face_size =
        static_cast<float>(options.min_face_size.value_or(detail::kDefaultMinFaceSize));
    return input_side >= kMinSizeRatio * min_side && input_side <= 2.5F * min_side &&
           (options.max_side || side >= kMinSizeRatio * min_face_size);
  }

  /// Detects a weak, marginal or tilted face again in its own window, and updates `face`.
  /// @return Whether the face is kept.
  bool confirm_face(const Plan& plan, const ImageView& image, const DetectOptions& options,
                    std::uint8_t* memory, const Threads& threads, Face& face) const {
    constexpr float kMargin = 0.1F;
    const float model_threshold = get_runner().get_settings().confidences[label_];
    const float threshold = options.confidence.value_or(model_threshold);
    const bool is_weak = face.confidence <= threshold;
    if (!plan.refiner || !face.landmarks) return !is_weak;
    // The window rejects more true faces if they are small, so it confirms a narrower range of those.
    const bool is_small = detail::get_longer_side(face.box) < detail::kDefaultMinFaceSize;
    const bool is_marginal =
        !options.confidence && face.confidence <= threshold + (is_small ? kMargin : 2 * kMargin);
    // Refining a tilted face that is too small to recognise, or probably false, is not worth the time.
    const bool needs_rotation = face.confidence > model_threshold && !is_small &&
                                detail::is_tilted(face.box, *face.landmarks, image.size());
    if (!is_weak && !is_marginal && !needs_rotation) return true;

    const detail::LandmarkEstimate estimate =
        plan.refiner->refine(image, face.box, *face.landmarks, memory, threads);
    if (estimate.confidence > 0) face.landmarks = estimate.landmarks;
    if (estimate.confidence > 0 && is_near_min_size(face.box, plan, image.size(), options))
      face.box = detail::clip_box(estimate.box, image.size());
    if (!is_weak) return !is_marginal || estimate.confidence > threshold;
    face.confidence = estimate.confidence;
    // A weak box that only a sideways window confirms is nearly always false.
    constexpr float kMaxWeakRoll = 0.785F;
    return face.confidence > threshold + kMargin &&
           std::abs(detail::compute_roll(*face.landmarks)) < kMaxWeakRoll;
  }

  /// A box that lay wholly in the padding has been clipped to nothing. An ear or an eye can be detected as a
  /// face, and its box is too small for its IoU to pass the NMS threshold.
  static bool is_distinct(const Box& box, const std::vector<Face>& faces) {
    return box.width() > 0 && box.height() > 0 &&
           std::none_of(faces.begin(), faces.end(),
                        [&](const Face& other) { return detail::are_nested(box, other.box); });
  }

  /// @return Whether `options.max_detections` dropped a face.
  bool select_faces(const Plan& plan, const detail::KeptBoxes& kept, const ImageView& image,
                    const DetectOptions& options, std::uint8_t* memory, const Threads& threads,
                    std::vector<Face>& faces) const {
    const float threshold = options.confidence.value_or(get_runner().get_settings().confidences[label_]);
    int redetection_count = 0;
    for (const detail::Candidate& candidate : kept.boxes) {
      Face face{candidate.box, candidate.confidence, 0, kept.get_landmarks(candidate)};
      const bool is_weak = face.confidence <= threshold;
      if (is_weak && redetection_count == plan.max_redetection_count) break;
      if (is_weak && !is_near_min_size(face.box, plan, image.size(), options)) continue;
      if (!is_distinct(face.box, faces)) continue;
      redetection_count += is_weak ? 1 : 0;
      if (!confirm_face(plan, image, options, memory, threads, face)) continue;
      if (!is_distinct(face.box, faces)) continue;  // Its box may have changed.
      if (faces.size() == static_cast<std::size_t>(options.max_detections)) return true;
      const auto is_more_confident = [](const Face& a, const Face& b) { return a.confidence > b.confidence; };
      faces.insert(std::upper_bound(faces.begin(), faces.end(), face, is_more_confident), face);
    }
    return false;
  }

  BasicDetector<Scales> detector_;
  detail::FaceAssessor assessor_;
  int label_;
};

/// Chooses the scale count for each image.
using FaceFinder = BasicFaceFinder<0>;

}  // namespace snellen

// Tracks the faces in a video, and delivers the best aligned shot of each.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>

// A face tracker's state, and the life cycle of its tracks.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

// Each track's best shot so far, and the shots that are delivered.

#include <cstddef>
#include <cstdint>
#include <memory>

// A face tracker's results.

#include <cstdint>

namespace snellen {

struct Track {
  std::int64_t id = 0;  ///< From 1, and never reused.
  /// The box, the landmarks and the confidence are this frame's; where the face was not detected in it, they
  /// are predicted. The quality, the attributes and the defects are the latest assessment's.
  Face face;
  bool is_visible = false;  ///< False while the face is hidden or outside the frame.
  float best_quality = 0;
};

struct FrameStamp {
  std::int64_t index = 0;  ///< The count of frames that the tracker had accepted before this one.
  double seconds = 0;      ///< As given to FaceTracker::update().
};

enum class ShotReason { track_ended, target_quality, max_wait };

/// @return The enumerator's name.
constexpr const char* to_string(ShotReason reason) {
  if (reason == ShotReason::track_ended) return "track_ended";
  return reason == ShotReason::target_quality ? "target_quality" : "max_wait";
}

/// The best view of one track's face.
struct BestShot {
  std::int64_t track_id = 0;
  Face face;  ///< In the coordinates of the best frame.
  /// Aligned RGB, in the tracker's memory: valid until its next update() or flush().
  ImageView crop;
  FrameStamp first;
  FrameStamp last;  ///< The last frame in which the face was detected, before this delivery.
  FrameStamp best;
  ShotReason reason = ShotReason::track_ended;
};

}  // namespace snellen

// Decides when a tracked face is worth scoring again.

#include <algorithm>
#include <cmath>

// One track's position and appearance, and the cost of continuing it with an observation.

#include <algorithm>
#include <cmath>
#include <optional>

// A constant-velocity Kalman filter for the centre of a face.

#include <algorithm>
#include <cmath>

namespace snellen::detail {

/// Both axes share one covariance. It is in units of the face's side, so that it suits any resolution.
class MotionFilter {
 public:
  Point position;  ///< In pixels.
  Point velocity;  ///< In pixels a second.

  /// The standard deviation of `position`, in face sides.
  float get_deviation() const { return std::sqrt(position_variance_); }

  void predict(float seconds) {
    constexpr float kAccelerationDensity = 6;  // Squared face sides per cubed second.
    position = {position.x + seconds * velocity.x, position.y + seconds * velocity.y};
    const float noise = kAccelerationDensity * seconds;
    position_variance_ += seconds * (2 * covariance_ + seconds * (velocity_variance_ + noise / 3));
    covariance_ += seconds * (velocity_variance_ + noise / 2);
    velocity_variance_ += noise;
  }

  /// @param deviation  Of `measured`, in face sides.
  void correct(Point measured, float deviation) {
    const float innovation_variance = position_variance_ + deviation * deviation;
    const float position_gain = position_variance_ / innovation_variance;
    const float velocity_gain = covariance_ / innovation_variance;
    const Point error{measured.x - position.x, measured.y - position.y};
    position = {position.x + position_gain * error.x, position.y + position_gain * error.y};
    velocity = {velocity.x + velocity_gain * error.x, velocity.y + velocity_gain * error.y};
    velocity_variance_ = std::max(0.0F, velocity_variance_ - velocity_gain * covariance_);
    covariance_ *= 1 - position_gain;
    position_variance_ *= 1 - position_gain;
  }

 private:
  float position_variance_ = 0.01F;
  float covariance_ = 0;
  float velocity_variance_ = 16;
};

}  // namespace snellen::detail

// Detects the faces in windows of a frame, and collects them without duplicates.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>

// A small copy of a face, which tells neighbouring faces apart over a second or two. It does not
// recognise people.

#include <array>
#include <cstddef>
#include <cstdint>

// Pearson's correlation of 8-bit samples.

#include <cmath>

namespace snellen::detail {

/// Accumulates up to 32,768 pairs.
class Correlation {
 public:
  void add(int a, int b) {
    sum_a_ += a;
    sum_b_ += b;
    sum_aa_ += a * a;
    sum_bb_ += b * b;
    sum_ab_ += a * b;
  }

  /// -1 to 1, and 0 if either signal is constant. `count` is the number of pairs.
  float get_coefficient(double count) const {
    const double variance_a = sum_aa_ - 1.0 * sum_a_ * sum_a_ / count;
    const double variance_b = sum_bb_ - 1.0 * sum_b_ * sum_b_ / count;
    return static_cast<float>((sum_ab_ - 1.0 * sum_a_ * sum_b_ / count) /
                              std::sqrt((variance_a + 1) * (variance_b + 1)));
  }

 private:
  int sum_a_ = 0;
  int sum_b_ = 0;
  int sum_aa_ = 0;
  int sum_bb_ = 0;
  int sum_ab_ = 0;
};

}  // namespace snellen::detail

namespace snellen::detail {

struct Appearance {
  static constexpr Size kSize{6, 8};

  std::array<std::uint8_t, 3 * kSize.area()> rgb;

  /// It follows the box, which jitters less than the landmarks do, and holds little background.
  /// @return False if the box is degenerate.
  bool extract(const ImageView& image, const Box& box) {
    const FaceWindow window(kSize, get_centre(box), 1.05F * get_longer_side(box) / kSize.height, 0);
    return window.write_pixels(image, {rgb.data(), kSize});
  }

  /// 0 for the same pixels at any exposure, and 1 for uncorrelated ones. Each channel is correlated alone,
  /// since the hue of skin would make any two faces alike.
  float compute_distance(const Appearance& other) const {
    float sum = 0;
    for (std::size_t channel = 0; channel < 3; ++channel) {
      Correlation correlation;
      for (std::size_t i = channel; i < rgb.size(); i += 3) correlation.add(rgb[i], other.rgb[i]);
      sum += correlation.get_coefficient(static_cast<double>(kSize.area()));
    }
    return 1 - sum / 3;
  }
};

}  // namespace snellen::detail

// Chooses the windows of each frame in which to search for new faces.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdlib>
#include <optional>

// A sparsely sampled luma thumbnail of a frame, from which camera motion and cuts are estimated.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>

namespace snellen::detail {

/// The grid is the same for every frame size and shape, so its cells need not be square.
struct Thumbnail {
  static constexpr int kWidth = 96;
  static constexpr int kHeight = 64;
  static constexpr std::size_t kCellCount = std::size_t{kWidth} * kHeight;

  std::array<std::uint8_t, kCellCount> cells;

  /// Each cell is the mean of 2x2 evenly spaced samples of luma, or of green. `frame` has passed check().
  void sample(const ImageView& frame) {
    const Rect window = frame.window();
    const Plane plane = frame.plane(0);
    const std::ptrdiff_t pixel_stride = frame.pixel_stride();
    const std::ptrdiff_t green_offset = get_pixel_stride(frame.format()) >= 3 ? frame.channel_stride() : 0;
    const std::uint8_t* const origin =
        plane.data + window.y * plane.stride + window.x * pixel_stride + green_offset;
    // The byte offset of a sample along the view's x axis (direction 0) or y axis (direction 1).
    const auto get_offset = [&](int direction, int index, int count) {
      const int source_direction = (direction + 4 - frame.quarter_turns()) % 4;  // Right, down, left or up.
      const std::int64_t side = source_direction % 2 == 0 ? window.width : window.height;
      const auto position = static_cast<std::ptrdiff_t>((2 * index + 1) * side / (2 * count));
      return static_cast<std::ptrdiff_t>(source_direction < 2 ? position : side - 1 - position) *
             (source_direction % 2 == 0 ? pixel_stride : plane.stride);
    };
    std::array<std::ptrdiff_t, std::size_t{2} * kWidth> columns{};
    for (int x = 0; x < 2 * kWidth; ++x) columns[x] = get_offset(0, x, 2 * kWidth);
    for (int y = 0; y < kHeight; ++y) {
      const std::uint8_t* const upper = origin + get_offset(1, 2 * y, 2 * kHeight);
      const std::uint8_t* const lower = origin + get_offset(1, 2 * y + 1, 2 * kHeight);
      for (int x = 0; x < kWidth; ++x) {
        const std::ptrdiff_t left = columns[2 * x];
        const std::ptrdiff_t right = columns[2 * x + 1];
        cells[y * kWidth + x] = (upper[left] + upper[right] + lower[left] + lower[right] + 2) / 4;
      }
    }
  }
};

struct FrameMotion {
  Point shift;  ///< Of the whole scene, as a share of the frame's width and height.
  bool is_cut = false;
};

/// Matches the centre of one thumbnail against translations of the one before it.
class GlobalMotionEstimator {
 public:
  GlobalMotionEstimator(const Thumbnail& previous, const Thumbnail& current)
      : previous_(previous.cells.data() + kCentreOffset), current_(current.cells.data() + kCentreOffset) {}

  FrameMotion estimate() const {
    constexpr int kNoiseFloor = 2 * kSampleCount;
    constexpr int kMinCutDifference = 10 * kSampleCount;
    const int static_difference = compute_sad(0, 0);
    if (static_difference < kNoiseFloor) return {};
    int min_difference = static_difference;
    int best_x = 0;
    int best_y = 0;
    for (int y = 1 - kMarginY; y < kMarginY; ++y) {
      for (int x = 1 - kMarginX; x < kMarginX; ++x) {
        const int difference = compute_sad(x, y);
        if (difference >= min_difference) continue;
        min_difference = difference;
        best_x = x;
        best_y = y;
      }
    }
    // Correlation ignores a change of exposure.
    if (static_difference > kMinCutDifference &&
        std::max(compute_correlation(0, 0), compute_correlation(best_x, best_y)) < 0.6F)
      return {{}, true};
    // A moving object improves the match less than a moving camera does.
    if (10 * min_difference > 6 * static_difference) return {};
    const auto refine = [&](int position, int step_x, int step_y) {
      const int before = compute_sad(best_x - step_x, best_y - step_y);
      const int after = compute_sad(best_x + step_x, best_y + step_y);
      const int slope = std::max(1, std::max(before, after) - min_difference);
      return static_cast<float>(position) +
             std::clamp(static_cast<float>(before - after) / static_cast<float>(2 * slope), -0.5F, 0.5F);
    };
    return {{refine(best_x, 1, 0) / Thumbnail::kWidth, refine(best_y, 0, 1) / Thumbnail::kHeight}, false};
  }

 private:
  static constexpr int kMarginX = 16;
  static constexpr int kMarginY = 12;
  static constexpr int kCentreOffset = kMarginY * Thumbnail::kWidth + kMarginX;
  static constexpr int kColumnCount = Thumbnail::kWidth - 2 * kMarginX;
  static constexpr int kRowCount = (Thumbnail::kHeight - 2 * kMarginY) / 2;  ///< Every second row.
  static constexpr int kSampleCount = kColumnCount * kRowCount;

  /// Calls function(previous, current) for each pair of samples, if the scene has moved by (x, y) cells.
  template <class Function>
  void for_each_pair(int x, int y, const Function& function) const {
    for (std::ptrdiff_t row = 0; row < kRowCount; ++row) {
      const std::uint8_t* const previous = previous_ + ((2 * row - y) * Thumbnail::kWidth - x);
      const std::uint8_t* const current = current_ + 2 * row * Thumbnail::kWidth;
      for (int column = 0; column < kColumnCount; ++column) function(previous[column], current[column]);
    }
  }

  /// The sum of absolute differences.
  int compute_sad(int x, int y) const {
    int sum = 0;
    for_each_pair(x, y, [&](int a, int b) { sum += std::abs(a - b); });
    return sum;
  }

  float compute_correlation(int x, int y) const {
    Correlation correlation;
    for_each_pair(x, y, [&](int a, int b) { correlation.add(a, b); });
    return correlation.get_coefficient(kSampleCount);
  }

  const std::uint8_t* previous_;
  const std::uint8_t* current_;
};

}  // namespace snellen::detail

namespace snellen::detail {

/// A part of a frame, and the size that it is resized to for the detector.
struct Window {
  Rect rect;
  Size input_size;
  float max_face_side = kMaxImageSide;  ///< In source pixels. A larger detection is ignored.
};

/// A window of `size` source pixels about `centre`, shifted into the frame, and clipped where that is
/// smaller.
inline Window make_window(Size frame, Point centre, Size size, double scale) {
  const auto get_start = [](float middle, int length, int side) {
    return static_cast<int>(std::clamp<double>(std::round(middle - length / 2.0), 0, side - length));
  };
  size = {std::clamp(size.width, 1, frame.width), std::clamp(size.height, 1, frame.height)};
  return {{get_start(centre.x, size.width, frame.width), get_start(centre.y, size.height, frame.height),
           size.width, size.height},
          scale_size(size, scale)};
}

/// Each level of a pyramid is split into overlapping tiles. A face that is too large for the overlap is large
/// enough for the next level. A tile is due some time after its last search, if a part of it has changed
/// since, and only that part is searched.
class SearchScheduler {
 public:
  static constexpr int kTileOverlaps = 5;  ///< A tile's largest side, in overlaps.

  /// @param overlap  In network input pixels.
  static std::size_t get_max_tile_count(int max_frame_side, int overlap) {
    // The first level is enlarged at most twice, and all the others hold fewer tiles than it does.
    const std::size_t side_count = 2 * max_frame_side / ((kTileOverlaps - 1) * overlap) + 2;
    return 2 * side_count * side_count + kMaxLevelCount;
  }

  /// @param search_times  Holds get_max_tile_count() elements.
  SearchScheduler(double* search_times, int overlap, double period)
      : search_times_(search_times), overlap_(overlap), period_(period) {}

  /// Lays out the tiles for frames of `size`, and makes all of them due.
  void reset(Size size, double first_scale, float max_object_side, const Thumbnail& thumbnail) {
    frame_size_ = size;
    level_count_ = tile_count_ = 0;
    total_area_ = 0;
    for (double scale = first_scale; level_count_ < kMaxLevelCount; scale /= kLevelRatio) {
      const Size scaled = scale_size(size, scale);
      const Level level{scale, split_axis(scaled.width), split_axis(scaled.height), tile_count_};
      levels_[level_count_++] = level;
      tile_count_ += level.get_tile_count();
      total_area_ += 1.0 * level.get_tile_count() * level.x.tile_side * level.y.tile_side;
      const auto shorter_side = static_cast<float>(std::min(scaled.width, scaled.height));
      if (shorter_side <= static_cast<float>(overlap_) ||
          (level.get_tile_count() == 1 && 1.5F * shorter_side <= max_object_side))
        break;
    }
    std::fill_n(search_times_, tile_count_, kNever);
    reference_ = thumbnail;
    change_times_.fill(kNever);
  }

  /// Records the cells that differ from when they last changed, by more than a sensor's noise.
  void record_changes(const Thumbnail& thumbnail, double time) {
    for (std::size_t i = 0; i < Thumbnail::kCellCount; ++i) {
      if (std::abs(thumbnail.cells[i] - reference_.cells[i]) <= 4 + reference_.cells[i] / 16) continue;
      reference_.cells[i] = thumbnail.cells[i];
      change_times_[i] = last_change_time_ = time;
    }
  }

  /// Has `box` searched again, as if it had changed just after `time`.
  void invalidate(const Box& box, double time) {
    last_change_time_ = time + 1e-4;
    const Rect cells = to_cells(box);
    for (int y = cells.y; y < cells.bottom(); ++y)
      std::fill_n(&change_times_[y * Thumbnail::kWidth] + cells.x, cells.width, last_change_time_);
  }

  /// The input pixels to search in a frame that comes `step` seconds after the one before.
  double get_area_budget(double step) const {
    if (period_ <= step) return total_area_;
    return std::max(1.25 * total_area_ * step / period_, 4.0 * overlap_ * overlap_);
  }

  /// The most overdue window, which then counts as searched at `time`.
  std::optional<Window> take_due_window(double time) {
    std::optional<Window> best;
    double* best_search_time = nullptr;
    double max_lateness = 0;
    for (int level_index = level_count_ - 1; level_index >= 0; --level_index) {
      const Level& level = levels_[level_index];
      // Coarse levels are cheap, and their large faces cross the frame sooner.
      const double period = level_index == 0 ? period_ : period_ / 2;
      for (int tile = 0; tile < level.get_tile_count(); ++tile) {
        double& search_time = search_times_[level.first_tile + tile];
        const double elapsed = time - search_time;
        if (elapsed <= max_lateness || elapsed < kMinPeriodShare * period) continue;
        const Window whole = get_tile_window(level, tile);
        const std::optional<Window> window = elapsed >= kUnchangedPeriods * period_
                                                 ? whole
                                                 : find_changed_window(whole, level.scale, search_time);
        if (!window) continue;
        // A small window is searched more often, for the same mean cost.
        const double area_share = 1.0 * window->input_size.area() / whole.input_size.area();
        const double lateness = elapsed - period * std::clamp(area_share, kMinPeriodShare, 1.0);
        if (lateness < 0 || (best && lateness <= max_lateness)) continue;
        best = window;
        best_search_time = &search_time;
        max_lateness = lateness;
      }
    }
    if (best) *best_search_time = time;
    return best;
  }

 private:
  static constexpr int kMaxLevelCount = 12;
  static constexpr double kLevelRatio = 3;
  static constexpr double kMinPeriodShare = 0.5;
  static constexpr double kUnchangedPeriods = 10;  ///< The thumbnail is sparse, and may miss a change.
  static constexpr double kNever = -1e60;

  /// In network input pixels.
  struct Axis {
    int tile_count;
    int tile_side;
    float step;
  };

  struct Level {
    double scale;
    Axis x;
    Axis y;
    int first_tile;

    int get_tile_count() const { return x.tile_count * y.tile_count; }
  };

  /// Tiles are multiples of the overlap, so that none of the network's input is padding.
  Axis split_axis(int side) const {
    if (side <= kTileOverlaps * overlap_) return {1, side, 0};
    const int count = ceil_div(side - overlap_, (kTileOverlaps - 1) * overlap_);
    const int tile_side = round_up(ceil_div(side + (count - 1) * overlap_, count), overlap_);
    return {count, tile_side, static_cast<float>(side - tile_side) / static_cast<float>(count - 1)};
  }

  Window get_tile_window(const Level& level, int tile) const {
    const auto get_middle = [&](const Axis& axis, int index) {
      // The last tile ends at the frame's edge, whatever the rounding.
      if (index == axis.tile_count - 1) return static_cast<float>(kMaxImageSide);
      return index == 0 ? 0 : static_cast<float>((axis.step * index + axis.tile_side / 2.0) / level.scale);
    };
    const auto get_length = [&](const Axis& axis, int frame_side) {
      return axis.tile_count == 1 ? frame_side : static_cast<int>(axis.tile_side / level.scale);
    };
    return make_window(
        frame_size_,
        {get_middle(level.x, tile % level.x.tile_count), get_middle(level.y, tile / level.x.tile_count)},
        {get_length(level.x, frame_size_.width), get_length(level.y, frame_size_.height)}, level.scale);
  }

  /// The thumbnail cells that `box` touches.
  Rect to_cells(const Box& box) const {
    const auto to_cell = [](float position, int side, int cell_count) {
      return std::clamp(position / static_cast<float>(side), 0.0F, 1.0F) * static_cast<float>(cell_count);
    };
    const auto x = static_cast<int>(to_cell(box.x1, frame_size_.width, Thumbnail::kWidth));
    const auto y = static_cast<int>(to_cell(box.y1, frame_size_.height, Thumbnail::kHeight));
    return {x, y, static_cast<int>(std::ceil(to_cell(box.x2, frame_size_.width, Thumbnail::kWidth))) - x,
            static_cast<int>(std::ceil(to_cell(box.y2, frame_size_.height, Thumbnail::kHeight))) - y};
  }

  /// The bounds of the cells of `tile` that have changed after `time`, with a margin of half the overlap.
  std::optional<Window> find_changed_window(const Window& tile, double scale, double time) const {
    if (last_change_time_ <= time) return std::nullopt;
    const Rect cells = to_cells(to_box(tile.rect));
    int left = cells.right();
    int top = cells.bottom();
    int right = 0;
    int bottom = 0;
    for (int y = cells.y; y < cells.bottom(); ++y) {
      for (int x = cells.x; x < cells.right(); ++x) {
        if (change_times_[y * Thumbnail::kWidth + x] <= time) continue;
        left = std::min(left, x);
        top = std::min(top, y);
        right = std::max(right, x + 1);
        bottom = y + 1;
      }
    }
    if (bottom == 0) return std::nullopt;
    const double cell_width = 1.0 * frame_size_.width / Thumbnail::kWidth;
    const double cell_height = 1.0 * frame_size_.height / Thumbnail::kHeight;
    const auto get_length = [&](double changed_length) {
      return static_cast<int>((std::ceil(changed_length * scale / overlap_) + 1) * overlap_ / scale);
    };
    const Point centre{static_cast<float>((left + right) * cell_width / 2 - tile.rect.x),
                       static_cast<float>((top + bottom) * cell_height / 2 - tile.rect.y)};
    Window window = make_window(
        tile.rect.size(), centre,
        {get_length((right - left) * cell_width), get_length((bottom - top) * cell_height)}, scale);
    window.rect.x += tile.rect.x;
    window.rect.y += tile.rect.y;
    return window;
  }

  double* search_times_;  ///< By tile.
  int overlap_;
  double period_;
  Size frame_size_;
  std::array<Level, kMaxLevelCount> levels_{};
  int level_count_ = 0;
  int tile_count_ = 0;
  double total_area_ = 0;
  Thumbnail reference_{};
  std::array<double, Thumbnail::kCellCount> change_times_{};
  double last_change_time_ = kNever;
};

}  // namespace snellen::detail

namespace snellen::detail {

/// A face in one frame, in its coordinates.
struct Observation {
  Box box;
  float confidence;
  Landmarks landmarks;
  Appearance appearance;
  float input_side;  ///< The box's longer side in the network's input, which bounds the landmarks' precision.
  bool is_assigned;
};

/// The observations of one frame, in the caller's array.
class ObservationList {
 public:
  ObservationList(Observation* items, int capacity) : items_(items), capacity_(capacity) {}

  Span<Observation> get_items() const { return {items_, static_cast<std::size_t>(count_)}; }
  void clear() { count_ = 0; }

  /// Of two nested boxes it keeps the more confident, and when full, the largest boxes.
  void add(const Observation& observation) {
    Observation* end = items_ + count_;
    const auto is_nested = [&](const Observation& other) { return are_nested(observation.box, other.box); };
    if (std::any_of(items_, end, [&](const Observation& other) {
          return is_nested(other) && other.confidence >= observation.confidence;
        }))
      return;
    end = std::remove_if(items_, end, is_nested);
    count_ = static_cast<int>(end - items_);
    if (count_ < capacity_) {
      items_[count_++] = observation;
      return;
    }
    Observation& smallest = *std::min_element(
        items_, end, [](const Observation& a, const Observation& b) { return a.box.area() < b.box.area(); });
    if (smallest.box.area() < observation.box.area()) smallest = observation;
  }

 private:
  Observation* items_;
  int capacity_;
  int count_ = 0;
};

/// What one update works on.
struct FrameContext {
  const ImageView& image;
  double time;                 ///< Strictly increasing, unlike the caller's timestamps.
  double step;                 ///< Since the frame before.
  Span<std::uint8_t> scratch;  ///< 64-byte aligned.
  const Threads& threads;
};

class WindowDetector {
 public:
  /// The model has landmarks and object sizes.
  WindowDetector(DetectionRunner<0> runner, float min_confidence) : runner_(std::move(runner)) {
    options_.confidence = min_confidence;
    options_.max_side = options_.overview = 0;
    options_.max_candidates = kMaxCandidateCount;
  }

  ObjectSizes get_object_sizes() const { return runner_.get_settings().object_sizes.value_or(ObjectSizes{}); }

  /// The side of the smallest input, of which every other is a multiple: four of the smallest faces.
  int get_unit_side() const {
    return std::clamp(round_up(static_cast<int>(4 * get_object_sizes().min), 64), 64, 256);
  }

  /// For any window of a frame in any format.
  Result<std::size_t> get_scratch_bytes(Span<const ImageView> largest_frames, int thread_count) const {
    const int unit = get_unit_side();
    const auto refiner = LandmarkRefiner<0>::make(runner_, thread_count);
    if (!refiner) return refiner.error();
    std::size_t max_bytes = refiner->get_scratch_bytes();
    for (int height = unit; height <= get_max_input_side(); height += unit) {
      for (int width = unit; width <= get_max_input_side(); width += unit) {
        const ImageView input(largest_frames[0].plane(0).data, {width, height}, PixelFormat::rgb);
        const auto plan = runner_.plan(input, options_, kMaxCandidateCount, thread_count);
        if (!plan) return plan.error();
        max_bytes = std::max(max_bytes, plan->total_bytes);
      }
    }
    for (const ImageView& frame : largest_frames) {
      for (const int side : {1, get_max_input_side()})
        max_bytes = std::max(max_bytes, *get_resize_scratch_bytes(frame, {side, side}));
    }
    // The margin covers an input whose tiles are larger than those of every size above.
    return get_pixel_bytes() + max_bytes + max_bytes / 4;
  }

  /// How many windows of `units` unit sides one call of detect() takes.
  static int get_max_window_count(int units) {
    return (SearchScheduler::kTileOverlaps / units) * (SearchScheduler::kTileOverlaps / units);
  }

  /// Adds the faces in `windows` to `observations`, except those that their window cuts. The windows run as
  /// one mosaic, since the time of a small input goes mostly to reading the weights.
  Status detect(const FrameContext& frame, Span<const Window> windows, ObservationList& observations) const {
    if (windows.empty()) return {};
    const Mosaic mosaic(windows, get_max_input_side());
    const ImageBuffer input{frame.scratch.begin(), mosaic.size};
    std::uint8_t* const scratch = frame.scratch.begin() + get_pixel_bytes();
    const std::size_t scratch_size = frame.scratch.size() - get_pixel_bytes();
    if (windows.size() > 1) std::memset(input.data, kBackgroundGrey, 3 * input.size.area());
    for (std::size_t i = 0; i < windows.size(); ++i) {
      Status status =
          resize_image(frame.image.region(windows[i].rect), input.region(mosaic.get_cell(i, windows[i])),
                       Filter::antialiased, scratch, scratch_size);
      if (!status) return status;
    }
    const auto plan = runner_.plan(input.view(), options_, kMaxCandidateCount, frame.threads.count);
    if (!plan) return plan.error();
    if (plan->total_bytes > scratch_size) return make_out_of_memory_error();
    const int label = runner_.get_settings().face_label.value_or(0);
    const KeptBoxes kept =
        runner_.run(*plan, input.view(), options_, {{&label, 1}}, scratch, frame.threads, nullptr);
    for (const Candidate& face : kept.boxes) {
      const std::size_t index = mosaic.find_index(get_centre(face.box));
      if (index >= windows.size()) continue;
      const std::optional<Observation> observation =
          make_observation(face, kept.landmarks[face.landmarks_index], input,
                           mosaic.get_cell(index, windows[index]), windows[index].rect, frame.image.size());
      if (observation && get_longer_side(observation->box) <= windows[index].max_face_side)
        observations.add(*observation);
    }
    return {};
  }

  /// Whether refine() would see no more detail than the detection of `observation` did.
  static bool is_precise(const Observation& observation, Size frame_size) {
    const float max_useful_side = std::min(LandmarkRefiner<0>::kFaceSide, get_longer_side(observation.box));
    return observation.input_side >= 0.75F * max_useful_side &&
           !is_tilted(observation.box, observation.landmarks, frame_size);
  }

  /// The landmarks of `observation`, from a detection at a size and a rotation that make them precise.
  Result<LandmarkEstimate> refine(const FrameContext& frame, const Observation& observation) const {
    const auto refiner = LandmarkRefiner<0>::make(runner_, frame.threads.count);
    if (!refiner) return refiner.error();
    return refiner->refine(frame.image, observation.box, observation.landmarks, frame.scratch.begin(),
                           frame.threads);
  }

 private:
  static constexpr int kMaxCandidateCount = 2048;
  static constexpr int kBackgroundGrey = 114;

  /// A grid of equal cells, in row-major order.
  struct Mosaic {
    Size cell_size;
    int column_count = 1;
    Size size;

    Mosaic(Span<const Window> windows, int max_side) {
      for (const Window& window : windows) {
        cell_size = {std::clamp(window.input_size.width, cell_size.width, max_side),
                     std::clamp(window.input_size.height, cell_size.height, max_side)};
      }
      const auto count = static_cast<int>(windows.size());
      const int row_count = ceil_div(count, max_side / cell_size.width);
      column_count = ceil_div(count, row_count);
      size = {column_count * cell_size.width, row_count * cell_size.height};
    }

    Rect get_cell(std::size_t index, const Window& window) const {
      return {static_cast<int>(index) % column_count * cell_size.width,
              static_cast<int>(index) / column_count * cell_size.height,
              std::min(window.input_size.width, cell_size.width),
              std::min(window.input_size.height, cell_size.height)};
    }

    std::size_t find_index(Point point) const {
      return static_cast<int>(point.y) / cell_size.height * column_count +
             std::min(static_cast<int>(point.x) / cell_size.width, column_count - 1);
    }
  };

  int get_max_input_side() const { return SearchScheduler::kTileOverlaps * get_unit_side(); }
  std::size_t get_pixel_bytes() const { return std::size_t{3} * get_max_input_side() * get_max_input_side(); }

  /// @param cell  The part of `input` that shows `window` of the frame.
  /// @return Nothing if the face touches an edge of the window that is not an edge of the frame.
  static std::optional<Observation> make_observation(const Candidate& face, const Landmarks& landmarks,
                                                     const ImageBuffer& input, Rect cell, Rect window,
                                                     Size frame_size) {
    constexpr float kMargin = 1.5F;
    const Box from = to_box(cell);
    const Box to = to_box(window);
    if ((window.x > 0 && face.box.x1 < from.x1 + kMargin) ||
        (window.y > 0 && face.box.y1 < from.y1 + kMargin) ||
        (window.right() < frame_size.width && face.box.x2 > from.x2 - kMargin) ||
        (window.bottom() < frame_size.height && face.box.y2 > from.y2 - kMargin))
      return std::nullopt;
    const auto to_frame = [&](float x, float y) {
      return Point{to.x1 + (x - from.x1) * to.width() / from.width(),
                   to.y1 + (y - from.y1) * to.height() / from.height()};
    };
    const Point top_left = to_frame(face.box.x1, face.box.y1);
    const Point bottom_right = to_frame(face.box.x2, face.box.y2);
    Observation observation{clip_box({top_left.x, top_left.y, bottom_right.x, bottom_right.y}, frame_size),
                            face.confidence,
                            landmarks,
                            {},
                            get_longer_side(face.box),
                            false};
    for (Point& point : observation.landmarks) point = to_frame(point.x, point.y);
    const Box in_cell{face.box.x1 - from.x1, face.box.y1 - from.y1, face.box.x2 - from.x1,
                      face.box.y2 - from.y1};
    // The input is already reduced, and so far cheaper to read than the frame.
    if (observation.box.width() < 1 || observation.box.height() < 1 ||
        !observation.appearance.extract(input.view().region(cell), in_cell))
      return std::nullopt;
    return observation;
  }

  DetectionRunner<0> runner_;
  DetectOptions options_;
};

}  // namespace snellen::detail

namespace snellen::detail {

struct TrackState {
  bool is_active = false;
  bool is_confirmed = false;  ///< Until then it may be a false detection, and is not reported.
  bool is_lost = false;       ///< The last attempt to detect it failed.
  bool is_after_cut = false;
  bool is_outside = false;  ///< Its predicted centre is outside the frame.
  bool is_matched = false;  ///< In this frame.
  int followed_units = 0;   ///< The size of the widest window about it in this frame, or 0.
  int strong_match_count = 0;
  double match_time = 0;
  double follow_time = 0;
  float side = 0;           ///< The box's longer side, smoothed.
  float volatility = 0.1F;  ///< The mean appearance distance between successive observations.
  MotionFilter motion;
  Observation latest;  ///< Its box and landmarks move with the prediction.
  /// From frames in which no other face overlapped this one.
  Appearance recent_appearance;
  Appearance best_appearance;

  void start(const Observation& observation, double time) {
    *this = {};
    is_active = is_matched = true;
    strong_match_count = 1;
    match_time = follow_time = time;
    side = get_longer_side(observation.box);
    motion.position = get_centre(observation.box);
    latest = observation;
    recent_appearance = best_appearance = observation.appearance;
  }

  /// @param camera_shift  In pixels. The filter's velocity is then relative to the scene.
  void predict(double step, Point camera_shift) {
    constexpr double kMaxExtrapolationSeconds = 1;
    const Point before = motion.position;
    motion.predict(static_cast<float>(std::min(step, kMaxExtrapolationSeconds)));
    motion.position = {motion.position.x + camera_shift.x, motion.position.y + camera_shift.y};
    transform_latest({1, 1}, {motion.position.x - before.x, motion.position.y - before.y});
    is_matched = false;
    followed_units = 0;
  }

  /// For a change of the frame's size by `factor`.
  void rescale(Point factor) {
    motion.position = {motion.position.x * factor.x, motion.position.y * factor.y};
    motion.velocity = {motion.velocity.x * factor.x, motion.velocity.y * factor.y};
    side *= std::sqrt(factor.x * factor.y);
    transform_latest(factor, {});
  }

  /// @param is_overlapped  Whether another track's face may cover part of this one.
  void correct(const Observation& observation, double time, bool is_strong, bool is_overlapped) {
    const bool is_reliable = is_strong && !is_overlapped;
    if (is_after_cut) {
      motion = {};
      motion.position = get_centre(observation.box);
    }
    motion.correct(get_centre(observation.box), is_overlapped ? 0.3F : 0.1F);
    side += (is_reliable ? 0.6F : 0.2F) * (get_longer_side(observation.box) - side);
    volatility += 0.4F * (latest.appearance.compute_distance(observation.appearance) - volatility);
    latest = observation;
    if (is_reliable) recent_appearance = observation.appearance;
    if (is_strong) strong_match_count = std::min(strong_match_count + 1, 100);
    match_time = follow_time = time;
    is_matched = true;
    is_lost = is_after_cut = false;
  }

  float compute_appearance_distance(const Observation& observation) const {
    return std::min(recent_appearance.compute_distance(observation.appearance),
                    best_appearance.compute_distance(observation.appearance));
  }

  /// The less the position supports a match, the closer the appearance must be.
  /// @return Nothing if `observation` cannot be this face.
  std::optional<float> compute_match_cost(const Observation& observation, bool is_strong) const {
    const Point centre = get_centre(observation.box);
    const float distance = std::hypot(centre.x - motion.position.x, centre.y - motion.position.y) / side;
    const float size_change = std::abs(std::log(get_longer_side(observation.box) / side));
    const float gate = 0.5F + 2 * std::min(motion.get_deviation(), 1.5F);
    const float max_distance = is_strong ? gate + 3 : std::min(gate, 0.8F);
    if (size_change > (is_strong ? 0.8F : 0.5F) || (distance > max_distance && !(is_after_cut && is_strong)))
      return std::nullopt;
    // A head that is turning looks different in every frame.
    float max_appearance_distance = is_lost ? kMaxRecoveredDistance + std::min(volatility, 0.15F)
                                            : kMaxContinuedDistance + 3 * volatility;
    if (is_after_cut || (is_lost && is_outside) || distance > gate)
      max_appearance_distance = kMaxJumpedDistance;
    const float appearance_distance = compute_appearance_distance(observation);
    if (appearance_distance > max_appearance_distance) return std::nullopt;
    return std::min(distance / gate, 2.0F) + size_change + 4 * appearance_distance + (is_lost ? 0.2F : 0) +
           (is_confirmed ? 0 : 0.5F);
  }

 private:
  static constexpr float kMaxContinuedDistance = 0.35F;
  static constexpr float kMaxRecoveredDistance = 0.35F;
  static constexpr float kMaxJumpedDistance = 0.17F;

  void transform_latest(Point factor, Point offset) {
    Box& box = latest.box;
    box = {box.x1 * factor.x + offset.x, box.y1 * factor.y + offset.y, box.x2 * factor.x + offset.x,
           box.y2 * factor.y + offset.y};
    for (Point& point : latest.landmarks)
      point = {point.x * factor.x + offset.x, point.y * factor.y + offset.y};
  }
};

/// Whether another track's box, visible or predicted, covers a tenth of `box`.
inline bool is_overlapped(const Box& box, const TrackState& owner, Span<TrackState> tracks) {
  return std::any_of(tracks.begin(), tracks.end(), [&](const TrackState& other) {
    return other.is_active && other.is_confirmed && !other.is_after_cut && &other != &owner &&
           compute_intersection_area(box, other.latest.box) > 0.1F * box.area();
  });
}

}  // namespace snellen::detail

namespace snellen::detail {

/// A track's latest assessment.
struct Assessment {
  double time = 0;
  float quality = 0;
  float side = 0;
  float confidence = 0;
  Appearance appearance;

  /// How far the quality may have risen since, going by the change in size, confidence and appearance.
  float estimate_max_gain(const TrackState& track) const {
    // Quality rises steeply with size while the face is smaller than the crop.
    constexpr float kSaturationSide = kAlignedFaceSide;
    const float growth = std::log(std::min(track.side, kSaturationSide) / std::min(side, kSaturationSide));
    const float change = std::sqrt(std::max(0.0F, appearance.compute_distance(track.latest.appearance)));
    return 0.4F * growth + 0.25F * change + 0.5F * std::max(0.0F, track.latest.confidence - confidence);
  }

  /// @param quality_to_beat  The best shot's; over 1 if no better one is needed.
  /// @return Positive if the face is due for scoring; higher is more urgent.
  float compute_priority(const TrackState& track, float quality_to_beat, double now) const {
    constexpr float kTolerance = 0.03F;
    constexpr double kMinIntervalSeconds = 0.06;
    // Keeps the reported defects current. It is under 1, so that rounding skips no frame at 1 Hz.
    constexpr double kRefreshSeconds = 0.999;
    const double elapsed = now - time;
    if (elapsed < kMinIntervalSeconds) return 0;
    const float excess = quality + estimate_max_gain(track) - quality_to_beat - kTolerance;
    return std::max(excess, 0.0F) + (elapsed >= kRefreshSeconds ? 0.01F * static_cast<float>(elapsed) : 0);
  }
};

}  // namespace snellen::detail

// A face tracker's options.

#include <optional>
#include <string>

namespace snellen {

struct TrackOptions {
  int max_tracks = 32;        ///< 1 to 256. Past it, the largest faces are kept.
  int max_frame_side = 4096;  ///< 1 to 32,768. It bounds the memory; a larger frame is an error.
  int crop_size = 112;        ///< The side of a best shot's crop, 1 to 4,096.
  /// As in DetectOptions. A face of under 80% of it starts no track.
  std::optional<int> min_face_size{};
  /// A detection above it can start a track, and one above half of it can continue one. If unset, the
  /// model's.
  std::optional<float> confidence{};
  float min_quality = 0;                     ///< A best shot of lower quality is not delivered.
  std::optional<float> target_quality{};     ///< A shot of this quality is delivered at once.
  std::optional<double> max_wait_seconds{};  ///< The best shot is delivered this long after its track starts.
  double lost_timeout_seconds = 1.5;         ///< A track ends when its face has not been seen for this long.
  /// Every part of the frame that changes is searched for new faces within about this time.
  double search_period_seconds = 1;

  /// @return `invalid_argument`, naming the option, if one is out of range.
  Status check() const {
    Status status = detail::check_range("max_tracks", max_tracks, 1, 256);
    if (status) status = detail::check_range("max_frame_side", max_frame_side, 1, 32768);
    if (status) status = detail::check_range("crop_size", crop_size, 1, 4096);
    if (status) status = detail::check_range("min_face_size", min_face_size.value_or(1), 1, 32768);
    if (status) status = detail::check_fraction("confidence", confidence.value_or(0));
    if (status) status = detail::check_fraction("min_quality", min_quality);
    if (status) status = detail::check_fraction("target_quality", target_quality.value_or(0));
    if (status) status = check_duration("max_wait_seconds", max_wait_seconds.value_or(0));
    if (status) status = check_duration("lost_timeout_seconds", lost_timeout_seconds);
    if (status) status = check_duration("search_period_seconds", search_period_seconds);
    return status;
  }

 private:
  static Status check_duration(const char* name, double seconds) {
    if (detail::is_finite(static_cast<float>(seconds)) && seconds >= 0) return {};
    return detail::make_error(ErrorCode::invalid_argument, {name, " is ", std::to_string(seconds),
                                                            "; expected a finite value of 0 or more"});
  }
};

}  // namespace snellen

namespace snellen::detail {

/// Value-initialised, unless `allocator` only measures.
template <class T>
Span<T> allocate_array(BumpAllocator& allocator, std::size_t count) {
  T* const items = allocator.allocate<T>(static_cast<std::ptrdiff_t>(count));
  if (items != nullptr) std::uninitialized_value_construct_n(items, count);
  return {items, count};
}

/// It has a slot for each track. A slot's track can end and another take its place within one update, so it
/// alternates between two crops.
class ShotTable {
 public:
  struct Slot {
    BestShot shot;
    Face latest_face;
    Assessment latest_assessment;
    bool has_shot = false;
    bool is_delivered = false;
    int crop_index = 0;
  };

  ShotTable(BumpAllocator& allocator, const TrackOptions& options)
      : options_(options),
        slots_(allocate_array<Slot>(allocator, options.max_tracks)),
        delivered_(allocate_array<BestShot>(allocator, 2 * slots_.size())),
        crops_(allocator.allocate<std::uint8_t>(static_cast<std::ptrdiff_t>(get_crop_bytes(options)))) {}

  static std::uint64_t get_crop_bytes(const TrackOptions& options) {
    return std::uint64_t{6} * options.max_tracks * options.crop_size * options.crop_size;
  }

  Slot& operator[](std::size_t index) { return slots_[index]; }
  Span<const BestShot> get_delivered() const { return {delivered_.begin(), delivered_count_}; }
  void clear_delivered() { delivered_count_ = 0; }

  void start(std::size_t index, FrameStamp stamp) {
    Slot& slot = slots_[index];
    slot.shot = {};
    slot.shot.first = slot.shot.last = stamp;
    slot.has_shot = slot.is_delivered = false;
  }

  /// Keeps the aligned pixels of `face` if it is the slot's best.
  /// @return Whether it is.
  bool offer(std::size_t index, const ImageView& frame, const Face& face, FrameStamp stamp) {
    Slot& slot = slots_[index];
    if (slot.has_shot && face.quality <= slot.shot.face.quality) return false;
    const Size size{options_.crop_size, options_.crop_size};
    const ImageBuffer crop{crops_ + (2 * index + slot.crop_index) * 3 * size.area(), size};
    if (!crop_face(frame, face, crop)) return false;
    slot.shot.face = face;
    slot.shot.crop = crop.view();
    slot.shot.best = stamp;
    slot.has_shot = true;
    return true;
  }

  /// Delivers the slot's shot if it has the target quality, or has waited long enough.
  void deliver_if_due(std::size_t index, double seconds) {
    const BestShot& shot = slots_[index].shot;
    if (options_.target_quality && shot.face.quality >= *options_.target_quality) {
      deliver(index, ShotReason::target_quality);
    } else if (options_.max_wait_seconds && seconds - shot.first.seconds >= *options_.max_wait_seconds) {
      deliver(index, ShotReason::max_wait);
    }
  }

  /// A track is delivered once, and only at `min_quality` or above.
  void deliver(std::size_t index, ShotReason reason) {
    Slot& slot = slots_[index];
    if (slot.is_delivered || !slot.has_shot || slot.shot.face.quality < options_.min_quality) return;
    slot.shot.reason = reason;
    delivered_[delivered_count_++] = slot.shot;
    slot.is_delivered = true;
    slot.crop_index = 1 - slot.crop_index;
  }

 private:
  TrackOptions options_;
  Span<Slot> slots_;
  Span<BestShot> delivered_;
  std::size_t delivered_count_ = 0;
  std::uint8_t* crops_;
};

}  // namespace snellen::detail

// Assigns observations to tracks.

#include <algorithm>
#include <cstdint>
#include <tuple>

namespace snellen::detail {

struct MatchCandidate {
  float cost;
  std::uint16_t track_index;
  std::uint16_t observation_index;

  friend bool operator<(const MatchCandidate& a, const MatchCandidate& b) {
    return std::tie(a.cost, a.track_index, a.observation_index) <
           std::tie(b.cost, b.track_index, b.observation_index);
  }
};

/// Greedy, in ascending cost. As in ByteTrack, an observation at or under `strong_confidence` only continues
/// a confirmed track that no stronger one has continued.
/// @param scratch  Holds an element for each pair of a track and an observation.
inline void associate(Span<TrackState> tracks, Span<Observation> observations, float strong_confidence,
                      double time, MatchCandidate* scratch) {
  constexpr float kWeakPenalty = 1;
  MatchCandidate* end = scratch;
  for (std::size_t t = 0; t < tracks.size(); ++t) {
    for (std::size_t o = 0; tracks[t].is_active && o < observations.size(); ++o) {
      const bool is_strong = observations[o].confidence > strong_confidence;
      if (!is_strong && !tracks[t].is_confirmed) continue;
      if (const auto cost = tracks[t].compute_match_cost(observations[o], is_strong))
        *end++ = {*cost + (is_strong ? 0 : kWeakPenalty), static_cast<std::uint16_t>(t),
                  static_cast<std::uint16_t>(o)};
    }
  }
  std::sort(scratch, end);
  for (const MatchCandidate* match = scratch; match != end; ++match) {
    TrackState& track = tracks[match->track_index];
    Observation& observation = observations[match->observation_index];
    if (track.is_matched || observation.is_assigned) continue;
    observation.is_assigned = true;
    track.correct(observation, time, observation.confidence > strong_confidence,
                  is_overlapped(observation.box, track, tracks));
  }
}

}  // namespace snellen::detail

// Finds this frame's faces for a fraction of a whole detection: it searches a few windows for new faces, and
// follows each known face in a small window of its own.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

namespace snellen::detail {

class FaceLocator {
 public:
  /// @param search_times  As for SearchScheduler.
  FaceLocator(WindowDetector detector, double* search_times, double search_period, float strong_confidence)
      : detector_(std::move(detector)),
        scheduler_(search_times, detector_.get_unit_side(), search_period),
        strong_confidence_(strong_confidence) {}

  /// Compares the frame with the one before, and moves `tracks` to their predicted positions.
  void begin_frame(const FrameContext& frame, std::optional<int> min_face_size, Span<TrackState> tracks) {
    const Size size = frame.image.size();
    const Box bounds = to_box(to_rect(size));
    const Thumbnail previous = thumbnail_;
    thumbnail_.sample(frame.image);
    const bool is_first = frame_size_ == Size{};
    const FrameMotion motion =
        is_first ? FrameMotion{} : GlobalMotionEstimator(previous, thumbnail_).estimate();
    has_searched_ = false;
    is_new_size_ = size != frame_size_;
    for (TrackState& track : tracks) {
      if (!track.is_active) continue;
      if (is_new_size_) {
        track.rescale({bounds.x2 / static_cast<float>(frame_size_.width),
                       bounds.y2 / static_cast<float>(frame_size_.height)});
      }
      track.predict(frame.step, {motion.shift.x * bounds.x2, motion.shift.y * bounds.y2});
      track.is_after_cut = track.is_after_cut || motion.is_cut;
      const Point centre = track.motion.position;
      track.is_outside = centre.x < 0 || centre.y < 0 || centre.x > bounds.x2 || centre.y > bounds.y2;
    }
    if (is_new_size_) {
      frame_size_ = size;
      // Smaller faces start no track, so a much higher resolution than theirs would be wasted.
      const ObjectSizes resolved = detector_.get_object_sizes();
      first_scale_ = std::min(select_first_scale(size, resolved, min_face_size),
                              1.25 * resolved.min / min_face_size.value_or(kDefaultMinFaceSize));
      scheduler_.reset(size, first_scale_, resolved.max, thumbnail_);
    }
    scheduler_.record_changes(thumbnail_, frame.time);
  }

  /// The next frame is searched whole, as the first is.
  void reset() { frame_size_ = {}; }

  /// Whether this frame is the first of its size, and so is searched whole.
  bool is_new_size() const { return is_new_size_; }

  /// Whether search() has run the detector on this frame.
  bool has_searched() const { return has_searched_; }

  void invalidate(const Box& box, double time) { scheduler_.invalidate(box, time); }

  const WindowDetector& get_detector() const { return detector_; }

  Status search(const FrameContext& frame, ObservationList& observations) {
    // A window costs about this much beyond its pixels.
    const double overhead_area = 3.0 * detector_.get_unit_side() * detector_.get_unit_side();
    for (double budget = scheduler_.get_area_budget(frame.step); budget > 0 || is_new_size_;) {
      const std::optional<Window> window = scheduler_.take_due_window(frame.time);
      if (!window) break;
      has_searched_ = true;
      budget -= static_cast<double>(window->input_size.area()) + overhead_area;
      if (Status status = detector_.detect(frame, {&*window, 1}, observations); !status) return status;
    }
    return {};
  }

  /// A narrow window usually suffices. After a miss, or for a lost face, one of twice the side follows. In a
  /// crowd the tracks take turns, so that following costs at most about half of a whole detection.
  Status follow(const FrameContext& frame, Span<TrackState> tracks, ObservationList& observations) const {
    const double unit_area = 1.0 * detector_.get_unit_side() * detector_.get_unit_side();
    const double frame_units =
        static_cast<double>(frame_size_.area()) * first_scale_ * first_scale_ / unit_area;
    const double budget =
        std::max(kMinFollowBudget, frame_units / 4) * std::max(1.0, frame.step / kNominalStepSeconds);
    for (const int units : {1, 2}) {
      std::array<Window, std::size_t{SearchScheduler::kTileOverlaps} * SearchScheduler::kTileOverlaps>
          windows;
      std::size_t count = 0;
      for (int spent = 0; spent < budget;) {
        TrackState* const track = find_stalest(tracks, units, frame.time);
        if (track == nullptr) break;
        track->followed_units = units;
        const std::optional<Window> window = make_face_window(*track, units);
        if (!window || is_observed(*track, observations)) continue;
        spent += units * units;
        windows[count++] = *window;
        if (static_cast<int>(count) < WindowDetector::get_max_window_count(units)) continue;
        if (Status status = detector_.detect(frame, {windows.data(), std::exchange(count, 0)}, observations);
            !status)
          return status;
      }
      if (Status status = detector_.detect(frame, {windows.data(), count}, observations); !status)
        return status;
    }
    return {};
  }

 private:
  static constexpr double kMinFollowBudget = 16;  ///< In windows of the unit side.
  static constexpr double kNominalStepSeconds = 0.1;

  /// A square whose input has `units` unit sides; nothing if the face is predicted far outside the frame.
  std::optional<Window> make_face_window(const TrackState& track, int units) const {
    constexpr float kSidesPerUnit = 1.75F;
    const Point centre = track.motion.position;
    const float side = kSidesPerUnit * static_cast<float>(units) * track.side;
    const Box square{centre.x - side / 2, centre.y - side / 2, centre.x + side / 2, centre.y + side / 2};
    if (!(clip_box(square, frame_size_).area() > square.area() / 16)) return std::nullopt;
    const int length = std::max(2, static_cast<int>(std::min<float>(side, kMaxImageSide)));
    Window window =
        make_window(frame_size_, centre, {length, length}, 1.0 * units * detector_.get_unit_side() / length);
    // A detector that knows close-ups can take a whole small window for a face.
    window.max_face_side = 2 * track.side;
    return window;
  }

  bool is_observed(const TrackState& track, const ObservationList& observations) const {
    const Span<Observation> items = observations.get_items();
    return std::any_of(items.begin(), items.end(), [&](const Observation& each) {
      return compute_iou(each.box, track.latest.box) > 0.3F &&
             track.compute_match_cost(each, each.confidence > strong_confidence_);
    });
  }

  /// Of the tracks that are due for a window of `units`, the one that has waited longest. One that has been
  /// lost for a while is tried less often.
  static TrackState* find_stalest(Span<TrackState> tracks, int units, double time) {
    constexpr double kMaxRetrySeconds = 0.15;
    TrackState* stalest = nullptr;
    for (TrackState& track : tracks) {
      const bool is_due =
          track.is_lost ? units == 2 && track.followed_units == 0 : track.followed_units == units - 1;
      const double retry_seconds = std::min(kMaxRetrySeconds, (track.follow_time - track.match_time) / 2);
      if (!track.is_active || !is_due || time - track.follow_time < retry_seconds) continue;
      if (stalest == nullptr || track.follow_time < stalest->follow_time) stalest = &track;
    }
    return stalest;
  }

  WindowDetector detector_;
  SearchScheduler scheduler_;
  float strong_confidence_;
  Thumbnail thumbnail_{};
  Size frame_size_;
  double first_scale_ = 1;
  bool is_new_size_ = false;
  bool has_searched_ = false;
};

}  // namespace snellen::detail

namespace snellen::detail {

/// The arrays whose sizes follow from the options.
struct TrackerArrays {
  Span<TrackState> tracks;
  Span<Track> reported;
  Span<Observation> observations;
  MatchCandidate* matches;
  double* search_times;
  ShotTable shots;

  TrackerArrays(BumpAllocator& allocator, const TrackOptions& options, int unit_side)
      : tracks(allocate_array<TrackState>(allocator, options.max_tracks)),
        reported(allocate_array<Track>(allocator, tracks.size())),
        observations(allocate_array<Observation>(allocator, 2 * tracks.size() + 32)),
        matches(allocator.allocate<MatchCandidate>(
            static_cast<std::ptrdiff_t>(tracks.size() * observations.size()))),
        search_times(allocator.allocate<double>(static_cast<std::ptrdiff_t>(
            SearchScheduler::get_max_tile_count(options.max_frame_side, unit_side)))),
        shots(allocator, options) {}
};

class TrackerState {
 public:
  /// @param scratch  64-byte aligned, and large enough for `detector` and for `assessor`.
  TrackerState(const WindowDetector& detector, FaceAssessor assessor, const TrackOptions& options,
               float confidence, const TrackerArrays& arrays, Span<std::uint8_t> scratch, Threads threads)
      : options_(options),
        confidence_(confidence),
        tracks_(arrays.tracks),
        reported_(arrays.reported),
        observations_(arrays.observations.begin(), static_cast<int>(arrays.observations.size())),
        matches_(arrays.matches),
        shots_(arrays.shots),
        locator_(detector, arrays.search_times, options.search_period_seconds, confidence),
        assessor_(std::move(assessor)),
        scratch_(scratch),
        workspace_(scratch.begin(), scratch.size(), std::move(threads)) {}

  Span<const Track> get_tracks() const { return {reported_.begin(), reported_count_}; }
  Span<const BestShot> get_shots() const { return shots_.get_delivered(); }
  bool is_over_capacity() const { return time_ < over_capacity_until_; }

  Status update(const ImageView& image, double seconds) {
    shots_.clear_delivered();
    if (Status status = check_frame(image, seconds); !status) return status;
    // Frames that share a timestamp still take turns in the search. The upper bound keeps the clock precise.
    const double step = previous_seconds_ && seconds > *previous_seconds_
                            ? std::clamp(seconds - *previous_seconds_, 1e-4, 1e5)
                            : 1.0 / 30;
    time_ += step;
    previous_seconds_ = seconds;
    stamp_ = {frame_count_++, seconds};
    const FrameContext frame{image, time_, step, scratch_, workspace_.threads()};
    locator_.begin_frame(frame, options_.min_face_size, tracks_);
    observations_.clear();
    Status status = locator_.search(frame, observations_);
    if (status) status = locator_.follow(frame, tracks_, observations_);
    if (!status) return status;

    associate(tracks_, observations_.get_items(), confidence_, time_, matches_);
    end_lost_tracks();
    start_tracks();
    status = assess_tracks(frame);
    report_tracks(image.size());
    return status;
  }

  void flush() {
    shots_.clear_delivered();
    for (std::size_t i = 0; i < tracks_.size(); ++i) end_track(i);
    reported_count_ = 0;
    previous_seconds_.reset();
    over_capacity_until_ = 0;
    locator_.reset();
  }

 private:
  /// How long a track that misses its face is still expected to find it again.
  static constexpr double kClaimSeconds = 0.3;

  Status check_frame(const ImageView& image, double seconds) const {
    if (Status status = image.check(); !status) return status;
    if (std::max(image.size().width, image.size().height) > options_.max_frame_side) {
      return make_error(ErrorCode::too_large,
                        {"frame size is ", describe(image.size()), "; expected at most ",
                         options_.max_frame_side, " pixels per side (max_frame_side)"});
    }
    if (!is_finite(static_cast<float>(seconds)))
      return make_error(ErrorCode::invalid_argument,
                        {"the timestamp is ", std::to_string(seconds), "; expected a finite value"});
    if (previous_seconds_ && seconds < *previous_seconds_) {
      return make_error(ErrorCode::invalid_argument,
                        {"the timestamp is ", std::to_string(seconds),
                         "; expected at least the previous frame's, ", std::to_string(*previous_seconds_)});
    }
    return {};
  }

  void end_track(std::size_t index) {
    TrackState& track = tracks_[index];
    if (!std::exchange(track.is_active, false)) return;
    if (track.is_confirmed) shots_.deliver(index, ShotReason::track_ended);
    locator_.invalidate(track.latest.box, time_);
  }

  void end_lost_tracks() {
    for (std::size_t i = 0; i < tracks_.size(); ++i) {
      TrackState& track = tracks_[i];
      if (!track.is_active) continue;
      if (track.is_matched) {
        shots_[i].shot.last = stamp_;
        continue;
      }
      if (track.followed_units > 0) {
        track.is_lost = true;
        track.follow_time = time_;
      }
      if (track.is_lost && (!track.is_confirmed || time_ - track.match_time > options_.lost_timeout_seconds))
        end_track(i);
    }
  }

  /// A box on a track's face is a duplicate, or that face after an abrupt change, as behind a hand.
  bool is_claimed(const Observation& observation) const {
    return std::any_of(tracks_.begin(), tracks_.end(), [&](const TrackState& track) {
      return track.is_active && !track.is_after_cut && time_ - track.match_time < kClaimSeconds &&
             compute_intersection_area(observation.box, track.latest.box) >
                 0.4F * std::min(observation.box.area(), track.latest.box.area());
    });
  }

  /// Whether `candidate` may be the face that a confirmed track has just missed.
  bool is_near_missed_track(const TrackState& candidate) const {
    return std::any_of(tracks_.begin(), tracks_.end(), [&](const TrackState& track) {
      const Point offset{track.motion.position.x - candidate.motion.position.x,
                         track.motion.position.y - candidate.motion.position.y};
      return track.is_active && track.is_confirmed && !track.is_matched &&
             time_ - track.match_time < kClaimSeconds && std::hypot(offset.x, offset.y) < 2 * track.side;
    });
  }

  /// The largest faces first, so that no track is evicted in the frame that starts it.
  void start_tracks() {
    constexpr float kEvictionRatio = 1.15F;  // Or faces of equal size would evict each other by turns.
    const float min_side = 0.8F * static_cast<float>(options_.min_face_size.value_or(kDefaultMinFaceSize));
    while (Observation* const observation = find_largest_unassigned()) {
      observation->is_assigned = true;
      const float side = get_longer_side(observation->box);
      if (side < min_side || is_claimed(*observation)) continue;
      const auto get_rank = [](const TrackState& track) { return track.is_active ? track.side : 0; };
      TrackState* const smallest = std::min_element(
          tracks_.begin(), tracks_.end(),
          [&](const TrackState& a, const TrackState& b) { return get_rank(a) < get_rank(b); });
      if (smallest->is_active) {
        // The excess faces are only seen again by the search.
        over_capacity_until_ = time_ + 1.5 * options_.search_period_seconds + 1e-5;
        locator_.invalidate(observation->box, time_);
        if (side <= kEvictionRatio * smallest->side) continue;
      }
      const auto index = static_cast<std::size_t>(smallest - tracks_.begin());
      end_track(index);
      smallest->start(*observation, time_);
      shots_.start(index, stamp_);
    }
  }

  Observation* find_largest_unassigned() const {
    Observation* largest = nullptr;
    for (Observation& each : observations_.get_items()) {
      if (each.is_assigned || each.confidence <= confidence_) continue;
      if (largest == nullptr || get_longer_side(each.box) > get_longer_side(largest->box)) largest = &each;
    }
    return largest;
  }

  float compute_priority(std::size_t index) {
    const TrackState& track = tracks_[index];
    const ShotTable::Slot& slot = shots_[index];
    if (!track.is_active || !track.is_matched || slot.latest_assessment.time == time_) return 0;
    if (!track.is_confirmed) return 1 + track.side;
    const bool can_improve = !slot.is_delivered && !is_overlapped(track.latest.box, track, tracks_);
    return slot.latest_assessment.compute_priority(track, can_improve ? slot.shot.face.quality : 2, time_);
  }

  /// Scoring is the dearest step, so a frame takes only its most urgent faces.
  Status assess_tracks(const FrameContext& frame) {
    const auto matched_count = std::count_if(tracks_.begin(), tracks_.end(), [](const TrackState& track) {
      return track.is_active && track.is_matched;
    });
    double budget = std::max(locator_.has_searched() ? 1.0 : 2.0, static_cast<double>(matched_count) / 4) *
                    std::max(1.0, 12 * frame.step - 0.01);
    if (locator_.is_new_size()) budget = static_cast<double>(tracks_.size());
    for (int count = 1; count <= budget; ++count) {
      std::size_t most_urgent = 0;
      float max_priority = 0;
      for (std::size_t i = 0; i < tracks_.size(); ++i) {
        if (const float priority = compute_priority(i); priority > max_priority) {
          max_priority = priority;
          most_urgent = i;
        }
      }
      if (max_priority == 0) break;
      if (Status status = assess_track(frame, most_urgent); !status) return status;
    }
    return {};
  }

  Status assess_track(const FrameContext& frame, std::size_t index) {
    constexpr int kConfirmingMatchCount = 3;
    TrackState& track = tracks_[index];
    ShotTable::Slot& slot = shots_[index];
    const Result<LandmarkEstimate> refined =
        track.is_confirmed && WindowDetector::is_precise(track.latest, frame.image.size())
            ? LandmarkEstimate{}
            : locator_.get_detector().refine(frame, track.latest);
    if (!refined) return refined.error();
    slot.latest_assessment = {time_, slot.latest_assessment.quality, track.side, track.latest.confidence,
                              track.latest.appearance};
    if (!track.is_confirmed) {
      // A second detection at another scale rejects most false detections at once.
      if (refined->confidence <= confidence_) {
        end_track(index);
        return {};
      }
      const bool is_certain = refined->confidence > (1 + 2 * confidence_) / 3 && !is_near_missed_track(track);
      if (!is_certain && track.strong_match_count < kConfirmingMatchCount) return {};
    }
    Face face{track.latest.box, track.latest.confidence, 0,
              refined->confidence > 0 ? refined->landmarks : track.latest.landmarks};
    if (Status status = assessor_.assess(frame.image, &face, 1, workspace_); !status) return status;
    slot.latest_face = face;
    slot.latest_assessment.quality = face.quality;
    // Where two faces overlap, the crop may show the other one.
    const bool is_eligible = !slot.has_shot || !is_overlapped(face.box, track, tracks_);
    if (is_eligible && shots_.offer(index, frame.image, face, stamp_))
      track.best_appearance = track.latest.appearance;
    if (!track.is_confirmed && slot.has_shot) {
      track.is_confirmed = true;
      slot.shot.track_id = ++track_count_;
    }
    return {};
  }

  void report_tracks(Size frame_size) {
    reported_count_ = 0;
    for (std::size_t i = 0; i < tracks_.size(); ++i) {
      const TrackState& track = tracks_[i];
      if (!track.is_active || !track.is_confirmed) continue;
      shots_.deliver_if_due(i, stamp_.seconds);
      const ShotTable::Slot& slot = shots_[i];
      Track report{slot.shot.track_id, slot.latest_face, !track.is_lost, slot.shot.face.quality};
      report.face.box = clip_box(track.latest.box, frame_size);
      report.face.confidence = track.latest.confidence;
      report.face.landmarks = track.latest.landmarks;
      // An insertion sort by id.
      std::size_t position = reported_count_++;
      for (; position > 0 && reported_[position - 1].id > report.id; --position)
        reported_[position] = reported_[position - 1];
      reported_[position] = report;
    }
  }

  TrackOptions options_;
  float confidence_;
  Span<TrackState> tracks_;
  Span<Track> reported_;
  std::size_t reported_count_ = 0;
  ObservationList observations_;
  MatchCandidate* matches_;
  ShotTable shots_;
  FaceLocator locator_;
  FaceAssessor assessor_;
  Span<std::uint8_t> scratch_;
  Workspace workspace_;
  std::optional<double> previous_seconds_;
  double time_ = 0;
  double over_capacity_until_ = 0;
  FrameStamp stamp_;
  std::int64_t frame_count_ = 0;
  std::int64_t track_count_ = 0;
};

}  // namespace snellen::detail

namespace snellen {

/// It keeps no frame, owns no thread, and allocates nothing after create(). It is movable, and not
/// thread-safe.
class FaceTracker {
 public:
  /// @param finder       Supplies the models and the defect thresholds.
  /// @param memory       Null, or `memory_size` bytes at any alignment that outlive the tracker, which then
  ///                     allocates nothing at all.
  /// @param memory_size  At least get_memory_bytes().
  /// @return The tracker; an error of get_memory_bytes(); or `out_of_memory`.
  static Result<FaceTracker> create(const FaceFinder& finder, const TrackOptions& options = {},
                                    Threads threads = {}, void* memory = nullptr,
                                    std::size_t memory_size = 0) {
    const auto layout = plan_memory(finder, options, threads.count);
    if (!layout) return layout.error();
    Result<Bytes> owned_memory = memory == nullptr ? Bytes::allocate(layout->total_bytes) : Bytes();
    if (!owned_memory) return owned_memory.error();
    if (memory == nullptr) {
      memory = owned_memory->data();
    } else if (memory_size < layout->total_bytes) {
      return detail::make_error(ErrorCode::out_of_memory, {"memory_size is ", memory_size,
                                                           "; expected at least ", layout->total_bytes});
    } else {
      std::align(Bytes::kAlignment, 1, memory, memory_size);
    }
    detail::BumpAllocator allocator(static_cast<std::uint8_t*>(memory));
    auto* const storage = allocator.allocate<Storage>(1);
    const detail::WindowDetector detector = make_window_detector(finder, options);
    const detail::TrackerArrays arrays(allocator, options, detector.get_unit_side());
    const Span<std::uint8_t> scratch(static_cast<std::uint8_t*>(memory) + allocator.get_used_bytes(),
                                     layout->scratch_bytes);
    return FaceTracker(new (storage)
                           Storage{*std::move(owned_memory),
                                   {detector, finder.assessor_, options, get_confidence(finder, options),
                                    arrays, scratch, std::move(threads)}});
  }

  /// @return The memory that a tracker needs, beside its models; `invalid_argument` for an invalid option or
  /// thread count; `unsupported` if the detector has no landmarks or no object sizes; or `too_large`.
  static Result<std::size_t> get_memory_bytes(const FaceFinder& finder, const TrackOptions& options = {},
                                              int thread_count = 1) {
    const auto layout = plan_memory(finder, options, thread_count);
    if (!layout) return layout.error();
    return layout->total_bytes;
  }

  /// Processes the next frame. Its size and format may differ from the last one's.
  /// @param seconds  The frame's timestamp, from any origin. It may equal the last one.
  /// @return Success; `invalid_argument` for an invalid view, or a timestamp that is earlier than the last or
  /// not finite; `too_large` past `max_frame_side`. Such a frame is ignored, and the tracks are unchanged.
  Status update(const ImageView& frame, double seconds) {
    if (!storage_) return Error{ErrorCode::invalid_argument, "the tracker has been moved from"};
    return storage_->state.update(frame, seconds);
  }

  /// Ends every track, and delivers its shot. The next frame starts a new stream, with any timestamp.
  void flush() {
    if (storage_) storage_->state.flush();
  }

  /// @return The live tracks, in ascending id. They are valid until the next update() or flush().
  Span<const Track> get_tracks() const {
    return storage_ ? storage_->state.get_tracks() : Span<const Track>();
  }

  /// @return The shots that the last update() or flush() delivered, valid until the next. A track gives one.
  Span<const BestShot> get_shots() const {
    return storage_ ? storage_->state.get_shots() : Span<const BestShot>();
  }

  /// @return Whether the latest search found more faces than `max_tracks`.
  bool is_over_capacity() const { return storage_ && storage_->state.is_over_capacity(); }

 private:
  /// It lies at the start of the tracker's memory.
  struct Storage {
    Bytes owned_memory;
    detail::TrackerState state;
  };

  struct StorageDeleter {
    void operator()(Storage* storage) const {
      const Bytes memory = std::move(storage->owned_memory);
      storage->~Storage();
    }
  };

  struct MemoryLayout {
    std::size_t scratch_bytes;
    std::size_t total_bytes;
  };

  explicit FaceTracker(Storage* storage) : storage_(storage) {}

  static float get_confidence(const FaceFinder& finder, const TrackOptions& options) {
    return options.confidence.value_or(finder.get_runner().get_settings().confidences[finder.label_]);
  }

  static detail::WindowDetector make_window_detector(const FaceFinder& finder, const TrackOptions& options) {
    return {finder.get_runner(), get_confidence(finder, options) / 2};
  }

  /// Views whose resizing needs the most scratch memory. Planning reads no pixels.
  static std::array<ImageView, 4> make_largest_frames(int side) {
    static constexpr std::uint8_t kPixel = 0;
    const Plane plane{&kPixel};
    const ImageView yuv({side, side}, PixelFormat::i420, plane, plane, plane);
    const ImageView rgba({side, side}, PixelFormat::rgba, plane);
    return {yuv, yuv.turned(1), rgba, rgba.turned(1)};
  }

  static Result<MemoryLayout> plan_memory(const FaceFinder& finder, const TrackOptions& options,
                                          int thread_count) {
    if (Status status = options.check(); !status) return status.error();
    const detail::YoloSettings& settings = finder.get_runner().get_settings();
    if (!settings.has_landmarks || !settings.object_sizes) {
      return Error{ErrorCode::unsupported,
                   "tracking needs a detector with landmarks and object_sizes, such as ra-yolo-pico"};
    }
    const detail::WindowDetector detector = make_window_detector(finder, options);
    const std::array<ImageView, 4> frames = make_largest_frames(std::max(options.max_frame_side, 1024));
    Result<std::size_t> scratch_bytes =
        detector.get_scratch_bytes({frames.data(), frames.size()}, thread_count);
    for (const ImageView& frame : frames) {
      if (!scratch_bytes) break;
      const auto bytes = finder.assessor_.get_scratch_bytes(frame, 1);
      if (!bytes || *bytes > *scratch_bytes) scratch_bytes = bytes;
    }
    if (!scratch_bytes) return scratch_bytes.error();
    // The crops alone can exceed a 32-bit address space.
    if (const auto size = detail::to_addressable_size(2 * detail::ShotTable::get_crop_bytes(options)); !size)
      return size.error();
    detail::BumpAllocator allocator(nullptr);
    allocator.allocate<Storage>(1);
    static_cast<void>(detail::TrackerArrays(allocator, options, detector.get_unit_side()));
    return MemoryLayout{*scratch_bytes, Bytes::kAlignment + allocator.get_used_bytes() + *scratch_bytes};
  }

  std::unique_ptr<Storage, StorageDeleter> storage_;
};

}  // namespace snellen

// Per-layer timing.

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace snellen {

/// Summed over calls and threads.
struct LayerTime {
  std::string name;
  std::string method;
  double seconds = 0;
  double operations = 0;  ///< Multiplications and additions, as a direct convolution would do them.
  double executed = 0;    ///< Operations executed: fewer with Winograd, more with padding.
  double peak = 0;        ///< One core's peak operations a second in this layer's number type, or 0.
};

namespace detail {

/// The micro-kernel's operations a second, on operands that stay in the L1 cache.
inline double measure_peak_rate(const GemmConfig& config) {
  constexpr int kPixelCount = 48;
  constexpr int kStepCount = 32;
  constexpr int kGroupCount = 4;
  constexpr int kCallCount = 50;
  const std::vector<ChannelBlock> zeros(std::size_t{2} * kStepCount * kGroupCount);
  const std::array<std::int32_t, kStepCount> step_offsets{};
  std::vector<ChannelBlock> output(std::size_t{2} * kPixelCount);
  GemmParams params{};
  params.input = params.weights = reinterpret_cast<const std::uint8_t*>(zeros.data());
  params.step_offsets = step_offsets.data();
  params.step_count = params.k_block = kStepCount;
  params.k_group_count = kGroupCount;
  params.pixel_count = kPixelCount;
  params.block_count = config.nr_blocks;
  params.weight_scale = params.bias = zeros.data();
  params.output = reinterpret_cast<std::uint8_t*>(output.data());
  params.output_block_stride = kPixelCount * sizeof(ChannelBlock);
  const auto run_calls = [&] {
    for (int call = 0; call < kCallCount; ++call) config.run_gemm(params);
  };
  double min_seconds = 1;
  for (int iteration = 0; iteration < 100; ++iteration)
    min_seconds = std::min(min_seconds, measure_seconds(run_calls));
  return 2.0 * kCallCount * kPixelCount * kStepCount * kGroupCount * config.k_group * config.nr_blocks *
         kBlockChannels / min_seconds;
}

inline std::string describe_method(const Conv& conv) {
  return std::string(conv.algorithm == ConvAlgorithm::winograd ? "winograd " : "direct ") + conv.gemm->name;
}

/// LayerTime::operations, for an output of `size`.
inline double count_operations(const Conv& conv, Size size) {
  return 2.0 * size.area() * conv.kernel_size * conv.kernel_size * conv.input.channel_count *
         conv.output.channel_count;
}

/// LayerTime::executed, for an output of `size`.
inline double count_executed_operations(const Conv& conv, Size size) {
  const int point_count = winograd::get_point_count(conv.get_winograd_variant());
  const int tile_size = winograd::get_tile_size(conv.get_winograd_variant());
  const double gemm_rows = conv.algorithm != ConvAlgorithm::winograd
                               ? static_cast<double>(size.area())
                               : 1.0 * ceil_div(size.width, tile_size) * ceil_div(size.height, tile_size) *
                                     point_count * point_count;
  return 2 * gemm_rows * conv.get_step_count() * conv.k_group_count * conv.gemm->k_group *
         conv.output.get_plane_count() * kBlockChannels;
}

}  // namespace detail

/// Accumulates the time of each layer. Pass it to Workspace::set_profile.
class Profile : public detail::Observer {
 public:
  /// @return The layers, in the order that they first ran. Measuring the peaks takes some milliseconds.
  std::vector<LayerTime> layers() const {
    std::map<const detail::GemmConfig*, double> peaks;
    std::vector<LayerTime> times;
    for (const Entry& entry : entries_) {
      times.push_back(entry.time);
      if (entry.gemm == nullptr) continue;
      double& peak = peaks[entry.gemm];
      if (peak == 0) peak = detail::measure_peak_rate(*entry.gemm);
      times.back().peak = peak;
    }
    return times;
  }

  void on_conv(const detail::Conv& conv, const detail::Tensor& output, double seconds) override {
    const std::scoped_lock lock(lock_);
    Entry& entry = find_or_add_entry(conv.name);
    if (entry.gemm == nullptr) {
      entry.time.method = detail::describe_method(conv);
      entry.gemm = conv.gemm;
    }
    entry.time.seconds += seconds;
    entry.time.operations += detail::count_operations(conv, output.rect.size());
    entry.time.executed += detail::count_executed_operations(conv, output.rect.size());
  }

  void on_step(const char* step, double seconds) override {
    const std::scoped_lock lock(lock_);
    find_or_add_entry(step).time.seconds += seconds;
  }

 private:
  struct Entry {
    LayerTime time;
    const detail::GemmConfig* gemm = nullptr;
  };

  Entry& find_or_add_entry(std::string_view name) {
    for (Entry& entry : entries_) {
      if (entry.time.name == name) return entry;
    }
    entries_.emplace_back().time.name = name;
    return entries_.back();
  }

  detail::SpinLock lock_;
  std::vector<Entry> entries_;
};

}  // namespace snellen

// Last, since the single header holds each file where it is first included.
#ifndef SNELLEN_NO_DECODE
// Decodes JPEG, PNG, BMP and PNM files to upright RGB. Error messages do not include the path.

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

// The BMP decoder. stb_image's accepts truncated files, reads missing palette entries from uninitialised
// memory, and from 2.28 misplaces pixel data that does not directly follow the header.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>

// BMP's RLE4 and RLE8 compression.

#include <cstdint>

// Bounds-checked read access to a file's bytes.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace snellen::detail {

/// Out-of-range bytes read as zero. A parser calls contains() where the difference matters.
class ByteSpan {
 public:
  ByteSpan() = default;
  ByteSpan(const void* data, std::size_t size) : data_(static_cast<const std::uint8_t*>(data)), size_(size) {}

  const std::uint8_t* data() const { return data_; }
  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  bool contains(std::uint64_t offset, std::uint64_t count) const {
    return offset <= size_ && count <= size_ - offset;
  }
  std::uint8_t operator[](std::uint64_t offset) const { return offset < size_ ? data_[offset] : 0; }

  /// Clipped to this span.
  ByteSpan subspan(std::uint64_t offset, std::uint64_t count = UINT64_MAX) const {
    if (offset >= size_) return {};
    return {data_ + offset, static_cast<std::size_t>(std::min<std::uint64_t>(count, size_ - offset))};
  }

  bool matches(std::uint64_t offset, std::string_view text) const {
    const ByteSpan actual = subspan(offset, text.size());
    return std::string_view(reinterpret_cast<const char*>(actual.data_), actual.size_) == text;
  }

  std::uint32_t read_big_endian(std::uint64_t offset, int byte_count) const {
    std::uint32_t value = 0;
    for (int i = 0; i < byte_count; ++i) value = value << 8 | (*this)[offset + i];
    return value;
  }

  std::uint32_t read_little_endian(std::uint64_t offset, int byte_count) const {
    std::uint32_t value = 0;
    for (int i = byte_count - 1; i >= 0; --i) value = value << 8 | (*this)[offset + i];
    return value;
  }

 private:
  const std::uint8_t* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace snellen::detail

namespace snellen::detail {

/// Reads element `position` of an array of 1-, 4- or 8-bit palette indices, most significant bits first.
inline std::uint32_t read_packed_index(ByteSpan bytes, std::uint64_t position, std::uint32_t bit_depth) {
  return (bytes[position * bit_depth / 8] >> (8 - bit_depth - position * bit_depth % 8)) &
         ((1U << bit_depth) - 1);
}

/// Calls `write_pixel(x, row, palette_index)` for each coded pixel, which may lie outside the image. Returns
/// whether the end-of-bitmap code was reached.
///
/// A code is a count and a byte to repeat. After a count of 0, that byte is an escape: end of row (0), end of
/// bitmap (1), a move by the next two bytes (2), or a count of literal pixels, which are padded to two bytes.
template <class WritePixel>
bool decode_bmp_rle(ByteSpan codes, std::uint32_t bit_depth, const WritePixel& write_pixel) {
  std::uint64_t x = 0;
  std::uint64_t row = 0;
  while (codes.contains(0, 2)) {
    const std::uint32_t count = codes[0];
    const std::uint32_t escape = codes[1];
    std::uint32_t code_size = 2;
    if (count > 0) {
      for (std::uint32_t i = 0; i < count; ++i)
        write_pixel(x++, row, read_packed_index(codes.subspan(1), i % (8 / bit_depth), bit_depth));
    } else if (escape == 0) {
      x = 0;
      ++row;
    } else if (escape == 1) {
      return true;
    } else if (escape == 2) {
      x += codes[2];
      row += codes[3];
      code_size += 2;
    } else {
      for (std::uint32_t i = 0; i < escape; ++i)
        write_pixel(x++, row, read_packed_index(codes.subspan(2), i, bit_depth));
      code_size += 2 * ceil_div(escape * bit_depth, 16U);
    }
    codes = codes.subspan(code_size);
  }
  return false;
}

}  // namespace snellen::detail

// The errors of the image decoders. No message contains text from the file.

namespace snellen::detail {

/// "the FORMAT file PROBLEM" and then `cause`.
[[gnu::cold, gnu::noinline]] inline Error make_image_error(const char* format, const char* problem,
                                                           MessageParts cause) {
  Error error = make_error(ErrorCode::bad_image, {"the ", format, " file ", problem});
  for (const MessagePart& part : cause) part.append_to(error.message);
  return error;
}

[[gnu::cold]] inline Error make_truncated_image_error(const char* format) {
  return make_image_error(format, "is truncated", {});
}

/// Each of `cause` is a string or an integer.
template <class... Parts>
[[gnu::cold, gnu::noinline]] Error make_corrupt_image_error(const char* format, Parts... cause) {
  return make_image_error(format, "is corrupt: ", {cause...});
}

template <class... Parts>
[[gnu::cold, gnu::noinline]] Error make_unsupported_image_error(const char* format, Parts... feature) {
  return make_image_error(format, "uses an unsupported feature: ", {feature...});
}

}  // namespace snellen::detail

// The result of validating an image file's structure, before any pixel is decoded.

#include <cstdint>

namespace snellen::detail {

struct ImageHeader {
  std::int64_t width = 0;  ///< As stored, before the orientation is applied.
  std::int64_t height = 0;
  int orientation = 1;  ///< The EXIF orientation, 1 to 8.
};

}  // namespace snellen::detail

// Converts a file decoder's samples to 8-bit RGB: rescales 16-bit samples and composites transparent pixels.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace snellen {

/// A file's transparent pixels are composited over this grey level.
inline constexpr std::uint8_t kBackgroundLevel = 128;

/// The layout of a decoder's interleaved samples.
struct SampleLayout {
  Size size;
  int channel_count = 3;          ///< 1: grey. 2: grey and alpha. 3: RGB. 4: RGBA.
  std::ptrdiff_t stride = 0;      ///< Samples between row starts; 0 means width * channel_count.
  bool is_premultiplied = false;  ///< Whether colours are already multiplied by alpha.
  int significant_bits = 0;       ///< Of 16-bit samples, as in PNG's sBIT; 0 if the file does not state it.
};

namespace detail {

/// Composites one 8-bit sample over kBackgroundLevel.
inline std::uint8_t composite_sample(std::uint32_t colour, std::uint32_t alpha,
                                     bool is_premultiplied = false) {
  const std::uint32_t sum = colour * (is_premultiplied ? 255 : alpha) + kBackgroundLevel * (255 - alpha);
  return static_cast<std::uint8_t>(std::min<std::uint32_t>(255, (sum + 127) / 255));
}

/// Maps 0..max_value to 0..255.
inline std::uint8_t rescale_sample(std::uint32_t value, std::uint32_t max_value) {
  return static_cast<std::uint8_t>((value * 255 + max_value / 2) / max_value);
}

/// Decides whether 16-bit samples span the full range, as the file formats require, or hold fewer bits in
/// their low end, as many camera SDKs write them.
class SampleRangeDetector {
 public:
  /// `significant_bits` is as in SampleLayout.
  explicit SampleRangeDetector(int significant_bits)
      : is_depth_stated_(significant_bits > 0),
        bits_(is_depth_stated_ ? significant_bits : kMaxUnstatedBits) {}

  /// A dark sample that was scaled up from `bits_` has at most 1 in its remaining low bits, and one that was
  /// scaled up from 8 bits is a multiple of 257.
  void add(std::uint32_t sample) {
    max_sample_ = std::max(max_sample_, sample);
    uses_low_bits_ = uses_low_bits_ || ((sample & (0xFFFFU >> bits_)) > 1 && sample % 257 != 0);
  }

  /// The value of white, or an error if the file does not determine it.
  Result<std::uint32_t> get_max_value() const {
    const std::uint32_t low_aligned_max = (1U << bits_) - 1;
    if (max_sample_ > low_aligned_max || !uses_low_bits_) return 0xFFFFU;
    if (is_depth_stated_) return low_aligned_max;
    return make_error(
        ErrorCode::bad_image,
        {"the bit depth is ambiguous: the largest 16-bit sample is ", max_sample_,
         ", so the image is nearly black or holds 12-bit or narrower data; scale the samples to "
         "65535, or state the depth in PNG's sBIT or PNM's maxval"});
  }

 private:
  static constexpr int kMaxUnstatedBits = 12;

  bool is_depth_stated_;
  int bits_;
  std::uint32_t max_sample_ = 0;
  bool uses_low_bits_ = false;
};

[[gnu::noinline]] inline Status check_sample_layout(const void* samples, const SampleLayout& layout) {
  if (samples == nullptr) return make_error(ErrorCode::invalid_argument, {"samples is a null pointer"});
  if (Status status = check_size(layout.size); !status) return status;
  if (Status status = check_range("channel_count", layout.channel_count, 1, 4); !status) return status;
  const int row_size = layout.size.width * layout.channel_count;
  if (layout.stride != 0 && layout.stride < row_size)
    return make_error(ErrorCode::invalid_argument,
                      {"stride is ", layout.stride, "; expected 0, or at least ", row_size});
  return check_range("significant_bits", layout.significant_bits, 0, 16);
}

/// Calls `visit(rgb, alpha)` for each pixel in row-major order. `alpha` points to the alpha sample, and is
/// null if the layout has none.
template <class Sample, class Visit>
void for_each_pixel(const Sample* samples, const SampleLayout& layout, Visit visit) {
  const int channel_count = layout.channel_count;
  const int channel_stride = channel_count >= 3 ? 1 : 0;
  const std::ptrdiff_t stride = layout.stride != 0 ? layout.stride : layout.size.width * channel_count;
  for (int y = 0; y < layout.size.height; ++y) {
    const Sample* pixel = samples + y * stride;
    for (int x = 0; x < layout.size.width; ++x, pixel += channel_count) {
      visit(std::array{pixel[0], pixel[channel_stride], pixel[2 * channel_stride]},
            channel_count % 2 == 0 ? pixel + channel_count - 1 : nullptr);
    }
  }
}

/// `rescale_colour` and `rescale_alpha` map a sample to 8 bits.
template <class Sample, class Rescale>
Result<Image> composite_samples(const Sample* samples, const SampleLayout& layout, Rescale rescale_colour,
                                Rescale rescale_alpha) {
  Result<Image> image = Image::allocate(layout.size);
  if (!image) return image;
  std::uint8_t* output = image->data();
  for_each_pixel(samples, layout, [&](std::array<Sample, 3> colour, const Sample* alpha_sample) {
    const std::uint8_t alpha = alpha_sample != nullptr ? rescale_alpha(*alpha_sample) : 255;
    for (const Sample sample : colour) {
      const std::uint8_t level = rescale_colour(sample);
      *output++ = alpha == 255 ? level : composite_sample(level, alpha, layout.is_premultiplied);
    }
  });
  return image;
}

}  // namespace detail

/// Converts 8-bit `samples` to RGB, compositing any alpha over kBackgroundLevel, as decode_image() does. It
/// is for programs that add their own file decoders.
/// @return `invalid_argument` or `too_large` for an invalid `layout`, or `out_of_memory`.
inline Result<Image> convert_samples(const std::uint8_t* samples, const SampleLayout& layout) {
  if (const Status status = detail::check_sample_layout(samples, layout); !status) return status.error();
  const auto identity = [](std::uint8_t sample) { return sample; };
  return detail::composite_samples(samples, layout, identity, identity);
}

/// As above, for 16-bit `samples` in native byte order. White is 65535, unless they are all in the low
/// `layout.significant_bits` bits.
/// @return Also `bad_image` if they are all in the low 12 bits and `layout.significant_bits` is 0.
inline Result<Image> convert_samples(const std::uint16_t* samples, const SampleLayout& layout) {
  if (const Status status = detail::check_sample_layout(samples, layout); !status) return status.error();
  detail::SampleRangeDetector range(layout.significant_bits);
  std::uint32_t max_alpha = 0;
  detail::for_each_pixel(samples, layout,
                         [&](std::array<std::uint16_t, 3> colour, const std::uint16_t* alpha) {
                           for (const std::uint16_t sample : colour) range.add(sample);
                           if (alpha != nullptr) max_alpha = std::max<std::uint32_t>(max_alpha, *alpha);
                         });
  const Result<std::uint32_t> white = range.get_max_value();
  if (!white) return white.error();
  const auto make_rescale = [](std::uint32_t max_value) {
    return [max_value](std::uint16_t sample) { return detail::rescale_sample(sample, max_value); };
  };
  return detail::composite_samples(samples, layout, make_rescale(*white),
                                   make_rescale(max_alpha <= *white ? *white : 0xFFFF));
}

}  // namespace snellen

namespace snellen::detail {

/// The file is a 14-byte file header, an info header that starts with its own size, channel masks or a
/// palette, and the pixel data.
class BmpDecoder {
 public:
  explicit BmpDecoder(ByteSpan file)
      : file_(file),
        pixel_offset_(file.read_little_endian(10, 4)),
        info_size_(file.read_little_endian(14, 4)),
        is_os2_(info_size_ == 12),
        width_(read_dimension(0)),
        height_(read_dimension(1)),
        bit_depth_(file.read_little_endian(is_os2_ ? 24 : 28, 2)),
        compression_(is_os2_ ? kUncompressed : file.read_little_endian(30, 4)),
        palette_(file.subspan(0, pixel_offset_).subspan(14 + info_size_)),
        pixels_(file.subspan(pixel_offset_)) {}

  [[gnu::cold]] Result<ImageHeader> read_header() const {
    if (!file_.contains(0, 18) || !file_.contains(14, info_size_)) return make_truncated_image_error("BMP");
    if (!is_os2_ && info_size_ < 40)
      return make_unsupported_image_error("BMP", "an info header of ", info_size_, " bytes");
    if (!is_compression_supported()) {
      return make_unsupported_image_error("BMP", "compression ", compression_, " at bit depth ", bit_depth_);
    }
    const ImageHeader header{width_, std::abs(height_)};
    if (width_ <= 0 || height_ == 0) return header;  // The caller reports an empty size.
    if (pixel_offset_ < 14 + info_size_)
      return make_corrupt_image_error("BMP", "the pixel data overlaps the header");
    if (!has_all_rows()) return make_truncated_image_error("BMP");
    if (bit_depth_ <= 8 && palette_.empty()) return make_corrupt_image_error("BMP", "the palette is missing");
    if (compression_ == kBitFields &&
        (pixel_offset_ < kMaskOffset + 12 ||
         std::min({read_mask(0).max_value, read_mask(1).max_value, read_mask(2).max_value}) == 0))
      return make_corrupt_image_error("BMP", "a colour mask is missing or zero");
    return header;
  }

  /// Requires a successful read_header().
  [[gnu::noinline]] Result<Image> decode(Size size) const {
    Result<Image> image = Image::allocate(size);
    if (!image) return image;
    const std::array masks{read_mask(0), read_mask(1), read_mask(2)};
    const ChannelMask alpha_mask = find_alpha_mask();
    const auto width = static_cast<std::uint64_t>(size.width);
    const auto height = static_cast<std::uint64_t>(size.height);
    const auto write_pixel = [&](std::uint64_t x, std::uint64_t row, std::uint32_t value) {
      if (x >= width || row >= height) return;
      std::uint8_t* const rgb = image->data() + 3 * ((height_ < 0 ? row : height - 1 - row) * width + x);
      for (std::uint32_t c = 0; c < 3; ++c) {
        rgb[c] = bit_depth_ <= 8 ? palette_[value * (is_os2_ ? 3 : 4) + 2 - c] : masks[c].extract(value);
      }
      if (alpha_mask.max_value == 0) return;
      for (int c = 0; c < 3; ++c) rgb[c] = composite_sample(rgb[c], alpha_mask.extract(value));
    };
    // RLE can skip pixels, which this loop sets to palette entry 0.
    for (std::uint64_t row = 0; row < height; ++row) {
      const ByteSpan bytes = is_rle() ? ByteSpan() : pixels_.subspan(row * get_stride());
      for (std::uint64_t x = 0; x < width; ++x) write_pixel(x, row, read_pixel(bytes, x));
    }
    if (is_rle()) decode_bmp_rle(pixels_, bit_depth_, write_pixel);
    return image;
  }

 private:
  enum Compression : std::uint32_t { kUncompressed, kRle8, kRle4, kBitFields };

  /// The masks have this file offset whether they are inside the info header or follow it.
  static constexpr std::uint64_t kMaskOffset = 54;

  struct ChannelMask {
    std::uint32_t max_value;
    int shift = 0;

    explicit ChannelMask(std::uint32_t mask) : max_value(mask) {
      for (; max_value > 0 && max_value % 2 == 0; max_value /= 2) ++shift;
    }

    /// The channel of `pixel`, rescaled to 8 bits.
    std::uint8_t extract(std::uint32_t pixel) const {
      const std::uint64_t value = (pixel >> shift) & max_value;
      return static_cast<std::uint8_t>(max_value == 255 ? value : (value * 255 + max_value / 2) / max_value);
    }
  };

  std::int64_t read_dimension(int index) const {
    const int byte_count = is_os2_ ? 2 : 4;
    return static_cast<std::int32_t>(file_.read_little_endian(18 + byte_count * index, byte_count));
  }

  bool is_rle() const { return compression_ == kRle8 || compression_ == kRle4; }

  bool is_compression_supported() const {
    if (is_rle()) return bit_depth_ == (compression_ == kRle8 ? 8 : 4);
    if (bit_depth_ == 16 || bit_depth_ == 32)
      return compression_ == kUncompressed || compression_ == kBitFields;
    return compression_ == kUncompressed &&
           (bit_depth_ == 1 || bit_depth_ == 4 || bit_depth_ == 8 || bit_depth_ == 24);
  }

  ChannelMask read_mask(int channel) const {
    if (compression_ == kBitFields)
      return ChannelMask(file_.read_little_endian(kMaskOffset + 4 * channel, 4));
    return ChannelMask(bit_depth_ == 16 ? 0x7C00U >> (5 * channel) : 0xFF0000U >> (8 * channel));
  }

  /// Zero for an opaque image. Some writers declare an alpha mask and leave every alpha zero.
  ChannelMask find_alpha_mask() const {
    if (compression_ != kBitFields || info_size_ < 56) return ChannelMask(0);
    const ChannelMask mask = read_mask(3);
    for (std::int64_t row = 0; mask.max_value != 0 && row < std::abs(height_); ++row) {
      const ByteSpan bytes = pixels_.subspan(row * get_stride());
      for (std::int64_t x = 0; x < width_; ++x) {
        if (mask.extract(read_pixel(bytes, x)) != 0) return mask;
      }
    }
    return ChannelMask(0);
  }

  std::uint64_t get_row_bytes() const {
    return ceil_div<std::uint64_t>(static_cast<std::uint64_t>(width_) * bit_depth_, 8);
  }
  std::uint64_t get_stride() const { return round_up<std::uint64_t>(get_row_bytes(), 4); }

  /// Some writers omit the padding of the last row.
  bool has_all_rows() const {
    if (is_rle()) return decode_bmp_rle(pixels_, bit_depth_, [](auto... /*pixel*/) {});
    return pixels_.contains(0, get_row_bytes()) && (pixels_.size() - get_row_bytes()) / get_stride() + 1 >=
                                                       static_cast<std::uint64_t>(std::abs(height_));
  }

  std::uint32_t read_pixel(ByteSpan row, std::uint64_t x) const {
    return bit_depth_ <= 8 ? read_packed_index(row, x, bit_depth_)
                           : row.read_little_endian(x * bit_depth_ / 8, static_cast<int>(bit_depth_ / 8));
  }

  ByteSpan file_;
  std::uint64_t pixel_offset_;
  std::uint64_t info_size_;
  bool is_os2_;
  std::int64_t width_;
  std::int64_t height_;  ///< Negative if the top row is stored first.
  std::uint32_t bit_depth_;
  std::uint32_t compression_;
  ByteSpan palette_;  ///< In BGR order. An index past its end is black.
  ByteSpan pixels_;
};

}  // namespace snellen::detail

// The JPEG decoder: validates the segments, which stb_image does not, then has stb_image decode the pixels.

#include <cstdint>
#include <optional>

// The state that a JPEG's segments build up: the frame, its tables, and the coefficients that scans have
// coded. stb_image does not check that a scan's tables exist, or that the scans are complete.

#include <algorithm>
#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>

// The Huffman tables of ITU-T T.81, annex K. Motion JPEG frames use them and omit their DHT segment.

#include <cstdint>

namespace snellen::detail::jpeg {

/// A DHT segment that defines tables 0 and 1 of both classes.
inline constexpr std::uint8_t kDefaultDhtSegment[] = {
    // clang-format off
    0xFF, 0xC4, 0x01, 0xA2,
    // Luminance DC, table K.3.
    0x00, 0x00, 0x01, 0x05, 0x01, 0x01, 0x01, 0x01, 0x01, 0x01, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00,
    0x00, 0x01, 0x02, 0x03, 0x04, 0x05, 0x06, 0x07, 0x08, 0x09, 0x0A, 0x0B,
    // Luminance AC, table K.5.
    0x10, 0x00, 0x02, 0x01, 0x03, 0x03, 0x02, 0x04, 0x03, 0x05, 0x05, 0x04, 0x04, 0x00, 0x00, 0x01, 0x7D,
    0x01, 0x02, 0x03, 0x00, 0x04, 0x11, 0x05, 0x12, 0x21, 0x31, 0x41, 0x06, 0x13, 0x51, 0x61, 0x07, 0x22,
    0x71, 0x14, 0x32, 0x81, 0x91, 0xA1, 0x08, 0x23, 0x42, 0xB1, 0xC1, 0x15, 0x52, 0xD1, 0xF0, 0x24, 0x33,
    0x62, 0x72, 0x82, 0x09, 0x0A, 0x16, 0x17, 0x18, 0x19, 0x1A, 0x25, 0x26, 0x27, 0x28, 0x29, 0x2A, 0x34,
    0x35, 0x36, 0x37, 0x38, 0x39, 0x3A, 0x43, 0x44, 0x45, 0x46, 0x47, 0x48, 0x49, 0x4A, 0x53, 0x54, 0x55,
    0x56, 0x57, 0x58, 0x59, 0x5A, 0x63, 0x64, 0x65, 0x66, 0x67, 0x68, 0x69, 0x6A, 0x73, 0x74, 0x75, 0x76,
    0x77, 0x78, 0x79, 0x7A, 0x83, 0x84, 0x85, 0x86, 0x87, 0x88, 0x89, 0x8A, 0x92, 0x93, 0x94, 0x95, 0x96,
    0x97, 0x98, 0x99, 0x9A, 0xA2, 0xA3, 0xA4, 0xA5, 0xA6, 0xA7, 0xA8, 0xA9, 0xAA, 0xB2, 0xB3, 0xB4, 0xB5,
    0xB6, 0xB7, 0xB8, 0xB9, 0xBA, 0xC2, 0xC3, 0xC4, 0xC5, 0xC6, 0xC7, 0xC8, 0xC9, 0xCA, 0xD2, 0xD3, 0xD4,
    0xD5, 0xD6, 0xD7, 0xD8, 0xD9, 0xDA, 0xE1, 0xE2, 0xE3, 0xE4, 0xE5, 0xE6, 0xE7, 0xE8, 0xE9, 0xEA, 0xF1,
    0xF2, 0xF3, 0xF4, 0xF5, 0xF6, 0xF7, 0xF8, 0xF9, 0xFA,
    // Chrominance DC, table K.4.
    0x01, 0x00, 0x03, 0x01, 0x01, 0x01, 0x01, 0x01, 0x01, 0x01, 0x01, 0x01, 0x00, 0x00, 0x00, 0x00, 0x00,
    0x00, 0x01, 0x02, 0x03, 0x04, 0x05, 0x06, 0x07, 0x08, 0x09, 0x0A, 0x0B,
    // Chrominance AC, table K.6.
    0x11, 0x00, 0x02, 0x01, 0x02, 0x04, 0x04, 0x03, 0x04, 0x07, 0x05, 0x04, 0x04, 0x00, 0x01, 0x02, 0x77,
    0x00, 0x01, 0x02, 0x03, 0x11, 0x04, 0x05, 0x21, 0x31, 0x06, 0x12, 0x41, 0x51, 0x07, 0x61, 0x71, 0x13,
    0x22, 0x32, 0x81, 0x08, 0x14, 0x42, 0x91, 0xA1, 0xB1, 0xC1, 0x09, 0x23, 0x33, 0x52, 0xF0, 0x15, 0x62,
    0x72, 0xD1, 0x0A, 0x16, 0x24, 0x34, 0xE1, 0x25, 0xF1, 0x17, 0x18, 0x19, 0x1A, 0x26, 0x27, 0x28, 0x29,
    0x2A, 0x35, 0x36, 0x37, 0x38, 0x39, 0x3A, 0x43, 0x44, 0x45, 0x46, 0x47, 0x48, 0x49, 0x4A, 0x53, 0x54,
    0x55, 0x56, 0x57, 0x58, 0x59, 0x5A, 0x63, 0x64, 0x65, 0x66, 0x67, 0x68, 0x69, 0x6A, 0x73, 0x74, 0x75,
    0x76, 0x77, 0x78, 0x79, 0x7A, 0x82, 0x83, 0x84, 0x85, 0x86, 0x87, 0x88, 0x89, 0x8A, 0x92, 0x93, 0x94,
    0x95, 0x96, 0x97, 0x98, 0x99, 0x9A, 0xA2, 0xA3, 0xA4, 0xA5, 0xA6, 0xA7, 0xA8, 0xA9, 0xAA, 0xB2, 0xB3,
    0xB4, 0xB5, 0xB6, 0xB7, 0xB8, 0xB9, 0xBA, 0xC2, 0xC3, 0xC4, 0xC5, 0xC6, 0xC7, 0xC8, 0xC9, 0xCA, 0xD2,
    0xD3, 0xD4, 0xD5, 0xD6, 0xD7, 0xD8, 0xD9, 0xDA, 0xE2, 0xE3, 0xE4, 0xE5, 0xE6, 0xE7, 0xE8, 0xE9, 0xEA,
    0xF2, 0xF3, 0xF4, 0xF5, 0xF6, 0xF7, 0xF8, 0xF9, 0xFA,
    // clang-format on
};

}  // namespace snellen::detail::jpeg

// Splits a JPEG file into its marker segments (ITU-T T.81, annex B).

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>

namespace snellen::detail::jpeg {

/// The second byte of each marker; the first is 0xFF.
enum Marker : std::uint8_t {
  kSof0 = 0xC0,  ///< Start of a baseline frame.
  kSof2 = 0xC2,  ///< Start of a progressive frame.
  kDht = 0xC4,   ///< Huffman tables.
  kSof9 = 0xC9,  ///< The first of the arithmetic-coded frame types.
  kSof15 = 0xCF,
  kRst0 = 0xD0,  ///< The first of the eight restart markers.
  kRst7 = 0xD7,
  kEoi = 0xD9,    ///< End of image.
  kSos = 0xDA,    ///< Start of scan.
  kDqt = 0xDB,    ///< Quantization tables.
  kDri = 0xDD,    ///< Restart interval.
  kApp0 = 0xE0,   ///< JFIF.
  kApp1 = 0xE1,   ///< EXIF.
  kApp14 = 0xEE,  ///< Adobe's colour transform.
};

constexpr bool is_restart_marker(std::uint8_t marker) {
  return marker >= kRst0 && marker <= kRst7;
}

/// The offset of the first marker at or after `offset`, or the size of `data`. 0xFF 0x00 is a stuffed data
/// byte and 0xFF 0xFF starts with a fill byte.
inline std::size_t find_marker(ByteSpan data, std::size_t offset) {
  for (; offset + 1 < data.size(); ++offset) {
    const void* match = std::memchr(data.data() + offset, 0xFF, data.size() - 1 - offset);
    if (match == nullptr) break;
    offset = static_cast<std::size_t>(static_cast<const std::uint8_t*>(match) - data.data());
    if (data[offset + 1] != 0 && data[offset + 1] != 0xFF) return offset;
  }
  return data.size();
}

struct Segment {
  std::uint8_t marker = 0;
  ByteSpan bytes;         ///< The marker, the length field and the payload.
  ByteSpan entropy_data;  ///< After an SOS: everything up to the next segment, including restart markers.
  std::int64_t restart_count = 0;

  ByteSpan get_payload() const { return bytes.subspan(4); }
};

/// Extraneous bytes between segments are skipped, as libjpeg skips them.
class SegmentReader {
 public:
  explicit SegmentReader(ByteSpan file) : file_(file) { skip_to_next_segment(2); }

  /// The marker of the segment that read_segment() will return, or 0 at the end of the file.
  std::uint8_t peek_marker() const { return file_[offset_ + 1]; }

  /// Empty at EOI, at the end of the file, or if the file ends inside the segment.
  [[gnu::noinline]] std::optional<Segment> read_segment() {
    const std::size_t length = file_.read_big_endian(offset_ + 2, 2);
    if (peek_marker() == kEoi || !file_.contains(offset_, 4) || !file_.contains(offset_ + 2, length))
      return std::nullopt;
    Segment segment{peek_marker(), file_.subspan(offset_, 2 + length), {}};
    const std::size_t begin = offset_ + 2 + length;
    segment.restart_count = skip_to_next_segment(begin);
    std::size_t end = offset_;
    while (end > begin && file_[end - 1] == 0xFF) --end;
    if (segment.marker == kSos) segment.entropy_data = file_.subspan(begin, end - begin);
    return segment;
  }

 private:
  /// Returns the number of restart markers skipped.
  [[gnu::noinline]] std::int64_t skip_to_next_segment(std::size_t offset) {
    std::int64_t restart_count = 0;
    for (offset_ = find_marker(file_, offset); is_restart_marker(peek_marker()); ++restart_count)
      offset_ = find_marker(file_, offset_ + 2);
    return restart_count;
  }

  ByteSpan file_;
  std::size_t offset_ = 0;
};

}  // namespace snellen::detail::jpeg

namespace snellen::detail::jpeg {

struct ScanComponent {
  std::size_t index = 0;  ///< In the frame header.
  int blocks_per_mcu = 0;
  ByteSpan dc_table, ac_table;  ///< The number of codes of each length from 1 to 16, then their symbols.
};

struct Scan {
  std::array<ScanComponent, 4> components;
  std::size_t component_count = 0;
  int first_coefficient = 0;
  int last_coefficient = 63;
  bool is_refinement = false;  ///< Whether it adds one bit to coefficients of an earlier scan.
  std::int64_t mcu_count = 0;
  std::int64_t mcus_per_interval = 0;  ///< Between restart markers; `mcu_count` if there are none.
};

class Frame {
 public:
  Frame() {
    static_cast<void>(add_huffman_tables(ByteSpan(kDefaultDhtSegment, sizeof kDefaultDhtSegment).subspan(4)));
  }

  /// Reads any segment other than SOS.
  [[gnu::cold]] Status add_segment(const Segment& segment) {
    const ByteSpan payload = segment.get_payload();
    if (segment.bytes.size() < 4)
      return make_corrupt_image_error("JPEG", "a segment's length is ", segment.bytes.size() - 2,
                                      "; expected at least 2");
    if (segment.marker == kDht) return add_huffman_tables(payload);
    if (segment.marker >= kSof0 && segment.marker <= kSof15)
      return read_frame_header(segment.marker, payload);
    if (segment.marker == kDri) restart_interval_ = payload.read_big_endian(0, 2);
    // Each quantization table is a precision and id, then 64 values of one or two bytes.
    for (ByteSpan table = payload; segment.marker == kDqt && !table.empty();
         table = table.subspan(table[0] < 16 ? 65 : 129))
      quantization_tables_[table[0] % 16] = true;
    return {};
  }

  /// Reads an SOS segment: a component count, an id and table ids for each component, the coefficient range,
  /// and the successive approximation bits.
  [[gnu::cold]] Result<Scan> add_scan(const Segment& segment) {
    const ByteSpan header = segment.get_payload();
    Scan scan;
    scan.component_count = header[0];
    if (scan.component_count == 0 || scan.component_count > 4)
      return make_corrupt_image_error("JPEG", "a scan's component count is ", header[0], "; expected 1 to 4");
    const ByteSpan selection = header.subspan(1 + 2 * scan.component_count);
    if (is_progressive_) {
      scan.first_coefficient = selection[0];
      scan.last_coefficient = selection[1];
      scan.is_refinement = selection[2] >= 16;
      const bool is_dc = scan.last_coefficient == 0;
      if (scan.first_coefficient > scan.last_coefficient || scan.last_coefficient > 63 ||
          (!is_dc && (scan.first_coefficient == 0 || scan.component_count > 1)))
        return make_corrupt_image_error("JPEG", "a progressive scan's coefficient range is invalid");
    }
    for (std::size_t i = 0; i < scan.component_count; ++i) {
      const Result<ScanComponent> component = read_scan_component(header.subspan(1 + 2 * i), scan);
      if (!component) return component.error();
      scan.components[i] = *component;
      const bool codes_lowest_bit = !is_progressive_ || selection[2] % 16 == 0;
      for (int k = scan.first_coefficient; codes_lowest_bit && k <= scan.last_coefficient; ++k)
        complete_coefficients_[64 * component->index + k] = true;
    }
    // An interleaved scan's MCU holds every component. In a single-component scan, an MCU is one block.
    const Size sampling = scan.component_count == 1 ? get_sampling(scan.components[0].index) : Size{1, 1};
    scan.mcu_count = std::int64_t{ceil_div(get_size().width * sampling.width, 8 * max_sampling_.width)} *
                     ceil_div(get_size().height * sampling.height, 8 * max_sampling_.height);
    scan.mcus_per_interval =
        restart_interval_ > 0 ? restart_interval_ : std::max<std::int64_t>(scan.mcu_count, 1);
    // A DC coefficient takes at least one bit, so a small file cannot cause a large allocation. stb_image
    // stops at the first missing restart marker and leaves the rest of the image unwritten.
    const auto bit_count = 8 * static_cast<std::int64_t>(segment.entropy_data.size());
    if ((scan.first_coefficient == 0 && scan.mcu_count > bit_count) ||
        segment.restart_count + 1 < ceil_div(scan.mcu_count, scan.mcus_per_interval))
      return make_truncated_image_error("JPEG");
    return scan;
  }

  Size get_size() const {
    return {static_cast<int>(header_.read_big_endian(3, 2)), static_cast<int>(header_.read_big_endian(1, 2))};
  }
  std::size_t get_component_count() const { return header_[5]; }
  bool is_progressive() const { return is_progressive_; }

  /// Whether every bit of every coefficient has been coded. A progressive file that is cut between two scans
  /// is otherwise valid, and decodes to a blurred image.
  bool is_complete() const {
    return !header_.empty() && complete_coefficients_.count() == 64 * get_component_count();
  }

 private:
  /// The precision, height, width and component count, then each component's id, sampling factors and
  /// quantization table id.
  [[gnu::cold]] Status read_frame_header(std::uint8_t marker, ByteSpan header) {
    if (marker >= kSof9) return make_unsupported_image_error("JPEG", "arithmetic coding");
    if (marker > kSof2) return make_unsupported_image_error("JPEG", "lossless or hierarchical coding");
    if (!header_.empty()) return make_corrupt_image_error("JPEG", "the frame header is repeated");
    if (header[0] == 12) return make_unsupported_image_error("JPEG", "12-bit samples");
    if (header[5] == 0 || header[5] > 4)
      return make_corrupt_image_error("JPEG", "the component count is ", header[5], "; expected 1 to 4");
    header_ = header;
    is_progressive_ = marker == kSof2;
    for (std::size_t i = 0; i < get_component_count(); ++i) {
      max_sampling_ = {std::max(max_sampling_.width, get_sampling(i).width),
                       std::max(max_sampling_.height, get_sampling(i).height)};
    }
    // Older versions of stb_image read past the rows of such a component.
    for (std::size_t i = 0; i < get_component_count(); ++i) {
      const auto [horizontal, vertical] = get_sampling(i);
      if (horizontal == 0 || vertical == 0 || max_sampling_.width % horizontal != 0 ||
          max_sampling_.height % vertical != 0)
        return make_unsupported_image_error("JPEG", "a non-integer subsampling ratio");
    }
    return {};
  }

  /// Each table is a class and id, 16 code counts, and the symbols. Before 2.28, stb_image overflows a buffer
  /// if there are over 256.
  [[gnu::cold]] Status add_huffman_tables(ByteSpan tables) {
    while (!tables.empty()) {
      std::size_t code_count = 0;
      for (std::size_t length = 1; length <= 16; ++length) code_count += tables[length];
      if (code_count > 256)
        return make_corrupt_image_error("JPEG", "a Huffman table's code count is ", code_count,
                                        "; expected at most 256");
      if (tables[0] / 16 > 1 || tables[0] % 16 > 3 || !tables.contains(17, code_count))
        return make_corrupt_image_error("JPEG", "a DHT segment is invalid");
      huffman_tables_[tables[0] / 16][tables[0] % 16] = tables.subspan(1, 16 + code_count);
      tables = tables.subspan(17 + code_count);
    }
    return {};
  }

  [[gnu::cold]] Result<ScanComponent> read_scan_component(ByteSpan entry, const Scan& scan) const {
    std::size_t index = 0;
    while (index < get_component_count() && header_[6 + 3 * index] != entry[0]) ++index;
    if (index == get_component_count())
      return make_corrupt_image_error("JPEG", "a scan's component id is ", entry[0],
                                      "; expected an id in the frame header");
    const auto get_table = [&](int table_class, int id) {
      return id < 4 ? huffman_tables_[table_class][id] : ByteSpan();
    };
    const ScanComponent component{
        index, scan.component_count == 1 ? 1 : static_cast<int>(get_sampling(index).area()),
        get_table(0, entry[1] / 16), get_table(1, entry[1] % 16)};
    if ((scan.first_coefficient == 0 && !scan.is_refinement && component.dc_table.empty()) ||
        (scan.last_coefficient > 0 && component.ac_table.empty()))
      return make_corrupt_image_error("JPEG", "a Huffman table is missing");
    if (!quantization_tables_[header_[8 + 3 * index]])
      return make_corrupt_image_error("JPEG", "a quantization table is missing");
    return component;
  }

  Size get_sampling(std::size_t component) const {
    return {header_[7 + 3 * component] / 16, header_[7 + 3 * component] % 16};
  }

  ByteSpan header_;
  bool is_progressive_ = false;
  Size max_sampling_{1, 1};
  std::int64_t restart_interval_ = 0;
  std::array<std::array<ByteSpan, 4>, 2> huffman_tables_{};  ///< By class (DC or AC), then id.
  std::bitset<256> quantization_tables_;
  std::bitset<256> complete_coefficients_;  ///< By component, then coefficient.
};

}  // namespace snellen::detail::jpeg

// Presents a validated JPEG to stb_image, through its I/O callbacks, in a form that it reads correctly.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

// Compiles stb_image into snellen::detail::stb. A program may include its own copy, with any options, before
// or after this one: every macro that the two share is saved here and restored at the end.

// stb_image's own includes come first, so that they are not expanded inside the namespace.
// NOLINTBEGIN(modernize-deprecated-headers)
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
// NOLINTEND(modernize-deprecated-headers)
#ifdef __SSE2__
#include <emmintrin.h>
#elif defined(__ARM_NEON)
#include <arm_neon.h>
#endif

// stb_image's allocator. Without a size limit, stb_image inflates a PNG to gigabytes whatever its header
// says; without zero-filling, a corrupt file can make it output uninitialised memory.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace snellen::detail {

struct StbAllocator {
  std::uint64_t max_block_size = 0;
  bool exceeded_limit = false;
  bool is_out_of_memory = false;

  /// As std::realloc, but new bytes are zero.
  void* reallocate(void* block, std::size_t old_size, std::size_t size) {
    if (size > max_block_size) {
      exceeded_limit = true;
      return nullptr;
    }
    const bool is_new = block == nullptr;
    void* const result = is_new ? std::calloc(size > 0 ? size : 1, 1) : std::realloc(block, size);
    if (result == nullptr) {
      is_out_of_memory = true;
    } else if (!is_new && size > old_size) {
      std::memset(static_cast<char*>(result) + old_size, 0, size - old_size);
    }
    return result;
  }
};

/// Thread-local, since stb_image passes no context to its allocator.
inline StbAllocator& get_stb_allocator() {
  thread_local StbAllocator allocator;
  return allocator;
}

}  // namespace snellen::detail

// clang-format off
#define SNELLEN_PRAGMA(text) _Pragma(#text)
#define SNELLEN_PUSH(name) SNELLEN_PRAGMA(push_macro(#name))
#define SNELLEN_POP(name) SNELLEN_PRAGMA(pop_macro(#name))
#define SNELLEN_STB_MACROS(DO) \
  DO(STBI_INCLUDE_STB_IMAGE_H) DO(STB_IMAGE_IMPLEMENTATION) DO(STBIDEF) DO(STBI_ASSERT) \
  DO(STBI_MALLOC) DO(STBI_REALLOC) DO(STBI_REALLOC_SIZED) DO(STBI_FREE) \
  DO(STBI_MAX_DIMENSIONS) DO(STBI_NEON) DO(STBI_SSE2) DO(STBI_SIMD_ALIGN) \
  DO(STBI_FAILURE_USERMSG) DO(STBI_NO_FAILURE_STRINGS) DO(STBI_NO_THREAD_LOCALS) DO(STBI_THREAD_LOCAL) \
  DO(STBI_NO_STDIO) DO(STBI_NO_LINEAR) DO(STBI_NO_ZLIB) DO(STBI_NO_JPEG) \
  DO(STBI_NO_PNG) DO(STBI_NO_BMP) DO(STBI_NO_GIF) DO(STBI_NO_HDR) \
  DO(STBI_NO_PIC) DO(STBI_NO_PNM) DO(STBI_NO_PSD) DO(STBI_NO_TGA) \
  DO(FAST_BITS) DO(stbi__err) DO(STBI_ONLY_JPEG) DO(STBI_ONLY_PNG) \
  DO(STBI_ONLY_BMP) DO(STBI__SSE2) DO(STBI__SIMD_ALIGN) DO(stbi__f2f) DO(stbi_lrot) \
  DO(stbi__vertically_flip_on_load) DO(stbi__unpremultiply_on_load) DO(stbi__de_iphone_flag)
// clang-format on

SNELLEN_STB_MACROS(SNELLEN_PUSH)
#undef STBI_INCLUDE_STB_IMAGE_H
#undef STB_IMAGE_IMPLEMENTATION
#undef STBIDEF
#undef STBI_ASSERT
#undef STBI_MALLOC
#undef STBI_REALLOC
#undef STBI_REALLOC_SIZED
#undef STBI_FREE
#undef STBI_MAX_DIMENSIONS
#undef STBI_NEON
#undef STBI_SSE2
#undef STBI_SIMD_ALIGN
#undef STBI_FAILURE_USERMSG
#undef STBI_NO_FAILURE_STRINGS
#undef STBI_NO_THREAD_LOCALS
#undef STBI_THREAD_LOCAL
#undef STBI_NO_STDIO
#undef STBI_NO_LINEAR
#undef STBI_NO_ZLIB
#undef STBI_NO_JPEG
#undef STBI_NO_PNG
#undef STBI_NO_BMP
#undef STBI_NO_GIF
#undef STBI_NO_HDR
#undef STBI_NO_PIC
#undef STBI_NO_PNM
#undef STBI_NO_PSD
#undef STBI_NO_TGA
#undef FAST_BITS
#undef stbi__err
#undef STBI_ONLY_JPEG
#undef STBI_ONLY_PNG
#undef STBI_ONLY_BMP
#undef STBI__SSE2
#undef STBI__SIMD_ALIGN
#undef stbi__f2f
#undef stbi_lrot
#undef stbi__vertically_flip_on_load
#undef stbi__unpremultiply_on_load
#undef stbi__de_iphone_flag

// The guard skips stb_image's declarations, whose extern "C" linkage would escape the namespace.
#define STBI_INCLUDE_STB_IMAGE_H
#define STB_IMAGE_IMPLEMENTATION
#define STBIDEF [[maybe_unused]] static
#define STBI_ASSERT(condition) static_cast<void>(0)
#define STBI_MALLOC(size) get_stb_allocator().reallocate(nullptr, 0, size)
#define STBI_REALLOC_SIZED(block, old_size, size) get_stb_allocator().reallocate(block, old_size, size)
#define STBI_FREE(block) free(block)
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_NO_STDIO
// STBI_NO_LINEAR stays undefined, since 2.31 does not compile with it.
#ifdef __ARM_NEON
#define STBI_NEON
#endif

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-function"
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wsign-compare"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wstringop-overflow"
#endif

namespace snellen::detail::stb {

// The types from the skipped declarations.
using stbi_uc = unsigned char;
using stbi_us = unsigned short;
struct stbi_io_callbacks {  // NOLINT(readability-identifier-naming)
  int (*read)(void* user, char* data, int size);
  void (*skip)(void* user, int count);
  int (*eof)(void* user);
};
// From 2.31. Only stbi_info2, which is never called, uses these.
struct stbi_info_res {  // NOLINT(readability-identifier-naming)
  int type, x, y, comp, is_16_bit, is_hdr, is_iphone_png;
};
enum { STBI_type_unsupported, STBI_type_jpeg, STBI_type_png };

#if __has_include(<stb_image.h>)
#include <stb_image.h>
#else
#include <stb/stb_image.h>
#endif

/// From 2.31, the version that renamed this macro, a progressive scan stops when the bit reader's lookahead
/// meets a marker, which loses the last blocks before it.
#ifdef STBI__SIMD_ALIGN
inline constexpr bool kStopsAtMarkerLookahead = true;
#else
inline constexpr bool kStopsAtMarkerLookahead = false;
#endif

}  // namespace snellen::detail::stb

#pragma GCC diagnostic pop

SNELLEN_STB_MACROS(SNELLEN_POP)
#undef SNELLEN_STB_MACROS
#undef SNELLEN_POP
#undef SNELLEN_PUSH
#undef SNELLEN_PRAGMA

namespace snellen::detail::jpeg {

/// The stream is SOI, the default Huffman tables, the file's segments that affect the pixels, and EOI.
///
/// If stb_image meets a marker in mid-scan it silently decodes zeros. So the stream itself supplies zeros
/// after each scan, and counts them. When stb_image has decoded every block it skips to the next marker,
/// calling the `eof` callback for each byte; that call ends the zeros.
class StbStream {
 public:
  StbStream(ByteSpan file, int scan_count)
      : reader_(file),
        remaining_scans_(scan_count),
        current_(file.subspan(0, 2)),
        next_(kDefaultDhtSegment, sizeof kDefaultDhtSegment) {}

  static stb::stbi_io_callbacks get_callbacks() { return {read, skip, is_at_end}; }

  /// Whether a scan needed more zeros than the lookahead explains.
  bool has_truncated_scan() const { return zero_count_ > kMaxZeroCount; }
  /// Whether stb_image read past the last scan's data, if only as lookahead.
  bool has_read_past_last_scan() const { return zero_count_ > 0; }
  /// From 2.28, stb_image reports success after it stops at a marker that it cannot process.
  bool has_reached_eoi() const { return has_reached_eoi_; }

 private:
  /// stb_image's lookahead is 4 bytes, and some encoders omit the last byte or two of a scan.
  static constexpr int kMaxZeroCount = 8;

  /// Makes `current_` the next non-empty part of the stream, if there is one.
  void advance() {
    static constexpr std::uint8_t kZero = 0;
    static constexpr std::uint8_t kEoiMarker[] = {0xFF, kEoi};
    if (!next_.empty()) {
      current_ = std::exchange(next_, {});
      is_in_entropy_data_ = is_in_scan_;
    } else if (is_in_scan_ && !has_truncated_scan()) {
      ++zero_count_;
      is_in_entropy_data_ = true;
      current_ = {&kZero, 1};
    } else if (remaining_scans_ > 0 && !has_truncated_scan()) {
      start_next_segment();
    } else if (!std::exchange(has_reached_eoi_, true)) {
      current_ = {kEoiMarker, sizeof kEoiMarker};
    }
  }

  void start_next_segment() {
    Segment segment;
    do {
      segment = *reader_.read_segment();
    } while (!affects_pixels(segment.marker));
    current_ = segment.bytes;
    next_ = segment.entropy_data;
    is_in_scan_ = segment.marker == kSos;
    remaining_scans_ -= is_in_scan_ ? 1 : 0;
    zero_count_ = 0;
  }

  static bool affects_pixels(std::uint8_t marker) {
    return (marker >= kSof0 && marker <= kSof15) || marker == kSos || marker == kDqt || marker == kDri ||
           marker == kApp0 || marker == kApp14;
  }

  ByteSpan take(std::size_t max_count) {
    if (current_.empty()) advance();
    const ByteSpan bytes = current_.subspan(0, max_count);
    current_ = current_.subspan(bytes.size());
    return bytes;
  }

  /// stb_image's format detection rewinds only within its first read, which must hold the 8-byte PNG
  /// signature. So that read continues past SOI.
  static int read(void* self, char* data, int size) {
    auto& stream = *static_cast<StbStream*>(self);
    std::size_t count = 0;
    for (int parts = std::exchange(stream.is_first_read_, false) ? 2 : 1; parts > 0; --parts) {
      const ByteSpan bytes = stream.take(static_cast<std::size_t>(size) - count);
      if (!bytes.empty()) std::memcpy(data + count, bytes.data(), bytes.size());
      count += bytes.size();
    }
    return static_cast<int>(count);
  }

  /// stb_image skips only within a segment. From 2.31 it also passes a negative count when it finishes.
  static void skip(void* self, int count) {
    auto& stream = *static_cast<StbStream*>(self);
    if (count > 0) stream.current_ = stream.current_.subspan(static_cast<std::size_t>(count));
  }

  static int is_at_end(void* self) {
    auto& stream = *static_cast<StbStream*>(self);
    if (std::exchange(stream.is_in_entropy_data_, false)) stream.is_in_scan_ = false;
    return stream.has_reached_eoi_ ? 1 : 0;
  }

  SegmentReader reader_;
  int remaining_scans_;
  ByteSpan current_;
  ByteSpan next_;
  int zero_count_ = 0;
  bool is_first_read_ = true;
  bool is_in_scan_ = false;
  bool is_in_entropy_data_ = false;
  bool has_reached_eoi_ = false;
};

}  // namespace snellen::detail::jpeg

// Finds the exact end of a JPEG's entropy-coded data by parsing its Huffman codes (ITU-T T.81, F.2.2 and
// G.1.2). This slow path is for files with extraneous bytes before a marker, and for files without an EOI
// marker.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace snellen::detail::jpeg {

/// Parses the blocks of one restart interval, without reconstructing their coefficients.
class IntervalParser {
 public:
  IntervalParser(ByteSpan data, const Scan& scan) : data_(data), scan_(scan) {}

  /// `nonzero_mask` has a bit for each of the block's nonzero AC coefficients, which refinement scans need.
  void skip_block(const ScanComponent& component, std::uint64_t& nonzero_mask) {
    if (scan_.first_coefficient == 0)
      read_bits(scan_.is_refinement ? 1 : read_symbol(component.dc_table) % 16);
    int k = std::max(1, scan_.first_coefficient);
    while (k <= scan_.last_coefficient && eob_run_ == 0) {
      const int symbol = read_symbol(component.ac_table);
      const int zero_run = symbol / 16;
      const int magnitude_bits = symbol % 16;
      if (magnitude_bits == 0 && zero_run < 15) {
        const bool is_sequential = scan_.first_coefficient == 0;
        eob_run_ = is_sequential ? 1 : (1 << zero_run) + read_bits(zero_run);
        break;
      }
      read_bits(magnitude_bits);
      k = scan_.is_refinement ? skip_corrections(k, zero_run, nonzero_mask) : k + zero_run;
      if (magnitude_bits > 0 && k < 64) nonzero_mask |= std::uint64_t{1} << k;
      ++k;
    }
    if (eob_run_ == 0) return;
    if (scan_.is_refinement) skip_corrections(k, 64, nonzero_mask);
    --eob_run_;
  }

  /// Whether the parser met an invalid code or read past the data.
  bool has_failed() const { return has_invalid_code_ || is_overrun(); }
  bool is_overrun() const { return offset_ > data_.size(); }
  std::size_t get_consumed_bytes() const { return offset_; }

 private:
  int read_bit() {
    if (bit_count_ == 0) read_byte();
    return (byte_ >> --bit_count_) & 1;
  }

  [[gnu::noinline]] void read_byte() {
    byte_ = data_[offset_++];
    // Any fill bytes, and then the stuffed zero.
    for (std::uint8_t next = byte_; next == 0xFF;) next = data_[offset_++];
    bit_count_ = 8;
  }

  int read_bits(int count) {
    int value = 0;
    for (int i = 0; i < count; ++i) value = 2 * value + read_bit();
    return value;
  }

  /// The codes are canonical: those of one length are consecutive, and follow the shorter ones.
  int read_symbol(ByteSpan table) {
    int rank = 0;
    int symbol_index = 0;
    for (int length = 0; length < 16; ++length) {
      rank = 2 * rank + read_bit();
      if (rank < table[length]) return table[16 + symbol_index + rank];
      rank -= table[length];
      symbol_index += table[length];
    }
    has_invalid_code_ = true;
    return 0;
  }

  /// From coefficient `k`, passes `zero_run` zero coefficients and reads a correction bit for each nonzero
  /// one. Returns the index of the next zero coefficient.
  int skip_corrections(int k, int zero_run, std::uint64_t nonzero_mask) {
    for (; k <= scan_.last_coefficient; ++k) {
      if (((nonzero_mask >> k) & 1) != 0) {
        read_bit();
      } else if (zero_run-- == 0) {
        break;
      }
    }
    return k;
  }

  ByteSpan data_;
  const Scan& scan_;
  std::size_t offset_ = 0;
  std::uint8_t byte_ = 0;
  int bit_count_ = 0;
  int eob_run_ = 0;
  bool has_invalid_code_ = false;
};

/// Copies the intervals of `scan` from `data` to `output`, without the bytes that follow their last blocks.
/// `nonzero_masks` has one element for each MCU of a progressive AC scan, and is null for other scans.
/// Returns the end of the output.
[[gnu::noinline]] inline Result<std::uint8_t*> trim_scan(ByteSpan data, const Scan& scan,
                                                         std::uint64_t* nonzero_masks, std::uint8_t* output) {
  for (std::int64_t mcu = 0; mcu < scan.mcu_count;) {
    const std::size_t marker_offset = find_marker(data, 0);
    IntervalParser parser(data.subspan(0, marker_offset), scan);
    for (const std::int64_t end = std::min(scan.mcu_count, mcu + scan.mcus_per_interval); mcu < end; ++mcu) {
      std::uint64_t unused_mask = 0;
      for (std::size_t i = 0; i < scan.component_count; ++i) {
        for (int block = 0; block < scan.components[i].blocks_per_mcu; ++block)
          parser.skip_block(scan.components[i], nonzero_masks != nullptr ? nonzero_masks[mcu] : unused_mask);
      }
      if (parser.is_overrun()) return make_truncated_image_error("JPEG");
      if (parser.has_failed()) return make_corrupt_image_error("JPEG", "a Huffman code is invalid");
    }
    output = std::copy_n(data.data(), parser.get_consumed_bytes(), output);
    const ByteSpan restart_marker = data.subspan(marker_offset, mcu < scan.mcu_count ? 2 : 0);
    output = std::copy_n(restart_marker.data(), restart_marker.size(), output);
    data = data.subspan(marker_offset + 2);
  }
  return output;
}

/// A copy of the validated `file` in which every scan ends with its last block, and EOI follows the last
/// scan.
[[gnu::cold]] inline Result<Bytes> trim_scans(ByteSpan file) {
  Result<Bytes> copy = Bytes::allocate(file.size() + 2);
  if (!copy) return copy;
  std::uint8_t* output = std::copy_n(file.data(), 2, copy->data());
  std::array<Bytes, 4> nonzero_masks;
  Frame frame;
  for (SegmentReader reader(file); !frame.is_complete();) {
    const Segment segment = *reader.read_segment();
    output = std::copy_n(segment.bytes.data(), segment.bytes.size(), output);
    if (segment.marker != kSos) {
      static_cast<void>(frame.add_segment(segment));
      continue;
    }
    const Scan scan = *frame.add_scan(segment);
    Bytes& masks = nonzero_masks[scan.components[0].index];
    const bool needs_masks = scan.first_coefficient > 0;
    if (needs_masks && masks.size() == 0) {
      Result<Bytes> block = Bytes::allocate(static_cast<std::size_t>(scan.mcu_count) * sizeof(std::uint64_t));
      if (!block) return block;
      masks = *std::move(block);
      std::fill_n(masks.data(), masks.size(), 0);
    }
    const Result<std::uint8_t*> end =
        trim_scan(segment.entropy_data, scan,
                  needs_masks ? reinterpret_cast<std::uint64_t*>(masks.data()) : nullptr, output);
    if (!end) return end.error();
    output = *end;
  }
  // The unused space becomes fill bytes before EOI.
  std::uint8_t* const last_byte = copy->data() + copy->size() - 1;
  std::fill(output, last_byte, 0xFF);
  *last_byte = kEoi;
  return copy;
}

}  // namespace snellen::detail::jpeg

// Limits stb_image's allocations, and translates its failures to errors.

#include <climits>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace snellen::detail {

/// Resets this thread's allocator for a file of `file_size` bytes that holds an image of `size`.
inline Status reset_stb_allocator(std::size_t file_size, Size size) {
  if (file_size > INT_MAX)
    return make_error(ErrorCode::too_large, {"file size is ", file_size, " bytes; expected under 2 GiB"});
  // A valid file's largest block is its compressed data or its rows at 8 bytes per pixel, in a buffer that
  // grows by doubling. JPEG pads each side by at most 32 pixels.
  const auto pixel_count = std::uint64_t{size.width + 32U} * (size.height + 32U);
  get_stb_allocator() = {2 * (file_size + 8 * pixel_count) + 65536};
  return {};
}

[[gnu::cold]] inline Error make_stb_error(const char* format) {
  if (get_stb_allocator().is_out_of_memory) return make_out_of_memory_error();
  if (get_stb_allocator().exceeded_limit)
    return make_corrupt_image_error(format, "the decompressed data is larger than the image");
  // stb_image tries each format in turn, so a failure that sets no reason leaves another format's.
  const std::string_view reason = stb::stbi_failure_reason() != nullptr ? stb::stbi_failure_reason() : "";
  if (reason == "too large") return {ErrorCode::too_large, "the image is too large for stb_image"};
  const bool is_stale = reason.empty() || reason == "bad png sig" || reason == "no SOI";
  return make_corrupt_image_error(format, is_stale ? "the compressed data is invalid" : reason);
}

}  // namespace snellen::detail

// Reads and applies the EXIF orientation.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace snellen {
namespace detail {

/// Precedes the TIFF header in a JPEG's APP1 segment, and in the PNG and WebP chunks of some writers.
inline constexpr std::string_view kExifPrefix{"Exif\0\0", 6};

inline void flip_horizontally(Image& image) {
  for (int y = 0; y < image.size().height; ++y) {
    std::uint8_t* left = image.data() + y * image.stride();
    for (std::uint8_t* right = left + image.stride() - 3; left < right; left += 3, right -= 3) {
      std::swap_ranges(left, left + 3, right);
    }
  }
}

inline void flip_vertically(Image& image) {
  const std::ptrdiff_t stride = image.stride();
  std::uint8_t* top = image.data();
  for (std::uint8_t* bottom = top + (image.size().height - 1) * stride; top < bottom;
       top += stride, bottom -= stride) {
    std::swap_ranges(top, top + stride, bottom);
  }
}

/// Transposes `image` and flips the result along either axis, in one pass.
inline Result<Image> transpose_image(const Image& image, bool flip_x, bool flip_y) {
  const auto [height, width] = image.size();
  Result<Image> result = Image::allocate({width, height});
  if (!result) return result;
  const std::ptrdiff_t source_stride = flip_x ? -image.stride() : image.stride();
  const std::uint8_t* first_row = image.data() + (flip_x ? (width - 1) * image.stride() : 0);
  // The source rows of one column block stay in the cache while the block is written from top to bottom.
  constexpr std::ptrdiff_t kBlockWidth = 64;
  for (std::ptrdiff_t begin = 0; begin < width; begin += kBlockWidth) {
    const std::ptrdiff_t end = std::min<std::ptrdiff_t>(width, begin + kBlockWidth);
    for (std::ptrdiff_t y = 0; y < height; ++y) {
      const std::uint8_t* column = first_row + 3 * (flip_y ? height - 1 - y : y);
      std::uint8_t* row = result->data() + y * result->stride();
      for (std::ptrdiff_t x = begin; x < end; ++x) std::memcpy(row + 3 * x, column + x * source_stride, 3);
    }
  }
  return result;
}

}  // namespace detail

/// Reads the Orientation tag of the EXIF block of `size` bytes at `data`, with or without its "Exif" prefix.
/// @return 1 to 8. A corrupt block, or one without the tag, gives 1 (upright), as in image viewers.
inline int read_exif_orientation(const void* data, std::size_t size) {
  const detail::ByteSpan block(data, size);
  const detail::ByteSpan tiff =
      block.subspan(block.matches(0, detail::kExifPrefix) ? detail::kExifPrefix.size() : 0);
  const bool is_little_endian = tiff.matches(0, "II");
  const auto read_integer = [&](std::uint64_t offset, int byte_count) {
    return is_little_endian ? tiff.read_little_endian(offset, byte_count)
                            : tiff.read_big_endian(offset, byte_count);
  };
  if ((!is_little_endian && !tiff.matches(0, "MM")) || read_integer(2, 2) != 42) return 1;

  // IFD0 is an entry count, then 12-byte entries: tag, type, count, value.
  constexpr std::uint32_t kOrientationTag = 0x0112;
  constexpr std::uint32_t kLongType = 4;
  const std::uint64_t directory = read_integer(4, 4);
  const std::uint32_t entry_count = read_integer(directory, 2);
  for (std::uint64_t i = 0, entry = directory + 2; i < entry_count && tiff.contains(entry, 12);
       ++i, entry += 12) {
    if (read_integer(entry, 2) != kOrientationTag) continue;
    const std::uint32_t value = read_integer(entry + 8, read_integer(entry + 2, 2) == kLongType ? 4 : 2);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

/// Makes upright an `image` that was stored with the EXIF `orientation`. Orientations 1 to 4 work in place;
/// 5 to 8 transpose into a new buffer.
/// @return `invalid_argument` unless `orientation` is 1 to 8 and `image` is non-empty, or `out_of_memory`.
[[gnu::noinline]] inline Result<Image> apply_exif_orientation(Image image, int orientation) {
  if (const Status status = detail::check_range("orientation", orientation, 1, 8); !status)
    return status.error();
  if (const Status status = detail::check_size(image.size()); !status) return status.error();
  const bool flip_x = orientation % 4 >= 2;
  const bool flip_y = (orientation - 1) % 4 >= 2;
  if (orientation >= 5) return detail::transpose_image(image, flip_x, flip_y);
  if (flip_x) detail::flip_horizontally(image);
  if (flip_y) detail::flip_vertically(image);
  return image;
}

}  // namespace snellen

namespace snellen::detail {

class JpegDecoder {
 public:
  explicit JpegDecoder(ByteSpan file) : file_(file) {}

  /// Reads up to the scan that completes the frame. Anything after it is a trailer.
  [[gnu::cold]] Result<ImageHeader> read_header() {
    jpeg::SegmentReader reader(file_);
    while (!frame_.is_complete()) {
      if (reader.peek_marker() == jpeg::kEoi) return make_corrupt_image_error("JPEG", "a scan is missing");
      const std::optional<jpeg::Segment> segment = reader.read_segment();
      if (!segment) return make_truncated_image_error("JPEG");
      const Status status = segment->marker == jpeg::kSos ? add_scan(*segment) : add_segment(*segment);
      if (!status) return status.error();
    }
    has_eoi_ = reader.peek_marker() == jpeg::kEoi;
    // stb_image would read the channels as YCbCr.
    if (frame_.get_component_count() == 4 && !has_adobe_segment_)
      return make_unsupported_image_error("JPEG", "CMYK without an Adobe segment");
    return ImageHeader{frame_.get_size().width, frame_.get_size().height, orientation_.value_or(1)};
  }

  /// Requires a successful read_header().
  [[gnu::noinline]] Result<Image> decode(Size size) const {
    if (stb::kStopsAtMarkerLookahead && frame_.is_progressive() && has_restart_markers_) {
      return make_unsupported_image_error(
          "JPEG",
          "progressive scans with restart markers, which stb_image misreads from 2.31; build with 2.30");
    }
    Result<Image> image = decode_with_stb(file_, size, has_eoi_);
    if (image || image.error().code != ErrorCode::bad_image) return image;
    const Result<Bytes> trimmed = jpeg::trim_scans(file_);
    if (!trimmed) return trimmed.error();
    return decode_with_stb({trimmed->data(), trimmed->size()}, size, true);
  }

 private:
  /// Encoders write about ten. Each scan is a pass over the image, and can take only a few bytes.
  static constexpr int kMaxScanCount = 100;

  [[gnu::cold]] Status add_segment(const jpeg::Segment& segment) {
    const ByteSpan payload = segment.get_payload();
    if (segment.marker == jpeg::kApp14 && payload.matches(0, "Adobe")) has_adobe_segment_ = true;
    if (segment.marker == jpeg::kApp1 && !orientation_ && payload.matches(0, kExifPrefix))
      orientation_ = read_exif_orientation(payload.data(), payload.size());
    return frame_.add_segment(segment);
  }

  [[gnu::cold]] Status add_scan(const jpeg::Segment& segment) {
    if (++scan_count_ > kMaxScanCount)
      return make_error(ErrorCode::too_large, {"the JPEG file has more than ", kMaxScanCount, " scans"});
    const Result<jpeg::Scan> scan = frame_.add_scan(segment);
    if (!scan) return scan.error();
    has_restart_markers_ = has_restart_markers_ || scan->mcus_per_interval < scan->mcu_count;
    return {};
  }

  /// Without EOI the file may have been cut anywhere, so stb_image must not read past the last scan.
  Result<Image> decode_with_stb(ByteSpan file, Size size, bool has_eoi) const {
    if (const Status status = reset_stb_allocator(file.size(), size); !status) return status.error();
    jpeg::StbStream stream(file, scan_count_);
    const stb::stbi_io_callbacks callbacks = jpeg::StbStream::get_callbacks();
    std::uint8_t* const rgb =
        stb::stbi_load_from_callbacks(&callbacks, &stream, &size.width, &size.height, nullptr, 3);
    Image image = Image::adopt(rgb, size);
    if (stream.has_truncated_scan() || (!has_eoi && stream.has_read_past_last_scan()))
      return make_truncated_image_error("JPEG");
    if (rgb == nullptr || !stream.has_reached_eoi()) return make_stb_error("JPEG");
    return image;
  }

  ByteSpan file_;
  jpeg::Frame frame_;
  std::optional<int> orientation_;
  int scan_count_ = 0;
  bool has_adobe_segment_ = false;
  bool has_restart_markers_ = false;
  bool has_eoi_ = false;
};

}  // namespace snellen::detail

// The PNG decoder: validates the chunks, which stb_image does not, then has stb_image decode the pixels.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <utility>

namespace snellen::detail {

/// After the 8-byte signature, each chunk is a length, a type, the data, and a CRC of the type and the data.
class PngDecoder {
 public:
  explicit PngDecoder(ByteSpan file) : file_(file) {}

  [[gnu::cold]] Result<ImageHeader> read_header() {
    for (std::uint64_t offset = 8;;) {
      const std::uint64_t length = file_.read_big_endian(offset, 4);
      if (!file_.contains(offset, length + 12)) return make_truncated_image_error("PNG");
      const ByteSpan chunk = file_.subspan(offset + 4, length + 4);
      if (const Status status = check_critical_chunk(chunk, file_.read_big_endian(offset + 8 + length, 4));
          !status)
        return status.error();
      if (chunk.matches(0, "IHDR") != (offset == 8))
        return make_corrupt_image_error("PNG", "expected one IHDR chunk, at the start");
      if (const Status status = read_chunk(chunk); !status) return status.error();
      if (chunk.matches(0, "IEND")) return header_;
      offset += length + 12;
    }
  }

  /// Requires a successful read_header().
  [[gnu::noinline]] Result<Image> decode(Size size) const {
    if (!has_palette_ && !has_empty_idat_) return decode_pixels(file_, size);
    const Result<Bytes> copy = make_sanitized_copy();
    if (!copy) return copy.error();
    return decode_pixels({copy->data(), copy->size()}, size);
  }

 private:
  static constexpr std::size_t kMaxPaletteBytes = std::size_t{3} * 256;

  /// `chunk` is the type and the data. A critical chunk's type starts with an upper-case letter.
  static Status check_critical_chunk(ByteSpan chunk, std::uint32_t crc) {
    constexpr std::uint8_t kAncillaryBit = 0x20;
    if ((chunk[0] & kAncillaryBit) != 0) return {};
    if (crc32(chunk.data(), chunk.size()) != crc)
      return make_corrupt_image_error("PNG", "a chunk's CRC does not match");
    // stb_image would write an unknown type into a buffer that all threads share.
    for (const char* type : {"IHDR", "PLTE", "IDAT", "IEND"}) {
      if (chunk.matches(0, type)) return {};
    }
    return make_unsupported_image_error(
        "PNG", chunk.matches(0, "CgBI") ? "Apple's CgBI" : "an unknown critical chunk");
  }

  static bool is_empty_idat(ByteSpan chunk) { return chunk.size() == 4 && chunk.matches(0, "IDAT"); }

  Status read_chunk(ByteSpan chunk) {
    constexpr std::uint8_t kColourBit = 2;
    constexpr std::uint8_t kAlphaBit = 4;
    const ByteSpan data = chunk.subspan(4);
    if (chunk.matches(0, "IHDR")) {
      header_ = {data.read_big_endian(0, 4), data.read_big_endian(4, 4)};
      is_16_bit_ = data[8] == 16;
      has_colour_ = (data[9] & kColourBit) != 0;
      has_alpha_ = (data[9] & kAlphaBit) != 0;
    }
    if (chunk.matches(0, "PLTE")) {
      if (std::exchange(has_palette_, true))
        return make_corrupt_image_error("PNG", "the PLTE chunk is repeated");
      if (data.empty() || data.size() > kMaxPaletteBytes || data.size() % 3 != 0)
        return make_corrupt_image_error("PNG", "the PLTE length is ", data.size(),
                                        "; expected a multiple of 3 from 3 to 768");
    }
    if (chunk.matches(0, "sBIT"))
      significant_bits_ = std::min<int>(16, has_colour_ ? std::max({data[0], data[1], data[2]}) : data[0]);
    if (chunk.matches(0, "eXIf")) header_.orientation = read_exif_orientation(data.data(), data.size());
    has_alpha_ = has_alpha_ || chunk.matches(0, "tRNS");
    has_empty_idat_ = has_empty_idat_ || is_empty_idat(chunk);
    return {};
  }

  /// Pads the palette with black, since stb_image reads missing entries from uninitialised memory, and drops
  /// empty IDAT chunks, which it can copy to a null pointer. It does not check CRCs.
  Result<Bytes> make_sanitized_copy() const {
    Result<Bytes> copy = Bytes::allocate(file_.size() + kMaxPaletteBytes);
    if (!copy) return copy;
    std::uint8_t* output = std::copy_n(file_.data(), 8, copy->data());
    for (ByteSpan input = file_.subspan(8);;) {
      const std::size_t length = input.read_big_endian(0, 4);
      const ByteSpan chunk = input.subspan(4, length + 4);
      std::uint8_t* const length_field = output;
      if (!is_empty_idat(chunk)) output = std::copy_n(input.data(), length + 12, output);
      if (chunk.matches(0, "IEND")) return copy;
      if (chunk.matches(0, "PLTE")) {
        length_field[2] = kMaxPaletteBytes / 256;
        length_field[3] = kMaxPaletteBytes % 256;
        output = std::fill_n(output - 4, kMaxPaletteBytes - length + 4, 0);
      }
      input = input.subspan(length + 12);
    }
  }

  Result<Image> decode_pixels(ByteSpan file, Size size) const {
    if (const Status status = reset_stb_allocator(file.size(), size); !status) return status.error();
    const SampleLayout layout{size, has_alpha_ ? 4 : 3, 0, false, significant_bits_};
    const auto load = [&](auto stb_load) {
      return stb_load(file.data(), static_cast<int>(file.size()), &size.width, &size.height, nullptr,
                      layout.channel_count);
    };
    const auto convert = [&](auto* samples) {
      Result<Image> image = samples != nullptr ? convert_samples(samples, layout) : make_stb_error("PNG");
      std::free(samples);
      return image;
    };
    if (is_16_bit_) return convert(load(stb::stbi_load_16_from_memory));
    std::uint8_t* const samples = load(stb::stbi_load_from_memory);
    return has_alpha_ || samples == nullptr ? convert(samples) : Image::adopt(samples, size);
  }

  ByteSpan file_;
  ImageHeader header_;
  int significant_bits_ = 0;
  bool is_16_bit_ = false;
  bool has_colour_ = false;
  bool has_alpha_ = false;
  bool has_palette_ = false;
  bool has_empty_idat_ = false;
};

}  // namespace snellen::detail

// The PBM, PGM and PPM decoder, for ASCII and binary files. stb_image's ignores maxval, and in 2.27 swaps the
// bytes of 16-bit samples.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace snellen::detail {

/// The magic numbers P1 to P3 are an ASCII bitmap, greymap and pixmap; P4 to P6 are their binary forms.
class PnmDecoder {
 public:
  explicit PnmDecoder(ByteSpan file)
      : file_(file),
        is_ascii_(file[1] <= '3'),
        is_bitmap_(file[1] == '1' || file[1] == '4'),
        channel_count_(file[1] == '3' || file[1] == '6' ? 3 : 1) {}

  [[gnu::cold]] Result<ImageHeader> read_header() {
    const std::int64_t width = read_decimal();
    const std::int64_t height = read_decimal();
    max_value_ = is_bitmap_ ? 1 : read_decimal();
    if (offset_ >= file_.size()) return make_truncated_image_error("PNM");
    if (std::min({width, height, max_value_}) < 0 || file_[offset_] > ' ')
      return make_corrupt_image_error("PNM", "a header field is not a decimal number");
    if (max_value_ == 0 || max_value_ > 65535)
      return make_corrupt_image_error("PNM", "maxval is ", max_value_, "; expected 1 to 65535");
    if (width == 0) return ImageHeader{width, height};  // The caller reports an empty size.
    ++offset_;
    // An ASCII sample takes at least one byte, so the file's size bounds the allocation.
    const std::int64_t sample_bytes = max_value_ > 255 && !is_ascii_ ? 2 : 1;
    const std::int64_t row_bytes =
        is_bitmap_ && !is_ascii_ ? (width + 7) / 8 : width * channel_count_ * sample_bytes;
    const auto remaining_bytes = static_cast<std::int64_t>(file_.size() - offset_);
    if (remaining_bytes / row_bytes < height) return make_truncated_image_error("PNM");
    // One whitespace byte ends the header, but a Windows program may write CR LF, which leaves one extra
    // byte.
    if (file_.matches(offset_ - 1, "\r\n") && remaining_bytes == row_bytes * height + 1) ++offset_;
    return ImageHeader{width, height};
  }

  /// Requires a successful read_header().
  [[gnu::noinline]] Result<Image> decode(Size size) {
    Result<Image> image = Image::allocate(size);
    if (!image) return image;
    std::uint8_t* rgb = image->data();
    if (!is_ascii_ && channel_count_ == 3 && max_value_ == 255) {
      std::memcpy(rgb, file_.data() + offset_, 3 * static_cast<std::size_t>(size.area()));
      return image;
    }
    // Most writers put 65535 in every 16-bit file, so that maxval does not state the depth.
    SampleRangeDetector range(max_value_ == 65535 ? 0 : 16);
    for (int y = 0; y < size.height; ++y) {
      for (int i = 0; i < size.width * channel_count_; ++i) {
        const std::int64_t value = read_sample(i, size.width);
        // The format puts whitespace after each number, so one that ends the file may have lost digits.
        if (is_ascii_ && offset_ >= file_.size() && (value < 0 || !is_bitmap_))
          return make_truncated_image_error("PNM");
        if (value < 0) return make_corrupt_image_error("PNM", "a sample is not a decimal number");
        if (value > max_value_)
          return make_corrupt_image_error("PNM", "a sample is ", value, "; expected at most ", max_value_);
        // In a bitmap, 1 is black.
        const auto sample = static_cast<std::uint32_t>(is_bitmap_ ? 1 - value : value);
        range.add(sample);
        rgb = std::fill_n(rgb, channel_count_ == 1 ? 3 : 1,
                          rescale_sample(sample, static_cast<std::uint32_t>(max_value_)));
      }
    }
    if (const Result<std::uint32_t> white = range.get_max_value(); !white) return white.error();
    return image;
  }

 private:
  /// Skips whitespace and comments. Returns the next number, saturated at 2^32, or -1 if there is none.
  [[gnu::noinline]] std::int64_t read_decimal(std::size_t max_digits = SIZE_MAX) {
    for (bool in_comment = false;
         offset_ < file_.size() && (in_comment || file_[offset_] <= ' ' || file_[offset_] == '#');
         ++offset_) {
      in_comment = (in_comment || file_[offset_] == '#') && file_[offset_] != '\n' && file_[offset_] != '\r';
    }
    std::int64_t value = -1;
    for (; max_digits > 0 && file_[offset_] >= '0' && file_[offset_] <= '9'; ++offset_, --max_digits) {
      value = std::min(std::max<std::int64_t>(value, 0) * 10 + (file_[offset_] - '0'), std::int64_t{1} << 32);
    }
    return value;
  }

  std::int64_t read_sample(int index_in_row, int width) {
    if (is_ascii_) return is_bitmap_ ? read_decimal(1) : read_decimal();
    if (is_bitmap_) {
      const int bit = (file_[offset_] >> (7 - index_in_row % 8)) & 1;
      if (index_in_row % 8 == 7 || index_in_row == width - 1) ++offset_;
      return bit;
    }
    const int byte_count = max_value_ > 255 ? 2 : 1;
    offset_ += byte_count;
    return file_.read_big_endian(offset_ - byte_count, byte_count);
  }

  ByteSpan file_;
  bool is_ascii_;
  bool is_bitmap_;
  int channel_count_;
  std::int64_t max_value_ = 0;
  std::size_t offset_ = 2;
};

}  // namespace snellen::detail

// The limits that an image file's header is checked against.

#include <algorithm>
#include <cstdint>

namespace snellen {

struct DecodeLimits {
  /// The maximum of width * height. It is checked against the header, before any pixel is allocated.
  std::int64_t max_pixels = std::int64_t{1} << 28;

  /// Checks the `width` and `height` that a file's header states.
  /// @return Their Size; `bad_image` if one is under 1; or `too_large` past kMaxImageSide or `max_pixels`.
  [[gnu::cold]] Result<Size> check_size(std::int64_t width, std::int64_t height) const {
    const bool is_empty = std::min(width, height) <= 0;
    const bool has_valid_sides = !is_empty && std::max(width, height) <= kMaxImageSide;
    if (has_valid_sides && width * height <= max_pixels)
      return Size{static_cast<int>(width), static_cast<int>(height)};
    if (has_valid_sides) {
      return detail::make_error(
          ErrorCode::too_large,
          {"image size is ", width, "x", height, "; expected at most ", max_pixels, " pixels (max_pixels)"});
    }
    return detail::make_size_error(is_empty ? ErrorCode::bad_image : ErrorCode::too_large, width, height);
  }
};

}  // namespace snellen

// Identifies a file's format from its signature.

#include <cstddef>
#include <string_view>

namespace snellen {

/// identify_file_format() reads at most this many bytes.
inline constexpr std::size_t kFileSignatureBytes = 256;

namespace detail {

/// An ISO base media file starts with an `ftyp` box, which lists its brands.
inline std::string_view identify_iso_media_format(ByteSpan file) {
  const ByteSpan box = file.subspan(0, file.read_big_endian(0, 4));
  const auto has_brand = [&](std::string_view brand) {
    for (std::size_t offset = 8; offset < box.size(); offset += 4) {
      if (box.matches(offset, brand)) return true;
    }
    return false;
  };
  if (has_brand("avif") || has_brand("avis")) return "AVIF";
  if (has_brand("heic") || has_brand("heix") || has_brand("mif1") || has_brand("msf1")) return "HEIC";
  return has_brand("crx ") ? "Canon raw" : "MP4 or QuickTime video";
}

}  // namespace detail

/// Identifies the format of the file that starts with the `size` bytes at `data`.
/// @return The format's common name, such as "JPEG", "PNG", "BMP", "PNM", "WebP", "HEIC", "AVIF", "TIFF" or
///         "GIF", in static storage. Empty if the signature is unknown.
inline std::string_view identify_file_format(const void* data, std::size_t size) {
  using std::string_view_literals::operator""sv;
  struct Signature {
    std::string_view prefix, name;
  };
  static constexpr Signature kSignatures[] = {
      {"\xFF\xD8\xFF", "JPEG"},
      {"\x89PNG\r\n\x1A\n", "PNG"},
      {"GIF87a", "GIF"},
      {"GIF89a", "GIF"},
      {"II*\0\x10\0\0\0CR"sv, "Canon raw"},
      {"II*\0"sv, "TIFF"},
      {"MM\0*"sv, "TIFF"},
      {"II+\0"sv, "TIFF"},
      {"MM\0+"sv, "TIFF"},
      {"\xFF\x0A", "JPEG XL"},
      {"\0\0\0\x0CJXL "sv, "JPEG XL"},
      {"\0\0\0\x0CjP  "sv, "JPEG 2000"},
      {"\xFF\x4F\xFF\x51", "JPEG 2000"},
      {"8BPS", "Photoshop"},
      {"\x76\x2F\x31\x01", "OpenEXR"},
      {"#?RADIANCE", "Radiance HDR"},
      {"qoif", "QOI"},
      {"P7\n", "PAM"},
      {"%PDF", "PDF"},
      {"<svg", "SVG"},
      {"<?xml", "XML"},
      {"<!DOCTYPE html", "HTML"},
      {"<!doctype html", "HTML"},
      {"<html", "HTML"},
      {"version https://git-lfs", "a Git LFS pointer"},
  };
  const detail::ByteSpan file = detail::ByteSpan(data, size).subspan(0, kFileSignatureBytes);
  for (const auto& [prefix, name] : kSignatures) {
    if (file.matches(0, prefix)) return name;
  }
  // Text can start with "BM" too, but has no zero byte at the top of a BMP's header size field.
  if (file.matches(0, "BM") && file[17] == 0) return "BMP";
  if (file[0] == 'P' && file[1] >= '1' && file[1] <= '6' && (file[2] <= ' ' || file[2] == '#')) return "PNM";
  if (file.matches(0, "RIFF") && file.matches(8, "WEBP")) return "WebP";
  return file.matches(4, "ftyp") ? detail::identify_iso_media_format(file) : std::string_view{};
}

}  // namespace snellen

namespace snellen {

/// What inspect_image() reads without decoding any pixel.
struct ImageInfo {
  Size stored_size;     ///< Before the orientation is applied.
  int orientation = 1;  ///< The EXIF orientation, 1 to 8. From 5, the upright image has its sides swapped.
};

namespace detail {

// The functions that validate a file are marked cold, to optimise them for size. Those that process pixels
// are not inlined, so that they stay optimised for speed although a cold call precedes them.

/// The decoder of any of the library's formats.
using ImageDecoder = std::variant<JpegDecoder, PngDecoder, BmpDecoder, PnmDecoder>;

/// As std::visit, but without its path that throws: an ImageDecoder is never valueless.
template <std::size_t Index = 0, class Function>
auto visit_decoder(ImageDecoder& decoder, Function function) {
  if constexpr (Index + 1 < std::variant_size_v<ImageDecoder>) {
    if (decoder.index() != Index) return visit_decoder<Index + 1>(decoder, function);
  }
  return function(*std::get_if<Index>(&decoder));
}

[[gnu::cold]] inline Result<ImageDecoder> make_image_decoder(const void* data, std::size_t size) {
  if (size == 0) return make_error(ErrorCode::bad_image, {"the file is empty"});
  if (data == nullptr) return make_error(ErrorCode::invalid_argument, {"data is a null pointer"});
  const std::string_view format = identify_file_format(data, size);
  if (format == "JPEG") return ImageDecoder(JpegDecoder({data, size}));
  if (format == "PNG") return ImageDecoder(PngDecoder({data, size}));
  if (format == "BMP") return ImageDecoder(BmpDecoder({data, size}));
  if (format == "PNM") return ImageDecoder(PnmDecoder({data, size}));
  return make_error(ErrorCode::bad_image,
                    {"the file is ", format.empty() ? "not an image of a known format" : format,
                     "; expected JPEG, PNG, BMP or PNM"});
}

[[gnu::cold]] inline Result<ImageInfo> read_image_info(ImageDecoder& decoder, DecodeLimits limits) {
  const Result<ImageHeader> header =
      visit_decoder(decoder, [](auto& format) { return format.read_header(); });
  if (!header) return header.error();
  const Result<Size> size = limits.check_size(header->width, header->height);
  if (!size) return size.error();
  return ImageInfo{*size, header->orientation};
}

}  // namespace detail

/// Validates the structure of the image file of `size` bytes at `data`, and reads its size and orientation.
/// @return The errors of decode_image(), except those that only decoding the pixel data reveals.
inline Result<ImageInfo> inspect_image(const void* data, std::size_t size, DecodeLimits limits = {}) {
  Result<detail::ImageDecoder> decoder = detail::make_image_decoder(data, size);
  if (!decoder) return decoder.error();
  return detail::read_image_info(*decoder, limits);
}

/// Decodes the image file of `size` bytes at `data`, whose format is identified from its signature. The EXIF
/// orientation is applied, and transparent pixels are composited over kBackgroundLevel.
/// @return `bad_image` for an empty, truncated, corrupt or unsupported file, or one of ambiguous bit depth;
///         `too_large` past `limits`; `invalid_argument` if `data` is null; or `out_of_memory`.
inline Result<Image> decode_image(const void* data, std::size_t size, DecodeLimits limits = {}) {
  Result<detail::ImageDecoder> decoder = detail::make_image_decoder(data, size);
  if (!decoder) return decoder.error();
  const Result<ImageInfo> info = detail::read_image_info(*decoder, limits);
  if (!info) return info.error();
  Result<Image> image =
      detail::visit_decoder(*decoder, [&](auto& format) { return format.decode(info->stored_size); });
  if (!image) return image;
  return apply_exif_orientation(*std::move(image), info->orientation);
}

/// Reads the whole file at `path`, which may be a pipe, for decode_image() or a program's own decoder.
/// @return `io` if it cannot be read, `too_large` from 2 GiB (1 GiB for a pipe), or `out_of_memory`.
inline Result<Bytes> read_image_file(const std::string& path) {
  return detail::read_file(path);
}

/// Reads and decodes the file at `path`.
/// @return The errors of read_image_file() and decode_image().
inline Result<Image> load_image(const std::string& path, DecodeLimits limits = {}) {
  const Result<Bytes> file = read_image_file(path);
  if (!file) return file.error();
  return decode_image(file->data(), file->size(), limits);
}

}  // namespace snellen

#endif

// Not #warning, which -Werror would make an error.
#if defined(__SSE2__) && !(defined(__AVX2__) && defined(__FMA__)) && !defined(SNELLEN_DISPATCH) && \
    !defined(SNELLEN_KERNEL_TABLE) && !defined(SNELLEN_ALLOW_SSE2)
#pragma message(                                                                                 \
    "snellen: this build has only the slow SSE2 kernels. Compile with -mavx2 -mfma, or use the " \
    "CMake target or snellen.mk for run-time dispatch. -DSNELLEN_ALLOW_SSE2 silences this message.")
#endif

namespace snellen {

inline constexpr const char* kVersion = "0.2.0";

}  // namespace snellen
