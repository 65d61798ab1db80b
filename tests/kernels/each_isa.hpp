// Runs a test on every instruction set of this CPU family, and on an emulation of VNNI. One that this CPU or
// this build lacks is reported as skipped.
#pragma once

#include <gtest/gtest.h>

#include <iterator>
#include <string>
#include <vector>

#include "snellen/kernels/dispatch.hpp"

namespace snellen::test {

const detail::KernelTable& get_emulated_vnni_kernels();

inline constexpr const char* kEmulatedVnniName = "emulated_vnni";

#define SNELLEN_ROW(name, flags, check) #name,
inline constexpr const char* kTestedIsaNames[] = {SNELLEN_TARGET_ISAS(SNELLEN_ROW) kEmulatedVnniName};
#undef SNELLEN_ROW

class IsaTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == kEmulatedVnniName) return;
    const auto table = detail::find_kernel_table(GetParam());
    if (!table) GTEST_SKIP() << table.error().message;
    kernels_ = *table;
  }

  const detail::KernelTable& get_kernels() const { return *kernels_; }

 private:
  const detail::KernelTable* kernels_ = &get_emulated_vnni_kernels();
};

}  // namespace snellen::test

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name.
#define SNELLEN_TEST_EACH_ISA(Suite)                                                         \
  using Suite = snellen::test::IsaTest;                                                      \
  INSTANTIATE_TEST_SUITE_P(                                                                  \
      On, Suite,                                                                             \
      testing::ValuesIn(std::vector<std::string>(std::begin(snellen::test::kTestedIsaNames), \
                                                 std::end(snellen::test::kTestedIsaNames))), \
      [](const auto& isa_name) { return isa_name.param; })
// NOLINTEND(bugprone-macro-parentheses)
