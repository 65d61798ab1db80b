#include "filter/journal.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "errors.hpp"
#include "files/atomic_write.hpp"

namespace snellen::cli {

void Journal::read(const std::function<void(std::string_view)>& consume) {
  const FileDescriptor file(open(path_.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (!file && errno == ENOENT) return;
  complete_size_ = 0;
  std::string pending;
  const auto split_records = [&](std::string_view chunk) {
    for (std::size_t end = 0; (end = chunk.find(terminator_)) != std::string_view::npos;) {
      consume(pending.append(chunk.substr(0, end)));
      complete_size_ += pending.size() + 1;
      pending.clear();
      chunk.remove_prefix(end + 1);
    }
    pending.append(chunk);
  };
  if (!file || !file.read_chunks(split_records)) throw_errno(path_, "read");
}

void Journal::append(std::string record) {
  if (!file_) {
    file_ = FileDescriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600));
    if (!file_ || ftruncate(file_.get(), static_cast<off_t>(complete_size_)) != 0)
      throw_errno(path_, "write");
    fchmod(file_.get(), 0600);
  }
  record += terminator_;
  if (!file_.write_all(record)) {
    // The next append reopens the file, and so removes the incomplete record.
    file_ = FileDescriptor();
    throw_errno(path_, "write");
  }
  complete_size_ += record.size();
}

void Journal::replace(std::string_view contents, const Permissions& permissions) {
  file_ = FileDescriptor();
  write_file_atomically(path_, contents, permissions);
  complete_size_ = contents.size();
}

}  // namespace snellen::cli
