from discovery_controller.concurrency.lru import ENTRY_OVERHEAD, LruCache


def test_a_bound_in_entries_evicts_the_least_recently_used():
    cache = LruCache(max_entries=2)
    cache.put("a", 1)
    cache.put("b", 2)
    cache.get("a")
    cache.put("c", 3)
    assert [key for key in "abc" if key in cache] == ["a", "c"]


def test_the_least_recently_used_entry_goes_first():
    cache = LruCache(3 * (ENTRY_OVERHEAD + 10))
    for key in "abc":
        cache.put(key, key, 10)
    cache.get("a")
    cache.put("d", "d", 10)
    cache.put("too large", "e", cache.limit)
    assert [cache.get(key) for key in ("a", "b", "c", "d", "too large")] == [
        "a",
        None,
        "c",
        "d",
        None,
    ]
    assert (cache.used, cache.evictions) == (cache.limit, 1)
