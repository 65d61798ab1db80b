import pickle

import numpy as np
import pytest
from cli.program import run_json
from PIL import Image, ImageFilter

import snellen

from .support import assert_matches_record, assert_results_equal

FRAME_RATE = 10


@pytest.fixture(scope="module")
def frames(pixels):
    return [pixels[:256, 64 + 3 * index :][:, :320] for index in range(12)]


def track_frames(tracker, frames):
    shots = [shot for index, frame in enumerate(frames) for shot in tracker.update(frame, index / FRAME_RATE)]
    return shots + tracker.flush()


def test_shots_are_the_programs(finder, frames, tmp_path):
    (directory := tmp_path / "frames").mkdir()
    for index, frame in enumerate(frames):
        Image.fromarray(frame).save(directory / f"{index:02}.ppm")
    [record] = run_json("track", directory, "--fps", FRAME_RATE, "--crop", tmp_path / "crops")
    [shot] = track_frames(snellen.FaceTracker(finder), frames)
    assert_matches_record(shot.face, record)
    np.testing.assert_array_equal(shot.crop, Image.open(record["crop"]))
    names = [f"{moment}_{unit}" for moment in ("first", "last", "best") for unit in ("frame", "time")]
    assert {name: getattr(shot, name) for name in names} == pytest.approx(
        {name: record[name] for name in names}
    )
    assert (shot.track_id, shot.reason) == (record["track"], record["reason"])


def test_every_frame_is_scored_at_one_frame_a_second(finder, frames):
    tracker, qualities = snellen.FaceTracker(finder), []
    for seconds, radius in enumerate((0, 3, 3.5, 4, 4.5, 5)):
        # The quality stays far below the best, so nothing but the refresh makes the face due for scoring.
        tracker.update(Image.fromarray(frames[0]).filter(ImageFilter.GaussianBlur(radius)), seconds)
        qualities += [track.face.quality for track in tracker.tracks]
    assert len(qualities) == 6 and len(set(qualities)) == 6


def test_strides_and_threads_change_no_shot(finder, frames):
    expected = track_frames(snellen.FaceTracker(finder), frames)
    assert_results_equal(
        track_frames(snellen.FaceTracker(finder, threads=2), map(np.asfortranarray, frames)), expected
    )


def test_results_outlive_the_next_frame(finder, frames):
    tracker = snellen.FaceTracker(finder, target_quality=0.1, crop_size=64)
    [shot] = [
        shot for index, frame in enumerate(frames) for shot in tracker.update(frame, index / FRAME_RATE)
    ]
    [track] = tracker.tracks
    assert (track.id, track.is_visible, shot.reason) == (1, True, "target_quality")
    assert tracker.flush() == []
    track_frames(tracker, [frame // 2 for frame in frames])
    assert tracker.tracks == []
    np.testing.assert_array_equal(
        shot.crop, snellen.align_face(frames[shot.best_frame], shot.face.landmarks, 64)
    )


def test_a_rejected_frame_leaves_the_tracker_usable(finder, frames):
    tracker = snellen.FaceTracker(finder)
    tracker.update(frames[0], 1)
    with pytest.raises(ValueError, match="the timestamp is 0"):
        tracker.update(frames[1], 0)
    assert tracker.update(frames[1], 1.1) == []


def test_a_tracker_pickles_only_between_streams(finder, frames):
    tracker = snellen.FaceTracker(finder, crop_size=64)
    copy = pickle.loads(pickle.dumps(tracker))
    assert_results_equal(track_frames(copy, frames), track_frames(tracker, frames))
    pickle.dumps(tracker)
    tracker.update(frames[0], 0)
    with pytest.raises(TypeError, match="call flush"):
        pickle.dumps(tracker)
