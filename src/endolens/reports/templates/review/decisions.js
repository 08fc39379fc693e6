// The reader's decisions: one for each finding, and one for each missed lesion. They are kept in
// the browser under the scan's id, and saved in the format that `endolens convert` reads.
const FORMAT = 1;
const STUDY_KEY = `endolens:decisions:${scan.stamp.source}:`;
const STORAGE_KEY = STUDY_KEY + scan.id;
const findings = new Map(scan.findings.map((finding) => [finding.id, finding]));
const decisions = new Map();

function undecided({ id, label, best_frame, first_frame, last_frame, best_s, box_xyxy, outline }) {
  const where = { frame: best_frame, first_frame, last_frame, time_s: best_s, box_xyxy, outline };
  return { id, verdict: "undecided", label, note: "", ...where };
}

function missedAt({ frame, label, box_xyxy = null, outline = [] }) {
  const id = `missed-${crypto.getRandomValues(new Uint32Array(1))[0].toString(36)}`;
  const where = { frame, first_frame: frame, last_frame: frame, time_s: secondsAt(frame) };
  return { id, verdict: "missed", label, note: "", ...where, box_xyxy, outline };
}

function lesionLabel(typed, otherwise) {
  const label = typed.trim();
  if (label.toLowerCase() !== "normal") return label || otherwise;
  say("A label names a lesion. To say that there is none, reject the finding.", "warn");
  return otherwise;
}

const touched = ({ id, verdict, note, label }) =>
  verdict !== "undecided" || note !== "" || label !== findings.get(id).label;
const withVerdict = (...verdicts) =>
  [...decisions.values()].filter((decision) => verdicts.includes(decision.verdict));

function asText() {
  // Only a lesion's outline is ever used again, and the browser's store is small.
  const brief = (one) => (["accepted", "missed"].includes(one.verdict) ? one : { ...one, outline: [] });
  return JSON.stringify({ format: FORMAT, ...scan.stamp, decisions: [...decisions.values()].map(brief) });
}

function isDecision(saved) {
  if (typeof saved?.label !== "string" || typeof saved.note !== "string") return false;
  if (findings.has(saved.id)) return ["undecided", "accepted", "rejected"].includes(saved.verdict);
  const pixels = (list, length) => Array.isArray(list) && list.length === length && list.every(Number.isInteger);
  const { verdict, frame, box_xyxy, outline } = saved;
  const isDrawn = (box_xyxy === null || pixels(box_xyxy, 4)) && outline?.every?.((point) => pixels(point, 2));
  return verdict === "missed" && Number.isInteger(frame) && frame in scan.scores && isDrawn;
}

/** The decisions in a saved text, or an error that says why they do not belong here. */
function parseDecisions(text) {
  let file;
  try {
    file = JSON.parse(text);
  } catch {}
  if (file?.format > FORMAT) throw Error("It was saved by a later endolens.");
  if (!Array.isArray(file?.decisions)) throw Error("It is not a file of decisions.");
  if (file.source !== scan.stamp.source) throw Error(`It belongs to another study, ${file.study}.`);
  if (file.scan !== scan.id) {
    throw Error(
      `It belongs to another scan of this study, by ${file.model}, with other findings. ` +
        "'endolens convert --to manifest' can still use it.",
    );
  }
  if (!file.decisions.every(isDecision)) throw Error("It is damaged.");
  return file.decisions.filter(touched);
}

function adopt(saved) {
  for (const one of saved) {
    const { id, verdict, label, note } = one;
    const base = findings.has(id) ? undecided(findings.get(id)) : missedAt(one);
    decisions.set(id, { ...base, id, verdict, label, note });
  }
}

function restore() {
  decisions.clear();
  for (const finding of scan.findings) decisions.set(finding.id, undecided(finding));
  try {
    const text = localStorage.getItem(STORAGE_KEY);
    if (text) adopt(parseDecisions(text));
  } catch (error) {
    say(`The browser's copy of your decisions could not be read. ${error.message}`, "bad");
  }
}

function keep() {
  try {
    localStorage.setItem(STORAGE_KEY, asText());
  } catch {
    say("This browser cannot keep your decisions. Save them before you close the page.", "bad");
  }
}

function download(text, scanId) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  html("a", { href, download: `${scan.stamp.study}-${scanId.slice(0, 8)}.decisions.json` }).click();
}

/** A new scan of a study replaces its page, so this one offers the work done on the earlier ones. */
function offerEarlier() {
  for (const key of Object.keys(localStorage)) {
    if (!key.startsWith(STUDY_KEY) || key === STORAGE_KEY) continue;
    const text = localStorage.getItem(key);
    const link = html("a", { href: "#" }, "Save them to a file");
    link.onclick = (event) => (event.preventDefault(), download(text, key.slice(STUDY_KEY.length)));
    const note = `This browser holds decisions on another scan of this study, by ${JSON.parse(text).model}. `;
    $("notices").append(html("p", { class: "notice earlier" }, note, link));
  }
}

/** Add a file's decisions to the page's. The reader says which to keep where the two differ. */
async function loadFile(file) {
  let saved;
  try {
    saved = parseDecisions(await file.text());
  } catch (error) {
    return say(`${file.name} was not loaded. ${error.message}`, "bad");
  }
  const differing = saved.filter((theirs) => {
    const ours = decisions.get(theirs.id);
    return ours && touched(ours) && ["verdict", "label", "note"].some((k) => ours[k] !== theirs[k]);
  });
  const question = `Replace ${count(differing.length, "decision")} on this page with the file's?`;
  if (differing.length && !confirm(question)) saved = saved.filter((d) => !differing.includes(d));
  adopt(saved);
  say(`Loaded ${count(saved.length, "decision")} from ${file.name}.`, "good");
  keep();
}
