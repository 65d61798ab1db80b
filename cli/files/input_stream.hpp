// Files, directories and lists of paths, as one stream of image files.
#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "files/directory_listing.hpp"
#include "files/paths.hpp"
#include "snellen/snellen.hpp"

namespace snellen::cli {

struct Input {
  std::string path;
  std::string relative_path;  ///< Relative to the directory that the user named, or else the file's name.
  Status status;              ///< An error that was found before the file was opened.

  Result<Image> load(const DecodeLimits& limits) const;
};

/// Finds each input on demand, so that memory does not grow with their number.
class InputStream {
 public:
  /// Traversal skips `output_directories`, which must exist by now if they ever do.
  explicit InputStream(std::vector<std::string> arguments,
                       const std::vector<std::string>& output_directories = {});

  /// Returns nothing after the last input.
  std::optional<Input> get_next();

  /// The number of remaining inputs, or `limit` if that is less. A list on standard input counts as
  /// unbounded, since it may come from a program that waits for each result.
  int count_up_to(int limit);

 private:
  struct OpenDirectory {
    std::string path;
    std::string relative_path;
    DirectoryListing listing;
    std::vector<FileId> added_ancestors;  ///< What entering it added to `ancestors_`.
  };

  bool has_more() const { return !stack_.empty() || argument_index_ < arguments_.size(); }
  bool is_reading_list() const { return stack_.empty() && arguments_[argument_index_] == "-"; }

  void advance();
  void advance_in_list();
  void advance_in_directory();
  void visit_argument(const std::string& path);
  void enter_directory(const std::string& path, const std::string& relative_path);
  void leave_directory();
  void push_error(const std::string& path, const std::string& relative_path, const std::string& message);

  std::vector<std::string> arguments_;
  std::set<FileId> output_directories_;
  std::size_t argument_index_ = 0;
  std::deque<std::string> listed_paths_;  ///< Read from standard input, and not yet visited.
  std::vector<OpenDirectory> stack_;      ///< From the named directory to the current one.
  /// The directories on the stack and their physical ancestors. A link to one of them is a cycle.
  std::set<FileId> ancestors_;
  bool traversal_found_input_ = false;
  std::deque<Input> queue_;
};

}  // namespace snellen::cli
