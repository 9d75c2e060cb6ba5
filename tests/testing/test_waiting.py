import pytest

from discovery_controller.testing import async_eventually, eventually


def test_it_returns_the_first_true_value():
    answers = iter([None, [], "ready", "later"])
    assert eventually(lambda: next(answers)) == "ready"


def test_it_reports_the_last_failed_assertion():
    def is_ready():
        raise AssertionError("still Pending")

    with pytest.raises(AssertionError, match="is_ready: still Pending"):
        eventually(is_ready, timeout=0)


def test_any_other_error_ends_the_wait_at_once():
    with pytest.raises(KeyError):
        eventually(lambda: {}["status"])


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_a_coroutine_does_not_pass_for_a_true_value():
    async def never():
        return False

    with pytest.raises(TypeError, match="async_eventually"):
        eventually(never)


async def test_the_asynchronous_form_takes_both_kinds_of_function():
    answers = iter([0, 1, 0, 2])

    async def answer():
        return next(answers)

    assert await async_eventually(answer) == 1
    assert await async_eventually(lambda: next(answers)) == 2
    with pytest.raises(AssertionError, match="last returned 0"):
        await async_eventually(lambda: 0, timeout=0)
