// The graph, and what is found in it. Nothing here recurses: a chain can be thousands deep.

// Components come breadth first, so the root is first and a parent precedes its children.
const components = JSON.parse(document.getElementById("data").textContent);
const root = components[0];

for (const component of components) {
  Object.assign(component, { id: `${component.name}:${component.version}`, parents: [], children: [] });
}
root.depth = 0;
for (const component of components) {
  component.references = component.references.map((index) => components[index]);
  for (const target of component.references) {
    target.parents.push(component);
    // A shared component is drawn once, below the parent on its shortest path.
    if (target.depth === undefined) {
      Object.assign(target, { depth: component.depth + 1, parent: component });
      component.children.push(target);
    }
  }
  for (const resource of component.resources) {
    const { name, version, ...rest } = resource;
    resource.text = [`${name}:${version}`, ...Object.values(rest)].join("\n").toLowerCase();
    resource.words = resource.text.replace(/[0-9a-f]{40,}/g, "");
  }
}
shortenNames();
const inOrder = new Intl.Collator("en", { numeric: true }).compare;
for (const { children } of components) {
  children.sort((a, b) => inOrder(a.short, b.short) || inOrder(a.version, b.version));
}

// The last segment of each name, and more of it where two names would look alike.
function shortenNames() {
  const short = new Map();
  let open = [...new Set(components.map((component) => component.name))];
  for (let segments = 1; open.length; segments++) {
    const tail = (name) => name.split("/").slice(-segments).join("/");
    const uses = new Map();
    for (const name of open) uses.set(tail(name), (uses.get(tail(name)) ?? 0) + 1);
    for (const name of open) short.set(name, tail(name));
    open = open.filter((name) => uses.get(tail(name)) > 1);
  }
  for (const component of components) component.short = short.get(component.name);
}

function pathTo(component) {
  const path = [];
  for (let step = component; step; step = step.parent) path.push(step);
  return path.reverse();
}

function withAncestors(some) {
  const all = new Set();
  for (let step of some) {
    for (; step && !all.has(step); step = step.parent) all.add(step);
  }
  return all;
}

// A short word such as "db" is inside many digests by chance, so it is not looked for there.
function mentions(resource, text) {
  return (text.length < 8 ? resource.words : resource.text).includes(text);
}

// Matches by name come first, then those by a resource.
function find(text) {
  const named = [], holding = [];
  for (const component of components) {
    const resources = component.resources.filter((resource) => mentions(resource, text));
    if (component.id.toLowerCase().includes(text)) named.push({ component, resources });
    else if (resources.length) holding.push({ component, resources });
  }
  return [...named, ...holding];
}

function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

// Strings become text nodes, so nothing from a descriptor is ever read as markup.
function element(tag, properties, ...content) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...content);
  return made;
}

function fill(parent, children) {
  const fragment = document.createDocumentFragment();
  for (const child of children) fragment.append(child);
  parent.replaceChildren(fragment);
}

const byId = (id) => document.getElementById(id);
