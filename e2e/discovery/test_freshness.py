"""Which tags a walk checks again, with the cache's usual time to live."""

import pytest

from e2e.discovery.tenant import LIB, app, images, lib

pytestmark = pytest.mark.usefixtures("controller")


def requests_for_lib(store):
    return [seen.kind for seen in store.requests if LIB in seen.target]


def test_discoveries_that_arrive_together_share_one_walk(tenant, store):
    tenant.ready_component()
    for discovery in [tenant.discovery(f"d{n}") for n in range(20)]:
        tenant.settled(discovery)
    assert requests_for_lib(store) == ["manifest", "blob"]


def test_an_edit_checks_each_tag_once_and_downloads_nothing(tenant, store):
    tenant.ready_component()
    tenant.settled(tenant.discovery())
    store.requests.clear()
    tenant.settled(tenant.discovery(extract=None))
    assert [seen.kind for seen in store.requests] == ["manifest", "manifest"]


def test_a_new_root_version_trusts_the_tags_below_it(tenant, store):
    tenant.ready_component()
    discovery = tenant.settled(tenant.discovery())
    store.add(app("1.1.0"))
    store.requests.clear()
    tenant.component(semver="1.1.0")
    tenant.until(discovery, lambda found: found["status"]["summary"]["root"]["version"] == "1.1.0")
    assert requests_for_lib(store) == []


@pytest.mark.parametrize("digests", [True, False])
def test_a_root_that_is_pushed_again_has_each_tag_checked_once_for_all(tenant, store, digests):
    store.add(app(digests=digests))
    tenant.ready_component()
    discoveries = [tenant.settled(tenant.discovery(f"d{n}")) for n in range(5)]
    store.add(app(digests=digests, provider="another"), lib("lib:2"))
    store.requests.clear()
    tenant.component(interval="2h")
    for discovery in discoveries:
        tenant.until(discovery, lambda found: images(found) == ["lib:2"])
    assert requests_for_lib(store) == ["manifest", "blob"]


def test_a_root_cached_under_other_credentials_is_not_published_as_the_new_one(tenant, store):
    own = '{"auths": {"%s": {"username": "reader", "password": "pass"}}}' % store.host  # noqa: UP031
    config = [tenant.secret("own", own, key=".dockerconfigjson")]
    tenant.ready_component()
    first = tenant.settled(tenant.discovery("first", ocmConfig=config))
    tenant.plane.delete(first)
    store.add(app(provider="another"), lib("lib:2"))
    tenant.settled(tenant.component(interval="2h"))
    assert images(tenant.settled(tenant.discovery("second", ocmConfig=config))) == ["lib:2"]
