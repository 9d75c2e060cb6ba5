// Lays the open part of the graph out as a tree, left to right, and draws it.

const ROW = 37, HEIGHT = 30, GAP = 56, PAGE = 20;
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
  all[0].row = 0;
  for (const box of all) {
    box.x = box.above ? box.above.x + box.above.width + GAP : 0;
    Object.assign(box, { y: (box.row + (box.rows - 1) / 2) * ROW, width: widths[box.depth], height: HEIGHT });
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
ruler.font = `600 13px ${getComputedStyle(document.body).fontFamily}`;

function widthOf({ component }) {
  if (!component) return 130;
  component.width ??= ruler.measureText(component.short + component.version).width;
  return Math.min(340, Math.ceil(component.width) + 32 + (component.children.length ? 38 : 0));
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
    ...tree.filter((box) => !path.has(box.component)).map((box) => edge(box.above, box, "")),
    ...tree.filter((box) => path.has(box.component)).map((box) => edge(box.above, box, "path")),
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
    .map(({ from, to, near }) => edge(from, to, near ? "also near" : "also"));
}

function edge(from, to, kind) {
  const x1 = from.x + from.width, y1 = from.y + HEIGHT / 2, y2 = to.y + HEIGHT / 2;
  // A target that is no further from the root is entered from the right.
  const forward = to.depth > from.depth;
  const x2 = forward ? to.x : to.x + to.width;
  const bend = forward ? (x1 + x2) / 2 : x1 + GAP * 0.8;
  const arrow = kind.includes("also") ? ` m${forward ? -5 : 5},-4 L${x2},${y2} l${forward ? -5 : 5},4` : "";
  const line = document.createElementNS(byId("edges").namespaceURI, "path");
  line.setAttribute("class", `edge ${kind}`);
  line.setAttribute("d", `M${x1},${y1} C${bend},${y1} ${bend},${y2} ${x2},${y2}${arrow}`);
  return line;
}
