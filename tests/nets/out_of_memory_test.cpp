// Memory really runs out, at point after point of each call, and the call returns an error.
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <vector>

#include "snellen/snellen.hpp"
#include "support/loading.hpp"
#include "support/synthetic_models.hpp"
#include "support/valid_images.hpp"

namespace snellen::test {
namespace {

using Job = std::function<Status()>;

template <class T>
Status to_status(const Result<T>& result) {
  return result ? Status{} : result.error();
}

bool leak_allocation(std::size_t size) {
  void* volatile block = std::malloc(size);
  return block != nullptr;  // NOLINT(clang-analyzer-unix.Malloc): to use it up.
}

/// Stops the process from growing, and returns the old limit.
rlimit cap_memory() {
  rlimit old{};
  getrlimit(RLIMIT_AS, &old);
  const rlimit none{0, old.rlim_max};
  setrlimit(RLIMIT_AS, &none);
  return old;
}

/// A sanitizer brings its own allocator, and an emulator ignores the cap.
bool memory_can_run_out() {
#ifdef __has_feature
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
  return false;
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  return false;
#else
  const rlimit old = cap_memory();
  const bool capped = !leak_allocation(std::size_t{1} << 30);
  setrlimit(RLIMIT_AS, &old);
  return capped;
#endif
}

[[noreturn]] void exit_with_message(const char* message) {
  static_cast<void>(std::fputs(message, stderr));
  std::_Exit(0);
}

/// Exhausts the heap, then frees it step by step until `job` succeeds. It exits the process.
void run_with_growing_memory(const Job& job) {
  if (!job()) exit_with_message("it fails anyway");  // This also grows the stack while it can.
  std::vector<void*> blocks(8192);
  for (void*& block : blocks) block = std::malloc(2048);
  std::sort(blocks.begin(), blocks.end());
  cap_memory();
  for (std::size_t size = 4096; size > 0; size -= 8) {
    while (leak_allocation(size)) continue;
  }
  for (std::size_t freed = 0; freed < blocks.size();) {
    const Status status = job();
    if (status) exit_with_message(freed > 0 ? "errors, then success" : "it needs no memory");
    if (status.error().code != ErrorCode::out_of_memory) exit_with_message(status.error().message.c_str());
    const std::size_t next = std::min(freed + 1 + freed / 32, blocks.size());
    while (freed < next) std::free(blocks[freed++]);
  }
  exit_with_message("it never succeeds");
}

class OutOfMemoryDeathTest : public testing::Test {
 protected:
  void SetUp() override {
    static const bool can_run_out = memory_can_run_out();  // Once: each trial keeps a gigabyte of addresses.
    if (!can_run_out) GTEST_SKIP() << "memory cannot be capped here";
    // A new process, whose heap holds nothing that other tests have freed.
    testing::FLAGS_gtest_death_test_style = "threadsafe";
  }

  static void expect_errors(const Job& job) {
    EXPECT_EXIT(run_with_growing_memory(job), testing::ExitedWithCode(0), "errors, then success");
  }

  const TestImage photo = Random(1).make_image({24, 16});
  const std::string scorer_file = make_dfqa({false, {1}, 1, false, 2}).serialize();
  const std::string detector_file = make_yolo({2, 5, {40, 80}, {4, 8, 8, 8, 16, 128}}).serialize();
};

TEST_F(OutOfMemoryDeathTest, WhileLoading) {
  expect_errors([&] { return to_status(load_model<FaceScorer>(scorer_file)); });
  expect_errors([&] { return to_status(load_model<Detector>(detector_file)); });
  expect_errors([&] { return to_status(inspect_model(detector_file.data(), detector_file.size())); });
}

TEST_F(OutOfMemoryDeathTest, WhileRunning) {
  const FaceScorer scorer = unwrap(load_model<FaceScorer>(scorer_file));
  const Detector detector = unwrap(load_model<Detector>(detector_file));
  expect_errors([&] { return to_status(scorer.score(photo.view())); });
  expect_errors([&] { return to_status(detector.detect(photo.view())); });
}

#ifdef __cpp_exceptions
TEST_F(OutOfMemoryDeathTest, WhileCalibrating) {
  expect_errors([&]() -> Status {
    auto calibrator = Calibrator::from_memory(scorer_file.data(), scorer_file.size());
    if (!calibrator) return calibrator.error();
    if (Status added = calibrator->add(photo.view()); !added) return added;
    return to_status(calibrator->finish());
  });
}
#endif

#ifndef SNELLEN_NO_DECODE
TEST_F(OutOfMemoryDeathTest, WhileDecoding) {
  const std::string exif = encode_exif(6, true);
  for (const std::string& file :
       {JpegWriter{{90, 70}, 3, true, 0, encode_exif_segment(exif)}.encode(),
        encode_png(make_noise_image({90, 70}), encode_png_chunk("PLTE", "rgb")), encode_bmp(photo)}) {
    expect_errors([&] { return to_status(decode_image(file.data(), file.size())); });
  }
}
#endif

}  // namespace
}  // namespace snellen::test
