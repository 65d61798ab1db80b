// JPEG variants that cameras write, from real encoders' output.
#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>

#include "decode_helpers.hpp"

namespace snellen::test {
namespace {

class CameraFiles : public testing::Test {
 protected:
  void SetUp() override {
    if (directory_ == nullptr) GTEST_SKIP() << "SNELLEN_TEST_DATA is not set";
  }

  std::string read_test_file(const std::string& name) const {
    std::ifstream stream(directory_ + ("/regressions/files/" + name), std::ios::binary);
    return {std::istreambuf_iterator<char>(stream), {}};
  }

 private:
  const char* directory_ = std::getenv("SNELLEN_TEST_DATA");
};

TEST_F(CameraFiles, ExtraneousBytesAndAMissingEoiDoNotChangeThePixels) {
  const TestImage expected = decode_valid(read_test_file("jpeg-control.jpg"));
  for (const char* name : {"padding-before-end-marker.jpg", "padding-before-restart.jpg",
                           "zeros-before-scan.jpg", "panorama-no-end-marker-then-trailer.jpg"})
    EXPECT_EQ(compute_max_difference(decode_valid(read_test_file(name)), expected), 0) << name;
}

TEST_F(CameraFiles, AFileWithoutEoiMustHaveItsLastByte) {
  const std::string file = read_test_file("jpeg-control.jpg");
  EXPECT_EQ(decode_valid(file.substr(0, file.size() - 2)).rgb, decode_valid(file).rgb);
  EXPECT_EQ(get_decode_error(file.substr(0, file.size() - 3)), "the JPEG file is truncated");
}

TEST_F(CameraFiles, MotionJpegUsesTheStandardHuffmanTables) {
  const std::string control = read_test_file("jpeg-control.jpg");
  const std::size_t tables_offset = control.find("\xFF\xC4");
  const std::string tables = control.substr(tables_offset, control.find("\xFF\xDA") - tables_offset);
  const std::string frame = read_test_file("webcam-no-huffman-tables.jpg");
  EXPECT_EQ(decode_valid(frame).rgb,
            decode_valid(std::string(frame).insert(frame.find("\xFF\xDA"), tables)).rgb);
}

TEST_F(CameraFiles, TenBitSamplesWithoutSbitAreAmbiguous) {
  EXPECT_EQ(get_decode_error(read_test_file("grey16-10bit.png")).rfind("the bit depth is ambiguous", 0), 0U);
}

}  // namespace
}  // namespace snellen::test
