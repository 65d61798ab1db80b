// What -ffast-math and ARMv7 get wrong unless the code takes care: tests for NaN, and square roots of
// denormals, whose estimates are NaN.
#include <gtest/gtest.h>

#include <array>
#include <cfloat>

#include "kernels/each_isa.hpp"

namespace snellen::test {
namespace {

using detail::ChannelBlock;
using detail::is_finite;

TEST(IsFinite, TestsTheBits) {
  for (const std::uint32_t bits : {0x7F800000U, 0xFF800000U, 0x7FC00000U, 0xFFFFFFFFU})
    EXPECT_FALSE(is_finite(detail::load_unaligned<float>(&bits))) << bits;
  for (const float value : {0.0F, -1.0F, FLT_MIN, FLT_MAX, -FLT_MAX}) EXPECT_TRUE(is_finite(value)) << value;
}

SNELLEN_TEST_EACH_ISA(Estimates);

TEST_P(Estimates, ADeadChannelKeepsAFiniteScale) {
  std::array<ChannelBlock, detail::kBlockChannels> weights{};
  weights[0] = {{1e-20F, 1e-30F, 1}};
  std::array<ChannelBlock, detail::kBlockChannels> packed{};
  const ChannelBlock zero{};
  ChannelBlock weight_scale{};
  ChannelBlock bias{};
  const detail::GemmConfig& gemm = get_kernels().get_accurate_gemm();
  gemm.pack_weights({weights.data(), 1, 1, detail::kBlockChannels / gemm.k_group, 1, &zero, &zero,
                     reinterpret_cast<std::uint8_t*>(packed.data()), &weight_scale, &bias});
  for (const float value : weight_scale.lanes) EXPECT_TRUE(is_finite(value));
}

}  // namespace
}  // namespace snellen::test
