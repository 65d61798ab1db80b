// Processes files concurrently, and delivers their results in input order.
#pragma once

#include <functional>

#include "files/input_stream.hpp"
#include "output/console.hpp"
#include "snellen/snellen.hpp"

namespace snellen::cli {

/// Decoding is single-threaded, so photos are processed concurrently, but each can take hundreds of
/// megabytes.
inline constexpr int kMaxConcurrentPhotos = 8;

/// Delivers one file's result. Completions run one at a time, in input order.
using Completion = std::function<void()>;

/// Computes one file's result. It runs for several files concurrently.
using FileProcessor = std::function<Result<Completion>(const Input&, Workspace&)>;

/// Runs in place of the Completion when a FileProcessor fails.
using ErrorHandler = std::function<void(const Input&, const Error&)>;

/// Processes up to `max_concurrent_files` files at once. Threads beyond that, or beyond the number of files,
/// work within an image. The first exception stops the batch, and is rethrown here.
void run_batch(InputStream& inputs, int thread_count, int max_concurrent_files, Console& console,
               const FileProcessor& process, const ErrorHandler& handle_error);

}  // namespace snellen::cli
