// Building elements. Text is only ever added as text, never as markup.
const $ = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const pictureUrl = (path) => path.split("/").map(encodeURIComponent).join("/");
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

function say(text, tone = "") {
  Object.assign($("message"), { textContent: text, className: `notice ${tone}`, hidden: !text });
}
