use millstream::prelude::*;
use millstream::testing::{Driver, Emitted};

#[test]
fn transforms_keep_timestamps_and_the_place_of_watermarks() -> Result {
    let seen = Collected::new();
    let inspected = seen.clone();
    let (_, input, output) = Driver::start(stream!(|lines: Stream<String>| {
        let words = lines.flat_map_with(|line, out| out.extend(line.split(' ').map(String::from)));
        words.sink(collect(&inspected));
        words
            .filter_map(|word| word.parse::<u32>().ok())
            .filter(|n| n % 2 == 1)
            .flat_map(|n| [n, n + 1])
            .map(|n| n * 10)
    }))?;
    input.push("1 two 4".into(), 7);
    input.watermark(7);
    input.push_untimed("3".into());
    input.end();
    use Emitted::{End, Record, Watermark};
    let expected = [
        Record(10, Some(7)),
        Record(20, Some(7)),
        Watermark(7),
        Record(30, None),
        Record(40, None),
        Watermark(i64::MAX),
        End,
    ];
    assert_eq!(output.elements()?, expected);
    assert_eq!(seen.take(), ["1", "two", "4", "3"]);
    Ok(())
}

#[test]
fn inspect_sees_each_record_and_passes_it_on() -> Result {
    let (sender, seen) = std::sync::mpsc::channel();
    let (_, input, output) =
        Driver::start(stream!(|numbers: Stream<u8>| numbers.inspect(|n| sender.send(*n).unwrap())))?;
    input.push_untimed(4);
    assert_eq!((seen.try_recv(), output.records()?), (Ok(4), vec![4]));
    Ok(())
}

#[test]
fn forks_send_each_record_one_way() -> Result {
    let (_, input, (small, large, letters, errors)) = Driver::start(stream!(|texts: Stream<String>| {
        let (numbers, others) = texts.try_map(|text| text.parse::<u32>().map_err(|_| text));
        let (small, large) = numbers.split(|n| *n < 10);
        let (letters, errors) = others.split_map(|text| text.parse::<char>().map_or(Either::Right(text), Either::Left));
        (small, large, letters, errors)
    }))?;
    ["1", "x", "20", "??"].into_iter().for_each(|text| input.push_untimed(text.into()));
    assert_eq!((small.records()?, large.records()?), (vec![1], vec![20]));
    assert_eq!((letters.records()?, errors.records()?), (vec!['x'], vec!["??".to_owned()]));
    Ok(())
}

#[test]
fn a_union_follows_its_slowest_active_stream() -> Result {
    let union = stream!(|a: Stream<u8, EventTime>, b: Stream<u8>, c: Stream<u8>| a.union(b, c));
    let (_, (a, b, c), output) = Driver::start(union)?;
    a.watermark(10);
    b.watermark(20);
    c.push(3, 1);
    assert_eq!(output.elements()?, [Emitted::Record(3, Some(1))]);
    c.idle();
    assert_eq!(output.elements()?, [Emitted::Watermark(10)]);
    Ok(())
}

/// Emits each record with the subtask that got it, and the number of subtasks.
#[derive(Clone)]
struct Locate;

impl Process for Locate {
    type In = u8;
    type Out = (u8, usize, usize);
    type State = ();

    fn on_record(&self, record: u8, _: &mut Option<()>, context: &mut Context<Self::Out>) -> Result {
        let subtask = context.stage().subtask();
        context.emit((record, subtask.index, subtask.count));
        Ok(())
    }
}

fn located(fragment: impl Fragment<u8, (u8, usize, usize)>) -> Result<Vec<(u8, usize, usize)>> {
    let (_, input, output) = Driver::setup().with_parallelism(3).start(fragment)?;
    (0..3).for_each(|record| input.channel(1).push_untimed(record));
    Ok(output.sorted_records()?)
}

#[test]
fn each_partitioning_picks_its_subtasks() -> Result {
    assert_eq!(located(stream!(|s: Stream<u8>| s.process(Locate)))?, [(0, 1, 3), (1, 1, 3), (2, 1, 3)]);
    assert_eq!(located(stream!(|s: Stream<u8>| s.rebalance().process(Locate)))?, [(0, 1, 3), (1, 2, 3), (2, 0, 3)]);
    assert_eq!(located(stream!(|s: Stream<u8>| s.global().process(Locate)))?, [(0, 0, 3), (1, 0, 3), (2, 0, 3)]);
    assert_eq!(located(stream!(|s: Stream<u8>| s.single().process(Locate)))?, [(0, 0, 1), (1, 0, 1), (2, 0, 1)]);
    let everywhere: Vec<_> = (0..3).flat_map(|record| (0..3).map(move |subtask| (record, subtask, 3))).collect();
    assert_eq!(located(stream!(|s: Stream<u8>| s.broadcast().process(Locate)))?, everywhere);
    Ok(())
}

#[test]
fn flattened_items_show_the_timestamp_of_their_record_and_fail_without_one() -> Result {
    let (_, input, output) =
        Driver::start(stream!(|lists: Stream<Vec<u8>, EventTime>| lists.flatten().with_timestamp()))?;
    input.push(vec![1, 2], 7);
    input.push(vec![], 8);
    assert_eq!(output.stamped_records()?, [((1, 7), Some(7)), ((2, 7), Some(7))]);
    input.push_untimed(vec![3]);
    assert!(crate::error_of(output.records()).contains("with_timestamp"));
    Ok(())
}
