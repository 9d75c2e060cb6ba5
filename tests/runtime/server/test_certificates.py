import random
from datetime import UTC, datetime, timedelta

import pytest

from discovery_controller.runtime.server.certificates import Certificates, issue

HOST = f"{'s' * 63}.{'n' * 63}.svc"
START = datetime(2030, 1, 1, tzinfo=UTC)
LIFETIME = timedelta(days=90)


def step(files, now, *, trusted=True, host=HOST):
    found = Certificates.from_files(files, host, now)
    return found.advanced(host, now, LIFETIME, next_is_trusted=trusted)


def test_over_years_each_step_is_safe_for_whoever_has_not_seen_it():
    chance, now = random.Random(1), START
    before = step({}, now)
    served = {before.current.certificate}
    while now < START + timedelta(days=730):
        now += timedelta(hours=chance.uniform(1, 100))
        after = step(before.to_files(), now, trusted=chance.random() < 0.8)
        assert after.current.ca in before.bundle
        assert before.current.ca in after.bundle
        assert after.current.expires - now > timedelta(days=7)
        assert after.bundle.count(b"BEGIN") <= 2
        served.add(after.current.certificate)
        before = after
    assert 11 <= len(served) <= 13


def test_a_successor_waits_until_it_is_trusted_or_there_is_no_other():
    first = step({}, START)
    staged = step(first.to_files(), START + timedelta(days=61))
    assert step(staged.to_files(), START + timedelta(days=89), trusted=False) == staged
    assert step(staged.to_files(), START + LIFETIME, trusted=False).current == staged.next


@pytest.mark.parametrize(
    "damage",
    [
        {"tls.crt": b"not PEM"},
        {"tls.key": b""},
        {"tls.key": issue(HOST, START, LIFETIME).key},
        {"ca.crt": issue(HOST, START, LIFETIME).ca},
        Certificates(issue("renamed.n.svc", START, LIFETIME)).to_files(),
        Certificates(issue(HOST, START - 2 * LIFETIME, LIFETIME)).to_files(),
        Certificates(issue(HOST, START + 20 * LIFETIME, LIFETIME)).to_files(),
    ],
    ids=["certificate", "no key", "other key", "other CA", "other host", "expired", "future"],
)
def test_what_cannot_be_served_is_replaced_at_once(damage):
    files = step({}, START).to_files() | damage
    mended = step(files, START)
    assert mended.current.certificate != files["tls.crt"]
    assert step(mended.to_files(), START) == mended


def test_replicas_whose_clocks_disagree_settle_on_one_certificate():
    ahead = START + timedelta(days=2)
    agreed = step(step({}, ahead).to_files(), START)
    assert agreed.current.expires == START + LIFETIME
    assert step(agreed.to_files(), ahead) == agreed


def test_a_secret_restored_without_final_newlines_gives_the_same_bundle():
    staged = step(step({}, START).to_files(), now := START + timedelta(days=61))
    for state in (staged, step(staged.to_files(), now)):
        trimmed = {name: content.strip() for name, content in state.to_files().items()}
        assert step(trimmed, now, trusted=False).bundle == state.bundle
