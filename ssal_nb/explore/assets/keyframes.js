// An actor is {label, start, end, keys}: a half-open span, and [frame, box] pairs in rising order inside it.
// Boxes move in a straight line between keys, and stand still before the first and after the last.
// Actors are never changed in place, so undoing is going back to an earlier list of them.

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const isPresent = (actor, frame) => actor.start <= frame && frame < actor.end;
const hasKey = (actor, frame) => actor.keys.some(([at]) => at === frame);

function boxAt({ keys }, frame) {
  const next = keys.findIndex(([at]) => at >= frame);
  if (next <= 0) return keys.at(next)[1];
  const [[from, before], [to, after]] = [keys[next - 1], keys[next]];
  const along = (frame - from) / (to - from);
  return before.map((side, i) => Math.round(100 * (side + along * (after[i] - side))) / 100);
}

// A key outside the span stretches the span.
function withKey(actor, frame, box = boxAt(actor, frame)) {
  const keys = [...withoutKey(actor, frame).keys, [frame, box]].sort(([a], [b]) => a - b);
  return { ...actor, start: Math.min(actor.start, frame), end: Math.max(actor.end, frame + 1), keys };
}

function withoutKey(actor, frame) {
  return { ...actor, keys: actor.keys.filter(([at]) => at !== frame) };
}

// An actor's only key stays.
function withKeyToggled(actor, frame) {
  return hasKey(actor, frame) && actor.keys.length > 1 ? withoutKey(actor, frame) : withKey(actor, frame);
}

// Where keys are cut off, a new one at the cut keeps the remaining boxes where they were.
function withSpan(actor, start, end) {
  if (actor.keys[0][0] < start) actor = withKey(actor, start);
  if (actor.keys.at(-1)[0] >= end) actor = withKey(actor, end - 1);
  return { ...actor, start, end, keys: actor.keys.filter(([at]) => start <= at && at < end) };
}

const startingAt = (actor, frame) => withSpan(actor, frame, Math.max(actor.end, frame + 1));
const endingAt = (actor, frame) => withSpan(actor, Math.min(actor.start, frame), frame + 1);

// `box` after a drag, in whole pixels and inside the frame. `grip` is "move", or the sides held, such as "nw".
function dragged(box, grip, [dx, dy], [width, height]) {
  const axis = (low, high, shift, limit, lowSide, highSide) => {
    if (grip === "move") shift = clamp(shift, -low, limit - high);
    const ends = [[low, lowSide], [high, highSide]].map(([end, side]) =>
      clamp(Math.round(grip === "move" || grip.includes(side) ? end + shift : end), 0, limit));
    const first = Math.min(...ends, limit - 1);
    return [first, Math.max(...ends, first + 1)];
  };
  const [x1, x2] = axis(box[0], box[2], dx, width, "w", "e");
  const [y1, y2] = axis(box[1], box[3], dy, height, "n", "s");
  return [x1, y1, x2, y2];
}
