// The search results, and the details of the selected component.

const LISTED = 100, RESOURCES_LISTED = 12;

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
    const onclick = () => {
      show(items.length);
      made.children[limit].querySelector("button")?.focus();
    };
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
  const terms = termsOf(wanted), found = (resource) => Boolean(matches(resource, terms));
  const resources = component.resources.toSorted((a, b) => found(b) - found(a));
  const listed = Math.max(RESOURCES_LISTED, Math.min(LISTED, resources.filter(found).length));
  const hadFocus = byId("details").contains(document.activeElement);
  fill(byId("details"), [
    element("h2", { tabIndex: -1 }, ...marked(component.name, wanted)),
    element("p", {}, component.version, faint(` \u00b7 provided by ${component.provider}`)),
    element("code", { title: "Read from" }, component.repository),
    element("h3", {}, "Path from the root"),
    list("ol", "path", pathTo(component), link, 20),
    ...section("Referenced by", "parents", component.parents, link, 8),
    ...(component.parents.length ? [] : [element("h3", {}, "Referenced by"), faint("Nothing: it is the root.")]),
    ...section("Resources", "resources", resources, (resource) => resourceEntry(resource, wanted), listed),
    ...(resources.length ? [] : [element("h3", {}, "No resources")]),
    ...section("References", "references", component.references, link, 30),
    ...section("Labels", "labels", component.labels, ([name, value]) => [name, element("code", {}, value)]),
  ]);
  byId("details").scrollTop = 0;
  // The link that was activated has just been replaced.
  if (hadFocus) byId("details").firstChild.focus({ preventScroll: true });
}

function resourceEntry({ name, version, extra, type, address, digest }, wanted) {
  const lines = [address, address.includes(digest) ? "" : digest].filter(Boolean);
  return [
    element("span", { className: "type" }, ...marked(type, wanted)),
    element("strong", {}, ...marked(name, wanted)),
    faint(...marked(` ${version} ${extra === `version=${version}` ? "" : extra}`, wanted)),
    ...lines.map((line) => element("div", { className: "address" }, element("code", {}, ...marked(line, wanted)), copier(line))),
  ];
}

function copier(text) {
  const button = element("button", { className: "link copy", ariaLabel: `Copy ${text}`, ariaLive: "polite" }, "Copy");
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      // A page that is served over plain HTTP has no clipboard.
      getSelection().selectAllChildren(button.previousSibling);
      button.textContent = "Selected";
    }
  };
  return button;
}

function resultCount(results, wanted) {
  if (results.length) return count(results.length, "component");
  const short = termsOf(wanted).some(({ word, tooShort }) => tooShort || /^(?=.*\d)[0-9a-f]{3,7}$/.test(word));
  return short ? `Nothing matches. A digest needs ${SHORTEST_DIGEST} digits` : "Nothing matches";
}

let listedFor = null;

function showResults(results, wanted, selected, select) {
  byId("results").hidden = !wanted;
  byId("result-count").textContent = resultCount(results, wanted);
  const render = ({ component, resources }) => {
    const names = [...new Set(resources.map((resource) => resource.name))];
    const held = names.slice(0, 3).join(", ") + (names.length > 3 ? ` and ${names.length - 3} more` : "");
    return [element(
      "button",
      { className: "result", title: component.id, onclick: () => select(component) },
      ...marked(component.short, wanted),
      faint(` ${component.version}`),
      element("small", { className: "faint" }, ...marked(held, wanted)),
    )];
  };
  // The list stays while its search does, so that it keeps the focus and its length.
  const at = results.findIndex(({ component }) => component === selected);
  if (listedFor !== results || at >= document.querySelectorAll(".result").length) {
    byId("result-list").replaceWith(list("ul", "result-list", results, render, at < LISTED ? LISTED : Infinity));
    listedFor = results;
  }
  document.querySelector(".result[aria-current]")?.removeAttribute("aria-current");
  const current = document.querySelectorAll(".result")[at];
  current?.setAttribute("aria-current", "true");
  current?.scrollIntoView({ block: "nearest" });
}
