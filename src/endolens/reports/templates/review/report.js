// The printed report. It is kept up to date, since pictures added as printing starts come too late.
const figures = new Map();

function drawFigure(decision) {
  if (!figures.has(decision.id)) {
    figures.set(decision.id, html("figure", {}, drawPicture(decision) ?? "", html("figcaption", {})));
  }
  const origin = decision.verdict === "missed" ? "missed by the model" : `score ${scoreOf(decision).toFixed(2)}`;
  const figure = figures.get(decision.id);
  const details = `, ${origin}${isDoubted(decision) ? ", doubted by the second model" : ""}\n${describe(decision)}\n`;
  figure.lastChild.replaceChildren(html("b", {}, decision.label), details, html("i", {}, decision.note));
  return figure;
}

function drawReport() {
  const total = (verdict) => withVerdict(verdict).length;
  const open = total("undecided");
  $("progress").textContent = findings.size ? `${findings.size - open} of ${findings.size} decided` : "";
  $("tally").className = open ? "notice warn" : "";
  $("tally").textContent =
    `${open ? "The review is not finished. " : ""}Of the model's ${count(findings.size, "finding")}: ` +
    `${total("accepted")} accepted, ${total("rejected")} rejected, ${open} undecided. ` +
    `Marked as missed: ${total("missed")}.`;
  const accepted = withVerdict("accepted", "missed").sort((a, b) => a.frame - b.frame);
  $("accepted").replaceChildren(...accepted.map(drawFigure));
}

function drawLongestGaps(most = 5) {
  const length = (gap) => gap.last_frame - gap.first_frame;
  const longest = [...scan.gaps].sort((a, b) => length(b) - length(a)).slice(0, most);
  const line = (gap) => `${stretch(gap.first_frame, gap.last_frame)}: ${gap.reason}`;
  const lines = frameCount ? longest.map(line) : [];
  if (scan.gaps.length > most) lines.push(`and ${count(scan.gaps.length - most, "more gap")}`);
  $("gaps").replaceChildren(...lines.map((line) => html("li", {}, line)));
}
