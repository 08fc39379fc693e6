// What is selected, and what each key and control does.
let current;
let shownFrame;

function select(id, frame) {
  current = listed.find((decision) => decision.id === id) ?? listed[0];
  shownFrame = frame ?? current?.frame;
  markCurrent(current?.id);
  drawStage(current, shownFrame);
  drawPanel(current);
  drawTimeline(current);
}

function refresh(id = current?.id) {
  drawList();
  drawReport();
  select(id);
}

function move(step) {
  select(listed[clamp(listed.indexOf(current) + step, 0, listed.length - 1)]?.id);
}

function stepFrame(step) {
  const host = current && hostOf(current);
  const frames = host ? shotsOf(host).map((shot) => shot.frame) : [];
  select(current?.id, frames[frames.indexOf(shownFrame) + step] ?? shownFrame);
}

function edit(change) {
  Object.assign(current, change);
  keep();
  drawItem(current);
  drawReport();
}

function decide(verdict) {
  if (!findings.has(current?.id)) return;
  say("");
  edit({ verdict });
  move(verdict === "undecided" ? 0 : 1);
}

function relabel() {
  edit({ label: lesionLabel($("label").value, findings.get(current.id)?.label ?? scan.labels[0]) });
}

const KEYS = {
  arrowdown: () => move(1),
  arrowup: () => move(-1),
  j: () => move(1),
  k: () => move(-1),
  arrowright: () => stepFrame(1),
  arrowleft: () => stepFrame(-1),
  a: () => decide("accepted"),
  r: () => decide("rejected"),
  u: () => decide("undecided"),
  l: () => ($("label").focus(), $("label").select()),
  n: () => $("note").focus(),
  o: () => toggleLayer("outline"),
  h: () => toggleLayer("heat"),
  m: () => askForMark(shownFrame ?? 0),
  s: () => download(asText(), scan.id),
  p: () => print(),
  "?": () => $("keys").showModal(),
};

document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (document.querySelector("dialog[open]")) return;
  const key = event.key.toLowerCase();
  if (event.target.matches("input[type=text], textarea")) {
    if (key !== "escape" && (key !== "enter" || event.shiftKey)) return;
    event.target.blur();
  } else if (key.startsWith("arrow") && event.target.matches("input, select")) {
    return;
  } else if (Object.hasOwn(KEYS, key)) {
    // A key that is held down may move, but must not decide findings that nobody saw.
    if (!event.repeat || /^(arrow|j|k)/.test(key)) KEYS[key]();
  } else {
    return;
  }
  event.preventDefault();
};

const BUTTONS = { outline: "o", heat: "h", missed: "m", save: "s", print: "p", help: "?" };
for (const [id, key] of Object.entries(BUTTONS)) $(id).onclick = KEYS[key];
$("accept").onclick = () => decide(current.verdict === "accepted" ? "undecided" : "accepted");
$("reject").onclick = () => decide(current.verdict === "rejected" ? "undecided" : "rejected");
$("remove").onclick = () => {
  decisions.delete(current.id);
  keep();
  refresh();
};
$("label").oninput = relabel;
$("label").onblur = () => drawPanel(current);
$("note").oninput = () => edit({ note: $("note").value });
$("order").onchange = ({ target }) => (target.blur(), refresh());
$("least").oninput = () => refresh();
$("least").onpointerup = ({ target }) => target.blur(); // gives the arrow keys back
$("load").onclick = () => $("file").click();
$("file").onchange = async ({ target }) => {
  await loadFile(target.files[0]);
  target.value = "";
  refresh();
};
$("message").onclick = () => say("");
$("mark").onsubmit = submitMark;
$("mark-cancel").onclick = () => $("mark").close();
$("stage").onpointerdown = (event) => trace(event, shownFrame);
canvas.onpointermove = showTip;
canvas.onpointerleave = () => ($("tip").hidden = true);
canvas.onclick = ({ offsetX }) => {
  const decision = decisionAt(offsetX);
  decision ? select(decision.id) : askForMark(frameAt(offsetX));
};
window.onresize = () => drawTimeline(current);
// The same scan may be open in another tab.
window.onstorage = ({ key }) => {
  if (key !== STORAGE_KEY) return;
  restore();
  refresh();
};

restore();
toggleLayer("outline");
drawLongestGaps();
refresh(withVerdict("undecided")[0]?.id);
offerEarlier();
