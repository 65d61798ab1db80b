#include "filter/managed_directory.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <format>
#include <stdexcept>
#include <utility>

#include "errors.hpp"
#include "files/atomic_write.hpp"
#include "filter/migration.hpp"
#include "filter/score_table.hpp"

namespace snellen::cli {

ManagedDirectory::ManagedDirectory(const std::string& source_directory, std::string path, bool read_only)
    : path_(std::move(path)),
      resolver_(path_),
      lock_(create_and_lock(source_directory, read_only)),
      manifest_(path_) {
  check_score_table();
  if (read_only || manifest_.exists() || is_legacy()) return;
  if (was_created_) manifest_.directories.emplace();
  manifest_.save(Permissions::for_owner_only());
}

FileDescriptor ManagedDirectory::create_and_lock(const std::string& source_directory, bool read_only) {
  if (is_within(path_, source_directory)) {
    throw UsageError(std::format("--out {} is inside the input directory {}", path_, source_directory));
  }
  if (is_within(source_directory, path_)) {
    throw UsageError(std::format("--out {} contains the input directory {}", path_, source_directory));
  }
  if (read_only) return FileDescriptor();
  was_created_ = create_directory(path_, resolver_.get_for_directory(source_directory));
  // The kernel releases the lock when the process ends, so none is ever stale.
  FileDescriptor lock(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (lock && flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno != EWOULDBLOCK) throw_errno(path_, "lock the directory");
  throw std::runtime_error(std::format("--out {} is locked: another snellen filter is updating it", path_));
}

void ManagedDirectory::check_score_table() const {
  const std::string table_path = join_paths(path_, kScoreTableName);
  if (!path_exists(table_path)) return;
  const Result<Digest> digest = compute_file_digest(table_path);
  if (digest && (is_legacy() || manifest_.table_digests.contains(*digest))) return;
  throw UsageError(table_path +
                   " was edited, or not written by snellen filter, and would be overwritten; move it, or "
                   "choose another --out");
}

bool ManagedDirectory::is_legacy() const {
  return !manifest_.exists() && has_legacy_score_cache(path_);
}

}  // namespace snellen::cli
