#include "files/input_stream.hpp"

#include <strings.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <iostream>
#include <utility>

#include "codecs/read_image.hpp"
#include "errors.hpp"
#include "files/path_list.hpp"

namespace snellen::cli {
namespace {

// Unsupported formats are included, so that such a photo gives an error and is not silently skipped.
constexpr std::array kImageExtensions{".jpg",  ".jpeg", ".jpe", ".jfif", ".png",  ".bmp",  ".pnm",
                                      ".ppm",  ".pgm",  ".pbm", ".webp", ".heic", ".heif", ".hif",
                                      ".avif", ".gif",  ".tif", ".tiff", ".jxl",  ".jp2"};

bool has_image_extension(const char* name) {
  const char* extension = std::strrchr(name, '.');
  return extension && std::ranges::any_of(kImageExtensions, [&](const char* known) {
           return strcasecmp(extension, known) == 0;
         });
}

bool is_image_or_directory(const std::string& directory, const char* name) {
  if (name[0] == '.') return false;
  if (has_image_extension(name)) return true;
  const std::string path = join_paths(directory, name);
  const std::optional<FileStatus> status = stat_file(path);
  // An entry that cannot be queried may be a directory of images, so it is listed, and then reported.
  if (!status) return errno == EACCES || errno == ENAMETOOLONG || errno == EIO;
  return S_ISDIR(status->st_mode) || has_image_signature(path);
}

}  // namespace

Result<Image> Input::load(const DecodeLimits& limits) const {
  if (!status) return status.error();
  return read_image(path, limits);
}

InputStream::InputStream(std::vector<std::string> arguments,
                         const std::vector<std::string>& output_directories)
    : arguments_(std::move(arguments)) {
  for (const std::string& directory : output_directories) {
    if (const std::optional<FileId> id = get_file_id(directory)) output_directories_.insert(*id);
  }
}

std::optional<Input> InputStream::get_next() {
  while (queue_.empty() && has_more()) advance();
  if (queue_.empty()) return std::nullopt;
  Input input = std::move(queue_.front());
  queue_.pop_front();
  return input;
}

int InputStream::count_up_to(int limit) {
  while (std::cmp_less(queue_.size(), limit)) {
    if (!has_more()) return static_cast<int>(queue_.size());
    if (is_reading_list()) break;
    advance();
  }
  return limit;
}

void InputStream::advance() {
  if (is_reading_list()) {
    advance_in_list();
  } else if (stack_.empty()) {
    visit_argument(arguments_[argument_index_++]);
  } else {
    advance_in_directory();
  }
}

void InputStream::advance_in_list() {
  std::string line;
  if (!listed_paths_.empty()) {
    visit_argument(listed_paths_.front());
    listed_paths_.pop_front();
  } else if (!std::getline(std::cin, line)) {
    ++argument_index_;
  } else if (line.contains('\0')) {
    ++argument_index_;
    push_error("-", {},
               "standard input contains a zero byte, as UTF-16 and images do; expected UTF-8 text with one "
               "path a line");
  } else {
    listed_paths_.append_range(parse_path_line(std::move(line)));
  }
}

void InputStream::advance_in_directory() {
  OpenDirectory& directory = stack_.back();
  const char* name = directory.listing.get_next();
  if (!name) return leave_directory();
  const std::string path = join_paths(directory.path, name);
  const std::string relative_path = join_paths(directory.relative_path, name);
  const std::optional<FileStatus> status = stat_file(path);
  if (status && S_ISDIR(status->st_mode)) {
    const FileId id = get_file_id(*status);
    if (!ancestors_.contains(id) && !output_directories_.contains(id)) enter_directory(path, relative_path);
    return;
  }
  // Opening a FIFO would block.
  if (status && !S_ISREG(status->st_mode)) return push_error(path, relative_path, "not a regular file");
  traversal_found_input_ = true;
  queue_.push_back({path, relative_path, {}});
}

void InputStream::visit_argument(const std::string& path) {
  if (const std::optional<FileStatus> status = stat_file(path); status && S_ISDIR(status->st_mode)) {
    traversal_found_input_ = false;
    enter_directory(path, {});
  } else {
    queue_.push_back({path, get_file_name(path), {}});
  }
}

void InputStream::enter_directory(const std::string& path, const std::string& relative_path) {
  Result<DirectoryListing> listing =
      DirectoryListing::read(path, [&](const char* name) { return is_image_or_directory(path, name); });
  if (!listing) return push_error(path, relative_path, listing.error().message);

  // Only a named directory or a link has physical ancestors that are not yet in the set.
  const std::optional<FileStatus> status = stat_link(path);
  const bool needs_resolving = stack_.empty() || (status && S_ISLNK(status->st_mode));
  std::vector<FileId> added_ancestors;
  std::string ancestor = needs_resolving ? resolve_path(path) : path;
  for (; !ancestor.empty(); ancestor = get_parent_path(ancestor)) {
    const std::optional<FileId> id = get_file_id(ancestor);
    if (!id || !ancestors_.insert(*id).second) break;
    added_ancestors.push_back(*id);
  }
  stack_.push_back({path, relative_path, *std::move(listing), std::move(added_ancestors)});
}

void InputStream::leave_directory() {
  const OpenDirectory& directory = stack_.back();
  if (stack_.size() == 1 && !traversal_found_input_) {
    push_error(directory.path, {}, "the directory contains no images");
  }
  for (const FileId id : directory.added_ancestors) ancestors_.erase(id);
  stack_.pop_back();
}

void InputStream::push_error(const std::string& path, const std::string& relative_path,
                             const std::string& message) {
  traversal_found_input_ = true;
  queue_.push_back({path, relative_path, make_io_error(message)});
}

}  // namespace snellen::cli
