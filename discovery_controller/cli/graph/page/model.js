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

// The words of a search, and how they match an entry. Both mirror ocm/graph/search.py.
const SHORTEST_DIGEST = 8;

function termsOf(text) {
  return text.split(/\s+/).filter(Boolean).map((typed) => {
    const found = /^(?:.*@)?(?:sha\d+:([0-9a-f]*)|([0-9a-f]{8,}))$/.exec(typed);
    const digest = found?.[1] ?? found?.[2] ?? "";
    const word = typed.replace(/^(oci|https?|docker):\/\//, "").replace(/^v(?=\d+\.)/, "");
    return { word, digest, tooShort: Boolean(found) && digest.length < SHORTEST_DIGEST };
  });
}

function matches({ entry: [words, digests, suffix] }, terms) {
  const endsIn = (word) => suffix && (word.endsWith(suffix) || word.endsWith(suffix.split(":")[0]));
  return terms.length > 0 && terms.every(({ word, digest, tooShort }) =>
    !tooShort && (words.includes(word) || (digest && digests.includes(digest)) || endsIn(word)));
}

// A component of exactly that name comes first, then one that has such a resource, then the rest.
function find(text) {
  const terms = termsOf(text), results = [];
  const isNamed = ({ name, version }) => [name, name.split("/").at(-1)]
    .some((each) => [each, `${each}:${version}`, `${each} ${version}`].some((form) => form.toLowerCase() === text));
  for (const component of components) {
    const resources = component.resources.filter((resource) => matches(resource, terms));
    const itself = matches(component, terms);
    const rank = isNamed(component) ? 0 : resources.some(isNamed) ? 1 : itself ? 2 : 3;
    if (itself || resources.length) results.push({ component, resources, rank });
  }
  return results.sort((a, b) => a.rank - b.rank);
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
