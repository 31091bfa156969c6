use super::*;

thread_local!(pub(super) static WORK: Cell<usize> = const { Cell::new(0) });

/// Seeded numbers below a limit.
fn numbers(mut state: u64) -> impl FnMut(usize) -> usize {
    move |limit| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % limit
    }
}

#[test]
fn it_holds_what_a_sorted_deque_holds_while_it_grows_and_shrinks() {
    for (seed, spread, steps) in [(1, 3, 1_000), (2, 40, 12_000), (3, 100_000, 12_000), (4, 1, 8_000)] {
        let (mut below, mut sequence, mut model) = (numbers(seed), Sequence::default(), VecDeque::new());
        for step in (0..).take_while(|step| *step < 3 * steps) {
            let key = step / 8 + below(spread);
            let is_before = |item: &(usize, usize)| item.0 <= key;
            let near = sequence.run_near(is_before).and_then(|run| run.first().copied());
            let place = sequence.partition_point(is_before);
            assert!(near.is_none() || near.as_ref() == model.get(place));
            assert_eq!(place, model.partition_point(is_before));
            let anywhere = below(model.len() + 1);
            match below(if step < steps { 40 } else { 5 }) {
                0 => assert_eq!(sequence.remove(0), model.pop_front()),
                1 | 2 => assert_eq!(sequence.remove(anywhere), model.remove(anywhere)),
                3 => {
                    sequence.trim_head(|item| item.1 % 3 == 0);
                    assert!(model.drain(..model.len() - sequence.len()).all(|item| item.1 % 3 != 0));
                }
                _ => {
                    sequence.insert(place, (key, step));
                    model.insert(place, (key, step));
                }
            }
            match below(8) {
                0 => assert_eq!(sequence.get(anywhere), model.get(anywhere)),
                1 => assert_eq!(sequence.run_mut(anywhere).first(), model.get(anywhere)),
                _ => assert_eq!(sequence.last_mut(), model.back_mut()),
            }
            assert!(step % 1000 > 0 || sequence.iter().eq(&model));
        }
        assert!(sequence.iter().eq(&model));
    }
}

/// The comparisons and moves that it takes to sort `count` items that come in some order, and to take them out again.
fn work(count: usize, key_at: fn(usize, usize) -> usize) -> usize {
    let (mut sequence, before) = (Sequence::default(), WORK.get());
    for key in (0..count).map(|step| key_at(step, count)) {
        let is_before = |own: &usize| {
            count_work(1);
            *own <= key
        };
        sequence.insert(sequence.partition_point(is_before), key);
    }
    assert!(std::iter::from_fn(|| sequence.remove(0)).is_sorted());
    WORK.get() - before
}

#[test]
fn ten_times_the_items_cost_at_most_fifteen_times_the_work_in_any_order() {
    let orders: [fn(usize, usize) -> usize; 4] = [
        |step, _| step,
        |step, count| count - step,
        |step, count| step % (count / 4),
        |step, count| step * 7919 % count,
    ];
    for (order, key_at) in orders.into_iter().enumerate() {
        let (small_list, many) = (work(6_000, key_at), work(60_000, key_at));
        assert!(many <= 15 * small_list, "order {order}: {small_list} and {many}");
    }
}
