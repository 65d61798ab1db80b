#pragma once

#include <string>
#include <vector>

#include "snellen/snellen.hpp"

namespace snellen::cli {

/// Face cards in one image, best first. Cards are read back from their files, to keep them out of memory.
class ContactSheet {
 public:
  void add(float score, std::string card_file);
  bool empty() const { return cards_.empty(); }

  /// If not all fit, it shows the best, the worst and ranks evenly spaced between them.
  Image draw();

 private:
  struct Card {
    float score;
    std::string file;
  };

  std::vector<Card> cards_;
};

}  // namespace snellen::cli
