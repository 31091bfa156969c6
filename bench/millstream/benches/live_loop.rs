//! The example `live_components` beside differential-dataflow, on one worker:
//! `cargo bench --manifest-path bench/Cargo.toml --bench live_loop -- [MILLIONS_OF_EDGES]`.
//!
//! The graph is random, with 8 edges to a vertex, and comes in one minute. Each later minute has 100 new edges, of which
//! ten bring a new vertex. Each engine runs in a process of its own, and their results are compared.

#[path = "../../../examples/live_components.rs"]
#[expect(dead_code, reason = "the example's `main` is not called")]
mod example;
mod support;

use differential_dataflow::algorithms::graphs::propagate::propagate;
use differential_dataflow::input::Input;
use example::{Edge, Row};
use millstream::prelude::*;
use std::process::Command;
use std::sync::Mutex;
use std::time::Instant;

const LATER_MINUTES: u64 = 100;
const EDGES_A_MINUTE: u64 = 100;

/// The checksum of the results, and when the last result of the first minute came.
static TALLY: Mutex<(u64, Option<Instant>)> = Mutex::new((0, None));

fn tally(minute: u64, vertex: u64, component: u64) {
    let mut tally = TALLY.lock().unwrap();
    tally.0 = tally.0.wrapping_add(mix(mix(vertex) ^ component ^ minute << 48));
    if minute == 0 {
        tally.1 = Some(Instant::now());
    }
}

fn mix(number: u64) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&number.to_le_bytes())
}

fn edges(count: u64) -> impl Iterator<Item = Edge> + Clone + Send + Sync {
    (0..count + LATER_MINUTES * EDGES_A_MINUTE).map(move |number| {
        let minute = number.checked_sub(count).map_or(0, |later| 1 + later / EDGES_A_MINUTE);
        let b = if minute > 0 && number % 10 == 0 { number } else { mix(!number) % (count / 8) };
        Edge { time: minute as i64 * 60_000, a: mix(number) % (count / 8), b }
    })
}

fn millstream(count: u64) -> Result {
    let job = stream!({
        source(iter(edges(count)).watermarks(|edge| edge.time, monotonous())).apply(example::components()).sink(
            for_each(|row: Row| {
                tally(row.window_end as u64 / 60_000 - 1, row.vertex, row.component);
                END.lock().unwrap().replace(Instant::now());
            }),
        );
    });
    job.run(&Options::default().with_parallelism(1))?;
    Ok(())
}

/// When the last result came, so that freeing the state does not count.
static END: Mutex<Option<Instant>> = Mutex::new(None);

fn differential(count: u64) {
    timely::execute_directly(move |worker| {
        let (mut input, probe) = worker.dataflow::<u64, _, _>(|scope| {
            let (input, edges) = scope.new_collection::<(u64, u64), isize>();
            let links = edges.flat_map(|(a, b)| [(a, b), (b, a)]);
            let labels = links.clone().map(|(vertex, neighbour)| (vertex, vertex.min(neighbour)));
            let (probe, _) = propagate(links, labels)
                .consolidate()
                .inspect(|&((vertex, component), minute, weight)| {
                    if weight > 0 {
                        tally(minute, vertex, component);
                        END.lock().unwrap().replace(Instant::now());
                    }
                })
                .probe();
            (input, probe)
        });
        for edge in edges(count) {
            let minute = edge.time as u64 / 60_000;
            if minute > *input.time() {
                input.advance_to(minute);
                input.flush();
                worker.step_while(|| probe.less_than(&minute));
            }
            input.insert((edge.a, edge.b));
        }
    });
}

fn main() -> Result {
    let arguments = Vec::from_iter(std::env::args().skip(1).filter(|argument| argument != "--bench"));
    let millions = arguments.first().map_or("10", String::as_str);
    if let Some(engine) = arguments.get(1) {
        let (count, started) = ((millions.parse::<f64>()? * 1e6) as u64, Instant::now());
        if engine == "millstream" {
            millstream(count)?
        } else {
            differential(count)
        }
        let ((checksum, first), end) = (*TALLY.lock().unwrap(), *END.lock().unwrap());
        let (first, end) = first.zip(end).ok_or("there was no result")?;
        let (seconds, later) = ((first - started).as_secs_f64(), (end - first).as_secs_f64() / LATER_MINUTES as f64);
        let peak = support::memory_mb("VmHWM:")?;
        println!(
            "{checksum} | {engine} | {seconds:.1} s | {:.3} ms | 1/{:.0} | {peak:.0} |",
            later * 1e3,
            seconds / later
        );
        return Ok(());
    }
    println!("| Engine | The first minute | A later one | Its share | Peak MB |");
    let mut checksums = Vec::new();
    for engine in ["millstream", "differential-dataflow"] {
        let run = Command::new(std::env::current_exe()?).args([millions, engine]).output()?;
        let text = String::from_utf8(run.stdout)?;
        let (checksum, row) = text.split_once(' ').ok_or(String::from_utf8(run.stderr)?)?;
        print!("{row}");
        checksums.push(checksum.to_owned());
    }
    if checksums[0] == checksums[1] { Ok(()) } else { Err("the results differ".into()) }
}
