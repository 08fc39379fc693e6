// The whole study from left to right: the findings, the score curve, the gaps and the colour bar.
const canvas = $("timeline").firstElementChild;
const ROWS = { pins: 8, curve: 18, colours: 62, ticks: 80 }; // where each row starts, in pixels
const MARGIN = 7;
const span = () => canvas.clientWidth - 2 * MARGIN;
const xOf = (frame) => MARGIN + (frame / Math.max(1, frameCount)) * span();
const frameAt = (x) => clamp(Math.floor(((x - MARGIN) / span()) * frameCount), 0, frameCount - 1);
const tone = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
let backdrop; // the rows that do not change as the reader works

function drawCurve(pen) {
  const yOf = (percent) => ROWS.colours - 3 - (percent / 100) * (ROWS.colours - 3 - ROWS.curve);
  const columns = Math.min(frameCount, span());
  pen.beginPath();
  pen.moveTo(xOf(0), yOf(0));
  for (let column = 0; column < columns; column++) {
    // The highest score of each column, so that a lesion in one frame still shows.
    const [from, to] = [column, column + 1].map((edge) => Math.floor((edge * frameCount) / columns));
    const y = yOf(Math.max(...scan.scores.slice(from, to)));
    pen.lineTo(xOf(from), y);
    pen.lineTo(xOf(to), y);
  }
  pen.lineTo(xOf(frameCount), yOf(0));
  pen.strokeStyle = `${tone("accent")}aa`;
  pen.fillStyle = `${tone("accent")}2a`;
  pen.fill();
  pen.stroke();
  pen.fillStyle = tone("muted");
  for (let x = MARGIN; x < MARGIN + span(); x += 8) pen.fillRect(x, yOf(100 * scan.threshold), 3, 0.6);
}

function drawGaps(pen) {
  for (const [state, name] of [["not_assessable", "warn"], ["unreadable", "bad"]]) {
    for (const [top, height, alpha] of [[ROWS.curve, ROWS.colours - ROWS.curve, "30"], [ROWS.colours - 4, 4, "ff"]]) {
      pen.beginPath();
      for (const gap of scan.gaps.filter((gap) => gap.state === state)) {
        const x = xOf(gap.first_frame);
        pen.rect(x, top, Math.max(1.5, xOf(gap.last_frame + 1) - x), height);
      }
      pen.fillStyle = tone(name) + alpha;
      pen.fill();
    }
  }
}

/** Ticks at round times, or at round frame numbers where there are no times. */
function drawTicks(pen) {
  const lastMs = scan.times_ms.findLast((time) => time !== null);
  const end = lastMs ? lastMs / 1000 : frameCount - 1;
  const powers = [1, 10, 100, 1e3, 1e4, 1e5, 1e6].flatMap((power) => [power, 2 * power, 5 * power]);
  const steps = lastMs ? [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200] : powers;
  const step = steps.find((size) => (size / end) * span() >= 90) ?? Infinity;
  pen.fillStyle = tone("muted");
  pen.font = `11px ${getComputedStyle(document.body).fontFamily}`;
  for (let tick = 0; tick <= end; tick += step) {
    const x = xOf(lastMs ? frameFrom(tick * 1000) : tick);
    const text = lastMs ? clock(tick).slice(0, -2) : tick.toLocaleString("en");
    pen.fillRect(x, ROWS.ticks - 2, 1, 12);
    if (x + pen.measureText(text).width < span()) pen.fillText(text, x + 4, ROWS.ticks + 10);
  }
}

function drawBackdrop(pen) {
  scan.colours.forEach((colour, index) => {
    const step = span() / scan.colours.length;
    pen.fillStyle = colour || "#000";
    pen.fillRect(MARGIN + index * step, ROWS.colours, step + 1, ROWS.ticks - ROWS.colours - 2);
  });
  drawCurve(pen);
  drawGaps(pen);
  drawTicks(pen);
}

function drawTimeline(current) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((n) => Math.round(n * devicePixelRatio));
  if (!width) return;
  Object.assign(canvas, { width, height });
  const pen = canvas.getContext("2d");
  if (backdrop?.width !== width) {
    backdrop = html("canvas", { width, height });
    backdrop.getContext("2d").scale(devicePixelRatio, devicePixelRatio);
    drawBackdrop(backdrop.getContext("2d"));
  }
  pen.drawImage(backdrop, 0, 0);
  pen.scale(devicePixelRatio, devicePixelRatio);
  const colours = { undecided: tone("accent"), accepted: tone("good"), missed: tone("good"), rejected: "#68737f" };
  const pin = (decision, radius, colour) => {
    pen.fillStyle = colour;
    pen.beginPath();
    pen.arc(xOf(decision.frame + 0.5), ROWS.pins, radius, 0, 2 * Math.PI);
    pen.fill();
  };
  for (const decision of listed) {
    pin(decision, listed.length > 100 ? 2.5 : 4.5, colours[decision.verdict]);
    const x = xOf(decision.first_frame);
    pen.fillRect(x, ROWS.pins - 1, xOf(decision.last_frame + 1) - x, 2);
  }
  if (current) {
    pin(current, 6.5, tone("text"));
    pen.fillRect(xOf(current.frame + 0.5) - 0.75, ROWS.pins, 1.5, ROWS.ticks - ROWS.pins);
    pin(current, 4.5, colours[current.verdict]);
  }
}

/** The listed finding under the pointer, if there is one. */
function decisionAt(x) {
  const distance = (decision) => Math.abs(xOf(decision.frame + 0.5) - x);
  const near = (d) => x > xOf(d.first_frame) - 8 && x < xOf(d.last_frame + 1) + 8;
  return listed.filter(near).sort((a, b) => distance(a) - distance(b))[0];
}

function showTip({ offsetX }) {
  if (!frameCount) return;
  const frame = frameAt(offsetX);
  const gap = scan.gaps.find((gap) => gap.first_frame <= frame && frame <= gap.last_frame);
  const score = gap?.state === "unreadable" ? null : `score ${(scan.scores[frame] / 100).toFixed(2)}`;
  const parts = [place(frame), score, gap?.reason, decisionAt(offsetX)?.label];
  Object.assign($("tip"), { hidden: false, textContent: parts.filter(Boolean).join(" · ") });
  const width = $("tip").offsetWidth;
  $("tip").style.left = `${clamp(offsetX - width / 2, 0, canvas.clientWidth - width)}px`;
}
