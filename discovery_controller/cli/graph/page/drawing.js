// Lays the open part of the graph out as a tree, left to right, and draws it.

const HEIGHT = 38, GAP = 52, PAGE = 18;
// With more than these, references outside the tree are drawn only for the selection.
const MOST_EXTRA_EDGES = 60;

// What is drawn, by component.
let boxes = new Map();

// `open` says how many of a component's children are shown; `pinned` ones are shown regardless.
function layOut(open, pinned) {
  const all = [{ component: root, depth: 0 }];
  for (const box of all) {
    const children = box.component?.children ?? [];
    const shown = children.filter((child, index) => index < (open.get(box.component) ?? 0) || pinned.has(child));
    box.hidden = children.length - shown.length;
    box.below = shown.map((component) => ({ component, depth: box.depth + 1, above: box }));
    if (box.hidden && open.get(box.component)) box.below.push({ depth: box.depth + 1, above: box });
    for (const below of box.below) all.push(below);
  }
  const widths = [];
  for (const box of all.toReversed()) {
    box.rows = box.below.reduce((rows, below) => rows + below.rows, 0) || 1;
    widths[box.depth] = Math.max(widths[box.depth] ?? 0, widthOf(box));
  }
  // A graph of few rows gets more air between them.
  const pitch = Math.max(HEIGHT + 5, Math.min(2 * HEIGHT, 700 / all[0].rows));
  all[0].row = 0;
  for (const box of all) {
    box.x = box.above ? box.above.x + box.above.width + GAP : 0;
    Object.assign(box, { y: (box.row + (box.rows - 1) / 2) * pitch, width: widths[box.depth], height: HEIGHT });
    let row = box.row;
    for (const below of box.below) {
      below.row = row;
      row += below.rows;
    }
  }
  boxes = new Map(all.filter((box) => box.component).map((box) => [box.component, box]));
  return all;
}

const ruler = document.createElement("canvas").getContext("2d");
const typeface = getComputedStyle(document.body).fontFamily;

function measure(text, font) {
  ruler.font = `${font} ${typeface}`;
  return Math.ceil(ruler.measureText(text).width);
}

function widthOf({ component }) {
  if (!component) return 130;
  component.width ??= Math.max(measure(component.short, "600 13px"), measure(component.version, "11.5px"));
  const toggle = component.children.length ? 18 + 8 * String(component.children.length).length + 8 : 0;
  return Math.max(96, Math.min(340, component.width + 24 + toggle));
}

function draw({ open, pinned, selected, found }, actions) {
  const all = layOut(open, pinned);
  const path = new Set(pathTo(selected));
  fill(byId("nodes"), all.map((box) => {
    const node = box.component ? componentNode(box, actions) : moreNode(box.above, actions);
    node.classList.toggle("path", path.has(box.component));
    node.classList.toggle("found", found.has(box.component));
    node.classList.toggle("selected", box.component === selected);
    Object.assign(node.style, { left: `${box.x}px`, top: `${box.y}px`, width: `${box.width}px` });
    return node;
  }));
  const tree = all.slice(1);
  fill(byId("edges"), [
    ...extraEdges(selected),
    ...tree.filter((box) => !path.has(box.component)).map((box) => branch(box, "")),
    ...tree.filter((box) => path.has(box.component)).map((box) => branch(box, "path")),
  ]);
  byId("drawn").textContent = `${boxes.size.toLocaleString("en")} of ${components.length.toLocaleString("en")} drawn`;
}

function componentNode(box, actions) {
  const { component, hidden } = box;
  const label = element(
    "button",
    { className: "label", title: component.id, onclick: () => actions.select(component) },
    element("span", { className: "name" }, component.short),
    element("span", { className: "version" }, component.version),
  );
  const node = element("div", { className: "node" }, label);
  box.label = label;
  if (component.children.length) {
    const opens = hidden && box.below.every((below) => below.component);
    const title = opens ? `Show ${count(hidden, "component")} below` : "Hide what is below";
    const onclick = () => (opens ? actions.showMore(component) : actions.close(component));
    box.toggle = element("button", { className: "toggle", title, onclick }, opens ? `+${hidden}` : "\u2212");
    node.append(box.toggle);
  }
  return node;
}

function moreNode({ component, hidden }, actions) {
  const onclick = () => actions.showMore(component);
  const label = element("button", { className: "label", onclick }, `${hidden.toLocaleString("en")} more\u2026`);
  return element("div", { className: "node more" }, label);
}

function extraEdges(selected) {
  const extra = [];
  for (const [component, from] of boxes) {
    for (const target of component.references) {
      if (target.parent === component || !boxes.has(target)) continue;
      extra.push({ from, to: boxes.get(target), near: component === selected || target === selected });
    }
  }
  return extra
    .filter(({ near }) => near || extra.length <= MOST_EXTRA_EDGES)
    .map(({ from, to, near }) => arrow(from, to, near ? "also near" : "also"));
}

// A reference in the tree. Siblings share a trunk, which stays one line however many they are.
function branch(to, kind) {
  const from = to.above, trunk = to.x - GAP * 0.4;
  const y1 = from.y + HEIGHT / 2, y2 = to.y + HEIGHT / 2;
  const radius = Math.min(8, Math.abs(y2 - y1) / 2), turn = Math.sign(y2 - y1) * radius;
  return line(kind, `M${from.x + from.width},${y1} H${trunk - radius} q${radius},0 ${radius},${turn}
    V${y2 - turn} q0,${turn} ${radius},${turn} H${to.x}`);
}

// Any other reference. A target that is no further from the root is entered from the right.
function arrow(from, to, kind) {
  const forward = to.depth > from.depth, barb = forward ? -5 : 5;
  const x1 = to.depth < from.depth ? from.x : from.x + from.width, y1 = from.y + HEIGHT * 0.75;
  const x2 = forward ? to.x : to.x + to.width, y2 = to.y + HEIGHT * 0.25;
  const bend = to.depth === from.depth ? x1 + GAP * 0.5 : (x1 + x2) / 2;
  return line(kind, `M${x1},${y1} C${bend},${y1} ${bend},${y2} ${x2},${y2} l${barb},-4 M${x2},${y2} l${barb},4`);
}

function line(kind, course) {
  const made = document.createElementNS(byId("edges").namespaceURI, "path");
  made.setAttribute("class", `edge ${kind}`);
  made.setAttribute("d", course);
  return made;
}
