// YUV4MPEG2: a text header, then for each frame a FRAME line and its raw planes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "snellen/snellen.hpp"
#include "video/stream_reader.hpp"

namespace snellen::cli {

inline constexpr std::string_view kY4mSignature = "YUV4MPEG2";

/// Reads mono, 4:1:1, 4:2:0, 4:2:2 and 4:4:4 at 8 to 16 bits, as 8-bit grey or I420.
class Y4mReader {
 public:
  Y4mReader(FileDescriptor file, const DecodeLimits& limits) : stream_(std::move(file)), limits_(limits) {}

  /// The view is valid until the next call. Returns nothing at the end of the stream.
  Result<std::optional<ImageView>> read_frame();

  /// Empty before the first frame, and if the header states none.
  std::optional<double> get_frame_rate() const { return header_.frame_rate; }

 private:
  struct Header {
    Size size;
    std::optional<double> frame_rate;
    Size chroma_subsampling{2, 2};
    int chroma_plane_count = 2;
    bool has_alpha = false;
    int bit_depth = 8;
    ColourRange range = ColourRange::limited;
  };

  static Status parse_colour_space(std::string_view name, Header& header);
  Status parse_header(const std::string& line);
  Size get_chroma_size(Size subsampling) const;
  ImageView convert_frame();

  StreamReader stream_;
  DecodeLimits limits_;
  Header header_;
  std::int64_t frame_count_ = 0;
  Bytes raw_frame_;
  std::vector<std::uint8_t> converted_frame_;
};

/// For 4:4:4 frames from encode_y4m_frame().
std::string encode_y4m_header(Size size, double frame_rate);
std::string encode_y4m_frame(const Image& image);

}  // namespace snellen::cli
