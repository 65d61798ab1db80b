#include "files/image_directory.hpp"

#include <filesystem>
#include <utility>

#include "files/atomic_write.hpp"
#include "files/paths.hpp"

namespace snellen::cli {

ImageDirectory::ImageDirectory(std::string path) : path_(std::move(path)) {
  if (path_.empty()) return;
  resolver_.emplace(path_);
  if (create_directory(path_)) created_directories_.emplace();
}

std::string ImageDirectory::save(const Input& input, std::string_view suffix, std::string_view bytes,
                                 const Permissions& limit) {
  const std::string directory = get_parent_path(input.relative_path);
  const std::string source_directory = get_parent_path(input.path);
  if (directory != last_relative_path_ || source_directory != last_source_directory_) {
    prepare_directory(directory, source_directory);
    last_relative_path_ = directory;
    last_source_directory_ = source_directory;
  }
  const Permissions permissions = resolver_->get_for_file(input.path) & limit;
  summary_permissions_ &= permissions;

  constexpr std::size_t kMaxStemLength = 225;  // File systems allow 255 bytes.
  std::string name = std::filesystem::path(get_file_name(input.relative_path)).stem();
  name = name.substr(0, kMaxStemLength).append(suffix);
  return write_with_unique_name(join_paths(join_paths(path_, directory), name), bytes, permissions);
}

std::string ImageDirectory::save_summary(const std::string& name, std::string_view bytes) {
  return write_with_unique_name(join_paths(path_, name), bytes, summary_permissions_);
}

// A directory lists names that come from `source_directory`, and so is no more widely readable than it.
void ImageDirectory::prepare_directory(const std::string& relative_path,
                                       const std::string& source_directory) {
  if (!relative_path.empty()) {
    prepare_directory(get_parent_path(relative_path), get_parent_path(source_directory));
  }
  const Permissions permissions = resolver_->get_for_directory(source_directory);
  summary_permissions_ &= permissions;
  const std::string path = join_paths(path_, relative_path);
  if (created_directories_.contains(relative_path)) {
    restrict_permissions(path, permissions);
  } else if (create_directory(path, permissions)) {
    created_directories_.insert(relative_path);
  }
}

std::string ImageDirectory::write_with_unique_name(const std::string& path, std::string_view bytes,
                                                   const Permissions& permissions) {
  TemporaryFile file(path);
  file.create(permissions);
  file.write(bytes);
  const auto collision = last_numbers_.find(path);
  int last_number = collision == last_numbers_.end() ? 1 : collision->second;
  std::string unique_path = file.publish_with_unique_name(last_number);
  if (last_number > 1) last_numbers_[path] = last_number;
  return unique_path;
}

}  // namespace snellen::cli
