// A user's own threads share one model. ThreadSanitizer watches in the `threads` build.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "support/flatten_detections.hpp"
#include "support/loading.hpp"
#include "support/synthetic_models.hpp"

namespace snellen::test {
namespace {

void run_on_new_threads(int count, const std::function<void(int)>& task) {
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) threads.emplace_back(task, index);
  for (std::thread& thread : threads) thread.join();
}

TEST(Concurrency, EightThreadsGetIdenticalResults) {
  const TestImage photo = Random(1).make_image({150, 100});
  const std::string scorer_file =
      calibrate_model(make_dfqa({false, {1}, 1, false, 4}).serialize(), photo.view());
  const std::string detector_file =
      calibrate_model(make_yolo({2, 5, {40, 80}, {8, 16, 16, 32, 32, 32}}).serialize(), photo.view());
  for (const Precision precision : {Precision::fp32, Precision::accurate, Precision::fast}) {
    const FaceScorer scorer = unwrap(load_model<FaceScorer>(scorer_file, {precision}));
    const Detector detector = unwrap(load_model<Detector>(detector_file, {precision}));
    const auto run_models = [&](Workspace workspace) {
      Detections found;
      EXPECT_TRUE(detector.detect(photo.view(), {0.1F, 0.45F, 0, 140}, workspace, found));
      std::vector<float> values = flatten_detections(found);
      const QualityMap map = unwrap(scorer.map(photo.view(), workspace));
      values.insert(values.end(), map.cells.begin(), map.cells.end());
      return values;
    };
    // The threads come first, so that they would race to any work that a model left for its first call. Two
    // of them share their own image between more threads.
    std::vector<std::vector<float>> results(8);
    run_on_new_threads(8, [&](int index) {
      results[index] = run_models(Workspace({index < 2 ? 3 : 1, run_on_new_threads}));
    });
    const std::vector<float> single_threaded = run_models({});
    EXPECT_GT(single_threaded.size(), 100U);
    EXPECT_EQ(results, std::vector(8, single_threaded));
  }
}

TEST(Concurrency, AWorkspaceInUseRefusesASecondCall) {
  const TestImage face = Random(1).make_image({32, 32});
  const FaceScorer scorer = unwrap(load_model<FaceScorer>(make_dfqa({false, {1}, 1, false, 1}).serialize()));
  Workspace workspace;
  Error second_call;
  // The parallel-for runs while the first call holds the workspace.
  const ParallelFor call_again = [&](int count, const std::function<void(int)>& task) {
    run_on_new_threads(1, [&](int /*index*/) { second_call = scorer.score(face.view(), workspace).error(); });
    run_on_new_threads(count, task);
  };
  workspace = Workspace({2, call_again});
  const float expected = unwrap(scorer.score(face.view()));
  EXPECT_EQ(unwrap(scorer.score(face.view(), workspace)), expected);
  EXPECT_EQ(second_call.message, "the workspace is in use by another call; each thread needs its own");
  EXPECT_EQ(unwrap(scorer.score(face.view(), workspace)), expected);
}

TEST(Concurrency, AForkedChildScoresAfterItsParentUsedThreads) {
  const TestImage face = Random(1).make_image({32, 32});
  const FaceScorer scorer = unwrap(load_model<FaceScorer>(make_dfqa({false, {1}, 1, false, 1}).serialize()));
  Workspace workspace(Threads{2});
  const float expected = unwrap(scorer.score(face.view(), workspace));
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    alarm(60);  // Turns a deadlock into a failure.
    _exit(unwrap(scorer.score(face.view(), workspace)) == expected ? 0 : 1);
  }
  int wait_status = -1;
  ASSERT_EQ(waitpid(child, &wait_status, 0), child);
  EXPECT_EQ(wait_status, 0);
}

}  // namespace
}  // namespace snellen::test
