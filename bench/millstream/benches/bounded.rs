//! Measures the graph examples against hand-written loops, and the memory of batch mode: `cargo bench --manifest-path bench/Cargo.toml --bench bounded`.
//!
//! Each measurement runs in a process of its own, on one worker, so that none inherits another's heap.

#[path = "../../../examples/components/labels.rs"]
mod labels;
#[path = "../../../examples/pagerank/ranks.rs"]
mod ranks;
mod support;

use foldhash::{HashMap, HashSet};
use millstream::prelude::*;
use ranks::{DAMPING, ROUNDS};
use std::time::Instant;
use support::memory_mb;

type Edge = (u64, u64);

const REPEATS: usize = 3;
const EDGES_PER_VERTEX: u64 = 8;
const BATCH_MEMORY: usize = 100_000_000;
const BATCH_RECORD_BYTES: usize = 200;

/// Random edges between ids that are spread over all 64 bits.
fn edges(count: u64) -> impl Iterator<Item = Edge> + Clone + Send + Sync {
    let mut random = fastrand::Rng::with_seed(1);
    let mut vertex = move || random.u64(..count / EDGES_PER_VERTEX).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (0..count).map(move |_| (vertex(), vertex()))
}

/// Results are compared by the sum of this, which any wrong value changes.
fn weighed(vertex: u64, value: f64) -> f64 {
    (vertex % 1000) as f64 * value
}

fn components_by_hand(count: u64) -> f64 {
    let mut links = HashMap::<u64, Vec<u64>>::default();
    for (from, to) in edges(count) {
        links.entry(from).or_default().push(to);
        links.entry(to).or_default().push(from);
    }
    let mut labels = HashMap::from_iter(links.keys().map(|&vertex| (vertex, vertex)));
    let mut workset = Vec::from_iter(labels.clone());
    while !workset.is_empty() {
        let mut changed = HashSet::default();
        for (vertex, label) in workset {
            for neighbour in &links[&vertex] {
                if let Some(current) = labels.get_mut(neighbour).filter(|current| label < **current) {
                    *current = label;
                    changed.insert(*neighbour);
                }
            }
        }
        workset = changed.into_iter().map(|vertex| (vertex, labels[&vertex])).collect();
    }
    labels.into_iter().map(|(vertex, label)| weighed(vertex, 1.0 + label as f64)).sum()
}

fn pagerank_by_hand(count: u64) -> f64 {
    let mut targets = HashMap::<u64, Vec<u64>>::default();
    for (from, to) in edges(count) {
        targets.entry(from).or_default().push(to);
        targets.entry(to).or_default();
    }
    let vertices = targets.len() as f64;
    let mut ranks = HashMap::from_iter(targets.keys().map(|&vertex| (vertex, 1.0 / vertices)));
    for _ in 0..ROUNDS {
        let (mut votes, mut stranded) = (HashMap::<u64, f64>::default(), 0.0);
        for (vertex, rank) in &ranks {
            let targets = &targets[vertex];
            stranded += if targets.is_empty() { *rank } else { 0.0 };
            targets.iter().for_each(|&target| *votes.entry(target).or_default() += rank / targets.len() as f64);
        }
        let share = (1.0 - DAMPING + DAMPING * stranded) / vertices;
        ranks.iter_mut().for_each(|(vertex, rank)| *rank = share + DAMPING * votes.get(vertex).unwrap_or(&0.0));
    }
    ranks.into_iter().map(|(vertex, rank)| weighed(vertex, rank)).sum()
}

/// Sums the lengths of texts by key, in a window or in a reduction. Nearly every record has a key of its own.
fn batch_job(is_windowed: bool, records: u64, sum: &Collected<f64>) -> Job {
    let texts = edges(records).map(|(key, other)| (key ^ (other >> 1), "x".repeat(BATCH_RECORD_BYTES)));
    stream!({
        let texts = source(iter(texts).watermarks(|text| (text.0 % 1000) as i64, monotonous()));
        if is_windowed {
            let joined = texts.key_by(|text| text.0).window(tumbling(hours(1))).reduce(|a, b| (a.0, a.1 + &b.1));
            joined.map(|result| result.value.1.len() as f64).reduce_all(|a, b| a + b).sink(collect(sum));
        } else {
            let joined = texts.key_by(|text| text.0).reduce_group(|a, b| (a.0, a.1 + &b.1));
            joined.map(|text| text.1.len() as f64).reduce_all(|a, b| a + b).sink(collect(sum));
        }
    })
}

