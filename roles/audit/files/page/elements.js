"use strict";
// Elements, numbers and words for the other scripts.

const number = new Intl.NumberFormat("en").format;
const counted = (count, one, many = one + "s") => `${number(count)} ${count === 1 ? one : many}`;
const joined = (...parts) => parts.filter(Boolean).join(" · ");
const moment = (time) => `${time.slice(0, 10)} ${time.slice(11, 16)} UTC`;
const sum = (items, valueOf) => items.reduce((total, item) => total + valueOf(item), 0);

function grouped(items, keysOf) {
  const groups = new Map();
  for (const item of items) {
    for (const key of keysOf(item)) {
      if (!groups.has(key)) groups.set(key, []);
      groups.get(key).push(item);
    }
  }
  return groups;
}

// The only way that anything gets into the page: strings become text nodes, never markup. Empty children are dropped.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}
const div = (className, ...children) => element("div", className, ...children);
const span = (className, ...children) => element("span", className, ...children);
const badge = (tone, text) => span(`badge ${tone}`, text);

// Each part is a class name and its share of `scale`.
function bar(parts, scale) {
  return div("bar", ...parts.map(([className, size]) => {
    const part = span(className);
    part.style.width = `${(100 * size) / (scale || 1)}%`;
    return part;
  }));
}
