// The search results, and the details of the selected component.

const LISTED = 100;

function marked(text, wanted) {
  const start = wanted ? text.toLowerCase().indexOf(wanted) : -1;
  if (start < 0) return [text];
  const end = start + wanted.length;
  return [text.slice(0, start), element("mark", {}, text.slice(start, end)), text.slice(end)];
}

const faint = (...content) => element("span", { className: "faint" }, ...content);

// Long lists grow on request, so that a click stays quick whatever it lands on.
function list(tag, id, items, render, first = LISTED) {
  const made = element(tag, { id });
  const show = (limit) => {
    fill(made, items.slice(0, limit).map((item) => element("li", {}, ...render(item))));
    if (items.length <= limit) return;
    const onclick = () => show(items.length);
    made.append(element("li", {}, element("button", { className: "link", onclick }, `Show all ${items.length}`)));
  };
  show(first);
  return made;
}

function showDetails(component, wanted, select) {
  const link = (other) => [
    element("button", { className: "link", title: other.id, onclick: () => select(other) }, other.short),
    faint(` ${other.version}`),
  ];
  const section = (title, id, items, render, first) =>
    items.length ? [element("h3", {}, `${title} (${items.length})`), list("ul", id, items, render, first)] : [];
  const matches = (resource) => Boolean(wanted) && mentions(resource, wanted);
  const resources = component.resources.toSorted((a, b) => matches(b) - matches(a));
  fill(byId("details"), [
    element("h2", {}, ...marked(component.name, wanted)),
    element("p", {}, component.version, faint(` \u00b7 provided by ${component.provider}`)),
    element("code", { title: "Read from" }, component.repository),
    element("h3", {}, "Path from the root"),
    list("ol", "path", pathTo(component), link, 20),
    ...section("Also referenced by", "parents", component.parents.filter((p) => p !== component.parent), link, 8),
    ...section("Resources", "resources", resources, (resource) => resourceEntry(resource, wanted)),
    ...(resources.length ? [] : [element("h3", {}, "No resources")]),
    ...section("References", "references", component.references, link, 30),
    ...section("Labels", "labels", component.labels, ([name, value]) => [name, element("code", {}, value)]),
  ]);
  byId("details").scrollTop = 0;
}

function resourceEntry({ name, version, extra, type, address, digest }, wanted) {
  const lines = [address, address.includes(digest) ? "" : digest].filter(Boolean);
  return [
    element("span", { className: "type" }, ...marked(type, wanted)),
    element("strong", {}, ...marked(name, wanted)),
    faint(...marked(` ${version} ${extra === `version=${version}` ? "" : extra}`, wanted)),
    ...lines.map((line) => element("code", {}, ...marked(line, wanted))),
  ];
}

function showResults(results, wanted, selected, select) {
  byId("results").hidden = !wanted;
  const listed = results.length > LISTED ? `, first ${LISTED} listed` : "";
  byId("result-count").textContent = results.length ? count(results.length, "component") + listed : "Nothing matches";
  fill(byId("result-list"), results.slice(0, LISTED).map(({ component, resources }) => {
    const names = [...new Set(resources.map((resource) => resource.name))];
    const held = names.slice(0, 3).join(", ") + (names.length > 3 ? ` and ${names.length - 3} more` : "");
    const result = element(
      "button",
      { className: "result", title: component.id, onclick: () => select(component) },
      ...marked(component.short, wanted),
      faint(` ${component.version}`),
      element("small", { className: "faint" }, ...marked(held, wanted)),
    );
    if (component === selected) result.setAttribute("aria-current", "true");
    return result;
  }));
  document.querySelector(".result[aria-current]")?.scrollIntoView({ block: "nearest" });
}
