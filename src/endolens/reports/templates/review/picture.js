// A frame's picture with its overlays, drawn in the coordinates of the source frame.
const rectangle = ([x, y, right, bottom]) => ({ x, y, width: right - x, height: bottom - y });

/** The frames of a finding that have a picture, in order. */
const shotsOf = ({ best_frame, picture, neighbours }) =>
  [{ frame: best_frame, picture }, ...neighbours].sort((a, b) => a.frame - b.frame);

/** The finding whose pictures show a decision's frame. A missed lesion may have none. */
const hostOf = ({ id, frame }) =>
  findings.get(id) ??
  scan.findings.find((finding) => finding.best_frame === frame) ??
  scan.findings.find((finding) => finding.neighbours.some((shot) => shot.frame === frame));

const shotAt = (host, frame) => shotsOf(host).find((shot) => shot.frame === frame);

function drawPicture(decision, { frame = decision.frame, heat = false } = {}) {
  const host = hostOf(decision);
  if (!host) return null;
  const field = rectangle(host.field_xyxy);
  const layer = (path, name) =>
    svg("image", { ...field, href: pictureUrl(path), preserveAspectRatio: "none", class: name });
  const picture = svg("svg", { viewBox: Object.values(field).join(" "), role: "img" });
  picture.append(layer(shotAt(host, frame).picture, "frame"));
  if (heat && frame === host.best_frame) picture.append(layer(host.heat, "heat"));
  const shape = isDoubted(decision) ? "shape doubted" : "shape";
  if (frame === decision.frame && decision.outline.length) {
    picture.append(svg("polygon", { points: decision.outline.join(" "), class: shape }));
  } else if (frame === decision.frame && decision.box_xyxy) {
    picture.append(svg("rect", { ...rectangle(decision.box_xyxy), class: shape }));
  }
  return picture;
}
