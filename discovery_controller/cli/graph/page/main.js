// The page's state, and what changes it.

const DRAWN_AT_FIRST = 45, ROWS_AT_FIRST = 24, MATCHES_DRAWN = 18, PARENTS_DRAWN = 8;
const search = byId("search");
const state = { open: new Map(), pinned: new Set(), selected: root, wanted: "", results: [], found: new Set() };

// Opens whole levels for as long as the picture stays readable.
function openFirstLevels() {
  const drawnBelow = [];
  for (const { depth, children } of components) {
    drawnBelow[depth] = (drawnBelow[depth] ?? 0) + children.length;
  }
  let levels = 1;
  for (let drawn = 1 + drawnBelow[0]; levels < drawnBelow.length; levels++) {
    drawn += drawnBelow[levels];
    if (drawn > DRAWN_AT_FIRST) break;
  }
  const shown = drawnBelow[0] > ROWS_AT_FIRST ? PAGE : Infinity;
  return new Map(components.filter(({ depth }) => depth < levels).map((component) => [component, shown]));
}

function pin() {
  const { results, selected } = state;
  const matches = results.slice(0, MATCHES_DRAWN).map(({ component }) => component);
  state.pinned = withAncestors([selected, ...selected.parents.slice(0, PARENTS_DRAWN), ...matches]);
}

// Draws again, with the component that was clicked staying where it is on the screen.
function redraw(anchor, button) {
  const before = boxes.get(anchor);
  const hadFocus = byId("nodes").contains(document.activeElement);
  draw(state, actions);
  const after = boxes.get(anchor);
  if (!before || !after) return;
  moveCamera(camera.x + (before.x - after.x) * camera.scale, camera.y + (before.y - after.y) * camera.scale);
  if (hadFocus) after[button].focus({ preventScroll: true });
}

// Shows all that is drawn if that can be read; otherwise the path, or else the selection.
function frame() {
  const whole = boundsOf(boxes.values());
  const path = boundsOf(pathTo(state.selected).map((component) => boxes.get(component)));
  if (scaleToFit(whole) >= READABLE) return centre(whole, scaleToFit(whole));
  const focus = scaleToFit(path) >= LEGIBLE ? path : boxes.get(state.selected);
  const band = { ...focus, x: whole.x, width: whole.width };
  const shown = scaleToFit(band) >= READABLE ? band : focus;
  centre(shown, Math.min(1, scaleToFit(shown)));
}

function showSelection() {
  showResults(state.results, state.wanted, state.selected, goTo);
  showDetails(state.selected, state.wanted, goTo);
}

// The address keeps the search and the selection, so that a finding can be passed on.
// Each step that the reader takes is one for the Back button. Typing is not a step.
function remember(isStep) {
  const place = new URLSearchParams({ component: state.selected.id });
  if (state.wanted) place.set("search", search.value);
  byId("notice").hidden = true;
  if (location.hash !== `#${place}`) history[isStep ? "pushState" : "replaceState"](null, "", `#${place}`);
}

function show(component) {
  state.selected = component;
  pin();
  showSelection();
  redraw();
  frame();
}

function goTo(component, isStep = true) {
  show(component);
  remember(isStep);
}

const actions = {
  select(component) {
    state.selected = component;
    // What was drawn stays, so that the picture does not change under the pointer.
    state.pinned = withAncestors([...state.pinned, component]);
    showSelection();
    redraw(component, "label");
    remember(true);
  },
  showMore(component) {
    state.open.set(component, (state.open.get(component) ?? 0) * 2 + PAGE);
    redraw(component, "toggle");
    const box = boxes.get(component);
    bringIntoView({ ...box, width: box.width + GAP + box.below[0].width });
  },
  close(component) {
    const closed = new Set([component]);
    for (const other of components) {
      if (closed.has(other.parent)) closed.add(other);
    }
    for (const other of closed) {
      state.open.delete(other);
      if (other !== component) state.pinned.delete(other);
    }
    if (closed.has(state.selected)) actions.select(component);
    else redraw(component, "toggle");
  },
};

// While there are matches, only the ways to them are drawn.
function runSearch(selected) {
  state.wanted = search.value.trim().toLowerCase();
  state.results = state.wanted ? find(state.wanted) : [];
  state.found = new Set(state.results.map(({ component }) => component));
  state.open = state.results.length ? new Map() : openFirstLevels();
  show(selected ?? state.results[0]?.component ?? state.selected);
}

function searchFor(text, selected) {
  const isStep = !(state.wanted && text.trim());
  search.value = text;
  runSearch(selected);
  remember(isStep);
}

function restore() {
  const place = new URLSearchParams(location.hash.slice(1));
  search.value = place.get("search") ?? "";
  const wanted = place.get("component");
  const component = components.find(({ id }) => id === wanted);
  runSearch(component ?? (search.value ? undefined : root));
  byId("notice").hidden = Boolean(component) || !wanted;
  byId("notice").textContent = `This link is to ${wanted}, which is not in this graph.`;
}

search.oninput = () => searchFor(search.value);
search.onkeydown = (event) => {
  const step = { ArrowDown: 1, Enter: 0, ArrowUp: -1 }[event.key];
  if (step === undefined || !state.results.length) return;
  event.preventDefault();
  const at = Math.max(0, state.results.findIndex(({ component }) => component === state.selected));
  goTo(state.results.at((at + step) % state.results.length).component, false);
};
document.onkeydown = (event) => {
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.select();
    search.focus();
  } else if (event.key === "Escape" && search.value) {
    searchFor("");
  }
};
byId("nodes").addEventListener("focusin", ({ target }) => {
  const box = [...boxes.values()].find(({ label }) => label === target);
  if (box && target.matches(":focus-visible")) bringIntoView(box);
});
byId("fit").onclick = () => {
  const whole = boundsOf(boxes.values());
  centre(whole, scaleToFit(whole));
};
byId("expand").onclick = () => {
  state.open = new Map(components.map((component) => [component, Infinity]));
  redraw();
  frame();
};
byId("reset").onclick = () => searchFor("", root);
window.onhashchange = restore;
window.onresize = () => bringIntoView(boxes.get(state.selected));

const total = (of) => components.reduce((sum, component) => sum + of(component).length, 0);
byId("totals").textContent = [
  count(components.length, "component version"),
  count(total((component) => component.resources), "resource"),
  `${count(components.at(-1).depth, "level")} below the root`,
].join(" \u00b7 ");
restore();
