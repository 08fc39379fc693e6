// Draws the stream of frames, each with its own overlay.
"use strict";
const $ = (id) => document.getElementById(id);
const stage = document.querySelector("main");
const canvas = stage.firstElementChild;
const pen = canvas.getContext("2d", { alpha: false });
let speaker;
let newest;
let isPainting = false;
let countedAt = -Infinity;

function setState(text, tone) {
  if ($("state").textContent !== text) Object.assign($("state"), { textContent: text, className: `badge ${tone}` });
}

/** A picture that has stopped would pass for one with nothing in it, so words take its place. */
function showWords(state, tone, words) {
  newest = null;
  setState(state, tone);
  Object.assign($("notice"), { textContent: words, hidden: false });
  canvas.hidden = true;
  stage.className = "";
}

function beep() {
  if ($("sound").ariaPressed !== "true") return;
  const tone = new OscillatorNode(speaker, { frequency: 880 });
  tone.connect(new GainNode(speaker, { gain: 0.2 })).connect(speaker.destination);
  tone.start();
  tone.stop(speaker.currentTime + 0.15);
}

function draw(state, picture) {
  const { width, height } = picture;
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  pen.drawImage(picture, 0, 0);
  const [left, top, right, bottom] = state.field_xyxy;
  Object.assign(pen, { strokeStyle: "#3dffb0", lineWidth: Math.max(2, width / 240), lineJoin: "round" });
  for (const [, [x0, y0, x1, y1], outline] of state.detections) {
    pen.beginPath();
    for (const [x, y] of outline.length ? outline : [[x0, y0], [x1, y0], [x1, y1], [x0, y1]]) {
      pen.lineTo(((x - left) * width) / (right - left), ((y - top) * height) / (bottom - top));
    }
    pen.closePath();
    pen.stroke();
  }
  if (canvas.hidden) [canvas.hidden, $("notice").hidden] = [false, true];
  if (state.alert && !stage.className) beep();
  stage.classList.toggle("alert", state.alert);
  const late = Math.floor((Date.now() - state.due_ms) / 1000);
  if (late > 0) setState(`${late} s behind the source`, "bad");
  else if (state.alert) setState("Alert", "good");
  else setState(state.flaw ? `Not assessable: ${state.flaw}` : "Live", state.flaw ? "warn" : "");
}

/** The figures change four times a second, which is as fast as they can be read. */
function count(state) {
  if (performance.now() - countedAt < 250) return;
  countedAt = performance.now();
  for (const id of ["findings", "analysed", "dropped"]) $(id).textContent = state[id].toLocaleString("en");
  $("dropped").className = state.dropped ? "warn" : "";
  $("score").textContent = state.score.toFixed(2);
  $("delay").textContent = Math.max(0, Math.round(Date.now() - state.due_ms));
}

/** Draws whichever frame is newest each time, so that a slow browser skips and never lags. */
async function paint() {
  isPainting = true;
  for (let shown; newest && newest !== shown; ) {
    shown = newest;
    const picture = await createImageBitmap(new Blob([shown.jpeg]));
    if (newest) {
      draw(shown.state, picture);
      count(shown.state);
    }
    picture.close();
  }
  isPainting = false;
}

/** The stream's messages: each is a line of JSON, and then as many bytes as that line says. */
async function* messages() {
  const reader = (await fetch("frames")).body.getReader();
  let held = new Uint8Array();
  for (let read; !(read = await reader.read()).done; ) {
    const joined = new Uint8Array(held.length + read.value.length);
    joined.set(held);
    joined.set(read.value, held.length);
    held = joined;
    for (let start; (start = held.indexOf(10) + 1); ) {
      const state = JSON.parse(new TextDecoder().decode(held.subarray(0, start)));
      if (held.length < start + state.bytes) break;
      yield { state, jpeg: held.subarray(start, start + state.bytes) };
      held = held.subarray(start + state.bytes);
    }
  }
}

async function watch() {
  for await (const message of messages()) {
    if (message.state.end) return showWords("Ended", "", message.state.end);
    if (message.state.bytes) newest = message;
    else showWords("No picture", "bad", "The source is sending no picture.");
    if (!isPainting) paint();
  }
  throw Error("The stream broke off.");
}

$("sound").onclick = () => {
  speaker ??= new AudioContext();
  $("sound").ariaPressed = $("sound").ariaPressed !== "true";
  beep();
};
$("stop").onclick = () => fetch("stop", { method: "POST" });
watch()
  .catch(() => showWords("Disconnected", "bad", "endolens no longer answers. Nothing is being shown."))
  .finally(() => ($("stop").disabled = true));
