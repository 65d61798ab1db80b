#include <filesystem>
#include <format>
#include <optional>
#include <stdexcept>
#include <string>

#include "commands/commands.hpp"
#include "errors.hpp"
#include "files/atomic_write.hpp"
#include "files/input_stream.hpp"
#include "files/paths.hpp"

namespace snellen::cli {
namespace {

// `--out faces/*.jpg` is an easy mistake, and must not overwrite a photo.
void check_output_is_replaceable(const Options& options) {
  const std::string& output = options.output;
  if (!path_exists(output)) return;
  if (is_same_file(output, options.model)) {
    throw UsageError(std::format("--out {} would overwrite the input model", output));
  }
  if (!std::filesystem::is_regular_file(output) ||
      !(std::filesystem::is_empty(output) || inspect_model(output))) {
    throw UsageError(std::format("--out {} would overwrite a file that is not a model", output));
  }
}

}  // namespace

void run_calibrate(const Options& options, Console& console) {
  check_output_is_replaceable(options);
  Calibrator calibrator = get_or_throw(Calibrator::load(options.model), options.model);

  const std::string output_directory = get_parent_path(options.output);
  PermissionResolver resolver(output_directory);
  Permissions permissions = resolver.get_for_file(options.model);
  if (path_exists(options.output)) permissions &= read_permissions(options.output);

  std::size_t image_count = 0;
  InputStream inputs(options.inputs);
  while (const std::optional<Input> input = inputs.get_next()) {
    const Result<Image> image = input->load(options.limits);
    const Status added = image ? calibrator.add(*image, options.detect) : image.error();
    if (added) {
      ++image_count;
      permissions &= resolver.get_for_file(input->path);
    } else {
      console.print_error(input->path + ": " + added.error().message);
    }
    console.advance_progress();
  }
  if (image_count == 0) throw std::runtime_error("no image could be read; calibration needs at least one");

  const Bytes model = get_or_throw(calibrator.finish(), options.model);
  create_directory(output_directory);
  write_file_atomically(options.output, {reinterpret_cast<const char*>(model.data()), model.size()},
                        permissions);
  console.print_notice(std::format("wrote {} (images seen: {})", options.output, image_count));
}

}  // namespace snellen::cli
