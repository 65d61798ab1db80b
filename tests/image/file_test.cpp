#include "snellen/core/file.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <fstream>
#include <string>

namespace snellen::detail {
namespace {

std::string text_of(const Result<Bytes>& bytes) {
  return bytes ? std::string(bytes->data(), bytes->data() + bytes->size()) : bytes.error().message;
}

TEST(File, ReadsEveryByte) {
  const std::string path = testing::TempDir() + "snellen, \"é\" " + std::to_string(getpid());
  for (const std::string& text : {std::string(), std::string("a\0\r\n\xFF", 5)}) {
    std::ofstream(path, std::ios::binary) << text;
    EXPECT_EQ(text_of(read_file(path)), text);
  }
  EXPECT_EQ(std::remove(path.c_str()), 0);
}

TEST(File, ReadsAStreamOfAnotherLengthThanExpected) {
  std::string text;
  for (int i = 0; i < 40000; ++i) text += std::to_string(i);
  for (const std::size_t expected : {std::size_t{0}, text.size() - 1, text.size() + 1}) {
    std::FILE* stream = fmemopen(text.data(), text.size(), "rb");
    EXPECT_TRUE(text_of(read_stream(stream, expected)) == text);
    EXPECT_EQ(std::fclose(stream), 0);
  }
}

TEST(File, RefusesAHugeOneUnread) {
  if (sizeof(off_t) < 8) GTEST_SKIP() << "this build cannot open such a file";
  const std::string path = testing::TempDir() + "snellen-sparse-" + std::to_string(getpid());
  std::ofstream(path, std::ios::binary).seekp(INT32_MAX) << 'x';
  EXPECT_EQ(text_of(read_file(path)), "the file is 2 GiB or longer");
  EXPECT_EQ(std::remove(path.c_str()), 0);
}

TEST(File, NamesTheCause) {
  EXPECT_EQ(text_of(read_file(testing::TempDir() + "snellen-missing/file")), "no such file");
  EXPECT_EQ(text_of(read_file(testing::TempDir())), "is a directory, not a file");
  // Tests often run as root, whom no file refuses.
  EXPECT_EQ(make_file_error(EACCES).message, "permission denied");
}

}  // namespace
}  // namespace snellen::detail
