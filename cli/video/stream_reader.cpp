#include "video/stream_reader.hpp"

#include <poll.h>

#include <algorithm>

#include "interrupt.hpp"

namespace snellen::cli {

std::string StreamReader::read_line(std::size_t max_length) {
  std::string line;
  while (line.size() < max_length && !line.ends_with('\n')) {
    if (unread_.empty()) unread_ = std::span(buffer_).first(read_once(buffer_));
    if (unread_.empty()) break;
    line += static_cast<char>(unread_.front());
    unread_ = unread_.subspan(1);
  }
  return line;
}

std::size_t StreamReader::read_bytes(std::span<std::uint8_t> destination) {
  std::size_t total = std::min(unread_.size(), destination.size());
  std::ranges::copy(unread_.first(total), destination.begin());
  unread_ = unread_.subspan(total);
  while (total < destination.size()) {
    const std::size_t count = read_once(destination.subspan(total));
    if (count == 0) break;
    total += count;
  }
  return total;
}

std::size_t StreamReader::read_once(std::span<std::uint8_t> destination) {
  // The signal may be delivered to another thread, so the wait has a timeout.
  constexpr int kPollTimeoutMs = 100;
  pollfd request{file_.get(), POLLIN, 0};
  while (file_ && !is_interrupt_pending()) {
    if (poll(&request, 1, kPollTimeoutMs) <= 0) continue;
    const ssize_t count = read(file_.get(), destination.data(), destination.size());
    if (count >= 0) return count;
    if (errno == EAGAIN) continue;
    error_code_ = errno;
    break;
  }
  return 0;
}

}  // namespace snellen::cli
