#include "files/atomic_write.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __linux__
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#endif

#include <array>
#include <cerrno>
#include <cstdio>
#include <format>
#include <random>
#include <utility>

#include "errors.hpp"
#include "files/paths.hpp"

namespace snellen::cli {
namespace {

// Hidden, so that a leftover is never taken for an input.
constexpr std::string_view kTemporaryPrefix = ".snellen-";
constexpr std::string_view kTemporarySuffix = ".part";
constexpr std::size_t kTemporaryDigitCount = 8;

bool clone_file([[maybe_unused]] int source, [[maybe_unused]] int destination) {
#ifdef FICLONE
  return ioctl(destination, FICLONE, source) == 0;
#else
  return false;
#endif
}

int rename_without_replacing(const char* source, const char* destination) {
#if defined(SYS_renameat2) && defined(RENAME_NOREPLACE)
  if (syscall(SYS_renameat2, AT_FDCWD, source, AT_FDCWD, destination, RENAME_NOREPLACE) == 0) return 0;
#endif
  // Some file systems, NFS among them, lack the flag.
  if (!path_exists(destination)) return std::rename(source, destination);
  errno = EEXIST;
  return -1;
}

}  // namespace

bool create_directory(const std::string& path, const Permissions& permissions) {
  if (path.empty()) return false;
  if (path.size() > 1 && path.ends_with('/')) return create_directory(get_parent_path(path), permissions);
  const bool group_only = permissions.is_group_only();
  const mode_t mode = group_only ? 0700 : permissions.get_directory_mode();
  int result = mkdir(path.c_str(), mode);
  if (result != 0 && errno == ENOENT) {
    create_directory(get_parent_path(path));
    result = mkdir(path.c_str(), mode);
  }
  if (result != 0) {
    const int code = errno;
    if (const auto status = stat_file(path); status && S_ISDIR(status->st_mode)) return false;
    errno = code;
    throw_errno(path, "create the directory");
  }
  if (group_only)
    grant_permissions(FileDescriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC)).get(), permissions);
  return true;
}

bool is_temporary_file_name(std::string_view name) {
  return name.size() == kTemporaryPrefix.size() + kTemporaryDigitCount + kTemporarySuffix.size() &&
         name.starts_with(kTemporaryPrefix) && name.ends_with(kTemporarySuffix);
}

TemporaryFile::TemporaryFile(std::string destination, std::string_view extension)
    : destination_(std::move(destination)),
      path_(join_paths(get_parent_path(destination_),
                       std::format("{}{:0{}x}{}{}", kTemporaryPrefix, std::random_device()(),
                                   kTemporaryDigitCount, kTemporarySuffix, extension))) {}

TemporaryFile::~TemporaryFile() {
  const int saved_errno = errno;
  unlink(path_.c_str());
  errno = saved_errno;
}

void TemporaryFile::create(const Permissions& permissions) {
  const mode_t mode = permissions.is_group_only() ? 0600 : permissions.get_file_mode();
  file_ = FileDescriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!file_) throw_errno(destination_, "write");
  if (permissions.is_group_only()) grant_permissions(file_.get(), permissions);
}

bool TemporaryFile::create_hard_link(const std::string& source) {
  return linkat(AT_FDCWD, source.c_str(), AT_FDCWD, path_.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

void TemporaryFile::write(std::string_view bytes) const {
  if (!file_.write_all(bytes)) throw_errno(destination_, "write");
}

bool TemporaryFile::copy_from(const std::string& source) const {
  const FileDescriptor input(open(source.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  FileStatus status{};
  if (!input || fstat(input.get(), &status) != 0) return false;
  const auto append = [this](std::string_view chunk) { write(chunk); };
  if (!clone_file(input.get(), file_.get()) && !input.read_chunks(append)) return false;
  const std::array<timespec, 2> access_and_modification_times{{{0, UTIME_OMIT}, status.st_mtim}};
  futimens(file_.get(), access_and_modification_times.data());
  return true;
}

void TemporaryFile::replace_destination() {
  if (!file_.close() || std::rename(path_.c_str(), destination_.c_str()) != 0) {
    throw_errno(destination_, "write");
  }
}

bool TemporaryFile::publish_if_absent(const std::string& destination) {
  if (!file_.close()) throw_errno(destination, "write");
  if (rename_without_replacing(path_.c_str(), destination.c_str()) == 0) return true;
  if (errno != EEXIST) throw_errno(destination, "write");
  return false;
}

std::string TemporaryFile::publish_with_unique_name(int& last_number) {
  const std::size_t dot = destination_.rfind('.');
  std::string path = destination_;
  while (!publish_if_absent(path)) {
    path = std::format("{}-{}{}", destination_.substr(0, dot), ++last_number, destination_.substr(dot));
  }
  return path;
}

void write_file_atomically(const std::string& path, std::string_view contents,
                           const Permissions& permissions) {
  TemporaryFile file(path);
  file.create(permissions);
  file.write(contents);
  file.replace_destination();
}

}  // namespace snellen::cli
