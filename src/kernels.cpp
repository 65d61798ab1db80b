// The kernels for one instruction set. The compiler flags select it, and the two macros name its tables.
#include "snellen/image/kernels/make_kernel_table.hpp"
#include "snellen/kernels/make_kernel_table.hpp"
#include "snellen/simd/native.hpp"

namespace snellen::detail {

extern const KernelTable SNELLEN_KERNEL_TABLE;
constexpr KernelTable SNELLEN_KERNEL_TABLE = make_kernel_table<simd::Native>();

extern const ImageKernelTable SNELLEN_IMAGE_KERNEL_TABLE;
constexpr ImageKernelTable SNELLEN_IMAGE_KERNEL_TABLE = kImageKernelTable<simd::Native>;

}  // namespace snellen::detail
