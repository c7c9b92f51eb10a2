#include "core/scheduling/prefill_pacer.hpp"

#include <algorithm>
#include <limits>
#include <utility>

namespace troupe {
namespace {

constexpr int unlimited_tokens = std::numeric_limits<int>::max();
/// A step lasts this many of the fastest, so that its fixed cost is at most a tenth of its time.
constexpr int decode_steps_per_step = 10;
/// With no stream to stall, a step only keeps the next request waiting, and may last longer.
constexpr int stretch_without_streams = 3;
/// However many choices decode, prompts may have four fifths of the tokens.
constexpr int prompt_tokens_per_decode = 4;

}  // namespace

void PrefillPacer::note(const StepWork& step) {
  if (step.total_tokens() == step.decode_tokens) {
    fastest_decode_ = std::min(fastest_decode_, step.duration);
    if (!knows_decode_time()) ++num_decode_steps_;
    return;
  }
  const double seconds = to_seconds(std::max(step.duration, Duration(1)));
  const double rate = step.total_tokens() / seconds;
  const double rate_before = std::exchange(last_tokens_per_second_, rate);
  // A small step has a low rate because of its fixed cost, so only one that overran can lower the
  // estimate. It takes two slow steps in a row, since the process may have been suspended in one.
  if (rate > tokens_per_second_) {
    tokens_per_second_ = rate;
  } else if (seconds > allowed_seconds()) {
    tokens_per_second_ = std::max(rate, rate_before);
  }
}

int PrefillPacer::max_tokens(int num_decoding) const {
  if (num_decoding == 0 && !knows_decode_time()) return unlimited_tokens;
  const int stretch = num_decoding == 0 ? stretch_without_streams : 1;
  const double in_time =
      std::max<double>(tokens_per_second_ * allowed_seconds(), pacing_.min_tokens);
  return std::max(static_cast<int>(std::min<double>(in_time * stretch, unlimited_tokens)),
                  num_decoding * prompt_tokens_per_decode);
}

/// One step alone may be the one in which the process was suspended.
bool PrefillPacer::knows_decode_time() const {
  return num_decode_steps_ >= 2;
}

double PrefillPacer::allowed_seconds() const {
  const Duration decode_time = knows_decode_time() ? fastest_decode_ : Duration::zero();
  return to_seconds(std::max(pacing_.min_time, decode_steps_per_step * decode_time));
}

}  // namespace troupe
