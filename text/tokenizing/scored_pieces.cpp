#include "text/tokenizing/scored_pieces.hpp"

#include <cmath>

#include <boost/json/value.hpp>
#include <fmt/core.h>

namespace troupe::tokenizing {
namespace {

const boost::json::array& checked_pieces(const Spec& list) {
  const boost::json::array& pieces = list.array();
  if (std::ssize(pieces) > max_id) list.fail(fmt::format("has more than {} entries", max_id));
  for (std::size_t id = 0; id < pieces.size(); ++id) {
    const boost::json::array* pair = pieces[id].if_array();
    if (pair == nullptr || pair->size() != 2 || !pair->front().is_string() ||
        !pair->back().is_number() || !std::isfinite(pair->back().to_number<double>())) {
      list.fail(fmt::format("entry {} must be a string and a finite score", id));
    }
  }
  return pieces;
}

}  // namespace

std::vector<std::string_view> read_piece_spellings(const Spec& list) {
  std::vector<std::string_view> spellings;
  for (const auto& piece : checked_pieces(list)) spellings.emplace_back(piece.at(0).get_string());
  return spellings;
}

std::vector<double> read_piece_scores(const Spec& list) {
  std::vector<double> scores;
  for (const auto& piece : checked_pieces(list)) scores.push_back(piece.at(1).to_number<double>());
  return scores;
}

}  // namespace troupe::tokenizing
