//! A new version that cannot restore leaves the running one alone.

use crate::support::*;
use millstream::prelude::*;
use millstream::runtime::Data;
use millstream::runtime::checkpoint::{LocalStorage, Storage};
use millstream::{ErrorKind, OnSignal};

fn keeping<S: Data + Clone + Default>(tape: &Tape<u32>) -> Job {
    stream!({
        source(tape.clone())
            .uid("in")
            .key_by(|key| *key)
            .map_with_state(S::default(), |_, _| ())
            .uid("state")
            .sink(for_each(drop));
    })
}

#[test]
fn a_bad_upgrade_does_not_take_the_folder_over() {
    let (mut rig, tape, folder) = (Rig::new(), Tape::new(0..10), tempfile::tempdir().unwrap());
    let storage = LocalStorage::new(folder.path());
    rig.use_storage(LocalStorage::new(folder.path()));
    let mut good = rig.start(&keeping::<String>(&tape), 2).unwrap();
    rig.checkpoint(&mut good);
    let files = sorted(storage.list().unwrap());

    let mut options = Options::default().with_parallelism(3).with_checkpoint_dir(folder.path());
    options.on_signal = Some(OnSignal::Unhandled);
    assert_eq!(keeping::<u64>(&tape).run(&options).unwrap_err().kind(), ErrorKind::Refused);
    assert_has(rig.refusal(&keeping::<u64>(&tape)), "expected u64");
    assert_eq!(sorted(storage.list().unwrap()), files);
    rig.checkpoint(&mut good);

    tape.end();
    keeping::<String>(&tape).run(&options).unwrap();
    assert_has(good.settle().unwrap_err(), "taken over");
}
