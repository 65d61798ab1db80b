#include "filter/digest.hpp"

#include <fcntl.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "errors.hpp"
#include "files/file_descriptor.hpp"
#include "files/paths.hpp"

namespace snellen::cli {

Digest compute_digest(std::string_view bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

Result<Digest> compute_file_digest(const std::string& path) {
  const std::optional<FileStatus> status = stat_file(path);
  if (!status) return make_errno_error("read");
  if (!S_ISREG(status->st_mode)) return make_io_error("not a regular file");
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  XXH3_state_t state{};
  XXH3_64bits_reset(&state);
  const auto update = [&](std::string_view chunk) { XXH3_64bits_update(&state, chunk.data(), chunk.size()); };
  if (!file || !file.read_chunks(update)) return make_errno_error("read");
  return Digest{XXH3_64bits_digest(&state)};
}

}  // namespace snellen::cli
