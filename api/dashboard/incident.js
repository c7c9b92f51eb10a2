// Finds the worst trouble that is already over, for someone who arrives late.

// The Prometheus alert has the same threshold.
const LONG_WAIT_S = 30;

const numHarmed = ({ requests }) => requests.abort + requests.error + requests.refused;
const longestWait = (points) => Math.max(...points.map(({ gauges }) => gauges.oldest_waiting_seconds));

// Runs of points that show harm, with less than RECENT_S of calm between any two.
function episodesOf(points) {
  const episodes = [];
  points.forEach((point, i) => {
    if (numHarmed(point) === 0 && !isThrashing(point) && longestWait([point]) <= LONG_WAIT_S) return;
    const last = episodes.at(-1);
    if (last && point.start - endOf(points[last.to]) < RECENT_S) last.to = i;
    else episodes.push({ from: i, to: i });
  });
  return episodes.map(({ from, to }) => points.slice(from, to + 1));
}

function harmsOf(points) {
  const period = joinPeriods(points);
  const { abort, error, refused } = period.requests;
  const wasted = formatRoughShare(shareOf(period.work_tokens, "abandoned"));
  return [
    isWasteful(period) && `${wasted} of the work went to replies that nobody received`,
    isDeserted(period) && `${plural(abort, "client")} left`,
    error > 0 && `${plural(error, "request")} failed`,
    refused > 0 && `${plural(refused, "request")} got 503`,
    isThrashing(period) && `${formatRoughShare(recomputedShare(period))} of the tokens were recomputed`,
    longestWait(points) > LONG_WAIT_S && `the oldest wait reached ${formatSeconds(longestWait(points))}`,
  ].filter(Boolean);
}

// A notice, or null.
function pastIncident({ time, points }) {
  const isOver = (episode) => endOf(episode.at(-1)) <= time - RECENT_S;
  const incidents = episodesOf(points).filter((episode) => isOver(episode) && harmsOf(episode).length > 0);
  const worst = largest(incidents.toReversed(), (episode) => sum(episode.map(numHarmed)));
  if (!worst) return null;
  const e2e = largest(worst.map(({ latency }) => latency.e2e), (each) => each?.max_ms ?? 0);
  return notice("past", "There was trouble earlier.",
    `From ${formatClock(worst[0].start)} to ${formatClock(endOf(worst.at(-1)))}, ${inWords.format(harmsOf(worst))}. `,
    e2e?.slowest ? requestLink(e2e.slowest, `Its slowest request took ${formatMs(e2e.max_ms)}.`) : "");
}
