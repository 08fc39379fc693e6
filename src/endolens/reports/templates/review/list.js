// The list of findings and missed lesions, in the chosen order and above the chosen score.
const VERDICTS = { undecided: "Undecided", accepted: "Accepted", rejected: "Rejected", missed: "Marked as missed" };
const items = new Map();
let listed = [];

const scoreOf = ({ id }) => findings.get(id)?.score;
const isDoubted = ({ id }) => Boolean(findings.get(id)?.check?.doubted);

function makeItem(decision) {
  const host = hostOf(decision);
  const src = host && pictureUrl(shotAt(host, decision.frame).picture);
  const item = html(
    "button",
    { tabindex: -1 },
    src ? html("img", { loading: "lazy", src, alt: "" }) : html("span", {}),
    html("b", {}),
    html("span", {}, scoreOf(decision)?.toFixed(2) ?? ""),
    html("small", {}, isDoubted(decision) ? html("span", { class: "badge warn" }, "Doubted") : "", place(decision.frame)),
    html("small", { class: "dot" }),
  );
  item.onclick = () => select(decision.id);
  items.set(decision.id, item);
  return item;
}

function drawItem(decision) {
  const item = items.get(decision.id) ?? makeItem(decision);
  item.className = `item ${decision.verdict}`;
  item.children[1].textContent = decision.label;
  item.children[4].textContent = VERDICTS[decision.verdict] + (decision.note ? " · note" : "");
  return item;
}

function drawList() {
  const least = $("least").valueAsNumber;
  // The filter goes by the score as it is shown, and never hides the reader's own marks.
  const rank = (decision) => scoreOf(decision) ?? 2;
  listed = [...decisions.values()].filter((decision) => Number(rank(decision).toFixed(2)) >= least);
  listed.sort($("order").value === "time" ? (a, b) => a.frame - b.frame : (a, b) => rank(b) - rank(a));
  $("list").replaceChildren(...listed.map(drawItem));
  const filtered = decisions.size - listed.length;
  $("least-shown").value = least.toFixed(2);
  $("filtered").hidden = !filtered;
  $("filtered").textContent = `${filtered} hidden`;
}

function markCurrent(id) {
  for (const [other, item] of items) {
    if (other === id || item.ariaCurrent) item.ariaCurrent = other === id ? "true" : null;
  }
  items.get(id)?.scrollIntoView({ block: "nearest", inline: "nearest" });
}
