from discovery_controller.concurrency.backoff import exponential_backoff


def test_the_delay_doubles_up_to_the_cap_and_never_overflows():
    delays = [exponential_backoff(retries, base=0.5, cap=3) for retries in (0, 1, 2, 3, 10**6)]
    assert delays == [0.5, 1, 2, 3, 3]
