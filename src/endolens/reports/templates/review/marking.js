// Marking what the model missed: by naming a place, or by dragging a box on a picture.
function addMark(frame, label, box) {
  const mark = missedAt(frame, label, box);
  decisions.set(mark.id, mark);
  keep();
  refresh(mark.id);
}

function askForMark(frame) {
  if (!frameCount) return;
  const other = secondsAt(0) !== null ? ", or a time such as 2:05.4" : scan.names[0] ? ", or a file name" : "";
  $("mark-where").value = `frame ${frame}`;
  $("mark-label").value = scan.labels[0];
  $("mark-where").oninput = () => {
    const found = findFrame($("mark-where").value.trim());
    const hint = `Give a frame from 0 to ${frameCount - 1}${other}.`;
    $("mark-where").setCustomValidity(found < 0 ? hint : "");
    $("mark-hint").textContent = found < 0 ? hint : `${hint} Now at ${place(found)}.`;
  };
  $("mark-where").oninput();
  $("mark").showModal();
  $("mark-where").select();
}

function submitMark() {
  addMark(findFrame($("mark-where").value.trim()), $("mark-label").value.trim() || scan.labels[0], null);
}

function dragBox(start, frame) {
  const picture = start.target.closest("svg");
  if (!picture || start.button) return;
  const field = picture.viewBox.baseVal;
  const pixel = (event) => {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(picture.getScreenCTM().inverse());
    return [clamp(x, field.x, field.x + field.width), clamp(y, field.y, field.y + field.height)].map(Math.round);
  };
  const boxTo = (event) => {
    const [[x0, y0], [x1, y1]] = [pixel(start), pixel(event)];
    return [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
  };
  const band = picture.appendChild(svg("rect", { class: "drawn" }));
  picture.setPointerCapture(start.pointerId);
  picture.onpointermove = (event) => fill(band, rectangle(boxTo(event)), []);
  picture.onpointerup = picture.onpointercancel = (event) => {
    picture.onpointermove = picture.onpointerup = picture.onpointercancel = null;
    band.remove();
    const { width, height } = rectangle(boxTo(event));
    const meant = event.type === "pointerup" && Math.min(width, height) > field.width / 50;
    if (meant) addMark(frame, scan.labels[0], boxTo(event));
  };
}
