#include <errno.h>

#include "api/core/callers.h"
#include "common/lock.h"
#include "tests/unit/unit.h"

static unsigned take_all(struct turns *turns, struct turn_account *account, struct turn *taken)
{
    unsigned count = 0;

    while (turn_take(turns, account, 0, &taken[count]) == 0)
        count++;
    return count;
}

static void each_further_account_gets_less_but_never_nothing(UNUSED void **state)
{
    static const unsigned expected[] = {20, 10, 5, 3, 1, 1, 1, 1};
    struct turn_account accounts[ARRAY_COUNT(expected)] = {0}, privileged = {.is_privileged = true};
    struct turn taken[64];
    struct turns turns;

    turns_init(&turns, (struct turn_rules){48, .most_each = 20, .reserve = 8});
    for (size_t i = 0; i < ARRAY_COUNT(expected); i++)
        assert_int_equal(take_all(&turns, &accounts[i], taken), expected[i]);
    assert_int_equal(take_all(&turns, &privileged, taken), 6);
    assert_int_equal(turns_count_taken(&turns), 48);
}

struct contender {
    struct turns *turns;
    struct turn_account account;
    pthread_t thread;
    unsigned *served, place;
};

static void *contend(void *argument)
{
    struct contender *contender = argument;
    AUTO(turn_end) struct turn turn = {0};

    if (turn_take(contender->turns, &contender->account, TURNS_NO_DEADLINE, &turn) == 0)
        contender->place = ++*contender->served;
    return NULL;
}

static bool is_waiting(struct contender *contender)
{
    LOCKED(&contender->turns->lock);
    return contender->account.waiters.next && !list_is_empty(&contender->account.waiters);
}

static void line_up(struct contender *contender)
{
    assert_int_equal(pthread_create(&contender->thread, NULL, contend, contender), 0);
    while (!is_waiting(contender))
        sched_yield();
}

/* Ends a turn as if it had been held that much longer. */
static void end_after(struct turn *turn, unsigned ms)
{
    turn->began_ns -= ms * NS_PER_MS;
    turn_end(turn);
}

static void the_account_that_has_cost_less_goes_first(UNUSED void **state)
{
    struct turns turns;
    unsigned served = 0;
    struct contender heavy = {&turns, .served = &served}, light = heavy;
    struct turn_account holder = {0};
    struct turn turn;

    turns_init(&turns, (struct turn_rules){1, .most_each = 1});
    assert_int_equal(turn_take(&turns, &heavy.account, 0, &turn), 0);
    end_after(&turn, 100);
    assert_int_equal(turn_take(&turns, &holder, 0, &turn), 0);
    line_up(&heavy);
    line_up(&light);
    turn_end(&turn);
    pthread_join(heavy.thread, NULL);
    pthread_join(light.thread, NULL);
    assert_int_equal(light.place, 1);
    assert_int_equal(heavy.place, 2);
}

static void an_account_rests_only_after_it_has_kept_another_waiting(UNUSED void **state)
{
    struct turns turns;
    unsigned served = 0;
    struct contender other = {&turns, .served = &served};
    struct turn_account heavy = {0};
    struct turn turn;

    turns_init(&turns, (struct turn_rules){1, .most_each = 1, .has_rests = true});
    assert_int_equal(turn_take(&turns, &heavy, 0, &turn), 0);
    end_after(&turn, 50);
    assert_int_equal(turn_take(&turns, &heavy, 0, &turn), 0);
    line_up(&other);
    uint64_t ended_ns = monotonic_ns();
    end_after(&turn, 50);
    assert_int_equal(turn_take(&turns, &heavy, TURNS_NO_DEADLINE, &turn), 0);
    assert_true(turn.began_ns >= ended_ns + 50 * NS_PER_MS);
    turn_end(&turn);
    pthread_join(other.thread, NULL);
}

static void a_waiter_that_gives_up_leaves_no_trace(UNUSED void **state)
{
    struct turn_account holder = {0}, late = {0};
    struct turn held, turn;
    struct turns turns;

    turns_init(&turns, (struct turn_rules){1, .most_each = 1});
    assert_int_equal(turn_take(&turns, &holder, 0, &held), 0);
    assert_int_equal(turn_take(&turns, &late, monotonic_ns() + NS_PER_MS, &turn), -ETIMEDOUT);
    turn_end(&held);
    assert_int_equal(turns_count_taken(&turns), 0);
}

static unsigned use_up_reserve(struct callers *callers, struct caller *caller, uint64_t shortage)
{
    unsigned uses = 0;

    while (caller_use_reserve(callers, caller, shortage))
        uses++;
    return uses;
}

static void no_caller_takes_the_last_of_a_full_catalogs_reserve(UNUSED void **state)
{
    static struct callers callers;
    struct caller first = {0}, second = {0};

    callers_init(&callers);
    assert_int_equal(use_up_reserve(&callers, &first, 1), 2500);
    assert_int_equal(use_up_reserve(&callers, &second, 1), 1250);
    assert_int_equal(use_up_reserve(&callers, &first, 2), 2500);
}

static void answers_that_nothing_limits_are_held_back_for_at_most_a_second(UNUSED void **state)
{
    static struct callers callers;
    unsigned longest = 0;

    callers_init(&callers);
    struct caller *loud = callers_find_stranger(&callers, "192.0.2.1:1000");
    assert_int_equal(caller_pace_answer(loud), 0);
    for (int i = 0; i < 100000; i++) {
        unsigned ms = caller_pace_answer(loud);
        longest = MAX(longest, ms);
    }
    assert_int_equal(longest, 1000);
    assert_ptr_equal(callers_find_stranger(&callers, "192.0.2.1:2000"), loud);
    assert_int_equal(caller_pace_answer(callers_find_stranger(&callers, "192.0.2.2:1000")), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_further_account_gets_less_but_never_nothing),
        cmocka_unit_test(the_account_that_has_cost_less_goes_first),
        cmocka_unit_test(an_account_rests_only_after_it_has_kept_another_waiting),
        cmocka_unit_test(a_waiter_that_gives_up_leaves_no_trace),
        cmocka_unit_test(no_caller_takes_the_last_of_a_full_catalogs_reserve),
        cmocka_unit_test(answers_that_nothing_limits_are_held_back_for_at_most_a_second),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
