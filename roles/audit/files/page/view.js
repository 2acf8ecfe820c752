// The view: every filter, order and page. It lives in the URL's fragment and nowhere else, as in
// #nodes&nodes.q=web&nodes.sort=-leased&nodes.page=2. The one key without a value names the section to show.

const sections = new Map(); // by id; each has show()
const linkChanges = new WeakMap();
const focusWhenLeft = new Map(); // by fragment, for Back

const currentView = () => new URLSearchParams(location.hash.slice(1));
const shownSection = () => [...currentView().keys()].find((key) => sections.has(key));

// The fragment of the current view, with some of one section's settings changed. An empty value is the default.
function fragmentWith(id, changes) {
  const view = currentView();
  for (const each of sections.keys()) view.delete(each);
  for (const [name, value] of Object.entries(changes)) {
    if (value) view.set(`${id}.${name}`, value);
    else view.delete(`${id}.${name}`);
  }
  return `#${[id, view.toString()].filter(Boolean).join("&")}`;
}

function changeView(id, changes, { replace = false } = {}) {
  const fragment = fragmentWith(id, changes);
  if (fragment !== location.hash) {
    focusWhenLeft.set(location.hash, document.activeElement);
    history[replace ? "replaceState" : "pushState"]("visited", "", fragment);
  }
  showView();
}

function showView() {
  for (const section of sections.values()) section.show();
  // A link keeps the rest of the view, also when it is copied or opened in a new tab.
  for (const each of document.querySelectorAll("a")) each.href = fragmentWith(...linkChanges.get(each));
}

function moveTo(id, { scroll = true } = {}) {
  if (!id) return;
  document.querySelector(`#${id} h2`).focus({ preventScroll: true });
  if (scroll) document.getElementById(id).scrollIntoView();
}

function link(content, id, changes) {
  const made = element("a", "", content);
  linkChanges.set(made, [id, changes]);
  made.href = fragmentWith(id, changes);
  made.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    changeView(id, changes);
    moveTo(id);
  };
  return made;
}

// A link that makes `typed` the section's only filter.
const searchLink = (content, id, typed) => link(content, id, { q: typed, severity: "", rule: "", page: "" });

// The browser restores the scroll position of an entry that was visited before. A new URL scrolls to its section.
function arrive() {
  showView();
  const earlier = focusWhenLeft.get(location.hash);
  if (history.state && earlier?.isConnected) earlier.focus({ preventScroll: true });
  else moveTo(shownSection(), { scroll: !history.state });
  history.replaceState("visited", "");
}
