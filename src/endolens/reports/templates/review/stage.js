// The selected finding: its large picture, the frames around it, and its panel.
function offset(frame, from) {
  const timed = secondsAt(frame) !== null && secondsAt(from) !== null;
  const size = timed ? `${Math.abs(secondsAt(frame) - secondsAt(from)).toFixed(2)} s` : Math.abs(frame - from);
  return (frame < from ? "−" : "+") + size;
}

function drawStage(decision, shownFrame) {
  const host = decision && hostOf(decision);
  $("empty").hidden = Boolean(decision);
  $("stage").hidden = !decision;
  $("under").hidden = !host;
  if (!host) {
    const text = html("p", { class: "muted" }, "The scan kept no picture of this frame.");
    return $("stage").replaceChildren(html("h2", {}, decision ? place(decision.frame) : ""), text);
  }
  $("stage").replaceChildren(drawPicture(decision, { frame: shownFrame, heat: true }));
  const buttons = shotsOf(host).map(({ frame, picture }) => {
    const own = findings.has(decision.id) ? "Best" : "Marked";
    const button = html(
      "button",
      { "aria-pressed": frame === shownFrame, title: `Frame ${frame}` },
      html("img", { src: pictureUrl(picture), alt: "" }),
      frame === decision.frame ? own : offset(frame, decision.frame),
    );
    button.onclick = () => select(decision.id, frame);
    return button;
  });
  $("strip").replaceChildren(...buttons);
}

function describe({ id, frame, first_frame, last_frame }) {
  const lines = [[...new Set([place(frame), `frame ${frame}`])].join(" · ")];
  if (last_frame > first_frame) {
    lines.push(`Seen ${stretch(first_frame, last_frame)}`);
  }
  if (findings.get(id)?.flagged === false) lines.push("Below the model's threshold");
  return lines.join("\n");
}

function drawOpinion(decision) {
  const check = findings.get(decision.id)?.check;
  $("opinion").hidden = !check;
  if (!check) return;
  const verdict = check.doubted ? "The second model doubts this." : "The second model agrees.";
  const scores = `${scan.stamp.model} ${check.read_score.toFixed(2)} · ${scan.checker} ${check.check_score.toFixed(2)}`;
  const outliner = check.outlined ? scan.checker : scan.stamp.model;
  $("opinion").className = check.doubted ? "notice warn" : "notice";
  $("opinion").replaceChildren(html("b", {}, verdict), `\n${scores}\nOutlined by ${outliner}`);
}

function drawPanel(decision) {
  $("decide").hidden = !decision;
  if (!decision) return;
  const missed = decision.verdict === "missed";
  $("name").textContent = missed ? "Missed lesion" : `Finding ${decision.id}`;
  $("score").textContent = scoreOf(decision)?.toFixed(2) ?? "";
  $("where").textContent = describe(decision);
  drawOpinion(decision);
  $("accept").ariaPressed = decision.verdict === "accepted";
  $("reject").ariaPressed = decision.verdict === "rejected";
  $("accept").hidden = $("reject").hidden = missed;
  $("remove").hidden = !missed;
  $("label").value = decision.label;
  $("note").value = decision.note;
}

function toggleLayer(name) {
  $(name).ariaPressed = $("stage").classList.toggle(`with-${name}`);
}
