// Places in the study: frames, and their times and file names where they have them.
const frameCount = scan.scores.length;
const secondsAt = (frame) => (scan.times_ms[frame] == null ? null : scan.times_ms[frame] / 1000);
const frameFrom = (ms) => scan.times_ms.findIndex((time) => time !== null && time >= ms);

function clock(seconds) {
  const tenths = Math.floor(seconds * 10 + 1e-6);
  const text = new Date(tenths * 100).toISOString().slice(11, 21);
  return text.replace(/^00:/, "").replace(/^0(?=\d)/, "");
}

function place(frame) {
  const seconds = secondsAt(frame);
  return seconds === null ? scan.names[frame] || `frame ${frame}` : clock(seconds);
}

const stretch = (first, last) => (first === last ? place(first) : `${place(first)} – ${place(last)}`);

/** The frame that a reader means by a file name, a time such as 2:05.4, or a number; or -1. */
function findFrame(text) {
  const named = scan.names.indexOf(text);
  if (named >= 0) return named;
  if (/^\d+(:\d\d?){1,2}([.,]\d+)?$/.test(text)) {
    const parts = text.replace(",", ".").split(":");
    const ms = Math.round(1000 * parts.reduce((sum, part) => sum * 60 + Number(part), 0));
    return frameFrom(ms);
  }
  const frame = Number(/^(?:frame )?(\d+)$/i.exec(text)?.[1]);
  return frame < frameCount ? frame : -1;
}
