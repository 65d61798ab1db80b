// The tracker on sequences composed from photos, in which each face's identity is known.
#include <map>
#include <set>

#include "support/not_finite.hpp"
#include "support/real_faces.hpp"

namespace snellen::test {
namespace {

/// Renders scenes, feeds them to a tracker, and compares its tracks with the truth.
class Tracker : public RealFaces {
 protected:
  static constexpr Size kFrameSize{384, 192};
  static constexpr Size kCanvasSize{640, 320};
  static constexpr double kFrameSeconds = 0.1;

  struct Actor {
    int person;
    double x;  ///< Of the centre, in the frame of a camera at rest.
    double y = 96;
    double side = 64;
  };

  struct Scene {
    std::vector<Actor> actors;  ///< From back to front.
    double camera_x = 0;
    double camera_y = 0;
    bool is_other_background = false;
  };

  struct Shot {
    BestShot shot;  ///< Its crop has expired.
    float crop_score;
  };

  void start(const TrackOptions& options = {}, int thread_count = 1) {
    tracker.emplace(unwrap(FaceTracker::create(get_finder(), options, Threads{thread_count})));
    shots.clear();
    track_of_person.clear();
    people_of_track.clear();
  }

  static Rect get_rect(const Actor& actor, double origin_x, double origin_y) {
    const auto side = static_cast<int>(actor.side);
    return {static_cast<int>(actor.x + origin_x) - side / 2, static_cast<int>(actor.y + origin_y) - side / 2,
            side, side};
  }

  static Image render(const Scene& scene) {
    static const std::array backgrounds{make_background(kCanvasSize), make_background(kCanvasSize, 1)};
    TestImage canvas = backgrounds[scene.is_other_background ? 1 : 0];
    for (const Actor& actor : scene.actors) paste_portrait(canvas, actor.person, get_rect(actor, 128, 64));
    return unwrap(copy_image(
        canvas.view().region({128 + static_cast<int>(scene.camera_x), 64 + static_cast<int>(scene.camera_y),
                              kFrameSize.width, kFrameSize.height})));
  }

  void collect_shots() {
    for (const BestShot& shot : tracker->get_shots())
      shots.push_back({shot, unwrap(get_finder().scorer().score(shot.crop))});
  }

  /// Records the track of each actor that no other overlaps.
  void show(const Scene& scene, double seconds) {
    const Image frame = render(scene);
    if (!tracker) start();
    ASSERT_TRUE(tracker->update(frame, seconds));
    collect_shots();
    const auto get_box = [&](const Actor& actor) {
      return detail::to_box(get_rect(actor, -scene.camera_x, -scene.camera_y));
    };
    for (const Actor& actor : scene.actors) {
      const auto overlaps = [&](const Actor& other) {
        return detail::compute_iou(get_box(actor), get_box(other)) > 0.05F;
      };
      if (std::count_if(scene.actors.begin(), scene.actors.end(), overlaps) > 1) continue;
      for (const Track& track : tracker->get_tracks()) {
        if (!track.is_visible || detail::compute_iou(track.face.box, get_box(actor)) < 0.4F) continue;
        const auto previous = track_of_person.try_emplace(actor.person, track.id).first;
        if (std::exchange(previous->second, track.id) != track.id) ++switch_count;
        people_of_track[track.id].insert(actor.person);
      }
    }
  }

  /// `script` gives the scene at each time.
  template <class Script>
  void play(double duration, const Script& script) {
    for (int frame = 0; frame * kFrameSeconds < duration; ++frame)
      show(script(frame * kFrameSeconds), frame * kFrameSeconds);
  }

  void flush() {
    tracker->flush();
    collect_shots();
    EXPECT_TRUE(tracker->get_tracks().empty());
  }

  void expect_one_track_each(std::size_t person_count) {
    flush();
    RecordProperty("identity_switches", switch_count);
    EXPECT_EQ(switch_count, 0);
    EXPECT_EQ(track_of_person.size(), person_count);
    EXPECT_EQ(shots.size(), person_count);
    for (const auto& [id, people] : people_of_track) EXPECT_EQ(people.size(), 1U) << "track " << id;
    for (const Shot& each : shots) EXPECT_EQ(each.crop_score, each.shot.face.quality);
  }

