// Assigns observations to tracks.
#pragma once

#include <algorithm>
#include <cstdint>
#include <tuple>

#include "snellen/tracking/track_state.hpp"

namespace snellen::detail {

struct MatchCandidate {
  float cost;
  std::uint16_t track_index;
  std::uint16_t observation_index;

  friend bool operator<(const MatchCandidate& a, const MatchCandidate& b) {
    return std::tie(a.cost, a.track_index, a.observation_index) <
           std::tie(b.cost, b.track_index, b.observation_index);
  }
};

/// Greedy, in ascending cost. As in ByteTrack, an observation at or under `strong_confidence` only continues
/// a confirmed track that no stronger one has continued.
/// @param scratch  Holds an element for each pair of a track and an observation.
inline void associate(Span<TrackState> tracks, Span<Observation> observations, float strong_confidence,
                      double time, MatchCandidate* scratch) {
  constexpr float kWeakPenalty = 1;
  MatchCandidate* end = scratch;
  for (std::size_t t = 0; t < tracks.size(); ++t) {
    for (std::size_t o = 0; tracks[t].is_active && o < observations.size(); ++o) {
      const bool is_strong = observations[o].confidence > strong_confidence;
      if (!is_strong && !tracks[t].is_confirmed) continue;
      if (const auto cost = tracks[t].compute_match_cost(observations[o], is_strong))
        *end++ = {*cost + (is_strong ? 0 : kWeakPenalty), static_cast<std::uint16_t>(t),
                  static_cast<std::uint16_t>(o)};
    }
  }
  std::sort(scratch, end);
  for (const MatchCandidate* match = scratch; match != end; ++match) {
    TrackState& track = tracks[match->track_index];
    Observation& observation = observations[match->observation_index];
    if (track.is_matched || observation.is_assigned) continue;
    observation.is_assigned = true;
    track.correct(observation, time, observation.confidence > strong_confidence,
                  is_overlapped(observation.box, track, tracks));
  }
}

}  // namespace snellen::detail
