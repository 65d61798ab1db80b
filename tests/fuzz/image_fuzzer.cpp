// Any bytes as an image file: EXIF, the JPEG and PNG validation, the BMP and PNM readers, and stb_image
// behind them.
#include <algorithm>

#include "fuzz/fuzzer.hpp"
#include "snellen/image/decode.hpp"
#include "support/encode_integer.hpp"

namespace snellen::test {
namespace {

void repair_png_crcs(std::uint8_t* data, std::size_t size) {
  const detail::ByteSpan file(data, size);
  if (identify_file_format(data, size) != "PNG") return;
  for (std::size_t offset = 8; file.contains(offset, std::uint64_t{file.read_big_endian(offset, 4)} + 12);) {
    const std::size_t length = file.read_big_endian(offset, 4);
    const std::string crc = encode_big_endian(detail::crc32(data + offset + 4, length + 4), 4);
    std::copy(crc.begin(), crc.end(), data + offset + 8 + length);
    offset += length + 12;
  }
}

void decode(const std::uint8_t* data, std::size_t size) {
  const int orientation = read_exif_orientation(data, size);
  require(orientation >= 1 && orientation <= 8, "an orientation is from 1 to 8");

  constexpr DecodeLimits kLimits{1 << 14};
  const Result<Image> image = decode_image(data, size, kLimits);
  if (!image) {
    const std::string& message = image.error().message;
    require(image.error().code != ErrorCode::out_of_memory, "a small image needs little memory");
    require(!message.empty() &&
                std::all_of(message.begin(), message.end(), [](char c) { return c >= ' ' && c <= '~'; }),
            "an error is plain text");
    return;
  }
  require(image->view().check() && image->size().area() <= kLimits.max_pixels,
          "an image is within its limits");
  const Result<Image> again = decode_image(data, size, kLimits);
  require(again && again->size() == image->size() &&
              std::equal(image->data(), image->data() + 3 * image->size().area(), again->data()),
          "the pixels come from the file alone");
}

}  // namespace
}  // namespace snellen::test

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t max_size,
                                               unsigned seed) {
  return snellen::test::mutate(data, size, max_size, seed, snellen::test::repair_png_crcs);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  snellen::test::decode(data, size);
  return 0;
}