  std::optional<FaceTracker> tracker;
  std::vector<Shot> shots;
  std::map<int, std::int64_t> track_of_person;
  std::map<std::int64_t, std::set<int>> people_of_track;
  int switch_count = 0;
};

TEST_F(Tracker, APersonWhoStandsStillStaysOneTrack) {
  for (const double seconds : {0.0, 0.1, 0.2, 5.0, 5.0, 60.0, 3600.0}) show({{{0, 200}}}, seconds);
  EXPECT_TRUE(shots.empty());
  expect_one_track_each(1);
  EXPECT_EQ(shots.at(0).shot.first.index, 0);
  EXPECT_EQ(shots.at(0).shot.last.index, 6);
  EXPECT_EQ(shots.at(0).shot.last.seconds, 3600);
}

TEST_F(Tracker, TwoPeopleKeepTheirTracksWhenTheyCross) {
  play(2.6, [](double t) { return Scene{{{0, 60 + 100 * t}, {1, 320 - 100 * t, 100}}}; });
  expect_one_track_each(2);
}

TEST_F(Tracker, TwoPeopleKeepTheirTracksWhenTheyMeetAndTurnBack) {
  play(2.4, [](double t) {
    return Scene{{{2, 180 - 90 * std::abs(t - 1.2)}, {3, 200 + 90 * std::abs(t - 1.2)}}};
  });
  expect_one_track_each(2);
}

TEST_F(Tracker, AFaceThatIsHiddenForASecondKeepsItsTrack) {
  play(2.6, [&](double t) {
    if (t > 0.95 && t < 1.75) {
      EXPECT_TRUE(tracker->get_tracks().size() == 1 && !tracker->get_tracks()[0].is_visible);
    }
    return t > 0.75 && t < 1.75 ? Scene{} : Scene{{{0, 60 + 80 * t}}};
  });
  expect_one_track_each(1);
}

TEST_F(Tracker, FollowsThroughAPanAndAShake) {
  play(3, [](double t) {
    const double shake = t > 1.5 ? 28 * std::sin(23 * t) : 0;
    return Scene{{{1, 150, 96, 48}, {4, 230, 96, 48}}, 70 * std::sin(3 * t) + shake, shake};
  });
  expect_one_track_each(2);
}

TEST_F(Tracker, ACutToAnotherPersonAtTheSamePositionStartsAnotherTrack) {
  play(2, [](double t) { return t < 0.7 ? Scene{{{0, 200}}} : Scene{{{1, 200}}, 0, 0, true}; });
  expect_one_track_each(2);
}

TEST_F(Tracker, SurvivesDroppedFramesAndAVariableRate) {
  for (const double t : {0.0, 0.03, 0.1, 0.13, 0.4, 0.41, 1.1, 1.15, 1.2, 1.9, 2.0, 2.4})
    show({{{0, 50 + 110 * t, 50}, {5, 330 - 110 * t, 145}}}, t);
  expect_one_track_each(2);
}

TEST_F(Tracker, SurvivesAChangeOfSizeAndRotation) {
  play(0.3, [](double) { return Scene{{{0, 100}}}; });
  const Image enlarged = unwrap(resize_image(render({{{0, 100}}}), Size{960, 480}));
  const Image rotated = unwrap(copy_image(enlarged.view().turned(1)));
  for (const ImageView& frame : {enlarged.view(), rotated.view().turned(-1)}) {
    ASSERT_TRUE(tracker->update(frame, 0.4));
    ASSERT_EQ(tracker->get_tracks().size(), 1U);
    EXPECT_TRUE(tracker->get_tracks()[0].is_visible);
    EXPECT_NEAR(detail::get_centre(tracker->get_tracks()[0].face.box).x, 250, 15);
  }
  expect_one_track_each(1);
}

TEST_F(Tracker, FindsALateArrivalAndEndsItsTrackAfterTheTimeout) {
  play(4.2, [](double t) { return t > 0.45 && t < 2.05 ? Scene{{{3, 300}}} : Scene{}; });
  ASSERT_EQ(shots.size(), 1U);
  EXPECT_LE(shots[0].shot.first.seconds, 1.5);
  EXPECT_EQ(shots[0].shot.last.index, 20);
  EXPECT_EQ(shots[0].shot.reason, ShotReason::track_ended);
  expect_one_track_each(1);
}

TEST_F(Tracker, TheBestShotIsCloseToThatOfScoringEveryFrame) {
  float best_quality = 0;
  play(2, [&](double t) {
    Scene scene{{{0, 150 + 30 * t, 96, 130 - 90 * std::abs(t - 1)}}};
    const Image frame = render(scene);
    const Faces found = unwrap(get_finder().find(frame));
    for (const Face& face : found.faces) best_quality = std::max(best_quality, face.quality);
    return scene;
  });
  expect_one_track_each(1);
  EXPECT_GE(shots.at(0).shot.face.quality, best_quality - 0.03F);
}

TEST_F(Tracker, DeliversOnceAtTheTargetQualityOrAfterTheWait) {
  const auto script = [](double) { return Scene{{{0, 200}}}; };
  TrackOptions options;
  options.max_wait_seconds = 0.25;
  for (const auto& [quality, reason, frame] :
       {std::tuple{0.01F, ShotReason::target_quality, 0}, {1.0F, ShotReason::max_wait, 3}}) {
    options.target_quality = quality;
    start(options);
    play(0.6, script);
    ASSERT_EQ(shots.size(), 1U);
    EXPECT_EQ(shots[0].shot.reason, reason);
    EXPECT_EQ(shots[0].shot.last.index, frame);
    expect_one_track_each(1);
  }
  options.min_quality = 1;
  start(options);
  play(0.6, script);
  flush();
  EXPECT_TRUE(shots.empty());
}

TEST_F(Tracker, KeepsTheLargestFacesPastItsCapacity) {
  TrackOptions options;
  options.max_tracks = 2;
  start(options);
  play(2, [&](double t) {
    Scene scene{{{0, 50, 96, 50}, {1, 150, 96, 75}}};
    if (t > 0.25) scene.actors.push_back({2, 290, 96, 110});
    if (t < 0.25) {
      EXPECT_FALSE(tracker->is_over_capacity());
    }
    return scene;
  });
  EXPECT_TRUE(tracker->is_over_capacity());
  ASSERT_EQ(shots.size(), 1U) << "the evicted track's";
  EXPECT_EQ(shots[0].shot.track_id, track_of_person.at(0));
  expect_one_track_each(3);
}

TEST_F(Tracker, ThreadsChangeNothing) {
  const auto track_faces = [&](int thread_count) {
    start({}, thread_count);
    play(0.5, [](double t) { return Scene{{{0, 60 + 100 * t}, {1, 320 - 100 * t}}}; });
    flush();
    std::vector<float> values;
    for (const Shot& each : shots)
      values.insert(values.end(), {each.shot.face.quality, each.shot.face.box.x1});
    return values;
  };
  const std::vector<float> expected = track_faces(1);
  ASSERT_EQ(expected.size(), 4U);
  EXPECT_EQ(track_faces(3), expected);
}

TEST_F(Tracker, RefusesAnInvalidFrameAndKeepsItsTracks) {
  TrackOptions options;
  options.max_frame_side = kFrameSize.width;
  start(options);
  show({{{0, 200}}}, 2);
  const Image frame = render({});
  EXPECT_EQ(tracker->update(frame, 1.5).error().message,
            "the timestamp is 1.500000; expected at least the previous frame's, 2.000000");
  EXPECT_EQ(tracker->update(frame, make_nan()).error().code, ErrorCode::invalid_argument);
  EXPECT_EQ(tracker->update(ImageView(), 3).error().code, ErrorCode::invalid_argument);
  EXPECT_EQ(tracker->update(make_background({385, 8}).view(), 3).error().code, ErrorCode::too_large);
  show({{{0, 200}}}, 2.1);
  expect_one_track_each(1);
  EXPECT_TRUE(tracker->update(frame, 0)) << "a new stream after flush()";
}

}  // namespace
}  // namespace snellen::test
