//! The iteration.

use crate::Edge;
use millstream::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Label {
    pub vertex: u64,
    pub component: u64,
}

pub fn components() -> impl Fragment<Edge, WithTime<Label, Untimed>> {
    let tell_neighbours = stream!(|changed: Stream<Label>, links: Stream<Edge>| {
        changed
            .key_by(|label| label.vertex)
            .hash_join(links.key_by(|link| link.0), |label, link| Label { vertex: link.1, component: label.component })
    });
    stream!(|edges: Stream<Edge>| -> WithTime<Label, Untimed> {
        let links = edges.flat_map(|(from, to)| [(from, to), (to, from)]);
        links
            .map(|(vertex, _)| Label { vertex, component: vertex })
            .key_by(|label| label.vertex)
            .iterate_delta(links, |new, old| new.component < old.component, tell_neighbours)
            .uid("labels")
    })
}
