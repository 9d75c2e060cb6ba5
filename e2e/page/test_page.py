import os

import pytest

from e2e.page.browser import Browser, find_chromium
from tests.cli.graph.searches import FINDS_THE_WEB_COMPONENT
from tests.cli.running import cli, gardener, store
from tests.ocm.scripted_registry import component
from tests.pipeline.catalogs import chain, fan, labels, ladder, resource
from tests.public_data import public_data


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program = find_chromium()
    if program is None:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("needs chromium on PATH, or its path in CHROMIUM")
    browser = Browser(program, tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def show(browser, tmp_path):
    """Opens the page of a REF or of descriptors, and afterwards checks that it stayed quiet."""
    page = tmp_path / "graph.html"

    def show(graph, **window):
        ref = graph if isinstance(graph, str) else store(tmp_path / "catalog", graph)
        cli("graph", ref, "--html", page)
        browser.open(page.as_uri(), **window)
        return browser

    yield show
    assert browser.problems == []
    assert {url.partition("#")[0] for url in browser.requested} <= {page.as_uri()}


def node(name):
    return f'.node .label[title^="{name}:"]'


def test_the_whole_gardener_graph_is_drawn_with_nothing_hidden_or_overlapping(show):
    page = show(gardener())

    assert page.reachable(".node .label") == [True] * 24
    assert len(page.each(".edge")) == 23
    assert page.each("#totals") == [
        "24 component versions · 175 resources · 3 levels below the root"
    ]


def test_a_click_highlights_the_path_and_lists_the_resources(show):
    page = show(gardener())
    target = node("github.com/gardener/etcd-druid")
    place = page.boxes(target)

    page.click(target)

    path = ["kubernetes-root-example", "gardener", "etcd-druid"]
    assert page.each(".node.path .name") == page.each("#path .link") == path
    assert len(page.each(".edge.path")) == 2
    assert len(page.each("#resources li")) == 7
    assert "alpine" in page.each("#resources strong")
    assert page.boxes(target) == place


def test_a_search_finds_components_by_name_and_by_resource(show):
    page = show(gardener())

    page.search("ALPINE")

    found = ["alpine-conntrack", "alpine-iptables", "etcd-druid"]
    assert page.each(".node.found .name") == found
    assert page.reachable(".node .label") == [True] * 5
    assert page.each(".node.selected .name") == ["etcd-druid"]
    assert page.each("#resources strong")[0] == "alpine"
    page.press("ArrowUp")
    assert page.each(".node.selected .name") == ["alpine-iptables"]
    page.press("Escape")
    assert len(page.each(".node")) == 24


def test_a_search_finds_a_digest_and_says_when_nothing_matches(show):
    page = show(gardener())

    page.search("sha256:d30bc7f54d9174b5")
    assert page.each(".node.selected .name") == ["etcd-druid"]
    page.press("Escape")
    page.search("no such thing")
    assert page.each("#result-count") == ["Nothing matches"]


def test_the_address_brings_back_the_search_and_the_selection(show):
    page = show(gardener())
    page.search("alpine")
    page.press("ArrowUp")

    page.open(page.evaluate("location.href"))

    assert page.evaluate("document.getElementById('search').value") == "alpine"
    assert page.each(".node.selected .name") == ["alpine-iptables"]


def test_a_branch_closes_and_opens(show):
    page = show(gardener())
    toggle = node("github.com/gardener/gardener") + " + .toggle"

    page.click(toggle)
    assert (len(page.each(".node")), page.each(toggle)) == (4, ["+18"])
    page.click(toggle)
    assert len(page.each(".node")) == 22


def test_the_picture_pans_zooms_and_fits(show):
    page = show(gardener())
    (start,) = page.boxes(".node.selected")

    page.drag((10, 100), (60, 130))
    (moved,) = page.boxes(".node.selected")
    assert (moved["x"] - start["x"], moved["y"] - start["y"]) == pytest.approx((50, 30), abs=1)
    page.click("#zoom-in")
    assert page.boxes(".node.selected")[0]["width"] > start["width"]
    page.click("#fit")
    assert page.boxes(".node.selected") == [start]


def test_a_shared_component_is_drawn_once_with_all_its_referrers(show):
    page = show(ladder(2))

    page.click(node("acme.org/bottom"))

    assert len(page.each(".node")) == 6
    assert len(page.each(".edge")) == 8
    assert page.each("#parents .link") == ["left-1", "right-1"]


def test_any_of_a_thousand_components_is_a_search_away_and_readable(show):
    page = show(fan(999))
    assert all(page.reachable(".node .label"))
    assert page.each(".node.more") == ["981 more…"]

    page.search("leaf-876")
    assert page.each(".node.path .name") == ["root", "leaf-876"]
    assert page.reachable(".node.path .label") == [True, True]

    page.click("#expand")
    assert page.each("#drawn") == ["1,000 of 1,000 drawn"]
    assert page.reachable(".node.selected .label") == [True]
    assert page.boxes(".node.selected")[0]["height"] > 25


def test_the_end_of_a_very_long_chain_can_be_found(show):
    page = show(chain(2000))

    page.search("link-1999")

    assert len(page.each(".node.path")) == 2000
    assert page.reachable(".node.selected .label") == [True]


def test_a_narrow_window_keeps_the_graph_and_the_details(show):
    page = show(ladder(1), width=420, height=800)

    assert page.reachable(".node.selected .label, #details h2, #search") == [True] * 3


@pytest.mark.parametrize(
    "text",
    [
        "</script><script>window.ran = 1</script>",
        '"><img src=x onerror="window.ran = 1">',
        "<!--<script> $title ${window.ran = 1} \u2028",
    ],
)
def test_descriptor_text_stays_text(show, text):
    access = {"type": "ociArtifact", "imageReference": text}
    hostile = resource(text, text, type=text, access=access, extraIdentity={text: text})
    root = component(
        "acme.org/app", resources=[hostile], labels=labels(**{text: text}), provider=text
    )
    page = show([root])

    page.search("window")

    assert page.each("#resources strong") == page.each("#resources .type") == [text]
    assert page.each("#labels code") == [text]
    assert page.evaluate("[window.ran ?? 0, document.images.length, document.scripts.length]") == [
        0,
        0,
        2,
    ]


def selected(page):
    return page.each(".node.selected .name")


def test_a_link_to_a_version_that_is_not_in_the_graph_says_so(show):
    page = show(ladder(1))
    page.open(page.evaluate("location.href") + "#component=acme.org/bottom:9.9.9")

    assert page.reachable("#notice") == [True]
    assert "acme.org/bottom:9.9.9, which is not in this graph" in page.each("#notice")[0]
    page.click(node("acme.org/bottom"))
    assert page.each("#notice", "e.hidden") == [True]


def test_the_selected_path_is_in_view_on_a_laptop(show, tmp_path):
    cli("sample", tmp_path / "shop.tgz")
    page = show(f"{tmp_path}/shop.tgz//acme.org/shop:1.1.0", width=1280, height=800)

    page.search("alpine 3.19")

    assert page.reachable(".node.path .label") == [True] * 6


def test_an_exact_name_ranks_first_enter_takes_it_and_all_matches_can_be_listed(show):
    names = [f"acme.org/db-{number}" for number in range(150)] + ["acme.org/db"]
    page = show([component("acme.org/root", references=names), *map(component, names)])

    page.search("db")
    page.press("Enter")

    assert selected(page) == ["db"]
    assert page.evaluate("document.activeElement.id") == "search"
    assert len(page.each(".result")) == 100
    page.evaluate("document.querySelector('#result-list .link').click()")
    assert len(page.each(".result")) == 151


def test_focus_survives_enter_and_back_goes_back(show):
    page = show(ladder(2))
    page.search("-0")
    page.evaluate("document.querySelectorAll('.result')[1].focus()")
    page.press("Enter")
    assert selected(page) == ["right-0"]
    assert page.evaluate("document.activeElement.title") == "acme.org/right-0:1.0.0"

    page.evaluate("document.querySelector('#references .link').focus()")
    page.press("Enter")
    assert page.evaluate("document.activeElement.textContent") == "acme.org/left-1"

    back = "new Promise((done) => { addEventListener('hashchange', () => done()); history.back() })"
    for expected in ("right-0", "left-0", "top"):
        page.evaluate(back)
        assert selected(page) == [expected]


def test_the_keyboard_reaches_the_button_that_copies_an_address(show):
    page = show([component("acme.org/app", resources=[resource("web")])])
    page.evaluate("navigator.clipboard.writeText = async (text) => { window.copied = text }")

    page.evaluate("document.querySelector('#path .link').focus()")
    page.press("Tab")
    page.press("Enter")

    assert page.evaluate("window.copied") == "images.test/web:1.0.0"
    assert page.each(".copy") == ["Copied"]


def test_referenced_by_always_shows_and_long_resource_lists_fold(show):
    page = show(fan(1, resources=[resource(f"image-{number}") for number in range(40)]))
    assert "Referenced by" in page.each("#details h3")

    page.click(node("acme.org/leaf-0"))

    assert page.reachable("#parents .link") == [True]
    assert len(page.each("#resources strong")) == 12
    page.evaluate("document.querySelector('#resources > li > .link').click()")
    assert len(page.each("#resources strong")) == 40


def test_a_resize_keeps_the_zoom(show):
    page = show(ladder(2))
    page.click("#zoom-in")
    width = page.boxes(".node.selected")[0]["width"]

    page.resize(1000, 700)
    page.evaluate("new Promise(requestAnimationFrame)")

    assert page.boxes(".node.selected")[0]["width"] == pytest.approx(width)
    assert page.reachable(".node.selected .label") == [True]


def test_the_layout_holds_at_320_pixels(show):
    page = show(gardener(), width=320, height=640)
    page.search("alpine")

    parts = "#search, .tools button, .node.selected .label, .result[aria-current], #details h2"
    assert all(page.reachable(parts))
    assert all(box["left"] >= 0 and box["right"] <= 320 for box in page.boxes(parts))


def test_the_page_finds_what_why_finds(show):
    ref = f"{public_data('ocm/signed/v2-copy-resources.tgz')}//acme.org/product:1.0.0"
    page = show(ref)
    for text in FINDS_THE_WEB_COMPONENT:
        page.press("Escape")
        page.search(text)
        assert page.each(".result", "e.title") == ["acme.org/web:1.0.0"], text
    page.press("Escape")
    page.search("sha256:71d0")
    assert "8 digits" in page.each("#result-count")[0]
