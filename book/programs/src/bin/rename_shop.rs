//! Copies the latest checkpoint in `state` to the savepoint `renamed`, and renames a shop on the way.

use millstream::prelude::*;
use millstream::savepoint::{NewSavepoint, Savepoint};

fn main() -> Result {
    let old = Savepoint::open("state")?;
    let new = NewSavepoint::based_on(&old, "renamed")?;
    let (shops, renamed) = (old.keys::<String>("hourly")?, new.replace("hourly")?);
    let job = stream!({
        source(shops).map(|shop| shop.map_key(|name| name.replace("north", "harbour"))).sink(renamed);
    });
    job.run(&Options::default())?;
    Ok(())
}
