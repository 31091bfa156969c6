//! Decides where chains are cut. A chain is one nested type, and rustc cannot build one much deeper than a hundred.

use crate::graph::{Graph, NodeKind};

/// The most stages between two cuts.
const LONGEST_CHAIN: usize = 16;

/// Marks the wires to cut, and returns the length of the longest uncut chain behind an input.
pub fn place_cuts(graph: &mut Graph, is_fragment: bool) -> usize {
    // The length of a fragment is unknown here. A job fuses one with a few stages around it; a fragment fuses none,
    // so that nesting cannot add up.
    let fragment_length = if is_fragment { LONGEST_CHAIN } else { LONGEST_CHAIN / 2 + 1 };
    let mut behind: Vec<Option<usize>> = vec![None; graph.wires.len()];
    for wire in &graph.outputs {
        behind[wire.0] = Some(0);
    }
    for node in graph.nodes.iter_mut().rev() {
        let own = match &mut node.kind {
            NodeKind::Stage { .. } => 1,
            NodeKind::Fragment { .. } => fragment_length,
            NodeKind::Branch { arms, .. } => {
                1 + arms.iter_mut().map(|arm| place_cuts(arm, is_fragment)).max().unwrap_or(0)
            }
        };
        let mut length = own;
        for wire in &node.outputs {
            let after = behind[wire.0].unwrap_or(0);
            graph.wires[wire.0].is_cut = after > 0 && own + after > LONGEST_CHAIN;
            length = length.max(if graph.wires[wire.0].is_cut { own } else { own + after });
        }
        for wire in &node.inputs {
            // Each further reader adds a fan-out.
            behind[wire.0] = Some(behind[wire.0].map_or(length, |others| others.max(length) + 1));
        }
    }
    graph.inputs.iter().filter_map(|(_, wire)| behind[wire.0]).max().unwrap_or(0)
}

/// Whether the fan-out to a wire's reader number `reader` is cut, so that very many readers cannot nest too deeply.
pub fn cuts_fan_out(reader: usize) -> bool {
    reader.is_multiple_of(LONGEST_CHAIN)
}

#[cfg(test)]
mod tests {
    use crate::errors::Problems;

    fn cuts(body: &str) -> Vec<usize> {
        let problems = &mut Problems::default();
        let program = crate::parse::program(body.parse().unwrap(), problems);
        let (mut graph, _) = crate::graph::build(&program, problems);
        super::place_cuts(&mut graph, program.signature.is_some());
        (0..graph.wires.len()).filter(|&wire| graph.wires[wire].is_cut).collect()
    }

    #[test]
    fn a_chain_is_cut_every_sixteen_stages_from_its_sink() {
        let line = |maps: usize| format!("source(s){}.sink(k);", ".map(f)".repeat(maps));
        assert_eq!(cuts(&line(14)), []);
        assert_eq!(cuts(&line(40)), [9, 25]);
    }

    #[test]
    fn a_job_fuses_one_fragment_and_a_fragment_fuses_none() {
        assert_eq!(cuts("source(s).map(f).apply(a).sink(k);"), []);
        assert_eq!(cuts("source(s).apply(a).apply(b).sink(k);"), [1]);
        assert_eq!(cuts("|s: Stream<u8>| s.map(f).apply(a).map(f)"), [1, 2]);
    }
}
