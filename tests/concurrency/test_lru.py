from discovery_controller.concurrency.lru import LruCache


def test_a_bound_in_entries_evicts_the_least_recently_used():
    cache = LruCache(max_entries=2)
    cache.put("a", 1)
    cache.put("b", 2)
    cache.get("a")
    cache.put("c", 3)
    assert [key for key in "abc" if key in cache] == ["a", "c"]
