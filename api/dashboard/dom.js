// Builds elements, taking every string as text and never as markup.

const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Leaves equal text alone, which keeps a selection and spares a screen reader the repeat.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function setChildren(node, children) {
  const isSame = children.length === node.children.length &&
    children.every((child, i) => child.isEqualNode(node.children[i]));
  if (!isSame) node.replaceChildren(...children);
}

const figure = (name, value, className = "") =>
  html("div", { class: className }, html("dt", {}, name), html("dd", {}, value));
const cell = (className, ...children) => html("td", { class: className }, ...children);
