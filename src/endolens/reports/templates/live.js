// Asks for the newest frame as soon as the last has come, and draws it with its own overlay.
"use strict";
const $ = (id) => document.getElementById(id);
const stage = document.querySelector("main");
const canvas = stage.firstElementChild;
const pen = canvas.getContext("2d", { alpha: false, desynchronized: true });
let speaker;
let countedAt = -Infinity;

function setState(text, tone) {
  if ($("state").textContent !== text) Object.assign($("state"), { textContent: text, className: `badge ${tone}` });
}

/** A picture that has stopped would pass for one with nothing in it, so words take its place. */
function showWords(state, tone, words) {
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
  if (state.alert) setState("Alert", "good");
  else setState(state.flaw ? `Not assessable: ${state.flaw}` : "Live", state.flaw ? "warn" : "");
}

/** The figures change four times a second, which is as fast as they can be read. */
function count(state) {
  if (performance.now() - countedAt < 250) return;
  countedAt = performance.now();
  for (const id of ["findings", "analysed", "dropped"]) $(id).textContent = state[id].toLocaleString("en");
  $("dropped").className = state.dropped ? "warn" : "";
  $("score").textContent = state.score.toFixed(2);
  $("delay").textContent = Math.max(0, Math.round(Date.now() - state.arrived_ms));
}

async function watch() {
  for (let serial = 0; ; ) {
    const bytes = new Uint8Array(await (await fetch(serial)).arrayBuffer());
    const newline = bytes.indexOf(10);
    const state = JSON.parse(new TextDecoder().decode(bytes.subarray(0, newline)));
    serial = state.serial;
    if (state.end) return showWords("Ended", "", state.end);
    if (state.end === null) {
      showWords("No picture", "bad", "The source is sending no picture.");
      continue;
    }
    const picture = await createImageBitmap(new Blob([bytes.subarray(newline + 1)]));
    draw(state, picture);
    picture.close();
    count(state);
  }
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