fn answer(part: &str, count: u64) -> Result<f64> {
    let (sum, mut options) = (Collected::new(), Options::default().with_parallelism(1));
    let job = match part {
        "components by hand" => return Ok(components_by_hand(count)),
        "pagerank by hand" => return Ok(pagerank_by_hand(count)),
        "components" => stream!({
            let labels = source(iter(edges(count))).apply(labels::components());
            labels.map(|l| weighed(l.vertex, 1.0 + l.component as f64)).reduce_all(|a, b| a + b).sink(collect(&sum));
        }),
        "pagerank" => stream!({
            let rows = source(iter(edges(count))).apply(ranks::ranks());
            rows.map(|row| weighed(row.vertex, row.rank)).reduce_all(|a, b| a + b).sink(collect(&sum));
        }),
        _ => {
            (options.batch, options.batch_memory) = (true, Some(BATCH_MEMORY));
            batch_job(part == "window", count, &sum)
        }
    };
    job.run(&options)?;
    Ok(sum.take().into_iter().sum())
}

#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
struct Measured {
    answer: f64,
    seconds: f64,
    peak_mb: f64,
}

fn in_own_process(part: &str, count: u64) -> Result<Measured> {
    let mut child = std::process::Command::new(std::env::current_exe()?);
    let output = child.args([part, &count.to_string()]).stderr(std::process::Stdio::inherit()).output()?;
    serde_json::from_slice(&output.stdout).map_err(|_| format!("measuring `{part}` failed").into())
}

fn median(mut runs: Vec<Measured>) -> Measured {
    runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    runs[runs.len() / 2]
}

fn main() -> Result {
    if let [_, part, count] = &Vec::from_iter(std::env::args())[..] {
        let started = Instant::now();
        let answer = answer(part, count.parse()?)?;
        let measured = Measured { answer, seconds: started.elapsed().as_secs_f64(), peak_mb: memory_mb("VmHWM:")? };
        println!("{}", serde_json::to_string(&measured)?);
        return Ok(());
    }
    println!("| Example | Edges | Seconds | By hand | Ratio | Peak MB | By hand |\n|---|--:|--:|--:|--:|--:|--:|");
    for (name, count) in ["components", "pagerank"].into_iter().flat_map(|name| [(name, 1_000_000), (name, 10_000_000)])
    {
        let pair = |_| Ok((in_own_process(name, count)?, in_own_process(&format!("{name} by hand"), count)?));
        let (ours, by_hand) = (0..REPEATS).map(pair).collect::<Result<(Vec<_>, Vec<_>)>>()?;
        let (ours, by_hand) = (median(ours), median(by_hand));
        if (ours.answer / by_hand.answer - 1.0).abs() > 1e-9 {
            return Err(format!("{name} gave {}, but the loop gave {}", ours.answer, by_hand.answer).into());
        }
        let ratio = ours.seconds / by_hand.seconds;
        println!(
            "| `{name}` | {count} | {:.2} | {:.2} | {ratio:.2} | {:.0} | {:.0} |",
            ours.seconds, by_hand.seconds, ours.peak_mb, by_hand.peak_mb
        );
    }
    for part in ["window", "reduce_group"] {
        let Measured { answer, seconds, peak_mb } =
            in_own_process(part, (10 * BATCH_MEMORY / BATCH_RECORD_BYTES) as u64)?;
        if answer != (10 * BATCH_MEMORY) as f64 {
            return Err(format!("the batch job with a {part} kept {answer} bytes of its input").into());
        }
        let budget_mb = BATCH_MEMORY / 1_000_000;
        println!("`{part}` over 10 times a budget of {budget_mb} MB: {seconds:.1} s, peak {peak_mb:.0} MB");
    }
    Ok(())
}
