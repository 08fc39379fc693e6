// Marking what the model missed: by naming a place, or by drawing on a picture.
function addMark(facts) {
  const mark = missedAt(facts);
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
  const frame = findFrame($("mark-where").value.trim());
  addMark({ frame, label: lesionLabel($("mark-label").value, scan.labels[0]) });
}

/** A stroke that comes back to its start is an outline. Any other gives the box around it. */
function shapeOf(points) {
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
  const box_xyxy = [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
  const { width, height } = rectangle(box_xyxy);
  const isLoop = Math.hypot(xs[0] - xs.at(-1), ys[0] - ys.at(-1)) < Math.min(width, height) / 2;
  return { box_xyxy, outline: isLoop ? points : [] };
}

function trace(start, frame) {
  const picture = start.target.closest("svg");
  if (!picture || start.button) return;
  const field = picture.viewBox.baseVal;
  const pixel = (event) => {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(picture.getScreenCTM().inverse());
    return [clamp(x, field.x, field.x + field.width), clamp(y, field.y, field.y + field.height)].map(Math.round);
  };
  const points = [pixel(start)];
  const line = picture.appendChild(svg("polyline", { class: "drawn" }));
  picture.setPointerCapture(start.pointerId);
  picture.onpointermove = (event) => {
    points.push(pixel(event));
    line.setAttribute("points", points.join(" "));
  };
  picture.onpointerup = picture.onpointercancel = (event) => {
    picture.onpointermove = picture.onpointerup = picture.onpointercancel = null;
    line.remove();
    const shape = shapeOf(points);
    const { width, height } = rectangle(shape.box_xyxy);
    const meant = event.type === "pointerup" && Math.min(width, height) > field.width / 50;
    if (meant) addMark({ frame, label: scan.labels[0], ...shape });
  };
}
