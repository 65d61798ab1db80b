#include "video/y4m.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <format>
#include <sstream>
#include <system_error>

#include "errors.hpp"
#include "interrupt.hpp"

namespace snellen::cli {
namespace {

constexpr std::size_t kMaxY4mLineLength = 4096;

Error make_y4m_error(const std::string& message) {
  return {ErrorCode::bad_image, message};
}

/// 0 unless `text` is a positive integer.
int parse_positive_integer(std::string_view text) {
  int value = 0;
  const char* const begin = std::to_address(text.begin());
  const auto [end, error] = std::from_chars(begin, begin + text.size(), value);
  return error == std::errc() && end == begin + text.size() ? std::max(0, value) : 0;
}

// Y4M does not name its matrix. As in video players, HD is BT.709, except at full range, which is JPEG's.
ColourMatrix infer_colour_matrix(Size size, ColourRange range) {
  const bool is_hd = std::max(size.width, size.height) >= 1280;
  return is_hd && range == ColourRange::limited ? ColourMatrix::bt709 : ColourMatrix::bt601;
}

}  // namespace

Status Y4mReader::parse_colour_space(std::string_view name, Header& header) {
  constexpr std::array<std::pair<std::string_view, Size>, 5> kSubsamplings{
      {{"420", {2, 2}}, {"422", {2, 1}}, {"444", {1, 1}}, {"411", {4, 1}}, {"mono", {1, 1}}}};
  for (const auto& [prefix, subsampling] : kSubsamplings) {
    if (!name.starts_with(prefix)) continue;
    const std::string_view suffix = name.substr(prefix.size());
    header.chroma_subsampling = subsampling;
    header.chroma_plane_count = prefix == "mono" ? 0 : 2;
    header.has_alpha = suffix == "alpha";
    // The first three differ only in where the chroma samples are sited.
    if (suffix == "jpeg" || suffix == "mpeg2" || suffix == "paldv" || suffix.empty() || header.has_alpha)
      return {};
    header.bit_depth = parse_positive_integer(suffix.substr(suffix.starts_with('p') ? 1 : 0));
    if (header.bit_depth >= 8 && header.bit_depth <= 16) return {};
  }
  return make_y4m_error(
      std::format("the Y4M colour space is C{}; expected mono, 411, 420, 422 or 444, at 8 to 16 bits", name));
}

Status Y4mReader::parse_header(const std::string& line) {
  Header header;
  std::istringstream fields(line);
  for (std::string field; fields >> field;) {
    const std::string_view value = std::string_view(field).substr(1);
    if (field[0] == 'W') header.size.width = parse_positive_integer(value);
    if (field[0] == 'H') header.size.height = parse_positive_integer(value);
    if (field == "XCOLORRANGE=FULL") header.range = ColourRange::full;
    if (field[0] == 'F') {
      const int numerator = parse_positive_integer(value.substr(0, value.find(':')));
      const int denominator = parse_positive_integer(value.substr(value.find(':') + 1));
      if (numerator > 0 && denominator > 0) header.frame_rate = 1.0 * numerator / denominator;
    }
    if (field[0] != 'C') continue;
    if (Status status = parse_colour_space(value, header); !status) return status;
  }
  const auto [width, height] = header.size;
  if (std::min(width, height) < 1 || std::max(width, height) > kMaxImageSide) {
    return make_y4m_error(
        std::format("the Y4M frame size is {}x{}; expected sides of 1 to {}", width, height, kMaxImageSide));
  }
  if (header.size.area() > limits_.max_pixels) {
    return Error{ErrorCode::too_large,
                 std::format("the frame size is {}x{}; expected at most {} pixels (--max-pixels)", width,
                             height, limits_.max_pixels)};
  }
  header_ = header;
  const std::size_t sample_count =
      header.size.area() * (header.has_alpha ? 2 : 1) +
      header.chroma_plane_count * get_chroma_size(header.chroma_subsampling).area();
  Result<Bytes> buffer = Bytes::allocate(sample_count * (header.bit_depth > 8 ? 2 : 1));
  if (!buffer) return buffer.error();
  raw_frame_ = *std::move(buffer);
  return {};
}

Result<std::optional<ImageView>> Y4mReader::read_frame() {
  const auto end_stream = [&](const Status& status) -> Result<std::optional<ImageView>> {
    if (const int code = stream_.get_error_code()) {
      return make_io_error("cannot read: " + std::generic_category().message(code));
    }
    if (status || is_interrupt_pending()) return std::optional<ImageView>();
    return status.error();
  };
  std::string line = stream_.read_line(kMaxY4mLineLength);
  // A header may be repeated with another size, as in concatenated files.
  while (line.starts_with(kY4mSignature) && line.ends_with('\n')) {
    if (const Status status = parse_header(line); !status) return status.error();
    line = stream_.read_line(kMaxY4mLineLength);
  }
  if (line.empty()) return end_stream({});
  if (raw_frame_.size() == 0) {
    return end_stream(make_y4m_error(
        "the stream has no YUV4MPEG2 header; expected Y4M, as from `ffmpeg -i VIDEO -f yuv4mpegpipe -`"));
  }
  if (!line.starts_with("FRAME") || !line.ends_with('\n')) {
    return end_stream(
        make_y4m_error(std::format("frame {} is corrupt: expected a FRAME line", frame_count_)));
  }
  const std::size_t byte_count = stream_.read_bytes({raw_frame_.data(), raw_frame_.size()});
  if (byte_count < raw_frame_.size()) {
    return end_stream(make_y4m_error(std::format("frame {} is truncated: it has {} bytes; expected {}",
                                                 frame_count_, byte_count, raw_frame_.size())));
  }
  ++frame_count_;
  return std::optional(
      convert_frame().with_colour(infer_colour_matrix(header_.size, header_.range), header_.range));
}

Size Y4mReader::get_chroma_size(Size subsampling) const {
  return {(header_.size.width + subsampling.width - 1) / subsampling.width,
          (header_.size.height + subsampling.height - 1) / subsampling.height};
}

ImageView Y4mReader::convert_frame() {
  const bool is_mono = header_.chroma_plane_count == 0;
  const PixelFormat format = is_mono ? PixelFormat::grey : PixelFormat::i420;
  const Size subsampling = header_.chroma_subsampling;
  if (header_.bit_depth == 8 && (is_mono || subsampling == Size{2, 2})) {
    return {raw_frame_.data(), header_.size, format};
  }

  // Samples of more than 8 bits are little-endian.
  const auto get_sample = [raw = raw_frame_.data(), shift = header_.bit_depth - 8](std::ptrdiff_t index) {
    if (shift == 0) return raw[index];
    return static_cast<std::uint8_t>(std::min(255, (raw[2 * index] | raw[2 * index + 1] << 8) >> shift));
  };
  const std::ptrdiff_t luma_count = header_.size.area();
  const Size input_size = get_chroma_size(subsampling);
  const Size output_size = get_chroma_size({2, 2});
  converted_frame_.resize(luma_count + header_.chroma_plane_count * output_size.area());
  std::uint8_t* output = converted_frame_.data();
  for (std::ptrdiff_t i = 0; i < luma_count; ++i) *output++ = get_sample(i);
  for (int plane = 0; plane < header_.chroma_plane_count; ++plane) {
    for (std::ptrdiff_t y = 0; y < output_size.height; ++y) {
      const std::ptrdiff_t row =
          luma_count + plane * input_size.area() + 2 * y / subsampling.height * input_size.width;
      for (int x = 0; x < output_size.width; ++x) *output++ = get_sample(row + 2 * x / subsampling.width);
    }
  }
  return {converted_frame_.data(), header_.size, format};
}

std::string encode_y4m_header(Size size, double frame_rate) {
  return std::format("{} W{} H{} F{}:1000 Ip A1:1 C444 XCOLORRANGE=LIMITED\n", kY4mSignature, size.width,
                     size.height, std::lround(std::clamp(1000 * frame_rate, 1.0, 1e6)));
}

std::string encode_y4m_frame(const Image& image) {
  const bool is_bt709 = infer_colour_matrix(image.size(), ColourRange::limited) == ColourMatrix::bt709;
  const float red_weight = is_bt709 ? 0.2126F : 0.299F;
  const float blue_weight = is_bt709 ? 0.0722F : 0.114F;
  const float u_scale = 112 / (255 * (1 - blue_weight));
  const float v_scale = 112 / (255 * (1 - red_weight));
  const std::ptrdiff_t pixel_count = image.size().area();
  std::string frame = "FRAME\n";
  frame.resize(frame.size() + 3 * pixel_count);
  auto* planes = reinterpret_cast<std::uint8_t*>(&frame[frame.size() - 3 * pixel_count]);
  const std::uint8_t* rgb = image.data();
  for (std::ptrdiff_t i = 0; i < pixel_count; ++i, rgb += 3) {
    const float luma = red_weight * rgb[0] + (1 - red_weight - blue_weight) * rgb[1] + blue_weight * rgb[2];
    planes[i] = static_cast<std::uint8_t>(16.5F + luma * (219.0F / 255));
    planes[pixel_count + i] = static_cast<std::uint8_t>(128.5F + (rgb[2] - luma) * u_scale);
    planes[2 * pixel_count + i] = static_cast<std::uint8_t>(128.5F + (rgb[0] - luma) * v_scale);
  }
  return frame;
}

}  // namespace snellen::cli
