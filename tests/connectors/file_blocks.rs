//! One file that several workers share.

use crate::support::{folder_of, gzip, job_with_dead_letters, read, stepped, try_read};
use crate::workers;
use millstream::prelude::*;
use millstream::runtime::source::BadRecord;
use millstream::simulator::Simulator;

/// Like `try_read`, with workers that take turns at each record, so that each has to find where its blocks start.
fn try_read_in_turns<S: Source<Record: Send + Ord>>(input: S, parallelism: usize) -> (Vec<S::Record>, Vec<BadRecord>) {
    let (job, good, bad) = job_with_dead_letters(input);
    stepped(1).finish(&job, parallelism);
    (good.take_sorted(), bad.take_sorted())
}

#[test]
fn every_block_size_gives_the_records_and_the_bad_lines_of_the_whole_file() {
    let csv = "Title\r\nn,text\r\n1,\"a\r\n2,b\r\n\"\r\n\r\n3,5\" pipe\nx,y\r4,\"\"\"\n5,c\"\n6,\"open\n7,d,e\n8,a line that is far too long\n9,f";
    let json = "\u{FEFF}1\r\n\r\n22\r333\n\n\nx\r\n4444\n123456789012345678901234567890\n5";
    let folder = folder_of(&[("csv", csv), ("json", json)]);
    let rows = || files::csv::<(u8, String)>(folder.path().join("csv")).max_record_bytes(24);
    let numbers = || files::jsonl::<u32>(folder.path().join("json")).max_record_bytes(24);
    let (all_rows, all_numbers) = (try_read(rows(), 1).unwrap(), try_read(numbers(), 1).unwrap());
    let lines = |bad: &[BadRecord]| {
        Vec::from_iter(bad.iter().map(|bad| bad.place.to_string().rsplit(':').next().unwrap().to_owned()))
    };
    assert_eq!(
        (Vec::from_iter(all_rows.0.iter().map(|row| row.0)), lines(&all_rows.1).join(" ")),
        (vec![1, 3, 4, 9], "8 11 12 13".into())
    );
    assert_eq!((&all_numbers.0[..], lines(&all_numbers.1).join(" ")), (&[1, 5, 22, 333, 4444][..], "7 9".into()));
    for block in 1..60 {
        for parallelism in [1, 3] {
            assert_eq!(try_read_in_turns(rows().in_blocks_of(block), parallelism), all_rows, "{block}");
            assert_eq!(try_read_in_turns(numbers().in_blocks_of(block), parallelism), all_numbers, "{block}");
        }
    }
}

#[test]
fn what_cannot_be_cut_is_read_once() {
    let folder = folder_of(&[("array", &b"[\n1,\n2,\n3\n]\n"[..]), ("packed", &gzip(b"4\n5\n6\n"))]);
    assert_eq!(read(files::jsonl::<u8>(folder.path()).in_blocks_of(3), 3).unwrap(), [1, 2, 3, 4, 5, 6]);
}

#[test]
fn no_record_is_late_on_real_workers() {
    let folder = folder_of(&[("times", String::from_iter((0..20_000).map(|n| format!("{}\n", n ^ 7))))]);
    let counts = Collected::new();
    let job = stream!({
        let input = files::jsonl::<i64>(folder.path()).in_blocks_of(5000);
        let times = source(input.watermarks(|time| *time, out_of_order(millis(8))));
        times.key_by(|_| 0u8).window(tumbling(millis(16))).aggregate(count()).map(|r| r.value).sink(collect(&counts));
    });
    assert_eq!(job.run(&workers(3)).unwrap().late_records(), 0);
    assert_eq!(counts.take(), [16; 1250]);
}

fn rows(count: u32) -> String {
    String::from_iter(["n,text\n".into()].into_iter().chain((0..count).map(|n| format!("{n},\"x\n{n},y\"\n"))))
}

#[test]
fn blocks_are_restored_at_another_parallelism() {
    let folder = folder_of(&[("rows", rows(300))]);
    for steps in (5..100).step_by(9) {
        let (out, mut rig) = (Collected::new(), stepped(1));
        let job = stream!({
            source(files::csv::<(u32, String)>(folder.path()).in_blocks_of(500)).map(|row| row.0).sink(collect(&out));
        });
        rig.interrupt(&job, 3, steps);
        rig.finish(&job, 2);
        assert_eq!(out.take_sorted(), Vec::from_iter(0..300));
    }
}

#[test]
fn blocks_and_dead_letters_survive_the_simulator() {
    let folder = folder_of(&[("rows", rows(300))]);
    Simulator::new(0..15).assert_same_output(|output| {
        stream!({
            let (rows, bad) = try_source(files::csv::<(u8, String)>(folder.path()).in_blocks_of(700));
            rows.map(|row| row.1).union(bad.rebalance().map(|bad| bad.to_string())).sink(output.sink());
        })
    });
}
