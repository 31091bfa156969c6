//! The rows of tables, joins and groups, and the changes that wait for the watermark.

use super::case::*;
use millstream::prelude::*;
use millstream::table::{self, ToTable};

#[test]
fn tables_restore() {
    check("tables", |scene| {
        let log = &scene.log;
        stream!({
            let rows =
                source(scene.rows()).to_table(|row| (row.2.unsigned_abs() % 13, Some(row).filter(|row| row.2 != 16)));
            let groups = rows.group_by(|_, row| row.0 % 2);
            let totals = groups.aggregate((table::count(), table::sum(|row| row.2), table::top_n(2, |row| row.2)));
            totals.changes().sink(log.of("totals"));
            groups
                .left_join(totals, |row, total| (row.2, total.map(|total| total.0)))
                .transactions()
                .sink(log.of("joined"));
        })
    });
}
