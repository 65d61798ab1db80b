// Files appear complete or not at all. These functions throw std::system_error on failure.
#pragma once

#include <string>
#include <string_view>

#include "files/file_descriptor.hpp"
#include "files/permissions.hpp"
#include "interrupt.hpp"

namespace snellen::cli {

/// Creates a directory with `permissions`, and its missing ancestors with the default ones. Returns false,
/// and changes nothing, if it exists.
bool create_directory(const std::string& path, const Permissions& permissions = {});

/// Whether `name` is that of a TemporaryFile, which only a killed process leaves behind.
bool is_temporary_file_name(std::string_view name);

/// A hidden file beside `destination`, which is removed unless it is published. Interrupts are deferred
/// while it exists.
class TemporaryFile {
 public:
  /// Only reserves a name. Call create() or create_hard_link() next. `extension` is appended to
  /// the name, for a writer that selects a format by it.
  explicit TemporaryFile(std::string destination, std::string_view extension = {});
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile();

  void create(const Permissions& permissions);

  /// Returns false across file systems, and on those that have no hard links.
  bool create_hard_link(const std::string& source);

  void write(std::string_view bytes) const;

  /// Gives the file the contents and modification time of `source`, by reflink where the file system has
  /// it. Returns false, with errno set, if `source` cannot be read.
  [[nodiscard]] bool copy_from(const std::string& source) const;

  const std::string& get_path() const { return path_; }
  int get_descriptor() const { return file_.get(); }

  /// Renames it to the destination, replacing any file there.
  void replace_destination();

  /// Renames it to `destination`, in the same directory. Returns false if that exists.
  [[nodiscard]] bool publish_if_absent(const std::string& destination);

  /// Renames it to the destination or, if that exists, to the first free name with -N before the extension
  /// and N greater than `last_number`, which is updated. Returns the path.
  std::string publish_with_unique_name(int& last_number);

 private:
  InterruptGuard interrupt_guard_;
  std::string destination_;
  std::string path_;
  FileDescriptor file_;
};

/// Replaces any file at `path`. Its directory must exist.
void write_file_atomically(const std::string& path, std::string_view contents,
                           const Permissions& permissions);

}  // namespace snellen::cli
