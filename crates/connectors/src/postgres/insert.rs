//! Writes the rows of a batch inside an open transaction, and singles out those that the server refuses.

use super::row::excerpt;
use super::session::{Session, Trouble};
use super::target::Target;
use crate::service::retry::{Failure, Outcome};
use serde::de::IgnoredAny;
use std::collections::{BTreeMap, HashMap};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

const STATEMENT_BYTES: usize = 1 << 20;

/// Rows that have the same fields, and so can share a statement.
struct Group<'a> {
    fields: Vec<String>,
    rows: Vec<&'a str>,
    bytes: usize,
}

pub fn insert(session: &Session, target: &Target, rows: &[String]) -> Outcome {
    group(rows, target.is_ordered())?.iter().try_for_each(|group| match target.statement(&group.fields) {
        Ok(statement) => write(session, target, &statement, &group.rows),
        Err(cause) => group
            .rows
            .iter()
            .try_for_each(|row| refuse(session, target, row, SqlState::UNDEFINED_COLUMN.code(), &cause)),
    })
}

fn group(rows: &[String], keeps_order: bool) -> Outcome<Vec<Group<'_>>> {
    let (mut groups, mut latest) = (Vec::<Group>::new(), HashMap::new());
    for row in rows {
        let object = serde_json::from_str::<BTreeMap<String, IgnoredAny>>(row);
        let object = object.map_err(|error| Failure::Permanent(format!("{} is not a row: {error}", excerpt(row))))?;
        let fields = Vec::from_iter(object.into_keys());
        let is_open = |&at: &usize| groups[at].bytes < STATEMENT_BYTES && (!keeps_order || at + 1 == groups.len());
        let at = latest.get(&fields).copied().filter(is_open).unwrap_or_else(|| {
            latest.insert(fields.clone(), groups.len());
            groups.push(Group { fields, rows: Vec::new(), bytes: 0 });
            groups.len() - 1
        });
        groups[at].rows.push(row);
        groups[at].bytes += row.len();
    }
    Ok(groups)
}

/// The server does not say which row it refuses, so each half is tried by itself.
fn write(session: &Session, target: &Target, statement: &str, rows: &[&str]) -> Outcome {
    session.run("SAVEPOINT part")?;
    let (code, cause) = match session.query(statement, &[(&target.parameter(rows), Type::TEXT)]) {
        Ok(_) => return Ok(session.run("RELEASE part")?),
        Err(Trouble::Other(failure)) => return Err(failure),
        Err(Trouble::Refusal { code, cause }) => (code, cause),
    };
    session.run("ROLLBACK TO part; RELEASE part")?;
    match rows {
        [row] => refuse(session, target, row, &code, &cause),
        _ => rows.chunks(rows.len().div_ceil(2)).try_for_each(|half| write(session, target, statement, half)),
    }
}

fn refuse(session: &Session, target: &Target, row: &str, code: &str, cause: &str) -> Outcome {
    let Some(dead_letters) = &target.dead_letters else {
        return Err(Failure::Permanent(format!(
            "the record {} is refused: {cause}\nhelp: change the table, or give the sink `.dead_letters(\"a_table\")`, \
             and start the job again",
            excerpt(row)
        )));
    };
    let values = [target.table.as_str(), &escape_unicode(row), code, &cause.replace('\0', "")].map(String::from);
    session.query(
        &format!("INSERT INTO {dead_letters} (target, record, sqlstate, cause) VALUES ($1, $2, $3, $4)"),
        &values.each_ref().map(|value| (value as _, Type::TEXT)),
    )?;
    target.refused.update(|count| count + 1);
    Ok(())
}

/// The same JSON in ASCII, which a database of any encoding can hold.
fn escape_unicode(json: &str) -> String {
    let escape = |unit: u16| if unit < 0x80 { char::from(unit as u8).into() } else { format!("\\u{unit:04x}") };
    json.encode_utf16().map(escape).collect()
}
